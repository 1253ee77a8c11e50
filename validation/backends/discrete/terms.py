"""The sum over the latents, shared among the model's other terms by the chain rule.

With Z(k) the sum of the latents' priors times the first k terms, term k becomes Z(k) / Z(k − 1):
its density given the terms before it. Priors come first, so they stay a prior, and the data's
terms are their likelihood. Each independent part of the sum is one entry, as it is in a mixture.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from validation.backends.discrete.grid import Grid, UnsummableError
from validation.backends.discrete.tables import Tables
from validation.backends.records import Term
from validation.core.arrays import Array

_ORDER = {"parameter": 0, "imputed": 0, "potential": 1, "observed": 2}
_ROUNDING = 1e-6  # of each entry's mass: PyMC holds a literal such as 0.5 in single precision
_NEVER = -700  # a log density that people write for −∞
_FLOOR = 600  # below a row's best cell: far enough to change nothing, and still not 0


class Link:
    """The term `name`, given those `before` it."""

    def __init__(self, tables: Tables, name: str, before: Sequence[str]) -> None:
        names = [*before, name]
        self._sum = tables.whole if len(names) == len(tables.names) else tables.sum_of(names)
        own = tables.owners[np.isin(tables.owners, names)] == name
        self.parts = np.array([*dict.fromkeys(self._sum.components[own])], dtype=int)
        self._others = (tables.owners[tables.factor_of] != name)[:, None]

    def logs(self, values: Array) -> Array:
        after, before = (self._sum.log_sums(v)[self.parts] for v in (values, values * self._others))
        return after - np.where(np.isneginf(before), 0, before)

    def weights(self, values: Array) -> Array:
        """The gradient of the total of `logs`."""
        before = self._sum.probabilities(values * self._others) * self._others
        return self._sum.probabilities(values) - before


class Mass:
    """The latents' priors alone, whose sum should be 1."""

    def __init__(self, tables: Tables) -> None:
        self._sum, self.parts = tables.sum_of(tables.grid.names), np.zeros(1, dtype=int)
        self.weights, self._allowed = self._sum.probabilities, _ROUNDING * len(tables.grid.sizes)

    def logs(self, values: Array) -> Array:
        return self._sum.log_sums(values).sum(axis=0, keepdims=True)

    def is_off(self, values: Array) -> bool:
        """Points at which the priors' arguments are invalid do not count."""
        logs = self.logs(values)
        return bool((np.abs(logs[np.isfinite(logs)]) > self._allowed).any())


class Supplier:
    """A potential that stands in for the prior of masked latents, and so takes over their mass."""

    def __init__(self, link: Link, mass: Mass) -> None:
        self._link, self._mass, self.parts = link, mass, np.r_[link.parts, mass.parts]

    def logs(self, values: Array) -> Array:
        return np.vstack([self._link.logs(values), self._mass.logs(values)])

    def weights(self, values: Array) -> Array:
        return self._link.weights(values) + self._mass.weights(values)


