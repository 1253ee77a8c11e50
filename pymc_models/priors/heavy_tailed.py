"""Student t and horseshoe priors, written as any user's would be."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.polynomial import laguerre, legendre

from pymc_models.parts import Tensor
from pymc_models.priors.base import Prior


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

    def _backward(self, u: Tensor) -> tuple[Tensor, Tensor]:
        """w = u / log(1 + 1/|u|), whose slope falls at zero as fast as the pole rises."""
        size = pt.abs(u) + 1e-100
        level = pt.log1p(1 / size)
        return u / level, pt.log(level + 1 / (1 + size)) - 2 * pt.log(level)

    def _forward(self, w: Tensor) -> Tensor:
        # Newton's method in log |u|, where the slope stays between 1 and 2.
        goal = x = pt.log(pt.abs(w) + 1e-100)
        for _ in range(5):
            level = pt.softplus(-x)
            x = x - (x - pt.log(level) - goal) / (1 + pt.sigmoid(-x) / level)
        return pt.sign(w) * pt.exp(x)
