"""An observed variable's term: at its data, at other values, and drawn from."""

from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from validation.backends.records import Observation, Part, Term
from validation.backends.stan.attribution import Group
from validation.backends.stan.families import family_of, is_discrete
from validation.backends.stan.layout import stans_order
from validation.backends.stan.priors import is_plain
from validation.backends.stan.rows import VALUES, with_values
from validation.backends.stan.syntax import Program, Type, UnreadableError, name
from validation.backends.stan.terms import Terms
from validation.backends.stan.variants import ROWS, Variant, declaration, verbatim
from validation.core.arrays import Array
from validation.core.errors import InputError

_LARGEST = 2**31 - 2  # of Stan's whole numbers, with room to add one


class Observed:
    """Its values are those entries of a `variable` that have a density."""

    def __init__(self, terms: Terms, variable: str, group: Group) -> None:
        self._terms, self._variable, self._whole = terms, variable, terms.data[variable]
        entries = self._entries = terms.by_rows(group.sites, self._whole.shape)
        self._plain = is_plain(terms, entries) and not group.unclear
        self._kept = (
            np.ones(self._whole.size, bool) if entries.counts is None else entries.counts > 0
        )
        self._firsts = np.ones(1, bool) if entries.firsts is None else entries.firsts
        self.entries = replace(entries, at=lambda at: entries.at(at)[:, self._firsts])
        self.is_whole = bool(self._kept.all())
        self.values = self._whole if self.is_whole else self._whole.ravel()[self._kept]
        variates = [v for site in group.sites for v in terms.flow.variates(site.value)]
        calls = [each.call for each in variates if variable in terms.flow.data_in(each.value)]
        discrete = any(c.text.endswith("mf") or is_discrete(family_of(c)) for c in calls)
        parents = terms.groups.parents(*(site.statement for site in group.sites))
        term = Term(
            variable, "observed", frozenset(parents), int(self._firsts.sum()), discrete=discrete
        )
        if not self._plain:
            why = group.unclear or "it is not just one of Stan's distributions"
            term = replace(term, unchecked=why)
        if self._plain and discrete and term.entries == self.values.size:
            term = replace(term, unmeasured="each value has one of Stan's own mass functions")
        elif not (entries.rows or group.unclear or any(each.own for each in variates)):
            term = replace(term, unmeasured="taken as written")
        self.term = term

    @property
    def observation(self) -> Observation:
        return Observation(self.values, lambda: self._over_data)

    def predictors(self) -> dict[str, np.ndarray]:
        """The data that its density uses. Those that are only indices are labels."""
        flow, exprs = self._terms.flow, [site.value for site in self._entries.sites]
        numbers, found = flow.data_in(*exprs), {}
        for key in sorted(
            flow.data_in(*exprs, indices=True) - {self._variable} - self._terms.empty
        ):
            values = self._terms.data[key] if key in numbers else self._terms.data[key].astype(str)
            if self.is_whole and values.ndim:
                found[key] = values
            elif values.shape[: self._whole.ndim] == self._whole.shape:
                found[key] = values[self._kept.reshape(self._whole.shape)]
        return found

    def _joined(self, points: Array) -> Array:
        """Points that are followed by the values, as points followed by the whole variable."""
        size = self._terms.layout.dimension
        whole = np.tile(self._whole.ravel().astype(float), (len(points), 1))
        whole[:, self._kept] = points[:, size:]
        return np.hstack([points[:, :size], whole])

    def _summing(self) -> Program:
        """The term as an increment, in the values."""
        variants, sites = self._terms.variants, self._entries.sites
        if self._plain:
            new = {}
            for site in sites:
                first, *rest = site.value.args
                first = first.replaced({name(self._variable): name(VALUES)})
                moved = site.value._replace(args=(first, *rest))
                new[site.statement] = (replace(site.statement, exprs=(moved,)),)
            return variants.only(new)
        summing = variants.summing(site.statement for site in sites)
        return with_values(summing, {name(self._variable): name(VALUES)})

    @property
    def _type(self) -> Type:
        kind = self._terms.flow.data[self._variable].unconstrained
        return replace(kind, base="real") if kind.base == "int" and not self.term.discrete else kind

    def _with_free_values(self, program: Program) -> Variant:
        terms, rows, whole = self._terms, self._entries.rows, self._whole
        program = replace(
            program, parameters=(*program.parameters, declaration(self._type, VALUES))
        )
        order = terms.layout.dimension + stans_order(self._type, whole.shape, whole.size)
        data = {**terms.variants.data, **(rows.data if rows else {})}
        return Variant(program, data, terms.layout, [VALUES], order)

    def _by_entries(self, reported: Array) -> Array:
        """A value at which no statement would speak of a row is impossible for it."""
        values, spoken_of = np.split(reported, 2, axis=1)
        return np.where(spoken_of > 0, values, -np.inf)[:, self._firsts]

    @cached_property
    def _reporting(self) -> Program:
        if rows := self._entries.rows:
            return rows.at_other_values(plain=self._plain)
        moved = {name(self._variable): name(VALUES)}
        values = {site.statement: site.value.replaced(moved) for site in self._entries.sites}
        new = {
            statement: (verbatim(f"{ROWS}[1] += {value}; {ROWS}[2] = 1;", value, name(ROWS)),)
            for statement, value in values.items()
        }
        return with_values(self._terms.variants.reporting(new, 2), moved)

    @cached_property
    def _over_data(self) -> Part:
        if self.term.discrete:
            return self._by_calls()
        try:
            variant = self._with_free_values(self._reporting)
            variant.outputs(self._joined(np.c_[self._terms.probes[:1], [self.values.ravel()]]))
        except UnreadableError:  # some functions take only data
            return self._by_calls()
        summing = cache(lambda: self._with_free_values(self._summing()))
        size = self._terms.layout.dimension
        return Part(
            lambda points: self._by_entries(variant.outputs(self._joined(points), -np.inf)[ROWS]),
            lambda points: summing().gradient(self._joined(points))[:, size:][:, self._kept],
        )

    def _by_calls(self) -> Part:
        """For values that cannot be parameters."""
        rows, size = self._entries.rows, self._terms.layout.dimension
        function = self._terms.variants.as_function(self._reporting, {VALUES: self._type.kind})

        def at(point: Array) -> Array:
            values = point[size:].reshape(self._whole.shape)
            if self._type.base == "int":
                values = values.clip(-_LARGEST, _LARGEST).astype(int)
            try:
                return function(point[:size], **{VALUES: values}, **(rows.data if rows else {}))
            except RuntimeError:  # Stan refuses such data
                return np.zeros(2 * len(self._firsts))

        return Part(
            lambda points: self._by_entries(np.array([*map(at, self._joined(points))])), None
        )

    @cached_property
    def _drawing(self) -> Variant | None:
        if not (self._plain and (rows := self._entries.rows)):
            return None
        try:
            variant = self._terms.variants.of(rows.draws(), **rows.data)
            variant.outputs(self._terms.probes[:1])
        except UnreadableError:
            return None
        return variant

    def drawn(self, point: Array, count: int, seed: int) -> Array:
        """Each row is drawn given the data's other rows, if its density depends on them."""
        if self._drawing is None:
            raise InputError(f"Stan has no generator for the density of {self.term.name!r}")
        draws = self._drawing.outputs(np.tile(point, (count, 1)), seed=seed)[ROWS][:, self._kept]
        if np.isnan(draws).any():
            raise InputError(f"Stan refused to draw {self.term.name!r} at such parameters")
        return draws.reshape(count, *self.values.shape)
