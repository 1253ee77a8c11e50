"""The data as a likelihood sees them, with equal rows counted once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from analytic.arrays import FloatArray, Parameters
from analytic.covariates import Covariates
from analytic.parts.family import Pair, RowDensity

_STEEPEST = 1e100  # past it a row has no probability, and products of derivatives stay finite


@dataclass(frozen=True, eq=False)
class Rows:
    """Each stands for `counts` rows of the data. Arrays of η have the rows last."""

    family: RowDensity
    covariates: Covariates
    y: FloatArray
    precision: FloatArray
    counts: FloatArray

    def pooled(self, keys: Sequence[np.ndarray]) -> Self:
        """One of each set of rows that agree in these `keys` and in y, sorted by the keys."""
        known = [v for name, v in self.covariates.vectors.items() if name != "offset"]
        table = np.column_stack([*keys, self.y, self.precision, *known])
        _, first, places = np.unique(table, return_index=True, return_inverse=True, axis=0)
        return replace(self[first], counts=np.bincount(places.ravel(), self.counts))

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> Self:
        parts = (each[rows] for each in (self.y, self.precision, self.counts))
        return type(self)(self.family, self.covariates[rows], *parts)

    @cached_property
    def guess(self) -> FloatArray:
        return self.family.guess(self.y, self.covariates)

    def fixed(self, weights: FloatArray) -> FloatArray:
        """η without the groups' effects."""
        eta, offset = weights @ self.covariates.X.T, self.covariates.offset
        return eta if offset is None else eta + offset

    def given(self, parameters: Parameters) -> Any:
        return self.family.given(parameters, self.covariates, self.precision)

    @cached_property
    def _repeats(self) -> bool:
        return bool((self.counts != 1).any())

    def kernel(self, eta: FloatArray, given: Any) -> FloatArray:
        values = self.family.kernel(eta, self.y, given)
        return values * self.counts if self._repeats else values

    def constant(self, parameters: Parameters) -> FloatArray:
        """Summed over the rows."""
        return self.family.constant(self.y, self.given(parameters)) @ self.counts

    def quadratic(self, eta: FloatArray, given: Any) -> Pair:
        """The slope of each row's log density, and its precision: 0 where it is not concave."""
        slope, curvature = self.family.derivatives(eta, self.y, given)
        if self._repeats:
            slope, curvature = slope * self.counts, curvature * self.counts
        return slope.clip(-_STEEPEST, _STEEPEST), -curvature.clip(-_STEEPEST, 0)
