"""Quasi-Monte Carlo for a posterior with several modes: a proposal for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from analytic.arrays import FloatArray
from analytic.routes.integration.peak import Peak
from analytic.routes.integration.rule import ReferenceIntegrand, Rule, integrate

_NODES = 8192
_EVEN = 0.25  # of the nodes are shared equally, so that a light mode is seen too


def _log_claims(peaks: Sequence[Peak], points: FloatArray) -> FloatArray:
    """Each mode's claim: its share of the density at each point, by Laplace's approximations."""
    squares = [(np.linalg.solve(p.root, (points - p.centre).T) ** 2).sum(0) for p in peaks]
    return special.log_softmax([p.height - s / 2 for p, s in zip(peaks, squares, strict=True)], 0)


@dataclass(frozen=True, eq=False)
class _Together:
    """A `Proposal` whose first uniform also chooses the mode, with the probabilities `shares`.

    A node stands for its mode's claim on the density. The claims add up to 1 everywhere, so the
    estimate is unbiased whatever the modes' shapes.
    """

    peaks: Sequence[Peak]
    pilots: Sequence[Rule]
    shares: FloatArray

    @property
    def uniforms(self) -> int:
        return len(self.peaks[0].centre)

    def transport(self, uniform: FloatArray) -> tuple[FloatArray, FloatArray]:
        edges = np.r_[0, self.shares.cumsum()[:-1]]
        chosen = np.searchsorted(edges, uniform[:, 0], "right") - 1
        uniform, log_density = uniform.copy(), np.empty(len(uniform))
        within = (uniform[:, 0] - edges[chosen]) / self.shares[chosen]
        uniform[:, 0] = within.clip(1e-12, 1 - 1e-12)
        points = np.empty(uniform.shape)
        for k, pilot in enumerate(self.pilots):
            own = chosen == k
            folded, log_proposal = pilot.proposal.transport(uniform[own])
            points[own], log_share = pilot.integrand.fold.unfolded(folded)
            log_density[own] = log_proposal - log_share
        claims = _log_claims(self.peaks, points)[chosen, np.arange(len(points))]
        return points, log_density + np.log(self.shares[chosen]) - claims


def integrate_modes(integrand: ReferenceIntegrand) -> Rule:
    """For an integrand whose peaks are distinct modes. Each has its own `Fold`."""

    def claimed(k: int) -> ReferenceIntegrand:
        def log_density(points: FloatArray) -> FloatArray:
            return integrand.log_density(points) + _log_claims(integrand.peaks, points)[k]

        return replace(integrand, log_density=log_density, peaks=[integrand.peaks[k]], goals=())

    pilots = [integrate(claimed(k)) for k in range(len(integrand.peaks))]
    masses = special.softmax([pilot.log_integral for pilot in pilots])
    shares = (1 - _EVEN) * masses + _EVEN / len(pilots)
    proposal = _Together(integrand.peaks, pilots, shares)
    return Rule.of(replace(integrand, sds=()), proposal, 0, _NODES).at_goals()
