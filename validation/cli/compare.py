"""`crosscheck compare`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from validation.cli import options
from validation.cli.output import complain, conclude, say, show_table
from validation.cli.table_options import with_table_options
from validation.errors import InputError

if TYPE_CHECKING:
    from validation.data import ReadOptions

_PREDICTIONS = "predictions.csv"


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


@with_table_options
def compare(
    context: typer.Context,
    data: Annotated[str, typer.Argument(metavar="DATA", help="A table or a bundled data set.")],
    formula: Annotated[list[str], _option("F", "Such as 'y ~ x1 + x2'. Repeatable.")],
    model: Annotated[
        list[str] | None,
        _option("M", "Such as 'GPrior(g=47)'. Repeatable. By default, ZellnerSiow()."),
    ] = None,
    prior: Annotated[
        list[float] | None,
        _option("P", "A prior weight for each combination, in the table's order. Repeat it."),
    ] = None,
    subsets: Annotated[
        bool, typer.Option("--subsets", help="Weigh every subset of the formula's terms.")
    ] = False,
    prior_inclusion: Annotated[
        float | None, _option("P", "With --subsets, each term's prior probability. By default 0.5.")
    ] = None,
    predict: Annotated[
        str | None, _option("NEW", "A table of rows to predict, averaging over the models.")
    ] = None,
    out: options.Out = None,
    seed: options.Seed = 0,
    json: options.Json = False,
    no_report: options.NoReport = False,
    jobs: options.UnusedJobs = None,
    overwrite: options.Overwrite = False,
    *,
    read_options: "ReadOptions",
) -> None:
    """Weigh every combination of formula and model by its evidence, and average over them."""
    from validation.data import load_designs
    from validation.runs.compare.models import combinations, compare_models
    from validation.runs.compare.subsets import compare_subsets
    from validation.runs.specs import parse_model

    if not model:
        complain("No --model given; using ZellnerSiow()")
    models = [parse_model(text) for text in model or ["ZellnerSiow()"]]
    if subsets and (len(formula) > 1 or len(models) > 1 or prior):
        raise InputError("--subsets takes one --formula, one --model and no --prior")
    if prior_inclusion is not None and not subsets:
        raise InputError("--prior-inclusion needs --subsets; for a list of models, use --prior")
    designs = load_designs(data, formula, read_options)
    new = {d: d.new_rows(predict, read_options) for d in designs} if predict else {}
    candidates = combinations(designs, models)
    with options.open_folder(context, out, seed=seed, overwrite=overwrite) as folder:
        if subsets:
            inclusion = 0.5 if prior_inclusion is None else prior_inclusion
            rows = new.get(designs[0])
            result = compare_subsets(candidates[0], prior_inclusion=inclusion, new=rows, seed=seed)
        else:
            result = compare_models(candidates, prior=prior or None, new=new, seed=seed)
        if result.predictions:
            with folder.extra_file(_PREDICTIONS) as path:
                result.predictions.table().to_csv(path, index=False)
        cases = [folder.store(case) if case.trace else case.entry for case in result.cases]
        folder.finish(cases, **result.summary)
    _warn(folder.document)
    conclude(folder, _show, json=json, no_report=no_report)


def _warn(run: dict[str, Any]) -> None:
    from validation.report.compare_wording import warnings

    for note in run["notes"]:
        complain(note)
    for warning in warnings(run):
        complain(f"warning: {warning}")


def _show(run: dict[str, Any]) -> None:
    from validation.report import compare_wording as words

    for headings, rows in filter(None, words.tables(run).values()):
        show_table(headings, rows, numeric=range(1, len(headings)))
        say()
    for line in (*words.footnotes(run), *words.held_out(run)):
        say(line)
    if run["predictions"]:
        say(f"The averaged predictions are in {_PREDICTIONS}.")
    say(words.headline(run), "bold")
