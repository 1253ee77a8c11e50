"""An open table, from which columns are read."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any, TypeAlias

import duckdb
import numpy as np
import pandas as pd

from validation.core.errors import InputError
from validation.core.text import closest, in_formula, listing, quote, tidy
from validation.data import cells
from validation.data.columns import (
    WHICH_MARK,
    Column,
    Kind,
    NotANumberError,
    Reader,
    Use,
    no_text,
)
from validation.data.delimited import Body
from validation.data.limits import SUMMARY_WITHIN, check_size, part_rows
from validation.data.options import ReadOptions

_Cells: TypeAlias = tuple[np.ndarray, pd.Categorical | None]  # the numbers, and the text

_SAMPLE_CELLS = 30_000
_MOST_CAPTIONS = 3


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
    labelled: Collection[str] = ()  # columns whose value labels stand in for their numbers

    def __post_init__(self) -> None:
        if skipped := self.options.skip_after_header:
            self.notes.append(f"Left out {skipped} row(s) under the header of {self.name}.")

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
        first = 1 + (self.options.skip_after_header or 0)
        shown = [self.body.line(int(row)) if self.body else row + first for row in rows[:5]]
        unit = ("line" if self.body else "row") + "s" * (len(rows) > 1)
        more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
        return f"{unit} {', '.join(map(str, shown))}{more} of {self.name}"

    def read(self, uses: Collection[Use]) -> dict[Use, Column]:
        marks = self._marks(dict.fromkeys(use.name for use in uses))
        batches = list(self._batches(uses, marks))
        whole = {name: _joined([batch.pop(name) for batch in batches]) for name in marks}
        return {use: self._interpret(use, whole[use.name], marks[use.name]) for use in uses}

    def read_parts(self, uses: Collection[Use]) -> Iterator[dict[Use, Column]]:
        """Each part is read as a table of its own, and refused if it is unlike the first."""
        marks = self._marks(dict.fromkeys(use.name for use in uses))
        first: dict[Use, set[object]] = {}
        for batch in self._batches(uses, marks):
            part = {use: self._interpret(use, batch[use.name], marks[use.name]) for use in uses}
            for use, column in part.items():
                numbers, text = batch[use.name]
                typed = (
                    set() if isinstance(column, np.ndarray) or text is None else {*text.categories}
                )
                form = {(type(column), np.isnan(numbers).all()), *typed - cells.MISSING}
                if not form <= first.setdefault(use, form):
                    raise InputError(f"column {quote(use.name)} changes after its first rows")
            yield part

    def _interpret(self, use: Use, found: _Cells, decimal: str | None) -> Column:
        declared = self.levels.get(self.position(use.name), ())
        reader = Reader(use.name, decimal, declared, self.options, self.where, self.notes)
        try:
            return reader.read(use.kind, *found)
        except InputError as error:
            raise self._with_cause(use.name, error) from None

    def _with_cause(self, name: str, error: InputError) -> InputError:
        """A column's trouble may come from the table's layout, which has other remedies."""
        if name in self.labelled:
            return InputError(f"{error}; --codes {quote(name)} reads the numbers under its labels")
        rows = error.rows if isinstance(error, NotANumberError) else np.empty(0)
        if (captions := self._captions()) and rows.max(initial=0) < captions:
            count = captions + (self.options.skip_after_header or 0)
            return InputError(
                f"{self.where(range(captions))} holds text where the other rows hold data, such as "
                f"a survey's questions or units; pass --skip-after-header {count} to leave it out"
            )
        if 0 < len(rows) == rows.max(initial=0) + 1 <= min(_MOST_CAPTIONS, self.rows / 2):
            count = len(rows) + (self.options.skip_after_header or 0)
            return InputError(f"{error}; if that is a caption, pass --skip-after-header {count}")
        if self.body and rows.size and rows[0] + len(rows) == self.rows > 2 * len(rows):
            count = len(rows) + (self.options.skip_footer or 0)
            return InputError(f"{error}; if that is below the data, pass --skip-footer {count}")
        return error

    def _captions(self) -> int:
        """How many of the first rows are all words that do not recur. It serves only advice."""
        rows = [[tidy(cell or "") for cell in row] for row in self._first_rows]
        counts = [Counter(column) for column in zip(*rows, strict=True)]

        def is_caption(row: list[str]) -> bool:
            filled = [(cell, count) for cell, count in zip(row, counts, strict=True) if cell]
            return all(n[cell] == 1 and not re.match(r"\W*\d[\d\W]*$", cell) for cell, n in filled)

        found = len([*takewhile(is_caption, rows)]) if all(self._is_text) else 0
        return found if found <= _MOST_CAPTIONS and found < len(rows) else 0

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

    def _batches(
        self, uses: Collection[Use], marks: Mapping[str, str | None]
    ) -> Iterator[dict[str, _Cells]]:
        """DuckDB reads the plain numbers. Unless labels are wanted, Python sees only the rest."""
        inner, outer = [], []
        as_text = {name for name, kind in uses if kind.is_text or kind is Kind.DECLARED}
        for name, mark in marks.items():
            j = self.position(name)
            inner.append(f"{self._number_sql(j, mark)} AS n{j}, c{j}")
            wanted = "true" if name in as_text or j in self.levels else f"n{j} IS NULL"
            outer.append(f"n{j}, CASE WHEN {wanted} THEN c{j}::VARCHAR END AS t{j}")
        query = f"SELECT {', '.join(outer)} FROM (SELECT {', '.join(inner)} FROM cells)"
        with self._plain_errors():
            for batch in self.database.sql(query).to_arrow_reader(part_rows(len(marks))):
                numbers, text = batch.columns[::2], batch.columns[1::2]
                yield dict(zip(marks, map(self._cells, numbers, text), strict=True))

    def _cells(self, numbers: Any, text: Any) -> _Cells:
        """From Arrow's arrays. Only a batch's distinct cells are ever Python strings."""
        values = numbers.to_numpy(zero_copy_only=False)
        if codes := self.options.missing_numbers:
            values = np.where(np.isin(values, codes), np.nan, values)
        if text.null_count == len(text):
            return values, None
        coded, missing = text.dictionary_encode(), {*self.options.missing, ""}
        known: dict[str, int] = {}
        labels = map(tidy, coded.dictionary.to_pylist())
        recode = [-1 if s in missing else known.setdefault(s, len(known)) for s in labels]
        places = np.array([*recode, -1], dtype=np.int32)[coded.indices.fill_null(-1).to_numpy()]
        return values, pd.Categorical.from_codes(places, pd.Index(list(known), dtype=object))

    def _suggestion(self, name: str) -> str:
        if any("\0" in each for each in self.header):
            return "it may be UTF-16 text, which --encoding utf-16-le reads"
        if near := closest(name, list(self.positions)):
            plain = in_formula(near) == near
            return f"did you mean {quote(near)}{'' if plain else ' (in a formula, in backticks)'}?"
        layout = " (--separator and --skip-rows say where the header is)" if self.body else ""
        return f"its columns are {listing(list(self.positions))}{layout}"

    @cached_property
    def _is_text(self) -> list[bool]:
        numeric = re.compile(r"FLOAT|DOUBLE|DECIMAL\(.*\)|U?[A-Z]*INT(EGER)?")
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
            raise InputError(f"{self.name} holds {quote(doubtful)}; {WHICH_MARK}")
        if unsettled:
            return None
        return next(iter(marks), None)

    @cached_property
    def _marks_seen(self) -> set[str]:
        return cells.decimal_marks(cell for column in self._sample.values() for cell in column)

    @cached_property
    def _first_rows(self) -> list[tuple[str | None, ...]]:
        """Of the columns of text."""
        text = [f"c{j}::VARCHAR" for j, is_text in enumerate(self._is_text) if is_text]
        count = max(_SAMPLE_CELLS // max(len(text), 1), 10)
        query = f"SELECT {', '.join(text)} FROM cells LIMIT {count}"
        return self.database.execute(query).fetchall() if text else []

    @cached_property
    def _sample(self) -> dict[int, list[str]]:
        """Of each column of text, one of each form of its first cells with a point or a comma."""
        text = [j for j, is_text in enumerate(self._is_text) if is_text]
        return {
            j: [tidy(cell) for cell in cells.one_of_each_form(column) if re.search("[.,]", cell)]
            for j, *column in zip(text, *self._first_rows, strict=True)
        }

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:  # Arrow passes on a later batch's as an OSError
            message = str(error)
            line = re.search(r"CSV Error on Line: (\d+)", message)
            if line is None:
                raise InputError(f"cannot read {self.name}: {message.splitlines()[0]}") from None
            row, fix = int(line[1]) - 1, "see --separator and --skip-rows"
            if "unterminated quote" in message:
                raise InputError(
                    f"{self.where([row])} has a quotation mark that is not closed"
                ) from None
            above, below = self.options.skip_after_header or 0, self.options.skip_footer or 0
            if row == 0:
                fix = f"pass --skip-after-header {above + 1} if it is a caption; or {fix}"
            elif (left := self.rows - row) <= SUMMARY_WITHIN:
                fix = f"pass --skip-footer {below + left} if it is below the data"
            raise InputError(
                f"{self.where([row])} does not have the header's {len(self.header)} cells; "
                f"correct it, or {fix}"
            ) from None


def _joined(batches: Sequence[_Cells]) -> _Cells:
    numbers = np.concatenate([values for values, _ in batches])
    if all(text is None for _, text in batches):
        return numbers, None
    texts = [no_text(len(values)) if text is None else text for values, text in batches]
    return numbers, pd.api.types.union_categoricals(texts)
