"""`fit`: one model or estimator on one table, as a case of a run."""

import logging
from collections.abc import Callable
from dataclasses import fields, replace
from numbers import Real
from pathlib import Path
from typing import Any, cast

import numpy as np

from analytic import Estimator, Factor, PointEstimate, Posterior
from analytic.covariates import INTERCEPT
from analytic.estimators.validated import ValidatedEstimator
from validation.backends.records import labels_of
from validation.core.arrays import side_by_side
from validation.core.chains import autocorrelation_time, split_r_hat
from validation.core.checks import Verdict
from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data import Design, NewRows, ReadOptions, load_design
from validation.data.condensed import Condensed, load_condensed
from validation.data.further import columns_beside
from validation.fit.exact import coded_for, matched, require_possible
from validation.fit.plots import plot_data
from validation.fit.predictions import PROBABILITY, Predictions, notes_on_rows
from validation.fit.result import coefficients_of, log_evidence_entry
from validation.fit.scale import Chances, ratios
from validation.fit.specs import chosen_model, default_model, implied_model, reading_for, spell
from validation.fit.table import TableFit
from validation.fit.weights import table_of, weight_labels
from validation.runs.folder import Finished, Record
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
    family: str | None = None,
    predictors: list[str] | None = None,
    ask: Callable[[TableFit], Callable[[Finished], Finished]] | None = None,
) -> Finished:
    """Fit a Bayesian model or a point estimator, by default a weak prior, and `predict` a table.

    `validate_on`, or else `seed`, gives the rows on which an estimator chooses when to stop. A
    model that has no reference is sampled. `ask` is as in `run_evidence`.
    """
    if not 0 < probability < 1:
        raise InputError(f"--interval must lie between 0 and 1, such as 0.9, not {probability:g}")
    given = chosen_model(spelling, family)
    data = _read(source, formula, given, reading := reading_for([given], reading), bool(ask))
    totals = data.totals
    model, design = matched(given or default_model(data.design, totals), data.design)
    new, validation = (
        None if rows is None else design.new_rows(rows, reading) for rows in (predict, validate_on)
    )
    if new:
        require_possible([model], new)
    if validation is not None and not isinstance(model, ValidatedEstimator):
        raise InputError(
            f"{type(model).__name__} uses no validation rows; to score it on them, use --predict"
        )
    if predictors and isinstance(model, Estimator):
        raise InputError("--predictor needs a Bayesian model: a point estimate has no replicates")
    more = columns_beside(design, source, predictors, reading)
    fitted: Posterior | PointEstimate
    draws, answered = None, None
    if isinstance(model, Estimator):
        if ask:
            raise InputError(f"{type(model).__name__} has no prior, and so no Bayes factors")
        fitted, description = _by_estimator(model, design, totals.factor, validation, seed)
    else:
        fit = TableFit(model, design, factor=totals.factor, seed=seed)
        answered = ask(fit) if ask else None
        fitted, description, draws = fit.posterior, _by_bayes(fit, probability), fit.tree()
        description["residuals"] = fit.residuals(more)
    chances = Chances.of([(model, design)])
    predictions = (
        Predictions.of(fitted, new, design.responses, probability, chances) if new else None
    )
    notes = [*_notes_on_rows(replace(data, design=design), validation, new), *description["notes"]]
    if given is None and not model.needs_rows:
        notes.append("With no --model the prior is scaled to y, so do not compare this evidence.")
    for note in notes:
        log.warning("%s", note)
    sd = totals.X.sd[len(totals.X.sd) - len(design.columns) :]  # an intercept may have gone
    case: FitEntry = {
        "name": f"{Path(source).stem}/{type(model).__name__}",
        "inputs": {"formula": design.formula, "model": spell(model), "data": data.fingerprint},
        "rows": totals.factor.rows,
        "responses": design.responses,
        "levels": design.levels,
        "interval_probability": probability,
        **description,
        "held_out": predictions.held_out() if predictions else None,
        "predictions": predictions.as_fitted() if predictions else None,
        "notes": notes,
        "plots": plot_data(model, fitted, design, sd, predictions, probability),
    }
    tables = predictions.tables() if predictions else {}
    run = Finished([case if draws is None else Record(case, draws)], tables=tables)
    return answered(run) if answered else run


def _read(source: str, formula: str, model: Any, reading: ReadOptions, whole: bool) -> Condensed:
    """In flat memory, unless the model needs every row, or they are wanted `whole`."""
    if whole or (model and model.needs_rows):
        return Condensed.whole(coded_for(model, load_design(source, formula, reading)))
    data = load_condensed(source, formula, reading, gaussian=model is not None)
    if model is None and data.design.groups:
        return Condensed.whole(coded_for(implied_model(data.design), data.design))
    return data


def _by_bayes(fit: TableFit, probability: float) -> FitEntry:
    posterior, design, parameters = fit.posterior, fit.design, []
    for name, marginal in posterior.marginals().items():
        # A reference lists no group effects, which would bury the rest.
        if not (size := np.size(marginal.mean)) or (not fit.exact and _is_effect(name, posterior)):
            continue
        axes, (lower, upper) = posterior.axes.get(name), marginal.interval(probability)
        labels = labels_of(name, design.labelled(axes)) if axes else _labels(name, size, design)
        parameters += _rows(name, labels, marginal.mean, marginal.sd, lower, upper)
    entry: FitEntry = {
        "coefficients": coefficients_of(design, posterior.mean),
        "evidence_of": fit.model.evidence_of,
        "parameters": parameters,
        "ratios": ratios(fit.model, design, posterior, probability),
        "details": {},
        **(_by_reference(posterior) if fit.exact else _by_draws(fit)),
    }
    return entry


def _is_effect(name: str, posterior: Posterior) -> bool:
    return f"{name}_level" in posterior.axes.get(name, ())


def _by_reference(posterior: Posterior) -> FitEntry:
    notes, findings = list(getattr(posterior, "notes", ())), cast(Any, posterior.findings())
    if np.isfinite(size := posterior.reference.effective_size):
        notes.append(
            f"This posterior is not exact: it is worth at least {size:,.0f} independent draws."
        )
    return {
        "log_evidence": log_evidence_entry(posterior.reference, None),
        "notes": notes,
        **findings,
    }


def _by_draws(fit: TableFit) -> FitEntry:
    """The estimate's premises include that the chains mixed, so its doubts speak for the draws."""
    (chains, draws), estimate, drawn = fit.trace.shape, fit.estimate, fit.trace.end_to_end()
    series = side_by_side([drawn[name] for name in fit.drawn.supports]).reshape(chains, draws, -1)
    series = series[..., np.ptp(series, axis=1).all(0)]
    size, r_hat = chains * draws / autocorrelation_time(series).max(), split_r_hat(series).max()
    entry: FitEntry = {
        "verdict": None if estimate.reliable else Verdict.INCONCLUSIVE,
        "log_evidence": log_evidence_entry(None, estimate),
        "chains": chains,
        "draws": draws,
        "notes": [
            f"There is no reference: {fit.no_reference}. So this fit was sampled, by NUTS on the "
            f"PyMC twin: {chains} chains of {draws:,} draws, with R-hat ≤ {r_hat:.3f}, at least "
            f"{size:,.0f} effective draws, and {fit.trace.divergences or 0:,} divergences."
        ],
    }
    if (zero := drawn["w"] == 0).any():  # only a spike gives exact zeros
        chances = zip(fit.design.columns, (1 - zero.mean(0)).tolist(), strict=True)
        entry["inclusion_probabilities"] = {k: p for k, p in chances if k != INTERCEPT}
    return entry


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
        "ratios": None,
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
