"""The regularised horseshoe of Piironen and Vehtari (2017)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import stats

from analytic.arrays import FloatArray, Parameters
from analytic.mixture import log_inverse_gamma
from analytic.models.shrinkage import Shrinkage
from analytic.parts.slopes import SlopePrior, WithScales, bounded_exp
from analytic.priors.horseshoe import GlobalLocal


@dataclass(frozen=True, kw_only=True)
class RegularisedHorseshoe(Shrinkage):
    """Each slope is N(0, v·c² / (v + c²)), where v = (τ·λ)² is as for `Horseshoe`.

    Parameters
    ----------
    global_scale
        τ ~ half-Cauchy(0, global_scale).
    slab_scale, slab_df
        c² ~ InvGamma(slab_df / 2, slab_df · slab_scale² / 2), so that the largest slopes have a
        Student t. The other arguments are those of `Shrinkage`.
    """

    global_scale: float
    slab_scale: float
    slab_df: float = 4.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(global_scale="positive", slab_scale="positive", slab_df="positive")

    def on_slopes(self, count: int) -> SlopePrior:
        return _Slabbed(count, self)

    def rescaled(self, factor: float) -> Self:
        return replace(
            self, global_scale=self.global_scale * factor, slab_scale=self.slab_scale * factor
        )


class _Slabbed(GlobalLocal):
    """A point goes on with log c². The slab hides a large τ or λ, whose prior tails then remain."""

    def __init__(self, count: int, model: RegularisedHorseshoe) -> None:
        super().__init__(count, model.global_scale)
        self._shape, self._scale = model.slab_df / 2, model.slab_df * model.slab_scale**2 / 2
        self.supports = {**self.supports, "slab_variance": "positive"}
        self.moments_below = {"global_scale": 1, "local_scale": 1}

    def start(self, slope_size: float, noise_sd: float) -> FloatArray:
        return np.append(super().start(slope_size, noise_sd), np.log(self._scale / self._shape))

    def at(self, points: FloatArray) -> WithScales:
        (scales, log_prior), slab = super().at(points), bounded_exp(points[:, -1])
        log_prior += log_inverse_gamma(points[:, -1].clip(-500), self._shape, self._scale)
        return scales | {"slab_variance": slab}, log_prior

    def log_scales(self, scales: Parameters) -> FloatArray:
        slab = stats.invgamma.logpdf(scales["slab_variance"], self._shape, scale=self._scale)
        return super().log_scales(scales) + slab

    def draw_scales(self, count: int, rng: Generator) -> dict[str, FloatArray]:
        slab = self._scale / rng.gamma(self._shape, size=count)
        return super().draw_scales(count, rng) | {"slab_variance": slab}

    def slope_sd(self, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        sd = super().slope_sd(scales, noise_sd)
        return (sd**-2 + 1 / scales["slab_variance"][:, None]) ** -0.5
