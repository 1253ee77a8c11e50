"""Test that a likelihood has mass 1 over its data, and find what kind of value each row is."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from validation.backends.base import Backend
from validation.backends.premises.roles import argument
from validation.backends.records import Findings, Part, Term
from validation.core.arrays import Array, spaced, strided
from validation.core.text import listing
from validation.evidence.mass.exact import Masses, by_gaussian_formula, halves
from validation.evidence.mass.reading import TOLERANCE, Reading, RowsAtDraws
from validation.evidence.mass.rows import SampleSpace
from validation.evidence.observed import Rows, Sense
from validation.evidence.premises import Claim, Premise
from validation.evidence.result import Correction

_DRAWS = 3
_SAMPLED_ROWS, _ROWS_AT_ONCE, _NUMBERS_AT_ONCE = 200, 5000, 2**19
_GAUSSIAN_VALUES = 300, 3000  # at most, in one of the framework's own families and in any other
# A density that a user writes seldom says where it applies.
_USUAL_SPACES = [
    SampleSpace(whole=False),
    SampleSpace(whole=False, low=0),
    SampleSpace(whole=False, low=0, high=1),
    SampleSpace(whole=False, low=-math.pi, high=math.pi),
    SampleSpace(whole=False, low=0, high=2 * math.pi),
    SampleSpace(whole=True),
    SampleSpace(whole=True, low=0),
    SampleSpace(whole=True, low=1),
    SampleSpace(whole=True, low=0, high=1),
]


@dataclass
class LikelihoodMass:
    """What the test found. ``readings`` are by variable, and lack those that are in doubt."""

    rows: list[Rows] = field(default_factory=list)
    readings: dict[str, Reading] = field(default_factory=dict)
    corrections: list[Correction] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    routes: dict[str, list[str]] = field(default_factory=dict)
    vectors: int = 0

    def log_masses(self, name: str) -> Array | float:
        """What each of a variable's entries is too high by."""
        reading = self.readings.get(name)
        return reading.log_masses if reading and reading.log_masses.any() else 0.0

    def premise(self, potentials: list[str]) -> Premise:
        routes = self.routes | ({"taken as written": potentials} if potentials else {})
        how = "; ".join(f"{listing(names)}: {route}" for route, names in routes.items())
        if "taken as written" in routes and not self.doubts:
            return Premise.callers(Claim.LIKELIHOOD, how)
        return Premise.tested(Claim.LIKELIHOOD, how or "the model has no data", self.doubts)


def likelihood_of(
    backend: Backend, found: Findings, points: Array, roles: Mapping[str, str]
) -> LikelihoodMass:
    """``points`` are posterior draws, (n, d). An observed variable with a role is vouched for."""
    result, observed = LikelihoodMass(), backend.observed()
    bases = points[strided(len(points), _DRAWS)]
    imputing = any(term.kind == "imputed" for term in found.terms)
    for term in found.terms:
        if term.kind != "observed" or not observed[term.name].size:
            continue
        if term.unmeasured:
            sense = Sense.PROBABILITY if term.discrete else Sense.DENSITY
            result.routes.setdefault(term.unmeasured, []).append(term.name)
            result.rows.append(Rows.alike(observed[term.name], sense))
            if not term.unchecked:
                result.readings[term.name] = Reading(result.rows[-1], np.zeros(1))
            continue
        name, variable = term.name, _Variable(backend, term, observed[term.name], bases)
        reading, route = variable.read(imputing)
        if term.summed and reading and reading.log_masses.any():
            reading = None  # what was measured at some values of the latents may differ at others
        if name in roles and (reading is None or reading.log_masses.any()):
            reading, route = Reading(variable.as_declared(), np.zeros(1)), "taken as written"
        result.routes.setdefault(route, []).append(name)
        result.rows.append(reading.rows if reading else variable.as_declared())
        result.vectors += variable.entries if Sense.TIED in result.rows[-1].senses[:1] else 0
        if reading is None:
            result.doubts.append(variable.doubt())
            continue
        result.readings[name] = reading
        if reading.log_masses.any():
            why = "its likelihood leaves out a constant, which was measured over its data"
            value = -float(reading.log_masses.sum())
            result.corrections.append(Correction(name, why, value, reading.error))
        if (counts := reading.rows.counts).max() > 1:
            result.notes.append(
                f"the rows of {name!r} have frequency weights, and count as {counts.sum():,.0f}"
            )
    # A density that lost its normaliser can look like a tail: exp(−λt) for λ·exp(−λt).
    own = [term.name for term in found.terms if term.unchecked and term.name in result.readings]
    exact = (
        np.isin(rows.senses, [Sense.AT_LEAST, Sense.AT_MOST], invert=True) for rows in result.rows
    )
    if own and not any(each.any() for each in exact) and own[0] not in roles:
        result.doubts.append(
            f"every row of {listing(own)} is a tail probability: either all are censored, or the "
            f"density lacks its normaliser. If they are censored, {_vouching(own[0])}"
        )
    return result


