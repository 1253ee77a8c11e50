"""The route for slopes of any fixed density under conjugate noise: importance sampling of w."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from numpy.random import Generator

from analytic.arrays import FloatArray, Seed, read_only
from analytic.base import NoReferenceError, Posterior, Reference
from analytic.factor import upper_root
from analytic.marginal import Marginal, Tabulated
from analytic.parts.joint import Joint
from analytic.routes import cubature
from analytic.routes.collapsed import Collapsed, CollapsedPosterior
from analytic.routes.cusp_proposal import MODE_DF, Blend, Blender, Elliptical
from analytic.routes.integration.peak import Peak, climb
from analytic.routes.integration.rule import ReferenceIntegrand, Rule
from analytic.routes.integration.summits import Summits, with_outliers

MAX_COLUMNS = 60
_LEAST_SIZE = 2000  # effective draws, below which the error itself is not to be trusted
_WANTED_SIZE = 100_000
_PILOT_NODES, _MOST_NODES = 2**13, 2**20
_MAX_VALUES = 2**24  # nodes × columns
_ADAPTATIONS = 6
_STARTS = 200
_RARE, _UNREACHED = np.log(1000), 3e-4  # a log weight, and the most mass that may lie past it


def by_importance(joint: Joint) -> Posterior | None:
    if not (problem := Collapsed.of(joint)):
        return None
    if (columns := joint.factor.columns) > MAX_COLUMNS:
        raise NoReferenceError(
            f"importance sampling takes up to {MAX_COLUMNS} columns, not {columns}"
        )
    return ImportancePosterior(problem)


class ImportancePosterior(CollapsedPosterior):
    """A weighted sample. With few columns, quadrature gives the evidence and the moments instead.

    The seed is fixed, so that a reference is a function of the model and the data.
    """

    def __init__(self, problem: Collapsed) -> None:
        super().__init__(problem)
        rng = np.random.default_rng(0)
        rule, doubts = _Search(problem, rng).covering()
        values = min(_MAX_VALUES, _MOST_NODES * self.factor.columns)
        rule = rule.doubled_until(lambda now: now.size >= _WANTED_SIZE, np.inf, values)
        w, weights = rule.folded, rule.weights
        self._weights, self._sample = weights, problem.with_noise(w, rng)
        mean = weights @ w
        self._moments = mean, ((w - mean).T * weights) @ (w - mean)
        self._tables = {name: Tabulated.of_sample(v, weights) for name, v in self._sample.items()}
        size, doubts = self._effective_size(), doubts + rule.tail_doubts(1e-4)
        if size < _LEAST_SIZE:
            doubts.append(f"importance sampling reached only {size:,.0f} effective draws")
        method = f"importance sampling (Pareto k = {rule.pareto_k:.2f})"
        self._reference = Reference(rule.log_integral, rule.error, method, size, tuple(doubts))
        if self.factor.columns <= cubature.MAX_COLUMNS:
            self._refine(cubature.cubature(problem, *self._moments))

    def _effective_size(self) -> float:
        """That of the worst-estimated statistic that the checks use, which may be a tail."""
        squares = self._weights**2
        variances: list[Any] = [squares.sum()]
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
        return self._problem.noise.variance or float(self._tables["noise_variance"].mean)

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
        return self._problem.with_noise(self._sample["w"][chosen], rng)


class _Search:
    """For a proposal that covers the posterior. Its pilots are dropped, so they bias nothing."""

    def __init__(self, problem: Collapsed, rng: Generator) -> None:
        self._problem, self._rng, self._seeds = problem, rng, count()
        # The peak only seeds the rule: a blend is fitted to weighted draws, not to a curvature.
        centre = problem.least_squares
        rough = Peak(centre, np.eye(len(centre)), float(problem.log_marginal(centre[None])[0]))
        self._integrand = ReferenceIntegrand(problem.log_marginal, [rough], 20 * len(centre))

    def _pilot(self, proposal: Blend) -> Rule:
        return Rule.of(self._integrand, proposal, next(self._seeds), _PILOT_NODES)

    def _adapted(self, modes: Sequence[Elliptical] = ()) -> Blend:
        blender = Blender(self._problem, modes)
        proposal = blender.first()
        for _ in range(_ADAPTATIONS):
            pilot = self._pilot(proposal)
            proposal = blender.refit(proposal, pilot.folded, pilot.tempered(30 * proposal.size))
        return proposal

    def covering(self) -> tuple[Rule, list[str]]:
        """A fresh rule that reaches every mode that a search finds, or else the doubt of it."""
        proposal, doubts = self._adapted(), []
        if self._problem.landmarks is not None:
            found = self._summits(self._pilot(proposal), self._problem.landmarks)
            modes = [
                Elliptical(c, upper_root(np.linalg.inv(r)), MODE_DF) for c, r, _ in found.peaks
            ]
            if not self._reaches(proposal, modes):
                proposal = self._adapted(modes)
                if not (found.complete and self._reaches(proposal, modes)):
                    doubts.append("the posterior has more modes than importance sampling can cover")
        return self._pilot(proposal), doubts

    def _summits(self, pilot: Rule, landmarks: FloatArray) -> Summits:
        problem, rng, w = self._problem, self._rng, pilot.folded
        best = w[pilot.log_weights.argmax()]
        sd = np.subtract(*np.quantile(w, [0.84, 0.16], axis=0)) / 2
        scattered = np.tile(best, (2 * _STARTS, 1))
        slopes = rng.choice(landmarks, (_STARTS, problem.slopes))
        scattered[:, problem.first_slope :] = with_outliers(slopes, rng)
        # Least squares, and points about it, are where the data would go without the prior.
        spread = np.geomspace(1e-2, 30, _STARTS // 4)[:, None] * sd
        likely = problem.least_squares + spread * rng.normal(size=spread.shape)
        with np.errstate(all="ignore"):
            first = climb(problem.log_marginal, best, np.diag(sd))
        return Summits(
            problem.log_marginal, np.vstack([likely, scattered]), sd, 64, [first]
        ).search()

    def _reaches(self, proposal: Blend, modes: list[Elliptical]) -> bool:
        """Whether next to no mass about these modes lies where the proposal all but never goes."""
        log_total = self._pilot(proposal).log_integral
        local = self._pilot(Blend(proposal.size, modes, np.full(len(modes), 1 / len(modes))))
        w = local.folded
        rare = self._problem.log_marginal(w) - proposal.log_density(w) > log_total + _RARE
        missed = np.exp((local.log_weights[rare] - log_total).clip(max=50)).sum() / len(w)
        return bool(missed < _UNREACHED)
