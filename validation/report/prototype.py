"""The description of a `prototype` run: a sweep of priors over scales."""

from collections.abc import Iterator, Sequence
from functools import partial

from validation.core.text import spread_label
from validation.report import parts
from validation.report.blocks import (
    Block,
    Headline,
    Marked,
    Note,
    Paragraph,
    Plot,
    Section,
    Tabular,
)
from validation.report.figures import prototype as figures
from validation.report.validate import each_case, outcome
from validation.report.wording import ABSENT, fixed, interval, number, probability, with_error
from validation.runs.schema import CellEntry, PrototypeRun, SweepEntry

_SHOWN_SLOPES = 30
_MATCHED = {
    "sd": "matched in sd",
    "median": "matched in the median of a slope's absolute value",
    "r2": "matched in the median of R²",
    "stated": "at their stated scales",
}
_RECOVERED = {
    "error": "error",
    "95% coverage": "coverage",
    "false discoveries": "false_discoveries",
    "slopes found": "found",
}


def describe(run: PrototypeRun, trace_of: parts.TraceOf) -> Iterator[Block]:
    cases, sweep = run["cases"], run["sweep"]
    yield Headline([outcome(run), *(_findings(sweep) if sweep else ())], run["verdict"])
    for case in cases:
        if "advice" in case:
            yield Paragraph(f"{case['name']} mixes badly. {case['advice']}")
    if sweep:
        names = [prior["name"] for prior in sweep["priors"]]
        grid = {name: [case for case in cases if case.get("prior") == name] for name in names}
        best = [max(row, key=lambda cell: cell["probability"]) for row in grid.values()]
        yield Section("Before the data", _implied(sweep))
        yield Section("Evidence", _evidence(sweep, grid))
        yield Section("Each prior at its best scale", _at_best(best))
        yield Section("Recovering known slopes on this design", [_recovery(cases)])
    elif not any("prior" in case for case in cases):
        yield Paragraph("Nothing is fitted until every prior passes its audit.")
    judged = [case for case in cases if case["verdict"]]
    troubled = [case for case in judged if case["verdict"] != "pass"]
    yield Section("Audits and cross-checks", each_case(judged, troubled, trace_of))


def _findings(sweep: SweepEntry) -> Iterator[str]:
    best, spreads = max(sweep["priors"], key=lambda prior: prior["probability"]), sweep["spreads"]
    if len(sweep["priors"]) > 1:
        how = "Averaged over scale" if len(spreads) > 1 else "By evidence"
        changes = " The best prior changes with the scale." if len({*sweep["leaders"]}) > 1 else ""
        yield f"{how}, {best['name']} leads, with probability {best['probability']:.3f}.{changes}"
    if len(spreads) > 1:
        peak = spreads[best["log_evidence"].index(max(best["log_evidence"]))]
        line = (
            f"The evidence for {best['name']} is highest at {spread_label(sweep['match'], peak)}."
        )
        at_end = peak in (spreads[0], spreads[-1])
        yield f"{line} That is the end of the range, so extend --scale." if at_end else line
    if not sweep["reliable"]:
        yield "Values marked ? are unreliable, and so are the probabilities."


