"""The distribution of some rows' responses, given draws of a model's parameters."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import LOG_2PI, FloatArray


class Likelihood(Protocol):
    """The distribution of each row's k responses, under each of several draws of the parameters.

    Rows are independent given a draw. y has shape (rows, k), or (rows,) if k is 1.
    """

    @property
    def discrete(self) -> bool:
        """Whether the responses are whole numbers, so that a density is a probability."""

    @property
    def predictor(self) -> FloatArray:
        """The linear predictor, shape (draws, rows, k)."""

    @property
    def mean(self) -> FloatArray:
        """Of each response: (draws, rows, k)."""

    @property
    def variance(self) -> FloatArray:
        """Of each response: (draws, rows, k)."""

    def log_density(self, y: FloatArray) -> FloatArray:
        """Of each row, with every constant: (draws, rows)."""

    def slope(self, y: FloatArray) -> FloatArray:
        """Its derivative in the predictor: (draws, rows, k)."""

    def curvature(self, y: FloatArray) -> FloatArray:
        """Its second derivative: (draws, rows, k, k)."""

    def cdf(self, y: FloatArray) -> FloatArray:
        """Of each response alone: (draws, rows, k)."""

    def typical(self, eta: FloatArray) -> FloatArray:
        """A continuous response that suits this predictor: the inverse of the link."""

    def draw(self, rng: Generator) -> FloatArray:
        """New responses: (draws, rows, k)."""


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Row i is N(predictor, noise_covariance / row_precision[i]), with a covariance per draw."""

    predictor: FloatArray
    noise_covariance: FloatArray
    row_precision: FloatArray
    discrete: ClassVar[bool] = False

    @property
    def mean(self) -> FloatArray:
        return self.predictor

    @property
    def variance(self) -> FloatArray:
        unit = np.diagonal(self.noise_covariance, axis1=1, axis2=2)[:, None]
        return unit / self.row_precision[:, None]

    def _residuals(self, y: FloatArray) -> FloatArray:
        return y.reshape(self.predictor.shape[1:]) - self.predictor

    def log_density(self, y: FloatArray) -> FloatArray:
        k, lower = self.predictor.shape[-1], np.linalg.cholesky(self.noise_covariance)
        whitened = self._residuals(y) @ np.linalg.inv(lower).mT
        log_scale = np.log(np.diagonal(lower, axis1=-2, axis2=-1)).sum(-1, keepdims=True)
        distance = self.row_precision * (whitened**2).sum(-1)
        return (k * (np.log(self.row_precision) - LOG_2PI) - distance) / 2 - log_scale

    def slope(self, y: FloatArray) -> FloatArray:
        unweighted = np.linalg.solve(self.noise_covariance, self._residuals(y).mT).mT
        return unweighted * self.row_precision[:, None]

    def curvature(self, y: FloatArray) -> FloatArray:
        return -np.linalg.inv(self.noise_covariance)[:, None] * self.row_precision[:, None, None]

    def cdf(self, y: FloatArray) -> FloatArray:
        return special.ndtr(self._residuals(y) / np.sqrt(self.variance))

    def typical(self, eta: FloatArray) -> FloatArray:
        return eta

    def draw(self, rng: Generator) -> FloatArray:
        root = np.linalg.cholesky(self.noise_covariance)
        noise = rng.standard_normal(self.predictor.shape) @ root.mT
        return self.predictor + noise / np.sqrt(self.row_precision)[:, None]
