"""A PyMC model that simulates its own data."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pymc as pm
from numpy.random import Generator
from pymc.distributions.transforms import Ordered
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pytensor.graph.traversal import ancestors
from pytensor.tensor.shape import Shape, Shape_i

from analytic.arrays import FloatArray
from validation.bridge.batching import without_compiler
from validation.calibration.chains import Arrays, Chains, Effort, side_by_side, users_chains
from validation.calibration.graphs import INTERPRETED, OfFreeVariables, swappable
from validation.calibration.subject import LOG_LIKELIHOOD, Subject
from validation.errors import InputError


class Generative(Subject):
    """Its free variables are ranked. The user's own model object is never changed."""

    def __init__(self, model: pm.Model, sampler: str | Callable[..., Any]) -> None:
        _require_generative(model)
        if sampler == "exact":
            raise InputError("a PyMC model has no exact sampler: choose nutpie or pymc")
        self.sampler, self.notes = sampler, _notes(model)
        values = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        shared = len(set(values.values())) < len(values)
        self.model = swappable(model, apart=shared or bool(self.notes))
        variables = [*self.model.free_RVs, *self.model.observed_RVs]
        self._generators = find_rng_nodes(variables)
        try:
            with without_compiler():
                self._forward = pm.compile([], variables, mode=INTERPRETED)
            parameters, data = self.simulate(np.random.default_rng(0))
        except Exception as error:
            reason = (str(error).splitlines() or [type(error).__name__])[0]
            raise InputError(
                "calibration draws from every prior and likelihood, so each must be proper and "
                f"have a random method: {reason}"
            ) from error
        self._shapes = {name: value.shape for name, value in parameters.items()}
        self.observed = {name: value.shape for name, value in data.items()}
        self._log_likelihood = OfFreeVariables(self.model).log_likelihood()
        self.labels = [label for name in self._shapes for label in self._labels(name)]
        self.labels.append(LOG_LIKELIHOOD)

    def _labels(self, name: str) -> list[str]:
        shape, dims = self._shapes[name], self.model.named_vars_to_dims.get(name) or ()
        axes = [list(map(str, range(size))) for size in shape]
        for axis, dim in enumerate(dims[: len(shape)]):
            coordinates = list(map(str, self.model.coords.get(dim) or ()))
            if len(set(coordinates)) == len(coordinates) == shape[axis]:
                axes[axis] = coordinates
        return [f"{name}[{', '.join(index)}]" if index else name for index in product(*axes)]

    def simulate(self, rng: Generator) -> tuple[Arrays, Arrays]:
        reseed_rngs(self._generators, int(rng.integers(2**63)))
        values = iter(self._forward())
        parameters = {rv.name: np.array(next(values)) for rv in self.model.free_RVs}
        return parameters, {rv.name: np.array(next(values)) for rv in self.model.observed_RVs}

    def load(self, data: Arrays) -> None:
        for rv in self.model.observed_RVs:
            slot = self.model.rvs_to_values[rv]
            slot.set_value(np.array(data[rv.name], dtype=slot.dtype))

    def sample(self, effort: Effort, seed: int) -> Chains:
        if not callable(self.sampler):
            return super().sample(effort, seed)
        chains = users_chains(self.sampler(self.model, effort.draws, seed))
        for name, shape in self._shapes.items():
            if name not in chains.values or chains.values[name].shape[2:] != shape:
                wanted = ", ".join(map(str, ("chain", "draw", *shape)))
                raise InputError(f"the sampler must return {name!r}, with shape ({wanted})")
        return Chains({name: chains.values[name] for name in self._shapes}, chains.divergent)

    def quantities(self, parameters: Arrays) -> FloatArray:
        values = [parameters[name] for name in self._shapes]
        return side_by_side([*values, self._log_likelihood(parameters)])


def _require_generative(model: pm.Model) -> None:
    """Refuse what changes the density but not the simulation: it would fail for no fault."""
    if not model.observed_RVs or not model.free_RVs:
        raise InputError("calibration needs a model with both free and observed variables")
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
