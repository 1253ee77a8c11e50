"""A user's PyMC function as a model. If it is Gaussian given its scales, it has a reference."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import pymc as pm
from numpy.random import Generator

from analytic.arrays import FloatArray, Parameters
from analytic.base import NoReferenceError
from analytic.models.shrinkage import Shrinkage
from analytic.parts.slopes import ScaleMixture, WithScales
from pymc_models.priors.own import PriorFunction, declared
from validation.backends.pymc.density import ModelDensity
from validation.backends.pymc.forward import variable_evaluator
from validation.core.errors import InputError
from validation.core.user_code import users_code

NOT_GAUSSIAN = "the slopes are not Gaussian about zero given the prior's other variables"
_RAYS = 29
SLOPES = "slopes"
_REACH = 100.0  # further out, the likelihood no longer moves with an unconstrained scale


class NotGaussianError(NoReferenceError):
    """No reference can reach this prior, whatever the data, so calibration must stand in."""


@dataclass(frozen=True, kw_only=True)
class OwnFunction(Shrinkage):
    """The slopes are `scale` times what `prior` gives for `terms`. `source` identifies it."""

    source: str
    scale: float = 1.0
    terms: tuple[str, ...] = field(repr=False)
    prior: PriorFunction = field(repr=False, compare=False)

    def on_slopes(self, count: int) -> ScaleMixture:
        if count != len(self.terms):
            raise ValueError(f"this prior was set up for {len(self.terms)} slopes, not {count}")
        return _OwnScales(alone_of(self), self.scale)

    def rescaled(self, factor: float) -> Self:
        return replace(self, scale=self.scale * factor)


def alone_of(model: OwnFunction) -> "PriorAlone":
    return _alone(replace(model, scale=1.0))


@lru_cache(maxsize=16)
def _alone(model: OwnFunction) -> "PriorAlone":
    return PriorAlone(model.prior, model.terms)


class PriorAlone:
    """The function in a model of its own, with no data."""

    def __init__(self, prior: PriorFunction, terms: Sequence[str]) -> None:
        with users_code("the prior function"), pm.Model() as model:
            pm.Deterministic(SLOPES, declared(prior, terms))
        if model.observed_RVs:
            raise InputError("a prior may observe nothing")
        self.count, self.density = len(terms), ModelDensity(model)
        self.found = self.density.inspect()
        if self.slopes(self.density.initial_point[None]).shape[1] != self.count:
            raise InputError(f"a prior function must return a vector of its {self.count} slopes")
        self._slopes_of = variable_evaluator(model, SLOPES)

    def slopes(self, points: FloatArray) -> FloatArray:
        return self.density.evaluate(SLOPES, points)

    def forward(self, count: int, rng: Generator) -> dict[str, np.ndarray]:
        """Draws of its variables, and of the slopes."""
        values = self.density.prior_draws(count, rng)
        return values | {SLOPES: self._slopes_of(values)}

    @cached_property
    def gaussian(self) -> list[str]:
        """The variables that can be integrated out together, found by trying each in turn."""
        names: list[str] = []
        for parameter in reversed(self.density.parameters):
            if self._is_gaussian([*names, parameter.name]):
                names.append(parameter.name)
        return names

    def _is_gaussian(self, names: list[str]) -> bool:
        """Whether the slopes are affine in them, their terms quadratic, and they no parents."""
        others = [term for term in self.found.terms if term.name not in names]
        if not self.density.has_gradient or any(
            term.parents.intersection(names) for term in others
        ):
            return False
        rng, columns = np.random.default_rng(0), self.density.columns_of(names)
        base = self.density.initial_point + rng.normal(size=(6, self.density.dimension))
        step = np.zeros(base.shape)
        step[:, columns] = rng.normal(size=(6, len(columns))) * np.geomspace(0.1, 30, 6)[:, None]
        # A narrow spike shows only from inside, and a far component only from afar.
        rays = np.tile(base[0], (_RAYS, 1))
        rays[:, columns] *= np.geomspace(1e-8, 1e6, _RAYS)[:, None]
        own = np.isin(np.arange(self.density.dimension), columns)
        drawn = self._drawn[(np.abs(self._drawn) < np.where(own, np.inf, _REACH / 2)).all(1)]
        lows = np.vstack([base - step, np.where(own, 0, rays), drawn])
        highs = np.vstack([base + 2 * step, rays, np.where(own, np.roll(drawn, 1, axis=0), drawn)])
        gradient = self.density.part(names).gradient
        assert gradient is not None
        for function in (self.slopes, lambda at: gradient(at)[:, columns]):
            low, middle, high = (function(at) for at in (lows, (lows + highs) / 2, highs))
            size = np.abs([low, high]).max((0, 2))[:, None]
            if not (
                np.isfinite(size).all() and (abs(low + high - 2 * middle) <= 1e-9 * size).all()
            ):
                return False
        return True

    @cached_property
    def _drawn(self) -> FloatArray:
        return self.density.unconstrain(self.forward(200, np.random.default_rng(0)))

    def covariance_root(self, points: FloatArray) -> FloatArray:
        """Upper triangular U, with UᵀU the slopes' covariance given the points' other columns."""
        columns, gradient = (
            self.density.columns_of(self.gaussian),
            self.density.part(self.gaussian).gradient,
        )
        assert gradient is not None
        probes = np.repeat(points[:, None], len(columns) + 1, axis=1)
        probes[:, :, columns] = np.eye(len(columns) + 1, len(columns), -1)
        flat = probes.reshape(-1, points.shape[1])
        slopes, pull = (
            each.reshape(*probes.shape[:2], -1)
            for each in (self.slopes(flat), gradient(flat)[:, columns])
        )
        if len(columns) < self.count or slopes[:, 0].any() or pull[:, 0].any():
            raise NotGaussianError(NOT_GAUSSIAN)
        precision, loading = -pull[:, 1:], slopes[:, 1:]
        unit = np.sqrt(np.diagonal(precision, axis1=1, axis2=2))[..., None]
        between = 1 - np.eye(len(columns))
        if (
            len(columns) == self.count
            and not ((precision != 0) | (loading != 0))[:, between > 0].any()
        ):
            return loading / unit  # the usual case, of independent slopes
        values, vectors = np.linalg.eigh(np.nan_to_num(precision / unit / unit.mT))
        return np.linalg.qr(
            vectors.mT / np.sqrt(values.clip(1e-15))[..., None] @ (loading / unit), mode="r"
        )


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
        log_prior[(np.abs(points) > 5 * _REACH).any(1) & ~np.isfinite(log_prior)] = -np.inf
        scales = {
            name: density.evaluate(name, whole.clip(-_REACH, _REACH)) for name in self.supports
        }
        return scales, log_prior - sum(term.log_mass for term in self._terms)

    def landmarks(self, count: int, rng: Generator) -> FloatArray | None:
        points = self._alone.density.unconstrain(self._alone.forward(count, rng))[:, self._columns]
        # A draw that has rounded onto a bound stands at the end of the reach.
        return np.nan_to_num(points).clip(-_REACH, _REACH) if self._terms else None

    def precision_root(
        self, points: FloatArray, scales: Parameters, noise_sd: FloatArray
    ) -> FloatArray:
        root = self._scale * self._alone.covariance_root(self._whole(points).clip(-_REACH, _REACH))
        diagonal = np.arange(self.count)
        sizes = root[:, diagonal, diagonal]
        root[:, diagonal, diagonal] = np.copysign(np.abs(sizes).clip(1e-100, 1e100), sizes)
        return np.linalg.inv(root).mT

    def draw(self, noise_sd: FloatArray, rng: Generator) -> WithScales:
        drawn = self._alone.forward(len(noise_sd), rng)
        return {name: drawn[name] for name in self.supports}, self._scale * drawn[SLOPES]
