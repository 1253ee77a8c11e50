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
    incomplete = np.zeros(count, dtype=bool)
    gappy = []
    for name, values in columns.items():
        missing = pd.isna(values)
        if missing.all():
            raise InputError(f"column {quote(name)} of {table.name} has no values")
        if missing.any():
            if not table.options.drop_missing:
                raise InputError(
                    f"column {quote(name)} has no value in {table.where(np.flatnonzero(missing))}; "
                    "pass --drop-missing to leave such rows out"
                )
            incomplete |= missing
            gappy.append(name)
    if incomplete.all():
        raise InputError(f"every row of {table.name} lacks a value in one of {listing(gappy)}")
    if gappy:
        table.notes.append(
            f"Dropped {incomplete.sum():,} of {count:,} rows for a missing value in "
            f"{listing(gappy)}: {table.where(np.flatnonzero(incomplete))}."
        )
    return np.flatnonzero(~incomplete)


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
