"""Every look at one fit, as a verdict and a list of what to do next."""

import logging

import numpy as np
import xarray as xr

from validation.backends.roles import check_roles
from validation.checks.diagnose import chains, learning, predictive
from validation.core.checks import Cause, Check, Verdict
from validation.core.errors import InputError
from validation.core.text import listing
from validation.core.verdict import Fault, decide
from validation.evidence.premises import Claim
from validation.evidence.result import Evidence
from validation.fit.base import Fit
from validation.fit.result import Result
from validation.runs.schema import DiagnosisEntry, Row

log = logging.getLogger(__name__)

_MEANING = (Claim.ROLES, Claim.PRIOR, Claim.LIKELIHOOD)  # which are no fault of the chains
_SOUND = "The chains are healthy, and the model reproduces the main features of the data."


def diagnose(fit: Fit, seed: int, allow_improper: bool = False) -> tuple[Result, DiagnosisEntry]:
    log.info("checking the chains")
    slowest, places = chains.slowest(fit), chains.divergent_places(fit)
    log.info("simulating data")
    simulated = predictive.Simulations.of(fit, np.random.default_rng([seed, 3]))
    statistics = simulated.statistics()
    log.info("estimating the evidence")
    evidence, of_evidence = _evidence(fit, seed, allow_improper)
    found = [
        chains.check_chains(slowest, len(fit.labels)),
        chains.check_divergences(fit, places),
        predictive.check_replicates(statistics),
        (of_evidence, []),
    ]
    checks, advice = (
        tuple(check for check, _ in found),
        [text for _, each in found for text in each],
    )
    if (
        checks[0].verdict != Verdict.PASS
        and slowest
        and (funnel := chains.funnel_advice(fit, slowest[0]["label"]))
    ):
        advice = list(dict.fromkeys([funnel, *advice]))
    if of_evidence.verdict == Verdict.INCONCLUSIVE and not advice:
        advice.append(
            "Make sure that the trace is of this model and these data, then take more draws."
        )
    influential = _influential(fit)
    limit = fit.left_out.limit if fit.left_out else np.inf
    if doubtful := [row["label"] for row in influential if row["pareto_k"] > limit]:
        advice.append(
            f"Look at {listing(doubtful)}: leaving out such a row moves the posterior so far that "
            "leave-one-out is unreliable. It may be an outlier, or all that is known of its group."
        )
    taught, before = learning.learning(fit, simulated.prior)
    advice += [*learning.learning_advice(taught), *simulated.prior_advice()]

    groups = fit.groups() | simulated.groups()
    columns = list(
        dict.fromkeys(row["column"] for row in (*slowest[: chains.LISTED], *places, *taught))
    )
    groups["shown"] = _labelled(fit.scalars[..., columns], [fit.labels[j] for j in columns])
    if before is not None:
        groups["shown_prior"] = _labelled(before[None], [row["label"] for row in taught])
    fault = Fault(Cause.SAMPLER, "These draws are not from one posterior.")
    agreed = _SOUND if statistics else "The chains are healthy."
    result = Result(
        *decide(checks, agreed, lambda _: fault),
        checks,
        evidence=evidence,
        trace=xr.DataTree.from_dict(groups),
    )
    return result, {
        **result.to_dict(),
        "coefficients": None,
        "advice": advice,
        "notes": [*simulated.notes, *(evidence.warnings if evidence and evidence.reliable else ())],
        "chains": fit.points.shape[0],
        "draws": fit.points.shape[1],
        "parameters": len(fit.labels),
        "slowest": slowest[: chains.LISTED],
        "divergences": places,
        "predictive": statistics,
        "leave_one_out": fit.left_out[0].entry if fit.left_out else None,
        "influential": influential,
        "learning": taught,
    }


def _labelled(values: np.ndarray, labels: list[str]) -> xr.Dataset:
    coords = {"chain": range(len(values)), "draw": range(values.shape[1]), "quantity": labels}
    return xr.DataArray(values, coords, list(coords)).to_dataset(name="value")


def _evidence(fit: Fit, seed: int, allow_improper: bool) -> tuple[Evidence | None, Check]:
    """The estimate also tests that the draws follow the density, even under a flat prior."""
    check_roles(fit.found, fit.roles or {}, allow_improper=True)
    try:
        evidence = fit.evidence(seed, allow_improper=True)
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
    return evidence, Check(
        "evidence",
        Verdict.PASS,
        "the draws follow the density; log evidence "
        f"{evidence.log_evidence:.4f} ± {evidence.mcse:.2g}",
    )


def _influential(fit: Fit) -> list[Row]:
    """The rows of greatest Pareto k, and those that the others predict worst."""
    if fit.left_out is None:
        return []
    score, pareto_k, labels, _ = fit.left_out
    rows = dict.fromkeys([*np.argsort(-pareto_k)[:6], *np.argsort(score.pointwise)[:3]])
    return [
        {"label": labels[i], "pareto_k": pareto_k[i], "log_density": score.pointwise[i]}
        for i in rows
    ]
