"""Student t slopes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import FloatArray
from analytic.mixture import log_rising, variance_inflation
from analytic.models.shrinkage import Independent


@dataclass(frozen=True, kw_only=True)
class StudentT(Independent):
    """Each slope is `scale` times a standard Student t: its sd is scale·√(df / (df − 2)).

    This is a prior on the slopes, not a likelihood. See `Shrinkage` for its other arguments.
    """

    df: float
    scale: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(df="positive", scale="positive")

    @property
    def prior_sd(self) -> float:
        return self.scale * variance_inflation(self.df) ** 0.5

    @property
    def prior_median(self) -> float:
        return self.scale * float(special.stdtrit(self.df, 0.75))

    def log_prior(self, w: FloatArray) -> FloatArray:
        constant = log_rising(self.df / 2, 0.5) - np.log(self.scale * np.sqrt(np.pi * self.df))
        return constant - (self.df + 1) / 2 * np.log1p((w / self.scale) ** 2 / self.df)

    def draw_slopes(self, size: int, rng: Generator) -> FloatArray:
        return self.scale * rng.standard_t(self.df, size)

    def rescaled(self, factor: float) -> Self:
        return replace(self, scale=self.scale * factor)
