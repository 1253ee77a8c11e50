"""The vocabulary in which a result is described: a description is a sequence of these blocks.

Blocks hold plain text. Whoever renders them escapes it, so a user's names stay text everywhere.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self


@dataclass(frozen=True)
class Block:
    """A `detail` is for the page alone. The terminal and a notebook show the rest."""

    detail: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Headline(Block):
    """What was found. It opens a page, under `title` or else the verdict, and ends a printout."""

    lines: Sequence[str]
    verdict: str | None = None
    cause: str | None = None
    title: str | None = None


@dataclass(frozen=True)
class Paragraph(Block):
    text: str


@dataclass(frozen=True)
class Note(Block):
    """Small print."""

    text: str
    detail: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class Remark(Block):
    """What must reach the reader even if the results are piped: it goes to standard error."""

    text: str
    warning: bool = False


@dataclass(frozen=True)
class Code(Block):
    lines: Sequence[str]


@dataclass(frozen=True)
class Items(Block):
    """A numbered list."""

    items: "Sequence[str | Marked]"


@dataclass(frozen=True)
class Marked:
    """A cell or item that is styled as a verdict is, or as "strong", or that links to a section."""

    text: str
    style: str = ""
    anchor: str | None = None


class Numeric(str):
    """A number as it is shown, which keeps its unrounded `parts` for a data frame.

    The value is under "", beside any "error", "lower" and "upper". Text that is added to it, such
    as a doubt, becomes its "note".
    """

    parts: dict[str, Any]

    def __new__(cls, text: str, value: float | None = None, **others: Any) -> Self:
        self = super().__new__(cls, text)
        self.parts = {"": value} | {k: v for k, v in others.items() if v is not None}
        return self

    def __add__(self, more: str) -> str:
        others = {key: value for key, value in self.parts.items() if key}
        others["note"] = f"{others.get('note', '')}{more}".strip(" ()") or None
        return Numeric(f"{self}{more}", self.parts[""], **others)


@dataclass(frozen=True)
class Graphic(Block):
    """A small vector drawing, which may be a cell: `values` go to that macro of graphics.html."""

    macro: str
    values: Mapping[str, Any]
    detail: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class Tabular(Block):
    """A table. Its first column holds labels; the others hold numbers, unless listed in `words`.

    The `note` below it, and the columns listed in `details`, are for the page alone.
    """

    headings: Sequence[str]
    rows: Sequence[Sequence[str | Marked | Graphic]]
    words: Collection[str] = ()
    details: Collection[str] = ()
    note: str = ""

    @classmethod
    def of(cls, records: Iterable[Mapping[str, Any]], **options: Any) -> Self:
        """From a mapping for each row, of heading to cell."""
        records = list(records)
        headings = list(records[0]) if records else []
        return cls(headings, [list(record.values()) for record in records], **options)

    def is_numeric(self, column: int) -> bool:
        return column > 0 and self.headings[column] not in self.words


@dataclass(frozen=True)
class Plot(Block):
    """A matplotlib figure, which `draw` makes only for a page, and perhaps in another process.

    A page shows its `graphic` instead, if it has one.
    """

    title: str
    caption: str
    draw: Callable[[], Any]
    wide: bool = True
    graphic: Graphic | None = None
    detail: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class Section(Block):
    """Blocks under a title, if it has one. A generator of them is run only if they are shown.

    Unless `opened` is None, the reader of a page can fold the section away.
    """

    title: str
    blocks: Iterable[Block]
    verdict: str | None = None
    opened: bool | None = None
    anchor: str | None = None


def shown(blocks: Iterable[Block], *, details: bool) -> list[Block]:
    """The blocks that have something to show, with or without the details."""
    kept: list[Block] = []
    for block in blocks:
        if block.detail and not details:
            continue
        if isinstance(block, Section):
            block = replace(block, blocks=shown(block.blocks, details=details))
        elif isinstance(block, Tabular) and not details:
            columns = [j for j, name in enumerate(block.headings) if name not in block.details]
            headings, *rows = ([row[j] for j in columns] for row in (block.headings, *block.rows))
            block = Tabular(list(map(str, headings)), rows, block.words)
        match block:
            case Section(blocks=[]) | Tabular(rows=[]) | Items([]) | Code([]):
                continue
        kept.append(block)
    return kept


def flattened(blocks: Iterable[Block]) -> Iterable[Block]:
    """Every block in reading order, a section being followed by those in it."""
    for block in blocks:
        yield block
        if isinstance(block, Section):
            yield from flattened(block.blocks)
