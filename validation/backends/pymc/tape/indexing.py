"""Operations that move entries about. Where to is found by doing the same to their addresses."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from pytensor.tensor.subtensor import indices_from_subtensor
from scipy import sparse

from validation.backends.pymc.tape.arithmetic import Arithmetic
from validation.backends.pymc.tape.recording import Tape, UntraceableError, Value, flattened


def known(value: Any) -> Any:
    return value.known if isinstance(value, Value) else value


def shuffled(tape: Tape, op: Any, x: Value) -> Value:
    shape = tuple(1 if axis == "x" else x.shape[axis] for axis in op.new_order)
    order = [*(axis for axis in op.new_order if axis != "x"), *op.drop, len(x.shape)]
    lengths = [1 if axis == "x" else x.example.shape[axis] for axis in op.new_order]
    if sorted(order[: -1 - len(op.drop)]) == order[: -1 - len(op.drop)]:
        return tape.gather(x, tape.addresses(x).reshape(shape))
    function = lambda a: a.transpose(order).reshape(*lengths, a.shape[-1])  # noqa: E731
    return tape.step(function, x, shape=shape, each=0)


def read(tape: Tape, op: Any, x: Value, *indices: Any) -> Value:
    places = _places(tape, op, x, indices)
    if not isinstance(places, Value):
        return tape.gather(x, places)
    return tape.step(_taken, tape.whole(x), places, each=2)


def updated(tape: Arithmetic, op: Any, x: Value, change: Value, *indices: Any) -> Value:
    places = _places(tape, op, x, indices)
    x, change = tape.whole(x), tape.cast(change, x.example.dtype.name)
    change = tape.gather(change, np.broadcast_to(tape.addresses(change), places.shape))
    change = tape.whole(change)
    if isinstance(places, Value):
        if getattr(op, "ignore_duplicates", False) and not op.set_instead_of_inc:
            raise UntraceableError(str(op))
        return tape.step(partial(_scattered, op.set_instead_of_inc), x, change, places, each=8)
    places = places.ravel()
    repeats = np.bincount(places, minlength=1).max() > 1
    if op.set_instead_of_inc or not repeats or getattr(op, "ignore_duplicates", False):
        return tape.step(partial(_written, op.set_instead_of_inc, places), x, change, each=1)
    entries = np.ones(len(places), x.example.dtype), (places, np.arange(len(places)))
    adding = sparse.csr_array(entries, (x.size, len(places)))

    def added(array: np.ndarray, terms: np.ndarray) -> np.ndarray:
        return array + (adding @ flattened(terms)).reshape(*array.shape[:-1], terms.shape[-1])

    return tape.step(added, x, change, each=1, more=len(places) / 2)


def joined(tape: Arithmetic, axis: int, dtype: str, pieces: Sequence[Value]) -> Value:
    def join(*arrays: np.ndarray) -> np.ndarray:
        points = max(array.shape[-1] for array in arrays)
        arrays = tuple(a if a.shape[-1] == points else a.repeat(points, axis=-1) for a in arrays)
        return np.concatenate(arrays, axis % (arrays[0].ndim - 1), dtype=dtype)

    return tape.step(join, *map(tape.whole, pieces))


def stacked(tape: Arithmetic, dtype: str, rows: Sequence[Value]) -> Value:
    return joined(tape, 0, dtype, [tape.gather(row, tape.addresses(row)[None]) for row in rows])


def _places(tape: Tape, op: Any, x: Value, indices: Sequence[Any]) -> np.ndarray | Value:
    """The addresses that an index picks: a `Value` if they differ between points."""
    addresses = tape.addresses(x)
    if getattr(op, "idx_list", None) is not None:
        indices = indices_from_subtensor(list(indices), op.idx_list)
    index = [
        slice(*map(known, (each.start, each.stop, each.step))) if isinstance(each, slice) else each
        for each in indices
    ]
    arrays = [each for each in index if isinstance(each, Value)]
    if not any(each.columns for each in arrays):
        return np.asarray(addresses[tuple(map(known, index))])
    if any(each.example.dtype == bool for each in arrays):
        raise UntraceableError("a mask depends on the parameters")

    def picked(*given: np.ndarray) -> np.ndarray:
        rest = iter(given)
        return addresses[tuple(next(rest) if isinstance(each, Value) else each for each in index)]

    # NumPy's rules say where the axis of the points goes. It is the one that grows with them.
    arrays = [tape.whole(each) for each in arrays]
    one, two = (picked(*(each.example.repeat(n, -1) for each in arrays)).shape for n in (1, 2))
    axis = int(np.argmax(np.not_equal(one, two)))
    return tape.step(lambda *given: np.moveaxis(picked(*given), axis, -1), *arrays, each=4)


def _taken(array: np.ndarray, places: np.ndarray) -> np.ndarray:
    return flattened(array)[places, np.arange(array.shape[-1])]


def _copied(array: np.ndarray, points: int) -> np.ndarray:
    copy = np.empty((*array.shape[:-1], points), array.dtype)
    copy[...] = array
    return copy


def _written(replacing: bool, rows: np.ndarray, array: np.ndarray, new: np.ndarray) -> np.ndarray:
    result = _copied(array, max(array.shape[-1], new.shape[-1]))
    flat = flattened(result)
    flat[rows] = flattened(new) if replacing else flat[rows] + flattened(new)
    return result


def _scattered(replacing: bool, array: np.ndarray, new: np.ndarray, at: np.ndarray) -> np.ndarray:
    result = _copied(array, at.shape[-1])
    index = at, np.arange(at.shape[-1])
    if replacing:
        flattened(result)[index] = new
    else:
        np.add.at(flattened(result), index, new)
    return result
