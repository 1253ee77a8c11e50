"""Compare a list of models."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from analytic import JZS, Mixed, ZellnerSiow
from analytic.base import Model
from analytic.factor import Factor
from analytic.integration.posterior import IntegratedModel
from validation.compare import averaged
from validation.compare.candidates import Candidate, require_comparable
from validation.compare.entries import case_entries, empirical_bayes_entries
from validation.compare.fitted import Fitted, fit_candidate
from validation.compare.inclusion import fixed_terms, inclusion
from validation.compare.scales import SCALES, ScaleCurves, across_scales
from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data import Design, NewRows
from validation.evidence.odds import bayes_factor, model_probabilities
from validation.evidence.result import Evidence
from validation.fit.effects import averaged_effects, shared_labels
from validation.fit.exact import as_evidence, fit_exactly, matched
from validation.fit.specs import implied_model, spell
from validation.runs.folder import Finished, Record
from validation.runs.schema import ComparedEntry, ComparisonSummary, Entry, Measured, ScaleEntry

log = logging.getLogger(__name__)

MAX_CANDIDATES = 200
_LONGEST_LABEL = 44
_T_TEST = 0.5**0.5  # the usual scale of a t-test's Cauchy prior on the effect size


def default_for(designs: Sequence[Design]) -> Model[Any]:
    """y ~ 0 against y ~ 1 is the one-sample t-test. Against more, it needs a proper prior."""
    if implied := implied_model(*designs):
        return implied
    if not any(design.is_null for design in designs):
        return ZellnerSiow()
    is_t_test = all(
        d.row_precision is None and not fixed_terms(d) for d in designs if not d.is_null
    )
    return JZS(r_intercept=_T_TEST) if is_t_test else Mixed()


def _against_zero(model: Any) -> Any:
    """An intercept can be tested only under a prior that is neither flat nor centred on y."""
    if isinstance(model, JZS) and model.r_intercept is None:
        return replace(model, r_intercept=_T_TEST)
    return replace(model, mean=0) if isinstance(model, Mixed) and model.mean is None else model


def combinations(designs: Sequence[Design], models: Sequence[Any]) -> list[Candidate]:
    """Every model on the first design, then on the second, and so on. Names say what varies."""
    if (count := len(designs) * len(models)) > MAX_CANDIDATES:
        raise InputError(f"{count:,} combinations are more than the limit of {MAX_CANDIDATES}")
    if any(design.is_null for design in designs):
        models = [*map(_against_zero, models)]
    candidates, labels = [], [_label(model, models) for model in models]
    for number, design in enumerate(designs, start=1):
        for model, label in zip(models, labels, strict=True):
            parts = [design.formula or f"design {number}"] * (len(designs) > 1 or count == 1)
            parts += [label] * (len(models) > 1)
            candidates.append(Candidate(" | ".join(parts), *matched(model, design)))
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
) -> Finished:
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
    cases: list[Record | Entry] = []
    members, entries = [], case_entries(candidates, fits, streams)
    labels = shared_labels([candidate.design for candidate in candidates])
    for i, (candidate, fitted) in enumerate(zip(candidates, fits, strict=True)):
        named = zip(entries[i]["effects"], labels[i], strict=False)
        entry: ComparedEntry = {
            **entries[i],
            "effects": [{**row, "name": label} for row, label in named],
            "prior_probability": prior_odds.probabilities[i],
            "probability": odds.probabilities[i],
            "probability_mcse": odds.mcse[i],
            "log_bayes_factor": against(fitted.evidence, best),
        }
        cases.append(Record(entry, fitted.trace.to_tree()) if fitted.trace else entry)
        if new:
            members.append(
                averaged.Member(fitted.posterior, odds.probabilities[i], new[candidate.design])
            )
    factors = {c.design: f.posterior.factor for c, f in zip(candidates, fits, strict=True)}
    first, designs = candidates[0], [candidate.design for candidate in candidates]
    plain = {
        c.design: factors[c.design]
        for c in candidates
        if not (isinstance(c.model, IntegratedModel) or c.design.is_null)
    }
    posteriors = [fitted.posterior for fitted in fits]
    predictions = averaged.average_predictions(members, first.design.responses) if new else None
    summary: ComparisonSummary = {
        **describe(first, [*factors, *(new or {}).values()]),
        "reliable": odds.reliable,
        "warnings": odds.warnings,
        "inclusion": inclusion(
            designs, [fitted.evidence for fitted in fits], prior_odds.probabilities
        ),
        "averaged_effects": averaged_effects(labels, posteriors, odds.probabilities),
        "scale": _by_scale(candidates, fits, prior),
        "empirical_bayes": [
            e
            for pair in {d.formula or d: (d, f) for d, f in plain.items()}.values()
            for e in empirical_bayes_entries(*pair)
        ],
        "predictions": averaged.summary(predictions) if predictions else None,
    }
    summary["notes"] += _on_products(candidates)
    return Finished(cases, summary, predictions.tables() if predictions else {})


def _on_products(candidates: Sequence[Candidate]) -> list[str]:
    """Centring changes a product of numbers, unless its margins are beside it."""
    centred: dict[frozenset[str], set[bool]] = defaultdict(set)
    for design in (c.design for c in candidates if c.model.sum_coded):
        held = {term.factors for term in design.written_terms}
        for term in design.written_terms:
            if not term.levels and any(term.factors - {x} not in held for x in term.factors):
                centred[term.factors].add(term.sum_coded)
    return [
        f"As in R, JZS centres the product of {listing(sorted(factors))} only in models that have "
        "a factor or a group. Write center(...) about each to make it the same in all."
        for factors, ways in centred.items()
        if len(ways) > 1
    ]


def describe(candidate: Candidate, tables: Sequence[Design | NewRows]) -> ComparisonSummary:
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


def against(evidence: Evidence, best: Evidence) -> Measured:
    ratio = bayes_factor(evidence, best)
    return {"value": ratio.log_bayes_factor, "mcse": 0.0 if evidence is best else ratio.mcse}


def _by_scale(
    candidates: Sequence[Candidate], fits: Sequence[Fitted], prior: ArrayLike | None
) -> ScaleEntry | None:
    """A model that cannot be rescaled without sampling is `held` at its stated prior."""
    references = [None if f.trace else f.posterior.reference for f in fits]
    scales: Sequence[float] = SCALES
    if any(reference and np.isfinite(reference.effective_size) for reference in references):
        scales = SCALES[2:-2]  # each such refit takes seconds
        log.info("refitting at %d other scales of the prior", len(scales) - 1)
    curves, held = {}, []
    for candidate, fitted, reference in zip(candidates, fits, references, strict=True):
        weigh = partial(_exact_evidence, candidate.design, fitted.posterior.factor)
        curve = reference and across_scales(candidate.model, scales, fitted.evidence, weigh)
        curves[candidate.name] = curve or [fitted.evidence] * len(scales)
        held += [] if curve else [candidate.name]
    return ScaleCurves(scales, curves, prior).to_entry(held) if len(held) < len(curves) else None


def _exact_evidence(design: Design, factor: Factor, model: Model[Any]) -> Evidence:
    by_rows = isinstance(model, IntegratedModel)
    return as_evidence(
        (fit_exactly(model, design) if by_rows else model.fit_factor(factor)).reference
    )
