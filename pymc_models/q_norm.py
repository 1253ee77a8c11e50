"""The twin of `QNorm`."""

from typing import Any

import pymc as pm
from numpy.typing import ArrayLike

from pymc_models.priors.q_norm import QNormPrior, unit_scale
from pymc_models.shrinkage import shrinkage


def q_norm(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    q: float,
    alpha: float | None = None,
    sd: float | None = None,
    **rest: Any,
) -> pm.Model:
    """q-norm slopes. The other arguments are those of `shrinkage`."""
    scale = unit_scale(q, alpha, sd).eval(mode="FAST_COMPILE")
    return shrinkage(X, y, row_precision, prior=QNormPrior(q), scale=scale, **rest)
