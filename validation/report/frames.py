"""The tables of a description as data frames, and as CSV."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import pandas as pd

from validation.report.blocks import Block, Graphic, Marked, Numeric, Section, Tabular, shown
from validation.report.wording import ABSENT

T = TypeVar("T")

_NUMBER = r"[-+]?[0-9][0-9,]*\.?[0-9]*(?:e[-+]?[0-9]+)?"
_WITH_ERROR = re.compile(rf"({_NUMBER})(?: ± ({_NUMBER}))?")
_FORMULA = re.compile(r"\s*[-=+@]|[\t\r]")  # what a spreadsheet would run


def by_title(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    """A title that comes again is numbered."""
    found: dict[str, T] = {}
    for title, each in pairs:
        name, count = title, 1
        while name in found:
            name = f"{title} {(count := count + 1)}"
        found[name] = each
    return found


def tables(blocks: Iterable[Block]) -> dict[str, Tabular]:
    """Those that the terminal shows, each under the title of its section."""

    def under(title: str, blocks: Iterable[Block]) -> Iterator[tuple[str, Tabular]]:
        for block in blocks:
            if isinstance(block, Section):
                yield from under(block.title or title, block.blocks)
            elif isinstance(block, Tabular):
                yield title, block

    return by_title(under("Table", shown(blocks, details=False)))


def frame_of(table: Tabular) -> pd.DataFrame:
    """Indexed by its first column. An error, an interval or a doubt gets columns of its own."""
    columns: dict[str, list[Any]] = {}
    for j, heading in enumerate(table.headings):
        cells = [_parts(row[j] if j < len(row) else "", table.is_numeric(j)) for row in table.rows]
        for part in sorted({key: 0 for cell in cells for key in cell}, key=bool):
            columns[f"{heading} {part}".strip()] = [cell.get(part) for cell in cells]
    return pd.DataFrame(columns).set_index(next(iter(columns)))


def _parts(cell: str | Marked | Graphic, numeric: bool) -> dict[str, Any]:
    if isinstance(cell, Numeric):
        return cell.parts
    text = cell.text if isinstance(cell, Marked) else cell if isinstance(cell, str) else ""
    if not numeric:
        return {"": str(text)}
    if found := _WITH_ERROR.fullmatch(text):
        numbers = (float(each.replace(",", "")) for each in found.groups() if each)
        return dict(zip(("", "error"), numbers, strict=False))
    return {"": None if text in ("", ABSENT) else str(text)}


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """With its index as a column, and an apostrophe before text that looks like a formula."""

    def guarded(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    return frame.reset_index().map(guarded).rename(columns=guarded)


def files(blocks: Iterable[Block]) -> dict[str, pd.DataFrame]:
    """Every table, ready to be written, by the name of its file."""
    stems = by_title(
        ("-".join(re.findall(r"[a-z0-9]+", title.lower()))[:60], table)
        for title, table in tables(blocks).items()
    )
    return {f"table-{k.replace(' ', '-')}.csv": as_text(frame_of(v)) for k, v in stems.items()}
