"""A user's PyMC function as a model. If it is Gaussian given its scales, it has a reference."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.random import Generator

from analytic.arrays import FloatArray, Parameters
from analytic.base import NoReferenceError
from analytic.models.shrinkage import Shrinkage
from analytic.parts.slopes import ScaleMixture, WithScales
from pymc_models.priors.own import PriorFunction
from validation.fit.audit.prior import require_sound
from validation.fit.prior_alone import REACH, SLOPES, PriorAlone


@dataclass(frozen=True, kw_only=True)
class OwnFunction(Shrinkage):
    """The slopes are `scale` times what `prior` gives for `terms`. `source` identifies it."""

    source: str
    scale: float = 1.0
    terms: tuple[str, ...] = field(default=(), repr=False)
    prior: PriorFunction = field(repr=False, compare=False)

    def for_terms(self, terms: Sequence[str]) -> Self:
        """It is another distribution for other terms, so it is audited for each."""
        if tuple(terms) == self.terms:
            return self
        if terms:
            _audit(replace(self, scale=1.0, terms=()), tuple(terms))
        return replace(self, terms=tuple(terms))

    def on_slopes(self, count: int) -> ScaleMixture:
        if count != len(self.terms):
            raise ValueError(f"this prior was set up for {len(self.terms)} slopes, not {count}")
        return _OwnScales(alone_of(self), self.scale)

    def rescaled(self, factor: float) -> Self:
        return replace(self, scale=self.scale * factor)


@lru_cache(maxsize=256)
def _audit(model: OwnFunction, terms: tuple[str, ...]) -> None:
    require_sound(model.prior, terms)


def alone_of(model: OwnFunction) -> PriorAlone:
    return _alone(replace(model, scale=1.0))


@lru_cache(maxsize=16)
def _alone(model: OwnFunction) -> PriorAlone:
    return PriorAlone(model.prior, model.terms)


class _OwnScales(ScaleMixture):
    """A point is the unconstrained value of each variable that is not Gaussian.

    Only the scalars among those are named, and so checked.
    """

    has_density = False

    def __init__(self, alone: PriorAlone, scale: float) -> None:
        super().__init__(alone.count)
        self._alone, self._scale = alone, scale
        outer = [p for p in alone.density.parameters if p.name not in alone.gaussian]
        self._columns = alone.density.columns_of([p.name for p in outer])
        self._terms = [term for term in alone.found.terms if term.name not in alone.gaussian]
        self.nanoseconds = (
            100 * len(alone.density.columns_of(alone.gaussian)) * alone.density.dimension
        )
        self.supports = {p.name: "real" for p in outer if not p.shape}

    def log_density(self, w: FloatArray, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        raise ValueError("this prior has variables that it does not name, so it has no density")

    def _whole(self, points: FloatArray) -> FloatArray:
        whole = np.zeros((len(points), self._alone.density.dimension))
        whole[:, self._columns] = points
        return whole

    def start(self, slope_size: float, noise_sd: float) -> FloatArray:
        start = self._alone.density.initial_point[self._columns]
        root = self._alone.covariance_root(self._whole(start[None]))[0]
        if np.linalg.matrix_rank(root / np.linalg.norm(root, axis=0).clip(1e-300)) < self.count:
            raise NoReferenceError("the slopes are tied by a constraint")
        return start

    def at(self, points: FloatArray) -> WithScales:
        density, whole = self._alone.density, self._whole(points)
        log_prior = np.zeros(len(points))
        if self._terms:
            log_prior = density.part([term.name for term in self._terms]).log_density(whole)
        # A scale that has left floating point has no density there, and PyMC may say NaN or +∞.
        log_prior[(np.abs(points) > 5 * REACH).any(1) & ~np.isfinite(log_prior)] = -np.inf
        scales = {name: density.evaluate(name, whole.clip(-REACH, REACH)) for name in self.supports}
        return scales, log_prior - sum(term.log_mass for term in self._terms)

    def landmarks(self, count: int, rng: Generator) -> FloatArray | None:
        points = self._alone.density.unconstrain(self._alone.forward(count, rng))[:, self._columns]
        # A draw that has rounded onto a bound stands at the end of the reach.
        return np.nan_to_num(points).clip(-REACH, REACH) if self._terms else None

    def precision_root(
        self, points: FloatArray, scales: Parameters, noise_sd: FloatArray
    ) -> FloatArray:
        root = self._scale * self._alone.covariance_root(self._whole(points).clip(-REACH, REACH))
        diagonal = np.arange(self.count)
        sizes = root[:, diagonal, diagonal]
        root[:, diagonal, diagonal] = np.copysign(np.abs(sizes).clip(1e-100, 1e100), sizes)
        return np.linalg.inv(root).mT

    def draw(self, noise_sd: FloatArray, rng: Generator) -> WithScales:
        drawn = self._alone.forward(len(noise_sd), rng)
        return {name: drawn[name] for name in self.supports}, self._scale * drawn[SLOPES]
