"""The options that say how to read DATA. A command gets them as `read_options`."""

from typing import Any

from validation.cli.options import gathering, option, switch

_PANEL = "Reading the table"


def _read_options(**given: Any) -> Any:
    from validation.data import ReadOptions  # loads pandas, which --help should not wait for

    return ReadOptions(**{name: value for name, value in given.items() if value is not None})


def _reading(kind: Any, metavar: str, help: str, default: Any = None) -> Any:
    return kind, default, option(metavar, help, _PANEL, show_default=bool(default))


with_table_options = gathering(
    "read_options",
    _read_options,
    {
        "drop_missing": switch(
            "--drop-missing", "Leave out rows that lack a needed value.", _PANEL
        ),
        "weights": _reading(str | None, "COLUMN", "The column of row precisions."),
        "trials": _reading(str | None, "COLUMN", "The column of binomial trials."),
        "offset": _reading(str | None, "COLUMN", "A column to add to the linear predictor."),
        "event": _reading(
            str | None,
            "COLUMN",
            "For times: 1 where the event was seen, 0 where the time is a lower bound. "
            "COLUMN=LABEL names the event.",
        ),
        "levels": _reading(
            str | None, "A,B,...", "The levels of an ordinal response, lowest first."
        ),
        "missing": _reading(
            list[str], "TEXT", "Another spelling of a missing value. Repeatable.", []
        ),
        "label": _reading(
            list[str], "TEXT", "A category that looks like a missing value. Repeatable.", []
        ),
        "separator": _reading(
            str | None, "CHAR", "What separates cells: a character, tab or space."
        ),
        "decimal": _reading(str | None, "CHAR", "The decimal mark: . or ,"),
        "skip_rows": _reading(int | None, "N", "The number of lines above the header."),
        "skip_after_header": _reading(
            int | None, "N", "The number of rows between the header and the data."
        ),
        "skip_footer": _reading(int | None, "N", "The number of lines below the data."),
        "sheet": _reading(str | None, "NAME", "The sheet of a workbook."),
        "codes": _reading(
            list[str], "COLUMN", "Read its Stata or SPSS numbers, not their labels. Repeatable.", []
        ),
        "encoding": _reading(str, "NAME", "The text encoding, such as cp1252 or utf-16.", "utf-8"),
    },
)
