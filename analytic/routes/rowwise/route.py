"""Quasi-Monte Carlo about the modes of an `OuterLikelihood`."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import linalg

from analytic.arrays import FloatArray
from analytic.base import NoReferenceError
from analytic.parts.weights import WeightPrior
from analytic.routes.integration.peak import Peak
from analytic.routes.integration.posterior import Integrable, Outer
from analytic.routes.integration.rule import ReferenceIntegrand, require_affordable
from analytic.routes.rowwise.lattices import choose_lattices
from analytic.routes.rowwise.outer import OuterLikelihood
from analytic.routes.rowwise.search import Search
from analytic.routes.rowwise.working import Normal

_UNGROUPED = ((3e-4, 3e8), (9.7e-4, 6e9))
_GROUPED = ((9.7e-4, 1.5e9), (2.9e-3, 1.8e10))


class OverWeights(Integrable):
    """For a Gaussian prior on the weights. A point is that of the `likelihood`."""

    def __init__(self, likelihood: OuterLikelihood, prior: WeightPrior) -> None:
        self.joint, self._likelihood, self._prior = likelihood.joint, likelihood, prior

    def _placed(self, points: FloatArray) -> tuple[FloatArray, dict[str, FloatArray], FloatArray]:
        """The likelihood's points, the prior's own scales, and the weights' log prior."""
        stop = self._likelihood.size
        return points, {}, self._prior.log_gaussian(points[:, stop - len(self._prior.mean) : stop])

    @np.errstate(over="ignore")  # far out, a density rounds to zero
    def _log_density(self, points: FloatArray) -> FloatArray:
        points, _, log_prior = self._placed(points)
        return self._likelihood.log_density(points) + log_prior

    @np.errstate(over="raise", invalid="raise")
    def integrand(self) -> ReferenceIntegrand:
        peaks = Search(self._likelihood, Normal(self._prior.mean, self._prior.root)).peaks()
        choose_lattices(self._likelihood, peaks)
        return self._about(peaks, 0, 0)

    def _about(self, peaks: Sequence[Peak], scores: int, nanoseconds: float) -> ReferenceIntegrand:
        """The `peaks` leave out the crossed scores, and so many further `scores` before those."""
        likelihood, scores = self._likelihood, scores + self._likelihood.scores
        if likelihood.scores and peaks[1:]:
            raise NoReferenceError("with crossed effects, the posterior may have only one mode")
        whole = [
            Peak(np.pad(centre, (0, scores)), linalg.block_diag(root, np.eye(scores)), height)
            for centre, root, height in peaks
        ]
        cost = likelihood.nanoseconds() + nanoseconds + 250 * len(whole[0].centre)
        require_affordable(cost, 0)
        return ReferenceIntegrand(
            self._log_density,
            whole,
            cost,
            likelihood.reach_zero,
            goals=_GROUPED if likelihood.scales.size else _UNGROUPED,
            separate=True,
            scores=scores,
        )

    def outer(self, points: FloatArray, rng: Generator) -> Outer:
        points, scales, _ = self._placed(points)
        return Outer(self._likelihood.parameters(points)[0] | scales)

    def complete(self, points: FloatArray, rng: Generator) -> dict[str, FloatArray]:
        points, scales, _ = self._placed(points)
        effects = self._likelihood.effects(points, rng) if self._likelihood.scales.size else {}
        return self._likelihood.parameters(points)[0] | scales | effects
