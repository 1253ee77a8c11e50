"""The twin of `BetaRegression`."""

from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from scipy import special

from pymc_models.models.regression import linear_predictor
from pymc_models.parts import Names, coordinates, fixed_or, number


def beta_regression(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: None = None,
    *,
    concentration: ArrayLike,
    columns: Names = None,
    **rest: Any,
) -> pm.Model:
    """Shares of mean logistic(η). The other arguments are those of `linear_predictor`."""
    with pm.Model(coords=coordinates(X, columns)) as model:
        eta = linear_predictor(X, special.logit(np.clip(y, 1e-3, 1 - 1e-3)), None, **rest)
        total = fixed_or(pm.Gamma, "concentration", concentration)
        alpha, beta = (total * pm.math.sigmoid(each) for each in (eta, -eta))
        pm.Beta("y", alpha=alpha, beta=beta, observed=number("y_observed", y, "row"), dims="row")
    return model
