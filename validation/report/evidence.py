"""The description of an `evidence` run."""

from collections.abc import Iterator

from validation.core.text import listing
from validation.report import parts
from validation.report.blocks import Block, Headline, Remark, Section, Tabular
from validation.report.figures import draws
from validation.report.wording import estimated_evidence, fixed, number, sentence, with_error
from validation.runs.schema import BridgeEntry, Document, EstimateEntry, EvidenceEntry


def describe(run: Document[EvidenceEntry], trace_of: parts.TraceOf) -> Iterator[Block]:
    (case,) = run["cases"]
    estimate = case["log_evidence"]["estimate"]
    assert estimate is not None
    found = f"The log evidence of {case['name']} is {estimated_evidence(estimate)}."
    if estimate["premises"]:
        found += f" Its premises: {parts.tally(estimate['premises'])}."
    doubt = (
        [] if estimate["reliable"] else [f"Do not use this estimate: {estimate['warnings'][0]}."]
    )
    yield Headline([*doubt, found], run["verdict"], title="Log evidence")
    # The terminal has had these as they arose.
    yield from (Remark(sentence(text), True, detail=True) for text in estimate["warnings"])
    facts = Tabular(
        ("quantity", "value", "meaning"),
        list(_facts(estimate, case["bridge"])),
        words=["meaning"],
        note="The evidence depends on the width of every prior, however little the posterior does.",
    )
    yield Section("The estimate", [facts])
    yield Section("What it rests on", [parts.premises(estimate["premises"])])
    yield Section("The slowest parameters", _slowest(case, trace_of), detail=True)


def _facts(estimate: EstimateEntry, bridge: BridgeEntry) -> Iterator[tuple[str, str, str]]:
    low, high = (with_error(end, estimate["mcse"]).partition(" ")[0] for end in bridge["interval"])
    meaning = "Natural log of p(y), with its Monte Carlo standard error."
    yield "log evidence", estimated_evidence(estimate), meaning
    yield "95% interval", f"{low} to {high}", "It allows for Monte Carlo error alone."
    meaning = "Of the proposal with the draws: 1 is identical, 0 disjoint."
    yield "overlap", fixed(bridge["overlap"]), meaning
    yield "method", bridge["method"], "The proposal that was bridged to."
    yield "dimensions", f"{bridge['dimension']:,}", "Free parameters, unconstrained."
    yield "draws", f"{bridge['draws']:,}", "From the posterior."
    yield "evaluations", f"{bridge['evaluations']:,}", "Of the density or its gradient."
    if gone := bridge["integrated_out"]:
        meaning = f"Dimensions of {listing(gone['variables'])}: {gone['how']}."
        yield "integrated out", f"{len(gone['columns']):,}", meaning
    if bridge["modes"]:
        shares = ", ".join(f"{mass:.3g}" for mass in bridge["modes"])
        yield "mass of each mode", shares, "By the density, not by the draws."
    for each in bridge["corrections"]:
        meaning = "Included above, with its error."
        yield f"correction for {each['variable']}", f"{each['value']:+.6g}", meaning
    for each in bridge["draws_for"]:
        meaning = "With --max-evaluations raised in the same proportion."
        yield f"draws for ± {each['mcse']:g}", f"{each['draws']:,}", meaning


def _slowest(case: EvidenceEntry, trace_of: parts.TraceOf) -> Iterator[Block]:
    yield Tabular.of(
        {
            "parameter": row["label"],
            "mean": number(row["mean"]),
            "sd": number(row["sd"], 4),
            "effective draws": fixed(row["ess"], 0),
            "split R-hat": fixed(row["r_hat"]),
        }
        for row in case["slowest"]
    )
    trace = trace_of(case)
    traced = {
        row["label"]: trace["posterior"][row["variable"]].values[:, :, *row["index"]]
        for row in case["slowest"][: draws.TRACED]
    }
    yield from draws.chains(traced, trace) if traced else ()
    yield from parts.stored_draws(case)
