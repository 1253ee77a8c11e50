"""How much of a log density's value is rounding."""

import numpy as np

from validation.core.arrays import Array, strided
from validation.evidence.integrand import Integrand

_POINTS = 7  # on each line


def allowance(integrand: Integrand, draws: Array, rows: int) -> float:
    """What rounding may do to the log of the integral, for a density that is a sum of ``rows``.

    A row's constant terms are rounded as coarsely as those that vary, but their errors never
    average out. They can also be alike in every row, and so add up faster than the noise does.
    """
    chain = draws[0, strided(draws.shape[1], 6)]
    return max(3, rows**0.5) * noise(integrand, chain[1:], -np.diff(chain, axis=0))


def swamps(integrand: Integrand, point: Array, steps: Array) -> bool:
    """Whether rounding decides the log density at a point, far out where huge terms cancel.

    A false summit is so sharp that its own ``steps`` may not move the point at all. So there are
    also steps in the last digits of each coordinate.
    """
    at, height = np.tile(point, (len(steps), 1)), integrand.log_density(point[None])[0]
    least = 1e-6 * np.abs(point) * np.sign(steps)
    errors = np.spacing(abs(height)), noise(integrand, at, steps), noise(integrand, at, least)
    return not all(error < 0.1 for error in errors)


def noise(integrand: Integrand, points: Array, steps: Array) -> float:
    """The sd of the log density's rounding error near these points, along these ``steps``.

    A step is about one posterior sd. Large terms that cancel leave far more error than the size of
    their sum suggests. Along a short line, fourth differences remove the function and leave its
    noise, with 70 times the variance (Moré and Wild 2011). The median over lines ignores one that
    crosses a cusp or an edge.
    """
    for length in (1e-4, 1e-2):  # a coarse density may not move at all along the first
        lines = points + length * np.arange(_POINTS)[:, None, None] * steps
        values = integrand.log_density(lines.reshape(-1, points.shape[1])).reshape(_POINTS, -1)
        values = values[:, np.isfinite(values).all(axis=0)]
        if values.size and (variance := np.median((np.diff(values, 4, axis=0) ** 2).mean(axis=0))):
            return float(np.sqrt(variance / 70))
    return 0.0
