"""The twin of `KnownNoise`."""

import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.parts import Names, coordinates, gaussian_weights, number, regression_data


def known_noise(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    mean: ArrayLike = 0.0,
    precision: ArrayLike,
    noise_precision: float,
    columns: Names = None,
    about_pilot: bool = False,
) -> pm.Model:
    """w ~ N(mean, precision⁻¹) and y ~ N(Xw, 1 / noise_precision).

    `about_pilot` samples the same model in coordinates that a pilot regression centres and scales.
    """
    with pm.Model(coords=coordinates(X, columns)) as model:
        design, observed, row_sd = regression_data(X, y, row_precision)
        noise_sd = number("known_noise_sd", noise_precision**-0.5)
        w = gaussian_weights(
            mean, precision, pilot_noise=1 / noise_precision if about_pilot else None
        )
        pm.Normal("y", mu=pt.dot(design, w), sigma=noise_sd * row_sd, observed=observed, dims="row")
    return model
