"""A program's density cut into terms, each of which can be evaluated alone."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from typing import Any

import numpy as np

from validation.backends.records import Part
from validation.backends.stan.attribution import Attribution, Site
from validation.backends.stan.flow import Flow
from validation.backends.stan.jacobians import Jacobians
from validation.backends.stan.layout import Layout
from validation.backends.stan.rewriting import flattened
from validation.backends.stan.rows import Rows
from validation.backends.stan.splitting import split
from validation.backends.stan.syntax import (
    Program,
    Statement,
    UnreadableError,
    name,
)
from validation.backends.stan.variants import ROWS, Variant, Variants, verbatim
from validation.core.arrays import Array

SOLVER = re.compile(r"\b(integrate_|ode_|dae|algebra_solver|solve_newton|solve_powell)\w*\(")


def agree(ours: Array, theirs: Array, slack: float = 1) -> bool:
    return np.allclose(ours, theirs, 1e-9 * slack, 1e-7 * slack, equal_nan=True)


@dataclass(frozen=True, eq=False)
class Entries:
    """A term's values, with no Jacobian.

    If it has ``rows``, ``counts`` says how many densities each entry of its variable has, and
    ``firsts`` which entries begin a row. Otherwise it has one value.
    """

    sites: Sequence[Site]
    at: Callable[[Array], Array]
    rows: Rows | None = None
    counts: np.ndarray | None = None
    firsts: np.ndarray | None = None


@dataclass(frozen=True)
class _Summed(Part):
    """With a quicker way to its sum."""

    total: Callable[[Array], Array]

    def log_density(self, points: Array) -> Array:
        return self.total(points)


class Terms:
    """`probes` are points at which the density is finite, if any were found.

    ``entries`` gains each term as it is named.
    """

    def __init__(
        self,
        program: Program,
        data: Mapping[str, Any],
        layout: Layout,
        probes: Array,
        *,
        sums: bool,
    ) -> None:
        flat, self.kinds = flattened(program)
        flat, self.spellings = split(flat, self.kinds, sums=sums)
        self.flow, self.layout, self.probes = Flow(flat), layout, probes
        self.variants = Variants(self.flow, data, layout)
        self.jacobians = Jacobians(self.variants, self.kinds)
        self.entries: dict[str, Entries] = {}
        self._summing = cache(self._summing_of)
        self.data = self._data()
        self.empty = {*self.flow.parameters, *self.flow.data} - {*layout.named, *self.data}
        self.groups = Attribution(self.flow, self.kinds, self._idle(), self.empty)

    def _data(self) -> dict[str, np.ndarray]:
        """The values of those that the density uses, transformed data among them."""
        steps = self.flow.increments
        exprs = [e for each in steps for e in (*each.exprs, *self.flow.conditions(each))]
        names = sorted(self.flow.data_in(*exprs, indices=True))
        return self.variants.data_named(names)

    def _idle(self) -> set[Statement]:
        """The increments that these data never let run."""
        flow = self.flow
        steps = [s for s in self.flow.increments if not flow.parameters_in(*flow.conditions(s))]
        new = {s: (verbatim(f"{ROWS}[{i}] = 1;", name(ROWS)),) for i, s in enumerate(steps, 1)}
        program = self.variants.reporting(new, len(steps) + 1)
        ran = self.variants.of(program, [ROWS]).outputs(self.probes[:1])[ROWS][0]
        return {each for each, did in zip(steps, ran, strict=False) if did == 0}

    def is_unbounded(self, parameter: str) -> np.ndarray:
        """Whether its range is infinite, for each entry or for all."""
        kind = self.layout.types[parameter]
        if not kind.elementwise:
            return np.array([not any(word in kind.base for word in ("simplex", "unit", "corr"))])
        lower, upper, _ = self.jacobians.bounds(parameter, self.probes[:1])
        return np.isinf(upper - lower)[0]

    def _summing_of(self, statements: tuple[Statement, ...], wanted: tuple[str, ...]) -> Variant:
        return self.variants.of(self.variants.summing(statements), wanted)

    def without_jacobians(self, variant: Variant, points: Array) -> Array:
        """Its log density, (n, 1)."""
        own = self.jacobians.among(variant.declares)
        with np.errstate(invalid="ignore"):
            jacobian = sum(self.jacobians.entries(each, points).sum(axis=1) for each in own)
            value = variant.log_density(points)
            return np.where(value == -np.inf, value, value - jacobian)[:, None]

    def whole(self, sites: Sequence[Site]) -> Entries:
        if not sites:
            return Entries(sites, lambda points: np.zeros((len(points), 1)))
        variant = self._summing(tuple(site.statement for site in sites), ())
        return Entries(sites, lambda points: self.without_jacobians(variant, points))

    def by_rows(self, sites: Sequence[Site], shape: tuple[int, ...]) -> Entries:
        """Entry by entry if that gives the same sum, and otherwise `whole`."""
        whole = self.whole(sites)
        if not sites or not all(site.place for site in sites):
            return whole
        try:
            rows = Rows(self.variants, self.kinds, sites, shape)
            variant = self.variants.of(rows.densities(), **rows.data)

            def at(points: Array) -> Array:
                return variant.outputs(points, -np.inf)[ROWS][:, : prod(shape)]

            # A solver takes other steps where it needs no derivatives.
            slack = 1e5 if SOLVER.search(variant.code) else 1
            if agree(at(self.probes).sum(axis=1), whole.at(self.probes)[:, 0], slack):
                return Entries(sites, at, rows, *rows.census(self.probes[0]))
        except UnreadableError:
            return whole
        return whole

    def total(self, names: Iterable[str]) -> Variant:
        """The increments of these terms, with any of them that are parameters declared."""
        sites = (site for each in names for site in self.entries[each].sites)
        own = tuple(each for each in names if each in self.layout.named)
        return self._summing(tuple(site.statement for site in sites), own)

    def part(self, names: Sequence[str], *, jacobian: bool) -> Part:
        kept = self.jacobians.among(names) if jacobian else []

        def values(term: str, points: Array) -> Array:
            own = self.entries[term].at(points)
            if term not in kept:
                return own
            added = self.jacobians.entries(term, points)
            with np.errstate(invalid="ignore"):
                return own + (added if own.shape[1] > 1 else added.sum(axis=1, keepdims=True))

        def pointwise(points: Array) -> Array:
            return np.hstack([points[:, :0], *(values(each, points) for each in names)])

        @cache
        def surplus() -> list[str]:
            return [k for k in self.jacobians.among(self.total(names).declares) if k not in kept]

        def gradient(points: Array) -> Array:
            others = sum(self.jacobians.gradient(each, points) for each in surplus())
            return self.total(names).gradient(points) - others

        def total(points: Array) -> Array:
            cuts = any(not self.entries[k].sites and k not in self.layout.named for k in names)
            if cuts or not names or surplus():
                return pointwise(points).sum(axis=1)
            return self.total(names).log_density(points)

        return _Summed(pointwise, gradient, total)


def one_value(entries: Entries) -> Entries:
    return replace(entries, at=lambda points: entries.at(points).sum(axis=1, keepdims=True))
