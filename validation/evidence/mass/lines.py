"""Many one-dimensional integrals at once, of densities whose place and scale are unknown.

Each density's peak and width are found first. With x = peak + scale·sinh(u), even a heavy tail is
short in u, which is then integrated by adaptive Clenshaw-Curtis quadrature.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from validation.core.arrays import Array

Lines = Callable[[Array], Array]
"""m log densities of one variable each, at n values apiece: it maps (n, m) to (n, m)."""

_NODES = -np.cos(np.linspace(0, np.pi, 17))
_LADDER = 2.0 ** np.arange(-30, 41)[:, None]
_EDGES = np.r_[-90:-12:6, -12:12:1.5, 12:91:6][:, None]  # in u, where x = peak + scale·sinh(u)
_SPLIT_AT_ONCE, _ROUNDS = 4, 80


def _clenshaw_curtis(nodes: Array) -> Array:
    moments = [2 / (1 - k * k) if k % 2 == 0 else 0 for k in range(len(nodes))]
    return np.linalg.solve(chebyshev.chebvander(nodes, len(nodes) - 1).T, moments)


# Rules that include their end points cannot step over a jump.
_FINE, _COARSE = _clenshaw_curtis(_NODES), _clenshaw_curtis(_NODES[::2])


class Integrals(NamedTuple):
    """Each log integral, +∞ where the density does not die away, and a bound on its error.

    The panels run from ``low`` to ``high`` in u, where x = peak + scale·sinh(u).
    """

    logs: Array
    errors: Array
    peak: Array
    scale: Array
    low: Array
    high: Array

    def rule(self) -> tuple[Array, Array]:
        """The nodes and their log weights, each (nodes, m), for a density of similar shape."""
        u = self.low + (self.high - self.low) * (_NODES[:, None, None] + 1) / 2
        weights = _FINE[:, None, None] * (self.high - self.low) / 2 * self.scale * np.cosh(u)
        nodes = self.peak + self.scale * np.sinh(u)
        return nodes.reshape(-1, len(self.peak)), np.log(weights).reshape(-1, len(self.peak))


def log_integrals(lines: Lines, start: Array, tolerance: float = 1e-10) -> Integrals:
    """Halve the panels with the largest errors until the total is within ``tolerance``."""
    with np.errstate(all="ignore"):
        peak, scale, top = locate(lines, start)

        def panels(low: Array, high: Array) -> Array:
            """(5, panel, m): the two ends, and the three results of `_rule`."""
            u = low + (high - low) * (_NODES[:, None, None] + 1) / 2
            logs = lines((peak + scale * np.sinh(u)).reshape(-1, len(peak))).reshape(u.shape)
            return np.array([low, high, *_rule(logs - top + np.log(np.cosh(u)), low, high)])

        # The start is a node, so that a narrow mode there is seen however far off the peak is.
        own = np.arcsinh((start - peak) / scale).clip(_EDGES[1], _EDGES[-2])
        edges = np.sort(np.vstack([np.tile(_EDGES, len(start)), own]), axis=0)
        table = panels(edges[:-1], edges[1:])
        escaping = table[2, 0] + table[2, -1]  # mass in the outermost panels means divergence
        for _ in range(_ROUNDS):
            if not (table[3].sum(axis=0) > tolerance * table[2].sum(axis=0)).any():
                break
            table = np.take_along_axis(table, np.argsort(-table[3], axis=0)[None], axis=1)
            low, high = table[:2, :_SPLIT_AT_ONCE]
            middle = (low + high) / 2
            halves = panels(np.vstack([low, middle]), np.vstack([middle, high]))
            table = np.concatenate([halves, table[:, _SPLIT_AT_ONCE:]], axis=1)
        total, error, cut_off = table[2:].sum(axis=1)
        escaping = (escaping + cut_off) / total
        logs = np.where(escaping < 1e-6, top + np.log(scale * total), np.inf)
        logs = np.where(np.isfinite(top), logs, np.nan)
        return Integrals(logs, error / total + escaping, peak, scale, *table[:2])


def _rule(logs: Array, low: Array, high: Array) -> tuple[Array, Array, Array]:
    """Each panel's integral, its error, and the height at which overflow cut the density off."""
    undefined = ~(logs < np.inf)
    logs = np.where(undefined, -np.inf, logs)
    heights = np.exp(logs)
    fine = np.tensordot(_FINE, heights, 1) * (high - low) / 2
    error = np.abs(fine - np.tensordot(_COARSE, heights[::2], 1) * (high - low) / 2)
    # A narrow mode between two nodes shows in the logs, though every height is zero.
    rise = logs[1:-1] - np.array([logs[:-2], logs[2:]])
    spike = (rise.min(axis=0) > 1) & np.isfinite(rise).all(axis=0)
    error += (spike & (logs[1:-1] + rise.sum(axis=0) > -40)).any(axis=0) * (high - low)
    beside = np.where(undefined[1:], heights[:-1], 0) + np.where(undefined[:-1], heights[1:], 0)
    return fine, error, beside.sum(axis=0)


def locate(lines: Lines, start: Array) -> tuple[Array, Array, Array]:
    """Each density's peak, the distance over which it falls from there, and its log height."""

    def finite(x: Array) -> Array:
        return np.nan_to_num(lines(x), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    grid, each = start + np.vstack([-_LADDER[::-1], [[0]], _LADDER]), np.arange(len(start))
    for _ in range(14):
        values = finite(grid)
        best = values.argmax(axis=0)
        peak, top = grid[best, each], values[best, each]
        low, high = (grid[np.clip(best + side, 0, len(grid) - 1), each] for side in (-1, 1))
        grid = np.vstack([np.linspace(low, peak, 8, endpoint=False), np.linspace(peak, high, 9)])
    fallen = np.maximum(finite(peak - _LADDER), finite(peak + _LADDER)) < top - 1
    return peak, _LADDER[np.where(fallen.any(axis=0), fallen.argmax(axis=0), -1), 0], top
