"""How long a JAX function takes, counted from its operations so that results repeat."""

import math
from typing import Any

import jax
from jax.extend.core import jaxprs_in_params

_TRANSCENDENTAL = {"exp", "log", "log1p", "expm1", "logistic", "tanh", "pow", "erf", "lgamma"}
_CUBIC = {"cholesky", "lu", "eigh", "qr", "triangular_solve"}
_USUAL_TURNS = 30  # of a loop that stops on a condition


def nanoseconds(function: Any, *arguments: Any) -> int:
    """Of one call among a batch."""
    return math.ceil(200 + _cost(jax.make_jaxpr(function)(*arguments).jaxpr))


def _cost(program: Any) -> float:
    total = 0.0
    for step in program.eqns:
        name, size = step.primitive.name, sum(_size(each) for each in step.outvars)
        if inner := list(jaxprs_in_params(step.params)):
            turns = _USUAL_TURNS if name == "while" else step.params.get("length", 1)
            total += turns * sum(map(_cost, inner))
        elif name in _CUBIC:
            total += size * (5 + step.invars[0].aval.shape[-1] / 6)
        elif name == "dot_general":
            (summed, _), _ = step.params["dimension_numbers"]
            total += size * math.prod(step.invars[0].aval.shape[axis] for axis in summed) / 4
        else:
            total += size * (6 if name in _TRANSCENDENTAL else 0.4)
    return total


def _size(variable: Any) -> int:
    return math.prod(getattr(variable.aval, "shape", ()))
