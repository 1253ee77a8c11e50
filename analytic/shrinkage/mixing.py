"""Slopes that are Gaussian given some unknown scales, so that only those need integrating."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import linalg, stats

from analytic.arrays import LOG_2PI, FloatArray, Parameters
from analytic.base import Axes, NoReferenceError, Support
from analytic.covariates import Covariates
from analytic.groups.gaussian import GaussianGivenScales, Scales
from analytic.groups.scales import LOG_REACH
from analytic.integration.integrable import Outer
from analytic.integration.peak import Peak
from analytic.integration.rule import Integrand, in_blocks
from analytic.mixture import log_inverse_gamma
from analytic.shrinkage.importance import MAX_COLUMNS
from analytic.shrinkage.joint import Shared
from analytic.shrinkage.summits import Summits, widened
from analytic.structure import Data

_GOAL = 2e-3  # for the error: there is a dimension for each slope
_LANDMARKS, _SEARCH_NANOSECONDS = 100, 2e8


class Mixing(ABC):
    """A prior on the scales of `slopes` slopes. Arrays have draws along their first axis."""

    gaussian: ClassVar[bool] = True
    """If not, `precision_root` only says how wide the slopes' prior is."""
    moments_below: ClassVar[dict[str, ArrayLike]] = {}
    supports: dict[str, Support]
    nanoseconds = 0
    """What `precision_root` takes for a point, if that is much."""

    def __init__(self, slopes: int) -> None:
        self.slopes = slopes

    @abstractmethod
    def start(self, slope_size: float, noise_sd: float) -> FloatArray:
        """A point at which the slopes are about this large."""

    @abstractmethod
    def at(self, points: FloatArray) -> tuple[dict[str, FloatArray], FloatArray]:
        """The named scales, and the log prior density of the points."""

    @abstractmethod
    def precision_root(
        self, points: FloatArray, scales: Parameters, noise_sd: FloatArray
    ) -> FloatArray:
        """Of the slopes: triangular, (draws, slopes, slopes)."""

    @abstractmethod
    def draw(
        self, noise_sd: FloatArray, rng: Generator
    ) -> tuple[dict[str, FloatArray], FloatArray]:
        """The scales and the slopes, for each noise sd."""

    def landmarks(self, count: int, rng: Generator) -> FloatArray | None:
        """Points drawn from the prior, if it may have several modes. They show where to look."""
        return None


