"""Read a table once, and build the design of each formula from the same rows."""

from collections.abc import Sequence

from validation.core.errors import InputError
from validation.data.columns import read_columns
from validation.data.design import Design
from validation.data.formula import Formula, mentioned_names, parse
from validation.data.options import ReadOptions
from validation.data.recipe import Recipe
from validation.data.rows import Screen, refuse_captions
from validation.data.sources import Source, open_table
from validation.data.table import Table


def load_design(source: Source, formula: str, options: ReadOptions | None = None) -> Design:
    """Read a table, and build the design of a formula.

    Parameters
    ----------
    source
        A CSV, TSV, xlsx, Parquet, Stata or SPSS file, a bundled data set's name, or a DataFrame.
    formula
        Such as ``"y ~ x1 + center(x2)"`` or ``"y1 + y2 ~ ."``. A formula is code, and is run.
    options
        What to do about missing values, weights and a file that could be read in two ways.

    Notes
    -----
    The header is the line that holds the formula's names, and a workbook's sheet is the one that
    has it. A title, blank rows, padding, a byte-order mark, decimal commas, grouped thousands,
    NumPy's ``#`` and R's row names do no harm. A column's decimal mark comes from its own cells,
    or else from all the others'.

    A categorical column of a DataFrame or Parquet file keeps the order of its levels. A Stata or
    SPSS column whose values all have labels becomes categories, in the order of their codes.

    A row is refused as a summary if it is the sum or the mean of the others more closely than
    chance allows, or if it is the last and starts with a word such as "Total". Sums are found
    anywhere, and means in the first row and the last ten.
    """
    return load_designs(source, [formula], options)[0]


def load_designs(
    source: Source,
    formulas: Sequence[str],
    options: ReadOptions | None = None,
    *,
    allow_null: bool = False,
) -> list[Design]:
    """As `load_design`, for several formulas, which all keep the same rows.

    With `allow_null`, one may be ``"y ~ 0"``, whose design is one column of zeros.
    """
    if isinstance(formulas, str) or not formulas:
        raise InputError("formulas must be a list of one or more formulas")
    wanted = set().union(*map(mentioned_names, formulas))
    with open_table(source, wanted, options or ReadOptions()) as table:
        return read_designs(table, [parse(text, table, allow_null) for text in formulas])


def read_designs(table: Table, formulas: Sequence[Formula]) -> list[Design]:
    uses = list(dict.fromkeys(use for formula in formulas for use in formula.uses))
    refuse_captions(table, uses)
    screen = Screen(table, uses)
    [rows] = map(screen.complete, read_columns(table, uses, whole=True))
    screen.conclude()
    return [Design.of(Recipe.learn(each, rows, table), table.notes) for each in formulas]
