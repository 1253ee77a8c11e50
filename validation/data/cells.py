"""What a cell's text means: a number, a missing value or a label."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from validation.core.text import tidy

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null"})
# What spreadsheets, SAS, Stata and people put where there is no value.
PLACEHOLDER = re.compile(r"[-–—.?…]+|\.[a-zA-Z_]|#[A-Z][A-Z/0]+[!?]")
TRUTH = {"true": True, "false": False}
WHICH_MARK = "say which decimal mark the file uses, with --decimal . or --decimal ,"
_ONES = str.maketrans("23456789", "1" * 8)

# Percentages, money, measurements with a unit, dates and times: numbers that we cannot read.
QUANTITY = re.compile(
    r"(?:[A-Z]{3} |R\$|\W{1,3})?\d[\d\W]*(?:\S{1,6}\W*)?"
    r"|\d{4}-\d\d-\d\d\D.*|(?:\d\d?\W+)?[^\W\d]{3,9}\W+(?:\d\d?\W+)?\d{4}\b.*|\d\d?-\w{3}-\d\d"
)


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?P<group>[{grouping} '’])\d{{3}}(?:(?P=group)\d{{3}})*|\d+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return re.compile(rf"[-+]?(?:{digits}(?:e[-+]?\d+)?|inf|infinity)", re.IGNORECASE)


# While the mark is unknown, "1,234" could be either of two numbers, so it is neither.
_NUMBER = {
    ".": _number_pattern(".", ","),
    ",": _number_pattern(",", "."),
    None: _number_pattern(".", ""),
}
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")


def plain_number(text: str, decimal: str | None) -> str | None:
    """Tidied text as Python would read it, if it spells a number under this decimal mark."""
    text = text.replace("−", "-")
    match = _NUMBER[decimal].fullmatch(text)
    if match is None:
        return None
    return text.replace(match["group"] or " ", "").replace(",", ".")


def parse_number(text: str, decimal: str | None) -> float | None:
    return float(plain) if (plain := plain_number(text, decimal)) else None


def is_word(text: str) -> bool:
    """Whether it is neither a number, under either mark, nor a date or a missing value."""
    numeric = (
        re.fullmatch(r"\W*\d[\d\W]*", text) or plain_number(text, ".") or plain_number(text, ",")
    )
    return not numeric and text not in MISSING


def value_of(label: str) -> Decimal | None:
    """The number that a label spells, with all its digits. True is 1."""
    if label.lower() in TRUTH:
        return Decimal(TRUTH[label.lower()])
    return Decimal(label) if len(label) < 40 and _PLAIN.fullmatch(label) else None


def number_sql(column: str, decimal: str | None) -> str:
    """SQL for the common cases of `parse_number`, and NULL for the rest."""
    text = f"replace(replace({column}, '.', '?'), ',', '.')" if decimal == "," else column
    # DuckDB would read the code 1_2 as twelve.
    return f"CASE WHEN NOT contains({column}, '_') THEN TRY_CAST({text} AS DOUBLE) END"


def marks_in(cells: Iterable[str]) -> dict[str | None, str]:
    """Each decimal mark that a cell needs, with that cell. Under None is one that either fits."""
    found: dict[str | None, str] = {}
    # Cells that differ only in digits other than 0 are read alike.
    forms = {cell.translate(_ONES): cell for cell in cells}
    for cell in (tidy(cell) for cell in forms.values() if "." in cell or "," in cell):
        if marks := [mark for mark in ".," if plain_number(cell, mark)]:
            found.setdefault(marks[0] if len(marks) == 1 else None, cell)
    return found


def relabelled(text: pd.Categorical, labels: Sequence, order: Sequence) -> pd.Categorical:
    """Each category becomes its entry of `labels`, and is missing if that is not in `order`."""
    place = {label: j for j, label in enumerate(order)}
    codes = np.array([*(place.get(label, -1) for label in labels), -1], dtype=np.int32)
    return pd.Categorical.from_codes(codes[text.codes], list(order))
