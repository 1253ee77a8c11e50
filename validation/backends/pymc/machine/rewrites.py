"""Open up the wrapped parts of a graph, and perform its nodes one by one."""

from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.tensor.elemwise import Elemwise

from validation.backends.pymc.internals import inline_graph

# PyTensor's Python backend computes these one element at a time (sums and products, when they
# have more than two terms).
_WHOLE_ARRAY: dict[str, Any] = {
    "Add": lambda *terms: reduce(np.add, terms),
    "Mul": lambda *factors: reduce(np.multiply, factors),
    "Clip": lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    "Second": lambda shape, value: np.broadcast_arrays(shape, value)[1].copy(),
    "Softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "Log1mexp": lambda x: np.where(x < np.log(0.5), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}


def performed(node: Apply, inputs: list[Any]) -> list[Any]:
    """A node's outputs, by its operation's own Python code unless that is too slow."""
    if _is_elementwise_python(node) and (kind := type(node.op.scalar_op).__name__) in _WHOLE_ARRAY:
        dtype = node.outputs[0].dtype
        return [
            np.asarray(_WHOLE_ARRAY[kind](*(a.astype(dtype, copy=False) for a in inputs)), dtype)
        ]
    outputs: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, outputs)
    return [output for (output,) in outputs]


@node_rewriter([OpFromGraph])
def inline(_: Any, node: Apply) -> list[Any] | None:
    """A wrapped graph would hide its operations."""
    return None if isinstance(node.op, pm.SymbolicRandomVariable) else inline_graph(node)


@node_rewriter([ViewOp])
def unwrap(_: Any, node: Apply) -> list[Any]:
    """A `Deterministic` is a view of its value."""
    return node.inputs


def _is_elementwise_python(node: Apply) -> bool:
    """Whether the node has no NumPy function, and so calls Python for every element."""
    if not isinstance(node.op, Elemwise):
        return False
    spec = getattr(node.op, "nfunc_spec", None) or getattr(node.op.scalar_op, "nfunc_spec", None)
    return spec is None or spec[1] != len(node.inputs)
