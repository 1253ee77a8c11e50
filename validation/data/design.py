"""The arrays that a model is fitted to, with their names."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from analytic.coding import Coding
from analytic.covariates import INTERCEPT, Covariates, Grouping, Term
from analytic.factor import has_ones
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.core.text import listing, quote, tidy
from validation.data.coding import Products, Recoding
from validation.data.formula import NOTHING
from validation.data.levels import are_numbers, numbered
from validation.data.new_rows import NewRows, load_new_rows
from validation.data.options import ReadOptions
from validation.data.recipe import Recipe
from validation.data.sources import Source

FINGERPRINT_DIGITS = 16


@dataclass(frozen=True, eq=False)
class Design:
    """A design matrix and its response: finite, named and read-only.

    Attributes
    ----------
    X
        Shape (n, D). The intercept, if there is one, is the first column.
    y
        Shape (n,), or (n, k) for several responses.
    columns, responses
        The names of the columns of `X` and of `y`.
    row_precision
        Shape (n,): each row's noise precision, relative to the model's. None stands for ones.
    formula
        As the user wrote it; None for a design made from arrays.
    notes
        What a user should know about how the table was read, such as the rows that were dropped.
    groups, trials, event, offset, coding
        As in `analytic.Covariates`. Give a model `covariates`, which holds them with X.
    outcomes
        If the response was read from labels, those that stand for 0, 1 and so on.
    levels
        If the response is ordinal, its value at each level, lowest first. Some may never occur.
    terms, records
        The name of each column's term, by default its own; and what each term is a product of.
    effects
        For a column, a key that it shares with its other spellings, as a:b does with b:a.
    """

    X: Array
    y: Array
    columns: tuple[str, ...]
    responses: tuple[str, ...]
    row_precision: Array | None = None
    terms: tuple[str, ...] = ()
    _: KW_ONLY
    formula: str | None = None
    notes: tuple[str, ...] = ()
    recipe: Recipe | None = field(default=None, repr=False)
    groups: tuple[Grouping, ...] = field(default=(), repr=False)
    trials: Array | None = None
    event: Array | None = None
    offset: Array | None = None
    outcomes: tuple[str, ...] = ()
    levels: Mapping[str, float] = field(default_factory=dict)
    records: Mapping[str, Term] = field(default_factory=dict, repr=False)
    effects: Mapping[str, Hashable] = field(default_factory=dict, repr=False)
    coding: Coding | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name in ("X", "y", "row_precision"):
            if getattr(self, name) is not None:
                view = _as_floats(name, getattr(self, name)).view()
                view.flags.writeable = False
                object.__setattr__(self, name, view)
        object.__setattr__(self, "terms", tuple(self.terms) or self.columns)
        self._check()

    @classmethod
    def of(cls, recipe: Recipe, notes: Sequence[str] = ()) -> Self:
        """From an evaluated formula, and the notes on its table."""
        return cls(
            y=recipe.responses.vector,
            responses=recipe.responses.columns,
            row_precision=recipe.row_precision,
            formula=recipe.formula.text,
            notes=tuple(dict.fromkeys([*notes, *recipe.notes()])),
            trials=recipe.trials.vector if recipe.trials else None,
            offset=recipe.offset.vector if recipe.offset else None,
            event=recipe.event,
            outcomes=next(iter(recipe.outcomes.values()), ()),
            levels=recipe.ordered,
            **_coded(recipe),
        )

    @classmethod
    def from_arrays(
        cls, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None
    ) -> Self:
        """Copy arrays, lists, DataFrames or Series into a design. No column is added.

        Names come from pandas objects. Otherwise they are x1, x2, ... and y (or y1, y2, ...), and a
        first column of ones is the Intercept. An ordered categorical y gives the `levels`.
        """
        if isinstance(X, Covariates):
            try:
                rows = Covariates.of(X)
            except ValueError as error:
                raise InputError(str(error)) from None
            known = {"groups": rows.groups, "coding": rows.coding, **_named(rows.terms)}
            known |= rows.vectors
            return replace(cls.from_arrays(X.X, y, row_precision), **known)
        _check_row_order(X, y, row_precision)
        labels, values = _ordered(y)
        matrix, response = _as_floats("X", X).copy(), _as_floats("y", values).copy()
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        _check_shapes(matrix, response)
        intercept = [INTERCEPT] if has_ones(matrix) else []
        slopes = [f"x{j + 1}" for j in range(matrix.shape[1] - len(intercept))]
        outputs = [f"y{j + 1}" for j in range(response.shape[1])] if response.ndim == 2 else ["y"]
        return cls(
            matrix,
            response,
            _pandas_names(X) or (*intercept, *slopes),
            _pandas_names(y) or tuple(outputs),
            None if row_precision is None else _as_floats("row_precision", row_precision).copy(),
            outcomes=() if are_numbers(labels) else labels,
            levels=numbered(labels),
        )

    @property
    def covariates(self) -> Covariates:
        """X with all else that is known of the rows."""
        terms = [self.records.get(name) or Term.plain(name) for name in self.terms]
        known: dict = {"trials": self.trials, "event": self.event, "offset": self.offset}
        return Covariates(self.X, groups=self.groups, terms=terms, coding=self.coding, **known)

    @property
    def censored(self) -> np.ndarray:
        """Which rows' responses are only lower bounds."""
        return np.zeros(len(self.y), bool) if self.event is None else self.event == 0

    def labelled(self, axes: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        """A parameter's axes, with any cutpoints named by the levels on either side of them."""
        cuts = [f"{low}|{high}" for low, high in pairwise(self.levels)]
        return {k: cuts if k == "cutpoint" and cuts else list(v) for k, v in axes.items()}

    def without_intercept(self) -> "Design":
        """For a model whose own unknowns set the level. It may then have no column at all."""
        if not has_ones(self.X):
            return self
        if has_ones(self.X[:, 1:]):
            raise InputError(f"column {quote(self.columns[1])} is 1 in every row, so leave it out")
        recipe = self.recipe and replace(self.recipe, drops_intercept=True)
        columns, terms = self.columns[1:], self.terms[1:]
        return replace(
            self, X=self.X[:, 1:], columns=columns, terms=terms, coding=None, recipe=recipe
        )

    @property
    def weights(self) -> int:
        """How many weights it has."""
        return self.X.shape[1] * len(self.responses)

    @property
    def coefficients(self) -> int:
        """How many weights and group effects it has."""
        return self.weights + sum(group.size for group in self.groups)

    def sum_coded(self) -> "Design":
        """With each factor's columns as its levels' deviations from their mean, as `JZS` needs.

        As in R's BayesFactor, numbers in products are centred if there is any factor or group.
        """
        return self._with(self.recipe and self.recipe.sum_coded())

    def balanced(self) -> "Design":
        """With interactions that add the same to any of their margins, whatever the baselines."""
        return self._recoded(Products.balanced)

    def symmetric(self) -> "Design":
        """With no level singled out, for a prior that shrinks each column on its own."""
        return self._recoded(Products.symmetric)

    def with_symmetric_groups(self) -> "Design":
        """The same for the effects in its group terms, each of which has an sd of its own."""
        if self.recipe is None:
            return self
        groups = tuple(group.symmetric() for group in self.recipe.groups)
        return self._with(replace(self.recipe, groups=groups))

    def _recoded(self, how: Callable[[Products], Recoding | None]) -> "Design":
        recipe = self.recipe
        return self._with(recipe and replace(recipe, predictors=recipe.predictors.recoded(how)))

    def _with(self, recipe: Recipe | None) -> "Design":
        if not recipe or recipe == self.recipe:
            return self
        design = replace(self, **_coded(recipe))
        return design.without_intercept() if recipe.drops_intercept else design

    @property
    def baselines(self) -> dict[str, str]:
        """For each factor, the level that its columns are differences from."""
        if self.recipe is None:
            return {}
        encoders = self.recipe.predictors, *(group.effects for group in self.recipe.groups)
        return {k: v for e in encoders if not e.recoding for k, v in e.products.baselines.items()}

    @property
    def written_terms(self) -> list[Term]:
        """With those that have no column of their own, as a has none in a:b + a."""
        written = self.recipe.predictors.products.written if self.recipe else ()
        return [*dict.fromkeys([*written, *self.covariates.terms])]

    @property
    def is_null(self) -> bool:
        """Whether its formula is y ~ 0."""
        return self.columns == (NOTHING,)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all the numbers. Names play no part."""
        groups = [a for g in self.groups for a in (g.codes, g.Z, np.array([g.correlated]))]
        offset = None if self.offset is None else self.offset[:, None]
        beside = self.row_precision, self.trials, offset, *groups, self._censoring
        return _digest(self.X, self.y, *beside)

    @cached_property
    def response_fingerprint(self) -> str:
        """A hash of y, with any trials and censoring. Evidences compare only if it is the same."""
        return _digest(self.y.reshape(len(self.y), -1), self.trials, self._censoring)

    @property
    def _censoring(self) -> np.ndarray | None:
        """In a shape that nothing else has. Times that were all seen are plain numbers."""
        return self.censored[:, None, None] if self.censored.any() else None

    def new_rows(self, source: Source, options: ReadOptions | None = None) -> NewRows:
        """Put another table through the formula, with the centres, levels and bases of this one.

        The table needs the predictors; the response and the weights are read if it has them.
        """
        if self.recipe is None:
            raise InputError("a design made from arrays has no formula to apply to new rows")
        return load_new_rows(self.recipe, source, options or ReadOptions())

    def _check(self) -> None:
        _check_shapes(self.X, self.y)
        for values, names in ((self.X, self.columns), (self.y, self.responses)):
            finite = np.isfinite(values).reshape(len(values), -1)
            if len(names) != finite.shape[1]:
                raise InputError(f"there are {len(names)} names for {finite.shape[1]} columns")
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise InputError(f"more than one column is named {listing(repeated)}")
            if not finite.all():
                row, column = divmod(int(finite.argmin()), len(names))
                raise InputError(f"column {quote(names[column])} is not finite at row index {row}")
        if len(self.terms) != len(self.columns):
            raise InputError(f"X has {len(self.columns)} columns, and each needs one term")
        if (weights := self.row_precision) is None:
            return
        if weights.shape != (shape := (len(self.X),)):
            raise InputError(f"row_precision must have shape {shape}, not {weights.shape}")
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise InputError("row_precision must be positive and finite")


def _coded(recipe: Recipe) -> dict[str, Any]:
    """The fields of a design that depend on how its factors are coded."""
    X, groups = recipe.predictors.matrix, tuple(group.grouping() for group in recipe.groups)
    layout = recipe.predictors.layout
    return {"X": X, "groups": groups, "recipe": recipe, **layout._asdict(), **_named(layout.terms)}


def _named(terms: Sequence[Term]) -> dict[str, Any]:
    return {"terms": tuple(t.name for t in terms), "records": {t.name: t for t in terms}}


def _check_shapes(X: Array, y: Array) -> None:
    if X.ndim != 2 or y.ndim not in (1, 2) or len(X) != len(y):
        raise InputError(
            f"X must have shape (n, D), and y (n,) or (n, k); they have {X.shape} and {y.shape}"
        )
    if y.size == 0:
        raise InputError(f"there is nothing to fit: X has shape {X.shape} and y {y.shape}")


def _as_floats(name: str, values: Any) -> Array:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM" or np.ma.is_masked(values):
            raise TypeError("it holds complex, masked or date values")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None


def _ordered(y: Any) -> tuple[tuple[str, ...], Any]:
    """The labels of an ordered categorical, and its values as numbers. Any other y has none."""
    if not getattr(getattr(y, "dtype", None), "ordered", False):
        return (), y
    labels, codes = tuple(map(tidy, y.dtype.categories)), pd.Categorical(y).codes
    return labels, np.array([*numbered(labels).values(), np.nan])[codes]


def _pandas_names(values: Any) -> tuple[str, ...]:
    if hasattr(values, "columns"):
        return tuple(map(str, values.columns))
    name = getattr(values, "name", None)
    return () if name is None or np.ndim(values) != 1 else (str(name),)


def _check_row_order(*arrays: Any) -> None:
    """Rows are paired by position, which a pandas user would not expect of a shuffled index."""
    indexes = [array.index for array in arrays if hasattr(array, "iloc")]
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and set(index) == set(indexes[0]):
            raise InputError("X, y and row_precision have the same index in different orders")


def _digest(*arrays: np.ndarray | None) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        if array is not None:
            digest.update(str(array.shape).encode())
            digest.update(np.ascontiguousarray(array, dtype="<f8").data)
    return digest.hexdigest()[:FINGERPRINT_DIGITS]
