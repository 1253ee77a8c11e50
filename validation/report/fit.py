"""The page of a `fit` run. Its tables and sentences are also what the terminal shows."""

from collections.abc import Sequence
from typing import Any

from validation.report.fit_figures import figures
from validation.report.page import Context
from validation.report.wording import (
    bayes_factor,
    evidence_cells,
    number,
    resolved,
    sentence,
    with_error,
)
from validation.runs.folder import RunFolder
from validation.runs.schema import Document, FitEntry, HeldOut, Row
from validation.runs.workers import Workers

Table = tuple[list[str], list[list[str]]]


def context(run: Document[FitEntry], folder: RunFolder, workers: Workers) -> Context:
    case = run["cases"][0]
    return {
        "case": case,
        "findings": findings(case),
        "tables": tables(case),
        "figures": figures(case),
    }


def tables(case: FitEntry) -> dict[str, Table]:
    """Headings and rows, by title."""
    found = {"Posterior" if _is_bayesian(case) else "Estimate": _parameters(case)}
    if chances := case.get("inclusion_probabilities"):
        found["Inclusion"] = ["slope", "probability"], [[k, f"{p:.4f}"] for k, p in chances.items()]
    if case["details"]:
        rows = [[_words(name), _detail(value)] for name, value in case["details"].items()]
        found["About the estimate"] = ["quantity", "value"], rows
    if predictions := case["predictions"]:
        first, count = predictions["first"], predictions["rows"]
        title = "Predictions" + f", the first {len(first)} of {count:,}" * (count > len(first))
        found[title] = _predictions(first, case["responses"])
    return found


def findings(case: FitEntry) -> list[str]:
    """The evidence and the held-out scores."""
    lines = []
    if reference := case["log_evidence"]["reference"]:
        value = evidence_cells(case)[0]
        lines.append(f"Log evidence {value} ({reference['method']}; {case['evidence_of']}).")
        if null := case.get("against_null"):
            log_value = null["log_bayes_factor"]
            lines.append(
                f"Bayes factor {bayes_factor(log_value)} against {null['null']} "
                f"(log {with_error(log_value, reference['error'])})."
            )
        lines += map(sentence, reference["doubts"])
    else:
        lines.append("A point estimate has no evidence and no intervals.")
    return lines + (_held_out(case["held_out"], case) if case["held_out"] else [])


def _is_bayesian(case: FitEntry) -> bool:
    return case["log_evidence"]["reference"] is not None


def _parameters(case: FitEntry) -> Table:
    rows, tail = case["parameters"], 50 * (1 - case["interval_probability"])
    if _is_bayesian(case):
        headings = {"value": "mean", "sd": "sd", "lower": f"{tail:g}%", "upper": f"{100 - tail:g}%"}
    else:
        headings = {"value": "estimate"}
        if rows[0]["sd"] is not None:
            headings["sd"] = "standard error"
    cells = [[row["name"], *(_size(row[key], _width(row)) for key in headings)] for row in rows]
    return ["parameter", *headings.values()], cells


def _predictions(first: Sequence[Row], responses: Sequence[str]) -> Table:
    """A line for each row and response, which stays narrow. The file has more columns."""
    suffixes = [f"[{response}]" for response in responses] if len(responses) > 1 else [""]
    keys = [k for k in ("mean", "sd", "lower", "upper", "observed") if k + suffixes[0] in first[0]]
    return ["row", *keys], [
        [
            f"{row['row']} {suffix}".strip(),
            *(resolved(row[key + suffix], row.get("sd" + suffix)) for key in keys),
        ]
        for row in first
        for suffix in suffixes
    ]


def _width(row: Row) -> float | None:
    return row["sd"] if row["lower"] is None else row["upper"] - row["lower"]


def _size(value: float | None, spread: float | None = None) -> str:
    """JSON has no infinity, so a moment that does not exist is stored as null."""
    return "∞" if value is None else resolved(value, spread, 6)


def _words(name: str) -> str:
    key, bracket, response = name.partition("[")
    return key.replace("_", " ") + bracket + response


def _detail(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(value) or "nothing") if isinstance(value, list) else _size(value)


def _held_out(scores: HeldOut, case: FitEntry) -> list[str]:
    lines = []
    for response in case["responses"]:
        line = (
            f"Held out, {response} in {scores['rows']:,} row{'s' * (scores['rows'] > 1)}: "
            f"root mean squared error {number(scores['root_mean_squared_error'][response])}, "
            f"mean absolute error {number(scores['mean_absolute_error'][response])}"
        )
        if scores["coverage"]:
            inside, stated = scores["coverage"][response], case["interval_probability"]
            line += f", {inside:.1%} inside their {100 * stated:g}% intervals"
        lines.append(line + ".")
    if scores["coverage"]:
        density = with_error(scores["mean_log_density"], scores["mean_log_density_se"])
        lines.append(f"Held out, mean log predictive density {density} per row.")
    return lines
