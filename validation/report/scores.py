"""The scores of methods that were tried on a `Target`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from validation.report import parts
from validation.report.blocks import Block, Section, Tabular
from validation.report.wording import ABSENT, with_error
from validation.runs.schema import Entry, Measured

_ERRORS = {"mean_error": "error of means", "sd_error": "error of sds", "coverage": "90% coverage"}
_GAPS = {"evidence_gap": "log Z gap", "elbo_gap": "ELBO gap"}


def ranking(cases: Sequence[Entry]) -> Iterator[Block]:
    """Nothing, unless some case has scores."""
    scored: list[Any] = [case["scores"] for case in cases if case.get("scores")]
    if not scored:
        return
    columns = _ERRORS | {key: name for key, name in _GAPS.items() if any(s[key] for s in scored)}
    records = (
        {"method": case["name"], "verdict": parts.badge(case["verdict"])}
        | _cells(case.get("scores") or {}, columns)
        for case in sorted(cases, key=_distance)
    )
    note = (
        "Errors are in posterior sds, as root mean squares over the quantities, so exact draws "
        "score about one stated error. Coverage is the exact posterior's mass inside a method's "
        "central 90% intervals. A gap is the method's own figure less the exact log evidence. "
        "The method with the least errors of means and sds together comes first."
    )
    yield Section("Scores", [Tabular.of(records, words=["verdict"], note=note)])


def by_quantity(case: Entry) -> Iterator[Block]:
    if found := case.get("scores"):
        columns = _ERRORS | {"mean_error": "error of mean", "sd_error": "error of sd"}
        records = ({"quantity": k} | _cells(row, columns) for k, row in found["quantities"].items())
        note = "A quantity whose exact sd is infinite is scored by its coverage alone."
        yield Section("Scores by quantity", [Tabular.of(records, note=note)])


def _cells(scores: Any, columns: dict[str, str]) -> dict[str, str]:
    return {heading: _measured(scores.get(key)) for key, heading in columns.items()}


def _measured(score: Measured | None) -> str:
    return with_error(score["value"], score["mcse"]) if score else ABSENT


def _distance(case: Entry) -> float:
    found: Any = case.get("scores") or {}
    errors = [found[key]["value"] for key in ("mean_error", "sd_error") if found.get(key)]
    return math.hypot(*errors) if errors and None not in errors else math.inf
