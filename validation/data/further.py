"""Columns that no formula uses, read so that residuals can be set against them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from validation.core.text import tidy
from validation.data.columns import Kind, Use, read_columns
from validation.data.design import Design
from validation.data.options import ReadOptions
from validation.data.sources import Source, open_table


def load_columns(
    source: Source, names: Sequence[str] | None, options: ReadOptions | None = None
) -> pd.DataFrame:
    """These columns, or all. Each holds numbers or labels, and the index counts the rows."""
    wanted = [tidy(name) for name in names or ()]
    with open_table(source, wanted, options or ReadOptions()) as table:
        wanted = wanted or [name for name in table.positions if name not in table.index]
        uses = {Use(name, Kind.DECLARED): table.position(name) for name in wanted}
        [rows] = read_columns(table, uses, whole=True)
    return pd.DataFrame({use.name: rows[use] for use in uses})


def columns_beside(
    design: Design, source: Source, names: Sequence[str] | None, options: ReadOptions
) -> dict[str, np.ndarray]:
    """These columns of the table that the design was read from, at the rows that it kept."""
    if not names or design.recipe is None:
        return {}
    rows = load_columns(source, names, options).loc[design.recipe.rows.index]
    return {str(name): np.asarray(values) for name, values in rows.items()}
