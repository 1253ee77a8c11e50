"""A result's description as a notebook wants it. `core.shown` has the methods that call these."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from validation.core.errors import InputError
from validation.core.files import write_whole
from validation.core.text import listing
from validation.report import Described, figures, frames, html, values
from validation.report.blocks import Block, Plot, flattened, shown
from validation.report.figures.table import dots

T = TypeVar("T")


def _blocks(result: Any, *, in_full: bool = False) -> Iterable[Block]:
    if not isinstance(result, Described):
        return values.describe(result)
    return result._describe_in_full() if in_full else result._describe()


def _chosen(kind: str, found: Mapping[str, T], key: int | str) -> T:
    if isinstance(key, int) and -len(found) <= key < len(found):
        return [*found.values()][key]
    for title, each in found.items():
        if title.casefold() == str(key).casefold():
            return each
    raise InputError(f"this result has no {kind} {key!r}; it has {listing([*found]) or 'none'}")


def as_html(result: Any) -> str:
    return html.as_fragment(_blocks(result))


def to_frame(result: Any, table: int | str) -> pd.DataFrame:
    return frames.frame_of(_chosen("table", frames.tables(_blocks(result)), table))


def to_csv(result: Any, path: Path, table: int | str) -> Path:
    write_whole(path, frames.as_text(to_frame(result, table)).to_csv(index=False).encode())
    return path


def plot(result: Any, key: int | str) -> Any:
    """A result whose page has no plot gets one of its first table."""
    blocks = flattened(shown(_blocks(result, in_full=True), details=True))
    plots = frames.by_title((b.title, b.draw) for b in blocks if isinstance(b, Plot))
    draw = _chosen("plot", plots or {"Table": partial(dots, to_frame(result, 0))}, key)
    try:
        return figures.for_the_user(draw)
    except figures.UndrawableError as error:
        raise InputError(str(error)) from None
