"""Blocks as HTML: a whole page that needs no other file, or a fragment for a notebook."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

from validation.core.text import printable
from validation.report.blocks import Block, Numeric, Plot, flattened, shown
from validation.report.figures import picture
from validation.runs.schema import Document
from validation.runs.workers import Workers

if TYPE_CHECKING:
    from jinja2 import Environment

_FEW_PLOTS = 12  # which are drawn sooner than other processes could start


def as_page(blocks: Iterable[Block], run: Document[Any], jobs: int | None) -> str:
    kept = shown(blocks, details=True)
    plots = [block for block in flattened(kept) if isinstance(block, Plot) and not block.graphic]
    with Workers(jobs if len(plots) > _FEW_PLOTS else 1) as workers:
        pictures = iter(workers.results(picture, plots))
    return _templates().get_template("page.html").render(blocks=kept, pictures=pictures, run=run)


def as_fragment(blocks: Iterable[Block]) -> str:
    return _templates().get_template("fragment.html").render(blocks=shown(blocks, details=False))


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("validation.report"),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) in (str, Numeric) else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment
