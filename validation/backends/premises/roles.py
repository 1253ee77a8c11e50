"""Which terms of a model are its prior, and which its likelihood.

A sampler sees only their product. The evidence divides by the prior's mass, so it needs to know.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from validation.backends.base import Backend
from validation.backends.records import Findings, Term
from validation.core.arrays import Array, strided
from validation.core.errors import InputError
from validation.core.text import listing

ROLES = ("prior", "likelihood")
_PROBES = 512
_FAR = 1e4  # in unconstrained coordinates, where any transform has reached its bound
_IMPOSSIBLE = -700  # a log density that people write for −∞, and that is 0 in floating point


@dataclass(frozen=True)
class Roles:
    """The role of ``every`` term, of which the user's are ``given``.

    The ``unsettled`` potentials count as likelihood, for want of anything to say that they are not.
    """

    given: Mapping[str, str]
    every: Mapping[str, str]
    cutting: frozenset[str]
    unsettled: tuple[str, ...]

    @classmethod
    def of(cls, backend: Backend, found: Findings, given: Mapping[str, str], points: Array) -> Self:
        """The given roles, and for the other terms the only ones that make sense.

        A cut on a variable that nothing else uses is censored data. A constant is likelihood,
        unless it could be normalising a prior. Any other potential may be a penalty or data, and
        is unsettled unless the model has no other data.
        """
        stated, given = given, found.roles(given)
        potentials = [t for t in found.terms if t.kind == "potential" and (t.parents or t.summed)]
        cutting = {t.name for t in potentials if t.restricts or _only_cuts(backend, t, points)}
        soft = [t for t in potentials if t.name not in cutting and t.name not in given]
        plain = any(t.kind == "observed" or given.get(t.name) == "likelihood" for t in found.terms)
        used = {name for t in found.terms if t.name not in cutting for name in t.parents}
        # Cuts that differ from row to row are data even if there are no others.
        leaves = [t.name for t in found.terms if t.cut and t.parents and t.name not in used]
        bounds = [b for n in leaves if (b := fixed_bounds(backend, n, points)) is not None]
        plain = plain or (bool(bounds) and np.unique(np.hstack(bounds), axis=1).shape[1] > 1)

        def is_data(term: Term) -> bool:
            if term.name in given:
                return given[term.name] == "likelihood"
            if term.restricts:
                return False
            if term.name in cutting or (term.kind == "parameter" and term.cut):
                cut = term.parents if term.name in cutting else {term.name}
                return bool(plain or soft) and not used.issuperset(cut)
            return term.kind != "parameter"

        only_data = len(soft) == 1 and not plain and not soft[0].needs_role
        unsettled = [] if only_data else [term.name for term in soft]
        if any(
            t.unchecked or t.cut for t in found.terms if t.kind == "parameter" and not is_data(t)
        ):
            constants = (
                t.name for t in found.terms if t.kind == "potential" and t not in potentials
            )
            unsettled += [name for name in constants if name not in given]
        return cls(
            stated,
            {term.name: "likelihood" if is_data(term) else "prior" for term in found.terms},
            frozenset(cutting),
            tuple(unsettled),
        )

    def notes(self, found: Findings, censored: list[str]) -> Iterator[str]:
        """On what counts as data without being an observed variable."""
        for term in found.terms:
            name, is_data = term.name, self.every[term.name] == "likelihood"
            unless = "" if name in self.given else ", unless you give it the role 'prior'"
            if name in censored or (is_data and name in self.cutting):
                yield (
                    f"{name!r} counts as censored data, so the mass that it cuts off is part of "
                    f"the likelihood{unless}"
                )
            elif is_data and term.kind == "potential" and name not in self.unsettled:
                yield f"Potential {name!r} counts as likelihood, as it stands{unless}"


def fixed_bounds(backend: Backend, name: str, draws: Array) -> Array | None:
    """Each entry's lower and upper bound, (2, entries), if it has one and they never move."""
    at = np.repeat(draws[[0, -1]], 2, axis=0)
    (columns,) = (p.columns for p in backend.parameters if p.name == name)
    at[:, columns] = np.tile([[-_FAR], [_FAR]], (2, 1))
    with np.errstate(all="ignore"):
        bounds, again = np.sort(backend.constrain(at)[name].reshape(2, 2, -1), axis=1).round(12)
    unbounded = (np.isinf(bounds) | (np.abs(bounds) == _FAR)).all(axis=0)
    return bounds if np.allclose(bounds, again) and not unbounded.any() else None


def _only_cuts(backend: Backend, term: Term, draws: Array) -> bool:
    """Whether a potential is only ever 0 or −∞, from the draws out to far beyond them."""
    some = np.resize(draws[strided(len(draws), _PROBES)], (_PROBES, draws.shape[1]))
    reach = np.geomspace(1e-2, 1e4, _PROBES)[:, None] * np.maximum(draws.std(axis=0), 0.01)
    reach[:, backend.columns_of([p.name for p in backend.parameters if p.discrete])] = 0
    probes = np.vstack([some, some + reach * np.random.default_rng(0).normal(size=some.shape)])
    with np.errstate(all="ignore"):
        values = backend.part([term.name]).log_density(probes)
    return not values[:_PROBES].any() and not values[values > _IMPOSSIBLE].any()


def argument(roles: Mapping[str, str]) -> str:
    """How a user gives these, in Python and on the command line."""
    flags = " ".join(f"--role {name}={role}" for name, role in roles.items())
    return f"roles={dict(roles)!r} ({flags})"


def check_roles(found: Findings, roles: Mapping[str, str], allow_improper: bool) -> None:
    """Refuse roles that make no sense, and a flat prior that nothing makes proper."""
    terms = {term.name: term for term in found.terms}
    if not isinstance(roles, Mapping):
        raise InputError("roles must map names to 'prior' or 'likelihood'")
    for name, role in roles.items():
        if name not in terms:
            raise InputError(f"{name!r} has a role but is not in the model: {listing(list(terms))}")
        if role not in ROLES:
            raise InputError(f"the role of {name!r} must be 'prior' or 'likelihood', not {role!r}")
        if role == "prior" and terms[name].kind in ("observed", "imputed"):
            raise InputError(f"{name!r} is data, so its role cannot be 'prior'")
    roles = found.roles(roles)
    for term in found.terms:
        on_it = [t.name for t in found.terms if t.kind == "potential" and term.name in t.parents]
        if term.improper and not allow_improper and "prior" not in map(roles.get, on_it):
            free = [name for name in on_it if name not in roles]
            hint = (
                f"; if {free[0]!r} is its prior, pass {argument({free[0]: 'prior'})}"
                if free
                else ""
            )
            raise InputError(
                f"{term.name!r} has an improper prior, so the evidence has an arbitrary constant: "
                f"give it a proper prior, or pass allow_improper=True (--allow-improper){hint}"
            )
