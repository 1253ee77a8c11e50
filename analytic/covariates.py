"""What is known of each row besides its response, where a bare matrix is not enough."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from analytic.arrays import FloatArray, finite
from analytic.coding import Coding

INTERCEPT = "Intercept"
_UNUSED = {
    "trials": "this model has no trials, which need LogisticRegression or ProbitRegression; for "
    "counts, give the log of an exposure as an offset",
    "event": "this model has no censoring: an event column needs WeibullRegression",
    "groups": "group terms need Mixed, JZS, or a regression such as LogisticRegression",
    "offset": "an offset needs Mixed, or a regression such as PoissonRegression",
}


@dataclass(frozen=True)
class Term:
    """The part of a formula that a column comes from: a product of `factors`.

    `levels` counts the levels of each categorical one, the first varying fastest along the columns.
    If `sum_coded`, each has a column for every level but its last, which is minus their sum.
    """

    name: str
    factors: frozenset[str] = frozenset()
    levels: tuple[int, ...] = ()
    sum_coded: bool = False

    @classmethod
    def plain(cls, name: str) -> Self:
        """The intercept, or one numeric predictor."""
        return cls(name, frozenset({name} - {INTERCEPT}))

    @property
    def numeric(self) -> bool:
        return len(self.factors) > len(self.levels)


@dataclass(frozen=True, eq=False)
class Grouping:
    """One group term: row i adds ``Z[i] @ u[codes[i]]`` to the linear predictor."""

    name: str
    levels: tuple[str, ...]
    codes: NDArray[np.intp]
    Z: FloatArray
    columns: tuple[str, ...]
    terms: tuple[Term, ...]
    correlated: bool = True

    @classmethod
    def of(
        cls,
        labels: ArrayLike,
        Z: ArrayLike | None = None,
        *,
        name: str = "group",
        correlated: bool = True,
    ) -> Self:
        """From each row's label. Z is a column of ones by default, which gives (1|group).

        The levels are the labels, sorted. New rows are matched to them by label.
        """
        levels, codes = np.unique(np.asarray(labels), return_inverse=True)
        Z = np.ones((codes.size, 1)) if Z is None else finite("Z", Z)
        if codes.ndim != 1 or Z.ndim != 2 or len(Z) != len(codes):
            raise ValueError("a grouping needs one label, and one row of Z, for each row")
        if levels.dtype.kind == "f":
            finite("labels", labels)
        columns = tuple(INTERCEPT if (z == 1).all() else f"z{j}" for j, z in enumerate(Z.T))
        names = tuple(str(level).removesuffix(".0") for level in levels)
        return cls(name, names, codes, Z, columns, tuple(map(Term.plain, columns)), correlated)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, codes=self.codes[rows], Z=self.Z[rows])

    def as_met(self) -> Self:
        """With its levels in the order of their first rows."""
        order = np.argsort(np.unique(self.codes, return_index=True)[1])
        levels = tuple(self.levels[j] for j in order)
        return replace(self, levels=levels, codes=np.argsort(order)[self.codes])

    @property
    def term(self) -> str:
        """As a formula would have it."""
        slopes = list(dict.fromkeys(term.name for term in self.terms if term.factors))
        columns = ["0", *slopes] if self.terms[0].factors else slopes or ["1"]
        return f"({' + '.join(columns)}{'|' if self.correlated else '||'}{self.name})"

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def size(self) -> int:
        return len(self.levels) * self.width

    @property
    def places(self) -> np.ndarray:
        """Where each entry of Z goes, among the effects of one level after another."""
        return self.width * self.codes[:, None] + np.arange(self.width)

    @cached_property
    def loading(self) -> FloatArray:
        """Z, or one row of it if all are alike."""
        return self.Z[:1] if not np.ptp(self.Z, axis=0).any() else self.Z

    def nests_in(self, other: "Grouping") -> bool:
        """Whether each of its levels lies within one of the other's."""
        parents = np.zeros(len(self.levels), int)
        parents[self.codes] = other.codes
        return bool((parents[self.codes] == other.codes).all())

    @property
    def sums(self) -> sparse.csr_array:
        """Times an array with rows first, it adds up the rows of each level."""
        rows = np.arange(len(self.codes))
        shape = len(self.levels), len(rows)
        return sparse.csr_array((np.ones(len(rows)), (self.codes, rows)), shape=shape)


@dataclass(frozen=True, eq=False)
class Covariates:
    """A design matrix with group terms, trials, events or an offset. It goes wherever X does.

    In a prediction, a level that was fitted has its own effect, and any other is a new group.

    Parameters
    ----------
    X
        The design matrix.
    groups
        A `Grouping` for each group term.
    trials
        For a binomial response, the trials in each row.
    event
        For a time, 1 if the event was seen then, and 0 if the time is only a lower bound.
    offset
        Added to each row's linear predictor.
    terms
        The `Term` of each column. Only `JZS` needs them, for factors.
    coding
        How the factors are coded, so that default priors can treat all their levels alike.
    """

    X: FloatArray
    groups: Sequence[Grouping] = field(default=(), kw_only=True)
    trials: FloatArray | None = field(default=None, kw_only=True)
    event: FloatArray | None = field(default=None, kw_only=True)
    offset: FloatArray | None = field(default=None, kw_only=True)
    terms: Sequence[Term] = field(default=(), kw_only=True)
    coding: Coding | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, X: ArrayLike) -> "Covariates":
        """Checked, whether X is one of these or a bare matrix."""
        given = X if isinstance(X, cls) else cls(X)  # type: ignore[arg-type]
        matrix = finite("X", given.X)
        if matrix.ndim != 2:
            raise ValueError(f"X must be a matrix, not of shape {matrix.shape}")
        if not all(isinstance(group, Grouping) for group in given.groups):
            raise ValueError("groups must be a list, such as [Grouping.of(labels)]")
        vectors: dict[str, Any] = {k: finite(k, v) for k, v in given.vectors.items()}
        for name, values in (vectors | {g.name: g.codes for g in given.groups}).items():
            if values.shape != (len(matrix),):
                raise ValueError(f"{name} must have shape ({len(matrix)},), not {values.shape}")
        return replace(given, X=matrix, groups=tuple(given.groups), **vectors)

    @property
    def vectors(self) -> dict[str, FloatArray]:
        """Whichever of the trials, the events and the offset there are."""
        each = {"trials": self.trials, "event": self.event, "offset": self.offset}
        return {name: values for name, values in each.items() if values is not None}

    @property
    def shift(self) -> FloatArray:
        """The offset, or zeros."""
        return np.zeros(len(self)) if self.offset is None else self.offset

    def require_only(self, used: Collection[str]) -> None:
        """For a model that would otherwise ignore the rest."""
        for name, refusal in _UNUSED.items():
            if name not in used and (name in self.vectors or (name == "groups" and self.groups)):
                raise ValueError(refusal)

    def require_plain(self) -> None:
        self.require_only(())

    def without_intercept(self) -> Self:
        return replace(self, X=self.X[:, 1:], terms=self.terms[1:], coding=None)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Any) -> Self:
        vectors: dict[str, Any] = {name: values[rows] for name, values in self.vectors.items()}
        return replace(self, X=self.X[rows], groups=tuple(g[rows] for g in self.groups), **vectors)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> FloatArray:
        return np.array(self.X, dtype=dtype, copy=copy)
