"""`validate`: its case from a table, a formula, a model, and perhaps their own files."""

import logging
import shlex
from pathlib import Path

from validation.backends.reader import read_trace, trace_files
from validation.checks.validate.crosscheck import Crosscheck
from validation.core.user_code import digest, source_of
from validation.data import ReadOptions, load_design
from validation.fit.exact import matched
from validation.fit.naming import Names
from validation.fit.settings import Settings
from validation.fit.specs import chosen_model, default_model, reading_for
from validation.runs.cases import Case, Runner
from validation.runs.folder import Finished
from validation.runs.schema import Entry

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
    family: str | None = None,
) -> Crosscheck:
    parsed = chosen_model(model, family)
    design = load_design(data, formula, reading_for([parsed], reading))
    exact, design = matched(parsed or default_model(design), design)
    settings.most_draws(design.weights)
    for note in design.notes:
        log.warning("%s", note)
    sources, own_model, own_draws = {}, None, None
    if twin:
        from validation.backends.pymc.loading import load_builder
        from validation.fit.pairs import own_twin

        own_model = own_twin(load_builder(twin), design, twin)
        sources["twin"] = source_of(twin)
    if trace:
        paths = trace_files(trace)
        own_draws = read_trace(paths)
        sources["trace"] = ", ".join(f"{path.name} {digest(path.read_bytes())}" for path in paths)
    name = f"{Path(data).stem}/{type(exact).__name__}"
    notes = Entry(notes=design.notes)
    return Crosscheck(name, exact, design, settings, own_model, own_draws, names, notes, sources)


def run_validation(cases: list[Case], command: str, runner: Runner) -> Finished:
    """Each of several cases gets the `command` that repeats it alone."""
    entries = runner.run(cases)
    for entry in entries if len(entries) > 1 else []:
        entry["command_line"] = f"{command} --only {shlex.quote(entry['name'])}"
    return Finished(entries)
