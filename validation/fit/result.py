"""What a cross-check returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from validation.core.checks import Cause, Check, Verdict
from validation.runs.schema import (
    CheckEntry,
    Entry,
    EstimateEntry,
    LogEvidence,
    Numbers,
    PremiseEntry,
    ReferenceEntry,
)

if TYPE_CHECKING:
    import xarray as xr

    from analytic.arrays import FloatArray
    from analytic.base import Reference
    from validation.data import Design
    from validation.evidence.premises import Premise
    from validation.evidence.result import Evidence

_COLOURS = {"pass": "#1c8c4a", "fail": "#d33a2f", "inconclusive": "#b07400", "skipped": "#808890"}
_STORED_Z_SCORES = 60  # per check, the largest


@dataclass(frozen=True)
class Detectable:
    """The smallest errors that the run would have caught 95% of the time.

    `mean` is in posterior sds, `sd` is relative, and `log_evidence` is absolute.
    """

    mean: float
    sd: float
    log_evidence: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The outcome of one case.

    Attributes
    ----------
    verdict
        "pass", "fail" or "inconclusive".
    cause
        For a failure: "model", "sampler", "estimator", "reference" or "undetermined". Else None.
    reason
        The verdict in plain words; for an inconclusive one, what would settle it.
    checks
        Each check's own verdict, explanation and z-scores.
    reference, evidence
        The log evidence without sampling, and its estimate from the draws.
    coefficients
        The reference posterior mean of the weights, by name.
    detectable
        What the run could have caught.
    trace
        The draws, for ArviZ. A twin that breaks the identity is not sampled, and has none.
    """

    verdict: Verdict
    cause: Cause | None
    reason: str
    checks: tuple[Check, ...]
    reference: Reference | None = None
    coefficients: dict[str, Numbers] = field(default_factory=dict)
    evidence: Evidence | None = None
    detectable: Detectable | None = None
    trace: xr.DataTree | None = None

    def assert_passed(self) -> None:
        """Raise an AssertionError that lists the checks, unless the verdict is "pass"."""
        __tracebackhide__ = True  # pytest then points at the caller
        if self.verdict != Verdict.PASS:
            raise AssertionError(str(self))

    def to_dict(self) -> Entry:
        """The case as it stands in results.json."""
        return {
            "verdict": self.verdict,
            "cause": self.cause,
            "reason": self.reason,
            "coefficients": self.coefficients,
            "log_evidence": log_evidence_entry(self.reference, self.evidence),
            "detectable": asdict(self.detectable) if self.detectable else None,
            "checks": [check_entry(check) for check in self.checks],
        }

    @property
    def _heading(self) -> str:
        cause = f" (cause: {self.cause})" if self.cause else ""
        return f"{self.verdict.upper()}{cause}. {self.reason}"

    def __repr__(self) -> str:
        width = max(len(check.name) for check in self.checks)
        rows = [f"  {c.name:<{width}}  {c.verdict:<12}  {c.detail}" for c in self.checks]
        return "\n".join([self._heading, *rows])

    def _repr_html_(self) -> str:
        def cell(text: str) -> str:
            colour = _COLOURS.get(text, "inherit")
            return f'<td style="text-align: left; color: {colour}">{escape(text)}</td>'

        rows = (f"<tr>{cell(c.name)}{cell(c.verdict)}{cell(c.detail)}</tr>" for c in self.checks)
        return f"<div><p>{escape(self._heading)}</p><table>{''.join(rows)}</table></div>"


def check_entry(check: Check) -> CheckEntry:
    largest = set(sorted(check.z_scores, key=lambda k: -abs(check.z_scores[k]))[:_STORED_Z_SCORES])
    z_scores = {label: round(z, 3) for label, z in check.z_scores.items() if label in largest}
    return CheckEntry(
        name=check.name,
        verdict=check.verdict,
        detail=check.detail,
        z_scores=z_scores,
        limit=check.limit,
        comparisons=len(check.z_scores),
    )


def log_evidence_entry(reference: Reference | None, estimate: Evidence | None) -> LogEvidence:
    """A case's `log_evidence`, in every command's results.json."""
    entry = LogEvidence(reference=None, estimate=None)
    if r := reference:
        entry["reference"] = ReferenceEntry(
            value=r.value, error=r.error, method=r.method, doubts=r.doubts
        )
    if e := estimate:
        entry["estimate"] = EstimateEntry(
            value=e.log_evidence,
            mcse=e.mcse,
            reliable=e.reliable,
            warnings=e.warnings,
            premises=premise_entries(e.premises),
        )
    return entry


def premise_entries(premises: Sequence[Premise]) -> list[PremiseEntry]:
    return [
        PremiseEntry(claim=p.claim, standing=p.standing, how=p.how, doubts=p.doubts)
        for p in premises
    ]


def coefficients_of(design: Design, weights: FloatArray) -> dict[str, Numbers]:
    """A case's `coefficients`: by column, within a mapping by response if there are several."""
    columns = np.reshape(weights, (len(design.columns), -1)).T.tolist()
    by_column = [dict(zip(design.columns, values, strict=True)) for values in columns]
    return (
        by_column[0] if design.y.ndim == 1 else dict(zip(design.responses, by_column, strict=True))
    )
