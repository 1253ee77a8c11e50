"""The tree of a Stan program. Each node prints as Stan."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from validation.backends.stan.tokens import Line

_BARRED = ("_lpdf", "_lpmf", "_lupdf", "_lupmf", "_cdf", "_lcdf", "_lccdf")
_VECTORS = ("simplex", "unit_vector", "ordered", "positive_ordered", "sum_to_zero_vector")
_RANKS = {"vector": 1, "row_vector": 1, "matrix": 2}


class UnreadableError(Exception):
    """The message says why a program that compiles cannot be cut into terms."""


class Expr(NamedTuple):
    """``text`` is a name, a literal, a function or an operator.

    An index has its base first. Text of Stan that is not looked into passes as a literal.
    """

    kind: str
    text: str = ""
    args: tuple[Expr, ...] = ()

    def __str__(self) -> str:
        args = [*map(str, self.args)]
        match self.kind:
            case "call" if self.text.endswith(_BARRED) and args[1:]:
                return f"{self.text}({args[0]} | {', '.join(args[1:])})"
            case "call":
                return f"{self.text}({', '.join(args)})"
            case "index":
                return f"{args[0]}[{', '.join(args[1:])}]"
            case "range":
                return ":".join(args)
            case "prefix":
                return f"({self.text}{args[0]})"
            case "infix":
                return f"({args[0]} {self.text} {args[1]})"
            case "transpose":
                return f"({args[0]}')"
            case "choice":
                return f"({args[0]} ? {args[1]} : {args[2]})"
            case "list":
                return f"{self.text[0]}{', '.join(args)}{self.text[1]}"
        return self.text

    def walk(self, prune: Callable[[Expr], Iterable[Expr]] | None = None) -> Iterator[Expr]:
        """Itself and all below it, or below it only the arguments that `prune` picks."""
        yield self
        for arg in prune(self) if prune else self.args:
            yield from arg.walk(prune)

    def mapped(self, change: Callable[[Expr], Expr]) -> Expr:
        """Changed from the leaves up."""
        return change(self._replace(args=tuple(arg.mapped(change) for arg in self.args)))

    def replaced(self, new: Mapping[Expr, Expr]) -> Expr:
        return new.get(self) or self._replace(args=tuple(arg.replaced(new) for arg in self.args))

    @property
    def names(self) -> set[str]:
        return {each.text for each in self.walk() if each.kind == "name"}

    @property
    def root(self) -> str:
        """The variable that is indexed, or otherwise picked from."""
        return self.text if self.kind == "name" else self.args[0].root


def name(text: str) -> Expr:
    return Expr("name", text)


def literal(text: object) -> Expr:
    return Expr("literal", str(text))


def call(function: str, *args: Expr) -> Expr:
    return Expr("call", function, args)


def index(base: Expr, *indices: Expr) -> Expr:
    return Expr("index", "", (base, *indices))


NOTHING = literal("")


class Kind(NamedTuple):
    """A type without its sizes or constraints, as a function's arguments have."""

    base: str
    arrays: int = 0

    def __str__(self) -> str:
        return f"array[{',' * (self.arrays - 1)}] {self.base}" if self.arrays else self.base

    @property
    def rank(self) -> int:
        return self.arrays + _RANKS.get(self.base, 0)


@dataclass(frozen=True)
class Type:
    """``bounds`` has any of lower, upper, offset and multiplier."""

    base: str
    sizes: tuple[Expr, ...] = ()
    dims: tuple[Expr, ...] = ()
    bounds: Mapping[str, Expr] = field(default_factory=dict)

    def __str__(self) -> str:
        text = self.base
        if self.bounds:
            text += f"<{', '.join(f'{key}={bound}' for key, bound in self.bounds.items())}>"
        if self.sizes:
            text += f"[{', '.join(map(str, self.sizes))}]"
        return f"array[{', '.join(map(str, self.dims))}] {text}" if self.dims else text

    @property
    def elementwise(self) -> bool:
        """Whether each entry has an unconstrained coordinate to itself."""
        return self.base in ("int", "real", *_RANKS)

    @property
    def unconstrained(self) -> Type:
        if self.elementwise:
            return replace(self, bounds={})
        if self.base in _VECTORS:
            return replace(self, base="vector")
        return replace(self, base="matrix", sizes=(self.sizes[0], self.sizes[-1]))

    @property
    def kind(self) -> Kind:
        return Kind(self.unconstrained.base, len(self.dims))

    def mapped(self, change: Callable[[Expr], Expr]) -> Type:
        sizes, dims = (tuple(map(change, each)) for each in (self.sizes, self.dims))
        return Type(self.base, sizes, dims, {k: change(v) for k, v in self.bounds.items()})


