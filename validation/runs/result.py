"""What a cross-check returns."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from validation.checks.record import Cause, Check, Verdict

if TYPE_CHECKING:
    import xarray as xr

    from analytic.arrays import FloatArray
    from analytic.base import Reference
    from validation.bridge.result import Evidence
    from validation.data import Design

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
    coefficients: dict[str, Any] = field(default_factory=dict)
    evidence: Evidence | None = None
    detectable: Detectable | None = None
    trace: xr.DataTree | None = None

    def assert_passed(self) -> None:
        """Raise an AssertionError that lists the checks, unless the verdict is "pass"."""
        __tracebackhide__ = True  # pytest then points at the caller
        if self.verdict != Verdict.PASS:
            raise AssertionError(str(self))

    def to_dict(self) -> dict[str, Any]:
        """The case as it stands in results.json."""
        return {
            "verdict": self.verdict,
            "cause": self.cause,
            "reason": self.reason,
            "coefficients": self.coefficients,
            "log_evidence": log_evidence_entry(self.reference, self.evidence),
            "detectable": self.detectable and asdict(self.detectable),
            "checks": [check_entry(check) for check in self.checks],
        }

    def __repr__(self) -> str:
        width = max(len(check.name) for check in self.checks)
        heading = self.verdict.upper() + (f" (cause: {self.cause})" if self.cause else "")
        rows = [f"  {c.name:<{width}}  {c.verdict:<12}  {c.detail}" for c in self.checks]
        return "\n".join([f"{heading}. {self.reason}", *rows])

    def _repr_html_(self) -> str:
        from validation.report.page import fragment

        return fragment("notebook.html", case=self.to_dict())


def check_entry(check: Check) -> dict[str, Any]:
    largest = set(sorted(check.z_scores, key=lambda k: -abs(check.z_scores[k]))[:_STORED_Z_SCORES])
    z_scores = {label: round(z, 3) for label, z in check.z_scores.items() if label in largest}
    return {**asdict(check), "z_scores": z_scores, "comparisons": len(check.z_scores)}


def log_evidence_entry(reference: Reference | None, estimate: Evidence | None) -> dict[str, Any]:
    """A case's `log_evidence`, in every command's results.json."""
    return {
        "reference": reference
        and {
            "value": reference.value,
            "error": reference.error,
            "method": reference.method,
            "doubts": reference.doubts,
        },
        "estimate": estimate
        and {
            "value": estimate.log_evidence,
            "mcse": estimate.mcse,
            "reliable": estimate.reliable,
            "warnings": estimate.warnings,
        },
    }


def coefficients_of(design: Design, weights: FloatArray) -> dict[str, Any]:
    """A case's `coefficients`: by column, within a mapping by response if there are several."""
    columns = np.reshape(weights, (len(design.columns), -1)).T.tolist()
    by_column = [dict(zip(design.columns, values, strict=True)) for values in columns]
    return (
        by_column[0] if design.y.ndim == 1 else dict(zip(design.responses, by_column, strict=True))
    )
