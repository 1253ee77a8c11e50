"""Loops over arrays of known shapes, written in LLVM's intermediate language.

An operand is a literal float, a NumPy array that is known beforehand, `Slots` of working memory,
or a `Formula` of those. The code reaches known arrays through a table of pointers, so it holds
their shapes and none of their numbers.
"""

import math
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from validation.backends.pymc.machine.scalars import Formula, Operation, shape_of

Counters = dict[int, str]
"""By axis, the register that counts along it."""


@dataclass(frozen=True, eq=False)
class Slots:
    """An array's places in memory. To slice or transpose it is to do that to its `addresses`.

    Unless they are `scattered`, the addresses are a view of a range, and so follow from strides.
    """

    addresses: np.ndarray
    scattered: bool = False
    memory: str = "%work"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.addresses.shape

    def at(self, addresses: Any) -> Self:
        """Some of these slots, or all of them in another arrangement."""
        addresses = np.asarray(addresses)
        copied = addresses.size > 1 and not np.may_share_memory(addresses, self.addresses)
        return replace(self, addresses=addresses, scattered=self.scattered or copied)


class Function:
    """The body of one function. It is given `%known`, the pointers to the arrays in `known`."""

    def __init__(self) -> None:
        self.known: list[np.ndarray] = []
        self._pointers: dict[int, tuple[Any, np.ndarray, str]] = {}
        self._opening: list[str] = []
        self._lines: list[str] = []
        self._used = self._names = 0

    def source(self, signature: str, result: Any) -> str:
        """Each call has working memory of its own, since chains run on several threads."""
        status = self._emit(f"fptosi double {self._value(result, (), {}, {})} to i64")
        return "\n".join(
            [
                f"define i64 {signature} {{",
                f"%work = call noalias ptr @malloc(i64 {8 * self._used + 8})",
                "%total = alloca double",
                *self._opening,
                *self._lines,
                "call void @free(ptr %work)",
                f"ret i64 {status}",
                "}",
            ]
        )

    def allocate(self, shape: tuple[int, ...]) -> Slots:
        start, self._used = self._used, self._used + math.prod(shape)
        return Slots(np.arange(start, self._used).reshape(shape))

    def copy(self, value: Any, shape: tuple[int, ...] | None = None) -> Slots:
        self.assign(target := self.allocate(shape_of(value) if shape is None else shape), value)
        return target

    def assign(self, target: Slots, value: Any, combine: Operation | None = None) -> None:
        """target = value, or target = combine(target, value), for each element in turn.

        Where the target is broadcast against the value, combining reduces along that axis.
        """
        shape = np.broadcast_shapes(target.shape, shape_of(value))
        if 0 in shape:
            return
        # The longest axis is innermost, where vector instructions can be used.
        axes = sorted((axis for axis, n in enumerate(shape) if n > 1), key=shape.__getitem__)
        with ExitStack() as nest:
            counters = {axis: nest.enter_context(self._loop(shape[axis])) for axis in axes[:-1]}
            place, done = target, dict[int, str]()
            if axes:
                # LLVM cannot tell that these stay as they are, and would not vectorise the loop.
                for slots in _slots_in(value):
                    if _is_fixed(slots, shape, axes[-1]):
                        self._value(slots, shape, counters, done)
                if _is_fixed(target, shape, axes[-1]):
                    place = Slots(np.array(0), memory="%total")
                    self._store(place, target, shape, counters, {})
                    nest.callback(self._store, target, place, shape, dict(counters), {})
                counters[axes[-1]] = nest.enter_context(self._loop(shape[axes[-1]]))
            self._store(place, combine(place, value) if combine else value, shape, counters, done)

    @contextmanager
    def _loop(self, length: int) -> Iterator[str]:
        name = self._name()
        self._lines += [f"br label %{name}.before", f"{name}.before:", f"br label %{name}.body"]
        self._lines += [f"{name}.body:"]
        yield (counter := self._emit(f"phi i64 [0, %{name}.before], [%{name}, %{name}.next]"))
        self._lines += [f"br label %{name}.next", f"{name}.next:"]
        self._lines += [f"%{name} = add nuw nsw i64 {counter}, 1"]
        more = self._emit(f"icmp ult i64 %{name}, {length}")
        self._lines += [f"br i1 {more}, label %{name}.body, label %{name}.after", f"{name}.after:"]

    def _store(
        self, target: Slots, value: Any, shape: tuple[int, ...], at: Counters, done: dict[int, str]
    ) -> None:
        result = self._value(value, shape, at, done)
        self._lines.append(f"store double {result}, ptr {self._place(target, shape, at)}")

    def _value(self, value: Any, shape: tuple[int, ...], at: Counters, done: dict[int, str]) -> str:
        """The register that holds one element. `done` has those of this pass through the loop."""
        if type(value) is float:
            return "0x" + struct.pack(">d", value).hex()
        if id(value) not in done:
            if isinstance(value, Formula):
                operands, last = [self._value(each, shape, at, done) for each in value.operands], ""
                for line in value.lines:
                    last = self._emit(line.format(*operands, last=last))
            else:
                last = self._emit(f"load double, ptr {self._place(value, shape, at)}")
            done[id(value)] = last
        return done[id(value)]

    def _place(self, value: Any, shape: tuple[int, ...], at: Counters) -> str:
        """The pointer to one element of slots or of a known array."""
        if not isinstance(value, Slots):
            return self._element(*self._known(value, np.float64), 0, shape, at)
        if not value.scattered:
            return self._element(value.memory, value.addresses, value.addresses.flat[0], shape, at)
        entry = self._element(*self._known(value.addresses, np.int64), 0, shape, at)
        return self._offset(value.memory, self._emit(f"load i64, ptr {entry}"))

    def _element(
        self, pointer: str, layout: np.ndarray, first: int, shape: tuple[int, ...], at: Counters
    ) -> str:
        strides, index = np.broadcast_to(layout, shape).strides, str(first)
        for axis, counter in at.items():
            if stride := strides[axis] // layout.itemsize:
                step = self._emit(f"mul nsw i64 {counter}, {stride}")
                index = self._emit(f"add nsw i64 {index}, {step}")
        return self._offset(pointer, index)

    def _offset(self, pointer: str, index: str) -> str:
        return self._emit(f"getelementptr inbounds double, ptr {pointer}, i64 {index}")

    def _known(self, given: Any, dtype: type) -> tuple[str, np.ndarray]:
        """The pointer to an array, and the array as it is stored."""
        if id(given) not in self._pointers:
            array = laid_out(given, dtype)
            name = f"%known.{len(self.known)}"
            self._opening += [
                f"{name}.entry = getelementptr ptr, ptr %known, i64 {len(self.known)}",
                f"{name} = load ptr, ptr {name}.entry",
            ]
            self.known.append(array)
            self._pointers[id(given)] = given, array, name  # kept alive, so its id stays its own
        _, array, name = self._pointers[id(given)]
        return name, array

    def _emit(self, instruction: str) -> str:
        self._lines.append(f"%{(name := self._name())} = {instruction}")
        return f"%{name}"

    def _name(self) -> str:
        self._names += 1
        return f"r{self._names}"


def laid_out(array: Any, dtype: Any = None) -> np.ndarray:
    """Contiguous along its longest axis, as the loops run. The transpose of the result is too."""
    tall = np.ndim(array) > 1 and np.argmax(array.shape) == 0
    return np.require(array, dtype, ["F" if tall else "C", "ALIGNED"])


def _slots_in(value: Any) -> Iterator[Slots]:
    waiting, seen = [value], set()
    while waiting:
        if id(each := waiting.pop()) not in seen:
            seen.add(id(each))
            waiting += getattr(each, "operands", ())
            if isinstance(each, Slots):
                yield each


def _is_fixed(slots: Slots, shape: tuple[int, ...], axis: int) -> bool:
    return not np.broadcast_to(slots.addresses, shape).strides[axis]
