"""A response of ordered levels: where their order comes from, and the numbers that they become."""

from collections.abc import Sequence
from itertools import pairwise

from validation.data.cells import value_of
from validation.data.table import Table


def stated_levels(table: Table, column: str) -> tuple[str, ...]:
    """By --levels, or by the file. Empty if the column is not to be read as ordered levels.

    Unless the response is known to be `ordered`, rising numbers stay numbers, two labels stay a
    failure and a success, and the order of value labels counts for nothing.
    """
    options, levels = table.options, table.levels.get(column, ())
    if options.levels:
        return options.levels
    if options.ordered:
        return levels if column in (*table.ordered, *table.labelled) else ()
    return levels if column in table.ordered and len(levels) > 2 and not _rising(levels) else ()


def are_numbers(levels: Sequence[str]) -> bool:
    """Whether they are rising whole numbers, which stand for themselves."""
    return _rising(levels) and all(float(level) % 1 == 0 for level in levels)


def numbered(levels: Sequence[str]) -> dict[str, float]:
    """The response's value at each level. Labels count from 0."""
    values = map(float, levels if are_numbers(levels) else range(len(levels)))
    return dict(zip(levels, values, strict=True))


def _rising(levels: Sequence[str]) -> bool:
    if any(value_of(level) is None or level.isalpha() for level in levels):
        return False
    return all(float(a) < float(b) for a, b in pairwise(levels))
