"""The evidence of a model from its twin alone, for where there is no reference."""

from dataclasses import replace
from typing import Any

import xarray as xr

from validation.bridge.adapter import estimate_evidence
from validation.bridge.density import ModelDensity
from validation.bridge.result import Evidence
from validation.checks.health import MAX_DIVERGENT, TARGET_ACCEPT
from validation.data import Design
from validation.runs.pairs import shipped_twin, twin_kind
from validation.runs.sampling import Nuts
from validation.runs.settings import PILOT_DRAWS, Settings


def sampled_evidence(
    model: Any, design: Design, seed: int = 0, *, draws: int = PILOT_DRAWS
) -> tuple[Evidence, xr.DataTree]:
    """NUTS, then the bridge. The draws hold the twin's free variables and its Deterministics."""
    Settings(draws=draws, seed=seed).most_draws(design.X.shape[1] * len(design.responses))
    twin = shipped_twin(model, design)
    nuts, density = Nuts(twin, kind=twin_kind(model)), ModelDensity(twin)
    for accept in TARGET_ACCEPT:
        trace = nuts.sample(draws=draws, chains=4, seed=seed, target_accept=accept)
        if (divergent := float(trace["sample_stats"]["diverging"].mean())) <= MAX_DIVERGENT:
            break
    evidence = estimate_evidence(density, trace, allow_improper=not model.proper, seed=seed)
    if divergent > MAX_DIVERGENT:
        warnings = (*evidence.warnings, f"{divergent:.1%} of the draws are divergent")
        evidence = replace(evidence, reliable=False, warnings=warnings)
    points = density.unconstrain(trace["posterior"].to_dataset()).reshape(-1, density.dimension)
    for variable in twin.deterministics:
        values = density.batched(*density.express([variable]))(points)
        dims = ["chain", "draw", *(f"{variable.name}_dim_{i}" for i in range(values.ndim - 1))]
        trace["posterior"][variable.name] = xr.Variable(
            dims, values.reshape(4, draws, *values.shape[1:])
        )
    return evidence, trace
