"""The twin of `QNorm`."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.parts import Tensor, number
from pymc_models.priors.base import scaled
from pymc_models.priors.q_norm import QNormPrior, SmoothQNormPrior, unit_scale
from pymc_models.shrinkage import shrinkage, with_slopes


def q_norm(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    q: Any,
    alpha: float | None = None,
    sd: Any = None,
    **rest: Any,
) -> pm.Model:
    """q-norm slopes. A pair is an unknown q or sd. The other arguments are `with_slopes`'s."""
    if not (np.ndim(q) or np.ndim(sd)):
        scale = unit_scale(q, alpha, sd).eval(mode="FAST_COMPILE")
        return shrinkage(X, y, row_precision, prior=QNormPrior(q), scale=scale, **rest)

    def slopes(count: int, _: Tensor) -> Tensor:
        shape = _within("q", q) if np.ndim(q) else number("known_q", q)
        if np.ndim(sd):
            spread = pm.Deterministic("slope_sd", pt.exp(_within("log_slope_sd", np.log(sd))))
        else:
            spread = number("known_sd", sd)
        return scaled("slopes", SmoothQNormPrior(1.0), unit_scale(shape, sd=spread), shape, count)

    return with_slopes(slopes, X, y, row_precision, **rest)


def _within(name: str, ends: Any) -> Tensor:
    return pm.Uniform(name, number(f"{name}_low", ends[0]), number(f"{name}_high", ends[1]))
