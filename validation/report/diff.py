"""The description of a `diff` run."""

from collections.abc import Iterator

from validation.report import parts
from validation.report.blocks import Block, Note, Paragraph, Section, Tabular
from validation.report.wording import number
from validation.runs.schema import DifferenceEntry, Document


def describe(run: Document[DifferenceEntry], _: parts.TraceOf) -> Iterator[Block]:
    (case,) = run["cases"]
    headline, checks = parts.judgement(case)
    yield from (headline, Paragraph(case["name"], detail=True), checks)
    terms = (
        {
            "term": row["term"],
            "differs": "by a constant" if row["constant"] else "in shape",
            "lowest gap": number(row["lowest"], 4),
            "highest": number(row["highest"], 4),
            "place": row["place"] or "",
        }
        for row in case["terms"]
    )
    gaps = (
        "A gap is the first model's log density less the second's, with the Jacobian between "
        "their parameters allowed for."
    )
    yield Section("Where they part", [Tabular.of(terms, words=("differs", "place"), note=gaps)])
    yield Note(
        "Agreement says that these are one model, not that it is the one you meant. The points "
        "fill both posteriors and reach well past them; a difference in a sliver between them, "
        "or in a mode that no climb reached, is missed."
    )
