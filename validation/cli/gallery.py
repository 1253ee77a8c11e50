"""`crosscheck gallery`."""

from validation.cli.output import say
from validation.cli.run import Run, with_run_options
from validation.runs.schema import GalleryRun


@with_run_options
def gallery(*, run: Run) -> None:
    """Draw the textbook figures of Bayesian regression, from seeded data."""
    from validation.gallery import gallery_figures
    from validation.runs.folder import Finished

    run.carry_out(lambda _: Finished([], {"figures": gallery_figures(run.seed)}), _show)


def _show(document: GalleryRun) -> None:
    for number, figure in enumerate(document["figures"], start=1):
        say(f"{number:2}. {figure['title']}")
