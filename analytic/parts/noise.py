"""Gaussian noise, which is the one family that the weights can be integrated out of."""

from abc import abstractmethod

import numpy as np
from numpy.random import Generator
from scipy import stats

from analytic.arrays import LOG_2PI, FloatArray, Parameters
from analytic.covariates import Covariates
from analytic.groups.effects import GroupEffects
from analytic.groups.scales import LOG_REACH
from analytic.likelihood import Gaussian, Likelihood
from analytic.mixture import log_inverse_gamma, log_rising
from analytic.parts.family import Family, Pair, RowDensity
from analytic.parts.strata import StratifiedForecaster
from analytic.parts.unknowns import HalfNormalScalar
from analytic.predictive import Forecaster
from analytic.structure import Data, Ensemble


def require_repeats(rows: Covariates) -> None:
    """For a family that adds noise to η."""
    for group in rows.groups:
        if np.bincount(group.codes).max() == 1:
            raise ValueError(
                f"the grouping {group.name!r} has as many levels as there are rows, so its "
                "effects cannot be told from the noise: leave its term out"
            )


class GaussianNoise(Family):
    """Row i is N(η, σ² / row_precision[i]). A subclass gives σ its prior."""

    takes = frozenset({"weights"})

    @abstractmethod
    def noise_sd(self, parameters: Parameters) -> FloatArray: ...

    def _variances(self, parameters: Parameters) -> FloatArray:
        return np.broadcast_to(self.noise_sd(parameters) ** 2, len(parameters["w"]))

    def check(self, data: Data) -> None:
        super().check(data)
        require_repeats(data.rows)

    def likelihood(
        self, eta: FloatArray, parameters: Parameters, rows: Covariates, row_precision: FloatArray
    ) -> Likelihood:
        return Gaussian(eta[..., None], self._variances(parameters)[:, None, None], row_precision)

    def log_likelihood(
        self, data: Data, effects: GroupEffects, parameters: Parameters
    ) -> FloatArray:
        if (factor := data.condensed) is None:
            return super().log_likelihood(data, effects, parameters)
        variance, rss = self._variances(parameters), factor.rss(parameters["w"])
        misfit = factor.rows * (LOG_2PI + np.log(variance)) + rss / variance
        return (factor.log_row_precision - misfit) / 2

    def forecaster(self, data: Data, effects: GroupEffects, sample: Ensemble) -> Forecaster:
        return StratifiedForecaster(data, effects, sample, self._variances(sample.draws))


class ConjugateNoise(GaussianNoise):
    """A known `variance`, or else `noise_variance` ~ InvGamma(shape, scale). A point is its log."""

    def __init__(self, variance: float | None, shape: float, scale: float) -> None:
        self.variance, self.shape, self.scale = variance, shape, scale
        self.supports = {} if variance else {"noise_variance": "positive"}

    def noise_sd(self, parameters: Parameters) -> FloatArray:
        return np.sqrt([self.variance] if self.variance else parameters["noise_variance"])

    def log_prior(self, parameters: Parameters) -> FloatArray:
        if self.variance:
            return np.zeros(1)
        return stats.invgamma.logpdf(parameters["noise_variance"], self.shape, scale=self.scale)

    def draw_prior(self, count: int, drawn: Parameters, rng: Generator) -> dict[str, FloatArray]:
        return {name: self.scale / rng.gamma(self.shape, size=count) for name in self.supports}

    def at(self, points: FloatArray) -> tuple[dict[str, FloatArray], FloatArray]:
        logs = points.clip(-LOG_REACH, LOG_REACH)
        named = {name: np.exp(logs[:, 0]) for name in self.supports}
        return named, log_inverse_gamma(logs, self.shape, self.scale).sum(1)

    def log_marginal(self, rss: FloatArray, rows: int) -> FloatArray:
        """The log likelihood of weights with this RSS, an unknown variance integrated out."""
        if self.variance:
            return -(rows * (LOG_2PI + np.log(self.variance)) + rss / self.variance) / 2
        return (
            log_rising(self.shape, rows / 2)
            - self.shape * np.log1p(rss / (2 * self.scale))
            - rows / 2 * (LOG_2PI + np.log(self.scale + rss / 2))
        )

    def mode(self, rss: float, rows: int) -> float:
        """The most probable variance, given the weights."""
        return self.variance or (self.scale + rss / 2) / (self.shape + rows / 2 + 1)


class HalfNormalNoise(GaussianNoise, RowDensity):
    """`noise_sd` is half-normal with this scale. A point is its log."""

    log_concave, nanoseconds = True, 5

    def __init__(self, scale: float) -> None:
        super().__init__(HalfNormalScalar("noise_sd", scale))

    def noise_sd(self, parameters: Parameters) -> FloatArray:
        return parameters["noise_sd"]

    def at(self, points: FloatArray) -> tuple[dict[str, FloatArray], FloatArray]:
        named = {"noise_sd": np.exp(points[:, 0].clip(-LOG_REACH, LOG_REACH))}
        return named, self.log_prior(named) + points[:, 0]

    def given(
        self, parameters: Parameters, rows: Covariates, row_precision: FloatArray
    ) -> FloatArray:
        return row_precision / parameters["noise_sd"][:, None] ** 2

    def kernel(self, eta: FloatArray, y: FloatArray, precision: FloatArray) -> FloatArray:
        return (y - eta) ** 2 * (precision / -2)

    def constant(self, y: FloatArray, precision: FloatArray) -> FloatArray:
        return (np.log(precision) - LOG_2PI) / 2

    def derivatives(self, eta: FloatArray, y: FloatArray, precision: FloatArray) -> Pair:
        return precision * (y - eta), -precision
