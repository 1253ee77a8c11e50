"""Which term each increment belongs to: that of whatever it is a density of."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from validation.backends.stan.families import family_of, is_tail
from validation.backends.stan.flow import Flow, Variate, is_selection
from validation.backends.stan.runtime import Kinds
from validation.backends.stan.syntax import Expr, Statement, name

Reading = Literal["data", "own data", "parameters", "residuals", "formula", "unclear"]


class Site(NamedTuple):
    """An increment, and the entries of its term's variable that it is about, if that is known.

    Its value is a multiple of `density`, if that is given, which is then a call at the `place`.
    """

    statement: Statement
    place: Expr | None = None
    density: Expr | None = None

    @property
    def value(self) -> Expr:
        return self.statement.exprs[0]


@dataclass
class Group:
    """The increments of one term. A potential's `role` is empty if the program does not say."""

    sites: list[Site] = field(default_factory=list)
    role: str = ""
    unclear: str = ""
    imputed: bool = False


def _factors(value: Expr) -> tuple[Expr, ...]:
    if value.kind == "prefix" or (value.kind, value.text) == ("infix", "*"):
        return value.args
    return value.args[:1] if (value.kind, value.text) == ("infix", "/") else ()


def is_subtracted(value: Expr) -> bool:
    return sum((each.kind, each.text) == ("prefix", "-") for each in value.walk(_factors)) % 2 == 1


def _addends(value: Expr) -> tuple[Expr, ...]:
    """Through sums, and through a scale that divides them."""
    if value.kind == "infix" and value.text in ("/", "./"):
        return value.args[:1]
    return value.args if value.kind in ("infix", "prefix") and value.text in "+-" else ()


