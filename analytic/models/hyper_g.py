"""The hyper-g prior."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from analytic.arrays import FloatArray
from analytic.models.g_prior import GMixture


@dataclass(frozen=True, kw_only=True)
class HyperG(GMixture):
    """`GPrior` with p(g) = (a − 2)/2 · (1 + g)^(−a/2), and g then multiplied by scale²."""

    a: float = 3.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        self._check(a="positive", scale="positive")
        if self.a <= 2:
            raise ValueError(f"a must exceed 2 for the prior on g to be proper, not {self.a:g}")

    def rescaled(self, factor: float) -> Self:
        return replace(self, scale=self.scale * factor)

    def log_prior(self, log_g: FloatArray, rows: int) -> FloatArray:
        log_g = log_g - 2 * np.log(self.scale)
        return np.log(self.a / 2 - 1) - self.a / 2 * np.logaddexp(0, log_g) + log_g

    def _draw_g(self, rows: int, rng: Generator) -> float:
        return self.scale**2 * rng.pareto(self.a / 2 - 1)
