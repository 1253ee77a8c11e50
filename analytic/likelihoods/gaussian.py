"""Gaussian noise, with or without random intercepts and slopes, crossed or nested."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from analytic.arrays import rounded, typical_size
from analytic.models.regression import Regression
from analytic.parts.noise import HalfNormalNoise
from analytic.structure import Data


@dataclass(frozen=True, kw_only=True)
class NoisyRegression(Regression):
    """y is η plus noise, so that every default prior is in the units of y."""

    noise_sd: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(noise_sd="positive")

    def _with_defaults(self, data: Data) -> Self:
        y = data.y - data.rows.shift
        sd = float(typical_size(y[:, None], True)[0])
        noise_sd = self.noise_sd or rounded(sd * np.sqrt(data.row_precision.mean()))[0]
        return replace(self._filled(data, y.mean(), (2.5 * sd, 2.5 * sd, sd)), noise_sd=noise_sd)

    def against_zero(self) -> Self:
        return replace(self, mean=0) if self.mean is None else self


@dataclass(frozen=True, kw_only=True)
class Mixed(NoisyRegression):
    """The linear mixed model: y ~ N(η, σ²). Its Gaussian priors are not scaled by the noise.

    Parameters
    ----------
    noise_sd
        The scale of σ's half-normal prior. The other arguments are those of `Regression`.
    """

    @property
    def family(self) -> HalfNormalNoise:
        return HalfNormalNoise(self.noise_sd or np.nan)
