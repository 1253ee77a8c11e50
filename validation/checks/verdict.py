"""From checks to a verdict and a cause."""

from collections.abc import Sequence
from dataclasses import dataclass

from validation.checks.record import Cause, Check, Verdict

_SUSPECTS = {
    Cause.MODEL: "The PyMC model is not the model that it should be",
    Cause.SAMPLER: "The draws do not follow the posterior",
    Cause.ESTIMATOR: "The draws are right, but the evidence estimate is not",
    Cause.REFERENCE: "The reference disagrees with itself, so nothing else can be judged",
    Cause.UNDETERMINED: "The results are wrong, but the checks cannot tell which part is at fault",
}
_NARROWLY = (
    " That is only just past the limit, where a right case lands at the false-alarm rate:"
    " a real fault fails again with another seed, and by more with more draws."
)


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    cause: Cause | None
    reason: str


def decide(checks: Sequence[Check], *, exact_reference: bool = True) -> Decision:
    """A failure comes first, then any doubt; a pass is what remains.

    The checks are in the order in which they isolate a cause, so the first failure names it.
    """
    by_name = {check.name: check for check in checks}
    doubts = [check for check in checks if check.verdict == Verdict.INCONCLUSIVE]
    failures = [check for check in checks if check.verdict == Verdict.FAIL]
    for check in failures:
        if cause := _cause(check, by_name, exact_reference):
            advice = _NARROWLY if all(map(_fails_narrowly, failures)) else ""
            return Decision(Verdict.FAIL, cause, f"{_SUSPECTS[cause]}. {_sentence(check)}{advice}")
    if doubts:
        return Decision(Verdict.INCONCLUSIVE, None, " ".join(map(_sentence, doubts[:3])))
    skipped = [_sentence(check) for check in checks if check.verdict == Verdict.SKIPPED]
    agreed = "Every check that could be made" if skipped else "Every check"
    return Decision(
        Verdict.PASS, None, " ".join([f"{agreed} agrees with the reference.", *skipped])
    )


def _cause(check: Check, by_name: dict[str, Check], exact_reference: bool) -> Cause | None:
    def passed(name: str) -> bool:
        return name not in by_name or by_name[name].verdict == Verdict.PASS

    if check.name == "identity":
        return Cause.MODEL
    if not passed("reference"):
        return None  # a disagreement with a doubtful reference proves nothing
    if check.name == "control":
        return Cause.REFERENCE
    if not passed("identity"):
        return Cause.UNDETERMINED
    if check.name != "evidence":
        return Cause.SAMPLER
    cleared = exact_reference and passed("chains") and passed("power")
    return Cause.ESTIMATOR if cleared else Cause.UNDETERMINED


def _fails_narrowly(check: Check) -> bool:
    return check.limit is not None and max(map(abs, check.z_scores.values())) < check.limit + 1


def _sentence(check: Check) -> str:
    return f"{check.name.capitalize()}: {check.detail}."


def overall(verdicts: Sequence[str | None]) -> Verdict | None:
    """The verdict of a run: its worst case's, or None if it checked nothing."""
    worst_first = (Verdict.FAIL, Verdict.INCONCLUSIVE, Verdict.PASS)
    return next((verdict for verdict in worst_first if verdict in verdicts), None)
