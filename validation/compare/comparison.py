"""The one comparison: fits weighed by evidence and by leave-one-out, wherever they came from."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from validation.core.arrays import Arrays
from validation.core.checks import Verdict
from validation.core.errors import InputError
from validation.core.text import listing
from validation.evidence.odds import (
    BayesFactor,
    ModelProbabilities,
    bayes_factor,
    model_probabilities,
)
from validation.evidence.premises import Claim
from validation.evidence.result import Evidence
from validation.fit.base import Fit
from validation.fit.leave_one_out import pair_up
from validation.fit.predictions import Predictions
from validation.fit.result import log_evidence_entry
from validation.fit.stated import stated
from validation.report import Described, describe, publish
from validation.report.blocks import Block
from validation.runs.folder import Finished, Record
from validation.runs.schema import ComparedEntry, ComparisonSummary, LeaveOneOut

log = logging.getLogger(__name__)

MAX_MODELS = 200


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Described, ModelProbabilities):
    """Models of the same data, weighed against each other.

    Attributes
    ----------
    names, probabilities, mcse
        Each model's name, its posterior probability, and the Monte Carlo error of that.
    reliable, warnings, premises
        It is reliable if every evidence is, and none of its own premises is in doubt.
    evidences
        Each model's `Evidence`, by name.
    leave_one_out
        Each model's `value`, and its `difference` from the best with the paired `difference_se`.
    """

    evidences: Mapping[str, Evidence]
    leave_one_out: Mapping[str, LeaveOneOut]
    _cases: Sequence[Record]
    _summary: ComparisonSummary
    _predictions: Predictions | None = None
    _same_data: bool
    _seed: int

    def bayes_factor(self, name: str, against: str) -> BayesFactor:
        """Of the model `name` over the model `against`."""
        return bayes_factor(
            self.evidences[name], self.evidences[against], same_data=self._same_data
        )

    def against(self, null: str) -> Self:
        """The same, with the Bayes factors of its table and its report over the model `null`."""
        null, entries = null_among(self.names, null), []
        for name in self.names:
            ratio = self.bayes_factor(name, null)
            mcse = 0.0 if name == null else ratio.mcse
            entries.append({"log_bayes_factor": {"value": ratio.log_bayes_factor, "mcse": mcse}})
        return self.extended(entries, {"null": null}, self._predictions)

    def doubted(self, doubt: str) -> Self:
        warnings, verdict = (doubt, *self.warnings), {"verdict": Verdict.INCONCLUSIVE}
        summary: ComparisonSummary = {"reliable": False, "warnings": warnings}
        marked = self.extended([verdict] * len(self.names), summary, self._predictions)
        return replace(marked, reliable=False, warnings=warnings)

    def extended(
        self,
        entries: Iterable[Any],
        summary: ComparisonSummary,
        predictions: Predictions | None = None,
    ) -> Self:
        """With more keys of results.json: for each model in turn, and for the whole."""
        pairs = zip(self._cases, entries, strict=True)
        cases = [replace(case, entry=case.entry | more) for case, more in pairs]
        notes = list(dict.fromkeys([*self._summary["notes"], *summary.get("notes", ())]))
        summary = {**self._summary, **summary, "notes": notes}
        return replace(self, _cases=cases, _summary=summary, _predictions=predictions)

    def examined(self, fits: Mapping[str, Fit], predictors: Arrays | None = None) -> Self:
        """With the residuals of the most probable model, which may be the best of a bad lot."""
        best = max(self._cases, key=lambda case: cast(ComparedEntry, case.entry)["probability"])
        found = {"residuals": fits[best.entry["name"]].residuals(predictors)}
        entries = [found if case is best else {} for case in self._cases]
        return self.extended(entries, {}, self._predictions)

    def as_run(self) -> Finished:
        cases = [case if case.trace else case.entry for case in self._cases]
        return Finished(
            cases, self._summary, self._predictions.tables() if self._predictions else {}
        )

    def report(self, out: str | os.PathLike[str] | None = None, *, overwrite: bool = False) -> Path:
        """Store the run in the folder `out`, by default under reports/, and return its page."""
        return publish(self.as_run(), "compare", out, seed=self._seed, overwrite=overwrite)

    def _describe(self) -> Iterable[Block]:
        return describe(self.as_run().record("compare"))


def compare(
    fits: Mapping[str, Fit], prior: Any = None, *, same_data: bool = False, seed: int = 0
) -> Comparison:
    """`prior` and `same_data` are as for `model_probabilities`. `seed` is only recorded."""
    model_probabilities(dict.fromkeys(fits, 0.0), prior)  # refuse a bad prior before any fitting
    evidences = {name: _evidence(name, fit) for name, fit in fits.items()}
    odds, entries = standings(evidences, prior, same_data=same_data)
    summary: ComparisonSummary = {
        "notes": _pair_rows(list(fits.values()), odds),
        "reliable": odds.reliable,
        "warnings": odds.warnings,
        "scale": None,
        "empirical_bayes": [],
        "predictions": None,
    }
    for entry, fit in zip(entries, fits.values(), strict=True):
        estimate = None if fit.reference else fit.estimate
        entry["log_evidence"] = log_evidence_entry(fit.reference, estimate)
        entry["leave_one_out"] = fit.leave_one_out.entry
        entry["priors"] = stated(fit)["priors"]
    return Comparison(
        **vars(odds),
        evidences=evidences,
        leave_one_out={name: fit.leave_one_out.entry for name, fit in fits.items()},
        _cases=[Record(entry, fits[entry["name"]].tree()) for entry in entries],
        _summary=summary,
        _same_data=same_data,
        _seed=seed,
    )


def null_among(names: Sequence[str], null: str) -> str:
    """By its name, in which spaces do not count, or else by its place from 1."""
    places = {str(place): name for place, name in enumerate(names, start=1)}
    spellings = places | {"".join(name.split()): name for name in names}
    if (found := spellings.get("".join(str(null).split()))) is None:
        raise InputError(f"the null must be one of {listing(names)}, or its place from 1")
    return null if null in names else found


def standings(
    evidences: Mapping[str, Evidence], prior: Any = None, *, same_data: bool = False
) -> tuple[ModelProbabilities, list[ComparedEntry]]:
    """The odds, and each model's share of them as results.json has it."""
    before = model_probabilities(dict.fromkeys(evidences, 0.0), prior)
    odds = model_probabilities(evidences, prior, same_data=same_data)
    best = max(evidences.values(), key=lambda evidence: evidence.log_evidence)
    ratios = [bayes_factor(evidence, best) for evidence in evidences.values()]
    return odds, [
        {
            "name": name,
            "prior_probability": before.probabilities[i],
            "probability": odds.probabilities[i],
            "probability_mcse": odds.mcse[i],
            "log_bayes_factor": {
                "value": ratios[i].log_bayes_factor,
                "mcse": 0.0 if evidence is best else ratios[i].mcse,
            },
        }
        for i, (name, evidence) in enumerate(evidences.items())
    ]


def _evidence(name: str, fit: Fit) -> Evidence:
    try:
        if fit.reference is None:
            log.info("weighing %s by its draws", name)
        return fit.evidence
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _pair_rows(fits: Sequence[Fit], odds: ModelProbabilities) -> list[str]:
    """Give leave-one-out its differences, if row can be paired with row. If not, say why."""
    scores, first = [fit.leave_one_out for fit in fits], fits[0].responses
    if any(premise.doubts for premise in odds.premises if premise.claim == Claim.SAME_DATA):
        return [
            "The models may not describe the same data in the same sense, so their leave-one-out "
            "scores do not compare either."
        ]
    if not all(score.normalised for score in scores):
        return ["A likelihood's mass is in doubt, so leave-one-out is not paired."]
    sizes = {score.size for score in scores if score.size}
    responses = (fit.responses for fit in fits)
    aligned = all(y.shape == first.shape and np.allclose(y, first, 1e-6, 0) for y in responses)
    if len(sizes) > 1 or not aligned:
        why = "The models do not observe the same rows in the same order"
        return [f"{why}, so leave-one-out is not paired."]
    pair_up(scores, max(sizes, default=0))
    return []
