"""Refuse a row that only sums up the others. It shows itself by its numbers, in any language."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from validation.core.errors import InputError
from validation.core.text import quote
from validation.data.cells import parse_number
from validation.data.columns import Column, Use
from validation.data.limits import SUMMARY_WITHIN
from validation.data.table import Table

_WORDS = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average)\b", re.IGNORECASE)
_HINTS = re.compile(r"(all|overall|avg|alle|insgesamt)\W*", re.IGNORECASE)
_LONGEST_BLOCK = 1000  # rows under one subtotal
_TYPICAL_ROWS, _COLUMNS = 1000, 20  # by which a row is judged
_CHANCE = 2e-5  # that a row of data fits so well, below which it is not taken for one
_CHANCE_IF_LABELLED = 0.1
_COARSE = 0.05
_MISFIT = 30.0  # a column that does not fit makes chance this many times likelier


def refuse_summaries(table: Table, columns: Mapping[Use, Column]) -> None:
    if columns:
        search = SummarySearch(table)
        search.add(columns)
        search.refuse()


@dataclass(frozen=True)
class _Suspect:
    """Each array has one column for each of the table's."""

    values: np.ndarray
    near: np.ndarray  # the rows just above
    above: np.ndarray  # the count and the sum of all the rows above


class SummarySearch:
    """Takes a table a part at a time, and keeps only the rows that could be a summary.

    A mean is sought at the table's ends. A total may also be wherever a column is largest.
    """

    def __init__(self, table: Table) -> None:
        self._table, self._count = table, 0
        self._suspects: dict[int, _Suspect] = {}
        self._peaks: dict[int, tuple[float, int]] = {}  # of each column, the value and its row
        self._stride = 1 + table.rows // _TYPICAL_ROWS
        self._typical: list[np.ndarray] = []  # every row at that stride
        self._recent: list[np.ndarray] = []
        self._whole = np.zeros((2, 1))

    def add(self, columns: Mapping[Use, Column]) -> None:
        named = {use.name: v for use, v in columns.items() if isinstance(v, np.ndarray)}
        numbers = [named[name] for name in sorted(named, key=self._table.position)[:_COLUMNS]]
        start, size = self._count, len(next(iter(columns.values())))
        self._count += size
        if not numbers:
            return

        def ending_at(stop: int) -> np.ndarray:
            own = np.column_stack([v[max(stop - _LONGEST_BLOCK, 0) : stop] for v in numbers])
            return np.vstack([*self._recent, own])[-_LONGEST_BLOCK:]

        for j, values in enumerate(numbers):
            if (peak := np.fmax.reduce(values)) > self._peaks.get(j, (-np.inf,))[0]:
                self._peaks[j] = peak, start + int(np.argmax(values == peak))
        wanted, done = self._edges | self._largest, 0
        self._suspects = {row: each for row, each in self._suspects.items() if row in wanted}
        for i in [*sorted(row - start for row in wanted if row >= start), size]:
            self._whole, done = self._whole + _tally(v[done:i] for v in numbers), i
            if i < size:
                values = np.array([v[i] for v in numbers])
                self._suspects[start + i] = _Suspect(values, ending_at(i), self._whole)
        strided = slice(-start % self._stride, None, self._stride)
        self._typical.append(np.column_stack([v[strided] for v in numbers]))
        self._recent = [ending_at(size)]

    def refuse(self) -> None:
        """`--skip-footer 0` says that the user has looked."""
        table, count = self._table, self._count
        if table.options.skip_footer == 0:
            return
        ends = table.ends(count)
        found = {row: why for row in self._suspects for why in self._reasons(row, ends)}
        if not table.options.skip_footer and _WORDS.match(label := ends.get(count - 1, "")):
            found[count - 1] = f"starts with {quote(label)}"
        if found:
            row = min(found)
            fix = "remove it, or pass --skip-footer 0 to keep it"
            if count - row <= SUMMARY_WITHIN:
                skip = table.skip_last(count - row)
                fix = f"pass {skip} to leave it out, or --skip-footer 0 to keep it"
            raise InputError(f"{table.where([row])} {found[row]} and looks like a summary; {fix}")

    @property
    def _edges(self) -> set[int]:
        return {0, *range(max(self._count - SUMMARY_WITHIN, 0), self._count)}

    @property
    def _largest(self) -> set[int]:
        return {row for _, row in self._peaks.values()}

    def _reasons(self, row: int, ends: Mapping[int, str]) -> Iterator[str]:
        suspect, typical = self._suspects[row], np.vstack(self._typical)
        values, near, at = suspect.values, suspect.near, np.arange(len(typical)) * self._stride
        spans = {
            "the other rows": (typical[at != row], self._whole - _tally(values[:, None])),
            "the rows above it": (np.vstack([typical[at < row - len(near)], near]), suspect.above),
        }
        limit = _CHANCE_IF_LABELLED if (labelled := _is_labelled(row, ends)) else _CHANCE
        for what, (others, tally) in spans.items():
            fits = _chances(values, others, tally, means=row in self._edges)
            # Coarse columns go together, as when someone gives every question the middle answer.
            if np.prod([fit for fit in fits if labelled or not _COARSE < fit < 1]) < limit:
                yield f"is the sum or the mean of {what},"
        if row and row in self._largest:
            block = near[-_rows_adding_up(near, values) :]
            fits = _chances(values, block, _tally(block.T), means=False)
            if len(block) * np.prod(fits) < _CHANCE**2:
                yield f"is the sum of the {len(block)} rows above it,"


def _is_labelled(row: int, ends: Mapping[int, str]) -> bool:
    """Whether its first cell is a word for a summary, or is no number where the table's are."""
    if (label := ends.get(row)) is None:
        return False
    numbered = parse_number(ends.get(0, ""), ".") is not None and parse_number(label, ".") is None
    return bool(_WORDS.match(label) or _HINTS.fullmatch(label) or numbered)


@np.errstate(all="ignore")
def _rows_adding_up(near: np.ndarray, target: np.ndarray) -> int:
    """How many of the rows just above come nearest to adding up to this one."""
    misses = np.fmin(np.abs(np.nancumsum(near[::-1], axis=0) / target - 1), 1).sum(1)
    return int(misses.argmin()) + 1


def _chances(values: np.ndarray, others: np.ndarray, tally: np.ndarray, means: bool) -> list[float]:
    columns = zip(values, others.T, *tally, strict=True)
    return [_chance(v, some[np.isfinite(some)], n, total, means) for v, some, n, total in columns]


@np.errstate(all="ignore")
def _chance(value: float, others: np.ndarray, count: float, total: float, means: bool) -> float:
    """That a value like the others would lie as near to this total, or to its mean."""
    if not np.isfinite(value + total) or len(others) < 3 or not (sd := others.std()):
        return 1.0
    # Half a unit of the last digit, and some room for the digits that the others have lost.
    unit = next((10.0**-d for d in range(15) if round(value, d) == value), 1e-15) / 2
    for target, room in [(total, abs(total) / 1000), *[(total / count, sd / 1000)] * means]:
        if (gap := abs(value - target)) <= unit + room:
            density = 1 / (np.pi * sd * (1 + ((target - others.mean()) / sd) ** 2))
            repeats = np.mean(others == value)
            return float(min(1, max(2 * max(gap, unit) * density, repeats)))
    return _MISFIT


@np.errstate(all="ignore")
def _tally(columns: Iterable[np.ndarray]) -> np.ndarray:
    """The count and the sum of each column's finite values."""
    known = (v if np.isfinite(v.sum()) else v[np.isfinite(v)] for v in columns)
    return np.transpose([(len(v), v.sum()) for v in known])
