"""The q-norm prior: ridge's at q = 2, the lasso's at q = 1, and sparser below that."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import special

from analytic.arrays import FloatArray
from analytic.base import Posterior
from analytic.factor import Factor
from analytic.models.known_noise import KnownNoise
from analytic.models.semi_conjugate import SemiConjugate
from analytic.shrinkage.mode import Mode, q_norm_mode
from analytic.shrinkage.model import Shrinkage


@dataclass(frozen=True, kw_only=True)
class QNorm(Shrinkage):
    """Each slope has density (q/2)·(α/2)^(1/q) / Γ(1/q) · exp(−(α/2)·|w|^q).

    Give the spread as `alpha` or as the prior `sd`. Equal α at different q means very different
    spreads, so compare at equal sd. The other arguments are those of `Shrinkage`.
    """

    q: float
    alpha: float | None = None
    sd: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.alpha is None) == (self.sd is None):
            raise ValueError("give the spread as either alpha or sd")
        spread: Any = {"sd" if self.alpha is None else "alpha": "positive"}
        self._check(q="positive", **spread)
        if not abs(self._log_scale) < 600:
            raise ValueError("this q and spread give a scale that floating point cannot hold")

    @property
    def _log_sd_ratio(self) -> float:
        return (special.gammaln(3 / self.q) - special.gammaln(1 / self.q)) / 2

    @property
    def _log_scale(self) -> float:
        """Of s = (2/α)^(1/q), for which |w/s|^q is Gamma(1/q, 1)."""
        if self.alpha is not None:
            return float(np.log(2 / self.alpha) / self.q)
        return float(np.log(self.sd or np.nan) - self._log_sd_ratio)

    @property
    def prior_sd(self) -> float:
        return self.sd or float(np.exp(self._log_scale + self._log_sd_ratio))

    @property
    def prior_median(self) -> float:
        return float(
            np.exp(self._log_scale + np.log(special.gammaincinv(1 / self.q, 0.5)) / self.q)
        )

    def log_prior(self, w: FloatArray) -> FloatArray:
        constant = np.log(self.q / 2) - self._log_scale - special.gammaln(1 / self.q)
        with np.errstate(over="ignore"):
            return constant - np.abs(w * np.exp(-self._log_scale)) ** self.q

    def _draw_slopes(self, size: int, rng: Generator) -> FloatArray:
        # A uniform on an interval of random width, which does not underflow when q is large.
        width = np.exp(self._log_scale + np.log(rng.gamma(1 + 1 / self.q, size=size)) / self.q)
        return rng.uniform(-width, width)

    def rescaled(self, factor: float) -> Self:
        return replace(self, alpha=None, sd=self.prior_sd * factor)

    def fit_factor(self, factor: Factor) -> Posterior:
        joint = self._joint(factor)
        if self.q != 2 and factor.columns > joint.first_slope:
            return super().fit_factor(factor)
        mean, sd = np.zeros(factor.columns), np.full(factor.columns, self.prior_sd)
        if joint.intercept is not None:
            mean[0], sd[0] = joint.intercept
        noise, prior = joint.noise, {"mean": mean, "precision": sd**-2}
        if noise.variance is not None:
            return KnownNoise(**prior, noise_precision=1 / noise.variance).fit_factor(factor)
        return SemiConjugate(**prior, noise_shape=noise.shape, noise_scale=noise.scale).fit_factor(
            factor
        )

    def mode(self, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None) -> Mode:
        """With known noise and no intercept it minimises RSS + (α/β)·Σ|w|^q."""
        alpha = 2 * np.exp(-self.q * self._log_scale)
        return q_norm_mode(self._joint(Factor.of(X, y, row_precision)), self.q, alpha)
