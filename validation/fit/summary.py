"""`fit`: one model or estimator on one table, with no sampling, as a case of a run."""

import logging
from dataclasses import fields, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from analytic import Estimator, Factor, PointEstimate, Posterior
from analytic.estimators.validated import ValidatedEstimator
from validation.backends.base import labels_of
from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data import Design, NewRows, ReadOptions, load_design
from validation.data.condensed import Condensed, load_condensed
from validation.fit.exact import coded_for, matched
from validation.fit.plots import plot_data
from validation.fit.predictions import PROBABILITY, Predictions, notes_on_rows
from validation.fit.result import coefficients_of, log_evidence_entry
from validation.fit.specs import default_model, implied_model, parse_model, spell
from validation.fit.table import TableFit
from validation.fit.weights import table_of, weight_labels
from validation.runs.folder import Finished
from validation.runs.schema import FitEntry, Row

log = logging.getLogger(__name__)


def run_fit(
    source: str,
    formula: str,
    spelling: str | None,
    reading: ReadOptions,
    predict: str | None = None,
    validate_on: str | None = None,
    probability: float = PROBABILITY,
    seed: int = 0,
) -> Finished:
    """Fit a Bayesian model or a point estimator, by default a weak prior, and `predict` a table.

    `validate_on`, or else `seed`, gives the rows on which an estimator chooses when to stop.
    """
    if not 0 < probability < 1:
        raise InputError(f"--interval must lie between 0 and 1, such as 0.9, not {probability:g}")
    given = None if spelling is None else parse_model(spelling)
    data = _read(source, formula, given, reading)
    new, validation = (
        None if rows is None else data.design.new_rows(rows, reading)
        for rows in (predict, validate_on)
    )
    totals = data.totals
    model, design = matched(given or default_model(data.design, totals), data.design)
    if validation is not None and not isinstance(model, ValidatedEstimator):
        raise InputError(
            f"{type(model).__name__} uses no validation rows; to score it on them, use --predict"
        )
    fitted: Posterior | PointEstimate
    if isinstance(model, Estimator):
        fitted, description = _by_estimator(model, design, totals.factor, validation, seed)
    else:
        fitted, description = _by_bayes(TableFit(model, design, factor=totals.factor), probability)
    predictions = Predictions.of(fitted, new, design.responses, probability) if new else None
    notes = [*_notes_on_rows(replace(data, design=design), validation, new), *description["notes"]]
    if given is None and not model.needs_rows:
        notes.append("With no --model the prior is scaled to y, so do not compare this evidence.")
    for note in notes:
        log.warning("%s", note)
    case: FitEntry = {
        "name": f"{Path(source).stem}/{type(model).__name__}",
        "inputs": {"formula": design.formula, "model": spell(model), "data": data.fingerprint},
        "rows": totals.factor.rows,
        "responses": design.responses,
        "interval_probability": probability,
        **description,
        "held_out": predictions.held_out() if predictions else None,
        "predictions": predictions.as_fitted() if predictions else None,
        "notes": notes,
        "plots": plot_data(fitted, design, totals.X.sd, predictions, probability),
    }
    return Finished([case], tables=predictions.tables() if predictions else {})


def _read(source: str, formula: str, model: Any, reading: ReadOptions) -> Condensed:
    """In flat memory, unless the model needs every row."""
    if model and model.needs_rows:
        return Condensed.whole(coded_for(model, load_design(source, formula, reading)))
    data = load_condensed(source, formula, reading, gaussian=model is not None)
    if model is None and data.design.groups:
        return Condensed.whole(coded_for(implied_model(data.design), data.design))
    return data


def _by_bayes(fit: TableFit, probability: float) -> tuple[Posterior, FitEntry]:
    if (posterior := fit.exact) is None:
        raise InputError(f"{fit.no_reference}; `crosscheck compare` samples such a model")
    parameters, notes = [], list(getattr(posterior, "notes", ()))
    for name, marginal in posterior.marginals().items():
        axes, (lower, upper) = posterior.axes.get(name), marginal.interval(probability)
        labels = (
            labels_of(name, axes) if axes else _labels(name, np.size(marginal.mean), fit.design)
        )
        parameters += _rows(name, labels, marginal.mean, marginal.sd, lower, upper)
    if np.isfinite(size := posterior.reference.effective_size):
        notes.append(
            f"This posterior is not exact: it is worth at least {size:,.0f} independent draws."
        )
    findings: Any = posterior.findings()
    return posterior, {
        "coefficients": coefficients_of(fit.design, posterior.mean),
        "log_evidence": log_evidence_entry(posterior.reference, None),
        "evidence_of": fit.model.evidence_of,
        "parameters": parameters,
        "details": {},
        "notes": notes,
        **findings,
    }


def _by_estimator(
    estimator: Any, design: Design, factor: Factor, validation: NewRows | None, seed: int
) -> tuple[PointEstimate, FitEntry]:
    options: dict[str, Any] = {"names": design.columns}
    notes = []
    if validation is not None:
        options["validation"] = _complete(validation, design)
    elif isinstance(estimator, ValidatedEstimator):
        options["seed"], share = seed, f"{100 * estimator.validation_fraction:g}%"
        notes.append(
            f"{share} of the rows, drawn with seed {seed}, were held out to pick the step."
        )
    try:
        if estimator.needs_rows:
            estimate = estimator.fit(design.X, design.y, design.row_precision, **options)
        else:
            estimate = estimator.fit_factor(factor)
    except ValueError as error:
        raise InputError(str(error)) from None
    if not getattr(estimate, "stopped_early", True):
        notes.insert(0, "The validation error was still falling at the end: raise max_iterations.")
    errors = getattr(estimate, "standard_errors", None)
    return estimate, {
        "coefficients": coefficients_of(design, estimate.coefficients),
        "log_evidence": log_evidence_entry(None, None),
        "evidence_of": None,
        "parameters": _rows("w", weight_labels(design), estimate.coefficients, errors),
        "details": _own_figures(estimate, design),
        "notes": [*getattr(estimate, "notes", ()), *notes],
    }


def _complete(validation: NewRows, design: Design) -> tuple[Any, ...]:
    if validation.y is None or np.isnan(validation.y).any():
        raise InputError("every validation row needs a response")
    if design.row_precision is not None and validation.row_precision is None:
        raise InputError("the validation rows need the column of weights too")
    return validation.X, validation.y, validation.row_precision


def _notes_on_rows(data: Condensed, validation: NewRows | None, new: NewRows | None) -> list[str]:
    design = data.design
    notes = notes_on_rows(design, [table for table in (design, validation, new) if table])
    if new is None:
        return notes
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


def _own_figures(estimate: PointEstimate, design: Design) -> Row:
    """The scalar fields of an estimate, whatever they are."""
    own = {field.name: getattr(estimate, field.name) for field in fields(estimate)}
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
    return details


def _labels(quantity: str, size: int, design: Design) -> list[str]:
    responses = design.responses
    if quantity == "w":
        return weight_labels(design)
    if size == 1:
        return [quantity]
    # A vector has an entry for each response, and then one for each input if it goes on.
    inputs = design.columns[len(design.columns) + len(responses) - size :]
    return [f"{quantity}[{name}]" for name in (*responses, *inputs)]


def _rows(
    quantity: str, labels: list[str], value: Any, sd: Any, lower: Any = None, upper: Any = None
) -> list[Row]:
    return table_of(labels, quantity=quantity, value=value, sd=sd, lower=lower, upper=upper)
