"""lme4's group terms and R's offset(...), cut out of a formula before formulaic reads it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from validation.core.errors import InputError

_MARKS = re.compile(r""""[^"]*"|'[^']*'|[\w.]*\s*\(|[\[{)\]}]|\|\|?""")


class Bar(NamedTuple):
    """(effects | by), or with || if they are not `correlated`."""

    effects: str
    by: str
    correlated: bool


def cut_out(predictors: str) -> tuple[str, list[Bar], list[str]]:
    """What is left of the right-hand side, its group terms, and the arguments of its offsets."""
    bars, offsets, rest, done = [], [], "", 0
    for opening, bar, closing in _outermost(predictors):
        function = opening[0].strip("( \t\n")
        if function == "offset":
            offsets.append(predictors[opening.end() : closing.start()])
        elif bar and not function:
            sides = predictors[opening.end() : bar.start()], predictors[bar.end() : closing.start()]
            if not all(map(str.strip, sides)):
                raise InputError("a group term needs both sides of its bar, as in (1|g) or (x|g)")
            bars.append(Bar(*sides, correlated=bar[0] == "|"))
        else:
            continue
        before, after = predictors[: opening.start()].strip(), predictors[closing.end() :].strip()
        if before[-1:] not in ("", "+") or after[:1] not in ("", "+", "-"):
            raise InputError("a group term or an offset must be added on its own, with +")
        rest += predictors[done : opening.start()].rstrip().removesuffix("+")
        done = closing.end()
    if not done:
        return predictors, [], []
    rest = (rest + predictors[done:]).strip().removeprefix("+")
    return "1" * (rest[:1] in ("", "-")) + rest, bars, offsets


def _outermost(text: str) -> Iterator[tuple[re.Match[str], re.Match[str] | None, re.Match[str]]]:
    """Each pair of brackets that no other holds, with the first bar that is directly inside."""
    opened: list[re.Match[str]] = []
    bar = None
    for mark in _MARKS.finditer(text):
        if mark[0][-1] in "([{":
            opened.append(mark)
        elif mark[0][0] == "|" and len(opened) == 1:
            bar = bar or mark
        elif mark[0] in ")]}" and opened:
            opening = opened.pop()
            if not opened:
                yield opening, bar if opening[0][-1] == "(" else None, mark
                bar = None
