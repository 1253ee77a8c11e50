"""Times to an event, some of which are known only to be longer than was seen."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import FloatArray, Parameters, capped, capped_exp
from analytic.covariates import Covariates
from analytic.models.regression import Regression
from analytic.parts.family import Pair, require_rows
from analytic.parts.log_link import LogLinked
from analytic.parts.unknowns import FixedOrPair, GammaScalar
from analytic.structure import Data


class Weibull(LogLinked):
    """What is given is the shape, and the events.

    A row with no event has its survival for a density. All else describes the uncensored time.
    """

    bounds, log_concave, nanoseconds = (0, np.inf), True, 15
    takes = frozenset({"event"})

    def __init__(self, shape: FixedOrPair | None) -> None:
        self._shape = GammaScalar("shape", shape)
        super().__init__(self._shape)

    def check(self, data: Data) -> None:
        super().check(data)
        require_rows(data.y >= 0, "a time cannot be negative", data.y)
        require_rows(data.y > 0, "a time must be above 0", data.y)
        if (event := data.rows.event) is not None:
            require_rows((event == 0) | (event == 1), "an event must be 0 or 1", event)

    def given(self, parameters: Parameters, rows: Covariates, row_precision: FloatArray) -> Pair:
        return self._shape.of(parameters), np.ones(len(rows)) if rows.event is None else rows.event

    def kernel(self, eta: FloatArray, y: FloatArray, given: Pair) -> FloatArray:
        shape, event = given
        log_hazard = capped(shape * (np.log(y) - eta))  # the cumulative one
        return event * log_hazard - np.exp(log_hazard)

    def constant(self, y: FloatArray, given: Pair) -> FloatArray:
        shape, event = given
        return event * (np.log(shape) - np.log(y))

    def derivatives(self, eta: FloatArray, y: FloatArray, given: Pair) -> Pair:
        shape, event = given
        hazard = capped_exp(shape * (np.log(y) - eta))
        return shape * (hazard - event), -(shape**2) * hazard

    def moments(self, eta: FloatArray, given: Pair) -> Pair:
        first, second = (special.gammaln(1 + k / given[0]) for k in (1, 2))
        mean = capped_exp(eta + first)
        return mean, mean**2 * np.expm1(np.minimum(second - 2 * first, 100))

    def cdf(self, eta: FloatArray, y: FloatArray, given: Pair) -> FloatArray:
        return -np.expm1(-capped_exp(given[0] * (np.log(y) - eta)))

    def draw(self, eta: FloatArray, given: Pair, rng: Generator) -> FloatArray:
        return capped_exp(eta + np.log(rng.standard_exponential(eta.shape)) / given[0])

    def recorded(
        self, rows: Covariates, y: FloatArray, drawn: FloatArray
    ) -> tuple[Any, FloatArray]:
        """A row that was censored is followed for as long again, and any other to its end."""
        if rows.event is None:
            return rows.X, drawn
        limit = np.where(rows.event == 1, np.inf, y)
        return replace(rows, event=(drawn < limit).astype(float)), np.minimum(drawn, limit)


@dataclass(frozen=True, kw_only=True)
class WeibullRegression(Regression):
    """Times that outlast t with probability exp(−(t / λ)^shape), where λ = exp(η).

    ``Covariates(X, event=...)`` says which times are only lower bounds. A slope is the log of a
    time ratio; minus the shape times it is the log of a hazard ratio.

    Parameters
    ----------
    shape
        Its value, or the shape and the rate of its gamma prior. The other arguments are those of
        `Regression`.
    """

    shape: FixedOrPair | None = None

    ratio = "time ratio"
    _widths = (2.5, 1.0, 1.0)
    _own: ClassVar[dict[str, Any]] = {"shape": (1.5, 0.2)}

    @property
    def family(self) -> Weibull:
        return Weibull(self.shape)

    def _level(self, data: Data) -> float:
        return float(np.log(data.y.mean()))
