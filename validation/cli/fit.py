"""`crosscheck fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from validation.cli.options import option
from validation.cli.run import RunOptions, with_run_options
from validation.cli.table_options import with_table_options
from validation.core.errors import InputError

if TYPE_CHECKING:
    from validation.data import ReadOptions


@with_table_options
@with_run_options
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
    *,
    run: RunOptions,
    read_options: "ReadOptions",
) -> None:
    """Fit a model without sampling: its posterior, its evidence and its predictions."""
    from validation.data import load_design
    from validation.data.condensed import Condensed, load_condensed
    from validation.fit.exact import coded_for
    from validation.fit.specs import implied_model, parse_model
    from validation.fit.summary import run_fit

    if not 0 < interval < 1:
        raise InputError(f"--interval must lie between 0 and 1, such as 0.9, not {interval:g}")
    chosen = None if model is None else parse_model(model)
    if chosen and chosen.needs_rows:
        condensed = Condensed.whole(coded_for(chosen, load_design(data, formula, read_options)))
    else:
        condensed = load_condensed(data, formula, read_options, gaussian=chosen is not None)
    if chosen is None and condensed.design.groups:
        design = condensed.design
        condensed = Condensed.whole(coded_for(implied_model(design), design))
    new, held = (
        None if rows is None else condensed.design.new_rows(rows, read_options)
        for rows in (predict, validation)
    )
    # Before the folder is opened, so that bad input never sets an earlier run aside.
    finished = run_fit(
        Path(data).stem,
        chosen,
        condensed,
        new=new,
        validation=held,
        probability=interval,
        seed=run.seed,
    )
    run.carry_out(lambda _: finished)
