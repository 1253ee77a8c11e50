"""Counts whose variance is their mean."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import FloatArray, Parameters, capped, capped_exp
from analytic.covariates import Covariates
from analytic.likelihoods.counts import CountRegression, Counts
from analytic.parts.family import Pair


def poisson_draws(rate: FloatArray, rng: Generator) -> FloatArray:
    small = rng.poisson(np.minimum(rate, 1e15))  # beyond it, a normal is exact to rounding
    return np.where(rate < 1e15, small, rng.normal(rate, np.sqrt(rate)).round())


class Poisson(Counts):
    """η is the log of the mean."""

    log_concave, nanoseconds = True, 12

    def given(self, parameters: Parameters, rows: Covariates, row_precision: FloatArray) -> None:
        return None

    def kernel(self, eta: FloatArray, y: FloatArray, given: None) -> FloatArray:
        eta = capped(eta)
        return y * eta - np.exp(eta)

    def constant(self, y: FloatArray, given: None) -> FloatArray:
        return -special.gammaln(y + 1)

    def derivatives(self, eta: FloatArray, y: FloatArray, given: None) -> Pair:
        rate = capped_exp(eta)
        return y - rate, -rate

    def moments(self, eta: FloatArray, given: None) -> Pair:
        return (rate := capped_exp(eta)), rate

    def cdf(self, eta: FloatArray, y: FloatArray, given: None) -> FloatArray:
        return special.gammaincc(y + 1, capped_exp(eta))

    def draw(self, eta: FloatArray, given: None, rng: Generator) -> FloatArray:
        return poisson_draws(capped_exp(eta), rng)


@dataclass(frozen=True, kw_only=True)
class PoissonRegression(CountRegression):
    """y ~ Poisson(exp(η)).

    Parameters
    ----------
    zero_inflation
        The probability of a sure zero, or the two shapes of its beta prior. By default there are
        no such zeros. The other arguments are those of `Regression`.
    """

    _counts = Poisson()
