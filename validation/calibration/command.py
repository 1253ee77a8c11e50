"""What the command line can enter: models in files, or a table with formulas and models."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from validation.backends.frameworks import fingerprint, load_any_model
from validation.calibration.plan import Entrant
from validation.core.errors import InputError
from validation.core.user_code import load_object, source_of
from validation.data import Design, ReadOptions, load_design
from validation.fit.exact import matched
from validation.fit.naming import Names
from validation.fit.specs import briefly, chosen_models, default_model, reading_for, spell

log = logging.getLogger(__name__)


def file_entrants(references: Sequence[str], simulator: str | None = None) -> tuple[Entrant, ...]:
    """Generative models. A model's data may come from anywhere, so they are hashed too."""
    if simulator and len(references) > 1:
        raise InputError("--simulator belongs to one model")
    entrants = []
    for text in references:
        model, simulate = load_any_model(text), load_object(simulator) if simulator else None
        source = {"data": fingerprint(model), "model": source_of(text)}
        source |= {"simulator": source_of(simulator)} if simulator else {}
        entrants.append(Entrant(text, model, source=source, simulator=simulate))
    return tuple(entrants)


def table_entrants(
    data: str,
    formulas: Sequence[str],
    models: Sequence[str],
    priors: Mapping[str, Callable[[Design], Any]],
    reading: ReadOptions,
    *,
    families: Sequence[str] = (),
    twin: str | None = None,
    names: Names | None = None,
) -> tuple[Entrant, ...]:
    """Every formula with every model, and with the model that each prior gives on its design."""
    parsed, entrants, builder = chosen_models(models, families), [], None
    reading = reading_for(parsed, reading)
    notes: list[str] = []
    if twin and len(formulas) * max(len(parsed) + len(priors), 1) > 1:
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
            parts = [part for part, all_ in ((formula, formulas), (text, chosen)) if len(all_) > 1]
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
