"""Compare every subset of one formula's terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from analytic import Factor, all_subsets
from analytic.comparison.subsets import Subsets
from analytic.covariates import INTERCEPT
from analytic.factor import upper_root
from validation.compare.averages import Member
from validation.compare.candidates import fits_of
from validation.compare.comparison import MAX_MODELS, Comparison, compare
from validation.compare.inclusion import fixed_terms, inclusion_entry
from validation.compare.scales import SCALES, across_scales
from validation.compare.tables import compare_tables, model_entry, summarised
from validation.core.errors import InputError
from validation.data import Design, NewRows
from validation.fit.own_hooks import with_own_slopes
from validation.fit.table import TableFit

_MAX_RESCALED_SUBSETS = 2**20


def compare_subsets(
    whole: TableFit, prior_inclusion: float, keep_main_effects: bool, new: NewRows | None, seed: int
) -> Comparison:
    """Of the terms of the `whole` model. Group terms stay in every subset."""
    terms = fixed_terms(whole.design)
    requires = {
        term.name: [other.name for other in terms if other.factors < term.factors]
        for term in (terms if keep_main_effects else ())
    }
    weigh = _all_at_once if whole.from_factor else _one_by_one
    return weigh(whole, prior_inclusion, requires, new, seed)


def _one_by_one(
    whole: TableFit,
    prior_inclusion: float,
    requires: Mapping[str, Sequence[str]],
    new: NewRows | None,
    seed: int,
) -> Comparison:
    """Each subset is a model of its own, for one that needs its rows."""
    model, design = whole.model, whole.design
    if not 0 < prior_inclusion < 1:
        raise InputError(f"prior_inclusion must lie between 0 and 1, not {prior_inclusion}")
    if INTERCEPT not in design.terms and not design.levels:  # cutpoints do its work
        raise InputError("subsets need an intercept, which is in every one of them")
    terms = sorted(fixed_terms(design), key=lambda term: len(term.factors))
    subsets: list[set[str]] = [set()]
    for term in terms:
        subsets += [
            held | {term.name} for held in subsets if held >= {*requires.get(term.name, ())}
        ]
        if len(subsets) > MAX_MODELS:
            raise InputError(
                f"each subset of a {type(model).__name__} model is fitted in turn, and the limit "
                f"is {MAX_MODELS}: use fewer terms, or --keep-main-effects"
            )
    named, rows = [], {}
    for held in subsets:
        columns = [j for j, term in enumerate(design.terms) if term in {INTERCEPT, *held}]
        part = _restricted(design, columns)
        named.append((str(part.formula), with_own_slopes(_on_columns(model, columns), part), part))
        if new:
            rows[part] = replace(new, X=new.X[:, columns])
    prior = [(prior_inclusion / (1 - prior_inclusion)) ** len(held) for held in subsets]
    return compare_tables(fits_of(named, seed), prior=prior, new=rows)


def _all_at_once(
    whole: TableFit,
    prior_inclusion: float,
    requires: Mapping[str, Sequence[str]],
    new: NewRows | None,
    seed: int,
) -> Comparison:
    """The cases are the most probable subsets, with their probabilities among all of them."""
    model, design = whole.model, whole.design
    options: Any = {"prior_inclusion": prior_inclusion, "requires": requires, "seed": seed}

    def weigh(model: Any) -> Subsets:
        return all_subsets(
            model, design.X, design.y, design.row_precision, terms=design.terms, **options
        )

    try:
        result = weigh(model)
    except ValueError as error:
        raise InputError(str(error)) from None
    rng, terms = np.random.default_rng(seed), result.inclusion_probabilities
    parts = [_restricted(design, subset.columns) for subset in result.best]
    fits = {str(part.formula): TableFit(model, part, seed=seed, rng=rng) for part in parts}
    entries = [model_entry(fit) for fit in fits.values()]
    for entry, subset in zip(entries, result.best, strict=True):
        held = len(subset.terms)
        prior = prior_inclusion**held * (1 - prior_inclusion) ** (len(terms) - held)
        entry["prior_probability"] = prior / np.exp(result.log_prior_mass)
        entry |= {"terms": subset.terms, "probability": subset.probability, "probability_mcse": 0.0}

    full, members = Factor.of(design.X, design.y, design.row_precision), []
    for subset, weight in zip(result.sample, result.sample_weights, strict=True):
        columns, names = list(subset.columns), tuple(design.columns[j] for j in subset.columns)
        factor = replace(full, triangle=upper_root(full.triangle[:, [*columns, -1]]), names=names)
        members.append(Member(model.fit_factor(factor), weight, names, new, columns))
    tables: list[Design | NewRows] = [design, new] if new else [design]
    summary, predictions = summarised([whole], members, tables)
    by_scale, affordable = None, result.count <= _MAX_RESCALED_SUBSETS
    if affordable and (runs := across_scales(model, SCALES, result, weigh)):
        by_scale = {term: [run.inclusion_probabilities[term] for run in runs] for term in terms}
    summary["inclusion_probabilities"] = terms
    summary["inclusion"] = {
        term: inclusion_entry(result.prior_inclusion_probabilities[term], log_odds)
        for term, log_odds in result.log_inclusion_odds.items()
    }
    summary["subsets"] = {
        "count": result.count,
        "prior_inclusion": prior_inclusion,
        "log_evidence": result.log_evidence,
        "size_probabilities": result.size_probabilities,
        "scales": SCALES if by_scale else None,
        "inclusion_by_scale": by_scale,
    }
    if len(result.sample) < result.count:
        summary["notes"].append(
            f"Averages are Monte Carlo figures from {len(result.sample)} of the subsets, "
            "drawn by their probabilities; another --seed shows how much that matters."
        )
    return compare(fits).extended(entries, summary, predictions)


def _on_columns(model: Any, columns: Sequence[int]) -> Any:
    return model.restricted(columns) if columns else replace(model, mean=0, precision=None)


def _restricted(design: Design, columns: Sequence[int]) -> Design:
    terms = tuple(design.terms[j] for j in columns)
    parts = [
        *dict.fromkeys(term for term in terms if term != INTERCEPT),
        *(group.term for group in design.groups),
    ]
    return replace(
        design,
        X=design.X[:, columns],
        columns=tuple(design.columns[j] for j in columns),
        terms=terms,
        formula=f"{design.responses[0]} ~ {' + '.join(parts) or 1}",
        recipe=None,
        coding=None,
    )
