"""A model of any framework with its draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from validation.backends.base import Backend, Findings, as_shown, points_of
from validation.backends.evidence import estimate_evidence
from validation.backends.likelihood import Likelihood, likelihood_of
from validation.backends.trace import Trace
from validation.core.arrays import Array, side_by_side
from validation.evidence.result import Evidence
from validation.fit.left_out import Scored, left_out


@dataclass(frozen=True, eq=False)
class Fit:
    backend: Backend
    trace: Trace
    roles: Mapping[str, str] | None = None

    @cached_property
    def found(self) -> Findings:
        return self.backend.inspect()

    @cached_property
    def points(self) -> Array:
        """Unconstrained, (chain, draw, d)."""
        return points_of(self.backend, self.trace)

    @property
    def flat(self) -> Array:
        return self.points.reshape(-1, self.points.shape[2])

    @cached_property
    def labels(self) -> list[str]:
        return [text for p in self.backend.parameters for text in p.labels]

    @cached_property
    def scalars(self) -> Array:
        """The parameters' entries, (chain, draw, labels)."""
        flat = side_by_side([*as_shown(self.backend, self.trace)[0].end_to_end().values()])
        return flat.reshape(*self.points.shape[:2], -1)

    def groups(self) -> dict[str, Any]:
        """ArviZ's, under the model's own dimensions."""
        trace, axes = as_shown(self.backend, self.trace)
        return trace.groups(axes)

    def evidence(self, seed: int, allow_improper: bool = False) -> Evidence:
        return estimate_evidence(self.backend, self.trace, allow_improper, seed, roles=self.roles)

    @cached_property
    def likelihood(self) -> Likelihood:
        """Of the variables that may lack a constant, which leave-one-out needs too."""
        if not any(term.unchecked and term.kind == "observed" for term in self.found.terms):
            return Likelihood()
        return likelihood_of(self.backend, self.found, self.flat, self.roles or {})

    @cached_property
    def left_out(self) -> Scored | None:
        unscored = [
            f"leave-one-out does not score the potential {term.name!r}"
            for term in self.found.terms
            if term.kind == "potential" and (self.roles or {}).get(term.name) != "prior"
        ]
        return left_out(self.backend, self.found.terms, self.likelihood, self.flat, unscored)
