"""How far the data move the odds that a term belongs (Hinne and others 2020)."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy import special

from analytic.arrays import FloatArray
from analytic.covariates import Term
from validation.data import Design
from validation.evidence.result import Evidence
from validation.runs.schema import InclusionEntry


def fixed_terms(design: Design) -> list[Term]:
    """Without the intercept."""
    return [term for term in dict.fromkeys(design.covariates.terms) if term.factors]


def _terms_of(design: Design) -> dict[Hashable, str]:
    """Keyed so that a:b is b:a. Each column of a group term counts, as (1|g) and (x|g)."""
    terms = () if design.is_null else design.written_terms
    found: dict[Hashable, str] = {term.factors: term.name for term in terms if term.factors}
    for k, group in enumerate(design.groups):
        written = design.recipe and design.recipe.groups[k].effects.products.written
        for term in written or group.terms:
            name = f"({term.name if term.factors else 1}|{group.name})"
            found[term.factors, frozenset(group.name.split(":"))] = name
    return found


def inclusion(
    designs: Sequence[Design], evidences: Sequence[Evidence], prior: FloatArray
) -> dict[str, InclusionEntry]:
    """For each term that some of the models have and others lack."""
    each = [_terms_of(design) for design in designs]
    log_z, errors = np.array([(e.log_evidence, e.mcse) for e in evidences]).T
    found = {}
    for key, name in {key: name for terms in each for key, name in terms.items()}.items():
        holds = np.array([key in terms for terms in each])
        sides = [side & (prior > 0) for side in (holds, ~holds)]
        if not all(side.any() for side in sides):
            continue
        joint = [log_z[side] + np.log(prior[side]) for side in sides]
        shares = np.concatenate(
            [special.softmax(j) * errors[s] for j, s in zip(joint, sides, strict=True)]
        )
        log_odds = special.logsumexp(joint[0]) - special.logsumexp(joint[1])
        found[name] = inclusion_entry(prior[holds].sum(), log_odds, float(np.linalg.norm(shares)))
    return found


def inclusion_entry(prior: float, log_odds: float, mcse: float = 0.0) -> InclusionEntry:
    return {
        "prior_probability": prior,
        "probability": special.expit(log_odds),
        "log_bayes_factor": {"value": log_odds - special.logit(prior), "mcse": mcse},
    }
