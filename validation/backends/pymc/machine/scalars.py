"""PyTensor's scalar operations, as formulas over LLVM's instructions and C's functions.

Every value is a double. False and true are 0 and 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np


class UnsupportedError(Exception):
    """The graph holds something for which there is no loop here."""


@dataclass(frozen=True, eq=False)
class Formula:
    """Instructions to apply to each element of the operands, which broadcast.

    In a line, `{0}`, `{1}`, … are the operands, and `{last}` is the result of the line before.
    """

    lines: tuple[str, ...]
    operands: tuple[Any, ...]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*map(shape_of, self.operands))


Operation = Callable[..., Any]


def shape_of(value: Any) -> tuple[int, ...]:
    return getattr(value, "shape", ())


def _instruction(*lines: str) -> Operation:
    return lambda *operands: Formula(lines, operands)


def _arithmetic(name: str) -> Operation:
    return _instruction(f"{name} double {{0}}, {{1}}")


def _comparison(condition: str) -> Operation:
    return _instruction(f"fcmp {condition} double {{0}}, {{1}}", "uitofp i1 {last} to double")


def _call(name: str, *operands: Any, more: str = "") -> Formula:
    arguments = ", ".join(f"double {{{i}}}" for i in range(len(operands)))
    return Formula((f"call double @{name}({arguments}{more})",), operands)


def _intrinsic(name: str) -> Operation:
    return partial(_call, f"llvm.{name}.f64")


add, subtract, multiply, divide = map(_arithmetic, ("fadd", "fsub", "fmul", "fdiv"))
less, greater, equal, unequal = map(_comparison, ("olt", "ogt", "oeq", "une"))
exp, log, absolute, maximum, minimum = map(_intrinsic, ("exp", "log", "fabs", "maximum", "minimum"))
log1p, expm1 = partial(_call, "log1p"), partial(_call, "expm1")
negative = _instruction("fneg double {0}")
where = _instruction("fcmp une double {0}, 0.0", "select i1 {last}, double {1}, double {2}")
add_in_any_order = _arithmetic("fadd reassoc")  # which lets a sum use vector instructions


def _log1mexp(x: Any) -> Any:
    return where(less(x, math.log(0.5)), log1p(negative(exp(x))), log(negative(expm1(x))))


_OF_NUMBERS: dict[str, Operation] = {
    "Add": lambda *terms: reduce(add, terms),
    "Mul": lambda *factors: reduce(multiply, factors),
    "Sub": subtract,
    "TrueDiv": divide,
    "Neg": negative,
    "Abs": absolute,
    "Sqr": lambda x: multiply(x, x),
    "Reciprocal": partial(divide, 1.0),
    "Sign": lambda x: where(greater(x, 0.0), 1.0, where(less(x, 0.0), -1.0, x)),
    "Clip": lambda x, low, high: where(less(x, low), low, where(greater(x, high), high, x)),
    "Sigmoid": lambda x: divide(1.0, add(1.0, exp(negative(x)))),
    "Softplus": lambda x: add(maximum(x, 0.0), log1p(exp(negative(absolute(x))))),
    "Log1mexp": _log1mexp,
    **{name: _intrinsic(name.lower()) for name in ("Exp", "Log", "Sqrt", "Pow", "Floor", "Ceil")},
    **{
        name: partial(_call, name.lower().replace("arc", "a"))
        for name in (
            *("Log1p", "Expm1", "Erf", "Erfc", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh"),
            *("ArcSin", "ArcCos", "ArcTan", "ArcSinh", "ArcCosh", "ArcTanh"),
        )
    },
}
_OF_TRUTHS: dict[str, Operation] = {
    **dict.fromkeys(("AND", "Mul"), _OF_NUMBERS["Mul"]),
    "OR": lambda *truths: reduce(maximum, truths),
    "Invert": partial(subtract, 1.0),
    "Cast": partial(unequal, 0.0),
    "LT": less,
    "GT": greater,
    "LE": _comparison("ole"),
    "GE": _comparison("oge"),
    "EQ": equal,
    "NEQ": unequal,
    "IsNan": lambda x: unequal(x, x),
    "IsInf": lambda x: equal(absolute(x), math.inf),
}
_OF_EITHER: dict[str, Operation] = {
    "Identity": lambda x: x,
    "Switch": where,
    **dict.fromkeys(("Maximum", "ScalarMaximum"), maximum),
    **dict.fromkeys(("Minimum", "ScalarMinimum"), minimum),
}
FROM_SCIPY = {
    "GammaLn": "gammaln",
    "Psi": "psi",
    "Erfcx": "erfcx",
    "Erfinv": "erfinv",
    "Erfcinv": "erfcinv",
}


def operation(scalar_op: Any, dtype: str) -> Operation:
    """What builds the formula of a scalar operation whose result has this type."""
    kind = type(scalar_op).__name__
    if not type(scalar_op).__module__.startswith("pytensor."):
        raise UnsupportedError(kind)
    if kind in FROM_SCIPY:  # Cython's functions take one more argument, which these ignore
        return partial(_call, f"scipy.{FROM_SCIPY[kind]}", more=", i32 0")
    if kind == "Cast" and dtype != "bool":
        return _OF_EITHER["Identity"] if dtype.startswith("float") else _intrinsic("trunc")
    if found := _OF_EITHER.get(kind) or (_OF_TRUTHS if dtype == "bool" else _OF_NUMBERS).get(kind):
        return found
    raise UnsupportedError(f"{kind} of {dtype}")
