"""What every estimator and every point estimate offers."""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from analytic.arrays import FloatArray, design_matrix, finite, numeric, read_only
from analytic.factor import Factor
from analytic.tabled import Tabled, labels_of


@dataclass(frozen=True, eq=False)
class PointEstimate(Tabled):
    """`coefficients` follow the design's columns: shape (D,), or (D, k) for k responses."""

    coefficients: FloatArray

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                object.__setattr__(self, name, read_only(value))

    def predict(self, X: ArrayLike) -> FloatArray:
        """The fitted value at each row of X."""
        return design_matrix(X, len(self.coefficients)) @ self.coefficients

    def _table(self) -> tuple[str, list[str], dict[str, FloatArray]]:
        labels = labels_of("coefficients", self.coefficients.shape, [])
        return "Point estimates.", labels, {"value": self.coefficients.ravel()}


E = TypeVar("E", bound=PointEstimate, covariant=True)


class Estimator(ABC, Generic[E]):
    """A rule that turns data into one set of weights. Subclasses are frozen dataclasses."""

    needs_rows: ClassVar[bool] = False
    """Whether it uses more than the data's `Factor`, and so defines `_fit` and not `fit_factor`."""
    _several_responses = True

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        row_precision: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> E:
        """Estimate the weights. A first column of ones is the intercept.

        Row i's squared residual counts `row_precision[i]` times. Errors cite columns by `names`,
        or by a data frame's own.
        """
        factor = Factor.of(X, y, row_precision, names=names)
        precision = None if row_precision is None else numeric("row_precision", row_precision)
        return self._fit(factor, numeric("X", X), numeric("y", y), precision)

    def fit_factor(self, factor: Factor) -> E:
        """As `fit`, for data that have been factored, perhaps a chunk at a time."""
        raise ValueError(f"{type(self).__name__} needs the rows themselves, not their factor")

    def _fit(self, factor: Factor, X: FloatArray, y: FloatArray, precision: FloatArray | None) -> E:
        return self.fit_factor(factor)

    def _check_penalty_or_bound(self, bound: str) -> None:
        given = [name for name in ("penalty", bound) if getattr(self, name) is not None]
        if len(given) != 1:
            raise ValueError(f"{type(self).__name__} takes exactly one of penalty and {bound}")
        value: Any = getattr(self, given[0])
        number = finite(given[0], value)
        if number.ndim or number < 0:
            raise ValueError(f"{given[0]} must be one number, zero or more, not {value!r}")
        object.__setattr__(self, given[0], float(number))
