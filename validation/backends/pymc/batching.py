"""Evaluate a PyTensor expression of one point at many points."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike, NDArray
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.mode import Mode
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, io_toposort
from pytensor.link.vm import VMLinker
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise

from validation.backends.pymc.rewrites import inline, is_elementwise_python, unwrap, whole_array

_BATCH_BYTES = 2**24
_COMPILING = 20 * 10**9  # nanoseconds that generating native code is taken to cost
# NumPy gains nothing from the first four; the last fails on batched matrices in PyTensor 2.
_UNWANTED_REWRITES = ("fusion", "inplace", "BlasOpt", "cxx_only", "slogdet_specialization")


def without_compiler() -> Any:
    """A context in which PyTensor does not spend seconds on C code just to fold a constant."""
    return pytensor.config.change_flags(cxx="")


def strict_arithmetic() -> Any:
    """A context in which to compile native code that rounds alike every time.

    With Numba's fast mathematics, code from the disk cache rounds differently from fresh code, and
    a sampler turns that into other draws from the same seed.
    """
    return pytensor.config.change_flags(numba__fastmath=False)


@dataclass(frozen=True)
class _Work:
    """Per point: bytes of intermediate results, and nanoseconds spent looping in Python."""

    memory: int
    looping: int


class BatchedFunction:
    """An expression of single points, evaluated over many in batches of bounded memory.

    Each operation runs as one NumPy call on a whole batch. That is nearly as fast as native code,
    and it compiles in a second instead of tens. An expression that cannot run that way, or would
    loop in Python for too long over ``expected_points``, is compiled natively for single points.
    A list of vectors stands for those vectors joined.
    """

    def __init__(
        self,
        inputs: Sequence[Any],
        expression: Any,
        expected_points: int = 5000,
        *,
        rewritten: bool = True,
    ) -> None:
        self._inputs, self._expected = inputs, expected_points
        self._pieces = expression if isinstance(expression, list) else [expression]
        self._vectorises, self._rewritten = True, rewritten
        self._work: dict[tuple[Any, ...], _Work] = {}

    def __call__(self, *arrays: ArrayLike) -> NDArray[np.float64]:
        stacks = [np.asarray(a, dtype=v.dtype) for a, v in zip(arrays, self._inputs, strict=True)]
        work = self._measure(stacks)
        if not self._goes_native(work):
            with self._else_native():
                size, function = max(_BATCH_BYTES // work.memory, 1), self._vectorised
                starts = range(0, len(stacks[0]), size)
                batches = [_quietly(function, [a[i : i + size] for a in stacks]) for i in starts]
                function.free()
                return np.concatenate(batches)
        rows = zip(*stacks, strict=True)
        return np.array([_quietly(self._native, map(np.array, row)) for row in rows])

    def cost(self, *arrays: NDArray[Any]) -> int:
        """Rough nanoseconds per point, counted rather than timed so that results repeat."""
        work = self._measure(arrays)
        return work.memory // 2 + (50_000 if self._goes_native(work) else work.looping) + 1

    def _goes_native(self, work: _Work) -> bool:
        return not self._vectorises or work.looping * self._expected > _COMPILING

    @contextmanager
    def _else_native(self) -> Iterator[None]:
        """Sparse, lazy and ragged operations each fail on a batch in a way of their own.

        A fault of the model itself is raised again by the native function.
        """
        try:
            yield
        except Exception:
            self._vectorises = False

    @cached_property
    def _native(self) -> Any:
        if not self._rewritten:  # it is seldom called, and native code does not check an index
            return interpreted(self._inputs, _joined(self._pieces))
        with strict_arithmetic():
            return pm.compile(self._inputs, _joined(self._pieces), on_unused_input="ignore")

    @cached_property
    def _vectorised(self) -> Any:
        stacked = [pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in self._inputs]
        # Vectorised as it stands, one point's failed parameter check would fail its whole batch.
        graph = FunctionGraph(outputs=self._pieces, copy_inputs=False)
        in2out(inline, unwrap, local_check_parameter_to_ninf_switch, ignore_newtrees=False).rewrite(
            graph
        )
        pieces = vectorize_graph(graph.outputs, dict(zip(self._inputs, stacked, strict=True)))
        # Pieces that were joined before they were vectorised would be joined a point at a time.
        output = _joined(
            [
                pt.repeat(new[None], stacked[0].shape[0], axis=0) if new.ndim == old.ndim else new
                for new, old in zip(pieces, self._pieces, strict=True)
            ]
        )
        linker = VMLinker(use_cloop=False, c_thunks=False, allow_gc=False)
        with without_compiler():
            last = _mode(linker, self._rewritten).register((in2out(whole_array), 99))
            return pm.compile(stacked, output, mode=last, on_unused_input="ignore")

    def _measure(self, stacks: Sequence[NDArray[Any]]) -> _Work:
        if self._vectorises:
            with self._else_native():
                return self._added_work(stacks)
        leaves = self._native.input_storage
        constants = [v.data for v in self._native.maker.fgraph.variables if hasattr(v, "data")]
        return _Work(4 * sum(map(_bytes, [*constants, *(leaf.data for leaf in leaves)])), 0)

    def _added_work(self, stacks: Sequence[NDArray[Any]]) -> _Work:
        """What a second point adds to the work, for the present shapes of the data."""
        function = self._vectorised
        data = [variable.get_value(borrow=True) for variable in function.get_shared()]
        shapes = (*(a.shape[1:] for a in stacks), *(getattr(a, "shape", ()) for a in data))
        if shapes not in self._work:
            totals = []
            for count in (1, 2):
                _quietly(function, [np.repeat(a[:1], count, axis=0) for a in stacks])
                stored = {v: cell[0] for v, cell in function.vm.storage_map.items()}
                nodes = function.maker.fgraph.apply_nodes
                looping = sum(_looping(node, stored[node.outputs[0]]) for node in nodes)
                totals.append(np.array([sum(map(_bytes, stored.values())), looping]))
            self._work[shapes] = _Work(*np.maximum(totals[1] - totals[0], 1).tolist())
        return self._work[shapes]


def _joined(pieces: list[Any]) -> Any:
    return pt.concatenate(pieces, axis=-1) if len(pieces) > 1 else pieces[0]


def _bytes(value: Any) -> int:
    return getattr(value, "nbytes", 0)


def _looping(node: Any, result: Any) -> int:
    """Nanoseconds that a node spent in Python loops to give ``result``."""
    op = node.op
    if isinstance(op, Blockwise) and not (op.gufunc_spec or getattr(op.core_op, "gufunc_spec", 0)):
        calls = int(np.prod(result.shape[: op.batch_ndim(node)]))
        return calls * (3_000_000 if isinstance(op.core_op, Scan) else 30_000)
    return 1000 * np.size(result) if is_elementwise_python(node) else 0


def _quietly(function: Any, arguments: Any) -> NDArray[np.float64]:
    # Both sides of every switch are computed, so the unused side overflows harmlessly.
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return np.array(function(*arguments), dtype=float)


def plain(expression: Any) -> Any:
    """An expression in ordinary tensor operations, if `pymc.dims` gave it named dimensions."""
    if not any(hasattr(variable.type, "dims") for variable in ancestors([expression])):
        return expression
    tensor = expression.values if hasattr(expression.type, "dims") else expression
    graph = FunctionGraph(outputs=[tensor], copy_inputs=False)
    return rewrite_graph(graph, include=("lower_xtensor",)).outputs[0]


def interpreted(inputs: Sequence[Any], outputs: Any, *, rewritten: bool = False) -> Any:
    """A function that will be called too seldom for compiling to pay, or by default rewriting."""
    with without_compiler():
        return pm.compile(inputs, outputs, mode=_mode("py", rewritten), on_unused_input="ignore")


def _mode(linker: Any, rewritten: bool) -> Mode:
    """Rewriting is slow, but it saves work, and the digits of log(1 + eˣ) and its like."""
    if rewritten:
        return Mode(linker, "fast_run").excluding(*_UNWANTED_REWRITES)
    return Mode(linker, "fast_compile")


def first_nan(inputs: Sequence[Any], expression: Any, values: Sequence[Any]) -> str:
    """Words for the first operation that makes a NaN out of numbers; empty if none does."""
    nodes = [node for node in io_toposort(inputs, [expression]) if isinstance(node.op, Elemwise)]
    variables = list(dict.fromkeys(v for node in nodes for v in (*node.inputs, *node.outputs)))
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            found = dict(zip(variables, interpreted(inputs, variables)(*values), strict=True))
        except Exception:  # such as a failed check of a parameter, which is then the cause
            return ""
    for node in nodes:
        made, given = np.isnan(found[node.outputs[0]]), [found[v] for v in node.inputs]
        if made.any() and not any(np.isnan(each).any() for each in given):
            arguments = (np.broadcast_to(each, made.shape)[made][0] for each in given)
            return f", from {node.op.scalar_op}({', '.join(f'{each:.3g}' for each in arguments)})"
    return ""
