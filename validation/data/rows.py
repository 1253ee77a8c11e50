"""Which rows of a table are usable, and their weights."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data.recipe import Rows
from validation.data.table import Column, Table


def complete_rows(table: Table, columns: Mapping[str, Column]) -> np.ndarray:
    """The rows that have a value in every column."""
    count = len(next(iter(columns.values()))) if columns else table.rows
    gaps = find_gaps(columns)
    report_gaps(table, gaps, count)
    return rows_without(gaps, count)


def find_gaps(columns: Mapping[str, Column]) -> dict[str, np.ndarray]:
    """For each column, the rows in which it has no value."""
    return {name: np.flatnonzero(pd.isna(values)) for name, values in columns.items()}


def rows_without(gaps: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    return np.delete(np.arange(count), np.concatenate([np.empty(0, int), *gaps.values()]))


def report_gaps(table: Table, gaps: Mapping[str, np.ndarray], count: int) -> None:
    """Refuse them, or else note the rows that are dropped."""
    gaps = {name: rows for name, rows in gaps.items() if rows.size}
    for name, rows in gaps.items():
        if len(rows) == count:
            raise InputError(f"column {quote(name)} of {table.name} has no values")
        if not table.options.drop_missing:
            raise InputError(
                f"column {quote(name)} has no value in {table.where(rows)}; "
                "pass --drop-missing to leave such rows out"
            )
    if not gaps:
        return
    dropped, names = np.unique(np.concatenate([*gaps.values()])), listing(list(gaps))
    if len(dropped) == count:
        raise InputError(f"every row of {table.name} lacks a value in one of {names}")
    table.notes.append(
        f"Dropped {len(dropped):,} of {count:,} rows for a missing value in {names}: "
        f"{table.where(dropped)}."
    )


def select_rows(table: Table, columns: Mapping[str, Column], kept: np.ndarray) -> Rows:
    selected = {}
    for name, values in columns.items():
        values = values if len(kept) == len(values) else values[kept]
        if isinstance(values, pd.Categorical):
            values = values.remove_unused_categories()
        elif (infinite := np.isinf(values)).any():
            raise InputError(f"column {quote(name)} is infinite in {table.where(kept[infinite])}")
        selected[name] = values
    return Rows(selected, len(kept), lambda rows: table.where(kept[rows]))


def row_precision_of(rows: Rows, weights: str | None) -> np.ndarray | None:
    if weights is None:
        return None
    values = np.asarray(rows.columns[weights])
    if (values <= 0).any():
        where = rows.where(np.flatnonzero(values <= 0))
        raise InputError(f"weights must be positive, and {quote(weights)} is not in {where}")
    return values


def as_outcome(values: Column, labels: tuple[str, ...]) -> np.ndarray:
    """0 for the first of two labels, 1 for the second, and NaN where there is none."""
    return np.where(pd.isna(values), np.nan, values == labels[1])
