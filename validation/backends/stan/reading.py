"""All of a program's terms, once their sum is seen to be its density."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from validation.backends.records import Findings, Term
from validation.backends.stan.layout import Layout
from validation.backends.stan.leftovers import Leftovers
from validation.backends.stan.observations import Observed
from validation.backends.stan.priors import parameter_terms
from validation.backends.stan.syntax import Program, Statement, UnreadableError, name, walk
from validation.backends.stan.terms import SOLVER, Entries, Terms, agree
from validation.backends.stan.variants import Variant
from validation.core.arrays import Array

_PROBES = 96  # for each parameter that a cut depends on
_NEGLIGIBLE = 40  # in log prior density


def _passes(cut: Variant, points: Array) -> Array:
    return np.where(cut.log_density(points) == -np.inf, -np.inf, 0.0)[:, None]


class Reading:
    def __init__(self, terms: Terms) -> None:
        self.terms, self.observed = terms, dict[str, Observed]()
        Leftovers(terms).settle()
        self.found = Findings(parameter_terms(terms))
        for variable in terms.groups.observed:
            observed = Observed(terms, variable, terms.groups.variables[variable])
            if observed.values.size:
                label = self._label(terms.spellings.get(variable, variable), variable)
                self.observed[label], terms.entries[label] = observed, observed.entries
                self.found.terms.append(replace(observed.term, name=label))
        self.found.terms += [*self._potentials(), *self._cuts()]

    @classmethod
    def of(
        cls,
        program: Program,
        data: Mapping[str, Any],
        layout: Layout,
        probes: Array,
        density: Callable[[Array], Array],
    ) -> "Reading":
        """A variable that collects densities is taken apart only if the sum is then right."""
        for sums in (True, False):
            try:
                reading = cls(Terms(program, data, layout, probes, sums=sums))
            except UnreadableError:
                if sums:
                    continue
                raise
            finite = np.isfinite(expected := density(probes))
            if agree(reading.total(probes)[finite], expected[finite]):
                return reading
        raise UnreadableError("its terms do not add up to its density")

    def total(self, points: Array) -> Array:
        names = [term.name for term in self.found.terms]
        return self.terms.part(tuple(names), jacobian=True).log_density(points)

    def _label(self, wanted: str, variable: str = "") -> str:
        taken = {*self.terms.entries, *self.terms.kinds.variables} - {variable}
        labels = (wanted, *(f"{wanted}_{number}" for number in range(2, len(taken) + 3)))
        return next(label for label in labels if label not in taken)

    def _named(self, statement: Statement) -> str:
        """As `--role` can take it."""
        number, file = statement.line
        return self._label(f"{Path(file).stem}_line_{number}".lstrip("_"))

    def _potentials(self) -> Iterator[Term]:
        terms = self.terms
        for group in terms.groups.potentials:
            entries, statements = terms.whole(group.sites), [site.statement for site in group.sites]
            parents = frozenset(terms.groups.parents(*statements))
            if parents or entries.at(terms.probes[:1]).any():
                terms.entries[label := self._named(statements[0])] = entries
                why = group.unclear or f"{statements[0].line} adds to the target"
                term = Term(label, "potential", parents, 1, unchecked=why, role=group.role)
                yield replace(term, needs_role=bool(group.unclear))

    def _cuts(self) -> Iterator[Term]:
        """Each `reject` or transformed parameter's constraint that takes mass from the prior."""
        terms, program = self.terms, self.terms.flow.program
        for each in walk((*program.transformed, *program.model)):
            if each.type and each.type != each.type.unconstrained:
                exprs = [name(each.name), *each.type.bounds.values()]
            elif each.kind == "call":
                only_says = each.exprs[0].text in ("reject", "fatal_error")
                exprs = [*terms.flow.conditions(each), *(() if only_says else each.exprs)]
            else:
                continue
            if parents := terms.flow.parameters_in(*exprs) - terms.empty:
                cut = terms.variants.cut(each)
                # What a solver's result breaks is a domain error, and looking for it takes long.
                if not SOLVER.search(cut.code) and self._bites(cut.log_density, parents):
                    terms.entries[label := self._named(each)] = Entries((), partial(_passes, cut))
                    why = f"{each.line} rejects some values"
                    yield Term(label, "potential", frozenset(parents), 1, unchecked=why)

    def _bites(self, cut: Callable[[Array], Array], parents: set[str]) -> bool:
        """Whether it rejects a point that the prior could give, moving each parameter and all."""
        terms, rng, points = self.terms, np.random.default_rng(0), []
        reach = np.geomspace(0.3, 1e5, _PROBES)[:, None]
        for moving in [*({each} for each in sorted(parents)), parents]:
            points.append(moved := np.tile(terms.probes[0], (_PROBES, 1)))
            for parameter in sorted(moving):
                kind, columns = terms.layout.types[parameter], terms.layout.named[parameter].columns
                far = (
                    reach if kind == kind.unconstrained else np.geomspace(0.3, 5, _PROBES)[:, None]
                )
                moved[:, columns] += far * rng.normal(size=moved[:, columns].shape)
        tried = np.vstack(points)
        if not (rejected := cut(tried) == -np.inf).any():
            return False
        prior = terms.part(sorted(parents), jacobian=True).log_density(tried)
        return bool((prior[rejected] > np.nanmax(prior) - _NEGLIGIBLE).any())
