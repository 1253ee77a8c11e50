"""Increments cut into their summands, so that each is as nearly as possible one density."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from validation.backends.stan.families import family_of, is_tail
from validation.backends.stan.flow import Flow, is_selection
from validation.backends.stan.parser import functions_in
from validation.backends.stan.rewriting import TRUNCATED, opening, sized
from validation.backends.stan.runtime import Kinds
from validation.backends.stan.syntax import (
    NOTHING,
    Body,
    Expr,
    Program,
    Statement,
    Type,
    call,
    index,
    literal,
    name,
    rewritten,
    walk,
    with_exprs,
)
from validation.backends.stan.tokens import OURS

_COUNTERS = tuple(name(f"{OURS}axis{i}") for i in range(3))


def split(program: Program, kinds: Kinds, *, sums: bool) -> tuple[Program, dict[str, str]]:
    """Also returns how the data that were given a variable here are spelled in the program.

    With `sums`, a variable that only collects densities, as brms's `lprior` does, is taken apart.
    """
    program = _in_summands(_with_truncations(program, kinds), kinds)
    while sums and (apart := _without_a_sum(program)):
        program = _in_summands(apart, kinds)
    return _with_named_data(program, kinds)


def _with_truncations(program: Program, kinds: Kinds) -> Program:
    """Each truncated density becomes a function of its own."""
    numbers = count()

    def written_out(expr: Expr) -> Expr:
        if expr.text != TRUNCATED:
            return expr
        density, low, high = expr.args
        args = [*density.args, *(end for end in (low, high) if end != NOTHING)]
        function = f"{OURS}within{next(numbers)}{density.text[-5:]}"
        each = [f"a{i}[i]" if kinds(arg).rank else f"a{i}" for i, arg in enumerate(args)]
        size = next((f"size(a{i})" for i, arg in enumerate(args) if kinds(arg).rank), 1)
        ends = {"high": each.pop()} if high != NOTHING else {}
        ends |= {"low": each.pop()} if low != NOTHING else {}
        kinds.functions += functions_in(
            f"""real {function}{opening([*map(kinds, args)], {i: i for i in range(len(args))})}
                real total = 0;
                for (i in 1:{size}) total += {_truncated(density, each, **ends)};
                return total;
            }}"""
        )
        return call(function, *args)

    model = program.mapped(lambda body: with_exprs(body, lambda expr: expr.mapped(written_out)))
    return replace(model, functions=tuple(kinds.functions))


def _truncated(density: Expr, args: list[str], low: str = "", high: str = "") -> str:
    value, *rest = args

    def at(suffix: str, where: str) -> Expr:
        return call(f"{family_of(density)}_{suffix}", *map(name, (where, *rest)))

    own = density.text[-4:]
    if low and high:
        mass = f"log_diff_exp({at('lcdf', high)}, {at('lcdf', low)})"
    else:
        mass = str(at("lccdf", low) if low else at("lcdf", high) if high else 0)
    if low and own == "lpmf":  # the lower end is inside, and a tail leaves it out
        mass = f"log_sum_exp({mass}, {at(own, low)})"
    inside = f"{value} >= {low or value} && {value} <= {high or value}"
    return f"({inside}) ? {at(own, value)} - {mass} : negative_infinity()"


def _in_summands(program: Program, kinds: Kinds) -> Program:
    flow = Flow(program)

    def summands(value: Expr) -> Iterator[Expr]:
        if value.kind != "infix" or value.text not in "+-" or not any(flow.variates(value)):
            yield value
            return
        yield from summands(value.args[0])
        for each in summands(value.args[1]):
            yield each if value.text == "+" else Expr("prefix", "-", (each,))

    def increments(statement: Statement) -> Body:
        if statement.kind not in ("increment", "jacobian"):
            return (statement,)
        (value,) = statement.exprs
        # A number that is added to a vector counts once for each entry.
        if not family_of(value) and kinds(value).rank:
            return (replace(statement, exprs=(_total(value, kinds),)),)
        return tuple(replace(statement, exprs=(each,)) for each in summands(value))

    return program.mapped(lambda body: rewritten(body, increments))


def _total(value: Expr, kinds: Kinds) -> Expr:
    return call("sum", call("to_array_1d", value) if kinds(value).rank > 1 else value)


def _without_a_sum(program: Program) -> Program | None:
    """With one variable's increment replaced by one at each assignment to it; None if none can."""
    flow = Flow(program)
    body = [*walk((*program.transformed, *program.model))]
    for last in (each for each in body if each.kind == "increment"):
        (value,) = last.exprs
        total = value.args[0] if (value.kind, value.text) == ("call", "sum") else value
        if total.kind != "name" or not any(flow.variates(total)):
            continue
        added = {each: _added(each) for each in flow.writers[total.text]}
        readers = [each for each in body if any(total.text in e.names for e in each.exprs)]
        if (
            {*readers} <= {last, *added}
            and not any(total.text in each.names for each in added.values())
            and all(each.name in ("=", "+=", "-=") or each.type for each in added)
            and flow.around[last] == flow.around[flow.writers[total.text][0]]
        ):
            new: dict[Statement, Body] = {last: ()}
            for each, summand in ((k, v) for k, v in added.items() if v != NOTHING):
                new[each] = each, Statement("increment", each.line, (summand,), origin=each.origin)
            return program.with_statements(new)
    return None


