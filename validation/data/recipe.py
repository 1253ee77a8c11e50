"""A whole formula evaluated on rows. Fitted rows, new rows and parts of a table all go this way."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from formulaic.parser import types

from analytic.covariates import Grouping
from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data.cells import relabelled, value_of
from validation.data.coding import Products
from validation.data.columns import Kind, Use
from validation.data.encoder import Encoder
from validation.data.events import names_censoring
from validation.data.formula import BarTerm, Formula
from validation.data.levels import are_numbers, numbered
from validation.data.table import Places, Table


@dataclass(frozen=True)
class GroupEncoder:
    term: BarTerm
    effects: Encoder

    def grouping(self) -> Grouping:
        """Its levels are the combinations of labels that the rows hold."""
        columns = [pd.Categorical(self.effects.rows[use]) for use in self.term.by]
        codes = np.zeros(len(self.effects.rows), dtype=np.intp)
        for column in columns:
            _, first, codes = np.unique(codes * len(column.categories) + column.codes, True, True)
        labels = [[_name(label, len(columns) > 1) for label in c[first]] for c in columns]
        name, levels = ":".join(self.term.names), tuple(map(":".join, zip(*labels, strict=True)))
        Z, layout = self.effects.matrix, self.effects.layout
        return Grouping(name, levels, codes, Z, layout.columns, layout.terms, self.term.correlated)

    def symmetric(self) -> Self:
        """With effects that are alike for all the levels of a factor."""
        effects = self.effects.recoded(Products.by_level) if self.term.correlated else self.effects
        return replace(self, effects=effects.recoded(Products.symmetric))


@dataclass(frozen=True)
class Recipe:
    """Every side of a formula on the same rows, with all that it learned from the fitted ones."""

    formula: Formula
    responses: Encoder
    predictors: Encoder
    groups: tuple[GroupEncoder, ...]
    offset: Encoder | None
    trials: Encoder | None
    places: Places
    is_sum_coded: bool = False
    drops_intercept: bool = False

    @classmethod
    def learn(cls, formula: Formula, rows: pd.DataFrame, table: Table) -> Self:
        rows = rows[formula.uses]
        recipe = cls(
            formula,
            responses := Encoder.learn(formula.responses, rows),
            Encoder.learn(formula.predictors, rows),
            tuple(GroupEncoder(g, Encoder.learn(g.effects, rows)) for g in formula.groups),
            Encoder.learn(formula.offset, rows) if formula.offset else None,
            Encoder.learn(formula.trials, rows) if formula.trials else None,
            table.places,
        )
        if recipe.outcomes and formula.trials:
            raise InputError("a response of two labels is one trial in each row, and takes no more")
        if responses.columns != tuple(term.name for term in responses.layout.terms):
            raise InputError(
                f"formula {quote(formula.text)}: each response must be one numeric column; two "
                "labels need no C(...), and I(y == 2) makes one value the success"
            )
        if any(e and (e.factors or e.vector.ndim > 1) for e in (recipe.offset, recipe.trials)):
            raise InputError(f"formula {quote(formula.text)}: an offset must be a number")
        return recipe._checked(table)

    def on(self, rows: pd.DataFrame, table: Table) -> Self:
        """On other rows. Where they lack a response or trials, those are NaN."""
        rows = rows.reindex(columns=self.formula.uses)
        for use, levels in self.levels.items():
            if use not in self.formula.only_grouping:
                rows[use] = _as_fitted(use, rows[use], levels, table)
        moved = self._with_each(lambda encoder: encoder.on(rows))
        return replace(moved, places=table.places)._checked(table)

    def sum_coded(self) -> Self:
        """See `Design.sum_coded`."""
        if self.is_sum_coded or not (self.predictors.factors or self.groups):
            return self
        side, groups = self.predictors.side, []
        fixed = {side.column_of(f.expr): f for f in self.predictors.spec.factor_contrasts}
        for group in self.groups:
            term, effects = group.term, group.effects
            if within := _crossed(term, self.formula.groups, {*fixed}):
                factors = [fixed[name] for name in term.names if name in within]
                terms = [types.Term([*t.factors[: t.degree], *factors]) for t in term.effects.terms]
                by = tuple(use for use in term.by if use.name not in within)
                term = BarTerm(term.effects.with_terms(terms), by, True)
                effects = Encoder.learn(term.effects, self.rows)
            groups.append(GroupEncoder(term, effects.sum_coded()))
        predictors = self.predictors.sum_coded()
        return replace(self, predictors=predictors, groups=tuple(groups), is_sum_coded=True)

    @property
    def rows(self) -> pd.DataFrame:
        return self.predictors.rows

    @property
    def levels(self) -> dict[Use, tuple[str, ...]]:
        """Of each column that was read as labels."""
        dtypes = self.rows.dtypes.items()
        return {use: tuple(dtype.categories) for use, dtype in dtypes if dtype == "category"}

    @property
    def outcomes(self) -> dict[Use, tuple[str, ...]]:
        """The labels that stand for 0, 1 and so on, of each response that is not numbers."""
        return {
            use: labels
            for use, labels in self.levels.items()
            if use.kind is Kind.RESPONSE or (use.kind is Kind.LEVELS and not are_numbers(labels))
        }

    @property
    def ordered(self) -> dict[str, float]:
        """The response's value at each of its levels, if their order was stated."""
        stated = (labels for use, labels in self.levels.items() if use.kind is Kind.LEVELS)
        return numbered(next(stated, ()))

    @property
    def event(self) -> np.ndarray | None:
        """1 or 0, and NaN in a new row that lacks it."""
        if self.formula.event is None:
            return None
        codes = self.rows[self.formula.event].cat.codes.to_numpy()
        return np.where(codes < 0, np.nan, codes)

    def where(self, position: int) -> str:
        """One of its rows, as the user would find it."""
        return self.places.where(self.rows.index[[position]])

    @property
    def row_precision(self) -> np.ndarray | None:
        return self.rows[self.formula.weights].to_numpy() if self.formula.weights else None

    @property
    def sole_input(self) -> tuple[str, np.ndarray] | None:
        """The name and values of the one numeric column that all the terms are functions of."""
        match self.predictors.side.uses:
            case [use] if self.rows[use].dtype == float:
                return use.name, self.rows[use].to_numpy()
        return None

    def notes(self) -> Iterator[str]:
        """What may surprise the user in the labels."""
        formula, levels = self.formula, self.levels
        for use in formula.predictors.uses:
            if len(held := levels.get(use, ())) == 1:
                yield f"Column {quote(use.name)} has only one label, {quote(held[0])}."
        for side in (formula.responses, *formula.inputs):
            for alias, text in side.compared:
                name, held = quote((use := side.variables[alias]).name), levels.get(use, ())
                if held and isinstance(text, str) and text not in held:
                    yield f"Column {name} never holds {quote(text)}; it holds {listing(held)}."
        for use, labels in self.outcomes.items():
            if use.kind is Kind.RESPONSE:
                name, failure, success = map(quote, (use.name, *labels))
                yield f"In {name}, {success} counts as 1, the success, and {failure} as 0."
        if formula.event and (event := self.event) is not None:
            name, (censored, seen) = formula.event.name, levels[formula.event]
            marks = f"{quote(seen)} marks an event" if seen else "nothing marks an event"
            yield (
                f"In {quote(name)}, {marks}: {event.sum():,.0f} of {len(event):,} times were seen, "
                "and the rest are lower bounds."
            )
            if names_censoring(name) and value_of(seen) == 1:
                yield (
                    f"If {quote(seen)} marks a censored row instead, as that name suggests, pass "
                    f"--event {quote(f'{name}={censored}')}."
                )

    def _with_each(self, change: Callable[[Encoder], Encoder]) -> Self:
        return replace(
            self,
            responses=change(self.responses),
            predictors=change(self.predictors),
            groups=tuple(replace(g, effects=change(g.effects)) for g in self.groups),
            offset=self.offset and change(self.offset),
            trials=self.trials and change(self.trials),
        )

    def _checked(self, table: Table) -> Self:
        self._with_each(lambda encoder: encoder.finite(table.where))
        if (weights := self.formula.weights) and (bad := self.rows[weights] <= 0).any():
            name, where = quote(weights.name), table.where(self.rows.index[bad])
            raise InputError(f"weights must be positive, and {name} is not in {where}")
        return self


