"""A PyMC model whose data can be swapped, and functions of its free variables."""

from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob import conditional_logp
from pytensor.compile.mode import Mode
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

from validation.bridge.batching import BatchedFunction, without_compiler
from validation.calibration.chains import Arrays
from validation.runs.cases import digest

INTERPRETED = Mode("py", "fast_compile")
"""For graphs that run once per simulation, where compiled code would never repay its cost."""


def swappable(model: pm.Model, *, apart: bool = False) -> pm.Model:
    """A private copy in which the observed values are `pm.Data`; `apart`, used by nothing else."""
    copy = cloudpickle.loads(cloudpickle.dumps(model))
    # Posterior predictive sampling on PyMC 5 leaves duplicates among the observed variables.
    copy.observed_RVs = type(copy.observed_RVs)(dict.fromkeys(copy.observed_RVs))
    for rv in copy.observed_RVs if apart else _not_in_data(copy):
        given = copy.rvs_to_values[rv]
        values = _evaluated(given).astype(rv.dtype)
        with copy:
            data = pm.Data(_slot(rv), values)
        copy.values_to_rvs.pop(given, None)
        copy.rvs_to_values[rv], copy.values_to_rvs[data] = data, rv
        rv.tag.observations = data
    return copy


def data_of(model: pm.Model) -> dict[str, np.ndarray]:
    """Every `pm.Data`, and the observed values, by their names in the `swappable` copy."""
    data = {variable.name: _evaluated(variable) for variable in model.data_vars}
    return data | {_slot(rv): _evaluated(model.rvs_to_values[rv]) for rv in _not_in_data(model)}


def set_data(model: pm.Model, data: Arrays) -> None:
    for name, values in data.items():
        model[name].set_value(np.array(values, dtype=model[name].dtype, order="C"))


def fingerprint(model: pm.Model) -> str:
    """Changes with any number in the model, bar the observed values, which simulations replace."""
    leaves = [v for v in ancestors(model.basic_RVs) if v.owner is None and hasattr(v, "dtype")]
    return digest(b"".join(_evaluated(leaf).tobytes() for leaf in leaves))


def _not_in_data(model: pm.Model) -> list[Any]:
    return [rv for rv in model.observed_RVs if model.rvs_to_values[rv] not in model.data_vars]


def _slot(rv: Any) -> str:
    return f"{rv.name}__simulated"


def _evaluated(variable: Any) -> np.ndarray:
    if hasattr(variable, "get_value"):
        return np.asarray(variable.get_value())
    if hasattr(variable, "data"):
        return np.asarray(variable.data)
    with without_compiler():
        return np.asarray(variable.eval(mode=INTERPRETED))


class OfFreeVariables:
    """Functions from draws of a model's free variables, by name. They follow its `pm.Data`."""

    def __init__(self, model: pm.Model) -> None:
        self._model = model
        self._holders = {rv: rv.type(name=rv.name) for rv in model.free_RVs}

    def variable(self, name: str) -> "Evaluator":
        if self._model[name] in self._holders:
            return Evaluator([name], lambda draws: draws)
        return self._evaluator(clone_replace(self._model[name], self._holders))

    def log_likelihood(self) -> "Evaluator":
        observed = {rv: self._model.rvs_to_values[rv] for rv in self._model.observed_RVs}
        with without_compiler():
            terms = conditional_logp(self._holders | observed)
        return self._evaluator(pt.add(0.0, *(terms[data].sum() for data in observed.values())))

    def _evaluator(self, expression: Any) -> "Evaluator":
        function = BatchedFunction(list(self._holders.values()), expression)
        return Evaluator([rv.name for rv in self._holders], function)


class Evaluator:
    """Calls a function on the named draws, each of shape (draws, ...)."""

    def __init__(self, names: list[str], function: Any) -> None:
        self._names, self._function = names, function

    def __call__(self, draws: Arrays) -> np.ndarray:
        return self._function(*(draws[name] for name in self._names))
