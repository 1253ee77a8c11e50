"""Each exact model's twin, which `pymc_models` exports under the model's name in snake case."""

import inspect
import re
from collections.abc import Callable, Hashable
from copy import deepcopy
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import pymc as pm

import analytic
import pymc_models
from validation.backends.pymc.loading import built_model
from validation.backends.pymc.samplers import WIDE
from validation.core.errors import InputError
from validation.data import Design


def _twin_of(model: Any) -> Any:
    name = type(model).__name__
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    if not callable(twin := getattr(pymc_models, snake, None)):
        raise InputError(f"{name} has no PyMC twin; pass your own as `twin`")
    return twin


def _arguments(model: Any) -> dict[str, Any]:
    return {field.name: getattr(model, field.name) for field in fields(model)}


def _as_twin(argument: Any) -> Any:
    """A prior on the slopes crosses over as its twin, and a number as it is."""
    if isinstance(argument, analytic.Shrinkage):
        return _twin_of(argument).slopes(**argument.own_arguments)
    return argument


def shipped_twin(model: Any, design: Design) -> pm.Model:
    """The `pm.Model` for `model` on this design. It gets the model's arguments, nothing derived."""
    build = _twin_of(model)
    offers = {
        "terms": lambda: design.covariates.terms,
        "about_pilot": lambda: _is_awkward(design.X),
    }
    arguments = {name: _as_twin(value) for name, value in _arguments(model).items()}
    arguments |= _beside_x(design) | _asked_for(build, offers)
    return build(design.X, design.y, design.row_precision, columns=design.columns, **arguments)


def _asked_for(function: Any, offers: dict[str, Callable[[], Any]]) -> dict[str, Any]:
    """Those of the `offers` that a function has arguments for."""
    takes = inspect.signature(function).parameters
    return {name: value() for name, value in offers.items() if name in takes}


def _is_awkward(X: np.ndarray) -> bool:
    """Too wide for a mass matrix to be learnt cheaply, or too far from unit scale to be at all."""
    if X.shape[1] > WIDE:
        return True
    singular = np.linalg.svd(X, compute_uv=False)
    return bool(singular[0] > 1e8 * singular[-1] and np.abs(X).max() > 1e4)


def own_twin(twin: Any, design: Design, what: str = "a twin") -> pm.Model:
    """A user's twin on this design. A function gets copies of X and y, which it may change.

    It also gets whichever of `groups`, `trials`, `event` and `offset` it has an argument for.
    """
    if callable(twin) and not isinstance(twin, pm.Model) and (extras := _beside_x(design)):
        offers: Any = {name: partial(deepcopy, value) for name, value in extras.items()}
        twin = partial(twin, **_asked_for(twin, offers))
    return built_model(twin, what, design.X.copy(), design.y.copy())


def _beside_x(design: Design) -> dict[str, Any]:
    return design.covariates.vectors | ({"groups": design.groups} if design.groups else {})


def twin_kind(model: Any) -> Hashable:
    """Twins of one kind differ only in their numbers, so they can share compiled code.

    Arguments that are text, such as the source of a user's prior, make a kind of their own. Only a
    kind with none is a string, and so may be kept on disk.
    """
    parts = [model, *(v for v in _arguments(model).values() if isinstance(v, analytic.Model))]
    name = "+".join(type(part).__name__ for part in parts)
    text = [v for part in parts for v in _arguments(part).values() if _is_text(v)]
    return (name, *text) if text else name


def _is_text(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, tuple) and value else value, str)
