"""What results.json says of each compared model, and of each design."""

from collections.abc import Sequence

from numpy.random import Generator

from analytic import EmpiricalBayes, Factor
from analytic.comparison.goodness import log_likelihood_at, max_log_likelihood
from validation.compare.candidates import Candidate
from validation.compare.fitted import Fitted, known_noise_precision
from validation.data import Design
from validation.fit.effects import effects_of
from validation.fit.leave_one_out import leave_one_out, pair_up, plugged_in
from validation.fit.result import coefficients_of
from validation.fit.specs import spell
from validation.runs.schema import ComparedEntry, Row


def case_entries(
    candidates: Sequence[Candidate], fits: Sequence[Fitted], streams: Sequence[Generator]
) -> list[ComparedEntry]:
    """All but their odds."""
    each = list(zip(candidates, fits, streams, strict=True))
    scores = [leave_one_out(fitted.posterior, c.design, rng) for c, fitted, rng in each]
    pair_up(scores, len(candidates[0].design.y))
    return [
        {**_entry(candidate, fitted), "leave_one_out": score.entry}
        for (candidate, fitted, _), score in zip(each, scores, strict=True)
    ]


def _entry(candidate: Candidate, fitted: Fitted) -> ComparedEntry:
    model, design, posterior = candidate.model, candidate.design, fitted.posterior
    entry: ComparedEntry = {
        "name": candidate.name,
        "formula": design.formula,
        "model": spell(model),
        "columns": 0 if design.is_null else len(design.columns),
        "coefficients": {} if design.is_null else coefficients_of(design, posterior.mean),
        "effects": effects_of(design, posterior),
        "log_evidence": fitted.log_evidence_entry,
        "log_fit": None,
        "log_occam_factor": None,
    }
    if model.models_inputs:  # the evidence is of X too, and does not split so
        return entry | {"max_log_likelihood": None}
    if model.discrete or design.groups or design.offset is not None:
        fit = float(plugged_in(posterior, design).sum())
    else:
        noise = known_noise_precision(model)
        fit = log_likelihood_at(posterior.factor, posterior.mean, noise)
        entry["max_log_likelihood"] = max_log_likelihood(posterior.factor, noise)
    return entry | {"log_fit": fit, "log_occam_factor": fitted.evidence.log_evidence - fit}


def empirical_bayes_entries(design: Design, factor: Factor) -> list[Row]:
    """One entry, or none for several responses or for data that are all zeros."""
    if (
        coded := design.symmetric()
    ) is not design:  # this prior is no user's, so it has no baseline
        factor = Factor.of(coded.X, coded.y, coded.row_precision)
    try:
        best = EmpiricalBayes().fit_factor(factor)
    except ValueError:
        return []
    return [
        {
            "formula": design.formula,
            "weight_precision": best.weight_precision,
            "noise_precision": best.noise_precision,
            "effective_parameters": best.effective_parameters,
            "columns": factor.columns,
            "maximised_log_evidence": best.log_evidence,
            "curve": best.curve._asdict(),
            "notes": best.notes,
        }
    ]
