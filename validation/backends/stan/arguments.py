"""The `Arguments` of a prior: those of its one distribution, or the bounds of a uniform one."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from validation.backends.base import Arguments, Backend, Change
from validation.backends.stan.families import domain_of, family_of
from validation.backends.stan.model import StanModel
from validation.backends.stan.priors import is_plain
from validation.backends.stan.rewriting import sized
from validation.backends.stan.runtime import pure_function
from validation.backends.stan.syntax import (
    Body,
    Expr,
    Program,
    Statement,
    call,
    declared,
    literal,
    name,
    rewritten,
)
from validation.backends.stan.terms import Terms
from validation.core.arrays import Array


def _stated(terms: Terms, parameter: str) -> Expr | None:
    """Its prior, if one call of one of Stan's families of numbers covers all its entries."""
    entries, kind = terms.entries[parameter], terms.layout.types[parameter]
    if not entries.sites and {*kind.bounds} == {"lower", "upper"}:
        return call("uniform_lpdf", name(parameter), kind.bounds["lower"], kind.bounds["upper"])
    if len(entries.sites) != 1 or not is_plain(terms, entries) or not np.all(entries.counts):
        return None
    density, program = entries.sites[0].value, terms.flow.program
    outer = declared((*program.data, *program.constants, *program.parameters, *program.transformed))
    whole = density.args[0] == name(parameter)
    if all(
        a.names <= outer.keys() and (whole or not terms.kinds(a).rank) for a in density.args[1:]
    ):
        return None if domain_of(family_of(density)) else density
    return None


def arguments_of(
    model: StanModel,
    program: Program,
    terms: Terms,
    parameter: str,
    point: Array,
    backend_of: Callable[[StanModel], Backend],
) -> Arguments | None:
    """`program` is the user's own, and `terms` were cut from it."""
    if (density := _stated(terms, parameter)) is None:
        return None
    args = density.args[1:]
    kinds = [terms.kinds(arg) for arg in args]
    types = [sized(kind, arg) for kind, arg in zip(kinds, args, strict=True)]
    if not (typed := {arg: kind for arg, kind in zip(args, types, strict=True) if kind}):
        return None
    found = terms.variants.evaluating(typed)(point[None])
    formals = ", ".join(f"{'vector' if k.rank else 'real'} a{i}" for i, k in enumerate(kinds))
    body = call(density.text, name("x"), *(name(f"a{i}") for i in range(len(args))))
    function = pure_function(
        "f", f"functions {{ real f(vector x, {formals}) {{ return {body}; }} }}"
    )

    def log_density(value: Array, given: Sequence[Array]) -> float:
        try:
            return float(function({"x": value.ravel()} | {f"a{i}": a for i, a in enumerate(given)}))
        except RuntimeError:
            return -np.inf

    def rebuilt(change: Change) -> Backend:
        other = copy.copy(model)
        other.code, other.build = str(_edited(program, parameter, density, change)), None
        return backend_of(other)

    if _edited(program, parameter, density, list) is None:
        return None
    return Arguments([found[arg][0] for arg in args], log_density, rebuilt)


def _changed(args: Sequence[Expr], change: Change) -> list[Expr]:
    """The change is linear, so its effect on unit vectors says what it is."""
    rows = [zip(weights, args, strict=True) for weights in change([*np.eye(len(args))])]
    return [literal(" + ".join(f"({float(w)!r} * {arg})" for w, arg in row if w)) for row in rows]


def _edited(program: Program, parameter: str, density: Expr, change: Change) -> Program | None:
    """None if the prior is not in plain sight. A uniform prior's bounds move with it."""
    family, args, edits = family_of(density), density.args[1:], list[object]()
    new = dict(zip(args, changed := _changed(args, change), strict=True))

    def in_a_call(expr: Expr) -> Expr:
        is_it = family in (expr.text, family_of(expr)) and expr.args[1:] == args
        if not is_it or parameter not in expr.args[0].names:
            return expr
        edits.append(expr)
        return expr._replace(args=(expr.args[0], *changed))

    def in_a_statement(each: Statement) -> Body:
        if each.type and each.name == parameter and family == "uniform":
            edits.append(each)
            bounds = {key: new.get(bound, bound) for key, bound in each.type.bounds.items()}
            return (replace(each, type=replace(each.type, bounds=bounds)),)
        return (replace(each, exprs=tuple(expr.mapped(in_a_call) for expr in each.exprs)),)

    edited = replace(program, generated=()).mapped(lambda body: rewritten(body, in_a_statement))
    return edited if edits else None
