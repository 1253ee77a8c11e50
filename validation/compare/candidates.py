"""Which evidences can be compared."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from analytic import Model
from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data import Design


@dataclass(frozen=True, eq=False)
class Candidate:
    """One model on one design."""

    name: str
    model: Model[Any]
    design: Design


def require_comparable(candidates: Sequence[Candidate]) -> None:
    """Raise, with the reason, unless every evidence is a density of the same data."""
    for candidate in candidates:
        if not isinstance(candidate.model, Model):
            raise InputError(
                f"{type(candidate.model).__name__} is a point estimate, which has no evidence; "
                "compare takes Bayesian models"
            )
    first, *others = candidates
    for other in others:
        if reason := _obstacle(first, other):
            raise InputError(
                f"cannot compare {quote(first.name)} with {quote(other.name)}: {reason}"
            )


def _obstacle(a: Candidate, b: Candidate) -> str | None:
    if a.design.response_fingerprint != b.design.response_fingerprint:
        if (a.design.trials is None) != (b.design.trials is None):
            return "a binomial table and its rows as 0 and 1 differ by the binomial coefficients"
        if a.design.responses != b.design.responses:
            return (
                f"their responses differ ({listing(a.design.responses)}; "
                f"{listing(b.design.responses)}), so their evidences are of different data"
            )
        return "they are fitted to different rows, so their evidences are of different data"
    if a.model.discrete != b.model.discrete:
        return "one evidence is a probability of counts and the other a density, which has units"
    if a.model.evidence_of != b.model.evidence_of:
        both = f"one evidence is of {a.model.evidence_of}, the other of {b.model.evidence_of}"
        if not (a.model.models_inputs or b.model.models_inputs):
            return f"{both}; an improper prior's arbitrary constant cancels only where it is shared"
        return both
    if a.model.models_inputs and _inputs(a.design) != _inputs(b.design):
        return f"each evidence is of {a.model.evidence_of}, and their inputs differ"
    return None


def _inputs(design: Design) -> list[bytes]:
    columns = (column for column in design.X.T if (column != 1).any())
    return sorted(hashlib.sha256(column.tobytes()).digest() for column in columns)
