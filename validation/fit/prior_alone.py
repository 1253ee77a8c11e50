"""A user's prior function in a model of its own, and which of its variables are Gaussian."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pymc as pm
from numpy.random import Generator

from analytic.arrays import FloatArray
from analytic.base import NoReferenceError
from pymc_models.priors.own import PriorFunction, declared
from validation.backends.pymc.density import ModelDensity
from validation.backends.pymc.forward import variable_evaluator
from validation.core.errors import InputError
from validation.core.user_code import users_code

NOT_GAUSSIAN = "the slopes are not Gaussian about zero given the prior's other variables"
_RAYS = 29
SLOPES = "slopes"
REACH = 100.0  # further out, the likelihood no longer moves with an unconstrained scale


class NotGaussianError(NoReferenceError):
    """No reference can reach this prior, whatever the data, so calibration must stand in."""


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
        drawn = self._drawn[(np.abs(self._drawn) < np.where(own, np.inf, REACH / 2)).all(1)]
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
