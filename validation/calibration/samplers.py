"""Samplers that compile once and then refit a model as its `pm.Data` change.

A refit takes milliseconds, so these return plain arrays: labelling them for ArviZ would cost as
much as drawing them. Each keeps to one core, since simulations are what runs in parallel.
"""

import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_fn
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers

from validation.bridge.batching import BatchedFunction, strict_arithmetic
from validation.calibration.chains import Arrays, Chains, Effort
from validation.errors import InputError
from validation.runs.sampling import Nuts
from validation.stack import low_rank_options, start_chain


class Nutpie:
    def __init__(self, model: pm.Model, kind: Hashable = None) -> None:
        self._nuts, self._names = Nuts(model, kind=kind), [rv.name for rv in model.free_RVs]
        self._options = {"progress_bar": False, "return_raw_trace": True, **low_rank_options()}
        self._nuts.compiled()

    def __call__(self, effort: Effort, seed: int) -> Chains:
        import nutpie

        compiled = self._nuts.compiled()
        # A blocking call would swallow Ctrl-C, and return the unfinished chains.
        running = nutpie.sample(
            compiled, seed=seed, cores=1, blocking=False, **vars(effort), **self._options
        )
        try:
            draws, statistics = running.wait().get_arrow_trace()
        except KeyboardInterrupt:
            running.cancel()
            raise
        values = {
            name: _column(draws, name).reshape(effort.chains, -1, *compiled.shapes[name])
            for name in self._names
        }
        divergent = _column(statistics, "diverging")[:, effort.tune :].mean()
        return Chains({name: v[:, effort.tune :] for name, v in values.items()}, divergent)


def _column(chains: Any, name: str) -> np.ndarray:
    import pyarrow

    columns = [pyarrow.array(chain.column(name)) for chain in chains]
    flat = [column.flatten() if hasattr(column, "flatten") else column for column in columns]
    return np.stack([column.to_numpy(zero_copy_only=False) for column in flat])


class StepMethods:
    """PyMC's own choice of step methods, which also covers discrete variables.

    `pm.sample` would compile them again for every fit.
    """

    def __init__(self, model: pm.Model) -> None:
        with warnings.catch_warnings(), strict_arithmetic():
            warnings.simplefilter("ignore")
            self._step = instantiate_steppers(model, *assign_step_methods(model))
        if isinstance(self._step, list):
            self._step = pm.CompoundStep(self._step)
        self._untuned = self._step.sampling_state
        continuous = {rv for rv in model.free_RVs if rv.dtype.startswith("float")}
        self._start = make_initial_point_fn(model=model, jitter_rvs=continuous)
        self._names = [value.name for value in model.value_vars]
        constrained = model.replace_rvs_by_values(model.free_RVs)
        self._constrain = {
            rv.name: BatchedFunction(model.value_vars, value)
            for rv, value in zip(model.free_RVs, constrained, strict=True)
        }

    def __call__(self, effort: Effort, seed: int) -> Chains:
        generators = np.random.default_rng(seed).spawn(effort.chains)
        draws = [draw for rng in generators for draw in self._chain(effort, rng)]
        points, divergent = zip(*draws, strict=True)
        stacks = [np.array([point[name] for point in points]) for name in self._names]
        values = {name: constrain(*stacks) for name, constrain in self._constrain.items()}
        shaped = {name: v.reshape(effort.chains, -1, *v.shape[1:]) for name, v in values.items()}
        return Chains(shaped, float(np.mean(divergent)))

    def _chain(self, effort: Effort, rng: np.random.Generator) -> list[tuple[Arrays, bool]]:
        step, point, kept = self._step, self._start(int(rng.integers(2**31))), []
        step.sampling_state = self._untuned
        start_chain(step, rng, effort.tune, effort.draws)
        for method in getattr(step, "methods", [step]):
            if hasattr(method, "step_adapt"):
                method.step_adapt._target = effort.target_accept  # PyMC offers no setter
        for i in range(effort.tune + effort.draws):
            if i == effort.tune:
                step.stop_tuning()
            point, statistics = step.step(point)
            kept.append((point, any(each.get("diverging") for each in statistics)))
        return kept[effort.tune :]


def compiled_sampler(model: pm.Model, name: str, kind: Hashable = None) -> Nutpie | StepMethods:
    """nutpie has no step for a discrete variable, so PyMC takes a model that has one."""
    try:
        if name == "pymc" or model.discrete_value_vars:
            return StepMethods(model)
        return Nutpie(model, kind)
    except Exception as error:
        message = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"the sampler cannot be compiled for this model: {message}") from error
