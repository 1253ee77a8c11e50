"""The exact fit of a design, with a user's mistakes reported as such."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import analytic
from analytic.arrays import Parameters
from analytic.base import NoReferenceError, Reference
from analytic.ensemble import Drawn
from analytic.structure import Data, Structure
from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data import Design, NewRows
from validation.evidence.result import Evidence
from validation.fit.own_hooks import with_own_slopes
from validation.fit.specs import briefly, is_ordinal

_LARGEST_SMALL_COUNT = 20  # counts that never come this low are as good as continuous
_HIGHEST_RATING, _MANY = 10, 20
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
    model = _with_levels(model, design)
    design = coded_for(model, design)
    model = with_own_slopes(model, design)
    try:
        if bayesian:
            filled = model.for_data(design.covariates, design.y, design.row_precision)
        else:
            design.covariates.require_plain()
            filled = model
    except ValueError as error:
        hint = _CBIND if "cbind" in (design.formula or "") else ""
        where = design.recipe.where if design.recipe else None
        raise InputError(f"{name}: {_placed(error, where)}{hint}") from None
    notes = [*design.notes, *baseline_notes(design)]
    if bayesian and model.sum_coded:
        notes += _on_margins(design)
    if is_ordinal(model):
        levels = design.levels or {f"{level:.0f}": level for level in filled.levels}
        design = replace(design.without_intercept(), levels=levels)
        notes.append(_on_levels(design))
    elif labels and (design.levels or not design.outcomes):
        notes.append(_on_successes(design))
    if bayesian and not model.discrete and sample_space(model)[:2] == (-np.inf, np.inf):
        notes += _on_other_families(design)
    if filled != model:
        notes.append(
            f"The priors that were left out are weak and scaled to the data: {briefly(filled)}."
        )
    notes = list(dict.fromkeys(notes))
    if len(notes) != len(design.notes):
        design = replace(design, notes=tuple(notes))
    return filled, design


def _with_levels(model: Any, design: Design) -> Any:
    """An ordinal model gets the design's levels. Any other must be able to do without them."""
    name, labels, values = type(model).__name__, design.outcomes, tuple(design.levels.values())
    if is_ordinal(model):
        if labels and not values:
            raise InputError(
                f"the response holds the labels {listing(labels)}, with no stated order; list them "
                "from lowest to highest, as in --levels low,high"
            )
        if values and model.levels not in (None, values):
            raise InputError(f"{name} states other levels than the data do, so leave its own out")
        return replace(model, levels=values) if values else model
    if labels and not (len(labels) == 2 and getattr(model, "takes_labels", False)):
        fits = "--family ordinal fits them" if values else "LogisticRegression() fits two labels"
        raise InputError(
            f"the response holds the labels {listing(labels)}, and {name} needs numbers; {fits}"
        )
    if values and not getattr(model, "discrete", False):
        raise InputError(f"{name} has no use for --levels, which are for --family ordinal")
    return model


def sample_space(model: Any) -> tuple[Any, ...]:
    """The bounds of a continuous response, and whatever else limits a discrete one."""
    bounds = getattr(getattr(model, "family", None), "bounds", (-np.inf, np.inf))
    return *bounds, model.takes_labels, getattr(model, "levels", None)


def _placed(error: ValueError, where: Callable[[int], str] | None) -> str:
    """A family counts the rows that it was given, and the user knows those of the table."""
    if where is None:
        return str(error)
    return re.sub(r"row (\d+) of the data", lambda row: where(int(row[1]) - 1), str(error))


def require_possible(models: Sequence[Any], new: NewRows) -> None:
    """Refuse a new row's response that all these models would have refused to fit."""
    if new.y is None or not all(isinstance(model, analytic.Regression) for model in models):
        return None
    known, places, errors = np.flatnonzero(~np.isnan(new.y)), new.places, []
    data = Data.of(replace(new.covariates[known], groups=()), new.y[known])
    for model in models:
        try:
            return model.family.check(data)
        except ValueError as error:
            errors.append(error)
    where = places and (lambda row: places.where(new.rows[known[[row]]]))
    raise InputError(f"{type(models[0]).__name__}: {_placed(errors[0], where)}")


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
    if design.outcomes:
        return f"In {response}, {quote(design.outcomes[1])} is the success."
    if design.trials is None:
        return f"In {response}, 1 or true is the success."
    return f"{response} counts the successes."


def _on_levels(design: Design) -> str:
    labelled, levels = design.outcomes, design.levels
    order = " < ".join(f"{quote(k)} ({v:g})" if labelled else k for k, v in levels.items())
    absent = [label for label, value in levels.items() if value not in design.y]
    never = f" No row is at {listing(absent)}." if absent else ""
    return f"The levels of {quote(design.responses[0])} are {order}.{never}"


def _on_other_families(design: Design) -> list[str]:
    """For a model of any real number, on a response that plainly is not one."""
    y, but = design.y, "but this model takes it for any real number"
    if y.ndim > 1:
        return []
    if len(y) >= _MANY and 0 < y.min() < 0.1 and 0.9 < y.max() < 1:
        return [f"The response lies between 0 and 1, {but}: --family beta fits shares."]
    if not 0 <= y.min() <= _LARGEST_SMALL_COUNT or (y != np.floor(y)).any():
        return []
    if y.max() == 1:
        return [f"The response is 0 or 1, {but}: LogisticRegression() fits such data."]
    ratings = ", and --family ordinal ratings" if y.max() <= _HIGHEST_RATING else ""
    return [
        f"The response looks like counts, {but}: PoissonRegression() fits counts, "
        f"--family negative-binomial those that vary more{ratings}."
    ]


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
