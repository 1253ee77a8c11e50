"""The columns of a design by the factors that they multiply, and codings with no baseline.

However its factors are coded, a design spans some blocks: a main effect or an interaction of
centred factors (see `analytic.coding`). Every other coding is a choice of columns for those blocks.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from analytic.coding import Coding
from analytic.covariates import INTERCEPT, Term


class FactorColumn(NamedTuple):
    """One column of one factor. If that has `levels`, the column has these `values` at them."""

    factor: str  # as written
    key: str  # as in `Term.factors`
    name: str
    effect: str  # its name, with C(g) and g alike
    levels: tuple[str, ...] = ()
    values: np.ndarray = np.empty(0)
    reduced: bool = False  # whether the factor has fewer columns than levels here


class Layout(NamedTuple):
    """What the columns of a matrix are. See the fields of `Design`."""

    columns: tuple[str, ...]
    terms: tuple[Term, ...]
    effects: Mapping[str, Hashable]
    coding: Coding | None


class Recoding(NamedTuple):
    """The columns as written, times `matrix`, are those of `layout`."""

    matrix: np.ndarray
    layout: Layout

    def __call__(self, written: np.ndarray) -> np.ndarray:
        recoded = written @ self.matrix
        if self.layout.columns[0] == INTERCEPT:
            recoded[:, 0] = 1  # exactly, which is how it is recognised
        return recoded


@dataclass(frozen=True, eq=False)
class Products:
    """The columns as written: each is the product of some parts, and belongs to a term."""

    parts: Sequence[tuple[FactorColumn, ...]]
    terms: Sequence[Term]
    written: Sequence[Term]  # with those that were left no column, as a is in a:b + a

    @cached_property
    def layout(self) -> Layout:
        return _layout(self.parts, self.terms, self.coding)

    @property
    def has_baseline(self) -> bool:
        """Whether the columns single out any level."""
        return any(part.reduced for parts in self.parts for part in parts)

    @property
    def baselines(self) -> dict[str, str]:
        """For each factor, the level at which all its columns are zero, if it has one."""
        found: dict[tuple[str, tuple[str, ...]], dict[str, np.ndarray]] = defaultdict(dict)
        for part in (part for parts in self.parts for part in parts if part.reduced):
            found[part.factor, part.levels][part.name] = part.values
        return {
            factor: levels[j]
            for (factor, levels), columns in found.items()
            for j in np.flatnonzero(~np.any([*columns.values()], axis=0))
        }

    @cached_property
    def _blocks(self) -> tuple[list[tuple[FactorColumn, ...]], list[dict[Hashable, float]]]:
        """Each block's factors, and each written column in terms of the blocks' columns."""
        blocks: dict[Hashable, tuple[FactorColumn, ...]] = {}
        columns: list[dict[Hashable, float]] = []
        for parts in self.parts:
            columns.append(defaultdict(float))
            for choice in product(*map(_in_blocks, parts)):
                held = [(part, level) for part, level, _ in choice if level is not None]
                block = frozenset(_identity(part) for part, _ in held)
                blocks.setdefault(block, tuple(part for part, _ in held))
                column = frozenset((_identity(part), level) for part, level in held)
                columns[-1][column] += prod(weight for *_, weight in choice)
        return sorted(blocks.values(), key=bool), columns

    @cached_property
    def coding(self) -> Coding | None:
        """None with no factor, or if contrasts of the user's own span less than whole blocks."""
        if not any(part.levels for parts in self.parts for part in parts):
            return None
        blocks, columns = self._blocks
        keys = [
            frozenset(zip(map(_identity, block), levels, strict=True))
            for block in blocks
            for levels in _cells(block, lambda part: 1)
        ]
        if len(keys) != len(columns):
            return None
        place: dict[Hashable, int] = {key: i for i, key in enumerate(keys)}
        i, j, weights = zip(
            *((place[k], j, w) for j, column in enumerate(columns) for k, w in column.items()),
            strict=True,
        )
        counts = tuple(tuple(len(p.levels) for p in block if p.levels) for block in blocks)
        return Coding(sparse.csr_array((weights, (i, j)), shape=(len(keys),) * 2), counts)

    def balanced(self) -> Recoding | None:
        """The blocks themselves. A term then adds the same functions whatever else is there."""
        if not (self.coding and any(term.levels and len(term.factors) > 1 for term in self.terms)):
            return None
        identity = Coding(sparse.eye_array(len(self.parts), format="csr"), self.coding.blocks)
        return self._recoded(lambda part: 1, identity)

    def symmetric(self) -> Recoding | None:
        """A column for every level, or one for two: reordering levels only permutes or negates."""
        return self._recoded(lambda part: int(len(part.levels) == 2)) if self.has_baseline else None

    def by_level(self) -> Recoding | None:
        """An indicator for each level, if the columns span one factor and nothing else."""
        if not (self.has_baseline and self.coding and len(self.coding.blocks) == 2):
            return None
        constant, (factor, *others) = self._blocks[0]
        if constant or others or len(factor.levels) <= 2:
            return None
        columns = self.coding.to_levels
        parts = [(_at(factor, level, "{}[{}]"),) for level in range(len(factor.levels))]
        layout = _layout(parts, [self.terms[-1]] * len(parts))
        return Recoding(columns[:, 1:] + columns[:, :1] / len(parts), layout)

    def _recoded(
        self, first: Callable[[FactorColumn], int], coding: Coding | None = None
    ) -> Recoding | None:
        """Each factor has a column for its levels from the `first` on."""
        if self.coding is None:
            return None
        kept, parts, terms = [], [], []
        for block in self._blocks[0]:
            forms = ["{}[T.{}]" if first(part) else "{}[{}]" for part in block]
            cells = _cells(block, first)
            kept += [*map({*cells}.__contains__, _cells(block, lambda part: 0))]
            parts += [tuple(map(_at, block, cell, forms)) for cell in cells]
            terms += [self._owner(block)] * len(cells)
        return Recoding(self.coding.to_levels[:, kept], _layout(parts, terms, coding))

    def _owner(self, block: tuple[FactorColumn, ...]) -> Term:
        """The least term that spans the block. If there are two, it is a term of its own."""
        if not block:
            return Term(INTERCEPT)
        keys = frozenset(part.key for part in block)
        factors = {part.key for parts in self.parts for part in parts if part.levels}
        spanning = {t for t in self.written if keys <= t.factors <= keys | factors}
        least = [t for t in spanning if not any(other.factors < t.factors for other in spanning)]
        if len(least) == 1:
            return least[0]
        levels = tuple(len(part.levels) for part in block if part.levels)
        return Term(":".join(part.factor for part in block), keys, levels)


