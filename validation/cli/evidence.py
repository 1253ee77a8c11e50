"""`crosscheck evidence`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from validation.cli import options
from validation.cli.output import complain, conclude, say, show_table, show_verdict
from validation.errors import InputError


def _sampling(help: str, **limits: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="Sampling, when there is no trace", **limits)


def evidence(
    context: typer.Context,
    model: Annotated[
        str,
        typer.Argument(metavar="FILE.py:NAME", help="A pm.Model, or a function that returns one."),
    ],
    trace: Annotated[
        Path | None,
        typer.Argument(
            metavar="[TRACE.nc]", help="Its posterior draws. Without them it is sampled."
        ),
    ] = None,
    allow_improper: Annotated[
        bool, typer.Option("--allow-improper", help="Take a flat prior's density as 1.")
    ] = False,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="flow, or the classical normal or warp3.")
    ] = "flow",
    max_evaluations: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Of the density. By default 50,000, fewer if it is expensive."
        ),
    ] = None,
    draws: Annotated[
        int | None, _sampling("Per chain; 2,000 by default.", metavar="N", min=40, max=10**6)
    ] = None,
    chains: Annotated[int | None, _sampling("4 by default.", metavar="N", min=1, max=256)] = None,
    target_accept: Annotated[
        float | None, _sampling("0.9 by default. Raise it if NUTS diverges.", metavar="P")
    ] = None,
    out: options.Out = None,
    seed: options.Seed = 0,
    json: options.Json = False,
    no_report: options.NoReport = False,
    overwrite: options.Overwrite = False,
    jobs: options.UnusedJobs = None,
) -> None:
    """Estimate the log evidence of any continuous PyMC model.

    Exits with status 3 when the estimate is unreliable.
    """
    sampling: dict[str, Any] = {"draws": draws, "chains": chains, "target_accept": target_accept}
    sampling = {name: value for name, value in sampling.items() if value is not None}
    if trace is not None and sampling:
        raise InputError("--draws, --chains and --target-accept apply only when there is no trace")
    from validation.runs.evidence import run_evidence

    with options.open_folder(context, out, seed=seed, overwrite=overwrite) as folder:
        record = run_evidence(
            model,
            trace,
            allow_improper=allow_improper,
            seed=seed,
            method=method,
            max_evaluations=max_evaluations,
            **sampling,
        )
        folder.finish([folder.store(record)])
    for warning in record.entry["log_evidence"]["estimate"]["warnings"]:
        complain(f"warning: {warning}")
    conclude(folder, _show, json=json, no_report=no_report)


def _show(document: dict[str, Any]) -> None:
    from validation.report.evidence import facts

    (case,) = document["cases"]
    show_table((case["name"], ""), [(label, value) for label, value, _ in facts(case)])
    say()
    if document["verdict"]:
        reason = case["log_evidence"]["estimate"]["warnings"][0]
        show_verdict(document["verdict"], f"Do not use this estimate: {reason}.")
