"""A likelihood's own unknowns, such as a shape, each with its prior."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import FloatArray, Parameters
from analytic.groups.scales import LOG_REACH, log_half_normal
from analytic.structure import Component

FixedOrPair = float | tuple[float, float]
"""A parameter's value, or the two arguments of its prior."""


class Unknown(Component, ABC):
    """Integration moves in `size` unbounded coordinates, whose origin is a plausible value.

    Those that `reach_zero` are the logs of numbers whose posterior may pile up against zero.
    """

    size: int
    reach_zero: Sequence[int] = ()

    @abstractmethod
    def placed(self, points: FloatArray) -> tuple[dict[str, FloatArray], FloatArray]:
        """The parameters at these coordinates, and the log Jacobian."""


class Scalar(Unknown):
    """One positive number, or a known one if it is `fixed`. Its coordinate is log(x / typical)."""

    def __init__(self, name: str, typical: float, fixed: bool = False) -> None:
        self._name, self._typical, self.size = name, typical, int(not fixed)
        self.supports = {} if fixed else {name: "positive"}

    @abstractmethod
    def _log_density(self, x: FloatArray) -> FloatArray: ...

    @abstractmethod
    def _draw(self, count: int, rng: Generator) -> FloatArray: ...

    def of(self, parameters: Parameters) -> FloatArray:
        """Its draws as a column, which broadcasts against rows."""
        return parameters[self._name][:, None] if self.size else np.full((1, 1), self._typical)

    def log_prior(self, parameters: Parameters) -> FloatArray:
        return self._log_density(parameters[self._name]) if self.size else np.zeros(1)

    def draw_prior(self, count: int, drawn: Parameters, rng: Generator) -> dict[str, FloatArray]:
        return {name: self._draw(count, rng) for name in self.supports}

    def placed(self, points: FloatArray) -> tuple[dict[str, FloatArray], FloatArray]:
        logs = points + np.log(self._typical)
        values = np.exp(logs.sum(1).clip(-LOG_REACH, LOG_REACH))
        return dict.fromkeys(self.supports, values), logs.sum(1)


class HalfNormalScalar(Scalar):
    def _log_density(self, x: FloatArray) -> FloatArray:
        return log_half_normal(x, self._typical)

    def _draw(self, count: int, rng: Generator) -> FloatArray:
        return np.abs(rng.normal(0, self._typical, count))


class GammaScalar(Scalar):
    """A pair is the shape and the rate of its prior."""

    def __init__(self, name: str, given: FixedOrPair | None) -> None:
        self._shape, self._rate = given if isinstance(given, tuple) else (given or np.nan, 1.0)
        super().__init__(name, self._shape / self._rate, fixed=not isinstance(given, tuple))

    def _log_density(self, x: FloatArray) -> FloatArray:
        scaled = self._rate * x
        return (
            special.xlogy(self._shape, scaled) - scaled - np.log(x) - special.gammaln(self._shape)
        )

    def _draw(self, count: int, rng: Generator) -> FloatArray:
        return rng.gamma(self._shape, 1 / self._rate, count)


class BetaScalar(Scalar):
    """A probability, whose coordinate is its log odds. A pair is its beta prior's."""

    def __init__(self, name: str, given: FixedOrPair) -> None:
        self._a, self._b = given if isinstance(given, tuple) else (given, 1 - given)
        super().__init__(name, self._a / (self._a + self._b), fixed=not isinstance(given, tuple))
        self.reach_zero = range(self.size)

    def _log_density(self, x: FloatArray) -> FloatArray:
        inside = special.xlogy(self._a - 1, x) + special.xlog1py(self._b - 1, -x)
        return np.where(x < 1, inside - special.betaln(self._a, self._b), -np.inf)

    def _draw(self, count: int, rng: Generator) -> FloatArray:
        return rng.beta(self._a, self._b, count)

    def placed(self, points: FloatArray) -> tuple[dict[str, FloatArray], FloatArray]:
        odds = points + special.logit(self._typical)
        values = special.expit(odds.sum(1).clip(-LOG_REACH, 35))  # further up it rounds to 1
        log_jacobian = (special.log_expit(odds) + special.log_expit(-odds)).sum(1)
        return dict.fromkeys(self.supports, values), log_jacobian
