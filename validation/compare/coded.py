"""Evidence and leave-one-out for models that are given as code."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from validation.backends.base import Backend
from validation.backends.frameworks import DEFAULT_EFFORT, as_backend, draws_of
from validation.backends.roles import check_roles
from validation.backends.sampling import Effort
from validation.compare.models import MAX_CANDIDATES, against
from validation.compare.scales import ScaleCurves
from validation.compare.sensitivity import DEFAULT_SCALES, checked_scales, sensitivity
from validation.compare.widened import Widening
from validation.core.checks import Verdict
from validation.core.errors import InputError
from validation.core.text import quote
from validation.evidence.observed import Observed, Rows, Sense
from validation.evidence.odds import ModelProbabilities, model_probabilities
from validation.evidence.premises import Claim
from validation.evidence.result import Evidence
from validation.fit.base import Fit
from validation.fit.leave_one_out import pair_up
from validation.fit.result import log_evidence_entry, premise_entries
from validation.runs.folder import Finished, Record
from validation.runs.schema import ComparedEntry, ComparisonSummary, LeaveOneOut, ScaleEntry

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Options:
    """As for `validation.compare_models`."""

    prior: Any = None
    sensitivity: str | None = None
    scales: Sequence[float] = DEFAULT_SCALES
    allow_improper: bool = False
    roles: Mapping[str, str] | None = None
    same_data: bool = False
    effort: Effort = DEFAULT_EFFORT
    seed: int = 0


def compare(
    entrants: Mapping[str, tuple[Any, Any]], options: Options
) -> tuple[ModelProbabilities, dict[str, Evidence], Finished]:
    """Each entrant is a model, and its trace or None. Bad input is refused before any sampling."""
    if not 2 <= len(entrants) <= MAX_CANDIDATES:
        raise InputError(
            f"a comparison takes from 2 to {MAX_CANDIDATES} models, not {len(entrants)}"
        )
    before = model_probabilities(dict.fromkeys(entrants, 0.0), options.prior)
    scales = np.union1d(checked_scales(options.scales), [1.0])
    backends = {name: as_backend(model) for name, (model, _) in entrants.items()}
    roles = _own_roles(backends, options)
    if not options.same_data:
        _require_same_data(backends)
    varied = [
        n for n, b in backends.items() if options.sensitivity in [p.name for p in b.parameters]
    ]
    if options.sensitivity is not None and not varied:
        raise InputError(
            f"no model has a parameter {options.sensitivity!r}, whose prior could be varied"
        )

    fits, evidences = {}, {}
    seeds = np.random.default_rng(options.seed).integers(2**31, size=len(entrants)).tolist()
    for (name, backend), seed in zip(backends.items(), seeds, strict=True):
        log.info("weighing %s", name)
        trace = draws_of(backend, entrants[name][1], seed, options.effort)
        fits[name] = Fit(backend, trace, roles[name])
        evidences[name] = fits[name].evidence(seed, options.allow_improper)
    odds = model_probabilities(evidences, options.prior, same_data=options.same_data)

    alike = not any(p.doubts for p in odds.premises if p.claim == Claim.SAME_DATA)
    scores, notes = _left_out(list(fits.values()), alike=alike)
    curve: ScaleEntry | None = None
    if options.sensitivity is not None:
        curves: dict[str, Sequence[Evidence]] = {
            name: [each] * len(scales) for name, each in evidences.items()
        }
        for name in varied:
            found = sensitivity(
                fits[name],
                Widening.of(fits[name], options.sensitivity),
                scales,
                evidences[name],
                options.seed,
            )
            curves[name] = found.evidences
            notes.append(
                f"To vary the prior of {options.sensitivity!r} in {name}, {found.widened}."
            )
        held = [name for name in entrants if name not in varied]
        curve = ScaleCurves(scales.tolist(), curves, options.prior, options.same_data).to_entry(
            held
        )
        curve["of"] = options.sensitivity

    best, cases = max(evidences.values(), key=lambda evidence: evidence.log_evidence), []
    for i, (name, fit) in enumerate(fits.items()):
        entry: ComparedEntry = {
            "name": name,
            "verdict": None if odds.reliable else Verdict.INCONCLUSIVE,
            "log_evidence": log_evidence_entry(None, evidences[name]),
            "log_bayes_factor": against(evidences[name], best),
            "prior_probability": before.probabilities[i],
            "probability": odds.probabilities[i],
            "probability_mcse": odds.mcse[i],
            "leave_one_out": scores[i],
        }
        cases.append(Record(entry, xr.DataTree.from_dict(fit.groups())))
    summary: ComparisonSummary = {
        "rows": best.observed.rows if best.observed else 0,
        "evidence_of": "the observed variables",
        "proper": not any(term.improper for fit in fits.values() for term in fit.found.terms),
        "notes": notes,
        "reliable": odds.reliable,
        "warnings": odds.warnings,
        "premises": premise_entries(odds.premises),
        "scale": curve,
        "empirical_bayes": [],
        "predictions": None,
    }
    return odds, evidences, Finished(cases, summary)


def _own_roles(backends: Mapping[str, Backend], options: Options) -> dict[str, dict[str, str]]:
    """A role goes to every model that has a term of its name."""
    given, roles, flat = dict(options.roles or {}), {}, {}
    for name, backend in backends.items():
        found = backend.inspect()
        roles[name] = {term.name: given[term.name] for term in found.terms if term.name in given}
        flat[name] = {term.name for term in found.terms if term.improper and term.name not in given}
        try:
            check_roles(found, roles[name], options.allow_improper)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    for term in given.keys() - {term for own in roles.values() for term in own}:
        raise InputError(f"{term!r} has a role but is in none of the models")
    unshared = set().union(*flat.values()) - set.intersection(*flat.values())
    if unshared and "prior" not in given.values():
        raise InputError(
            f"the flat prior of {min(unshared)!r} is not in every model, so its arbitrary constant "
            "would not cancel: give it a proper prior"
        )
    return roles


def _require_same_data(backends: Mapping[str, Backend]) -> None:
    """Values that plainly differ. Weights, censoring and potentials wait for the evidences."""
    plain = {
        name: Observed.of(Rows.alike(each, Sense.DENSITY) for each in backend.observed().values())
        for name, backend in backends.items()
        if backend.observed()
        and not any(
            term.cut or (term.unchecked and term.kind != "parameter")
            for term in backend.inspect().terms
        )
    }
    first = next(iter(plain), "")
    for name, observed in plain.items():
        if difference := plain[first].difference(observed):
            raise InputError(
                f"cannot compare {quote(first)} with {quote(name)}: they are of different data "
                f"({difference}); if one only transforms the response and includes the Jacobian, "
                "pass same_data=True (--same-data)"
            )


def _left_out(fits: Sequence[Fit], *, alike: bool) -> tuple[list[LeaveOneOut], list[str]]:
    """Differences are given only where row is paired with row, and both are `alike` in sense."""
    scores = [fit.left_out and fit.left_out[0] for fit in fits]
    absent = LeaveOneOut(
        value=None, method="PSIS", mcse=0.0, warnings=["leave-one-out has no rows or too few draws"]
    )
    entries = [score.entry if score else absent for score in scores]
    data = [
        np.concatenate([np.zeros(0), *map(np.ravel, fit.backend.observed().values())])
        for fit in fits
    ]
    aligned = all(d.shape == data[0].shape and np.allclose(d, data[0], 1e-6, 0) for d in data)
    known = [score for score in scores if score and score.entry["value"] is not None]
    if not alike:
        return entries, [
            "The models may not describe the same data in the same sense, so their leave-one-out "
            "scores do not compare either."
        ]
    if any(fit.likelihood.doubts for fit in fits):
        return entries, ["A likelihood's mass is in doubt, so leave-one-out is not paired."]
    if not aligned or len({len(score.pointwise) for score in known}) != 1:
        return entries, [
            "The models do not observe the same rows in the same order, so "
            "leave-one-out is not paired."
        ]
    pair_up(known, len(known[0].pointwise))
    return entries, []
