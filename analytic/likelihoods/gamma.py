"""Positive numbers whose sd is in proportion to their mean."""

from dataclasses import dataclass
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


class Gamma(LogLinked):
    """η is the log of the mean. What is given is the shape."""

    bounds, log_concave, nanoseconds = (0, np.inf), True, 14

    def __init__(self, shape: FixedOrPair | None) -> None:
        self._shape = GammaScalar("shape", shape)
        super().__init__(self._shape)

    def check(self, data: Data) -> None:
        super().check(data)
        require_rows(data.y > 0, "a gamma response must be above 0", data.y)

    def given(
        self, parameters: Parameters, rows: Covariates, row_precision: FloatArray
    ) -> FloatArray:
        return self._shape.of(parameters)

    def kernel(self, eta: FloatArray, y: FloatArray, shape: FloatArray) -> FloatArray:
        excess = capped(np.log(y) - eta)
        return shape * (excess - np.exp(excess))

    def constant(self, y: FloatArray, shape: FloatArray) -> FloatArray:
        return shape * np.log(shape) - special.gammaln(shape) - np.log(y)

    def derivatives(self, eta: FloatArray, y: FloatArray, shape: FloatArray) -> Pair:
        scaled = shape * capped_exp(np.log(y) - eta)
        return scaled - shape, -scaled

    def moments(self, eta: FloatArray, shape: FloatArray) -> Pair:
        return (mean := capped_exp(eta)), mean**2 / shape

    def cdf(self, eta: FloatArray, y: FloatArray, shape: FloatArray) -> FloatArray:
        return special.gammainc(shape, shape * capped_exp(np.log(y) - eta))

    def draw(self, eta: FloatArray, shape: FloatArray, rng: Generator) -> FloatArray:
        return rng.gamma(shape, capped_exp(eta) / shape)


@dataclass(frozen=True, kw_only=True)
class GammaRegression(Regression):
    """Positive numbers with the mean μ = exp(η) and the variance μ² / shape.

    Parameters
    ----------
    shape
        Its value, or the shape and the rate of its gamma prior. The other arguments are those of
        `Regression`.
    """

    shape: FixedOrPair | None = None

    ratio = "mean ratio"
    _widths = (2.5, 1.0, 1.0)
    _own: ClassVar[dict[str, Any]] = {"shape": (1, 0.005)}

    @property
    def family(self) -> Gamma:
        return Gamma(self.shape)

    def _level(self, data: Data) -> float:
        return float(np.log(data.y.mean()))
