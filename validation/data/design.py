"""The arrays that a model is fitted to, with their names."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from analytic.coding import Coding
from analytic.covariates import INTERCEPT, Covariates, Grouping, Term
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data.coding import Products, Recoding
from validation.data.formula import NOTHING
from validation.data.new_rows import NewRows, load_new_rows
from validation.data.options import ReadOptions
from validation.data.recipe import Recipe
from validation.data.sources import Source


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
    terms
        For each column, the formula term that it belongs to. By default each is its own term.
    formula
        As the user wrote it; None for a design made from arrays.
    notes
        What a user should know about how the table was read, such as the rows that were dropped.
    groups, trials, offset
        As in `analytic.Covariates`. Give a model `covariates`, which holds them with X.
    outcomes
        If the response was read from two labels, those that stand for 0 and 1.
    effects
        For a column, a key that it shares with its other spellings, as a:b does with b:a.
    coding
        As in `analytic.Covariates`.
    """

    X: Array
    y: Array
    columns: tuple[str, ...]
    responses: tuple[str, ...]
    row_precision: Array | None = None
    terms: tuple[str, ...] = ()
    formula: str | None = None
    notes: tuple[str, ...] = ()
    recipe: Recipe | None = field(default=None, repr=False)
    groups: tuple[Grouping, ...] = field(default=(), kw_only=True, repr=False)
    trials: Array | None = field(default=None, kw_only=True)
    offset: Array | None = field(default=None, kw_only=True)
    outcomes: tuple[str, ...] = field(default=(), kw_only=True)
    records: Mapping[str, Term] = field(default_factory=dict, kw_only=True, repr=False)
    effects: Mapping[str, Hashable] = field(default_factory=dict, kw_only=True, repr=False)
    coding: Coding | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        for name in ("X", "y", "row_precision"):
            if getattr(self, name) is not None:
                view = _as_floats(name, getattr(self, name)).view()
                view.flags.writeable = False
                object.__setattr__(self, name, view)
        object.__setattr__(self, "columns", tuple(self.columns))
        object.__setattr__(self, "responses", tuple(self.responses))
        object.__setattr__(self, "terms", tuple(self.terms) or self.columns)
        self._check_shapes()
        self._check_values()

    @classmethod
    def from_arrays(
        cls, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None
    ) -> Self:
        """Copy arrays, lists, DataFrames or Series into a design. No column is added.

        Names come from pandas objects. Otherwise they are x1, x2, ... and y (or y1, y2, ...), and a
        first column of ones is the Intercept.
        """
        if isinstance(X, Covariates):
            try:
                rows = Covariates.of(X)
            except ValueError as error:
                raise InputError(str(error)) from None
            return replace(
                cls.from_arrays(X.X, y, row_precision),
                terms=tuple(term.name for term in rows.terms),
                records={term.name: term for term in rows.terms},
                groups=tuple(rows.groups),
                trials=rows.trials,
                offset=rows.offset,
                coding=rows.coding,
            )
        _check_row_order(X, y, row_precision)
        matrix, response = _as_floats("X", X).copy(), _as_floats("y", y).copy()
        if matrix.ndim == 1:
            matrix = matrix[:, None]
        if matrix.ndim != 2 or response.ndim not in (1, 2):
            raise InputError(_WRONG_SHAPES.format(matrix.shape, response.shape))
        intercept = int(matrix.size > 0 and (matrix[:, 0] == 1).all())
        slopes = [f"x{j + 1}" for j in range(matrix.shape[1] - intercept)]
        outputs = [f"y{j + 1}" for j in range(response.shape[1])] if response.ndim == 2 else ["y"]
        return cls(
            matrix,
            response,
            _pandas_names(X) or (*[INTERCEPT] * intercept, *slopes),
            _pandas_names(y) or tuple(outputs),
            None if row_precision is None else _as_floats("row_precision", row_precision).copy(),
        )

    @property
    def covariates(self) -> Covariates:
        """X with all else that is known of the rows."""
        terms = [self.records.get(name) or Term.plain(name) for name in self.terms]
        return Covariates(
            self.X,
            groups=self.groups,
            trials=self.trials,
            offset=self.offset,
            terms=terms,
            coding=self.coding,
        )

    @property
    def coefficients(self) -> int:
        """How many weights and group effects it has."""
        return self.X.shape[1] * len(self.responses) + sum(group.size for group in self.groups)

    def sum_coded(self) -> "Design":
        """With each factor's columns as its levels' deviations from their mean, as `JZS` needs.

        As in R's BayesFactor, numbers in products are centred if there is any factor or group.
        """
        if self.recipe is None or self.recipe.origin is None:
            return self
        recipe, X, groups = self.recipe.sum_coded(len(self.y))
        return replace(self, X=X, groups=groups, recipe=recipe, **described(recipe))

    def balanced(self) -> "Design":
        """With interactions that add the same to any of their margins, whatever the baselines."""
        interacts = any(term.levels and len(term.factors) > 1 for term in self.records.values())
        return self._recoded(Products.balanced) if interacts else self

    def symmetric(self) -> "Design":
        """With no level singled out, for a prior that shrinks each column on its own."""
        singled_out = self.recipe and self.recipe.predictors.products.has_baseline
        return self._recoded(Products.symmetric) if singled_out else self

    def with_symmetric_groups(self) -> "Design":
        """The same for the effects in its group terms, each of which has an sd of its own."""
        if self.recipe is None or not self.groups:
            return self
        pairs = zip(self.recipe.groups, self.groups, strict=True)
        encoders, groups = zip(*(encoder.symmetric(group) for encoder, group in pairs), strict=True)
        if encoders == self.recipe.groups:
            return self
        return replace(self, groups=groups, recipe=replace(self.recipe, groups=encoders))

    def _recoded(self, how: Callable[[Products], Recoding | None]) -> "Design":
        if self.recipe is None or (predictors := self.recipe.predictors).recoding:
            return self
        if not (recoding := how(predictors.products)):
            return self
        recipe = replace(self.recipe, predictors=replace(predictors, recoding=recoding))
        return replace(self, X=recoding(self.X), recipe=recipe, **described(recipe))

    @property
    def baselines(self) -> dict[str, str]:
        """For each factor, the level that its columns are differences from."""
        if self.recipe is None:
            return {}
        encoders = self.recipe.predictors, *(group.effects for group in self.recipe.groups)
        return {name: level for each in encoders for name, level in each.baselines.items()}

    @property
    def written_terms(self) -> list[Term]:
        """With those that have no column of their own, as a has none in a:b + a."""
        written = self.recipe.predictors.products.written if self.recipe else ()
        return [*dict.fromkeys([*written, *self.covariates.terms])]

    @property
    def is_null(self) -> bool:
        """Whether its formula is y ~ 0."""
        return self.columns == (NOTHING,)

    @property
    def term_columns(self) -> dict[str, tuple[int, ...]]:
        """The positions of each term's columns, in the order of the design."""
        positions: dict[str, list[int]] = {}
        for j, term in enumerate(self.terms):
            positions.setdefault(term, []).append(j)
        return {term: tuple(columns) for term, columns in positions.items()}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all the numbers. Names play no part."""
        groups = [a for g in self.groups for a in (g.codes, g.Z, np.array([g.correlated]))]
        offset = None if self.offset is None else self.offset[:, None]
        return _digest(self.X, self.y, self.row_precision, self.trials, offset, *groups)

    @cached_property
    def response_fingerprint(self) -> str:
        """A hash of y and any trials. Evidences can be compared only where it is the same."""
        return _digest(self.y.reshape(len(self.y), -1), self.trials)

    def new_rows(self, source: Source, options: ReadOptions | None = None) -> NewRows:
        """Put another table through the formula, with the centres, levels and bases of this one.

        The table needs the predictors; the response and the weights are read if it has them.
        """

        if self.recipe is None:
            raise InputError("a design made from arrays has no formula to apply to new rows")
        return load_new_rows(self.recipe, source, options or ReadOptions())

    def _check_shapes(self) -> None:
        X, y = self.X, self.y
        if X.ndim != 2 or y.ndim not in (1, 2) or len(X) != len(y):
            raise InputError(_WRONG_SHAPES.format(X.shape, y.shape))
        if X.size == 0 or y.size == 0:
            raise InputError(f"there is nothing to fit: X has shape {X.shape} and y {y.shape}")
        if self.row_precision is not None and self.row_precision.shape != (len(X),):
            raise InputError(
                f"row_precision must have shape ({len(X)},), not {self.row_precision.shape}"
            )
        if not len(self.columns) == len(self.terms) == X.shape[1]:
            raise InputError(f"X has {X.shape[1]} columns, and each needs one name and one term")
        if len(self.responses) != y.size // len(y):
            raise InputError(f"y has {y.size // len(y)} columns, and each needs one name")
        for names in (self.columns, self.responses):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise InputError(f"more than one column is named {listing(repeated)}")

    def _check_values(self) -> None:
        for values, names in ((self.X, self.columns), (self.y, self.responses)):
            finite = np.isfinite(values).reshape(len(values), -1)
            if not finite.all():
                row, column = divmod(int(finite.argmin()), len(names))
                raise InputError(f"column {quote(names[column])} is not finite at row index {row}")
        weights = self.row_precision
        if weights is not None and not (np.isfinite(weights) & (weights > 0)).all():
            raise InputError("row_precision must be positive and finite")


def described(recipe: Recipe) -> dict[str, Any]:
    """The fields of a design that say what its columns are."""
    (columns, terms, effects), recoding = recipe.predictors.layout, recipe.predictors.recoding
    return {
        "columns": columns,
        "effects": dict(zip(columns, effects, strict=True)),
        "coding": recoding.coding if recoding else recipe.predictors.products.coding,
        "terms": tuple(term.name for term in terms),
        "records": {term.name: term for term in terms},
    }


_WRONG_SHAPES = "X must have shape (n, D), and y shape (n,) or (n, k); they have {} and {}"


def _as_floats(name: str, values: Any) -> Array:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM" or np.ma.is_masked(values):
            raise TypeError("it holds complex, masked or date values")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None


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


class Fingerprint:
    """A hash of arrays, each given as its shape and then its numbers."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def open(self, shape: tuple[int, ...]) -> None:
        self._hash.update(str(shape).encode())

    def update(self, values: np.ndarray) -> None:
        self._hash.update(np.ascontiguousarray(values, dtype="<f8").data)

    def __str__(self) -> str:
        return self._hash.hexdigest()[:16]


def _digest(*arrays: np.ndarray | None) -> str:
    fingerprint = Fingerprint()
    for array in arrays:
        if array is not None:
            fingerprint.open(array.shape)
            fingerprint.update(array)
    return str(fingerprint)