def _implied(sweep: SweepEntry) -> Iterator[Block]:
    def cell(percentiles: list[float]) -> str:
        return f"{percentiles[49]:.2f} ({percentiles[4]:.2f}, {percentiles[94]:.2f})"

    def in_units(percentiles: list[float]) -> str:
        middle, low, high = (percentiles[i] for i in (49, 4, 94))
        if high - low < abs(middle):
            return interval(middle, low, high)
        return f"{number(middle, 3)} ({number(low, 3)}, {number(high, 3)})"

    if not (implied := {p["name"]: p["implied"] for p in sweep["priors"] if p["implied"]}):
        return
    response = sweep["response"]
    rows = [
        (name, cell(of["r2"]), cell(of["effective_slopes"]))
        + ((in_units(of["mean"]),) if response else ())
        for name, of in implied.items()
    ]
    headings = "median (90% interval)", "R²", "effective slopes"
    middle = spread_label(sweep["match"], sweep["spreads"][len(sweep["spreads"]) // 2])
    if response:
        note = (
            f"Scale: {middle}. The last column is for a random row, with all else as it fits "
            "with no slopes or groups. R² is on the linear predictor's scale."
        )
        yield Tabular((*headings, response), rows, note=note)
        yield Plot(
            "What each prior implies for a row",
            "A prior that is too wide puts its weight at the extremes, where few real rows lie.",
            partial(figures.means, implied, response),
            wide=False,
        )
    else:
        yield Tabular(headings, rows)
    yield Plot(
        "What each prior implies on this design",
        f"Scale: {middle}. A slope's shrinkage is 1 / (1 + (slope / its standard error)²): near 1 "
        "it is lost in the noise, and near 0 the data fix it. The effective slopes are the sum of "
        "1 less that.",
        partial(figures.implied, implied),
    )


def _evidence(sweep: SweepEntry, grid: dict[str, list[CellEntry]]) -> Iterator[Block]:
    priors, spreads = sweep["priors"], [spread_label(sweep["match"], s) for s in sweep["spreads"]]
    about = f"For {sweep['formula']}, with the priors {_MATCHED[sweep['match']]}."
    shared = f" They share {sweep['shared']}." if sweep["shared"] else ""
    yield Paragraph(about + shared, detail=True)
    rows = [
        (
            prior["name"],
            *(
                fixed(value) + ("" if reliable else "?")
                for value, reliable in zip(prior["log_evidence"], prior["reliable"], strict=True)
            ),
            with_error(prior["averaged"]["value"], max(prior["averaged"]["mcse"], 1e-4)),
            probability(prior["probability"], prior["probability_mcse"]),
        )
        for prior in priors
    ]
    leaders: list[str | Marked] = [
        "best",
        *(Marked(name, "strong") for name in sweep["leaders"]),
        "",
        "",
    ]
    yield Tabular(
        ("log evidence", *spreads, "averaged", "probability"),
        [*rows, leaders] if len(priors) > 1 else rows,
        note="The average gives each listed scale the same prior probability, and the "
        "probabilities give each prior the same.",
    )
    tabled = all("shrinkage" in cell for row in grid.values() for cell in row)
    if len(spreads) > 1 or not tabled:  # tables show one scale better
        yield from _curves(sweep, grid)
    if all(prior["shape"] for prior in priors):
        caption = "A sharper peak comes with longer tails."
        yield Plot("The priors, at equal spread", caption, partial(figures.shapes, sweep), False)
    for cell in (cell for row in grid.values() for cell in row if "leave_one_out" in cell):
        yield from (Note(f"{cell['name']}: {text}.") for text in cell["leave_one_out"]["warnings"])


def _curves(sweep: SweepEntry, grid: dict[str, list[CellEntry]]) -> Iterator[Block]:
    yield Plot(
        "Evidence over prior and scale",
        "Bars are ±2 standard errors, often too small to see. Where the lines cross, the ranking "
        "depends on the scale.",
        partial(figures.evidence, sweep),
    )
    yield Plot(
        "How each slope shrinks",
        f"Posterior means, for at most the {figures.SLOPES} largest."
        + (" The dashed line is least squares." if sweep["least_squares"] else ""),
        partial(figures.shrinkage, sweep, grid),
    )
    yield Plot(
        "Prediction",
        "Leave-one-out from the NUTS draws, ±2 Monte Carlo errors. Unlike the evidence, it hardly "
        "penalises a prior for being wide.",
        partial(figures.leave_one_out, sweep, grid),
        wide=False,
    )


def _at_best(cells: list[CellEntry]) -> Iterator[Block]:
    yield parts.leave_one_out(
        cells,
        "A difference of under two paired standard errors does not tell two priors' predictions "
        "apart.",
    )
    described = [cell for cell in cells if "shrinkage" in cell]
    if described:
        yield Section("Shrinkage, by slope", [_shrinkage(described)], detail=True)
    scales = [(c["prior"], k, interval(*v)) for c in described for k, v in c["scales"].items()]
    headings = ("prior", "quantity", "posterior median (95% interval)")
    yield Section("Scales", [Tabular(headings, scales, words=["quantity"])], detail=True)
    yield Section("Coefficients", [_coefficients(cells)], detail=True)


def _shrinkage(cells: list[CellEntry]) -> Tabular:
    """Of the least shrunk, if there are too many to show."""

    def text(cell: CellEntry, slope: str) -> str:
        chance = f" (in {cell['nonzero'][slope]:.0%})" if cell["nonzero"] else ""
        return f"{cell['shrinkage'][slope]:.2f}{chance}"

    slopes = list(cells[0]["shrinkage"])
    kept = sorted(slopes, key=lambda s: min(c["shrinkage"][s] for c in cells))[:_SHOWN_SLOPES]
    return Tabular(
        ("slope", *(cell["prior"] for cell in cells)),
        [(slope, *(text(cell, slope) for cell in cells)) for slope in slopes if slope in kept],
        note='Its posterior mean: 1 is lost in the noise, 0 is fixed by the data. "In" is the '
        "chance that a slope is not exactly zero.",
    )


def _coefficients(cells: list[CellEntry]) -> Tabular:
    columns, modes = {}, []
    for cell in cells:
        columns[f"{cell['name']}: mean"] = cell["coefficients"] or {}
        if mode := cell.get("mode"):
            columns[f"{cell['name']}: mode"] = mode["coefficients"]
            modes.append(f"The mode of {cell['name']} is {mode['label']}.")
    names = cells[0]["coefficients"] or ()
    rows = [(name, *(number(each.get(name), 4) for each in columns.values())) for name in names]
    return Tabular(("coefficient", *columns), rows, note=" ".join(modes))


def _recovery(cases: Sequence[CellEntry]) -> Tabular:
    studies = [(case["name"], row) for case in cases for row in case.get("recovery", ())]
    records = (
        {
            "truth and prior": f"{row['truth']}: {name.removeprefix('recovery under ')}",
            **{
                heading: with_error(row[key]["value"], max(row[key]["mcse"], 1e-3))
                for heading, key in _RECOVERED.items()
            },
            "diverged": f"{row['diverged']} of {row['repeats']}" if row["diverged"] else ABSENT,
        }
        for name, row in sorted(studies, key=lambda study: study[1]["truth"] == "dense")
    )
    return Tabular.of(
        records,
        note="A sparse truth has a fifth of the slopes, of equal size; a dense one has them all, "
        "from a normal. Each explains half of the variance, on the linear predictor's scale. The "
        "error is the root mean square of standardised slopes. "
        "A discovery is a 95% interval that excludes zero, and is false if "
        "the truth is zero or of the other sign. Each ± is a standard error over the repeats.",
    )
