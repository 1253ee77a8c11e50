"""The exact fit of a design, with a user's mistakes reported as such."""

from dataclasses import replace
from typing import Any

import numpy as np

import analytic
from analytic.arrays import Parameters
from analytic.base import NoReferenceError, Reference
from analytic.counts import Binomial
from analytic.ensemble import Drawn
from validation.core.errors import InputError
from validation.core.text import listing
from validation.data import Design
from validation.evidence.result import Evidence
from validation.harness.specs import spell

_LARGEST_SMALL_COUNT = 20  # counts that never come this low are as good as continuous


def matched(model: Any, design: Design) -> tuple[Any, Design]:
    """The model with its default priors set, and the design coded as that model needs it.

    Data of a kind that the model cannot take are refused; if it can but should not, the design gets
    a note.
    """
    name, bayesian = type(model).__name__, isinstance(model, analytic.Model)
    if design.outcomes and not isinstance(getattr(model, "family", None), Binomial):
        raise InputError(
            f"the response holds the labels {listing(design.outcomes)}, and {name} needs numbers; "
            "LogisticRegression() fits two labels"
        )
    design = design.sum_coded() if bayesian and model.sum_coded else design
    try:
        if not bayesian:
            design.covariates.require_plain()
            return model, design
        filled = model.for_data(design.covariates, design.y, design.row_precision)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
    notes = [*design.notes, *([] if model.discrete else _on_counts(design))]
    if filled != model:
        notes.append(
            f"The priors that were left out are weak and scaled to the data: {spell(filled)}."
        )
    notes = list(dict.fromkeys(notes))
    return filled, design if len(notes) == len(design.notes) else replace(
        design, notes=tuple(notes)
    )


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


def drawn_posterior(model: Any, design: Design, draws: Parameters) -> Drawn:
    """For a model that may have no reference."""
    return Drawn(
        model.given(design.covariates, design.y, design.row_precision, names=design.columns), draws
    )


def as_evidence(reference: Reference) -> Evidence:
    """A reference in the form that `model_probabilities` takes, with its error and its doubts."""
    return Evidence(
        reference.value,
        reference.error,
        reliable=not reference.doubts,
        warnings=reference.doubts,
        method=reference.method,
    )
