"""The twin of `Horseshoe`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.polynomial import laguerre, legendre
from pytensor.gradient import disconnected_grad

from pymc_models.models.shrinkage import ShrinkageTwin
from pymc_models.parts import Tensor, number
from pymc_models.priors.base import Prior, independent
from pymc_models.slopes import Setting

_TINY = 1e-100
_B = 12.0  # the map's slope far out is log b; NUTS does about equally well from 6 to 25


@ShrinkageTwin
def horseshoe(
    setting: Setting, *, scale: float | None = None, global_scale: float | None = None
) -> Tensor:
    """The global scale is half-Cauchy(`global_scale`), or else is held at `scale`."""
    if scale is not None:
        return independent(HorseshoePrior(), scale, setting.count)
    return setting.gaussian(global_local(global_scale, setting.count))


def global_local(global_scale: float | None, count: int) -> Tensor:
    """Each slope's sd: a half-Cauchy τ, times its own half-Cauchy λ."""
    tau = pm.HalfCauchy("global_scale", number("global_scale_scale", global_scale))
    return tau * pm.HalfCauchy("local_scale", number("local_scale_scale", 1), shape=count)


@dataclass(frozen=True)
class HorseshoePrior(Prior):
    """N(0, λ²) with λ ~ half-Cauchy(0, 1) integrated out, which leaves no funnel to sample."""

    def logp(self, w: Tensor) -> Tensor:
        # The density is exp(z)·E₁(z) / √(2π³). PyTensor lacks E₁, so two Gauss rules supply it:
        # for small z, E₁(z) = −γ − log z + ∫₀¹ (1 − exp(−zt)) / t dt,
        # and otherwise exp(z)·E₁(z) = ∫₀^∞ exp(−t) / (z + t) dt. Both are good to 1e-14.
        z = w**2 / 2 + 1e-300
        near, far = pt.minimum(z, 2.0), pt.maximum(z, 2.0)
        nodes, weights = legendre.leggauss(9)
        entire = (-pt.expm1(-near[..., None] * (nodes + 1) / 2) * weights / (nodes + 1)).sum(-1)
        nodes, weights = laguerre.laggauss(40)
        scaled = pt.switch(
            z < 2,
            pt.exp(near) * (entire - np.euler_gamma - pt.log(near)),
            (weights / (far[..., None] + nodes)).sum(-1),
        )
        return pt.log(scaled) - np.log(2 * np.pi**3) / 2

    def random(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return rng.normal(0, np.abs(rng.standard_cauchy(size)))

    def _forward(self, w: Tensor) -> Tensor:
        """NUTS moves in u, where du/dw has the density's own pole, so that u has none."""
        return w * _stretch(pt.abs(w) + _TINY)[0]

    def _backward(self, u: Tensor) -> tuple[Tensor, Tensor]:
        # Newton's method in log |w|. Once it has converged, its last step alone has the gradient.
        goal = x = pt.log(pt.abs(u) + _TINY)
        for _ in range(5):
            x = disconnected_grad(x)
            ratio, slope = _stretch(pt.exp(x))
            x = x - (x + pt.log(ratio) - goal) * ratio / slope
        return u * pt.exp(x - goal), -pt.log(_stretch(pt.exp(x))[1])


def _stretch(w: Tensor) -> tuple[Tensor, Tensor]:
    """u/w and du/dw, where du/dw = log(b + a²/w²). Near zero the density is ∝ log(a²/w²)."""
    reduced = w * np.sqrt(_B * np.exp(np.euler_gamma) / 2)
    slope = np.log(_B) + pt.log1p(reduced**-2)
    return slope + 2 * pt.arctan(reduced) / reduced, slope
