"""Which route gives a model its reference."""

from collections.abc import Callable

from analytic.base import NoReferenceError, Posterior
from analytic.parts.joint import Joint
from analytic.routes.enumeration import by_enumeration
from analytic.routes.importance import by_importance
from analytic.routes.orthogonal import by_columns
from analytic.routes.rowwise.choice import over_rows
from analytic.routes.scales import over_scales

Route = Callable[[Joint], Posterior | None]
"""None if the model lacks the structure that it needs. Past its limits it raises instead."""

ROUTES: tuple[Route, ...] = (by_enumeration, by_columns, by_importance, over_scales, over_rows)


def solve(joint: Joint) -> Posterior:
    """The posterior, by the first route that applies."""
    for route in ROUTES:
        if (posterior := route(joint)) is not None:
            return posterior
    raise NoReferenceError("no route without sampling reaches this likelihood under this prior")
