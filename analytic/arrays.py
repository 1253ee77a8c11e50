"""Checked conversion of what callers pass into float arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy import special

FloatArray = NDArray[np.float64]
Parameters = Mapping[str, FloatArray]
"""Values of a model's parameters by name, with draws along the first axis."""

Seed = Generator | int | None
EPSILON = float(np.finfo(float).eps)
LOG_2PI = float(np.log(2 * np.pi))


def numeric(name: str, value: Any) -> FloatArray:
    """`value` as a float array; text and complex numbers are refused, not coerced."""
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biufO" and value is not None:
            return np.asarray(array, dtype=float)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{name} must be a number or a rectangular array of numbers")


def finite(name: str, value: Any) -> FloatArray:
    array = numeric(name, value)
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        place = f"{name}{where}" if where else "it"
        raise ValueError(f"{name} must be finite, but {place} is {array[tuple(where)]}")
    return array


def positive(name: str, value: Any) -> float:
    array = finite(name, value)
    if array.ndim or array <= 0:
        raise ValueError(f"{name} must be one positive number, not {value!r}")
    return float(array)


def literal(array: FloatArray) -> Any:
    """Nested tuples of floats: immutable, comparable, and printed as they are typed."""
    if array.ndim == 1:
        return tuple(array.tolist())
    return tuple(map(literal, array)) if array.ndim else float(array)


def read_only(array: ArrayLike) -> FloatArray:
    copy = np.array(array, dtype=float)
    copy.setflags(write=False)
    return copy


def design_matrix(X: ArrayLike, columns: int) -> FloatArray:
    """New rows for a model that was fitted to `columns` columns."""
    X = finite("X", X)
    if X.ndim != 2 or X.shape[1] != columns:
        raise ValueError(f"X must have shape (rows, {columns}), as in the fit, not {X.shape}")
    return X


def row_precisions(row_precision: ArrayLike | None, rows: int) -> FloatArray:
    """Each row's noise precision as a multiple of the model's: ones when none are given."""
    if row_precision is None:
        return np.ones(rows)
    precision = finite("row_precision", row_precision)
    if precision.shape != (rows,):
        raise ValueError(f"row_precision must have shape ({rows},), not {precision.shape}")
    if (precision <= 0).any():
        row = int(np.argmax(precision <= 0))
        raise ValueError(f"row_precision must be positive, but entry {row} is {precision[row]:g}")
    return precision


def prior_mean(mean: ArrayLike, columns: int, responses: int) -> FloatArray:
    """A scalar, one entry per column, or a full matrix, as shape (columns, responses)."""
    array = np.asarray(mean, dtype=float)
    if array.shape not in ((), (columns,), (columns, responses)):
        raise ValueError(f"mean has shape {array.shape}, but the design has {columns} columns")
    return np.broadcast_to(array[:, None] if array.ndim == 1 else array, (columns, responses))


def rounded(values: ArrayLike, digits: int = 2) -> list[float]:
    """So that a default prior is exactly what is printed. Rounding error must not break a tie."""
    return [float(f"{float(f'{value:.{digits + 8}g}'):.{digits}g}") for value in np.ravel(values)]


def rounded_level(level: float, sd: float, digits: int = 2) -> float:
    """The same for a prior's mean, to as many digits as its sd makes worth having."""
    return round(float(f"{level:.13g}"), digits - int(np.log10(rounded(sd, 9)[0])))


@dataclass(frozen=True, eq=False)
class Moments:
    """Each column's mean and variance. ``a + b`` gives those of both sets of rows."""

    rows: int
    mean: FloatArray
    variance: FloatArray

    @classmethod
    def of(cls, values: FloatArray) -> Self:
        # By column, so that no temporary array is as large as the matrix.
        columns = map(np.ascontiguousarray, values.reshape(len(values), -1).T)
        return cls(len(values), *np.reshape([(c.mean(), c.var()) for c in columns], (-1, 2)).T)

    def __add__(self, other: "Moments") -> "Moments":
        share, gap = other.rows / (rows := self.rows + other.rows), other.mean - self.mean
        variance = (1 - share) * (self.variance + share * gap**2) + share * other.variance
        return Moments(rows, self.mean + share * gap, variance)

    @property
    def sd(self) -> FloatArray:
        return np.sqrt(self.variance)

    def typical_size(self, centred: bool) -> FloatArray:
        """The sd, or the root mean square of a column that is constant or is not centred."""
        size = np.hypot(self.mean, self.sd)
        return np.where(centred & (self.sd > 1e-13 * size), self.sd, np.where(size > 0, size, 1.0))


def typical_size(columns: FloatArray, centred: bool) -> FloatArray:
    return Moments.of(columns).typical_size(centred)


def softplus(x: FloatArray) -> FloatArray:
    """log(1 + exp(x)): quicker than logaddexp, and as good in absolute terms."""
    high = np.maximum(x, 36.0)  # exp is slow where it underflows
    return np.log(1 + np.exp(x.clip(-37.0, 36.0))) + (high - 36.0)


def capped(logs: FloatArray) -> FloatArray:
    """Past a rate of exp(300) no response has any probability, and sums stay finite."""
    return np.minimum(logs, 300.0)


def capped_exp(logs: FloatArray) -> FloatArray:
    return np.exp(capped(logs))


def stratified_normal(shape: tuple[int, ...], rng: Generator) -> FloatArray:
    """Standard normals, with one in each of as many equally likely strata as the first axis has."""
    ranks = rng.permuted(np.broadcast_to(np.arange(shape[0]), shape[::-1]), axis=-1).T
    return special.ndtri((ranks + rng.uniform(1e-12, 1 - 1e-12, shape)) / shape[0])
