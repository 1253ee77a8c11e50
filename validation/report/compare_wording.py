"""A comparison's tables and sentences, the same on a page and in a terminal."""

from collections.abc import Sequence

from validation.report.wording import ABSENT, bayes_factor, interval, number
from validation.runs.schema import ComparedEntry, CompareRun, Row, ScaleEntry

Table = tuple[Sequence[str], Sequence[Sequence[str]]]

_EFFECT_MODELS = 4
_VISIBLE_ERROR = 1e-6  # a quadrature's error is below this


def _fixed(value: float | None, error: float = 0.0) -> str:
    if value is None:
        return ABSENT
    return f"{value:z.3f}" + (f" ± {error:.2g}" if error >= _VISIBLE_ERROR else "")


def _unbounded(value: float | None) -> str:
    """JSON has no infinity, so it is stored as null."""
    return "∞" if value is None else number(value, 4)


def probability(value: float, error: float = 0.0) -> str:
    text = f"{value:.4f}" if value >= 1e-3 else f"{value:.1e}" if value else "0"
    return text + (f" ± {error:.1g}" if error > _VISIBLE_ERROR * value else "")


def _evidence(case: ComparedEntry) -> str:
    reference, estimate = case["log_evidence"]["reference"], case["log_evidence"]["estimate"]
    if reference:
        return _fixed(reference["value"], reference["error"]) + " (doubtful)" * bool(
            reference["doubts"]
        )
    assert estimate is not None
    text = f"{_fixed(estimate['value'])} ± {number(estimate['mcse'], 2)}"
    return text if estimate["reliable"] else f"{text} (unreliable)"


def _maximum(case: ComparedEntry) -> str:
    if case.get("log_fit") is not None and case.get("max_log_likelihood", 0) is None:
        return "∞"
    return _fixed(case.get("max_log_likelihood"))


def _inclusion(run: CompareRun) -> Table:
    if "inclusion" not in run:
        terms = run.get("inclusion_probabilities", {}).items()
        return ("term", "inclusion probability"), [(term, probability(p)) for term, p in terms]
    rows = []
    for term, entry in run["inclusion"].items():
        log_value = entry["log_bayes_factor"]["value"]
        ratio = "∞" if log_value is None else bayes_factor(log_value)
        rows.append(
            (term, number(entry["prior_probability"], 3), probability(entry["probability"]), ratio)
        )
    return ("term", "prior", "inclusion probability", "inclusion Bayes factor"), rows


def shown_effects(run: CompareRun) -> dict[str, Sequence[Row]]:
    """The average's, and then those of the most probable few, by their places in the table."""
    cases = run["cases"]
    best = sorted(range(len(cases)), key=lambda i: -cases[i]["probability"])[:_EFFECT_MODELS]
    each = {f"model {i + 1}": cases[i].get("effects", ()) for i in sorted(best)}
    return each if len(cases) == 1 else {"averaged": run.get("averaged_effects", ()), **each}


def _effects(run: CompareRun) -> Table:
    cells = {
        heading: {row["name"]: interval(row["mean"], row["lower"], row["upper"]) for row in rows}
        for heading, rows in shown_effects(run).items()
    }
    names = dict.fromkeys(name for column in cells.values() for name in column)
    rows = [(name, *(column.get(name, ABSENT) for column in cells.values())) for name in names]
    return ("effect (95% interval)", *cells), rows


def leave_one_out(cases: Sequence[ComparedEntry]) -> Table:
    rows = []
    for case in cases:
        score = case["leave_one_out"]
        value = _fixed(score["value"]) + " (unreliable)" * bool(score["warnings"])
        paired = _fixed(score.get("difference")), _fixed(score.get("difference_se"))
        rows.append((case["name"], value, *paired, number(score["mcse"], 2)))
    return ("model", "leave-one-out", "difference", "paired s.e.", "Monte Carlo error"), rows


def tables(run: CompareRun) -> dict[str, Table | None]:
    cases = run["cases"]
    odds = [
        (
            case["name"],
            _evidence(case),
            _fixed(case["log_bayes_factor"]["value"], case["log_bayes_factor"]["mcse"] or 0),
            bayes_factor(case["log_bayes_factor"]["value"]),
            number(case["prior_probability"], 3),
            probability(case["probability"], case["probability_mcse"] or 0),
        )
        for case in cases
    ]
    split = [
        (
            case["name"],
            str(case["columns"]),
            _fixed(case["log_fit"]),
            _fixed(case["log_occam_factor"]),
            _maximum(case),
        )
        for case in cases
        if "columns" in case
    ]
    tuned = [
        (
            entry["formula"],
            _unbounded(entry["weight_precision"]),
            _unbounded(entry["noise_precision"]),
            f"{entry['effective_parameters']:.2f} of {entry['columns']}",
            "∞"
            if entry["maximised_log_evidence"] is None
            else _fixed(entry["maximised_log_evidence"]),
        )
        for entry in run["empirical_bayes"]
    ]
    found: dict[str, Table] = {
        "odds": (("model", "log evidence", "log BF", "Bayes factor", "prior", "probability"), odds),
        "inclusion": _inclusion(run),
        "effects": _effects(run),
        "leave_one_out": leave_one_out(cases),
        "split": (("model", "columns", "log fit", "log Occam", "max log lik"), split),
        "empirical_bayes": (
            ("empirical Bayes", "α", "β", "effective parameters", "maximised log evidence"),
            tuned,
        ),
    }
    return {name: table if table[1] else None for name, table in found.items()}


