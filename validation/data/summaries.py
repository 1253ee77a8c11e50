"""Refuse a row that only sums up the others. It shows itself by its numbers, in any language.

For each column, ask how likely a value like the others was to fall so near to their sum or mean.
The product over the columns is, roughly, the chance that a row of data would fit so well.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from validation.core.errors import InputError
from validation.core.text import quote, tidy
from validation.data.cells import parse_number
from validation.data.limits import SUMMARY_WITHIN
from validation.data.table import Table

_WORDS = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average)\b", re.IGNORECASE)
_HINTS = re.compile(r"(all|overall|avg|alle|insgesamt)\W*", re.IGNORECASE)
_LONGEST_BLOCK = 1000  # rows under one subtotal
_TYPICAL_ROWS, _COLUMNS = 1000, 20  # by which a row is judged
_CHANCE, _CHANCE_IF_LABELLED = 2e-5, 0.1  # below which a row is taken for a summary
_COARSE = 0.05  # a column that fits by a greater chance has too few values to tell
_MISFIT = 30.0  # a column that does not fit makes chance this many times likelier


class _Suspect(NamedTuple):
    row: int
    block: np.ndarray  # the rows just above it, and then itself
    above: np.ndarray  # the `_tally` of all the rows above it


class SummarySearch:
    """Takes a table a part at a time, and keeps only the rows that could be a summary.

    A mean is sought at the table's ends. A total may also be wherever a column is largest.
    """

    def __init__(self, table: Table) -> None:
        self._table, self.count = table, 0
        self._stride = 1 + table.rows // _TYPICAL_ROWS
        self._typical: list[np.ndarray] = []  # every row at that stride
        self._peaks: dict[int, _Suspect] = {}  # by column

    def add(self, part: pd.DataFrame) -> None:
        named = {use.name: use for use, dtype in part.dtypes.items() if dtype.kind == "f"}
        uses = [named[name] for name in sorted(named, key=self._table.position)[:_COLUMNS]]
        values, start = part[uses].to_numpy(float), self.count
        if not start:
            self._recent, self._total = values[:0], _tally(values[:0])

        def up_to(row: int) -> np.ndarray:
            own = values[: row + 1][-_LONGEST_BLOCK - 1 :]
            return np.vstack([self._recent, own])[-_LONGEST_BLOCK - 1 :]

        for j, peak in enumerate(np.fmax.reduce(values)):
            if peak > (self._peaks[j].block[-1, j] if j in self._peaks else -np.inf):
                i = int(np.argmax(values[:, j] == peak))
                self._peaks[j] = _Suspect(start + i, up_to(i), self._total + _tally(values[:i]))
        self._typical.append(values[-start % self._stride :: self._stride].copy())
        self._recent, self._total = up_to(len(values)), self._total + _tally(values)
        self.count += len(values)

    @np.errstate(all="ignore")
    def refuse(self) -> None:
        table, count, recent = self._table, self.count, self._recent
        if table.options.skip_footer == 0:  # the user has looked
            return
        labels = dict(enumerate(table.last_labels, count - len(table.last_labels)))
        labels |= {0: tidy(table.sample[0][0])} if labels else {}
        suspects = [*self._peaks.values(), _Suspect(0, self._typical[0][:1], _tally(recent[:0]))]
        for back in range(1, min(SUMMARY_WITHIN, count) + 1):
            block = recent[: len(recent) - back + 1]
            suspects.append(_Suspect(count - back, block, self._total - _tally(recent[-back:])))
        found = {each.row: why for each in suspects for why in self._reasons(each, labels)}
        if not table.options.skip_footer and _WORDS.match(label := labels.get(count - 1, "")):
            found[count - 1] = f"starts with {quote(label)}"
        if found:
            row, fix = min(found), "remove it, or pass"
            if count - row <= SUMMARY_WITHIN:
                fix = f"pass {table.skip_last(count - row)} to leave it out, or"
            raise InputError(
                f"{table.where([row])} {found[row]} and looks like a summary; "
                f"{fix} --skip-footer 0 to keep it"
            )

    def _reasons(self, suspect: _Suspect, labels: dict[int, str]) -> Iterator[str]:
        row, near, values = suspect.row, suspect.block[:-1], suspect.block[-1]
        typical = np.vstack(self._typical)
        at = np.arange(len(typical)) * self._stride
        spans = {
            "the other rows": (typical[at != row], self._total - _tally(values[None])),
            "the rows above it": (np.vstack([typical[at < row - len(near)], near]), suspect.above),
        }
        labelled = row in labels and _is_no_data(labels[row], labels[0])
        at_an_end = not 0 < row < self.count - SUMMARY_WITHIN
        for what, (others, tally) in spans.items():
            chances = [
                _chance(*c, mean=at_an_end) for c in zip(values, others.T, *tally, strict=True)
            ]
            # Coarse columns go together, as when someone gives every question the middle answer.
            telling = [chance for chance in chances if labelled or not _COARSE < chance < 1]
            if np.prod(telling) < (_CHANCE_IF_LABELLED if labelled else _CHANCE):
                yield f"is the sum or the mean of {what},"
        if row and any(row == peak.row for peak in self._peaks.values()):
            # A subtotal: of as many rows above as come nearest to adding up to this one.
            misses = np.fmin(np.abs(np.nancumsum(near[::-1], axis=0) / values - 1), 1).sum(1)
            block = near[-1 - misses.argmin() :]
            chances = [_chance(*c) for c in zip(values, block.T, *_tally(block), strict=True)]
            if len(block) * np.prod(chances) < _CHANCE**2:
                yield f"is the sum of the {len(block)} rows above it,"


def _is_no_data(label: str, first: str) -> bool:
    """Whether a row starts with a word for a summary, or with no number where the first does."""
    numbered = parse_number(first, ".") is not None and parse_number(label, ".") is None
    return bool(_WORDS.match(label) or _HINTS.fullmatch(label) or numbered)


def _chance(
    value: float, others: np.ndarray, count: int, total: float, *, mean: bool = False
) -> float:
    """That a value like the others would lie as near to their total, or else to their `mean`."""
    others = others[np.isfinite(others)]
    if not np.isfinite(value + total) or len(others) < 3 or not (sd := others.std()):
        return 1.0
    # Half a unit of the last digit, and some room for the digits that the others have lost.
    unit = next((10.0**-d for d in range(15) if round(value, d) == value), 1e-15) / 2
    targets = [(total, abs(total) / 1000), (total / count, sd / 1000)]
    for target, room in targets if mean else targets[:1]:
        if (gap := abs(value - target)) <= unit + room:
            cauchy = 1 / (np.pi * sd * (1 + ((target - others.mean()) / sd) ** 2))
            return float(min(1, max(2 * max(gap, unit) * cauchy, np.mean(others == value))))
    return _MISFIT


@np.errstate(all="ignore")
def _tally(values: np.ndarray) -> np.ndarray:
    """The count and the sum of each column's finite values."""
    known = [v if np.isfinite(v.sum()) else v[np.isfinite(v)] for v in values.T]
    return np.array([[len(v) for v in known], [v.sum() for v in known]])
