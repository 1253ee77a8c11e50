"""The description of a `compare` run, of formulas on a table or of models given as code."""

from collections.abc import Iterator, Sequence
from functools import partial

from validation.report import compare_paper, parts, residuals
from validation.report.blocks import (
    Block,
    Code,
    Headline,
    Note,
    Numeric,
    Paragraph,
    Plot,
    Remark,
    Section,
    Tabular,
)
from validation.report.figures import compare as figures
from validation.report.wording import (
    ABSENT,
    VISIBLE_ERROR,
    bayes_factor,
    fixed,
    interval,
    number,
    probability,
    with_error,
)
from validation.runs.schema import AveragedEntry, ComparedEntry, CompareRun, Row, ScaleEntry

_EFFECT_MODELS = 4


def describe(run: CompareRun, _: parts.TraceOf, empirical_bayes: bool = False) -> Iterator[Block]:
    """`empirical_bayes` brings that section from the page to the terminal too."""
    cases = run["cases"]
    verdict = None if run["reliable"] else "inconclusive"
    yield Headline([" ".join(_findings(run))], verdict, title="Model comparison")
    own = [f"{c['name']}: {text}" for c in cases for text in c["leave_one_out"]["warnings"]]
    yield from (Remark(text, warning=True) for text in (*run["warnings"], *own))
    yield from map(Remark, run["notes"])
    title = "The most probable subsets" if "subsets" in run else "Evidence and probability"
    yield Section(title, _odds(run))
    for case in cases:
        yield residuals.section(case.get("residuals"), f"Residuals of {case['name']}")
    yield Section("Which terms belong", _inclusion(run))
    yield Section("Effects", _effects(run))
    yield Section("Predicting a row that was left out", _left_out(cases))
    yield Section("Fit and Occam factor", [_split(cases)])
    if len(cases) > 1:
        yield Plot(
            "The scores side by side",
            "The dark dot is the best by each. Of two nested models, maximum likelihood never "
            "prefers the smaller; leave-one-out and the evidence can.",
            partial(figures.scores, cases),
        )
    yield Section("The prior's scale", _scale(run))
    if entries := run["empirical_bayes"]:
        title = "Empirical Bayes: the prior that the data would pick"
        yield Section(title, _empirical_bayes(entries), opened=False, detail=not empirical_bayes)
    if run["predictions"]:
        yield Section("Averaged predictions", _predictions(run["predictions"]))
    yield from compare_paper.section(run)
    yield Section("What the comparison rests on", _premises(run), detail=True)


def _measured(value: float | None, error: float | None) -> str:
    seen = f" ± {error:.2g}" if error and error >= VISIBLE_ERROR else ""
    return Numeric(f"{fixed(value)}{seen}", value, error=error)


def _evidence(case: ComparedEntry) -> str:
    if reference := case["log_evidence"]["reference"]:
        text = _measured(reference["value"], reference["error"])
        return text + " (doubtful)" if reference["doubts"] else text
    estimate = case["log_evidence"]["estimate"]
    assert estimate is not None
    value, error = estimate["value"], estimate["mcse"]
    text = Numeric(f"{fixed(value)} ± {number(error, 2)}", value, error=error)
    return text if estimate["reliable"] else text + " (unreliable)"


def _findings(run: CompareRun) -> Iterator[str]:
    best = max(run["cases"], key=lambda case: case["probability"])
    count = run["subsets"]["count"] if "subsets" in run else len(run["cases"])
    if count == 1:
        yield f"The log evidence of {best['name']} is {_evidence(best)}; there is no other model."
        yield from residuals.headline(best.get("residuals"))
        return
    if not run["reliable"]:
        yield "Not to be trusted: see the warnings."
    found, chance = (
        best.get("residuals"),
        probability(best["probability"], best["probability_mcse"]),
    )
    yield (
        f"The most probable of {count:,} {'subsets' if 'subsets' in run else 'models'} is "
        f"{best['name']}, at {chance}{_despite(best, run)}."
    )
    yield from residuals.others(found) if residuals.misfit(found) else residuals.headline(found)
    if run["reliable"]:
        yield from _stability(run["scale"]) if run["scale"] else ()
        yield from _disagreement(best)


def _despite(best: ComparedEntry, run: CompareRun) -> str:
    """A Bayes factor between models that misfit is not to be quoted without that."""
    if not (misfit := residuals.misfit(best.get("residuals"))):
        return ""
    others = sorted((c for c in run["cases"] if c is not best), key=lambda c: -c["probability"])
    logs = [case["log_bayes_factor"]["value"] for case in (best, *others[:1])]
    odds = bayes_factor(None if None in logs else logs[0] - logs[-1])
    return (
        f" and by a Bayes factor of {odds} over the next, but it does not suit its data: {misfit}"
    )


