"""Each parameter's term: what its declaration and its densities suggest of its mass."""

import math
from dataclasses import replace
from graphlib import TopologicalSorter

import numpy as np
from scipy.sparse.csgraph import connected_components

from validation.backends.records import Term
from validation.backends.stan.attribution import Group, Site
from validation.backends.stan.families import (
    domain_of,
    family_of,
    is_tail,
    support_of,
    varies_by_row,
)
from validation.backends.stan.syntax import Expr
from validation.backends.stan.terms import Entries, Terms, one_value

_UNIFORM = "it has no stated prior, and so is uniform"
_MOST_FOLLOWED = 3000  # entries, among which a circle is looked for


def is_plain(terms: Terms, entries: Entries) -> bool:
    """Whether no entry has more than one density, and each is one of Stan's own, as it stands."""
    own = {function.name for function in terms.flow.program.functions}

    def plain(site: Site) -> bool:
        if site.density != site.value or site.value.text in own or is_tail(site.value):
            return False
        if terms.flow.parameters_in(*terms.flow.conditions(site.statement)):
            return False
        return not _is_broadcast(terms, site) and family_of(site.value) != "von_mises"

    once = entries.counts is not None and bool((entries.counts.round() <= 1).all())
    return once and all(map(plain, entries.sites))


def _is_broadcast(terms: Terms, site: Site) -> bool:
    """Whether one number has a density for each entry of an argument."""
    assert site.density
    variate, *args = site.density.args
    if terms.kinds(variate).rank or family_of(site.density).endswith("_glm"):
        return False
    family = family_of(site.density)
    return any(varies_by_row(family, i, terms.kinds(arg)) for i, arg in enumerate(args, 1))


def parameter_terms(terms: Terms) -> list[Term]:
    """Parents come first. Densities that are no parameter's own prior are made potentials."""
    groups = {name: terms.groups.variables[name] for name in terms.layout.named}
    for name, group in groups.items():
        terms.entries[name] = terms.by_rows(group.sites, terms.layout.named[name].shape)
        _part_with_reversed_data(terms, name, group)
    names = [*groups]
    edges = np.array([np.isin(names, [*_parents(terms, name)]) for name in names])
    circles = connected_components(edges, connection="strong")[1]
    for circle in np.flatnonzero(np.bincount(circles) > 1):
        terms.groups.potentials.append(joint := Group(role="prior"))
        for name in np.array(names)[circles == circle].tolist():
            joint.sites += groups[name].sites
            groups[name].sites, terms.entries[name] = [], terms.whole([])
    order = TopologicalSorter({name: sorted(_parents(terms, name)) for name in names})
    return [_term(terms, name) for name in order.static_order()]


def _parents(terms: Terms, name: str) -> set[str]:
    in_bounds = terms.flow.parameters_in(*terms.layout.types[name].bounds.values()) - terms.empty
    sites = terms.groups.variables[name].sites
    return (in_bounds | terms.groups.parents(*(site.statement for site in sites))) - {name}


def _part_with_reversed_data(terms: Terms, name: str, group: Group) -> None:
    """A second density about data, as in `mu ~ normal(y, 1)`, may be their likelihood."""
    counts, flow = terms.entries[name].counts, terms.flow
    several = counts is not None and counts.round().max() > 1
    for site in [each for each in group.sites if each.density]:
        assert site.density
        centre = site.density.args[1:2]
        about_data = flow.data_in(*centre) and not flow.parameters_in(*centre)
        if about_data and (several or _is_broadcast(terms, site)):
            group.sites = [each for each in group.sites if each is not site]
            why = f"it is a further density of {name!r}, about data"
            terms.groups.potentials.append(Group([site], unclear=why))
    if group.sites is not terms.entries[name].sites:
        terms.entries[name] = terms.by_rows(group.sites, terms.layout.named[name].shape)


