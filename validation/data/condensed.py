"""Read a long table a part at a time, and keep only what a Gaussian fit needs."""

import gc
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from tempfile import TemporaryFile
from typing import Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from analytic.arrays import Moments
from analytic.factor import Factor
from validation.core.errors import InputError
from validation.data import limits
from validation.data.columns import read_columns
from validation.data.design import FINGERPRINT_DIGITS, Design
from validation.data.formula import Formula, mentioned_names, parse
from validation.data.load import read_designs
from validation.data.options import ReadOptions
from validation.data.recipe import Recipe
from validation.data.rows import Screen
from validation.data.sources import Source, open_table
from validation.data.table import Table

_SHOWN_ROWS = 500


def some_rows(count: int) -> np.ndarray:
    """Positions at random, as every k-th row could fall in step with a pattern in the table."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, _SHOWN_ROWS), replace=False))


@dataclass(frozen=True, eq=False)
class Totals:
    """All that a Gaussian fit needs of any number of rows. The moments are unweighted."""

    factor: Factor
    X: Moments
    y: Moments
    row_precision: float  # their sum
    by_level: Moments  # see `Coding.moments`

    @classmethod
    def of(cls, design: Design) -> Self:
        X, y, weights = design.X, design.y, design.row_precision
        try:
            factor = Factor.of(X, y, weights, names=design.columns, may_be_empty=True)
        except ValueError as error:
            raise InputError(str(error)) from None
        total = len(y) if weights is None else weights.sum()
        moments = Moments.of(X)
        by_level = design.coding.moments(X) if design.coding else moments
        return cls(factor, moments, Moments.of(y), total, by_level)

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(mine + getattr(other, name) for name, mine in vars(self).items()))


@dataclass(frozen=True, eq=False)
class Condensed:
    """A design's totals and fingerprint, and a design of those of its rows that were `kept`."""

    totals: Totals
    fingerprint: str
    design: Design
    kept: np.ndarray | slice

    @classmethod
    def whole(cls, design: Design) -> Self:
        return cls(Totals.of(design), design.fingerprint, design, slice(None))

    def has_response(self, y: np.ndarray) -> bool:
        return len(y) == self.totals.factor.rows and np.array_equal(y[self.kept], self.design.y)


def load_condensed(
    source: Source, formula: str, options: ReadOptions, *, gaussian: bool = True
) -> Condensed:
    """Every row is kept if the table is short, or if its parts cannot stand for the whole.

    Nor can they if the model is not known to be `gaussian`, and the response may be all 0 and 1.
    """
    with open_table(source, mentioned_names(formula), options) as table:
        parsed = parse(formula, table)
        plain = not (parsed.groups or parsed.offset or parsed.trials or parsed.event)
        long = table.rows > limits.part_rows(len({use.name for use in parsed.uses}))
        if long and plain and parsed.responses.is_row_wise and parsed.predictors.is_row_wise:
            with threadpool_limits(1):  # idle BLAS threads would spin on the cores DuckDB is using
                if condensed := _condense(table, parsed, table.rows, gaussian):
                    return condensed
        return Condensed.whole(read_designs(table, [parsed])[0])


def _condense(given: Table, formula: Formula, count: int, gaussian: bool) -> Condensed | None:
    """None if only the whole table can settle what a part has met, or word the refusal.

    The fingerprint and the choice of rows start from the `count` of rows. If some are dropped,
    the table is read again with the right count.
    """
    table, kept = replace(given, notes=[*given.notes]), some_rows(count)
    screen, shown, start, totals = Screen(table, formula.uses), [], 0, None
    # `Design.fingerprint` takes all of X first, so y and the weights wait on disk.
    with TemporaryFile() as responses, TemporaryFile() as weights:
        try:
            for recipe in _parts(table, formula, screen):
                part = Design.of(recipe)
                if totals is None:
                    labelled = part.outcomes or part.levels
                    if labelled or (not gaussian and np.isin(part.y, (0, 1)).all()):
                        return None
                    limits.check_size("the design", table.rows, len(part.columns))
                    digest = hashlib.sha256(str((count, len(part.columns))).encode())
                totals = totals + Totals.of(part) if totals else Totals.of(part)
                picks = kept[(start <= kept) & (kept < totals.factor.rows)]
                shown.append(recipe.rows.take(picks - start))
                start = totals.factor.rows
                digest.update(np.ascontiguousarray(part.X))
                part.y.tofile(responses)
                if part.row_precision is not None:
                    part.row_precision.tofile(weights)
        except InputError:
            return None
        screen.conclude()
        assert totals is not None, "a table with no complete row was refused"
        if start != count:
            return _condense(given, formula, start, gaussian)
        for file, shape in ((responses, (count, *part.y.shape[1:])), (weights, (count,))):
            if file.tell():
                file.seek(0)
                digest.update(str(shape).encode())
                hashlib.file_digest(file, lambda: digest)
    sample = Design.of(recipe.on(pd.concat(shown), table), table.notes)
    return Condensed(totals, digest.hexdigest()[:FINGERPRINT_DIGITS], sample, kept)


def _parts(table: Table, formula: Formula, screen: Screen) -> Iterator[Recipe]:
    """The first part is fitted, and the others go through its recipe as new rows do."""
    first = None
    for rows in map(screen.complete, read_columns(table, formula.uses, whole=False)):
        if len(rows):
            yield first.on(rows, table) if first else (first := Recipe.learn(formula, rows, table))
        gc.collect(1)  # formulaic leaves each part's arrays in a reference cycle
