"""The twin of `R2D2`."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pymc_models.models.shrinkage import ShrinkageTwin
from pymc_models.parts import Tensor, number
from pymc_models.slopes import Setting


@ShrinkageTwin
def r2d2(
    setting: Setting, *, r2_mean: float = 0.5, r2_precision: float = 2.0, concentration: float = 0.5
) -> Tensor:
    """A beta R², shared out among the slopes by a Dirichlet."""
    a, b = number("r2_a", r2_mean * r2_precision), number("r2_b", (1 - r2_mean) * r2_precision)
    r2, count = pm.Beta("r2", a, b), setting.count
    alpha = number("concentration", np.full(count, concentration))
    phi = pm.Dirichlet("phi", alpha, shape=count) if count > 1 else pt.ones(1)
    share = pm.Deterministic("local_share", phi * r2 / (1 - r2))
    return setting.gaussian(setting.noise_sd() * pt.sqrt(share))
