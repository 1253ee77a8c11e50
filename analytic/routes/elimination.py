"""Weights and effects integrated out of a Gaussian likelihood, at many values of their scales.

This is penalised least squares by orthogonal rotations (Bates and others 2015, section 3). The
largest group term is block diagonal, so it is eliminated level by level, and the work at each
value grows with its levels and not at all with the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analytic.arrays import FloatArray
from analytic.base import NoReferenceError
from analytic.covariates import Grouping
from analytic.factor import upper_root

_MOST_CELLS = 2e8


@dataclass(frozen=True, eq=False)
class Reduced:
    """For each value, triangular equations whose residuals are independent, with the noise's sd.

    `triangle` is for the smaller terms' effects and then the weights, with the response last.
    `levels`, (values, width, columns, levels), is for the largest term's effects given those.
    """

    triangle: FloatArray
    levels: FloatArray
    log_volume: FloatArray
    """log det of the effects' prior roots, less that of the posterior's."""

    @property
    def misfit(self) -> FloatArray:
        """The penalised sum of squares."""
        return self.triangle[:, -1, -1] ** 2


class Elimination:
    """The data, compressed once. Each coefficient's prior has mean zero."""

    def __init__(
        self, X: FloatArray, y: FloatArray, row_precision: FloatArray, groups: Sequence[Grouping]
    ) -> None:
        self._groups, self._weights = groups, X.shape[1]
        self._largest = int(np.argmax([group.size for group in groups])) if groups else -1
        smaller = [group for k, group in enumerate(groups) if k != self._largest]
        self._size = sum(group.size for group in smaller) + X.shape[1] + 1
        if len(y) * self._size > _MOST_CELLS:
            raise NoReferenceError("the group terms beside the largest have too many levels")
        Z = groups[self._largest].Z if groups else np.empty((len(y), 0))
        table = np.column_stack([Z, *map(_indicators, smaller), X, y])
        table *= np.sqrt(row_precision)[:, None]
        self._levels = (
            _sweep(table, groups[self._largest]) if groups else np.empty((0, self._size, 0))
        )
        self._within = upper_root(table[:, Z.shape[1] :])

    @property
    def nanoseconds(self) -> float:
        width, columns, levels = self._levels.shape
        rows = width * levels + 2 * self._size
        return 2000 + 10 * width**2 * columns * levels + rows * self._size * (10 + self._size / 4)

    def reduce(self, weight_root: FloatArray, group_roots: Sequence[FloatArray]) -> Reduced:
        """The arguments are roots of prior precisions, rootᵀ·root, in units of the noise's."""
        count, size, start = len(weight_root), self._size, 0
        prior, log_volume = np.zeros((count, size, size)), np.zeros(count)
        for k, (group, root) in enumerate(zip(self._groups, group_roots, strict=True)):
            log_volume += len(group.levels) * np.linalg.slogdet(root).logabsdet
            if k != self._largest:
                places = start + np.arange(group.size).reshape(-1, group.width)
                prior[:, places[:, :, None], places[:, None]] = root[:, None]
                start += group.size
        prior[:, start:-1, start:-1] = weight_root
        levels = np.repeat(self._levels[None], count, axis=0)
        left = _absorb(levels, group_roots[self._largest]) if self._groups else []
        within = np.broadcast_to(self._within, (count, *self._within.shape))
        triangle = np.linalg.qr(np.concatenate([prior, within, *left], axis=1), mode="r")
        log_volume -= np.log(np.abs(np.diagonal(triangle, axis1=1, axis2=2)[:, :-1])).sum(1)
        log_volume -= np.log(np.diagonal(levels, axis1=1, axis2=2)).sum((1, 2))
        return Reduced(triangle, levels, log_volume)

    def weights(self, reduced: Reduced) -> tuple[FloatArray, FloatArray]:
        """Their means, and roots of their covariances over the noise variance."""
        last = reduced.triangle[:, -self._weights - 1 : -1, -self._weights - 1 :]
        root = np.linalg.inv(last[..., :-1])
        return (root @ last[..., -1:])[..., 0], root

    def draw(
        self, reduced: Reduced, noise_sd: FloatArray, rng: np.random.Generator
    ) -> tuple[FloatArray, list[FloatArray]]:
        """The weights, and each term's effects as (values, levels, width)."""
        triangle, levels = reduced.triangle[:, :-1], reduced.levels
        count, width, _, number = levels.shape
        noisy = triangle[..., -1] + noise_sd[:, None] * rng.standard_normal(triangle.shape[:2])
        dense = np.linalg.solve(triangle[..., :-1], noisy[..., None])[..., 0]
        own = levels[:, :, -1] - np.einsum("bqmj,bm->bqj", levels[:, :, width:-1], dense)
        own += noise_sd[:, None, None] * rng.standard_normal((count, width, number))
        for c in reversed(range(width)):
            own[:, c] -= (levels[:, c, c + 1 : width] * own[:, c + 1 :]).sum(1)
            own[:, c] /= levels[:, c, c]
        effects = []
        for k, group in enumerate(self._groups):
            if k == self._largest:
                effects.append(own.mT)
            else:
                effects.append(dense[:, : group.size].reshape(count, -1, group.width))
                dense = dense[:, group.size :]
        return dense, effects


def _indicators(group: Grouping) -> FloatArray:
    spread = np.zeros((len(group.codes), len(group.levels), group.width))
    spread[np.arange(len(spread)), group.codes] = group.Z
    return spread.reshape(len(spread), -1)


def _sweep(table: FloatArray, group: Grouping) -> FloatArray:
    """Modified Gram-Schmidt on the first columns, within every level at once.

    It returns each level's rows of R, (width, columns, levels), and leaves the rest in `table`.
    """
    sums, rows = group.sums, np.zeros((group.width, table.shape[1], len(group.levels)))
    for c in range(group.width):
        norms = np.sqrt(sums @ table[:, c] ** 2)
        unit = (table[:, c] / np.where(norms > 0, norms, 1)[group.codes])[:, None]
        along = sums @ (unit * table[:, c:])
        table[:, c:] -= unit * along[group.codes]
        rows[c, c:] = along.T
    return rows


def _absorb(levels: FloatArray, root: FloatArray) -> list[FloatArray]:
    """Rotate the prior's rows into each level's, in place. What is left of them is returned."""
    width, left = root.shape[1], []
    for i in range(width):
        row = np.zeros(levels[:, 0].shape)
        row[:, :width] = root[:, i, :, None]
        for c in range(width):
            own, other = levels[:, c, c:], row[:, c:]
            length = np.hypot(own[:, :1], other[:, :1])
            empty = length == 0
            cos, sin = (own[:, :1] + empty) / (length + empty), other[:, :1] / (length + empty)
            own[:], other[:] = cos * own + sin * other, cos * other - sin * own
        left.append(row[:, width:].mT)
    return left
