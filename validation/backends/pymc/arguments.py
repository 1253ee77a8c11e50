"""The `Arguments` of a PyMC prior."""

from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from validation.backends.base import Arguments, Backend, Change
from validation.backends.pymc.batching import interpreted, without_compiler
from validation.backends.pymc.flat import FlatModel
from validation.core.arrays import Array


def arguments_of(
    flat: FlatModel, name: str, point: Array, backend_of: Callable[[pm.Model], Backend]
) -> Arguments | None:
    """None unless it is a plain distribution, or one truncated: others hold graphs of their own."""
    rv = flat.model[name]
    if not (given := _given(rv)):
        return None
    expressed = flat.express(given)
    if any(isinstance(each.type, RandomType) for each in ancestors(expressed)):
        return None
    values = [np.asarray(v, float) for v in interpreted([flat.point], expressed)(point.copy())]
    value, *holders = (pt.tensor(dtype="float64", shape=v.type.shape) for v in (rv, *given))
    with without_compiler():
        logp = pm.logp(_with(rv, holders), value, warn_rvs=False)
    function = interpreted([value, *holders], logp.sum())

    def log_density(at: Array, arguments: Sequence[Array]) -> float:
        return float(function(at, *arguments))

    return Arguments(
        values, log_density, lambda change: backend_of(_rebuilt(flat.model, name, change))
    )


def _given(rv: Any) -> list[Any]:
    """A random variable's inputs are a generator, a size and then its arguments."""
    op = rv.owner.op
    plain = isinstance(op.base_rv_op if isinstance(op, TruncatedRV) else op, RandomVariable)
    return list(rv.owner.inputs[2:]) if plain else []


def _with(rv: Any, arguments: Sequence[Any]) -> Any:
    op, (rng, size) = rv.owner.op, rv.owner.inputs[:2]
    if isinstance(op, TruncatedRV):
        base = op.base_rv_op.make_node(rng, size, *arguments[:-2]).default_output()
        return pm.Truncated.dist(base, *arguments[-2:], size=size)
    return op.make_node(rng, size, *arguments).default_output()


def _rebuilt(model: pm.Model, name: str, change: Change) -> pm.Model:
    """The node is changed in place, in a copy, so all that refers to the variable stays valid."""
    copy = cloudpickle.loads(cloudpickle.dumps(model))
    rv = copy[name]
    arguments = change([each.astype("float64") for each in rv.owner.inputs[2:]])
    new = _with(rv, arguments).owner
    rv.owner.op, rv.owner.inputs = new.op, new.inputs
    copy.rvs_to_initial_values[rv] = None  # a stated one may lie outside the new bounds
    return copy
