"""Which of an event column's values says that the event was seen."""

import re
from collections.abc import Sequence

from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data.cells import value_of

ABSENT = ""
"""Stands for the label that a column of one value lacks. No cell is read as it."""

_CENSORED = re.compile(r"(right[ _-]?)?cens(or(ed|ing)?)?", re.IGNORECASE)
_ANSWERS = {"no": False, "n": False, "yes": True, "y": True}
_STATES = {
    **dict.fromkeys(("alive", "living", "survived", "no event", "working", "running"), False),
    **dict.fromkeys(("dead", "died", "death", "deceased", "event", "failed", "failure"), True),
}


def names_censoring(column: str) -> bool:
    """Whether its name suggests that 1 or yes marks a censored row, and not an event."""
    return bool(re.search(r"(?<![a-z])(cens(?!us)|alive|surviv)", column, re.IGNORECASE))


def same_label(a: str, b: str) -> bool:
    value = value_of(a)
    return a.casefold() == b.casefold() if value is None else value == value_of(b)


def censored_and_event(
    column: str, labels: Sequence[str], chosen: str | None, rows: str
) -> list[str]:
    """The label of a censored row, and that of an event. `rows` says where the last label is.

    Unless one is `chosen`, the labels must leave no doubt.
    """
    holds = f"the event column {quote(column)} holds {listing(labels)}"
    if len(labels) > 2:
        raise InputError(
            f"{holds}, but it must be 0 and 1, or two labels: {quote(labels[-1])} is in {rows}"
        )
    if chosen is None:
        seen = [_meaning(column, label, labels) for label in labels]
    else:
        seen = [same_label(label, chosen) for label in labels]
    if None in seen or len({*seen}) < len(labels):
        problem = "which does not say" if chosen is None else f"and {quote(chosen)} does not say"
        raise InputError(
            f"{holds} ({quote(labels[-1])} is in {rows}), {problem} which rows are events; "
            f"pass --event {quote(f'{column}=LABEL')}, with the label of an event"
        )
    found = dict(zip(seen, labels, strict=True))
    is_flag = chosen is None and all(value_of(label) is not None for label in labels)
    absent = ("0", "1") if is_flag else (ABSENT, chosen or ABSENT)
    return [found.get(False, absent[0]), found.get(True, absent[1])]


def _meaning(column: str, label: str, labels: Sequence[str]) -> bool | None:
    if (value := value_of(label)) is not None:
        return bool(value) if value in (0, 1) else None
    word = label.casefold()
    if _CENSORED.fullmatch(word):
        return False
    if len(labels) == 2 and any(map(_CENSORED.fullmatch, labels)):
        return _STATES.get(word, True) or None
    return _STATES.get(word) if names_censoring(column) else (_STATES | _ANSWERS).get(word)
