"""The twin of every model whose slopes are independent under a `Prior`."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.parts import Names, coordinates, inverse_gamma_variance, number, regression_data
from pymc_models.priors.base import Prior, scaled


def shrinkage(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    prior: Prior,
    scale: float,
    noise_precision: float | None = None,
    noise_shape: float | None = None,
    noise_scale: float | None = None,
    intercept_mean: float = 0.0,
    intercept_precision: float | None = None,
    columns: Names = None,
) -> pm.Model:
    """Each slope is `scale` times `prior`. The noise is known, or its variance inverse gamma."""
    intercept = bool((np.asarray(X)[:, 0] == 1).all())
    with pm.Model(coords=coordinates(X, columns)) as model:
        design, observed, row_sd = regression_data(X, y, row_precision)
        if noise_precision is not None:
            noise_sd = number("known_noise_sd", noise_precision**-0.5)
        else:
            noise_sd = pt.sqrt(inverse_gamma_variance(noise_shape, noise_scale))
        parts = []
        if intercept:
            mean, precision = (
                number("intercept_mean", intercept_mean),
                number("intercept_precision", intercept_precision),
            )
            parts.append(pm.Normal("intercept", mu=mean, sigma=precision**-0.5)[None])
        if slopes := np.shape(X)[1] - intercept:
            spread, form = number("prior_scale", scale), number("prior_shape", prior._shape)
            parts.append(scaled("slopes", prior, spread, form, slopes))
        w = pm.Deterministic("w", pt.concatenate(parts), dims="coefficient")
        pm.Normal("y", mu=pt.dot(design, w), sigma=noise_sd * row_sd, observed=observed, dims="row")
    return model