class NamedScales(Mixing):
    """The slopes are independent given scales that all have names, and so a known joint density."""

    @abstractmethod
    def log_density(self, scales: Parameters) -> FloatArray: ...

    @abstractmethod
    def draw_scales(self, count: int, rng: Generator) -> dict[str, FloatArray]: ...

    @abstractmethod
    def slope_sd(self, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        """Shape (draws, slopes)."""

    def precision_root(
        self, points: FloatArray, scales: Parameters, noise_sd: FloatArray
    ) -> FloatArray:
        return np.eye(self.slopes) / self.slope_sd(scales, noise_sd)[:, None]

    def log_slopes(self, w: FloatArray, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        return stats.norm.logpdf(w, 0, self.slope_sd(scales, noise_sd)).sum(1)

    def draw(
        self, noise_sd: FloatArray, rng: Generator
    ) -> tuple[dict[str, FloatArray], FloatArray]:
        scales = self.draw_scales(len(noise_sd), rng)
        return scales, rng.normal(0, self.slope_sd(scales, noise_sd))


def bounded_exp(logs: FloatArray) -> FloatArray:
    """Beyond the bounds the likelihood no longer moves, and only the prior matters."""
    return np.exp(logs.clip(-LOG_REACH / 2, LOG_REACH / 2))


class ScaleMixture(GaussianGivenScales):
    """A point is that of the `Mixing`, and then log σ² if the noise is unknown.

    The rows of the factor stand in for the data, since they give the same sums of squares.
    """

    def __init__(self, shared: Shared, mixing: Mixing) -> None:
        factor, self._shared, self._mixing = shared.factor, shared, mixing
        X, y = factor.triangle[:, :-1], factor.triangle[:, -1]
        origin = np.zeros(factor.columns)
        origin[0] = shared.intercept[0] if shared.intercept else 0
        super().__init__(Data(Covariates(X), y, np.ones(len(y)), factor.names), origin)
        self.factor, self._df, self.has_density = (
            factor,
            factor.rows,
            isinstance(mixing, NamedScales),
        )

    @property
    def supports(self) -> dict[str, Support]:
        return self._shared.noise.supports | self._mixing.supports

    @property
    def axes(self) -> dict[str, Axes]:
        slopes = {"slope": list(self.factor.names[self._shared.first_slope :])}
        return {name: slopes for name in self._mixing.supports if name.startswith("local_")}

    @property
    def moments_below(self) -> dict[str, ArrayLike]:
        return self._mixing.moments_below

    def _group_roots(self, parameters: Parameters) -> list[FloatArray]:
        return []

    def _noise_variance(self, parameters: Parameters) -> FloatArray:
        return self._shared.noise.variances(parameters)

    @property
    def _named(self) -> NamedScales:
        if not isinstance(self._mixing, NamedScales):
            raise ValueError("this posterior has variables that it does not name, so no density")
        return self._mixing

    def log_prior(self, parameters: Parameters) -> FloatArray:
        shared, w, variance = self._shared, parameters["w"], self._noise_variance(parameters)
        total = self._named.log_density(parameters)
        total += self._named.log_slopes(w[:, shared.first_slope :], parameters, np.sqrt(variance))
        if shared.intercept:
            total += stats.norm.logpdf(w[:, 0], *shared.intercept)
        if shared.noise.variance is None:
            total += stats.invgamma.logpdf(variance, shared.noise.shape, scale=shared.noise.scale)
        return total

    def log_joint(self, parameters: Parameters) -> FloatArray:
        variance, factor = self._noise_variance(parameters), self.factor
        misfit = (
            factor.rows * (LOG_2PI + np.log(variance))
            + self._shared.rss(parameters["w"]) / variance
        )
        return self.log_prior(parameters) + (factor.log_row_precision - misfit) / 2

    def draw_prior(self, rng: Generator) -> dict[str, FloatArray]:
        return self._shared.draw(1, self._mixing.draw, rng)

    @cached_property
    def _start(self) -> FloatArray:
        factor, noise, first = self.factor, self._shared.noise, self._shared.first_slope
        about_mean = factor.triangle[first:, first:]
        sd = np.sqrt(noise.mode(float((about_mean[:, -1] ** 2).sum()) / 2, factor.rows))
        size = sd * np.sqrt(factor.rows) / (np.linalg.norm(about_mean[:, :-1]) or 1)
        return np.append(self._mixing.start(size, sd), [2 * np.log(sd)] * (noise.variance is None))

    def _starts(self) -> FloatArray:
        return self._start[None]

    def _scales(self, points: FloatArray) -> Scales:
        shared, noise, first = self._shared, self._shared.noise, self._shared.first_slope
        own = points[:, : len(self._start) - (noise.variance is None)]
        parameters, log_density = self._mixing.at(own)
        if noise.variance is None:
            log_variance = points[:, own.shape[1]].clip(-LOG_REACH, LOG_REACH)
            log_density += log_inverse_gamma(log_variance, noise.shape, noise.scale)
            parameters["noise_variance"] = np.exp(log_variance)
        sd = np.sqrt(noise.variances(parameters | {"w": points}))
        root = np.zeros((len(points), *[self.factor.columns] * 2))
        root[:, 0, 0] = 1 / shared.intercept[1] if shared.intercept else 0
        root[:, first:, first:] = self._mixing.precision_root(own, parameters, sd)
        root *= sd[:, None, None]
        log_density += np.log(np.abs(np.diagonal(root, axis1=1, axis2=2))).sum(1)
        return Scales(parameters, log_density, root, [], sd)

    def integrand(self) -> Integrand:
        if (columns := self.factor.columns) > MAX_COLUMNS:
            raise NoReferenceError(
                f"integration over the scales takes up to {MAX_COLUMNS} columns, not {columns}"
            )
        if not len(self._start):
            raise NoReferenceError("the prior is a plain Gaussian: KnownNoise is its exact model")
        plain = super().integrand()
        plain = replace(plain, goal=_GOAL, nanoseconds=plain.nanoseconds + self._mixing.nanoseconds)
        return replace(plain, peaks=self._modes(plain))

    def _modes(self, plain: Integrand) -> Sequence[Peak]:
        rng, first = np.random.default_rng(0), plain.highest
        if (drawn := self._mixing.landmarks(_LANDMARKS, rng)) is None:
            return plain.peaks
        scattered = np.tile(first.centre, (2 * len(drawn), 1))
        scattered[:, : drawn.shape[1]] = widened(drawn, rng)
        size, cost = len(first.centre), plain.nanoseconds
        crowd = int(np.clip(_SEARCH_NANOSECONDS / (20 * size * cost), 8, 64))
        found = Summits(in_blocks(plain.log_density, cost), scattered, np.ones(size), crowd)
        if not found.search(first).complete:
            raise NoReferenceError("the posterior of the scales has too many modes to integrate")
        return found.peaks


class Tilted(ScaleMixture):
    """For slopes that are not Gaussian given the scales.

    A point goes on with the weights, whitened by the posterior that a Gaussian prior would give.
    """

    def _weights(self, points: FloatArray) -> tuple[Scales, FloatArray]:
        scales, reduced = self._reduced(points)
        mean, root = self._elimination.weights(reduced)
        spread = (root @ points[:, len(self._start) :, None])[..., 0] * np.asarray(scales.noise_sd)[
            :, None
        ]
        return scales, self._origin + mean + spread

    def _log_tilted(self, points: FloatArray) -> FloatArray:
        (scales, w), mixing = self._weights(points), self._named
        given = w[:, self._shared.first_slope :], scales.parameters, np.asarray(scales.noise_sd)
        tilt = mixing.log_slopes(*given) - NamedScales.log_slopes(mixing, *given)
        return (
            self.log_marginal(points)
            + stats.norm.logpdf(points[:, len(self._start) :]).sum(1)
            + tilt
        )

    def integrand(self) -> Integrand:
        plain, size = super().integrand(), self.factor.columns
        centre, root, height = plain.highest
        peak = Peak(
            np.append(centre, np.zeros(size)), linalg.block_diag(root, np.eye(size)), height
        )
        return replace(
            plain, log_density=self._log_tilted, peaks=[peak], nanoseconds=2.5 * plain.nanoseconds
        )

    def outer(self, points: FloatArray, rng: Generator) -> Outer:
        return Outer(self.complete(points, rng))

    def complete(self, points: FloatArray, rng: Generator) -> dict[str, FloatArray]:
        scales, w = self._weights(points)
        return {"w": w, **scales.parameters}
