"""The estimated log evidence against the reference value."""

import numpy as np
from scipy import special

from analytic.base import Reference
from validation.checks.battery.power import POWER
from validation.core.checks import Check, Verdict
from validation.core.series import normal_equivalent, z_limit
from validation.evidence.result import Evidence

MAX_DETECTABLE = 0.5  # a run that could miss an error this large has not checked the evidence


def detectable_error(
    estimate: Evidence, reference: Reference, rounding: float, false_alarm_rate: float
) -> float:
    """The error in the log evidence that would be caught 95% of the time."""
    limit = -special.stdtrit(estimate.error_df, false_alarm_rate / 2)
    return float((limit + special.ndtri(POWER)) * _error(estimate, reference, rounding))


def _error(estimate: Evidence, reference: Reference, rounding: float) -> float:
    return float(np.linalg.norm([estimate.mcse, reference.error, rounding]))


def check_evidence(
    estimate: Evidence, reference: Reference, rounding: float, false_alarm_rate: float
) -> Check:
    """`rounding` is how far the twin's density and the exact one may differ if both are right."""
    if not estimate.reliable or not np.isfinite([estimate.log_evidence, estimate.mcse]).all():
        reasons = "; ".join(estimate.warnings)
        return Check("evidence", Verdict.INCONCLUSIVE, f"the estimate is unreliable: {reasons}")
    gap = estimate.log_evidence - reference.value
    z = float(normal_equivalent(gap / _error(estimate, reference, rounding), estimate.error_df))
    limit = z_limit(1, false_alarm_rate)
    detail = f"the estimate is off by {gap:+.2g}, with a standard error of {estimate.mcse:.2g}"
    verdict = Verdict.PASS if abs(z) <= limit else Verdict.FAIL
    detectable = detectable_error(estimate, reference, rounding, false_alarm_rate)
    if verdict == Verdict.PASS and detectable > MAX_DETECTABLE:
        verdict, detail = Verdict.INCONCLUSIVE, f"{detail}, too wide to check; take more draws"
    return Check("evidence", verdict, detail, {"log evidence": z}, limit)
