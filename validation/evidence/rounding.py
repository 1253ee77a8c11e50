"""How much of a log density's value is rounding."""

import numpy as np

from validation.core.arrays import Array
from validation.evidence.integrand import Integrand

_POINTS = 7  # on each line


def noise(integrand: Integrand, points: Array, steps: Array) -> float:
    """The sd of its error near these points, given a step of about one sd from each.

    Large terms that cancel leave far more than the size of their sum suggests. Along a short line,
    fourth differences remove the function and leave its noise (Moré and Wild 2011). The median
    over lines ignores one that crosses a cusp or an edge.
    """
    for length in (1e-4, 1e-2):  # a coarse density may not move at all along the first
        lines = points + length * np.arange(_POINTS)[:, None, None] * steps
        values = integrand.log_density(lines.reshape(-1, points.shape[1])).reshape(_POINTS, -1)
        values = values[:, np.isfinite(values).all(axis=0)]
        if values.size and (variance := np.median((np.diff(values, 4, axis=0) ** 2).mean(axis=0))):
            return float(np.sqrt(variance / 70))
    return 0.0
