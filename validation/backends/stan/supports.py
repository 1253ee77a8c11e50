"""Densities that are zero outside their support, where Stan's raise an error.

An error would take every row of a term with it, when only one row was moved too far.
"""

from dataclasses import replace

from validation.backends.stan.families import family_of, is_discrete, is_tail, support_of
from validation.backends.stan.parser import functions_in
from validation.backends.stan.syntax import (
    Body,
    Expr,
    Function,
    Statement,
    call,
    rewritten,
    with_exprs,
)
from validation.backends.stan.tokens import OURS

_LEAST, _ZERO_DENSITY = f"{OURS}least", call("negative_infinity")
_HELPERS = functions_in(
    f"real {_LEAST}(real x) {{ return x; }}"
    + "".join(
        f"real {_LEAST}({kind} x) {{ return size(x) > 0 ? min(x) : 1.0; }}"
        for kind in ("vector", "row_vector", "array[] real", "array[] int")
    )
)


def provided(value: Expr, tests: list[tuple[Expr, str, Expr]]) -> Expr:
    """A log density where each comparison holds, and elsewhere −∞."""
    for left, operator, right in tests:
        value = Expr("choice", "", (Expr("infix", operator, (left, right)), value, _ZERO_DENSITY))
    return value


def guarded(expr: Expr, own: set[str]) -> Expr:
    """`own` are the names of the user's functions."""

    def guard(density: Expr) -> Expr:
        family = family_of(density)
        if not family or density.text in own or (is_tail(density) and is_discrete(family)):
            return density
        (low, high, is_open), least = support_of(density), call(_LEAST, density.args[0])
        if low is None:
            return density
        top = ("<=", call(_LEAST, high)) if high else ("<", call("positive_infinity"))
        return provided(
            density, [(least, ">" if is_open else ">=", call(_LEAST, low)), (least, *top)]
        )

    return expr.mapped(guard)


def guarded_functions(functions: tuple[Function, ...]) -> tuple[Function, ...]:
    """A density that would `reject` its arguments is zero too."""
    own = {function.name for function in functions}

    def forgiving(statement: Statement) -> Body:
        rejects = statement.kind == "call" and statement.exprs[0].text == "reject"
        return (Statement("return", statement.line, (_ZERO_DENSITY,)) if rejects else statement,)

    def changed(function: Function) -> Function:
        body = with_exprs(function.body, lambda expr: guarded(expr, own))
        is_density = function.name.endswith(("_lpdf", "_lpmf"))
        return replace(function, body=rewritten(body, forgiving) if is_density else body)

    return (*_HELPERS, *map(changed, functions))


def between_ends(value: Expr, row: Expr) -> Expr:
    """A normaliser that is subtracted from a row says where that row may lie."""
    tails = [each for each in value.walk() if is_tail(each) and row not in each.args[0].walk()]
    above = ">" if tails and is_discrete(family_of(tails[0])) else ">="
    match [each.args[0] for each in tails]:
        case [end]:
            return provided(value, [(row, above if "lccdf" in tails[0].text else "<=", end)])
        case [one, other]:
            ends = call("fmin", one, other), call("fmax", one, other)
            return provided(value, [(row, above, ends[0]), (row, "<=", ends[1])])
    return value
