"""`crosscheck fit`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from validation.cli import options
from validation.cli.output import conclude, say, show_table
from validation.cli.table_options import with_table_options
from validation.errors import InputError

if TYPE_CHECKING:
    from validation.data import ReadOptions

log = logging.getLogger(__name__)

_SHOWN_ROWS = 60


@with_table_options
def fit(
    context: typer.Context,
    data: Annotated[str, typer.Argument(metavar="DATA", help="A table or a bundled data set.")],
    formula: Annotated[str, typer.Option(metavar="F", help="Such as 'y ~ x1 + x2'.")],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="M",
            help="A model or an estimator, such as 'GPrior(g=47)' or 'Ridge(penalty=3)'. "
            "By default, a weak prior scaled to the data.",
        ),
    ] = None,
    predict: Annotated[
        str | None,
        typer.Option(metavar="NEW", help="Rows to predict, and to score if they have a response."),
    ] = None,
    validation: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Rows on which selection or early stopping picks its step. "
            "By default, some of DATA, drawn by --seed.",
        ),
    ] = None,
    interval: Annotated[
        float, typer.Option(metavar="P", help="The probability inside each interval.")
    ] = 0.95,
    out: options.Out = None,
    seed: options.Seed = 0,
    json: options.Json = False,
    no_report: options.NoReport = False,
    overwrite: options.Overwrite = False,
    jobs: options.UnusedJobs = None,
    *,
    read_options: "ReadOptions",
) -> None:
    """Fit a model without sampling: its posterior, its evidence and its predictions."""
    from validation.data import load_design
    from validation.report.fit import PREDICTIONS
    from validation.runs.fit import fit_case
    from validation.runs.specs import default_model, parse_model

    if not 0 < interval < 1:
        raise InputError(f"--interval must lie between 0 and 1, such as 0.9, not {interval:g}")
    chosen = None if model is None else parse_model(model)
    design = load_design(data, formula, read_options)
    chosen = chosen or default_model(design)
    result = fit_case(
        chosen,
        design,
        new=None if predict is None else design.new_rows(predict, read_options),
        validation=None if validation is None else design.new_rows(validation, read_options),
        probability=interval,
        seed=seed,
    )
    case = {"name": f"{Path(data).stem}/{type(chosen).__name__}", **result.case}
    if model is None:
        case["notes"].append(
            "With no --model the prior is scaled to y, so do not compare this evidence."
        )
    for note in case["notes"]:
        log.warning("%s", note)
    # Only now, so that --overwrite never costs a run when the input turns out to be bad.
    with options.open_folder(context, out, seed=seed, overwrite=overwrite) as folder:
        if result.predictions:
            with folder.extra_file(PREDICTIONS) as path:
                result.predictions.table().to_csv(path, index=False)
        folder.finish([case])

    def show(document: dict[str, Any]) -> None:
        _show(document["cases"][0])
        if result.predictions:
            say(f"Predictions: {folder.path / PREDICTIONS}")

    conclude(folder, show, json=json, no_report=no_report)


def _show(case: dict[str, Any]) -> None:
    from validation.report import fit as words

    say(case["inputs"]["model"])
    say(f"{case['inputs']['formula']}, on {case['rows']:,} row{'s' * (case['rows'] > 1)}")
    for title, (headings, rows) in words.tables(case).items():
        say()
        say(title, "bold")
        if len(rows) > _SHOWN_ROWS:
            gap = [f"({len(rows) - _SHOWN_ROWS:,} more in results.json)"]
            rows = [*rows[: _SHOWN_ROWS - 5], gap, *rows[-5:]]
        show_table(headings, rows, numeric=range(1, len(headings)))
    say()
    for line in words.findings(case):
        say(line)
