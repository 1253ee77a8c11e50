"""The twin of `NegativeBinomialRegression`."""

from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_models.likelihoods.poisson import observe_counts
from pymc_models.models.regression import linear_predictor
from pymc_models.parts import Names, coordinates, fixed_or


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
    rough = np.asarray(y) + 0.5
    with pm.Model(coords=coordinates(X, columns)) as model:
        mu = pm.math.exp(linear_predictor(X, np.log(rough), rough / (1 + rough / 3), **rest))
        kinds = pm.NegativeBinomial, pm.ZeroInflatedNegativeBinomial
        observe_counts(*kinds, y, zero_inflation, mu=mu, alpha=fixed_or(pm.Gamma, "shape", shape))
    return model
