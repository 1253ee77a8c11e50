"""Successes out of some trials, with a logit or a probit link."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import LOG_2PI, FloatArray, Parameters, softplus
from analytic.covariates import Covariates
from analytic.models.regression import Regression
from analytic.parts.family import Pair, Rowwise, require_counts, require_rows
from analytic.structure import Data


class Binomial(Rowwise):
    """The link is symmetric: the chance of failure at η is that of success at −η."""

    discrete = takes_labels = log_concave = True
    takes = frozenset({"trials"})

    @abstractmethod
    def chance(self, eta: FloatArray) -> FloatArray: ...

    def check(self, data: Data) -> None:
        y, n = data.y, data.rows.trials
        if n is None:
            require_rows((y == 0) | (y == 1), "without trials, the response must be 0 or 1", y)
        super().check(data)
        require_counts(y)
        if n is not None:
            require_rows((n >= 0) & (n % 1 == 0), "trials must be whole numbers from 0 up", n)
            require_rows(y <= n, "the successes cannot exceed the trials", y)

    def given(
        self, parameters: Parameters, rows: Covariates, row_precision: FloatArray
    ) -> FloatArray:
        return np.ones(len(rows)) if rows.trials is None else rows.trials

    def guess(self, y: FloatArray, rows: Covariates) -> FloatArray:
        return special.logit((y + 0.5) / (1 + (1 if rows.trials is None else rows.trials)))

    def constant(self, y: FloatArray, n: FloatArray) -> FloatArray:
        return special.gammaln(n + 1) - special.gammaln(y + 1) - special.gammaln(n - y + 1)

    def moments(self, eta: FloatArray, n: FloatArray) -> Pair:
        mean = n * self.chance(eta)
        return mean, mean * self.chance(-eta)

    def cdf(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> FloatArray:
        return np.where(y < n, special.betainc(np.maximum(n - y, 1), y + 1, self.chance(-eta)), 1)

    def draw(self, eta: FloatArray, n: FloatArray, rng: Generator) -> FloatArray:
        return np.asarray(rng.binomial(n.astype(np.int64), self.chance(eta)), float)


class Logit(Binomial):
    nanoseconds = 26

    def chance(self, eta: FloatArray) -> FloatArray:
        return special.expit(eta)

    def kernel(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> FloatArray:
        return y * eta - n * softplus(eta)

    def derivatives(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> Pair:
        odds = np.exp(-np.abs(eta))
        rarer = odds / (1 + odds)
        return np.where(eta > 0, y - n + n * rarer, y - n * rarer), -n * rarer / (1 + odds)


class Probit(Binomial):
    nanoseconds = 70

    def chance(self, eta: FloatArray) -> FloatArray:
        return special.ndtr(eta)

    def kernel(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> FloatArray:
        rarer = special.log_ndtr(-np.abs(eta))
        count = np.where(eta > 0, n - y, y)
        return count * rarer + (n - count) * np.log1p(-np.exp(rarer))

    def derivatives(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> Pair:
        # The density over the CDF, at η and at −η.
        up, down = (2 * np.exp(-LOG_2PI / 2) / special.erfcx(s * eta / np.sqrt(2)) for s in (-1, 1))
        bends = (np.clip(ratio * (ratio + x), 0, 1) for ratio, x in ((up, eta), (down, -eta)))
        return y * up - (n - y) * down, -y * next(bends) - (n - y) * next(bends)


@dataclass(frozen=True, kw_only=True)
class LogisticRegression(Regression):
    """y ~ Binomial(trials, logistic(η)), with one trial by default.

    Its arguments are those of `Regression`.

    Examples
    --------
    >>> model = LogisticRegression(precision=0.25)
    >>> round(model.fit([[-1], [0], [1], [2]], [0, 1, 0, 1]).log_evidence, 2)
    -3.27
    """

    ratio = "odds ratio"
    family = Logit()


@dataclass(frozen=True, kw_only=True)
class ProbitRegression(Regression):
    """y ~ Binomial(trials, Φ(η)), with one trial by default. Its arguments are `Regression`'s."""

    family = Probit()
    _widths = (1.5, 1.5, 0.6)