def _vouching(name: str) -> str:
    return f"pass {argument({name: 'likelihood'})}"


class _Variable:
    """An observed variable's term, as a function of its values at each of some draws."""

    def __init__(self, backend: Backend, term: Term, data: np.ndarray, bases: Array) -> None:
        self._term, self._data = term, np.ravel(data).astype(float)
        self._part: Part = backend.over_data(term.name)
        # One draw serves for a built-in family, whose rows already cover many parameter values.
        self._bases = bases if term.unchecked else bases[:1]
        self._at_data = self._evaluated(self._bases[0], self._data[None])[0]
        self.entries = self._at_data.size
        self.by_rows = self.entries == self._data.size and self._rows_are_apart()

    def read(self, imputing: bool) -> tuple[Reading | None, str]:
        """Its rows and their masses, or None if they are in doubt; and how they were measured.

        A partly imputed vector has mass 1 only with its missing entries, so it is not measured.
        """
        if self.entries > self._data.size or not np.isfinite(self._at_data).all():
            return None, "not measured"
        if self.by_rows:
            return self._read_by_rows(), "each row was summed or integrated"
        believed = not self._term.unchecked and (imputing or self._term.censored)
        masses = None if believed else self._gaussian_masses()
        if masses is None:
            if self._term.unchecked:
                return None, "not measured"
            route = "one of the framework's own families of vectors, not measured"
            return Reading(self.as_declared(), np.zeros(1)), route
        route, slack = "integrated by the Gaussian formula", TOLERANCE + 4 * masses.errors.max()
        if np.abs(masses.logs).max() <= slack:
            return Reading(self.as_declared(), np.zeros(1)), route
        if len(self._bases) > 1 and np.ptp(masses.logs) <= slack:
            return Reading(self.as_declared(), masses.logs[:1], float(masses.errors[0])), route
        return None, route

    def _evaluated(self, base: Array, values: Array) -> Array:
        with np.errstate(all="ignore"):
            return self._part.pointwise(np.hstack([np.tile(base, (len(values), 1)), values]))

    def _rows_are_apart(self) -> bool:
        """Whether no row's likelihood changes with the others' values."""
        subsets, others = halves(len(self._data)), np.roll(self._data, 1)
        for moved in np.array_split(
            subsets, min(subsets.size // _NUMBERS_AT_ONCE + 1, len(subsets))
        ):
            after = self._evaluated(self._bases[0], np.where(moved, others, self._data))
            if not (moved | np.isclose(after, self._at_data, 1e-12, 1e-12, equal_nan=True)).all():
                return False
        return True

    def _some(self, rows: np.ndarray, space: SampleSpace) -> RowsAtDraws:
        step, term = max(_NUMBERS_AT_ONCE // len(self._data), 1), self._term

        def lines(base: Array, values: Array) -> Array:
            """NaN stands for a row's own datum."""
            found = []
            for start in range(0, len(values), step):
                some = values[start : start + step]
                whole = np.tile(self._data, (len(some), 1))
                whole[:, rows] = np.where(np.isnan(some), self._data[rows], some)
                found.append(self._evaluated(base, whole)[:, rows])
            return np.vstack(found)

        return RowsAtDraws(
            [partial(lines, base) for base in self._bases],
            self._data[rows],
            space,
            believed=not term.unchecked,
            mixture=term.mixture,
            censored=term.censored,
        )

    def _read_by_rows(self) -> Reading | None:
        """Find the sample space on some rows, preferring one that needs no constant; read all."""
        term, every = self._term, np.arange(len(self._data))
        sample, readings = spaced(len(every), _SAMPLED_ROWS), {}
        for space in _USUAL_SPACES if term.unchecked else [SampleSpace(term.discrete)]:
            suits = space.holds(self._data).all() and (space.whole or not term.discrete)
            if suits and (reading := self._some(sample, space).reading()):
                if not reading.log_masses.any():
                    readings = {space: reading}
                    break
                readings[space] = reading
        # exp(−y²/2) of positive data may be a normal or a half-normal, with different constants.
        constants = [each.log_masses for s, each in readings.items() if s.high == math.inf]
        constants = constants or [each.log_masses for each in readings.values()]
        if not constants or np.ptp(constants, axis=0).max() > 1e-3:
            return None
        space, reading = next(iter(readings.items()))
        if len(sample) < len(every) and not (term.unchecked or term.censored):
            return Reading(self._some(every, space).exact_rows(), np.zeros(len(every)))
        if len(sample) < len(every):
            chunks = np.array_split(every, -(-len(every) // _ROWS_AT_ONCE))
            parts = [part for chunk in chunks if (part := self._some(chunk, space).reading())]
            if len(parts) < len(chunks):
                return None
            rows = Rows(*map(np.concatenate, zip(*(part.rows for part in parts), strict=True)))
            log_masses = np.concatenate([part.log_masses for part in parts])
            reading = Reading(rows, log_masses, sum(part.error for part in parts))
        return self._on_a_grid(reading, sample) if term.unchecked and not space.whole else reading

    def _on_a_grid(self, reading: Reading, sample: np.ndarray) -> Reading:
        """Recognise rounded data, whose term is the probability of a cell and not a density.

        Integrated over the cell's position, such a term gives the cell's width.
        """
        places = 2 * self._data / math.exp(reading.log_masses[0])  # at the cells' middles or ends
        if np.ptp(reading.log_masses) > TOLERANCE or np.abs(places - places.round()).max() > 1e-4:
            return reading
        if reading.log_masses.any():
            cells = Reading(Rows.alike(self._data, Sense.PROBABILITY), np.zeros(len(places)))
            return cells if self._data.any() else reading
        if (counts := SampleSpace(whole=True)).holds(self._data).all():
            summed = self._some(sample, counts).reading()
            if summed and not summed.log_masses.any():
                reading.rows.senses[reading.rows.senses == Sense.DENSITY] = Sense.EITHER
        return reading

    def _gaussian_masses(self) -> Masses | None:
        part, size, term = self._part, len(self._data), self._term
        if not part.gradient or term.discrete or size > _GAUSSIAN_VALUES[bool(term.unchecked)]:
            return None
        points = np.hstack([self._bases, np.tile(self._data, (len(self._bases), 1))])
        columns, rng = np.arange(-size, 0), np.random.default_rng(0)
        with np.errstate(all="ignore"):
            masses = by_gaussian_formula(part.log_density, part.gradient, points, columns, rng)
        return masses if masses is not None and np.isfinite(masses.logs).all() else None

    def as_declared(self) -> Rows:
        """The rows as the model declares them, with no measurement.

        A vector is tied, as shares are, if changing its largest entry alone makes it impossible.
        """
        sense = Sense.PROBABILITY if self._term.discrete else Sense.DENSITY
        if not self.by_rows:
            moved, largest = np.tile(self._data, (2, 1)), np.abs(self._data).argmax()
            step = 1 if self._term.discrete else 1e-3 * self._data[largest]
            moved[:, largest] += [-step, step]
            possible = self._evaluated(self._bases[0], moved).sum(axis=1) > -np.inf
            if self._term.tied or not possible.any():
                sense = Sense.TIED
        return Rows.alike(self._data, sense)

    def doubt(self) -> str:
        name = self._term.name
        if not np.isfinite(self._at_data).all():
            return f"some values of {name!r} lie outside the support of its distribution"
        if self.entries > self._data.size:
            return (
                f"{name!r} has {self._data.size:,} values but {self.entries:,} terms, so each is "
                "counted several times: make its parameters' shapes match the data's"
            )
        because = f" ({self._term.unchecked})" if self._term.unchecked else ""
        problem = (
            "does not have mass 1 over its data, nor lack just a constant"
            if self.by_rows
            else "is of all its values at once, so its mass over them could not be measured"
        )
        advice = (
            "give it its normaliser" if self.by_rows else "return one log density for each value"
        )
        return (
            f"the likelihood of {name!r} {problem}{because}: {advice}, or to take it as it is "
            f"written, {_vouching(name)}"
        )
