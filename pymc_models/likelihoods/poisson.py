"""The twin of `PoissonRegression`."""

from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_models.models.regression import linear_predictor
from pymc_models.parts import Names, coordinates, number


def poisson_regression(
    X: ArrayLike, y: ArrayLike, row_precision: None = None, *, columns: Names = None, **rest: Any
) -> pm.Model:
    """y ~ Poisson(exp(η)). The other arguments are those of `linear_predictor`."""
    rough = np.asarray(y) + 0.5
    with pm.Model(coords=coordinates(X, columns)) as model:
        eta = linear_predictor(X, np.log(rough), rough, **rest)
        pm.Poisson("y", pm.math.exp(eta), observed=number("y_observed", y, "row"), dims="row")
    return model
