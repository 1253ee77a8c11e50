"""All that a Gaussian likelihood needs from the data: a triangular factor of [X y]."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from analytic.arrays import EPSILON, FloatArray, finite, numeric, read_only, row_precisions
from analytic.covariates import Covariates

# A block of rows stays in the processor's cache while LAPACK's panels sweep over it.
_BLOCK_ENTRIES = 2**16
_PANEL_COLUMNS = 8


def upper_root(*blocks: FloatArray) -> FloatArray:
    """Upper-triangular R, with a non-negative diagonal, such that RᵀR = Σ blockᵀ·block."""
    triangle = np.linalg.qr(np.vstack(blocks), mode="r")
    return triangle * np.where(np.diag(triangle) < 0, -1.0, 1.0)[:, None]


def has_ones(X: FloatArray) -> bool:
    """Whether its first column is an intercept."""
    return bool(X.size and (X[:, 0] == 1).all())


def column_names(X: ArrayLike, names: Sequence[str] | None, count: int) -> tuple[str, ...]:
    """Those given, or a data frame's own, or else the columns' positions."""
    labels = getattr(X, "columns", None) if names is None else names
    return tuple(f"column {j}" for j in range(count)) if labels is None else (*map(str, labels),)


@dataclass(frozen=True, eq=False)
class Factor:
    """Upper-triangular T with TᵀT = [X y]ᵀ P [X y], where P holds the row precisions.

    Its size does not grow with the rows. ``a + b`` is the factor of both sets of rows, and
    ``model.fit_factor(factor)`` fits any model to it.
    """

    triangle: FloatArray
    rows: int
    names: tuple[str, ...]
    response_shape: tuple[int, ...]
    has_intercept: bool
    log_row_precision: float
    weighted: bool

    @classmethod
    def of(
        cls,
        X: ArrayLike,
        y: ArrayLike,
        row_precision: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
        may_be_empty: bool = False,
    ) -> Self:
        """Factor X, shape (n, D), and y, shape (n,) or (n, k). Errors cite columns by `names`.

        If it `may_be_empty`, D can be 0.
        """
        if isinstance(X, Covariates):
            X.require_plain()
        given, X, y = X, numeric("X", X), numeric("y", y)
        if X.ndim != 2 or not len(X) or not (X.size or may_be_empty):
            raise ValueError(f"X must be a matrix of one or more rows and columns, not {X.shape}")
        if y.ndim not in (1, 2) or len(y) != len(X) or not y.size:
            raise ValueError(f"y must have one entry per row of X ({len(X)}), not shape {y.shape}")
        precision = None if row_precision is None else row_precisions(row_precision, len(X))
        triangle = _triangle(X, y.reshape(len(X), -1), precision)
        # A non-finite entry always reaches the factor, so clean data is read only once.
        if not np.isfinite(np.square(triangle)).all():
            finite("X", X)
            finite("y", y)
            raise ValueError("the data are too large to square in floating point; rescale them")
        return cls(
            triangle=read_only(triangle),
            rows=len(X),
            names=column_names(given, names, X.shape[1]),
            response_shape=y.shape[1:],
            has_intercept=has_ones(X),
            log_row_precision=0.0 if precision is None else float(np.log(precision).sum()),
            weighted=precision is not None and bool((precision != 1).any()),
        )

    @classmethod
    def of_chunks(cls, chunks: Iterable[tuple[ArrayLike, ...]]) -> "Factor":
        """Factor (X, y) or (X, y, row_precision) chunks, holding one at a time."""
        factors = (cls.of(*chunk) for chunk in chunks)
        first = next(factors, None)
        if first is None:
            raise ValueError("there are no chunks to factor")
        return reduce(add, factors, first)

    def __add__(self, other: "Factor") -> "Factor":
        if (self.columns, self.response_shape) != (other.columns, other.response_shape):
            raise ValueError("chunks must have the same columns and responses")
        return replace(
            self,
            triangle=read_only(upper_root(self.triangle, other.triangle)),
            rows=self.rows + other.rows,
            has_intercept=self.has_intercept and other.has_intercept,
            log_row_precision=self.log_row_precision + other.log_row_precision,
            weighted=self.weighted or other.weighted,
        )

    @property
    def columns(self) -> int:
        return len(self.names)

    @property
    def responses(self) -> int:
        return self.triangle.shape[1] - self.columns

    @property
    def design(self) -> FloatArray:
        """R in RSS(w) = ‖z − Rw‖² + ‖leftover‖²; shape (min(n, D), D)."""
        return self.triangle[: self.columns, : self.columns]

    @property
    def response(self) -> FloatArray:
        """z, one column per response."""
        return self.triangle[: self.columns, self.columns :]

    @property
    def leftover(self) -> FloatArray:
        """The part of the responses that no weights can fit."""
        return self.triangle[self.columns :, self.columns :]

    @property
    def resolution(self) -> float:
        """The relative size below which a part of a column is rounding error."""
        return 4 * EPSILON * max(self.columns, np.sqrt(self.rows))

    def rss(self, w: FloatArray) -> FloatArray:
        """The weighted residual sum of squares of one response, for w along the last axis."""
        residual = self.response[:, 0] - w @ self.design.T
        return np.einsum("...j,...j", residual, residual) + (self.leftover**2).sum()

    def require_one_response(self, model: str) -> None:
        if self.response_shape:
            raise ValueError(
                f"{model} takes one response, of shape (n,), not (n, {self.responses}); "
                "MultiOutput takes several"
            )

    def require_full_rank(self, model: str) -> None:
        """Raise, naming the columns, if some are dependent. Their units play no part."""
        if self.rows < self.columns:
            raise ValueError(
                f"{model} needs independent columns, but {self.columns} columns "
                f"are linearly dependent in only {self.rows} rows"
            )
        norms = np.linalg.norm(self.design, axis=0)
        _, singular, axes = linalg.svd(self.design / np.where(norms > 0, norms, 1))
        null = axes[singular <= self.resolution * max(singular[0], 1)]
        if len(null):
            involved = np.flatnonzero(np.linalg.norm(null, axis=0) > np.sqrt(EPSILON))
            listed = ", ".join(dict.fromkeys(self.names[j] for j in involved))
            message = f"{model} needs independent columns, but these are linearly dependent: "
            advice = "; JZS() and Mixed() take factors with an empty cell"
            raise ValueError(
                message + listed + (advice if ":" in listed and model != "JZS" else "")
            )


def _triangle(X: FloatArray, Y: FloatArray, precision: FloatArray | None) -> FloatArray:
    rows, columns = X.shape
    width = columns + Y.shape[1]
    height = min(rows, max(_BLOCK_ENTRIES // width, 2 * width))
    buffer = np.empty((height, width), order="F")

    def block(start: int) -> FloatArray:
        part = slice(start, start + height)
        filled = buffer[: min(height, rows - start)]
        filled[:, :columns], filled[:, columns:] = X[part], Y[part]
        if precision is not None:
            filled *= np.sqrt(precision[part, None])
        return filled

    triangle = upper_root(block(0))
    for start in range(height, rows, height):
        panel = min(width, max(_PANEL_COLUMNS, width // 32))
        triangle, *_ = linalg.lapack.dtpqrt(
            0, panel, triangle, block(start), overwrite_a=True, overwrite_b=True
        )
    return triangle if rows == height else upper_root(triangle)
