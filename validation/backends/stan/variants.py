"""Programs that are cut from the user's, and that take the points of the whole model."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from validation.backends.stan.flow import Flow, sliced
from validation.backends.stan.layout import Layout
from validation.backends.stan.runtime import Compiled, in_one_line, pure_function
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
    literal,
    name,
    walk,
)
from validation.backends.stan.tokens import OURS, Line
from validation.core.arrays import Array

ROWS, _ZERO = f"{OURS}rows", f"{OURS}zero"
EFFECTS = ("increment", "jacobian", "call")


def declaration(kind: Type, variable: str, *value: Expr) -> Statement:
    return Statement("declare", Line(0), value, name=variable, type=kind)


def verbatim(text: str, *mentioned: Expr) -> Statement:
    return Statement("verbatim", Line(0), mentioned, name=text)


def unconstrained(body: Body) -> Body:
    return tuple(
        replace(each, type=each.type.unconstrained) if each.type else each for each in body
    )


class Variant:
    """The least of a program that its effects and the `wanted` variables need.

    Any parameters that the model lacks come last, and are these `further` columns of a point.
    """

    def __init__(
        self,
        program: Program,
        data: Mapping[str, Any],
        layout: Layout,
        wanted: Iterable[str] = (),
        further: Sequence[int] | np.ndarray = (),
    ) -> None:
        least = sliced(program, wanted)
        self.code, self.declares = str(least), [*declared(least.parameters)]
        self.data = {key: data[key] for key in declared(least.data) if key in data}
        self._columns = np.r_[layout.columns_of(self.declares), further].astype(int)
        self._outputs = {*declared(least.generated)}
        try:
            self._compiled = Compiled.of(self.code, self.data)
        except RuntimeError as error:
            raise UnreadableError(f"a part of it could not be run: {in_one_line(error)}") from None

    def log_density(self, points: Array) -> Array:
        """With the Jacobian of every parameter that it declares."""
        return self._compiled.log_density(points[:, self._columns])

    def gradient(self, points: Array) -> Array:
        slopes = np.zeros(points.shape)
        slopes[:, self._columns] = self._compiled.gradient(points[:, self._columns])
        return slopes

    def outputs(
        self, points: Array, void: float = np.nan, seed: int | None = None
    ) -> dict[str, Array]:
        """The generated quantities that have any entries. stanli leaves out all if it fails."""
        own = np.c_[np.zeros((len(points), self.declares.count(_ZERO))), points[:, self._columns]]
        flat = self._compiled.outputs(own, void, seed)
        found = {k: flat[:, v] for k, v in self._compiled.positions.items() if k in self._outputs}
        if not found:
            raise UnreadableError("it uses a function that stanli has for densities alone")
        return found


class Variants:
    """Makes them, from a program whose increments are all in plain sight."""

    def __init__(self, flow: Flow, data: Mapping[str, Any], layout: Layout) -> None:
        self.flow, self.data, self.layout = flow, data, layout
        self._program = replace(flow.program, generated=())
        self._idle: dict[Statement, Body] = {s: () for s in flow.around if s.kind in EFFECTS}

    def only(self, new: Mapping[Statement, Body]) -> Program:
        """With others for these statements, and no further effects. One block holds the body."""
        program = self._program.with_statements({**self._idle, **new})
        body = (*unconstrained(program.transformed), *program.model)
        return replace(program, transformed=(), model=body)

    def summing(self, statements: Iterable[Statement]) -> Program:
        return self.only({each: (replace(each, kind="increment"),) for each in statements})

    def of(self, program: Program, wanted: Iterable[str] = (), **data: Any) -> Variant:
        return Variant(program, {**self.data, **data}, self.layout, wanted)

    def reporting(self, new: Mapping[Statement, Body], size: int) -> Program:
        """As `only`, but in the generated quantities, where `ROWS` starts as this many zeros."""
        # stanli folds constants in quadratic time, so the zero is a parameter.
        program, zeros = self.only(new), call("rep_vector", name(_ZERO), literal(size))
        rows = declaration(Type("vector", (literal(size),)), ROWS, zeros)
        body = Statement("block", Line(0), (), (program.model,))
        parameters = declaration(Type("real"), _ZERO), *program.parameters
        return replace(program, parameters=parameters, model=(), generated=(rows, body))

    def evaluating(self, typed: Mapping[Expr, Type]) -> Callable[[Array], dict[Expr, Array]]:
        """Expressions, after the whole program has run. Those with no entries are left out."""
        program, whole = self.only({}), self.flow.program.with_statements(self._idle)
        names = {expr: f"{OURS}value{i}" for i, expr in enumerate(typed)}
        copies = [declaration(typed[expr].unconstrained, k, expr) for expr, k in names.items()]
        copies.append(declaration(Type("real"), f"{OURS}ran", literal(1)))
        body = (*program.model, *unconstrained(whole.generated), *copies)
        variant = self.of(replace(program, model=(), generated=body), declared(copies))

        def at(points: Array) -> dict[Expr, Array]:
            found = variant.outputs(points)
            return {expr: found[k] for expr, k in names.items() if k in found}

        return at

    def values_of(self, variables: Collection[str]) -> Callable[[Array], dict[str, Array]]:
        """Of data, transformed parameters and generated quantities."""
        types = declared(self.flow.program.statements)
        at = self.evaluating({name(each): types[each] for each in variables})
        return lambda points: {expr.text: values for expr, values in at(points).items()}

    def data_named(self, variables: Collection[str]) -> dict[str, np.ndarray]:
        found = self.values_of(variables)(np.zeros((1, self.layout.dimension)))
        types = {k: int if self.flow.data[k].base == "int" else float for k in found}
        return {k: values[0].astype(types[k]) for k, values in found.items()}

    def as_function(self, program: Program, further: Mapping[str, Kind]) -> Callable[..., Array]:
        """The `ROWS` of a `reporting` program at one point, given the `further` variables.

        It is slower than a `Variant`, but those can be whole numbers. Stan's errors are raised.
        """
        outer = declared((*program.data, *program.constants, *program.parameters))
        inner = sliced(Program(program.functions, generated=program.generated), [ROWS])
        used = {n for each in walk(inner.generated) for e in each.mentioned for n in e.names}
        kinds = {k: outer[k].kind for k in sorted(used & outer.keys())} | dict(further)
        formals = {k: f"data {kind}" for k, kind in kinds.items()}
        body = (*inner.generated, Statement("return", Line(0), (name(ROWS),)))
        function = Function("vector", f"{OURS}result", formals, body)
        evaluate = pure_function(function.name, str(Program((*inner.functions, function))))
        fixed = {
            k: np.zeros((0,) * kind.rank, int if kind.base == "int" else float)
            for k, kind in kinds.items()
        } | self.data_named(kinds.keys() & self.flow.data.keys())

        def at(point: Array, **given: Any) -> Array:
            values = self.layout.constrain(point[None])
            return evaluate(fixed | {k: v[0] for k, v in values.items() if k in kinds} | given)

        return at

    def cut(self, statement: Statement) -> Variant:
        """With only this call, or this transformed parameter's constraint, to reject a point."""
        if not statement.type:
            return self.of(self.only({statement: (statement,)}))
        free = {s: unconstrained((s,)) for s in self._program.transformed if s.type}
        program = self._program.with_statements(self._idle | free | {statement: (statement,)})
        return self.of(program, [statement.name])