@dataclass(frozen=True, eq=False)
class Statement:
    """``name`` is the variable of a declaration or a loop, or the operator of an assignment.

    The summands of one increment share an ``origin``. A "verbatim" prints as its name.
    """

    kind: str
    line: Line
    exprs: tuple[Expr, ...] = ()
    bodies: tuple[Body, ...] = ()
    name: str = ""
    type: Type | None = None
    origin: object = None

    def __str__(self) -> str:
        exprs, bodies = self.exprs, [f"{{\n{text_of(body)}\n}}" for body in self.bodies]
        match self.kind:
            case "declare":
                return f"{self.type} {self.name}{f' = {exprs[0]}' if exprs else ''};"
            case "assign":
                return f"{exprs[0]} {self.name} {exprs[1]};"
            case "increment" | "jacobian":
                return f"target += {exprs[0]};"
            case "tilde":
                variate, *args = exprs[0].args
                cut = f" T[{exprs[1]}, {exprs[2]}]" if exprs[1:] else ""
                return f"{variate} ~ {call(exprs[0].text, *args)}{cut};"
            case "if":
                return f"if ({exprs[0]}) {bodies[0]} else {bodies[1]}"
            case "while":
                return f"while ({exprs[0]}) {bodies[0]}"
            case "for":
                return f"for ({self.name} in {' : '.join(map(str, exprs))}) {bodies[0]}"
            case "block":
                return bodies[0]
            case "call":
                return f"{exprs[0]};"
            case "verbatim":
                return self.name
        return f"{' '.join([self.kind, *map(str, exprs)])};"

    @property
    def written(self) -> str:
        """The variable that it declares or assigns to, if any."""
        if self.kind == "assign":
            return self.exprs[0].root
        return self.name if self.kind == "declare" else ""

    @property
    def mentioned(self) -> tuple[Expr, ...]:
        """Its own expressions, with those of its type."""
        if self.type is None:
            return self.exprs
        return (*self.exprs, *self.type.sizes, *self.type.dims, *self.type.bounds.values())


Body = tuple[Statement, ...]


def text_of(body: Iterable[object]) -> str:
    return "\n".join(map(str, body))


def walk(body: Iterable[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        for inner in statement.bodies:
            yield from walk(inner)


def rewritten(body: Body, change: Callable[[Statement], Iterable[Statement]]) -> Body:
    """Each statement becomes any number of others, from the innermost out."""
    result: list[Statement] = []
    for each in body:
        inner = tuple(rewritten(one, change) for one in each.bodies)
        result += change(replace(each, bodies=inner) if inner else each)
    return tuple(result)


def with_exprs(body: Body, change: Callable[[Expr], Expr]) -> Body:
    return rewritten(body, lambda each: [replace(each, exprs=tuple(map(change, each.exprs)))])


@dataclass(frozen=True)
class Function:
    """``formals`` are by name, each as it is spelled: "data array[] real"."""

    returns: str
    name: str
    formals: Mapping[str, str]
    body: Body

    def __str__(self) -> str:
        formals = ", ".join(f"{kind} {formal}" for formal, kind in self.formals.items())
        return f"{self.returns} {self.name}({formals}) {{\n{text_of(self.body)}\n}}"


BLOCKS = {
    "data": "data",
    "constants": "transformed data",
    "parameters": "parameters",
    "transformed": "transformed parameters",
    "model": "model",
    "generated": "generated quantities",
}


@dataclass(frozen=True)
class Program:
    functions: tuple[Function, ...] = ()
    data: Body = ()
    constants: Body = ()
    parameters: Body = ()
    transformed: Body = ()
    model: Body = ()
    generated: Body = ()

    def __str__(self) -> str:
        blocks = {"functions": "functions", **BLOCKS}.items()
        return text_of(f"{title} {{\n{text_of(getattr(self, key))}\n}}" for key, title in blocks)

    @property
    def statements(self) -> Body:
        return tuple(each for key in BLOCKS for each in getattr(self, key))

    def mapped(self, change: Callable[[Body], Body], *, functions: bool = False) -> Program:
        """With every block changed, and perhaps every function's body."""
        own = tuple(replace(f, body=change(f.body)) if functions else f for f in self.functions)
        return Program(own, *(change(getattr(self, key)) for key in BLOCKS))

    def with_statements(self, new: Mapping[Statement, Body]) -> Program:
        """With others in the place of some simple statements."""
        return self.mapped(lambda body: rewritten(body, lambda each: new.get(each, (each,))))


def declared(body: Iterable[Statement]) -> dict[str, Type]:
    return {each.name: each.type for each in body if each.type}
