"""The evidence of a user's own model, as a case of a run."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from validation.backends.base import as_shown
from validation.backends.evidence import estimate_evidence
from validation.backends.frameworks import as_backend, load_any_model
from validation.backends.reader import trace_files
from validation.backends.roles import check_roles
from validation.backends.sampling import Effort
from validation.core.arrays import Arrays
from validation.core.chains import autocorrelation_time, split_r_hat
from validation.core.checks import Verdict
from validation.core.errors import InputError
from validation.evidence.estimator import checked_options
from validation.evidence.result import Evidence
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
    draws: int = 2000,
    chains: int = 4,
    target_accept: float = 0.9,
) -> Finished:
    """Estimate the evidence of the model at FILE.py:NAME, sampling it if there is no trace."""
    checked_options(seed, method, max_evaluations)
    if not 0 < target_accept < 1:
        raise InputError(f"target_accept must lie between 0 and 1, not {target_accept}")
    paths = trace_files(trace) if trace else None
    density = as_backend(load_any_model(reference))
    given = density.read(paths) if paths else None
    if given is None:
        check_roles(density.inspect(), roles or {}, allow_improper)  # before the wait for draws
        log.info("sampling %d chains of %d draws", chains, draws)
        given = density.sampler()(Effort(draws, chains, target_accept), seed)
    log.info("estimating the evidence")
    estimate = estimate_evidence(
        density,
        given,
        allow_improper,
        seed,
        method=method,
        max_evaluations=max_evaluations,
        roles=roles,
    )
    for warning in estimate.warnings:
        log.warning("%s", warning)
    kept, axes = as_shown(density, given)
    entry: EvidenceEntry = {
        "name": reference,
        "verdict": None if estimate.reliable else Verdict.INCONCLUSIVE,
        "log_evidence": log_evidence_entry(None, estimate),
        "bridge": _details(estimate, density.parameters[-1].columns.stop),
        "slowest": _slowest(kept.values, [text for p in density.parameters for text in p.labels]),
    }
    return Finished([Record(entry, kept.to_tree(axes))])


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


def _slowest(arrays: Arrays, labels: Sequence[str]) -> list[Row]:
    """The scalars that mixed most slowly, slowest first."""
    places = [(name, i) for name, array in arrays.items() for i in np.ndindex(array.shape[2:])]
    series = np.dstack([array.reshape(*array.shape[:2], -1) for array in arrays.values()])
    times, r_hats = autocorrelation_time(series), split_r_hat(series)
    rows: list[Row] = []
    for column in np.argsort(-times, kind="stable")[:_LISTED]:
        (name, index), values = places[column], series[..., column]
        rows.append(
            {
                "label": labels[column],
                "variable": name,
                "index": index,
                "mean": values.mean(),
                "sd": values.std(ddof=1),
                "ess": values.size / times[column],
                "r_hat": r_hats[column],
            }
        )
    return rows
