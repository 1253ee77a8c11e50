"""Which rows of a table are data: not captions, not summaries, and with no value missing."""

from collections import defaultdict
from collections.abc import Collection
from itertools import takewhile

import numpy as np
import pandas as pd

from validation.core.errors import InputError
from validation.core.text import listing, quote, tidy
from validation.data.cells import is_word
from validation.data.columns import STATED, Use
from validation.data.limits import CAPTIONS_WITHIN
from validation.data.summaries import SummarySearch
from validation.data.table import Table


class Screen:
    """Keeps the rows of each part that have the `needed` values. `conclude` judges the whole."""

    def __init__(self, table: Table, needed: Collection[Use]) -> None:
        self._table, self._needed, self._summaries = table, needed, SummarySearch(table)
        self._gaps: dict[str, list[pd.Index]] = defaultdict(list)

    def complete(self, part: pd.DataFrame) -> pd.DataFrame:
        self._summaries.add(part)
        dropped = np.zeros(len(part), dtype=bool)
        for use in self._needed:
            if (missing := pd.isna(part[use].array)).any():
                self._gaps[use.name].append(part.index[missing])
                dropped |= missing
        part = part.take(np.flatnonzero(~dropped)) if dropped.any() else part
        for use, values in part.items():
            if values.dtype == float and (infinite := np.isinf(values.to_numpy())).any():
                where = self._table.where(part.index[infinite])
                raise InputError(f"column {quote(use.name)} is infinite in {where}")
            if values.dtype == "category" and use.kind not in STATED:
                part[use] = values.cat.remove_unused_categories()
        return part

    def conclude(self) -> None:
        """Refuse summaries. Refuse missing values too, or else note the rows that were dropped."""
        self._summaries.refuse()
        table, count = self._table, self._summaries.count
        gaps = {name: np.unique(np.concatenate(rows)) for name, rows in self._gaps.items()}
        for name, rows in gaps.items():
            if len(rows) == count:
                raise InputError(f"column {quote(name)} of {table.name} has no values")
            if not table.options.drop_missing:
                raise InputError(
                    f"column {quote(name)} has no value in {table.where(rows)}; "
                    "pass --drop-missing to leave such rows out"
                )
        if gaps:
            dropped, names = np.unique(np.concatenate([*gaps.values()])), listing(list(gaps))
            if len(dropped) == count:
                raise InputError(f"every row of {table.name} lacks a value in one of {names}")
            table.notes.append(
                f"Dropped {len(dropped):,} of {count:,} rows for a missing value in {names}: "
                f"{table.where(dropped)}."
            )


def refuse_captions(table: Table, uses: Collection[Use]) -> None:
    """First rows of words that never recur. Among labels, nothing else would show them."""
    positions = [table.position(use.name) for use in uses]
    if table.options.skip_after_header == 0 or len(table.sample) < len(table.header):
        return
    columns = [[*map(tidy, column)] for column in table.sample.values()]

    def is_caption(row: int) -> bool:
        present = {columns[j][row] for j in positions}.isdisjoint(["", *table.options.missing])
        return present and all(is_word(c[row]) and c.count(c[row]) == 1 for c in columns if c[row])

    rows = range(min(len(columns[0]), CAPTIONS_WITHIN + 1))
    if 0 < (count := len([*takewhile(is_caption, rows)])) < len(rows):
        raise InputError(
            f"{table.where(range(count))} holds text where the other rows hold data, such as a "
            f"survey's questions or units; pass {table.skip_first(count)} to leave it out, or "
            "--skip-after-header 0 if no row is a caption"
        )
