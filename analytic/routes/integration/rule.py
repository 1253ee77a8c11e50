"""Importance sampling by randomised quasi-Monte Carlo (Owen 2013, chapter 17).

Scrambled Sobol points go through a proposal, and are weighted by the integrand over the proposal's
density. They come as independent replicates, whose spread gives the error. Budgets are in
nanoseconds of estimated work, never of measured time, so that results repeat.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import linalg, special

from analytic.arrays import FloatArray
from analytic.base import NoReferenceError, Reference
from analytic.pareto import pareto_k, pareto_limit
from analytic.routes.integration.fold import Fold
from analytic.routes.integration.peak import LogDensity, Peak
from analytic.routes.integration.proposal import REPLICATES, Proposal, SmoothMap, sobol

_GOALS = ((3e-4, 6e8), (9e-4, 1e10))
# The efficiencies at which a proposal needs no fitting, and no more of it.
_NEARLY_GAUSSIAN, _CLOSE = 0.97, 0.89
_PILOTS, _PILOT_NANOSECONDS, _PARENTS = 4, 1e8, 6
_DEAR_PILOT = 5e8  # nanoseconds, past which a fair fit will do
_TRIAL_NANOSECONDS, _LARGE_WEIGHT = 5e8, 30  # the second over the mean weight
_SHARP_SIZE, _SHARP_NANOSECONDS = 100_000, 1e10
_MOST_NANOSECONDS = 6e11
_MOST_VALUES = 2**23  # nodes × dimension, which bounds the memory
_LEAST_NODES, _USUAL_NODES = 1024, 4096
_FIRST_NODES = ((_USUAL_NODES, 6e8), (_LEAST_NODES, 5e9), (_LEAST_NODES // 2, np.inf))
_LEAST_SIZE, _LEAST_EFFICIENCY, _WORST_ERROR = 200, 0.005, 0.05
# The spread of a few replicates is itself uncertain, and callers treat the error as a normal's sd.
_CAUTION = special.stdtrit(REPLICATES - 1, 5e-5) / special.ndtri(5e-5)
_BLOCK_NANOSECONDS = 5e6  # of work in one call, whose arrays then stay in the cache
_BLOCK_NODES = 2**14


@dataclass(frozen=True, eq=False)
class ReferenceIntegrand:
    """A log joint density, with every constant, on the whole of a few dimensions.

    Attributes
    ----------
    peaks
        The modes that were found. If `separate`, they are distinct and each gets a proposal.
    nanoseconds
        The rough cost of one point.
    sds
        The columns that hold logs of sds that may be near zero, for a `Fold`.
    goals
        A rule grows until its error is within each, or it has spent the nanoseconds beside it.
    scores
        How many of the last columns are already close to independent standard normals.
    """

    log_density: LogDensity
    peaks: Sequence[Peak]
    nanoseconds: float
    sds: Sequence[int] = ()
    goals: Sequence[tuple[float, float]] = _GOALS
    separate: bool = False
    scores: int = 0

    @cached_property
    def highest(self) -> Peak:
        return max(self.peaks, key=lambda peak: peak.log_mass)

    @property
    def seed(self) -> int:
        """Fixed by the problem, so that results repeat and other problems err independently."""
        return zlib.crc32(f"{self.highest.height:.2f}".encode())

    @cached_property
    def fold(self) -> Fold:
        return Fold.about(self.highest, list(self.sds))


def blocks(points: FloatArray, nanoseconds: float) -> list[FloatArray]:
    size = int(np.clip(_BLOCK_NANOSECONDS / nanoseconds, 4, 4096))
    return np.split(points, range(size, len(points), size))


def in_blocks(log_density: LogDensity, nanoseconds: float) -> LogDensity:
    return partial(_blockwise, log_density, nanoseconds)


def _blockwise(log_density: LogDensity, nanoseconds: float, points: FloatArray) -> FloatArray:
    return np.concatenate([*map(log_density, blocks(points, nanoseconds))])


def require_affordable(nanoseconds: float, dimension: int) -> None:
    if nanoseconds * (3 * _LEAST_NODES + 10 * dimension**2) > _MOST_NANOSECONDS:
        raise NoReferenceError("integrating this many effects and rows would take over ten minutes")


@dataclass(frozen=True, eq=False)
class Rule:
    """Weighted nodes that stand for the posterior. `folded` are the proposal's own draws."""

    integrand: ReferenceIntegrand
    proposal: Proposal
    seed: int
    folded: FloatArray
    log_weights: FloatArray

    @classmethod
    def of(cls, integrand: ReferenceIntegrand, proposal: Proposal, seed: int, nodes: int) -> Self:
        empty = np.empty((0, len(integrand.highest.centre)))
        return cls(integrand, proposal, seed, empty, np.empty(0)).grown(nodes)

    def grown(self, nodes: int) -> Self:
        """With its Sobol sequence continued to so many nodes."""
        start, stop = len(self.folded) // REPLICATES, nodes // REPLICATES
        uniform = sobol(self.proposal.uniforms, start, stop, (self.seed, self.integrand.seed))
        parts = map(
            self.proposal.transport, np.array_split(uniform, len(uniform) // _BLOCK_NODES or 1)
        )
        folded, log_proposal = map(np.concatenate, zip(*parts, strict=True))
        points, log_share = self.integrand.fold.unfolded(folded)
        values = in_blocks(self.integrand.log_density, self.integrand.nanoseconds)(points)
        if np.isnan(values).any() or not np.isfinite(values.max()):
            raise NoReferenceError(
                "the density is NaN, infinite or zero at the values that the data favour; if it is "
                "beyond floating point, rescale the data"
            )
        log_weights = np.append(self.log_weights, values + log_share - log_proposal)
        return replace(self, folded=np.vstack([self.folded, folded]), log_weights=log_weights)

    @cached_property
    def points(self) -> FloatArray:
        return self.integrand.fold.unfolded(self.folded)[0]

    def doubled_until(
        self, done: Callable[["Rule"], bool], nanoseconds: float, values: float = _MOST_VALUES
    ) -> "Rule":
        """Or until it would exceed that much work, or that many numbers in memory."""
        rule = self
        while not done(rule) and 2 * rule.folded.size <= values:
            if (nodes := 2 * len(rule.folded)) * self.integrand.nanoseconds > nanoseconds:
                break
            rule = rule.grown(nodes)
        return rule

    def at_goals(self, most_nanoseconds: float = np.inf) -> "Rule":
        rule = self
        for error, nanoseconds in self.integrand.goals:
            rule = rule.doubled_until(
                partial(Rule.done, error=error), min(nanoseconds, most_nanoseconds)
            )
        return rule

    def first(self, nodes: int) -> Self:
        """The rule as it was at that size."""
        return replace(self, folded=self.folded[:nodes], log_weights=self.log_weights[:nodes])

    def sharpened(self) -> "Rule":
        """Worth enough draws to judge a sampler by."""
        return self.doubled_until(lambda rule: rule.size >= _SHARP_SIZE, _SHARP_NANOSECONDS)

    @cached_property
    def weights(self) -> FloatArray:
        return special.softmax(self.log_weights)

    @property
    def size(self) -> float:
        """The independent draws that it is worth at least, by Kish's formula."""
        return float(1 / (self.weights @ self.weights))

    @property
    def efficiency(self) -> float:
        """1 for a perfect proposal."""
        return self.size / len(self.weights)

    @property
    def log_integral(self) -> float:
        return float(special.logsumexp(self.log_weights) - np.log(len(self.weights)))

    @property
    def error(self) -> float:
        """The standard error of `log_integral`, from the replicates' shares of the total."""
        shares = self.weights.reshape(-1, REPLICATES).sum(0)
        return float(_CAUTION * shares.std(ddof=1) * np.sqrt(REPLICATES))

    def done(self, error: float) -> bool:
        """Whether it is within this error, or so far from it that more nodes would not help."""
        hopeless = len(self.weights) >= 2 * _USUAL_NODES and self.efficiency < _LEAST_EFFICIENCY / 5
        return self.error <= error or hopeless

    def tempered(self, size: float) -> FloatArray:
        """Its weights, flattened until they are worth `size` draws, enough to fit a proposal to."""
        log_weights = self.log_weights
        while 1 / ((weights := special.softmax(log_weights)) @ weights) < size:
            log_weights = 0.8 * log_weights
            if np.ptp(log_weights[np.isfinite(log_weights)]) < 1:
                break
        return weights

    @cached_property
    def pareto_k(self) -> float:
        return pareto_k(self.log_weights)

    def tail_doubts(self, harmless: float) -> list[str]:
        """A heavy tail makes the error untrustworthy, unless the largest weight is harmless."""
        if self.weights.max() > harmless and self.pareto_k > pareto_limit(len(self.weights)):
            return [f"the importance weights have a heavy tail (Pareto k = {self.pareto_k:.2f})"]
        return []

    def spread_evenly(self, count: int) -> FloatArray:
        """Equally weighted nodes, by systematic resampling of about as many.

        They are shuffled first, since every k-th point of a Sobol sequence lies in one corner.
        """
        rule = self.first(max(count, _USUAL_NODES))
        order = np.random.default_rng(0).permutation(len(rule.weights))
        places = (np.arange(count) + 0.5) / count
        return rule.points[order[np.searchsorted(np.cumsum(rule.weights[order]), places)]]

    @cached_property
    def reference(self) -> Reference:
        error, integrand = self.error, self.integrand
        if self.size < _LEAST_SIZE or error > _WORST_ERROR:
            raise NoReferenceError(
                f"integration over {self.points.shape[1]} dimensions reached only "
                f"{self.size:,.0f} effective draws and an error of {error:.2g}"
            )
        doubts = self.tail_doubts(max(1e-3, 30 / len(self.weights)))
        if self.efficiency < _LEAST_EFFICIENCY:
            doubts.append(
                f"only {self.efficiency:.1%} of the nodes count, so some mass may have been missed"
            )
        if any(self._misses(peak, error) for peak in integrand.peaks):
            doubts.append("the posterior has a second mode, which the nodes do not cover")
        return Reference(self.log_integral, error, "quasi-Monte Carlo", self.size, tuple(doubts))

    def _misses(self, peak: Peak, error: float) -> bool:
        """Whether a peak that matters has too few nodes near it."""
        highest = self.integrand.highest.log_mass
        if not np.log(error) < peak.log_mass - highest < -0.1:
            return False
        squares = (linalg.solve(peak.root, (self.points - peak.centre).T) ** 2).sum(0)
        return bool((squares < 2 * len(peak.centre) + 2).sum() < 2 * REPLICATES)


def integrate(integrand: ReferenceIntegrand) -> Rule:
    """A rule for one mode. Nodes that shape the proposal are dropped, so that it is unbiased."""
    nodes = next(n for n, most in _FIRST_NODES if n * integrand.nanoseconds < most)
    rule = Rule.of(integrand, _adapted(integrand), 0, nodes).at_goals(_TRIAL_NANOSECONDS)
    # Rare large weights show mass that the pilots were too small to see.
    if rule.weights.max() * len(rule.weights) > _LARGE_WEIGHT and rule.pareto_k > 0.5:
        parents = min(_PARENTS, int(np.sqrt(rule.size / 5 / rule.folded.shape[1])))
        df, weights = 2 + rule.folded.shape[1] / 3, rule.tempered(nodes / 8)
        heavy = SmoothMap.fitted(rule.folded, weights, df, parents, integrand.scores)
        rule = Rule.of(integrand, heavy, 2 + _PILOTS, nodes)
    return rule.at_goals()


def _adapted(integrand: ReferenceIntegrand) -> SmoothMap:
    """Laplace's approximation if that will do, and otherwise a map fitted to ever larger pilots.

    The worse the fit, the heavier its tails stay. Pilots stop once another would cost more than a
    better proposal could save.
    """
    peak = integrand.fold.folded(integrand.highest)
    dimension = len(peak.centre)
    df = 4.0 + dimension / 2  # the cost of heavy tails compounds over the dimensions
    laplace = SmoothMap.at_peak(peak, 5 * df)
    enough = _CLOSE if _LEAST_NODES * integrand.nanoseconds > 10 * _DEAR_PILOT else _NEARLY_GAUSSIAN
    if Rule.of(integrand, laplace, 1, _LEAST_NODES // 4).efficiency > enough:
        return laplace

    fitted = partial(SmoothMap.fitted, scores=integrand.scores)
    dimension -= integrand.scores - min(integrand.scores, 10)  # the rest have little to be fitted
    nodes = max(_LEAST_NODES, 2 ** int(np.log2(200 * dimension)))
    pilot = Rule.of(integrand, SmoothMap.at_peak(peak, df / 2), 2, nodes)
    proposal = fitted(pilot.folded, pilot.tempered(min(20 * dimension, nodes / 8)), df, 0)
    for seed in range(3, 2 + _PILOTS):
        if nodes * integrand.nanoseconds > _DEAR_PILOT and pilot.efficiency > 0.4:
            break
        pilot = Rule.of(integrand, proposal, seed, nodes := 2 * nodes)
        weights = pilot.tempered(min(20 * dimension, nodes / 8))
        if pilot.efficiency > _CLOSE:
            return fitted(pilot.folded, weights, 2.5 * df, 0)
        parents = min(_PARENTS, int(np.sqrt(pilot.size / 5 / dimension)))
        proposal = fitted(pilot.folded, weights, df, parents)
        if nodes * integrand.nanoseconds > _PILOT_NANOSECONDS * pilot.efficiency**-3:
            break
    return proposal
