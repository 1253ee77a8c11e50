"""A model on its data, before anything is integrated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from numpy.typing import ArrayLike

from analytic.arrays import FloatArray, Parameters, design_matrix, finite, row_precisions
from analytic.base import Axes, Support
from analytic.covariates import Covariates
from analytic.factor import Factor
from analytic.likelihood import Likelihood
from analytic.marginal import Marginal


class Data(NamedTuple):
    """One response, checked against its covariates."""

    rows: Covariates
    y: FloatArray
    row_precision: FloatArray
    names: tuple[str, ...]

    @classmethod
    def of(
        cls,
        X: ArrayLike,
        y: ArrayLike,
        row_precision: ArrayLike | None = None,
        names: Sequence[str] | None = None,
    ) -> "Data":
        rows, response = Covariates.of(X), finite("y", y)
        if response.shape != (len(rows),) or not rows.X.size:
            raise ValueError(
                f"y must be one response, with an entry for each of X's {len(rows)} rows; "
                f"they have shapes {response.shape} and {rows.X.shape}"
            )
        labels = getattr(X, "columns", None) if names is None else names
        if labels is None:
            labels = [f"column {j}" for j in range(rows.X.shape[1])]
        return cls(rows, response, row_precisions(row_precision, len(rows)), (*map(str, labels),))

    @property
    def has_intercept(self) -> bool:
        return bool((self.rows.X[:, 0] == 1).all())


class Sample(NamedTuple):
    """Equally weighted draws of a posterior, which are worth `size` independent ones.

    If `sharp`, predictions from them must be fine enough to judge a sampler by. `nodes` are
    weighted values of all parameters but the groups' effects, which reach further into the tails.
    """

    draws: Parameters
    size: float
    sharp: bool = False
    nodes: Callable[[], tuple[Parameters, FloatArray]] | None = None


class Forecast(NamedTuple):
    """As in `Predictive`."""

    noise_variance: FloatArray
    weight_variance: FloatArray
    marginal: Marginal


Forecaster = Callable[[Covariates, FloatArray], Forecast]
"""From new rows and their precisions."""


class Structure(ABC):
    """The parameters and their joint density."""

    has_density = True

    def __init__(self, data: Data) -> None:
        self.data = data

    @cached_property
    def factor(self) -> Factor:
        rows, y, row_precision, names = self.data
        return Factor.of(rows.X, y, row_precision, names=names)

    @property
    @abstractmethod
    def supports(self) -> dict[str, Support]: ...

    @property
    def axes(self) -> dict[str, Axes]:
        return {}

    @property
    def moments_below(self) -> dict[str, ArrayLike]:
        """For a parameter with a polynomial tail, the order from which its moments are infinite."""
        return {}

    def likelihood(
        self, parameters: Parameters, X: ArrayLike, row_precision: ArrayLike | None = None
    ) -> Likelihood:
        rows = Covariates.of(X)
        design_matrix(rows.X, len(self.data.names))
        return self._likelihood(parameters, rows, row_precisions(row_precision, len(rows)))

    def forecaster(self, sample: Sample) -> Forecaster | None:
        """Any better way to predict than to average the `likelihood` over the draws."""
        return None

    @abstractmethod
    def _likelihood(
        self, parameters: Parameters, rows: Covariates, row_precision: FloatArray
    ) -> Likelihood: ...

    @abstractmethod
    def log_joint(self, parameters: Parameters) -> FloatArray: ...
