"""The twin of `SpikeAndSlab`."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.parts import Tensor, number
from pymc_models.shrinkage import with_slopes


def spike_and_slab(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    inclusion: float = 0.5,
    sd: float,
    **rest: Any,
) -> pm.Model:
    """Each slope is the prior's quantile function of a standard normal, so NUTS meets no indicator.

    That function is flat about the median, where the slope is exactly zero. The other arguments are
    those of `with_slopes`.
    """

    def slopes(count: int, _: Tensor) -> Tensor:
        score = pm.Normal("score", shape=count)
        beyond = pt.erfc(pt.abs(score) / np.sqrt(2)) / number("inclusion", inclusion)
        size = np.sqrt(2) * number("slab_sd", sd) * pt.erfcinv(pt.clip(beyond, 1e-300, 1))
        return pt.switch(beyond < 1, pt.sign(score) * size, 0.0)

    return with_slopes(slopes, X, y, row_precision, **rest)
