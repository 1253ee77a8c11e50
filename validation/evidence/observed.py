"""What a model observed, and in what sense, in a form that no reordering or renaming changes.

Two evidences have a ratio only if each row is the same kind of value in both, and counts as often.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Self

import numpy as np

from validation.core.arrays import Array
from validation.core.text import listing

_BLOCKS = 1000


class Sense(StrEnum):
    """What a row's likelihood is. The values finish the phrase "3 rows are …"."""

    DENSITY = "densities"
    PROBABILITY = "probabilities"
    EITHER = "densities that are also probabilities"
    AT_LEAST = "right-censored"
    AT_MOST = "left-censored"
    TIED = "entries of a constrained vector"


class Rows(NamedTuple):
    """Values, the `Sense` of each, and how many times each counts."""

    values: Array
    senses: np.ndarray
    counts: Array

    @classmethod
    def alike(cls, values: np.ndarray, sense: Sense) -> Self:
        flat = np.ravel(values).astype(float)
        return cls(flat, np.full(len(flat), sense, dtype=object), np.ones(len(flat)))


@dataclass(frozen=True)
class Sketch:
    """A summary of values that ignores their order: sorted, and averaged in blocks if many."""

    count: int = 0
    means: tuple[float, ...] = field(default=(), repr=False)

    @classmethod
    def of(cls, values: Array, counts: Array) -> Self:
        order = np.argsort(values[counts > 0])
        values, counts = values[counts > 0][order], counts[counts > 0][order]
        total, ends = int(counts.sum()), np.cumsum(counts)
        cuts = np.linspace(0, total, min(total, _BLOCKS) + 1).round()
        # Each stretch between two of these lies within one block, and holds one value.
        marks = np.union1d(cuts, ends)
        sums = values[np.searchsorted(ends, marks[1:])] * np.diff(marks)
        means = np.bincount(np.searchsorted(cuts, marks[1:]) - 1, sums) / np.diff(cuts)
        return cls(total, tuple(means.tolist()))

    def matches(self, other: Self) -> bool:
        if self.count != other.count or not self.count:
            return self.count == other.count
        a, b = np.array(self.means), np.array(other.means)
        # Allow for a copy in single precision, unless that rounding rivals the data's spread.
        sized = np.where(np.isfinite(a), a, 0)
        slack = np.minimum(2e-7 * np.abs(sized), 1e-4 * np.ptp(sized) or np.inf)
        slack += 1e-12 * np.abs(sized).max()
        return bool(np.isclose(a, b, rtol=1e-12, atol=slack).all())


@dataclass(frozen=True)
class Observed:
    """A sketch of all the observed values, and one of those of each sense.

    ``hidden`` names terms whose data cannot be seen. ``vectors`` counts the constrained vectors
    that the `Sense.TIED` values make up. ``dropped`` identifies the rows that a framework left out.
    """

    values: Sketch
    senses: Mapping[Sense, Sketch] = field(hash=False)
    weighted: bool = False
    hidden: tuple[str, ...] = ()
    vectors: int = 0
    dropped: tuple[str, ...] = ()

    @classmethod
    def of(cls, rows: Iterable[Rows], hidden: Sequence[str] = ()) -> Self:
        every = [Rows.alike(np.zeros(0), Sense.DENSITY), *rows]
        values, senses, counts = map(np.concatenate, zip(*every, strict=True))
        sketches = {sense: Sketch.of(values, counts * (senses == sense)) for sense in Sense}
        return cls(Sketch.of(values, counts), sketches, bool((counts > 1).any()), tuple(hidden))

    @property
    def rows(self) -> int:
        return self.values.count

    def difference(self, other: Self) -> str | None:
        if hidden := list(dict.fromkeys((*self.hidden, *other.hidden))):
            return f"whatever data are in {listing(hidden)} cannot be seen"
        if self.rows != other.rows:
            weights = ", counting frequency weights" if self.weighted or other.weighted else ""
            return f"{self.rows:,} observed values against {other.rows:,}{weights}"
        if not self.values.matches(other.values):
            return "other observed values"
        if self.dropped and other.dropped and self.dropped != other.dropped:
            return "other rows were dropped for their missing values"
        if self.vectors and other.vectors and self.vectors != other.vectors:
            return f"{self.vectors:,} constrained vectors against {other.vectors:,}"
        # A row of sense EITHER matches a density or a probability. All the values are known to
        # match, so if there are such rows, only the remaining senses need comparing.
        wild = self.senses[Sense.EITHER].count or other.senses[Sense.EITHER].count
        settled = [s for s in Sense if not (wild and s in _EXACT)]
        if differing := [s for s in settled if not self.senses[s].matches(other.senses[s])]:
            ours, theirs = self._counted(differing), other._counted(differing)
            return (
                f"other rows are {differing[0]}" if ours == theirs else f"{ours} against {theirs}"
            )
        return None

    def _counted(self, senses: Sequence[Sense]) -> str:
        counts = [f"{self.senses[s].count:,} {s}" for s in senses if self.senses[s].count]
        return " and ".join(counts) or "none"


_EXACT = (Sense.DENSITY, Sense.PROBABILITY, Sense.EITHER)
