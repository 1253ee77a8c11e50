"""The roles of the increments that are the density of no one variable."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from validation.backends.stan.attribution import Group, Site, Subject, factors_of
from validation.backends.stan.flow import is_selection
from validation.backends.stan.observations import Observed
from validation.backends.stan.syntax import Body, Expr, Statement, UnreadableError, name
from validation.backends.stan.terms import Terms
from validation.backends.stan.tokens import OURS
from validation.backends.stan.variants import ROWS, verbatim
from validation.evidence.mass.exact import by_gaussian_formula

Lot = list[Statement]

_COUNT, _STEP = f"{OURS}count", 1e-5
_MOST_VALUES = 1000  # of which a formula is tested for being the Gaussian density
_UNCLEAR: dict[Subject, str] = {
    "own data": "it is your own density, of data that are in no one variable",
    "residuals": "it is a density of data and parameters together",
    "unclear": "it is a density of data and parameters together",
}


def _group(lot: Lot, role: str = "", unclear: str = "") -> Group:
    return Group([Site(each) for each in lot], role, unclear)


class Leftovers:
    """Moves each into a variable's group or a potential of its own."""

    def __init__(self, terms: Terms) -> None:
        self._terms, self._flow, self._groups = terms, terms.flow, terms.groups
        self._stated = {name for name, group in terms.groups.variables.items() if group.sites}
        self._has_data = bool(terms.groups.observed or self._lots("data") or self._lots("own data"))

    def _lots(self, subject: Subject) -> list[Lot]:
        return [lot for each, lot in self._groups.left if each == subject]

    def _variates(self, lot: Lot) -> list[Expr]:
        return [variate.value for each in lot for variate in self._groups.variates(each)]

    def _subjects(self, lot: Lot) -> set[str]:
        return self._flow.parameters_in(*self._variates(lot)) - self._terms.empty

    def settle(self) -> None:
        potentials = self._groups.potentials
        potentials += [_group(lot, role="likelihood") for lot in self._lots("data")]
        for subject, why in _UNCLEAR.items():
            lots = self._lots(subject)
            if subject == "residuals":
                lots = [
                    lot for lot in lots if not (self._as_imputed(lot) or self._as_residuals(lot))
                ]
            potentials += [_group(lot, unclear=why) for lot in lots]
        for lot in self._lots("parameters"):
            self._to_the_prior(lot, self._subjects(lot) or self._groups.parents(*lot))
        formulas = self._without_priors(self._lots("formula"))
        formulas = formulas if self._has_data else self._without_gaussian_data(formulas)
        behind = {each for lot in self._lots("parameters") for each in self._subjects(lot)}
        for lot in formulas:
            near = self._groups.parents(*lot) & behind and self._is_bare(lot)
            potentials.append(_group(lot, unclear="it is not the Jacobian" if near else ""))

    def _to_the_prior(self, lot: Lot, subjects: set[str]) -> None:
        """It is one parameter's prior if the others in it have their own."""
        if len(owners := self._owners(subjects)) == 1:
            self._groups.variables[min(owners)].sites += map(Site, lot)
        else:
            self._groups.potentials.append(_group(lot, role="prior"))

    def _owners(self, subjects: set[str]) -> set[str]:
        return subjects - self._stated or subjects

    def _is_bare(self, lot: Lot) -> bool:
        """Whether it uses no density and no array of data."""
        exprs = [e for each in lot for e in (*each.exprs, *self._flow.conditions(each))]
        densities = any(any(self._flow.variates(each.exprs[0])) for each in lot)
        return not densities and not self._flow.containers(self._flow.data_in(*exprs))

    def _without_priors(self, formulas: list[Lot]) -> list[Lot]:
        """A formula is prior if it is a variate's Jacobian, or if without it there is none."""
        groups, covered = self._groups, set(self._stated)
        for densities, subjects in self._connected():
            near = [f for f in formulas if groups.parents(*f) & subjects and self._is_bare(f)]
            together = [each for lot in near for each in lot]
            volumes = self._log_volumes(densities, subjects) if near else np.zeros(0)
            covered |= set() if volumes is None else subjects
            if volumes is not None and near:
                gaps = (
                    self._terms.whole([*map(Site, together)]).at(self._terms.probes)[:, 0] - volumes
                )
                if np.ptp(gaps) < 1e-4:
                    self._to_the_prior(together, subjects)
                    formulas = [lot for lot in formulas if lot not in near]
        flat = {k for k in self._terms.layout.named if self._terms.is_unbounded(k).any()} - covered
        left = []
        for lot in formulas:
            no_data = self._is_bare(lot) and not self._flow.data_in(*(s.exprs[0] for s in lot))
            if self._has_data and no_data and (shaped := groups.parents(*lot) & flat):
                self._to_the_prior(lot, shaped)
            else:
                left.append(lot)
        return left

    def _connected(self) -> list[tuple[Lot, set[str]]]:
        """The densities of transformed parameters, joined where they share what is behind those."""
        joined: list[tuple[Lot, set[str]]] = []
        for lot in self._lots("parameters"):
            if subjects := self._owners(self._subjects(lot)):
                for other in [each for each in joined if each[1] & subjects]:
                    joined.remove(other)
                    lot, subjects = [*other[0], *lot], subjects | other[1]
                joined.append((lot, subjects))
        return joined

    def _log_volumes(self, densities: Lot, subjects: set[str]) -> np.ndarray | None:
        """log |det ∂ variates / ∂ subjects| at each probe; None if the variates are too few."""
        terms, named = self._terms, self._terms.layout.named
        columns = np.concatenate([np.r_[named[each].columns] for each in sorted(subjects)])
        size, unknown = len(columns), np.full(len(terms.probes), np.nan)
        new = {each: self._listing(each) for each in densities}
        program = terms.variants.reporting(new, size + 1)
        count = verbatim(f"int {_COUNT} = 1;")
        generated = (program.generated[0], count, program.generated[1])
        steps = np.zeros((size, terms.layout.dimension))
        steps[range(size), columns] = _STEP
        try:
            variant = terms.variants.of(replace(program, generated=generated))
            if variant.outputs(terms.probes[:1])[ROWS][0, 0] < size:
                return None
            slopes = [
                variant.outputs(at + steps)[ROWS] - variant.outputs(at - steps)[ROWS]
                for at in terms.probes
            ]
        except UnreadableError:  # as when there are too many
            return unknown
        own = (terms.jacobians.entries(k, terms.probes) for k in terms.jacobians.among(subjects))
        with np.errstate(invalid="ignore"):
            return np.linalg.slogdet(np.array(slopes)[..., 1:])[1] - sum(j.sum(axis=1) for j in own)

    def _listing(self, statement: Statement) -> Body:
        """Adds its variates' entries to a list, whose first entry counts them."""
        steps = []
        for value in dict.fromkeys(self._variates([statement])):
            flat = f"to_array_1d({value})" if self._terms.kinds(value).rank else f"{{{value}}}"
            each = f"{_COUNT} += 1; {ROWS}[1] += 1; {ROWS}[{_COUNT}] = {OURS}entry;"
            steps.append(verbatim(f"for ({OURS}entry in {flat}) {{ {each} }}", value, name(ROWS)))
        return tuple(steps)

    def _without_gaussian_data(self, formulas: list[Lot]) -> list[Lot]:
        """They are the likelihood of some data if they are Gaussian in those, with a fixed mass."""
        terms, flow = self._terms, self._flow

        def is_own(lot: Lot) -> bool:  # a constant that comes from data may be their Jacobian
            data = flow.data_in(*(each.exprs[0] for each in lot), raw=True)
            return bool(self._groups.parents(*lot)) or not flow.containers(data)

        together, fixed = [each for lot in filter(is_own, formulas) for each in lot], []
        used = flow.data_in(*(each.exprs[0] for each in together)) - terms.empty
        for variable in sorted(flow.containers(used)) if self._groups.parents(*together) else ():
            group = _group(together, unclear="it is written as a formula")
            if (logs := self._gaussian_masses(variable, group)) is None:
                return formulas
            fixed += [(variable, group)] if np.isfinite(logs).all() and np.ptp(logs) < 1e-6 else []
        if len(fixed) != 1:
            return formulas
        self._groups.variables.update(fixed)
        return [lot for lot in formulas if not is_own(lot)]

    def _gaussian_masses(self, variable: str, group: Group) -> np.ndarray | None:
        values, probes = self._terms.data[variable].ravel(), self._terms.probes[:2]
        if values.dtype.kind != "f" or len(values) > _MOST_VALUES:
            return None
        part = Observed(self._terms, variable, group).observation.over_data()
        points, rng = np.c_[probes, np.tile(values, (len(probes), 1))], np.random.default_rng(0)
        columns = np.arange(-len(values), 0)
        masses = part.gradient and by_gaussian_formula(
            part.log_density, part.gradient, points, columns, rng
        )
        return masses.logs if masses else None

    def _as_imputed(self, lot: Lot) -> bool:
        """Of data whose gaps are filled by parameters that have no other density."""
        pieces = {piece for value in self._variates(lot) for piece in self._pieces(value, set())}
        gaps = pieces & self._terms.layout.named.keys() - self._stated
        if "" in pieces or not gaps:
            return False
        for each in gaps:
            self._groups.variables[each].imputed = True
        self._groups.potentials.append(_group(lot, role="likelihood"))
        return True

    def _pieces(self, value: Expr, seen: set[str]) -> Iterator[str]:
        """The data and parameters that it is put together from, and "" for any other part."""
        if value.text in ("append_row", "append_array"):
            for arg in value.args:
                yield from self._pieces(arg, seen)
        elif not is_selection(value):
            yield ""
        elif (root := value.root) in self._flow.data or root in self._flow.parameters:
            yield root
        elif root not in seen:
            seen.add(root)
            for writer in (each for each in self._flow.writers[root] if each.exprs):
                copies = writer.name in ("=", root)
                yield from self._pieces(writer.exprs[-1], seen) if copies else [""]

    def _as_residuals(self, lot: Lot) -> bool:
        """Of the only data, as in `y - mu ~ normal(0, s)`. Its mass over them is then measured."""
        groups, kinds, values = self._groups, self._terms.kinds, self._variates(lot)
        roots = {leaf.root for value in values for leaf in groups.leaves(value)}
        roots = roots or self._flow.containers(self._flow.data_in(*values))
        if self._has_data or len(roots) != 1:
            return False
        group = groups.variables.setdefault(roots.pop(), Group(unclear="it is of residuals"))
        for each in lot:
            (value, density, _), *others = groups.variates(each)
            leaves = groups.leaves(value)
            alone = not others and len(leaves) == 1 and density in each.exprs[0].walk(factors_of)
            fits = alone and kinds(leaves[0]).rank == kinds(value).rank
            group.sites.append(Site(each, leaves[0], density) if fits else Site(each))
        return True
