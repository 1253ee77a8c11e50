"""The twin of `R2D2`."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform, ZeroSumTransform
from pytensor.gradient import disconnected_grad
from pytensor.tensor.random.basic import DirichletRV

from pymc_models.models.shrinkage import ShrinkageTwin
from pymc_models.parts import Tensor, number
from pymc_models.priors import internals
from pymc_models.slopes import Setting


@ShrinkageTwin
def r2d2(
    setting: Setting, *, r2_mean: float = 0.5, r2_precision: float = 2.0, concentration: float = 0.5
) -> Tensor:
    """A beta R², shared out among the slopes by a Dirichlet."""
    a, b = number("r2_a", r2_mean * r2_precision), number("r2_b", (1 - r2_mean) * r2_precision)
    r2, count = pm.Beta("r2", a, b), setting.count
    alpha = number("concentration", np.full(count, concentration))
    phi = _Shares("phi", alpha, shape=count) if count > 1 else pt.ones(1)
    share = pm.Deterministic("local_share", phi * r2 / (1 - r2))
    return setting.gaussian(setting.noise_sd() * pt.sqrt(share))


class _Isometric(Transform):
    """The isometric log ratios of Egozcue and others (2003), which treat every share alike.

    PyMC's own map makes the last log share minus the sum of the rest. That is stiff, and with 30
    slopes it doubles the steps that NUTS takes.
    """

    name = "isometric"
    ndim_supp = 1
    _basis = ZeroSumTransform([-1])

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        logs = pt.log(value)
        return self._basis.forward(logs - logs.mean(-1, keepdims=True))

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.exp(self._log_shares(value))

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        count = (value.shape[-1] + 1).astype("float64")
        return self._log_shares(value).sum(-1) + pt.log(count) / 2

    def _log_shares(self, value: Tensor) -> Tensor:
        logs = self._basis.backward(value)
        logs -= disconnected_grad(logs.max(-1, keepdims=True))
        return logs - pt.log(pt.exp(logs).sum(-1, keepdims=True))


class _SharesRV(DirichletRV):
    pass


class _Shares(pm.Dirichlet):
    """A Dirichlet whose default transform is `_Isometric`."""

    rv_op = _SharesRV()


@internals.register_transform(_SharesRV)
def _transform(op: _SharesRV, rv: Tensor) -> _Isometric:
    return _Isometric()
