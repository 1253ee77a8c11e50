"""The twin of `HyperG`."""

import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.models.g_prior import given_g
from pymc_models.parts import Names, coordinates, number


def hyper_g(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    a: float = 3.0,
    scale: float = 1.0,
    columns: Names = None,
) -> pm.Model:
    """The hyper-g prior, under which log(1 + g / scale²) is exponential with rate a/2 − 1."""
    with pm.Model(coords=coordinates(X, columns)) as model:
        log1p_g = pm.Exponential("log1p_g", lam=number("a", a) / 2 - 1)
        g = pm.Deterministic("g", number("scale", scale) ** 2 * pt.expm1(log1p_g))
        given_g(g, X, y, row_precision)
    return model
