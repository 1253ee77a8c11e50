"""What a check returns, and how it stands in results.json."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from validation.core.checks import Cause, Check, Verdict
from validation.report import Described, describe, publish
from validation.report.blocks import Block
from validation.report.parts import judgement
from validation.runs import schema
from validation.runs.folder import Finished, Record

if TYPE_CHECKING:
    import xarray as xr

    from analytic.base import Reference
    from validation.data import Design
    from validation.evidence.premises import Premise
    from validation.evidence.result import Evidence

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
class Result(Described):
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
    coefficients: dict[str, schema.Numbers] = field(default_factory=dict)
    evidence: Evidence | None = None
    detectable: Detectable | None = None
    trace: xr.DataTree | None = None
    _: KW_ONLY
    details: schema.Entry = field(default_factory=schema.Entry)  # further keys of `to_dict`
    seed: int = 0
    command: ClassVar[str] = "validate"

    def assert_passed(self) -> None:
        """Raise an AssertionError that lists the checks, unless the verdict is "pass"."""
        __tracebackhide__ = True  # pytest then points at the caller
        if self.verdict != Verdict.PASS:
            raise AssertionError(str(self))

    def to_dict(self) -> schema.Entry:
        """The case as it stands in results.json."""
        return {
            "verdict": self.verdict,
            "cause": self.cause,
            "reason": self.reason,
            "coefficients": self.coefficients,
            "log_evidence": log_evidence_entry(self.reference, self.evidence),
            "detectable": asdict(self.detectable) if self.detectable else None,
            "checks": [_check_entry(check) for check in self.checks],
            **self.details,
        }

    def as_run(self, name: str | None = None) -> Finished:
        """As the one case of a run."""
        entry: schema.Entry = {"name": "model", "inputs": {}, **self.to_dict()}
        return Finished([Record({**entry, "name": name or entry["name"]}, self.trace)])

    def report(self, out: str | os.PathLike[str] | None = None, *, overwrite: bool = False) -> Path:
        """Store the run in the folder `out`, by default under reports/, and return its page."""
        return publish(self.as_run(), self.command, out, seed=self.seed, overwrite=overwrite)

    def _describe(self) -> Iterable[Block]:
        return judgement(self.to_dict())

    def _describe_in_full(self) -> Iterable[Block]:
        run = self.as_run().record(self.command)
        run["cases"][0]["trace"] = None if self.trace is None else "its `trace`"
        return describe(run, lambda _: self.trace)


def _check_entry(check: Check) -> schema.CheckEntry:
    largest = set(sorted(check.z_scores, key=lambda k: -abs(check.z_scores[k]))[:_STORED_Z_SCORES])
    return {
        "name": check.name,
        "verdict": check.verdict,
        "detail": check.detail,
        "z_scores": {label: round(z, 3) for label, z in check.z_scores.items() if label in largest},
        "limit": check.limit,
        "comparisons": len(check.z_scores),
    }


def log_evidence_entry(
    reference: Reference | None, estimate: Evidence | None
) -> schema.LogEvidence:
    """A case's `log_evidence`, in every command's results.json."""
    entry = schema.LogEvidence(reference=None, estimate=None)
    if r := reference:
        entry["reference"] = {
            "value": r.value,
            "error": r.error,
            "method": r.method,
            "doubts": r.doubts,
        }
    if estimate:
        entry["estimate"] = {
            "value": estimate.log_evidence,
            "mcse": estimate.mcse,
            "reliable": estimate.reliable,
            "warnings": estimate.warnings,
            "premises": premise_entries(estimate.premises),
        }
    return entry


def premise_entries(premises: Sequence[Premise]) -> list[schema.PremiseEntry]:
    return [
        {"claim": p.claim, "standing": p.standing, "how": p.how, "doubts": p.doubts}
        for p in premises
    ]


def coefficients_of(design: Design, weights: np.ndarray) -> dict[str, schema.Numbers]:
    """A case's `coefficients`: by column, within a mapping by response if there are several."""
    columns = np.reshape(weights, (len(design.columns), len(design.responses))).T.tolist()
    by_column = [dict(zip(design.columns, values, strict=True)) for values in columns]
    return (
        by_column[0] if design.y.ndim == 1 else dict(zip(design.responses, by_column, strict=True))
    )
