"""A case from what a user types: a table, a formula, a model, and perhaps their own files."""

import glob
import logging
from pathlib import Path

import numpy as np

from validation.data import ReadOptions, load_design
from validation.naming import Names
from validation.runs.cases import digest
from validation.runs.crosscheck import Crosscheck
from validation.runs.loading import load_model, source_of
from validation.runs.settings import Settings
from validation.runs.specs import default_model, parse_model

log = logging.getLogger(__name__)


def table_case(
    data: str,
    formula: str,
    model: str | None,
    settings: Settings,
    reading: ReadOptions,
    twin: str | None = None,
    trace: list[Path] | None = None,
    names: Names | None = None,
) -> Crosscheck:
    parsed = None if model is None else parse_model(model)
    design = load_design(data, formula, reading)
    settings.most_draws(design.X.shape[1] * len(design.responses))
    for note in design.notes:
        log.warning("%s", note)
    exact, sources, own_model, own_draws = parsed or default_model(design), {}, None, None
    if twin:
        own_model = load_model(twin, np.array(design.X), np.array(design.y))
        sources["twin"] = source_of(twin)
    if trace:
        from validation.traces import read_trace

        paths = [path for given in trace for path in _expanded(given)]
        own_draws = read_trace(paths)
        sources["trace"] = ", ".join(f"{path.name} {digest(path.read_bytes())}" for path in paths)
    name = f"{Path(data).stem}/{type(exact).__name__}"
    notes = {"notes": design.notes}
    return Crosscheck(name, exact, design, settings, own_model, own_draws, names, notes, sources)


def _expanded(path: Path) -> list[Path]:
    matches = [] if path.exists() else sorted(glob.glob(str(path)))
    return [*map(Path, matches)] or [path]
