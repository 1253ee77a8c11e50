"""What a column's cells are to one use of it: numbers, labels, or a question for the user."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from validation.core.errors import InputError
from validation.core.text import in_formula, likeness, listing, quote
from validation.data import cells
from validation.data.limits import check_levels

if TYPE_CHECKING:
    from validation.data.table import Table

Column: TypeAlias = np.ndarray | pd.Categorical  # NaN where a value is missing

WHICH_MARK = "say which decimal mark the file uses, with --decimal . or --decimal ,"


class Kind(Enum):
    """What a use of a column expects it to hold."""

    NUMBERS = auto()
    EITHER = auto()  # numbers, or labels where the text is plainly not meant as numbers
    DECLARED = auto()  # the same, but its formula vouches for any labels
    RESPONSE = auto()  # numbers, or exactly two labels
    FACTOR = auto()  # in C(...): labels as typed, even if they are numbers
    GROUPS = auto()  # grouped by, or compared with text: the same, but two spellings are queried
    FITTED = auto()  # labels, which the caller matches to those of a fit

    @property
    def is_text(self) -> bool:
        return self in (Kind.FACTOR, Kind.GROUPS, Kind.FITTED)


class Use(NamedTuple):
    """Each use of a column is read on its own, so that no term changes what another one means."""

    name: str
    kind: Kind


def is_truth(column: Column) -> bool:
    """True and false are two labels to a prior, and 1 and 0 to arithmetic."""
    return isinstance(column, pd.Categorical) and column.categories.dtype == bool


def no_text(rows: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.full(rows, -1), pd.Index([], dtype=object))


def relabelled(
    text: pd.Categorical, labels: Sequence[object], order: Sequence[object]
) -> pd.Categorical:
    """Each category becomes its entry of `labels`, and is missing if that is not in `order`."""
    place = {label: j for j, label in enumerate(order)}
    codes = np.array([*(place.get(label, -1) for label in labels), -1])
    return pd.Categorical.from_codes(codes[text.codes], list(order))


@dataclass(frozen=True)
class Reader:
    """`declared` are the levels that the file itself gives the column."""

    name: str
    decimal: str | None
    declared: tuple[str, ...]
    table: "Table"

    def read(self, kind: Kind, numbers: np.ndarray, text: pd.Categorical | None) -> Column:
        """From the numbers that DuckDB read, and the text of at least the other cells."""
        if self.declared and kind in (Kind.EITHER, Kind.DECLARED):
            check_levels(f"column {quote(self.name)}", 0 if text is None else len(text.categories))
            kind = Kind.FACTOR
        if kind.is_text:
            return self._labels(kind, no_text(len(numbers)) if text is None else text)
        if text is None:
            return numbers
        labels = [label for label in text.categories if not self._is_missing(label)]
        parsed = {label: cells.parse_number(label, self.decimal) for label in labels}
        values = np.array([*map(parsed.get, text.categories), None], dtype=float)[text.codes]
        numbers = np.where(text.codes < 0, numbers, values)
        if not (words := [label for label, number in parsed.items() if number is None]):
            return numbers
        only_words = np.isnan(numbers).all()
        if only_words and all(word.lower() in cells.TRUTH for word in words):
            truths = [cells.TRUTH.get(label.lower()) for label in text.categories]
            truth = relabelled(text, truths, [False, True])
            return truth if kind in (Kind.EITHER, Kind.DECLARED) else np.asarray(truth, dtype=float)
        quantities = sum(bool(cells.QUANTITY.fullmatch(word)) for word in words[:1000])
        like_numbers = not only_words or 2 * quantities > len(words[:1000])
        if kind is Kind.NUMBERS or (like_numbers and kind is not Kind.DECLARED):
            raise self._not_a_number(kind, text, words, bool(only_words))
        return self._labels(kind, text)

    def _is_missing(self, label: str) -> bool:
        """A code such as -999 is one however the number is spelt."""
        if label in cells.MISSING:
            return label not in self._real
        codes = self.table.options.missing_numbers
        return bool(codes) and cells.parse_number(label, self.decimal) in codes

    @cached_property
    def _real(self) -> set[str]:
        return {*self.table.options.label, *self.declared}

    def _labels(self, kind: Kind, text: pd.Categorical) -> pd.Categorical:
        typed = [label for label in text.categories if not self._is_missing(label)]
        if kind is not Kind.FITTED:
            self._check_gaps(text, typed)
        labels = self._plain(kind, typed) or self._worded(kind, typed, int((text.codes >= 0).sum()))
        declared = [labels[label] for label in self.declared if label in labels]
        order = list(dict.fromkeys([*declared, *labels.values()]))
        if kind is Kind.RESPONSE:
            order = self._outcomes(order)
        return relabelled(text, [*map(labels.get, text.categories)], order)

    def _plain(self, kind: Kind, typed: list[str]) -> dict[str, str] | None:
        """Labels that are all numbers, in their order. Formats differ on 7.0, so that is 7."""
        plain = {label: cells.plain_number(label, self.decimal) or "" for label in typed}
        if not all(plain.values()):
            return None
        as_typed = {*(self.table.options.label if kind is Kind.GROUPS else self._real)}
        labels: dict[str, str] = {}
        spelt: dict[str, str] = {}
        for label in sorted(typed, key=lambda label: (float(plain[label]), label)):
            short = re.sub(r"(?<=\d)\.0+$", "", plain[label])
            labels[label] = label if label in as_typed else short
            if (other := spelt.setdefault(labels[label], label)) != label:
                name = in_formula(self.name)
                raise InputError(
                    f"column {quote(self.name)} holds both {quote(other)} and {quote(label)}; if "
                    f"they are one number, write I({name}) for {name} in the formula, and if "
                    f"they are two labels, pass --label {quote(other)} --label {quote(label)}"
                )
        values = Counter(map(cells.value_of, spelt))
        if twins := [label for label in spelt if values[cells.value_of(label)] > 1]:
            self.table.notes.append(
                f"In {quote(self.name)}, {listing(twins)} are different labels, as typed; "
                f"I({in_formula(self.name)}) would read them as numbers."
            )
        return labels

    def _worded(self, kind: Kind, typed: list[str], rows: int) -> dict[str, str]:
        """Sorted. Text that would become categories without being meant as such is refused."""
        name, typed = quote(self.name), sorted(typed)
        if all(label.lower() in cells.TRUTH for label in typed):
            spelling = {label.lower(): label for label in typed}
            return {label: spelling[label.lower()] for label in sorted(typed, key=str.lower)}
        vouch = f"write C({in_formula(self.name)}) in the formula"
        if kind is Kind.EITHER and len(typed) > max(10, rows / 2):
            raise InputError(
                f"column {name} holds {len(typed):,} different labels in {rows:,} rows, such as "
                f"{quote(typed[0])}; leave it out, or, if it holds categories, {vouch}"
            )
        if kind in (Kind.EITHER, Kind.DECLARED):
            check_levels(f"column {name}", len(typed))
        if kind in (Kind.EITHER, Kind.GROUPS, Kind.RESPONSE) and not self.declared:
            folded: dict[str, str] = {}
            for label in typed:
                if (other := folded.setdefault(likeness(label) or label, label)) != label:
                    apart = "" if kind is Kind.RESPONSE else f", or {vouch} to keep them apart"
                    raise InputError(
                        f"column {name} holds both {quote(other)} and {quote(label)}; "
                        f"spell them alike{apart}"
                    )
        return {label: label for label in typed}

    def _outcomes(self, labels: list[str]) -> list[str]:
        """Failure, then success. Capitals must not decide it, as they would for Yes and no."""
        if len(labels) == 1:
            raise InputError(f"the response {quote(self.name)} is {quote(labels[0])} in every row")
        if len(labels) > 2:
            raise InputError(
                f"the response {quote(self.name)} holds {listing(labels)}, but must be numbers or "
                f"two labels; I({in_formula(self.name)} == {quote(labels[-1])}) sets one label "
                "against the rest, and --missing LABEL --drop-missing leaves one out"
            )
        return sorted(labels, key=str.casefold) if labels == sorted(labels) else labels

    def _check_gaps(self, text: pd.Categorical, labels: list[str]) -> None:
        """Refuse a label that may stand for no value, and an NA that may be a label."""
        worded = any(any(map(str.isalnum, label)) for label in labels)
        doubtful = [*filter(cells.PLACEHOLDER.fullmatch, labels)] if worded else []
        like_codes = all(re.fullmatch("[A-Z]{2,5}", label) for label in labels)
        if "NA" in text.categories and (like_codes or not self.table.options.drop_missing):
            doubtful.append("NA")
        if doubtful := sorted({*doubtful} - self._real):
            where = self.table.where(np.flatnonzero(text.isin(doubtful)))
            raise InputError(
                f"column {quote(self.name)} holds {listing(doubtful)} ({where}); if that means no "
                f"value, pass {self._as_missing(doubtful)}, and if it is a category, "
                + " ".join(f"--label {quote(label)}" for label in doubtful)
            )

    def _as_missing(self, labels: Sequence[str]) -> str:
        drop = [] if self.table.options.drop_missing else ["--drop-missing"]
        return " ".join([*(f"--missing {quote(label)}" for label in labels), *drop])

    def _not_a_number(
        self, kind: Kind, text: pd.Categorical, words: list[str], only: bool
    ) -> InputError:
        rows = np.flatnonzero(text.isin(words))
        cell = text[rows[0]]
        if cell == self.name:
            fix = "that repeats the header, so remove it"
        elif any(cells.parse_number(cell, mark) is not None for mark in ".,"):
            read_as = f"the decimal mark was read as {self.decimal!r}: correct it, or see --decimal"
            fix = read_as if self.decimal else WHICH_MARK
        elif cells.QUANTITY.fullmatch(cell):
            fix = "write plain numbers, with no unit, sign or date"
        elif only:
            fix = "numbers are needed here, and the column has only labels"
        else:
            fix = f"correct it, or, if it means no value, pass {self._as_missing(words[:27])}"
        if kind is Kind.EITHER:
            fix += f"; if the column holds categories, write C({in_formula(self.name)})"
        return InputError(
            f"column {quote(self.name)} holds {quote(cell)}, which is not a number "
            f"({self.table.where(rows)}); {fix}{self.table.if_at_an_end(rows)}"
        )
