"""`crosscheck calibrate`."""

import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

from validation.cli import options
from validation.cli.output import complain, conclude, progress, say, show_table, show_verdict
from validation.cli.table_options import with_table_options
from validation.errors import InputError

if TYPE_CHECKING:
    from validation.data import ReadOptions

_SHOWN = 20  # quantities


def _table(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="With a table")


@with_table_options
def calibrate(
    context: typer.Context,
    subjects: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA | FILE.py:NAME...",
            help="A table, whose predictors are kept and whose responses are simulated; or "
            "generative PyMC models.",
        ),
    ],
    formula: Annotated[
        list[str] | None, _table(metavar="F", help="Such as 'y ~ x1 + x2'. Repeatable.")
    ] = None,
    model: Annotated[
        list[str] | None,
        _table(metavar="M", help="Such as 'GPrior(g=47)'. Repeatable. By default, a weak prior."),
    ] = None,
    prior: Annotated[
        list[str] | None,
        _table(metavar="FILE.py:NAME", help="A prior for the slopes, as in prototype. Repeatable."),
    ] = None,
    scale: Annotated[
        float | None,
        _table(metavar="S", help="That prior's sd; its median absolute value, if it has no sd."),
    ] = None,
    twin: Annotated[
        str | None,
        _table(metavar="FILE.py:NAME", help="Your PyMC model, or a function of X and y giving it."),
    ] = None,
    name: Annotated[
        list[str] | None,
        _table(metavar="OURS=YOURS", help="In your twin, such as noise_sd=sigma. Repeatable."),
    ] = None,
    simulations: Annotated[
        int | None, typer.Option(metavar="N", help="By default, as many as a pass needs.")
    ] = None,
    draws: Annotated[
        int, typer.Option(metavar="N", help="Per chain. A slow fit is repeated with more.")
    ] = 500,
    chains: Annotated[int, typer.Option(metavar="N", help="The number of chains.")] = 2,
    sampler: Annotated[
        str, typer.Option(metavar="NAME", help="nutpie, pymc, or exact: a control without PyMC.")
    ] = "nutpie",
    false_alarm_rate: Annotated[
        float, typer.Option(metavar="P", help="For all the quantities together.")
    ] = 1e-3,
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
    """Simulate data from the prior, fit them, and check that the truth ranks uniformly.

    Given several models, check their Bayes factors: the true one's probability must be calibrated.
    """
    from validation.calibration.from_text import file_candidates, table_candidates
    from validation.calibration.plan import Plan
    from validation.calibration.settings import Options
    from validation.runs.workers import Workers

    settings = Options(
        simulations=simulations,
        draws=draws,
        chains=chains,
        seed=seed,
        sampler=sampler,
        false_alarm_rate=false_alarm_rate,
    )
    if scale is not None and not prior:
        raise InputError("--scale belongs to a --prior; a --model states its own")
    if all(re.search(r"\.py(:|$)", subject) for subject in subjects):
        given = {"formula": formula, "model": model, "prior": prior, "twin": twin, "name": name}
        for option in filter(given.get, given):
            raise InputError(f"--{option} applies to a table, not to a PyMC model")
        candidates = file_candidates(subjects)
    elif len(subjects) > 1:
        raise InputError("give one table, or PyMC models as FILE.py:NAME")
    elif not formula:
        raise InputError("a table needs --formula, such as --formula 'y ~ x1 + x2'")
    else:
        own: dict[str, Any] = {"scale": scale, "twin": twin, "names": options.names(name)}
        candidates = table_candidates(
            subjects[0], formula, model or [], prior or [], read_options, **own
        )
    plan = Plan(candidates, settings)
    with (
        Workers(jobs, scheduler) as workers,
        options.open_folder(context, out, seed=seed, overwrite=overwrite, resume=resume) as folder,
    ):
        if folder.document["complete"]:
            plan.require_unchanged(folder, workers)
        else:
            with progress(len(plan.batches), "batches") as advance:
                result = plan.run(folder, workers, advance)
            folder.finish([{"name": plan.name, **result.to_dict(), "inputs": plan.inputs()}])
    for note in folder.document["cases"][0]["notes"]:
        complain(f"warning: {note}")
    conclude(folder, _show, json=json, no_report=no_report)


def _show(document: dict[str, Any]) -> None:
    from validation.report.calibrate import most_suspect, quantity_rows

    (case,) = document["cases"]
    if rows := quantity_rows(most_suspect(case, _SHOWN)):
        show_table(("ranks of", "verdict", "p", ""), rows, numeric=(2,))
        if hidden := len(case["quantities"]) - len(rows):
            say(f"and {hidden:,} more, with larger p-values")
        say()
    checks = [(check["name"], check["verdict"], check["detail"]) for check in case["checks"]]
    show_table(("check", "verdict", "detail"), checks)
    say()
    show_verdict(case["verdict"], case["reason"])
