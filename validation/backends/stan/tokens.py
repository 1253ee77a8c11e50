"""A Stan file as tokens, with its includes in place and its comments gone."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

OURS = "xc_"
"""Begins every name that is added to a program."""

_TOKEN = re.compile(
    r"""(?P<idle>\s+|//[^\n]*|/\*.*?\*/)
    |\#include\s*["<]?(?P<include>[^\s">]+)[">]?
    |"[^"]*"
    |(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?i?
    |\w+
    |%/%|\.[*/]=?|\.\^|[-+*/<>=!]=|&&|\|\||.""",
    re.VERBOSE | re.DOTALL,
)


class Line(NamedTuple):
    """``file`` is empty unless the line was included."""

    number: int
    file: str = ""

    def __str__(self) -> str:
        return f"line {self.number} of {self.file}" if self.file else f"line {self.number}"


class Token(NamedTuple):
    text: str
    line: Line


def tokens_of(code: str, folders: Sequence[Path], file: str = "") -> Iterator[Token]:
    """Of a program that compiles. Includes are looked for in the `folders`."""
    number = 1
    for match in _TOKEN.finditer(code):
        if name := match["include"]:
            path = next(folder / name for folder in folders if (folder / name).is_file())
            yield from tokens_of(path.read_text("utf-8-sig", "replace"), folders, name)
        elif not match["idle"]:
            yield Token(match[0], Line(number, file))
        number += match[0].count("\n")
