"""Read a table once, and build the design of each formula from the same rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from validation.data.design import Design, NewRows
from validation.data.formula import Formula, mentioned_names, parse
from validation.data.names import listing, quote, tidy
from validation.data.options import ReadOptions
from validation.data.recipe import Encoder, Recipe, Rows
from validation.data.sources import Source, open_table
from validation.data.table import Column, Kind, Table
from validation.errors import InputError


def load_design(source: Source, formula: str, options: ReadOptions | None = None) -> Design:
    """Build the design of one formula. See `load_designs`."""
    return load_designs(source, [formula], options)[0]


def load_designs(
    source: Source, formulas: Sequence[str], options: ReadOptions | None = None
) -> list[Design]:
    """Build a design for each formula, all from the same rows.

    Parameters
    ----------
    source
        A CSV, TSV, xlsx or Parquet file, the name of a bundled data set, or a DataFrame.
    formulas
        Such as ``"y ~ x1 + center(x2)"`` or ``"y1 + y2 ~ ."``. A formula is code, and is run.
    options
        What to do about missing values, weights and a file that could be read in two ways.
    """
    options = options or ReadOptions()
    if isinstance(formulas, str) or not formulas:
        raise InputError("formulas must be a list of one or more formulas")
    weights = None if options.weights is None else tidy(options.weights)
    wanted = set().union(*map(mentioned_names, formulas))
    with open_table(source, wanted, options) as table:
        parsed = [parse(formula, table, reserved=weights) for formula in formulas]
        columns = table.read(_kinds(parsed, weights))
    rows = _select(table, columns, _complete(table, columns))
    del columns  # if rows were dropped, these are a second copy
    return [_build(formula, rows, weights, tuple(table.notes)) for formula in parsed]


def load_new_rows(recipe: Recipe, source: Source, options: ReadOptions) -> NewRows:
    """Read a further table into an existing design's columns."""
    inputs = list(recipe.predictors.side.variables.values())
    outputs = list(recipe.responses.side.variables.values())
    with open_table(source, {*inputs, *outputs}, options) as table:
        if not all(name in table.positions for name in outputs):
            outputs = []
        weights = recipe.weights if recipe.weights in table.positions else None
        needed = [*inputs, *filter(None, [weights])]
        kinds = {n: Kind.LABELS if n in recipe.levels else Kind.NUMBERS for n in needed + outputs}
        columns = table.read(kinds) if kinds else {}
    kept = _complete(table, {name: columns[name] for name in needed})
    rows = _select(table, columns, kept)
    rows = replace(rows, columns={n: _known_levels(n, recipe, rows) for n in rows.columns})
    y = _observed_responses(recipe.responses, rows, outputs) if outputs else None
    X = recipe.predictors.apply(rows)
    return NewRows(X, y, _row_precision(rows, weights), kept, tuple(table.notes))


def _kinds(formulas: Sequence[Formula], weights: str | None) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for formula in formulas:
        kinds |= dict.fromkeys(formula.predictors.variables.values(), Kind.EITHER)
    for formula in formulas:
        kinds |= dict.fromkeys(formula.responses.variables.values(), Kind.NUMBERS)
    for formula in formulas:
        for side in (formula.predictors, formula.responses):
            kinds |= dict.fromkeys(side.declared_categorical, Kind.DECLARED)
    return kinds if weights is None else kinds | {weights: Kind.NUMBERS}


def _complete(table: Table, columns: Mapping[str, Column]) -> np.ndarray:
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


def _select(table: Table, columns: Mapping[str, Column], kept: np.ndarray) -> Rows:
    selected = {}
    for name, values in columns.items():
        values = values if len(kept) == len(values) else values[kept]
        if isinstance(values, pd.Categorical):
            values = values.remove_unused_categories()
        elif (infinite := np.isinf(values)).any():
            raise InputError(f"column {quote(name)} is infinite in {table.where(kept[infinite])}")
        selected[name] = values
    return Rows(selected, len(kept), lambda rows: table.where(kept[rows]))


def _build(formula: Formula, rows: Rows, weights: str | None, notes: tuple[str, ...]) -> Design:
    responses, y = Encoder.learn(formula.responses, rows)
    if responses.columns != responses.terms:
        raise InputError(f"formula {quote(formula.text)}: each response must be one numeric column")
    predictors, X = Encoder.learn(formula.predictors, rows)
    levels = {
        name: tuple(values.categories)
        for name, values in rows.columns.items()
        if isinstance(values, pd.Categorical)
    }
    for name in formula.predictors.variables.values():
        if len(levels.get(name, ())) == 1:
            notes += (f"Column {quote(name)} has only one label, {quote(levels[name][0])}.",)
    return Design(
        X,
        y[:, 0] if y.shape[1] == 1 else y,
        predictors.columns,
        responses.columns,
        _row_precision(rows, weights),
        predictors.terms,
        formula.text,
        notes,
        Recipe(responses, predictors, levels, weights, _sole_input(formula, rows)),
    )


def _sole_input(formula: Formula, rows: Rows) -> tuple[str, np.ndarray] | None:
    inputs = [(name, rows.columns[name]) for name in formula.predictors.variables.values()]
    return inputs[0] if len(inputs) == 1 and isinstance(inputs[0][1], np.ndarray) else None


def _row_precision(rows: Rows, weights: str | None) -> np.ndarray | None:
    if weights is None:
        return None
    values = np.asarray(rows.columns[weights])
    if (values <= 0).any():
        where = rows.where(np.flatnonzero(values <= 0))
        raise InputError(f"weights must be positive, and {quote(weights)} is not in {where}")
    return values


def _known_levels(name: str, recipe: Recipe, rows: Rows) -> Column:
    values = rows.columns[name]
    if not isinstance(values, pd.Categorical):
        return values
    levels = recipe.levels[name]
    if (unseen := np.flatnonzero(~values.isin(levels) & pd.notna(values))).size:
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