def _term(terms: Terms, name: str) -> Term:
    entries, kind = terms.entries[name], terms.layout.types[name]
    size = math.prod(terms.layout.named[name].shape)
    confined = not kind.elementwise or not kind.bounds.keys().isdisjoint(("lower", "upper"))
    term = Term(name, "parameter", frozenset(_parents(terms, name)), confined=confined)
    if not entries.sites and kind.elementwise:
        terms.entries[name] = replace(entries, at=lambda points: np.zeros((len(points), size)))
    elif entries.firsts is not None and not (kind.elementwise and _by_entries(entries)):
        terms.entries[name] = one_value(entries)
    term = replace(term, entries=terms.entries[name].at(terms.probes[:1]).shape[1])
    if terms.groups.variables[name].imputed:
        return replace(term, kind="imputed")
    if not entries.sites:
        return _flat(terms, term)
    if entries.counts is not None and (bare := entries.counts == 0).any():
        if (bare & terms.is_unbounded(name)).any():
            return replace(term, improper=True)
        return replace(term, unchecked="some of its entries have no stated prior")
    if not is_plain(terms, entries):
        return replace(term, unchecked="its prior is not just one of Stan's distributions")
    densities = [site.value for site in entries.sites]
    if not all(_suits(terms, name, each) for each in densities):
        if not kind.elementwise:
            return replace(term, unchecked=f"its type, {kind.base}, confines its prior")
        # With parents it may be censored data. With none there is nothing that it could tell of.
        role = "" if term.parents else "prior"
        return replace(term, unchecked="its bounds may cut its prior", cut=True, role=role)
    arguments = [arg for each in densities for arg in each.args[1:]]
    if name in terms.flow.parameters_in(*arguments) and not _is_a_chain(terms, name):
        return replace(term, unchecked="its entries' priors depend on each other")
    return term


def _by_entries(entries: Entries) -> bool:
    assert entries.counts is not None
    return bool(np.all(entries.firsts == (entries.counts > 0)))


def _flat(terms: Terms, term: Term) -> Term:
    name, shape = term.name, terms.layout.named[term.name].shape
    if terms.is_unbounded(name).any():
        return replace(term, improper=True)
    if terms.layout.types[name].base == "simplex":
        volume = -math.prod(shape[:-1]) * math.lgamma(shape[-1])
        return replace(term, log_mass=volume, why=_UNIFORM)
    if term.parents or not terms.layout.types[name].elementwise:
        return replace(term, unchecked=_UNIFORM)
    lower, upper, _ = terms.jacobians.bounds(name, terms.probes[:1])
    return replace(term, log_mass=float(np.log(upper - lower).sum()), why=_UNIFORM)


def _suits(terms: Terms, name: str, density: Expr) -> bool:
    """Whether the parameter's type leaves the whole of this density's support."""
    kind, domain = terms.layout.types[name], domain_of(family_of(density))
    if not kind.elementwise or domain not in ("", "vector"):
        return kind.base == domain
    low, high, _ = support_of(density)
    lower, upper, _ = terms.jacobians.bounds(name, terms.probes[:1])

    def leaves(key: str, end: Expr | None, values: np.ndarray, side: int) -> bool:
        if np.isinf(values).all() or kind.bounds[key] == end:
            return True
        fixed = not terms.flow.parameters_in(kind.bounds[key])
        if end is None or end.kind != "literal" or not fixed:
            return False
        return bool((side * values >= side * float(end.text)).all())

    return leaves("lower", low, lower, -1) and leaves("upper", high, upper, 1)


def _is_a_chain(terms: Terms, name: str) -> bool:
    """Whether its entries can be ordered so that each one's prior depends on earlier ones alone."""
    columns, entries = np.r_[terms.layout.named[name].columns], terms.entries[name]
    before = entries.at(terms.probes[:1])
    if before.size != len(columns) or len(columns) > _MOST_FOLLOWED:
        return False
    moved = np.tile(terms.probes[0], (len(columns), 1))
    moved[range(len(columns)), columns] += 0.1
    return bool(
        connected_components(entries.at(moved) != before, connection="strong")[0] == before.size
    )
