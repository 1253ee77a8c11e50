"""Fit one model to one design, with no sampling, and describe the result."""

import logging
from collections.abc import Sequence
from dataclasses import fields, replace
from numbers import Real
from typing import Any

import numpy as np

from analytic import Estimator, Factor, PointEstimate, Posterior
from analytic.base import NoReferenceError
from analytic.estimators.validated import ValidatedEstimator
from analytic.models.jzs import JZSPosterior
from analytic.shrinkage.enumeration import EnumeratedPosterior
from validation.backends.base import labels_of
from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data import Design, NewRows
from validation.data.condensed import Condensed
from validation.fit.effects import weight_labels
from validation.fit.exact import fit_exactly, matched
from validation.fit.plots import plot_data
from validation.fit.predictions import Predictions
from validation.fit.result import coefficients_of, log_evidence_entry
from validation.fit.specs import default_model, spell
from validation.runs.folder import Finished
from validation.runs.schema import FitEntry, Row

log = logging.getLogger(__name__)


def run_fit(
    name: str,
    model: Any,
    data: Condensed,
    *,
    new: NewRows | None = None,
    validation: NewRows | None = None,
    probability: float = 0.95,
    seed: int = 0,
) -> Finished:
    """Fit a Bayesian model or a point estimator, by default a weak prior, and predict `new` rows.

    `validation`, or else `seed`, gives the rows on which an estimator chooses when to stop.
    """
    given, totals = model, data.totals
    model, design = matched(model or default_model(data.design, totals), data.design)
    fitted = _fit(model, design, totals.factor, validation, seed)
    predictions = Predictions.of(fitted, new, design.responses, probability) if new else None
    if isinstance(fitted, Posterior):
        description = _describe_posterior(fitted, design, probability)
        description["evidence_of"] = model.evidence_of
        if isinstance(fitted, EnumeratedPosterior):
            slopes = design.columns[int(fitted.factor.has_intercept) :]
            description["inclusion_probabilities"] = dict(
                zip(slopes, fitted.inclusion_probabilities, strict=True)
            )
        if isinstance(fitted, JZSPosterior):
            description["against_null"] = {
                "null": fitted.null,
                "log_bayes_factor": fitted.log_bayes_factor,
            }
    else:
        description = _describe_estimate(fitted, design)
    notes = [
        *_notes_on_rows(replace(data, design=design), validation, new),
        *getattr(fitted, "notes", ()),
    ]
    if isinstance(fitted, Posterior) and np.isfinite(size := fitted.reference.effective_size):
        notes.append(
            f"This posterior is not exact: it is worth at least {size:,.0f} independent draws."
        )
    if not getattr(fitted, "stopped_early", True):
        notes.append("The validation error was still falling at the end: raise max_iterations.")
    if isinstance(model, ValidatedEstimator) and validation is None:
        share = f"{100 * model.validation_fraction:g}%"
        notes.append(
            f"{share} of the rows, drawn with seed {seed}, were held out to pick the step."
        )
    if given is None and not model.needs_rows:
        notes.append("With no --model the prior is scaled to y, so do not compare this evidence.")
    for note in notes:
        log.warning("%s", note)
    case: FitEntry = {
        "name": f"{name}/{type(model).__name__}",
        "inputs": {"formula": design.formula, "model": spell(model), "data": data.fingerprint},
        "rows": totals.factor.rows,
        "responses": design.responses,
        "interval_probability": probability,
        **description,
        "held_out": predictions.held_out() if predictions else None,
        "predictions": None,
        "notes": notes,
        "plots": plot_data(fitted, design, totals.X.sd, predictions, probability),
    }
    if predictions:
        case["predictions"] = {"rows": len(predictions.rows), "first": predictions.head()}
    return Finished([case], tables=predictions.tables() if predictions else {})


def _fit(
    model: Any, design: Design, factor: Factor, validation: NewRows | None, seed: int
) -> Posterior | PointEstimate:
    options: dict[str, Any] = {}
    if isinstance(model, ValidatedEstimator):
        options = {"seed": seed, "validation": validation and _complete(validation, design)}
    elif validation is not None:
        raise InputError(
            f"{type(model).__name__} uses no validation rows; to score it on them, use --predict"
        )
    try:
        if not model.needs_rows:
            return model.fit_factor(factor)
        if not isinstance(model, Estimator):
            return fit_exactly(model, design)
        return model.fit(design.X, design.y, design.row_precision, names=design.columns, **options)
    except NoReferenceError as error:
        raise InputError(f"{error}; `crosscheck compare` samples such a model") from None
    except ValueError as error:
        raise InputError(str(error)) from None


