"""The twin of `PoissonRegression`, and the extra zeros that any counts may have."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.likelihoods.rows import WrittenRV
from pymc_models.models.regression import linear_predictor
from pymc_models.parts import Names, Tensor, coordinates, fixed_or, number


class LogPoissonRV(WrittenRV):
    """Its argument is the log of the mean."""

    name, signature, dtype = "log_poisson", "()->()", "int64"

    def rng_fn(self, rng: np.random.Generator, eta: Any, size: Any) -> np.ndarray:
        return rng.poisson(np.exp(eta), size)

    def log_density(self, y: Tensor, eta: Tensor) -> Tensor:
        return pt.switch(y < 0, -np.inf, y * eta - pt.exp(eta) - pt.gammaln(y + 1))


class ZeroInflatedRV(WrittenRV):
    """Its arguments are the probability of a sure zero, and then those of the `counts`."""

    name, signature, dtype = "zero_inflated", "(),()->()", "int64"
    counts: ClassVar[WrittenRV] = LogPoissonRV()

    def rng_fn(self, rng: np.random.Generator, sure: Any, *rest: Any) -> np.ndarray:
        drawn = self.counts.rng_fn(rng, *rest)
        return np.where(rng.random(np.shape(drawn)) < sure, 0, drawn)

    def log_density(self, y: Tensor, sure: Tensor, *rest: Tensor) -> Tensor:
        counted = pt.log1p(-sure) + self.counts.log_density(y, *rest)
        return pt.switch(pt.eq(y, 0), pt.log(sure + pt.exp(counted)), counted)


def poisson_regression(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: None = None,
    *,
    zero_inflation: ArrayLike | None = None,
    columns: Names = None,
    **rest: Any,
) -> pm.Model:
    """y ~ Poisson(exp(η)). The other arguments are those of `linear_predictor`."""
    with pm.Model(coords=coordinates(X, columns)) as model:
        eta = linear_predictor(X, *count_pilot(y, zero_inflation), **rest)
        rows = {"observed": number("y_observed", y, "row"), "dims": "row"}
        if zero_inflation is None:
            pm.Poisson("y", pm.math.exp(eta), **rows)
        else:
            sure = fixed_or(pm.Beta, "zero_inflation", zero_inflation)
            ZeroInflatedRV().add("y", sure, eta, **rows)
    return model


def count_pilot(
    y: ArrayLike, zero_inflation: ArrayLike | None, shape: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's rough η and its precision. A zero that may be a sure one says next to nothing."""
    rough = np.asarray(y) + 0.5
    trust = 1 if zero_inflation is None else np.where(rough < 1, 0.1, 1)
    return np.log(rough), trust * rough / (1 + rough / shape)
