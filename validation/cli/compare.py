"""`crosscheck compare`."""

from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from validation.cli import model_options
from validation.cli.hypothesis_options import Questions, with_hypothesis_options
from validation.cli.options import Families, Predictors, option, refuse
from validation.cli.run import RunOptions, with_run_options
from validation.cli.table_options import with_table_options
from validation.core.errors import InputError
from validation.core.precision import USUAL_TARGET, checked_target

if TYPE_CHECKING:
    from validation.compare.comparison import Comparison
    from validation.data import ReadOptions
    from validation.runs.folder import Finished

_CODE = "With models as code"


@with_table_options
@with_run_options
@with_hypothesis_options
def compare(
    subjects: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA | FILE.py:NAME...",
            help="A table or a bundled data set; or PyMC, Bambi or NumPyro models.",
        ),
    ],
    formula: Annotated[list[str] | None, option("F", "Such as 'y ~ x1 + x2'. Repeatable.")] = None,
    model: Annotated[
        list[str] | None,
        option(
            "M",
            "Such as 'JZS()'. Repeatable. By default ZellnerSiow(), or what the formulas call for.",
        ),
    ] = None,
    family: Families = None,
    prior: Annotated[
        list[float] | None,
        option("P", "A prior weight for each combination, in the table's order. Repeat it."),
    ] = None,
    null: Annotated[
        str | None,
        option(
            "NAME", "State the Bayes factors against this model: its name, or its place from 1."
        ),
    ] = None,
    subsets: Annotated[
        bool, typer.Option("--subsets", help="Weigh every subset of the formula's terms.")
    ] = False,
    prior_inclusion: Annotated[
        float | None, option("P", "With --subsets, each term's prior probability. By default 0.5.")
    ] = None,
    keep_main_effects: Annotated[
        bool,
        typer.Option(
            "--keep-main-effects", help="With --subsets, no interaction without its main effects."
        ),
    ] = False,
    empirical_bayes: Annotated[
        bool,
        typer.Option("--empirical-bayes", help="Also print the prior that the data would pick."),
    ] = False,
    predict: Annotated[
        str | None, option("NEW", "A table of rows to predict, averaging over the models.")
    ] = None,
    predictor: Predictors = None,
    trace: Annotated[
        list[str] | None, option("FILE", "The draws of each model in turn; - samples it.", _CODE)
    ] = None,
    sensitivity: Annotated[
        str | None, option("NAME", "A parameter whose prior's width is varied.", _CODE)
    ] = None,
    same_data: Annotated[
        bool,
        typer.Option(
            "--same-data", help="Vouch for data that only look different.", rich_help_panel=_CODE
        ),
    ] = False,
    allow_improper: model_options.AllowImproper = False,
    role: model_options.Roles = None,
    draws: model_options.Draws = 2000,
    target_mcse: model_options.TargetMcse = USUAL_TARGET,
    *,
    run: RunOptions,
    questions: Questions,
    read_options: "ReadOptions",
) -> None:
    """Weigh models by evidence and leave-one-out: each formula under each --model, or your own."""
    checked_target(target_mcse)
    if all(map(model_options.is_code, subjects)):
        refuse("applies to a table", formula=formula, model=model, subsets=subsets, predict=predict)
        refuse("applies to a table", predictor=predictor, family=family)
        refuse("of a model as code goes with `crosscheck evidence`", **vars(questions))
        _compare_code(
            subjects,
            trace,
            run,
            prior=prior or None,
            null=null,
            roles=model_options.roles(role),
            sensitivity=sensitivity,
            same_data=same_data,
            allow_improper=allow_improper,
            draws=draws,
            target_mcse=target_mcse,
        )
    why = "applies to models given as FILE.py:NAME"
    refuse(why, trace=trace, sensitivity=sensitivity, same_data=same_data, role=role)
    if len(subjects) > 1 or not formula:
        raise InputError("give one table with --formula, or two or more models as FILE.py:NAME")
    if subsets and (len(formula) > 1 or len(model or family or []) > 1 or prior):
        raise InputError("--subsets takes one --formula, one --model or --family, and no --prior")
    if prior_inclusion is not None and not subsets:
        raise InputError("--prior-inclusion needs --subsets; for a list of models, use --prior")
    if subsets:
        refuse("does not apply to --subsets: put the column in the formula", predictor=predictor)
    if keep_main_effects and not subsets:
        raise InputError("--keep-main-effects needs --subsets")

    from validation.compare.candidates import read_candidates
    from validation.compare.comparison import null_among
    from validation.compare.subsets import compare_subsets
    from validation.compare.tables import compare_tables
    from validation.data.further import columns_beside

    fits, new = read_candidates(
        subjects[0], formula, model or [], read_options, predict, subsets, run.seed, family or []
    )
    for fit in fits.values():
        fit.target_mcse = target_mcse
    more = columns_beside(next(iter(fits.values())).design, subjects[0], predictor, read_options)

    if len(fits) > 1:
        refuse("is about one model: give one --formula and one --model", **vars(questions))
    if null is not None and not subsets:
        null_among([*fits], null)
    answered = questions.put_to(*fits.values()) if questions else lambda finished: finished

    def weighed() -> "Comparison":
        if not subsets:
            return compare_tables(fits, prior=prior or None, new=new, predictors=more)
        (whole,), chance = fits.values(), 0.5 if prior_inclusion is None else prior_inclusion
        return compare_subsets(whole, chance, keep_main_effects, new.get(whole.design), run.seed)

    def work(_: object) -> "Finished":
        return answered((weighed() if null is None else weighed().against(null)).as_run())

    run.carry_out(work, empirical_bayes=empirical_bayes)


def _compare_code(
    references: list[str], traces: list[str] | None, run: RunOptions, **options: Any
) -> NoReturn:
    from validation.backends.frameworks import load_any_model
    from validation.compare.code import compare_models

    if len(set(references)) < len(references):
        raise InputError("the same model is listed twice")
    if traces and len(traces) != len(references):
        raise InputError(f"give --trace for each of the {len(references)} models, with - for none")

    def work(_: object) -> "Finished":
        paths = [None if path == "-" else path for path in traces or ["-"] * len(references)]
        models = {
            name: (load_any_model(name), path) for name, path in zip(references, paths, strict=True)
        }
        return compare_models(models, seed=run.seed, **options).as_run()

    run.carry_out(work)
