"""Read a table once, and build the design of each formula from the same rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data.columns import Kind, Use, is_truth
from validation.data.design import Design, described
from validation.data.encoder import Encoder, Rows
from validation.data.formula import Formula, Side, mentioned_names, parse
from validation.data.options import ReadOptions
from validation.data.recipe import GroupEncoder, Recipe
from validation.data.rows import complete_rows, row_precision_of, select_rows, with_outcomes
from validation.data.sources import Source, open_table
from validation.data.summaries import refuse_summaries
from validation.data.table import Table


def load_design(source: Source, formula: str, options: ReadOptions | None = None) -> Design:
    """Build the design of one formula. See `load_designs`."""
    return load_designs(source, [formula], options)[0]


def load_designs(
    source: Source,
    formulas: Sequence[str],
    options: ReadOptions | None = None,
    *,
    allow_null: bool = False,
) -> list[Design]:
    """Build a design for each formula, all from the same rows.

    Parameters
    ----------
    source
        A CSV, TSV, xlsx, Parquet, Stata or SPSS file, a bundled data set's name, or a DataFrame.
    formulas
        Such as ``"y ~ x1 + center(x2)"`` or ``"y1 + y2 ~ ."``. A formula is code, and is run.
    options
        What to do about missing values, weights and a file that could be read in two ways.
    allow_null
        Take ``"y ~ 0"``, whose design is one column of zeros.
    """
    options = options or ReadOptions()
    if isinstance(formulas, str) or not formulas:
        raise InputError("formulas must be a list of one or more formulas")
    wanted = set().union(*map(mentioned_names, formulas))
    with open_table(source, wanted, options) as table:
        return read_designs(table, [parse(text, table, allow_null) for text in formulas])


def read_designs(table: Table, parsed: Sequence[Formula]) -> list[Design]:
    table.refuse_captions(uses := uses_of(parsed, table.options))
    columns = table.read(uses)
    refuse_summaries(table, columns)
    levels = {use: (*v.categories,) for use, v in columns.items() if isinstance(v, pd.Categorical)}
    rows = select_rows(table, columns, complete_rows(table, columns))
    del columns  # if rows were dropped, these are a second copy
    outcomes = {use: labels for use, labels in levels.items() if use.kind is Kind.RESPONSE}
    return [build_design(formula, rows, outcomes, table) for formula in parsed]


def uses_of(formulas: Sequence[Formula], options: ReadOptions) -> list[Use]:
    weights = [Use(name, Kind.NUMBERS) for name in filter(None, [options.roles.get("weights")])]
    return list(dict.fromkeys([*(use for formula in formulas for use in formula.uses), *weights]))


def build_design(
    formula: Formula, rows: Rows, outcomes: Mapping[Use, tuple[str, ...]], table: Table
) -> Design:
    """`outcomes` are the two labels of each response that has them."""
    own = {use: outcomes[use] for use in formula.uses if use in outcomes}
    if own and formula.trials:
        raise InputError("a response of two labels is one trial in each row, so it takes no others")
    rows, weights = with_outcomes(rows, own), table.options.roles.get("weights")
    responses, y = Encoder.learn(formula.responses, rows)
    if responses.columns != tuple(term.name for term in responses.terms):
        raise InputError(
            f"formula {quote(formula.text)}: each response must be one numeric column; two labels "
            "need no C(...), and I(y == 2) makes one value the success"
        )
    predictors, X = Encoder.learn(formula.predictors, rows)
    offset, shifts = _vector(formula, formula.offset, rows)
    trials, counts = _vector(formula, formula.trials, rows)
    encoders, groups = [], []
    for term in formula.groups:
        effects, Z = Encoder.learn(term.effects, rows)
        encoders.append(GroupEncoder(term, effects))
        groups.append(encoders[-1].apply(rows, Z))
    levels = {
        use: tuple(values.categories)
        for use in formula.uses
        if isinstance(values := rows.columns[use], pd.Categorical) and not is_truth(values)
    }
    notes = list(dict.fromkeys(table.notes))
    for use in formula.predictors.variables.values():
        if len(levels.get(use, ())) == 1:
            notes.append(f"Column {quote(use.name)} has only one label, {quote(levels[use][0])}.")
    notes += [
        f"Column {quote(use.name)} never holds {quote(text)}; it holds {listing(levels[use])}."
        for side in (formula.responses, *formula.inputs)
        for alias, text in side.compared
        if isinstance(text, str) and text not in levels.get(use := side.variables[alias], [text])
    ]
    notes += [
        f"In {quote(use.name)}, {quote(success)} counts as 1, the success, and {quote(other)} as 0."
        for use, (other, success) in own.items()
    ]
    recipe = Recipe(
        formula,
        responses,
        predictors,
        tuple(encoders),
        offset,
        trials,
        levels | own,
        weights,
        sole_input(formula, rows),
        rows.columns if predictors.factors or groups else None,
    )
    return Design(
        X,
        y[:, 0] if y.shape[1] == 1 else y,
        responses=responses.columns,
        row_precision=row_precision_of(rows, weights),
        formula=formula.text,
        notes=tuple(notes),
        recipe=recipe,
        groups=tuple(groups),
        trials=counts,
        offset=shifts,
        outcomes=next(iter(own.values()), ()),
        **described(recipe),
    )


def _vector(
    formula: Formula, side: Side | None, rows: Rows
) -> tuple[Encoder, np.ndarray] | tuple[None, None]:
    if side is None:
        return None, None
    encoder, matrix = Encoder.learn(side, rows)
    if any(term.levels for term in encoder.terms):
        raise InputError(f"formula {quote(formula.text)}: an offset must be a number")
    return encoder, matrix[:, 0]


def sole_input(formula: Formula, rows: Rows) -> tuple[str, np.ndarray] | None:
    inputs = [(use.name, rows.columns[use]) for use in formula.predictors.variables.values()]
    return inputs[0] if len(inputs) == 1 and isinstance(inputs[0][1], np.ndarray) else None
