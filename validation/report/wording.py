"""Numbers as text. JSON has no infinity, so a stored None is a value that is absent or infinite."""

import math

from validation.report.blocks import Numeric
from validation.runs.schema import EstimateEntry, ReferenceEntry

ABSENT = "–"
VISIBLE_ERROR = 1e-6  # a quadrature's error is below this


def number(value: float | None, digits: int = 5, missing: str = ABSENT) -> str:
    """Rounded to significant digits, with an exponent only for the very large or small."""
    if value is None:
        return missing
    return Numeric(f"{float(f'{value:.{digits}g}') + 0:.{max(digits, 7)}g}", value)


def fixed(value: float | None, decimals: int = 3, missing: str = ABSENT) -> str:
    """Rounded to decimals. With none it is a count, so its thousands are marked."""
    if value is None:
        return missing
    return Numeric(format(value, f"z.{decimals}f" if decimals else ",.0f"), value)


def resolved(
    value: float | None, spread: float | None, digits: int = 5, missing: str = ABSENT
) -> str:
    """To `digits`, or to as many more as it takes to show the third digit of `spread`."""
    if value and spread and math.isfinite(value / spread):
        needed = 3 + math.floor(math.log10(abs(value))) - math.floor(math.log10(spread))
        digits = min(17, max(digits, needed))
    return number(value, digits, missing)


def interval(mean: float | None, lower: float, upper: float) -> str:
    """To the third digit of its width."""
    width = upper - lower
    decimals = 2 - math.floor(math.log10(width)) if width else 12
    middle, low, high = (resolved(v and round(v, decimals), width, 1) for v in (mean, lower, upper))
    return Numeric(f"{middle} ({low}, {high})", mean, lower=lower, upper=upper)


def with_error(value: float | None, error: float | None) -> str:
    """Rounded at the error's second digit, and to at most six decimals."""
    if value is None:
        return ABSENT
    if not error or error < VISIBLE_ERROR:
        return Numeric(f"{value:.6f}" + (f" ± {error:.0e}" if error else ""), value, error=error)
    decimals = min(6, max(0, 1 - math.floor(math.log10(error))))
    return Numeric(f"{value:.{decimals}f} ± {error:.{decimals}f}", value, error=error)


def probability(value: float, error: float | None = None) -> str:
    text = f"{value:.4f}" if value >= 1e-3 else f"{value:.1e}" if value else "0"
    text += f" ± {error:.1g}" if error and error > VISIBLE_ERROR * value else ""
    return Numeric(text, value, error=error)


def bayes_factor(log_value: float | None) -> str:
    if log_value is None:
        return "∞"
    if abs(log_value) < 700:
        return number(math.exp(log_value), 4)
    return Numeric(f"10^{log_value / math.log(10):.0f}", math.inf if log_value > 0 else 0.0)


def exact_evidence(reference: ReferenceEntry | None) -> str:
    if not reference:
        return ABSENT
    error = reference["error"] if (reference["error"] or 0) >= VISIBLE_ERROR else 0
    return with_error(reference["value"], error) + (" (doubtful)" if reference["doubts"] else "")


def estimated_evidence(estimate: EstimateEntry | None) -> str:
    if not estimate:
        return ABSENT
    text = with_error(estimate["value"], estimate["mcse"])
    return text if estimate["reliable"] else text + " (unreliable)"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith(".") else ".")
