"""Counts with no upper limit, any of which may have extra zeros."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from analytic.arrays import FloatArray, Parameters
from analytic.covariates import Covariates
from analytic.models.regression import Regression
from analytic.parts.family import Pair, require_counts
from analytic.parts.log_link import LogLinked
from analytic.parts.unknowns import BetaScalar, FixedOrPair
from analytic.structure import Data


class Counts(LogLinked):
    """The `constant` of a zero must be 0, so that its `kernel` is its log probability."""

    discrete = True

    def check(self, data: Data) -> None:
        super().check(data)
        require_counts(data.y)


class ZeroInflated(Counts):
    """A sure zero with probability π, and otherwise one of the `counts`.

    What is given is π, and what the counts are given.
    """

    def __init__(self, counts: Counts, inflation: FixedOrPair) -> None:
        self._counts, self._inflation = counts, BetaScalar("zero_inflation", inflation)
        self.nanoseconds = counts.nanoseconds + 12
        super().__init__(*counts.unknowns, self._inflation)

    def given(self, parameters: Parameters, rows: Covariates, row_precision: FloatArray) -> Any:
        return self._inflation.of(parameters), self._counts.given(parameters, rows, row_precision)

    def kernel(self, eta: FloatArray, y: FloatArray, given: Any) -> FloatArray:
        (pi, rest), zero = given, y == 0
        values = self._counts.kernel(eta, y, rest)
        values[..., zero] = np.log(pi + (1 - pi) * np.exp(values[..., zero]))
        return values

    def constant(self, y: FloatArray, given: Any) -> FloatArray:
        pi, rest = given
        return self._counts.constant(y, rest) + (y > 0) * np.log1p(-pi)

    def derivatives(self, eta: FloatArray, y: FloatArray, given: Any) -> Pair:
        (pi, rest), zero = given, y == 0
        slope, curvature = self._counts.derivatives(eta, y, rest)
        counted = (1 - pi) * np.exp(self._counts.kernel(eta[..., zero], y[zero], rest))
        share, pull = counted / (pi + counted), slope[..., zero]
        slope[..., zero] = share * pull
        curvature[..., zero] = share * curvature[..., zero] + share * pull * (1 - share) * pull
        return slope, curvature

    def moments(self, eta: FloatArray, given: Any) -> Pair:
        pi, rest = given
        mean, variance = self._counts.moments(eta, rest)
        return (1 - pi) * mean, (1 - pi) * (variance + pi * mean**2)

    def cdf(self, eta: FloatArray, y: FloatArray, given: Any) -> FloatArray:
        pi, rest = given
        return pi + (1 - pi) * self._counts.cdf(eta, y, rest)

    def draw(self, eta: FloatArray, given: Any, rng: Generator) -> FloatArray:
        pi, rest = given
        return np.where(rng.random(eta.shape) < pi, 0, self._counts.draw(eta, rest, rng))


@dataclass(frozen=True, kw_only=True)
class CountRegression(Regression):
    """A regression for `_counts`, which `zero_inflation` may mix with sure zeros."""

    zero_inflation: FixedOrPair | None = None

    ratio = "rate ratio"
    _widths = (5.0, 1.0, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(zero_inflation="pair")
        if isinstance(self.zero_inflation, float) and self.zero_inflation >= 1:
            raise ValueError("a fixed zero_inflation is a probability, so it must be below 1")

    @property
    @abstractmethod
    def _counts(self) -> Counts: ...

    @property
    def family(self) -> Counts:
        inflation = self.zero_inflation
        return self._counts if inflation is None else ZeroInflated(self._counts, inflation)
