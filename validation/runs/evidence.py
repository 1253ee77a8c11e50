"""The evidence of a user's own model, as a case of a run."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from validation.bridge.adapter import estimate_evidence
from validation.bridge.chains import autocorrelation_time, split_r_hat
from validation.bridge.constructs import inspect
from validation.bridge.density import ModelDensity
from validation.bridge.estimator import checked_options
from validation.bridge.result import Evidence
from validation.checks.record import Verdict
from validation.errors import InputError
from validation.runs.folder import Record
from validation.runs.loading import load_model
from validation.runs.result import log_evidence_entry
from validation.runs.sampling import Nuts
from validation.stack import as_datatree

log = logging.getLogger(__name__)

_LISTED = 12
_PRECISIONS = (0.1, 0.01, 0.001, 0.0001)


def run_evidence(
    reference: str,
    trace: Path | None = None,
    *,
    allow_improper: bool = False,
    seed: int = 0,
    method: str = "flow",
    max_evaluations: int | None = None,
    draws: int = 2000,
    chains: int = 4,
    target_accept: float = 0.9,
) -> Record:
    """Estimate the evidence of the model at FILE.py:NAME, sampling it if there is no trace."""
    checked_options(seed, method, max_evaluations)
    if not 0 < target_accept < 1:
        raise InputError(f"target_accept must lie between 0 and 1, not {target_accept}")
    tree = None if trace is None else as_datatree(trace)
    density = ModelDensity(load_model(reference))
    if tree is None:
        inspect(density, allow_improper=allow_improper)  # a refusal should not wait for sampling
        log.info("sampling %d chains of %d draws", chains, draws)
        # Without a gradient, PyMC's own sampler falls back on slice sampling.
        sampler = Nuts(density.model, "nutpie" if density.has_gradient else "pymc")
        tree = sampler.sample(draws=draws, chains=chains, seed=seed, target_accept=target_accept)
    log.info("estimating the evidence")
    estimate = estimate_evidence(
        density, tree, allow_improper, seed, method=method, max_evaluations=max_evaluations
    )
    names = [rv.name for rv in density.model.free_RVs]
    posterior = tree["posterior"].to_dataset()[names].transpose("chain", "draw", ...)
    entry = {
        "name": reference,
        "verdict": None if estimate.reliable else Verdict.INCONCLUSIVE,
        "log_evidence": log_evidence_entry(None, estimate),
        "bridge": _details(estimate) | {"dimension": density.dimension},
        "slowest": _slowest(posterior),
    }
    groups = {"posterior": posterior}
    if "sample_stats" in tree.children:
        statistics = tree["sample_stats"].to_dataset()
        groups["sample_stats"] = statistics[[n for n in ("diverging", "energy") if n in statistics]]
    return Record(entry, xr.DataTree.from_dict({k: v.drop_attrs() for k, v in groups.items()}))


def _details(estimate: Evidence) -> dict[str, Any]:
    # An error that cannot be trusted says nothing about how many draws would shrink it.
    finer = [mcse for mcse in _PRECISIONS if estimate.reliable and mcse < estimate.mcse]
    return {
        "method": estimate.method,
        "interval": estimate.interval(),
        "error_df": estimate.error_df,
        "draws": estimate.draws,
        "evaluations": estimate.evaluations,
        "overlap": estimate.overlap,
        "corrections": [asdict(correction) for correction in estimate.corrections],
        "draws_for": [{"mcse": mcse, "draws": estimate.draws_for(mcse)} for mcse in finer[:2]],
    }


def _slowest(posterior: xr.Dataset) -> list[dict[str, Any]]:
    """The scalars that mixed most slowly, slowest first."""
    arrays = {str(name): variable.to_numpy() for name, variable in posterior.items()}
    places = [(name, i) for name, array in arrays.items() for i in np.ndindex(array.shape[2:])]
    series = np.dstack([array.reshape(*array.shape[:2], -1) for array in arrays.values()])
    times, r_hats = autocorrelation_time(series), split_r_hat(series)
    rows = []
    for column in np.argsort(-times, kind="stable")[:_LISTED]:
        (name, index), values = places[column], series[..., column]
        rows.append(
            {
                "label": f"{name}{list(index)}" if index else name,
                "variable": name,
                "index": index,
                "mean": values.mean(),
                "sd": values.std(ddof=1),
                "ess": values.size / times[column],
                "r_hat": r_hats[column],
            }
        )
    return rows
