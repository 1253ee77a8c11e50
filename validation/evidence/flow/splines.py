"""Monotone splines, and the one that carries a normal to a density known by its score."""

import math
from functools import cache

import numpy as np
from scipy.linalg import solveh_banded
from scipy.special import ndtr, ndtri

from validation.core.arrays import Array

STEP = 0.1
GRID: Array = STEP * np.arange(-70, 71, dtype=np.float64)
# The nodes of an extrapolated tail lie where its log density has fallen by this much.
_FALLS = np.array([0, 1, 2, 3.5, 5, 7, 10, 14, 18, 23, 30])


class Splines:
    """Increasing quadratic splines x(z), one per column, that continue as straight lines.

    ``control`` holds one row per spline: its values on `GRID`, which it smooths very slightly.
    """

    def __init__(self, control: Array) -> None:
        rise = np.diff(control, axis=1)
        if not (rise > 0).all():
            raise np.linalg.LinAlgError("the map is not increasing")
        # Cell k is centred on GRID[k]. The first and last are straight and reach to infinity.
        self._rise = np.column_stack([rise[:, 0], rise])
        self._bend = np.diff(self._rise, axis=1, append=rise[:, -1:])
        self._start = control - self._rise / 2
        self._offset = np.arange(len(control)) * len(GRID)

    def at(self, z: Array) -> tuple[Array, Array]:
        """x and dx/dz."""
        cell, within = self._locate(z)
        rise, change = self._rise.take(cell), self._bend.take(cell) * within
        return self._start.take(cell) + within * (rise + change / 2), (rise + change) / STEP

    def solve(self, x: Array) -> tuple[Array, Array]:
        """z and dx/dz."""
        pairs = zip(self._start, x.T, strict=True)
        index = np.column_stack([start[1:].searchsorted(column) for start, column in pairs])
        cell = index + self._offset
        rise, gap = self._rise.take(cell), x - self._start.take(cell)
        slope = np.sqrt(rise * rise + 2 * self._bend.take(cell) * gap)
        return GRID[0] + (index - 0.5 + 2 * gap / (rise + slope)) * STEP, slope / STEP

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        """dx/dz, and the derivative of its log."""
        cell, within = self._locate(z)
        bend = self._bend.take(cell)
        slope = self._rise.take(cell) + bend * within
        return slope / STEP, bend / (slope * STEP)

    def _locate(self, z: Array) -> tuple[np.ndarray, Array]:
        position = z / STEP + len(GRID) / 2
        index = np.fmax(np.fmin(position, len(GRID) - 1), 0).astype(np.intp)  # overflow stays NaN
        return index + self._offset, position - index


def broken_line(x: Array, y: Array) -> tuple[Array, Array]:
    """Knots and values of the least-squares broken line through sorted points."""
    knots = np.unique(x[_knot_ranks(len(x))])
    cell = knots[1:-1].searchsorted(x)
    right = (x - knots[cell]) / np.diff(knots)[cell]
    left, k = 1 - right, len(knots)
    diagonal = np.bincount(cell, left * left, k) + np.bincount(cell + 1, right * right, k)
    moments = np.bincount(cell, left * y, k) + np.bincount(cell + 1, right * y, k)
    bands = np.array([diagonal, np.bincount(cell, left * right, k)])
    return knots, solveh_banded(bands, moments, lower=True, check_finite=False)


def tabulate(x: Array, score: Array) -> tuple[Array, Array] | None:
    """The map from a normal to a density whose score, d log p / dx, was seen noisily at sorted x.

    The score is smoothed, extended into the tails and integrated twice, to a distribution function.
    Returns values of z and the x with the same quantiles, or None if there are too few.
    """
    knots, values = broken_line(x, score)
    middle = (x[len(x) // 2 - 1] + x[len(x) // 2]) / 2
    if len(knots) < 6 or not knots[2] < middle < knots[-3]:
        return None
    below, rise = _tail(middle - knots[2::-1], values[2::-1], middle - x[len(x) // 6])
    above, fall = _tail(knots[-3:] - middle, -values[-3:], x[-len(x) // 6] - middle)
    nodes = np.concatenate([middle - below[::-1], knots[1:-1], middle + above])
    slopes = np.concatenate([rise[::-1], values[1:-1], -fall])
    fine = np.interp(np.arange(16 * (len(nodes) - 1) + 1) / 16, np.arange(len(nodes)), nodes)
    width = np.diff(fine)
    change = width * np.interp(fine[1:] - width / 2, nodes, slopes)
    log_density = np.cumsum(change) - change / 2
    mass = width * np.exp(log_density - log_density.max()) * (1 + change * change / 24)
    mass /= mass.sum()
    below, above = np.cumsum(mass)[:-1], np.cumsum(mass[::-1])[::-1][1:]
    scores = np.copysign(ndtri(np.minimum(below, above)), below - above)
    known = np.abs(scores) < 7.5
    return (scores[known], fine[1:-1][known]) if known.sum() > 16 else None


def _tail(distances: Array, rates: Array, spread: float) -> tuple[Array, Array]:
    """Carry a density's rate of decay past the last of three knots, as a power of the distance.

    The power spans Student t tails (−1), exponential ones (0) and nearly normal ones (1). Light
    tails are what ruin importance weights, and heavy ones overflow the density, so a noisy last
    rate is held in check: a tail is heavy only if the last draw is many times ``spread`` out.
    """
    end = distances[-1]
    inner = max(rates[0], 1 / distances[0])
    least_rate, least_power = (2 / end, -0.9) if end > 6 * spread else (4 / end, 0.0)
    rate = max(min(rates[-1], inner * (end / distances[0]) ** 2), least_rate)
    power = min(max(math.log(rate / inner) / math.log(end / distances[0]), least_power), 0.9)
    stretch = (1 + (power + 1) * _FALLS / (rate * end)) ** (1 / (power + 1))
    return end * stretch, rate * stretch**power


def extended(at: Array, x: Array, y: Array) -> Array:
    """Linear interpolation that carries the end segments on."""
    before = np.minimum(at - x[0], 0) * (y[1] - y[0]) / (x[1] - x[0])
    after = np.maximum(at - x[-1], 0) * (y[-1] - y[-2]) / (x[-1] - x[-2])
    return np.interp(at, x, y) + before + after


@cache
def _knot_ranks(n: int) -> np.ndarray:
    reach = -ndtri(min(4 / n, 0.1))
    inner = ndtr(np.linspace(-reach, reach, int(np.clip(np.sqrt(n) * 0.6, 4, 21))))
    return np.r_[0, inner * n, n - 1].astype(np.intp)
