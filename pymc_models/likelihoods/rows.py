"""Distributions written in the linear predictor itself, where PyMC's own round off in the tails."""

from typing import Any

import pymc as pm
from pytensor.tensor.random.op import RandomVariable

from pymc_models.parts import Tensor
from pymc_models.priors import internals


class WrittenRV(RandomVariable):
    """A subclass gives a `name`, a `signature`, a `dtype`, `rng_fn` and `log_density`."""

    def log_density(self, value: Tensor, *arguments: Any) -> Tensor:
        """Normalised, and −∞ off the support."""
        raise NotImplementedError

    def add(self, name: str, *arguments: Tensor, **options: Any) -> Tensor:
        """To the current model. The options are those of any PyMC distribution."""
        kind = type(type(self).__name__, (pm.Distribution,), {"rv_op": self})
        return kind(name, list(arguments), **options)


@internals.register_logp(WrittenRV)
def _logp(op: WrittenRV, values: Any, rng: Any, size: Any, *arguments: Tensor, **_: Any) -> Tensor:
    return op.log_density(values[0], *arguments)
