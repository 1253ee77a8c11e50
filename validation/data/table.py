"""An open table: reads the columns asked for as numbers or labels, and refuses a mixture."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, TypeAlias

import duckdb
import numpy as np
import pandas as pd

from validation.core.errors import InputError
from validation.core.text import closest, likeness, listing, quote, tidy
from validation.data import cells
from validation.data.delimited import Body
from validation.data.limits import SUMMARY_WITHIN, check_levels, check_size, part_rows
from validation.data.options import ReadOptions

Column: TypeAlias = np.ndarray | pd.Categorical  # NaN where a value is missing
_Cells: TypeAlias = tuple[np.ndarray, pd.Categorical | None]  # the numbers, and any other text

_SAMPLE_CELLS = 30_000


class Kind(Enum):
    """What a column is expected to hold."""

    NUMBERS = auto()
    LABELS = auto()
    EITHER = auto()  # labels only where the text is plainly not meant as numbers
    DECLARED = auto()  # in C(...): numbers if every cell is one, and otherwise labels
    RESPONSE = auto()  # numbers, or else exactly two labels
    GROUPS = auto()  # labels, and any number of them


_TEXT, _OPEN = (Kind.LABELS, Kind.GROUPS), (Kind.EITHER, Kind.DECLARED)


@dataclass
class Table:
    """A header over the DuckDB view `cells`, whose columns are c0, c1, ..."""

    name: str
    header: tuple[str, ...]
    database: duckdb.DuckDBPyConnection
    rows: int
    options: ReadOptions
    body: Body | None = None
    levels: Mapping[int, tuple[str, ...]] = field(default_factory=dict)  # of pandas categoricals
    notes: list[str] = field(default_factory=list)
    index: Collection[str] = ()  # columns that name the rows, and are no part of a formula's dot

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """Where each name stands in the header. Columns with no name are out of reach."""
        positions: dict[str, list[int]] = {}
        for j, name in enumerate(self.header):
            if name:
                positions.setdefault(name, []).append(j)
        return positions

    def position(self, name: str) -> int:
        """Where the one column of this name stands."""
        if name not in self.positions:
            raise InputError(f"{self.name} has no column {quote(name)}; {self._suggestion(name)}")
        if len(self.positions[name]) > 1:
            raise InputError(f"{self.name} has more than one column named {quote(name)}")
        return self.positions[name][0]

    def where(self, rows: Sequence[int] | np.ndarray) -> str:
        """Name some rows, counted from 0, as the user would find them."""
        shown = [self.body.line(int(row)) if self.body else row + 1 for row in rows[:5]]
        unit = ("line" if self.body else "row") + "s" * (len(rows) > 1)
        more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
        return f"{unit} {', '.join(map(str, shown))}{more} of {self.name}"

    def read(self, kinds: Mapping[str, Kind]) -> dict[str, Column]:
        """Read the named columns."""
        marks, kinds = self._marks(kinds), self._with_declared_levels(kinds)
        batches = list(self._batches(kinds, marks))
        return {
            name: self._interpret(name, kind, *_joined([b.pop(name) for b in batches]), marks[name])
            for name, kind in kinds.items()
        }

    def read_parts(self, kinds: Mapping[str, Kind]) -> Iterator[dict[str, Column]]:
        """Each part is read as a table of its own, so an error's line and counts are the part's."""
        marks, kinds = self._marks(kinds), self._with_declared_levels(kinds)
        seen = set()
        for batch in self._batches(kinds, marks):
            seen.add(tuple(np.isnan(numbers).all() for numbers, _ in batch.values()))
            if len(seen) > 1:
                raise InputError("a column holds numbers in one part and none in another")
            yield {n: self._interpret(n, kind, *batch[n], marks[n]) for n, kind in kinds.items()}

    def _marks(self, names: Collection[str]) -> dict[str, str | None]:
        """Each column's decimal mark, once it is known that there is something to read."""
        index = {name: self.position(name) for name in names}
        if self.rows == 0:
            raise InputError(f"{self.name} has no rows below its header")
        check_size(self.name, self.rows, len(names))
        with self._plain_errors():
            marks = {n: self.options.decimal or self._decimal_mark(j) for n, j in index.items()}
        if "," in marks.values() and not self.options.decimal:
            self.notes.append(f"Read {self.name} with a comma as its decimal mark.")
        return marks

    def _with_declared_levels(self, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        return {
            name: Kind.LABELS if self.position(name) in self.levels and kind in _OPEN else kind
            for name, kind in kinds.items()
        }

    def _batches(
        self, kinds: Mapping[str, Kind], marks: Mapping[str, str | None]
    ) -> Iterator[dict[str, _Cells]]:
        """DuckDB reads the plain numbers. Only what is left over is seen as text in Python."""
        inner, outer = [], []
        for name, kind in kinds.items():
            j = self.position(name)
            inner.append(f"{self._number_sql(j, marks[name])} AS n{j}, c{j}")
            wanted = "true" if kind in (*_TEXT, Kind.DECLARED) else f"n{j} IS NULL"
            outer.append(f"n{j}, CASE WHEN {wanted} THEN c{j}::VARCHAR END AS t{j}")
        query = f"SELECT {', '.join(outer)} FROM (SELECT {', '.join(inner)} FROM cells)"
        with self._plain_errors():
            for batch in self.database.sql(query).to_arrow_reader(part_rows(len(kinds))):
                numbers, text = batch.columns[::2], batch.columns[1::2]
                yield dict(zip(kinds, map(self._cells, numbers, text), strict=True))

    def _cells(self, numbers: Any, text: Any) -> _Cells:
        """From Arrow's arrays. Only a batch's distinct cells are ever Python strings."""
        values = self._without_codes(numbers.to_numpy(zero_copy_only=False))
        if text.null_count == len(text):
            return values, None
        coded, missing = text.dictionary_encode(), {*self.options.missing, ""}
        known: dict[str, int] = {}
        labels = map(tidy, coded.dictionary.to_pylist())
        recode = [-1 if s in missing else known.setdefault(s, len(known)) for s in labels]
        codes = np.array([*recode, -1], dtype=np.int32)[coded.indices.fill_null(-1).to_numpy()]
        return values, pd.Categorical.from_codes(codes, pd.Index(list(known), dtype=object))

    def _suggestion(self, name: str) -> str:
        if near := closest(name, list(self.positions)):
            plain = re.fullmatch(r"[^\W\d][\w.]*", near)
            return f"did you mean {quote(near)}{'' if plain else ' (in a formula, in backticks)'}?"
        layout = " (--separator and --skip-rows say where the header is)" if self.body else ""
        return f"its columns are {listing(list(self.positions))}{layout}"

    @cached_property
    def _is_text(self) -> list[bool]:
        numeric = re.compile(r"BOOLEAN|FLOAT|DOUBLE|DECIMAL\(.*\)|U?[A-Z]*INT(EGER)?")
        return [not numeric.fullmatch(str(kind)) for kind in self.database.view("cells").types]

    def _number_sql(self, j: int, decimal: str | None) -> str:
        if self._is_text[j]:
            return cells.number_sql(f"c{j}::VARCHAR", decimal)
        return f"c{j}::DOUBLE"

    def _decimal_mark(self, j: int) -> str | None:
        """By the column's first rows, or else by all the columns': never by those asked for.

        A later cell that disagrees is refused as not a number.
        """
        own = self._sample.get(j, [])
        doubtful = next(filter(cells.is_ambiguous, own), None)
        marks, separator = cells.decimal_marks(own), self.body.separator if self.body else ","
        unsettled = len(marks) > 1
        if not marks and j in self._sample:
            marks = self._marks_seen
            # Semicolons mostly go with a decimal comma, and commas mostly do not.
            unsettled = len(marks) > 1 or (separator, marks) in ((";", set()), (",", {","}))
        if unsettled and doubtful:
            raise InputError(f"{self.name} holds {quote(doubtful)}; {_WHICH_MARK}")
        if unsettled:
            return None
        return next(iter(marks), None)

    @cached_property
    def _marks_seen(self) -> set[str]:
        return cells.decimal_marks(cell for column in self._sample.values() for cell in column)

    @cached_property
    def _sample(self) -> dict[int, list[str]]:
        """Of each column of text, one of each form of its first cells with a point or a comma."""
        text = [j for j, is_text in enumerate(self._is_text) if is_text]
        if not text:
            return {}
        count = max(_SAMPLE_CELLS // len(text), 10)
        columns = ", ".join(f"c{j}::VARCHAR" for j in text)
        rows = self.database.execute(f"SELECT {columns} FROM cells LIMIT {count}").fetchall()
        return {
            j: [tidy(cell) for cell in cells.one_of_each_form(column) if re.search("[.,]", cell)]
            for j, *column in zip(text, *rows, strict=True)
        }

    def _without_codes(self, values: np.ndarray) -> np.ndarray:
        """A code for a missing value, such as -999, is one however the number is spelt."""
        parsed = (cells.parse_number(text, self.options.decimal) for text in self.options.missing)
        codes = [code for code in parsed if code is not None]
        return np.where(np.isin(values, codes), np.nan, values) if codes else values

    def _interpret(
        self,
        name: str,
        kind: Kind,
        numbers: np.ndarray,
        text: pd.Categorical | None,
        decimal: str | None,
    ) -> Column:
        """Decide what a column is, from the numbers that DuckDB read and the text that remains."""
        if text is None and kind not in _TEXT:
            return numbers
        text = _no_text(len(numbers)) if text is None else text
        declared = self.levels.get(self.position(name), ())
        real = {*declared, *self.options.label}
        spelt, text = (
            text,
            text.remove_categories([*cells.MISSING.intersection(text.categories) - real]),
        )
        labels = text.categories.tolist()
        if kind not in _TEXT:
            parsed = [cells.parse_number(label, decimal) for label in labels]
            if np.isnan(numbers).all() and all(label.lower() in cells.TRUTH for label in labels):
                parsed = [cells.TRUTH[label.lower()] for label in labels]
            values = np.array([*parsed, None], dtype=float)[text.codes]
            numbers = np.where(text.codes < 0, numbers, values)
            if None not in parsed:
                return self._without_codes(numbers)
            stray = np.flatnonzero(np.isnan(numbers) & (text.codes >= 0))
            if kind is Kind.RESPONSE:
                kind = Kind.EITHER if len(labels) == 2 and np.isnan(numbers).all() else Kind.NUMBERS
            if kind is Kind.NUMBERS or (kind is Kind.EITHER and not np.isnan(numbers).all()):
                raise self._not_a_number(name, kind, text[stray[0]], stray)
            if kind is Kind.EITHER:
                self._check_labels(name, labels, stray)
        if kind is not Kind.GROUPS:
            check_levels(f"column {quote(name)}", len(labels))
        if kind is not Kind.LABELS:
            self._check_gaps(name, spelt, real)
        return text.set_categories(list(dict.fromkeys([*declared, *sorted(labels)])))

    def _check_gaps(self, name: str, text: pd.Categorical, real: set[str]) -> None:
        """Refuse a label that may stand for no value, and an NA that may be a label."""
        labels = [label for label in text.categories if label not in cells.MISSING]
        worded = any(any(map(str.isalnum, label)) for label in labels)
        doubtful = [*filter(cells.PLACEHOLDER.fullmatch, labels)] if worded else []
        like_codes = all(re.fullmatch("[A-Z]{2,5}", label) for label in labels)
        if "NA" in text.categories and (like_codes or not self.options.drop_missing):
            doubtful.append("NA")
        for label in doubtful:
            if label not in real:
                drop = "" if self.options.drop_missing else " --drop-missing"
                raise InputError(
                    f"column {quote(name)} holds {quote(label)} "
                    f"({self.where(np.flatnonzero(text == label))}); if that means no value, pass "
                    f"--missing {quote(label)}{drop}, and if it is a "
                    f"category, --label {quote(label)}"
                )

    def _not_a_number(self, name: str, kind: Kind, cell: str, rows: np.ndarray) -> InputError:
        if any(cells.parse_number(cell, mark) is not None for mark in ".,"):
            fix = _WHICH_MARK
        elif cells.QUANTITY.fullmatch(cell):
            fix = "write plain numbers, with no unit, sign or date"
        else:
            fix = f"correct it, or pass --missing {quote(cell)} if it means a missing value"
        if self.body and rows[0] >= self.rows - SUMMARY_WITHIN:
            fix += "; --skip-footer leaves out lines below the data"
        if kind is Kind.EITHER:
            fix += f"; {_AS_CATEGORIES}"
        return InputError(
            f"column {quote(name)} holds {quote(cell)}, which is not a number "
            f"({self.where(rows)}); {fix}"
        )

    def _check_labels(self, name: str, labels: list[str], rows: np.ndarray) -> None:
        """Refuse text that would become categories without being meant as such."""
        quantities = [label for label in labels[:1000] if cells.QUANTITY.fullmatch(label)]
        if 2 * len(quantities) > len(labels[:1000]):
            raise self._not_a_number(name, Kind.EITHER, quantities[0], rows)
        if len(labels) > max(10, len(rows) / 2):
            raise InputError(
                f"column {quote(name)} holds {len(labels):,} different labels in {len(rows):,} "
                f"rows, such as {quote(labels[0])}; leave it out, or, {_AS_CATEGORIES}"
            )
        folded: dict[str, str] = {}
        for label in labels:
            if (other := folded.setdefault(likeness(label), label)) != label:
                raise InputError(
                    f"column {quote(name)} holds both {quote(other)} and {quote(label)}; "
                    "spell them alike, or write C(column) in the formula to keep them apart"
                )

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:  # Arrow passes on a later batch's as an OSError
            message = str(error)
            line = re.search(r"CSV Error on Line: (\d+)", message)
            if line is None:
                raise InputError(f"cannot read {self.name}: {message.splitlines()[0]}") from None
            problem = (
                "has a quotation mark that is not closed"
                if "unterminated quote" in message
                else f"does not have the header's {len(self.header)} cells; correct it, or see "
                "--separator, --skip-rows and --skip-footer"
            )
            raise InputError(f"{self.where([int(line[1]) - 1])} {problem}") from None


def _joined(batches: Sequence[_Cells]) -> _Cells:
    numbers = np.concatenate([values for values, _ in batches])
    if all(text is None for _, text in batches):
        return numbers, None
    texts = [_no_text(len(values)) if text is None else text for values, text in batches]
    return numbers, pd.api.types.union_categoricals(texts)


def _no_text(rows: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.full(rows, -1), pd.Index([], dtype=object))


_WHICH_MARK = "say which decimal mark the file uses, with --decimal . or --decimal ,"
_AS_CATEGORIES = "if it holds categories, write C(column) in the formula"
