"""Which part a failed check convicts, given what the other checks have cleared."""

from collections.abc import Sequence

from validation.core.checks import Cause, Check, Verdict
from validation.core.verdict import Decision, Fault, decide

_SUSPECTS = {
    Cause.MODEL: "The PyMC model is not the model that it should be",
    Cause.SAMPLER: "The draws do not follow the posterior",
    Cause.ESTIMATOR: "The draws are right, but the evidence estimate is not",
    Cause.REFERENCE: "The reference disagrees with itself, so nothing else can be judged",
    Cause.UNDETERMINED: "The results are wrong, but the checks cannot tell which part is at fault",
}


def decide_case(checks: Sequence[Check], *, exact_reference: bool = True) -> Decision:
    by_name = {check.name: check for check in checks}

    def blame(check: Check) -> Fault | None:
        cause = _cause(check, by_name, exact_reference)
        return None if cause is None else Fault(cause, f"{_SUSPECTS[cause]}.")

    skipped = any(check.verdict == Verdict.SKIPPED for check in checks)
    which = "Every check that could be made" if skipped else "Every check"
    return decide(checks, f"{which} agrees with the reference.", blame)


def _cause(check: Check, by_name: dict[str, Check], exact_reference: bool) -> Cause | None:
    def passed(name: str) -> bool:
        return name not in by_name or by_name[name].verdict == Verdict.PASS

    if check.name == "identity":
        return Cause.MODEL
    if not (passed("reference") and passed("digits")):
        return None  # a disagreement with a doubtful or blurred reference proves nothing
    if check.name == "control":
        return Cause.REFERENCE
    if not passed("identity"):
        return Cause.UNDETERMINED
    if check.name not in ("evidence", "ELBO"):
        return Cause.SAMPLER
    cleared = exact_reference and passed("chains") and passed("power")
    return Cause.ESTIMATOR if cleared else Cause.UNDETERMINED
