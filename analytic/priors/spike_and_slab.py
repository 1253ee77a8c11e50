"""Slopes that are exactly zero or else Gaussian (Mitchell and Beauchamp 1988)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import special, stats

from analytic.arrays import FloatArray
from analytic.models.shrinkage import Independent
from analytic.parts.slopes import Spiked


@dataclass(frozen=True, kw_only=True)
class SpikeAndSlab(Independent):
    """Each slope is N(0, `sd`²) with probability `inclusion`, and otherwise exactly zero.

    The posterior has each slope's `inclusion_probabilities`. See `Shrinkage` for other arguments.
    """

    inclusion: float = 0.5
    sd: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(inclusion="positive", sd="positive")
        if self.inclusion >= 1:
            raise ValueError(f"inclusion must be below 1, not {self.inclusion:g}")

    @property
    def prior_sd(self) -> float:
        return self.sd * self.inclusion**0.5

    @property
    def prior_median(self) -> float:
        return float(-self.sd * special.ndtri(min(0.5, 0.25 / self.inclusion)))

    def log_prior(self, w: FloatArray) -> FloatArray:
        """At zero it is a probability."""
        slab = np.log(self.inclusion) + stats.norm.logpdf(w, 0, self.sd)
        return np.where(w == 0, np.log1p(-self.inclusion), slab)

    def draw_slopes(self, size: int, rng: Generator) -> FloatArray:
        return np.where(rng.random(size) < self.inclusion, rng.normal(0, self.sd, size), 0)

    def rescaled(self, factor: float) -> Self:
        return replace(self, sd=self.sd * factor)

    def on_slopes(self, count: int) -> Spiked:
        return Spiked(count, self, self.inclusion, self.sd)