def _identity(part: FactorColumn) -> str:
    return part.factor if part.levels else part.name


def _in_blocks(part: FactorColumn) -> list[tuple[FactorColumn, int | None, float]]:
    """A factor's column is its mean over the levels, plus its steps from the first level."""
    if not part.levels:
        return [(part, 0, 1.0)]
    steps, mean = part.values - part.values[0], float(part.values.mean())
    constant = [(part, None, mean)] if abs(mean) > 1e-12 * np.abs(part.values).max() else []
    return [*constant, *((part, int(j), float(steps[j])) for j in np.flatnonzero(steps))]


def _cells(
    block: tuple[FactorColumn, ...], first: Callable[[FactorColumn], int]
) -> list[tuple[int, ...]]:
    """Every combination of levels from the `first` on, with the first factor varying fastest."""
    ranges = [range(first(part), len(part.levels)) if part.levels else [0] for part in block]
    return [cell[::-1] for cell in product(*reversed(ranges))]


def _at(part: FactorColumn, level: int, form: str) -> FactorColumn:
    if not part.levels:
        return part
    name = form.format(part.factor, part.levels[level])
    return part._replace(name=name, effect=name)


def _layout(
    parts: Sequence[tuple[FactorColumn, ...]], terms: Sequence[Term], coding: Coding | None = None
) -> Layout:
    names = tuple(":".join(part.name for part in each) or INTERCEPT for each in parts)
    effects = (frozenset(part.effect for part in each) for each in parts)
    return Layout(names, tuple(terms), dict(zip(names, effects, strict=True)), coding)
