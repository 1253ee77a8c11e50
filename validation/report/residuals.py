"""How a check of the residuals is worded, in whichever command made it."""

from collections.abc import Iterator, Sequence

from validation.report import parts
from validation.report.blocks import Block, Items, Section
from validation.report.figures import residuals as figures
from validation.report.wording import counted, sentence
from validation.runs.schema import FindingEntry, ResidualsEntry, Series

_QUOTED = 2  # findings in a headline


def summary(found: ResidualsEntry) -> str:
    """A clause that says what was found."""
    if found["standing"] == "unchecked":
        return f"skipped: {'; '.join(found['notes'][:_QUOTED])}"
    if decisive := [f["text"] for f in found["findings"] if f["decisive"]]:
        return "; ".join(decisive[:_QUOTED])
    tests = f"{counted(found['tests'], 'test')} on {counted(found['rows'], 'row')}"
    if found["findings"]:
        return f"no misfit is both sure and large, in {tests}"
    return f"no misfit in {tests}"


def _with_advice(finding: FindingEntry) -> str:
    return f"{finding['text']}; {finding['advice']}"


def misfit(found: ResidualsEntry | None) -> str:
    """The chief misfit and what to try, as a clause; empty if there is none."""
    return _with_advice(found["findings"][0]) if found and found["standing"] == "misfit" else ""


def headline(found: ResidualsEntry | None, subject: str = "The model") -> Iterator[str]:
    """Sentences to stand beside an evidence. A run from before these checks has none."""
    if not found:
        return
    if chief := misfit(found):
        yield f"{subject} does not suit its data: {chief}."
        yield from others(found)
    elif found["findings"]:
        lesser = _with_advice(found["findings"][0])
        yield f"No misfit is both sure and large, but {lesser}."
    else:
        yield f"Residuals: {summary(found)}."


def others(found: ResidualsEntry | None) -> Iterator[str]:
    """The decisive findings after the first."""
    rest = found["findings"][1:_QUOTED] if found else ()
    yield from (f"Also, {_with_advice(finding)}." for finding in rest if finding["decisive"])


def section(
    found: ResidualsEntry | None,
    title: str = "Residuals",
    *,
    left_out: Sequence[Series] | None = None,
) -> Section:
    """For a page. With `left_out` it is a diagnosis, whose advice has listed the findings."""

    def blocks() -> Iterator[Block]:
        if not found:
            return
        if left_out is None and len(found["findings"]) > 1:
            yield Items([sentence(_with_advice(finding)) for finding in found["findings"]])
        for picture in found["pictures"]:
            own = [each for each in left_out or () if each["name"] == picture["name"]]
            yield from figures.plots({**picture, "left_out": own[0]} if own else picture)
        yield from parts.notes(found["notes"])

    return Section(title, blocks(), detail=True)
