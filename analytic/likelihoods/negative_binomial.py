"""Counts that vary more than a Poisson's."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import FloatArray, Parameters, capped, capped_exp
from analytic.covariates import Covariates
from analytic.likelihoods.counts import CountRegression, Counts
from analytic.likelihoods.poisson import poisson_draws
from analytic.parts.family import Pair
from analytic.parts.unknowns import FixedOrPair, GammaScalar


class NegativeBinomial(Counts):
    """A Poisson whose rate is a gamma, of mean exp(η). What is given is that gamma's shape."""

    log_concave, nanoseconds = True, 24

    def __init__(self, shape: FixedOrPair | None) -> None:
        self._shape = GammaScalar("shape", shape)
        super().__init__(self._shape)

    def given(
        self, parameters: Parameters, rows: Covariates, row_precision: FloatArray
    ) -> FloatArray:
        return self._shape.of(parameters)

    def kernel(self, eta: FloatArray, y: FloatArray, shape: FloatArray) -> FloatArray:
        eta = capped(eta)
        return y * eta - (y + shape) * np.log1p(np.exp(eta) / shape)

    def constant(self, y: FloatArray, shape: FloatArray) -> FloatArray:
        return -special.betaln(shape, y + 1) - np.log(y + shape) - y * np.log(shape)

    def derivatives(self, eta: FloatArray, y: FloatArray, shape: FloatArray) -> Pair:
        mean = capped_exp(eta)
        rest = shape / (shape + mean)
        return (y - mean) * rest, -(y / shape + 1) * mean * rest * rest

    def moments(self, eta: FloatArray, shape: FloatArray) -> Pair:
        return (mean := capped_exp(eta)), mean + mean**2 / shape

    def cdf(self, eta: FloatArray, y: FloatArray, shape: FloatArray) -> FloatArray:
        return special.betainc(shape, y + 1, shape / (shape + capped_exp(eta)))

    def draw(self, eta: FloatArray, shape: FloatArray, rng: Generator) -> FloatArray:
        return poisson_draws(rng.gamma(shape, capped_exp(eta) / shape), rng)


@dataclass(frozen=True, kw_only=True)
class NegativeBinomialRegression(CountRegression):
    """Counts with the mean μ = exp(η) and the variance μ + μ² / shape.

    Parameters
    ----------
    shape
        Its value, or the shape and the rate of its gamma prior.
    zero_inflation
        As for `PoissonRegression`. The other arguments are those of `Regression`.

    Examples
    --------
    >>> model = NegativeBinomialRegression(precision=0.25, shape=(2, 1))
    >>> round(model.fit([[1]] * 5, [0, 2, 7, 1, 12]).log_evidence, 2)
    -15.15
    """

    shape: FixedOrPair | None = None

    _own: ClassVar[dict[str, Any]] = {"shape": (1, 0.02)}

    @property
    def _counts(self) -> NegativeBinomial:
        return NegativeBinomial(self.shape)
