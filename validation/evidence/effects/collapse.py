"""Ways to bridge only the outer coordinates, where the inner ones can be integrated out."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.evidence import diagnostics
from validation.evidence.budget import Budget
from validation.evidence.effects import gaussian, laplace, split
from validation.evidence.effects.independent import IndependentEffects
from validation.evidence.effects.outer import OuterDensity, StructureError
from validation.evidence.fitting import Fitted, training_set
from validation.evidence.flow.base import Training
from validation.evidence.integrand import Integrand, OverBudgetError
from validation.evidence.premises import Claim, Premise
from validation.evidence.result import Evidence, IntegratedOut, pooled_error
from validation.evidence.space import Space
from validation.evidence.way import BRIEF, Way

# The bridge raises an InputError if a marginal is NaN where it matters.
FAILURES = (StructureError, OverBudgetError, InputError, np.linalg.LinAlgError)
_FEWEST_POINTS, _POINTS_PER_DIMENSION = 250, 8000
_LONGEST = 3e9  # nanoseconds, where only the evaluations are limited


@dataclass
class Structure:
    """What the gradient shows of a density, which must be `limited`."""

    whole: Integrand
    draws: Array
    space: Space
    training: Training
    budget: Budget
    rng: np.random.Generator

    def exact(self, *, few_outer: bool) -> Iterator[Way]:
        """Of those that hold, and leave few coordinates or many, the one that leaves fewest."""
        for kind, inner in self._exact_splits:
            if ((~inner).sum() <= split.FEW) == few_outer and (way := self._way(kind, inner)):
                yield way
                return

    def nearly_gaussian(self) -> Way | None:
        largest = min(laplace.LARGEST, self.whole.allowed // 1000)
        if laplace.SMALLEST <= len(self._sds) <= largest:
            with suppress(*FAILURES), np.errstate(all="ignore"):
                draws, variables = self.training.source, self.space.variables
                inner = split.nearly_linear(self.whole, draws, variables, self.rng)
                return self._way(laplace.NearlyGaussian, inner)
        return None

    @cached_property
    def _sds(self) -> Array:
        assert self.training.gradient is not None
        return split.conditional_sds(self.training.gradient)

    @cached_property
    def _exact_splits(self) -> list[tuple[type[OuterDensity], np.ndarray]]:
        if 4 * split.cost(len(self._sds)) > self.whole.allowed:
            return []
        linear, unlinked = split.inner_sets(self.whole, self.training.points[[0, -1]], self._sds)
        linear &= linear.sum() <= gaussian.LARGEST
        found = [(gaussian.GaussianBlock, linear), (IndependentEffects, unlinked)]
        return sorted(found, key=lambda each: -each[1].sum())

    def _way(self, kind: type[OuterDensity], inner: np.ndarray) -> Way | None:
        """None unless the structure holds, and enough is integrated out to be worth its cost."""
        if max(len(inner) / 3, 2) <= inner.sum() < len(inner):
            with suppress(*FAILURES), np.errstate(all="ignore"):
                return self._over(kind(self.whole, inner, self.training.source, self.rng))
        return None

    def _over(self, marginal: OuterDensity) -> Way:
        theta, budget = self.draws[..., ~marginal.inner], self.budget
        # A fifth of the evaluations is spare, as some points cost more than most.
        evaluations, work = marginal.cost / 0.8, marginal.work + 2000
        if (allowed := int(self.whole.allowed / evaluations)) < _FEWEST_POINTS:
            raise OverBudgetError
        most = allowed if budget.target else _POINTS_PER_DIMENSION * theta.shape[2]
        # What a gradient costs, in values: by its time, unless the evaluations are what is scarce.
        slope = marginal.gradient_cost / marginal.cost
        if budget.work < math.inf:
            slope = min(slope, 1 + 2 * marginal.gradient_cost * self.whole.cost / work)
        elif not budget.target:
            most = min(most, max(int(_LONGEST / marginal.arithmetic), 4 * _FEWEST_POINTS))
        outer, steady = (
            Integrand(each, marginal.gradient, None, math.ceil(slope), partial=True)
            for each in (marginal.log_density, marginal.steady)
        )
        points = min(most, (BRIEF if budget.target else budget.work) / work)
        for_fitting = min(max(points, 4 * _FEWEST_POINTS) * max(theta.shape[2] / 5, 1), allowed)
        fitted = Fitted.to(training_set(steady, theta, int(for_fitting)), budget.target**2 * points)
        return Way(
            integrand=outer,
            steady=steady,
            draws=theta,
            labels=self.space.labels[~marginal.inner],
            fitted=fitted.scouted(outer, theta, min(allowed // 8, 4000), self.rng),
            work=work,
            evaluations=evaluations,
            points=(_FEWEST_POINTS, most),
            finished=partial(self._finished, marginal),
            noise=marginal.noise,
        )

    def _finished(self, marginal: OuterDensity, estimate: Evidence) -> Evidence:
        mcse, df = pooled_error([(estimate.mcse**2, estimate.error_df), (marginal.error**2, 30)])
        gone = IntegratedOut(marginal.how, tuple(np.flatnonzero(marginal.inner).tolist()))
        # The bridge never saw the inner draws, which may yet be of another model.
        foreign = Premise.tested(Claim.DRAWS, "", diagnostics.drift(self.training))
        return replace(estimate, mcse=mcse, error_df=df, integrated_out=gone).resting_on(foreign)