def _stability(scale: ScaleEntry) -> Iterator[str]:
    (low, high), scales = scale["stable_range"], scale["scales"]
    priors = f"the prior of {scale['of']} is" if "of" in scale else "the priors are"
    if next_to := [s for s in scales if s < low][-1:] + [s for s in scales if s > high][:1]:
        yield f"Another leads if {priors} {' or '.join(f'{s:g}' for s in next_to)} times as wide."
    else:
        yield f"It still leads if {priors} {low:g} to {high:g} times as wide."
    if scale["held"] and "of" not in scale:
        yield "Some priors cannot be rescaled, and stay as stated."


def _disagreement(best: ComparedEntry) -> Iterator[str]:
    score = best["leave_one_out"]
    behind, error = -(score.get("difference") or 0), score.get("difference_se")
    if error is None or behind < VISIBLE_ERROR:
        return
    gap = f"{behind:.3g} ± {error:.2g}"
    if behind < 2 * error:
        yield f"Leave-one-out disagrees, but within its noise: it is {gap} behind."
    else:
        yield f"Leave-one-out disagrees: it predicts worse than another, by {gap}."
        yield "The evidence judges the priors too, so look at their widths."


def _footnote(text: str) -> Note:
    return Note(text, detail=False)


def _odds(run: CompareRun) -> Iterator[Block]:
    cases = run["cases"]
    yield Tabular.of(
        {
            "model": case["name"],
            "log evidence": _evidence(case),
            "log BF": _measured(
                case["log_bayes_factor"]["value"], case["log_bayes_factor"]["mcse"]
            ),
            "Bayes factor": bayes_factor(case["log_bayes_factor"]["value"]),
            "prior": number(case["prior_probability"], 3),
            "probability": probability(case["probability"], case["probability_mcse"]),
        }
        for case in cases
    )
    null = run.get("null") or "the greatest evidence in the table"
    yield _footnote(f"Bayes factors are against {null}. Each ± is an error of computation.")
    if not run["proper"]:
        yield _footnote(
            "A prior is improper: each log evidence and Occam factor holds the same arbitrary "
            "constant, and only their differences mean anything."
        )
    if all("log_fit" in case and case["log_fit"] is None for case in cases):
        yield _footnote(f"The evidence is of {run['evidence_of']}; leave-one-out is of y given X.")
    priors = list(dict.fromkeys(case["model"] for case in cases if "model" in case))
    yield Note(
        f"{run['rows']:,} rows. The probabilities assume that one of the models compared is true."
        + (" The priors in full:" if priors else "")
    )
    yield Code(priors, detail=True)


def _inclusion(run: CompareRun) -> Iterator[Block]:
    records = (
        {
            "term": term,
            "prior": number(entry["prior_probability"], 3),
            "inclusion probability": probability(entry["probability"]),
            "inclusion Bayes factor": bayes_factor(ratio["value"])
            if (ratio := entry["log_bayes_factor"])
            else ABSENT,
        }
        for term, entry in run.get("inclusion", {}).items()
    )
    yield Tabular.of(
        records,
        note="A term's probability is the total of the models that hold it, and its Bayes factor "
        "is how far the data moved the odds of that. Correlated terms can stand in for each "
        "other, so two low figures may still mean that one of the pair is needed.",
    )
    if run.get("inclusion") and any(residuals.misfit(c.get("residuals")) for c in run["cases"]):
        yield _footnote(
            "The best model does not suit its data, so these Bayes factors may mislead."
        )
    if run.get("inclusion_probabilities"):
        caption = "The dotted line is a term's prior probability, before any rule on interactions."
        draw = partial(figures.inclusion, run["inclusion_probabilities"], run["subsets"])
        yield Plot("Inclusion", caption, draw)


def _effects(run: CompareRun) -> Iterator[Block]:
    """The average's, and then those of the most probable few, by their places in the table."""
    cases, averaged = run["cases"], run.get("averaged_effects", ())
    best = sorted(range(len(cases)), key=lambda i: -cases[i]["probability"])[:_EFFECT_MODELS]
    each = {f"model {i + 1}": cases[i].get("effects", ()) for i in sorted(best)}
    each = {"averaged": averaged, **each} if averaged and len(cases) > 1 else each
    columns = {heading: {row["name"]: row for row in rows} for heading, rows in each.items()}

    def cell(row: Row | None) -> str:
        return interval(row["mean"], row["lower"], row["upper"]) if row else ABSENT

    names = list(dict.fromkeys(name for column in columns.values() for name in column))
    if len(averaged) > 1:
        caption = "Averaged over all the models, and in the most probable few."
        yield Plot("Means and 95% intervals", caption, partial(figures.effects, names, columns))
    rows = [(name, *(cell(column.get(name)) for column in columns.values())) for name in names]
    yield Tabular(("effect (95% interval)", *columns), rows)
    if averaged and len(cases) > 1:
        yield _footnote(
            "Models are numbered by their place in the first table. In the average, an effect is "
            "zero in a model that lacks it. Beside an interaction, a main effect can mean "
            "something else."
        )


