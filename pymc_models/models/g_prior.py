"""The twin of `GPrior`."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from scipy import linalg

from pymc_models.parts import Names, Tensor, coordinates, number, regression_data


def g_prior(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    g: float,
    columns: Names = None,
) -> pm.Model:
    """slopes ~ N(0, g σ² (XcᵀXc)⁻¹), with the improper density 1/σ² on (intercept, σ²)."""
    with pm.Model(coords=coordinates(X, columns)) as model:
        given_g(number("g", g), X, y, row_precision)
    return model


def given_g(g: Tensor, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None) -> None:
    """Add the weights, the noise and the likelihood to the current model."""
    inputs = np.asarray(X, dtype=float)[:, 1:]
    precision = np.ones(len(inputs)) if row_precision is None else np.asarray(row_precision)
    centre = precision @ inputs / precision.sum()
    upper = np.linalg.qr((inputs - centre) * np.sqrt(precision)[:, None], mode="r")
    # From (the intercept at the inputs' means, whitened slopes) to the design's own weights.
    to_weights = linalg.block_diag(1.0, linalg.solve_triangular(upper, np.eye(len(centre))))
    to_weights[0, 1:] = -centre @ to_weights[1:, 1:]

    design, observed, row_sd = regression_data(X, y, row_precision)
    # Flat in log σ² is the density 1/σ². Flat priors offer no place to start, so the data do.
    log_variance = pm.Flat("log_noise_ratio") + pt.log(number("y_variance", np.asarray(y).var()))
    noise_sd = pt.sqrt(pm.Deterministic("noise_variance", pt.exp(log_variance)))
    theta = (pm.Flat("level") + number("y_mean", np.asarray(y).mean()))[None]
    if len(centre):
        whitened = pm.Normal("whitened", sigma=pt.sqrt(g) * noise_sd, shape=len(centre))
        theta = pt.concatenate([theta, whitened])
    w = pm.Deterministic("w", pt.dot(number("to_weights", to_weights), theta), dims="coefficient")
    pm.Normal("y", mu=pt.dot(design, w), sigma=noise_sd * row_sd, observed=observed, dims="row")
