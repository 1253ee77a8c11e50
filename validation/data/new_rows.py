"""A further table, put into an existing design's columns."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analytic.covariates import Covariates, Grouping
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data.options import ReadOptions
from validation.data.recipe import Encoder, Recipe, Rows
from validation.data.rows import as_outcome, complete_rows, row_precision_of, select_rows
from validation.data.sources import Source, open_table
from validation.data.summaries import refuse_summaries
from validation.data.table import Column, Kind


@dataclass(frozen=True, eq=False)
class NewRows:
    """Further rows, in the columns of an existing design.

    Attributes
    ----------
    X
        Shape (m, D).
    y
        Shape (m,) or (m, k); None when the table has no response, NaN where a row has none.
    row_precision
        Shape (m,); None when the design or the table has no weights.
    rows
        Each row's position in its table, from 0. Dropped rows leave gaps.
    notes
        What a user should know about how the table was read.
    groups, trials, offset
        As in `analytic.Covariates`. Give a posterior `covariates`, which holds them with X.
    """

    X: Array
    y: Array | None
    row_precision: Array | None
    rows: NDArray[np.intp]
    notes: tuple[str, ...] = ()
    groups: tuple[Grouping, ...] = field(default=(), kw_only=True, repr=False)
    trials: Array | None = field(default=None, kw_only=True)
    offset: Array | None = field(default=None, kw_only=True)

    @property
    def covariates(self) -> Covariates:
        return Covariates(self.X, groups=self.groups, trials=self.trials, offset=self.offset)


def load_new_rows(recipe: Recipe, source: Source, options: ReadOptions) -> NewRows:
    """Read a further table into an existing design's columns."""
    encoders = [
        recipe.predictors,
        *(g.effects for g in recipe.groups),
        *filter(None, [recipe.offset]),
    ]
    inputs = [name for encoder in encoders for name in encoder.side.variables.values()]
    by = [name for group in recipe.groups for name in group.term.by]
    outputs = list(recipe.responses.side.variables.values())
    labelled = {**recipe.levels, **recipe.outcomes}
    seen = {level for levels in labelled.values() for level in levels} - {*options.missing}
    options = replace(options, label=(*options.label, *seen))
    with open_table(source, {*inputs, *by, *outputs}, options) as table:
        if not all(name in table.positions for name in outputs):
            outputs = []
        roles = {role: name for role, name in recipe.roles.items() if name in table.positions}
        if "trials" in recipe.roles.keys() - roles.keys():
            if outputs:
                table.position(recipe.roles["trials"])  # successes mean nothing without it
            table.notes.append("The new rows have no trials, so each was given one.")
        needed = [*inputs, *roles.values()]
        kinds = dict.fromkeys(by, Kind.GROUPS)
        kinds |= {n: Kind.LABELS if n in labelled else Kind.NUMBERS for n in needed + outputs}
        columns = table.read(kinds) if kinds else {}
    refuse_summaries(table, columns)
    kept = complete_rows(table, {name: columns[name] for name in needed + by})
    rows = select_rows(table, columns, kept)
    known = {name: known_levels(name, labelled[name], rows) for name in labelled.keys() & kinds}
    known |= {
        name: as_outcome(known[name], labelled[name]) for name in recipe.outcomes.keys() & kinds
    }
    rows = replace(rows, columns={**rows.columns, **known})
    return NewRows(
        recipe.predictors.apply(rows),
        _observed_responses(recipe.responses, rows, outputs) if outputs else None,
        row_precision_of(rows, roles.get("weights")),
        kept,
        tuple(table.notes),
        groups=tuple(group.apply(rows) for group in recipe.groups),
        trials=np.asarray(rows.columns[roles["trials"]]) if "trials" in roles else None,
        offset=recipe.offset.apply(rows)[:, 0] if recipe.offset else None,
    )


def known_levels(name: str, levels: tuple[str, ...], rows: Rows) -> Column:
    values = pd.Categorical(rows.columns[name])
    if not {*values.categories} <= {*levels}:
        unseen = np.flatnonzero(~values.isin(levels) & pd.notna(values))
        raise InputError(
            f"column {quote(name)} holds {quote(values[unseen[0]])} ({rows.where(unseen)}), "
            f"but the fitted rows hold only {listing(levels)}"
        )
    return values.set_categories(levels)


def _observed_responses(encoder: Encoder, rows: Rows, names: Collection[str]) -> np.ndarray | None:
    """The response, with NaN in rows that have none: those are often the ones to predict."""
    known = np.flatnonzero(~np.any([pd.isna(rows.columns[name]) for name in names], axis=0))
    if known.size == 0:
        return None
    columns = {name: rows.columns[name][known] for name in names}
    y = np.full((rows.count, len(encoder.columns)), np.nan)
    y[known] = encoder.apply(Rows(columns, len(known), lambda some: rows.where(known[some])))
    return y[:, 0] if y.shape[1] == 1 else y
