"""Turn the integral of a density as written into an evidence: of what data, under what prior."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from validation.backends.base import Backend
from validation.backends.premises.likelihood import likelihood_of
from validation.backends.premises.prior import Normalisation, PriorMass
from validation.backends.premises.roles import Roles, argument, fixed_bounds
from validation.backends.premises.unit_mass import UnitMass
from validation.backends.records import Findings
from validation.core.arrays import Array
from validation.core.text import listing
from validation.evidence.observed import Observed, Rows, Sense
from validation.evidence.premises import Claim, Premise
from validation.evidence.result import Correction, Evidence

_NO_MATTER = 0.01  # the largest error with which two readings can be said to agree


class Meaning:
    """Tests the priors' masses, settles each term's role, and corrects an integral for both.

    ``points`` are posterior draws, (n, d).
    """

    def __init__(
        self,
        backend: Backend,
        found: Findings,
        roles: Mapping[str, str],
        points: Array,
        allow_improper: bool,
        seed: int,
    ) -> None:
        self._backend, self._points = backend, points
        self._allow_improper, self._seed = allow_improper, seed
        tested = UnitMass(backend, found, points, seed)
        self._found, self._routes = tested.found, tested.routes
        self._roles = Roles.of(backend, self._found, roles, points)
        self._found.terms = [
            replace(term, unchecked="it cuts the support")
            if term.name in self._roles.cutting
            else term
            for term in self._found.terms
        ]

    def applied(self, integral: Evidence) -> Evidence:
        found, masses = self._found, self._normalised(self._roles.every)
        likelihood = likelihood_of(self._backend, found, self._points, self._roles.given)
        for correction in likelihood.corrections:
            mass = Evidence(-correction.value, correction.mcse)
            masses.divide(correction.variable, correction.reason, mass)
        roles, neutral = self._roles_premise(integral, masses, likelihood.corrections)
        potentials = [
            term.name
            for term in found.terms
            if term.kind == "potential"
            and self._roles.every[term.name] != "prior"
            and term.name not in neutral
        ]
        rows, unbounded = self._censored_rows(masses.censored)
        observed = Observed.of([*likelihood.rows, *rows], [*potentials, *found.hidden, *unbounded])
        observed = replace(observed, vectors=likelihood.vectors, dropped=found.dropped)
        estimate = replace(masses.applied(integral), observed=observed)
        notes = self._roles.notes(found, masses.censored)
        twice = self._counted_twice(potentials, likelihood.corrections)
        return estimate.qualified(twice, [*notes, *likelihood.notes, *found.notes]).resting_on(
            self._prior_premise(masses), likelihood.premise(potentials), roles
        )

    def _counted_twice(self, potentials: list[str], restored: list[Correction]) -> list[str]:
        """A constant that was put back into a likelihood may be there already, as a potential."""
        terms = (t for t in self._found.terms if t.name in potentials and not t.parents)
        constants = [term.name for term in terms if term.name not in self._roles.given]
        if not (constants and restored):
            return []
        name = restored[0].variable
        return [
            f"{listing(constants)} may be the constant that the likelihood of {name!r} lacks, "
            f"which was put back: if so, pass {argument({name: 'likelihood'})}"
        ]

    def _normalised(self, roles: Mapping[str, str]) -> Normalisation:
        return PriorMass(
            self._backend, self._found, roles, self._points, self._allow_improper, self._seed
        ).normalisation()

    def _prior_premise(self, masses: Normalisation) -> Premise:
        parts = [f"{listing(names)}: 1, by {route}" for route, names in self._routes.items()]
        parts += [f"{listing(masses.measured)}: measured"] if masses.measured else []
        parts += (
            [f"{listing(masses.improper)}: improper, taken as written"] if masses.improper else []
        )
        doubts = [*self._found.doubts, *masses.doubts]
        if masses.improper and not doubts:
            return Premise.callers(Claim.PRIOR, "; ".join(parts))
        return Premise.tested(Claim.PRIOR, "; ".join(parts), doubts)

    def _roles_premise(
        self, integral: Evidence, masses: Normalisation, of_likelihood: list[Correction]
    ) -> tuple[Premise, set[str]]:
        """Measure each unsettled potential both ways. Also returns those for which these agree."""
        roles, terms = self._roles, {term.name: term for term in self._found.terms}
        stated = [f"{listing(list(roles.given))}: as you stated"] if roles.given else []
        cuts = [
            n for n, t in terms.items() if (t.cut or n in roles.cutting) and n not in roles.given
        ]
        stated += [f"{listing(cuts)}: a cut, by whether anything uses what it cuts"] if cuts else []
        how = "; ".join(stated) or "each is a parameter's own prior, or the data's density"
        if not (names := roles.unsettled):
            return Premise.tested(Claim.ROLES, how), set()
        how = "; ".join([*stated, f"{listing(names)}: measured both as prior and as likelihood"])
        as_written = integral.log_evidence + masses.shift
        restored = sum(correction.value for correction in of_likelihood)
        # The effects of two potentials can cancel, so each is tried alone as well.
        for tried in dict.fromkeys([names, *((name,) for name in names)]):
            other = self._normalised({**roles.every, **dict.fromkeys(tried, "prior")})
            gap, error = other.shift + restored - masses.shift, math.hypot(other.mcse, masses.mcse)
            if other.doubts or error > _NO_MATTER or abs(gap) > 4 * error + 1e-9:
                break
            masses.errors.append((gap**2, math.inf))
        else:
            if not any(terms[name].needs_role for name in names):
                return Premise.tested(Claim.ROLES, f"{how}, which agree"), set(names)
        as_prior = "could not be measured" if other.doubts else f"is {as_written + gap:.4f}"
        odd = [f" ({terms[name].unchecked})" for name in names if terms[name].needs_role]
        doubt = (
            f"{listing(names)} could be prior or likelihood{''.join(odd[:1])}. As likelihood the "
            f"log evidence is {as_written:.4f}, and with {listing(tried)} as prior it {as_prior}: "
            f"pass {argument(dict.fromkeys(names, 'prior'))}, or 'likelihood' for any that is data"
        )
        return Premise.tested(Claim.ROLES, how, [doubt]), set()

    def _censored_rows(self, names: list[str]) -> tuple[list[Rows], list[str]]:
        """The bounds of cut variables that stand for data, and those that have no fixed bounds."""
        rows, unbounded = [], []
        for name in names:
            if (bounds := fixed_bounds(self._backend, name, self._points)) is None:
                unbounded.append(name)
                continue
            for bound, sense in zip(bounds, (Sense.AT_LEAST, Sense.AT_MOST), strict=True):
                rows.append(Rows.alike(bound[np.isfinite(bound)], sense))
        return rows, unbounded
