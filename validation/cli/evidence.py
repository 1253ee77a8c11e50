"""`crosscheck evidence`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from validation.cli import model_options
from validation.cli.hypothesis_options import Questions, with_hypothesis_options
from validation.cli.options import option
from validation.cli.run import RunOptions, with_run_options
from validation.core.errors import InputError


def _sampling(help: str, **limits: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="Sampling, when there is no trace", **limits)


@with_run_options
@with_hypothesis_options
def evidence(
    model: Annotated[str, model_options.MODEL],
    trace: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[TRACE]...",
            help="Its draws: NetCDF, .npz, or Stan CSV files. Without them it is sampled.",
        ),
    ] = None,
    allow_improper: model_options.AllowImproper = False,
    role: model_options.Roles = None,
    method: Annotated[str, option("NAME", "flow, or the classical normal or warp3.")] = "flow",
    max_evaluations: Annotated[
        int | None, option("N", "Of the density. By default, about two seconds of them.")
    ] = None,
    target_mcse: model_options.TargetMcse = None,
    draws: Annotated[
        int | None, _sampling("Per chain; 2,000 by default.", metavar="N", min=40, max=10**6)
    ] = None,
    chains: Annotated[int | None, _sampling("4 by default.", metavar="N", min=1, max=256)] = None,
    target_accept: Annotated[
        float | None, _sampling("0.9 by default. Raise it if NUTS diverges.", metavar="P")
    ] = None,
    *,
    run: RunOptions,
    questions: Questions,
) -> None:
    """Estimate the log evidence of any PyMC, Bambi or NumPyro model.

    Exits with status 3 when the estimate is unreliable.
    """
    sampling: dict[str, Any] = {"draws": draws, "chains": chains, "target_accept": target_accept}
    sampling = {name: value for name, value in sampling.items() if value is not None}
    if trace and sampling:
        raise InputError("--draws, --chains and --target-accept apply only when there is no trace")
    from validation.fit.evidence import run_evidence

    estimator: dict[str, Any] = {
        "allow_improper": allow_improper,
        "roles": model_options.roles(role),
        "method": method,
        "max_evaluations": max_evaluations,
        "target_mcse": target_mcse,
        "ask": questions.put_to if questions else None,
    }
    run.carry_out(lambda _: run_evidence(model, trace, seed=run.seed, **estimator | sampling))
