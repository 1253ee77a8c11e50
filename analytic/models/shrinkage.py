"""The base of the priors on slopes, each of which is also a regression with Gaussian noise."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from analytic.arrays import FloatArray
from analytic.base import Model, Posterior
from analytic.factor import Factor
from analytic.groups.effects import GroupEffects
from analytic.models.composed import ComposedModel
from analytic.parts.joint import Joint
from analytic.parts.noise import ConjugateNoise
from analytic.parts.slopes import FixedDensity, ScaleMixture, SlopePrior
from analytic.parts.weights import WeightPrior
from analytic.structure import Data

_NOISE = "give either noise_precision, or both noise_shape and noise_scale"


@dataclass(frozen=True, kw_only=True)
class Shrinkage(ComposedModel):
    """A prior on the slopes.

    With only its own arguments, it serves as the `slopes` of any `Regression`. With those below it
    is a whole model, y ~ N(Xw, σ²), whose ``posterior.reference.method`` names the route taken.

    Parameters
    ----------
    noise_precision
        1 / σ², if the noise is known.
    noise_shape, noise_scale
        Otherwise σ² ~ InvGamma(noise_shape, noise_scale).
    intercept_mean, intercept_precision
        The Gaussian prior of the intercept, if the design has one.
    """

    noise_precision: float | None = None
    noise_shape: float | None = None
    noise_scale: float | None = None
    intercept_mean: float = 0.0
    intercept_precision: float | None = None

    needs_rows = False
    fit = Model.fit

    def __post_init__(self) -> None:
        given = [v is not None for v in (self.noise_precision, self.noise_shape, self.noise_scale)]
        if given not in ([0, 0, 0], [1, 0, 0], [0, 1, 1]):
            raise ValueError(_NOISE)
        self._check(noise_precision="positive", noise_shape="positive", noise_scale="positive")
        self._check(intercept_mean="array", intercept_precision="positive")
        if np.ndim(self.intercept_mean):
            raise ValueError("intercept_mean must be one number")

    @abstractmethod
    def on_slopes(self, count: int) -> SlopePrior:
        """This prior, for so many slopes."""

    def for_terms(self, terms: Sequence[str]) -> Self:
        """For slopes that belong to these terms of a formula."""
        return self

    @abstractmethod
    def rescaled(self, factor: float) -> Self: ...

    @property
    def own_arguments(self) -> dict[str, Any]:
        """Those that describe the slopes, and neither the noise nor the intercept."""
        return {f.name: getattr(self, f.name) for f in fields(self)[len(fields(Shrinkage)) :]}

    def _noise(self) -> ConjugateNoise:
        if self.noise_precision:
            return ConjugateNoise(1 / self.noise_precision, np.nan, np.nan)
        if self.noise_shape and self.noise_scale:
            return ConjugateNoise(None, self.noise_shape, self.noise_scale)
        raise ValueError(f"{_NOISE}; or make it the slopes= of a model such as Mixed")

    def _joint(self, data: Data) -> Joint:
        data.rows.require_plain()
        name, noise, size = type(self).__name__, self._noise(), len(data.names)
        mean, root = np.zeros(size), np.zeros((int(data.has_intercept), size))
        if data.has_intercept:
            if self.intercept_precision is None:
                raise ValueError(
                    f"the design has an intercept, so {name} needs intercept_precision"
                )
            mean[0], root[0, 0] = self.intercept_mean, self.intercept_precision**0.5
        slopes = self.on_slopes(size - len(root))
        if isinstance(slopes, ScaleMixture) and not slopes.count:
            raise ValueError(f"{name} has unknown scales, so it needs some slopes")
        return Joint(data, noise, WeightPrior(data, noise, mean, root, slopes), GroupEffects())

    def _on_factor(self, factor: Factor) -> Joint:
        factor.require_one_response(type(self).__name__)
        return self._joint(Data.of_factor(factor))

    def for_data(self, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None) -> Self:
        self._noise()
        return Model.for_data(self, X, y, row_precision)

    def fit_factor(self, factor: Factor) -> Posterior:
        return self._solve(self._on_factor(factor))

    def draw_prior(self, factor: Factor, count: int, rng: Generator) -> dict[str, FloatArray]:
        """Draws of every parameter, for a design with this factor."""
        return self._on_factor(factor).draw_prior(count, rng)


@dataclass(frozen=True, kw_only=True)
class Independent(Shrinkage):
    """A prior under which the slopes are independent, each with the same known density."""

    @abstractmethod
    def log_prior(self, w: FloatArray) -> FloatArray:
        """The normalised log density of one slope, at each entry of w."""

    @abstractmethod
    def draw_slopes(self, size: int, rng: Generator) -> FloatArray: ...

    @property
    @abstractmethod
    def prior_median(self) -> float:
        """The prior median of a slope's absolute value."""

    @property
    @abstractmethod
    def prior_sd(self) -> float:
        """The prior sd of a slope; infinite if it has none."""

    def landmarks(self) -> FloatArray | None:
        """Draws of one slope, if its density may have more than the one peak at zero."""
        return None

    def on_slopes(self, count: int) -> SlopePrior:
        return FixedDensity(count, self)
