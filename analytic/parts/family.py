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
from analytic.parts.unknowns import Unknown
from analytic.predictive import Forecast, Forecaster, averaged
from analytic.structure import Component, Data, Ensemble

Pair = tuple[FloatArray, FloatArray]


class Family(Component, ABC):
    """A likelihood. It may have unknowns of its own, such as a shape or cutpoints."""

    discrete: ClassVar[bool] = False
    takes_labels: ClassVar[bool] = False
    takes: ClassVar[frozenset[str]] = frozenset()
    """Which it uses of "weights", "trials" and "event"."""
    has_level: ClassVar[bool] = False
    """Whether its own unknowns do an intercept's work. Their prior may depend on the weights."""

    def check(self, data: Data) -> None:
        """Raise a ValueError that names the cause, if it cannot take these data."""
        if (data.row_precision != 1).any() and "weights" not in self.takes:
            raise ValueError(
                "weights scale Gaussian or Student noise; counts take trials or an offset instead"
            )
        data.rows.require_only(self.takes | {"groups", "offset"})

    def recorded(
        self, rows: Covariates, y: FloatArray, drawn: FloatArray
    ) -> tuple[Any, FloatArray]:
        """The X and y that a study like this one would record of newly `drawn` responses."""
        return rows.X, drawn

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


def require_counts(y: FloatArray) -> None:
    require_rows(y >= 0, "a count cannot be negative", y)
    require_rows(y % 1 == 0, "a count must be a whole number", y)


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


class RowDensity(Family):
    """A density that is a smooth function of η, y and what else is `given`, which broadcast.

    That, and its `unknowns`, is all that a reference needs of a likelihood.
    """

    log_concave: ClassVar[bool] = False
    """In η. If it is not, the posterior is searched for further modes."""
    nanoseconds = 30.0
    """Roughly what `kernel` takes for one row. Work is counted, not timed, so results repeat."""

    def __init__(self, *unknowns: Unknown) -> None:
        self.unknowns = unknowns
        self.supports = dict(item for each in unknowns for item in each.supports.items())
        self.axes = dict(item for each in unknowns for item in each.axes.items())

    def log_prior(self, parameters: Parameters) -> FloatArray:
        return sum((each.log_prior(parameters) for each in self.unknowns), np.zeros(1))

    def draw_prior(self, count: int, drawn: Parameters, rng: Generator) -> dict[str, FloatArray]:
        parts = [each.draw_prior(count, drawn, rng) for each in self.unknowns]
        return dict(item for part in parts for item in part.items())

    @abstractmethod
    def given(self, parameters: Parameters, rows: Covariates, row_precision: FloatArray) -> Any:
        """What a row depends on besides η: unknowns as (draws, 1), and data as (rows,)."""

    @abstractmethod
    def kernel(self, eta: FloatArray, y: FloatArray, given: Any) -> FloatArray:
        """The part of the log density that varies with η."""

    def constant(self, y: FloatArray, given: Any) -> FloatArray:
        """The rest of it."""
        return np.zeros(y.shape)

    @abstractmethod
    def derivatives(self, eta: FloatArray, y: FloatArray, given: Any) -> Pair:
        """The first and the second of the log density, in η."""

    def guess(self, y: FloatArray, rows: Covariates) -> FloatArray:
        """A finite η that suits each row alone."""
        return y

    def lowered(self, unknowns: Parameters, intercept: FloatArray) -> dict[str, FloatArray]:
        """If it `has_level`: the unknowns that make up for the loss of this intercept."""
        raise NotImplementedError


class Rowwise(RowDensity):
    """With the moments, CDF and draws that predictions and simulations need."""

    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    """A continuous response lies strictly between these."""

    @abstractmethod
    def moments(self, eta: FloatArray, given: Any) -> Pair:
        """The mean and the variance."""

    @abstractmethod
    def cdf(self, eta: FloatArray, y: FloatArray, given: Any) -> FloatArray:
        """At a y that it `allows`."""

    @abstractmethod
    def draw(self, eta: FloatArray, given: Any, rng: Generator) -> FloatArray: ...

    def allows(self, y: FloatArray) -> np.ndarray:
        low, high = self.bounds
        return (y >= 0) & (y % 1 == 0) if self.discrete else (low < y) & (y < high)

    def response(self, eta: FloatArray) -> FloatArray:
        """A continuous response that is typical of η. It rises through all of the `bounds`."""
        return eta

    def likelihood(
        self, eta: FloatArray, parameters: Parameters, rows: Covariates, row_precision: FloatArray
    ) -> Likelihood:
        return _Responses(eta[..., None], self, self.given(parameters, rows, row_precision))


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
        """Where y is impossible a harmless value stands in, and the caller overrules the result."""
        usual = 0.0 if self.discrete else self.family.response(np.zeros(1))
        return self.predictor[..., 0], np.where(self.family.allows(y), y, usual), self.given

    def log_density(self, y: FloatArray) -> FloatArray:
        _, usable, _ = at = self._at(y := y.ravel())
        values = self.family.kernel(*at) + self.family.constant(usable, self.given)
        return np.where(self.family.allows(y), values, -np.inf)

    def slope(self, y: FloatArray) -> FloatArray:
        return self.family.derivatives(*self._at(y.ravel()))[0][..., None]

    def curvature(self, y: FloatArray) -> FloatArray:
        return self.family.derivatives(*self._at(y.ravel()))[1][..., None, None]

    def cdf(self, y: FloatArray) -> FloatArray:
        y = np.floor(y.ravel()) if self.discrete else y.ravel()
        return np.where(self.family.allows(y), self.family.cdf(*self._at(y)), y > 0)[..., None]

    def typical(self, eta: FloatArray) -> FloatArray:
        return self.family.response(eta)

    def draw(self, rng: Generator) -> FloatArray:
        drawn = np.asarray(self.family.draw(self.predictor[..., 0], self.given, rng), float)
        # A draw that rounds onto a bound would have no density.
        inside = (np.nextafter(bound, 0.5) for bound in self.family.bounds)
        return drawn.clip(*inside)[..., None]
