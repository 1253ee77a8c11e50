"""`crosscheck report`."""

from pathlib import Path
from typing import Annotated

import typer

from validation.cli.output import complain, say
from validation.cli.run import JOBS


def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    jobs: Annotated[int | None, JOBS] = None,
    json: Annotated[bool, typer.Option("--json", help="Print results.json too.")] = False,
) -> None:
    """Render a stored run again, without sampling."""
    from validation.report import render
    from validation.runs.folder import RunFolder

    folder = RunFolder.open(run)
    (complain if json else say)(f"Report: {render(folder, jobs)}")
    if json:
        print(folder.stored_text(), end="")
