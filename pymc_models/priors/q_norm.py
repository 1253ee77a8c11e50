"""The twin of `QNorm`, and the q-norm distribution, which PyMC lacks."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters

from pymc_models.models.shrinkage import ShrinkageTwin
from pymc_models.parts import Tensor, number
from pymc_models.priors import internals
from pymc_models.priors.base import Prior, ScaledRV, independent, scaled
from pymc_models.slopes import Setting

_TINY = 1e-100  # keeps 0/0 at its limit


@ShrinkageTwin
def q_norm(setting: Setting, *, q: Any, alpha: float | None = None, sd: Any = None) -> Tensor:
    """q-norm slopes. A pair is the range of an unknown q or sd."""
    if not (np.ndim(q) or np.ndim(sd)):
        scale = unit_scale(q, alpha, sd).eval(mode="FAST_COMPILE")
        return independent(QNormPrior(q), scale, setting.count)
    shape = _within("q", q) if np.ndim(q) else number("known_q", q)
    if np.ndim(sd):
        spread = pm.Deterministic("slope_sd", pt.exp(_within("log_slope_sd", np.log(sd))))
    else:
        spread = number("known_sd", sd)
    scale = unit_scale(shape, sd=spread)
    return scaled("slopes", SmoothQNormPrior(1.0), scale, shape, setting.count)


def _within(name: str, ends: Any) -> Tensor:
    return pm.Uniform(name, number(f"{name}_low", ends[0]), number(f"{name}_high", ends[1]))


def _power(w: Tensor, q: Tensor) -> Tensor:
    """|w|^q, with a gradient of 0 at 0. One switch alone would still let a NaN through."""
    zero = pt.eq(w, 0)
    return pt.switch(zero, 0.0, pt.abs(pt.switch(zero, 1.0, w)) ** q)


@dataclass(frozen=True)
class QNormPrior(Prior):
    """At unit scale the density is q / (2·Γ(1/q)) · exp(−|w|^q)."""

    q: Any

    def logp(self, w: Tensor) -> Tensor:
        q = pt.as_tensor(self.q).astype("float64")
        return pt.log(q / 2) - pt.gammaln(1 / q) - _power(w, q)

    def random(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return rng.uniform(-1, 1, size) * rng.gamma(1 + 1 / self.q, size=size) ** (1 / self.q)

    def _map(self) -> tuple[Tensor, Tensor, Tensor]:
        """NUTS moves in u, where |w|^q = ((1 + s)^m − 1) / b and s = (b/m)·|c·u|^q.

        Near zero w ≈ c·u. This b makes the Jacobian's own cusp cancel the prior's, to first order
        in |u|^q, and m = 2/q makes the tails Gaussian. With no cusp to speak of, the map is linear.
        """
        q = self.q
        m = pt.switch(q < 1.5, 2 / q, 1.0)
        b = 2 * m / (pt.maximum(m - 1, 1 / 3) * (1 / q + 1))
        return m, b, q ** (-1 / q) / 3  # the bulk has |w|^q near 1/q

    def _backward(self, u: Tensor) -> tuple[Tensor, Tensor]:
        m, b, c = self._map()
        s = b / m * _power(c * u, self.q) + _TINY
        log_ratio = pt.log(pt.expm1(m * pt.log1p(s)) / (m * s))
        log_slope = pt.log(c) + (1 / self.q - 1) * log_ratio + (m - 1) * pt.log1p(s)
        return c * u * pt.exp(log_ratio / self.q), log_slope

    def _forward(self, w: Tensor) -> Tensor:
        m, b, c = self._map()
        t = b * _power(w, self.q) + _TINY
        return w / c * (m * pt.expm1(pt.log1p(t) / m) / t) ** (1 / self.q)

    @property
    def _shape(self) -> float:
        return self.q

    def _with_shape(self, shape: Any) -> Self:
        return type(self)(shape)


class SmoothQNormPrior(QNormPrior):
    """For an unknown q, in which the sampler's map must have no jump."""

    def _map(self) -> tuple[Tensor, Tensor, Tensor]:
        q = self.q
        m = 1 + pt.softplus(6 * (2 / q - 1)) / 6
        return m, 2 * m / (pt.sqrt((m - 1) ** 2 + 1 / 16) * (1 / q + 1)), q ** (-1 / q) / 3


def unit_scale(q: Tensor, alpha: Tensor = None, sd: Tensor = None) -> Tensor:
    """(2/α)^(1/q), the multiple of `QNormPrior` that has this α or this sd."""
    if (alpha is None) == (sd is None):
        raise ValueError("give the spread as either alpha or sd")
    q, spread = (pt.as_tensor(v).astype("float64") for v in (q, sd if alpha is None else alpha))
    if alpha is None:
        return spread * pt.exp((pt.gammaln(1 / q) - pt.gammaln(3 / q)) / 2)
    return pt.sign(spread) * (2 / pt.abs(spread)) ** (1 / q)  # a negative α stays invalid


class QNorm(pm.Continuous):
    """The density (q/2)·(α/2)^(1/q) / Γ(1/q) · exp(−(α/2)·|w|^q), for any q > 0.

    ``QNorm("w", q=0.5, sd=1, shape=10)``, or `alpha` in place of `sd`. Its default transform
    spreads out the cusp for NUTS; ``default_transform=None`` samples w itself.
    """

    rv_op = ScaledRV(QNormPrior(1.0))

    @classmethod
    def dist(cls, q: Tensor, alpha: Tensor = None, sd: Tensor = None, **options: Any) -> Tensor:
        return super().dist(
            [unit_scale(q, alpha, sd), pt.as_tensor(q).astype("float64")], **options
        )


@internals.register_log_cdf(ScaledRV)
def _log_cdf(
    op: ScaledRV, value: Tensor, rng: Any, size: Any, scale: Tensor, q: Tensor, **_: Any
) -> Tensor:
    if not isinstance(op.prior, QNormPrior):
        raise NotImplementedError(f"{op.name} has no log CDF")
    tail = pt.gammaincc(1 / q, _power(value / scale, q)) / 2
    return check_parameters(pt.switch(value < 0, pt.log(tail), pt.log1p(-tail)), scale > 0, q > 0)
