"""A PyMC model that simulates its own data."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from numpy.random import Generator
from pymc.distributions.transforms import Ordered
from pytensor.graph.traversal import ancestors
from pytensor.tensor.shape import Shape, Shape_i

from analytic.arrays import FloatArray
from validation.backends.base import labels_of
from validation.backends.pymc import forward
from validation.backends.pymc.data import swappable, value_of
from validation.backends.pymc.density import ModelDensity
from validation.backends.pymc.forward import axes_of, log_likelihood_evaluator
from validation.backends.sampling import Effort, users_trace
from validation.backends.trace import Trace
from validation.calibration.simulators import Simulator, simulated
from validation.calibration.subject import LOG_LIKELIHOOD, UNDRAWABLE, Subject
from validation.core.arrays import Arrays, side_by_side
from validation.core.errors import InputError


class Generative(Subject):
    """Its free variables are ranked. The user's own model object is never changed."""

    def __init__(
        self, model: pm.Model, sampler: str | Callable[..., Any], simulator: Simulator | None = None
    ) -> None:
        if not model.observed_RVs or not model.free_RVs:
            raise InputError("calibration needs a model with both free and observed variables")
        if sampler == "exact":
            raise InputError("a PyMC model has no exact sampler: choose nutpie or pymc")
        self.sampler, self.notes, self._simulator = sampler, _notes(model), simulator
        values = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        shared = len(set(values.values())) < len(values)
        self.model = swappable(model, apart=shared or bool(self.notes))
        try:
            parameters, data = self._first_simulation()
            self.simulate_itself = self._own if simulator else None
        except InputError:
            if simulator is None:
                raise
            data = {rv.name: value_of(model.rvs_to_values[rv]) for rv in model.observed_RVs}
            density = ModelDensity(self.model)
            parameters = {
                k: v[0] for k, v in density.constrain(density.initial_point[None]).items()
            }
        self._shapes = {name: value.shape for name, value in parameters.items()}
        self.observed = {name: value.shape for name, value in data.items()}
        self._log_likelihood = log_likelihood_evaluator(self.model)
        axes = {name: axes_of(self.model, name, shape) for name, shape in self._shapes.items()}
        self.labels = [label for name in axes for label in labels_of(name, axes[name])]
        self.labels.append(LOG_LIKELIHOOD)

    def _first_simulation(self) -> tuple[Arrays, Arrays]:
        _require_generative(self.model)
        try:
            self._forward = forward.simulator(self.model)
            return self._own(np.random.default_rng(0))
        except Exception as error:
            reason = (str(error).splitlines() or [type(error).__name__])[0]
            raise InputError(UNDRAWABLE.format(reason)) from error

    def _own(self, rng: Generator) -> tuple[Arrays, Arrays]:
        drawn = self._forward(rng)
        data = {rv.name: drawn.pop(rv.name) for rv in self.model.observed_RVs}
        return drawn, data

    def simulate(self, rng: Generator) -> tuple[Arrays, Arrays]:
        if self._simulator is None:
            return self._own(rng)
        return simulated(self._simulator, rng, self._shapes, self.observed)

    def load(self, data: Arrays) -> None:
        for rv in self.model.observed_RVs:
            slot = self.model.rvs_to_values[rv]
            slot.set_value(np.array(data[rv.name], dtype=slot.dtype))

    def sample(self, effort: Effort, seed: int) -> Trace:
        if not callable(self.sampler):
            return super().sample(effort, seed)
        trace = users_trace(self.sampler(self.model, effort.draws, seed))
        for name, shape in self._shapes.items():
            if name not in trace.values or trace.values[name].shape[2:] != shape:
                wanted = ", ".join(map(str, ("chain", "draw", *shape)))
                raise InputError(f"the sampler must return {name!r}, with shape ({wanted})")
        return Trace({name: trace.values[name] for name in self._shapes}, trace.statistics)

    def quantities(self, parameters: Arrays) -> FloatArray:
        values = [parameters[name] for name in self._shapes]
        return side_by_side([*values, self._log_likelihood(parameters)])


def _require_generative(model: pm.Model) -> None:
    """Refuse what changes the density but not the simulation: it would fail for no fault."""
    for potential in model.potentials:
        raise InputError(
            f"the Potential {potential.name!r} changes the density but not the simulated data: "
            "write it as a distribution, such as a CustomDist with a random method"
        )
    for rv, transform in model.rvs_to_transforms.items():
        if any(isinstance(t, Ordered) for t in getattr(transform, "transform_list", [transform])):
            raise InputError(
                f"{rv.name!r} is ordered in the density but not in draws from the prior: write it "
                "as a first value plus the cumulative sum of positive gaps"
            )


def _notes(model: pm.Model) -> tuple[str, ...]:
    nodes = [v.owner for v in ancestors(model.basic_RVs) if v.owner]
    used = {v for node in nodes if not isinstance(node.op, Shape | Shape_i) for v in node.inputs}
    return tuple(
        f"the observed values of {rv.name!r} are also a predictor, and there they keep their "
        "given values in every simulation"
        for rv in dict.fromkeys(model.observed_RVs)
        if model.rvs_to_values[rv] in used
    )
