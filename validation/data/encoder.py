"""One side of a formula as a matrix, by way of formulaic."""

import copy
import math
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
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
from validation.data.coding import FactorColumn, Layout, Products, Recoding
from validation.data.columns import Kind
from validation.data.formula import NOTHING, TermList
from validation.data.functions import FUNCTIONS, with_counting
from validation.data.levels import numbered
from validation.data.limits import check_size

_BARE = re.compile(r"\bC\((_\d+c?_)\)")


@dataclass(frozen=True, eq=False)
class Encoder:
    """A side evaluated on `rows`. Its `spec` holds the centres, levels and bases it learned."""

    side: TermList
    rows: pd.DataFrame
    written: np.ndarray  # the matrix, coded as the formula says
    spec: ModelSpec
    truths: frozenset[str]  # the aliases of the columns that hold both true and false
    factors: Mapping[str, tuple[str, ...]]  # the levels of each categorical one, by its code
    products: Products
    recoding: Recoding | None = None

    @classmethod
    def learn(cls, side: TermList, rows: pd.DataFrame) -> Self:
        dtypes = rows.dtypes.to_dict()
        flags = {a: rows[use] for a, use in side.variables.items() if dtypes[use].kind == "b"}
        truths = frozenset(alias for alias, values in flags.items() if values.nunique() > 1)
        blank = ModelSpec(formula=side.terms, output="numpy", na_action="ignore")
        matrix, spec = (materializer := _Materializer(side, rows, truths)).run(blank)
        factors = {f.expr: (*map(str, c.levels),) for f, c in spec.factor_contrasts.items()}
        products = _products(materializer, spec, factors)
        return cls(side, rows, matrix, spec, truths, factors, products)

    def on(self, rows: pd.DataFrame) -> Self:
        """Evaluated on other rows, with NaN in those that lack one of its columns."""
        known = self._known(rows)
        if known.any() and not self.side.is_row_wise:
            self._check_row_by_row()
        if known.all():
            return replace(self, rows=rows, written=self._encode(rows))
        written = np.full((len(rows), self.written.shape[1]), np.nan)
        if known.any():
            written[known] = self._encode(rows[known])
        return replace(self, rows=rows, written=written)

    def finite(self, where: Callable[[pd.Index], str]) -> Self:
        """Refuse a value that could not be computed, such as log(0), and say `where`."""
        bad = ~np.isfinite(self.written)
        if bad.any() and (bad := bad & self._known(self.rows)[:, None]).any():
            j = int(bad.any(axis=0).argmax())
            name = quote(self.products.layout.columns[j])
            raise InputError(f"{name} is not finite in {where(self.rows.index[bad[:, j]])}")
        return self

    def recoded(self, how: Callable[[Products], Recoding | None]) -> Self:
        """In another coding of its factors, if that applies and none has been chosen yet."""
        recoding = None if self.recoding else how(self.products)
        return replace(self, recoding=recoding) if recoding else self

    def sum_coded(self) -> Self:
        """Learned again, with each factor as deviations, and each number in a product centred."""

        def recoded(factor: types.Factor, term: types.Term) -> types.Factor:
            if factor.expr in self.factors:
                code = f"C({factor.expr})" if factor.expr in self.truths else factor.expr
                return types.Factor(f"deviation({code})", eval_method="python")
            centred = types.Factor(f"center({factor.expr})", eval_method="python")
            return centred if term.degree > 1 else factor

        terms = [types.Term([recoded(f, term) for f in term.factors]) for term in self.side.terms]
        new = self.learn(self.side.with_terms(terms), self.rows)
        # The columns still belong to the terms that the user wrote.
        written = dict(zip(new.products.written, self.products.written, strict=True))
        records = [replace(written[term], sum_coded=True) for term in new.products.terms]
        return replace(new, products=Products(new.products.parts, records, records))

    @property
    def matrix(self) -> np.ndarray:
        return self.recoding(self.written) if self.recoding else self.written

    @property
    def vector(self) -> np.ndarray:
        """The matrix, as a vector if it has one column."""
        return self.written[:, 0] if self.written.shape[1] == 1 else self.written

    @property
    def layout(self) -> Layout:
        return (self.recoding or self.products).layout

    @property
    def columns(self) -> tuple[str, ...]:
        return self.layout.columns

    def _known(self, rows: pd.DataFrame) -> np.ndarray:
        missing = [np.zeros(len(rows), bool), *(pd.isna(rows[use].array) for use in self.side.uses)]
        return ~np.any(missing, axis=0)

    def _encode(self, rows: pd.DataFrame) -> np.ndarray:
        return _Materializer(self.side, rows, self.truths).run(copy.deepcopy(self.spec))[0]

    def _check_row_by_row(self) -> None:
        """A term such as I(x - x.mean()) remembers nothing, and would be wrong on other rows.

        It shows itself when a few of the fitted rows are evaluated again on their own.
        """
        picks = np.linspace(len(self.rows) - 1, 0, 3).astype(int)
        rounding = 1e-9 * np.abs(self.written[picks]).max(axis=0) + 1e-300
        for some in (picks[:1], picks):
            same = np.abs(self._encode(self.rows.take(some)) - self.written[some]) <= rounding
            if not same.all():
                term = self.products.terms[same.all(axis=0).argmin()]
                raise InputError(
                    f"term {quote(term.name)} depends on the other rows of its table, so it cannot "
                    "be applied to new ones; center(x) and scale(x) can"
                )


