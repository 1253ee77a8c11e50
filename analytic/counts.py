"""Likelihoods of whole numbers: binomial with a logit or a probit link, and Poisson."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import LOG_2PI, FloatArray

_LARGEST_LOG_RATE = 300.0  # past it every count has no probability, and sums stay finite


class Family(ABC):
    """Functions of the linear predictor η, the count y and the trials n, which broadcast.

    Each log density is concave in η.
    """

    nanoseconds: ClassVar[float]
    """Roughly what `kernel` takes for one row. Work is counted, not timed, so results repeat."""

    @abstractmethod
    def kernel(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> FloatArray:
        """The part of the log density that varies with η."""

    @abstractmethod
    def constant(self, y: FloatArray, n: FloatArray) -> FloatArray:
        """The rest."""

    @abstractmethod
    def derivatives(
        self, eta: FloatArray, y: FloatArray, n: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The first and the second, in η."""

    @abstractmethod
    def guess(self, y: FloatArray, n: FloatArray) -> FloatArray:
        """A finite η that suits each row alone."""

    @abstractmethod
    def moments(self, eta: FloatArray, n: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The mean and the variance."""

    @abstractmethod
    def cdf(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> FloatArray:
        """At whole y from 0 up."""

    @abstractmethod
    def draw(self, eta: FloatArray, n: FloatArray, rng: Generator) -> FloatArray: ...


class Binomial(Family):
    """The link is symmetric: the chance of failure at η is that of success at −η."""

    @abstractmethod
    def chance(self, eta: FloatArray) -> FloatArray: ...

    def constant(self, y: FloatArray, n: FloatArray) -> FloatArray:
        return special.gammaln(n + 1) - special.gammaln(y + 1) - special.gammaln(n - y + 1)

    def moments(self, eta: FloatArray, n: FloatArray) -> tuple[FloatArray, FloatArray]:
        mean = n * self.chance(eta)
        return mean, mean * self.chance(-eta)

    def cdf(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> FloatArray:
        return np.where(y < n, special.betainc(np.maximum(n - y, 1), y + 1, self.chance(-eta)), 1)

    def draw(self, eta: FloatArray, n: FloatArray, rng: Generator) -> FloatArray:
        return np.asarray(rng.binomial(n.astype(np.int64), self.chance(eta)), dtype=float)


class Logit(Binomial):
    nanoseconds = 26

    def chance(self, eta: FloatArray) -> FloatArray:
        return special.expit(eta)

    def kernel(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> FloatArray:
        size = np.abs(eta)  # quicker than logaddexp, and as good in absolute terms
        return (y - n / 2) * eta - n * (size / 2 + np.log(1 + np.exp(-size)))

    def derivatives(
        self, eta: FloatArray, y: FloatArray, n: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        odds = np.exp(-np.abs(eta))
        rarer = odds / (1 + odds)
        return np.where(eta > 0, y - n + n * rarer, y - n * rarer), -n * rarer / (1 + odds)

    def guess(self, y: FloatArray, n: FloatArray) -> FloatArray:
        return special.logit((y + 0.5) / (n + 1))


class Probit(Binomial):
    nanoseconds = 70

    def chance(self, eta: FloatArray) -> FloatArray:
        return special.ndtr(eta)

    def kernel(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> FloatArray:
        rarer = special.log_ndtr(-np.abs(eta))
        count = np.where(eta > 0, n - y, y)
        return count * rarer + (n - count) * np.log1p(-np.exp(rarer))

    def derivatives(
        self, eta: FloatArray, y: FloatArray, n: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        # The density over the CDF, at η and at −η.
        up, down = (2 * np.exp(-LOG_2PI / 2) / special.erfcx(s * eta / np.sqrt(2)) for s in (-1, 1))
        bends = (np.clip(ratio * (ratio + x), 0, 1) for ratio, x in ((up, eta), (down, -eta)))
        return y * up - (n - y) * down, -y * next(bends) - (n - y) * next(bends)

    def guess(self, y: FloatArray, n: FloatArray) -> FloatArray:
        return special.ndtri((y + 0.5) / (n + 1))


class Poisson(Family):
    """η is the log of the mean. Its trials are rows that have been pooled."""

    nanoseconds = 14

    def kernel(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> FloatArray:
        return y * eta - n * _rate(eta)

    def constant(self, y: FloatArray, n: FloatArray) -> FloatArray:
        return -special.gammaln(y + 1)

    def derivatives(
        self, eta: FloatArray, y: FloatArray, n: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        rate = n * _rate(eta)
        return y - rate, -rate

    def guess(self, y: FloatArray, n: FloatArray) -> FloatArray:
        return np.log((y + 0.5) / n)

    def moments(self, eta: FloatArray, n: FloatArray) -> tuple[FloatArray, FloatArray]:
        return (rate := _rate(eta)), rate

    def cdf(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> FloatArray:
        return special.gammaincc(y + 1, _rate(eta))

    def draw(self, eta: FloatArray, n: FloatArray, rng: Generator) -> FloatArray:
        rate = _rate(eta)
        small = rng.poisson(np.minimum(rate, 1e15))  # beyond it, a normal is exact to rounding
        return np.where(rate < 1e15, small, rng.normal(rate, np.sqrt(rate)).round())


def _rate(eta: FloatArray) -> FloatArray:
    return np.exp(np.minimum(eta, _LARGEST_LOG_RATE))


@dataclass(frozen=True, eq=False)
class Counts:
    """The `Likelihood` of a family. `trials` has one entry for each row."""

    predictor: FloatArray
    family: Family
    trials: FloatArray
    discrete: ClassVar[bool] = True

    def _arguments(self, y: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        return self.predictor, y.reshape(-1, 1), self.trials[:, None]

    @property
    def mean(self) -> FloatArray:
        return self.family.moments(self.predictor, self.trials[:, None])[0]

    @property
    def variance(self) -> FloatArray:
        return self.family.moments(self.predictor, self.trials[:, None])[1]

    def log_density(self, y: FloatArray) -> FloatArray:
        eta, y, n = self._arguments(y)
        constant = np.where(y == np.floor(y), self.family.constant(y, n), -np.inf)
        return (self.family.kernel(eta, y, n) + constant)[..., 0]

    def slope(self, y: FloatArray) -> FloatArray:
        return self.family.derivatives(*self._arguments(y))[0]

    def curvature(self, y: FloatArray) -> FloatArray:
        return self.family.derivatives(*self._arguments(y))[1][..., None]

    def cdf(self, y: FloatArray) -> FloatArray:
        eta, y, n = self._arguments(y)
        return np.where(y < 0, 0, self.family.cdf(eta, np.floor(y).clip(0), n))

    def draw(self, rng: Generator) -> FloatArray:
        return self.family.draw(self.predictor, self.trials[:, None], rng)
