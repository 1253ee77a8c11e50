"""`calibrate`: a table with formulas and models, or a user's own PyMC models."""

import logging
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from validation.backends.frameworks import load_any_model
from validation.backends.numpyro.model import NumPyroModel
from validation.calibration.plan import Entrant, Plan
from validation.core.errors import InputError
from validation.core.user_code import digest, load_object, source_of
from validation.data import Design, ReadOptions, load_design
from validation.fit.exact import matched
from validation.fit.naming import Names
from validation.fit.specs import briefly, default_model, parse_model, spell
from validation.runs.cases import Runner
from validation.runs.folder import Finished

log = logging.getLogger(__name__)


def file_entrants(references: Sequence[str], simulator: str | None = None) -> tuple[Entrant, ...]:
    """Generative models. A model's data may come from anywhere, so they are hashed too."""
    if simulator and len(references) > 1:
        raise InputError("--simulator belongs to one model")
    entrants = []
    for text in references:
        entrant = Entrant(
            text, load_any_model(text), simulator=load_object(simulator) if simulator else None
        )
        source = {"model": source_of(text), "data": _fingerprint(entrant.model)}
        source |= {"simulator": source_of(simulator)} if simulator else {}
        entrants.append(replace(entrant, source=source))
    return tuple(entrants)


def _fingerprint(model: Any) -> str:
    if isinstance(model, NumPyroModel):
        return digest(pickle.dumps((model.args, model.kwargs)))
    from validation.backends.pymc.data import fingerprint

    return fingerprint(model)


def table_entrants(
    data: str,
    formulas: Sequence[str],
    models: Sequence[str],
    priors: Mapping[str, Callable[[Design], Any]],
    reading: ReadOptions,
    *,
    twin: str | None = None,
    names: Names | None = None,
) -> tuple[Entrant, ...]:
    """Every formula with every model, and with the model that each prior gives on its design."""
    parsed, entrants, builder = [parse_model(model) for model in models], [], None
    notes: list[str] = []
    if twin and len(formulas) * max(len(models) + len(priors), 1) > 1:
        raise InputError("--twin belongs to one model, so it takes one --formula and one --model")
    if twin:
        from validation.backends.pymc.loading import load_builder

        builder = load_builder(twin)
    for formula in formulas:
        design = load_design(data, formula, reading)
        chosen = [(spell(model), model) for model in parsed]
        chosen += [(text, model_on(design)) for text, model_on in priors.items()]
        if not chosen:
            chosen = [(type(default := default_model(design)).__name__, default)]
            log.warning("no --model given; using %s", briefly(chosen[0][1]))
        for text, given in chosen:
            model, coded = matched(given, design)
            notes += coded.notes
            parts = [formula] * (len(formulas) > 1) + [text] * (len(chosen) > 1)
            name = ", ".join(parts) or f"{Path(data).stem}/{type(model).__name__}"
            source = {
                "model": spell(model),
                "formula": formula,
                "data": design.fingerprint,
                "twin": twin and source_of(twin),
                "names": names,
            }
            entrants.append(Entrant(name, model, coded, builder, names, source))
    for note in dict.fromkeys(notes):
        log.warning("%s", note)
    return tuple(entrants)


def run_calibration(plan: Plan, runner: Runner) -> Finished:
    if runner.folder.document["complete"]:
        plan.require_unchanged(runner)
        return Finished(runner.folder.document["cases"])
    result = plan.run(runner)
    for note in (entry := result.to_dict())["notes"]:
        log.warning("%s", note)
    entry["name"], entry["inputs"] = plan.name, plan.inputs()
    return Finished([entry])
