"""Student t and horseshoe priors, written as any user's would be."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.polynomial import laguerre, legendre
from pytensor.gradient import disconnected_grad

from pymc_models.parts import Tensor
from pymc_models.priors.base import Prior

_TINY = 1e-100
_B = 12.0  # the map's slope far out is log b; NUTS does about equally well from 6 to 25


@dataclass(frozen=True)
class StudentTPrior(Prior):
    """The standard Student t, whose sd is √(df / (df − 2)), not 1."""

    df: Any

    def logp(self, w: Tensor) -> Tensor:
        return pm.logp(
            pm.StudentT.dist(nu=pt.as_tensor(self.df).astype("float64"), sigma=np.float64(1)), w
        )

    def random(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return rng.standard_t(self.df, size)

    @property
    def _shape(self) -> float:
        return self.df

    def _with_shape(self, shape: Any) -> Self:
        return type(self)(shape)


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
