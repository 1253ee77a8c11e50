"""The description of a `validate` run, and of any case that was checked against a reference."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from validation.report import parts, scores
from validation.report.blocks import (
    Block,
    Code,
    Graphic,
    Headline,
    Marked,
    Note,
    Paragraph,
    Section,
    Tabular,
)
from validation.report.figures import draws
from validation.report.wording import (
    ABSENT,
    estimated_evidence,
    exact_evidence,
    fixed,
    number,
    resolved,
    sentence,
)
from validation.runs.schema import Document, Entry

_ILLUSTRATED = 60  # cases; a page with more pictures than that would not open


def describe(run: Document[Entry], trace_of: parts.TraceOf) -> Iterator[Block]:
    cases = run["cases"]
    overview = Tabular.of(
        (_overview(case, f"case-{i}" if len(cases) > 1 else None) for i, case in enumerate(cases)),
        words=("verdict", "cause"),
        details=["cause"],
        note="A pass says that the PyMC model, its draws and its evidence estimate match the "
        "mathematics, and that the run could have caught a small error. It does not say that the "
        "model suits the data.",
    )
    yield Headline([outcome(run)], run["verdict"])
    yield from scores.ranking(cases)
    if len(cases) == 1:
        yield from _findings(cases[0])
        yield overview
        yield Section("", _details(cases[0], trace_of), detail=True)
    else:
        yield overview
        yield from each_case(cases, cases, trace_of)


def outcome(run: Document[Any]) -> str:
    """What a run that checks cases found."""
    cases = [case for case in run["cases"] if case["verdict"]]
    if len(cases) == 1:
        return cases[0]["reason"]
    counts = Counter(case["verdict"] for case in cases)
    if run["verdict"] == "pass":
        unchecked = any(c["name"] == "calibration" for case in cases for c in case["checks"])
        return f"All {len(cases)} cases {'pass' if unchecked else 'agree with their references'}."
    words = {"fail": "failed", "inconclusive": "could not be decided", "pass": "passed"}
    tally = ", ".join(f"{counts[verdict]} {w}" for verdict, w in words.items() if counts[verdict])
    return f"Of {len(cases)} cases, {tally}."


def each_case(
    cases: Sequence[Entry], plotted: Sequence[Entry], trace_of: parts.TraceOf
) -> Iterator[Block]:
    """Why any did not pass, and then every case in full, folded away if it passed."""
    for case in cases:
        if case["verdict"] != "pass" and len(cases) > 1:
            yield Paragraph(f"{case['name']}: {case['reason']}")
    sampled = sorted((c for c in plotted if c.get("trace")), key=lambda c: c["verdict"] == "pass")
    illustrated = {case["name"] for case in sampled[:_ILLUSTRATED]}
    for place, case in enumerate(cases):
        blocks = _whole(case, trace_of if case["name"] in illustrated else None)
        opened = case["verdict"] != "pass"
        yield Section(case["name"], blocks, case["verdict"], opened, f"case-{place}", detail=True)


def _overview(case: Entry, anchor: str | None) -> dict[str, Any]:
    sizes = [abs(z) for check in case["checks"] for z in check["z_scores"].values()]
    return {
        "case": Marked(case["name"], anchor=anchor) if anchor else case["name"],
        "verdict": parts.badge(case["verdict"]),
        "cause": case["cause"] or "",
        "exact log Z": exact_evidence(case["log_evidence"]["reference"]),
        "bridge estimate": estimated_evidence(case["log_evidence"]["estimate"]),
        "max |z|": f"{max(sizes):.1f}" if sizes else ABSENT,
    }


def _whole(case: Entry, trace_of: parts.TraceOf | None) -> Iterator[Block]:
    yield Paragraph(case["reason"])
    yield from _findings(case)
    yield from _details(case, trace_of)


def _findings(case: Entry) -> Iterator[Block]:
    if case.get("about"):
        yield Paragraph(sentence(case["about"]), detail=True)
    yield parts.spelling(case["inputs"])
    yield from parts.notes(case.get("notes", ()))
    if (crash := case.get("error")) and crash["traceback"]:
        yield Code(crash["traceback"].splitlines(), detail=True)
    yield Section("The draws beside the reference", [_summary(case)])
    yield from scores.by_quantity(case)
    yield Section("Checks", [parts.checks(case["checks"]), *_power(case)])


def _summary(case: Entry) -> Tabular:
    """The summary of each quantity, with its exact mean and sd."""
    rows = [
        (
            label,
            resolved(row["exact_mean"], row["sd"], missing="∞"),
            resolved(row["mean"], row["sd"]),
            number(row["exact_sd"], missing="∞"),
            number(row["sd"]),
            number(row["mcse_mean"], 2),
            *(resolved(row[key], row["sd"], 4) for key in ("q5", "q95")),
            *(fixed(row[key], 0) for key in ("ess_bulk", "ess_tail")),
            fixed(row["r_hat"]),
        )
        for label, row in case.get("summary", {}).items()
    ]
    details = ("MCSE of mean", "5%", "95%", "bulk ESS", "tail ESS", "R-hat")
    headings = ("quantity", "exact mean", "sampled", "exact sd", "sampled", *details)
    return Tabular(headings, rows, details=details)


def _power(case: Entry) -> Iterator[Block]:
    if not (least := case.get("detectable")):
        if case["cause"] == "model" and case["log_evidence"]["reference"]:
            yield Note("A model that is wrong is not sampled.")
        return
    yield Note(
        "Each dot is a z-score (the 60 largest, at most), and the band is its limit at a "
        f"false-alarm rate of {number(case['inputs']['false_alarm_rate'])} for the whole case."
    )
    if least["sd"] is None or least["sd"] > 0.5:
        caught = "only a gross error in a mean or an sd"
    else:
        caught = f"a mean off by {number(least['mean'], 2)} sd; "
        caught += f"an sd off by {number(100 * least['sd'], 2)}%"
    if least["log_evidence"] is not None:
        caught += f"; a log evidence off by {number(least['log_evidence'], 2)}"
    effort = f"{case['chains']} chains of {case['draws']:,} draws"
    text = f"With {effort}, this run would have caught, 95% of the time: {caught}."
    yield Paragraph(text, detail=True)


def _details(case: Entry, trace_of: parts.TraceOf | None) -> Iterator[Block]:
    yield Section("Log evidence", _evidence(case))
    if trace_of and case.get("trace"):
        yield from _pictures(case, trace_of(case))
    if case.get("command_line"):
        yield Section("Reproduce this case", [Code([case["command_line"]])])
    yield from parts.stored_draws(case)


def _evidence(case: Entry) -> Iterator[Block]:
    reference, estimate = case["log_evidence"]["reference"], case["log_evidence"]["estimate"]
    found = [f"reference {exact_evidence(reference)} ({reference['method']})"] if reference else []
    found += [f"bridge sampling {estimated_evidence(estimate)}"] if estimate else []
    if found:
        yield Paragraph(sentence("; ".join(found)))
    if reference and estimate and None not in (estimate["value"], estimate["mcse"]):
        yield Graphic("evidence", {"reference": reference, "estimate": estimate})
    yield from parts.notes(estimate["warnings"] if estimate else ())
    yield from parts.folded_premises("Premises of the estimate", estimate)


def _pictures(case: Entry, trace: Any) -> Iterator[Block]:
    exact, posterior = trace["exact"], trace["posterior"]
    shape = posterior.sizes["chain"], posterior.sizes["draw"], -1
    names = dict.fromkeys(exact["name"].values.tolist())
    columns = np.moveaxis(np.dstack([posterior[n].values.reshape(shape) for n in names]), 2, 0)
    labels = exact["quantity"].values.tolist()
    panels = list(map(draws.panel, labels, columns, exact["x"].values, exact["density"].values))
    yield Section("Reference density over the draws", [Graphic("densities", {"panels": panels})])
    ess = [row["ess_bulk"] or 0 for row in case["summary"].values()]
    slowest = np.sort(np.argsort(ess, kind="stable")[: draws.TRACED])
    plots = [
        *draws.chains({labels[j]: columns[j] for j in slowest}, trace),
        *draws.replicates(trace),
    ]
    which = "Trace and rank plots show the four quantities that mixed most slowly."
    yield Section("Diagnostics", [Note(which), *plots] if len(ess) > len(slowest) else plots)
