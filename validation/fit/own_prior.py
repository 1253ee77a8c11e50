"""A user's prior as a model. Its reference uses the user's density, once that is audited."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.random import Generator

from analytic.arrays import FloatArray
from analytic.models.shrinkage import Independent
from pymc_models import Prior
from validation.fit.unit_density import UnitDensity


@dataclass(frozen=True, kw_only=True)
class OwnPrior(Independent):
    """Each slope is `scale` times `prior`. `source` identifies the prior: equal only if it is."""

    source: str
    scale: float
    prior: Prior = field(repr=False, compare=False)

    @property
    def _unit(self) -> UnitDensity:
        return _density(replace(self, scale=1.0))

    @property
    def prior_sd(self) -> float:
        return self.scale * self._unit.sd

    @property
    def prior_median(self) -> float:
        return self.scale * self._unit.median

    def log_prior(self, w: FloatArray) -> FloatArray:
        return self._unit.log_density(w / self.scale) - np.log(self.scale)

    def draw_slopes(self, size: int, rng: Generator) -> FloatArray:
        return self.scale * np.asarray(self.prior.random(rng, (size,)), dtype=float)

    def landmarks(self) -> FloatArray:
        return self.draw_slopes(20_000, np.random.default_rng(0))

    def rescaled(self, factor: float) -> Self:
        return replace(self, scale=self.scale * factor)


@lru_cache(maxsize=16)
def _density(model: OwnPrior) -> UnitDensity:
    return UnitDensity(model.prior)
