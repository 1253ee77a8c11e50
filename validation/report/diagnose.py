"""The description of a `diagnose` run."""

from collections.abc import Iterator, Sequence
from typing import Any

from validation.report import parts, residuals
from validation.report.blocks import Block, Items, Paragraph, Section, Tabular
from validation.report.figures import draws
from validation.report.wording import ABSENT, counted, fixed, interval, number, resolved, with_error
from validation.runs.schema import DiagnosisEntry, Document, Row


def describe(run: Document[DiagnosisEntry], trace_of: parts.TraceOf) -> Iterator[Block]:
    (case,) = run["cases"]
    headline, checks = parts.judgement(case)
    size = f"{counted(case['parameters'], 'parameter')}, {case['chains']} × {case['draws']:,} draws"
    yield from (headline, Paragraph(f"{case['name']}: {size}."), checks)
    yield from parts.notes(case["notes"], detail=False)
    nothing = Paragraph("Nothing here needs your attention.", detail=True)
    yield Section("What to do next", [Items(case["advice"]) if case["advice"] else nothing])
    yield Section("Discrete latents", [_latents(case["latents"])])
    yield Section("", _details(case, trace_of), detail=True)


def _latents(rows: Sequence[Row]) -> Tabular:
    records = (
        {
            "latent": row["label"],
            "likeliest": number(row["likeliest"], 12),
            "its probability": fixed(row["probability"], 2),
            "mean": fixed(row["mean"], 2),
            "2.5%": number(row["lower"], 12),
            "97.5%": number(row["upper"], 12),
        }
        for row in rows
    )
    note = "From exact draws, given the parameters' draws. At most twelve entries are shown."
    return Tabular.of(records, note=note)


def _details(case: DiagnosisEntry, trace_of: parts.TraceOf) -> Iterator[Block]:
    trace = trace_of(case)
    yield residuals.section(case.get("residuals"), left_out=case["left_out_quantiles"])
    yield from parts.folded_premises("Premises of the evidence", case["log_evidence"]["estimate"])
    yield Section("The chains", _chains(case, trace))
    statistics = Tabular.of(
        {
            "statistic": f"{row['label']} (far off)" if row["gross"] else row["label"],
            "observed": number(row["observed"], 4),
            "replicates, 2.5%": number(row["lower"], 4),
            "97.5%": number(row["upper"], 4),
        }
        for row in case["predictive"]
    )
    opened = None if case["predictive"] else False  # only an old run has these statistics
    yield Section("Simulated data", [*draws.simulated(trace), statistics], opened=opened)
    yield Section("Leaving out one row", _left_out(case))
    yield Section("Prior against posterior", _learning(case["learning"], trace))
    yield from parts.stored_draws(case)


def _drawn(trace: Any, rows: Sequence[Row], group: str = "shown") -> draws.Quantities:
    return {row["label"]: trace[group]["value"].sel(quantity=row["label"]).values for row in rows}


def _chains(case: DiagnosisEntry, trace: Any) -> Iterator[Block]:
    yield Tabular.of(
        {
            "slowest to mix": row["label"],
            "mean": resolved(row["mean"], row["sd"], 3),
            "sd": number(row["sd"], 3),
            "R-hat": fixed(row["r_hat"], 3, "∞"),
            "bulk ESS": fixed(row["ess_bulk"], 0),
            "tail ESS": fixed(row["ess_tail"], 0),
        }
        for row in case["slowest"]
    )
    if case["slowest"]:
        yield from draws.chains(_drawn(trace, case["slowest"][: draws.TRACED]), trace)
    if len(case["divergences"]) > 1:
        yield draws.divergences(_drawn(trace, case["divergences"][:2]), trace)


def _left_out(case: DiagnosisEntry) -> Iterator[Block]:
    score = case["leave_one_out"]
    if score["value"] is not None:
        total = with_error(score["value"], score["mcse"])
        yield Paragraph(
            f"The rows' log predictive densities add up to {total}, by Pareto-smoothed "
            "importance sampling; the error is that of the computation."
        )
    yield from parts.notes(score["warnings"])
    rows = [
        (row["label"], fixed(row["pareto_k"], 2, "∞"), fixed(row["log_density"], 2, "−∞"))
        for row in case["influential"]
    ]
    yield Tabular(
        ("row", "Pareto k", "log predictive density"),
        rows,
        note="The most influential rows, and the worst predicted. Past a Pareto k of 0.7, or less "
        "with under 2,200 draws, a row's figure is not to be trusted.",
    )


def _learning(rows: Sequence[Row], trace: Any) -> Iterator[Block]:
    if rows and "shown_prior" in trace.children:
        yield draws.learning(_drawn(trace, rows, "shown_prior"), _drawn(trace, rows))
    records = (
        {
            "parameter": row["label"],
            "mean (95% interval)": interval(row["mean"], row["lower"], row["upper"]),
            "width kept": number(row["width_kept"], 2),
            "prior sensitivity": fixed(row["prior"], 3, "∞"),
            "likelihood's": fixed(row["likelihood"], 3, "∞"),
            "reading": row["reading"] or ABSENT,
        }
        for row in rows
    )
    yield Tabular.of(
        records,
        words=["reading"],
        note="\"Width kept\" is the posterior's interquartile range over the prior's. A "
        "sensitivity is how far the posterior moves when the priors, or the likelihood, are raised "
        "to a power near 1; from 0.05 up it matters. At most twelve parameters are shown.",
    )
