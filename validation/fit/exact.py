"""The exact fit of a design, with a user's mistakes reported as such."""

from dataclasses import replace
from typing import Any

import numpy as np

import analytic
from analytic.arrays import Parameters
from analytic.base import NoReferenceError, Reference
from analytic.ensemble import Drawn
from analytic.structure import Structure
from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data import Design
from validation.evidence.result import Evidence
from validation.fit.specs import briefly

_LARGEST_SMALL_COUNT = 20  # counts that never come this low are as good as continuous
_CBIND = "; cbind takes counts of successes and failures, and several responses are joined by +"


def coded_for(model: Any, design: Design) -> Design:
    """A stated prior applies to the columns as written. A default must not single out a level."""
    if not isinstance(model, analytic.Model):
        return design
    if model.sum_coded:
        return design.sum_coded()
    return design if model.states_groups else design.with_symmetric_groups()


def matched(model: Any, design: Design) -> tuple[Any, Design]:
    """The model with its default priors set, and the design coded as that model needs it.

    Data of a kind that the model cannot take are refused; if it can but should not, the design gets
    a note.
    """
    name, bayesian = type(model).__name__, isinstance(model, analytic.Model)
    labels = bayesian and model.takes_labels
    if design.outcomes and not labels:
        raise InputError(
            f"the response holds the labels {listing(design.outcomes)}, and {name} needs numbers; "
            "LogisticRegression() fits two labels"
        )
    design = coded_for(model, design)
    try:
        if bayesian:
            filled = model.for_data(design.covariates, design.y, design.row_precision)
        else:
            design.covariates.require_plain()
            filled = model
    except ValueError as error:
        hint = _CBIND if "cbind" in (design.formula or "") else ""
        raise InputError(f"{name}: {error}{hint}") from None
    notes = [*design.notes, *baseline_notes(design)]
    if bayesian and model.sum_coded:
        notes += _on_margins(design)
    if labels and not design.outcomes:
        notes.append(_on_successes(design))
    if bayesian and not model.discrete:
        notes += _on_counts(design)
    if filled != model:
        notes.append(
            f"The priors that were left out are weak and scaled to the data: {briefly(filled)}."
        )
    notes = list(dict.fromkeys(notes))
    if len(notes) != len(design.notes):
        design = replace(design, notes=tuple(notes))
    return filled, design


def baseline_notes(design: Design) -> list[str]:
    return [f"The baseline of {quote(k)} is {quote(v)}." for k, v in design.baselines.items()]


def _on_margins(design: Design) -> list[str]:
    """To other models, a + a:b spans every cell, and a:x is a slope for each level."""
    held = {term.factors for term in design.written_terms}
    return [
        f"As in R's BayesFactor, {quote(term.name)} is an interaction alone, without the terms "
        "under it that the formula leaves out. Write * to add them, or (1|a:b) to nest b in a."
        for term in design.written_terms
        if term.levels and len(term.factors) > 1
        if any(term.factors - {x} not in held for x in term.factors if x.startswith("C("))
    ]


def _on_successes(design: Design) -> str:
    response = quote(design.responses[0])
    if design.trials is None:
        return f"In {response}, 1 or true is the success."
    return f"{response} counts the successes."


def _on_counts(design: Design) -> list[str]:
    y, gaussian = design.y, "but this model has Gaussian noise"
    if y.ndim > 1 or not 0 <= y.min() <= _LARGEST_SMALL_COUNT or (y != np.floor(y)).any():
        return []
    if y.max() == 1:
        return [f"The response is 0 or 1, {gaussian}: LogisticRegression() fits such data."]
    return [f"The response looks like counts, {gaussian}: PoissonRegression() fits counts."]


def fit_exactly(model: Any, design: Design) -> analytic.Posterior:
    if not isinstance(model, analytic.Model):
        raise InputError(f"{type(model).__name__} has no posterior; give a Bayesian model")
    try:
        return model.fit(design.covariates, design.y, design.row_precision, names=design.columns)
    except NoReferenceError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from None


def structure_of(model: Any, design: Design) -> Structure:
    """The model's parameters and exact joint density, whether or not it has a reference."""
    return model.given(design.covariates, design.y, design.row_precision, names=design.columns)


def drawn_posterior(model: Any, design: Design, draws: Parameters) -> Drawn:
    """For a model that may have no reference."""
    return Drawn(structure_of(model, design), draws)


def as_evidence(reference: Reference) -> Evidence:
    """A reference in the form that `model_probabilities` takes, with its error and its doubts."""
    return Evidence(
        reference.value,
        reference.error,
        reliable=not reference.doubts,
        warnings=reference.doubts,
        method=reference.method,
    )
