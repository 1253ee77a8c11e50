"""Elementwise operations, with the simplifications that an unrewritten gradient needs."""

import math
from collections.abc import Callable
from functools import cache, partial, reduce
from importlib import import_module
from typing import Any

import numpy as np

from validation.backends.pymc.tape.recording import InPython, Tape, Value

_SLOW = {np.exp: 5, np.log: 5, np.sqrt: 2, np.divide: 1, np.log1p: 12, np.expm1: 12, np.power: 20}
_SPECIAL, _IN_PYTHON = 20, 2000  # nanoseconds for an entry


class Arithmetic(Tape):
    def __init__(self) -> None:
        super().__init__()
        # By number, the values that are zero unless a condition is true, or false, and otherwise
        # some other value.
        self._masked: dict[int, tuple[Value, bool, Value]] = {}

    def elementwise(self, scalar_op: Any, dtype: str, *operands: Value) -> Value:
        kind = type(scalar_op).__name__ if scalar_op.__module__.startswith("pytensor.") else ""
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        if dtype != "bool" or kind == "Cast":
            first = int(kind in ("Switch", "Second"))
            operands = (*operands[:first], *(self.cast(each, dtype) for each in operands[first:]))
        if rule := _RULES.get(kind):
            result = rule(self, *operands)
        elif function := _numpy_function(scalar_op, len(operands)):
            result = self.apply(function, *operands)
        else:
            looped = InPython(np.vectorize(scalar_op.impl, [dtype]))
            result = self.step(looped, *operands, each=_IN_PYTHON)
        return self.cast(result, dtype).spread(shape)

    def apply(self, function: Callable[..., Any], *operands: Value) -> Value:
        plain = getattr(np, getattr(function, "__name__", ""), None) is function
        each = _SLOW.get(function, 0.5 if plain else _SPECIAL)  # type: ignore[call-overload]
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        return self.step(function, *operands, shape=shape, each=each)

    def cast(self, value: Value, dtype: str) -> Value:
        if value.example.dtype == dtype:
            return value
        return self.step(_caster(dtype), value, shape=value.shape)

    def like(self, value: Value, number: float) -> Value:
        return self.constant(np.full((1,) * len(value.shape), number, value.example.dtype))

    def folded(self, function: Any, neutral: float, *operands: Value) -> Value:
        """Constants first and then the smallest, so that few steps are on long arrays."""
        kept = [each for each in operands if each.literal != neutral] or [operands[0]]
        kept.sort(key=lambda each: (bool(each.columns), each.example.size, each.number))
        return reduce(partial(self.apply, function), kept)

    def product(self, *factors: Value) -> Value:
        if any(each.literal == -1 for each in factors) and len(factors) > 1:
            rest = list(factors)
            rest.remove(next(each for each in factors if each.literal == -1))
            return self.negative(self.product(*rest))
        return self._sunk(partial(self.folded, np.multiply, 1), *factors, among=len(factors))

    def quotient(self, above: Value, below: Value) -> Value:
        if below.literal == 1:
            return above
        return self._sunk(partial(self.apply, np.divide), above, below)

    def negative(self, x: Value) -> Value:
        if x.function is np.negative:
            return x.operands[0].spread(x.shape)
        return self._sunk(partial(self.apply, np.negative), x)

    def _sunk(self, operation: Callable[..., Value], *operands: Value, among: int = 1) -> Value:
        """A factor that is masked to zero masks the result, even where another is not finite.

        The gradient of a switch masks the branch that was not taken, in which anything may be NaN.
        """
        for i, operand in enumerate(operands[:among]):
            if mask := self._masked.get(operand.number):
                condition, sense, inner = mask
                rest = (*operands[:i], inner.spread(operand.shape), *operands[i + 1 :])
                result = self._sunk(operation, *rest, among=among)
                branches = result, self.like(result, 0)
                return self.switch(condition, *(branches if sense else branches[::-1]))
        return operation(*operands)

    def switch(self, condition: Value, yes: Value, no: Value) -> Value:
        shape = np.broadcast_shapes(condition.shape, yes.shape, no.shape)
        if condition.literal is not None:
            return (yes if condition.literal else no).spread(shape)
        result = self.step(_where, condition, yes, no, shape=shape, each=1)
        if result.columns and 0 in (yes.literal, no.literal):
            sense = no.literal == 0
            self._masked[result.number] = condition, sense, yes if sense else no
        return result

    def power(self, x: Value, exponent: Value) -> Value:
        if exponent.literal in (1, 2, 3):
            return self.folded(np.multiply, 1, *[x] * int(exponent.literal))
        if exponent.literal == 0.5:
            return self.apply(np.sqrt, x)
        if exponent.literal in (-0.5, -1, -2, -3) and x.example.dtype.kind == "f":
            return self.apply(np.reciprocal, self.power(x, self.negative(exponent)))
        return self.apply(np.power, x, exponent)

    def log(self, x: Value) -> Value:
        return x.operands[0].spread(x.shape) if x.function is np.exp else self.apply(np.log, x)

    def softplus(self, x: Value) -> Value:
        """In steps, so that the costly ones are shared with the softplus of −x."""
        size = self.apply(np.abs, x.operands[0] if x.function is np.negative else x)
        rest = self.apply(np.log1p, self.apply(np.exp, self.apply(np.negative, size)))
        return self.apply(np.add, self.apply(np.maximum, x, self.like(x, 0)), rest)


def _where(condition: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    """Most conditions are checks of a scalar, which every point passes."""
    if 4 * condition.size < max(yes.size, no.size):
        chosen = yes if condition.all() else None if condition.any() else no
        if chosen is not None and chosen.shape == np.broadcast(condition, yes, no).shape:
            return chosen
    return np.where(condition, yes, no)


def _last(_: Arithmetic, *operands: Value) -> Value:
    return operands[-1]


def _clip(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.where(x < low, low, np.minimum(x, high))


def _log1mexp(x: np.ndarray) -> np.ndarray:
    return np.where(x < math.log(0.5), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


@cache
def _caster(dtype: str) -> Callable[[np.ndarray], np.ndarray]:
    return lambda array: array.astype(dtype)


def _numpy_function(scalar_op: Any, count: int) -> Any:
    name, takes, _ = getattr(scalar_op, "nfunc_spec", None) or ("", 0, 0)
    module, _, name = name.rpartition(".")
    return getattr(import_module(module or "numpy"), name) if takes == count else None


_RULES: dict[str, Callable[..., Value]] = {
    "Add": lambda tape, *terms: tape.folded(np.add, 0, *terms),
    "AND": lambda tape, *terms: tape.folded(np.bitwise_and, math.nan, *terms),
    "OR": lambda tape, *terms: tape.folded(np.bitwise_or, 0, *terms),
    "Mul": Arithmetic.product,
    "TrueDiv": Arithmetic.quotient,
    "Neg": Arithmetic.negative,
    "Switch": Arithmetic.switch,
    "Pow": Arithmetic.power,
    "Log": Arithmetic.log,
    "Softplus": Arithmetic.softplus,
    "Clip": lambda tape, *operands: tape.step(_clip, *operands, each=2),
    "Log1mexp": lambda tape, *operands: tape.apply(_log1mexp, *operands),
    **dict.fromkeys(("Cast", "Identity", "Second"), _last),
}
