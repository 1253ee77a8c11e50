"""Compare a list of models."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from validation.bridge.odds import bayes_factor, model_probabilities
from validation.bridge.result import Evidence
from validation.data import Design, NewRows
from validation.data.names import quote
from validation.errors import InputError
from validation.runs.compare import averaged
from validation.runs.compare.entries import case_entry, empirical_bayes_entries
from validation.runs.compare.fitted import Fitted, Sampled, fit_candidate
from validation.runs.compare.ranking import (
    SCALES,
    Candidate,
    ScaleRanking,
    require_comparable,
    rescaled_evidence,
)
from validation.runs.folder import Record
from validation.runs.predictions import Predictions
from validation.runs.specs import spell

log = logging.getLogger(__name__)

MAX_CANDIDATES = 200
_LONGEST_LABEL = 44


@dataclass(frozen=True, eq=False)
class Comparison:
    """The cases, the top-level keys of results.json, and the averaged predictions if any."""

    cases: list[Record]
    summary: dict[str, Any]
    predictions: Predictions | None = field(default=None, repr=False)


def combinations(designs: Sequence[Design], models: Sequence[Any]) -> list[Candidate]:
    """Every model on the first design, then on the second, and so on. Names say what varies."""
    if (count := len(designs) * len(models)) > MAX_CANDIDATES:
        raise InputError(f"{count:,} combinations are more than the limit of {MAX_CANDIDATES}")
    candidates, labels = [], [_label(model, models) for model in models]
    for number, design in enumerate(designs, start=1):
        for model, label in zip(models, labels, strict=True):
            parts = [design.formula or f"design {number}"] * (len(designs) > 1 or count == 1)
            parts += [label] * (len(models) > 1)
            candidates.append(Candidate(" | ".join(parts), model, design))
    return candidates


def _label(model: Any, models: Sequence[Any]) -> str:
    """A long spelling keeps only the arguments that tell it from others of its kind."""
    if len(spell(model)) <= _LONGEST_LABEL:
        return spell(model)
    kin = [_arguments(other) for other in models if type(other) is type(model)]
    own = [text for text in _arguments(model) if not all(text in other for other in kin)]
    return f"{type(model).__name__}({', '.join([*own, '...'])})"


def _arguments(model: Any) -> list[str]:
    return re.split(r", (?=\w+=)", spell(model).partition("(")[2].removesuffix(")"))


def compare_models(
    candidates: Sequence[Candidate],
    *,
    prior: ArrayLike | None = None,
    new: Mapping[Design, NewRows] | None = None,
    seed: int = 0,
) -> Comparison:
    """Weigh the candidates under `prior` weights, and average their predictions for `new` rows."""
    require_comparable(candidates)
    for name, times in Counter(candidate.name for candidate in candidates).items():
        if times > 1:
            raise InputError(f"{quote(name)} is given {times} times; --prior gives it more weight")
    prior_odds = model_probabilities([0.0] * len(candidates), prior)
    if new and any(not np.array_equal(a.rows, b.rows) for a in new.values() for b in new.values()):
        raise InputError(
            "the formulas drop different new rows; fill in or remove the missing values"
        )
    # Each has its own stream, so that Monte Carlo errors are independent, as the odds assume.
    streams = [np.random.default_rng([seed, *c.name.encode()]) for c in candidates]
    seeds = [int(stream.integers(2**31)) for stream in streams]
    fits = list(map(fit_candidate, candidates, seeds))
    odds = model_probabilities(
        {c.name: f.evidence for c, f in zip(candidates, fits, strict=True)}, prior
    )
    best = max((fitted.evidence for fitted in fits), key=lambda evidence: evidence.log_evidence)
    cases, members = [], []
    for i, (candidate, fitted) in enumerate(zip(candidates, fits, strict=True)):
        entry = case_entry(candidate, fitted, streams[i]) | {
            "prior_probability": prior_odds.probabilities[i],
            "probability": odds.probabilities[i],
            "probability_mcse": odds.mcse[i],
            "log_bayes_factor": _against(fitted.evidence, best),
        }
        cases.append(Record(entry, fitted.trace))
        if new:
            members.append(
                averaged.Member(fitted.posterior, odds.probabilities[i], new[candidate.design])
            )
    factors = {c.design: f.posterior.factor for c, f in zip(candidates, fits, strict=True)}
    first = candidates[0]
    predictions = averaged.average_predictions(members, first.design.responses) if new else None
    summary = {
        **describe(first, [*factors, *(new or {}).values()]),
        "reliable": odds.reliable,
        "warnings": odds.warnings,
        "scale": _by_scale(candidates, fits, prior),
        "empirical_bayes": [e for pair in factors.items() for e in empirical_bayes_entries(*pair)],
        "predictions": predictions and averaged.summary(predictions),
    }
    return Comparison(cases, summary, predictions)


def describe(candidate: Candidate, tables: Sequence[Design | NewRows]) -> dict[str, Any]:
    """What all the candidates share."""
    notes = [note for table in tables for note in table.notes]
    weighted = candidate.design.row_precision is not None
    if weighted and any(table.row_precision is None for table in tables):
        notes.append("The new rows have no weights, so each was given a weight of 1.")
    return {
        "rows": len(candidate.design.y),
        "evidence_of": candidate.model.evidence_of,
        "proper": candidate.model.proper,
        "notes": list(dict.fromkeys(notes)),
    }


def _against(evidence: Evidence, best: Evidence) -> dict[str, float]:
    ratio = bayes_factor(evidence, best)
    return {"value": ratio.log_bayes_factor, "mcse": 0.0 if evidence is best else ratio.mcse}


def _by_scale(
    candidates: Sequence[Candidate], fits: Sequence[Fitted], prior: ArrayLike | None
) -> dict[str, Any] | None:
    """A model that cannot be rescaled without sampling is `held` at its stated prior."""
    references = [None if isinstance(f.posterior, Sampled) else f.posterior.reference for f in fits]
    scales: Sequence[float] = SCALES
    if any(reference and np.isfinite(reference.effective_size) for reference in references):
        scales = SCALES[2:-2]  # each such refit takes seconds
        log.info("refitting at %d other scales of the prior", len(scales) - 1)
    curves: dict[str, Any] = {}
    held = []
    for candidate, fitted, reference in zip(candidates, fits, references, strict=True):
        curve, factor = dict.fromkeys(scales, fitted.evidence), fitted.posterior.factor
        others = [scale for scale in scales if reference and scale != 1]
        moved = {scale: rescaled_evidence(candidate.model, factor, scale) for scale in others}
        if moved and all(moved.values()):
            curves[candidate.name] = curve | moved
        else:
            curves[candidate.name] = curve
            held.append(candidate.name)
    if len(held) == len(candidates):
        return None
    ranking = ScaleRanking.of(lambda s: {name: curves[name][s] for name in curves}, scales, prior)
    return ranking.to_dict() | {"held": held}
