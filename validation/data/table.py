"""An open table: its header, its cells, and how a message points to its rows."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import duckdb
import numpy as np
import pandas as pd

from validation.core.errors import InputError
from validation.core.text import closest, in_formula, listing, quote, tidy
from validation.data import cells
from validation.data.limits import SUMMARY_WITHIN, check_size, part_rows
from validation.data.options import ReadOptions

Database: TypeAlias = duckdb.DuckDBPyConnection

_SAMPLE_CELLS = 30_000
_NO_TEXT = pd.CategoricalDtype([])
_NUMERIC = re.compile(r"FLOAT|DOUBLE|DECIMAL\(.*\)|U?[A-Z]*INT(EGER)?")


class Cells(NamedTuple):
    """A column as it stands: its plain numbers, and the text of at least its other cells."""

    numbers: np.ndarray
    text: pd.Categorical
    decimal: str | None


class Places(NamedTuple):
    """How the user knows a table's rows. It outlives the table."""

    name: str
    unit: str
    first: int
    blanks: Sequence[int]

    def where(self, rows: Any) -> str:
        """Name some rows as the user would find them."""
        shown = [self.first + row + bisect_right(self.blanks, row) for row in rows[:5]]
        unit = self.unit + ("s" if len(rows) > 1 else "")
        more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
        return f"{unit} {', '.join(map(str, shown))}{more} of {self.name}"


