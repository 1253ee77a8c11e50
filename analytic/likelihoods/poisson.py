"""Counts whose variance is their mean."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import FloatArray, Parameters
from analytic.covariates import Covariates
from analytic.groups.effects import GroupEffects
from analytic.models.regression import Regression
from analytic.parts.family import Concave, DrawnForecaster, Pair
from analytic.predictive import Forecast, Forecaster
from analytic.structure import Data, Ensemble

_LARGEST_LOG_RATE = 300.0  # past it every count has no probability, and sums stay finite


def _rate(eta: FloatArray) -> FloatArray:
    return np.exp(np.minimum(eta, _LARGEST_LOG_RATE))


class Poisson(Concave):
    """η is the log of the mean. Its trials are rows that have been pooled."""

    nanoseconds = 14

    def kernel(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> FloatArray:
        return y * eta - n * _rate(eta)

    def constant(self, y: FloatArray, n: FloatArray) -> FloatArray:
        return -special.gammaln(y + 1)

    def derivatives(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> Pair:
        rate = n * _rate(eta)
        return y - rate, -rate

    def guess(self, y: FloatArray, n: FloatArray) -> FloatArray:
        return np.log((y + 0.5) / n)

    def moments(self, eta: FloatArray, n: FloatArray) -> Pair:
        return (rate := _rate(eta)), rate

    def cdf(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> FloatArray:
        return special.gammaincc(y + 1, _rate(eta))

    def draw(self, eta: FloatArray, n: FloatArray, rng: Generator) -> FloatArray:
        rate = _rate(eta)
        small = rng.poisson(np.minimum(rate, 1e15))  # beyond it, a normal is exact to rounding
        return np.where(rate < 1e15, small, rng.normal(rate, np.sqrt(rate)).round())

    def forecaster(self, data: Data, effects: GroupEffects, sample: Ensemble) -> Forecaster:
        return _LogNormalForecaster(self, effects, sample)


class _LogNormalForecaster(DrawnForecaster):
    """A new group's rate is log-normal, with its moments in a tail that draws do not reach.

    So they are taken from their formulas.
    """

    def __call__(self, rows: Covariates, row_precision: FloatArray) -> Forecast:
        noise, weight, marginal = plain = super().__call__(rows, row_precision)
        if not (fresh := self._effects.known_and_new(rows)[1].any(1)).any():
            return plain
        eta, spread = self._predictor(rows)
        mean, square = (_rate(k * (eta + k * spread**2 / 2)).mean(0) for k in (1, 2))
        weight = np.where(fresh, np.maximum(square - mean**2, weight), weight)
        noise = np.where(fresh, mean, noise)
        if self._sample.nodes:
            noise[fresh] = _mean_of_new_groups(rows[fresh], *self._sample.nodes())
        return Forecast(noise, weight, replace(marginal, mean=noise, variance=noise + weight))


def _mean_of_new_groups(rows: Covariates, nodes: Parameters, weights: FloatArray) -> FloatArray:
    """With one random intercept. The nodes reach the tail of its sd, which matters too."""
    log_weights = np.log(weights.clip(1e-300)) + nodes["group_sd"][:, 0] ** 2 / 2
    log_weights[weights == 0] = -np.inf
    X, places = np.unique(rows.X, return_inverse=True, axis=0)
    log_means = np.array([special.logsumexp(nodes["w"] @ x + log_weights) for x in X])
    return _rate(log_means[places.ravel()] + rows.shift)


@dataclass(frozen=True, kw_only=True)
class PoissonRegression(Regression):
    """y ~ Poisson(exp(η)). Its arguments are those of `Regression`."""

    family = Poisson()
    _widths = (5.0, 1.0, 1.0)
