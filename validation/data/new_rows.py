"""A further table, put into an existing design's columns."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analytic.covariates import Covariates, Grouping
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.core.text import likeness, listing, quote
from validation.data.cells import value_of
from validation.data.columns import Column, Kind, Use, relabelled
from validation.data.encoder import Encoder, Rows
from validation.data.options import ReadOptions
from validation.data.recipe import Recipe
from validation.data.rows import (
    complete_rows,
    find_gaps,
    row_precision_of,
    rows_without,
    select_rows,
    with_outcomes,
)
from validation.data.sources import Source, open_table
from validation.data.summaries import refuse_summaries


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
    if options.skip_after_header:  # the first table's captions; this one may have data there
        with suppress(InputError):
            return _load(recipe, source, replace(options, skip_after_header=None))
    return _load(recipe, source, options)


def _load(recipe: Recipe, source: Source, given: ReadOptions) -> NewRows:
    formula, levels = recipe.formula, recipe.levels
    inputs = [use for side in formula.inputs for use in side.variables.values()]
    by = [use for group in formula.groups for use in group.by if use not in inputs]
    outputs = [*formula.responses.variables.values()]
    counted = [*formula.trials.variables.values()] if formula.trials else []
    weights = [Use(recipe.weights, Kind.NUMBERS)] if recipe.weights else []
    seen = {level for each in levels.values() for level in each} - {*given.missing}
    options = replace(given, label=(*given.label, *seen))
    with open_table(source, {use.name for use in formula.uses}, options) as table:
        outputs, weights = (
            uses if all(use.name in table.positions for use in uses) else []
            for uses in (outputs, weights)
        )
        # With successes they are required, as those mean nothing alone.
        has_trials = outputs or all(use.name in table.positions for use in counted)
        counted = counted if has_trials else []
        uses = [*inputs, *by, *weights, *outputs, *counted]
        read_as = {
            use: use if use in by else Use(use.name, Kind.FITTED if use in levels else Kind.NUMBERS)
            for use in uses
        }
        found = table.read({*read_as.values()}) if uses else {}
        columns = {use: found[read_as[use]] for use in uses}
        refuse_summaries(table, columns)
    # Under cbind, a row with no response has no trials either.
    summed = {use.name for use in counted} >= {use.name for use in outputs} != set()
    needed = [*inputs, *by, *weights, *([] if summed else counted)]
    kept = complete_rows(table, {use: columns[use] for use in needed})
    rows = select_rows(table, columns, kept)
    for use in by:
        if use.kind is Kind.GROUPS:
            _check_new_groups(use, levels[use], rows, given.label)
    known = {u: known_levels(u, levels[u], rows) for u in uses if u in levels and u not in by}
    rows = replace(rows, columns={**rows.columns, **known})
    rows = with_outcomes(rows, {u: levels[u] for u in known if u.kind is Kind.RESPONSE})
    y = _where_known(recipe.responses, rows, outputs + counted) if outputs else None
    trials = _where_known(recipe.trials, rows, counted) if recipe.trials and has_trials else None
    if recipe.trials and (trials is None or np.isnan(trials).any()):
        table.notes.append("New rows that have no trials were each given one.")
    return NewRows(
        recipe.predictors.apply(rows),
        y,
        row_precision_of(rows, recipe.weights if weights else None),
        kept,
        tuple(table.notes),
        groups=tuple(group.apply(rows) for group in recipe.groups),
        trials=None if trials is None else np.nan_to_num(trials, nan=1),
        offset=recipe.offset.apply(rows)[:, 0] if recipe.offset else None,
    )


def known_levels(use: Use, levels: tuple[str, ...], rows: Rows) -> Column:
    """A number may be spelt otherwise than it was, as formats differ, if no level is in doubt."""
    values = pd.Categorical(rows.columns[use])
    labels = [*values.categories]
    if unseen := {*labels} - {*levels}:
        fitted, new = (Counter(map(value_of, each)) for each in (levels, labels))
        sure = {v: level for level in levels if fitted[v := value_of(level)] == new[v] == 1}
        sure.pop(None, None)
        labels = [sure.get(value_of(x), x) if x in unseen else x for x in labels]
    known = relabelled(values, labels, levels)
    if (strange := np.flatnonzero(pd.isna(known) & pd.notna(values))).size:
        raise InputError(
            f"column {quote(use.name)} holds {quote(values[strange[0]])} ({rows.where(strange)}), "
            f"but the fitted rows hold only {listing(levels)}"
        )
    return known


def _check_new_groups(use: Use, levels: Sequence[str], rows: Rows, real: Collection[str]) -> None:
    """Any label is a group, so a fitted one in another spelling would pass for a new one."""

    def form(label: str) -> object:
        return (likeness(label) or label) if (value := value_of(label)) is None else value

    values, fitted = pd.Categorical(rows.columns[use]), {form(level): level for level in levels}
    for label in sorted({*values.categories} - {*levels, *real}):
        if other := fitted.get(form(label)):
            raise InputError(
                f"column {quote(use.name)} holds {quote(label)} "
                f"({rows.where(np.flatnonzero(values == label))}), and the fitted rows "
                f"{quote(other)}; spell them alike, or pass --label {quote(label)} for a new group"
            )


def _where_known(encoder: Encoder, rows: Rows, uses: Collection[Use]) -> np.ndarray | None:
    """With NaN in rows that lack one of the columns: those are often the ones to predict."""
    known = rows_without(find_gaps({use: rows.columns[use] for use in uses}), rows.count)
    if known.size == 0:
        return None
    columns = {use: rows.columns[use][known] for use in uses}
    y = np.full((rows.count, len(encoder.columns)), np.nan)
    y[known] = encoder.apply(Rows(columns, len(known), lambda some: rows.where(known[some])))
    return y[:, 0] if y.shape[1] == 1 else y
