"""How a design codes its factors, so that a default prior can treat all their levels alike."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Self

import numpy as np
from scipy import linalg, sparse

from analytic.arrays import FloatArray, Moments, rounded

_DIGITS = 12  # of a matrix's entries: enough that their rounding favours no level


@dataclass(frozen=True, eq=False)
class Coding:
    """X = Z @ `matrix`, where Z has a block of columns for each main effect and interaction.

    In Z, a factor of k levels is the indicators of all but its first level, less 1/k. An
    interaction is the products of these, with its first factor varying fastest. Whichever level
    comes first, a block spans the same functions. `blocks` counts the levels of each block's
    factors: a numeric column is a block with none.
    """

    matrix: sparse.csr_array
    blocks: tuple[tuple[int, ...], ...]

    @classmethod
    def numeric(cls, columns: int) -> Self:
        return cls(sparse.eye_array(columns, format="csr"), ((),) * columns)

    @cached_property
    def to_levels(self) -> FloatArray:
        """X times this is Z with a column for every level, the first included."""
        each = [_kron([np.c_[-np.ones(k - 1), np.eye(k - 1)] for k in b]) for b in self.blocks]
        return np.linalg.solve(self.matrix.toarray(), linalg.block_diag(*each))

    def moments(self, X: FloatArray) -> Moments:
        """Of the columns that `to_levels` gives."""
        return Moments.of(X @ self.to_levels if any(self.blocks) else X)

    def pooled(self, moments: Moments) -> Moments:
        """From `moments`, those of a typical column of each block in an orthonormal coding."""
        cells = np.array([prod(block) for block in self.blocks])
        mean_square, variance = (
            np.add.reduceat(each, np.cumsum(cells) - cells) / cells / self.widths
            for each in (moments.mean**2, moments.variance)
        )
        return Moments(moments.rows, np.sqrt(mean_square), variance)

    @property
    def widths(self) -> np.ndarray:
        return np.array([prod(k - 1 for k in block) for block in self.blocks])

    def precision(self, of_blocks: FloatArray, *, centred: bool = False) -> FloatArray:
        """Of X's weights, if those of the orthonormal columns are independent with these.

        If `centred`, the intercept stays independent of the rest. A diagonal is given as a vector.
        """
        if not any(self.blocks):
            return np.array(rounded(of_blocks))
        shapes = [_kron([k * np.eye(k - 1) - 1 for k in block]) for block in self.blocks]
        inner = linalg.block_diag(*map(np.multiply, rounded(of_blocks), shapes))
        matrix = self.matrix.tolil()
        if centred:
            matrix[0, 1:] = 0
        full = matrix.T @ (matrix.T @ inner).T
        scale = np.sqrt(full.diagonal())
        full = np.triu(np.where(np.abs(full) > 10.0**-_DIGITS * np.outer(scale, scale), full, 0))
        values, places = np.unique(full + np.triu(full, 1).T, return_inverse=True)
        full = np.array([float(f"{v:.{_DIGITS}g}") for v in values])[places].reshape(full.shape)
        return full if np.triu(full, 1).any() else full.diagonal()


def _kron(matrices: list[FloatArray]) -> FloatArray:
    product: np.ndarray = np.eye(1)
    for matrix in matrices:
        product = np.kron(matrix, product)
    return product
