"""The choices that settle how a table is read."""

import csv
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

from validation.core.errors import InputError
from validation.core.text import tidy
from validation.data.cells import parse_number, value_of
from validation.data.limits import MAX_SKIPPED

_ROLES = ("weights", "trials", "offset", "event")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a table. Most files need none of these, and a refusal names the one to give.

    Attributes
    ----------
    drop_missing
        Drop the rows in which a needed cell is empty, ``NA``, ``N/A``, ``#N/A``, ``NaN`` or
        ``NULL``, instead of refusing them. Compared models all lose the same rows.
    weights
        The column of row precisions, not counts: a row of weight 2 has half the noise variance.
    trials, offset
        The column of binomial trials; a column that is added to the linear predictor.
    missing
        Further spellings of a missing value, such as ``"?"`` or ``"-999"``.
    label
        Text that looks like a missing value but is a category, such as ``"NA"`` or ``"-"``.
    separator
        One character, ``"tab"``, or ``"space"`` for any run of spaces. The usual ones are found.
    decimal
        The decimal mark, ``"."`` or ``","``, where no cell shows what ``1,234`` means.
    skip_rows
        The number of lines above the header, if that is below line 100.
    skip_after_header, skip_footer
        The number of rows between the header and the data, such as a survey's questions; and of
        lines below the data, blank ones aside. 0 keeps a row that looks like a caption or a total.
    sheet
        The name of the workbook's sheet, if several have the columns.
    encoding
        The text encoding, by any name that Python knows.
    codes
        Columns of a Stata or SPSS file to read as their numbers, not as their value labels.
    event
        For times, the column that is 1 where the event was seen and 0 where the time is only a
        lower bound. ``"status=dead"`` says which of two labels is the event.
    levels
        The levels of an ordinal response, lowest first: a list, or ``"low,mid,high"``.
    ordered
        Whether the response is known to be ordinal. Its labels then need an order, which the codes
        of a Stata or SPSS file may give. An ordinal model sets this on the command line.
    """

    drop_missing: bool = False
    weights: str | None = None
    trials: str | None = None
    offset: str | None = None
    missing: tuple[str, ...] = ()
    label: tuple[str, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    skip_after_header: int | None = None
    codes: tuple[str, ...] = ()
    event: str | None = None
    levels: tuple[str, ...] = ()
    ordered: bool = False

    def __post_init__(self) -> None:
        # Values may come straight from a TOML file, so their types are not to be trusted.
        for name in (*_ROLES, "separator", "decimal", "sheet", "encoding"):
            self._require(name, isinstance(getattr(self, name), str | None), "text")
        for name in ("skip_rows", "skip_footer", "skip_after_header"):
            count = getattr(self, name)
            self._require(name, count is None or (type(count) is int and count >= 0), "0 or more")
        for name in ("skip_footer", "skip_after_header"):
            self._require(name, (getattr(self, name) or 0) <= MAX_SKIPPED, f"{MAX_SKIPPED} at most")
        for name in ("drop_missing", "ordered"):
            self._require(name, isinstance(getattr(self, name), bool), "true or false")
        self._require("decimal", self.decimal in (None, ".", ","), "'.' or ','")
        if isinstance(text := vars(self)["levels"], str):
            [levels] = csv.reader([tidy(text)], skipinitialspace=True)
            object.__setattr__(self, "levels", levels or [""])
        for name in ("missing", "label", "codes", "levels"):
            given = getattr(self, name)
            values = given if isinstance(given, list | tuple) else [given]
            self._require(name, all(isinstance(v, str | Real) for v in values), "text, or a list")
            object.__setattr__(self, name, tuple(str(value).strip() for value in values))
        object.__setattr__(self, "levels", tuple(map(tidy, self.levels)))
        distinct = len({value_of(x) or x for x in self.levels if x}) == len(self.levels) != 1
        self._require("levels", distinct, "two or more different labels, as in low,mid,high")
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            valid = len(separator) == 1 and separator not in '"\r\n'
            self._require("separator", valid, "one character, 'tab' or 'space'")
            object.__setattr__(self, "separator", separator)

    @property
    def roles(self) -> dict[str, str]:
        """The columns that options name, by option."""
        return {role: tidy(name) for role in _ROLES if (name := getattr(self, role)) is not None}

    @cached_property
    def missing_numbers(self) -> list[float]:
        parsed = (parse_number(text, self.decimal) for text in self.missing)
        return [code for code in parsed if code is not None]

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise InputError(f"{name} must be {expected}, not {getattr(self, name)!r}")
