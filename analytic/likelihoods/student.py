"""Numbers with outliers: Student t noise."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import FloatArray, Parameters
from analytic.covariates import Covariates
from analytic.likelihoods.gaussian import NoisyRegression
from analytic.parts.family import Pair, Rowwise
from analytic.parts.noise import require_repeats
from analytic.parts.unknowns import FixedOrPair, GammaScalar, HalfNormalScalar
from analytic.structure import Data


class Student(Rowwise):
    """What is given is the degrees of freedom, and each row's scale."""

    nanoseconds = 18
    takes = frozenset({"weights"})

    def __init__(self, df: FixedOrPair | None, noise_sd: float) -> None:
        self._df = GammaScalar("df", df)
        super().__init__(HalfNormalScalar("noise_sd", noise_sd), self._df)

    def check(self, data: Data) -> None:
        super().check(data)
        require_repeats(data.rows)

    def noise_sd(self, parameters: Parameters) -> FloatArray:
        return parameters["noise_sd"]

    def given(self, parameters: Parameters, rows: Covariates, row_precision: FloatArray) -> Pair:
        return self._df.of(parameters), parameters["noise_sd"][:, None] / np.sqrt(row_precision)

    def kernel(self, eta: FloatArray, y: FloatArray, given: Pair) -> FloatArray:
        df, scale = given
        return -(df + 1) / 2 * np.log1p((y - eta) ** 2 / (df * scale**2))

    def constant(self, y: FloatArray, given: Pair) -> FloatArray:
        df, scale = given
        return -special.betaln(df / 2, 0.5) - np.log(df) / 2 - np.log(scale)

    def derivatives(self, eta: FloatArray, y: FloatArray, given: Pair) -> Pair:
        (df, scale), residual = given, y - eta
        inverse = 1 / (df * scale**2 + residual**2)
        weight = (df + 1) * inverse
        return weight * residual, weight * (2 * residual**2 * inverse - 1)

    def moments(self, eta: FloatArray, given: Pair) -> Pair:
        """Where there is no mean, the centre stands for it."""
        df, scale = given
        inflation = np.divide(df, df - 2, out=np.full(df.shape, np.inf), where=df > 2)
        return eta, np.broadcast_to(inflation * scale**2, eta.shape)

    def cdf(self, eta: FloatArray, y: FloatArray, given: Pair) -> FloatArray:
        df, scale = given
        return special.stdtr(df, (y - eta) / scale)

    def draw(self, eta: FloatArray, given: Pair, rng: Generator) -> FloatArray:
        df, scale = given
        return eta + scale * rng.standard_t(df, eta.shape)


@dataclass(frozen=True, kw_only=True)
class RobustRegression(NoisyRegression):
    """y is η plus σ times a standard Student t. Its other default priors are those of `Mixed`.

    Parameters
    ----------
    df
        The degrees of freedom, or the shape and the rate of their gamma prior.
    noise_sd
        The scale of σ's half-normal prior. The other arguments are those of `Regression`.
    """

    df: FixedOrPair | None = None

    _own: ClassVar[dict[str, Any]] = {"df": (2, 0.1)}

    @property
    def family(self) -> Student:
        return Student(self.df, self.noise_sd or np.nan)
