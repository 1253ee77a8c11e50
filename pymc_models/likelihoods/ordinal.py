"""The twin of `OrdinalRegression`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.transforms import Transform
from scipy import special

from pymc_models.likelihoods.rows import WrittenRV
from pymc_models.models.regression import linear_predictor
from pymc_models.parts import Names, Tensor, coordinates, number
from pymc_models.priors import internals


class SortedNormalsRV(WrittenRV):
    """Independent normals, sorted. Its arguments are their mean and sd, and `Anchored`'s anchor."""

    name, signature, dtype = "sorted_normals", "(),(),(n)->(n)", "float64"

    def rng_fn(
        self, rng: np.random.Generator, mean: Any, sd: Any, anchor: Any, size: Any
    ) -> np.ndarray:
        batch = np.broadcast(mean, sd).shape if size is None else size
        normals = np.sort(rng.standard_normal((*batch, anchor.shape[-1])))
        return np.asarray(mean)[..., None] + np.asarray(sd)[..., None] * normals

    def log_density(self, cuts: Tensor, mean: Tensor, sd: Tensor, anchor: Tensor) -> Tensor:
        orders = pt.gammaln(pt.ones_like(cuts).sum(-1) + 1)
        unsorted = pm.logp(pm.Normal.dist(mean[..., None], sd[..., None]), cuts).sum(-1)
        return pt.switch((pt.diff(cuts) >= 0).all(-1), orders + unsorted, -np.inf)


class Anchored(Transform):
    """Rising numbers as the one that a one-hot anchor marks, and the logs of the gaps.

    PyMC's `ordered` starts from the first. If the lowest level is rare, that is the least known,
    and all the others then bend about it.
    """

    name, ndim_supp = "anchored", 1

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        marked = (value * inputs[-1]).sum(-1, keepdims=True)
        return pt.concatenate([marked, pt.log(pt.diff(value))], axis=-1)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        first = value[..., 0][..., None]
        rises = pt.concatenate([pt.zeros_like(first), pt.exp(value[..., 1:])], axis=-1).cumsum(-1)
        return first + (rises - (rises * inputs[-1]).sum(-1, keepdims=True))

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value[..., 1:].sum(-1)


@internals.register_transform(SortedNormalsRV)
def _transform(op: SortedNormalsRV, rv: Tensor) -> Anchored:
    return Anchored()


@internals.register_start(SortedNormalsRV)
def _start(op: SortedNormalsRV, rv: Tensor, *inputs: Tensor) -> Tensor:
    steps = pt.ones_like(inputs[-1]).cumsum(-1)
    return 4 * (steps / (steps.max() + 1) - 0.5)


class CumulativeLogitRV(WrittenRV):
    """A place from 0: how many of the cutpoints lie below η plus logistic noise."""

    name, signature, dtype = "cumulative_logit", "(),(n)->()", "int64"

    def rng_fn(self, rng: np.random.Generator, eta: Any, cuts: Any, size: Any) -> np.ndarray:
        return (np.asarray(rng.logistic(eta, size=size))[..., None] > cuts).sum(-1)

    def log_density(self, place: Tensor, eta: Tensor, cuts: Tensor) -> Tensor:
        """A difference of logistics, as a product in which nothing cancels."""
        cuts = cuts.ravel()
        top = cuts.shape[0]
        low, high = (cuts[pt.clip(place - k, 0, top - 1)] for k in (1, 0))
        gap = pt.switch((place > 0) & (place < top), high - low, 1e3)
        above = pt.switch(place > 0, pt.softplus(low - eta), 0)
        below = pt.switch(place < top, pt.softplus(eta - high), 0)
        inside = pt.log(-pt.expm1(-gap)) - above - below
        return pt.switch((place >= 0) & (place <= top), inside, -np.inf)


def ordinal_regression(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: None = None,
    *,
    cutpoint_sd: float,
    levels: Sequence[float] | None = None,
    centred: bool = False,
    offset: ArrayLike | None = None,
    columns: Names = None,
    **rest: Any,
) -> pm.Model:
    """Cumulative logits. It observes each y's place among the `levels`, from 0.

    By default those are the values that y takes. A first column of ones is dropped. The other
    arguments are those of `linear_predictor`.
    """
    X, ordered = np.asarray(X, dtype=float), np.unique(y) if levels is None else levels
    if X.size and (X[:, 0] == 1).all():
        X, columns = X[:, 1:], columns and columns[1:]
    if not np.isin(y, ordered).all():
        raise ValueError("every y must be one of the levels")
    places = np.searchsorted(ordered, y)
    shift = np.zeros(len(X)) if offset is None else np.asarray(offset, dtype=float)
    counts = np.bincount(places, minlength=len(ordered))
    middles = (counts.cumsum() - counts / 2) / len(X)
    anchor = np.eye(len(ordered) - 1)[np.abs(counts.cumsum()[:-1] / len(X) - 0.5).argmin()]
    with pm.Model(coords=coordinates(X, columns)) as model:
        # NUTS moves in the cutpoints at the columns' means, which the slopes leave alone.
        centres, pilot = X.mean(0), special.logit(middles[places])
        eta = linear_predictor(
            X - centres, pilot, np.full(len(X), 0.3), offset=shift - shift.mean(), **rest
        )
        moved = number("mean_offset", shift.mean())
        mean = -moved
        if X.size:
            by_slopes = pt.dot(number("centres", centres), model["w"])
            moved, mean = moved + by_slopes, mean - number("uncentred", not centred) * by_slopes
        cuts = SortedNormalsRV().add(
            "centred_cutpoints",
            mean,
            number("cutpoint_sd", cutpoint_sd),
            pt.specify_shape(number("anchor", anchor), anchor.shape),
        )
        pm.Deterministic("cutpoints", cuts + moved)
        observed = number("y_observed", places, "row")
        CumulativeLogitRV().add("y", eta, cuts, observed=observed, dims="row")
    return model
