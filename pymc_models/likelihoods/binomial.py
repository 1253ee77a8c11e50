"""The twins of `LogisticRegression` and `ProbitRegression`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_models.models.regression import linear_predictor
from pymc_models.parts import Names, Tensor, coordinates, number


def logistic_regression(
    X: ArrayLike, y: ArrayLike, row_precision: None = None, **rest: Any
) -> pm.Model:
    """y ~ Binomial(trials, logistic(η)). The other arguments are those of `linear_predictor`."""
    return _binomial(X, y, lambda eta: eta, 1.0, **rest)


def probit_regression(
    X: ArrayLike, y: ArrayLike, row_precision: None = None, **rest: Any
) -> pm.Model:
    """y ~ Binomial(trials, Φ(η)), through its log odds, which do not round to 0 or 1."""

    def log_odds(eta: Tensor) -> Tensor:
        normal = pm.Normal.dist(np.float64(0), np.float64(1))
        return pm.logcdf(normal, eta) - pm.logcdf(normal, -eta)

    return _binomial(X, y, log_odds, 1.7, **rest)


def _binomial(
    X: ArrayLike,
    y: ArrayLike,
    log_odds: Callable[[Tensor], Tensor],
    slope: float,
    *,
    trials: ArrayLike | None = None,
    columns: Names = None,
    **rest: Any,
) -> pm.Model:
    """`slope` is roughly that of `log_odds`."""
    n = np.ones(np.shape(y)) if trials is None else np.asarray(trials)
    p = (np.asarray(y) + 0.5) / (n + 1)
    with pm.Model(coords=coordinates(X, columns)) as model:
        eta = linear_predictor(X, np.log(p / (1 - p)) / slope, n * p * (1 - p) * slope**2, **rest)
        size, observed = number("trials", n, "row"), number("y_observed", y, "row")
        pm.Binomial("y", size, logit_p=log_odds(eta), observed=observed, dims="row")
    return model
