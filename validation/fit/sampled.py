"""The evidence of a model from its twin alone, for where there is no reference."""

from typing import Any

from validation.backends.evidence import estimate_evidence
from validation.backends.pymc.density import ModelDensity
from validation.backends.pymc.forward import variable_evaluator
from validation.backends.pymc.samplers import sampler_for
from validation.backends.sampling import Effort, until_settled
from validation.backends.trace import Trace
from validation.data import Design
from validation.evidence.result import Evidence
from validation.fit.pairs import shipped_twin, twin_kind
from validation.fit.settings import PILOT_DRAWS, Settings


def sampled_evidence(
    model: Any, design: Design, seed: int = 0, *, draws: int = PILOT_DRAWS
) -> tuple[Evidence, Trace]:
    """NUTS, then the bridge. The draws hold the twin's free variables and its Deterministics."""
    Settings(draws=draws, seed=seed).most_draws(design.coefficients)
    twin = shipped_twin(model, design)
    sampler, density = sampler_for(twin, kind=twin_kind(model)), ModelDensity(twin)

    def attempt(effort: Effort, _: int) -> tuple[Trace, Effort]:
        return (trace := sampler(effort, seed)), effort.after(trace)

    trace = until_settled(attempt, Effort(draws, chains=4))
    evidence = estimate_evidence(density, trace, allow_improper=not model.proper, seed=seed)
    values = dict(trace.values)
    for variable in twin.deterministics:
        derived = variable_evaluator(twin, variable.name)(trace.end_to_end())
        values[variable.name] = derived.reshape(*trace.shape, *derived.shape[1:])
    return evidence, Trace(values, trace.statistics)
