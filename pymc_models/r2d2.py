"""The twin of `R2D2`."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.parts import Tensor, number
from pymc_models.shrinkage import gaussian_slopes, with_slopes


def r2d2(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    r2_mean: float = 0.5,
    r2_precision: float = 2.0,
    concentration: float = 0.5,
    **rest: Any,
) -> pm.Model:
    """A beta R², shared out by a Dirichlet. The other arguments are those of `with_slopes`."""

    def slopes(count: int, noise_sd: Tensor) -> Tensor:
        r2 = pm.Beta(
            "r2",
            number("r2_a", r2_mean * r2_precision),
            number("r2_b", (1 - r2_mean) * r2_precision),
        )
        alpha = number("concentration", np.full(count, concentration))
        phi = pm.Dirichlet("phi", alpha, shape=count) if count > 1 else pt.ones(1)
        return gaussian_slopes(
            noise_sd * pt.sqrt(pm.Deterministic("local_share", phi * r2 / (1 - r2))), count
        )

    return with_slopes(slopes, X, y, row_precision, **rest)
