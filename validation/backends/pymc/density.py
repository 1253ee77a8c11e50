"""The back end of a PyMC model."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pymc as pm
from numpy.random import Generator
from pymc.distributions.distribution import support_point
from pytensor.graph.traversal import ancestors

from validation.backends.base import Arguments, Backend, stacked
from validation.backends.pymc import constructs
from validation.backends.pymc.arguments import arguments_of
from validation.backends.pymc.batching import BatchedFunction, without_compiler
from validation.backends.pymc.data import value_of
from validation.backends.pymc.flat import FlatModel
from validation.backends.pymc.forward import Forward, forward_sampler
from validation.backends.pymc.latents import PyMCLatents
from validation.backends.pymc.predictors import arrays_behind
from validation.backends.pymc.samplers import sampler_for
from validation.backends.pymc.terms import TermGraphs
from validation.backends.records import Density, Findings, Observation, Parameter, Part
from validation.backends.sampling import Sampler
from validation.core.arrays import Array
from validation.core.errors import InputError


class ModelDensity(FlatModel, Backend):
    def __init__(self, model: pm.Model) -> None:
        if not model.free_RVs:
            raise InputError("the model has no free parameters: its log evidence is its logp")
        super().__init__(model)
        self._functions: dict[str, BatchedFunction] = {}

    @cached_property
    def parameters(self) -> list[Parameter]:
        discrete = {self.model.values_to_rvs[value] for value in self.model.discrete_value_vars}
        return [
            Parameter(rv.name, self.axes(rv.name, shape), self.columns[rv], discrete=rv in discrete)
            for rv, shape in self.shapes.items()
        ]

    def values(self, names: Sequence[str], points: Array) -> dict[str, Array]:
        for name in names:
            if name not in self._functions:
                with without_compiler():
                    self._functions[name] = self.batched(*self.express([self.model[name]]))
        return {name: self._functions[name](points) for name in names}

    @cached_property
    def _terms(self) -> TermGraphs:
        return TermGraphs(self)

    def inspect(self) -> Findings:
        return constructs.inspect(self._terms)

    def part(self, names: Sequence[str], *, jacobian: bool = True) -> Part:
        return self._terms.part(names, jacobian=jacobian)

    @property
    def density(self) -> Density:
        return self._terms.density

    def draw(self, rng: Generator, point: Array | None) -> dict[str, np.ndarray]:
        if point is None:
            return self._simulator({}, rng)
        return self._replicator({k: v[0] for k, v in self.constrain(point[None]).items()}, rng)

    def draws(self, points: Array, rng: Generator) -> dict[str, np.ndarray]:
        values = self.constrain(points)
        each = ({name: stack[i] for name, stack in values.items()} for i in range(len(points)))
        return stacked([self._replicator(given, rng) for given in each])

    @cached_property
    def latents(self) -> PyMCLatents:
        return PyMCLatents(self._terms, ModelDensity)

    def predictors(self, name: str) -> dict[str, np.ndarray]:
        return arrays_behind(self.model, name)

    @cached_property
    def _simulator(self) -> Forward:
        return forward_sampler(self.model.basic_RVs, given=[])

    @cached_property
    def _replicator(self) -> Forward:
        return forward_sampler(self.model.observed_RVs, given=self.model.free_RVs)

    def data(self) -> dict[str, Observation]:
        values = {rv: value_of(self.model.rvs_to_values[rv]) for rv in self.model.observed_RVs}
        return {
            rv.name: Observation(own, partial(self._terms.over_data, rv, own.shape))
            for rv, own in values.items()
        }

    def sampler(self) -> Sampler:
        """Without a gradient, PyMC's own sampler falls back on slice sampling."""
        return sampler_for(self.model, "nutpie" if self.has_gradient else "pymc")

    @property
    def derived(self) -> list[str]:
        data = set(self.model.observed_RVs)
        return [v.name for v in self.model.deterministics if data.isdisjoint(ancestors([v]))]

    def axes(self, name: str, shape: tuple[int, ...]) -> dict[str, list[Any]]:
        """The model's own dimensions and coordinates, where those tell the entries apart."""
        axes = list(super().axes(name, shape).items())
        dims = self.model.named_vars_to_dims.get(name) or ()
        for axis, dim in enumerate(dims[: len(shape)]):
            coordinates = list(self.model.coords.get(dim) or ())
            if len(set(map(str, coordinates))) == len(coordinates) == shape[axis]:
                axes[axis] = (axes[axis][0] if dim in dims[:axis] else dim), coordinates
        return dict(axes)

    def centre(self, name: str, points: Array) -> Array:
        with without_compiler():
            function = self.batched(*self.express([support_point(self.model[name])]))
        return function(points)

    def arguments(self, name: str, point: Array) -> Arguments | None:
        return arguments_of(self, name, point, ModelDensity)
