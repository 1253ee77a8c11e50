"""Find the ways to an integral, the likeliest first, and take the one that does best."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import takewhile

import numpy as np

from validation.core.arrays import Array
from validation.evidence.budget import MIN_EVALUATIONS, Budget
from validation.evidence.effects.collapse import FAILURES, Structure
from validation.evidence.fitting import Fitted, training_set
from validation.evidence.integrand import Integrand
from validation.evidence.result import Evidence
from validation.evidence.space import Space
from validation.evidence.way import BRIEF, Way

_EXACT_FIT, _CLOSE_FIT, _FAIR_FIT, _FUNNEL = 1e-4, 0.003, 0.02, 0.5  # variances of the log weights
_FEW, _QUICKLY_FITTED = 12, 100  # dimensions
_EXPLORING = 2e9  # nanoseconds, of which a tenth or a fifth is spent
_FEWEST_POINTS, _AMPLE = 2000, 50_000
_USUAL_CUT = 5
_UNREACHED = 2e-5  # of the mass


def by_flow(
    whole: Integrand, draws: Array, space: Space, budget: Budget, rng: np.random.Generator
) -> Evidence:
    choice = _Choice(whole, draws, space, budget, rng)
    for way in takewhile(lambda way: way.integrand is not whole, choice.ranked()):
        # The effects' structure is tested at every point, and so can fail at the last.
        with suppress(*FAILURES), np.errstate(all="ignore"):
            return choice.taken(way)
    return choice.taken(choice.plain)


class _Choice:
    def __init__(
        self,
        whole: Integrand,
        draws: Array,
        space: Space,
        budget: Budget,
        rng: np.random.Generator,
    ) -> None:
        self._whole, self._draws, self._space = whole, draws, space
        self._budget, self._rng, self._start = budget, rng, whole.evaluations
        self._training = training_set(whole, draws, budget.usual)
        self._work = whole.cost + 1500 + 150 * draws.shape[2]  # for a point, with its flow
        # The error's square is at most about the loss over the points.
        self._good_enough = budget.target**2 * min(BRIEF / self._work, budget.usual) / 4
        # An eighth is kept back, in case the structure fails at the last point.
        spare = max(budget.most // 8, MIN_EVALUATIONS)
        self._limit = self._start + budget.with_effects - spare

    @cached_property
    def plain(self) -> Way:
        """A flow over all the coordinates."""
        fitted, budget = Fitted.to(self._training, self._good_enough), self._budget
        fitted = fitted.scouted(self._whole, self._draws, budget.usual // 6, self._rng)
        most = budget.usual * fitted.loss / _EXACT_FIT if not budget.target else math.inf
        most = int(np.clip(most, budget.usual, budget.for_a_loose_fit))
        points = (min(_FEWEST_POINTS, budget.usual), most)
        return Way(
            self._whole, self._whole, self._draws, self._space.labels, fitted, self._work, 1, points
        )

    def ranked(self) -> list[Way]:
        """By the error that their pilots promise, if there is a choice."""
        ways, target = list[Way](), self._budget.target
        for way, sure in self._ways(ways):
            if sure and not ways:
                return [way]
            with suppress(*FAILURES), np.errstate(all="ignore"):
                ways.append(way := way.piloted(self._left(way), self._rng))
                if target and way.points_for(target) * way.work < 2 * BRIEF:
                    return [way]
        return sorted(ways, key=lambda way: way.error_at(self._affordable(way)))

    def _ways(self, tried: list[Way]) -> Iterator[tuple[Way, bool]]:
        """Each, and whether it is sure to be the best. The caller adds to those ``tried``."""
        whole, d, close = self._whole, self._draws.shape[2], max(_CLOSE_FIT, self._good_enough)
        loss = Fitted.to(self._training, math.inf).loss  # of a normal
        if loss < close or not whole.has_gradient or self._training.gradient is None:
            yield self.plain, True
            return
        # A flow can fit a funnel closely at the draws, and yet lose its way down the neck.
        # Integrating it out takes more evaluations than a tight budget has.
        funnel = loss >= _FUNNEL and self._budget.with_effects >= _AMPLE
        if d <= _FEW and not funnel and self.plain.fitted.loss < close:
            yield self.plain, True
            return
        # Layers seldom take away more than this of a normal's loss in many dimensions.
        hope = math.sqrt(loss / _USUAL_CUT * self._work)
        limited, budget = whole.limited(self._limit), self._budget
        structure = Structure(limited, self._draws, self._space, self._training, budget, self._rng)
        for way in structure.exact(few_outer=True):
            yield way, d > _FEW or (funnel and way.draws.shape[2] <= d / 2)
        if d <= _FEW:
            loss = self.plain.fitted.loss
            yield self.plain, loss < close
        if loss > _FAIR_FIT and (sampled := structure.nearly_gaussian()):
            few_left = sampled.draws.shape[2] <= min(_FEW / 2, d / 4)
            yield sampled, few_left and (d > _QUICKLY_FITTED or sampled.merit < hope)
        if loss > _FAIR_FIT:
            yield from ((way, False) for way in structure.exact(few_outer=False))
        if d > _FEW and all(way.merit > hope for way in tried):
            yield self.plain, not tried

    def taken(self, way: Way) -> Evidence:
        """To the target if there is one, and otherwise with all that can be afforded."""
        target, rng, plain = self._budget.target, self._rng, way.integrand is self._whole
        if target:
            # Exploring mends the flow, and does nothing for the noise.
            loose = way.fitted.loss > max(4 * BRIEF / way.work * target**2, way.noise)
        else:
            loose = not plain or way.points[1] > self._budget.usual
        if explored := loose or way.fitted.out_of_reach > max(target / 3, _UNREACHED):
            way = self._explored(way)
        if not target or way.error_at(self._affordable(way)) > 1.5 * target:
            return way.bridged(self._affordable(way), rng)
        way, work = way.piloted(self._left(way), rng), self._budget.work
        while True:
            points = min(way.points_for(target), way.affordable(work, self._left(way)))
            estimate, work = way.bridged(points, rng), work - points * way.work
            if estimate.mcse > 3 * max(target, way.error_at(points)) and not explored:
                # A draw lies in a tail that the flow lacks, which more points would not mend.
                if self._left(way) < 4 * way.points[0] * way.evaluations:
                    return estimate
                way, explored, work = self._explored(way), True, self._budget.work / 2
            elif estimate.mcse <= target or way.affordable(work, self._left(way)) < 1.5 * points:
                return estimate
            else:
                way = way.after(estimate, points)

    def _explored(self, way: Way) -> Way:
        target, share = self._budget.target, 10 if way.integrand is self._whole else 5
        points = way.affordable(_EXPLORING / (2 if target else 1), self._left(way))
        return way.explored(points // share, target, self._rng)

    def _affordable(self, way: Way) -> int:
        return way.affordable(self._budget.work, self._left(way))

    def _left(self, way: Way) -> int:
        """Evaluations. Fitting a flow takes a part of those that its bridge would have."""
        whole, budget = self._whole, self._budget
        if way.integrand is not whole:
            return self._limit - whole.evaluations
        spent, wanted = whole.evaluations - self._start, way.points[1]
        return min(max(wanted - spent, wanted * 3 // 4), budget.with_effects - spent)
