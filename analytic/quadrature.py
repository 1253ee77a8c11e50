"""Integration of a smooth positive function of one log-scale variable.

On the whole line the trapezoid rule converges geometrically for such functions, so the change
from one halving of the step to the next bounds the error of the finer grid generously.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, special

from analytic.arrays import EPSILON, FloatArray

LogIntegrand = Callable[[FloatArray], FloatArray]

_REACH = 340.0  # exp(2 · reach) is still a float
_DEPTH = 60.0  # the grid ends where the integrand is exp(−depth) of its peak
_LEAST_DEPTH = 25.0  # ... or at the reach, if it has fallen this far
_MAX_NODES = 2**17


class DivergentIntegralError(ValueError):
    """The integrand does not fall off within the range of floating point."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Equally spaced nodes with weights that sum to 1, and the log integral with its error."""

    nodes: FloatArray
    weights: FloatArray
    log_integral: float
    error: float

    @classmethod
    def point(cls, log_integral: float) -> Self:
        """The grid of a closed form: nothing is left to integrate."""
        return cls(np.zeros(1), np.ones(1), float(log_integral), 0.0)

    @classmethod
    def trapezoid(cls, log_integrand: LogIntegrand, low: float, high: float, steps: int) -> Self:
        nodes = np.linspace(low, high, steps + 1)
        values = np.concatenate(
            [log_integrand(t) for t in np.array_split(nodes, steps // 2048 + 1)]
        )
        total = special.logsumexp(values)
        return cls(nodes, special.softmax(values), total + np.log((high - low) / steps), np.inf)

    def refined(self, log_integrand: LogIntegrand, times: int) -> "Grid":
        steps = times * (len(self.nodes) - 1)
        return Grid.trapezoid(log_integrand, self.nodes[0], self.nodes[-1], steps)

    def expectation(self, values: FloatArray) -> FloatArray:
        """The mean of non-negative values, nodes first; infinite where it diverges.

        A moment's integrand falls more slowly than the density, so what lies beyond the grid is
        added as the geometric series that it has by then become.
        """
        terms = np.moveaxis(values, 0, -1) * self.weights
        total = terms.sum(-1)
        if len(self.nodes) == 1:
            return total
        with np.errstate(divide="ignore", invalid="ignore"):
            for last, before in ((terms[..., 0], terms[..., 1]), (terms[..., -1], terms[..., -2])):
                falling = last < before * (1 - 1e-9)
                beyond = np.where(falling, last**2 / (before - last), np.inf)
                total = total + np.where(last > 0, beyond, 0)
        return total


def integrate(log_integrand: LogIntegrand) -> Grid:
    """A converged grid over every mode of exp(log_integrand) that carries mass."""
    low, high = _support(log_integrand)
    grid = Grid.trapezoid(log_integrand, low, high, 32)
    while len(grid.nodes) < _MAX_NODES:
        finer = grid.refined(log_integrand, 2)
        change = abs(finer.log_integral - grid.log_integral)
        rounding = 16 * EPSILON * (1 + abs(finer.log_integral))
        if change < max(1e-10, 100 * rounding) and finer.weights.max() < 0.25:
            cut = 100 * (finer.weights[0] + finer.weights[-1])
            return Grid(finer.nodes, finer.weights, finer.log_integral, change + rounding + cut)
        grid = finer
    raise ValueError("the quadrature did not converge: the posterior is too sharply peaked")


def _support(log_integrand: LogIntegrand) -> tuple[float, float]:
    def at(t: float) -> float:
        return float(log_integrand(np.array([t]))[0])

    scan = np.arange(-_REACH, _REACH + 0.25, 0.25)
    with np.errstate(over="ignore"):  # far out, a term overflows to a density of zero
        values = log_integrand(scan)
    # A peak can be far narrower than the scan's step, so each is climbed before it is judged.
    peaks = np.flatnonzero((values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:])) + 1
    modes = [
        optimize.minimize_scalar(
            lambda t: -at(t), bounds=(scan[i - 1], scan[i + 1]), options={"xatol": 1e-9}
        ).x
        for i in peaks[np.argsort(-values[peaks])[:8]]
    ]
    points, heights = np.append(scan, modes), np.append(values, [at(t) for t in modes])
    if not max(values[0], values[-1]) < heights.max() - _LEAST_DEPTH:
        raise DivergentIntegralError("the posterior's tails are too heavy to integrate")
    floor = heights.max() - _DEPTH
    inside = points[heights > floor]

    def edge(start: float, outward: float) -> float:
        stop = float(np.clip(start + outward, -_REACH, _REACH))
        if at(stop) > floor:
            return stop
        return optimize.bisect(lambda t: at(t) - floor, start, stop, xtol=1e-7)

    return edge(inside.min(), -0.25), edge(inside.max(), 0.25)
