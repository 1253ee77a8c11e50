"""A program with the constants that Stan drops; and with its every increment in plain sight."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from validation.backends.stan.families import is_discrete
from validation.backends.stan.flow import is_selection
from validation.backends.stan.respelling import ADD_JACOBIAN
from validation.backends.stan.runtime import Kinds
from validation.backends.stan.syntax import (
    Body,
    Expr,
    Function,
    Kind,
    Program,
    Statement,
    Type,
    UnreadableError,
    call,
    declared,
    index,
    literal,
    name,
    rewritten,
    walk,
    with_exprs,
)
from validation.backends.stan.tokens import OURS

TRUNCATED = f"{OURS}truncated"
"""Stands for a density between two ends, until its arguments' types are known."""


def _whole(expr: Expr) -> Expr:
    """With its constants. A parallel sum is taken in one piece."""
    if expr.kind == "call" and expr.text in ("reduce_sum", "reduce_sum_static"):
        function, over, _, *shared = expr.args
        expr = call(function.text, over, literal(1), call("size", over), *shared)
    return expr._replace(text=re.sub(r"_lu(p[dm]f)$", r"_l\1", expr.text)) if expr.args else expr


def _restored(program: Program, truncated: Callable[[Statement, Expr], Body]) -> Program:
    own = {function.name for function in program.functions}

    def increments(statement: Statement) -> Body:
        if statement.kind != "tilde":
            return (statement,)
        family = statement.exprs[0].text
        mass = f"{family}_lpmf" in own or (is_discrete(family) and f"{family}_lpdf" not in own)
        density = statement.exprs[0]._replace(text=f"{family}_lp{'m' if mass else 'd'}f")
        if statement.exprs[1:]:
            return truncated(statement, density)
        return (Statement("increment", statement.line, (density,)),)

    def restored(body: Body) -> Body:
        return rewritten(with_exprs(body, lambda expr: expr.mapped(_whole)), increments)

    return program.mapped(restored, functions=True)


def with_constants(program: Program) -> Program:
    """The least change that keeps them. Stan still works out each truncation."""

    def truncated(tilde: Statement, density: Expr) -> Body:
        dropping = density._replace(text=re.sub(r"_l(p[dm]f)$", r"_lu\1", density.text))
        return tilde, Statement("increment", tilde.line, (Expr("infix", "-", (density, dropping)),))

    return replace(_restored(program, truncated), generated=())


def flattened(program: Program) -> tuple[Program, Kinds]:
    """With the constants, each `_lp` function written out, and a name to each local variable."""

    def truncated(tilde: Statement, density: Expr) -> Body:
        return (Statement("increment", tilde.line, (call(TRUNCATED, density, *tilde.exprs[1:]),)),)

    program = _restored(program, truncated)
    pure = tuple(each for each in program.functions if not each.name.endswith("_lp"))
    inliner = _Inliner(program, kinds := Kinds(pure))
    flat = program.mapped(lambda body: tuple(inliner.scope(body, {}, own=body is program.model)))
    return replace(flat, functions=pure), kinds


def sized(kind: Kind, value: Expr) -> Type | None:
    """A type that can hold this value, unless it is an array of containers."""
    if kind.base == "matrix" and not kind.arrays:
        return Type("matrix", (call("rows", value), call("cols", value)))
    size = (call("size", value),) * kind.rank
    if kind.rank > 1:
        return None
    return Type(kind.base, dims=size) if kind.arrays else Type(kind.base, size)


def opening(kinds: Sequence[Kind], indexed: Mapping[int, int], qualifier: str = "") -> str:
    """The arguments a0, a1, … of a function, and the start of its body.

    stanli would compute an argument again at each index. So those that are `indexed` are copied,
    each with the size of the argument that it maps to.
    """
    formals, copies = [], []
    for i, kind in enumerate(kinds):
        held = sized(kind, name(f"given{indexed[i]}")) if kind.rank == 1 and i in indexed else None
        formals.append(f"{qualifier} {kind} {'given' if held else 'a'}{i}")
        copies += [f"{held} a{i} = given{i};"] if held else []
    return f"({', '.join(formals)}) {{ {' '.join(copies)}"


def _returning_last(body: Body) -> Body:
    """The same, with nothing after a `return`: what follows a branch is moved into it."""
    for i, each in enumerate(body):
        if each.kind == "return":
            return body[: i + 1]
        if any(inner.kind == "return" for inner in walk([each])):
            if each.kind not in ("if", "block"):
                raise UnreadableError(f"the return from a loop on {each.line} is not followed")
            branches = tuple(_returning_last((*one, *body[i + 1 :])) for one in each.bodies)
            return (*body[:i], replace(each, bodies=branches))
    return body