def _added(writer: Statement) -> Expr:
    """What it adds to the variable's sum, if no entry is set twice. That is tested later."""
    if not writer.exprs:
        return NOTHING
    value = writer.exprs[-1]
    if (value.kind, value.text) == ("infix", "+") and value.args[0] == writer.exprs[0]:
        value = value.args[1]
    return Expr("prefix", "-", (value,)) if writer.name == "-=" else value


def _with_named_data(program: Program, kinds: Kinds) -> tuple[Program, dict[str, str]]:
    """Data such as `log(y[n])` or `2` are moved to the transformed data, where they have a name."""
    flow, added, spellings = Flow(program), list[Statement](), dict[str, str]()

    def variable(spelling: str, kind: Type, value: Expr, at: Statement) -> Expr:
        """`value` is of one entry, if it has counters."""
        if flow.data.keys() & value.names and spelling in spellings.values():
            return name(next(k for k, known in spellings.items() if known == spelling))
        new = f"{OURS}data{len(spellings)}"
        kinds.variables[new], spellings[new] = kind.kind, spelling
        counters = [each for each in _COUNTERS if each.text in value.names]
        entry = index(name(new), *counters) if counters else name(new)
        step = Statement("assign", at.line, (entry, value), name="=")
        for counter, size in zip(counters, kind.dims, strict=False):
            step = Statement("for", at.line, (literal(1), size), ((step,),), counter.text)
        added.extend([Statement("declare", at.line, name=new, type=kind), step])
        return name(new)

    def named(value: Expr, at: Statement, *, alone: bool) -> Expr | None:
        if is_selection(value) or flow.parameters_in(value):
            return None
        if value.names <= flow.data.keys():
            kind = sized(kinds(value), value) if value.names or alone else None
            return variable(str(value), kind, value, at) if kind else None
        # One entry, of data that have one shape and are all indexed alike.
        picks = [each for each in value.walk() if each.kind == "index"]
        types = [flow.data.get(each.args[0].text) for each in picks]
        ways = {(k and (*k.dims, *k.sizes), e.args[1:]) for k, e in zip(types, picks, strict=True)}
        if len(ways) != 1 or any(kinds(each).rank for each in (value, *picks)):
            return None
        sizes, where = ways.pop()
        general = value.replaced({e: index(e.args[0], *_COUNTERS[: len(where)]) for e in picks})
        others = general.names - flow.data.keys() - {each.text for each in _COUNTERS}
        if not sizes or len(sizes) > len(_COUNTERS) or others:
            return None
        spelling = str(value.replaced({each: each.args[0] for each in picks}))
        return index(variable(spelling, Type(kinds(value).base, dims=sizes), general, at), *where)

    def changed(statement: Statement) -> Body:
        def density(expr: Expr) -> Expr:
            if not family_of(expr) or is_tail(expr):
                return expr
            # Among other summands, in a loop, or as `0 ~ normal(x, s)`, a number may be no datum.
            alone = statement.exprs == (expr,) and statement.kind == "increment"
            alone &= not flow.loops(statement) and origins.count(statement.origin) == 1
            alone &= expr.text.endswith("mf") or bool(expr.args[0].text.strip("0."))
            value = named(expr.args[0], statement, alone=alone)
            return expr._replace(args=(value, *expr.args[1:])) if value else expr

        if statement.bodies:
            return (statement,)
        return (replace(statement, exprs=tuple(e.mapped(density) for e in statement.exprs)),)

    origins = [each.origin for each in flow.around if each.kind == "increment"]
    transformed, model = rewritten(program.transformed, changed), rewritten(program.model, changed)
    constants = (*program.constants, *added)
    return replace(program, constants=constants, transformed=transformed, model=model), spellings
