"""A positive-definite matrix, held as its square root so that it is never squared."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from analytic.arrays import FloatArray, finite, literal


@dataclass(frozen=True, eq=False, repr=False)
class PositiveMatrix:
    """The matrix LᵀL. `root` is the upper-triangular L, or only its diagonal.

    The methods act on the last axis, so a matrix argument is a stack of row vectors.
    """

    root: FloatArray

    @classmethod
    def of(cls, name: str, value: "MatrixLike", size: int | None = None) -> "PositiveMatrix":
        """From a scalar, a diagonal or a matrix, checked against `size` when that is known."""
        matrix = value if isinstance(value, PositiveMatrix) else cls(_root(name, value))
        if size is None:
            return matrix
        if matrix.root.ndim == 0:
            return cls(np.full(size, matrix.root))
        if len(matrix.root) != size:
            raise ValueError(f"{name} has size {len(matrix.root)}, but the data call for {size}")
        return matrix

    @property
    def upper(self) -> FloatArray:
        return np.diag(self.root) if self.root.ndim == 1 else self.root

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.root if self.root.ndim == 1 else np.diag(self.root)).sum())

    def times_root(self, vectors: FloatArray) -> FloatArray:
        """L·v."""
        return vectors * self.root if self.root.ndim == 1 else vectors @ self.root.T

    def solve_root(self, vectors: FloatArray, *, transposed: bool = False) -> FloatArray:
        """L⁻¹·v, or L⁻ᵀ·v."""
        if self.root.ndim == 1:
            return vectors / self.root
        flat = vectors.reshape(-1, len(self.root)).T
        solved = linalg.solve_triangular(self.root, flat, trans=int(transposed))
        return solved.T.reshape(vectors.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> FloatArray:
        return self.upper.T @ self.upper

    def __repr__(self) -> str:
        return repr(literal(np.asarray(self)))


MatrixLike = ArrayLike | PositiveMatrix


def _root(name: str, value: ArrayLike) -> FloatArray:
    array = finite(name, value)
    if array.ndim < 2:
        if (array <= 0).any():
            raise ValueError(f"{name} must be positive, but holds {array.min():g}")
        return np.asarray(np.sqrt(array))
    if array.ndim > 2 or array.shape[0] != array.shape[1]:
        raise ValueError(f"{name} must be a scalar, a vector or a square matrix, not {array.shape}")
    scale = np.sqrt(np.abs(np.diag(array)))
    if (np.abs(array - array.T) > 1e-8 * np.outer(scale, scale)).any():
        raise ValueError(f"{name} must be symmetric")
    try:
        return linalg.cholesky((array + array.T) / 2)
    except linalg.LinAlgError:
        raise ValueError(f"{name} must be positive definite") from None


def widened(precision: MatrixLike, factor: float) -> MatrixLike:
    """The precision of a Gaussian whose sds are `factor` times as large."""
    if isinstance(precision, PositiveMatrix):
        return PositiveMatrix(precision.root / factor)
    return np.asarray(precision, dtype=float) / factor**2
