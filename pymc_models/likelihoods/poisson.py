"""The twin of `PoissonRegression`."""

from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_models.models.regression import linear_predictor
from pymc_models.parts import Names, Tensor, coordinates, fixed_or, number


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
    rough = np.asarray(y) + 0.5
    with pm.Model(coords=coordinates(X, columns)) as model:
        mu = pm.math.exp(linear_predictor(X, np.log(rough), rough, **rest))
        observe_counts(pm.Poisson, pm.ZeroInflatedPoisson, y, zero_inflation, mu=mu)
    return model


def observe_counts(
    plain: Any, inflated: Any, y: ArrayLike, zero_inflation: ArrayLike | None, **arguments: Tensor
) -> None:
    """PyMC's `psi` is the probability that a count is not a sure zero."""
    if zero_inflation is not None:
        arguments["psi"] = 1 - fixed_or(pm.Beta, "zero_inflation", zero_inflation)
    kind = plain if zero_inflation is None else inflated
    kind("y", **arguments, observed=number("y_observed", y, "row"), dims="row")
