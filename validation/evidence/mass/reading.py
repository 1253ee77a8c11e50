"""What kind of value each row of a likelihood is, told from its mass over one sample space.

A row has mass 1; or it is a tail probability; or it is a whole power of a row that has mass 1, and
counts that many times. Failing those, a mass that is the same at every draw is a lost constant.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from validation.core.arrays import Array
from validation.evidence.mass import rows
from validation.evidence.mass.lines import Lines
from validation.evidence.mass.rows import RowQuadrature, SampleSpace
from validation.evidence.observed import Rows, Sense

TOLERANCE = 1e-6


class Reading(NamedTuple):
    """The rows, each one's log mass, and the error of the sum of those."""

    rows: Rows
    log_masses: Array
    error: float = 0.0


class RowsAtDraws:
    """Some rows' log likelihoods as functions of their values, at each of a few draws.

    A ``believed`` family is one known to be normalised. It is given the benefit of the doubt where
    the quadrature is too rough to tell. So is a ``mixture`` of such families where too little mass
    is found, since quadrature can step over a narrow component.
    """

    def __init__(
        self,
        at_draws: Sequence[Lines],
        data: Array,
        space: SampleSpace,
        *,
        believed: bool,
        mixture: bool,
        censored: bool,
    ) -> None:
        self._each, self._data = [space.confined(lines) for lines in at_draws], data
        self._whole, self._believed, self._mixture = space.whole, believed, mixture
        self._censored = censored

    def exact_rows(self) -> Rows:
        """The rows, taking each to have mass 1. An atom at an end of the support is censored."""
        lines, data = self._each[0], self._data
        found = Rows.alike(data, Sense.PROBABILITY if self._whole else Sense.DENSITY)
        if self._whole:
            below, above = (lines(data + np.array([[-1], [1]])) == -np.inf) & self._censored
            below &= data != 0
        else:
            found.senses[atom := rows.is_atom(lines, data)] = Sense.PROBABILITY
            below, above = (rows.beside(lines, data)[[1, 3]] == -np.inf) & atom
        found.senses[below], found.senses[above] = Sense.AT_MOST, Sense.AT_LEAST
        return found

    def reading(self) -> Reading | None:
        """None if some row fits none of the explanations in the module's docstring."""
        found, nothing_lost = self.exact_rows(), np.zeros(len(self._data))
        sides = np.array([rows.tail_sides(lines, self._data) for lines in self._each])
        is_tail = (sides == sides[0]).all(axis=0) & (sides[0] != 0)
        is_absent = np.isnan(sides).all(axis=0)
        # Mass 1 takes precedence: exp(−t) is both a density and a survival function.
        is_one = self._have_mass_one(self._rules, but=is_tail | is_absent)
        is_tail &= ~is_one
        found.senses[is_tail & (sides[0] > 0)] = Sense.AT_LEAST
        found.senses[is_tail & (sides[0] < 0)] = Sense.AT_MOST
        found.counts[is_absent & ~is_one] = 0
        rest = ~(is_one | is_tail | is_absent)
        if not rest.any():
            return Reading(found, nothing_lost)
        logs, errors = np.transpose([rule[2:] for rule in self._rules], (1, 0, 2))[..., rest]
        if not np.isfinite(logs).all():
            return None
        if (counts := self._frequencies(rest)).all():
            found.counts[rest] = counts
            return Reading(found, nothing_lost)
        constant = (np.ptp(logs, axis=0) <= 1e-9 + 4 * errors.sum(axis=0)) & (errors < TOLERANCE)
        # A constant that only some rows lack is more likely a narrow mode that was stepped over.
        if len(self._each) == 1 or is_one.any() or not constant.all():
            return None
        log_masses = nothing_lost.copy()
        log_masses[rest] = logs[0]
        return Reading(found, log_masses, float(errors[0].sum()))

    @cached_property
    def _rules(self) -> list[RowQuadrature]:
        return [rows.rule_for(lines, self._data, whole=self._whole) for lines in self._each]

    def _have_mass_one(
        self, rules: list[RowQuadrature], but: np.ndarray | bool = False
    ) -> np.ndarray:
        """The rows in ``but`` have another explanation, and so get no benefit of the doubt."""
        logs, errors = np.transpose([rule[2:] for rule in rules], (1, 0, 2))
        rough = ~(errors < 0.01)
        excused = (rough | (logs < 0) & self._mixture) & self._believed & np.logical_not(but)
        return (~rough & (np.abs(logs) <= TOLERANCE + 4 * errors) | excused).all(axis=0)

    def _frequencies(self, among: np.ndarray) -> Array:
        """For each of these rows, the whole number whose root has mass 1; or else 0."""
        found = np.zeros(len(among))
        for guess in rows.powers(self._each[0], self._rules[0]):
            counts = np.nan_to_num(guess).round().clip(1)
            if (hopeful := among & (found == 0) & (np.abs(guess / counts - 1) < 0.01)).any():
                rules = [
                    rows.rule_for(_root(lines, counts), self._data, whole=self._whole)
                    for lines in self._each
                ]
                found = np.where(hopeful & self._have_mass_one(rules, but=True), counts, found)
        return found[among]


def _root(lines: Lines, powers: Array) -> Lines:
    return lambda values: lines(values) / powers
