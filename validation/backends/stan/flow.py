"""What each value of a program is computed from, and the least program that computes some."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from validation.backends.stan.families import family_of
from validation.backends.stan.syntax import (
    Body,
    Expr,
    Program,
    Statement,
    declared,
    literal,
    rewritten,
    walk,
)

_OF_SHAPE = ("size", "rows", "cols", "num_elements", "dims")
_PICKING = ("segment", "head", "tail", "col", "row")
_RESHAPING = ("to_vector", "to_row_vector", "to_array_1d")
_LOOPS, _JUMPS = ("for", "while"), ("break", "continue")


def _used(expr: Expr) -> tuple[Expr, ...]:
    """The arguments whose values matter."""
    return () if expr.kind == "call" and expr.text in _OF_SHAPE else expr.args


def _carried(expr: Expr) -> tuple[Expr, ...]:
    """Those of them that do more than say where to look."""
    return expr.args[:1] if expr.kind == "index" or expr.text in _PICKING else _used(expr)


def is_selection(expr: Expr) -> bool:
    """Whether its values are some entries of one variable, unchanged."""
    moves = expr.kind in ("index", "transpose") or expr.text in (*_PICKING, *_RESHAPING)
    return expr.kind == "name" or (moves and is_selection(expr.args[0]))


class Variate(NamedTuple):
    """What a call is the density of. It is `own` if the user wrote that density."""

    value: Expr
    call: Expr
    own: bool = False


class Flow:
    """Of a program whose variables have distinct names. The order of statements is ignored."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.parameters = declared(program.parameters)
        self.data = declared((*program.data, *program.constants))
        self.around: dict[Statement, Body] = {}
        self.writers: dict[str, list[Statement]] = defaultdict(list)
        self._homes: dict[str, Body] = {}
        self._summaries: dict[str, list[tuple[int, Variate]]] = {}
        self._visit(program.statements, ())
        self.increments = [each for each in self.around if each.kind in ("increment", "jacobian")]

    def _visit(self, body: Body, around: Body) -> None:
        for each in body:
            self.around[each] = around
            if each.kind in ("declare", "for"):
                self._homes[each.name] = (*around, each) if each.bodies else around
            if each.written:
                self.writers[each.written].append(each)
            for inner in each.bodies:
                self._visit(inner, (*around, each))

    def loops(self, statement: Statement) -> Body:
        return tuple(each for each in self.around[statement] if each.kind in _LOOPS)

    def conditions(self, statement: Statement) -> list[Expr]:
        """What decides whether it runs, a loop's bounds apart."""
        jumps = [each for each in walk(self.loops(statement)[:1]) if each.kind in _JUMPS]
        guards = (guard for each in (statement, *jumps) for guard in self.around[each])
        return [guard.exprs[0] for guard in guards if guard.kind in ("if", "while")]

    def is_visible(self, expr: Expr, at: Statement) -> bool:
        homes = (self._homes.get(name, ()) for name in expr.names)
        return all(self.around[at][: len(home)] == home for home in homes)

    def _reached(self, exprs: Iterable[Expr], prune: Callable, stop: Collection[str]) -> set[str]:
        found, due = set[str](), list(exprs)
        while due:
            for name in {e.text for e in due.pop().walk(prune) if e.kind == "name"} - found:
                found.add(name)
                for writer in () if name in stop else self.writers[name]:
                    due += [*writer.exprs, *(self.conditions(writer) if prune is _used else ())]
        return found

    def parameters_in(self, *exprs: Expr) -> set[str]:
        return self._reached(exprs, _used, self.data) & self.parameters.keys()

    def data_in(self, *exprs: Expr, indices: bool = False, raw: bool = False) -> set[str]:
        """With `raw`, also those that transformed data were made from."""
        prune, stop = _used if indices else _carried, () if raw else self.data
        return self._reached(exprs, prune, stop) & self.data.keys()

    def containers(self, data: set[str]) -> set[str]:
        return {each for each in data if self.data[each].kind.rank}

    def is_random(self, expr: Expr) -> bool:
        writers = (each for name in self._reached([expr], _used, ()) for each in self.writers[name])
        exprs = (e for each in writers for e in (*each.exprs, *self.conditions(each)))
        return any(part.text.endswith("_rng") for each in exprs for part in each.walk())

    def variates(self, expr: Expr, seen: set[str] | None = None) -> Iterator[Variate]:
        """Of every density that goes into it, through variables and through functions."""
        seen = set() if seen is None else seen
        if expr.kind == "name" and expr.text not in seen and expr.text not in self.data:
            seen.add(expr.text)
            for writer in self.writers[expr.text]:
                for value in writer.exprs[-1:]:
                    yield from self.variates(value, seen)
        inner = self._summary(expr.text) if expr.kind == "call" else []
        own = any(function.name == expr.text for function in self.program.functions)
        if family_of(expr) and (0 in (positions := {i for i, _ in inner}) or positions <= {-1}):
            yield Variate(expr.args[0], expr, own)
        elif inner:
            args = (*expr.args, literal(0))
            yield from (each._replace(value=args[position]) for position, each in inner)
        else:
            for arg in _carried(expr):
                yield from self.variates(arg, seen)

    def _summary(self, name: str) -> list[tuple[int, Variate]]:
        """The densities in a user's function, each with the argument that it is of, or −1."""
        if name not in self._summaries:
            found = self._summaries[name] = []  # a recursive call finds it empty
            for function in (each for each in self.program.functions if each.name == name):
                inside = Flow(Program(self.program.functions, model=function.body))
                inside._summaries = self._summaries
                results = (s.exprs for s in walk(function.body) if s.kind == "return")
                for variate in [v for each in results for e in each for v in inside.variates(e)]:
                    behind = inside._reached([variate.value], _carried, ())
                    positions = [i for i, k in enumerate(function.formals) if k in behind]
                    found += [(position, variate) for position in positions or [-1]]
        return self._summaries[name]


def sliced(program: Program, wanted: Iterable[str] = ()) -> Program:
    """With only what is needed for its increments, its calls, its verbatim text and `wanted`."""
    flow, needed = Flow(program), set[str]()
    kept = {each for each in flow.around if each.kind in ("increment", "call", "verbatim")}
    due = [*kept, *(writer for name in wanted for writer in flow.writers[name])]
    while due:
        kept.add(each := due.pop())
        bounds = (end for loop in flow.loops(each) for end in loop.exprs)
        names = {n for e in (*each.mentioned, *flow.conditions(each), *bounds) for n in e.names}
        due += [writer for name in names - needed for writer in flow.writers[name]]
        needed |= names

    def pruned(statement: Statement) -> list[Statement]:
        inside = [each for each in walk([statement]) if not each.bodies]
        jumps = statement.kind not in _LOOPS and any(each.kind in _JUMPS for each in inside)
        return [statement] if jumps or kept.intersection(inside) else []

    least = replace(program.mapped(lambda body: rewritten(body, pruned)), functions=())
    while True:
        words = set(re.findall(r"\w+", str(least)))
        called = tuple(each for each in program.functions if each.name in words)
        if called == least.functions:
            return least
        least = replace(least, functions=called)
