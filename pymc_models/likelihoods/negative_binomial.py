"""The twin of `NegativeBinomialRegression`."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.likelihoods.poisson import ZeroInflatedRV, count_pilot
from pymc_models.likelihoods.rows import WrittenRV
from pymc_models.models.regression import linear_predictor
from pymc_models.parts import Names, Tensor, coordinates, fixed_or, number

_ROUGH_SHAPE = 3.0


class LogNegativeBinomialRV(WrittenRV):
    """Its arguments are the log of the mean, and the shape.

    PyMC's own passes through shape / (shape + mean), which loses a small mean.
    """

    name, signature, dtype = "log_negative_binomial", "(),()->()", "int64"

    def rng_fn(self, rng: np.random.Generator, eta: Any, shape: Any, size: Any) -> np.ndarray:
        return rng.poisson(rng.gamma(shape, np.exp(eta) / shape, size))

    def log_density(self, y: Tensor, eta: Tensor, shape: Tensor) -> Tensor:
        log_odds = eta - pt.log(shape)
        orders = pt.gammaln(y + shape) - pt.gammaln(shape) - pt.gammaln(y + 1)
        inside = orders - shape * pt.softplus(log_odds) - y * pt.softplus(-log_odds)
        return pt.switch(y < 0, -np.inf, inside)


class ZeroInflatedLogNegativeBinomialRV(ZeroInflatedRV):
    name, signature = "zero_inflated_negative_binomial", "(),(),()->()"
    counts = LogNegativeBinomialRV()


def negative_binomial_regression(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: None = None,
    *,
    shape: ArrayLike,
    zero_inflation: ArrayLike | None = None,
    columns: Names = None,
    **rest: Any,
) -> pm.Model:
    """Counts of mean exp(η). The other arguments are those of `linear_predictor`."""
    with pm.Model(coords=coordinates(X, columns)) as model:
        eta = linear_predictor(X, *count_pilot(y, zero_inflation, _ROUGH_SHAPE), **rest)
        alpha = fixed_or(pm.Gamma, "shape", shape)
        rows = {"observed": number("y_observed", y, "row"), "dims": "row"}
        if zero_inflation is None:
            LogNegativeBinomialRV().add("y", eta, alpha, **rows)
        else:
            sure = fixed_or(pm.Beta, "zero_inflation", zero_inflation)
            ZeroInflatedLogNegativeBinomialRV().add("y", sure, eta, alpha, **rows)
    return model
