"""`crosscheck diagnose`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from validation.cli import model_options
from validation.cli.options import option, refuse
from validation.cli.run import RunOptions, with_run_options
from validation.core.precision import USUAL_TARGET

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
    target_accept: Annotated[
        float | None, option("P", "The acceptance rate that sampling starts from. By default 0.8.")
    ] = None,
    predictors: Annotated[
        str | None,
        option(
            "TABLE", "Test the residuals against each of its columns too. It has the data's rows."
        ),
    ] = None,
    predictor: Annotated[
        list[str] | None, option("COLUMN", "Take only this column of --predictors. Repeatable.")
    ] = None,
    statistic: Annotated[
        list[str] | None,
        option("FILE.py:NAME", "A function of the data to set beside replicates. Repeatable."),
    ] = None,
    no_evidence: Annotated[bool, typer.Option("--no-evidence", help="Skip the evidence.")] = False,
    target_mcse: model_options.TargetMcse = USUAL_TARGET,
    *,
    run: RunOptions,
) -> None:
    """Check one fit's chains, residuals, priors and evidence, and say what to do next."""
    from validation.backends.frameworks import load_any_model
    from validation.checks.diagnose import diagnosis
    from validation.core.user_code import load_object
    from validation.data.further import load_columns

    if predictors is None:
        refuse("names a column of --predictors, which is missing", predictor=predictor)

    def work(_: object) -> "Finished":
        found = diagnosis.diagnose(
            load_any_model(model),
            trace or None,
            allow_improper=allow_improper,
            roles=model_options.roles(role),
            draws=draws,
            chains=chains,
            seed=run.seed,
            predictors=None if predictors is None else load_columns(predictors, predictor),
            statistics={each.rpartition(":")[2]: load_object(each) for each in statistic or ()},
            target_accept=target_accept,
            evidence=not no_evidence,
            target_mcse=target_mcse,
        )
        return found.as_run(model)

    run.carry_out(work)
