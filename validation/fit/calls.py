"""Reading a call such as `Name(a=1)` from text, without running it."""

import ast
from typing import Any

from validation.core.errors import InputError
from validation.core.text import quote


def parse_call(text: str, what: str, example: str) -> tuple[str, ast.Call]:
    """A name, with or without arguments."""
    try:
        call = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        call = None
    if isinstance(call, ast.Name):
        call = ast.Call(call, [], [])
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise InputError(f"cannot read the {what} {quote(text)}: write it as in {example}")
    return call.func.id, call


def literal(name: str, node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        written = quote(ast.unparse(node))
        raise InputError(f"{name} must be a number or a list of numbers, not {written}") from None
