"""Read a long table a part at a time, and keep only what a Gaussian fit needs."""

import gc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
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
from validation.data.design import Design, Fingerprint
from validation.data.encoder import Rows
from validation.data.formula import Formula, mentioned_names, parse
from validation.data.load import build_design, read_designs, sole_input, uses_of
from validation.data.new_rows import known_levels
from validation.data.options import ReadOptions
from validation.data.rows import find_gaps, report_gaps, row_precision_of, rows_without, select_rows
from validation.data.sources import Source, open_table
from validation.data.summaries import SummarySearch
from validation.data.table import Table

_SHOWN_ROWS = 500


def some_rows(count: int) -> np.ndarray:
    """Positions at random, as every k-th row could fall in step with a pattern in the table."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, _SHOWN_ROWS), replace=False))


@dataclass(frozen=True, eq=False)
class Totals:
    """Of a design's rows, in a size that does not grow with them. Moments are unweighted."""

    factor: Factor
    X: Moments
    y: Moments
    row_precision: float  # their sum
    by_level: Moments  # see `Coding.moments`

    @classmethod
    def of(cls, design: Design) -> Self:
        X, y, weights = design.X, design.y, design.row_precision
        try:
            factor = Factor.of(X, y, weights, names=design.columns)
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
        plain = not (parsed.groups or parsed.offset or parsed.trials)
        long = table.rows > limits.part_rows(len({use.name for use in uses_of([parsed], options)}))
        if long and plain and parsed.responses.is_row_wise and parsed.predictors.is_row_wise:
            # DuckDB is using the other cores, and idle BLAS threads would spin on them.
            with suppress(_NeedsWholeError), threadpool_limits(1):
                return _condense(table, parsed, table.rows, gaussian)
        return Condensed.whole(read_designs(table, [parsed])[0])


class _NeedsWholeError(Exception):
    """Only the whole table can settle what a part has met, or give the right message for it."""


def _condense(given: Table, formula: Formula, count: int, gaussian: bool) -> Condensed:
    """The fingerprint and the choice of rows start from their count: if it is wrong, read again."""
    table, kept, fingerprint = replace(given, notes=[*given.notes]), some_rows(count), Fingerprint()
    totals, shown = None, []
    # The fingerprint takes all of X first, so y and the weights wait on disk.
    with TemporaryFile() as responses, TemporaryFile() as weights:
        for part, rows in _parts(table, formula):
            if not (gaussian or totals) and np.isin(part.y, (0, 1)).all():
                raise _NeedsWholeError
            start = totals.factor.rows if totals else 0
            totals = totals + Totals.of(part) if totals else Totals.of(part)
            picks = kept[(start <= kept) & (kept < start + rows.count)] - start
            shown.append(pd.DataFrame(dict(enumerate(v[picks] for v in rows.columns.values()))))
            if not start:
                fingerprint.open((count, len(part.columns)))
            fingerprint.update(part.X)
            part.y.tofile(responses)
            if part.row_precision is not None:
                part.row_precision.tofile(weights)
        assert totals is not None
        if totals.factor.rows != count:
            return _condense(given, formula, totals.factor.rows, gaussian)
        for file, shape in ((responses, (count, *part.y.shape[1:])), (weights, (count,))):
            if file.tell():
                fingerprint.open(shape)
                file.seek(0)
                while (values := np.fromfile(file, count=limits.PART_CELLS)).size:
                    fingerprint.update(values)
    columns = {
        use: v.values for use, (_, v) in zip(rows.columns, pd.concat(shown).items(), strict=True)
    }
    sample = _like(part, replace(rows, columns=columns, count=len(kept)))
    sample = replace(sample, notes=tuple(dict.fromkeys([*table.notes, *sample.notes])))
    return Condensed(totals, str(fingerprint), sample, kept)


def _parts(table: Table, formula: Formula) -> Iterator[tuple[Design, Rows]]:
    """Designs in the first one's columns. Last come the checks that need every row."""
    search, gaps = SummarySearch(table), defaultdict(list)
    design, read = None, 0
    try:
        for columns in table.read_parts(uses_of([formula], table.options)):
            search.add(columns)
            missing, size = find_gaps(columns), len(next(iter(columns.values())))
            for name, positions in missing.items():
                gaps[name].append(positions + read)
            read += size
            rows = select_rows(table, columns, rows_without(missing, size))
            if not rows.count:
                raise _NeedsWholeError
            if design is None:
                design = build_design(formula, rows, {}, replace(table, notes=[]))
                limits.check_size("the design", table.rows, len(design.columns))
            else:
                design = _like(design, rows := _with_levels(design, rows))
            yield design, rows
            gc.collect(1)  # formulaic leaves each part's arrays in a reference cycle
    except InputError:
        raise _NeedsWholeError from None
    search.refuse()
    report_gaps(table, {name: np.concatenate(each) for name, each in gaps.items()}, read)


def _with_levels(design: Design, rows: Rows) -> Rows:
    assert design.recipe is not None
    known = {use: known_levels(use, each, rows) for use, each in design.recipe.levels.items()}
    return replace(rows, columns={**rows.columns, **known})


def _like(design: Design, rows: Rows) -> Design:
    recipe = design.recipe
    assert recipe is not None
    return replace(
        design,
        X=recipe.predictors.apply(rows),
        y=recipe.responses.apply(rows).reshape(rows.count, *design.y.shape[1:]),
        row_precision=row_precision_of(rows, recipe.weights),
        recipe=replace(recipe, sole_input=sole_input(recipe.formula, rows), origin=None),
    )
