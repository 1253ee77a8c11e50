"""The description of tests of hypotheses, which any run may hold beside its own results."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from validation.report import paper
from validation.report.blocks import Block, Headline, Note, Plot, Remark, Section, Tabular
from validation.report.figures.hypotheses import regions
from validation.report.wording import (
    ABSENT,
    bayes_factor,
    number,
    probability,
    sentence,
    with_error,
)
from validation.runs.hypotheses import HypothesesEntry, HypothesisEntry, PairsEntry, Stated
from validation.runs.schema import Document

_UNRESTRICTED = "no restriction"


def describe(run: Document[Any], _: object) -> Iterator[Block]:
    """Of a run that holds nothing else."""
    yield Headline([], title="Hypotheses")


def added(blocks: Iterable[Block], run: Any) -> Iterable[Block]:
    """The run's own blocks, with its hypotheses in the headline and straight after it."""
    tests, pairs = run.get("hypotheses"), run.get("pairs", ())
    if not (entries := [*filter(None, [tests]), *pairs]):
        return blocks
    found = [*(_findings(tests) if tests else ()), *map(_strongest, pairs)]
    if not (reliable := all(entry["reliable"] for entry in entries)):
        found.insert(0, "The hypotheses' results are not to be trusted: see the warnings.")
    warnings = dict.fromkeys(text for entry in entries for text in entry["warnings"])
    ours: list[Block] = [Remark(sentence(text), warning=True) for text in warnings]
    ours += [Section("Hypotheses", _tested(tests))] if tests else []
    ours += [Section(f"Pairs of {entry['factor']}", _pairs(entry)) for entry in pairs]
    sentences = [_model(entries[0]), *(_on_tests(tests) if tests else ()), *map(_on_pairs, pairs)]
    routes = [row["method"] for entry in entries for row in entry["tested"] if row["method"]]
    sentences.append(f"The Bayes factors were computed {paper.methods(routes)}.")
    ours.append(paper.section(run, sentences, reliable, any("restricted" in r for r in routes)))
    head, *rest = blocks
    assert isinstance(head, Headline)
    verdict = head.verdict or (None if reliable else "inconclusive")
    return [replace(head, lines=[*found, *head.lines], verdict=verdict), *ours, *rest]


def _rivals(tests: HypothesesEntry) -> tuple[list[HypothesisEntry], str]:
    against = tests["against"] or _UNRESTRICTED
    return [row for row in tests["tested"] if row["name"] != against] or [*tests["tested"]], against


def _findings(tests: HypothesesEntry) -> Iterator[str]:
    rows, against = _rivals(tests)
    if len(rows) == 1:
        value = rows[0]["log_bayes_factor"]["value"]
        other = f", or {bayes_factor(-value)} the other way" if value < 0 else ""
        found = f"{bayes_factor(value)}{other}"
        yield f"The Bayes factor for {rows[0]['name']} over {against} is {found}."
    else:
        best = max(tests["tested"], key=lambda row: row["probability"])
        chance = probability(best["probability"], best["probability_mcse"])
        count = len(tests["tested"])
        yield f"The most probable of {count} hypotheses is {best['name']}, at {chance}."


def _log_odds(row: Any) -> str:
    text = with_error(row["log_bayes_factor"]["value"], row["log_bayes_factor"]["mcse"])
    return text if row["reliable"] else text + " (unreliable)"


