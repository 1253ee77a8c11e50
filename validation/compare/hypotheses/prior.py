"""The least part of a model's prior that decides the law of some coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from validation.backends.base import Backend
from validation.backends.premises.roles import Roles, argument
from validation.backends.premises.unit_mass import UnitMass
from validation.backends.records import Findings, Term
from validation.compare.hypotheses.measure import Measure
from validation.compare.hypotheses.probing import Function, numeric_gradient
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.evidence.integrand import Integrand
from validation.evidence.mass.exact import by_quadrature


@dataclass(frozen=True, eq=False)
class Piece:
    """Some entries of the prior's `terms`, which are a density of `columns`.

    `gradient` is given if the terms are whole. If it is not `normalised`, its mass is unknown.
    """

    terms: Sequence[Term]
    columns: np.ndarray
    pointwise: Function
    gradient: Function | None
    normalised: bool

    def log_density(self, points: Array) -> Array:
        return self.pointwise(points).sum(axis=1)


def improper(name: str) -> InputError:
    return InputError(
        f"it rests on the improper prior of {quote(name)}, under which it has no prior "
        "probability and no Bayes factor: give that a proper prior"
    )


class Prior:
    """The terms that have the role of prior, after the quick test of their masses."""

    def __init__(
        self, backend: Backend, found: Findings, roles: dict[str, str], posterior: Measure
    ) -> None:
        self._backend, self._posterior = backend, posterior
        self._found = UnitMass(backend, found, posterior.flat, 0).found
        self._roles = Roles.of(backend, self._found, roles, posterior.flat)
        self._own = {p.name: np.r_[p.columns] for p in backend.parameters}
        terms = {term.name: term for term in self._found.terms}
        self._potentials = [
            term
            for name, term in terms.items()
            if term.kind == "potential" and term.parents and self._roles.every[name] == "prior"
        ]
        self._terms = {t.name: t for t in (*map(terms.__getitem__, self._own), *self._potentials)}
        self._pointwise = backend.part(list(self._terms)).pointwise
        ends = np.cumsum([term.entries for term in self._terms.values()])
        self._entries = dict(
            zip(self._terms, np.split(np.arange(ends[-1]), ends[:-1]), strict=True)
        )
        self._sampled: dict[bytes, Measure] = {}

    def owners(self, columns: np.ndarray) -> list[str]:
        return [name for name, own in self._own.items() if np.isin(own, columns).any()]

    def ancestors(self, names: Sequence[str]) -> set[str]:
        found = [parent for name in names for parent in self._terms[name].parents]
        for name in found:
            found += self._terms[name].parents.difference(found)
        return set(found)

    def flat(self, columns: np.ndarray) -> list[str]:
        """Of their owners, those whose prior is flat, with no potential to shape it."""
        shaping = [term for term in self._potentials if term.name not in self._roles.cutting]
        shaped = {name for term in shaping for name in term.parents}
        return [n for n in self.owners(columns) if self._terms[n].improper and n not in shaped]

    def require_proper(self, columns: np.ndarray) -> None:
        for name in self.flat(columns):
            raise improper(name)
        for name in self.owners(columns):
            if self._terms[name].unchecked:
                piece = self.given_parents(np.intersect1d(columns, self._own[name])[:1])
                start, rng = self._posterior.flat[:1], np.random.default_rng(0)
                masses = by_quadrature(piece.pointwise, start, piece.columns, rng)
                if masses is not None and np.isposinf(masses.logs).any():
                    raise improper(name)

    def doubts(self, columns: np.ndarray) -> list[str]:
        """What is in doubt about the prior of these columns."""
        family = {*(own := self.owners(columns)), *self.ancestors(own)}
        unsettled = [
            term.name
            for term in self._found.terms
            if term.name in self._roles.unsettled
            if family & {*term.parents, *self.ancestors([*term.parents])}
        ]
        doubts = replace(self._found, atoms=[a for a in self._found.atoms if a in family]).doubts
        if unsettled:
            doubts.append(
                f"{listing(unsettled)} could be prior or likelihood, and was taken as likelihood: "
                f"pass {argument(dict.fromkeys(unsettled, 'prior'))}, or 'likelihood' if it is data"
            )
        return doubts

    def given_parents(self, columns: np.ndarray) -> Piece:
        """The density of these columns, and of any that it ties them to, given their parents."""
        owners = self.owners(columns)
        held = {name: self._needed(name, columns) for name in owners}
        return self._piece(held | {t.name: None for t in self._potentials if t.parents & {*owners}})

    def behind(self, columns: np.ndarray) -> Piece:
        """The same with their ancestors, and with whatever has a mass that depends on any of them.

        All else integrates to a constant, and cancels.
        """
        held: dict[str, np.ndarray | None] = {}
        while True:
            wanted = {name: self._needed(name, columns) for name in self.owners(columns)}
            for term in self._terms.values():
                family = {term.name, *self.ancestors([term.name])}
                if term.parents and self._is_uneven(term) and family & wanted.keys():
                    wanted[term.name] = None
            piece = self._piece(wanted)
            more = [piece.columns]
            for term in piece.terms:
                theirs = self._backend.columns_of(term.parents)
                if not self._is_uneven(term):
                    theirs = self._posterior.cloud.acting_on(piece.pointwise, theirs)
                more.append(theirs)
            grown = np.union1d(columns, np.concatenate(more))
            if len(grown) == len(columns) and wanted.keys() == held.keys():
                return piece
            columns, held = grown, wanted

    def _is_uneven(self, term: Term) -> bool:
        """Whether its mass may depend on its parents. That of censored data is likelihood."""
        return bool(term.unchecked or term.cut) and self._roles.every[term.name] == "prior"

    def _needed(self, name: str, columns: np.ndarray) -> np.ndarray | None:
        """Which entries of a variable the columns are. None unless they are apart from the rest."""
        own, entries, cloud = self._own[name], self._entries[name], self._posterior.cloud
        wanted, probes = np.isin(own, columns), cloud.probes(1, 4)
        if wanted.all() or len(entries) != len(own):
            return None
        before = self._pointwise(probes)[:, entries]
        for moved in (wanted, ~wanted):
            shifted = probes.copy()
            shifted[:, own[moved]] = probes[::-1, own[moved]]
            after = self._pointwise(shifted)[:, entries]
            if not np.allclose(after[:, ~moved], before[:, ~moved], 1e-13, 0):
                return None
        return wanted

    def _piece(self, held: dict[str, np.ndarray | None]) -> Piece:
        parts = {name: slice(None) if some is None else some for name, some in held.items()}
        entries = np.concatenate([self._entries[name][part] for name, part in parts.items()])
        columns = [self._own[name][part] for name, part in parts.items() if name in self._own]
        terms = [self._terms[name] for name in held]
        whole = all(some is None for some in held.values())
        return Piece(
            terms,
            np.sort(np.concatenate(columns)),
            lambda x: self._pointwise(x)[:, entries],
            self._backend.part(sorted(held)).gradient if whole else None,
            not any(t.unchecked or t.cut or t.log_mass or t.improper for t in terms),
        )

    def measure(self, piece: Piece, rng: Generator, shift: float = 0.0) -> Measure:
        """With its draws. What has a flat prior is held near its posterior, `shift` away."""
        posterior, flat = self._posterior, self._backend.columns_of(self.flat(piece.columns))
        columns, cloud = np.setdiff1d(piece.columns, flat), posterior.cloud
        if (key := np.r_[piece.columns, shift].tobytes()) not in self._sampled:
            points = np.tile(cloud.centre, (1, len(cloud.points), 1))
            points[..., columns] = cloud.points[:, columns]
            points[..., flat] += shift * (1 + cloud.spread[flat]) * (1 + rng.random(len(flat)))
            gradient = piece.gradient or numeric_gradient(piece.log_density, cloud, columns)
            density = Integrand(piece.log_density, gradient)
            rough = Measure(density, points, columns, posterior.space, drawn=False)
            self._sampled[key] = rough.sampled(rng)
        return self._sampled[key]
