"""A Stan file as tokens, with its includes in place and its comments gone."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

OURS = "xc_"
"""Begins every name that is added to a program."""
ADD_JACOBIAN = f"{OURS}jacobian_lp"
_ADDERS = f"""void {ADD_JACOBIAN}(real x) {{ target += x; }}
real {OURS}total(real x) {{ return x; }}""" + "".join(
    f"real {OURS}total({kind} x) {{ return sum(x); }}"
    for kind in ("vector", "row_vector", "matrix", "array[] real")
)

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


def without_jacobians(tokens: list[Token]) -> list[Token]:
    """The same density, with `jacobian +=` spelled as `_lp` functions, since stanli lacks it."""
    texts = [token.text for token in tokens]
    uses = [i for i, text in enumerate(texts) if text == "jacobian"]
    if not uses or any(texts[i + 1] != "+=" for i in uses):  # a variable may have that name
        return tokens
    for i in uses:
        texts[i : i + 2] = ADD_JACOBIAN, f"({OURS}total("
        texts[texts.index(";", i)] = "));"
    returned = ("real", "vector", "row_vector", "matrix", "void")
    pairs = pairwise(texts)
    own = {name for before, name in pairs if before in returned and name.endswith("_jacobian")}
    texts = [f"{text}_lp" if text in own else text for text in texts]
    if texts[0] == "functions":
        texts[1] = f"{{ {_ADDERS}"
    else:
        texts[0] = f"functions {{ {_ADDERS} }} {texts[0]}"
    pieces = zip(texts, tokens, strict=True)
    return [Token(new.text, old.line) for text, old in pieces for new in tokens_of(text, ())]
