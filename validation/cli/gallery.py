"""`crosscheck gallery`."""

from validation.cli.run import RunOptions, with_run_options


@with_run_options
def gallery(*, run: RunOptions) -> None:
    """Draw the textbook figures of Bayesian regression, from seeded data."""
    from validation.gallery import gallery_figures
    from validation.runs.folder import Finished

    run.carry_out(lambda _: Finished([], {"figures": gallery_figures(run.seed)}))
