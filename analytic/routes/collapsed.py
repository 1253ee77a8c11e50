"""A posterior over the weights alone, as the routes for slopes of a fixed density see it."""

from abc import abstractmethod
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import stats

from analytic.arrays import FloatArray, Parameters, design_matrix
from analytic.ensemble import StructuredPosterior
from analytic.marginal import Marginal, Mixture, Tabulated
from analytic.parts.joint import Joint
from analytic.parts.noise import ConjugateNoise
from analytic.parts.slopes import FixedDensity
from analytic.parts.weights import WeightPrior
from analytic.predictive import Predictive

_FITTED_DRAWS = 200_000
_PREDICTIVE_DRAWS = 8000


class Collapsed:
    """log p(w, y), with the noise variance integrated out.

    `prior` is that of the slopes, and `intercept` the mean and sd of the intercept's, if any.
    """

    def __init__(
        self, joint: Joint, noise: ConjugateNoise, weights: WeightPrior, prior: FixedDensity
    ) -> None:
        self.joint, self.factor, self.noise, self.prior = joint, joint.factor, noise, prior
        self.first_slope, self.slopes = len(weights.root), prior.count
        self.intercept = (weights.mean[0], 1 / weights.root[0, 0]) if self.first_slope else None

    @classmethod
    def of(cls, joint: Joint) -> Self | None:
        """It needs conjugate noise, data that a factor holds, and weights that are independent."""
        noise, weights = joint.family, joint.weights
        if not (isinstance(noise, ConjugateNoise) and isinstance(weights, WeightPrior)):
            return None
        if not joint.data.condensed or weights.root[:, 1:].any():
            return None
        slopes = weights.slopes
        return cls(joint, noise, weights, slopes) if isinstance(slopes, FixedDensity) else None

    @cached_property
    def width(self) -> float:
        """The prior median of a slope's size."""
        return self.prior.each.prior_median

    @cached_property
    def landmarks(self) -> FloatArray | None:
        return self.prior.each.landmarks()

    @property
    def least_squares(self) -> FloatArray:
        return np.linalg.lstsq(self.factor.design, self.factor.response[:, 0])[0]

    def log_prior_of(self, column: int, values: FloatArray) -> FloatArray:
        if self.intercept and column == 0:
            return stats.norm.logpdf(values, *self.intercept)
        return self.prior.each.log_prior(values)

    def log_marginal(self, w: FloatArray) -> FloatArray:
        """For w along the last axis."""
        prior = sum(self.log_prior_of(j, w[..., j]) for j in range(self.factor.columns))
        likelihood = self.noise.log_marginal(self.factor.rss(w), self.factor.rows)
        return prior + likelihood + self.factor.log_row_precision / 2

    def noise_mode(self, w: FloatArray | None = None) -> float:
        """The most probable variance, given these weights or else those of least squares."""
        rss = (self.factor.leftover**2).sum() if w is None else self.factor.rss(w)
        return self.noise.mode(float(rss), self.factor.rows)

    def with_noise(self, w: FloatArray, rng: Generator) -> dict[str, FloatArray]:
        """Draws of the weights, completed by a draw of an unknown noise variance given each."""
        if self.noise.variance:
            return {"w": w}
        gammas = rng.gamma(self.noise.shape + self.factor.rows / 2, size=len(w))
        return {"w": w, "noise_variance": (self.noise.scale + self.factor.rss(w) / 2) / gammas}

    def prior_rows(self, slope_precision: FloatArray | float) -> FloatArray:
        """Rows to stack under the factor that stand for a Gaussian prior on the slopes."""
        size = self.factor.columns
        rows, slopes = np.zeros((size, size + 1)), range(self.first_slope, size)
        rows[slopes, slopes] = np.sqrt(slope_precision)
        if self.intercept:
            rows[0, [0, -1]] = np.array([1, self.intercept[0]]) / self.intercept[1]
        return rows


class CollapsedPosterior(StructuredPosterior):
    """Predictive means and variances are as exact as the posterior's; quantiles rest on draws."""

    def __init__(self, problem: Collapsed) -> None:
        super().__init__(problem.joint)
        self._problem = problem

    @property
    @abstractmethod
    def _noise_mean(self) -> float: ...

    def fitted(self, X: ArrayLike) -> Marginal:
        values = self.draw(_FITTED_DRAWS, 0)["w"] @ design_matrix(X, self.factor.columns).T
        return Tabulated.of_sample(values, effective_size=self._worth(_FITTED_DRAWS))

    @cached_property
    def _predictive_draws(self) -> Parameters:
        return self.draw(_PREDICTIVE_DRAWS, 0)

    def _predict(self, X: FloatArray, row_precision: FloatArray) -> Predictive:
        each = self.likelihood(self._predictive_draws, X, row_precision)
        noise, weight = self._noise_mean / row_precision, ((X @ self.covariance) * X).sum(1)
        normals = stats.norm(), each.mean[..., 0].T, np.sqrt(each.variance[..., 0]).T
        shares, size = (
            np.full(_PREDICTIVE_DRAWS, 1 / _PREDICTIVE_DRAWS),
            self._worth(_PREDICTIVE_DRAWS),
        )
        noisy = Mixture(X @ self.mean, noise + weight, *normals, shares, effective_size=size)
        return Predictive(noise, weight, noisy, noisy.log_density, self, X, row_precision)
