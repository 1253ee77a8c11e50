"""What the non-conjugate posteriors share: their predictions rest on draws."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from analytic.arrays import FloatArray, Parameters, design_matrix
from analytic.base import Posterior, Support
from analytic.marginal import Marginal, Mixture, Tabulated
from analytic.predictive import Predictive
from analytic.shrinkage.joint import Joint

_FITTED_DRAWS = 200_000
_PREDICTIVE_DRAWS = 8000


class ShrinkagePosterior(Posterior):
    """Predictive means and variances are as exact as the posterior's; quantiles rest on draws."""

    def __init__(self, joint: Joint) -> None:
        self.factor, self._joint = joint.factor, joint

    @property
    @abstractmethod
    def _noise_mean(self) -> float: ...

    @property
    def supports(self) -> dict[str, Support]:
        return self._joint.noise.supports

    def log_density(self, parameters: Parameters) -> FloatArray:
        return self._joint.log_density(parameters) - self.log_evidence

    def regression(self, parameters: Parameters, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        noise = self._joint.noise.variances(parameters)
        return super().regression({**parameters, "noise_variance": noise}, X)

    def _size_with(self, draws: int) -> float:
        return 1 / (1 / draws + 1 / self.reference.effective_size)

    def fitted(self, X: ArrayLike) -> Marginal:
        values = self.draw(_FITTED_DRAWS, 0)["w"] @ design_matrix(X, self.factor.columns).T
        return Tabulated.of_sample(values, effective_size=self._size_with(_FITTED_DRAWS))

    @cached_property
    def _predictive_draws(self) -> Parameters:
        return self.draw(_PREDICTIVE_DRAWS, 0)

    def _predict(self, X: FloatArray, row_precision: FloatArray) -> Predictive:
        fitted, variance = self.regression(self._predictive_draws, X)
        noise, weight = self._noise_mean / row_precision, ((X @ self.covariance) * X).sum(1)
        noisy = Mixture(
            X @ self.mean,
            noise + weight,
            stats.norm(),
            fitted[..., 0].T,
            np.sqrt(variance[:, 0, 0] / row_precision[:, None]),
            np.full(_PREDICTIVE_DRAWS, 1 / _PREDICTIVE_DRAWS),
            effective_size=self._size_with(_PREDICTIVE_DRAWS),
        )
        return Predictive(noise, weight, noisy, noisy.log_density, self, X, row_precision)
