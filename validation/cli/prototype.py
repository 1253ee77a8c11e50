"""`crosscheck prototype`."""

from typing import TYPE_CHECKING, Annotated

import typer

from validation.cli import options
from validation.cli.options import option
from validation.cli.output import complain
from validation.cli.run import RunOptions, with_long_run_options
from validation.cli.table_options import with_table_options
from validation.core.errors import InputError

if TYPE_CHECKING:
    from validation.data import ReadOptions


_SHARED = "What the priors share (by default, weak and scaled to the data)"


@with_table_options
@with_long_run_options
def prototype(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A table or a bundled data set.")],
    formula: Annotated[str, option("F", "Such as 'y ~ scale(a) + scale(b)'.")],
    family: options.Family = None,
    q: Annotated[
        str | None,
        typer.Option(
            "--q",
            metavar="LIST",
            help="q-norm priors, such as 0.5,1,2,4: the default, if no prior is named.",
        ),
    ] = None,
    prior: Annotated[
        list[str] | None,
        option(
            "P",
            "horseshoe, student-t, global-horseshoe, regularised-horseshoe, r2d2, spike-and-slab, "
            "q-norm, a model such as 'R2D2(r2_mean=0.3)', or "
            "'FILE.py:NAME(ARGUMENTS)'. Repeatable.",
        ),
    ] = None,
    scale: Annotated[
        str | None,
        option("LIST", "The slopes' prior spreads. By default five, around the data's own."),
    ] = None,
    match: Annotated[
        str | None,
        option(
            "sd|median|r2|stated",
            "What a spread is. By default the sd, or a multiple of a "
            "prior that states its own scale.",
        ),
    ] = None,
    draws: options.Draws = None,
    recovery: Annotated[
        int, option("N", "Also fit each prior to N sparse and N dense simulated truths.")
    ] = 0,
    simulations: Annotated[
        int | None,
        option("N", "Of a calibration that stands in for a reference; 0 for none.", min=0),
    ] = None,
    model: Annotated[
        str | None,
        option("M", "A family with priors of its own: 'Mixed(group_sd=2)'.", _SHARED),
    ] = None,
    noise_precision: Annotated[float | None, option("X", "Known noise.", _SHARED)] = None,
    noise_shape: Annotated[
        float | None, option("X", "Of the noise variance's inverse gamma prior.", _SHARED)
    ] = None,
    noise_scale: Annotated[float | None, option("X", "Of the same.", _SHARED)] = None,
    intercept_mean: Annotated[
        float | None, option("X", "Of the intercept's Gaussian prior.", _SHARED)
    ] = None,
    intercept_precision: Annotated[float | None, option("X", "Of the same.", _SHARED)] = None,
    *,
    run: RunOptions,
    read_options: "ReadOptions",
) -> None:
    """Audit shrinkage priors, then fit, check and compare them over a range of scales."""
    from validation.data import load_design
    from validation.fit.exact import baseline_notes
    from validation.fit.settings import MANY_CASES_FALSE_ALARM_RATE, Settings
    from validation.fit.specs import chosen_model, reading_for
    from validation.priors.sweep import Sweep

    host = chosen_model(model, family)
    read_options = reading_for([host], read_options)
    settings = Settings(draws=draws, seed=run.seed, false_alarm_rate=MANY_CASES_FALSE_ALARM_RATE)
    exponents = _numbers("--q", "0.5,1,2,4" if q is None and not prior else q)
    spreads, design = sorted(_numbers("--scale", scale)), load_design(data, formula, read_options)
    given = {
        "noise_precision": noise_precision,
        "noise_shape": noise_shape,
        "noise_scale": noise_scale,
        "intercept_mean": intercept_mean,
        "intercept_precision": intercept_precision,
    }
    stated = {name: value for name, value in given.items() if value is not None}
    studies = {"settings": settings, "recovery": recovery, "simulations": simulations}
    sweep = Sweep.planned(design, exponents, prior or [], spreads, match, host, stated, **studies)
    for note in dict.fromkeys([*sweep.design.notes, *baseline_notes(sweep.design)]):
        complain(f"warning: {note}")
    complain(f"All priors share {sweep.bench.in_words}")
    run.carry_out(sweep.run, sweep.size)


def _numbers(flag: str, text: str | None) -> list[float]:
    try:
        values = [] if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        values = [0.0]
    if not all(0 < value < float("inf") for value in values):
        raise InputError(f"{flag} takes positive numbers with commas between, not {text!r}")
    return list(dict.fromkeys(values))
