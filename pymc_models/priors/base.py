"""The extension point for shrinkage priors, and the PyMC variable that a prior becomes."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.transforms import Transform
from pytensor.tensor.random.op import RandomVariable

from pymc_models.parts import Tensor, number
from pymc_models.priors import internals


class Prior(ABC):
    """The distribution of one slope at unit scale. A model multiplies it by a scale.

    Write `logp` and `random`. The prior lab checks each against the other, and the first against
    quadrature, before it fits anything.
    """

    @abstractmethod
    def logp(self, w: Tensor) -> Tensor:
        """The normalised log density at each entry of w, in PyTensor operations."""

    @abstractmethod
    def random(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        """Independent draws, as an array of shape `size`."""

    def warp(self) -> tuple[float, float]:
        """(knee, power): NUTS moves in u, where w = knee·sinh(power·asinh(u / power)).

        The map is linear within `knee` of zero and grows as |u|^power beyond. A sharp peak with
        long tails wants a knee inside the peak and a high power. It never changes the prior.
        """
        return 1.0, 1.0

    def _backward(self, u: Tensor) -> tuple[Tensor, Tensor]:
        """w at unit scale, and log dw/du."""
        knee, power = map(np.float64, self.warp())
        if power == 1:
            return knee * u, pt.full_like(u, np.log(knee))
        angle = power * pt.arcsinh(u / power)
        return knee * pt.sinh(angle), pt.log(knee * pt.cosh(angle)) - pt.log1p((u / power) ** 2) / 2

    def _forward(self, w: Tensor) -> Tensor:
        knee, power = map(np.float64, self.warp())
        return power * pt.sinh(pt.arcsinh(w / knee) / power)

    # A shipped prior keeps its one shape parameter as data, so that a sweep compiles once.
    @property
    def _shape(self) -> float:
        return 0.0

    def _with_shape(self, shape: Any) -> Self:
        return self


class ScaledRV(RandomVariable):
    """scale × a draw from `prior`. Its inputs are the scale and the prior's shape parameter."""

    __props__ = (*RandomVariable.__props__, "prior")

    def __init__(self, prior: Prior, **options: Any) -> None:
        self.prior = prior
        defaults = {"name": type(prior).__name__, "signature": "(),()->()", "dtype": "floatX"}
        super().__init__(**defaults | options)

    def rng_fn(self, rng: np.random.Generator, scale: Any, shape: Any, size: Any) -> np.ndarray:
        size = np.broadcast(scale, shape).shape if size is None else tuple(size)
        return np.asarray(scale * self.prior._with_shape(shape).random(rng, size))


class Warp(Transform):
    """The smooth bijection of `Prior.warp`, which spreads a cusp out for the sampler."""

    name = "warp"
    ndim_supp = 0

    def __init__(self, prior: Prior) -> None:
        self.prior = prior

    # The last two inputs of a ScaledRV are its scale and its shape.
    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self.prior._with_shape(inputs[-1])._forward(value / inputs[-2])

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return inputs[-2] * self.prior._with_shape(inputs[-1])._backward(value)[0]

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.log(inputs[-2]) + self.prior._with_shape(inputs[-1])._backward(value)[1]


@internals.register_logp(ScaledRV)
def _logp(
    op: ScaledRV, values: Any, rng: Any, size: Any, scale: Tensor, shape: Tensor, **_: Any
) -> Tensor:
    logp = op.prior._with_shape(shape).logp(values[0] / scale) - pt.log(scale)
    return check_parameters(logp, scale > 0, shape >= 0, msg="scale > 0, shape > 0")


@internals.register_start(ScaledRV)
def _start(op: ScaledRV, rv: Tensor, rng: Any, size: Any, scale: Tensor, shape: Tensor) -> Tensor:
    """Off the cusp, at which a sampler could stick."""
    return scale * op.prior._with_shape(shape)._backward(pt.full_like(rv, 0.5))[0]


@internals.register_transform(ScaledRV)
def _transform(op: ScaledRV, rv: Tensor) -> Warp:
    return Warp(op.prior)


def scaled(name: str, prior: Prior, scale: Tensor, form: Tensor, size: int) -> Tensor:
    """Add to the current model a vector of `scale` times `prior`, with shape parameter `form`."""
    distribution = type(type(prior).__name__, (pm.Continuous,), {"rv_op": ScaledRV(prior)})
    return distribution(name, [scale, form], shape=size)


def independent(prior: Prior, scale: float, count: int) -> Tensor:
    """Add `count` slopes, each of which is `scale` times `prior`."""
    return scaled(
        "slopes", prior, number("prior_scale", scale), number("prior_shape", prior._shape), count
    )
