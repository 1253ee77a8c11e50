"""`crosscheck diagnose`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from validation.cli import model_options
from validation.cli.run import RunOptions, with_run_options

if TYPE_CHECKING:
    from validation.runs.folder import Finished


@with_run_options
def diagnose(
    model: Annotated[str, model_options.MODEL],
    trace: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[TRACE]...", help="Its draws. Without them it is sampled."),
    ] = None,
    allow_improper: model_options.AllowImproper = False,
    role: model_options.Roles = None,
    draws: model_options.Draws = 2000,
    chains: model_options.Chains = 4,
    *,
    run: RunOptions,
) -> None:
    """Check one fit's chains, predictions, priors and evidence, and say what to do next."""
    from validation.backends.frameworks import load_any_model
    from validation.checks.diagnose import diagnosis

    def work(_: object) -> "Finished":
        found = diagnosis.diagnose(
            load_any_model(model),
            trace or None,
            allow_improper=allow_improper,
            roles=model_options.roles(role),
            draws=draws,
            chains=chains,
            seed=run.seed,
        )
        return found.as_run(model)

    run.carry_out(work)
