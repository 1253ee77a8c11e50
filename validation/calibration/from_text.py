"""Candidates from what a user types: a table with formulas and models, or their own files."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from validation.calibration.plan import Candidate
from validation.data import Design, ReadOptions, load_design
from validation.errors import InputError
from validation.naming import Names
from validation.runs.loading import load_model, load_object, source_of, users_code
from validation.runs.specs import default_model, parse_model, spell

log = logging.getLogger(__name__)


def file_candidates(references: Sequence[str]) -> tuple[Candidate, ...]:
    """Generative PyMC models. A model's data may come from anywhere, so they are hashed too."""
    from validation.calibration.graphs import fingerprint

    models = [load_model(reference) for reference in references]
    return tuple(
        Candidate(text, model, source={"model": source_of(text), "data": fingerprint(model)})
        for text, model in zip(references, models, strict=True)
    )


def table_candidates(
    data: str,
    formulas: Sequence[str],
    models: Sequence[str],
    priors: Sequence[str],
    reading: ReadOptions,
    *,
    scale: float | None = None,
    twin: str | None = None,
    names: Names | None = None,
) -> tuple[Candidate, ...]:
    """Every formula with every model and prior."""
    parsed, candidates = [parse_model(model) for model in models], []
    if twin and len(formulas) * max(len(models) + len(priors), 1) > 1:
        raise InputError("--twin belongs to one model, so it takes one --formula and one --model")
    for formula in formulas:
        design = load_design(data, formula, reading)
        for note in design.notes:
            log.warning("%s", note)
        chosen = [(spell(model), model) for model in parsed]
        chosen += [(prior, _lab_model(prior, design, scale)) for prior in priors]
        if not chosen:
            chosen = [("NormalInverseGamma", default_model(design))]
            log.warning("no --model given; using %s", spell(chosen[0][1]))
        for text, model in chosen:
            parts = [formula] * (len(formulas) > 1) + [text] * (len(chosen) > 1)
            name = ", ".join(parts) or f"{Path(data).stem}/{type(model).__name__}"
            source = {
                "model": spell(model),
                "formula": formula,
                "data": design.fingerprint,
                "twin": twin and source_of(twin),
                "names": names,
            }
            candidates.append(Candidate(name, model, design, twin and _twin(twin), names, source))
    return tuple(candidates)


def _lab_model(prior: str, design: Design, scale: float | None) -> Any:
    from validation.lab.options import lab_model

    return lab_model(prior, design, scale=scale)


def _twin(reference: str) -> Any:
    """A model, or a function whose errors are reported as its author's."""
    import pymc as pm

    twin = load_object(reference)
    if isinstance(twin, pm.Model) or not callable(twin):
        return twin

    def build(X: Any, y: Any) -> Any:
        with users_code(reference):
            return twin(X, y)

    return build
