"""Dependence of any shape between neighbours in a tree, from smoothed histograms of the draws.

It is the last resort, for dependence that no location and scale describe. The tree is Chow and
Liu's (1968), and each link is a Rosenblatt transform of marginally normal coordinates.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import ndtr, ndtri, xlogy

from validation.core.arrays import Array, strided

LARGEST = 200  # dimensions
_CUTS = np.linspace(-3.1, 3.1, 63)
_EDGES = np.r_[0, ndtr(_CUTS), 1]
_WIDTHS = np.diff(_EDGES)


@dataclass(frozen=True)
class CopulaTree:
    """Links are (parent, child, table), parents first. A table's row is a distribution function.

    Row i holds the child's at `_EDGES`, when the parent is in cell i.
    """

    links: list[tuple[int, int, Array]]

    def forward(self, x: Array) -> tuple[Array, Array]:
        z, total = x.copy(), np.zeros(len(x))
        for parent, child, table in self.links:
            row, cell = _CUTS.searchsorted(x[:, parent]), _CUTS.searchsorted(x[:, child])
            ends = table[row, cell], table[row, cell + 1]
            z[:, child], log_slope = _carried(x[:, child], (_EDGES[cell], _EDGES[cell + 1]), ends)
            total -= log_slope
        return z, total

    def inverse(self, z: Array) -> tuple[Array, Array]:
        x, total = z.copy(), np.zeros(len(z))
        for parent, child, table in self.links:
            row = _CUTS.searchsorted(x[:, parent])
            cell = (table[row, 1:-1] < ndtr(z[:, [child]])).sum(axis=1)
            ends = table[row, cell], table[row, cell + 1]
            x[:, child], log_slope = _carried(z[:, child], ends, (_EDGES[cell], _EDGES[cell + 1]))
            total += log_slope
        return x, total

    def push(self, x: Array, z: Array, gradient: Array) -> None:
        """The density jumps from cell to cell, so its gradient says nothing."""


def _carried(a: Array, start: tuple[Array, Array], end: tuple[Array, Array]) -> tuple[Array, Array]:
    """Φ⁻¹ of Φ(a) mapped linearly from the interval ``start`` to ``end``, and the log slope."""
    ratio = (end[1] - end[0]) / (start[1] - start[0])
    below = end[0] + (ndtr(a) - start[0]) * ratio
    above = 1 - end[1] + (ndtr(-a) - (1 - start[1])) * ratio  # exact far in the upper tail
    b = np.where(below < above, ndtri(below), -ndtri(above))
    return b, np.log(ratio) + (b * b - a * a) / 2


def fit(x: Array, effective: float) -> CopulaTree:
    cells, size, links = _CUTS.searchsorted(x), len(_WIDTHS), []
    tree = minimum_spanning_tree(-1 - _mutual_information(x[strided(len(x), 4000)]))
    order, parents = breadth_first_order(tree, 0, directed=False)
    expected, width = np.outer(_WIDTHS, _WIDTHS) * len(x), 7 * effective ** (-1 / 6)
    for child in order[1:]:
        pairs = cells[:, parents[child]] * size + cells[:, child]
        counts = np.bincount(pairs, minlength=size * size).reshape(size, size).astype(float)
        # Smoothing what a rough fit leaves has less bias than smoothing the counts (twicing).
        fitted = expected
        for sd in (2 * width, width, width):
            fitted = (
                fitted * (gaussian_filter(counts, sd) + 0.02) / (gaussian_filter(fitted, sd) + 0.02)
            )
        shares = 0.998 * fitted / fitted.sum(axis=1, keepdims=True) + 0.002 * _WIDTHS
        table = np.column_stack([np.zeros(size), shares.cumsum(axis=1)[:, :-1], np.ones(size)])
        links.append((int(parents[child]), int(child), table))
    return CopulaTree(links)


def _mutual_information(x: Array, bins: int = 8) -> Array:
    """Of each pair of columns that are roughly standard normal."""
    n, d = x.shape
    cells = np.eye(bins, dtype=np.float32)[ndtri(np.arange(1, bins) / bins).searchsorted(x)]
    joint = (cells.reshape(n, -1).T @ cells.reshape(n, -1) / n).reshape(d, bins, d, bins)
    return xlogy(joint, joint * bins**2).sum(axis=(1, 3))
