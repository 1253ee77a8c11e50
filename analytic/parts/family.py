"""How responses scatter about the linear predictor η. A new likelihood is a `Rowwise` family."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from analytic.arrays import FloatArray, Parameters, stratified_normal
from analytic.covariates import Covariates
from analytic.groups.effects import GroupEffects
from analytic.likelihood import Likelihood
from analytic.predictive import Forecast, Forecaster, averaged
from analytic.structure import Component, Data, Ensemble

Pair = tuple[FloatArray, FloatArray]


class Family(Component, ABC):
    """A likelihood. It may have unknowns of its own, such as a shape or cutpoints."""

    discrete: ClassVar[bool] = False
    takes_labels: ClassVar[bool] = False

    def check(self, data: Data) -> None:
        """Raise a ValueError that names the cause, if it cannot take these data."""
        if (data.row_precision != 1).any():
            raise ValueError(
                "weights scale Gaussian noise; counts take trials or an offset instead"
            )
        if data.rows.trials is not None:
            raise ValueError("this model has no trials; give the log of an exposure as an offset")
        if self.discrete:
            require_rows(data.y >= 0, "a count cannot be negative", data.y)
            require_rows(data.y % 1 == 0, "a count must be a whole number", data.y)

    @abstractmethod
    def likelihood(
        self, eta: FloatArray, parameters: Parameters, rows: Covariates, row_precision: FloatArray
    ) -> Likelihood:
        """Of these rows, given η, of shape (draws, rows), and as many draws of its own unknowns."""

    def log_likelihood(
        self, data: Data, effects: GroupEffects, parameters: Parameters
    ) -> FloatArray:
        """Of all the rows, for a few draws at a time to bound the memory."""
        step, totals = max(1, 2**20 // len(data.y)), [np.empty(0)]
        for start in range(0, len(parameters["w"]), step):
            some = {name: values[start : start + step] for name, values in parameters.items()}
            eta = effects.predictor(some, data.rows)
            likelihood = self.likelihood(eta, some, data.rows, data.row_precision)
            totals.append(likelihood.log_density(data.y).sum(1))
        return np.concatenate(totals)

    def noise_sd(self, parameters: Parameters) -> FloatArray:
        """The unit of a prior that scales with the noise: 1, if η has no noise added to it."""
        return np.ones(1)

    def forecaster(self, data: Data, effects: GroupEffects, sample: Ensemble) -> Forecaster:
        return DrawnForecaster(self, effects, sample)


def require_rows(holds: np.ndarray, rule: str, values: FloatArray) -> None:
    """Name the first row that breaks a rule, counting from 1 as a user would."""
    if not holds.all():
        row = int(holds.argmin())
        raise ValueError(f"{rule}, but row {row + 1} of the data has {values[row]:g}")


class DrawnForecaster:
    """The likelihood, averaged over a sample.

    New groups share one standard normal in each draw, so that like rows are predicted alike.
    """

    def __init__(self, family: Family, effects: GroupEffects, sample: Ensemble) -> None:
        self._family, self._effects, self._sample = family, effects, sample
        self._u, self._covariances = effects.flattened(sample.draws)
        self._normal = stratified_normal((len(self._u), 1), np.random.default_rng(0))

    def _predictor(self, rows: Covariates) -> Pair:
        """For each draw and row, the mean of η and the sd that new groups add to it."""
        known, new = self._effects.known_and_new(rows)
        fixed = self._effects.predictor(self._sample.draws, replace(rows, groups=()))
        return fixed + (known @ self._u.T).T, np.sqrt((self._covariances @ new.T).clip(0))

    def __call__(self, rows: Covariates, row_precision: FloatArray) -> Forecast:
        (eta, spread), (draws, size, *_) = self._predictor(rows), self._sample
        eta = eta + spread * self._normal
        return averaged(self._family.likelihood(eta, draws, rows, row_precision), size)


class Rowwise(Family):
    """A family that is written as functions of η, y and what else is `given`, which broadcast."""

    @abstractmethod
    def given(self, parameters: Parameters, rows: Covariates) -> Any:
        """What a row depends on besides η: unknowns as (draws, 1), and data as (rows,)."""

    @abstractmethod
    def log_density(self, eta: FloatArray, y: FloatArray, given: Any) -> FloatArray:
        """With every constant."""

    @abstractmethod
    def derivatives(self, eta: FloatArray, y: FloatArray, given: Any) -> Pair:
        """The first and the second of the log density, in η."""

    @abstractmethod
    def moments(self, eta: FloatArray, given: Any) -> Pair:
        """The mean and the variance."""

    @abstractmethod
    def cdf(self, eta: FloatArray, y: FloatArray, given: Any) -> FloatArray:
        """At any real y or, for counts, at whole y from 0 up."""

    @abstractmethod
    def draw(self, eta: FloatArray, given: Any, rng: Generator) -> FloatArray: ...

    def likelihood(
        self, eta: FloatArray, parameters: Parameters, rows: Covariates, row_precision: FloatArray
    ) -> Likelihood:
        return _Responses(eta[..., None], self, self.given(parameters, rows))


class Concave(Rowwise):
    """Counts out of n trials, with no unknowns and a log density that is concave in η.

    The `kernel` is linear in y and n, so rows that share a predictor can be pooled. Such a family
    has a reference under a Gaussian prior.
    """

    discrete = True
    nanoseconds: ClassVar[float]
    """Roughly what `kernel` takes for one row. Work is counted, not timed, so results repeat."""

    @abstractmethod
    def kernel(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> FloatArray:
        """The part of the log density that varies with η."""

    @abstractmethod
    def constant(self, y: FloatArray, n: FloatArray) -> FloatArray:
        """The rest."""

    @abstractmethod
    def guess(self, y: FloatArray, n: FloatArray) -> FloatArray:
        """A finite η that suits each row alone."""

    def given(self, parameters: Parameters, rows: Covariates) -> FloatArray:
        return np.ones(len(rows)) if rows.trials is None else rows.trials

    def log_density(self, eta: FloatArray, y: FloatArray, n: FloatArray) -> FloatArray:
        return self.kernel(eta, y, n) + self.constant(y, n)


@dataclass(frozen=True, eq=False)
class _Responses:
    """A `Rowwise` family as a `Likelihood`, whose arrays have a last axis for the one response."""

    predictor: FloatArray
    family: Rowwise
    given: Any

    @property
    def discrete(self) -> bool:
        return self.family.discrete

    @property
    def mean(self) -> FloatArray:
        return self.family.moments(self.predictor[..., 0], self.given)[0][..., None]

    @property
    def variance(self) -> FloatArray:
        return self.family.moments(self.predictor[..., 0], self.given)[1][..., None]

    def _at(self, y: FloatArray) -> tuple[FloatArray, FloatArray, Any]:
        return self.predictor[..., 0], y.ravel(), self.given

    def log_density(self, y: FloatArray) -> FloatArray:
        values = self.family.log_density(*self._at(y))
        return np.where(y.ravel() % 1 == 0, values, -np.inf) if self.discrete else values

    def slope(self, y: FloatArray) -> FloatArray:
        return self.family.derivatives(*self._at(y))[0][..., None]

    def curvature(self, y: FloatArray) -> FloatArray:
        return self.family.derivatives(*self._at(y))[1][..., None, None]

    def cdf(self, y: FloatArray) -> FloatArray:
        if not self.discrete:
            return self.family.cdf(*self._at(y))[..., None]
        whole = self.family.cdf(*self._at(np.floor(y).clip(0)))
        return np.where(y.ravel() < 0, 0, whole)[..., None]

    def draw(self, rng: Generator) -> FloatArray:
        return np.asarray(self.family.draw(self.predictor[..., 0], self.given, rng), float)[
            ..., None
        ]
