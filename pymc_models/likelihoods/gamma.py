"""The twin of `GammaRegression`."""

from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_models.models.regression import linear_predictor
from pymc_models.parts import Names, coordinates, fixed_or, number


def gamma_regression(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: None = None,
    *,
    shape: ArrayLike,
    columns: Names = None,
    **rest: Any,
) -> pm.Model:
    """Positive numbers of mean exp(η). The other arguments are those of `linear_predictor`."""
    with pm.Model(coords=coordinates(X, columns)) as model:
        eta = linear_predictor(X, np.log(y), None, **rest)
        alpha, observed = fixed_or(pm.Gamma, "shape", shape), number("y_observed", y, "row")
        pm.Gamma("y", alpha=alpha, beta=alpha * pm.math.exp(-eta), observed=observed, dims="row")
    return model
