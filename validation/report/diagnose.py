"""The page of a `diagnose` run."""

from typing import Any

import xarray as xr

from validation.report.page import Context
from validation.report.wording import ABSENT, interval, number, resolved
from validation.runs.folder import RunFolder
from validation.runs.schema import DiagnosisEntry, Document
from validation.runs.workers import Workers

_TRACED = 4


def context(run: Document[DiagnosisEntry], folder: RunFolder, workers: Workers) -> Context:
    from validation.report import arviz_figures as plots

    (case,) = run["cases"]
    trace = folder.trace(case)

    def shown(rows: Any) -> xr.DataArray:
        return trace["shown"].to_dataset()["value"].sel(quantity=[row["label"] for row in rows])

    statistics = xr.DataTree.from_dict(
        {k: v for k, v in trace.children.items() if k == "sample_stats"}
    )
    chains = (
        plots.diagnostic_figures(shown(case["slowest"][:_TRACED]), statistics)
        if case["slowest"]
        else []
    )
    if len(case["divergences"]) > 1:
        chains.append(plots.divergence_figure(shown(case["divergences"][:2]), trace))
    learning = []
    if case["learning"] and "shown_prior" in trace.children:
        learning = [
            plots.learning_figure(
                shown(case["learning"]), trace["shown_prior"].to_dataset()["value"]
            )
        ]
    figures = {
        "chains": chains,
        "predictive": plots.predictive_figures(trace),
        "learning": learning,
    }
    return {"case": case, "tables": _tables(case), "figures": figures}


def _tables(case: DiagnosisEntry) -> dict[str, Any]:
    def fixed(value: float | None, decimals: int) -> str:
        return "∞" if value is None else f"{value:,.{decimals}f}"

    slowest = [
        (
            r["label"],
            resolved(r["mean"], r["sd"], 3),
            number(r["sd"], 3),
            fixed(r["r_hat"], 3),
            fixed(r["ess_bulk"], 0),
            fixed(r["ess_tail"], 0),
        )
        for r in case["slowest"]
    ]
    predictive = [
        (
            r["label"] + " (far off)" * r["gross"],
            *(number(r[key], 4) for key in ("observed", "lower", "upper")),
        )
        for r in case["predictive"]
    ]
    influential = [
        (r["label"], fixed(r["pareto_k"], 2), fixed(r["log_density"], 2))
        for r in case["influential"]
    ]
    learning = [
        (
            r["label"],
            interval(r["mean"], r["lower"], r["upper"]),
            number(r["width_kept"], 2),
            fixed(r["prior"], 3),
            fixed(r["likelihood"], 3),
            r["reading"] or ABSENT,
        )
        for r in case["learning"]
    ]
    return {
        "slowest": (("slowest to mix", "mean", "sd", "R-hat", "bulk ESS", "tail ESS"), slowest),
        "predictive": (("statistic", "observed", "replicates, 2.5%", "97.5%"), predictive),
        "influential": (("row", "Pareto k", "log predictive density"), influential),
        "learning": (
            (
                "parameter",
                "mean (95% interval)",
                "width kept",
                "prior sensitivity",
                "likelihood's",
                "reading",
            ),
            learning,
        ),
    }
