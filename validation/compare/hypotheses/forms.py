"""What a hypothesis says: bounds on functions of a model's named quantities."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from validation.core.arrays import Array, Arrays

FUNCTIONS: dict[str, Callable[..., Array]] = {
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
}
_OPERATORS: dict[str, Callable[..., Array]] = {"*": np.multiply, "/": np.divide, "^": np.power}


@dataclass(frozen=True)
class Entry:
    """A sum of a variable's entries, by their flat positions and weights. Usually there is one."""

    variable: str
    weights: tuple[tuple[int, float], ...]
    label: str = field(compare=False)

    def at(self, values: Arrays) -> Array:
        flat = values[self.variable].reshape(len(values[self.variable]), -1)
        places, weights = zip(*self.weights, strict=True)
        return flat[:, places] @ np.array(weights)

    def __str__(self) -> str:
        return self.label


@dataclass(frozen=True)
class Call:
    """A function or an operator that is not linear."""

    name: str
    arguments: tuple[Form, ...]

    def at(self, values: Arrays) -> Array:
        return (FUNCTIONS | _OPERATORS)[self.name](*(each.at(values) for each in self.arguments))

    def __str__(self) -> str:
        if self.name in FUNCTIONS:
            return f"{self.name}({self.arguments[0]})"
        return self.name.join(f"({a})" if " " in str(a) else str(a) for a in self.arguments)


@dataclass(frozen=True)
class Form:
    """A constant, plus a multiple of each of some entries and calls."""

    terms: tuple[tuple[Entry | Call, float], ...] = ()
    constant: float = 0.0

    @classmethod
    def of(cls, part: Entry | Call) -> Form:
        return cls(((part, 1.0),))

    def __add__(self, other: Form) -> Form:
        total: dict[Entry | Call, float] = defaultdict(float)
        for part, weight in (*self.terms, *other.terms):
            total[part] += weight
        return Form(tuple((p, w) for p, w in total.items() if w), self.constant + other.constant)

    def __mul__(self, factor: float) -> Form:
        terms = tuple((part, weight * factor) for part, weight in self.terms if factor)
        return Form(terms, self.constant * factor)

    def __sub__(self, other: Form) -> Form:
        return self + other * -1

    def at(self, values: Arrays) -> Array:
        with np.errstate(all="ignore"):
            return sum((w * part.at(values) for part, w in self.terms), np.array(self.constant))

    @property
    def is_linear(self) -> bool:
        return all(isinstance(part, Entry) for part, _ in self.terms)

    def entries(self) -> Iterator[Entry]:
        for part, _ in self.terms:
            if isinstance(part, Entry):
                yield part
            else:
                yield from (entry for form in part.arguments for entry in form.entries())

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(entry.variable for entry in self.entries()))

    def __str__(self) -> str:
        parts = [(w, str(p) if abs(w) == 1 else f"{abs(w):g}*{p}") for p, w in self.terms]
        parts += [(self.constant, f"{abs(self.constant):g}")] if self.constant or not parts else []
        text = " ".join(f"{'-' if weight < 0 else '+'} {part}" for weight, part in parts)
        return text[2:] if text[0] == "+" else f"-{text[2:]}"


class Bound(NamedTuple):
    """low < form < high; or, if the two are the same, an equality. The form has no constant."""

    form: Form
    low: float = -math.inf
    high: float = math.inf

    @property
    def is_equality(self) -> bool:
        return self.low == self.high


Cell = tuple[Bound, ...]
"""Bounds that all hold. A hypothesis is a union of cells, which do not overlap."""


def matrix_of(forms: Sequence[Form]) -> Array:
    """A row for each form, with a column for each single entry and for each call."""
    columns: dict[Hashable, Array] = defaultdict(lambda: np.zeros(len(forms)))
    for i, form in enumerate(forms):
        for part, weight in form.terms:
            if isinstance(part, Call):
                columns[part][i] += weight
                continue
            for place, share in part.weights:
                columns[part.variable, place][i] += weight * share
    return np.reshape([*columns.values()], (len(columns), len(forms))).T
