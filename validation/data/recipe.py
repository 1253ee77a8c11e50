"""Turn columns into a matrix, and remember how, so that new rows go the same way."""

import copy
import math
import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.materializers import PandasMaterializer
from formulaic.parser import types

from analytic.covariates import INTERCEPT, Grouping, Term
from validation.core.errors import InputError
from validation.core.text import quote, tidy
from validation.data.formula import GroupTerm, Side
from validation.data.functions import FUNCTIONS
from validation.data.limits import check_size
from validation.data.table import Column

_PROBES = 3


@dataclass(frozen=True)
class Rows:
    """Columns with no value missing, and a way to name their rows in a message."""

    columns: Mapping[str, Column]
    count: int
    where: Callable[[np.ndarray], str]


@dataclass(frozen=True)
class Encoder:
    """One side of a formula, with all that it learned from the training rows."""

    side: Side
    spec: ModelSpec
    # A few training rows and what they became. See `_check_row_by_row`.
    probe: pd.DataFrame
    probe_matrix: np.ndarray
    records: tuple[Term, ...]  # one for each term of the side

    @classmethod
    def learn(cls, side: Side, rows: Rows) -> tuple[Self, np.ndarray]:
        """Learn centres, levels and bases from these rows, and give their matrix."""
        frame = _frame(side, rows)
        blank = ModelSpec(formula=side.terms, output="numpy", na_action="ignore")
        matrix, spec = _materialize(side, blank, frame)
        picks = np.linspace(rows.count - 1, 0, _PROBES).astype(int)
        probe = frame.iloc[picks].reset_index(drop=True)
        encoder = cls(
            side, spec, probe, matrix[picks], tuple(_record(t, side, spec) for t in side.terms)
        )
        encoder._check_finite(matrix, rows)
        return encoder, matrix

    def sum_coded(self, rows: Rows) -> tuple[Self, np.ndarray]:
        """Learnt again, with each factor as deviations. A number that multiplies one is centred."""
        factors = self.spec.factor_contrasts

        def recoded(term: types.Term) -> types.Term:
            if not any(factor in factors for factor in term.factors):
                return term
            calls = (f"{'deviation' if f in factors else 'center'}({f.expr})" for f in term.factors)
            return types.Term([types.Factor(call, eval_method="python") for call in calls])

        terms = SimpleFormula([recoded(term) for term in self.side.terms], _ordering="none")
        encoder, matrix = self.learn(replace(self.side, terms=terms), rows)
        records = tuple(replace(record, sum_coded=True) for record in self.records)
        return replace(encoder, records=records), matrix

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the matrix's columns."""
        return tuple(map(self.side.restore, self.spec.column_names))

    @property
    def terms(self) -> tuple[Term, ...]:
        """The term of each column."""
        pairs = zip(self.records, self.spec.structure or (), strict=True)
        return tuple(record for record, (*_, columns) in pairs for _ in columns)

    def apply(self, rows: Rows) -> np.ndarray:
        """The matrix of new rows."""
        if not self.side.is_row_wise:
            self._check_row_by_row()
        matrix = self._encode(_frame(self.side, rows))
        self._check_finite(matrix, rows)
        return matrix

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
                    f"term {quote(self.terms[same.argmin()].name)} depends "
                    "on the other rows of its "
                    "table, so it cannot be applied to new ones; center(x) and scale(x) can"
                )

    def _check_finite(self, matrix: np.ndarray, rows: Rows) -> None:
        finite = np.isfinite(matrix)
        if not finite.all():
            j = int(finite.all(axis=0).argmin())
            where = rows.where(np.flatnonzero(~finite[:, j]))
            raise InputError(f"{quote(self.columns[j])} is not finite in {where}")


@dataclass(frozen=True)
class GroupEncoder:
    term: GroupTerm
    effects: Encoder

    def apply(self, rows: Rows, Z: np.ndarray | None = None) -> Grouping:
        """Its levels are the combinations that these rows hold."""
        parts = [_labelled(rows.columns[name]) for name in self.term.by]
        cells = np.zeros(rows.count, dtype=np.intp)
        for codes, labels in parts:
            _, first, cells = np.unique(cells * len(labels) + codes, True, True)
        levels = (
            ":".join(_escaped(labels[codes[i]], parts) for codes, labels in parts) for i in first
        )
        return Grouping(
            ":".join(self.term.by),
            tuple(levels),
            cells,
            self.effects.apply(rows) if Z is None else Z,
            self.effects.columns,
            self.effects.terms,
            self.term.correlated,
        )


