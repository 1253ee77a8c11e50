"""`crosscheck validate`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from validation.cli import options
from validation.cli.model_options import is_code
from validation.cli.options import option
from validation.cli.output import complain, say
from validation.cli.run import RunOptions, with_long_run_options
from validation.cli.table_options import with_table_options
from validation.core.errors import InputError

if TYPE_CHECKING:
    from validation.data import ReadOptions


_OWN = "Your own model or sampler"


@with_table_options
@with_long_run_options
def validate(
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]",
            help="A table, a bundled data set or a STUDY.toml. By default, the built-in suite.",
        ),
    ] = None,
    formula: Annotated[str | None, option("F", "Such as 'y ~ x1 + x2'.")] = None,
    model: Annotated[
        str | None,
        option("M", "Such as 'GPrior(g=47)'. By default, a weak prior scaled to the data."),
    ] = None,
    family: options.Family = None,
    draws: options.Draws = None,
    chains: Annotated[int, option("N", "The number of chains.")] = 4,
    sampler: Annotated[str, option("NAME", "nutpie or pymc.")] = "nutpie",
    false_alarm_rate: Annotated[
        float | None, option("P", "Per case. By default 0.001, and 0.00001 in the suite.")
    ] = None,
    only: Annotated[
        list[str] | None, option("PATTERN", "Run only the matching cases. Repeatable.")
    ] = None,
    list_cases: Annotated[
        bool, typer.Option("--list", help="List the cases, and run none.")
    ] = False,
    twin: Annotated[
        str | None,
        option("FILE.py:NAME", "Your PyMC model, or a function of X and y that returns it.", _OWN),
    ] = None,
    trace: Annotated[
        list[Path] | None,
        option(
            "FILE",
            "Your draws: NetCDF, .npz, or CmdStan CSV (repeat it, or use a glob, for chains).",
            _OWN,
        ),
    ] = None,
    name: Annotated[
        list[str] | None,
        option("OURS=YOURS", "Such as w=intercept,slopes or noise_sd=sigma. Repeatable.", _OWN),
    ] = None,
    *,
    run: RunOptions,
    read_options: "ReadOptions",
) -> None:
    """Check PyMC models, their draws and their evidence against exact values."""
    from validation.checks.validate import suite
    from validation.checks.validate.case import run_validation, table_case
    from validation.checks.validate.study import load_study
    from validation.fit.settings import MANY_CASES_FALSE_ALARM_RATE, Settings
    from validation.fit.specs import briefly

    if false_alarm_rate is None:
        false_alarm_rate = (
            MANY_CASES_FALSE_ALARM_RATE if data is None else Settings.false_alarm_rate
        )
    settings = Settings(
        draws=draws,
        chains=chains,
        seed=run.seed,
        sampler=sampler,
        false_alarm_rate=false_alarm_rate,
    )
    if data is None or data.lower().endswith(".toml"):
        why = "applies to a table: crosscheck validate DATA --formula F"
        options.refuse(why, formula=formula, model=model, twin=twin, trace=trace, name=name)
        options.refuse(f"{why}; in a study file it is a key", family=family)
        cases = (
            suite.suite(settings)
            if data is None
            else load_study(Path(data), settings, read_options)
        )
    elif is_code(data):
        raise InputError(
            "validate takes a table. For a model of your own use `crosscheck diagnose`, or give it "
            "as the --twin of an exact one"
        )
    elif formula is None:
        raise InputError("a table needs --formula, such as --formula 'y ~ x1 + x2'")
    else:
        names = options.names(name)
        case = table_case(data, formula, model, settings, read_options, twin, trace, names, family)
        if model is None and family is None:
            complain(f"No --model given; using {briefly(case.model)}")
        cases = [case]
    cases = suite.select(cases, only)
    if list_cases:
        for listed in cases:
            say(listed.name)
        return

    command = run.command_line(without=("--only",))
    run.carry_out(partial(run_validation, cases, command), len(cases))
