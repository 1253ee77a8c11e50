"""The twin of `JointGaussian`."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_models.models.multi_output import chained_regressions
from pymc_models.parts import Names, regression_data


def joint_gaussian(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    mean: ArrayLike = 0.0,
    mean_precision: float,
    df: float,
    scale: ArrayLike,
    columns: Names = None,
) -> pm.Model:
    """Σ ~ InvWishart(df, scale), μ ~ N(mean, Σ / mean_precision), and each (y, x) ~ N(μ, Σ)."""
    inputs = np.asarray(X, dtype=float)
    first = int((inputs[:, 0] == 1).all())
    rows = np.column_stack([np.asarray(y), inputs[:, first:]])
    centre = np.broadcast_to(mean, (1, rows.shape[1]))
    responses = [f"response {j}" for j in range(rows.shape[1] - inputs.shape[1] + first)]
    variables = [*responses, *(columns or range(inputs.shape[1]))[first:]]
    with pm.Model(coords={"variable": list(map(str, variables))}) as model:
        ones, observed, row_sd = regression_data(np.ones((len(rows), 1)), rows, row_precision)
        mu, covariance = chained_regressions(
            ones, observed, row_sd, centre, mean_precision, df, scale
        )
        pm.Deterministic("joint_mean", mu[0], dims="variable")
        pm.Deterministic("joint_covariance", covariance)
    return model
