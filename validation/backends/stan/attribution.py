"""Which term each increment belongs to: that of whatever it is a density of."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from validation.backends.stan.families import family_of, is_tail
from validation.backends.stan.flow import Flow, Variate, is_selection
from validation.backends.stan.runtime import Kinds
from validation.backends.stan.syntax import Expr, Statement, name

Subject = Literal["data", "own data", "parameters", "residuals", "formula", "unclear"]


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


def factors_of(value: Expr) -> tuple[Expr, ...]:
    if value.kind == "prefix" or (value.kind, value.text) == ("infix", "*"):
        return value.args
    return value.args[:1] if (value.kind, value.text) == ("infix", "/") else ()


def is_subtracted(value: Expr) -> bool:
    return (
        sum((each.kind, each.text) == ("prefix", "-") for each in value.walk(factors_of)) % 2 == 1
    )


def _addends(value: Expr) -> tuple[Expr, ...]:
    """Through sums, and through a scale that divides them."""
    if value.kind == "infix" and value.text in ("/", "./"):
        return value.args[:1]
    return value.args if value.kind in ("infix", "prefix") and value.text in "+-" else ()


class Attribution:
    """``variables`` has a group for each parameter and each observed variable.

    Some other increments are ``potentials`` whose role is clear, and the rest are ``left`` in lots.
    Those that are `idle` never run with these data, and the `empty` variables have no entries.
    """

    def __init__(
        self, flow: Flow, kinds: Kinds, idle: Collection[Statement], empty: Collection[str]
    ) -> None:
        self._flow, self._kinds, self._empty = flow, kinds, {*empty}
        self.variables = {name: Group() for name in flow.parameters if name not in empty}
        self.potentials: list[Group] = []
        read = {each: self._own(each) for each in flow.increments if each not in idle}
        self._formulas = [each for each, subject in read.items() if subject == "formula"]
        self._anchors = [(k, site) for k, group in self.variables.items() for site in group.sites]
        for each in (each for each in flow.increments if each in idle):
            self._in_a_row(each, flow.conditions(each))  # it would run with other data
        lots: dict[tuple[object, Subject], list[Statement]] = defaultdict(list)
        for each, subject in read.items():
            if subject and not (subject == "formula" and self._beside(each)):
                is_data = subject == "formula" and self._is_data(each)
                lots[flow.loops(each)[:1] or each.origin, "data" if is_data else subject].append(
                    each
                )
        self.left = [(subject, lot) for (_, subject), lot in lots.items()]

    @property
    def observed(self) -> list[str]:
        return [variable for variable in self.variables if variable in self._flow.data]

    def parents(self, *statements: Statement) -> set[str]:
        exprs = [e for each in statements for e in (*each.exprs, *self._flow.conditions(each))]
        return self._flow.parameters_in(*exprs) - self._empty

    def variates(self, statement: Statement) -> list[Variate]:
        """But not numbers, nor the ends of a tail that normalises, nor a link function's input."""

        def counts(variate: Variate) -> bool:
            if self._flow.parameters_in(variate.value) - self._empty:
                return not is_tail(variate.call)
            normalises = is_tail(variate.call) and is_subtracted(statement.exprs[0])
            return bool(self._flow.data_in(variate.value)) and not normalises

        return [*filter(counts, self._flow.variates(statement.exprs[0]))]

    def _own(self, statement: Statement) -> Subject | None:
        """Give it to the one variable that it is a density of. Failing that, say what it is of."""
        flow, (value,) = self._flow, statement.exprs
        if statement.kind == "jacobian":
            return "parameters"
        variates = self.variates(statement)
        places = {each.value for each in variates}
        roots = {each.root if is_selection(each) else "" for each in places}
        factors = [each for each in value.walk(factors_of) if family_of(each)]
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
        factors = [each for each in at.exprs[0].walk(factors_of) if each.args[:1] == (place,)]
        alone = len(variates) == 1 and variates[0].call in factors
        site = Site(at, place, variates[0].call if alone else None)
        usable = known and (alone or not self._kinds(place).rank)
        self.variables.setdefault(root, Group()).sites.append(site if usable else Site(at))

    def _of_variate(self, variate: Variate) -> Subject:
        flow, value = self._flow, variate.value
        if not flow.parameters_in(value) - self._empty:
            return "own data" if variate.own else "data"
        if flow.containers(flow.data_in(value)) or self.leaves(value):
            return "residuals"
        return "parameters"

    def leaves(self, value: Expr) -> list[Expr]:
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
        place, group = site.place if visible else None, self.variables[variable]
        normalises, is_constant = tails and is_subtracted(value), not self.parents(statement)
        if variable not in flow.data:
            # A constant may belong with a formula beside it, and that may be the data's.
            others = (each for each in self._formulas if each.origin is statement.origin)
            if not (normalises or (is_constant and not self.parents(*others))):
                return False
            group.sites.append(Site(statement, place))
        elif place and self._is_one(site):
            group.sites.append(Site(statement, place))
        elif not (tails or is_constant or self._is_data(statement)):
            return False
        elif all(each.place for each in group.sites):
            self.potentials.append(Group([Site(statement)], role="likelihood"))
        else:
            group.sites.append(Site(statement))
        return True

    def _is_of_the_response(self, statement: Statement) -> bool:
        """Whether it is a constant that comes from the observed values, as their Jacobian does."""
        own = self._flow.data_in(*statement.exprs, raw=True)
        shared = own & self._flow.data_in(*map(name, self.observed), raw=True)
        sizes = {each for each in shared if self._flow.data[each].kind == ("int", 0)}
        return bool(shared - sizes) and not self.parents(statement)

    def _is_data(self, statement: Statement) -> bool:
        """The probability of a whole number that is written out is that of data."""
        calls = [each.call for each in self._flow.variates(statement.exprs[0])]
        of_numbers = bool(calls) and all(each.text.endswith("_lpmf") for each in calls)
        return of_numbers or self._is_of_the_response(statement)
