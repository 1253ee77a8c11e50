"""`crosscheck fit`."""

from typing import TYPE_CHECKING, Annotated

import typer

from validation.cli.hypothesis_options import Questions, with_hypothesis_options
from validation.cli.options import Family, Predictors, option
from validation.cli.run import RunOptions, with_run_options
from validation.cli.table_options import with_table_options

if TYPE_CHECKING:
    from validation.data import ReadOptions


@with_table_options
@with_run_options
@with_hypothesis_options
def fit(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A table or a bundled data set.")],
    formula: Annotated[str, option("F", "Such as 'y ~ x1 + x2'.")],
    model: Annotated[
        str | None,
        option(
            "M",
            "A model or an estimator, such as 'GPrior(g=47)' or 'Ridge(penalty=3)'. "
            "By default, a weak prior scaled to the data.",
        ),
    ] = None,
    family: Family = None,
    predict: Annotated[
        str | None, option("NEW", "Rows to predict, and to score if they have a response.")
    ] = None,
    validation: Annotated[
        str | None,
        option(
            "FILE",
            "Rows on which selection or early stopping picks its step. "
            "By default, some of DATA, drawn by --seed.",
        ),
    ] = None,
    interval: Annotated[float, option("P", "The probability inside each interval.")] = 0.95,
    predictor: Predictors = None,
    *,
    run: RunOptions,
    questions: Questions,
    read_options: "ReadOptions",
) -> None:
    """Fit a model, without sampling if it can be: its posterior, evidence and predictions."""
    from validation.fit.summary import run_fit

    # Before the folder is opened, so that bad input never sets an earlier run aside.
    ask = questions.put_to if questions else None
    finished = run_fit(
        data,
        formula,
        model,
        read_options,
        predict,
        validation,
        interval,
        run.seed,
        family,
        predictor,
        ask,
    )
    run.carry_out(lambda _: finished)