def headline(run: CompareRun) -> str:
    cases = run["cases"]
    best = max(cases, key=lambda case: case["probability"])
    count = run["subsets"]["count"] if "subsets" in run else len(cases)
    if count == 1:
        return f"The log evidence of {best['name']} is {_evidence(best)}; there is no other model."
    text = (
        f"The most probable of {count:,} {'subsets' if 'subsets' in run else 'models'} is "
        f"{best['name']}, at {probability(best['probability'], best['probability_mcse'] or 0)}."
    )
    if not run["reliable"]:
        return f"Not to be trusted, as an evidence is unreliable. {text}"
    stability = _stability(run["scale"]) if run["scale"] else ""
    return " ".join(filter(None, [text, stability, _disagreement(best)]))


def _disagreement(best: ComparedEntry) -> str:
    behind, error = (best["leave_one_out"].get(key) for key in ("difference", "difference_se"))
    if not isinstance(behind, float) or not isinstance(error, float) or behind > -1e-6:
        return ""
    if -behind < 2 * error:
        return (
            "Leave-one-out disagrees, but within its noise: it is "
            f"{-behind:.2g} ± {error:.2g} behind."
        )
    return (
        f"Leave-one-out disagrees: it predicts worse than another, by {-behind:.3g} ± {error:.2g}. "
        "The evidence judges the priors too, so look at their widths."
    )


def _stability(scale: ScaleEntry) -> str:
    (low, high), scales = scale["stable_range"], scale["scales"]
    next_to = [s for s in scales if s < low][-1:] + [s for s in scales if s > high][:1]
    held = " Some priors cannot be rescaled, and stay as stated." * (
        bool(scale["held"]) and "of" not in scale
    )
    priors = f"the prior of {scale['of']} is" if "of" in scale else "the priors are"
    if not next_to:
        return f"It still leads if {priors} {low:g} to {high:g} times as wide.{held}"
    times = " or ".join(f"{s:g}" for s in next_to)
    return f"Another leads if {priors} {times} times as wide.{held}"


def warnings(run: CompareRun) -> list[str]:
    own = [f"{c['name']}: {text}" for c in run["cases"] for text in c["leave_one_out"]["warnings"]]
    return [*run["warnings"], *own]


def remarks(run: CompareRun) -> list[str]:
    return [*run["notes"], *(f"warning: {warning}" for warning in warnings(run))]


def footnotes(run: CompareRun) -> list[str]:
    lines = [
        "Bayes factors are against the greatest evidence in the table.",
        "Each ± is an error of computation.",
    ]
    if run.get("averaged_effects") and len(run["cases"]) > 1:
        lines.append(
            "Effects are numbered by their model's place in the table. In the average, "
            "an effect is zero in a model that lacks it. Beside an interaction, a main effect "
            "can mean something else."
        )
    if any("difference" in case["leave_one_out"] for case in run["cases"]):
        lines.append(
            "A leave-one-out difference of under 4, or of under two paired standard errors, "
            "does not tell two models' predictions apart."
        )
    if "columns" not in run["cases"][0]:
        lines += ["--sensitivity NAME would show how the ranking moves with a prior's width."] * (
            not run["scale"]
        )
    elif not run["scale"] and not (run.get("subsets") or {"scales": None})["scales"]:
        lines.append(
            "There is no curve against the priors' width: they have none, "
            "or it would take sampling or too many subsets."
        )
    methods: dict[str, list[str]] = {}
    for case in run["cases"]:
        methods.setdefault(case["leave_one_out"]["method"], []).append(case["name"])
    for method, names in methods.items():
        which = f", for {'; '.join(names)}" if len(methods) > 1 else ""
        lines += [f"Leave-one-out is by {method}{which}."] * (method != "exact")
    if not run["proper"]:
        lines.append(
            "A prior is improper: each log evidence and Occam factor holds the same arbitrary "
            "constant, and only their differences mean anything."
        )
    if all(
        case.get("log_fit", 0) is None for case in run["cases"]
    ):  # which needs an evidence of y alone
        lines.append(f"The evidence is of {run['evidence_of']}; leave-one-out is of y given X.")
    if run["scale"] and run["scale"]["held"]:
        lines.append(
            f"Not rescaled, but held at the stated prior: {'; '.join(run['scale']['held'])}."
        )
    if run["empirical_bayes"]:
        lines.append(
            "Empirical Bayes tunes its own prior to the data, so it gives no Bayes factor."
        )
    if run["scale"] and not all(run["scale"]["reliable"]) and run["reliable"]:
        lines.append("At some other scales an evidence is unreliable, and so is the ranking there.")
    return lines + [
        f"{e['formula']}: {note}" for e in run["empirical_bayes"] for note in e["notes"]
    ]


def held_out(run: CompareRun) -> list[str]:
    scores = run["predictions"]["held_out"] if run["predictions"] else None
    if not scores or not scores["coverage"]:
        return []
    return [
        f"On {scores['rows']:,} new rows, the average predicts {response} with a root mean squared "
        f"error of {error:.4g}, and its 95% intervals cover {scores['coverage'][response]:.0%}."
        for response, error in scores["root_mean_squared_error"].items()
    ]
