"""One verdict from all the tests of all the variables."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.random import Generator

from validation.core.text import listing, quote
from validation.residuals.calibration import adjusted_p_values
from validation.residuals.columns import MOST_COLUMNS
from validation.residuals.findings import SIZERS, Departure
from validation.residuals.pictures import pictures
from validation.residuals.statistics import FITTED, SHARES, Kind, Statistic, Survey
from validation.residuals.variable import Sample, Variable
from validation.runs.schema import FindingEntry, ResidualsEntry

DRAWS = 8
"""From the posterior. Averaging a statistic over them only narrows its null distribution."""
SURE, NOTABLE = 0.005, 0.02  # the most false alarms, of the verdict and of advice
FEWEST_ROWS = 3
_FEW_ROWS, _PICTURED, _LISTED = 20, 3, 3
_FIRST = (Kind.TREND, Kind.STATISTIC)
_OF_THE_SHAPE = (Kind.LEVEL, Kind.SKEW, Kind.TAILS, Kind.OUTLIERS)


def unchecked(*why: str) -> ResidualsEntry:
    return ResidualsEntry(
        standing="unchecked", p_value=None, tests=0, rows=0, findings=[], notes=why, pictures=[]
    )


def examine(
    variables: Sequence[Variable],
    replicates: Iterable[Sequence[np.ndarray]],
    rng: Generator,
    statistics: Mapping[str, Statistic] | None = None,
    *,
    pictured: bool = True,
) -> ResidualsEntry:
    """Test the variables, and say what is wrong: a misfit if it is both sure and large.

    `replicates` gives, for each of some posterior draws, `REPLICATES` of every variable.
    """
    surveys = [Survey(Sample(each, rng), statistics or {}, rng) for each in variables]
    for of_one_draw in replicates:
        for survey, each in zip(surveys, of_one_draw, strict=True):
            survey.add(each)
    departures, signs, weights = zip(
        *(s for survey in surveys for s in _sides(survey)), strict=True
    )
    observed = np.array([d.observed for d in departures]) * signs
    null = np.column_stack([d.null for d in departures]) * signs
    p_values = adjusted_p_values(observed, null, np.array(weights))
    notable = [(d, p) for d, p in zip(departures, p_values, strict=True) if p <= NOTABLE]
    findings = _most_telling([f for d, p in notable if (f := _finding(d, float(p)))])
    suspects = {
        s: [f for f in findings if f["variable"] == s.sample.variable.name] for s in surveys
    }
    shown = sorted(surveys, key=lambda survey: not suspects[survey])[: _PICTURED if pictured else 0]
    return {
        "standing": "none" if not findings else "misfit" if findings[0]["decisive"] else "advice",
        "p_value": float(p_values.min()),
        "tests": sum(len(survey.tests) for survey in surveys),
        "rows": sum(len(survey.sample.y) for survey in surveys),
        "findings": findings,
        "notes": [note for survey in surveys for note in _notes(survey)],
        "pictures": [
            pictures(s, [f["against"] for f in suspects[s] if f["against"]], rng) for s in shown
        ],
    }


def _sides(survey: Survey) -> Iterator[tuple[Departure, int, float]]:
    """Each test, once for each side on which it can fail, with that side's sign and weight."""
    totals: Counter[Kind] = Counter()
    for test in survey.tests:
        totals[test.kind] += test.high + test.low  # type: ignore[assignment]
    for test, each in survey.tests.items():
        values = np.array(each)
        departure = Departure(survey, test, float(values[:, 0].mean()), values[:, 1:].ravel())
        for sign, weight in ((1, test.high), (-1, test.low)):
            if weight:
                yield departure, sign, SHARES[test.kind] * weight / max(totals[test.kind], 1)


def _finding(departure: Departure, p_value: float) -> FindingEntry | None:
    test, variable = departure.test, departure.survey.sample.variable
    if (sized := SIZERS[test.kind](departure)) is None:
        return None
    return {
        "kind": test.kind.value,
        "variable": variable.name,
        "against": test.against,
        "size": sized.size,
        "severity": sized.severity,
        "p_value": p_value,
        "decisive": bool(p_value <= SURE and sized.severity >= 1),
        "rows": sized.rows,
        "text": sized.text,
        "advice": variable.remedies.get(sized.remedy, sized.advice),
    }


def is_wild_row(finding: FindingEntry) -> bool:
    """Whether one row outweighs all the others. It can then be the cause of any other finding."""
    return len(finding["rows"]) == 1 and finding["size"] > 0.5


def _most_telling(findings: list[FindingEntry]) -> list[FindingEntry]:
    """One of each kind, causes first, and none that is likely to follow from one before it."""

    def precedence(f: FindingEntry) -> tuple[bool, bool, int, float]:
        stage = 0 if f["kind"] in _FIRST else 2 if f["kind"] in _OF_THE_SHAPE else 1
        # A predictor tells the user more than the fitted value does.
        severity = f["severity"] / (1.5 if f["against"] == FITTED else 1)
        return not f["decisive"], not is_wild_row(f), stage, -severity

    kept: list[FindingEntry] = []
    for f in sorted(findings, key=precedence):
        if not any(_follows(f, cause) for cause in kept if cause["variable"] == f["variable"]):
            kept.append(f)
    return kept[:_LISTED]


def _follows(finding: FindingEntry, cause: FindingEntry) -> bool:
    kind = finding["kind"]
    if kind == cause["kind"] or cause["kind"] == Kind.STATISTIC:
        return kind == cause["kind"] != Kind.STATISTIC
    if kind in _OF_THE_SHAPE:  # which nearly any other fault distorts
        return True
    alike = finding["against"] in (cause["against"], FITTED)
    return alike and cause["kind"] == Kind.TREND and cause["severity"] > finding["severity"] / 2


def _notes(survey: Survey) -> Iterator[str]:
    sample, name = survey.sample, quote(survey.sample.variable.name)
    if (rows := len(sample.y)) < sample.total:
        yield f"{rows:,} of the {sample.total:,} rows of {name} were examined, drawn at random"
    if rows < _FEW_ROWS:
        yield f"the {rows} rows of {name} can show only a gross misfit"
    elif survey.sorted:
        yield f"the rows are sorted by {name}, so their order was not tested"
    if len(survey.columns) == MOST_COLUMNS:
        yield f"only the first {MOST_COLUMNS} predictors of {name} were tested"
    elif unused := sorted(
        {c.name for c in sample.variable.columns if not c.own}
        - {a.column.name for a in survey.columns}
    ):
        yield f"{listing(unused)} went untested: constant, a copy of another, or made from {name}"
