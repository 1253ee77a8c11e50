"""The one way in which a command's work becomes a run folder, a printout and an exit status."""

from __future__ import annotations

import inspect
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from validation.cli.options import gathering, option, switch
from validation.cli.output import Exit, complain, console, progress, say
from validation.core.errors import InputError
from validation.runs.schema import Document, Entry

if TYPE_CHECKING:
    from validation.runs.cases import Runner
    from validation.runs.folder import Finished, RunFolder

# These say where and how a run is carried out. They change none of its numbers.
_WITH_VALUE = ("--out", "--jobs", "--scheduler")
_FLAGS = ("--resume", "--overwrite", "--json", "--no-report", "--csv")


@dataclass(frozen=True)
class RunOptions:
    """The options that every command takes."""

    context: typer.Context
    out: Path | None
    seed: int
    json: bool
    no_report: bool
    overwrite: bool
    csv: bool
    jobs: int | None
    scheduler: str | None = None
    resume: bool = False

    def __post_init__(self) -> None:
        vars(self)["out"] = self.out and self.out.expanduser()

    def command_line(self, *, without: tuple[str, ...] = ()) -> str:
        """The command that reproduces this run's numbers, less the options named in `without`."""
        words, kept, valued = iter(self.context.obj or []), ["crosscheck"], _WITH_VALUE + without
        for word in words:
            if word in valued:
                next(words, None)
            elif word not in _FLAGS and word.partition("=")[0] not in valued:
                kept.append(word)
        return shlex.join(kept)

    def carry_out(
        self, work: Callable[[Runner], Finished], pieces: int = 0, unit: str = "cases", **shown: Any
    ) -> NoReturn:
        """Do and store the work, print it, render its page, and exit.

        `pieces` is the number of cases that it gives the runner. `shown` goes to its `describe`.
        """
        from validation.report import describe, render, text
        from validation.runs.cases import Runner
        from validation.runs.folder import sole_use
        from validation.runs.workers import Workers

        with (
            Workers(self.jobs, self.scheduler) as workers,
            sole_use(self.out),
            self._folder() as folder,
            progress(pieces, unit) as advance,
        ):
            finished = work(Runner(folder, workers, lambda entry: advance(_announcement(entry))))
            if self.csv:
                from validation.report.frames import files

                whole = finished.record(folder.document["command"])
                tables = files(describe({**folder.document, **whole}, **shown))
                finished = replace(finished, tables={**finished.tables, **tables})
            document = folder.finish(finished)
        out = None if self.json else console()
        text.show(describe(document, **shown), out, console(stderr=True))
        if self.json:
            sys.stdout.write(folder.stored_text())
        else:
            for name in document["files"]:
                say(f"{Path(name).stem.capitalize()}: {folder.path / name}")
        sys.stdout.flush()
        jobs = self.jobs if pieces else self.jobs or 1
        where = f"Results: {folder.path}" if self.no_report else f"Report: {render(folder, jobs)}"
        (complain if self.json else say)(where)
        raise typer.Exit(_status(document))

    def _folder(self) -> RunFolder:
        from validation.runs.folder import RESULTS, RunFolder

        out, command, line = self.out, str(self.context.info_name), self.command_line()
        if self.resume and (out is None or self.overwrite):
            raise InputError("--resume needs --out, naming the run to finish, and no --overwrite")
        if self.resume and out is not None and (out / RESULTS).exists():
            folder = RunFolder.open(out, unfinished=True)
            if folder.document["command"] != command:
                raise InputError(f"{str(out)!r} holds a run of another command")
            folder.document["seed"], folder.document["command_line"] = self.seed, line
            return folder
        return RunFolder.create(
            out, command, seed=self.seed, command_line=line, overwrite=self.overwrite
        )


def _announcement(entry: Entry) -> str:
    return entry["name"] + (f": {entry['verdict']}" if entry.get("verdict") else "")


def _status(document: Document[Entry]) -> Exit:
    errors = [case["error"] for case in document["cases"] if case.get("error")]
    if document["verdict"] == "fail":
        return Exit.FAIL
    if errors:
        return Exit.BAD_INPUT if all(error["bad_input"] for error in errors) else Exit.INTERNAL
    return Exit.INCONCLUSIVE if document["verdict"] == "inconclusive" else Exit.PASS


_PANEL = "The run"
JOBS = option("N", "Processes. By default, one per core.", _PANEL, min=1)
_OPTIONS = {
    "context": (typer.Context, inspect.Parameter.empty, None),
    "out": (
        Path | None,
        None,
        option("DIR", "The run folder. By default, a new one under reports/.", _PANEL),
    ),
    "seed": (int, 0, option("N", "Seeds all that is random.", _PANEL, min=0)),
    "json": switch("--json", "Print results.json instead of a table.", _PANEL),
    "no_report": switch("--no-report", "Do not render index.html.", _PANEL),
    "csv": switch("--csv", "Save each printed table as a CSV file.", _PANEL),
    "overwrite": switch("--overwrite", "Replace a run that --out already holds.", _PANEL),
    "jobs": (int | None, None, typer.Option(min=1, hidden=True)),  # most have only one to do
}
_OF_LONG_RUNS = {
    "jobs": (int | None, None, JOBS),
    "scheduler": (str | None, None, option("ADDRESS", "Run on this Dask cluster.", _PANEL)),
    "resume": switch("--resume", "Do only what the run in --out lacks.", _PANEL),
}
with_run_options = gathering("run", RunOptions, _OPTIONS)
with_long_run_options = gathering("run", RunOptions, _OPTIONS | _OF_LONG_RUNS)
