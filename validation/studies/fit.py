"""A model of any framework with its draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from validation.backends.base import Backend, Findings, as_shown, labels_of, points_of
from validation.backends.evidence import estimate_evidence
from validation.backends.likelihood import Likelihood, likelihood_of
from validation.backends.trace import Trace
from validation.comparison.leave_one_out import LeftOut, psis_warnings, variance_of_sum
from validation.core.arrays import Array, side_by_side, strided
from validation.core.psis import leave_out_weights
from validation.evidence.result import Evidence
from validation.runs.schema import LeaveOneOut

_LOO_DRAWS, _LOO_ENTRIES, _LEAST_LOO_DRAWS = 4000, 40_000_000, 200
_SMOOTHED_ROWS = 2000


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

    def entry_labels(self, name: str, count: int) -> list[str]:
        """Of the entries of an observed variable's term."""
        return entry_labels(self.backend, name, self.backend.observed()[name].shape, count)

    @cached_property
    def left_out(self) -> tuple[LeftOut, Array, list[str]] | None:
        """PSIS leave-one-out, each row's Pareto k, and the rows' labels. None if it has no rows."""
        parts = {name: self.backend.part([name]) for name in self.backend.observed()}
        counts = {name: part.pointwise(self.flat[:1]).shape[1] for name, part in parts.items()}
        draws = min(_LOO_DRAWS, len(self.flat), _LOO_ENTRIES // max(sum(counts.values()), 1))
        if not sum(counts.values()) or draws < _LEAST_LOO_DRAWS:
            return None
        points = self.flat[strided(len(self.flat), draws)]
        terms = np.vstack(
            [
                (part.pointwise(points) - self.likelihood.log_masses(name)).T
                for name, part in parts.items()
            ]
        )
        if not np.isfinite(terms).all():
            return None
        # Smoothing is slow, and changes nothing in a row whose weights are nearly even.
        log_weights, pareto_k = special.log_softmax(-terms, axis=1), np.zeros(len(terms))
        uneven = np.argsort(-terms.var(axis=1))[:_SMOOTHED_ROWS]
        log_weights[uneven], pareto_k[uneven] = leave_out_weights(terms[uneven])
        densities = special.logsumexp(log_weights + terms, axis=1)
        influence = (np.exp(log_weights + terms - densities[:, None]) - np.exp(log_weights)).sum(0)
        warnings = [*psis_warnings(pareto_k), *self.likelihood.doubts]
        for term in self.found.terms:
            if term.kind == "potential" and (self.roles or {}).get(term.name) != "prior":
                warnings.append(f"leave-one-out does not score the potential {term.name!r}")
        mcse = np.sqrt(variance_of_sum(influence))
        entry = LeaveOneOut(value=densities.sum(), method="PSIS", mcse=mcse, warnings=warnings)
        labels = [text for name, count in counts.items() for text in self.entry_labels(name, count)]
        return LeftOut(entry, densities), pareto_k, labels


def entry_labels(backend: Backend, name: str, shape: tuple[int, ...], count: int) -> list[str]:
    """A term has one entry for each value, or for each vector of a multivariate distribution."""
    axes = list(backend.axes(name, shape).items())
    for kept in reversed(range(len(axes) + 1)):
        if np.prod(shape[:kept]) == count:
            return labels_of(name, dict(axes[:kept]))
    return labels_of(name, {"entry": range(count)})
