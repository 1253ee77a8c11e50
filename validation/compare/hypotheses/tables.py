"""Hypotheses about a table: the names of its columns and levels, and which route answers."""

from functools import cached_property

import numpy as np
import pandas as pd

from analytic import JZS
from analytic.contrasts import Contrasts
from validation.compare.hypotheses.exact import Exact
from validation.compare.hypotheses.forms import Entry
from validation.compare.hypotheses.names import Names
from validation.compare.hypotheses.sampled import Sampled
from validation.compare.hypotheses.subject import Subject
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.data import Design, load_design
from validation.fit.exact import fit_exactly, matched
from validation.fit.table import TableFit
from validation.fit.weights import weight_labels

_MOST_LEVELS = 100


def subject_of(fit: TableFit, names: Names) -> Subject:
    """The model's formulas if it has them, and otherwise its twin."""
    if fit.model.models_inputs:
        name = type(fit.model).__name__
        raise InputError(f"{name}'s weights are not linear in its parameters: choose another model")
    contrasts = fit.exact and Contrasts.of(fit.model, fit.exact)
    return Exact(fit, contrasts, names) if contrasts else Sampled(fit, names)


class Levels:
    """A design's factors. A level stands for its adjusted mean, less the mean of all the levels.

    That is the same in every coding. The other factors' cells count equally in it.
    """

    def __init__(self, design: Design) -> None:
        self._design, self._encoder = design, design.recipe.predictors if design.recipe else None
        keys = {key for term in design.written_terms for key in term.factors}
        uses = self._encoder.side.uses if self._encoder and design.y.ndim == 1 else []
        self._uses = {use.name: use for use in uses if f"C({use.name})" in keys}

    @cached_property
    def of(self) -> dict[str, dict[str, np.ndarray]]:
        """By factor and then by level, which rows have it."""
        found = {}
        for name, use in self._uses.items():
            assert self._encoder is not None
            column = pd.Categorical(self._encoder.rows[use]).remove_unused_categories()
            labels = [
                x if isinstance(x, str) else str(x).removesuffix(".0") for x in column.categories
            ]
            if len(labels) <= _MOST_LEVELS:
                found[name] = {label: column.codes == i for i, label in enumerate(labels)}
        return found

    def contrasts(self, factor: str) -> Array:
        """A row of weights for each level."""
        assert self._encoder is not None
        rows, use = self._encoder.rows, self._uses[factor]
        others = [np.argmax([*self.of[k].values()], axis=0) for k in self.of if k != factor]
        _, cell, counts = np.unique([np.zeros(len(rows)), *others], False, True, True, axis=1)
        means = []
        for chosen in self.of[factor].values():
            changed = rows.copy()
            changed[use] = rows[use].array.take(np.full(len(rows), chosen.argmax()))
            means.append(np.average(self._encoder.on(changed).matrix, 0, 1 / counts[cell.ravel()]))
        # Cutpoints may have taken the intercept's place.
        effects = (means - np.mean(means, axis=0))[:, -len(self._design.columns) :]
        return np.where(np.abs(effects) > 1e-12 * np.abs(self._design.X).max(axis=0), effects, 0)

    def t_test(self, model: object, factor: str, pair: tuple[str, str]) -> float | None:
        """JASP's post hoc test: the log Bayes factor of a t-test on two levels' rows alone."""
        if not isinstance(model, JZS) or self._design.groups:
            return None
        first, second = (self._design.y[self.of[factor][level]] for level in pair)
        table = pd.DataFrame(
            {"y": np.r_[first, second], "g": ["a"] * len(first) + ["b"] * len(second)}
        )
        try:
            posterior = fit_exactly(*matched(model, load_design(table, "y ~ g")))
        except ValueError:  # too few rows, or none that differ
            return None
        return posterior.findings()["against_null"]["log_bayes_factor"]


def names_of(design: Design, levels: Levels) -> Names:
    """A column is `x`, `w[x]` or `w[1]`, and a level is `factor[level]`. A column comes first."""
    columns = weight_labels(design)
    own = [Entry("w", ((j, 1.0),), label) for j, label in enumerate(columns)]
    found = {f"w[{j}]": entry for j, entry in enumerate(own)}
    for factor, labels in levels.of.items():
        for label, row in zip(labels, levels.contrasts(factor), strict=True):
            if weights := tuple((int(j), float(row[j])) for j in np.flatnonzero(row)):
                found[f"{factor}[{label}]"] = Entry("w", weights, f"{factor}[{label}]")
    named = {entry.label: entry for entry in own}
    return Names([], lambda _: [], named | found | {f"w[{k}]": v for k, v in named.items()} | named)
