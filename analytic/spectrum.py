"""Axes along which a Gaussian prior and a Gaussian likelihood are both diagonal."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from analytic.arrays import FloatArray, prior_mean
from analytic.factor import Factor
from analytic.positive_matrix import MatrixLike, PositiveMatrix


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The thin SVD X·L⁻¹ = U·diag(s)·Vᵀ, for the prior w ~ N(m₀, (σ²/λ)·(LᵀL)⁻¹).

    With θ = Vᵀ·L·(w − m₀) and c = Uᵀ(y − X·m₀), the posterior given σ² is

        θⱼ ~ N(sⱼcⱼ / (sⱼ² + λ), σ² / (sⱼ² + λ)), independently,

    and the *rest*, the directions that V misses when n < D, keeps its prior. So one SVD serves
    every `ratio` λ, and nothing of size D × D is formed. The first `flat` axes have λ = 0.
    Methods that take an array of ratios put its axis first.
    """

    factor: Factor
    origin: FloatArray  # m₀, (D, k)
    precision: PositiveMatrix  # LᵀL
    axes: FloatArray  # V, (D, p)
    singular: FloatArray  # s, (p,)
    response: FloatArray  # c, (p, k)
    leftover: FloatArray  # the residuals' triangular root, (≤ k, k)
    flat: int = 0

    @classmethod
    def of(cls, factor: Factor, mean: ArrayLike, precision: MatrixLike) -> Self:
        origin = prior_mean(mean, factor.columns, factor.responses)
        matrix = PositiveMatrix.of("precision", precision, factor.columns)
        left, singular, axes = _svd(matrix.solve_root(factor.design, transposed=True))
        response = left.T @ (factor.response - factor.design @ origin)
        return cls(factor, origin, matrix, axes, singular, response, factor.leftover)

    @property
    def rest_dimension(self) -> int:
        return self.axes.shape[0] - self.axes.shape[1]

    def _ratios(self, ratio: ArrayLike) -> FloatArray:
        return np.multiply.outer(ratio, np.arange(len(self.singular)) >= self.flat)

    def variance(self, ratio: ArrayLike) -> FloatArray:
        """The posterior variance of θ, over σ²."""
        return 1 / (self.singular**2 + self._ratios(ratio))

    def location(self, ratio: ArrayLike) -> FloatArray:
        """The posterior mean of θ, shape (..., p, k)."""
        return (self.singular * self.variance(ratio))[..., None] * self.response

    def shrunk_response(self, ratio: ArrayLike) -> FloatArray:
        """What the prior keeps the weights from fitting, shape (..., p, k)."""
        return np.sqrt(self._ratios(ratio) * self.variance(ratio))[..., None] * self.response

    def misfit(self, ratio: ArrayLike) -> FloatArray:
        """The least penalised residual sum of squares, as a sum of positive terms."""
        return (self.shrunk_response(ratio) ** 2).sum((-2, -1)) + (self.leftover**2).sum()

    def log_volume(self, ratio: ArrayLike) -> FloatArray:
        """−½ log det of the covariance of y over σ²: the Occam factor's log width ratio."""
        gain = np.multiply.outer(np.divide(1, ratio), self.singular[self.flat :] ** 2)
        return (self.factor.log_row_precision - np.log1p(gain).sum(-1)) / 2

    def split(self, whitened: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Coordinates on the axes, and the rest, of whitened row vectors."""
        along = whitened @ self.axes
        if not self.rest_dimension:
            return along, whitened[..., :0]
        rest = whitened - along @ self.axes.T
        # Once more, because the first projection leaves the rounding error of the large part.
        return along, rest - (rest @ self.axes) @ self.axes.T

    def split_rows(self, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        """How x·w depends on θ and on the rest, for each row x."""
        return self.split(self.precision.solve_root(X, transposed=True))

    def displacement(self, theta: FloatArray, rest: FloatArray | None = None) -> FloatArray:
        """w − m₀ for row vectors θ. Of `rest`, only the part off the axes counts."""
        whitened = theta @ self.axes.T
        if rest is not None and self.rest_dimension:
            whitened = whitened + self.split(rest)[1]
        return self.precision.solve_root(whitened)

    def spread(self, ratio: ArrayLike, along: FloatArray, rest: FloatArray) -> FloatArray:
        """The posterior variance of x·w over σ², from `split_rows`; shape (..., rows)."""
        unseen = np.multiply.outer(np.divide(1, ratio), (rest**2).sum(-1))
        return self.variance(ratio) @ (along**2).T + unseen

    def cross_spread(self, ratio: float, A: FloatArray, B: FloatArray) -> FloatArray:
        """The posterior covariance of A·w with B·w, over σ²."""
        (a, a_rest), (b, b_rest) = self.split_rows(A), self.split_rows(B)
        return (a * self.variance(ratio)) @ b.T + a_rest @ b_rest.T / ratio

    def weight_spread(self, ratio: ArrayLike) -> FloatArray:
        """`spread` for each weight alone, in blocks so that the identity matrix is not formed."""
        size, block = len(self.origin), 256
        rows = (np.eye(min(block, size - j), size, j) for j in range(0, size, block))
        return np.concatenate([self.spread(ratio, *self.split_rows(X)) for X in rows], axis=-1)


def _svd(matrix: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """U, s and V of a matrix with no more rows than columns, whatever its columns' units."""
    norms = np.linalg.norm(matrix, axis=0)
    if norms.max() <= 100 * norms.min() or not norms.any():
        left, singular, right = linalg.svd(matrix, full_matrices=False)
        return left, singular, right.T
    # The usual SVD errs by ε times the largest column; Jacobi's by ε times each column.
    wide = matrix.shape[0] < matrix.shape[1]
    scaled, left, right, work, _, failed = linalg.lapack.dgejsv(
        matrix.T if wide else matrix, joba=2, jobr=0, jobp=0
    )
    if failed:
        raise linalg.LinAlgError("the Jacobi SVD did not converge")
    singular = scaled * work[0] / work[1]
    return (right, singular, left) if wide else (left, singular, right)
