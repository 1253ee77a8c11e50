"""The description of a `gallery` run."""

from collections.abc import Iterator
from functools import partial

from validation.report.blocks import Block, Headline, Items, Marked, Plot, Section
from validation.report.figures.gallery import DRAWINGS
from validation.report.parts import TraceOf
from validation.runs.schema import GalleryRun


def describe(run: GalleryRun, _: TraceOf) -> Iterator[Block]:
    about = "The textbook figures of Bayesian regression, computed by the library from seeded data."
    yield Headline([about], title="Gallery", detail=True)
    yield Items([Marked(figure["title"], anchor=figure["name"]) for figure in run["figures"]])
    for place, figure in enumerate(run["figures"], start=1):
        draw = partial(DRAWINGS[figure["name"]], figure["data"])
        plot = Plot(f"Figure {place}", figure["caption"], draw)
        yield Section(figure["title"], [plot], anchor=figure["name"])
