"""Regressions whose slopes have a shrinkage prior."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from analytic.arrays import FloatArray, Parameters
from analytic.base import Model, NoReferenceError, Posterior, Support
from analytic.covariates import Covariates
from analytic.factor import Factor
from analytic.likelihood import Gaussian, Likelihood
from analytic.shrinkage.importance import ImportancePosterior
from analytic.shrinkage.joint import DrawSlopes, Joint, Noise, Shared
from analytic.shrinkage.mixing import Mixing, ScaleMixture, Tilted
from analytic.shrinkage.orthogonal import OrthogonalPosterior, factorises
from analytic.shrinkage.several_modes import ScalesPosterior
from analytic.structure import Data, Structure


@dataclass(frozen=True, kw_only=True)
class Shrinkage(Model[Posterior]):
    """A prior on the slopes. An intercept has a Gaussian prior of its own.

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
    def _mixing(self, shared: Shared) -> Mixing | None:
        """The prior on the slopes' scales, if they are unknown."""

    def _shared(self, factor: Factor) -> Shared:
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
        return Shared(factor, noise, intercept)

    def _mixture(self, factor: Factor) -> ScaleMixture | None:
        if (mixing := self._mixing(shared := self._shared(factor))) is None:
            return None
        if not shared.slopes:
            raise ValueError(f"{type(self).__name__} has unknown scales, so it needs some slopes")
        return (ScaleMixture if mixing.gaussian else Tilted)(shared, mixing)

    def _structure(self, data: Data, factor: Factor) -> Structure:
        structure = self._mixture(factor)
        assert structure is not None
        return structure

    def given(
        self,
        X: ArrayLike,
        y: ArrayLike,
        row_precision: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> Structure:
        return self._structure(
            Data.of(X, y, row_precision, names), Factor.of(X, y, row_precision, names=names)
        )

    def fit_factor(self, factor: Factor) -> Posterior:
        structure = self._mixture(factor)
        assert structure is not None
        return ScalesPosterior(structure)

    def _slope_drawer(self, shared: Shared) -> DrawSlopes:
        mixing = self._mixing(shared)
        assert mixing is not None
        return mixing.draw

    def draw_prior(self, factor: Factor, count: int, rng: Generator) -> dict[str, FloatArray]:
        """Draws of every parameter, for a design with this factor."""
        shared = self._shared(factor)
        return shared.draw(count, self._slope_drawer(shared), rng)

    def _draw_prior(self, factor: Factor, rng: Generator) -> dict[str, FloatArray]:
        return {name: np.asarray(v[0]) for name, v in self.draw_prior(factor, 1, rng).items()}

    def _noise_covariance(self, parameters: Parameters) -> FloatArray:
        if self.noise_precision is None:
            return super()._noise_covariance(parameters)
        return np.array([[1 / self.noise_precision]])


@dataclass(frozen=True, kw_only=True)
class Independent(Shrinkage):
    """Each slope has the same known density, unless `_mixing` makes its scale unknown."""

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

    def _mixing(self, shared: Shared) -> Mixing | None:
        return None

    def _joint(self, factor: Factor) -> Joint:
        shared = self._shared(factor)
        return Joint(
            factor,
            shared.noise,
            shared.intercept,
            self.log_prior,
            self.prior_median,
            self._landmarks(),
        )

    def _landmarks(self) -> FloatArray | None:
        """Draws of one slope, if its density may have more than the one peak at zero."""
        return None

    def _structure(self, data: Data, factor: Factor) -> Structure:
        return self._mixture(factor) or _Independent(self, data)

    def _fit_joint(self, joint: Joint) -> Posterior:
        if factorises(joint):
            with suppress(NoReferenceError):
                return OrthogonalPosterior(joint)
        return ImportancePosterior(joint)

    def fit_factor(self, factor: Factor) -> Posterior:
        mixture = self._mixture(factor)
        return ScalesPosterior(mixture) if mixture else self._fit_joint(self._joint(factor))

    def _slope_drawer(self, shared: Shared) -> DrawSlopes:
        def draw(noise_sd: FloatArray, rng: Generator) -> tuple[dict[str, FloatArray], FloatArray]:
            return {}, self._draw_slopes(len(noise_sd) * shared.slopes, rng).reshape(
                len(noise_sd), -1
            )

        mixing = self._mixing(shared)
        return mixing.draw if mixing else draw


class _Independent(Structure):
    def __init__(self, model: Independent, data: Data) -> None:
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