class Attribution:
    """``variables`` has a group for each parameter and each observed variable.

    The other increments are ``potentials``, each under its first. Those that are `idle` never run
    with these data, and the `empty` variables have no entries. `flat` parameters have no finite
    range.
    """

    def __init__(
        self,
        flow: Flow,
        kinds: Kinds,
        idle: Collection[Statement],
        empty: Collection[str],
        flat: Collection[str],
    ) -> None:
        self._flow, self._kinds, self._empty, self._flat = flow, kinds, {*empty}, {*flat}
        self.variables = {name: Group() for name in flow.parameters if name not in empty}
        self.potentials: list[Group] = []
        self._behind: set[str] = set()  # the parameters in a variate that is none itself
        increments = [each for each in flow.around if each.kind in ("increment", "jacobian")]
        left = [
            (each, kind) for each in increments if each not in idle if (kind := self._own(each))
        ]
        self._anchors = [(k, site) for k, group in self.variables.items() for site in group.sites]
        self._stated = {variable for variable, _ in self._anchors}
        for each in (each for each in increments if each in idle):
            self._in_a_row(each, flow.conditions(each))  # it would run with other data
        loose: dict[tuple[object, Reading], list[Statement]] = defaultdict(list)
        for each, kind in left:
            if not (kind == "formula" and self._beside(each)):
                kind = self._of_formula(each) if kind == "formula" else kind
                loose[flow.loops(each)[:1] or each.origin, kind].append(each)
        has_data = bool(self.observed) or any("data" in kind for _, kind in loose)
        order = ["data", "own data", "parameters", "residuals", "formula", "unclear"]
        for (_, kind), each in sorted(loose.items(), key=lambda item: order.index(item[0][1])):
            self._settle(each, kind, has_data=has_data)

    @property
    def observed(self) -> list[str]:
        return [variable for variable in self.variables if variable in self._flow.data]

    def parents(self, *statements: Statement) -> set[str]:
        exprs = [e for each in statements for e in (*each.exprs, *self._flow.conditions(each))]
        return self._flow.parameters_in(*exprs) - self._empty

    def _variates(self, statement: Statement) -> list[Variate]:
        """But not numbers, nor the ends of a tail that normalises, nor a link function's input."""

        def counts(variate: Variate) -> bool:
            if self._flow.parameters_in(variate.value) - self._empty:
                return not is_tail(variate.call)
            normalises = is_tail(variate.call) and is_subtracted(statement.exprs[0])
            return bool(self._flow.data_in(variate.value)) and not normalises

        return [*filter(counts, self._flow.variates(statement.exprs[0]))]

    def _own(self, statement: Statement) -> Reading | None:
        """Give it to the one variable that it is a density of. Failing that, say what it is of."""
        flow, (value,) = self._flow, statement.exprs
        if statement.kind == "jacobian":
            return "parameters"
        variates = self._variates(statement)
        places = {each.value for each in variates}
        roots = {each.root if is_selection(each) else "" for each in places}
        factors = [each for each in value.walk(_factors) if family_of(each)]
        if any(is_selection(f.args[0]) and f.args[0].root in self._empty for f in factors):
            return None
        if len(roots) == 1 and (root := roots.pop()) in {*flow.parameters, *flow.data}:
            self._add(root, statement, places, variates)
            return None
        kinds = {self._of_variate(each) for each in variates}
        if "own data" in kinds:
            kinds.discard("data")
        return "unclear" if len(kinds) > 1 else kinds.pop() if kinds else "formula"

    def _add(self, root: str, at: Statement, places: set[Expr], variates: list[Variate]) -> None:
        place = next(iter(places))
        known = len(places) == 1 and self._flow.is_visible(place, at)
        factors = [each for each in at.exprs[0].walk(_factors) if each.args[:1] == (place,)]
        alone = len(variates) == 1 and variates[0].call in factors
        site = Site(at, place, variates[0].call if alone else None)
        usable = known and (alone or not self._kinds(place).rank)
        self.variables.setdefault(root, Group()).sites.append(site if usable else Site(at))

    def _of_variate(self, variate: Variate) -> Reading:
        flow, value = self._flow, variate.value
        if not flow.parameters_in(value) - self._empty:
            return "own data" if variate.own else "data"
        if self._containers(flow.data_in(value)) or self._leaves(value):
            return "residuals"
        return "parameters"

    def _containers(self, names: set[str]) -> set[str]:
        return {each for each in names if self._flow.data[each].kind.rank}

    def _leaves(self, value: Expr) -> list[Expr]:
        """The data that it is shifted by, as `y - mu` is."""
        addends = value.walk(_addends)
        return [each for each in addends if is_selection(each) and each.root in self._flow.data]

    def _in_a_row(self, statement: Statement, exprs: list[Expr]) -> bool:
        """Give it to the row of data whose value these mention."""
        mentioned = {part for each in exprs for part in each.walk()}
        for variable, site in self._anchors:
            if variable in self._flow.data and site.place in mentioned and self._is_one(site):
                self.variables[variable].sites.append(Site(statement, site.place))
                return True
        return False

    def _is_one(self, site: Site) -> bool:
        return site.place is not None and not self._kinds(site.place).rank

    def _beside(self, statement: Statement) -> bool:
        """Give what is no density to the density that it completes, if there is one."""
        flow, (value,) = self._flow, statement.exprs
        if self._in_a_row(statement, [value, *flow.conditions(statement)]):
            return True
        if self._is_of_the_response(statement):
            return False
        tails = {(family_of(each), each.args[1:]) for each in value.walk() if is_tail(each)}
        near = [each for each in self._anchors if each[1].statement.origin is statement.origin]
        order = [*flow.around]
        before = [a for a in near if order.index(a[1].statement) < order.index(statement)]
        alike = [
            (variable, site)
            for variable, site in near or self._anchors
            if site.density and (family_of(site.density), site.density.args[1:]) in tails
        ]
        if len({variable for variable, _ in alike}) == 1:
            variable, site = max(
                alike, key=lambda a: flow.loops(a[1].statement) == flow.loops(statement)
            )
        elif near:
            variable, site = (before or near)[-1]
        else:
            return False
        visible = site.place is not None and flow.is_visible(site.place, statement)
        if variable in flow.data and not (visible and self._is_one(site)):
            self.potentials.append(Group([Site(statement)], role="likelihood"))
        elif (
            variable in flow.data or not self.parents(statement) or (tails and is_subtracted(value))
        ):
            self.variables[variable].sites.append(Site(statement, site.place if visible else None))
        else:
            return False
        return True

    def _is_of_the_response(self, statement: Statement) -> bool:
        """Whether it is a constant that comes from the observed values, as their Jacobian does."""
        own = self._flow.data_in(*statement.exprs, raw=True)
        shared = own & self._flow.data_in(*map(name, self.observed), raw=True)
        sizes = {each for each in shared if self._flow.data[each].kind == ("int", 0)}
        return bool(shared - sizes) and not self.parents(statement)

    def _of_formula(self, statement: Statement) -> Reading:
        """The probability of a whole number that is written out is that of data."""
        calls = [each.call for each in self._flow.variates(statement.exprs[0])]
        of_numbers = calls and all(each.text.endswith("_lpmf") for each in calls)
        return "data" if of_numbers or self._is_of_the_response(statement) else "formula"

    def _settle(self, statements: list[Statement], kind: Reading, *, has_data: bool) -> None:
        group, parents = Group([Site(each) for each in statements]), self.parents(*statements)
        if kind == "parameters":
            values = [v.value for each in statements for v in self._variates(each)]
            subjects = self._flow.parameters_in(*values) - self._empty
            self._behind |= subjects
            self._to_the_prior(group, subjects or parents)
        elif kind == "formula" and has_data and (shaped := self._shaped_by(statements)):
            self._to_the_prior(group, shaped)
        elif kind != "residuals" or not self._as_data(statements, has_data=has_data):
            group.role = "likelihood" if kind == "data" else ""
            if kind == "own data":
                group.unclear = "it is your own density, of data that are in no one variable"
            elif kind in ("residuals", "unclear"):
                group.unclear = "it is a density of data and parameters together"
            elif kind == "formula" and parents & self._behind:
                group.unclear = "it may be a Jacobian"
            self.potentials.append(group)

    def _to_the_prior(self, group: Group, subjects: set[str]) -> None:
        """It is one parameter's prior if the others in it have their own."""
        if len(owners := subjects if len(subjects) == 1 else subjects - self._stated) == 1:
            self.variables[owners.pop()].sites += group.sites
        else:
            self.potentials.append(Group(group.sites, role="prior"))

    def _shaped_by(self, statements: list[Statement]) -> set[str]:
        """A formula without data is a variate's Jacobian, or the prior of what has no other."""
        flow, parents = self._flow, self.parents(*statements)
        data = flow.data_in(*(each.exprs[0] for each in statements))
        tested = flow.data_in(*(c for each in statements for c in flow.conditions(each)))
        if self._containers(data | tested):
            return set()
        return parents & (self._behind | (set() if data else self._flat - self._stated))

    def _as_data(self, statements: list[Statement], *, has_data: bool) -> bool:
        """Read a density of data and parameters as one of partly missing data, or of residuals."""
        values = [v.value for each in statements for v in self._variates(each)]
        gaps = [part for value in values for part in self._pieces(value, set())]
        if all(part in self._flow.data or part in self.variables for part in gaps):
            missing = {*gaps} & self._flow.parameters.keys() - self._stated
            for each in missing:
                self.variables[each].imputed = True
            if missing:
                self.potentials.append(Group([*map(Site, statements)], role="likelihood"))
            return bool(missing)
        leaves = {leaf for value in values for leaf in self._leaves(value)}
        roots = {leaf.root for leaf in leaves} or self._containers(self._flow.data_in(*values))
        if has_data or len(roots) != 1:
            return False
        group = self.variables.setdefault(roots.pop(), Group())
        group.unclear = "it is a density of residuals"
        for each in statements:
            variates = self._variates(each)
            own = {leaf for variate in variates for leaf in self._leaves(variate.value)}
            place = own.pop() if len(own) == 1 == len(variates) else None
            alone = variates[0].call in each.exprs[0].walk(_factors)
            fits = place and alone and self._kinds(place).rank == self._kinds(values[0]).rank
            group.sites.append(Site(each, place, variates[0].call) if fits else Site(each))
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
