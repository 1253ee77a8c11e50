"""The twin of `Hierarchical`."""

import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.parts import Names, coordinates, number, regression_data


def hierarchical(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    weight_shape: float,
    weight_rate: float,
    noise_shape: float,
    noise_rate: float,
    columns: Names = None,
) -> pm.Model:
    """w ~ N(0, I / α) and y ~ N(Xw, 1 / β), where α and β are each Gamma(shape, rate)."""
    with pm.Model(coords=coordinates(X, columns)) as model:
        design, observed, row_sd = regression_data(X, y, row_precision)
        alpha = pm.Gamma(
            "weight_precision",
            alpha=number("weight_shape", weight_shape),
            beta=number("weight_rate", weight_rate),
        )
        beta = pm.Gamma(
            "noise_precision",
            alpha=number("noise_shape", noise_shape),
            beta=number("noise_rate", noise_rate),
        )
        noise_sd = pt.sqrt(pm.Deterministic("noise_variance", 1 / beta))
        w = pm.Normal("w", sigma=1 / pt.sqrt(alpha), dims="coefficient")
        pm.Normal("y", mu=pt.dot(design, w), sigma=noise_sd * row_sd, observed=observed, dims="row")
    return model
