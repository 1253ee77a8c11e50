"""`diagnose`: every look at one fit, as a verdict and a list of what to do next."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from validation.backends.discrete.grid import UnsummableError
from validation.backends.discrete.summed import summed
from validation.backends.frameworks import as_written
from validation.backends.sampling import checked_effort
from validation.checks.diagnose import chains, learning, predictive, suitability
from validation.checks.diagnose.latents import SummedLatents
from validation.core.arrays import Arrays
from validation.core.checks import Cause, Check, Verdict
from validation.core.errors import InputError
from validation.core.precision import USUAL_TARGET
from validation.core.text import listing
from validation.core.verdict import Fault, decide
from validation.evidence.premises import Claim
from validation.evidence.result import Evidence
from validation.fit.base import Fit
from validation.fit.code_residuals import Observations
from validation.fit.leave_one_out import LeftOut
from validation.fit.result import Result
from validation.report import describe
from validation.report.blocks import Block
from validation.residuals.statistics import Statistic
from validation.runs.schema import DiagnosisEntry, Row

log = logging.getLogger(__name__)

_MEANING = (Claim.ROLES, Claim.PRIOR, Claim.LIKELIHOOD)  # which are no fault of the chains
_SOUND = {
    "none": "The chains are healthy, and the residuals show no misfit.",
    "advice": "The chains are healthy, and no misfit is both sure and large: see the advice.",
}
_MISFIT = Fault(Cause.MODEL, "The model does not suit its data.")
_UNASKED = Check(
    "evidence",
    Verdict.SKIPPED,
    "skipped as asked, so nothing tests that the draws are this model's",
)
_FAULT = Fault(Cause.SAMPLER, "These draws are not from one posterior.")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis(Result):
    """A `Result` for one fit.

    Attributes
    ----------
    advice
        What to do next, the most pressing first.
    evidence
        The estimate from the draws. None if there is none, if it was skipped, or if a prior is
        flat and not allowed.
    """

    advice: tuple[str, ...]
    command = "diagnose"

    def _describe(self) -> Iterable[Block]:
        return describe(self.as_run().record(self.command))


def diagnose(
    model: Any,
    trace: Any = None,
    *,
    allow_improper: bool = False,
    roles: Mapping[str, str] | None = None,
    draws: int = 2000,
    chains: int = 4,
    seed: int = 0,
    predictors: Any = None,
    statistics: Any = None,
    target_accept: float | None = None,
    evidence: bool = True,
    target_mcse: float | None = USUAL_TARGET,
) -> Diagnosis:
    """Check one fit's chains, residuals, priors and evidence, and say what to do next.

    A pass is weaker than `crosscheck`'s, since nothing exact is known.

    Parameters
    ----------
    model, trace, allow_improper, roles, seed, target_mcse
        As for `estimate_evidence`.
    draws, chains, target_accept
        How to sample the model, if there is no trace.
    predictors
        A DataFrame, or a mapping of names to arrays, with a number or a label for each observed
        row. The residuals are tested against these, as well as against the model's own.
    statistics
        A function of an observed variable's array that returns a number; or a list of them, or a
        mapping of names to them. Each is set beside its values on replicates.
    evidence
        False skips the evidence, and with it the test that the draws follow the density.
    """
    effort = checked_effort(draws, chains, seed)
    if target_accept is not None:
        if not (isinstance(target_accept, Real) and 0 < target_accept < 1):
            raise InputError(f"target_accept must lie between 0 and 1, not {target_accept!r}")
        if trace is not None:
            raise InputError("target_accept is for sampling, so it has no use with a trace")
        effort = replace(effort, target_accept=float(target_accept))
    backend, skipped = as_written(model), None if evidence else _UNASKED
    try:
        backend = backend if backend is model else summed(backend)
    except UnsummableError as error:
        skipped = Check("evidence", Verdict.SKIPPED, f"skipped: {error}")
    fit = Fit(
        backend,
        trace,
        roles=roles,
        allow_improper=True,
        effort=effort,
        seed=seed,
        target_mcse=target_mcse,
    )
    observed = fit.backend.observed()  # what can be refused is refused before any sampling
    more = suitability.checked_predictors(predictors, observed)
    own = suitability.checked_statistics(statistics, observed)
    return _diagnosis(fit, more, own, allow_improper, skipped)


def _diagnosis(
    fit: Fit,
    more: Arrays,
    own: Mapping[str, Statistic],
    allow_improper: bool,
    skipped: Check | None,
) -> Diagnosis:
    """If the evidence is `skipped`, that check says why."""
    slowest, places = chains.slowest(fit), chains.divergent_places(fit)
    log.info("simulating data")
    simulated = predictive.Simulations.of(fit, rng := np.random.default_rng([fit.seed, 3]))
    observations = Observations(fit.backend, fit.found, fit.roles, fit.flat)
    residuals = observations.residuals(fit.seed, more, own)
    found = [chains.check_chains(fit, slowest), chains.check_divergences(fit, places)]
    if latents := SummedLatents.of(fit, np.random.default_rng([fit.seed, 7])):
        healthy = found[0][0].verdict in (Verdict.PASS, Verdict.SKIPPED)
        found.append(latents.check(trusted=healthy, alone=not fit.backend.dimension))
    evidence, of_evidence = (None, skipped) if skipped else _evidence(fit, allow_improper)
    of_draws = (*(check for check, _ in found), of_evidence)
    trusted = all(check.verdict in (Verdict.PASS, Verdict.SKIPPED) for check in of_draws)
    of_residuals, on_residuals = suitability.check_residuals(residuals, trusted)
    checks = (*of_draws[:-1], of_residuals, of_evidence)
    advice = [text for _, each in found for text in each]
    unhealthy = slowest and checks[0].verdict != Verdict.PASS
    if unhealthy and (funnel := chains.funnel_advice(fit, slowest[0]["label"])):
        advice = list(dict.fromkeys([funnel, *advice]))
    if of_evidence.verdict == Verdict.INCONCLUSIVE and not advice:
        advice = ["Make sure that the trace is of this model and these data, then take more draws."]
    advice += on_residuals
    influential = _influential(score := fit.leave_one_out)
    if doubtful := [row["label"] for row in influential if row["pareto_k"] > score.limit]:
        advice.append(
            f"Look at {listing(doubtful)}: leaving out such a row moves the posterior so far that "
            "leave-one-out is unreliable. It may be an outlier, or all that is known of its group."
        )
    taught, before = learning.learning(fit, simulated.prior)
    advice += [*learning.learning_advice(taught), *simulated.prior_advice()]

    tree, labels, slowest = fit.tree(), fit.backend.labels, slowest[: chains.LISTED]
    columns = list(dict.fromkeys(row["column"] for row in (*slowest, *places, *taught)))
    for name, group in simulated.groups().items():
        tree[name] = group
    tree["shown"] = _labelled(fit.scalars[..., columns], [labels[j] for j in columns])
    if before is not None:
        tree["shown_prior"] = _labelled(before[None], [row["label"] for row in taught])
    details: DiagnosisEntry = {
        "coefficients": None,
        "advice": advice,
        "notes": [*simulated.notes, *(evidence.warnings if evidence and evidence.reliable else ())],
        "chains": fit.points.shape[0],
        "draws": fit.points.shape[1],
        "parameters": len(labels),
        "slowest": slowest,
        "divergences": places,
        "predictive": [],
        "residuals": residuals,
        "left_out_quantiles": simulated.left_out(fit, observations, rng),
        "leave_one_out": score.entry,
        "influential": influential,
        "learning": taught,
        "latents": latents.rows() if latents else [],
    }
    sound = _SOUND.get(residuals["standing"], "The chains are healthy.")
    decision = decide(checks, sound, lambda check: _MISFIT if check is of_residuals else _FAULT)
    rest: Any = {"advice": tuple(advice), "details": details, "seed": fit.seed}
    return Diagnosis(*decision, checks, evidence=evidence, trace=tree, **rest)


def _labelled(values: np.ndarray, labels: list[str]) -> xr.Dataset:
    coords = {"chain": range(len(values)), "draw": range(values.shape[1]), "quantity": labels}
    return xr.DataArray(values, coords, list(coords)).to_dataset(name="value")


def _evidence(fit: Fit, allow_improper: bool) -> tuple[Evidence | None, Check]:
    """The estimate also tests that the draws follow the density, even under a flat prior."""
    try:
        evidence = fit.evidence
    except InputError as error:
        return None, Check("evidence", Verdict.INCONCLUSIVE, f"there is no estimate: {error}")
    premises = {premise.claim: premise for premise in evidence.premises}
    if doubts := [d for p in evidence.premises if p.claim not in _MEANING for d in p.doubts]:
        return evidence, Check("evidence", Verdict.INCONCLUSIVE, f"unreliable: {doubts[0]}")
    if evidence.unvisited:
        missed = f"about {evidence.unvisited:.1%} of the posterior lies where no chain went"
        return evidence, Check("evidence", Verdict.INCONCLUSIVE, missed)
    sound = "the draws follow the density, but"
    if not evidence.reliable:
        detail = f"{sound} the evidence is unreliable: {evidence.warnings[0]}"
        return evidence, Check("evidence", Verdict.SKIPPED, detail)
    if not allow_improper and premises[Claim.PRIOR].standing == "caller's":
        detail = f"skipped: {sound} an improper prior has no evidence"
        return None, Check("evidence", Verdict.SKIPPED, detail)
    value = f"log evidence {evidence.log_evidence:.4f} ± {evidence.mcse:.2g}"
    return evidence, Check("evidence", Verdict.PASS, f"the draws follow the density; {value}")


def _influential(score: LeftOut) -> list[Row]:
    """The rows of greatest Pareto k, and those that the others predict worst."""
    k, densities = score.pareto_k, score.pointwise
    rows = dict.fromkeys([*np.argsort(-k)[:6], *np.argsort(densities)[:3]])
    return [{"label": score.labels[i], "pareto_k": k[i], "log_density": densities[i]} for i in rows]
