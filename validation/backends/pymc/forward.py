"""A PyMC model in its constrained variables, discrete ones too: draws, labels and functions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from pymc.logprob import conditional_logp
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pytensor.graph.replace import clone_replace

from validation.backends.pymc.batching import BatchedFunction, interpreted, without_compiler
from validation.backends.trace import numbered_axes
from validation.core.arrays import Arrays

Evaluator = Callable[[Arrays], np.ndarray]
"""A function of draws of the free variables by name, each (draws, ...). It follows `pm.Data`."""


def simulator(model: pm.Model) -> Callable[[Generator], dict[str, np.ndarray]]:
    """Draws the free and the observed variables together."""
    variables = list(dict.fromkeys(model.basic_RVs))
    generators, forward = find_rng_nodes(variables), interpreted([], variables)

    def simulate(rng: Generator) -> dict[str, np.ndarray]:
        reseed_rngs(generators, int(rng.integers(2**63)))
        return {rv.name: np.array(value) for rv, value in zip(variables, forward(), strict=True)}

    return simulate


def replicator(model: pm.Model) -> Callable[[Arrays, Generator], dict[str, np.ndarray]]:
    """Draws the observed variables, given values of the free ones."""
    holders, observed = _holders(model), list(dict.fromkeys(model.observed_RVs))
    given = clone_replace(observed, holders)
    generators, forward = find_rng_nodes(given), interpreted(list(holders.values()), given)

    def replicate(values: Arrays, rng: Generator) -> dict[str, np.ndarray]:
        reseed_rngs(generators, int(rng.integers(2**63)))
        drawn = forward(*(np.asarray(values[rv.name], rv.dtype) for rv in holders))
        return {rv.name: np.array(value) for rv, value in zip(observed, drawn, strict=True)}

    return replicate


def axes_of(model: pm.Model, name: str, shape: tuple[int, ...]) -> dict[str, list[Any]]:
    """The model's own dimensions and coordinates, where those tell the entries apart."""
    axes, dims = list(numbered_axes(name, shape).items()), model.named_vars_to_dims.get(name) or ()
    for axis, dim in enumerate(dims[: len(shape)]):
        coordinates = list(model.coords.get(dim) or ())
        if len(set(map(str, coordinates))) == len(coordinates) == shape[axis]:
            axes[axis] = (axes[axis][0] if dim in dims[:axis] else dim), coordinates
    return dict(axes)


def variable_evaluator(model: pm.Model, name: str) -> Evaluator:
    if model[name] in model.free_RVs:
        return lambda draws: draws[name]
    holders = _holders(model)
    return _evaluator(holders, clone_replace(model[name], holders))


def log_likelihood_evaluator(model: pm.Model) -> Evaluator:
    holders, observed = _holders(model), {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    with without_compiler():
        terms = conditional_logp(holders | observed)
    return _evaluator(holders, pt.add(0.0, *(terms[data].sum() for data in observed.values())))


def _holders(model: pm.Model) -> dict[Any, Any]:
    return {rv: rv.type(name=rv.name) for rv in model.free_RVs}


def _evaluator(holders: dict[Any, Any], expression: Any) -> Evaluator:
    function = BatchedFunction(list(holders.values()), expression)
    return lambda draws: function(*(draws[rv.name] for rv in holders))
