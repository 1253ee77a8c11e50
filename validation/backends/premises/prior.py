"""What the prior of a model integrates to.

A sampler sees only the product of all terms. The evidence that belongs to its posterior is
∫ likelihood × prior / ∫ prior, and the denominator is one number for the whole model.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from validation.backends.base import Backend
from validation.backends.premises.integral import column_labels
from validation.backends.records import Findings, Part, Term
from validation.core.arrays import Array, strided
from validation.core.errors import InputError
from validation.core.text import listing
from validation.evidence.estimator import integrate
from validation.evidence.integrand import Integrand
from validation.evidence.mass.exact import Masses, by_gaussian_formula, by_quadrature
from validation.evidence.mass.sampler import CHAINS, sample
from validation.evidence.result import Correction, Evidence, pooled_error
from validation.evidence.space import Space

_DRAWS = 250  # in each chain
_WALKED = 3  # dimensions in which a random walk finds the tails, with no gradient to compile
_AS_WRITTEN = "compare only with models that share it"


@dataclass
class Normalisation:
    """What dividing by the prior's mass does to an estimate.

    It names the variables that were ``measured``, are ``improper``, or stand for ``censored`` data.
    """

    corrections: list[Correction] = field(default_factory=list)
    errors: list[tuple[float, float]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    measured: list[str] = field(default_factory=list)
    improper: list[str] = field(default_factory=list)
    censored: list[str] = field(default_factory=list)

    @property
    def shift(self) -> float:
        return sum(each.value for each in self.corrections)

    @property
    def mcse(self) -> float:
        return pooled_error(self.errors)[0]

    def divide(self, name: str, reason: str, mass: Evidence) -> None:
        self.errors.append((mass.mcse**2, mass.error_df))
        rounding = 4 * mass.mcse if mass.method == "exact" else 0.0
        if abs(mass.log_evidence) > rounding + 1e-12:
            self.corrections.append(Correction(name, reason, -mass.log_evidence, mass.mcse))
            self.notes.append(f"corrected by {-mass.log_evidence:+.6g} for {name!r}: {reason}")

    def applied(self, estimate: Evidence) -> Evidence:
        mcse, error_df = pooled_error([(estimate.mcse**2, estimate.error_df), *self.errors])
        return replace(
            estimate.qualified([], self.notes),
            log_evidence=estimate.log_evidence + self.shift,
            mcse=mcse,
            error_df=error_df,
            corrections=tuple(self.corrections),
        )


class PriorMass:
    """Measures a model's prior, given the role of every term.

    The posterior's ``points`` only say where to start looking.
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
        self._backend, self._found, self._roles = backend, found, roles
        self._allow_improper, self._rng = allow_improper, np.random.default_rng([seed, 1])
        self._terms = {term.name: term for term in found.terms}
        flat = np.concatenate(points) if points.ndim > 2 else points
        self._starts = np.resize(flat[strided(len(flat), CHAINS)], (CHAINS, flat.shape[1]))
        self._columns = {p.name: np.r_[p.columns] for p in backend.parameters}
        self._log_masses = {term.name: term.log_mass for term in found.terms}
        self._result = Normalisation()

    def normalisation(self) -> Normalisation:
        """Terms whose mass is a constant are settled one by one, and the rest jointly."""
        self._result.doubts += self._misordered()
        groups: list[set[str]] = []
        unsettled = {term.name for term in self._found.terms if not self._settle(term)}
        for name in sorted(unsettled):
            family = self._with_ancestors([name])
            joined = family.union(*(group for group in groups if group & family))
            groups = [*(group for group in groups if not group & family), joined]
        for group in groups:
            self._settle_jointly(sorted(group), sorted(group & unsettled))
        return self._result

    def _misordered(self) -> list[str]:
        """A sum over latents is shared among terms in their order, so no prior may follow data."""
        terms = [t for t in self._found.terms if t.summed and (t.kind == "potential" or t.cut)]
        return [
            f"{data.name!r} is likelihood and {prior.name!r} is prior, and they share discrete "
            "latents: declare the prior first"
            for data, prior in combinations(terms, 2)
            if data.summed & prior.summed
            if (self._roles[data.name], self._roles[prior.name]) == ("likelihood", "prior")
        ]

    def _settle(self, term: Term) -> bool:
        result, name = self._result, term.name
        mass = None
        if term.unchecked and term.kind == "parameter" and not term.improper:
            mass = self._constant_mass(term)
        harmless = mass and abs(mass.log_evidence + term.log_mass) <= 4 * mass.mcse + 1e-12
        if self._roles[name] == "likelihood" and not harmless:
            if term.cut:
                result.censored.append(name)
            elif not term.unchecked:
                result.divide(name, term.why, Evidence(term.log_mass))
            return True
        if term.kind == "potential":
            if not term.parents:
                value = float(self._backend.part([name]).log_density(self._starts[:1])[0])
                why = (
                    "it changes the mass of the discrete priors"
                    if term.summed
                    else "a constant in a prior cancels"
                )
                result.divide(name, why, Evidence(value))
            return not term.parents
        if term.improper:
            result.divide(name, term.why, Evidence(term.log_mass))
            shaping = (t for t in self._found.terms if t.kind == "potential" and name in t.parents)
            if all(self._roles[each.name] != "prior" for each in shaping):
                result.improper.append(name)
                result.notes.append(
                    f"{name!r} has an improper prior, taken as density 1: {_AS_WRITTEN}"
                )
        elif not term.unchecked:
            result.measured += [name] if term.why else []
            result.divide(name, term.why, Evidence(term.log_mass))
        elif mass is None:
            self._log_masses[name] = 0.0
            return False
        elif math.isinf(mass.log_evidence):
            self._improper([name])
        else:
            self._log_masses[name] += mass.log_evidence
            result.measured.append(name)
            total = replace(mass, log_evidence=self._log_masses[name])
            result.divide(name, self._measured([name]), total)
        return True

    def _constant_mass(self, term: Term) -> Evidence | None:
        """Its mass, if that needs no sampling and is the same whatever its parents are."""
        if not (parents := sorted(self._with_ancestors(term.parents))):
            return self._same_mass(term, self._starts[:1])
        # Most masses that vary do so within the posterior, which saves sampling the parents.
        near = self._same_mass(term, self._starts[[0, -1]])
        return near and self._same_mass(term, self._spanning(parents))

    def _same_mass(self, term: Term, bases: Array) -> Evidence | None:
        part = term.simpler or self._backend.part([term.name])
        if (masses := self._exactly(part, bases, self._columns[term.name])) is None:
            return None
        logs, errors = (column[~np.isnan(masses.logs)] for column in masses)
        if 2 * len(logs) <= len(bases):
            return None
        if np.isposinf(logs).all():
            return Evidence(math.inf)
        best = int(np.where(np.isfinite(logs), errors, np.inf).argmin())
        constant = np.abs(logs - logs[best]) <= 4 * (errors + errors[best]) + 1e-9
        if not (constant & np.isfinite(logs)).all():
            return None
        return Evidence(float(logs[best]), float(errors[best]))

    def _spanning(self, parents: list[str]) -> Array:
        """Points at which these parameters run from their posterior to their prior's far tails."""
        integrand, columns, _ = self._restricted(parents)
        if len(columns) <= _WALKED:
            integrand = Integrand(integrand.log_density, None)
        drawn = sample(integrand, self._starts[:, columns], 1, self._rng)[:, 0]
        centre, bases = np.median(drawn, axis=0), self._starts[:7].copy()
        low, high = (centre + 2 * (np.quantile(drawn, q, axis=0) - centre) for q in (0.03, 0.97))
        sides = self._rng.random((2, len(columns))) < 0.5
        sides = np.vstack([sides, ~sides, np.zeros_like(sides[0]), np.ones_like(sides[0])])
        bases[1:, columns] = np.where(sides, high, low)
        return bases

    def _settle_jointly(self, names: list[str], culprits: list[str]) -> None:
        flat = any(self._terms[n].improper or math.isinf(self._log_masses[n]) for n in names)
        mass = self._joint_mass(names)
        if math.isinf(mass.log_evidence) or (flat and not mass.reliable):
            self._improper(culprits)
        elif mass.reliable:
            # Settled ancestors have been corrected for already.
            log_mass = mass.log_evidence - sum(self._log_masses[name] for name in names)
            reason = self._measured(culprits)
            self._result.measured += culprits
            self._result.divide(", ".join(culprits), reason, replace(mass, log_evidence=log_mass))
        else:
            self._result.doubts.append(
                f"the prior's mass could not be measured for {listing(culprits)} "
                f"({self._terms[culprits[0]].unchecked}); in the attempt, {mass.warnings[0]}"
            )

    def _joint_mass(self, names: list[str]) -> Evidence:
        if data := [name for name in names if name in self._result.censored]:
            return Evidence(0.0, reliable=False, warnings=(f"it depends on censored {data[0]!r}",))
        integrand, columns, part = self._restricted(names)
        masses = self._exactly(part, self._starts[:1], columns)
        if masses is not None and not np.isnan(masses.logs[0]):
            return Evidence(float(masses.logs[0]), float(masses.errors[0]))
        draws = sample(integrand, self._starts[:, columns], _DRAWS, self._rng)
        angles = tuple(np.flatnonzero(np.isin(columns, self._found.angles)).tolist())
        try:
            seed = int(self._rng.integers(2**31))
            labels = np.array(column_labels(self._backend))[columns].tolist()
            return integrate(integrand, draws, Space.plain(len(columns), angles, labels), seed)
        except InputError as error:
            return Evidence(0.0, reliable=False, warnings=(str(error),))

    def _exactly(self, part: Part, bases: Array, columns: np.ndarray) -> Masses | None:
        if np.isin(columns, self._found.angles).any():
            return None
        if part.gradient and len(columns) > 1:
            masses = by_gaussian_formula(part.log_density, part.gradient, bases, columns, self._rng)
            if masses is not None and not np.isnan(masses.logs).all():
                return masses
        return by_quadrature(part.pointwise, bases, columns, self._rng)

    def _restricted(self, names: list[str]) -> tuple[Integrand, np.ndarray, Part]:
        """These terms as a density of their own coordinates, which are also returned."""
        part = self._backend.part(names)
        own = [self._columns[name] for name in names if name in self._columns]
        columns = np.concatenate([np.zeros(0, dtype=int), *own])

        def whole(x: Array) -> Array:
            points = np.tile(self._starts[0], (len(x), 1))
            points[:, columns] = x
            return points

        gradient = part.gradient
        integrand = Integrand(
            lambda x: part.log_density(whole(x)),
            gradient and (lambda x: gradient(whole(x))[:, columns]),
        )
        return integrand, columns, part

    def _with_ancestors(self, names: Iterable[str]) -> set[str]:
        family = list(names)
        for name in family:
            family += self._terms[name].parents.difference(family)
        return set(family)

    def _measured(self, names: list[str]) -> str:
        reasons = dict.fromkeys(self._terms[name].unchecked for name in names)
        return f"{' and '.join(reasons)}, so the prior's mass was measured"

    def _improper(self, names: list[str]) -> None:
        text = f"the prior of {listing(names)} has no finite mass that could be found"
        if self._allow_improper:
            self._result.improper += names
            self._result.notes.append(f"{text}, and is taken as it stands: {_AS_WRITTEN}")
        else:
            advice = "make it proper, or pass allow_improper=True (--allow-improper)"
            self._result.doubts.append(f"{text}: {advice}")
