"""Numbers and verdicts in words, the same on a page and in a terminal."""

import math
from collections import Counter
from typing import Any

from validation.core.text import spread_label
from validation.runs.schema import Document, Entry, SweepEntry

ABSENT = "–"


def number(value: float | None, digits: int = 5) -> str:
    """Rounded to significant digits, with an exponent only for the very large or small."""
    return ABSENT if value is None else f"{float(f'{value:.{digits}g}') + 0:.{max(digits, 7)}g}"


def resolved(value: float | None, spread: float | None, digits: int = 5) -> str:
    """To `digits`, or to as many more as it takes to show the third digit of `spread`."""
    if value and spread and math.isfinite(value / spread):
        digits = min(
            17, max(digits, 3 + math.floor(math.log10(abs(value))) - math.floor(math.log10(spread)))
        )
    return number(value, digits)


def interval(mean: float | None, lower: float, upper: float) -> str:
    """To the third digit of its width."""
    width = upper - lower
    decimals = 2 - math.floor(math.log10(width)) if width else 12
    middle, low, high = (resolved(v and round(v, decimals), width, 1) for v in (mean, lower, upper))
    return f"{middle} ({low}, {high})"


def with_error(value: float | None, error: float | None) -> str:
    """Rounded at the error's second digit, and to at most six decimals."""
    if value is None:
        return ABSENT
    if not error or error < 1e-6:
        return f"{value:.6f}" + (f" ± {error:.0e}" if error else "")
    decimals = min(6, max(0, 1 - math.floor(math.log10(error))))
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"


def bayes_factor(log_value: float) -> str:
    if abs(log_value) < 700:
        return number(math.exp(log_value), 4)
    return f"10^{log_value / math.log(10):.0f}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith(".") else ".")


def evidence_cells(case: Entry) -> tuple[str, str]:
    """The reference and the estimate of a case's log evidence."""
    reference, estimate = case["log_evidence"]["reference"], case["log_evidence"]["estimate"]
    exact = sampled = ABSENT
    if reference:
        error = reference["error"] if (reference["error"] or 0) >= 1e-6 else 0
        exact = with_error(reference["value"], error) + " (doubtful)" * bool(
            reference.get("doubts")
        )
    if estimate:
        sampled = with_error(estimate["value"], estimate["mcse"])
        sampled += "" if estimate["reliable"] else " (unreliable)"
    return exact, sampled


def largest_z(case: Entry) -> str:
    sizes = [abs(z) for check in case["checks"] for z in check.get("z_scores", {}).values()]
    return f"{max(sizes):.1f}" if sizes else ABSENT


def headline(run: Document[Any]) -> str:
    """What a run that checks cases found."""
    cases = [case for case in run["cases"] if case["verdict"]]
    if len(cases) == 1:
        return cases[0]["reason"]
    if run["verdict"] == "pass":
        unchecked = any(c["name"] == "calibration" for case in cases for c in case["checks"])
        return f"All {len(cases)} cases " + (
            "pass." if unchecked else "agree with their references."
        )
    counts = Counter(case["verdict"] for case in cases)
    words = {"fail": "failed", "inconclusive": "could not be decided", "pass": "passed"}
    return (
        f"Of {len(cases)} cases, "
        + ", ".join(f"{counts[v]} {w}" for v, w in words.items() if counts[v])
        + "."
    )


def sweep_finding(sweep: SweepEntry) -> str:
    """What a sweep of priors says."""
    best = max(sweep["priors"], key=lambda prior: prior["probability"])
    words = []
    if len(sweep["priors"]) > 1:
        how = "Averaged over scale" if len(sweep["spreads"]) > 1 else "By evidence"
        words.append(f"{how}, {best['name']} leads, with probability {best['probability']:.3f}.")
        if len(set(sweep["leaders"])) > 1:
            words.append("The best prior changes with the scale.")
    peak = best["log_evidence"].index(max(best["log_evidence"]))
    if len(sweep["spreads"]) > 1:
        words.append(
            f"The evidence for {best['name']} is highest "
            f"at {spread_label(sweep['match'], sweep['spreads'][peak])}."
        )
        if peak in (0, len(sweep["spreads"]) - 1):
            words.append("That is the end of the range, so extend --scale.")
    if not sweep["reliable"]:
        words.append("Values marked ? are unreliable, and so are the probabilities.")
    return " ".join(words)
