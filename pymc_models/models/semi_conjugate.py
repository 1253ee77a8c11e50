"""The twin of `SemiConjugate`."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.parts import (
    Names,
    coordinates,
    gaussian_weights,
    inverse_gamma_variance,
    regression_data,
)


def semi_conjugate(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    mean: ArrayLike = 0.0,
    precision: ArrayLike,
    noise_shape: float,
    noise_scale: float,
    columns: Names = None,
    about_pilot: bool = False,
) -> pm.Model:
    """w ~ N(mean, precision⁻¹), σ² ~ InvGamma(noise_shape, noise_scale), y ~ N(Xw, σ²).

    `about_pilot` samples the same model in coordinates that a pilot regression centres and scales.
    """
    with pm.Model(coords=coordinates(X, columns)) as model:
        design, observed, row_sd = regression_data(X, y, row_precision)
        noise_sd = pt.sqrt(inverse_gamma_variance(noise_shape, noise_scale))
        rough = float(np.var(np.asarray(y))) or 1.0
        w = gaussian_weights(mean, precision, pilot_noise=rough if about_pilot else None)
        pm.Normal("y", mu=pt.dot(design, w), sigma=noise_sd * row_sd, observed=observed, dims="row")
    return model
