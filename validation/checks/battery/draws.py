"""Every check of a set of draws, and how a case's false-alarm rate is shared among them."""

from collections.abc import Mapping

from validation.checks.battery.covariances import check_covariances
from validation.checks.battery.leave_one_out import check_leave_one_out
from validation.checks.battery.moments import ScoreMoments, check_means, check_sds, check_tails
from validation.checks.battery.predictions import check_predictions
from validation.core.checks import Check, Verdict
from validation.fit.truth import Draws

# They sum to 1, so by Bonferroni's inequality the case keeps its rate. The control repeats the
# checks of the draws, dividing its own share in the same proportions.
SHARES: Mapping[str, float] = {
    "means": 0.15,
    "sds": 0.15,
    "tails": 0.15,
    "covariances": 0.15,
    "predictions": 0.15,
    "leave-one-out": 0.05,
    "evidence": 0.15,
    "control": 0.05,
}


def moments_of(draws: Draws) -> ScoreMoments:
    return ScoreMoments(draws.labels, draws.scores, draws.reference_size)


def check_draws(draws: Draws, moments: ScoreMoments, false_alarm_rate: float) -> list[Check]:
    rate = {name: share * false_alarm_rate for name, share in SHARES.items()}
    checks = [
        check_means(moments, rate["means"]),
        check_sds(moments, rate["sds"]),
        check_tails(draws, moments, rate["tails"]),
        check_covariances(draws, rate["covariances"]),
        check_predictions(draws, rate["predictions"]),
        check_leave_one_out(draws, rate["leave-one-out"]),
    ]
    return [check for check in checks if check]


def check_control(checks: list[Check]) -> Check:
    """The exact sampler's draws must pass the `checks` that the draws on trial have to."""
    for check in checks:
        if check.verdict == Verdict.FAIL:
            detail = f"exact draws fail on {check.name}: {check.detail}"
            return Check("control", Verdict.FAIL, detail)
    count = sum(len(check.z_scores) for check in checks)
    return Check("control", Verdict.PASS, f"exact draws pass the same {count:,} comparisons")
