"""`crosscheck validate`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from validation.cli import options
from validation.cli.output import complain, conclude, progress, say, show_table, show_verdict
from validation.cli.table_options import with_table_options
from validation.errors import InputError

if TYPE_CHECKING:
    from validation.data import ReadOptions


def _own(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(
        *names, metavar=metavar, help=help, rich_help_panel="Your own model or sampler"
    )


@with_table_options
def validate(
    context: typer.Context,
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]",
            help="A table, a bundled data set or a STUDY.toml. By default, the built-in suite.",
        ),
    ] = None,
    formula: Annotated[str | None, typer.Option(metavar="F", help="Such as 'y ~ x1 + x2'.")] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="M", help="Such as 'GPrior(g=47)'. By default, a weak prior scaled to the data."
        ),
    ] = None,
    draws: options.Draws = None,
    chains: Annotated[int, typer.Option(metavar="N", help="The number of chains.")] = 4,
    sampler: Annotated[str, typer.Option(metavar="NAME", help="nutpie or pymc.")] = "nutpie",
    false_alarm_rate: Annotated[
        float | None,
        typer.Option(metavar="P", help="Per case. By default 0.001, and 0.00001 in the suite."),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Run only the matching cases. Repeatable."),
    ] = None,
    list_cases: Annotated[
        bool, typer.Option("--list", help="List the cases, and run none.")
    ] = False,
    twin: Annotated[
        str | None,
        _own(
            metavar="FILE.py:NAME",
            help="Your PyMC model, or a function of X and y that returns it.",
        ),
    ] = None,
    trace: Annotated[
        list[Path] | None,
        _own(
            metavar="FILE",
            help="Your draws: NetCDF, .npz, or CmdStan CSV (repeat it, or use a glob, for chains).",
        ),
    ] = None,
    name: Annotated[
        list[str] | None,
        _own(
            metavar="OURS=YOURS", help="Such as w=intercept,slopes or noise_sd=sigma. Repeatable."
        ),
    ] = None,
    out: options.Out = None,
    seed: options.Seed = 0,
    json: options.Json = False,
    no_report: options.NoReport = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    *,
    read_options: "ReadOptions",
) -> None:
    """Check PyMC models, their draws and their evidence against exact values."""
    from validation.runs import suite
    from validation.runs.cases import run_cases
    from validation.runs.settings import MANY_CASES_FALSE_ALARM_RATE, Settings
    from validation.runs.study import load_study
    from validation.runs.table_case import table_case
    from validation.runs.workers import Workers

    if false_alarm_rate is None:
        false_alarm_rate = (
            MANY_CASES_FALSE_ALARM_RATE if data is None else Settings.false_alarm_rate
        )
    settings = Settings(
        draws=draws, chains=chains, seed=seed, sampler=sampler, false_alarm_rate=false_alarm_rate
    )
    if data is None or data.lower().endswith(".toml"):
        given = {"formula": formula, "model": model, "twin": twin, "trace": trace, "name": name}
        for option in filter(given.get, given):
            raise InputError(f"--{option} applies to a table: crosscheck validate DATA --formula F")
        cases = (
            suite.suite(settings)
            if data is None
            else load_study(Path(data), settings, read_options)
        )
    elif formula is None:
        raise InputError("a table needs --formula, such as --formula 'y ~ x1 + x2'")
    else:
        names = options.names(name)
        case = table_case(data, formula, model, settings, read_options, twin, trace, names)
        if model is None:
            complain(f"No --model given; using {case.inputs()['model']}")
        cases = [case]
    cases = suite.select(cases, only)
    if list_cases:
        for listed in cases:
            say(listed.name)
        return

    with (
        Workers(jobs, scheduler) as workers,
        options.open_folder(context, out, seed=seed, overwrite=overwrite, resume=resume) as folder,
        progress(len(cases)) as advance,
    ):
        entries = run_cases(
            cases, folder, workers, lambda e: advance(f"{e['name']}: {e['verdict']}")
        )
        command = options.command_line(context, without=("--only",))
        for entry in entries if len(entries) > 1 else []:
            entry["command_line"] = f"{command} --only {shlex.quote(entry['name'])}"
        folder.finish(entries)
    conclude(folder, show_cases, json=json, no_report=no_report, jobs=jobs)


def show_cases(document: dict[str, Any]) -> None:
    from validation.report.wording import evidence_cells, headline, largest_z

    cases = document["cases"]
    if len(cases) == 1 and cases[0]["checks"]:
        _show_case(cases[0])
        say()
    rows = [(c["name"], c["verdict"], *evidence_cells(c), largest_z(c)) for c in cases]
    show_table(
        ("case", "verdict", "exact log Z", "bridge estimate", "max |z|"), rows, numeric=(2, 3, 4)
    )
    say()
    for case in cases:
        if len(cases) > 1 and case["verdict"] != "pass":
            say(f"{case['name']}: {case['reason']}")
    show_verdict(document["verdict"], headline(document))


def _show_case(case: dict[str, Any]) -> None:
    from validation.report.wording import number

    if summary := case.get("summary"):
        keys = ("exact_mean", "mean", "exact_sd", "sd")
        rows = [(label, *(number(row[key]) for key in keys)) for label, row in summary.items()]
        show_table(
            ("quantity", "exact mean", "sampled", "exact sd", "sampled"), rows, numeric=range(1, 5)
        )
        say()
    show_table(
        ("check", "verdict", "detail"),
        [(c["name"], c["verdict"], c["detail"]) for c in case["checks"]],
    )
