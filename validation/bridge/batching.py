"""Evaluate a PyTensor expression of one point at many points."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike, NDArray
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.link.vm import VMLinker
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise

from validation.stack import inline_graph

_BATCH_BYTES = 2**24
# NumPy gains nothing from the first four; the last fails on batched matrices in PyTensor 2.
_UNWANTED_REWRITES = ("fusion", "inplace", "BlasOpt", "cxx_only", "slogdet_specialization")


def without_compiler() -> Any:
    """A context in which PyTensor does not spend seconds on C code just to fold a constant."""
    return pytensor.config.change_flags(cxx="")


@node_rewriter([OpFromGraph])
def _inline(_: FunctionGraph, node: Any) -> list[Any] | None:
    """A wrapped graph would be compiled apart and called once per point."""
    if isinstance(node.op, pm.SymbolicRandomVariable):
        return None
    return inline_graph(node)


class BatchedFunction:
    """An expression of single points, evaluated over many in batches of bounded memory.

    Each operation runs as one NumPy call on a whole batch. That is nearly as fast as generated
    code, and it compiles in a fraction of a second instead of tens.
    """

    def __init__(self, inputs: Sequence[Any], expression: Any) -> None:
        self._inputs, self._expression = inputs, expression
        self._sizes: dict[tuple[Any, ...], int] = {}

    @cached_property
    def _function(self) -> Any:
        stacked = [pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in self._inputs]
        # Vectorised as it stands, one point's failed parameter check would fail its whole batch.
        graph = FunctionGraph(outputs=[self._expression], copy_inputs=False)
        in2out(_inline, local_check_parameter_to_ninf_switch, ignore_newtrees=False).rewrite(graph)
        output = vectorize_graph(graph.outputs[0], dict(zip(self._inputs, stacked, strict=True)))
        if output.ndim == self._expression.ndim:
            output = pt.repeat(output[None], stacked[0].shape[0], axis=0)
        linker = VMLinker(use_cloop=False, c_thunks=False, allow_gc=False)
        mode = Mode(linker, "fast_run").excluding(*_UNWANTED_REWRITES)
        with without_compiler():
            return pm.compile(stacked, output, mode=mode, on_unused_input="ignore")

    def _bytes_per_point(self, *arrays: ArrayLike) -> int:
        """Memory that one point's intermediate results take."""
        data = [variable.get_value(borrow=True) for variable in self._function.get_shared()]
        shapes = (*(np.shape(a)[1:] for a in arrays), *(getattr(a, "shape", ()) for a in data))
        if shapes not in self._sizes:
            totals = []
            for count in (1, 2):
                self._evaluate([np.repeat(np.asarray(a)[:1], count, axis=0) for a in arrays])
                cells = self._function.vm.storage_map.values()
                totals.append(sum(getattr(cell[0], "nbytes", 0) for cell in cells))
            self._sizes[shapes] = max(totals[1] - totals[0], 1)
        return self._sizes[shapes]

    def cost(self, *arrays: ArrayLike) -> int:
        """Rough nanoseconds per point: memory traffic, plus operations that loop in Python."""
        ops = [node.op for node in self._function.maker.fgraph.apply_nodes]
        looped = [op.core_op for op in ops if isinstance(op, Blockwise) and not _has_gufunc(op)]
        loops = sum(1_000_000 if isinstance(op, Scan) else 20_000 for op in looped)
        return self._bytes_per_point(*arrays) // 2 + loops + 1

    def __call__(self, *arrays: ArrayLike) -> NDArray[np.float64]:
        stacks = [np.asarray(a, dtype=v.dtype) for a, v in zip(arrays, self._inputs, strict=True)]
        count = len(stacks[0])
        if count <= 4:
            return self._evaluate(stacks)
        size = max(_BATCH_BYTES // self._bytes_per_point(*stacks), 1)
        batches = [self._evaluate([a[i : i + size] for a in stacks]) for i in range(0, count, size)]
        self._function.free()
        return np.concatenate(batches)

    def _evaluate(self, stacks: Sequence[NDArray[Any]]) -> NDArray[np.float64]:
        # Both sides of every switch are computed, so the unused side overflows harmlessly.
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            return np.array(self._function(*stacks), dtype=float)


def _has_gufunc(op: Blockwise) -> bool:
    return bool(op.gufunc_spec or getattr(op.core_op, "gufunc_spec", None))