def _tested(tests: HypothesesEntry) -> Iterator[Block]:
    rows = tests["tested"]
    yield Tabular.of(
        (
            {
                "hypothesis": row["name"],
                "Bayes factor": bayes_factor(row["log_bayes_factor"]["value"]),
                "log BF": _log_odds(row),
                "of": "density" if row["is_density"] else "mass",
                "prior": bayes_factor(row["log_prior"]),
                "posterior": bayes_factor(row["log_posterior"]),
                "probability": probability(row["probability"], row["probability_mcse"]),
            }
            for row in rows
        ),
        words=["of"],
    )
    weights = [number(row["prior_probability"], 3) for row in rows]
    before = "equally likely" if len({*weights}) == 1 else f"as likely as {', '.join(weights)}"
    yield Note(
        f"Bayes factors are over {_rivals(tests)[1]}. Posterior over prior is the Bayes factor "
        f"over {_UNRESTRICTED}. The probabilities take these {len(rows)} as {before} beforehand.",
        detail=False,
    )
    if parents := list(dict.fromkeys(name for row in rows for name in row["parents"])):
        yield Note(
            f"The prior density depends on {', '.join(parents)}, whose own prior an equality "
            "leaves as it is. The density shown is its mean under the hypothesis.",
            detail=False,
        )
    if tests["curves"]:
        caption = (
            "Each quantity before and after the data, with no restriction. The curves are smoothed "
            "draws, and no number rests on them. An improper prior has no curve, and an improper "
            "noise is held at its estimate."
        )
        yield Plot("Prior and posterior", caption, partial(regions, tests["curves"]))


def _strongest(pairs: PairsEntry) -> str:
    odds = [
        row["log_bayes_factor"]["value"] + math.log(pairs["prior_odds"]) for row in pairs["tested"]
    ]
    return (
        f"Of {len(odds)} {'pairs' if odds[1:] else 'pair'} of {pairs['factor']}, "
        f"{sum(value > math.log(3) for value in odds)} differ at posterior odds above 3."
    )


def _pairs(pairs: PairsEntry) -> Iterator[Block]:
    rows, shift = pairs["tested"], math.log(pairs["prior_odds"])
    alone = any(row["t_test"] is not None for row in rows)

    def by_t_test(value: float | None) -> dict[str, str]:
        figures = (ABSENT if value is None else bayes_factor(value + more) for more in (0, shift))
        return dict(zip(("t-test BF", "t-test odds"), figures, strict=True)) if alone else {}

    yield Tabular.of(
        {
            "pair": " vs ".join(row["levels"]),
            "prior odds": number(pairs["prior_odds"], 3),
            "Bayes factor": bayes_factor(row["log_bayes_factor"]["value"]),
            "log BF": _log_odds(row),
            "posterior odds": bayes_factor(row["log_bayes_factor"]["value"] + shift),
            **by_t_test(row["t_test"]),
        }
        for row in rows
    )
    yield Note(
        "Each is for a difference, over the same model with the two levels equal. The prior odds "
        "make it an even bet that all the levels are equal."
        + (
            " The t-test uses the two levels' rows alone, as JASP's post hoc test does."
            if alone
            else ""
        ),
        detail=False,
    )


def _model(entry: Stated) -> str:
    if entry["formula"]:
        return f"We fitted {entry['formula']} with the model and priors {entry['priors']}."
    return f"The model's priors were {entry['priors'] or 'those in its code'}."


def _on_tests(tests: HypothesesEntry) -> Iterator[str]:
    rows, against = _rivals(tests)[0], tests["against"] or "the unrestricted model"
    yield "Each hypothesis had that prior, restricted to where the hypothesis holds."
    for row in rows:
        found = paper.odds(row["log_bayes_factor"])
        yield f"The Bayes factor for {row['name']} over {against} was {found}."
        if widths := row["by_width"]:
            values = [row["log_bayes_factor"]["value"], *widths["values"]]
            yield paper.over_widths(values, widths["scales"], "the priors")


def _on_pairs(pairs: PairsEntry) -> str:
    each = (
        f"{paper.odds(row['log_bayes_factor'])} for {' vs '.join(row['levels'])}"
        for row in pairs["tested"]
    )
    return (
        f"The Bayes factor for a difference between two levels of {pairs['factor']} was "
        f"{'; '.join(each)}. The prior odds of each difference were {pairs['prior_odds']:.3g}, "
        "which allows for the number of pairs (Westfall, Johnson and Utts 1997)."
    )
