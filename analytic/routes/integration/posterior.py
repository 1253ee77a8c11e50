"""The posterior that a `Rule` gives, and what a route must offer to get one."""

import copy
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from analytic.arrays import FloatArray, Parameters, Seed, read_only, stratified_normal
from analytic.base import Reference
from analytic.ensemble import ENSEMBLE_SIZE, EnsemblePosterior
from analytic.marginal import Marginal, Tabulated
from analytic.parts.joint import Joint
from analytic.routes.integration.modes import integrate_modes
from analytic.routes.integration.rule import ReferenceIntegrand, Rule, blocks, integrate
from analytic.structure import Ensemble

_ENSEMBLE_NANOSECONDS = 5e8
_SUMMARISED_NODES = 2**15
_SHARPER = 8


class Outer(NamedTuple):
    """All but the groups' effects, at some nodes.

    Given a node, w is Gaussian about ``parameters["w"]``, with covariance ``root @ root.T``. If the
    node holds w itself, `root` is None.
    """

    parameters: dict[str, FloatArray]
    root: FloatArray | None = None


class Integrable(ABC):
    """A `joint` density as an integral over a few dimensions, given which the rest is easy."""

    joint: Joint
    is_conditionally_gaussian = False
    """Whether draws with like scales can be summarised by one Gaussian."""

    @abstractmethod
    def integrand(self) -> ReferenceIntegrand: ...

    @abstractmethod
    def complete(self, points: FloatArray, rng: Generator) -> dict[str, FloatArray]:
        """A draw of every parameter, given each of the integrand's points."""

    def outer(self, points: FloatArray, rng: Generator) -> Outer:
        return Outer(self.complete(points, rng))


class _Stratified(Generator):
    """Its normals fill their distribution evenly along the first axis: a Latin hypercube."""

    def standard_normal(self, size: tuple[int, ...]) -> FloatArray:  # type: ignore[override]
        return stratified_normal(size, self)


class IntegratedPosterior(EnsemblePosterior):
    """Marginals come from the weighted nodes. The groups' effects are found only among draws."""

    def __init__(self, integrable: Integrable) -> None:
        super().__init__(integrable.joint)
        self._integrable, integrand = integrable, integrable.integrand()
        several = integrand.separate and integrand.peaks[1:]
        self._rule = integrate_modes(integrand) if several else integrate(integrand)
        self._reference, self._effort = self._rule.reference, 1

    @property
    def reference(self) -> Reference:
        return self._reference

    def sharpened(self) -> Self:
        sharp = copy.copy(self)
        for cached in ("_ensemble", "_forecaster", "_summary", "centre"):
            vars(sharp).pop(cached, None)
        sharp._rule, sharp._effort = self._rule.sharpened(), _SHARPER
        sharp._reference = sharp._rule.reference
        return sharp

    @property
    def _summarised(self) -> Rule:
        return self._rule.first(self._effort * _SUMMARISED_NODES)

    def _blocks(self, points: FloatArray) -> list[FloatArray]:
        return blocks(points, self._rule.integrand.nanoseconds / 2)

    def _completed(self, points: FloatArray, rng: Generator) -> dict[str, FloatArray]:
        parts = [self._integrable.complete(block, rng) for block in self._blocks(points)]
        return {name: np.concatenate([part[name] for part in parts]) for name in self.supports}

    def draw(self, size: int, seed: Seed = None) -> dict[str, FloatArray]:
        """Resampled, so no more than `reference.effective_size` of them are worth having."""
        rng, rule = np.random.default_rng(seed), self._rule
        return self._completed(rule.points[rng.choice(len(rule.points), size, p=rule.weights)], rng)

    @cached_property
    def _ensemble(self) -> Parameters:
        affordable = _ENSEMBLE_NANOSECONDS / self._rule.integrand.nanoseconds
        count = self._effort * int(np.clip(affordable, self._fewest_draws, ENSEMBLE_SIZE))
        return self._completed(self._rule.spread_evenly(count), _Stratified(np.random.PCG64(0)))

    @property
    def _fewest_draws(self) -> int:
        """With so many rows that the rule is this small, the noise hides the draws' error."""
        return min(ENSEMBLE_SIZE // 4, len(self._rule.weights) // 2)

    @property
    def _sample(self) -> Ensemble:
        scales = [name for name, support in self.supports.items() if support == "positive"]
        summarised = self._effort == 1 and self._integrable.is_conditionally_gaussian
        return super()._sample._replace(scales=scales if summarised else None, nodes=self._nodes)

    def _nodes(self) -> tuple[Parameters, FloatArray]:
        rule, rng = self._summarised, np.random.default_rng(0)
        return self._integrable.outer(rule.points, rng).parameters, rule.weights

    @cached_property
    def _summary(self) -> tuple[dict[str, Marginal], FloatArray]:
        """The marginals, and the weights' covariance."""
        rng, kept = _Stratified(np.random.PCG64(0)), self._summarised.weights > 1e-15
        points, weights = self._summarised.points[kept], self._summarised.weights[kept]
        parts, sds, within, done = [], [], np.zeros((self.factor.columns,) * 2), 0
        for block in self._blocks(points):
            parameters, root = self._integrable.outer(block, rng)
            parts.append(parameters)
            if root is not None:
                sds.append(np.linalg.norm(root, axis=2))
                within += np.tensordot(weights[done : done + len(block)], root @ root.mT, 1)
            done += len(block)
        values = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        tables = {name: Tabulated.of_sample(each, weights) for name, each in values.items()}
        if sds:
            tables["w"] = Tabulated.of_normals(values["w"], np.concatenate(sds), weights)
        centred = values["w"] - tables["w"].mean
        marginals = {name: self._qualified(name, table) for name, table in tables.items()}
        return marginals, read_only(within + (centred.T * weights) @ centred)

    def _qualified(self, name: str, table: Tabulated) -> Marginal:
        order = np.asarray(self._integrable.joint.moments_below.get(name, np.inf))
        return replace(
            table,
            mean=read_only(np.where(order > 1, table.mean, np.inf)),
            variance=np.where(order > 2, table.variance, np.inf),
            effective_size=self._summarised.size,
        )

    def marginals(self) -> dict[str, Marginal]:
        found = self._summary[0]
        return {name: found[name] for name in {**self.supports, **found} if name in found}

    @property
    def mean(self) -> FloatArray:
        return self._summary[0]["w"].mean

    @property
    def covariance(self) -> FloatArray:
        return self._summary[1]
