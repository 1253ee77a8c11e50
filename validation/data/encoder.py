"""Turn columns into a matrix, and remember how, so that new rows go the same way."""

import copy
import math
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.materializers import PandasMaterializer
from formulaic.parser import types

from analytic.covariates import INTERCEPT, Term
from validation.core.errors import InputError
from validation.core.text import listing, quote, tidy
from validation.data.coding import Layout, Part, Products, Recoding
from validation.data.columns import Column, Use, is_truth
from validation.data.formula import NOTHING, Side
from validation.data.functions import FUNCTIONS, with_counting
from validation.data.limits import check_size

_PROBES = 3


@dataclass(frozen=True)
class Rows:
    """Columns with no value missing, and a way to name their rows in a message."""

    columns: Mapping[Use, Column]
    count: int
    where: Callable[[np.ndarray], str]


@dataclass(frozen=True, eq=False)
class Encoder:
    """One side of a formula, with all that it learned from the training rows."""

    side: Side
    spec: ModelSpec
    # A few training rows and what they became. See `_check_row_by_row`.
    probe: pd.DataFrame
    probe_matrix: np.ndarray
    factors: Mapping[str, tuple[str, ...]]  # the levels of each categorical one, by its code
    products: Products
    recoding: Recoding | None = None

    @classmethod
    def learn(cls, side: Side, rows: Rows) -> tuple[Self, np.ndarray]:
        """Learn centres, levels and bases from these rows, and give their matrix."""
        frame = _frame(side, rows)
        truths = {alias for alias, use in side.variables.items() if is_truth(rows.columns[use])}
        side = replace(side, truths=frozenset(alias for alias in truths if np.ptp(frame[alias])))
        blank = ModelSpec(formula=side.terms, output="numpy", na_action="ignore")
        matrix, spec, names = _materialize(side, blank, frame)
        picks = np.linspace(rows.count - 1, 0, _PROBES).astype(int)
        probe = frame.iloc[picks].reset_index(drop=True)
        factors = {f.expr: (*map(str, c.levels),) for f, c in spec.factor_contrasts.items()}
        products = _products(side, spec, factors, names)
        encoder = cls(side, spec, probe, matrix[picks], factors, products)
        encoder._check_finite(matrix, rows)
        return encoder, matrix

    def sum_coded(self, rows: Rows) -> tuple[Self, np.ndarray]:
        """Learnt again, with each factor as deviations, and each number in a product centred."""

        def recoded(factor: types.Factor, term: types.Term) -> types.Factor:
            if factor.expr in self.factors:
                code = f"C({factor.expr})" if factor.expr in self.side.truths else factor.expr
                return types.Factor(f"deviation({code})", eval_method="python")
            centred = types.Factor(f"center({factor.expr})", eval_method="python")
            return centred if term.degree > 1 else factor

        terms = [types.Term([recoded(f, term) for f in term.factors]) for term in self.side.terms]
        encoder, matrix = self.learn(self.side.with_terms(terms), rows)
        records = [
            replace(_record(term, self.side, self.factors), sum_coded=True)
            for term, (*_, columns) in zip(
                self.side.terms, encoder.spec.structure or (), strict=True
            )
            for _ in columns
        ]
        return replace(encoder, products=Products(encoder.products.parts, records, records)), matrix

    @cached_property
    def layout(self) -> Layout:
        return self.recoding.layout if self.recoding else self.products.layout

    @property
    def columns(self) -> tuple[str, ...]:
        return self.layout.columns

    @property
    def terms(self) -> tuple[Term, ...]:
        """The term of each column."""
        return self.layout.terms

    @property
    def baselines(self) -> dict[str, str]:
        """For each factor as written, the level at which all its columns in some term are zero."""
        return {} if self.recoding else self.products.baselines

    def apply(self, rows: Rows) -> np.ndarray:
        """The matrix of new rows."""
        if not self.side.is_row_wise:
            self._check_row_by_row()
        matrix = self._encode(_frame(self.side, rows))
        self._check_finite(matrix, rows)
        return self.recoding(matrix) if self.recoding else matrix

    def _encode(self, frame: pd.DataFrame) -> np.ndarray:
        return _materialize(self.side, copy.deepcopy(self.spec), frame)[0]

    def _check_row_by_row(self) -> None:
        """A term such as I(x - x.mean()) remembers nothing, and would be wrong on other rows."""
        size = np.abs(self.probe_matrix).max(axis=0)
        for rows in ([0], list(range(_PROBES))):
            again = self._encode(self.probe.iloc[rows].reset_index(drop=True))
            same = (np.abs(again - self.probe_matrix[rows]) <= 1e-9 * size + 1e-300).all(axis=0)
            if not same.all():
                raise InputError(
                    f"term {quote(self.products.terms[same.argmin()].name)} depends on the other "
                    "rows of its table, so it cannot be applied to new ones; center(x) and "
                    "scale(x) can"
                )

    def _check_finite(self, matrix: np.ndarray, rows: Rows) -> None:
        finite = np.isfinite(matrix)
        if not finite.all():
            j = int(finite.all(axis=0).argmin())
            where = rows.where(np.flatnonzero(~finite[:, j]))
            raise InputError(f"{quote(self.products.layout.columns[j])} is not finite in {where}")


