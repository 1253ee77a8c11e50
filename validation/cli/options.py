"""Options that several commands share."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from validation.errors import InputError

if TYPE_CHECKING:
    from validation.runs.folder import RunFolder


def _run_option(
    *names: str, help: str, metavar: str | None = None, min: int | None = None
) -> typer.models.OptionInfo:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="The run", min=min)


Draws = Annotated[
    int | None,
    typer.Option("--draws", metavar="N", help="Per chain. By default, as many as a pass needs."),
]
Out = Annotated[
    Path | None,
    _run_option(
        "--out", metavar="DIR", help="The run folder. By default, a new one under reports/."
    ),
]
Seed = Annotated[int, _run_option("--seed", metavar="N", min=0, help="Seeds all that is random.")]
Json = Annotated[bool, _run_option("--json", help="Print results.json instead of a table.")]
NoReport = Annotated[bool, _run_option("--no-report", help="Do not render index.html.")]
Overwrite = Annotated[
    bool, _run_option("--overwrite", help="Replace a run that --out already holds.")
]
Resume = Annotated[bool, _run_option("--resume", help="Do only what the run in --out lacks.")]
Jobs = Annotated[
    int | None,
    _run_option("--jobs", metavar="N", min=1, help="Processes. By default, one per core."),
]
# Every command accepts --jobs, but some have only one job to do.
UnusedJobs = Annotated[int | None, typer.Option("--jobs", min=1, hidden=True)]
Scheduler = Annotated[
    str | None, _run_option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
]

# These say where and how a run is carried out. They change none of its numbers.
_WITH_VALUE = ("--out", "--jobs", "--scheduler")
_FLAGS = ("--resume", "--overwrite", "--json", "--no-report")


def names(pairs: list[str] | None) -> dict[str, list[str]] | None:
    """The mapping that the `--name` options spell."""
    mapping = {}
    for pair in pairs or []:
        ours, _, theirs = (part.strip() for part in pair.partition("="))
        if not ours or not theirs:
            raise InputError(f"--name takes OURS=YOURS, such as noise_sd=sigma, not {pair!r}")
        mapping[ours] = [variable.strip() for variable in theirs.split(",")]
    return mapping or None


def command_line(context: typer.Context, *, without: tuple[str, ...] = ()) -> str:
    """The command that reproduces this run's numbers, less the options named in `without`."""
    words, kept, valued = iter(context.obj or []), ["crosscheck"], _WITH_VALUE + without
    for word in words:
        if word in valued:
            next(words, None)
        elif word not in _FLAGS and word.partition("=")[0] not in valued:
            kept.append(word)
    return shlex.join(kept)


def open_folder(
    context: typer.Context,
    out: Path | None,
    *,
    seed: int | None = None,
    overwrite: bool = False,
    resume: bool = False,
) -> "RunFolder":
    """The folder for this command's run. Use it as a context manager."""
    from validation.runs.folder import RESULTS, RunFolder

    command = str(context.info_name)
    if resume and (out is None or overwrite):
        raise InputError("--resume needs --out, naming the run to finish, and no --overwrite")
    if resume and out is not None and (out / RESULTS).exists():
        folder = RunFolder.open(out, unfinished=True)
        if folder.document["command"] != command:
            raise InputError(f"{str(out)!r} holds a run of another command")
        folder.document |= {"seed": seed, "command_line": command_line(context)}
        return folder
    return RunFolder.create(
        out, command, seed=seed, command_line=command_line(context), overwrite=overwrite
    )
