"""The values that a trace handles, and the steps that make them."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Shape = tuple[int, ...]


class UntraceableError(Exception):
    """The graph is random, or its shapes depend on the point."""


class InPython(partial):
    """A step that loops in Python, where native code would be far quicker."""


class InRuns(partial):
    """A step whose operands may be given once for each run of points that share them."""


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of this ``shape`` at each point, which ``function`` makes from the ``operands``.

    Attributes
    ----------
    example
        Its array at one point. An axis along which the tensor is constant may have length 1.
    columns
        As bits, the entries of the inputs that it depends on. A constant has none.
    cost
        Rough nanoseconds for each point.
    """

    number: int
    shape: Shape
    example: np.ndarray
    columns: int = 0
    function: Callable[..., np.ndarray] | None = None
    operands: tuple["Value", ...] = field(default=(), repr=False)
    cost: float = 0.0

    @property
    def known(self) -> np.ndarray:
        if self.columns:
            raise UntraceableError("a shape or a slice depends on the parameters")
        return np.broadcast_to(self.example[..., 0], self.shape)

    @property
    def literal(self) -> Any:
        """The number that every entry is at every point, or None."""
        return self.example.item() if not self.columns and self.example.size == 1 else None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def spread(self, shape: Shape) -> "Value":
        """Broadcast, which costs nothing."""
        return replace(self, shape=np.broadcast_shapes(self.shape, shape))


class Tape:
    """Makes values. A step on constants is taken at once, and none is recorded twice."""

    def __init__(self) -> None:
        self._numbers, self._columns = count(), 0
        self._made: dict[Hashable, Value] = {}
        self._first_columns: dict[int, int] = {}  # of the inputs
        self._gathers: dict[int, tuple[Value, np.ndarray]] = {}

    def input(self, example: np.ndarray) -> Value:
        first, self._columns = self._columns, self._columns + max(example.size, 1)
        bits = (1 << self._columns) - (1 << first)
        value = Value(next(self._numbers), example.shape, example[..., None], bits)
        self._first_columns[value.number] = first
        return value

    def constant(self, numbers: ArrayLike) -> Value:
        array = np.asarray(numbers)
        value = Value(next(self._numbers), array.shape, _compact(array)[..., None])
        if value.literal is None:
            return value
        key = (value.example.tobytes(), array.dtype, array.ndim)
        return replace(self._made.setdefault(key, value), shape=array.shape)

    def step(
        self,
        function: Callable[..., np.ndarray],
        *operands: Value,
        shape: Shape | None = None,
        each: float = 0.5,
        more: float = 0.0,
    ) -> Value:
        """It costs ``each`` nanoseconds for an entry of its largest array, and ``more`` besides."""
        key = (function, *(operand.number for operand in operands))
        if key not in self._made:
            examples, columns = [operand.example for operand in operands], 0
            result = function(*examples)
            for operand in operands:
                columns |= operand.columns
            sizes = [result.size, *(v.example.size for v in operands if v.columns)]
            number, cost = next(self._numbers), each * max(sizes) + more
            self._made[key] = (
                Value(number, result.shape[:-1], result, columns, function, operands, cost)
                if columns
                else self.constant(result[..., 0])
            )
        return self._made[key] if shape is None else replace(self._made[key], shape=shape)

    def whole(self, value: Value) -> Value:
        """With every axis at its full length."""
        if value.example.shape[:-1] == value.shape:
            return value
        if not value.columns:
            return Value(next(self._numbers), value.shape, value.known[..., None])
        return self.step(partial(broadcast, value.shape), value, each=0)

    def addresses(self, value: Value) -> np.ndarray:
        return np.arange(value.size).reshape(value.shape)

    def gather(self, value: Value, places: np.ndarray) -> Value:
        """The entries at these `addresses`. A gather of a gather reads from the first's source."""
        places = np.asarray(places, np.intp)
        source, before = self._gathers.get(value.number, (value, None))
        if before is None:
            before = np.arange(value.example.size).reshape(value.example.shape[:-1])
        shape, places = places.shape, _compact(np.broadcast_to(before, value.shape).flat[places])
        key = (source.number, places.shape, places.tobytes())
        if key not in self._made:
            flat, first = places.ravel(), places.flat[0] if places.size else 0
            run = np.array_equal(flat, np.arange(first, first + flat.size))
            rows = slice(first, first + flat.size) if run else flat
            result = self.step(partial(_rows, rows, places.shape), source, each=0)
            result = replace(result, cost=0 if run else flat.size / 2)
            if (offset := self._first_columns.get(source.number)) is not None:
                bits = as_bits(np.bincount(flat, minlength=1) > 0) or 1
                result = replace(result, columns=bits << offset)
            if result.columns:
                self._gathers[result.number] = source, places
            self._made[key] = result
        return replace(self._made[key], shape=shape)


def as_bits(mask: np.ndarray) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def broadcast(shape: Shape, array: np.ndarray) -> np.ndarray:
    return np.broadcast_to(array, (*shape, array.shape[-1]))


def flattened(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, array.shape[-1])


def _rows(rows: slice | np.ndarray, shape: Shape, array: np.ndarray) -> np.ndarray:
    return flattened(array)[rows].reshape(*shape, array.shape[-1])


def _compact(array: np.ndarray) -> np.ndarray:
    """With a length of 1 along each axis on which it is constant."""
    array = np.asarray(array)
    for axis in range(array.ndim if array.size else 0):
        if (array == (first := array.take([0], axis))).all():
            array = first
    return array