def _complete(validation: NewRows, design: Design) -> tuple[Any, ...]:
    if validation.y is None or np.isnan(validation.y).any():
        raise InputError("every validation row needs a response")
    if design.row_precision is not None and validation.row_precision is None:
        raise InputError("the validation rows need the column of weights too")
    return validation.X, validation.y, validation.row_precision


def _notes_on_rows(data: Condensed, validation: NewRows | None, new: NewRows | None) -> list[str]:
    design = data.design
    notes = [note for table in (design, validation, new) if table for note in table.notes]
    if new is None:
        return notes
    if design.row_precision is not None and new.row_precision is None:
        notes.append("The new rows have no weights, so each was given a weight of 1.")
    notes += dict.fromkeys(
        f"New levels of {quote(given.name)}, predicted as new groups: {listing(unseen)}."
        for fitted, given in zip(design.groups, new.groups, strict=True)
        if (unseen := sorted({*given.levels} - {*fitted.levels}))
    )
    flatter = "The new rows are the {} rows, so the held-out scores flatter."
    if new.y is not None and data.has_response(new.y):
        notes.append(flatter.format("training"))
    if new.y is not None and validation and np.array_equal(new.y, np.asarray(validation.y)):
        notes.append(flatter.format("validation"))
    return notes


def _describe_posterior(posterior: Posterior, design: Design, probability: float) -> FitEntry:
    parameters = []
    for quantity, marginal in posterior.marginals().items():
        axes = posterior.axes.get(quantity)
        labels = (
            labels_of(quantity, axes) if axes else _labels(quantity, np.size(marginal.mean), design)
        )
        columns = (marginal.mean, marginal.sd, *marginal.interval(probability))
        parameters += _rows(quantity, labels, *columns)
    return {
        "coefficients": coefficients_of(design, posterior.mean),
        "log_evidence": log_evidence_entry(posterior.reference, None),
        "parameters": parameters,
        "details": {},
    }


def _describe_estimate(estimate: PointEstimate, design: Design) -> FitEntry:
    """An estimator's own figures are the scalar fields of its estimate, whatever they are."""
    weights = estimate.coefficients
    labels = _labels("w", weights.size, design)
    own = {field.name: getattr(estimate, field.name) for field in fields(estimate)}
    errors = own.pop("standard_errors", None)
    details: dict[str, Any] = {}
    for name, value in own.items():
        if name.endswith("noise_variance") and value is not None:
            each = _labels(name, np.size(value), design)
            details |= dict(zip(each, np.ravel(value).tolist(), strict=True))
        elif isinstance(value, Real | np.bool_):
            # Under this name a maximised evidence could be taken for one that compares models.
            details["maximised_log_evidence" if name == "log_evidence" else name] = value
    if "selected" in own:
        details["selected"] = [design.columns[j] for j in own["selected"]]
    return {
        "coefficients": coefficients_of(design, weights),
        "log_evidence": log_evidence_entry(None, None),
        "evidence_of": None,
        "parameters": _rows("w", labels, weights, errors, None, None),
        "details": details,
    }


def _labels(quantity: str, size: int, design: Design) -> list[str]:
    responses = design.responses
    if quantity == "w":
        return weight_labels(design)
    if size == 1:
        return [quantity]
    # A vector has an entry for each response, and then one for each input if it goes on.
    inputs = design.columns[len(design.columns) + len(responses) - size :]
    return [f"{quantity}[{name}]" for name in (*responses, *inputs)]


def _rows(quantity: str, labels: Sequence[str], *columns: Any) -> list[Row]:
    flat = [[None] * len(labels) if each is None else np.ravel(each).tolist() for each in columns]
    keys = ("name", "value", "sd", "lower", "upper")
    rows = zip(labels, *flat, strict=True)
    return [{"quantity": quantity, **dict(zip(keys, row, strict=True))} for row in rows]
