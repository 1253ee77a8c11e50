"""`crosscheck calibrate`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from validation.cli import options
from validation.cli.model_options import is_code
from validation.cli.options import option
from validation.cli.run import RunOptions, with_long_run_options
from validation.cli.table_options import with_table_options
from validation.core.errors import InputError

if TYPE_CHECKING:
    from validation.data import Design, ReadOptions

_TABLE = "With a table"


@with_table_options
@with_long_run_options
def calibrate(
    subjects: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA | FILE.py:NAME...",
            help="A table, whose predictors are kept and whose responses are simulated; or "
            "generative PyMC, Bambi or NumPyro models.",
        ),
    ],
    formula: Annotated[
        list[str] | None, option("F", "Such as 'y ~ x1 + x2'. Repeatable.", _TABLE)
    ] = None,
    model: Annotated[
        list[str] | None,
        option("M", "Such as 'GPrior(g=47)'. Repeatable. By default, a weak prior.", _TABLE),
    ] = None,
    family: options.Families = None,
    prior: Annotated[
        list[str] | None,
        option("FILE.py:NAME", "A prior for the slopes, as in prototype. Repeatable.", _TABLE),
    ] = None,
    scale: Annotated[
        float | None,
        option("S", "That prior's sd; its median absolute value, if it has no sd.", _TABLE),
    ] = None,
    twin: Annotated[
        str | None,
        option("FILE.py:NAME", "Your PyMC model, or a function of X and y giving it.", _TABLE),
    ] = None,
    name: Annotated[
        list[str] | None,
        option("OURS=YOURS", "In your twin, such as noise_sd=sigma. Repeatable.", _TABLE),
    ] = None,
    simulator: Annotated[
        str | None,
        option(
            "FILE.py:NAME",
            "For a model as code: a function of a Generator that draws its variables.",
        ),
    ] = None,
    simulations: Annotated[int | None, option("N", "By default, as many as a pass needs.")] = None,
    draws: Annotated[int, option("N", "Per chain. A slow fit is repeated with more.")] = 500,
    chains: Annotated[int, option("N", "The number of chains.")] = 2,
    sampler: Annotated[
        str, option("NAME", "nutpie, pymc, or exact: a control without PyMC.")
    ] = "nutpie",
    false_alarm_rate: Annotated[float, option("P", "For all the quantities together.")] = 1e-3,
    *,
    run: RunOptions,
    read_options: "ReadOptions",
) -> None:
    """Simulate data from the prior, fit them, and check that the truth ranks uniformly.

    Given several models, check their Bayes factors: the true one's probability must be calibrated.
    """
    from validation.calibration.command import file_entrants, table_entrants
    from validation.calibration.plan import Plan
    from validation.calibration.settings import CalibrationOptions

    settings = CalibrationOptions(simulations, draws, chains, run.seed, sampler, false_alarm_rate)
    if scale is not None and not prior:
        raise InputError("--scale belongs to a --prior; a --model states its own")
    if family and prior:
        raise InputError(
            "with --family, state the prior in a --model, as in "
            "--model 'LogisticRegression(slopes=QNorm(q=1, sd=0.5))'"
        )
    if all(map(is_code, subjects)):
        why = "applies to a table, not to a PyMC model"
        options.refuse(why, formula=formula, model=model, prior=prior, twin=twin, name=name)
        options.refuse(why, family=family)
        entrants = file_entrants(subjects, simulator)
    elif simulator:
        raise InputError(
            "--simulator applies to a model as code; an exact model simulates for its twin"
        )
    elif len(subjects) > 1:
        raise InputError("give one table, or PyMC models as FILE.py:NAME")
    elif not formula:
        raise InputError("a table needs --formula, such as --formula 'y ~ x1 + x2'")
    else:
        priors = {text: partial(_prior_model, text, scale) for text in prior or []}
        entrants = table_entrants(
            subjects[0],
            formula,
            model or [],
            priors,
            read_options,
            families=family or [],
            twin=twin,
            names=options.names(name),
        )
    plan = Plan(entrants, settings)
    run.carry_out(plan.finish, len(plan.batches), "batches")


def _prior_model(text: str, scale: float | None, design: "Design") -> object:
    from validation.priors.options import lab_model  # which loads PyMC

    return lab_model(text, design, scale=scale)