def _labelled(values: Column) -> tuple[np.ndarray, list[str]]:
    """Codes and their labels, which are in numerical order if all are numbers. 7.0 is 7."""
    found = pd.Categorical(values)
    text = [re.sub(r"^(-?\d+)\.0+$", r"\1", str(label)) for label in found.categories]
    labels = list(dict.fromkeys(text))
    with suppress(ValueError):
        labels = sorted(labels, key=float)
    return pd.Index(labels).get_indexer(text)[found.codes], labels


def _escaped(label: str, parts: list[Any]) -> str:
    """So that two combinations never share a name."""
    return repr(label) if len(parts) > 1 and ":" in label else label


@dataclass(frozen=True)
class Recipe:
    """All that it takes to put new rows into a design's columns."""

    responses: Encoder
    predictors: Encoder
    groups: tuple[GroupEncoder, ...]
    offset: Encoder | None
    levels: Mapping[str, tuple[str, ...]]  # of each column that a term reads as labels
    outcomes: Mapping[str, tuple[str, ...]]  # of a response whose two labels stand for 0 and 1
    roles: Mapping[str, str]  # the columns of weights and trials
    sole_input: tuple[str, np.ndarray] | None  # if all terms are functions of one numeric column
    origin: Mapping[str, Column] | None  # its columns, if it has factors to code another way

    def sum_coded(self, count: int) -> tuple[Self, np.ndarray, tuple[Grouping, ...]]:
        """In (1|a:b), a fixed factor b is coded so too, and its effects then vary by a."""
        rows = Rows(self.origin or {}, count, lambda some: f"row {some[0] + 1}")
        (predictors, X), groups = self.predictors.sum_coded(rows), []
        fixed = {
            name: factor
            for factor in self.predictors.spec.factor_contrasts
            for name in Side(
                SimpleFormula([types.Term([factor])]), predictors.side.header
            ).variables.values()
        }
        for group in self.groups:
            term, effects = group.term, group.effects
            within = [fixed[name] for name in term.by if name in fixed]
            if 0 < len(within) < len(term.by):
                products = [
                    types.Term([*t.factors[: t.degree], *within]) for t in term.effects.terms
                ]
                side = replace(term.effects, terms=SimpleFormula(products, _ordering="none"))
                term = GroupTerm(side, tuple(name for name in term.by if name not in fixed), True)
                effects = Encoder.learn(side, rows)[0]
            groups.append(GroupEncoder(term, effects.sum_coded(rows)[0]))
        recipe = replace(self, predictors=predictors, groups=tuple(groups), origin=None)
        return recipe, X, tuple(group.apply(rows) for group in groups)


def _record(term: types.Term, side: Side, spec: ModelSpec) -> Term:
    if not term.degree:
        return Term(INTERCEPT)
    coded = spec.factor_contrasts
    names = frozenset(side.restore(factor.expr) for factor in term.factors)
    levels = tuple(len(coded[factor].levels) for factor in term.factors if factor in coded)
    return Term(side.restore(str(term)), names, levels)


class _Materializer(PandasMaterializer):
    """Counts a term's columns before making them."""

    INTERFACE_EXPLICIT_OVERRIDES = False
    width = 0

    def _get_columns_for_term(
        self, factors: list[dict[str, Any]], spec: ModelSpec, scale: float = 1
    ) -> dict[str, Any]:
        self.width += math.prod(map(len, factors))
        check_size("the design", self.nrows, self.width)
        return super()._get_columns_for_term(factors, spec, scale)


def _frame(side: Side, rows: Rows) -> pd.DataFrame:
    columns = {alias: rows.columns[name] for alias, name in side.variables.items()}
    return pd.DataFrame(columns, index=pd.RangeIndex(rows.count), copy=False)


def _materialize(side: Side, spec: ModelSpec, frame: pd.DataFrame) -> tuple[np.ndarray, ModelSpec]:
    try:
        # A value that is not finite is reported afterwards, with its row.
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            warnings.simplefilter("error", np.exceptions.ComplexWarning)
            result: Any = _Materializer(frame, context=FUNCTIONS).get_model_matrix(spec)
            return np.asarray(result.__wrapped__).astype(float, copy=False), result.model_spec
    except DataMismatchWarning as warning:
        found = tidy(str(warning).partition(": ")[2].rpartition(". They")[0])
        raise InputError(f"some rows have categories that the design has not: {found}") from None
    except (FormulaicError, ValueError, TypeError, Warning) as error:
        reason = side.restore(tidy(error)).replace("Unable to evaluate factor", "cannot compute")
        hint = "; a power is written **" if "^" in reason else ""
        raise InputError(reason + hint) from None
