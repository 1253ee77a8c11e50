"""The residuals of a model of any framework, from its back end's replicates."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from validation.backends.base import Backend
from validation.backends.from_density import FromDensity, censored_sides, sides_of
from validation.backends.premises.likelihood import LikelihoodMass, likelihood_of
from validation.backends.premises.roles import Roles, argument
from validation.backends.records import Findings, Term, labels_of
from validation.core.arrays import Array, strided
from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.residuals.ranks import REPLICATES
from validation.residuals.statistics import Statistic
from validation.residuals.variable import Column, Variable, grid_step
from validation.residuals.verdict import DRAWS, FEWEST_ROWS, examine, unchecked
from validation.runs.schema import ResidualsEntry

_WORK = 5 * 10**9  # in the units of Backend.cost. Past it, fewer draws are replicated
_FEWEST_DRAWS, _MOST_VARIABLES = 2, 30
_HUGE = 1e100


class UndrawableError(Exception):
    """The message says why a model has no replicates."""


class Observations:
    """The observed variables that can be examined, by `names`, and `notes` on any that cannot.

    `points` are posterior draws, (n, d).
    """

    def __init__(
        self, backend: Backend, found: Findings, roles: Mapping[str, str], points: Array
    ) -> None:
        self._backend, self._points, self._values = backend, points, backend.observed()
        self._terms = {t.name: t for t in found.terms if t.kind == "observed"}
        self._context = backend, found, points, roles
        self._samplers: dict[str, FromDensity] = {}
        self._rows = {name: self._read(term) for name, term in self._terms.items()}
        apart = self._data_apart(found, roles)
        why = {name: self._obstacle(term, apart, found) for name, term in self._terms.items()}
        self.names = [name for name in why if not why[name] and self._values[name].size]
        self.notes = [f"{quote(name)} was not examined: {why[name]}" for name in why if why[name]]

    @cached_property
    def _mass(self) -> LikelihoodMass:
        return likelihood_of(*self._context)

    def _read(self, term: Term) -> tuple[Array, Array]:
        """Which rows are censored, and how often each counts."""
        y = self._values[term.name].ravel().astype(float)
        if term.unchecked and (reading := self._mass.readings.get(term.name)):
            return sides_of(reading.rows.senses), reading.rows.counts
        sides = np.zeros(len(y))
        if term.censored and term.entries == len(y) > 0:
            part = self._backend.over_data(term.name)
            sides = censored_sides(part, self._points[0], y, whole=term.discrete)
        return sides, np.ones(len(y))

    def _data_apart(self, found: Findings, roles: Mapping[str, str]) -> dict[str, set[str]]:
        """Terms of the likelihood that are no sample of their own, with what they depend on.

        They may hold the censored rows of another variable, or its weights or truncation.
        """
        every = Roles.of(self._backend, found, roles, self._points).every
        parents, apart = {term.name: term.parents for term in found.terms}, {}
        used = {name for term in found.terms if term.kind != "potential" for name in term.parents}
        for term in found.terms:
            if term.kind == "observed":
                values = self._values[term.name]
                alike = values.size > 1 and np.ptp(1.0 * values) == 0 and len(self._terms) > 1
                if alike or (values.size and self._rows[term.name][0].all()):
                    apart[term.name] = set(term.parents)
            elif term.kind != "imputed" and every[term.name] == "likelihood":
                hidden = [parents[name] for name in term.parents - used]
                apart[term.name] = set(term.parents).union(*hidden)
        return apart

    def _obstacle(self, term: Term, apart: Mapping[str, set[str]], found: Findings) -> str:
        if term.name in found.hidden:
            return "its values cannot be seen"
        if term.unchecked and term.name not in self._mass.readings:
            return "its likelihood does not have mass 1"
        others = [name for name in apart if name != term.name and apart[name] & term.parents]
        if others and term.parents <= set().union(*(apart[name] for name in others)):
            potentials = [name for name in others if name not in self._terms]
            hint = (
                f"; if it is a prior, pass {argument({potentials[0]: 'prior'})}"
                if potentials
                else ""
            )
            return f"{listing(others)} may censor, truncate or weight it{hint}"
        if term.name in apart:
            return "its values are all alike, or all censored"
        return ""

    def variable(self, name: str, more: Mapping[str, np.ndarray] | None = None) -> Variable:
        """`more` are further predictors. Those of another shape are left out."""
        values = self._values[name]
        axes = self._backend.axes(name, values.shape)
        columns = [
            column._replace(own=own)
            for own, arrays in ((False, more or {}), (True, self._backend.predictors(name)))
            for label, array in arrays.items()
            for column in columns_of(label, array, values.shape)
        ]
        if values.ndim > 1:
            places = np.indices(values.shape).reshape(values.ndim, -1).astype(str)
            columns += map(Column, axes, places)

        def label(row: int) -> str:
            at = zip(axes.items(), np.unravel_index(row, values.shape), strict=True)
            return quote(labels_of(name, {dim: [each[i]] for (dim, each), i in at})[0])

        return Variable(name, values, columns, *self._rows[name], label=label)

    def replicates(self, point: Array, count: int, rng: Generator) -> dict[str, Array]:
        """Of each variable in `names`: (count, its size). The density serves if draws fail."""
        if not self._samplers:
            try:
                drawn = self._backend.replicates(point, count, rng)
            except Exception as error:  # a distribution may have no way to be drawn from
                by_rows = all(self._terms[k].entries == self._values[k].size for k in self.names)
                if not (by_rows and self._mass.readings.keys() >= {*self.names}):
                    raise UndrawableError(first_line(error)) from None
                self._samplers = {name: self._sampler(name) for name in self.names}
        try:
            drawn = {k: each(point, count, rng) for k, each in self._samplers.items()} or drawn
        except InputError as error:
            raise UndrawableError(str(error)) from None
        flat = {name: drawn[name].reshape(count, -1).astype(float) for name in self.names}
        for name, values in flat.items():
            if values.shape[1] != self._values[name].size or np.isnan(values).any():
                raise UndrawableError(f"those of {quote(name)} are NaN, or of another shape")
        return {name: values.clip(-_HUGE, _HUGE) for name, values in flat.items()}

    def _sampler(self, name: str) -> FromDensity:
        reading = self._mass.readings[name]
        return FromDensity(self._backend.over_data(name), reading, grid_step(reading.rows.values))

    def residuals(
        self,
        seed: int,
        more: Mapping[str, np.ndarray] | None = None,
        statistics: Mapping[str, Statistic] | None = None,
    ) -> ResidualsEntry:
        rng = np.random.default_rng([seed, 4])
        each = {name: self.variable(name, more) for name in self.names}
        # Variables of a value or two, as a loop makes them, are examined as one.
        small = [k for k, v in each.items() if v.values.size < FEWEST_ROWS]
        sets = [[name] for name in each if name not in small] + [small] * bool(small)
        variables = [each[names[0]] if len(names) == 1 else _joined(each, names) for names in sets]
        kept = [k for k, v in enumerate(variables) if v.counts is not None and v.counts.any()]
        notes = list(self.notes)
        if len(kept) > _MOST_VARIABLES:
            notes.append(f"only the first {_MOST_VARIABLES} observed variables were examined")
        if not (kept := kept[:_MOST_VARIABLES]):
            return unchecked(*notes or ["the model has no observed variable"])
        affordable = _WORK // (REPLICATES * max(self._backend.cost(), 1))
        draws = strided(len(self._points), int(np.clip(affordable, _FEWEST_DRAWS, DRAWS)))

        def replicates() -> Iterator[list[Array]]:
            for point in self._points[draws]:
                drawn = self.replicates(point, REPLICATES, rng)
                yield [np.hstack([drawn[name] for name in sets[k]]) for k in kept]

        try:
            found = examine([variables[k] for k in kept], replicates(), rng, statistics)
        except UndrawableError as error:
            return unchecked(*notes, f"there are no replicates: {error}")
        return {**found, "notes": [*notes, *found["notes"]]}


def first_line(error: Exception) -> str:
    return (str(error).splitlines() or [type(error).__name__])[0]


def _joined(variables: Mapping[str, Variable], names: Sequence[str]) -> Variable:
    parts = [variables[name] for name in names]
    labels = [part.label(row) for part in parts for row in range(part.values.size)]

    def stacked(field: str) -> Any:
        return np.concatenate([np.ravel(getattr(part, field)) for part in parts])

    known = {field: stacked(field) for field in ("values", "censored", "counts")}
    return Variable(f"{names[0]} … {names[-1]}", label=labels.__getitem__, **known)


def columns_of(name: str, array: Any, shape: tuple[int, ...]) -> Iterator[Column]:
    """An array as columns for data of this shape: itself, along one axis, or a matrix's columns."""
    array = np.asarray(array)
    if array.dtype.kind in "mM":  # times and durations are numbers
        array = np.where(np.isnat(array), np.nan, array.astype(np.int64))
    if array.shape == shape or np.squeeze(array).shape == tuple(n for n in shape if n > 1):
        yield Column(name, array.ravel())
    elif (array := np.squeeze(array)).ndim == 1 and len(array) in shape:
        after = (1,) * (len(shape) - 1 - shape.index(len(array)))
        yield Column(name, np.broadcast_to(array.reshape(-1, *after), shape).ravel())
    elif array.ndim == 2 and shape and array.shape.count(shape[0]) == 1:
        for j, column in enumerate(array.T if len(array) == shape[0] else array):
            yield from columns_of(f"{name}[{j}]", column, shape)
