"""`crosscheck gallery`."""

from typing import Any

import typer

from validation.cli import options
from validation.cli.output import conclude, say


def gallery(
    context: typer.Context,
    out: options.Out = None,
    seed: options.Seed = 0,
    json: options.Json = False,
    no_report: options.NoReport = False,
    jobs: options.Jobs = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw the textbook figures of Bayesian regression, from seeded data."""
    from validation.runs.gallery import gallery_figures

    with options.open_folder(context, out, seed=seed, overwrite=overwrite) as folder:
        folder.finish([], figures=gallery_figures(seed))
    conclude(folder, _show, json=json, no_report=no_report, jobs=jobs or 1)


def _show(document: dict[str, Any]) -> None:
    for number, figure in enumerate(document["figures"], start=1):
        say(f"{number:2}. {figure['title']}")
