"""A regression whose slopes are independent under any one-dimensional prior."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from analytic.arrays import FloatArray, Parameters
from analytic.base import Model, Posterior, Support
from analytic.covariates import Covariates
from analytic.factor import Factor
from analytic.likelihood import Gaussian, Likelihood
from analytic.shrinkage.importance import ImportancePosterior
from analytic.shrinkage.joint import Joint, Noise
from analytic.shrinkage.orthogonal import OrthogonalPosterior, factorises
from analytic.structure import Data, Structure


@dataclass(frozen=True, kw_only=True)
class Shrinkage(Model[Posterior]):
    """The slopes' prior is independent of the noise, and an intercept has a Gaussian prior.

    The noise is known (`noise_precision`), or its variance is InvGamma(noise_shape, noise_scale).
    `fit` takes the best route that applies, and names it in ``posterior.reference.method``.
    """

    noise_precision: float | None = None
    noise_shape: float | None = None
    noise_scale: float | None = None
    intercept_mean: float = 0.0
    intercept_precision: float | None = None

    def __post_init__(self) -> None:
        names = ("noise_precision", "noise_shape", "noise_scale")
        if [getattr(self, name) is not None for name in names] not in ([1, 0, 0], [0, 1, 1]):
            raise ValueError("give either noise_precision, or both noise_shape and noise_scale")
        given: Any = {
            k: "positive" for k in (*names, "intercept_precision") if getattr(self, k) is not None
        }
        self._check(intercept_mean="array", **given)
        if np.ndim(self.intercept_mean):
            raise ValueError("intercept_mean must be one number")

    @abstractmethod
    def log_prior(self, w: FloatArray) -> FloatArray:
        """The normalised log density of one slope, at each entry of w."""

    @abstractmethod
    def _draw_slopes(self, size: int, rng: Generator) -> FloatArray: ...

    @property
    @abstractmethod
    def prior_median(self) -> float:
        """The prior median of a slope's absolute value."""

    @property
    @abstractmethod
    def prior_sd(self) -> float:
        """The prior sd of a slope; infinite if it has none."""

    def _joint(self, factor: Factor) -> Joint:
        name, intercept = type(self).__name__, None
        factor.require_one_response(name)
        if factor.has_intercept:
            if self.intercept_precision is None:
                raise ValueError(
                    f"the design has an intercept, so {name} needs intercept_precision"
                )
            intercept = self.intercept_mean, self.intercept_precision**-0.5
        if self.noise_precision is not None:
            noise = Noise(variance=1 / self.noise_precision)
        else:
            noise = Noise(None, self.noise_shape or np.nan, self.noise_scale or np.nan)
        return Joint(factor, self.log_prior, self.prior_median, noise, intercept)

    def given(
        self,
        X: ArrayLike,
        y: ArrayLike,
        row_precision: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> Structure:
        return _Independent(self, Data.of(X, y, row_precision, names))

    def fit_factor(self, factor: Factor) -> Posterior:
        joint = self._joint(factor)
        return OrthogonalPosterior(joint) if factorises(joint) else ImportancePosterior(joint)

    def _draw_prior(self, factor: Factor, rng: Generator) -> dict[str, FloatArray]:
        joint, w = self._joint(factor), self._draw_slopes(factor.columns, rng)
        if joint.intercept is not None:
            w[0] = rng.normal(*joint.intercept)
        if joint.noise.variance is not None:
            return {"w": w}
        return {
            "w": w,
            "noise_variance": np.asarray(joint.noise.scale / rng.gamma(joint.noise.shape)),
        }

    def _noise_covariance(self, parameters: Parameters) -> FloatArray:
        if self.noise_precision is None:
            return super()._noise_covariance(parameters)
        return np.array([[1 / self.noise_precision]])


class _Independent(Structure):
    def __init__(self, model: Shrinkage, data: Data) -> None:
        super().__init__(data)
        self._joint = model._joint(self.factor)

    @property
    def supports(self) -> dict[str, Support]:
        return self._joint.noise.supports

    def _likelihood(
        self, parameters: Parameters, rows: Covariates, row_precision: FloatArray
    ) -> Likelihood:
        noise = self._joint.noise.variances(parameters)[:, None, None]
        return Gaussian((parameters["w"] @ rows.X.T)[..., None], noise, row_precision)

    def log_joint(self, parameters: Parameters) -> FloatArray:
        return self._joint.log_density(parameters)
