"""Which models on which designs are compared, under what names, and whether they can be."""

import hashlib
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from analytic import JZS, Mixed, Model, ZellnerSiow
from validation.compare.comparison import MAX_MODELS
from validation.compare.inclusion import fixed_terms
from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.data import Design, NewRows, ReadOptions, load_designs
from validation.fit.exact import matched, require_possible
from validation.fit.specs import chosen_models, implied_model, reading_for, spell
from validation.fit.table import TableFit
from validation.fit.transformed import TransformedFit, on_one_scale, shared_column

log = logging.getLogger(__name__)

_LONGEST_LABEL = 44
_T_TEST = 0.5**0.5  # the usual scale of a t-test's Cauchy prior on the effect size


def read_candidates(
    source: str,
    formulas: Sequence[str],
    spellings: Sequence[str],
    reading: ReadOptions,
    predict: str | None,
    for_subsets: bool,
    seed: int,
    families: Sequence[str] = (),
) -> tuple[dict[str, TableFit], dict[Design, NewRows]]:
    """Each model under each formula, not yet fitted, and the rows to `predict` in each design."""
    models = chosen_models(spellings, families)
    reading = reading_for(models, reading)
    for model in (model for model in models if not isinstance(model, Model)):
        raise InputError(
            f"{type(model).__name__} is a point estimate, which has no evidence; "
            "compare takes Bayesian models"
        )
    designs = load_designs(source, formulas, reading, allow_null=not for_subsets)
    if not models:
        models = [_default_for(designs)]
        log.info("No --model given; using %s", spell(models[0]))
    # Without its margins, an interaction as written would be about the baselines' cells. So subsets
    # keep the columns as written only under a prior that is stated for them.
    if for_subsets and not (models[0].states_slopes or models[0].sum_coded):
        designs = [designs[0].balanced()]
    fits = on_one_scale(combinations(designs, models, seed))
    if predict and shared_column(designs):
        raise InputError("predictions of different responses cannot be averaged: drop --predict")
    coded = dict.fromkeys(fit.design for fit in fits.values())
    new = {design: design.new_rows(predict, reading) for design in coded} if predict else {}
    if new:  # an average can score a row that any of its models can
        require_possible([fit.model for fit in fits.values()], next(iter(new.values())))
    return fits, new


def _default_for(designs: Sequence[Design]) -> Model[Any]:
    """y ~ 0 against y ~ 1 is the one-sample t-test. Against more, it needs a proper prior."""
    if implied := implied_model(*designs):
        return implied
    if shared_column(designs):  # a flat intercept would carry the response's units
        return Mixed()
    if not any(design.is_null for design in designs):
        return ZellnerSiow()
    is_t_test = all(
        d.row_precision is None and not fixed_terms(d) for d in designs if not d.is_null
    )
    return JZS(r_intercept=_T_TEST) if is_t_test else Mixed()


def combinations(
    designs: Sequence[Design], models: Sequence[Any], seed: int = 0
) -> dict[str, TableFit]:
    """Every model on the first design, then on the second, and so on. Names say what varies."""
    if (count := len(designs) * len(models)) > MAX_MODELS:
        raise InputError(f"{count:,} combinations are more than the limit of {MAX_MODELS}")
    if any(design.is_null for design in designs):
        models = [model.against_zero() for model in models]

    def name(formula: str, model: Any) -> str:
        if len(models) == 1:
            return formula
        return (
            _label(model, models) if len(designs) == 1 else f"{formula} | {_label(model, models)}"
        )

    named = [
        (name(design.formula or f"design {number}", model), *matched(model, design))
        for number, design in enumerate(designs, start=1)
        for model in models
    ]
    return fits_of(named, seed)


def fits_of(named: Iterable[tuple[str, Any, Design]], seed: int) -> dict[str, TableFit]:
    """Each has its own stream, so that Monte Carlo errors are independent, as the odds assume."""
    named, fits = list(named), {}
    for name, model, design in named:
        if (times := [each[0] for each in named].count(name)) > 1:
            raise InputError(f"{quote(name)} is given {times} times; --prior gives it more weight")
        rng = np.random.default_rng([seed, *name.encode()])
        fits[name] = TableFit(model, design, seed=int(rng.integers(2**31)), rng=rng)
    return fits


def _label(model: Any, models: Sequence[Any]) -> str:
    """A long spelling keeps only the arguments that tell it from others of its kind."""
    if len(spell(model)) <= _LONGEST_LABEL:
        return spell(model)
    kin = [_arguments(other) for other in models if type(other) is type(model)]
    own = [text for text in _arguments(model) if not all(text in other for other in kin)]
    return f"{type(model).__name__}({', '.join([*own, '...'])})"


def _arguments(model: Any) -> list[str]:
    return re.split(r", (?=\w+=)", spell(model).partition("(")[2].removesuffix(")"))


def require_comparable(fits: Mapping[str, TableFit]) -> None:
    """Raise, with the reason, unless every evidence is a density of the same data."""
    first, *others = fits
    for other in others:
        if reason := _obstacle(fits[first], fits[other]):
            raise InputError(f"cannot compare {quote(first)} with {quote(other)}: {reason}")


def _obstacle(a: TableFit, b: TableFit) -> str | None:
    if not isinstance(a, TransformedFit) and (
        a.design.response_fingerprint != b.design.response_fingerprint
    ):
        if (a.design.trials is None) != (b.design.trials is None):
            return "a binomial table and its rows as 0 and 1 differ by the binomial coefficients"
        if not np.array_equal(a.design.censored, b.design.censored) and (
            np.array_equal(a.design.y, b.design.y)
        ):
            return "they censor different rows, so their evidences are of different data"
        if a.design.responses != b.design.responses:
            return (
                f"their responses differ ({listing(a.design.responses)}; "
                f"{listing(b.design.responses)}), so their evidences are of different data"
            )
        return "they are fitted to different rows, so their evidences are of different data"
    if a.model.discrete != b.model.discrete:
        return (
            "one evidence is a probability of counts or levels, and the other a density, which has "
            "units"
        )
    if a.model.evidence_of != b.model.evidence_of:
        both = f"one evidence is of {a.model.evidence_of}, the other of {b.model.evidence_of}"
        if not (a.model.models_inputs or b.model.models_inputs):
            return f"{both}; an improper prior's arbitrary constant cancels only where it is shared"
        return both
    if a.model.models_inputs and _inputs(a.design) != _inputs(b.design):
        return f"each evidence is of {a.model.evidence_of}, and their inputs differ"
    return None


def _inputs(design: Design) -> list[bytes]:
    columns = (column for column in design.X.T if (column != 1).any())
    return sorted(hashlib.sha256(column.tobytes()).digest() for column in columns)
