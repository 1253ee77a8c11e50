"""Importance sampling, with its own error, for any design of moderate size."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import FloatArray, Seed, read_only
from analytic.base import NoReferenceError, Reference
from analytic.factor import upper_root
from analytic.integration.peak import climb
from analytic.marginal import Marginal, Tabulated
from analytic.pareto import pareto_k, pareto_limit
from analytic.shrinkage import cubature
from analytic.shrinkage.joint import Joint
from analytic.shrinkage.posterior import ShrinkagePosterior
from analytic.shrinkage.proposal import Elliptical, Proposal, Proposals
from analytic.shrinkage.summits import Summits, widened

MAX_COLUMNS = 60
_LEAST_SIZE = 2000  # effective draws, below which the error itself is not to be trusted
_WANTED_SIZE = 100_000
_BLOCK = 10_000
_MAX_VALUES = 12_000_000  # draws × columns
_ADAPTATIONS = 6
_STARTS = 200
_RARE, _UNREACHED = np.log(1000), 3e-4  # a log weight, and the most mass that may lie past it


class ImportancePosterior(ShrinkagePosterior):
    """A weighted sample. With few columns, quadrature gives the evidence and the moments instead.

    The seed is fixed, so that a reference is a function of the model and the data.
    """

    def __init__(self, joint: Joint) -> None:
        super().__init__(joint)
        if self.factor.columns > MAX_COLUMNS:
            raise NoReferenceError(
                f"importance sampling takes up to {MAX_COLUMNS} columns, not {self.factor.columns}"
            )
        rng = np.random.default_rng(0)
        proposal, doubts = _covering(joint, rng)
        w, log_weights = _sample(joint, proposal, rng)
        self._weights = weights = special.softmax(log_weights)
        self._sample = joint.with_noise(w, rng)
        mean = weights @ w
        self._moments = mean, ((w - mean).T * weights) @ (w - mean)
        self._tables = {name: Tabulated.of_sample(v, weights) for name, v in self._sample.items()}
        self._reference = self._judged(log_weights, doubts)
        if self.factor.columns <= cubature.MAX_COLUMNS:
            self._refine(cubature.cubature(joint, *self._moments))

    def _judged(self, log_weights: FloatArray, doubts: list[str]) -> Reference:
        count, size, k = len(log_weights), self._effective_size(), pareto_k(log_weights)
        if k > pareto_limit(count) and self._weights.max() > 1e-4:
            doubts.append(f"the importance weights have a heavy tail (Pareto k = {k:.2f})")
        if size < _LEAST_SIZE:
            doubts.append(f"importance sampling reached only {size:,.0f} effective draws")
        return Reference(
            value=float(special.logsumexp(log_weights) - np.log(count)),
            error=float(np.sqrt(((self._weights - 1 / count) ** 2).sum())),
            method=f"importance sampling (Pareto k = {k:.2f})",
            effective_size=size,
            doubts=tuple(doubts),
        )

    def _effective_size(self) -> float:
        """That of the worst-estimated statistic that the checks use, which may be a tail."""
        squares = self._weights**2
        variances = [squares.sum()]
        for name, table in self._tables.items():
            for z in table.score(self._sample[name]).reshape(len(squares), -1).T:
                tails = [((side * z > 1.645) - 0.05) ** 2 / 0.0475 for side in (1, -1)]
                variances += [squares @ v for v in (z**2, (z**2 - 1) ** 2 / 2, *tails)]
        return float(1 / max(variances))

    def _refine(self, exact: cubature.Cubature) -> None:
        """Prefer the quadrature if it converged, and doubt both routes if they disagree."""
        rough = self._reference
        if not exact.error < rough.error / 10:
            return
        doubts = rough.doubts
        if abs(gap := exact.log_evidence - rough.value) > 6 * np.hypot(exact.error, rough.error):
            doubts += (f"quadrature and importance sampling differ by {gap:.2g} in log evidence",)
        method = "nested quadrature"
        self._reference = Reference(
            exact.log_evidence, exact.error, method, rough.effective_size, doubts
        )
        self._moments = exact.mean, exact.covariance

    @property
    def reference(self) -> Reference:
        return self._reference

    @property
    def _noise_mean(self) -> float:
        return self._joint.noise.variance or float(self._tables["noise_variance"].mean)

    @cached_property
    def mean(self) -> FloatArray:
        return read_only(self._moments[0])

    @cached_property
    def covariance(self) -> FloatArray:
        return read_only(self._moments[1])

    def marginals(self) -> dict[str, Marginal]:
        weights = replace(self._tables["w"], mean=self.mean, variance=np.diag(self.covariance))
        size, tables = self._reference.effective_size, self._tables | {"w": weights}
        return {name: replace(table, effective_size=size) for name, table in tables.items()}

    def draw(self, size: int, seed: Seed = None) -> dict[str, FloatArray]:
        """Resampled, so no more than `reference.effective_size` of them are worth having."""
        rng = np.random.default_rng(seed)
        chosen = rng.choice(len(self._weights), size, p=self._weights)
        return self._joint.with_noise(self._sample["w"][chosen], rng)


def _weighted(joint: Joint, proposal: Proposal, rng: Generator) -> tuple[FloatArray, FloatArray]:
    w = proposal.draw(_BLOCK, rng)
    log_weights = joint.log_marginal(w) - np.logaddexp.reduce(proposal.log_parts(w))
    if np.isnan(log_weights).any() or not np.isfinite(log_weights.max()):
        raise NoReferenceError(
            "the prior's density is NaN, infinite or zero at all the weights that the data favour"
        )
    return w, log_weights


def _kish_size(log_weights: FloatArray) -> float:
    return float(1 / (special.softmax(log_weights) ** 2).sum())


def _covering(joint: Joint, rng: Generator) -> tuple[Proposal, list[str]]:
    """A proposal that reaches every mode that a search finds, or else the reason to doubt it."""
    proposal = _adapted(joint, (), rng)
    if joint.landmarks is None:
        return proposal, []
    w, log_weights = _weighted(joint, proposal, rng)
    fitted, sd = w[log_weights.argmax()], np.subtract(*np.quantile(w, [0.84, 0.16], axis=0)) / 2
    scattered = np.tile(fitted, (2 * _STARTS, 1))
    slopes = rng.choice(joint.landmarks, (_STARTS, joint.slopes))
    scattered[:, joint.first_slope :] = widened(slopes, rng)
    # Least squares, and points about it, are where the data would go without the prior.
    likeliest = np.linalg.lstsq(joint.factor.design, joint.factor.response[:, 0])[0]
    spread = np.geomspace(1e-2, 30, _STARTS // 4)[:, None] * sd
    scattered = np.vstack([likeliest + spread * rng.normal(size=spread.shape), scattered])
    with np.errstate(all="ignore"):
        first = climb(joint.log_marginal, fitted, np.diag(sd))
    found = Summits(joint.log_marginal, scattered, sd, crowd=64).search(first)
    modes = [Elliptical(p.centre, upper_root(np.linalg.inv(p.root)), 5.0) for p in found.peaks]
    if _unreached(joint, proposal, modes, rng) < _UNREACHED:
        return proposal, []
    proposal = _adapted(joint, modes, rng)
    if found.complete and _unreached(joint, proposal, modes, rng) < _UNREACHED:
        return proposal, []
    return proposal, ["the posterior has more modes than importance sampling can cover"]


def _unreached(joint: Joint, proposal: Proposal, modes: list[Elliptical], rng: Generator) -> float:
    """The mass about these modes that the proposal all but never draws, over what it does."""
    log_total = special.logsumexp(_weighted(joint, proposal, rng)[1], b=1 / _BLOCK)
    local = Proposal(tuple(modes), np.full(len(modes), 1 / len(modes)))
    w, log_weights = _weighted(joint, local, rng)
    rare = joint.log_marginal(w) - np.logaddexp.reduce(proposal.log_parts(w)) > log_total + _RARE
    return float(np.exp((log_weights[rare] - log_total).clip(max=50)).sum() / _BLOCK)


def _adapted(joint: Joint, modes: Sequence[Elliptical], rng: Generator) -> Proposal:
    """The draws that shape the proposal are thrown away, so the estimate is unbiased."""
    proposals = Proposals(joint, modes)
    proposal = proposals.first()
    for _ in range(_ADAPTATIONS):
        w, log_weights = _weighted(joint, proposal, rng)
        # Flatten the weights until enough draws count to estimate a covariance.
        for _ in range(100):
            if _kish_size(log_weights) > 30 * joint.factor.columns:
                break
            log_weights = 0.8 * log_weights
        proposal = proposals.refit(proposal, w, special.softmax(log_weights))
    return proposal


def _sample(joint: Joint, proposal: Proposal, rng: Generator) -> tuple[FloatArray, FloatArray]:
    """As many draws as a pilot says are needed, within a bound on memory."""
    pilot = np.concatenate([_weighted(joint, proposal, rng)[1] for _ in range(2)])
    count = min(
        _WANTED_SIZE * len(pilot) / _kish_size(pilot), _MAX_VALUES / joint.factor.columns, 1e6
    )
    blocks = [_weighted(joint, proposal, rng) for _ in range(int(np.ceil(count / _BLOCK)))]
    w, log_weights = map(np.concatenate, zip(*blocks, strict=True))
    return w, log_weights