def _left_out(cases: Sequence[ComparedEntry]) -> Iterator[Block]:
    yield parts.leave_one_out(
        cases,
        "The paired standard error says how much a difference would vary with other rows like "
        "these. The Monte Carlo error is only that of the computation.",
    )
    if any("difference" in case["leave_one_out"] for case in cases):
        yield _footnote(
            "A leave-one-out difference of under 4, or of under two paired standard errors, "
            "does not tell two models' predictions apart."
        )
    methods: dict[str, list[str]] = {}
    for case in cases:
        methods.setdefault(case["leave_one_out"]["method"], []).append(case["name"])
    for method, names in methods.items():
        if method != "exact":
            which = f", for {'; '.join(names)}" if len(methods) > 1 else ""
            yield _footnote(f"Leave-one-out is by {method}{which}.")


def _split(cases: Sequence[ComparedEntry]) -> Tabular:
    def maximum(case: ComparedEntry) -> str:
        sought = case["log_fit"] is not None and "max_log_likelihood" in case
        return fixed(case["max_log_likelihood"], missing="∞") if sought else ABSENT

    records = (
        {
            "model": case["name"],
            "columns": str(case["columns"]),
            "log fit": fixed(case["log_fit"]),
            "log Occam": fixed(case["log_occam_factor"]),
            "max log lik": maximum(case),
        }
        for case in cases
        if "columns" in case
    )
    return Tabular.of(
        records,
        note="The log evidence is the log fit plus the log Occam factor. The fit is the likelihood "
        "at the posterior mean, of any group effects too. Without groups, Gaussian noise is "
        "whatever suits that mean best, unless the model fixes it. The Occam factor is the price "
        "of the prior's room to have fitted other data.",
    )


def _scale(run: CompareRun) -> Iterator[Block]:
    if scale := run["scale"]:
        yield Plot(
            "Ranking against scale",
            "The priors are widened or narrowed together, but for any that are listed as held. A "
            "wider prior costs each weight more evidence, so smaller models gain towards the "
            "right. If the lines cross near 1, the prior decides the ranking.",
            partial(figures.ranking, scale),
        )
        if scale["held"]:
            held = "; ".join(scale["held"])
            yield _footnote(f"Not rescaled, but held at the stated prior: {held}.")
        if run["reliable"] and not all(scale["reliable"]):
            yield _footnote(
                "At some other scales an evidence is unreliable, and so is the ranking there."
            )
    elif "subsets" in run and run["subsets"]["scales"]:
        yield Plot(
            "Inclusion against scale",
            "A very narrow prior leaves each term at its prior probability. A wide one keeps only "
            "the terms that the data insist on.",
            partial(figures.inclusion_by_scale, run["subsets"]),
        )
    elif "columns" in run["cases"][0]:
        yield _footnote(
            "There is no curve against the priors' width: they have none, or it would take "
            "sampling or too many subsets."
        )
    else:
        yield _footnote("--sensitivity NAME would show how the ranking moves with a prior's width.")


def _empirical_bayes(entries: list[Row]) -> Iterator[Block]:
    yield Tabular.of(
        {
            "formula": entry["formula"],
            "α": number(entry["weight_precision"], 4, "∞"),
            "β": number(entry["noise_precision"], 4, "∞"),
            "effective parameters": f"{entry['effective_parameters']:.2f} of {entry['columns']}",
            "maximised log evidence": fixed(entry["maximised_log_evidence"], missing="∞"),
        }
        for entry in entries
    )
    yield _footnote(
        "A maximised evidence has used the data twice, so it gives no Bayes factor; Hierarchical "
        "averages over α and β instead."
    )
    yield from (_footnote(f"{e['formula']}: {note}") for e in entries for note in e["notes"])
    yield Plot(
        "The evidence curve",
        "For w ~ N(0, I/α) on every column, the intercept too, whatever the priors above. The "
        "noise precision β is at its best for each ratio α/β, and a dot marks the maximum.",
        partial(figures.empirical_bayes, entries),
    )


def _predictions(averaged: AveragedEntry) -> Iterator[Block]:
    if (scores := averaged["held_out"]) and (coverage := scores["coverage"]):
        for response, error in scores["root_mean_squared_error"].items():
            yield Paragraph(
                f"On {scores['rows']:,} new rows, the average predicts {response} with a root mean "
                f"squared error of {error:.4g}, and its 95% intervals cover "
                f"{coverage[response]:.0%}."
            )
    if scores and scores["censored"]:
        density = with_error(scores["mean_log_density"], scores["mean_log_density_se"])
        first = f"On the new rows, the average has a mean log predictive density of {density}."
        yield Paragraph(" ".join([first, *parts.censoring(scores)]))
    yield Plot(
        "The first new rows",
        "The mean and 95% interval of the mixture of the models' predictions, which includes "
        "their disagreement. A cross is an observed response, and a triangle a lower bound. All "
        "rows are in predictions.csv.",
        partial(figures.predictions, averaged),
    )


def _premises(run: CompareRun) -> Iterator[Block]:
    yield parts.premises(run.get("premises", ()))
    for case in run["cases"]:
        title = f"Premises of the evidence of {case['name']}"
        yield from parts.folded_premises(title, case["log_evidence"]["estimate"])
