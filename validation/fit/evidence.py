"""`evidence`: the estimate for a user's own model, as a case of a run."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from validation.backends.frameworks import load_any_model
from validation.backends.reader import trace_files
from validation.backends.sampling import Effort
from validation.core.chains import autocorrelation_time, split_r_hat
from validation.core.checks import Verdict
from validation.core.errors import InputError
from validation.evidence.estimator import checked_options
from validation.evidence.result import Evidence
from validation.fit.base import Fit
from validation.fit.result import log_evidence_entry
from validation.runs.folder import Finished, Record
from validation.runs.schema import BridgeEntry, EvidenceEntry, Row

log = logging.getLogger(__name__)

_LISTED = 12
_PRECISIONS = (0.1, 0.01, 0.001, 0.0001)


def run_evidence(
    reference: str,
    trace: Sequence[Path] | None = None,
    *,
    allow_improper: bool = False,
    roles: Mapping[str, str] | None = None,
    seed: int = 0,
    method: str = "flow",
    max_evaluations: int | None = None,
    target_mcse: float | None = None,
    draws: int = 2000,
    chains: int = 4,
    target_accept: float = 0.9,
    ask: Callable[[Fit], Callable[[Finished], Finished]] | None = None,
) -> Finished:
    """Estimate the evidence of the model at FILE.py:NAME, sampling it if there is no trace.

    `ask` sees the fit before it is sampled, and returns what adds its own results to the run.
    """
    checked_options(seed, method, max_evaluations, target_mcse)
    if not 0 < target_accept < 1:
        raise InputError(f"target_accept must lie between 0 and 1, not {target_accept}")
    paths = trace_files(trace) if trace else None
    fit = Fit(
        load_any_model(reference), paths, roles=roles, allow_improper=allow_improper, seed=seed
    )
    fit.target_mcse = target_mcse or fit.target_mcse  # for the hypotheses
    answered = ask(fit) if ask else lambda run: run
    if not paths:  # once, since the user has chosen the acceptance rate
        fit.require_roles()
        log.info("sampling %d chains of %d draws", chains, draws)
        fit.trace = fit.backend.sampler()(Effort(draws, chains, target_accept), seed)
    estimate = fit.estimate_by(
        method=method, max_evaluations=max_evaluations, target_mcse=target_mcse
    )
    for warning in estimate.warnings:
        log.warning("%s", warning)
    entry: EvidenceEntry = {
        "name": reference,
        "verdict": None if estimate.reliable else Verdict.INCONCLUSIVE,
        "log_evidence": log_evidence_entry(None, estimate),
        "bridge": _details(estimate, fit.backend.dimension),
        "slowest": _slowest(fit),
    }
    return answered(Finished([Record(entry, fit.tree())]))


def _details(estimate: Evidence, dimension: int) -> BridgeEntry:
    # An error that cannot be trusted says nothing about how many draws would shrink it.
    finer = [mcse for mcse in _PRECISIONS if estimate.reliable and mcse < estimate.mcse]
    return {
        "method": estimate.method,
        "interval": estimate.interval(),
        "error_df": estimate.error_df,
        "draws": estimate.draws,
        "evaluations": estimate.evaluations,
        "overlap": estimate.overlap,
        "dimension": dimension,
        "corrections": [asdict(correction) for correction in estimate.corrections],
        "draws_for": [{"mcse": mcse, "draws": estimate.draws_for(mcse)} for mcse in finer[:2]],
        "integrated_out": asdict(estimate.integrated_out) if estimate.integrated_out else None,
        "modes": estimate.modes,
    }


def _slowest(fit: Fit) -> list[Row]:
    """The scalars that mixed most slowly, slowest first."""
    if not fit.backend.dimension:
        return []
    places = [
        (p.shown_as or p.name, i) for p in fit.backend.parameters for i in np.ndindex(p.shape)
    ]
    times, r_hats = autocorrelation_time(fit.scalars), split_r_hat(fit.scalars)
    return [
        {
            "label": fit.backend.labels[j],
            "variable": places[j][0],
            "index": places[j][1],
            "mean": fit.scalars[..., j].mean(),
            "sd": fit.scalars[..., j].std(ddof=1),
            "ess": len(fit.flat) / times[j],
            "r_hat": r_hats[j],
        }
        for j in np.argsort(-times, kind="stable")[:_LISTED]
    ]
