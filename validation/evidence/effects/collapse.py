"""Ways to bridge only the outer coordinates, where the inner ones can be integrated out."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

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
from validation.evidence.way import Way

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
        if (
            not laplace.SMALLEST
            <= len(self._sds)
            <= min(laplace.LARGEST, self.whole.allowed // 1000)
        ):
            return None
        with suppress(*FAILURES), np.errstate(all="ignore"):
            inner = split.nearly_linear(
                self.whole, self.training.source, self.space.variables, self.rng
            )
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
        theta, columns = self.draws[..., ~marginal.inner], np.flatnonzero(marginal.inner)
        # A fifth of the evaluations is spare, as some points cost more than most.
        evaluations, work = marginal.cost / 0.8, marginal.work + 2000
        if self.whole.allowed / evaluations < _FEWEST_POINTS:
            raise OverBudgetError
        most = _POINTS_PER_DIMENSION * theta.shape[2]
        if self.budget.work == np.inf and not self.budget.target:
            most = min(most, max(int(_LONGEST / marginal.arithmetic), 4 * _FEWEST_POINTS))
        elif self.budget.target:
            most = self.whole.allowed
        # In values: by its time, unless the evaluations are what is scarce.
        slope = marginal.gradient_cost / marginal.cost
        if self.budget.work < np.inf:
            slope = min(slope, 1 + 2 * marginal.gradient_cost * self.whole.cost / work)
        slope = math.ceil(slope)
        outer, steady = (
            Integrand(each, marginal.gradient, None, slope, partial=True)
            for each in (marginal.log_density, marginal.steady)
        )
        points = min(self.budget.work / work, self.whole.allowed / evaluations, most)
        if self.budget.target:
            points = min(points, 3e8 / work)
        training = training_set(steady, theta, int(max(points, 4 * _FEWEST_POINTS)))
        fitted = Fitted.to(training, self.budget.target**2 * points)
        spare = int(min(self.whole.allowed / evaluations / 8, 4000))
        fitted = fitted.scouted(steady, theta, spare, self.rng)
        # The bridge never sees the inner draws, which may yet be of another model.
        foreign = Premise.tested(Claim.DRAWS, "", diagnostics.drift(self.training))
        gone = IntegratedOut(marginal.how, tuple(columns.tolist()))

        def finished(estimate: Evidence) -> Evidence:
            mcse, df = pooled_error(
                [(estimate.mcse**2, estimate.error_df), (marginal.error**2, 30)]
            )
            return replace(estimate, mcse=mcse, error_df=df, integrated_out=gone).resting_on(
                foreign
            )

        labels, counts = self.space.labels[~marginal.inner], (_FEWEST_POINTS, most)
        return Way(
            outer,
            steady,
            theta,
            labels,
            fitted,
            work,
            evaluations,
            counts,
            finished,
            marginal.noise,
        )
