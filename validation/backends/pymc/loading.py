"""A user's own PyMC model, given as itself or as a function that builds it."""

from functools import wraps
from typing import Any

import pymc as pm

from validation.core.errors import InputError
from validation.core.user_code import load_object, users_code


def built_model(given: Any, what: str, *arguments: Any) -> pm.Model:
    model = given(*arguments) if callable(given) and not isinstance(given, pm.Model) else given
    if not isinstance(model, pm.Model):
        kind = type(model).__name__
        raise InputError(f"{what} must be a pm.Model or a function that returns one, not {kind}")
    return model


def load_builder(reference: str) -> Any:
    """FILE.py:NAME: a model, or a function whose errors are reported as its author's."""
    given = load_object(reference)
    if isinstance(given, pm.Model) or not callable(given):
        return given

    @wraps(given)
    def build(*arguments: Any, **named: Any) -> Any:
        with users_code(reference):
            return given(*arguments, **named)

    return build
