"""Horseshoe slopes (Carvalho, Polson and Scott 2010)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import special, stats

from analytic.arrays import FloatArray, Parameters
from analytic.models.shrinkage import Independent
from analytic.parts.slopes import NamedScales, SlopePrior, WithScales, bounded_exp

_MEDIAN = 0.586750983871  # of |normal × Cauchy|, by quadrature


@dataclass(frozen=True, kw_only=True)
class Horseshoe(Independent):
    """Each slope is N(0, (τ·λ)²), with its own λ ~ half-Cauchy(0, 1).

    τ is not multiplied by the noise sd. Give one of these two; see `Shrinkage` for the rest.

    Parameters
    ----------
    global_scale
        τ ~ half-Cauchy(0, global_scale).
    scale
        The value at which τ is held instead.
    """

    scale: float | None = None
    global_scale: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.scale is None) == (self.global_scale is None):
            raise ValueError("give either global_scale, or scale to hold the global scale fixed")
        self._check(scale="positive", global_scale="positive")

    def on_slopes(self, count: int) -> SlopePrior:
        return (
            GlobalLocal(count, self.global_scale) if self.global_scale else super().on_slopes(count)
        )

    @property
    def _tau(self) -> float:
        if self.scale is None:
            raise ValueError("with an unknown global scale, the slopes are not independent")
        return self.scale

    @property
    def prior_sd(self) -> float:
        return np.inf

    @property
    def prior_median(self) -> float:
        return self._tau * _MEDIAN

    def log_prior(self, w: FloatArray) -> FloatArray:
        """The density is exp(z)·E₁(z) / (scale·√(2π³)), with z = w² / (2·scale²)."""
        z = np.clip((w / self._tau) ** 2 / 2, 1e-300, 1e300)  # the pole at 0 holds no mass
        near, far = np.minimum(z, 600), 1 / np.maximum(z, 600)
        series = far * np.polyval([720, -120, 24, -6, 2, -1, 1], far)
        scaled = np.where(z < 600, np.exp(near) * special.exp1(near), series)
        return np.log(scaled / (self._tau * np.sqrt(2 * np.pi**3)))

    def draw_slopes(self, size: int, rng: Generator) -> FloatArray:
        return self._tau * rng.standard_cauchy(size) * rng.standard_normal(size)

    def rescaled(self, factor: float) -> Self:
        if self.global_scale:
            return replace(self, global_scale=self.global_scale * factor)
        return replace(self, scale=self._tau * factor)


class GlobalLocal(NamedScales):
    """Half-Cauchy τ and λ's. A point is log τ, and then the log of each product τλ."""

    def __init__(self, count: int, global_scale: float) -> None:
        super().__init__(count)
        self._global_scale, self.moments_below = global_scale, {"local_scale": 2}
        self.supports = {"global_scale": "positive", "local_scale": "positive"}

    def start(self, slope_size: float, noise_sd: float) -> FloatArray:
        return np.full(1 + self.count, np.log(slope_size))

    def at(self, points: FloatArray) -> WithScales:
        log_tau, log_lambda = points[:, :1], points[:, 1 : 1 + self.count] - points[:, :1]
        logs = np.hstack([log_tau - np.log(self._global_scale), log_lambda])
        scales = {
            "global_scale": bounded_exp(log_tau[:, 0]),
            "local_scale": bounded_exp(log_lambda),
        }
        return scales, (np.log(2 / np.pi) - np.logaddexp(logs, -logs)).sum(1)

    def log_scales(self, scales: Parameters) -> FloatArray:
        tau = stats.halfcauchy.logpdf(scales["global_scale"], scale=self._global_scale)
        return tau + stats.halfcauchy.logpdf(scales["local_scale"]).sum(1)

    def draw_scales(self, count: int, rng: Generator) -> dict[str, FloatArray]:
        drawn = np.abs(rng.standard_cauchy((count, 1 + self.count)))
        return {"global_scale": self._global_scale * drawn[:, 0], "local_scale": drawn[:, 1:]}

    def slope_sd(self, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        return scales["global_scale"][:, None] * scales["local_scale"]
