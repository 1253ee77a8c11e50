"""Read a table once, and build the design of each formula from the same rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from validation.core.errors import InputError
from validation.core.text import quote
from validation.data.design import Design, described
from validation.data.formula import Formula, mentioned_names, parse
from validation.data.options import ReadOptions
from validation.data.recipe import Encoder, GroupEncoder, Recipe, Rows
from validation.data.rows import as_outcome, complete_rows, row_precision_of, select_rows
from validation.data.sources import Source, open_table
from validation.data.summaries import refuse_summaries
from validation.data.table import Kind, Table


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
    wanted = set().union(*map(mentioned_names, formulas))
    with open_table(source, wanted, options) as table:
        return read_designs(table, [parse(formula, table) for formula in formulas])


def read_designs(table: Table, parsed: Sequence[Formula]) -> list[Design]:
    roles = table.options.roles
    kinds = column_kinds(parsed, roles)
    columns = table.read(kinds)
    refuse_summaries(table, columns)
    outcomes = {}
    for name, values in columns.items():
        if kinds[name] is Kind.RESPONSE and isinstance(values, pd.Categorical):
            outcomes[name] = tuple(values.remove_unused_categories().categories)
            columns[name] = as_outcome(values, outcomes[name])
    rows = select_rows(table, columns, complete_rows(table, columns))
    del columns  # if rows were dropped, these are a second copy
    return [build_design(formula, rows, roles, outcomes, table.notes) for formula in parsed]


def column_kinds(formulas: Sequence[Formula], roles: Mapping[str, str]) -> dict[str, Kind]:
    """A later use of a column overrules an earlier one."""
    inputs = [side for formula in formulas for side in formula.inputs]
    responses = [formula.responses for formula in formulas]
    uses = {
        Kind.GROUPS: [name for formula in formulas for term in formula.groups for name in term.by],
        Kind.EITHER: [name for side in inputs for name in side.variables.values()],
        Kind.RESPONSE: [name for side in responses for name in side.variables.values()],
        Kind.DECLARED: [name for side in inputs + responses for name in side.declared_categorical],
        Kind.NUMBERS: list(roles.values()),
    }
    return {name: kind for kind, names in uses.items() for name in names}


def build_design(
    formula: Formula,
    rows: Rows,
    roles: Mapping[str, str],
    outcomes: Mapping[str, tuple[str, ...]],
    table_notes: Sequence[str],
) -> Design:
    responses, y = Encoder.learn(formula.responses, rows)
    if responses.columns != tuple(term.name for term in responses.terms):
        raise InputError(f"formula {quote(formula.text)}: each response must be one numeric column")
    predictors, X = Encoder.learn(formula.predictors, rows)
    offset, shifts = Encoder.learn(formula.offset, rows) if formula.offset else (None, None)
    if offset and any(term.levels for term in offset.terms):
        raise InputError(f"formula {quote(formula.text)}: an offset must be a number")
    encoders, groups = [], []
    for term in formula.groups:
        effects, Z = Encoder.learn(term.effects, rows)
        encoders.append(GroupEncoder(term, effects))
        groups.append(encoders[-1].apply(rows, Z))
    used = [
        name for side in (formula.responses, *formula.inputs) for name in side.variables.values()
    ]
    levels = {
        name: tuple(values.categories)
        for name in used
        if isinstance(values := rows.columns[name], pd.Categorical)
    }
    notes = list(table_notes)
    for name in formula.predictors.variables.values():
        if len(levels.get(name, ())) == 1:
            notes.append(f"Column {quote(name)} has only one label, {quote(levels[name][0])}.")
    own = {name: outcomes[name] for name in used if name in outcomes}
    notes += [
        f"In {quote(k)}, {quote(v[1])} counts as 1 and {quote(v[0])} as 0." for k, v in own.items()
    ]
    has_factors = any(
        t.levels for e in (predictors, *(g.effects for g in encoders)) for t in e.terms
    )
    recipe = Recipe(
        responses,
        predictors,
        tuple(encoders),
        offset,
        levels,
        own,
        roles,
        _sole_input(formula, rows),
        rows.columns if has_factors else None,
    )
    return Design(
        X,
        y[:, 0] if y.shape[1] == 1 else y,
        responses=responses.columns,
        row_precision=row_precision_of(rows, roles.get("weights")),
        formula=formula.text,
        notes=tuple(notes),
        recipe=recipe,
        groups=tuple(groups),
        trials=np.asarray(rows.columns[roles["trials"]]) if "trials" in roles else None,
        offset=None if shifts is None else shifts[:, 0],
        outcomes=next(iter(own.values()), ()),
        **described(recipe),
    )


def _sole_input(formula: Formula, rows: Rows) -> tuple[str, np.ndarray] | None:
    inputs = [(name, rows.columns[name]) for name in formula.predictors.variables.values()]
    return inputs[0] if len(inputs) == 1 and isinstance(inputs[0][1], np.ndarray) else None
