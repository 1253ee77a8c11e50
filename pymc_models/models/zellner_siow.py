"""The twin of `ZellnerSiow`."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_models.models.g_prior import given_g
from pymc_models.parts import Names, coordinates, number


def zellner_siow(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    scale: float = 1.0,
    columns: Names = None,
) -> pm.Model:
    """The g-prior with g ~ InvGamma(1/2, n·scale²/2)."""
    with pm.Model(coords=coordinates(X, columns)) as model:
        g = pm.InverseGamma(
            "g", alpha=number("g_shape", 0.5), beta=number("g_scale", np.shape(X)[0] * scale**2 / 2)
        )
        given_g(g, X, y, row_precision)
    return model
