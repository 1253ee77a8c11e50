"""The quantities that a hypothesis may name."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from math import prod
from typing import Any

import numpy as np

from validation.compare.hypotheses.forms import Entry
from validation.core.errors import InputError
from validation.core.text import listing, quote, tidy

_SUGGESTED_FROM = 2000  # entries of one variable

Axes = Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Names:
    """`variables`, with the labels along each one's `axes`; and `others` that are spelt out."""

    variables: Sequence[str]
    axes: Callable[[str], Axes]
    others: Mapping[str, Entry] = field(default_factory=dict)

    @property
    def spellings(self) -> list[str]:
        return [*self.others, *self.variables]

    def find(self, name: str, index: str | None) -> Entry:
        """`index` is what stood in brackets. A label comes before a position that looks like it."""
        indices = [] if index is None else [index]
        for spelling in [f"{name}[{_bare(each)}]" for each in indices] or [name]:
            if spelling in self.others:
                return self.others[spelling]
        if name not in self.variables:
            raise self._unknown(name if index is None else f"{name}[{index}]")
        axes = self.axes(name)
        shape = tuple(map(len, axes))
        if index is None and prod(shape) != 1:
            example = f"{name}[{', '.join(str(axis[0]) for axis in axes)}]"
            raise InputError(
                f"{quote(name)} has {prod(shape):,} entries: name one, as in {example}"
            )
        if index is None:
            return Entry(name, ((0, 1.0),), name)
        parts = index.split(",") if len(axes) > 1 else indices
        places = [_place(part, axis) for part, axis in zip(parts, axes, strict=False)]
        if len(parts) != len(axes) or None in places:
            raise self._unknown(f"{name}[{index}]", name)
        label = ", ".join(str(axis[i or 0]) for axis, i in zip(axes, places, strict=True))
        place = int(np.ravel_multi_index(np.array(places), shape))
        return Entry(name, ((place, 1.0),), f"{name}[{label}]")

    def _unknown(self, spelling: str, variable: str | None = None) -> InputError:
        known = [] if variable else list(self.others)
        for name in [variable] if variable else self.variables:
            indices = islice(product(*self.axes(name)), _SUGGESTED_FROM)
            known += [f"{name}[{', '.join(map(str, i))}]" if i else name for i in indices]
        folded = {name.casefold(): name for name in known}
        near = difflib.get_close_matches(spelling.casefold(), folded, n=5)
        near += [name for name in folded if spelling.casefold() in name and name not in near]
        if near:
            hint = f"the nearest names are {listing([folded[name] for name in near])}"
        else:
            hint = f"the names are {listing(known)}"
        return InputError(f"the model has nothing named {quote(spelling)}; {hint}")


def _bare(text: str) -> str:
    text = tidy(text)
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"`" else text


def _place(text: str, labels: Sequence[Any]) -> int | None:
    spelt = [tidy(label) for label in labels]
    for spelling in (tidy(text), _bare(text)):
        if spelling in spelt:
            return spelt.index(spelling)
    digits = text.strip()
    is_position = digits.isascii() and digits.isdigit() and len(digits) < 10
    return int(digits) if is_position and int(digits) < len(labels) else None
