"""Quantile residuals (Dunn and Smyth 1996) at one draw, from each row's rank among replicates."""

from functools import cache

import numpy as np
from numpy.random import Generator
from scipy import special

from validation.core.arrays import Array

REPLICATES = 255  # of each draw
SIZE = REPLICATES + 1
_TAIL = SIZE // 10  # values, whose mean excess is the scale of a tail


@cache
def _score_tables() -> np.ndarray:
    """For k of 1 to 4, the mean of Heₖ(z) over the ranks from i to j, at [k − 1, i·SIZE + j]."""
    z = special.ndtri((np.arange(SIZE) + 0.5) / SIZE)
    # Made orthonormal over the ranks, whose tails are shorter than the normal's.
    basis, factor = np.linalg.qr(np.vander(z, 5, increasing=True))
    scores = (basis * np.sign(np.diag(factor)))[:, 1:].T * np.sqrt(SIZE)
    sums, (i, j) = np.cumsum(scores, axis=1), np.indices((SIZE, SIZE)).reshape(2, -1)
    return ((sums[:, j] - sums[:, i] + scores[:, i]) / np.maximum(j - i + 1, 1)).astype(np.float32)


class Ranks:
    """Of `values`, (rows, SIZE): each row's datum, and then its replicates.

    All are treated alike, so under the model the datum's residuals are like any replicate's.
    Tied values share an interval of ranks. Tests take the mean score over that interval, since
    drawing a place in it would only add noise.
    """

    def __init__(self, values: Array, step: float = 0.0) -> None:
        self.values, order = values, np.argsort(values, axis=1)
        ordered = np.take_along_axis(values, order, axis=1)
        first = last = np.broadcast_to(np.arange(SIZE, dtype=np.int32), values.shape)
        if (tied := ordered[:, 1:] == ordered[:, :-1]).any():
            first, last = first.copy(), last.copy()
            first[:, 1:][tied], last[:, :-1][tied] = 0, SIZE
            first = np.maximum.accumulate(first, axis=1)
            last = np.minimum.accumulate(last[:, ::-1], axis=1)[:, ::-1]
        self._cells = np.empty(values.shape, dtype=np.intp)
        np.put_along_axis(self._cells, order, first * SIZE + last, axis=1)
        # Ranks cannot tell a value just past its replicates from one far past them.
        low, high = ordered[:, [_TAIL]], ordered[:, [-_TAIL - 1]]
        scales = low - ordered[:, :_TAIL], ordered[:, -_TAIL:] - high
        below, above = (each.mean(1, keepdims=True).clip(step or 1e-300) for each in scales)
        with np.errstate(over="ignore"):
            self.excess = np.maximum((low - values) / below, (values - high) / above)
        """How far into a tail each value lies, in units of that tail's mean length."""

    def scores(self, degree: int) -> np.ndarray:
        """Of location, spread, skew or tails, for degrees 1 to 4. Each has mean 0."""
        return _score_tables()[degree - 1].take(self._cells)

    def distribution(self, levels: Array) -> Array:
        """The share of the data's residuals below each level, which should be that level."""
        first, last = np.divmod(self._cells[:, :1], SIZE)
        return ((SIZE * levels - first) / (last + 1 - first)).clip(0, 1).mean(axis=0)

    def normal(self, rng: Generator) -> Array:
        """Randomised residuals on the normal scale, to be drawn. The `excess` extends the ends."""
        first, last = np.divmod(self._cells, SIZE)
        z = special.ndtri((first + rng.uniform(1e-9, 1, first.shape) * (last + 1 - first)) / SIZE)
        ends = (last == 0) | (first == REPLICATES)
        z[ends] = -np.sign(z[ends]) * special.ndtri(0.1 * np.exp(-self.excess[ends]).clip(max=0.04))
        return z
