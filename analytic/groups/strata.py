"""Predictions of a model that is Gaussian given its scales, as a short mixture of normals.

Draws with like scales are nearly one Gaussian, so each stratum of them is replaced by the normal
with its mean and variance. The prediction keeps the draws' own mean and variance exactly, and its
quantiles cost a few dozen terms a row where the draws would cost thousands.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from analytic.arrays import FloatArray

_BLOCK_VALUES = 2**18  # rows × draws, which stay in the processor's cache


def stratify(points: FloatArray, count: int) -> list[np.ndarray]:
    """Split the widest stratum at its mean, until there are `count`. Tails get small strata."""

    def widths(members: np.ndarray) -> FloatArray:
        return points[members].std(0) * len(members) ** 0.25

    strata = [np.arange(len(points))]
    sizes = [widths(strata[0])]
    while len(strata) < count and np.max(sizes) > 1e-9:
        k, axis = np.unravel_index(np.argmax(sizes), np.shape(sizes))
        members, values = strata[k], points[strata[k], axis]
        strata[k : k + 1] = halves = [
            members[values < values.mean()],
            members[values >= values.mean()],
        ]
        sizes[k : k + 1] = map(widths, halves)
    return strata


class Strata:
    """Draws of the weights and of the effects, each (draws, coefficients), in their strata."""

    def __init__(self, w: FloatArray, u: FloatArray, strata: Sequence[np.ndarray]) -> None:
        self._order, self._counts = np.concatenate(strata), np.array([*map(len, strata)])
        self._starts = np.cumsum(self._counts) - self._counts
        self.weights = self._counts / self._counts.sum()
        self._means = [np.ascontiguousarray(self.average(each).T) for each in (w, u)]
        self._deviations = [
            np.ascontiguousarray(each[self._order].T - np.repeat(mean, self._counts, axis=1))
            for each, mean in zip((w, u), self._means, strict=True)
        ]

    def average(self, values: FloatArray) -> FloatArray:
        """Within each stratum, along the first axis."""
        return (np.add.reduceat(values[self._order], self._starts).T / self._counts).T

    def moments(self, X: FloatArray, Z: sparse.csr_array) -> tuple[FloatArray, FloatArray]:
        """The mean and the variance of Xw + Zu, each (rows, strata)."""
        (w, u), height = self._deviations, max(_BLOCK_VALUES // len(self._order), 1)
        squares = np.empty((len(X), len(self._counts)))
        for start in range(0, len(X), height):
            rows = slice(start, start + height)
            gaps = X[rows] @ w
            if Z.nnz:
                gaps += Z[rows] @ u
            squares[rows] = np.add.reduceat(np.square(gaps, out=gaps), self._starts, axis=1)
        return X @ self._means[0] + Z @ self._means[1], squares / self._counts