@dataclass
class Table:
    """A header over `relation`, whose columns are c0, c1, ... Rows are counted from 0."""

    name: str
    header: tuple[str, ...]
    relation: duckdb.DuckDBPyRelation
    rows: int
    options: ReadOptions
    first_line: int  # the number by which the user knows row 0
    separator: str | None = None  # of a text file
    blanks: Sequence[int] = ()  # for each blank line left out, the number of rows above it
    last_labels: Sequence[str] = ()  # the first cell of each of a text file's last rows
    notes: list[str] = field(default_factory=list)
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of categorical columns
    index: Collection[str] = ()  # columns that name the rows, and are no part of a formula's dot
    labelled: Collection[str] = ()  # columns whose value labels stand in for their numbers
    ordered: Collection[str] = ()  # categorical columns whose levels have an order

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

    @property
    def event(self) -> tuple[str, str | None]:
        """The column that --event names, and the label of an event if it gives one."""
        column, _, label = (text := self.options.roles["event"]).rpartition("=")
        whole = text in self.positions or not (column and label)
        return (text, None) if whole else (tidy(column), tidy(label))

    @property
    def roles(self) -> dict[str, str]:
        """The columns that options name, by option."""
        named = self.options.roles
        return named | {"event": self.event[0]} if "event" in named else named

    @property
    def places(self) -> Places:
        return Places(self.name, "line" if self.separator else "row", self.first_line, self.blanks)

    def where(self, rows: Any) -> str:
        return self.places.where(rows)

    def skip_first(self, count: int) -> str:
        return f"--skip-after-header {count + (self.options.skip_after_header or 0)}"

    def skip_last(self, count: int) -> str:
        return f"--skip-footer {count + (self.options.skip_footer or 0)}"

    def read(self, as_text: Mapping[str, bool], *, whole: bool) -> Iterator[dict[str, Cells]]:
        """The named columns, in one part or in many.

        DuckDB reads the plain numbers. Unless a column is wanted `as_text`, Python sees only the
        rest of its cells.
        """
        index = {name: self.position(name) for name in as_text}
        if self.rows == 0:
            raise InputError(f"{self.name} has no rows below its header")
        check_size(self.name, self.rows, len(index))
        marks = [self.options.decimal or self._decimal_mark(j) for j in index.values()]
        if "," in marks and not self.options.decimal:
            self.notes.append(f"Read {self.name} with a comma as its decimal mark.")
        inner, outer = [], []
        for (name, j), mark in zip(index.items(), marks, strict=True):
            number = cells.number_sql(f"c{j}::VARCHAR", mark) if j in self.sample else f"c{j}"
            inner.append(f"{number}::DOUBLE AS n{j}, c{j}")
            wanted = "true" if as_text[name] or name in self.levels else f"n{j} IS NULL"
            outer.append(f"n{j}, CASE WHEN {wanted} THEN c{j}::VARCHAR END AS t{j}")
        try:
            query = self.relation.select(", ".join(inner)).select(", ".join(outer))
            reader = query.to_arrow_reader(part_rows(len(index)))
            for part in [reader.read_all()] if whole else reader:
                columns = map(self._cells, part.columns[::2], part.columns[1::2], marks)
                yield dict(zip(index, columns, strict=True))
        except (duckdb.Error, OSError) as error:  # Arrow passes on a later part's as an OSError
            raise self._unreadable(str(error)) from None

    @cached_property
    def sample(self) -> dict[int, list[str]]:
        """The first rows of each column that is stored as text, by its position."""
        text = [j for j, t in enumerate(self.relation.types) if not _NUMERIC.fullmatch(str(t))]
        if not text:
            return {}
        query = self.relation.select(", ".join(f"c{j}::VARCHAR" for j in text))
        try:
            rows = query.limit(max(_SAMPLE_CELLS // len(text), 10)).fetchall()
        except duckdb.Error as error:
            raise self._unreadable(str(error)) from None
        return {j: [cell or "" for cell in column] for j, *column in zip(text, *rows, strict=True)}

    def _cells(self, numbers: Any, text: Any, decimal: str | None) -> Cells:
        """From Arrow's arrays. Only the distinct cells are ever Python strings."""
        values = numbers.to_numpy(zero_copy_only=False)
        if codes := self.options.missing_numbers:
            values = np.where(np.isin(values, codes), np.nan, values)
        if text.null_count == len(text):
            none = pd.Categorical.from_codes(np.full(len(text), -1, np.int8), dtype=_NO_TEXT)
            return Cells(values, none, decimal)
        typed, missing = text.dictionary_encode().to_pandas().array, {*self.options.missing, ""}
        labels = [*map(tidy, typed.categories.tolist())]
        kept = [label for label in dict.fromkeys(labels) if label not in missing]
        return Cells(values, cells.relabelled(typed, labels, kept), decimal)

    def _decimal_mark(self, j: int) -> str | None:
        """By the column's first rows, or else by all the columns': never by those asked for.

        None if no cell says. A later cell that disagrees is refused as not a number.
        """
        if (own := self._marks_seen.get(j)) is None:
            return None
        marks = {*own} - {None}
        unsettled = len(marks) > 1
        if not marks:
            marks = {mark for each in self._marks_seen.values() for mark in each if mark}
            # Semicolons mostly go with a decimal comma, and commas mostly do not.
            unusual = (self.separator or ",", marks) in ((";", set()), (",", {","}))
            unsettled = len(marks) > 1 or unusual
        if unsettled and None in own:
            raise InputError(f"{self.name} holds {quote(own[None])}; {cells.WHICH_MARK}")
        return None if unsettled else next(iter(marks), None)

    @cached_property
    def _marks_seen(self) -> dict[int, dict[str | None, str]]:
        return {j: cells.marks_in(column) for j, column in self.sample.items()}

    def _suggestion(self, name: str) -> str:
        if any("\0" in each for each in self.header):
            return "it may be UTF-16 text, which --encoding utf-16-le reads"
        if near := closest(name, list(self.positions)):
            plain = in_formula(near) == near
            return f"did you mean {quote(near)}{'' if plain else ' (in a formula, in backticks)'}?"
        layout = " (--separator and --skip-rows say where the header is)" if self.separator else ""
        return f"its columns are {listing(list(self.positions))}{layout}"

    def _unreadable(self, message: str) -> InputError:
        """DuckDB gives the line and the cause only in its message, and counts in our copy."""
        if (line := re.search(r"CSV Error on Line: (\d+)", message)) is None:
            return InputError(f"cannot read {self.name}: {message.splitlines()[0]}")
        row, fix = int(line[1]) - 1, "see --separator and --skip-rows"
        if "unterminated quote" in message:
            return InputError(f"{self.where([row])} has a quotation mark that is not closed")
        if row == 0:
            fix = f"pass {self.skip_first(1)} if it is a caption; or {fix}"
        elif self.rows - row <= SUMMARY_WITHIN:
            fix = f"pass {self.skip_last(self.rows - row)} if it is below the data"
        return InputError(
            f"{self.where([row])} does not have the header's {len(self.header)} cells; "
            f"correct it, or {fix}"
        )
