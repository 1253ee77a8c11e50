"""Randomised quasi-Monte Carlo (Owen 2013, chapter 17), through an adapted proposal."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import linalg, special

from analytic.arrays import FloatArray
from analytic.base import NoReferenceError, Reference
from analytic.integration.fold import Fold
from analytic.integration.peak import LogDensity, Peak
from analytic.integration.proposal import REPLICATES, Proposal, sobol
from analytic.pareto import pareto_k, pareto_limit

# An error and the nanoseconds that it is worth: a rule grows until it meets or has spent each.
_GOALS = ((3e-4, 6e8), (9e-4, 1e10))
_NEARLY_GAUSSIAN, _CLOSE = 0.97, 0.89  # efficiencies
_PILOTS, _PILOT_NANOSECONDS, _PARENTS = 4, 1e8, 6
_SHARP_SIZE, _SHARP_NANOSECONDS = 100_000, 1e10
_MOST_NANOSECONDS = 6e11
_MOST_VALUES = 2**23  # nodes × dimension
_LEAST_NODES, _USUAL_NODES = 1024, 4096
_LEAST_SIZE, _LEAST_EFFICIENCY, _WORST_ERROR = 200, 0.005, 0.05
# The spread of a few replicates is itself uncertain, and callers treat the error as a normal's sd.
_CAUTION = special.stdtrit(REPLICATES - 1, 5e-5) / special.ndtri(5e-5)
_BLOCK_NANOSECONDS = 5e6  # of work in one call, whose arrays then stay in the cache


@dataclass(frozen=True, eq=False)
class Integrand:
    """A log joint density, with every constant, on the whole of a few dimensions.

    `nanoseconds` is the rough cost of one point, and `peaks` are the modes that were found. The
    columns `sds` hold logs of sds that may be near zero. If the density is itself a quadrature,
    `finer` is the same with more nodes. An error below `goal` is not worth any work.
    """

    log_density: LogDensity
    peaks: Sequence[Peak]
    nanoseconds: float
    sds: Sequence[int] = ()
    finer: LogDensity | None = None
    goal: float = 0.0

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


def in_blocks(log_density: LogDensity, nanoseconds: float) -> Callable[[FloatArray], FloatArray]:
    return lambda points: np.concatenate([*map(log_density, blocks(points, nanoseconds))])


def require_affordable(nanoseconds: float, dimension: int) -> None:
    if nanoseconds * (3 * _LEAST_NODES + 10 * dimension**2) > _MOST_NANOSECONDS:
        raise NoReferenceError("integrating this many effects and rows would take over ten minutes")


@dataclass(frozen=True, eq=False)
class Rule:
    """Weighted nodes that stand for the posterior."""

    integrand: Integrand
    proposal: Proposal
    seed: int
    folded: FloatArray
    log_weights: FloatArray

    @classmethod
    def of(cls, integrand: Integrand, proposal: Proposal, seed: int, nodes: int) -> Self:
        empty = np.empty((0, len(proposal.centre)))
        return cls(integrand, proposal, seed, empty, np.empty(0)).grown(nodes)

    def grown(self, nodes: int) -> Self:
        have, dimension = self.folded.shape
        uniform = sobol(
            dimension, have // REPLICATES, nodes // REPLICATES, (self.seed, self.integrand.seed)
        )
        folded, log_proposal = self.proposal.transport(uniform)
        points, log_share = self.integrand.fold.unfolded(folded)
        values = in_blocks(self.integrand.log_density, self.integrand.nanoseconds)(points)
        if np.isnan(values).any() or not np.isfinite(values.max()):
            raise NoReferenceError("the density is beyond floating point; rescale the data")
        log_weights = np.append(self.log_weights, values + log_share - log_proposal)
        return replace(self, folded=np.vstack([self.folded, folded]), log_weights=log_weights)

    @cached_property
    def points(self) -> FloatArray:
        return self.integrand.fold.unfolded(self.folded)[0]

    def doubled_until(self, done: Callable[["Rule"], bool], nanoseconds: float) -> "Rule":
        rule = self
        while not done(rule) and 2 * rule.folded.size <= _MOST_VALUES:
            if (nodes := 2 * len(rule.folded)) * self.integrand.nanoseconds > nanoseconds:
                break
            rule = rule.grown(nodes)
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
        return self.size / len(self.weights)

    @property
    def log_integral(self) -> float:
        return float(special.logsumexp(self.log_weights) - np.log(len(self.weights)))

    @property
    def error(self) -> float:
        shares = self.weights.reshape(-1, REPLICATES).sum(0)
        return float(_CAUTION * shares.std(ddof=1) * np.sqrt(REPLICATES))

    def within(self, error: float) -> bool:
        return self.error <= error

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
        if integrand.finer:
            some = self.spread_evenly(int(np.clip(len(self.points) // 64, 16, 256)))
            fine, usual = (
                in_blocks(f, integrand.nanoseconds)(some)
                for f in (integrand.finer, integrand.log_density)
            )
            error = float(np.hypot(error, np.abs(fine - usual).mean()))
        doubts = []
        if self.weights.max() > max(1e-3, 30 / len(self.weights)) and (
            (k := pareto_k(self.log_weights)) > pareto_limit(len(self.weights))
        ):
            doubts.append(f"the nodes' weights have a heavy tail (Pareto k = {k:.2f})")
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


def integrate(integrand: Integrand) -> Rule:
    """The nodes that shape the proposal are thrown away, so the estimate is unbiased."""
    cheap = _USUAL_NODES * integrand.nanoseconds < _GOALS[0][1]
    rule = Rule.of(integrand, _adapted(integrand), 0, _USUAL_NODES if cheap else _LEAST_NODES)
    for error, nanoseconds in _GOALS:
        rule = rule.doubled_until(
            partial(Rule.within, error=max(error, integrand.goal)), nanoseconds
        )
    return rule


def _adapted(integrand: Integrand) -> Proposal:
    """Each pilot refits the last one's proposal. The worse the fit, the heavier the tails stay."""
    peak = integrand.fold.folded(integrand.highest)
    dimension = len(peak.centre)
    df = 4.0 + dimension / 2  # their cost compounds over the dimensions
    laplace = Proposal.at_peak(peak, 5 * df)
    if Rule.of(integrand, laplace, 1, _LEAST_NODES // 4).efficiency > _NEARLY_GAUSSIAN:
        return laplace

    proposal, nodes = (
        Proposal.at_peak(peak, df / 2),
        max(_LEAST_NODES, 2 ** int(np.log2(200 * dimension))),
    )
    for seed in range(2, 2 + _PILOTS):
        pilot = Rule.of(integrand, proposal, seed, nodes)
        close = seed > 2 and pilot.efficiency > _CLOSE
        parents = (
            0 if close or seed == 2 else min(_PARENTS, int(np.sqrt(pilot.size / 5 / dimension)))
        )
        proposal = Proposal.fitted(
            pilot.folded, _tempered(pilot), 2.5 * df if close else df, parents
        )
        if close or (
            seed > 2 and nodes * integrand.nanoseconds > _PILOT_NANOSECONDS * pilot.efficiency**-3
        ):
            break
        nodes *= 2
    return proposal


def _tempered(rule: Rule) -> FloatArray:
    """Its weights, flattened until enough nodes count to estimate a covariance."""
    (nodes, dimension), log_weights = rule.folded.shape, rule.log_weights
    while 1 / ((weights := special.softmax(log_weights)) @ weights) < min(
        20 * dimension, nodes / 8
    ):
        log_weights = 0.8 * log_weights
        if np.ptp(log_weights[np.isfinite(log_weights)]) < 1:
            break
    return weights
