"""Which evidences can be compared, and how their ranking moves with the prior's scale."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from analytic import Factor, Model
from analytic.base import Reference
from validation.bridge.odds import ModelProbabilities, model_probabilities
from validation.bridge.result import Evidence
from validation.data import Design
from validation.data.names import listing, quote
from validation.errors import InputError

SCALES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)


@dataclass(frozen=True, eq=False)
class Candidate:
    """One model on one design."""

    name: str
    model: Model[Any]
    design: Design

    @property
    def is_conditional(self) -> bool:
        """Whether the evidence is a density of y alone."""
        return self.model.evidence_of.startswith("y given X")


def as_evidence(reference: Reference) -> Evidence:
    """A reference in the form that `model_probabilities` takes, with its error and its doubts."""
    return Evidence(
        reference.value,
        reference.error,
        reliable=not reference.doubts,
        warnings=reference.doubts,
        method=reference.method,
    )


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
        if a.design.responses != b.design.responses:
            return (
                f"their responses differ ({listing(a.design.responses)}; "
                f"{listing(b.design.responses)}), so their evidences are of different data"
            )
        return "they are fitted to different rows, so their evidences are of different data"
    if a.model.evidence_of != b.model.evidence_of:
        both = f"one evidence is of {a.model.evidence_of}, the other of {b.model.evidence_of}"
        if a.is_conditional and b.is_conditional:
            return f"{both}; an improper prior's arbitrary constant cancels only where it is shared"
        return both
    if not a.is_conditional and _inputs(a.design) != _inputs(b.design):
        return f"each evidence is of {a.model.evidence_of}, and their inputs differ"
    return None


def _inputs(design: Design) -> list[bytes]:
    columns = (column for column in design.X.T if (column != 1).any())
    return sorted(hashlib.sha256(column.tobytes()).digest() for column in columns)


def rescaled_evidence(model: Model[Any], factor: Factor, scale: float) -> Evidence | None:
    """With the weights' prior sd times `scale`; None if that takes sampling, or means nothing."""
    try:
        rescaled = model.rescaled(scale)
        return None if rescaled is None else as_evidence(rescaled.fit_factor(factor).reference)
    except ValueError:
        return None


@dataclass(frozen=True)
class ScaleRanking:
    """The models' evidences and probabilities at each scale, which rise and include 1."""

    scales: tuple[float, ...]
    evidences: tuple[Mapping[str, Evidence], ...]
    odds: tuple[ModelProbabilities, ...]

    @classmethod
    def of(
        cls,
        evidences_at: Callable[[float], Mapping[str, Evidence]],
        scales: Sequence[float] = SCALES,
        prior: ArrayLike | None = None,
    ) -> "ScaleRanking":
        evidences = tuple(map(evidences_at, scales))
        return cls(
            tuple(scales), evidences, tuple(model_probabilities(e, prior) for e in evidences)
        )

    @property
    def leaders(self) -> list[str]:
        return [odds.names[odds.probabilities.argmax()] for odds in self.odds]

    @property
    def stable_range(self) -> tuple[float, float]:
        """The run of scales around 1 over which the leader stays the same."""
        leaders, scales = np.array(self.leaders), np.array(self.scales)
        stretch = np.cumsum(np.append(False, leaders[1:] != leaders[:-1]))
        same = scales[stretch == stretch[self.scales.index(1.0)]]
        return float(same[0]), float(same[-1])

    def to_dict(self) -> dict[str, Any]:
        names = self.odds[0].names
        return {
            "scales": self.scales,
            "leaders": self.leaders,
            "stable_range": self.stable_range,
            "reliable": [odds.reliable for odds in self.odds],
            "log_evidences": {n: [at[n].log_evidence for at in self.evidences] for n in names},
            "probabilities": {
                name: [odds.probabilities[i] for odds in self.odds] for i, name in enumerate(names)
            },
        }