def _key(code: str, side: Side, factors: Mapping[str, tuple[str, ...]]) -> str:
    """A column of labels is one factor, whether it is written g, C(g) or C(g, contr.sum)."""
    column = side.column_of(code) if code in factors else None
    return side.restore(code) if column is None else f"C({column})"


def _record(term: types.Term, side: Side, factors: Mapping[str, tuple[str, ...]]) -> Term:
    if not term.degree:
        return Term(INTERCEPT)
    codes = [factor.expr for factor in term.factors]
    keys = frozenset(_key(code, side, factors) for code in codes)
    levels = tuple(len(factors[code]) for code in codes if code in factors)
    return Term(side.restore(str(term)), keys, levels)


def _products(
    side: Side,
    spec: ModelSpec,
    factors: Mapping[str, tuple[str, ...]],
    names: list[list[list[str]]],
) -> Products:
    """`names` are those of each factor's columns, in each product that formulaic formed."""

    def parts(scoped: Any, columns: list[str]) -> list[Part]:
        code, levels = scoped.factor.expr, factors.get(scoped.factor.expr, ())
        values = np.empty((len(columns), 0))
        if (contrasts := spec.factor_contrasts.get(code)) and columns:
            values = np.asarray(contrasts.get_coding_matrix(scoped.reduced), dtype=float).T
        if code in side.truths and scoped.reduced:
            columns = [code]
        written, key = side.restore(code), _key(code, side, factors)
        spelt = [(side.restore(name), side.restore(_BARE.sub(r"\1", name))) for name in columns]
        reduced = len(columns) < len(levels)
        return [
            Part(written, key, name, effect, levels, row, reduced)
            for (name, effect), row in zip(spelt, values, strict=True)
        ]

    columns: list[tuple[Part, ...]] = []
    terms: list[Term] = []
    formed = iter(names)
    for term, scoped_terms, _ in spec.structure or ():
        for scoped in scoped_terms:
            each = map(parts, scoped.factors, next(formed)) if scoped.factors else ()
            columns += [cell[::-1] for cell in product(*reversed([*each]))]
        terms += [_record(term, side, factors)] * (len(columns) - len(terms))
    return Products(columns, terms, [_record(term, side, factors) for term in side.terms])


_BARE = re.compile(r"\bC\((_\d+c?_)\)")


class _Materializer(PandasMaterializer):
    """Counts a term's columns before making them, and keeps the names of what it multiplies."""

    INTERFACE_EXPLICIT_OVERRIDES = False

    def __init__(self, frame: pd.DataFrame, truths: frozenset[str]) -> None:
        super().__init__(frame, context=FUNCTIONS)
        self.truths, self.width = truths, 0
        self.names: list[list[list[str]]] = []

    def _lookup(self, name: str) -> Any:
        """Only a column that stands alone comes this way: arithmetic still sees 1 and 0."""
        values, variables = super()._lookup(name)
        if name in self.truths:
            values = values.astype("category").cat.rename_categories({0: "false", 1: "true"})
        return values, variables

    def _evaluate(self, expr: str, metadata: Any, spec: ModelSpec) -> Any:
        """A constant, as the trials of cbind(k, 10 - k) are, holds in every row."""
        values, variables = super()._evaluate(with_counting(expr), metadata, spec)
        return np.full(self.nrows, values) if isinstance(values, Real) else values, variables

    def _get_columns_for_term(
        self, factors: list[dict[str, Any]], spec: ModelSpec, scale: float = 1
    ) -> dict[str, Any]:
        self.width += math.prod(map(len, factors))
        check_size("the design", self.nrows, self.width)
        self.names.append([*map(list, factors)])
        return super()._get_columns_for_term(factors, spec, scale)


def _frame(side: Side, rows: Rows) -> pd.DataFrame:
    columns = {alias: rows.columns[use] for alias, use in side.variables.items()}
    columns |= {alias: np.asarray(v, dtype=float) for alias, v in columns.items() if is_truth(v)}
    if any(str(term) == NOTHING for term in side.terms):
        columns[NOTHING] = np.zeros(rows.count)
    return pd.DataFrame(columns, index=pd.RangeIndex(rows.count), copy=False)


def _materialize(
    side: Side, spec: ModelSpec, frame: pd.DataFrame
) -> tuple[np.ndarray, ModelSpec, list[list[list[str]]]]:
    try:
        # A value that is not finite is reported afterwards, with its row.
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            warnings.simplefilter("error", np.exceptions.ComplexWarning)
            result: Any = (materializer := _Materializer(frame, side.truths)).get_model_matrix(spec)
            matrix = np.asarray(result.__wrapped__).astype(float, copy=False)
            return matrix, result.model_spec, materializer.names
    except DataMismatchWarning as warning:
        found = tidy(str(warning).partition(": ")[2].rpartition(". They")[0])
        raise InputError(f"some rows have categories that the design has not: {found}") from None
    except (FormulaicError, ValueError, TypeError, Warning) as error:
        code = tidy(error)
        reason = side.restore(code).replace("Unable to evaluate factor", "cannot compute")
        labelled = [
            use.name
            for alias, use in side.variables.items()
            if re.search(rf"(?<!C\(){alias}", code) and frame[alias].dtype == "category"
        ]
        if "^" in reason:
            reason = f"{reason.partition('. [')[0]}; a power is written **, as in I(x**2)"
        elif labelled and "TypeError" in reason:
            reason = f"{reason.partition('. [')[0]}: {listing(labelled)} holds labels, not numbers"
        raise InputError(reason) from None