class _Materializer(PandasMaterializer):
    """formulaic's evaluator, within our limits, and with its errors in the user's own names."""

    INTERFACE_EXPLICIT_OVERRIDES = False

    def __init__(self, side: TermList, rows: pd.DataFrame, truths: frozenset[str]) -> None:
        columns = {alias: rows[use].array for alias, use in side.variables.items()}
        for alias, values in columns.items():
            if values.dtype != "category":
                columns[alias] = np.asarray(values, dtype=float)
            elif side.variables[alias].kind is Kind.RESPONSE:
                columns[alias] = values.codes.astype(float)
            elif side.variables[alias].kind is Kind.LEVELS:
                columns[alias] = np.array([*numbered(values.categories).values()])[values.codes]
        if any(str(term) == NOTHING for term in side.terms):
            columns[NOTHING] = np.zeros(len(rows))
        super().__init__(pd.DataFrame(columns, range(len(rows)), copy=False), context=FUNCTIONS)
        self.side, self.truths, self.width = side, truths, 0
        self.names: list[list[list[str]]] = []  # of each factor's columns, in each product formed

    def run(self, spec: ModelSpec) -> tuple[np.ndarray, ModelSpec]:
        try:
            # A value that is not finite is reported afterwards, with its row.
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("error", DataMismatchWarning)
                warnings.simplefilter("error", np.exceptions.ComplexWarning)
                result: Any = self.get_model_matrix(spec)
                return np.asarray(result.__wrapped__).astype(float, copy=False), result.model_spec
        except DataMismatchWarning as warning:
            found = tidy(str(warning).partition(": ")[2].rpartition(". They")[0])
            reason = f"some rows have categories that the design has not: {found}"
        except (FormulaicError, ValueError, TypeError, Warning) as error:
            reason = tidy(error)
        raise InputError(self.side.restore(reason))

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

    def _evaluate_factor(self, factor: types.Factor, spec: ModelSpec, drop_rows: set[int]) -> Any:
        try:
            return super()._evaluate_factor(factor, spec, drop_rows)
        except FormulaicError as error:
            code, cause = factor.expr, error.__cause__ or error
            bare = {*re.findall(r"(?<!C\()\b_\d+c?_", code)}
            labels = sorted(self.side.restore(a) for a in bare if self.data[a].dtype == "category")
            if "^" in code:
                reason = "a power is written **, as in I(x**2)"
            elif labels and isinstance(cause, TypeError):
                reason = f"{listing(labels)} holds labels, not numbers"
            else:
                reason = str(cause)
            raise InputError(f"cannot compute `{code}`: {reason}") from None

    def _get_columns_for_term(
        self, factors: list[dict[str, Any]], spec: ModelSpec, scale: float = 1
    ) -> dict[str, Any]:
        self.width += math.prod(map(len, factors))
        check_size("the design", self.nrows, self.width)
        self.names.append([*map(list, factors)])
        return super()._get_columns_for_term(factors, spec, scale)


def _products(
    source: _Materializer, spec: ModelSpec, factors: Mapping[str, tuple[str, ...]]
) -> Products:
    """Take each column that formulaic formed apart again, into the columns that it multiplies."""
    side, formed = source.side, iter(source.names)

    def key(code: str) -> str:
        """A column of labels is one factor, whether it is written g, C(g) or C(g, contr.sum)."""
        column = side.column_of(code) if code in factors else None
        return side.restore(code) if column is None else f"C({column})"

    def record(term: types.Term) -> Term:
        codes = [factor.expr for factor in term.factors]
        levels = tuple(len(factors[code]) for code in codes if code in factors)
        name = side.restore(str(term))
        return Term(name, frozenset(map(key, codes)), levels) if term.degree else Term(INTERCEPT)

    def parts(scoped: Any, names: list[str]) -> list[FactorColumn]:
        code, levels = scoped.factor.expr, factors.get(scoped.factor.expr, ())
        values = np.empty((len(names), 0))
        if (contrasts := spec.factor_contrasts.get(code)) and names:
            values = np.asarray(contrasts.get_coding_matrix(scoped.reduced), dtype=float).T
        if code in source.truths and scoped.reduced:
            names = [code]
        factor, reduced = (side.restore(code), key(code)), len(names) < len(levels)
        return [
            FactorColumn(
                *factor, side.restore(x), side.restore(_BARE.sub(r"\1", x)), levels, row, reduced
            )
            for x, row in zip(names, values, strict=True)
        ]

    columns: list[tuple[FactorColumn, ...]] = []
    terms: list[Term] = []
    for term, scoped_terms, _ in spec.structure or ():
        for scoped in scoped_terms:
            each = map(parts, scoped.factors, next(formed)) if scoped.factors else ()
            columns += [cell[::-1] for cell in product(*reversed([*each]))]
        terms += [record(term)] * (len(columns) - len(terms))
    return Products(columns, terms, [*map(record, side.terms)])
