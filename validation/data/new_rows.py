"""A further table, put into an existing design's columns."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analytic.covariates import Covariates, Grouping
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.core.text import likeness, quote
from validation.data.cells import value_of
from validation.data.columns import Kind, Use, read_columns
from validation.data.options import ReadOptions
from validation.data.recipe import Recipe
from validation.data.rows import Screen
from validation.data.sources import Source, open_table
from validation.data.table import Places, Table


@dataclass(frozen=True, eq=False)
class NewRows:
    """Further rows, in the columns of an existing design.

    Attributes
    ----------
    X, y, row_precision, notes, groups, trials, event, offset
        As in `Design`. What the table lacks is None, and `y` is NaN where only some rows lack it.
    rows
        Each row's position in its table, from 0. Dropped rows leave gaps.
    """

    X: Array
    y: Array | None
    row_precision: Array | None
    rows: NDArray[np.intp]
    notes: tuple[str, ...] = ()
    _: KW_ONLY
    groups: tuple[Grouping, ...] = field(default=(), repr=False)
    trials: Array | None = None
    event: Array | None = None
    offset: Array | None = None
    places: Places | None = field(default=None, repr=False)

    @property
    def covariates(self) -> Covariates:
        """X with all else that is known of the rows. Give this to a posterior."""
        vectors = {"trials": self.trials, "event": self.event, "offset": self.offset}
        return Covariates(self.X, groups=self.groups, **vectors)  # type: ignore[arg-type]


def load_new_rows(fitted: Recipe, source: Source, given: ReadOptions) -> NewRows:
    if given.skip_after_header:  # the first table's captions; this one may have data there
        with suppress(InputError):
            return load_new_rows(fitted, source, replace(given, skip_after_header=None))
    formula, levels, grouping = fitted.formula, fitted.levels, fitted.formula.only_grouping
    seen = {level for each in levels.values() for level in each} - {*given.missing}
    options = replace(given, label=(*given.label, *seen))
    with open_table(source, {use.name for use in formula.uses}, options) as table:
        needed, optional = _uses_in(table, fitted)
        # What a column holds was settled by the fitted rows. Only groups may have new labels.
        kinds = dict.fromkeys(levels, Kind.FITTED) | {use: use.kind for use in grouping}
        read_as = {use: Use(use.name, kinds.get(use, Kind.NUMBERS)) for use in needed + optional}
        [found] = read_columns(table, [*read_as.values()], whole=True)
        screen = Screen(table, needed)
        rows = screen.complete(found[[*read_as.values()]].set_axis([*read_as], axis=1))
        screen.conclude()
    for use in grouping:
        if use.kind is Kind.GROUPS:
            _refuse_respelt(use, rows[use], levels[use], given.label, table)
    new = fitted.on(rows, table)
    y, trials = new.responses.vector.copy(), new.trials.vector if new.trials else None
    if trials is not None and np.isnan(trials).any():
        y[np.isnan(trials)] = np.nan
        table.notes.append("New rows that have no trials were each given one.")
    if (event := new.event) is not None and (unsure := np.isnan(event) & ~np.isnan(y)).any():
        y[unsure] = np.nan
        table.notes.append("New rows that do not say whether the event was seen are not scored.")
    return NewRows(
        new.predictors.matrix[:, int(fitted.drops_intercept) :],
        None if np.isnan(y).all() else y,
        new.row_precision if formula.weights in needed else None,
        rows.index.to_numpy(),
        tuple(table.notes),
        groups=tuple(group.grouping() for group in new.groups),
        trials=None if trials is None or np.isnan(trials).all() else np.nan_to_num(trials, nan=1),
        event=None if event is None else np.nan_to_num(event, nan=1),
        offset=new.offset.vector if new.offset else None,
        places=table.places,
    )


def _uses_in(table: Table, fitted: Recipe) -> tuple[list[Use], list[Use]]:
    """The columns that every new row needs, and those that a row to be predicted may lack."""

    def if_present(uses: list[Use]) -> list[Use]:
        return uses if all(use.name in table.positions for use in uses) else []

    formula = fitted.formula
    inputs = [*(use for side in formula.inputs for use in side.uses), *formula.only_grouping]
    inputs += if_present([formula.weights] if formula.weights else [])
    responses = if_present(formula.responses.uses)
    trials = formula.trials.uses if formula.trials else []
    if not responses:  # successes would mean nothing without their trials
        return [*inputs, *if_present(trials)], []
    if {use.name for use in responses} <= {use.name for use in trials}:  # as in cbind(k, failures)
        return inputs, [*responses, *trials]
    return [*inputs, *trials], [*responses, *if_present([formula.event] if formula.event else [])]


def _refuse_respelt(
    use: Use, column: pd.Series, levels: Sequence[str], vouched: Collection[str], table: Table
) -> None:
    """Any label is a group, so a fitted one in another spelling would pass for a new one."""

    def form(label: str) -> object:
        return (likeness(label) or label) if (value := value_of(label)) is None else value

    fitted = {form(level): level for level in levels}
    for label in sorted({*column.cat.categories} - {*levels, *vouched}):
        if other := fitted.get(form(label)):
            raise InputError(
                f"column {quote(use.name)} holds {quote(label)} "
                f"({table.where(column.index[column == label])}), and the fitted rows "
                f"{quote(other)}; spell them alike, or pass --label {quote(label)} for a new group"
            )
