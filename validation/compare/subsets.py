"""Compare every subset of one formula's terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from analytic import Factor, Posterior, all_subsets
from analytic.comparison.subsets import Subsets
from analytic.covariates import INTERCEPT
from analytic.factor import upper_root
from analytic.groups.model import Multilevel
from analytic.integration.posterior import IntegratedModel
from validation.compare import averaged
from validation.compare.candidates import Candidate
from validation.compare.entries import case_entries
from validation.compare.fitted import fit_candidate
from validation.compare.inclusion import fixed_terms, inclusion_entry
from validation.compare.models import MAX_CANDIDATES, compare_models, describe
from validation.compare.scales import SCALES, across_scales
from validation.core.errors import InputError
from validation.data import Design, NewRows
from validation.fit.effects import averaged_effects
from validation.fit.exact import matched
from validation.runs.folder import Finished
from validation.runs.schema import ComparisonSummary

_MAX_RESCALED_SUBSETS = 2**20


def coded_for_subsets(model: Any, design: Design) -> Design:
    """Without its margins, an interaction as written would be about the baselines' cells.

    Only a prior that the user states for the weights keeps those columns.
    """
    stated = isinstance(model, Multilevel) and (model.precision is not None or np.any(model.mean))
    return design if stated or getattr(model, "sum_coded", False) else design.balanced()


def compare_subsets(
    model: Any,
    design: Design,
    *,
    prior_inclusion: float = 0.5,
    keep_main_effects: bool = False,
    new: NewRows | None = None,
    seed: int = 0,
) -> Finished:
    """Group terms stay in every subset. `new` is in the columns of `coded_for_subsets`."""
    candidate = Candidate("", *matched(model, coded_for_subsets(model, design)))
    terms = fixed_terms(candidate.design)
    requires = {
        term.name: [other.name for other in terms if other.factors < term.factors]
        for term in (terms if keep_main_effects else ())
    }
    if isinstance(filled := candidate.model, IntegratedModel):
        return _one_by_one(filled, candidate.design, prior_inclusion, requires, new, seed)
    return _all_at_once(candidate, prior_inclusion, requires, new, seed)


def _one_by_one(
    model: IntegratedModel,
    design: Design,
    prior_inclusion: float,
    requires: Mapping[str, Sequence[str]],
    new: NewRows | None,
    seed: int,
) -> Finished:
    if not 0 < prior_inclusion < 1:
        raise InputError(f"prior_inclusion must lie between 0 and 1, not {prior_inclusion}")
    if design.terms[0] != INTERCEPT:
        raise InputError("subsets need an intercept, which is in every one of them")
    terms = sorted(fixed_terms(design), key=lambda term: len(term.factors))
    subsets: list[set[str]] = [set()]
    for term in terms:
        subsets += [
            held | {term.name} for held in subsets if held >= {*requires.get(term.name, ())}
        ]
        if len(subsets) > MAX_CANDIDATES:
            raise InputError(
                f"each subset of a {type(model).__name__} model is fitted in turn, and the limit "
                f"is {MAX_CANDIDATES}: use fewer terms, or --keep-main-effects"
            )
    candidates = []
    rows: dict[Design, NewRows] = {}
    for held in subsets:
        columns = [j for j, term in enumerate(design.terms) if j == 0 or term in held]
        part = _restricted(design, columns)
        candidates.append(Candidate(str(part.formula), model.restricted(columns), part))
        rows |= {part: replace(new, X=new.X[:, columns])} if new else {}
    prior = [(prior_inclusion / (1 - prior_inclusion)) ** len(held) for held in subsets]
    return compare_models(candidates, prior=prior, new=rows, seed=seed)


def _all_at_once(
    candidate: Candidate,
    prior_inclusion: float,
    requires: Mapping[str, Sequence[str]],
    new: NewRows | None,
    seed: int,
) -> Finished:
    """The cases are the most probable subsets, with their probabilities among all of them."""
    model, design = candidate.model, candidate.design
    weigh = partial(
        all_subsets,
        X=design.X,
        y=design.y,
        row_precision=design.row_precision,
        terms=design.terms,
        prior_inclusion=prior_inclusion,
        seed=seed,
        requires=requires,
    )
    try:
        result = weigh(model)
    except ValueError as error:
        raise InputError(str(error)) from None
    rng, size = np.random.default_rng(seed), len(result.inclusion_probabilities)
    best = max(subset.log_evidence for subset in result.best)
    parts = [_restricted(design, subset.columns) for subset in result.best]
    shown = [Candidate(str(part.formula), model, part) for part in parts]
    cases = case_entries(shown, [fit_candidate(one, seed) for one in shown], [rng] * len(shown))
    for entry, subset in zip(cases, result.best, strict=True):
        held = len(subset.terms)
        prior = prior_inclusion**held * (1 - prior_inclusion) ** (size - held)
        entry |= {
            "terms": subset.terms,
            "prior_probability": prior / np.exp(result.log_prior_mass),
            "probability": subset.probability,
            "probability_mcse": 0.0,
            "log_bayes_factor": {"value": subset.log_evidence - best, "mcse": 0.0},
        }

    members = _members(candidate, result)
    labels = [[design.columns[j] for j in subset.columns] for subset in result.sample]
    predictions = None
    if new:
        each = zip(members, result.sample_weights, result.sample, strict=True)
        weighted = [
            averaged.Member(one, weight, new, list(subset.columns)) for one, weight, subset in each
        ]
        predictions = averaged.average_predictions(weighted, design.responses)
    by_scale = None
    if result.count <= _MAX_RESCALED_SUBSETS and (
        runs := across_scales(model, SCALES, result, weigh)
    ):
        terms = result.inclusion_probabilities
        by_scale = {term: [run.inclusion_probabilities[term] for run in runs] for term in terms}
    summary: ComparisonSummary = {
        **describe(candidate, [design, new] if new else [design]),
        "reliable": True,
        "warnings": [],
        "inclusion_probabilities": result.inclusion_probabilities,
        "inclusion": {
            term: inclusion_entry(result.prior_inclusion_probabilities[term], log_odds)
            for term, log_odds in result.log_inclusion_odds.items()
        },
        "averaged_effects": averaged_effects(labels, members, result.sample_weights),
        "subsets": {
            "count": result.count,
            "prior_inclusion": prior_inclusion,
            "log_evidence": result.log_evidence,
            "size_probabilities": result.size_probabilities,
            "scales": SCALES if by_scale else None,
            "inclusion_by_scale": by_scale,
        },
        "scale": None,
        "empirical_bayes": [],
        "predictions": averaged.summary(predictions) if predictions else None,
    }
    if len(result.sample) < result.count:
        summary["notes"].append(
            f"Averages are Monte Carlo figures from {len(result.sample)} of the subsets, "
            "drawn by their probabilities; another --seed shows how much that matters."
        )
    return Finished(cases, summary, predictions.tables() if predictions else {})


def _restricted(design: Design, columns: Sequence[int]) -> Design:
    terms = tuple(design.terms[j] for j in columns)
    parts = [*dict.fromkeys(terms[1:]), *(group.term for group in design.groups)]
    return replace(
        design,
        X=design.X[:, columns],
        columns=tuple(design.columns[j] for j in columns),
        terms=terms,
        formula=f"{design.responses[0]} ~ {' + '.join(parts) or 1}",
        recipe=None,
        coding=None,
    )


def _members(candidate: Candidate, result: Subsets) -> list[Posterior]:
    design, members = candidate.design, []
    whole = Factor.of(design.X, design.y, design.row_precision)
    for subset in result.sample:
        triangle = upper_root(whole.triangle[:, [*subset.columns, -1]])
        names = tuple(design.columns[j] for j in subset.columns)
        members.append(candidate.model.fit_factor(replace(whole, triangle=triangle, names=names)))
    return members
