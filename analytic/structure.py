"""A model on its data, before anything is integrated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from analytic.arrays import FloatArray, Parameters, design_matrix, finite, row_precisions
from analytic.covariates import Covariates
from analytic.factor import Factor, column_names, has_ones
from analytic.likelihood import Likelihood
from analytic.predictive import Forecast, Forecaster, averaged

Support = Literal["real", "positive", "covariance"]
Axes = dict[str, list[str]]
"""The labels along each axis of an array, by the name of its dimension."""


@dataclass(frozen=True, eq=False)
class Data:
    """One response, checked against its covariates.

    If the data are known only by a factor, `condensed` is that factor. The rows are then those of
    its triangle, which give the same sums of squares.
    """

    rows: Covariates
    y: FloatArray
    row_precision: FloatArray
    names: tuple[str, ...]
    has_intercept: bool
    condensed: Factor | None = None

    @classmethod
    def of(
        cls,
        X: ArrayLike,
        y: ArrayLike,
        row_precision: ArrayLike | None = None,
        names: Sequence[str] | None = None,
    ) -> Self:
        rows, response = Covariates.of(X), finite("y", y)
        if response.shape != (len(rows),) or not len(rows):
            raise ValueError(
                f"y must be one response, with an entry for each of X's {len(rows)} rows; "
                f"they have shapes {response.shape} and {rows.X.shape}"
            )
        precision, columns = row_precisions(row_precision, len(rows)), rows.X.shape[1]
        return cls(rows, response, precision, column_names(X, names, columns), has_ones(rows.X))

    def without_intercept(self) -> Self:
        if not self.has_intercept:
            return self
        rows = self.rows.without_intercept()
        return replace(self, rows=rows, names=self.names[1:], has_intercept=False)

    @classmethod
    def of_factor(cls, factor: Factor) -> Self:
        X, y = factor.triangle[:, :-1], factor.triangle[:, -1]
        return cls(Covariates(X), y, np.ones(len(y)), factor.names, factor.has_intercept, factor)

    @cached_property
    def factor(self) -> Factor:
        X, y, precision = self.rows.X, self.y, self.row_precision
        return self.condensed or Factor.of(X, y, precision, names=self.names, may_be_empty=True)


class Component:
    """Some of a model's parameters, with their prior given those of the parts before it.

    Arrays have draws along their first axis. `axes` labels a parameter's other axes. If one has a
    polynomial tail, `moments_below` is the order from which its posterior moments are infinite.
    """

    supports: Mapping[str, Support] = {}
    axes: Mapping[str, Axes] = {}
    moments_below: Mapping[str, ArrayLike] = {}
    has_density = True
    """False if it has further parameters that it does not name, and so no `log_prior`."""

    def log_prior(self, parameters: Parameters) -> FloatArray:
        """With every constant."""
        return np.zeros(1)

    def draw_prior(self, count: int, drawn: Parameters, rng: Generator) -> dict[str, FloatArray]:
        """`drawn` holds as many draws of the earlier parts."""
        return {}


class Ensemble(NamedTuple):
    """Equally weighted draws of a posterior, which are worth `size` independent ones.

    If `scales` are named, draws that are alike in them may be summarised together, for speed.
    `nodes` gives weighted values of all parameters but the groups' effects, which reach further
    into the tails than the draws do.
    """

    draws: Parameters
    size: float
    scales: Sequence[str] | None = None
    nodes: Callable[[], tuple[Parameters, FloatArray]] | None = None


class Structure(ABC):
    """A model's parameters and their exact joint density with the data, from `Model.given`.

    It needs no posterior, so it is there even when no reference is.

    Attributes
    ----------
    supports
        The parameters' names, and whether each is "real", "positive" or a "covariance".
    axes
        The labels of those parameters whose entries are neither columns nor responses.
    has_density
        False if there are further parameters with no names: then there is no `log_joint`.
    """

    supports: dict[str, Support]
    axes: dict[str, Axes]
    has_density: bool

    @property
    @abstractmethod
    def factor(self) -> Factor: ...

    @abstractmethod
    def log_joint(self, parameters: Parameters) -> FloatArray:
        """log p(parameters, y) at each draw, with every constant."""

    @abstractmethod
    def likelihood(
        self, parameters: Parameters, X: ArrayLike, row_precision: ArrayLike | None = None
    ) -> Likelihood:
        """The responses at the rows of X, given each draw."""

    def new_rows(self, X: ArrayLike) -> Covariates:
        """Checked against the data's columns."""
        design_matrix((rows := Covariates.of(X)).X, self.factor.columns)
        return rows

    def forecaster(self, sample: Ensemble) -> Forecaster:
        """Predictions from draws of the posterior. By default, the likelihood's average."""
        return partial(self._forecast, sample)

    def _forecast(self, sample: Ensemble, rows: Covariates, row_precision: FloatArray) -> Forecast:
        return averaged(self.likelihood(sample.draws, rows, row_precision), sample.size)
