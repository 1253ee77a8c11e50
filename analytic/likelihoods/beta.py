"""Shares, strictly between 0 and 1."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import FloatArray, Parameters
from analytic.covariates import Covariates
from analytic.models.regression import Regression
from analytic.parts.family import Pair, Rowwise, require_rows
from analytic.parts.unknowns import FixedOrPair, GammaScalar
from analytic.structure import Data


def _shares(eta: FloatArray) -> Pair:
    """The mean and one less the mean, neither of which rounds to zero."""
    odds = np.exp(eta.clip(-200, 200))
    return odds * (rest := 1 / (1 + odds)), rest


def _trigamma(x: FloatArray) -> FloatArray:
    """To a relative 1e-8, by its recurrence and its series. SciPy's takes ten times as long."""
    far = 1 / (x + 6)
    series = np.polyval([-1 / 30, 1 / 42, -1 / 30, 1 / 6], far**2)
    return sum(1 / (x + k) ** 2 for k in range(6)) + far * (1 + far * (0.5 + far * series))


class Beta(Rowwise):
    """η is the log odds of the mean. What is given is the concentration, φ."""

    bounds, nanoseconds = (0, 1), 75

    def __init__(self, concentration: FixedOrPair | None) -> None:
        self._concentration = GammaScalar("concentration", concentration)
        super().__init__(self._concentration)

    def check(self, data: Data) -> None:
        super().check(data)
        require_rows(self.allows(data.y), "a share must lie strictly between 0 and 1", data.y)

    def given(
        self, parameters: Parameters, rows: Covariates, row_precision: FloatArray
    ) -> FloatArray:
        return self._concentration.of(parameters)

    def guess(self, y: FloatArray, rows: Covariates) -> FloatArray:
        return special.logit(y).clip(-8, 8)

    def response(self, eta: FloatArray) -> FloatArray:
        return special.expit(eta)

    def kernel(self, eta: FloatArray, y: FloatArray, phi: FloatArray) -> FloatArray:
        a, b = (phi * share for share in _shares(eta))
        return a * np.log(y) + b * np.log1p(-y) - special.gammaln(a) - special.gammaln(b)

    def constant(self, y: FloatArray, phi: FloatArray) -> FloatArray:
        return special.gammaln(phi) - (np.log(y) + np.log1p(-y))

    def derivatives(self, eta: FloatArray, y: FloatArray, phi: FloatArray) -> Pair:
        mean, rest = _shares(eta)
        a, b, change = phi * mean, phi * rest, phi * mean * rest
        slope = change * (special.logit(y) - special.digamma(a) + special.digamma(b))
        return slope, slope * (rest - mean) - change**2 * (_trigamma(a) + _trigamma(b))

    def moments(self, eta: FloatArray, phi: FloatArray) -> Pair:
        mean, rest = _shares(eta)
        return mean, mean * rest / (1 + phi)

    def cdf(self, eta: FloatArray, y: FloatArray, phi: FloatArray) -> FloatArray:
        return special.betainc(*(phi * share for share in _shares(eta)), y)

    def draw(self, eta: FloatArray, phi: FloatArray, rng: Generator) -> FloatArray:
        mean, rest = _shares(eta)
        return rng.beta(phi * mean, phi * rest)


@dataclass(frozen=True, kw_only=True)
class BetaRegression(Regression):
    """y ~ Beta(μφ, (1 − μ)φ), with the mean μ = logistic(η).

    Parameters
    ----------
    concentration
        The value of φ, or the shape and the rate of its gamma prior. The other arguments are those
        of `Regression`.
    """

    concentration: FixedOrPair | None = None

    ratio = "odds ratio"
    _widths = (2.5, 1.0, 1.0)
    _own: ClassVar[dict[str, Any]] = {"concentration": (1, 0.005)}

    @property
    def family(self) -> Beta:
        return Beta(self.concentration)
