"""The twin of `WeibullRegression`."""

from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_models.models.regression import linear_predictor
from pymc_models.parts import Names, coordinates, fixed_or, number


def weibull_regression(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: None = None,
    *,
    shape: ArrayLike,
    event: ArrayLike | None = None,
    columns: Names = None,
    **rest: Any,
) -> pm.Model:
    """Times of scale exp(η), censored where `event` is 0. The rest is `linear_predictor`'s."""
    with pm.Model(coords=coordinates(X, columns)) as model:
        scale = pm.math.exp(linear_predictor(X, np.log(y), None, **rest))
        alpha, observed = fixed_or(pm.Gamma, "shape", shape), number("y_observed", y, "row")
        if event is None:
            pm.Weibull("y", alpha, scale, observed=observed, dims="row")
        else:
            limit = number("followed_until", np.where(event, np.inf, y), "row")
            times = pm.Weibull.dist(alpha, scale)
            pm.Censored("y", times, lower=None, upper=limit, observed=observed, dims="row")
    return model
