"""From a PyTensor graph to loops, for the present values of its data.

Whatever does not depend on the point is computed now, by PyTensor. An operation that only moves
entries about is also left to PyTensor, which performs it on their addresses. So only arithmetic
needs a loop, and a chain of it shares one.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pytensor.compile.ops import DeepCopyOp
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.fg import FunctionGraph
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar.basic import ScalarOp, Second
from pytensor.tensor import basic, subtensor
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from validation.backends.pymc.machine import scalars
from validation.backends.pymc.machine.loops import Function, Slots, laid_out
from validation.backends.pymc.machine.rewrites import performed
from validation.backends.pymc.machine.scalars import Formula, UnsupportedError, shape_of

_THIN = 16  # BLAS is much faster at a product of matrices whose every side is longer
_MOVES = (
    *(DimShuffle, Reshape, SpecifyShape, basic.Split, basic.ExtractDiag),
    *(subtensor.Subtensor, subtensor.AdvancedSubtensor),
)
_SAME = (DeepCopyOp, basic.ScalarFromTensor, basic.TensorFromScalar)


def evaluated(
    nodes: Sequence[Apply], outputs: Sequence[Any], values: dict[Any, Any], rule: Any = None
) -> list[Any]:
    """The outputs, given some `values`. A node with an input that is no number goes to `rule`."""

    def value(variable: Any) -> Any:
        if variable not in values:
            known = variable.data if isinstance(variable, Constant) else variable.get_value(True)
            if isinstance(known, np.random.Generator):
                raise UnsupportedError("the density is random")
            values[variable] = laid_out(known) if isinstance(known, np.ndarray) else known
        return values[variable]

    for node in nodes:
        inputs = [value(each) for each in node.inputs]
        results = (rule if any(map(_varies, inputs)) else performed)(node, inputs)
        values.update(zip(node.outputs, results, strict=True))
    return [value(output) for output in outputs]


def _varies(value: Any) -> bool:
    return isinstance(value, Slots | Formula)


class Lowering:
    """The rule that adds a node's loops to a function, and gives its outputs."""

    def __init__(self, graph: FunctionGraph, function: Function) -> None:
        self._clients, self._function = graph.clients, function

    def __call__(self, node: Apply, inputs: list[Any]) -> list[Any]:
        op = node.op
        if isinstance(op, Shape | Shape_i):
            return performed(node, [np.broadcast_to(0.0, inputs[0].shape)])
        # PyTensor 3 has dropped the two operations whose names end in 1.
        if isinstance(op, _MOVES) or type(op).__name__ == "AdvancedSubtensor1":
            return self._moved(node, self._stored(inputs[0]), inputs[1:])
        if type(op).__name__ == "AdvancedIncSubtensor1":
            return [self._updated(node, *inputs)]
        rules: dict[Any, Callable[..., Any]] = {
            (Elemwise, ScalarOp): self._elementwise,
            CAReduce: self._reduced,
            Dot: self._product,
            (subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor): self._updated,
            (basic.Join, basic.MakeVector): self._joined,
            basic.Alloc: lambda _, value, *shape: self._spread(value, _numbers(shape)),
            CumOp: self._accumulated,
            CheckAndRaise: self._asserted,
            _SAME: lambda _, value: self._stored(value),
        }
        for kinds, rule in rules.items():
            if isinstance(op, kinds):
                return [rule(node, *inputs)]
        raise UnsupportedError(str(op))

    def _stored(self, value: Any) -> Slots:
        return value if isinstance(value, Slots) else self._function.copy(value)

    def _spread(self, value: Any, shape: Sequence[int]) -> Any:
        if not _varies(value):
            return np.broadcast_to(value, shape)
        slots = self._stored(value)
        return slots.at(np.broadcast_to(slots.addresses, shape))

    def _moved(self, node: Apply, slots: Slots, places: Sequence[Any]) -> list[Slots]:
        return [slots.at(each) for each in performed(node, [slots.addresses, *_numbers(places)])]

    def _elementwise(self, node: Apply, *inputs: Any) -> Any:
        scalar_op, (output,) = getattr(node.op, "scalar_op", node.op), node.outputs
        shape = np.broadcast_shapes(*map(shape_of, inputs))
        if isinstance(scalar_op, Second):
            return self._spread(inputs[1], shape)
        operands = [
            # A literal lets LLVM turn x**2 into x·x.
            float(np.ravel(value)[0])
            if isinstance(variable, Constant) and np.size(value) == 1
            else _unrepeated(value)
            for variable, value in zip(node.inputs, inputs, strict=True)
        ]
        size = math.prod(np.broadcast_shapes(*map(shape_of, operands)))
        for i, operand in enumerate(operands):
            if isinstance(operand, Formula) and math.prod(operand.shape) < size:
                operands[i] = self._stored(operand)  # or it would be computed again for each entry
        formula = scalars.operation(scalar_op, output.dtype)(*operands)
        if len(self._clients[output]) == 1 and shape_of(formula) == shape:
            return formula
        return self._spread(self._function.copy(formula), shape)

    def _reduced(self, node: Apply, value: Any) -> Slots:
        op, shape, dtype = node.op, value.shape, node.outputs[0].dtype
        axes = range(len(shape)) if op.axis is None else [axis % len(shape) for axis in op.axis]
        combine = scalars.operation(op.scalar_op, dtype)
        if type(op.scalar_op).__name__ == "Add":
            combine = scalars.add_in_any_order
        elif dtype == "bool":
            value = scalars.unequal(value, 0.0)
        kept = tuple(1 if axis in axes else n for axis, n in enumerate(shape))
        total = self._function.copy(float(np.array(op.scalar_op.identity).astype(dtype)), kept)
        self._function.assign(total, value, combine)
        return total.at(total.addresses.squeeze(tuple(axes)))

    def _product(self, _: Apply, left: Any, right: Any) -> Slots:
        """Σₖ left[i, k] · right[k, j], in a loop over (i, k, j). A vector has no i, or no j."""
        rows, columns = left.shape[:-1], right.shape[1:]
        if left.shape[-1] != right.shape[0]:
            raise ValueError(f"shapes {left.shape} and {right.shape} are not aligned")
        if min(math.prod(rows), right.shape[0], math.prod(columns)) > _THIN:
            raise UnsupportedError("a product of large matrices")
        right = self._stored(right) if _varies(right) else right
        if not _varies(left):
            left = left.reshape(left.shape + (1,) * len(columns))
        else:
            left = self._stored(left)
            left = left.at(left.addresses[..., None]) if columns else left
        total = self._function.copy(0.0, (*rows, 1, *columns))
        self._function.assign(total, scalars.multiply(left, right), scalars.add_in_any_order)
        return total.at(total.addresses.reshape(rows + columns))

    def _updated(self, node: Apply, array: Any, change: Any, *places: Any) -> Slots:
        """The entries to change are those that the matching indexing would read."""
        op, (whole, _, *indices) = node.op, node.inputs
        if getattr(op, "ignore_duplicates", False):
            raise UnsupportedError(str(op))
        reader = getattr(subtensor, type(op).__name__.replace("Inc", ""))
        reader = reader(op.idx_list) if "idx_list" in (reader.__props__ or ()) else reader()
        result = self._function.copy(array)
        (target,) = self._moved(reader.make_node(whole, *indices), result, places)
        self._function.assign(target, change, None if op.set_instead_of_inc else scalars.add)
        return result

    def _joined(self, node: Apply, *pieces: Any) -> Slots:
        if isinstance(node.op, basic.MakeVector):
            axis, shapes = 0, [(1,)] * len(pieces)
        else:
            axis, *rest = (node.op.axis, *pieces) if hasattr(node.op, "axis") else pieces
            axis, pieces, shapes = int(axis), tuple(rest), [each.shape for each in rest]
        shape = np.concatenate([np.empty(each, bool) for each in shapes], axis).shape
        result, ends = self._function.allocate(shape), np.cumsum([each[axis] for each in shapes])
        for piece, part in zip(pieces, np.split(result.addresses, ends[:-1], axis), strict=True):
            self._function.assign(result.at(part), piece)
        return result

    def _accumulated(self, node: Apply, value: Any) -> Slots:
        result, axis = self._function.copy(value), node.op.axis
        result = result.at(result.addresses.ravel()) if axis is None else result
        along = np.moveaxis(result.addresses, axis or 0, 0)
        combine = {"add": scalars.add, "mul": scalars.multiply}[node.op.mode]
        self._function.assign(result.at(along[1:]), result.at(along[:-1]), combine)
        return result

    def _asserted(self, node: Apply, value: Any, *conditions: Any) -> Slots:
        """A failure gives NaN, which a sampler takes as it would the exception."""
        shape = shape_of(value)
        if any(map(_varies, conditions)) and not node.outputs[0].dtype.startswith("float"):
            raise UnsupportedError(str(node.op))
        if not any(map(_varies, conditions)) and all(conditions):
            return self._stored(value)
        for condition in conditions:
            value = scalars.where(condition, value, math.nan)
        return self._function.copy(value, shape)


def _unrepeated(value: Any) -> Any:
    """Without its copies of one number, so that a noise sd that all rows share is logged once."""
    if isinstance(value, Slots):
        kept = [slice(None if stride else 1) for stride in value.addresses.strides]
        return value.at(value.addresses[(*kept, ...)])
    if isinstance(value, Formula):
        return value
    first = (known := np.asarray(value)).ravel()[:1]
    return first.reshape(()) if known.size > 1 and (known == first).all() else known


def _numbers(values: Sequence[Any]) -> Any:
    if any(map(_varies, values)):
        raise UnsupportedError("an index or a shape depends on the parameters")
    return values
