"""Walk a graph with an example point, and record each operation by its rule."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.traversal import io_toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar.basic import ScalarOp
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, Elemwise

from validation.backends.pymc.tape import algebra, indexing
from validation.backends.pymc.tape.arithmetic import Arithmetic
from validation.backends.pymc.tape.indexing import known
from validation.backends.pymc.tape.playback import Playback
from validation.backends.pymc.tape.recording import InPython, UntraceableError, Value
from validation.backends.pymc.tape.scans import unrolled

_PERFORMING = 20_000  # nanoseconds that PyTensor's own code for an operation is taken to cost
_MOVES = {"Reshape", "SpecifyShape", "Split", "ExtractDiag", "Repeat", "JoinDims", "SplitDims"}
_READS = {"Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1"}
_UPDATES = {"IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1"}
_SAME = {"ViewOp", "DeepCopyOp", "ScalarFromTensor", "TensorFromScalar", "CpuContiguous"}


class Tracer(Arithmetic):
    """A rule gives None if it does not apply. PyTensor then performs the node, point by point."""

    def walker(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., list[Any]]:
        """A graph as a function of values. Whatever is no tensor passes as it is."""
        nodes, leaves = io_toposort(inputs, outputs), dict[Any, Any]()

        def walk(*given: Any) -> list[Any]:
            values = dict(zip(inputs, given, strict=True))

            def value(variable: Any) -> Any:
                if variable in values:
                    return values[variable]
                if variable not in leaves:
                    fixed = isinstance(variable, Constant)
                    leaves[variable] = self._wrapped(
                        variable.data if fixed else variable.get_value()
                    )
                return leaves[variable]

            for node in nodes:
                results = self._results(node, [value(each) for each in node.inputs])
                values.update(zip(node.outputs, results, strict=True))
            return [value(each) for each in outputs]

        return walk

    def _wrapped(self, thing: Any) -> Any:
        if isinstance(thing, np.random.Generator):
            raise UntraceableError("the graph is random")
        numeric = isinstance(thing, np.ndarray | np.generic | int | float)
        return self.constant(thing) if numeric else thing

    def _results(self, node: Apply, inputs: list[Any]) -> list[Any]:
        op, batched = node.op, False
        if isinstance(op, Blockwise):
            op, batched = op.core_op, op.batch_ndim(node) > 0
        ours = type(op).__module__.startswith("pytensor.")
        kinds = {kind.__name__ for kind in type(op).__mro__} if ours else set()
        if kinds & _MOVES or (batched and kinds & _READS):
            if not any(getattr(each, "columns", 0) for each in inputs[1:]):
                given = [self.addresses(inputs[0]), *map(known, inputs[1:])]
                return [self.gather(inputs[0], each) for each in _performed(node, given)]
        elif (result := self._of_matrices(op, kinds, *inputs)) is not None:
            return [result]
        elif batched:
            return self._stacked(node, inputs)
        elif isinstance(op, OpFromGraph):
            return self.walker(op.inner_inputs, op.inner_outputs)(*inputs)
        elif isinstance(op, Scan):
            return unrolled(self, op, self.walker(op.inner_inputs, op.inner_outputs), inputs)
        elif len(node.outputs) == 1 and (result := self._single(op, kinds, node, *inputs)):
            return [result]
        return self._point_by_point(node, inputs)

    def _of_matrices(self, op: Any, kinds: set[str], *inputs: Any) -> Value | None:
        if not all(isinstance(each, Value) for each in inputs):
            return None
        if "Dot" in kinds:
            return algebra.product(self, *inputs)
        if "Cholesky" in kinds:
            return algebra.cholesky(self, op, *inputs)
        return algebra.solved(self, op, *inputs) if "SolveTriangular" in kinds else None

    def _single(self, op: Any, kinds: set[str], node: Apply, *inputs: Any) -> Value | None:
        dtype = getattr(node.outputs[0].type, "dtype", "")
        if not inputs or not isinstance(first := inputs[0], Value):
            return None
        if isinstance(op, Elemwise | ScalarOp):
            return self.elementwise(getattr(op, "scalar_op", op), dtype, *inputs)
        if isinstance(op, CAReduce):
            return algebra.reduced(self, op, dtype, first)
        if isinstance(op, CheckAndRaise):
            return self._checked(op, *inputs)
        if kinds & _SAME:
            return first
        if kinds & _READS:
            return indexing.read(self, op, *inputs)
        if kinds & _UPDATES:
            return indexing.updated(self, op, *inputs)
        if kinds & {"Shape", "Shape_i"}:
            return self.constant(np.array(first.shape, dtype)[getattr(op, "i", ...)])
        match type(op).__name__ if kinds else "":
            case "DimShuffle":
                return indexing.shuffled(self, op, first)
            case "Alloc":
                shape = tuple(int(each.known) for each in inputs[1:])
                return self.gather(first, np.broadcast_to(self.addresses(first), shape))
            case "AllocEmpty":
                return self.constant(np.zeros([int(each.known) for each in inputs], dtype))
            case "MakeVector":
                return indexing.stacked(self, dtype, inputs)
            case "Join" if hasattr(op, "axis"):
                return indexing.joined(self, op.axis, dtype, inputs)
            case "Join":
                return indexing.joined(self, int(first.known), dtype, inputs[1:])
            case "CumOp":
                return algebra.accumulated(self, op, first)
            case "Softmax" | "LogSoftmax":
                return algebra.normalised(self, op, first)
        return None

    def _stacked(self, node: Apply, inputs: list[Value]) -> list[Value]:
        """An operation on stacks has a tape of its own, to which each layer is one more point."""
        depth, tape = node.op.batch_ndim(node), Tracer()
        stack = np.broadcast_shapes(*(each.shape[:depth] for each in inputs))
        moving = [each for each in inputs if each.columns or math.prod(each.shape[:depth]) > 1]
        layers = [self.whole(each.spread(stack + each.shape[depth:])) for each in moving]
        first = [np.asarray(self.whole(each).example[(0,) * depth][..., 0]) for each in inputs]
        own = [
            (tape.input if each in moving else tape.constant)(layer)
            for each, layer in zip(inputs, first, strict=True)
        ]
        types = [pt.tensor(dtype=v.dtype, shape=v.type.shape[depth:]) for v in node.inputs]
        outputs = tape.walker(types, node.op.core_op.make_node(*types).outputs)(*own)

        def played(playback: Playback, output: Value) -> Value:
            if not moving:
                return self.constant(np.broadcast_to(output.known, stack + output.shape))

            def function(*arrays: np.ndarray) -> np.ndarray:
                points = max(array.shape[-1] for array in arrays)
                full = (np.broadcast_to(a, (*a.shape[:-1], points)) for a in arrays)
                rows = [np.moveaxis(a, -1, 0).reshape(-1, *a.shape[depth:-1]) for a in full]
                found = playback(rows).astype(output.example.dtype)
                return np.moveaxis(found.reshape(points, *stack, *output.shape), 0, -1)

            step = InPython(function) if playback.looping else function
            return self.step(step, *layers, each=4, more=math.prod(stack) * playback.cost)

        return [played(Playback([v for v in own if v.columns], each), each) for each in outputs]

    def _checked(self, op: CheckAndRaise, value: Value, *conditions: Value) -> Value:
        """As in PyMC's own compiling, a parameter that fails its check gives a density of zero."""
        truths = (self.cast(each, "bool") for each in conditions)
        passed = reduce(partial(self.apply, operator.and_), truths)
        if passed.literal:
            return value
        if isinstance(op, CheckParameterValue) and op.can_be_replaced_by_ninf:
            passed = self.gather(passed, np.zeros((1,) * len(value.shape)))
            value = value if value.example.dtype.kind == "f" else self.cast(value, "float64")
            return self.switch(passed, value, self.like(value, -np.inf))

        def asserted(array: np.ndarray, truth: np.ndarray) -> np.ndarray:
            if not truth.all():
                raise op.exc_type(op.msg)
            return np.broadcast_to(array, (*array.shape[:-1], max(array.shape[-1], truth.size)))

        return self.step(asserted, value, passed, shape=value.shape, each=0)

    def _point_by_point(self, node: Apply, inputs: list[Any]) -> list[Any]:
        moving = [i for i, each in enumerate(inputs) if getattr(each, "columns", 0)]
        fixed = [None if i in moving else known(each) for i, each in enumerate(inputs)]
        node.op.prepare_node(node, None, None, "py")
        if not moving:
            return [self._wrapped(each) for each in _performed(node, fixed)]

        def performed(*arrays: np.ndarray) -> np.ndarray:
            """Each point's outputs, as one object."""
            results, given = np.empty(arrays[0].shape[-1], object), list(fixed)
            for point in range(len(results)):
                for i, array in zip(moving, arrays, strict=True):
                    given[i] = np.array(array[..., point])
                results[point] = _performed(node, given)
            return results

        def output(i: int, shape: tuple[int, ...], results: np.ndarray) -> np.ndarray:
            if any(np.shape(each[i]) != shape for each in results):
                raise UntraceableError(f"the shape of {node.op} depends on the parameters")
            return np.stack([each[i] for each in results], -1, dtype=node.outputs[i].dtype)

        given = [self.whole(inputs[i]) for i in moving]
        every = self.step(InPython(performed), *given, each=20, more=_PERFORMING)
        if not all(isinstance(each, np.ndarray | np.generic) for each in every.example[0]):
            raise UntraceableError(f"{node.op} gives no array")
        shapes = map(np.shape, every.example[0])
        return [
            self.step(partial(output, i, shape), every, each=4) for i, shape in enumerate(shapes)
        ]


def _performed(node: Apply, inputs: list[Any]) -> list[Any]:
    outputs: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, outputs)
    return [output for (output,) in outputs]
