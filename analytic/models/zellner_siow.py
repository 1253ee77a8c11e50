"""The Zellner-Siow prior: Cauchy slopes, as a mixture of g-priors."""

from dataclasses import dataclass, replace
from typing import Self

from numpy.random import Generator

from analytic.arrays import FloatArray
from analytic.mixture import log_inverse_gamma
from analytic.models.g_prior import GMixture


@dataclass(frozen=True, kw_only=True)
class ZellnerSiow(GMixture):
    """`GPrior` with g ~ InvGamma(1/2, n·scale²/2)."""

    scale: float = 1.0

    def __post_init__(self) -> None:
        self._check(scale="positive")

    def rescaled(self, factor: float) -> Self:
        return replace(self, scale=self.scale * factor)

    def log_prior(self, log_g: FloatArray, rows: int) -> FloatArray:
        return log_inverse_gamma(log_g, 0.5, rows * self.scale**2 / 2)

    def _draw_g(self, rows: int, rng: Generator) -> float:
        return rows * self.scale**2 / rng.chisquare(1)
