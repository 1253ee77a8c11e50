"""Sentences for a paper: what was compared, under which priors, how, and with what result."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from validation.report.blocks import Block, Note, Paragraph, Section
from validation.report.wording import VISIBLE_ERROR, number, with_error
from validation.runs.folder import versions
from validation.runs.schema import Document, Measured

_TOOLS = {"pymc": "PyMC", "numpy": "NumPy", "scipy": "SciPy"}


def _figure(log_value: float | None) -> str:
    if log_value is None:
        return "infinite"
    power = math.floor(log_value / math.log(10) + 1e-4)
    if -3 <= power < 5:
        return number(math.exp(log_value), 3)
    return f"{math.exp(log_value - power * math.log(10)):.2f} × 10^{power}"


def odds(measured: Measured) -> str:
    """A Bayes factor, with its log and the error of that."""
    value, error = measured["value"], measured["mcse"]
    if error is None:
        return f"{_figure(value)} (of unknown error)"
    if error < VISIBLE_ERROR:
        return f"{_figure(value)} (log {value:z.3f}, numerical error under {VISIBLE_ERROR:g})"
    return f"{_figure(value)} (log {with_error(value, error)}, one standard error of computation)"


def over_widths(log_values: Sequence[float], scales: Sequence[float], priors: str) -> str:
    low, high = _figure(min(log_values)), _figure(max(log_values))
    found = f"stayed at {low}" if low == high else f"ranged from {low} to {high}"
    return f"With {priors} {min(scales):g} to {max(scales):g} times as wide, it {found}."


def methods(names: Iterable[str]) -> str:
    return " and ".join(
        f"in {name}" if name == "closed form" else f"by {name}" for name in dict.fromkeys(names)
    )


def section(run: Document[Any], sentences: Iterable[str], reliable: bool, sampled: bool) -> Block:
    """No sentences are offered for a result that must not be reported."""
    title = "For a paper"
    if not reliable:
        return Section(title, [Note("Settle the warnings before you report this.", detail=False)])
    known = run.get("versions") or versions()
    tools = [
        f"{v} {known[k]}" for k, v in _TOOLS.items() if k in known and (sampled or k != "pymc")
    ]
    made = f"We used bayes-crosscheck {known['bayes-crosscheck']}, with {', '.join(tools)}."
    return Section(title, [Paragraph(" ".join([*sentences, made]))])
