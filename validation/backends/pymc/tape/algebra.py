"""Sums, products and factors of arrays."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import lapack

from validation.backends.pymc.tape.arithmetic import Arithmetic
from validation.backends.pymc.tape.recording import InRuns, Value

_BLOCK = 128
_SMALL = 8  # rows, up to which a loop over them beats a loop over the points
_LAPACK = 3000  # nanoseconds that a call costs in Python
_REDUCTIONS: dict[str, Any] = {
    "Add": np.add,
    "Mul": np.multiply,
    "AND": np.logical_and,
    "OR": np.logical_or,
    **dict.fromkeys(("Maximum", "ScalarMaximum"), np.maximum),
    **dict.fromkeys(("Minimum", "ScalarMinimum"), np.minimum),
}


def _axes(axis: Any, x: Value) -> tuple[int, ...]:
    count = len(x.shape)
    return tuple(range(count) if axis is None else (int(a) % count for a in np.ravel(axis)))


def reduced(tape: Arithmetic, op: Any, dtype: str, x: Value) -> Value | None:
    function, axes = _REDUCTIONS.get(type(op.scalar_op).__name__), _axes(op.axis, x)
    if function is None:
        return None
    x = tape.whole(tape.cast(x, dtype))
    if all(x.shape[axis] == 1 for axis in axes):
        return tape.gather(x, tape.addresses(x).squeeze(axes))
    if function is np.add and len(axes) == len(x.shape):
        return tape.step(_total, x)
    return tape.step(lambda array: function.reduce(array, axes, dtype), x)


def _total(array: np.ndarray) -> np.ndarray:
    """In blocks, since NumPy adds pairwise only along the last axis, and rounding would grow."""
    rows, dtype = array.reshape(-1, array.shape[-1]), array.dtype
    while len(rows) > 2 * _BLOCK and rows.shape[1] > 1:
        cut = len(rows) // _BLOCK * _BLOCK
        blocks = rows[:cut].reshape(_BLOCK, -1, rows.shape[1]).sum(axis=0, dtype=dtype)
        rows = np.concatenate([blocks, rows[cut:]])
    return rows.sum(axis=0, dtype=dtype)


def accumulated(tape: Arithmetic, op: Any, x: Value) -> Value:
    if op.axis is None:
        x = tape.gather(x, np.arange(x.size))
    function, (axis,) = {"add": np.add, "mul": np.multiply}[op.mode], _axes(op.axis, x)
    return tape.step(lambda a: function.accumulate(a, axis, a.dtype), tape.whole(x), each=2)


def normalised(tape: Arithmetic, op: Any, x: Value) -> Value:
    function = special.softmax if type(op).__name__ == "Softmax" else special.log_softmax
    return tape.step(partial(function, axis=_axes(op.axis, x)), tape.whole(x), each=8)


def product(tape: Arithmetic, left: Value, right: Value) -> Value:
    """As `numpy.matmul`."""
    if len(left.shape) == 1 or len(right.shape) == 1:
        rows, columns = left.shape[:-1], right.shape[1:]
        left = tape.gather(left, tape.addresses(left).reshape(math.prod(rows), left.shape[-1]))
        right = tape.gather(right, tape.addresses(right).reshape(-1, math.prod(columns)))
        result = product(tape, left, right)
        return tape.gather(result, tape.addresses(result).reshape(rows + columns))
    (m, k), n = left.shape[-2:], right.shape[-1]
    if k != right.shape[-2]:
        raise ValueError(f"shapes {left.shape} and {right.shape} are not aligned")
    work = math.prod(np.broadcast_shapes(left.shape[:-2], right.shape[:-2])) * m * k * n
    operands = tape.whole(left), tape.whole(right)
    if not left.columns or not right.columns:
        return tape.step(_fixed_right if left.columns else _fixed_left, *operands, more=work / 12)
    if n == 1 and len(left.shape) == len(right.shape) == 2:
        return tape.step(InRuns(_times_vector), *operands, more=work / 2)
    if min(m, k, n) <= 2 or work <= _SMALL**3:
        return tape.step(partial(np.einsum, "...ikp,...kjp->...ijp"), *operands, more=work / 2)
    return tape.step(partial(_by_matrix, np.matmul), *operands, each=4, more=work / 10)


def _fixed_left(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    result = left[..., 0] @ right.reshape(*right.shape[:-2], -1)
    return result.reshape(*result.shape[:-1], *right.shape[-2:])


def _fixed_right(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return _fixed_left(right.swapaxes(-2, -3), left.swapaxes(-2, -3)).swapaxes(-2, -3)


def _times_vector(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    runs, points = matrix.shape[-1], vector.shape[-1]
    if runs == points:
        return np.einsum("ikp,kjp->ijp", matrix, vector)
    each = vector.reshape(len(vector), runs, -1).swapaxes(0, 1)
    found = np.ascontiguousarray(np.moveaxis(matrix, -1, 0)) @ each
    return found.swapaxes(0, 1).reshape(len(matrix), 1, points)


def _by_matrix(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """For a function of stacks of matrices, which wants each of them in one piece."""
    stacks = (np.ascontiguousarray(np.moveaxis(array, -1, -3)) for array in arrays)
    return np.moveaxis(function(*stacks), -3, -1)


def cholesky(tape: Arithmetic, op: Any, x: Value) -> Value:
    """NaN where the matrix is not positive definite."""

    def factors(stack: np.ndarray) -> np.ndarray:
        try:
            return np.linalg.cholesky(stack, upper=not op.lower)
        except np.linalg.LinAlgError:
            return np.array([*map(factors, stack)]) if stack.ndim > 2 else np.nan * stack

    work = x.size * x.shape[-1] / 12
    return tape.step(partial(_by_matrix, factors), tape.whole(x), each=5, more=work)


def solved(tape: Arithmetic, op: Any, matrix: Value, b: Value) -> Value:
    """A triangular system."""
    vector = op.b_ndim == 1
    b = tape.gather(b, tape.addresses(b)[..., None]) if vector else b
    (n, count), unit = b.shape[-2:], op.unit_diagonal
    by_rows = n <= _SMALL or count <= 2 or len(b.shape) > 2

    def by_row(a: np.ndarray, given: np.ndarray) -> np.ndarray:
        shape = np.broadcast_shapes(a[..., :1, :].shape, given.shape)
        x = np.empty(shape, np.result_type(a, given, np.float32))
        for i in range(n) if op.lower else reversed(range(n)):
            done = slice(i) if op.lower else slice(i + 1, n)
            rest = np.einsum("...kp,...kjp->...jp", a[..., i, done, :], x[..., done, :, :])
            x[..., i, :, :] = (given[..., i, :, :] - rest) / (1 if unit else a[..., i, [i], :])
        return x

    def by_point(*stacks: np.ndarray) -> np.ndarray:
        points = max(map(len, stacks))
        pairs = zip(*(np.broadcast_to(s, (points, *s.shape[1:])) for s in stacks), strict=True)
        found = (lapack.dtrtrs(a.T, given, not op.lower, 1, unit) for a, given in pairs)
        return np.array([np.nan * x if failed else x for x, failed in found])

    function = by_row if by_rows else partial(_by_matrix, by_point)
    more = b.size * n / 4 + (100 * n if by_rows else _LAPACK)
    x = tape.step(function, tape.whole(matrix), tape.whole(b), each=2, more=more)
    return tape.gather(x, tape.addresses(x)[..., 0]) if vector else x
