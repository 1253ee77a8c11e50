"""The numbers that one prior was given, and the model with others in their place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from validation.backends.base import Backend
from validation.core.arrays import Array

Change = Callable[[Sequence[Any]], list[Any]]
"""New arguments from the old, by arithmetic that serves arrays and symbolic tensors alike."""


@dataclass(frozen=True, eq=False)
class Arguments:
    """The `values` that a distribution's arguments have at one point of the model.

    `log_density` is of a constrained value, given some arguments: a total, and −∞ off the support.
    `rebuilt` is the whole model after a change to them, with its parameters laid out as before.
    """

    values: list[Array]
    log_density: Callable[[Array, Sequence[Array]], float]
    rebuilt: Callable[[Change], Backend]
