"""Evaluate a PyTensor expression of one point at many points."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike, NDArray
from pytensor.compile import SharedVariable
from pytensor.compile.mode import Mode
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, io_toposort
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.subtensor import Subtensor
from scipy import sparse

from validation.backends.pymc.tape.playback import Playback
from validation.backends.pymc.tape.recording import UntraceableError
from validation.backends.pymc.tape.tracing import Tracer

_COMPILING = 20 * 10**9  # nanoseconds that generating native code is taken to cost
# NumPy gains nothing by these.
_UNWANTED_REWRITES = ("fusion", "inplace", "BlasOpt", "cxx_only", "local_pow_to_nested_squaring")


def without_compiler() -> Any:
    """A context in which PyTensor does not spend seconds on C code just to fold a constant."""
    return pytensor.config.change_flags(cxx="")


def strict_arithmetic() -> Any:
    """A context in which to compile native code that rounds alike every time.

    With Numba's fast mathematics, code from the disk cache rounds differently from fresh code, and
    a sampler turns that into other draws from the same seed.
    """
    return pytensor.config.change_flags(numba__fastmath=False)


class BatchedFunction:
    """An expression of single points, evaluated over many from a `tape` of NumPy calls.

    That is nearly as fast as native code, and is ready in milliseconds. An expression that has no
    tape, or whose tape would loop in Python for too long over ``expected_points``, is compiled
    natively for single points; or interpreted, if none are expected. A list of vectors stands for
    those vectors joined. One that is `stable` already need not be ``rewritten``.
    """

    def __init__(
        self,
        inputs: Sequence[Any],
        expression: Any,
        expected_points: int = 5000,
        *,
        rewritten: bool = True,
    ) -> None:
        self._inputs, self._expected, self._rewritten = inputs, expected_points, rewritten
        pieces = expression if isinstance(expression, list) else [expression]
        self._expression = pt.concatenate(pieces, axis=-1) if len(pieces) > 1 else pieces[0]
        self._traceable = True
        self._taped: tuple[list[Any], Playback] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A tape holds the user's data, which must not reach the disk."""
        return self.__dict__ | {"_taped": None}

    def __call__(self, *arrays: ArrayLike) -> NDArray[np.float64]:
        stacks = [np.asarray(a, dtype=v.dtype) for a, v in zip(arrays, self._inputs, strict=True)]
        with _quietly():
            with self._else_native(stacks):
                if playback := self._playback(stacks):
                    return playback(stacks)
            rows = zip(*stacks, strict=True)
            return np.array([np.array(self._native(*map(np.array, row)), float) for row in rows])

    def cost(self, *arrays: NDArray[Any], shared: NDArray[np.bool_] | None = None) -> int:
        """Rough nanoseconds per point, where long runs of them have some columns ``shared``."""
        with _quietly(), self._else_native(arrays):
            if playback := self._playback(arrays):
                return math.ceil(playback.cost if shared is None else playback.cost_in_runs(shared))
        leaves = [v.data for v in ancestors([self._expression]) if hasattr(v, "data")]
        return 50_000 + 2 * sum(getattr(each, "nbytes", 0) for each in (*leaves, *self._data()))

    @contextmanager
    def _else_native(self, stacks: Sequence[NDArray[Any]]) -> Iterator[None]:
        """A fault of the model itself is raised again by PyTensor, and then the tape is kept."""
        try:
            yield
        except UntraceableError:
            self._traceable = False
        except Exception:
            for row in zip(*stacks, strict=True):
                self._interpreted(*map(np.array, row))
            self._traceable = False

    def _playback(self, stacks: Sequence[NDArray[Any]]) -> Playback | None:
        """For the present data, and inputs of these shapes."""
        if not self._traceable:
            return None
        state = [*(np.array(stack.shape[1:]) for stack in stacks), *self._data()]
        if not (self._taped and all(map(_same, state, self._taped[0]))):
            tape = Tracer()
            inputs = [tape.input(stack[0] if len(stack) else stack.sum(0)) for stack in stacks]
            (output,) = tape.walker(self._inputs, [self._stable])(*inputs)
            self._taped = [each.copy() for each in state], Playback(inputs, output)
        playback = self._taped[1]
        return playback if playback.looping * self._expected < _COMPILING else None

    def _data(self) -> list[Any]:
        return [variable.get_value(borrow=True) for variable in self._shared]

    @cached_property
    def _shared(self) -> list[Any]:
        return [v for v in ancestors([self._expression]) if isinstance(v, SharedVariable)]

    @cached_property
    def _stable(self) -> Any:
        return stable([self._expression])[0] if self._rewritten else self._expression

    @cached_property
    def _interpreted(self) -> Any:
        return interpreted(self._inputs, self._expression)

    @cached_property
    def _native(self) -> Any:
        if not self._expected:
            return self._interpreted
        with strict_arithmetic():
            return pm.compile(self._inputs, self._expression, on_unused_input="ignore")


def stable(graphs: Sequence[Any], *, differentiable: bool = False) -> list[Any]:
    """Rewritten as PyMC does before it samples, to keep the digits of log(1 + eˣ) and its like.

    The last stage keeps more of them, but brings in operations that have no gradient. Unless
    it knows the shapes, PyTensor 2 can go round in it for ever.
    """
    stages = ("canonicalize", "stabilize", *(() if differentiable else ("ShapeOpt", "specialize")))
    graph = FunctionGraph(outputs=list(graphs), copy_inputs=False)
    with without_compiler():
        return rewrite_graph(graph, include=stages, exclude=_UNWANTED_REWRITES).outputs


def unrelated(point: Any, graph: Any, columns: NDArray[np.bool_]) -> list[Any]:
    """The parts that a graph takes from a point, and that hold none of these columns."""
    nodes = [node for node in io_toposort([point], [graph]) if point in node.inputs]
    parts = [node.outputs[0] for node in nodes if isinstance(node.op, Subtensor)]
    parts = [part for part in parts if all(hasattr(v, "data") for v in part.owner.inputs[1:])]
    tape = Tracer()
    held = tape.walker([point], parts)(tape.constant(columns))
    return [part for part, own in zip(parts, held, strict=True) if not own.known.any()]


def _same(now: Any, before: Any) -> bool:
    if sparse.issparse(now):
        return now.shape == before.shape and not (now != before).nnz
    return np.shape(now) == np.shape(before) and now.tobytes() == before.tobytes()


@contextmanager
def _quietly() -> Iterator[None]:
    """Both sides of every switch are computed, so the unused side overflows harmlessly."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def plain(expression: Any) -> Any:
    """An expression in ordinary tensor operations, if `pymc.dims` gave it named dimensions."""
    if not any(hasattr(variable.type, "dims") for variable in ancestors([expression])):
        return expression
    tensor = expression.values if hasattr(expression.type, "dims") else expression
    graph = FunctionGraph(outputs=[tensor], copy_inputs=False)
    return rewrite_graph(graph, include=("lower_xtensor",)).outputs[0]


def interpreted(inputs: Sequence[Any], outputs: Any, *, rewritten: bool = False) -> Any:
    """A function that will be called too seldom for compiling to pay, or by default rewriting."""
    mode = Mode("py", "fast_run" if rewritten else "fast_compile").excluding(*_UNWANTED_REWRITES)
    with without_compiler():
        return pm.compile(inputs, outputs, mode=mode, on_unused_input="ignore")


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
