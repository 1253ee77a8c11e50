"""One model on its data, and all that every command asks of it."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from analytic.base import Reference
from validation.backends.base import Backend, as_shown, points_of
from validation.backends.evidence import estimate_evidence
from validation.backends.frameworks import DEFAULT_EFFORT, as_backend
from validation.backends.premises.roles import check_roles
from validation.backends.records import Findings
from validation.backends.sampling import Effort, settled_draws
from validation.backends.trace import Trace
from validation.core.arrays import Array, Arrays, side_by_side
from validation.core.errors import InputError
from validation.core.precision import USUAL_TARGET, checked_target
from validation.evidence.result import Evidence
from validation.fit.code_residuals import Observations
from validation.fit.exact import as_evidence
from validation.fit.leave_one_out import LeftOut, from_draws
from validation.fit.pointwise import Pointwise
from validation.runs.schema import ResidualsEntry

log = logging.getLogger(__name__)


class Fit:
    """A model of any framework, with its draws, evidence and leave-one-out.

    Each is computed when it is first asked for, and once. Without a `trace` the model is sampled,
    with that `effort`. `roles`, `allow_improper` and `target_mcse` are as for `estimate_evidence`.
    """

    def __init__(
        self,
        model: Any,
        trace: Any = None,
        *,
        roles: Mapping[str, str] | None = None,
        allow_improper: bool = False,
        effort: Effort = DEFAULT_EFFORT,
        seed: int = 0,
        target_mcse: float | None = USUAL_TARGET,
    ) -> None:
        self.model, self._given, self.effort, self.seed = model, trace, effort, seed
        self.roles, self.allow_improper = roles or {}, allow_improper
        self.target_mcse = checked_target(target_mcse)

    @cached_property
    def backend(self) -> Backend:
        return as_backend(self.model)

    @cached_property
    def found(self) -> Findings:
        return self.backend.inspect()

    @property
    def responses(self) -> Array:
        """Every observed value, in the order of the rows."""
        return np.concatenate([np.zeros(0), *map(np.ravel, self.backend.observed().values())])

    def require_roles(self) -> None:
        check_roles(self.found, self.roles, self.allow_improper)

    @cached_property
    def trace(self) -> Trace:
        self.require_roles()  # before the wait for draws
        if self._given is not None:
            return self.backend.read(self._given)
        return settled_draws(self.backend.sampler(), self.effort, self.seed)

    @cached_property
    def points(self) -> Array:
        """The draws, unconstrained: (chain, draw, d)."""
        return points_of(self.backend, self.trace)

    @property
    def flat(self) -> Array:
        """The `points`, with the chains end to end."""
        return np.concatenate(self.points)

    @cached_property
    def scalars(self) -> Array:
        """The draws of the parameters' entries: (chain, draw, `backend.labels`)."""
        if not self.backend.dimension:
            return self.points
        flat = side_by_side([*as_shown(self.backend, self.trace)[0].end_to_end().values()])
        return flat.reshape(*self.points.shape[:2], -1)

    @cached_property
    def latents(self) -> dict[str, np.ndarray]:
        """Draws of what was summed out, (chain, draw, ...): the trace's, or else exact ones."""
        rng, given = np.random.default_rng([self.seed, 6]), self.trace.values
        shapes = {k: v.shape[1:] for k, v in self.backend.recovered(self.flat[:1], rng).items()}
        if all(name in given and given[name].shape[2:] == shapes[name] for name in shapes):
            return {name: given[name] for name in shapes}
        return dict(
            Trace.in_chains(self.backend.recovered(self.flat, rng), len(self.points)).values
        )

    def tree(self) -> Any:
        """The draws to store with a run, as ArviZ's tree, under the model's own dimensions."""
        trace, axes = as_shown(self.backend, self.trace)
        axes |= {k: self.backend.axes(k, v.shape[2:]) for k, v in self.latents.items()}
        return Trace({**trace.values, **self.latents}, trace.statistics).to_tree(axes)

    @property
    def reference(self) -> Reference | None:
        """The log evidence by a route that needs no draws, if there is one."""
        return None

    def estimate_by(self, **options: Any) -> Evidence:
        """The log evidence from the draws, with further options of `estimate_evidence`."""
        trace = self.trace
        log.info("estimating the evidence")
        return estimate_evidence(
            self.backend, trace, self.allow_improper, self.seed, roles=self.roles, **options
        )

    @cached_property
    def estimate(self) -> Evidence:
        return self.estimate_by(target_mcse=self.target_mcse)

    @cached_property
    def evidence(self) -> Evidence:
        """The reference, or failing that the estimate."""
        return as_evidence(self.reference) if self.reference else self.estimate

    @cached_property
    def leave_one_out(self) -> LeftOut:
        return from_draws(Pointwise(self.backend, self.found, self.roles, self.flat), self.flat)

    def residuals(self, predictors: Arrays | None = None) -> ResidualsEntry:
        """Whether the model suits its data. `predictors` are tested beside its own."""
        observations = Observations(self.backend, self.found, self.roles, self.flat)
        return observations.residuals(self.seed, predictors)


def share_roles(
    backends: Sequence[Backend], roles: Mapping[str, str] | None
) -> list[dict[str, str]]:
    """Each model's own roles: a role goes to every model that has a term of its name."""
    roles = dict(roles or {})
    terms = [{term.name for term in each.inspect().terms} if roles else set() for each in backends]
    for name in roles.keys() - set().union(*terms):
        raise InputError(f"{name!r} has a role but is in none of the models")
    return [{name: role for name, role in roles.items() if name in own} for own in terms]
