"""Restate an integral so that its mirror modes become one."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logsumexp, softmax

from validation.core.arrays import Array, strided
from validation.evidence.integrand import Integrand, Problem
from validation.evidence.space import Space
from validation.evidence.symmetry.fold import SymmetryFold
from validation.evidence.symmetry.moves import Move, moved, orbits
from validation.evidence.symmetry.search import alike, find_moves

_MOST_MIRRORS = 720  # over which a prior is averaged: six components


def without_mirrors(
    problem: Problem, space: Space, prior: Integrand | None, budget: int, rng: np.random.Generator
) -> Problem:
    """Fold the posterior's symmetries away. Given the ``prior``, fold the likelihood's too.

    A symmetry of the likelihood alone leaves mirror modes of unequal mass. Averaging the prior over
    the group makes them equal, and does not change the integral.
    """
    integrand, draws = problem.integrand, problem.draws
    some = draws[:, strided(draws.shape[1], 1000 // len(draws) + 16)]
    y = space.embed(some.reshape(-1, draws.shape[2])).reshape(*some.shape[:2], -1)

    def log_density(y: Array) -> Array:
        return integrand.log_density(space.project(y))

    def log_likelihood(y: Array) -> Array:
        assert prior is not None
        with np.errstate(invalid="ignore"):
            return log_density(y) - prior.log_density(space.project(y))

    spent = integrand.evaluations
    exact, finished = find_moves(log_density, y, budget)
    near: list[Move] = []
    if prior is not None and finished:
        flat, labels = y.reshape(-1, y.shape[2]), orbits(exact, 2 * y.shape[2])
        witnesses = flat[strided(len(flat), 12)]

        def hides_mass(move: Move) -> bool:
            """Whether it leads across a valley, to a mode that is neither counted nor faint."""
            if (labels[move] == labels).all():
                return False
            mirrors = moved(witnesses, move)
            here, there, between = map(log_density, (witnesses, mirrors, (witnesses + mirrors) / 2))
            valley = between < np.minimum(here, there) - 2
            return bool(valley.mean() > 0.2 and (there - here).max() > -25)

        left = budget - (integrand.evaluations - spent)
        near, finished = find_moves(log_likelihood, y, left, hides_mass)
        if near:  # the average over the group takes the likelihood to be the same throughout
            same = partial(alike, log_likelihood(witnesses))
            near += [move for move in exact if same(log_likelihood(moved(witnesses, move))).all()]

    if not finished:
        text = "the search for mirror modes ran out of evaluations: raise max_evaluations"
        problem = problem.doubted(text) if exact or near else problem.noted(text)
    if near and prior is not None:
        fold = SymmetryFold.of(near, draws, space, rng)
        if fold.order <= _MOST_MIRRORS:
            average = _Average(prior, space, fold.elements())
            integrand = integrand.plus(
                average.log_ratio, average.gradient if prior.has_gradient else None
            )
            draws, problem = average.resampled(fold, rng), replace(problem, mirrors=fold.apart())
            return problem.restated(fold.applied(integrand), draws, fold.placed).noted(
                f"the likelihood is the same under {fold.order:,} relabellings or sign flips, and "
                "the prior is not: each is counted with its own prior mass"
            )
        problem = problem.doubted(
            f"the likelihood is the same under {fold.order:,} relabellings or sign flips, and the "
            "prior is only nearly so. They hold mass, and are too many to count: make the prior "
            "exchangeable, or order the components"
        )
    if not exact:
        return problem
    fold = SymmetryFold.of(exact, draws, space, rng)
    problem = replace(problem, mirrors=fold.apart())
    return problem.restated(fold.applied(integrand), fold.draws, fold.placed).noted(
        f"the posterior is the same under {fold.order:,} relabellings or sign flips: each counts"
    )


@dataclass(frozen=True)
class _Average:
    """The prior averaged over a group. That makes the posterior symmetric, and keeps its mass."""

    prior: Integrand
    space: Space
    elements: list[Move]

    def log_ratio(self, x: Array) -> Array:
        """The log ratio of the averaged prior to the prior."""
        logs = self._log_priors(x)
        ratio = logsumexp(logs, axis=1) - np.log(len(self.elements)) - logs[:, 0]
        return np.where(np.isfinite(logs[:, 0]), ratio, 0.0)

    def gradient(self, x: Array) -> Array:
        y, shares = self.space.embed(x), softmax(self._log_priors(x), axis=1)
        total = np.zeros_like(y)
        for share, move in zip(shares.T, self.elements, strict=True):
            slope = self.prior.gradient(self._undone(y, move)) @ self.space.projection.T
            total += share[:, None] * moved(slope, move)
        return total @ self.space.embedding.T - self.prior.gradient(x)

    def resampled(self, fold: SymmetryFold, rng: np.random.Generator) -> Array:
        """Draws of the symmetric posterior: each chain, reweighted for the labellings it saw."""
        chains = []
        for chain, labels in zip(fold.draws, fold.labels.astype(int), strict=True):
            shares = softmax(self._log_priors(chain), axis=1)
            visits, weights = np.bincount(labels, minlength=shares.shape[1]), np.ones(len(chain))
            for _ in range(20):  # Vardi's (1985) estimator for biased samples
                favour = visits / np.maximum(weights @ shares, 1e-300)
                weights = 1 / (shares @ favour)
            marks = (np.arange(len(chain)) + rng.random()) / len(chain)
            chains.append(chain[np.searchsorted(weights.cumsum(), marks * weights.cumsum()[-1])])
        return np.array(chains)

    def _log_priors(self, x: Array) -> Array:
        y = self.space.embed(x)
        return np.column_stack([self.prior.log_density(self._undone(y, g)) for g in self.elements])

    def _undone(self, y: Array, move: Move) -> Array:
        return self.space.project(moved(y, np.argsort(move)))
