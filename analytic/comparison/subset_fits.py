"""The residual sum of squares of every subset of terms, from one triangular factor.

Take the factor of the undecided columns and y. To keep the first column, strike out its row and
column. To drop it, strike out its column and rotate the rest back to a triangle. Half of all the
decisions concern the last term, where the triangle is 2 × 2, so a subset costs a constant amount
of work on average; and as every step is a rotation, nothing is lost to XᵀX.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analytic.arrays import FloatArray

_BATCH_ENTRIES = 2**17


class Fits(NamedTuple):
    """A batch of subsets. Bit j of a mask says whether term j is in."""

    masks: NDArray[np.int64]
    columns: NDArray[np.int64]
    rss: FloatArray


def work(widths: Sequence[int]) -> float:
    """About how many matrix entries `all_fits` rotates."""
    remaining = 1 + np.cumsum(widths[::-1])[::-1]
    return float(2.0 ** np.arange(len(widths)) @ (np.asarray(widths) * remaining**2.0))


def all_fits(triangle: FloatArray, widths: Sequence[int]) -> Iterator[Fits]:
    """Every subset once, in batches of bounded size.

    `triangle` is the square factor of [X y], where X has independent columns, and `widths` counts
    the adjacent columns of each term.
    """
    none = np.zeros(1, dtype=np.int64)
    pending = [(0, triangle[:, :, None], none, none)]  # the subsets run along the last axis
    while pending:
        term, triangles, masks, columns = pending.pop()
        if term == len(widths):
            yield Fits(masks, columns, triangles[0, 0] ** 2)
            continue
        width, dropped = widths[term], triangles
        for _ in range(width):
            dropped = _without_first_column(dropped)
        branches = [
            (dropped, masks, columns),
            (triangles[width:, width:], masks | 1 << term, columns + width),
        ]
        if 2 * max(dropped.size, 4 * len(masks)) <= _BATCH_ENTRIES:
            both, masks, columns = (np.concatenate(p, axis=-1) for p in zip(*branches, strict=True))
            branches = [(both, masks, columns)]
        pending += [(term + 1, *branch) for branch in branches]


def _without_first_column(triangles: FloatArray) -> FloatArray:
    """Givens rotations clear the subdiagonal. Only entries on or above the diagonal are set."""
    size = len(triangles) - 1
    result, upper = np.zeros((size, *triangles[0, 1:].shape)), triangles[0, 1:]
    for i in range(size):
        lower = triangles[i + 1, i + 1 :]
        length = result[i, i] = np.sqrt(upper[0] ** 2 + lower[0] ** 2)
        if i < size - 1:
            cos, sin = upper[0] / length, lower[0] / length
            result[i, i + 1 :] = cos * upper[1:] + sin * lower[1:]
            upper = cos * lower[1:] - sin * upper[1:]
    return result
