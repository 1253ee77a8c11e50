"""An open table, from which columns are read."""

import re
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
from validation.data.columns import WHICH_MARK, Column, Kind, Reader, Use, no_text
from validation.data.delimited import Body
from validation.data.limits import SUMMARY_WITHIN, check_size, part_rows
from validation.data.options import ReadOptions

_Cells: TypeAlias = tuple[np.ndarray, pd.Categorical | None]  # the numbers, and the text

_SAMPLE_CELLS = 30_000
_MOST_CAPTIONS = 3


@dataclass
class Table:
    """A header over `cells`, whose columns are c0, c1, ..."""

    name: str
    header: tuple[str, ...]
    cells: duckdb.DuckDBPyRelation
    rows: int
    options: ReadOptions
    body: Body | None = None
    levels: Mapping[int, tuple[str, ...]] = field(default_factory=dict)  # of pandas categoricals
    notes: list[str] = field(default_factory=list)
    index: Collection[str] = ()  # columns that name the rows, and are no part of a formula's dot
    labelled: Collection[str] = ()  # columns whose value labels stand in for their numbers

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

    def skip_first(self, count: int) -> str:
        return f"--skip-after-header {count + (self.options.skip_after_header or 0)}"

    def skip_last(self, count: int) -> str:
        return f"--skip-footer {count + (self.options.skip_footer or 0)}"

    def ends(self, count: int) -> dict[int, str]:
        """The first cell of a text file's first row, and of the last of its `count` rows."""
        if self.body is None:
            return {}
        last = enumerate(self.body.ends, count - len(self.body.ends))
        return dict(last) | {0: tidy(self._first_rows[0][0] or "")}

    def refuse_captions(self, uses: Collection[Use]) -> None:
        """First rows of words that never recur. Among labels, nothing else would show them."""
        if self.options.skip_after_header == 0 or not all(self._is_text):
            return
        columns = [[tidy(cell or "") for cell in column] for column in self._first_rows.values()]

        def is_caption(row: int) -> bool:
            needed = {columns[self.position(name)][row] for name, _ in uses}
            filled = (column for column in columns if column[row])
            return needed.isdisjoint(["", *self.options.missing]) and all(
                cells.is_word(column[row]) and column.count(column[row]) == 1 for column in filled
            )

        rows = range(min(len(columns[0]), _MOST_CAPTIONS + 1))
        if 0 < (count := len([*takewhile(is_caption, rows)])) < len(rows):
            raise InputError(
                f"{self.where(range(count))} holds text where the other rows hold data, such as a "
                f"survey's questions or units; pass {self.skip_first(count)} to leave it out, or "
                "--skip-after-header 0 if no row is a caption"
            )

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
        try:
            return Reader(use.name, decimal, declared, self).read(use.kind, *found)
        except InputError as error:
            codes = f"; --codes {quote(use.name)} reads the numbers under its labels"
            raise InputError(f"{error}{codes * (use.name in self.labelled)}") from None

    def if_at_an_end(self, rows: np.ndarray) -> str:
        """Advice on rows that may be no part of the data."""
        if rows[-1] + 1 == len(rows) <= min(_MOST_CAPTIONS, self.rows / 2):
            return f"; if that is a caption, pass {self.skip_first(len(rows))}"
        if rows[0] + len(rows) == self.rows > 2 * len(rows):
            return f"; if that is below the data, pass {self.skip_last(len(rows))}"
        return ""

    def _marks(self, names: Collection[str]) -> dict[str, str | None]:
        """Each column's decimal mark, once it is known that there is something to read."""
        index = {name: self.position(name) for name in names}
        if self.rows == 0:
            raise InputError(f"{self.name} has no rows below its header")
        check_size(self.name, self.rows, len(names))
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
            read = cells.number_sql(f"c{j}::VARCHAR", mark) if self._is_text[j] else f"c{j}::DOUBLE"
            inner.append(f"{read} AS n{j}, c{j}")
            wanted = "true" if name in as_text or j in self.levels else f"n{j} IS NULL"
            outer.append(f"n{j}, CASE WHEN {wanted} THEN c{j}::VARCHAR END AS t{j}")
        query = self.cells.select(", ".join(inner)).select(", ".join(outer))
        with self._plain_errors():
            for batch in query.to_arrow_reader(part_rows(len(marks))):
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
        return [not numeric.fullmatch(str(kind)) for kind in self.cells.types]

    def _decimal_mark(self, j: int) -> str | None:
        """By the column's first rows, or else by all the columns': never by those asked for.

        A later cell that disagrees is refused as not a number.
        """
        if (own := self._marks_seen.get(j)) is None:
            return None
        marks = {*own} - {None}
        unsettled = len(marks) > 1
        if not marks:
            marks = {mark for each in self._marks_seen.values() for mark in each if mark}
            separator = self.body.separator if self.body else ","
            # Semicolons mostly go with a decimal comma, and commas mostly do not.
            unsettled = len(marks) > 1 or (separator, marks) in ((";", set()), (",", {","}))
        if unsettled and None in own:
            raise InputError(f"{self.name} holds {quote(own[None])}; {WHICH_MARK}")
        return None if unsettled else next(iter(marks), None)

    @cached_property
    def _marks_seen(self) -> dict[int, dict[str | None, str]]:
        return {j: cells.marks_in(column) for j, column in self._first_rows.items()}

    @cached_property
    def _first_rows(self) -> dict[int, list[str | None]]:
        """Of each column of text."""
        if not (text := [j for j, is_text in enumerate(self._is_text) if is_text]):
            return {}
        query = self.cells.select(", ".join(f"c{j}::VARCHAR" for j in text))
        with self._plain_errors():
            rows = query.limit(max(_SAMPLE_CELLS // len(text), 10)).fetchall()
        return {j: column for j, *column in zip(text, *rows, strict=True)}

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
            if row == 0:
                fix = f"pass {self.skip_first(1)} if it is a caption; or {fix}"
            elif self.rows - row <= SUMMARY_WITHIN:
                fix = f"pass {self.skip_last(self.rows - row)} if it is below the data"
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
