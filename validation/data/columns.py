"""What a column's cells are to one use of it: numbers, labels, or a question for the user.

Columns are handed on as a DataFrame, keyed by `Use` and indexed by the table's rows. Its types are
float, category, and boolean for true and false, which are labels to a prior and numbers in a sum.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd

from validation.core.errors import InputError
from validation.core.text import in_formula, likeness, listing, quote
from validation.data import cells
from validation.data.events import censored_and_event
from validation.data.levels import stated_levels
from validation.data.limits import CAPTIONS_WITHIN, check_levels
from validation.data.table import Cells, Table


class Kind(Enum):
    """What a use of a column expects it to hold."""

    NUMBERS = auto()
    RESPONSE = auto()  # numbers, or exactly two labels
    EITHER = auto()  # numbers, or labels where the text is plainly not meant as numbers
    DECLARED = auto()  # the same, but a C(...) elsewhere in the formula vouches for any labels
    FACTOR = auto()  # in C(...): labels as typed, even if they are numbers
    GROUPS = auto()  # grouped by, or compared with text: the same, but two spellings are queried
    FITTED = auto()  # labels, which the caller matches to those of a fit
    LEVELS = auto()  # a response's labels, in a stated order
    EVENT = auto()  # the label of a censored row, and that of an event


STATED = (Kind.RESPONSE, Kind.LEVELS, Kind.EVENT)
"""Their labels stand for numbers, so each keeps its place whether or not a row holds it."""
_LABELS = (Kind.FACTOR, Kind.GROUPS, Kind.FITTED, Kind.LEVELS, Kind.EVENT)
_BARE = (Kind.EITHER, Kind.DECLARED)


@dataclass(frozen=True)
class Use:
    """Each use of a column is read on its own, so that no term changes what another one means."""

    name: str
    kind: Kind


def read_columns(table: Table, uses: Collection[Use], *, whole: bool) -> Iterator[pd.DataFrame]:
    """The table in one part or in many. A part that is read otherwise than the first is refused."""
    if not uses:
        yield pd.DataFrame(index=range(table.rows))
        return
    typed = {use.name for use in uses if use.kind in (*_LABELS, Kind.DECLARED)}
    start, first = 0, dict[Use, set]()
    for part in table.read({use.name: use.name in typed for use in uses}, whole=whole):
        columns = {use: _Reader(table, use.name, part[use.name]).read(use.kind) for use in uses}
        for use, column in columns.items():
            numbers, text, _ = part[use.name]
            labels = () if isinstance(column, np.ndarray) else text.categories.tolist()
            form = {(type(column), np.isnan(numbers).all()), *labels} - cells.MISSING
            if not form <= first.setdefault(use, form):
                raise InputError(f"column {quote(use.name)} changes after its first rows")
        yield pd.DataFrame(columns, range(start, start := start + len(numbers)), copy=False)


class _Reader:
    """Reads one column. Text that would become categories without being meant so is refused."""

    def __init__(self, table: Table, name: str, found: Cells) -> None:
        self.table, self.options, self.name = table, table.options, name
        self.numbers, self.text, self.decimal = found
        self.declared = table.levels.get(name, ())  # the levels that the file itself gives it
        self.vouched = {*self.options.label, *self.declared}  # labels, however they look
        self.typed = [label for label in self.text.categories if not self._is_missing(label)]

    def read(self, kind: Kind) -> Any:
        if self.declared and kind in _BARE:
            check_levels(f"column {quote(self.name)}", len(self.typed))
            kind = Kind.FACTOR
        if kind is Kind.LEVELS:
            return self._in_stated_order()
        if kind is Kind.EVENT:
            return self._events()
        if kind in _LABELS:
            return self._labels(kind)
        if self.text.categories.empty:
            return self.numbers
        parsed = {label: cells.parse_number(label, self.decimal) for label in self.typed}
        numbers = np.where(self.text.codes < 0, self.numbers, self._each_row(parsed))
        if not (words := [label for label, number in parsed.items() if number is None]):
            return numbers
        only_words = bool(np.isnan(numbers).all())
        if only_words and all(word.lower() in cells.TRUTH for word in words):
            truths = self._each_row({word: cells.TRUTH[word.lower()] for word in words})
            return pd.array(truths, dtype="boolean") if kind in _BARE else truths
        quantities = [bool(cells.QUANTITY.fullmatch(word)) for word in words[:1000]]
        like_numbers = not only_words or np.mean(quantities) > 0.5
        if kind is Kind.NUMBERS or (like_numbers and kind is not Kind.DECLARED):
            raise self._not_a_number(kind, words, only_words)
        return self._labels(kind)

    def _each_row(self, values: dict[str, Any]) -> np.ndarray:
        """The value of each row's text, or NaN."""
        return np.array([*map(values.get, self.text.categories), None], float)[self.text.codes]

    def _is_missing(self, label: str) -> bool:
        if label in cells.MISSING:
            return label not in self.vouched
        codes = self.options.missing_numbers  # -999 is one, however the number is spelt
        return bool(codes) and cells.parse_number(label, self.decimal) in codes

    def _labels(self, kind: Kind) -> pd.Categorical:
        if kind is not Kind.FITTED:
            self._refuse_placeholders()
        levels = self._numeric_levels(kind) or self._worded_levels(kind)
        declared = [levels[label] for label in self.declared if label in levels]
        order = list(dict.fromkeys([*declared, *levels.values()]))
        if kind is Kind.RESPONSE:
            order = self._failure_and_success(order)
        return cells.relabelled(self.text, [*map(levels.get, self.text.categories)], order)

    def _plain(self, label: str) -> str:
        """One spelling for a number, such as 7 for 7.0, and for true or false."""
        if (number := cells.parse_number(label, self.decimal)) is not None:
            return repr(number + 0).removesuffix(".0")
        return label.lower() if label.lower() in cells.TRUTH else label

    def _rows_of(self, labels: Collection[str]) -> str:
        return self.table.where(np.flatnonzero(self.text.isin(labels)))

    def _in_stated_order(self) -> pd.Categorical:
        levels = stated_levels(self.table, self.name)
        known = {self._plain(x): x for x in levels} | {x: x for x in levels}
        found = {x: known.get(x) or known.get(self._plain(x)) for x in self.typed}
        if strange := [label for label, level in found.items() if level is None]:
            raise self._holds(
                f"{listing(strange)} ({self._rows_of(strange)}), but its levels are "
                f"{listing(levels)}; correct it, or, if it means no value, pass "
                + self._as_missing(strange[:8])
            )
        return cells.relabelled(self.text, [*map(found.get, self.text.categories)], levels)

    def _events(self) -> pd.Categorical:
        self._refuse_placeholders()
        plain = {label: self._plain(label) for label in self.typed}
        values = [*map(plain.get, self.text.categories)]
        if not plain:
            return cells.relabelled(self.text, values, [])
        # The last is the likeliest slip: a value other than 0 and 1, and a rare one.
        counts = pd.Series(self.text).map(plain).astype(object).value_counts()
        labels = sorted(counts.index, key=lambda x: (x not in ("0", "1"), -counts[x], x))
        rows = self._rows_of([typed for typed in plain if plain[typed] == labels[-1]])
        order = censored_and_event(self.name, labels, self.table.event[1], rows)
        return cells.relabelled(self.text, values, order)

    def _numeric_levels(self, kind: Kind) -> dict[str, str] | None:
        """Each label's level, in order, if all are numbers. Formats differ on 7.0: it becomes 7."""
        plain = {label: cells.plain_number(label, self.decimal) or "" for label in self.typed}
        if not all(plain.values()):
            return None
        as_typed = {*self.options.label} if kind is Kind.GROUPS else self.vouched
        name, spelling = in_formula(self.name), dict[str, str]()
        for label in sorted(plain, key=lambda label: (float(plain[label]), label)):
            level = label if label in as_typed else re.sub(r"(?<=\d)\.0+$", "", plain[label])
            if (other := spelling.setdefault(level, label)) != label:
                raise self._holds(
                    f"both {quote(other)} and {quote(label)}; if they are one number, write "
                    f"I({name}) for {name} in the formula, and if they are two labels, pass "
                    + _flags("--label", [other, label])
                )
        values = Counter(map(cells.value_of, spelling))
        if twins := [level for level in spelling if values[cells.value_of(level)] > 1]:
            self.table.notes.append(
                f"In {quote(self.name)}, {listing(twins)} are different labels, as typed; "
                f"I({name}) would read them as numbers."
            )
        return {label: level for level, label in spelling.items()}

    def _worded_levels(self, kind: Kind) -> dict[str, str]:
        """Each label's level, in order. TRUE and true are one level."""
        typed, rows = sorted(self.typed), (self.text.codes >= 0).sum()
        if all(label.lower() in cells.TRUTH for label in typed):
            spelling = {label.lower(): label for label in typed}
            return {label: spelling[label.lower()] for label in sorted(typed, key=str.lower)}
        vouch = f"write C({in_formula(self.name)}) in the formula"
        if kind is Kind.EITHER and len(typed) > max(10, rows / 2):
            raise self._holds(
                f"{len(typed):,} different labels in {rows:,} rows, such as {quote(typed[0])}; "
                f"leave it out, or, if it holds categories, {vouch}"
            )
        if kind in _BARE:
            check_levels(f"column {quote(self.name)}", len(typed))
        if kind in (Kind.EITHER, Kind.GROUPS, Kind.RESPONSE) and not self.declared:
            apart = "" if kind is Kind.RESPONSE else f", or {vouch} to keep them apart"
            seen: dict[str, str] = {}
            for label in typed:
                if (other := seen.setdefault(likeness(label) or label, label)) != label:
                    both = f"both {quote(other)} and {quote(label)}"
                    raise self._holds(f"{both}; spell them alike{apart}")
        return {label: label for label in typed}

    def _failure_and_success(self, labels: list[str]) -> list[str]:
        """Capitals must not decide the order, as they would for Yes and no."""
        if self.options.ordered:
            raise self._holds(
                f"the labels {listing(labels)}, with no stated order; list them from lowest to "
                "highest, as in --levels low,mid,high"
            )
        if len(labels) == 1:
            raise InputError(f"the response {quote(self.name)} is {quote(labels[0])} in every row")
        if len(labels) > 2:
            raise self._holds(
                f"{listing(labels)}, but a response must be numbers or two labels; "
                f"I({in_formula(self.name)} == {quote(labels[-1])}) sets one label against the "
                "rest, --missing LABEL --drop-missing leaves one out, and --levels low,mid,high "
                "states an order for them"
            )
        return sorted(labels, key=str.casefold) if labels == sorted(labels) else labels

    def _refuse_placeholders(self) -> None:
        """A label such as ? may stand for no value, and NA may be a label."""
        worded = any(any(map(str.isalnum, label)) for label in self.typed)
        suspects = {*filter(cells.PLACEHOLDER.fullmatch, self.typed)} if worded else set()
        like_codes = all(re.fullmatch("[A-Z]{2,5}", label) for label in self.typed)
        if "NA" in self.text.categories and (like_codes or not self.options.drop_missing):
            suspects.add("NA")
        if doubtful := sorted(suspects - self.vouched):
            where = self.table.where(np.flatnonzero(self.text.isin(doubtful)))
            raise self._holds(
                f"{listing(doubtful)} ({where}); if that means no value, pass "
                f"{self._as_missing(doubtful)}, and if it is a category, "
                + _flags("--label", doubtful)
            )

    def _not_a_number(self, kind: Kind, words: list[str], only_words: bool) -> InputError:
        table, rows = self.table, np.flatnonzero(self.text.isin(words))
        cell = self.text[rows[0]]
        if cell == self.name:
            fix = "that repeats the header, so remove it"
        elif any(cells.plain_number(cell, mark) for mark in ".,"):
            read_as = f"the decimal mark was read as {self.decimal!r}: correct it, or see --decimal"
            fix = read_as if self.decimal else cells.WHICH_MARK
        elif cells.QUANTITY.fullmatch(cell):
            fix = "write plain numbers, with no unit, sign or date"
        elif only_words:
            fix = "numbers are needed here, and the column has only labels"
        else:
            fix = f"correct it, or, if it means no value, pass {self._as_missing(words[:27])}"
        if kind is Kind.EITHER:
            fix += f"; if the column holds categories, write C({in_formula(self.name)})"
        if rows[-1] + 1 == len(rows) <= min(CAPTIONS_WITHIN, table.rows / 2):
            fix += f"; if that is a caption, pass {table.skip_first(len(rows))}"
        elif rows[0] + len(rows) == table.rows > 2 * len(rows):
            fix += f"; if that is below the data, pass {table.skip_last(len(rows))}"
        return self._holds(f"{quote(cell)}, which is not a number ({table.where(rows)}); {fix}")

    def _as_missing(self, labels: Sequence[str]) -> str:
        flags = _flags("--missing", labels)
        return flags if self.options.drop_missing else f"{flags} --drop-missing"

    def _holds(self, problem: str) -> InputError:
        if self.name in self.table.labelled:
            problem += f"; --codes {quote(self.name)} reads the numbers under its labels"
        return InputError(f"column {quote(self.name)} holds {problem}")


def _flags(option: str, labels: Sequence[str]) -> str:
    return " ".join(f"{option} {quote(label)}" for label in labels)
