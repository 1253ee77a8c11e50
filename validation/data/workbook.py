"""A workbook's sheet as lines of delimited text, so that one reader serves both."""

import csv
import io
import warnings
from collections.abc import Collection, Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from validation.core.errors import InputError
from validation.core.text import listing, quote, tidy
from validation.data.limits import HEADER_WITHIN
from validation.data.options import ReadOptions


def sheet_lines(path: Path, wanted: Collection[str], options: ReadOptions) -> io.StringIO:
    """One line for each row of the sheet. Formulas give the values that were saved with them."""
    import openpyxl

    def spelt(value: object) -> str:
        text = "" if value is None else tidy(value)
        return text.replace(".", options.decimal or ".") if isinstance(value, float) else text

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles, not values
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet = _choose(book.worksheets, options.sheet, wanted)
            rows = [[*map(spelt, row)] for row in _rows(sheet)]
    except (BadZipFile, KeyError, ParseError) as error:
        raise InputError(f"it is not a readable xlsx workbook ({error})") from None
    columns = filter(any, zip_longest(*rows, fillvalue=""))  # a style alone can widen a sheet
    csv.writer(text := io.StringIO(), "excel-tab").writerows(zip(*columns, strict=True))
    return io.StringIO(text.getvalue(), newline=None)


def _choose(sheets: list[Any], name: str | None, wanted: Collection[str]) -> Any:
    """The sheet of this name, or else the only visible one that has the wanted columns."""
    if name is None:
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        matches = [sheet for sheet in visible if _has_header(sheet, wanted)] or visible
        problem = "it has several sheets"
    else:
        matches = [sheet for sheet in sheets if sheet.title == name]
        problem = f"it has no sheet {quote(name)}"
    if len(matches) != 1:
        titles = listing([sheet.title for sheet in matches or sheets])
        raise InputError(f"{problem}; pass --sheet with one of {titles}")
    return matches[0]


def _has_header(sheet: Any, wanted: Collection[str]) -> bool:
    rows = islice(_rows(sheet), HEADER_WITHIN)
    return any(tidy(value) in wanted for row in rows for value in row if value is not None)


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table short
    return sheet.iter_rows(values_only=True)
