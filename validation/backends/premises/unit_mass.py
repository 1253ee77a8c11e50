"""A quick test that each prior which should have mass 1 has it, on the support that is sampled.

Parents are tested before their children, which are then tested far out in the parents' priors.
A prior that fails is handed on to be measured in full.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from validation.backends.base import Backend
from validation.backends.records import Findings, Term
from validation.core.arrays import Array, spaced, strided
from validation.evidence.mass import exact
from validation.evidence.mass.exact import Masses
from validation.evidence.mass.lines import Lines, log_integrals

_BASES = 4
_COLUMNS, _COLUMNS_ALONE = 64, 3  # that are tested of one variable
_GAUSSIAN_SIZE, _SAMPLED_SIZE = 200, 20
_FORWARD_DRAWS = 1000
_BELIEVED = "the framework's word, as one of its own families that could not be measured"


class UnitMass:
    """Runs the tests, at a few posterior draws.

    In ``found``, the terms that failed are marked unchecked. ``routes`` lists those that passed,
    under the name of the test.
    """

    def __init__(self, backend: Backend, found: Findings, points: Array, seed: int) -> None:
        self._backend, self._rng = backend, np.random.default_rng([seed, 2])
        self._columns = {p.name: np.r_[p.columns] for p in backend.parameters}
        self._bases = np.resize(points[strided(len(points), _BASES)], (_BASES, points.shape[1]))
        self.found = replace(found, terms=list(found.terms), atoms=list(found.atoms))
        self.routes: dict[str, list[str]] = {}
        # The whole prior has been compiled already, and each term alone has not.
        self._prior = backend.part(list(self._columns))
        sizes = {term.name: term.entries for term in found.terms}
        ends = np.cumsum([0, *(sizes[name] for name in self._columns)])
        self._entries = dict(zip(self._columns, map(np.arange, ends, ends[1:]), strict=True))
        for generation in _generations([t for t in found.terms if t.name in self._columns]):
            due = [
                term
                for term in generation
                if term.kind == "parameter" and not (term.unchecked or term.improper or term.why)
            ]
            by_entries = [
                t for t in due if len(self._entries[t.name]) == len(self._columns[t.name])
            ]
            if by_entries:
                self._by_entries(by_entries)
            for term in due:
                if term not in by_entries:
                    self._as_a_whole(term)

    def _by_entries(self, terms: list[Term]) -> None:
        """Integrate each entry along its own coordinate, all in one pass if they are independent.

        The base points then move out into these priors' tails, for the tests of their children.
        """
        bases = self._bases if any(term.parents for term in terms) else self._bases[:1]
        chosen = np.hstack([self._spaced(term, _COLUMNS) for term in terms])
        if exact.are_apart(self._lines(bases, chosen), bases[:, chosen[0]], self._rng):
            batches = [chosen]
        elif len(terms) == 1:
            chosen = self._spaced(terms[0], _COLUMNS_ALONE)
            batches = np.split(chosen, chosen.shape[1], axis=1)
        else:
            for term in terms:
                self._by_entries([term])
            return

        def gathered(each: Iterable[Array]) -> Array:
            return np.hstack([values.reshape(len(bases), -1) for values in each])

        found = [
            log_integrals(self._lines(bases, b), bases[:, b[0]].ravel(), 1e-8)[:4] for b in batches
        ]
        logs, errors, peak, scale = map(gathered, zip(*found, strict=True))
        for term in terms:
            own = np.isin(chosen[0], self._columns[term.name])
            if not self._is_one(Masses(logs[:, own], errors[:, own]), 1e-6):
                beyond = gathered(self._beyond_digits(term, bases, batch) for batch in batches)
                logs[own & (np.where(np.isinf(logs), 1e-6, np.abs(logs)) < 10 * beyond)] = np.nan
            self._judge(term, Masses(logs[:, own], errors[:, own]), 1e-6, "quadrature")
        mixed = self._rng.choice([-1, 1], chosen.shape[1])
        sides = np.array([-np.abs(mixed), np.abs(mixed), mixed])
        self._bases[1:, chosen[0]] = peak[-3:] + 2 * scale[-3:] * sides

    def _lines(self, bases: Array, chosen: np.ndarray) -> Lines:
        columns, entries = chosen

        def own_entries(points: Array) -> Array:
            turned = np.isin(columns, self.found.angles) & (np.abs(points[:, columns]) > math.pi)
            return np.where(turned, -np.inf, self._prior.pointwise(points)[:, entries])

        return exact.lines_of(own_entries, bases, columns)

    def _as_a_whole(self, term: Term) -> None:
        columns, base, rng = self._columns[term.name], self._bases[0], self._rng

        def log_density(points: Array) -> Array:
            return self._prior.pointwise(points)[:, self._entries[term.name]].sum(axis=1)

        # Only the whole prior's gradient is compiled. It is this term's if there are no children.
        has_children = any(
            term.name in t.parents for t in self.found.terms if t.name in self._columns
        )
        gradient, masses = self._prior.gradient, None
        if gradient and not has_children and len(columns) <= _GAUSSIAN_SIZE:
            masses = exact.by_gaussian_formula(log_density, gradient, base[None], columns, rng)
        if masses is None and len(columns) <= _SAMPLED_SIZE:
            masses = exact.by_importance(log_density, base, columns, rng)
            self._judge(term, masses, 0.05, "importance sampling")
        else:
            self._judge(term, masses, 1e-6, "the Gaussian formula")

    def _spaced(self, term: Term, most: int) -> np.ndarray:
        """Two rows of indices: some of its columns in a point, and their entries in the prior."""
        both = np.array([self._columns[term.name], self._entries[term.name]])
        return both[:, spaced(both.shape[1], most)]

    @staticmethod
    def _is_one(masses: Masses, tolerance: float) -> bool:
        return bool((np.abs(masses.logs) <= tolerance + 4 * np.minimum(masses.errors, 0.1)).all())

    def _judge(self, term: Term, masses: Masses | None, tolerance: float, route: str) -> None:
        logs, errors = masses or Masses(np.zeros(0), np.zeros(0))
        told = (errors < 0.1) | np.isposinf(logs)
        logs, errors = logs[told & ~np.isnan(logs)], errors[told & ~np.isnan(logs)]
        if not logs.size:
            route = _BELIEVED
        elif not self._is_one(Masses(logs, errors), tolerance):
            lost = bool(logs.max() < tolerance + 4 * errors.max())
            # Quadrature can step over a narrow, far component.
            if not (lost and term.mixture):
                self._fail(term, lost=lost)
                return
            route = _BELIEVED
        self.routes.setdefault(route, []).append(term.name)

    def _fail(self, term: Term, *, lost: bool) -> None:
        why = "the support that is sampled cuts off part of it" if lost else "its mass is not 1"
        amended = replace(term, unchecked=why, cut=lost)
        self.found.terms[self.found.terms.index(term)] = amended
        if lost and term.name not in self.found.atoms and self._has_ties(term):
            self.found.atoms.append(term.name)

    def _has_ties(self, term: Term) -> bool:
        """Whether its forward draws repeat, as at a point mass."""
        if not self._backend.draws_forward:
            return False
        try:
            drawn = self._backend.prior_draws(_FORWARD_DRAWS, self._rng)[term.name]
        except Exception:  # each framework has its own way to say that it cannot draw a density
            return False
        ordered = np.sort(drawn, axis=0)
        return bool((ordered[2:] == ordered[:-2]).any())

    def _beyond_digits(self, term: Term, bases: Array, chosen: np.ndarray) -> Array:
        """Roughly, each line's mass past the point where its transform has no digits left."""
        own, mass = self._columns[term.name], np.zeros((len(bases), chosen.shape[1]))
        lines = self._lines(bases, chosen)
        for end in (-700, -30, 30, 700):
            far = np.tile(bases[0], (2, 1))
            far[:, own] = [[1.4 * end], [1.5 * end]]
            with np.errstate(all="ignore"):
                if np.equal(*self._backend.constrain(far)[term.name]).any():
                    before, at = lines(np.tile([[end - np.sign(end)], [end]], mass.size))
                    tail = np.exp(at) / np.maximum(before - at, 1e-4)
                    mass += np.nan_to_num(tail).reshape(mass.shape)
        return mass


def _generations(terms: list[Term]) -> list[list[Term]]:
    """A term comes after those of its parents that were declared before it."""
    depths: dict[str, int] = {}
    for term in terms:
        depths[term.name] = 1 + max((depths.get(name, -1) for name in term.parents), default=-1)
    return [[t for t in terms if depths[t.name] == depth] for depth in sorted({*depths.values()})]
