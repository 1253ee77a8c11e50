"""The joint density of the weights and the data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import stats

from analytic.arrays import LOG_2PI, FloatArray, Parameters
from analytic.base import Support
from analytic.factor import Factor
from analytic.mixture import log_rising


@dataclass(frozen=True)
class Noise:
    """A known variance, or else an inverse gamma prior on it."""

    variance: float | None = None
    shape: float = np.nan
    scale: float = np.nan

    @property
    def supports(self) -> dict[str, Support]:
        """Of the weights, and of the variance if it is unknown."""
        return {"w": "real"} if self.variance else {"w": "real", "noise_variance": "positive"}

    def variances(self, parameters: Parameters) -> FloatArray:
        if self.variance is None:
            return parameters["noise_variance"]
        return np.full(len(parameters["w"]), self.variance)

    def log_likelihood(self, rss: FloatArray, rows: int) -> FloatArray:
        """With an unknown variance integrated out."""
        if self.variance is not None:
            return -(rows * (LOG_2PI + np.log(self.variance)) + rss / self.variance) / 2
        fit = self.shape * np.log1p(rss / (2 * self.scale))
        return (
            log_rising(self.shape, rows / 2)
            - fit
            - rows / 2 * (LOG_2PI + np.log(self.scale + rss / 2))
        )

    def mode(self, rss: float, rows: int) -> float:
        """The most probable variance, given the weights."""
        return self.variance or (self.scale + rss / 2) / (self.shape + rows / 2 + 1)


DrawSlopes = Callable[[FloatArray, Generator], tuple[dict[str, FloatArray], FloatArray]]
"""From some noise sds to any scales, and the slopes as (draws, slopes)."""


@dataclass(frozen=True, eq=False)
class Shared:
    """The data and all of the prior but the slopes'.

    `intercept` is the mean and sd of the intercept's Gaussian prior, if there is one.
    """

    factor: Factor
    noise: Noise
    intercept: tuple[float, float] | None

    @property
    def first_slope(self) -> int:
        return int(self.intercept is not None)

    @property
    def slopes(self) -> int:
        return self.factor.columns - self.first_slope

    def rss(self, w: FloatArray) -> FloatArray:
        residual = self.factor.response[:, 0] - w @ self.factor.design.T
        return np.einsum("...j,...j", residual, residual) + (self.factor.leftover**2).sum()

    def draw(self, count: int, draw_slopes: DrawSlopes, rng: Generator) -> dict[str, FloatArray]:
        """From the prior."""
        noise, drawn = self.noise, {"w": np.empty((count, 0))}
        if noise.variance is None:
            drawn["noise_variance"] = noise.scale / rng.gamma(noise.shape, size=count)
        scales, slopes = draw_slopes(np.sqrt(noise.variances(drawn)), rng)
        first = [rng.normal(*self.intercept, count)] if self.intercept else []
        return drawn | scales | {"w": np.column_stack([*first, slopes])}


@dataclass(frozen=True, eq=False)
class Joint(Shared):
    """`log_prior` is the density of one slope, and `width` its median absolute value.

    If it may have several peaks, `landmarks` are draws from it, which show where to look.
    """

    log_prior: Callable[[FloatArray], FloatArray]
    width: float
    landmarks: FloatArray | None = None

    def log_prior_of(self, column: int, values: FloatArray) -> FloatArray:
        if column < self.first_slope:
            return stats.norm.logpdf(values, *self.intercept)  # type: ignore[misc]
        return self.log_prior(values)

    def log_marginal(self, w: FloatArray) -> FloatArray:
        """log p(w, y), for w along the last axis."""
        prior = sum(self.log_prior_of(j, w[..., j]) for j in range(self.factor.columns))
        likelihood = self.noise.log_likelihood(self.rss(w), self.factor.rows)
        return prior + likelihood + self.factor.log_row_precision / 2

    def _noise_given(self, w: FloatArray) -> tuple[float, FloatArray]:
        return self.noise.shape + self.factor.rows / 2, self.noise.scale + self.rss(w) / 2

    def log_density(self, parameters: Parameters) -> FloatArray:
        """log p(w, σ², y)."""
        total = self.log_marginal(parameters["w"])
        if self.noise.variance is not None:
            return total
        shape, scale = self._noise_given(parameters["w"])
        return total + stats.invgamma.logpdf(parameters["noise_variance"], shape, scale=scale)

    def with_noise(self, w: FloatArray, rng: Generator) -> dict[str, FloatArray]:
        """Draws of the weights, completed by a draw of an unknown noise variance given each."""
        if self.noise.variance is not None:
            return {"w": w}
        shape, scale = self._noise_given(w)
        return {"w": w, "noise_variance": scale / rng.gamma(shape, size=len(w))}

    def prior_rows(self, slope_precision: FloatArray | float) -> FloatArray:
        """Rows to stack under the factor that stand for a Gaussian prior on the slopes."""
        size = self.factor.columns
        rows = np.zeros((size, size + 1))
        slopes = range(self.first_slope, size)
        rows[slopes, slopes] = np.sqrt(slope_precision)
        if self.intercept is not None:
            rows[0, [0, -1]] = np.array([1, self.intercept[0]]) / self.intercept[1]
        return rows
