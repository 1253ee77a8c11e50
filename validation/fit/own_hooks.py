"""Where a user's prior enters a model, in text or in Python. PyMC is loaded only if one does."""

import ast
import re
from dataclasses import replace
from typing import Any

from analytic import Shrinkage
from analytic.factor import has_ones
from validation.core.errors import InputError
from validation.data import Design
from validation.fit.calls import literal

_WRAPPER = "own_slopes"
_STRING_OR_FILE = re.compile(r"""'[^']*'|"[^"]*"|(?<=[=(])\s*([^\s'"(),=]+\.py):(?=\w)""")


def as_python(text: str) -> str:
    """With any bare FILE.py:NAME written 'FILE.py'.NAME, which Python's parser accepts."""
    return _STRING_OR_FILE.sub(lambda found: f"{found[1]!r}." if found[1] else found[0], text)


def own_part(node: ast.expr) -> Shrinkage | None:
    """The prior of FILE.py:NAME or own_slopes(FILE.py:NAME, scale=S). None for anything else."""
    rest: list[ast.expr] = []
    if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == _WRAPPER:
        rest = [*node.args[1:], *(each.value for each in node.keywords if each.arg == "scale")]
        is_plain = node.args and len(node.args) + len(node.keywords) == len(rest) + 1 <= 2
        if not is_plain or not (reference := _reference(node.args[0])):
            raise InputError(f"write it as {_WRAPPER}(FILE.py:NAME, scale=0.5)")
    elif not (reference := _reference(node)):
        return None
    return _wrapped(reference, *(literal("scale", each) for each in rest))


def _reference(node: ast.expr) -> str | None:
    match node.func if isinstance(node, ast.Call) else node:
        case ast.Constant(str(text)) if ":" in text:
            return text
        case ast.Attribute(ast.Constant(str(file))):
            return f"{file}:{ast.unparse(node).removeprefix(f'{file!r}.')}"
    return None


def own_spelling(part: Any) -> str | None:
    """The text that `own_part` reads back, if this is a user's prior."""
    if not hasattr(part, "source"):
        return None
    scale = "" if part.scale == 1 else f", scale={part.scale!r}"
    return f"{_WRAPPER}({part.source!r}{scale})"


def with_own_slopes(model: Any, design: Design) -> Any:
    """With any prior of the user's wrapped, audited and told the terms of this design's slopes."""
    if (slopes := getattr(model, "slopes", None)) is None:
        return model
    prior = slopes if isinstance(slopes, Shrinkage) else _wrapped(slopes)
    return replace(model, slopes=prior.for_terms(design.terms[int(has_ones(design.X)) :]))


def _wrapped(prior: Any, scale: float = 1.0) -> Shrinkage:
    from validation.fit.own_slopes import own_slopes

    return own_slopes(prior, scale)
