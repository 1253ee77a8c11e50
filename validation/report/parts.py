"""What several commands' descriptions share."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from validation.core.text import LONGEST_SPELLING, shortened
from validation.report.blocks import Block, Code, Graphic, Headline, Marked, Note, Section, Tabular
from validation.report.wording import fixed, number, sentence
from validation.runs.schema import CheckEntry, Entry, EstimateEntry, HeldOut, PremiseEntry

TraceOf = Callable[[Entry], Any]
"""Loads a case's stored draws, as an `xarray.DataTree`."""

_STANDINGS = {"holds": "pass", "doubted": "inconclusive"}


def judgement(case: Entry) -> list[Block]:
    """A case's verdict, and the checks behind it."""
    return [Headline([case["reason"]], case["verdict"], case["cause"]), checks(case["checks"])]


def badge(verdict: str | None) -> Marked:
    return Marked(str(verdict), str(verdict))


def checks(entries: Sequence[CheckEntry], note: str = "") -> Tabular:
    def record(check: CheckEntry) -> dict[str, Any]:
        cells = {"check": check["name"], "verdict": badge(check["verdict"])}
        dots = {"name": check["name"], "scores": check["z_scores"], "limit": check["limit"]}
        strip = {"z-scores": Graphic("z_scores", dots) if check["z_scores"] else ""}
        return cells | {"detail": check["detail"]} | (strip if scored else {})

    scored = any(check["z_scores"] for check in entries)
    words = ("verdict", "detail", "z-scores")
    return Tabular.of(map(record, entries), words=words, details=["z-scores"], note=note)


def premises(entries: Sequence[PremiseEntry]) -> Tabular:
    """A doubt stands first, before the test that raised it."""
    rows = [
        (
            each["claim"],
            Marked(each["standing"], _STANDINGS.get(each["standing"], "skipped")),
            " ".join(map(sentence, filter(None, [*each["doubts"], each["how"]]))),
        )
        for each in entries
    ]
    headings = ("premise", "standing", "how it was tested")
    untested = any(each["standing"] not in _STANDINGS for each in entries)
    note = "A premise that is the caller's was not tested: it is yours to vouch for."
    return Tabular(headings, rows, words=headings, note=note if untested else "")


def tally(entries: Sequence[PremiseEntry]) -> str:
    """Such as "6 upheld, 1 doubted"."""
    counts = Counter(each["standing"] for each in entries)
    words = {"holds": "upheld", "doubted": "doubted", "caller's": "left to you"}
    return ", ".join(f"{counts[key]} {word}" for key, word in words.items() if counts[key])


def folded_premises(title: str, estimate: EstimateEntry | None) -> Iterator[Block]:
    """Folded away, unless there is a doubt."""
    if estimate:
        table = premises(estimate["premises"])
        title += f" ({tally(estimate['premises'])})"
        yield Section(title, [table], opened=not estimate["reliable"], detail=True)


def leave_one_out(cases: Sequence[Any], note: str) -> Tabular:
    records = (
        {
            "model": case["name"],
            "leave-one-out": fixed(score["value"]) + (" (unreliable)" if score["warnings"] else ""),
            "difference": fixed(score.get("difference")),
            "paired s.e.": fixed(score.get("difference_se")),
            "Monte Carlo error": number(score["mcse"], 2),
        }
        for case in cases
        if (score := case.get("leave_one_out"))
    )
    return Tabular.of(records, note=note)


def censoring(scores: HeldOut) -> Iterator[str]:
    if count := scores["censored"]:
        yield (
            f"In {count:,} of those {scores['rows']:,} rows the time is censored, and is scored by "
            "the chance of outlasting it. So there are no errors or coverage."
        )


def spelling(inputs: Mapping[str, Any]) -> Code:
    """Whichever of a formula, a model and a twin the inputs hold."""
    lines = [inputs.get("formula"), inputs.get("model")]
    lines += [f"twin {inputs['twin']}"] if inputs.get("twin") else []
    return Code([shortened(line, LONGEST_SPELLING) for line in lines if line], detail=True)


def notes(texts: Sequence[str], *, detail: bool = True) -> list[Block]:
    return [Note(sentence(text), detail=detail) for text in texts]


def stored_draws(case: Entry) -> Iterator[Block]:
    if case.get("trace"):
        yield Note(f"The draws are in {case['trace']}, which ArviZ opens.")