class _Inliner:
    def __init__(self, program: Program, kinds: Kinds) -> None:
        self._functions, self._kinds = program.functions, kinds
        self._numbers, self._open = count(), list[str]()
        kinds.data.update(declared((*program.data, *program.constants)))

    def _local(self, old: str, kind: Kind, names: dict[Expr, Expr]) -> str:
        names[name(old)] = new = name(f"{OURS}{next(self._numbers)}_{old}")
        self._kinds.variables[new.text] = kind
        return new.text

    def scope(
        self, body: Body, names: dict[Expr, Expr], *, own: bool = True
    ) -> Iterator[Statement]:
        """`names` gains those that are declared here. Only a scope's `own` are renamed."""
        for each in body:
            each = replace(each, exprs=tuple(expr.replaced(names) for expr in each.exprs))
            if each.type:
                kind = each.type.mapped(lambda expr: expr.replaced(names))
                new = self._local(each.name, kind.kind, names) if own else each.name
                self._kinds.variables[new] = kind.kind
                each = replace(each, name=new, type=kind)
            inner = dict(names)
            if each.kind == "for":
                each = self._counting(each, inner)
            bodies = tuple(tuple(self.scope(one, dict(inner))) for one in each.bodies)
            yield from self._inlined(replace(each, bodies=bodies, origin=object()))

    def _counting(self, loop: Statement, names: dict[Expr, Expr]) -> Statement:
        """A loop over a container becomes one over its indices."""
        counter = self._local(loop.name, Kind("int"), names)
        if loop.exprs[1:]:
            return replace(loop, name=counter)
        (over,) = loop.exprs
        over = call("to_vector", over) if self._kinds(over) == Kind("matrix") else over
        names[name(loop.name)] = index(over, name(counter))
        return replace(loop, name=counter, exprs=(literal(1), call("size", over)))

    def _inlined(self, statement: Statement) -> Iterator[Statement]:
        calls = [e for each in statement.exprs for e in each.walk() if e.kind == "call"]
        hidden = [each for each in calls if each.text.endswith(("_lp", "_jacobian"))]
        if not hidden:
            yield statement
        elif hidden[-1].text == ADD_JACOBIAN:
            yield replace(statement, kind="jacobian", exprs=hidden[-1].args)
        elif statement.kind == "declare":
            yield replace(statement, exprs=())
            exprs = name(statement.name), *statement.exprs
            yield from self._inlined(Statement("assign", statement.line, exprs, name="="))
        else:
            yield Statement("block", statement.line, (), (self._called(statement, hidden[-1]),))

    def _called(self, statement: Statement, at: Expr) -> Body:
        function, names, body = self._chosen(statement, at), dict[Expr, Expr](), list[Statement]()
        for (formal, spelled), arg in zip(function.formals.items(), at.args, strict=True):
            if self._kinds(arg) == Kind("int") and spelled.endswith("real"):
                arg = Expr("infix", "*", (literal(1.0), arg))
            names[name(formal)] = arg
            if arg.args and not is_selection(arg) and (kind := sized(self._kinds(arg), arg)):
                local = self._local(formal, kind.kind, names)
                body.append(Statement("declare", statement.line, (arg,), name=local, type=kind))

        def going_on(each: Statement) -> Iterable[Statement]:
            """Wherever the function returns, the caller's statement follows."""
            if each.kind != "return":
                return [each]
            if statement.kind == "call" and statement.exprs == (at,):
                return []
            exprs = tuple(expr.replaced({at: each.exprs[0]}) for expr in statement.exprs)
            return self._inlined(replace(statement, exprs=exprs))

        self._open.append(function.name)
        steps = tuple(self.scope(_returning_last(function.body), names))
        self._open.pop()
        return (*body, *rewritten(steps, going_on))

    def _chosen(self, statement: Statement, at: Expr) -> Function:
        found = [f for f in self._functions if (f.name, len(f.formals)) == (at.text, len(at.args))]
        if found[1:]:
            given = "".join(str(self._kinds(arg)) for arg in at.args).replace(" ", "")
            spelled = ("".join(f.formals.values()).replace("data ", "") for f in found)
            found = [
                f for f, own in zip(found, spelled, strict=True) if own.replace(" ", "") == given
            ]
        if not found or statement.bodies or at.text in self._open:
            raise UnreadableError(f"the call of {at.text!r} on {statement.line} is not followed")
        return found[0]
