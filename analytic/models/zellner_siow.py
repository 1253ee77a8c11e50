"""The Zellner-Siow prior: Cauchy slopes, as a mixture of g-priors."""

from dataclasses import dataclass

from numpy.random import Generator

from analytic.arrays import FloatArray
from analytic.models.g_prior import GMixture
from analytic.models.semi_conjugate import log_inverse_gamma


@dataclass(frozen=True)
class ZellnerSiow(GMixture):
    """`GPrior` with g ~ InvGamma(1/2, n/2)."""

    def log_prior(self, log_g: FloatArray, rows: int) -> FloatArray:
        return log_inverse_gamma(log_g, 0.5, rows / 2)

    def _draw_g(self, rows: int, rng: Generator) -> float:
        return rows / rng.chisquare(1)
