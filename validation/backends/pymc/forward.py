"""A PyMC model in its constrained variables, discrete ones too: draws and functions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from pymc.logprob import conditional_logp
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pytensor.graph.replace import clone_replace

from validation.backends.pymc.batching import BatchedFunction, interpreted, without_compiler
from validation.core.arrays import Arrays

Evaluator = Callable[[Arrays], np.ndarray]
"""A function of draws of the free variables by name, each (draws, ...). It follows `pm.Data`."""

Forward = Callable[[Arrays, Generator], dict[str, np.ndarray]]


def forward_sampler(variables: Sequence[Any], given: Sequence[Any]) -> Forward:
    """A function that draws the variables once, from values of the ``given`` ones."""
    holders, variables = _holders(given), list(dict.fromkeys(variables))
    graphs = clone_replace(variables, holders)
    generators, forward = find_rng_nodes(graphs), interpreted(list(holders.values()), graphs)

    def draw(values: Arrays, rng: Generator) -> dict[str, np.ndarray]:
        reseed_rngs(generators, int(rng.integers(2**63)))
        drawn = forward(*(np.asarray(values[rv.name], rv.dtype) for rv in holders))
        return {rv.name: np.array(value) for rv, value in zip(variables, drawn, strict=True)}

    return draw


def variable_evaluator(model: pm.Model, name: str) -> Evaluator:
    if model[name] in model.free_RVs:
        return lambda draws: draws[name]
    holders = _holders(model.free_RVs)
    return _evaluator(holders, clone_replace(model[name], holders))


def log_likelihood_evaluator(model: pm.Model) -> Evaluator:
    holders = _holders(model.free_RVs)
    observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    with without_compiler():
        terms = conditional_logp(holders | observed)
    return _evaluator(holders, pt.add(0.0, *(terms[data].sum() for data in observed.values())))


def _holders(variables: Sequence[Any]) -> dict[Any, Any]:
    return {rv: rv.type(name=rv.name) for rv in variables}


def _evaluator(holders: dict[Any, Any], expression: Any) -> Evaluator:
    function = BatchedFunction(list(holders.values()), expression)
    return lambda draws: function(*(draws[rv.name] for rv in holders))
