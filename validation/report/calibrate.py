"""The description of a `calibrate` run."""

from collections.abc import Iterator
from functools import partial

from validation.report import parts
from validation.report.blocks import Block, Headline, Note, Paragraph, Plot, Section, Tabular
from validation.report.figures import calibrate as figures
from validation.report.wording import number
from validation.runs.schema import CalibrationEntry, Document, RankedQuantity

_LISTED = 100


def describe(run: Document[CalibrationEntry], _: parts.TraceOf) -> Iterator[Block]:
    (case,) = run["cases"]
    yield Headline([case["reason"]], case["verdict"])
    yield parts.checks(case["checks"])
    yield Section("What was simulated", _method(case), detail=True)
    failures = [(f["reason"], f"{f['count']:,}", str(f["first"])) for f in case["failures"]]
    yield Section("Failed fits", [Tabular(("reason", "simulations", "the first"), failures)])
    if case.get("reliability"):
        plot = Plot(
            "Reliability",
            "Simulations are grouped by the probability that they gave the model. It should be "
            "true in that share of them: each dot should lie on its grey bar.",
            partial(figures.reliability, case),
            wide=len(case["models"]) > 2,
        )
        yield Section("Model probabilities", [plot])
    if case["quantities"]:
        yield Section("Ranks", _ranks(case))


def _method(case: CalibrationEntry) -> Iterator[Block]:
    inputs = case["inputs"]
    yield Paragraph(case["name"])
    yield from map(parts.spelling, inputs["models"])
    if len(inputs["models"]) > 1:
        did = "picked a model at random, drew parameters and data from it, and fitted every model"
    else:
        did = "drew parameters from the prior and data from the likelihood, and fitted them"
    again = f" In {case['refitted']:,} it was repeated, with longer chains or shorter steps."
    yield Paragraph(
        f"Each of {case['simulations']:,} simulations {did}. A fit took {inputs['chains']} chains "
        f"of {inputs['draws']:,} draws (sampler: {inputs['sampler']})."
        + (again if case["refitted"] else "")
    )
    yield from parts.notes(case["notes"])
    yield Note(
        "If everything is right, the checks together fail with a probability of at most "
        f"{number(inputs['false_alarm_rate'])}. A pass speaks of the average over data from the "
        "prior: not of any one data set, nor of whether the model suits yours."
    )


def _ranks(case: CalibrationEntry) -> Iterator[Block]:
    count, plotted = len(case["quantities"]), figures.most_suspect(case)
    yield Plot(
        "ECDF differences",
        "The rank of the truth among 99 thinned draws should be uniform, and every curve should "
        "then stay inside its grey band. A hump means that the draws are too high, and a trough "
        "too low. A hump and then a trough means too narrow; the reverse, too wide.",
        partial(figures.ecdf, case),
        wide=count > 1,
    )
    yield _table(plotted)
    if count > len(plotted):
        which = f"These are the {len(plotted)} of {count:,} quantities with the smallest p-values."
        yield Note(which, detail=False)
        listed = figures.most_suspect(case, _LISTED)
        others = {label: row for label, row in listed.items() if label not in plotted}
        yield Section(f"The next {len(others)}", [_table(others)], opened=False, detail=True)


def _table(quantities: dict[str, RankedQuantity]) -> Tabular:
    records = (
        {
            "ranks of": label,
            "verdict": parts.badge(row["verdict"]),
            "p": "< 1e-20" if row["p_value"] < 1e-20 else f"{row['p_value']:.2g}",
            "": row["pattern"] or "",
        }
        for label, row in quantities.items()
    )
    return Tabular.of(records, words=("verdict", ""))
