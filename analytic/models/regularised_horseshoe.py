"""The regularised horseshoe of Piironen and Vehtari (2017)."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import stats

from analytic.arrays import FloatArray, Parameters
from analytic.mixture import log_inverse_gamma
from analytic.models.horseshoe import GlobalLocal
from analytic.shrinkage.joint import Shared
from analytic.shrinkage.mixing import Mixing, bounded_exp
from analytic.shrinkage.model import Shrinkage


@dataclass(frozen=True, kw_only=True)
class RegularisedHorseshoe(Shrinkage):
    """Each slope is N(0, v·c² / (v + c²)), where v = (τ·λ)² is as for `Horseshoe`.

    c² ~ InvGamma(slab_df / 2, slab_df · slab_scale² / 2), so the largest slopes have a Student t.
    """

    global_scale: float
    slab_scale: float
    slab_df: float = 4.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(global_scale="positive", slab_scale="positive", slab_df="positive")

    def _mixing(self, shared: Shared) -> Mixing:
        return _Slabbed(shared.slopes, self)

    def rescaled(self, factor: float) -> Self:
        return replace(
            self, global_scale=self.global_scale * factor, slab_scale=self.slab_scale * factor
        )


class _Slabbed(GlobalLocal):
    """A point goes on with log c². The slab hides a large τ or λ, whose prior tails then remain."""

    moments_below: ClassVar[dict[str, ArrayLike]] = {"global_scale": 1, "local_scale": 1}

    def __init__(self, slopes: int, model: RegularisedHorseshoe) -> None:
        super().__init__(slopes, model.global_scale)
        self._shape, self._scale = model.slab_df / 2, model.slab_df * model.slab_scale**2 / 2
        self.supports["slab_variance"] = "positive"

    def start(self, slope_size: float, noise_sd: float) -> FloatArray:
        return np.append(super().start(slope_size, noise_sd), np.log(self._scale / self._shape))

    def at(self, points: FloatArray) -> tuple[dict[str, FloatArray], FloatArray]:
        (scales, log_prior), slab = super().at(points), bounded_exp(points[:, -1])
        log_prior += log_inverse_gamma(points[:, -1].clip(-500), self._shape, self._scale)
        return scales | {"slab_variance": slab}, log_prior

    def log_density(self, scales: Parameters) -> FloatArray:
        slab = stats.invgamma.logpdf(scales["slab_variance"], self._shape, scale=self._scale)
        return super().log_density(scales) + slab

    def draw_scales(self, count: int, rng: Generator) -> dict[str, FloatArray]:
        slab = self._scale / rng.gamma(self._shape, size=count)
        return super().draw_scales(count, rng) | {"slab_variance": slab}

    def slope_sd(self, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        return (
            super().slope_sd(scales, noise_sd) ** -2 + 1 / scales["slab_variance"][:, None]
        ) ** -0.5
