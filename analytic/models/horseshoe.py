"""Horseshoe slopes, with the local scales integrated out."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import FloatArray
from analytic.shrinkage.model import Shrinkage

_MEDIAN = 0.586750983871  # of |normal × Cauchy|, by quadrature


@dataclass(frozen=True, kw_only=True)
class Horseshoe(Shrinkage):
    """Each slope is N(0, (scale·λ)²), with its own λ ~ half-Cauchy(0, 1).

    `scale` is the global scale τ, held fixed and not multiplied by the noise sd.
    """

    scale: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(scale="positive")

    @property
    def prior_sd(self) -> float:
        return np.inf

    @property
    def prior_median(self) -> float:
        return self.scale * _MEDIAN

    def log_prior(self, w: FloatArray) -> FloatArray:
        """The density is exp(z)·E₁(z) / (scale·√(2π³)), with z = w² / (2·scale²)."""
        z = np.clip((w / self.scale) ** 2 / 2, 1e-300, 1e300)  # the pole at 0 holds no mass
        near, far = np.minimum(z, 600), 1 / np.maximum(z, 600)
        series = far * np.polyval([720, -120, 24, -6, 2, -1, 1], far)
        scaled = np.where(z < 600, np.exp(near) * special.exp1(near), series)
        return np.log(scaled / (self.scale * np.sqrt(2 * np.pi**3)))

    def _draw_slopes(self, size: int, rng: Generator) -> FloatArray:
        return self.scale * rng.standard_cauchy(size) * rng.standard_normal(size)

    def rescaled(self, factor: float) -> Self:
        return replace(self, scale=self.scale * factor)
