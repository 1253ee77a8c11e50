"""`crosscheck diff`."""

from typing import TYPE_CHECKING, Annotated

from validation.cli import model_options, options
from validation.cli.run import RunOptions, with_run_options

if TYPE_CHECKING:
    from validation.runs.folder import Finished


@with_run_options
def diff(
    first: Annotated[str, model_options.MODEL],
    second: Annotated[str, model_options.MODEL],
    name: Annotated[
        list[str] | None,
        options.option("FIRST=SECOND", "Such as sigma=sd or beta=a,b. Repeatable."),
    ] = None,
    draws: model_options.Draws = 5000,
    chains: model_options.Chains = 4,
    *,
    run: RunOptions,
) -> None:
    """Say whether two codings are one model, and if not, in which term they part."""
    from validation.backends.frameworks import load_any_model
    from validation.checks.diff.difference import diff_models

    def work(_: object) -> "Finished":
        names, (a, b) = options.names(name), map(load_any_model, (first, second))
        found = diff_models(a, b, names, draws=draws, chains=chains, seed=run.seed)
        return found.as_run(f"{first} against {second}")

    run.carry_out(work)
