"""The twin of `SpikeAndSlab`."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pymc_models.models.shrinkage import ShrinkageTwin
from pymc_models.parts import Tensor, number
from pymc_models.slopes import Setting


@ShrinkageTwin
def spike_and_slab(setting: Setting, *, inclusion: float = 0.5, sd: float) -> Tensor:
    """Each slope is the prior's quantile function of a standard normal, so NUTS meets no indicator.

    That function is flat about the median, where the slope is exactly zero.
    """
    score = pm.Normal("score", shape=setting.count)
    beyond = pt.erfc(pt.abs(score) / np.sqrt(2)) / number("inclusion", inclusion)
    size = np.sqrt(2) * number("slab_sd", sd) * pt.erfcinv(pt.clip(beyond, 1e-300, 1))
    return pt.switch(beyond < 1, pt.sign(score) * size, 0.0)
