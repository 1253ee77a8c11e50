"""Blocks as lines of text: in colour for a terminal, and plain for a repr."""

import io
from collections.abc import Iterable, Iterator

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from validation.core.text import printable
from validation.report import blocks as b

_STYLES = {
    "pass": "green",
    "fail": "bold red",
    "inconclusive": "yellow",
    "skipped": "dim",
    "strong": "bold",
}
_MOST_ROWS, _LAST_ROWS = 200, 5
_UNWRAPPED = 10_000  # columns


def show(blocks: Iterable[b.Block], out: Console | None, err: Console) -> None:
    """Print the remarks to `err`, and the rest to `out`, ending with the headline."""
    kept = b.shown(blocks, details=False)
    for remark in (block for block in kept if isinstance(block, b.Remark)):
        _print([remark], err)
    if out:
        rest = [block for block in kept if not isinstance(block, b.Remark)]
        _print(sorted(rest, key=lambda block: isinstance(block, b.Headline)), out)


def as_text(blocks: Iterable[b.Block]) -> str:
    written = io.StringIO()
    console = Console(file=written, width=_UNWRAPPED, color_system=None, force_jupyter=False)
    _print(b.shown(blocks, details=False), console)
    return written.getvalue().rstrip()


def _print(blocks: list[b.Block], console: Console) -> None:
    """A blank line parts one block from the next, unless they are alike or the first is a title."""
    previous = None
    for block in b.flattened(blocks):
        runs_on = type(block) is type(previous) and not isinstance(block, b.Tabular)
        if previous and not runs_on and not isinstance(previous, b.Section):
            console.print()
        for line in _lines(block, console):
            line.rstrip()
            console.print(line, soft_wrap=True)
        previous = block


def _lines(block: b.Block, console: Console) -> Iterator[Text]:
    match block:
        case b.Headline([first, *others], verdict, cause) if verdict:
            blamed = f" (cause: {cause})" if cause else ""
            yield _text(b.Marked(verdict.upper(), verdict)) + _text(f"{blamed}. {first}")
            yield from map(_text, others)
        case b.Headline(lines) | b.Code(lines):
            yield from map(_text, lines)
        case b.Remark(text, warning=True):
            yield _text(f"warning: {text}")
        case b.Paragraph(text) | b.Note(text) | b.Remark(text):
            yield _text(text)
        case b.Items(items):
            yield from (Text(f"{i}. ") + _text(item) for i, item in enumerate(items, start=1))
        case b.Section(title) if title:
            yield _text(b.Marked(title, "strong"))
        case b.Tabular():
            for segments in console.render_lines(_table(block), pad=False):
                yield Text.assemble(*((part.text, part.style or "") for part in segments))


def _table(block: b.Tabular) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for j, heading in enumerate(block.headings):
        table.add_column(
            _text(heading), justify="right" if block.is_numeric(j) else "left", overflow="fold"
        )
    rows = block.rows
    if len(rows) > _MOST_ROWS:
        gap = [f"({len(rows) - _MOST_ROWS:,} more in results.json)"]
        rows = [*rows[: _MOST_ROWS - _LAST_ROWS], gap, *rows[-_LAST_ROWS:]]
    for row in rows:
        table.add_row(*map(_text, row))
    return table


def _text(cell: object) -> Text:
    """As `Text`, which rich never reads as markup."""
    if isinstance(cell, b.Marked):
        return Text.assemble((printable(cell.text), _STYLES.get(cell.style, "")))
    return Text(printable(cell))
