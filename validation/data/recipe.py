"""All that a formula learned from its rows, and its other codings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from formulaic.parser import types

from analytic.covariates import Grouping
from validation.data.columns import Column, Use
from validation.data.encoder import Encoder, Rows
from validation.data.formula import Formula, GroupTerm


@dataclass(frozen=True)
class GroupEncoder:
    term: GroupTerm
    effects: Encoder

    def apply(self, rows: Rows, Z: np.ndarray | None = None) -> Grouping:
        """Its levels are the combinations that these rows hold."""
        columns = [pd.Categorical(rows.columns[use]) for use in self.term.by]
        cells = np.zeros(rows.count, dtype=np.intp)
        for column in columns:
            _, first, cells = np.unique(cells * len(column.categories) + column.codes, True, True)
        labels = [[_name(label, len(columns) > 1) for label in c[first]] for c in columns]
        return Grouping(
            ":".join(self.term.names),
            tuple(map(":".join, zip(*labels, strict=True))),
            cells,
            self.effects.apply(rows) if Z is None else Z,
            self.effects.columns,
            self.effects.terms,
            self.term.correlated,
        )

    def symmetric(self, group: Grouping) -> tuple[Self, Grouping]:
        """With effects that are alike for all the levels of a factor."""
        products = self.effects.products
        if self.effects.recoding or not products.has_baseline:
            return self, group
        if not (recoding := (group.correlated and products.by_level()) or products.symmetric()):
            return self, group
        effects = replace(self.effects, recoding=recoding)
        Z = recoding(group.Z)
        group = replace(group, Z=Z, columns=effects.columns, terms=effects.terms)
        return replace(self, effects=effects), group


def _name(label: str | float, joined: bool) -> str:
    """Two combinations of labels never share a name."""
    if not isinstance(label, str):
        return str(label).removesuffix(".0")
    return repr(label) if joined and ":" in label else label


@dataclass(frozen=True)
class Recipe:
    """All that it takes to put new rows into a design's columns."""

    formula: Formula
    responses: Encoder
    predictors: Encoder
    groups: tuple[GroupEncoder, ...]
    offset: Encoder | None
    trials: Encoder | None
    levels: Mapping[Use, tuple[str, ...]]  # of each column that was read as labels
    weights: str | None
    sole_input: tuple[str, np.ndarray] | None  # if all terms are functions of one numeric column
    origin: Mapping[Use, Column] | None  # its columns, if it has factors or groups to code anew

    def sum_coded(self, count: int) -> tuple[Self, np.ndarray, tuple[Grouping, ...]]:
        rows = Rows(self.origin or {}, count, lambda some: f"row {some[0] + 1}")
        (predictors, X), side, groups = self.predictors.sum_coded(rows), self.predictors.side, []
        fixed = {side.column_of(f.expr): f for f in self.predictors.spec.factor_contrasts}
        for group in self.groups:
            term, effects = group.term, group.effects
            if within := _crossed(term, [other.term for other in self.groups], {*fixed}):
                factors = [fixed[name] for name in term.names if name in within]
                products = [
                    types.Term([*t.factors[: t.degree], *factors]) for t in term.effects.terms
                ]
                by = tuple(use for use in term.by if use.name not in within)
                term = GroupTerm(term.effects.with_terms(products), by, True)
                effects = Encoder.learn(term.effects, rows)[0]
            groups.append(GroupEncoder(term, effects.sum_coded(rows)[0]))
        recipe = replace(self, predictors=predictors, groups=tuple(groups), origin=None)
        return recipe, X, tuple(group.apply(rows) for group in groups)


def _crossed(term: GroupTerm, terms: Sequence[GroupTerm], fixed: set[str | None]) -> set[str]:
    """The fixed factors of a grouping whose effects vary by the rest of it.

    In (1|a:b) that is a, if a is fixed and (1|b) is there too. Otherwise b is nested in a, and
    the term is one random factor with a level for each pair.
    """
    own = set(term.names)
    rests = [own - {*other.names} for other in terms if {*other.names} < own]
    crossed = [rest for rest in rests if rest <= fixed and not own <= fixed]
    return max(crossed, key=lambda rest: (len(rest), sorted(rest)), default=set())
