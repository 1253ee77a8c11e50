"""The description of a `fit` run."""

from collections.abc import Iterator, Sequence
from typing import Any

from validation.core.text import LONGEST_SPELLING, shortened
from validation.report import parts
from validation.report.blocks import Block, Code, Headline, Note, Section, Tabular
from validation.report.figures.fit import plots
from validation.report.wording import (
    ABSENT,
    bayes_factor,
    counted,
    estimated_evidence,
    exact_evidence,
    fixed,
    number,
    resolved,
    sentence,
    with_error,
)
from validation.runs.schema import Document, FitEntry, HeldOut, Row

_MOST_LEVELS = 10  # whose probabilities fit on a line


def describe(run: Document[FitEntry], _: parts.TraceOf) -> Iterator[Block]:
    (case,) = run["cases"]
    scores = _held_out(case["held_out"], case) if case["held_out"] else ()
    yield Headline([*_evidence(case), *scores], case["verdict"], title=case["name"])
    model, formula = case["inputs"]["model"], case["inputs"]["formula"]
    yield Code(
        [shortened(model, LONGEST_SPELLING), f"{formula}, on {counted(case['rows'], 'row')}"]
    )
    estimate = case["log_evidence"]["estimate"]
    yield Note(
        f"{'Sampled with' if estimate else 'Fitted without'} PyMC. Nothing here says that the "
        "model suits the data: look at the residuals."
    )
    yield from parts.notes(case["notes"])
    yield from plots(case)
    yield _parameters(case)
    yield from _ratios(case)
    chances = [(name, f"{p:.4f}") for name, p in case.get("inclusion_probabilities", {}).items()]
    yield Section("Inclusion", [Tabular(("slope", "probability"), chances)])
    details = [(_words(name), _detail(value)) for name, value in case["details"].items()]
    yield Section("About the estimate", [Tabular(("quantity", "value"), details)])
    if predictions := case["predictions"]:
        first, count = predictions["first"], predictions["rows"]
        which = f", the first {len(first)} of {count:,}" if count > len(first) else ""
        yield Section(f"Predictions{which}", [_predictions(first, case)])
    yield from parts.folded_premises("Premises of the evidence", estimate)
    yield from parts.stored_draws(case)


def _evidence(case: FitEntry) -> Iterator[str]:
    if estimate := case["log_evidence"]["estimate"]:
        how = f"bridge sampling, as there is no reference; {case['evidence_of']}"
        yield f"Log evidence {estimated_evidence(estimate)} ({how})."
        yield from map(sentence, estimate["warnings"])
        return
    if not (reference := case["log_evidence"]["reference"]):
        yield "A point estimate has no evidence and no intervals."
        return
    how = f"{reference['method']}; {case['evidence_of']}"
    yield f"Log evidence {exact_evidence(reference)} ({how})."
    if null := case.get("against_null"):
        log_value = null["log_bayes_factor"]
        yield (
            f"Bayes factor {bayes_factor(log_value)} against {null['null']} "
            f"(log {with_error(log_value, reference['error'])})."
        )
    yield from map(sentence, reference["doubts"])


def _held_out(scores: HeldOut, case: FitEntry) -> Iterator[str]:
    for response in scores["root_mean_squared_error"]:
        line = (
            f"Held out, {response} in {counted(scores['rows'], 'row')}: "
            f"root mean squared error {number(scores['root_mean_squared_error'][response])}, "
            f"mean absolute error {number(scores['mean_absolute_error'][response])}"
        )
        if scores["coverage"]:
            inside, stated = scores["coverage"][response], case["interval_probability"]
            line += f", {inside:.1%} inside their {100 * stated:g}% intervals"
        yield f"{line}."
    if scores["coverage"] or scores["censored"]:
        density = with_error(scores["mean_log_density"], scores["mean_log_density_se"])
        yield f"Held out, mean log predictive density {density} per row."
    yield from parts.censoring(scores)


def _parameters(case: FitEntry) -> Section:
    def cell(row: Row, key: str) -> str:
        width = row["sd"] if row["lower"] is None else row["upper"] - row["lower"]
        return resolved(row[key], width, 6, missing="∞")

    rows, tail = case["parameters"], 50 * (1 - case["interval_probability"])
    if any(case["log_evidence"].values()):
        title = "Posterior"
        headings = {"value": "mean", "sd": "sd", "lower": f"{tail:g}%", "upper": f"{100 - tail:g}%"}
    else:
        title = "Estimate"
        headings = {"value": "estimate"} | (
            {} if rows[0]["sd"] is None else {"sd": "standard error"}
        )
    cells = [[row["name"], *(cell(row, key) for key in headings)] for row in rows]
    return Section(title, [Tabular(["parameter", *headings.values()], cells)])


def _ratios(case: FitEntry) -> Iterator[Block]:
    if ratios := case["ratios"]:
        tail, keys = 50 * (1 - case["interval_probability"]), ("median", "lower", "upper")
        cells = [
            [row["name"], *(resolved(row[key], _width(row), 4, "∞") for key in keys)]
            for row in ratios["rows"]
        ]
        table = Tabular(
            ["slope", "median", f"{tail:g}%", f"{100 - tail:g}%"],
            cells,
            note="The exponential of each slope: the factor for one more unit of its column, with "
            "the other columns and any group held fixed. 1 is no effect.",
        )
        yield Section(f"{ratios['name'].capitalize()}s", [table])


def _width(row: Row) -> float | None:
    return None if None in (row["lower"], row["upper"]) else row["upper"] - row["lower"]


def _predictions(first: Sequence[Row], case: FitEntry) -> Tabular:
    """A line for each row and response, which stays narrow. The file has more columns."""
    responses, levels = case["responses"], case["levels"]
    suffixes = [f"[{response}]" for response in responses] if len(responses) > 1 else [""]
    keys = ("mean", "sd", "lower", "upper", "observed", "event")
    labels = {value: label for label, value in levels.items()}

    def cells(row: Row, suffix: str) -> dict[str, str]:
        if 0 < len(levels) <= _MOST_LEVELS:
            seen = {"observed": labels.get(row["observed"], ABSENT)} if "observed" in row else {}
            return {f"P({label})": fixed(row[f"probability[{label}]"]) for label in levels} | seen
        spread = row.get("sd" + suffix)
        return {
            key: resolved(row[key + suffix], spread, missing="∞" if key == "sd" else ABSENT)
            for key in keys
            if key + suffix in row
        }

    records = (
        {"row": f"{row['row']} {suffix}".strip()} | cells(row, suffix)
        for row in first
        for suffix in suffixes
    )
    note = "Every row's prediction is in predictions.csv, beside this page."
    return Tabular.of(records, note=note)


def _words(name: str) -> str:
    key, bracket, response = name.partition("[")
    return key.replace("_", " ") + bracket + response


def _detail(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(value) or "nothing") if isinstance(value, list) else number(value, 6, "∞")