def _as_fitted(use: Use, column: pd.Series, levels: Sequence[str], table: Table) -> pd.Categorical:
    """Formats differ on 0.5 and 0.50, so a number finds its level if only one could be meant."""
    values = pd.Categorical(column)
    labels, known = [*values.categories], {*levels}
    fitted, new = Counter(map(value_of, levels)), Counter(map(value_of, labels))
    sure: dict = {v: x for x in levels if fitted[v := value_of(x)] == new[v] == 1 and v is not None}
    labels = [x if x in known else sure.get(value_of(x), x) for x in labels]
    matched = relabelled(values, labels, levels)
    if (strange := matched.isna() & values.notna()).any():
        raise InputError(
            f"column {quote(use.name)} holds {quote(values[strange][0])} "
            f"({table.where(column.index[strange])}), but the fitted rows hold only "
            + listing(levels)
        )
    return matched


def _name(label: str | float, joined: bool) -> str:
    """A label with a colon is quoted, so that two combinations of labels never share a name."""
    if not isinstance(label, str):
        return str(label).removesuffix(".0")
    return repr(label) if joined and ":" in label else label


def _crossed(term: BarTerm, terms: Sequence[BarTerm], fixed: set[str | None]) -> set[str]:
    """The fixed factors of a grouping whose effects vary by the rest of it.

    In (1|a:b) that is a, if a is fixed and (1|b) is there too. Otherwise b is nested in a, and
    the term is one random factor with a level for each pair.
    """
    own = set(term.names)
    rests = [own - {*other.names} for other in terms if {*other.names} < own]
    crossed = [rest for rest in rests if rest <= fixed and not own <= fixed]
    return max(crossed, key=lambda rest: (len(rest), sorted(rest)), default=set())
