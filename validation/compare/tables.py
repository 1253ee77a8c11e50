"""Exact models on a table. Their designs add terms, effects and predictions to a comparison."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from analytic import EmpiricalBayes, Factor
from analytic.comparison.goodness import log_likelihood_at, max_log_likelihood
from analytic.likelihood import Gaussian
from validation.compare.averages import (
    Member,
    averaged_effects,
    averaged_predictions,
    shared_labels,
)
from validation.compare.candidates import require_comparable
from validation.compare.comparison import Comparison, compare
from validation.compare.inclusion import inclusion
from validation.compare.scales import SCALES, ScaleCurves, across_scales
from validation.core.arrays import Arrays
from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data import Design, NewRows
from validation.evidence.odds import model_probabilities
from validation.evidence.result import Evidence
from validation.fit.leave_one_out import at_the_mean
from validation.fit.predictions import PROBABILITY, Predictions, notes_on_rows
from validation.fit.result import coefficients_of
from validation.fit.scale import Chances
from validation.fit.specs import spell
from validation.fit.table import TableFit
from validation.fit.transformed import TransformedFit
from validation.fit.weights import MAX_COLUMNS, intervals, weight_labels
from validation.runs.schema import ComparedEntry, ComparisonSummary, Row, ScaleEntry

log = logging.getLogger(__name__)


def compare_tables(
    fits: Mapping[str, TableFit],
    *,
    prior: ArrayLike | None = None,
    new: Mapping[Design, NewRows] | None = None,
    predictors: Arrays | None = None,
) -> Comparison:
    """Weigh the fits under `prior` weights, and average their predictions for `new` rows."""
    require_comparable(fits)
    each, new = list(fits.values()), new or {}
    if any(not np.array_equal(a.rows, b.rows) for a in new.values() for b in new.values()):
        raise InputError(
            "the formulas drop different new rows; fill in or remove the missing values"
        )
    found, designs = compare(fits, prior), [fit.design for fit in each]
    members = [
        Member(fit.posterior, probability, labels, new.get(fit.design))
        for fit, probability, labels in zip(
            each, found.probabilities, shared_labels(designs), strict=True
        )
    ]
    summary, predictions = summarised(each, members, [*designs, *new.values()])
    before = model_probabilities([0.0] * len(fits), prior).probabilities
    summary["inclusion"] = inclusion(designs, [fit.evidence for fit in each], before)
    summary["scale"] = _by_scale(fits, prior)
    summary["notes"] += _on_products(each)
    plain = {f.design.formula or f.design: f for f in each if f.from_factor}
    summary["empirical_bayes"] = list(filter(None, map(_empirical_bayes, plain.values())))
    entries = [model_entry(fit, member.labels) for fit, member in zip(each, members, strict=True)]
    found = found.extended(entries, summary, predictions).examined(fits, predictors)
    return _with_jacobians(found, fits) if isinstance(each[0], TransformedFit) else found


def _with_jacobians(found: Comparison, fits: Mapping[str, Any]) -> Comparison:
    first = next(iter(fits.values()))
    column = quote(first.column.name)
    notes = [
        f"The log Jacobian of {fit.design.responses[0]}, {fit.log_jacobian:+.3f}, is added to its "
        f"evidence, fit and leave-one-out, which are then densities of {column}."
        for fit in fits.values()
        if fit.design.responses != (first.column.name,)
    ]
    entries = [{"log_jacobian": fit.log_jacobian} for fit in fits.values()]
    found = found.extended(entries, {"notes": notes})
    if first.model.proper:
        return found
    return found.doubted(
        "an improper prior is flat in each response's own units, so these Bayes factors would "
        f"change with the units of {column}: use a proper prior, such as --family gaussian"
    )


def summarised(
    fits: Sequence[TableFit], members: Sequence[Member], tables: Sequence[Design | NewRows]
) -> tuple[ComparisonSummary, Predictions | None]:
    """What all the models share, and their averages."""
    first, chances = fits[0], Chances.of((fit.model, fit.design) for fit in fits)
    predictions = averaged_predictions(members, first.design.responses, chances)
    alike = len({(getattr(fit.model, "ratio", None), fit.design.responses) for fit in fits}) == 1
    apart = "The models' effects are on different scales, so they are not averaged."
    return {
        "rows": len(first.design.y),
        "evidence_of": first.model.evidence_of,
        "proper": first.model.proper,
        "notes": [*notes_on_rows(first.design, tables), *([] if alike else [apart])],
        "averaged_effects": averaged_effects(members) if alike else [],
        "predictions": predictions.as_averaged() if predictions else None,
    }, predictions


def model_entry(fit: TableFit, labels: Sequence[str] = ()) -> ComparedEntry:
    """What results.json says of one model, beside its odds. `labels` rename its weights."""
    design, posterior, labels = fit.design, fit.posterior, labels or weight_labels(fit.design)
    listed = 0 < len(labels) <= MAX_COLUMNS and not design.is_null
    return {
        "formula": design.formula,
        "model": spell(fit.model),
        "columns": 0 if design.is_null else len(design.columns),
        "coefficients": {} if design.is_null else coefficients_of(design, posterior.mean),
        "effects": intervals(labels, posterior.marginals()["w"], PROBABILITY) if listed else [],
        **_fit_and_occam_factor(fit),
    }


def _fit_and_occam_factor(fit: TableFit) -> ComparedEntry:
    """The log likelihood at the posterior mean, and what the evidence has beyond it."""
    if fit.model.models_inputs:  # the evidence is of X too, and does not split so
        return {"log_fit": None, "log_occam_factor": None, "max_log_likelihood": None}
    design, posterior, entry = fit.design, fit.posterior, ComparedEntry()
    likelihood = at_the_mean(posterior, design)
    if isinstance(likelihood, Gaussian) and not design.groups and design.offset is None:
        # Least squares then gives the best noise and the best weights in closed form.
        noise = getattr(fit.model, "noise_precision", None)
        height = log_likelihood_at(posterior.factor, posterior.mean, noise)
        entry["max_log_likelihood"] = max_log_likelihood(posterior.factor, noise) + fit.log_jacobian
    else:
        height = float(likelihood.log_density(design.y).sum())
    height += fit.log_jacobian
    return entry | {"log_fit": height, "log_occam_factor": fit.evidence.log_evidence - height}


def _empirical_bayes(fit: TableFit) -> Row | None:
    """None for several responses, for no columns, and for data that are all zeros."""
    if (design := fit.design).is_null:
        return None
    coded, factor = design.symmetric(), fit.posterior.factor  # this prior has no baseline level
    if coded is not design:
        factor = Factor.of(coded.X, coded.y, coded.row_precision)
    try:
        best = EmpiricalBayes().fit_factor(factor)
    except ValueError:
        return None
    return {
        "formula": design.formula,
        "weight_precision": best.weight_precision,
        "noise_precision": best.noise_precision,
        "effective_parameters": best.effective_parameters,
        "columns": factor.columns,
        "maximised_log_evidence": best.log_evidence + fit.log_jacobian,
        "curve": best.curve._asdict(),
        "notes": best.notes,
    }


def _on_products(fits: Sequence[TableFit]) -> list[str]:
    """Centring changes a product of numbers, unless its margins are beside it."""
    centred: dict[frozenset[str], set[bool]] = defaultdict(set)
    for design in (fit.design for fit in fits if fit.model.sum_coded):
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


def _by_scale(fits: Mapping[str, TableFit], prior: ArrayLike | None) -> ScaleEntry | None:
    """A model that cannot be rescaled without sampling is held at its stated prior."""
    scales: Sequence[float] = SCALES
    if any(fit.reference and np.isfinite(fit.reference.effective_size) for fit in fits.values()):
        scales = SCALES[2:-2]  # each such refit takes seconds
        log.info("refitting at %d other scales of the prior", len(scales) - 1)

    def curve(fit: TableFit) -> list[Evidence] | None:
        def weigh(model: Any) -> Evidence:
            other = TableFit(model, fit.design, factor=fit.posterior.factor)
            if other.no_reference:
                raise other.no_reference
            return replace(
                other.evidence, log_evidence=other.evidence.log_evidence + fit.log_jacobian
            )

        return across_scales(fit.model, scales, fit.evidence, weigh) if fit.exact else None

    curves = {name: found for name, fit in fits.items() if (found := curve(fit))}
    stated = {name: fit.evidence for name, fit in fits.items()}
    return ScaleCurves.holding(stated, scales, curves, prior) if curves else None
