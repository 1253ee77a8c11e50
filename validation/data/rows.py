"""Which rows of a table are usable, and their weights."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data.columns import Column, Kind, Use
from validation.data.encoder import Rows
from validation.data.table import Table


def complete_rows(table: Table, columns: Mapping[Use, Column]) -> np.ndarray:
    """The rows that have a value in every column."""
    count = len(next(iter(columns.values()))) if columns else table.rows
    gaps = find_gaps(columns)
    report_gaps(table, gaps, count)
    return rows_without(gaps, count)


def find_gaps(columns: Mapping[Use, Column]) -> dict[str, np.ndarray]:
    """For each column, the rows in which it has no value."""
    gaps: dict[str, np.ndarray] = {}
    for (name, _), values in columns.items():
        gaps[name] = gaps.get(name, False) | pd.isna(values)
    return {name: np.flatnonzero(rows) for name, rows in gaps.items()}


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


def select_rows(table: Table, columns: Mapping[Use, Column], kept: np.ndarray) -> Rows:
    selected = {}
    for use, values in columns.items():
        values = values if len(kept) == len(values) else values[kept]
        if isinstance(values, pd.Categorical):
            values = values.remove_unused_categories()
        elif (infinite := np.isinf(values)).any():
            where = table.where(kept[infinite])
            raise InputError(f"column {quote(use.name)} is infinite in {where}")
        selected[use] = values
    return Rows(selected, len(kept), lambda rows: table.where(kept[rows]))


def row_precision_of(rows: Rows, weights: str | None) -> np.ndarray | None:
    if weights is None:
        return None
    values = np.asarray(rows.columns[Use(weights, Kind.NUMBERS)])
    if (values <= 0).any():
        where = rows.where(np.flatnonzero(values <= 0))
        raise InputError(f"weights must be positive, and {quote(weights)} is not in {where}")
    return values


def with_outcomes(rows: Rows, outcomes: Mapping[Use, tuple[str, ...]]) -> Rows:
    """Of each response's two labels, the first becomes 0 and the second 1."""
    numbers = {
        use: np.where(pd.isna(values := rows.columns[use]), np.nan, values == success)
        for use, (_, success) in outcomes.items()
    }
    return replace(rows, columns={**rows.columns, **numbers})