class Chain:
    """The `terms` of a joint model once its latents are gone, and the `links` of those that change.

    If the latents' priors lose mass, as where one range depends on another and can be empty, that
    is a further term, named for the last of them.
    """

    def __init__(self, grid: Grid) -> None:
        self._latents = frozenset(grid.names)
        self._joint = {t.name: t for t in grid.found.terms if t.name not in grid.idle}
        priors = [self._joint[name] for name in grid.names]
        touched = [t for t in self._joint.values() if t.parents & self._latents and t not in priors]
        own = {p.name for p in grid.joint.parameters} - self._latents
        fixed = [t.name for t in (*priors, *touched) if own.isdisjoint({t.name, *t.parents})]
        self.tables = tables = Tables(grid, [t.name for t in (*priors, *touched)], fixed)
        self._probed = tables.values(grid.probes)
        self.mass, cuts = Mass(tables), [t.name for t in touched if self._only_rules_out(t)]
        self.links: dict[str, Link | Mass | Supplier] = {}
        self.terms = [t for t in self._joint.values() if t.name not in tables.names]
        self.leaks = self.mass.is_off(self._probed)
        flat = {t.name for t in priors if t.improper}
        stated = (t.name for t in touched if t.kind == "potential" and flat <= t.parents)
        supplier = next((name for name in stated if flat and name not in cuts), None)
        if self.leaks and not supplier:
            self.links[priors[-1].name] = self.mass
            self.terms.append(self._lost_mass(priors))
        touched.sort(key=lambda term: (_ORDER[term.kind], term.name not in cuts))
        for k, term in enumerate(touched):
            before = [t.name for t in (*priors, *touched[:k])]
            link = Link(tables, term.name, before)
            self.links[term.name] = Supplier(link, self.mass) if term.name == supplier else link
            self.terms.append(self._summed(term, touched[:k], restricts=term.name in cuts))

    def _only_rules_out(self, term: Term) -> bool:
        """Whether it is a potential that cuts the latents' prior, as τ₁ < τ₂ does."""
        if term.kind != "potential" or not term.parents <= self._latents:
            return False
        values = self._probed[self.tables.owners[self.tables.factor_of] == term.name]
        used = {name for t in self._joint.values() if t is not term for name in t.parents}
        return term.parents <= used and not values[values > _NEVER].any()

    def _lost_mass(self, priors: list[Term]) -> Term:
        if odd := [t.name for t in priors if (t.unchecked or t.mixture) and not t.improper]:
            total = np.exp(self.mass.logs(self._probed)[0, 0])
            why = f"the priors sum to {total:.6g} over the values that could be found, and not to 1"
            raise UnsummableError(odd, why)
        parents = frozenset().union(*(t.parents for t in priors)) - self._latents
        why = "the discrete priors do not sum to 1"
        term = Term(priors[-1].name, "potential", parents, entries=1, unchecked=why)
        return replace(term, summed=self._latents, restricts=True)

    def _summed(self, term: Term, before: list[Term], *, restricts: bool) -> Term:
        """It depends on all that tells of its latents: their priors, and earlier terms."""
        reached = [term, *(self._joint[name] for name in self._latents if self.leaks)]
        for each in reached:
            latents = each.parents & self._latents | {each.name} & self._latents
            near = [
                *map(self._joint.__getitem__, latents),
                *(t for t in before if t.parents & latents),
            ]
            reached += [t for t in near if t not in reached]
        names = {name for t in reached for name in t.parents}
        names |= {t.name for t in reached if t.kind in ("parameter", "imputed")}
        changed = replace(
            term,
            parents=frozenset(names - self._latents - {term.name}),
            entries=len(self.links[term.name].parts),
            summed=self._latents & names,
            restricts=restricts,
        )
        if restricts:
            return replace(changed, unchecked="it rules out some values of the discrete latents")
        return replace(changed, mixture=True) if term.kind == "parameter" else changed

    @cached_property
    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Which factors are rows of data, and how many each component of the sum has."""
        whole, observed = self.tables.whole, [t.name for t in self.terms if t.kind == "observed"]
        data = np.isin(self.tables.owners, observed)
        return data, np.bincount(whole.components[data], minlength=len(data) + len(whole.homes))

    def ties_rows(self, name: str) -> bool:
        """Whether a row of this variable shares a latent with some other row."""
        return bool(
            (self._rows[1][self.tables.whole.components[self.tables.owners == name]] > 1).any()
        )

    def for_new_rows(self, values: Array) -> tuple[Array, np.ndarray]:
        """The values without the rows that have latents to themselves, and which those are."""
        (data, counts), whole = self._rows, self.tables.whole
        alone = data & (counts[whole.components] == 1)
        return values * ~alone[self.tables.factor_of, None], counts[whole.homes] == 1

    def left_out(self, name: str, values: Array) -> Array:
        """Each row's log density given the rest, from 1 / p(y | rest) = E[1 / p(y | z) | all].

        That fails where p(y | z) is zero, since the posterior never goes there. So it gets a floor.
        """
        tables, own = self.tables, self.tables.owners[self.tables.factor_of] == name
        _, starts, rows = np.unique(tables.factor_of[own], return_index=True, return_inverse=True)
        best, floored = np.maximum.reduceat(values[own], starts), values.copy()
        floored[own] = np.maximum(values[own], best[rows] - _FLOOR)
        inverses = tables.whole.probabilities(floored)[own] * np.exp(best[rows] - floored[own])
        changes = tables.whole.log_sums(floored) - tables.whole.log_sums(values)
        logs = best - np.log(np.add.reduceat(inverses, starts))
        return np.where(changes.sum(axis=0) < 1e-6, logs, np.nan)
