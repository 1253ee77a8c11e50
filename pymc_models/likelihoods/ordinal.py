"""The twin of `OrdinalRegression`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from scipy import special

from pymc_models.models.regression import linear_predictor
from pymc_models.parts import Names, Tensor, coordinates, number


def ordinal_regression(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: None = None,
    *,
    cutpoint_sd: float,
    levels: Sequence[float] | None = None,
    centred: bool = False,
    columns: Names = None,
    **rest: Any,
) -> pm.Model:
    """Cumulative logits. It observes each y's place among the `levels`, from 0.

    A first column of ones is dropped. The other arguments are those of `linear_predictor`.
    """
    X, ordered = np.asarray(X, dtype=float), np.unique(y) if levels is None else levels
    if X.size and (X[:, 0] == 1).all():
        X, columns = X[:, 1:], columns and columns[1:]
    places = np.searchsorted(ordered, y)
    below = (places[:, None] < np.arange(1, len(ordered))).mean(0)
    pilot = special.logit((places + 0.5) / len(ordered))
    with pm.Model(coords=coordinates(X, columns)) as model:
        # NUTS moves in the cutpoints at the columns' means, which the slopes leave alone.
        centres = X.mean(0)
        eta = linear_predictor(X - centres, pilot - pilot.mean(), np.full(len(X), 0.3), **rest)
        level = pt.dot(number("centres", centres), model["w"])
        mean = number("uncentred", not centred) * -level
        cuts = _sorted_normals(mean, number("cutpoint_sd", cutpoint_sd), len(below))
        pm.Deterministic("cutpoints", cuts + level)
        observed = number("y_observed", places, "row")
        pm.Categorical("y", p=_chances(cuts, eta), observed=observed, dims="row")
    return model


def _sorted_normals(mean: Tensor, sd: Tensor, count: int) -> Tensor:
    def logp(value: Tensor, mean: Tensor, sd: Tensor, *_: Tensor) -> Tensor:
        unsorted = pm.logp(pm.Normal.dist(mean, sd), value).sum(-1)
        return unsorted + special.gammaln(count + 1)

    def random(mean: Any, sd: Any, *_: Any, rng: Any = None, size: Any = None) -> np.ndarray:
        return np.sort(rng.normal(mean, sd, (*(size or ()), count)))

    return pm.CustomDist(
        "sorted_cutpoints",
        mean,
        sd,
        np.zeros(count),
        logp=logp,
        random=random,
        signature="(),(),(n)->(n)",
        transform=pm.distributions.transforms.ordered,
        initval=np.linspace(-1, 1, count),
    )


def _chances(cuts: Tensor, eta: Tensor) -> Tensor:
    """Differences of logistics, as products in which nothing cancels."""
    one, gaps = pt.ones_like(eta)[:, None], cuts - eta[:, None]
    not_above = pt.concatenate([pt.sigmoid(gaps), one], axis=1)
    not_below = pt.concatenate([one, pt.sigmoid(-gaps)], axis=1)
    return not_above * not_below * pt.concatenate([[1], -pt.expm1(-pt.diff(cuts)), [1]])
