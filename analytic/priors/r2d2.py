"""The R2D2 prior of Zhang, Naughton, Bondell and Reich (2022), with a normal kernel."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import FloatArray, Parameters
from analytic.groups.scales import LOG_REACH
from analytic.models.shrinkage import Shrinkage
from analytic.parts.slopes import NamedScales, SlopePrior, WithScales


@dataclass(frozen=True, kw_only=True)
class R2D2(Shrinkage):
    """Slope j is N(0, σ²·φⱼ·R² / (1 − R²)), which presumes columns of unit variance.

    Under a likelihood with no noise sd, such as the binomial, σ is 1 on the predictor's scale.

    Parameters
    ----------
    r2_mean, r2_precision
        The mean and the precision of R²'s beta prior.
    concentration
        φ ~ Dirichlet(concentration). The other arguments are those of `Shrinkage`.
    """

    r2_mean: float = 0.5
    r2_precision: float = 2.0
    concentration: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(r2_mean="positive", r2_precision="positive", concentration="positive")
        if self.r2_mean >= 1:
            raise ValueError(f"r2_mean must be below 1, not {self.r2_mean:g}")

    def on_slopes(self, count: int) -> SlopePrior:
        return _Shares(count, self)

    def rescaled(self, factor: float) -> Self:
        """It has no scale as such: the odds of `r2_mean` are multiplied by the factor's square."""
        return replace(
            self, r2_mean=float(special.expit(special.logit(self.r2_mean) + 2 * np.log(factor)))
        )


class _Shares(NamedScales):
    """`local_share` is φⱼ·R² / (1 − R²), a slope's variance over σ². A point is its log."""

    def __init__(self, count: int, model: R2D2) -> None:
        super().__init__(count)
        self._a, self._b = model.r2_precision * np.array([model.r2_mean, 1 - model.r2_mean])
        self._concentration, self.supports = model.concentration, {"local_share": "positive"}

    def start(self, slope_size: float, noise_sd: float) -> FloatArray:
        return np.full(self.count, 2 * np.log(slope_size / noise_sd))

    def _log_density_of_logs(self, logs: FloatArray) -> FloatArray:
        """The total is a beta prime, and the parts of it a Dirichlet."""
        c, total = self._concentration, special.logsumexp(logs, axis=1)
        odds = (
            self._a * total
            - (self._a + self._b) * np.logaddexp(0, total)
            - special.betaln(self._a, self._b)
        )
        constant = special.gammaln(self.count * c) - self.count * special.gammaln(c)
        return odds + constant + c * (logs - total[:, None]).sum(1)

    def at(self, points: FloatArray) -> WithScales:
        shares = np.exp(points.clip(-2 * LOG_REACH, LOG_REACH))
        scales = {"local_share": shares, "r2": special.expit(special.logsumexp(points, axis=1))}
        return scales, self._log_density_of_logs(points)

    def log_scales(self, scales: Parameters) -> FloatArray:
        logs = np.log(scales["local_share"])
        return self._log_density_of_logs(logs) - logs.sum(1)

    def draw_scales(self, count: int, rng: Generator) -> dict[str, FloatArray]:
        odds = rng.gamma(self._a, size=count) / rng.gamma(self._b, size=count).clip(1e-300)
        shares = rng.dirichlet([self._concentration] * self.count, count)
        return {"local_share": odds[:, None] * shares}

    def slope_sd(self, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        return noise_sd[:, None] * np.sqrt(scales["local_share"])
