"""How results are shown. It words the records of results.json, and computes no statistic.

The module named for a command has one `describe`, which turns a run into `blocks`. `text` renders
them for the terminal and a repr, and `html` as a page or for a notebook.
"""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from validation.core.errors import InputError
from validation.core.shown import Shown
from validation.report import (
    calibrate,
    compare,
    diagnose,
    diff,
    evidence,
    fit,
    gallery,
    html,
    hypotheses,
    prototype,
    text,
    validate,
)
from validation.report.blocks import Block
from validation.report.parts import TraceOf
from validation.runs.folder import Finished, RunFolder
from validation.runs.schema import Document, Entry

log = logging.getLogger(__name__)

_DESCRIBERS = {
    module.__name__.rpartition(".")[2]: module.describe
    for module in (calibrate, compare, diagnose, diff, evidence, fit, gallery, prototype, validate)
} | {"hypothesis": hypotheses.describe}


class Described(Shown):
    """A result whose one description serves as its repr, and as all that `Shown` offers."""

    def _describe(self) -> Iterable[Block]:
        raise NotImplementedError

    def _describe_in_full(self) -> Iterable[Block]:
        """With the plots of its page."""
        return self._describe()

    def __repr__(self) -> str:
        return text.as_text(self._describe())


def _unstored(case: Entry) -> NoReturn:
    raise LookupError(f"the draws of {case['name']!r} are in no run folder")


def describe(run: Document[Any], trace_of: TraceOf = _unstored, **options: Any) -> Iterable[Block]:
    """A run of any command, as blocks. Only a page's details call on `trace_of`."""
    if run["command"] not in _DESCRIBERS:
        raise InputError(f"this release has no report for a run of {run['command']!r}")
    return hypotheses.added(_DESCRIBERS[run["command"]](run, trace_of, **options), run)


def render(folder: RunFolder, jobs: int | None = 1) -> Path:
    """Write index.html, and return its path."""
    log.info("writing the report")
    run = folder.document
    try:
        return folder.write_report(html.as_page(describe(run, folder.trace), run, jobs))
    except KeyError as error:
        raise InputError(f"the run in {str(folder.path)!r} is damaged: it lacks {error}") from error


def publish(
    finished: Finished,
    command: str,
    out: str | os.PathLike[str] | None,
    *,
    seed: int,
    overwrite: bool = False,
) -> Path:
    """Store a run in the folder `out`, by default under reports/, and return its page."""
    path = None if out is None else Path(out)
    with RunFolder.create(path, command, seed=seed, overwrite=overwrite) as folder:
        folder.finish(finished)
    return render(folder)
