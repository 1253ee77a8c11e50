"""Refuse a row that only sums up the others. It shows itself by its numbers, in any language."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from validation.core.errors import InputError
from validation.core.text import quote
from validation.data.cells import parse_number
from validation.data.limits import SUMMARY_WITHIN
from validation.data.table import Column, Table

_WORDS = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average)\b", re.IGNORECASE)
_HINTS = re.compile(r"(all|overall|avg|alle|insgesamt)\W*", re.IGNORECASE)
_LONGEST_BLOCK = 1000  # rows under one subtotal
_CHANCE = 2e-5  # that a row of data fits so well, below which it is not taken for one
_CHANCE_IF_LABELLED = 0.1
_COARSE = 0.05
_MISFIT = 30.0  # a column that does not fit makes chance this many times likelier


def refuse_summaries(table: Table, columns: Mapping[str, Column]) -> None:
    """`--skip-footer 0` says that the user has looked."""
    numbers = [v for v in columns.values() if isinstance(v, np.ndarray)]
    if (footer := table.options.skip_footer) == 0 or not columns:
        return
    count, ends = len(next(iter(columns.values()))), table.body.ends if table.body else {}
    found = dict(_by_numbers(numbers[:20], count, ends)) if numbers else {}
    if not footer and _WORDS.match(label := ends.get(count - 1, "")):
        found[count - 1] = f"starts with {quote(label)}"
    if found:
        row = min(found)
        fix = "remove it, or pass --skip-footer 0 to keep it"
        if table.body and count - row <= SUMMARY_WITHIN:
            lines = count - row + (footer or 0)
            fix = f"pass --skip-footer {lines} to leave it out, or --skip-footer 0 to keep it"
        raise InputError(f"{table.where([row])} {found[row]} and looks like a summary; {fix}")


def _by_numbers(
    numbers: list[np.ndarray], count: int, ends: Mapping[int, str]
) -> Iterator[tuple[int, str]]:
    """A mean is sought at the table's ends. A total may also be wherever a column is largest."""
    edges = {0, *range(max(count - SUMMARY_WITHIN, 0), count)}
    largest = {int(np.argmax(values == np.fmax.reduce(values))) for values in numbers}
    columns = [_Column(values) for values in numbers]
    for row in sorted(edges | largest):
        spans = {"the other rows": (0, count), "the rows above it": (0, row)}
        limit = _CHANCE_IF_LABELLED if (labelled := _is_labelled(row, ends)) else _CHANCE
        for what, (start, stop) in spans.items():
            fits = [column.chance(row, start, stop, means=row in edges) for column in columns]
            # Coarse columns go together, as when someone gives every question the middle answer.
            if np.prod([fit for fit in fits if labelled or not _COARSE < fit < 1]) < limit:
                yield row, f"is the sum or the mean of {what},"
        if row in largest and (block := _block_above(numbers, row)):
            fits = [column.chance(row, row - block, row, means=False) for column in columns]
            if block * np.prod(fits) < _CHANCE**2:
                yield row, f"is the sum of the {block} rows above it,"


def _is_labelled(row: int, ends: Mapping[int, str]) -> bool:
    """Whether its first cell is a word for a summary, or is no number where the table's are."""
    if (label := ends.get(row)) is None:
        return False
    numbered = parse_number(ends.get(0, ""), ".") is not None and parse_number(label, ".") is None
    return bool(_WORDS.match(label) or _HINTS.fullmatch(label) or numbered)


def _block_above(numbers: list[np.ndarray], row: int) -> int:
    """How many of the rows just above come nearest to adding up to this one."""
    above = np.array([values[max(row - _LONGEST_BLOCK, 0) : row][::-1] for values in numbers])
    target = np.array([[values[row]] for values in numbers])
    with np.errstate(all="ignore"):
        misses = np.fmin(np.abs(np.nancumsum(above, axis=1) / target - 1), 1).sum(0)
    return int(misses.argmin()) + 1 if row else 0


class _Column:
    """Long spans are summed as the whole less the rest, so that the column is read once."""

    def __init__(self, values: np.ndarray) -> None:
        self._values, self._whole = values, _tally(values)

    @np.errstate(all="ignore")
    def chance(self, row: int, start: int, stop: int, *, means: bool) -> float:
        """That a value like the span's others would lie as near to their sum, or to their mean."""
        values, value = self._values, self._values[row]
        if start == 0 and 2 * stop > len(values):
            count, total = self._whole - _tally(values[stop:])
        else:
            count, total = _tally(values[start:stop])
        if not np.isfinite(value + total):
            return 1.0
        if start <= row < stop:
            count, total = count - 1, total - value
        some = np.arange(start, stop, 1 + (stop - start) // 1000)
        others = values[some[(some != row) & np.isfinite(values[some])]]
        if len(others) < 3 or not (sd := others.std()):
            return 1.0
        # Half a unit of the last digit, and some room for the digits that the others have lost.
        unit = next((10.0**-d for d in range(15) if round(value, d) == value), 1e-15) / 2
        for target, room in [(total, abs(total) / 1000), *[(total / count, sd / 1000)] * means]:
            if (gap := abs(value - target)) <= unit + room:
                density = 1 / (np.pi * sd * (1 + ((target - others.mean()) / sd) ** 2))
                repeats = np.mean(others == value)
                return float(min(1, max(2 * max(gap, unit) * density, repeats)))
        return _MISFIT


def _tally(values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    return np.array([np.count_nonzero(known), values.sum(where=known)])
