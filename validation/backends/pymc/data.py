"""A PyMC model whose data can be swapped."""

from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from validation.backends.pymc.batching import interpreted
from validation.core.arrays import Arrays


def swappable(model: pm.Model, *, apart: bool = False) -> pm.Model:
    """A private copy in which the observed values are `pm.Data`; `apart`, used by nothing else."""
    copy = cloudpickle.loads(cloudpickle.dumps(model))
    # Posterior predictive sampling on PyMC 5 leaves duplicates among the observed variables.
    copy.observed_RVs = type(copy.observed_RVs)(dict.fromkeys(copy.observed_RVs))
    for rv in copy.observed_RVs if apart else _not_in_data(copy):
        given = copy.rvs_to_values[rv]
        values = value_of(given).astype(rv.dtype)
        with copy:
            data = pm.Data(_slot(rv), values)
        copy.values_to_rvs.pop(given, None)
        copy.rvs_to_values[rv], copy.values_to_rvs[data] = data, rv
        rv.tag.observations = data
    return copy


def data_of(model: pm.Model) -> dict[str, np.ndarray]:
    """Every `pm.Data`, and the observed values, by their names in the `swappable` copy."""
    data = {variable.name: value_of(variable) for variable in model.data_vars}
    return data | {_slot(rv): value_of(model.rvs_to_values[rv]) for rv in _not_in_data(model)}


def set_data(model: pm.Model, data: Arrays) -> None:
    for name, values in data.items():
        model[name].set_value(np.array(values, dtype=model[name].dtype, order="C"))


def numbers_in(model: pm.Model) -> bytes:
    """Every number in the model, bar the observed values, which simulations replace."""
    leaves = [v for v in ancestors(model.basic_RVs) if v.owner is None and hasattr(v, "dtype")]
    return b"".join(value_of(leaf).tobytes() for leaf in leaves)


def _not_in_data(model: pm.Model) -> list[Any]:
    return [rv for rv in model.observed_RVs if model.rvs_to_values[rv] not in model.data_vars]


def _slot(rv: Any) -> str:
    return f"{rv.name}__simulated"


def value_of(variable: Any) -> np.ndarray:
    if hasattr(variable, "get_value"):
        return np.asarray(variable.get_value())
    if hasattr(variable, "data"):
        return np.asarray(variable.data)
    return np.asarray(interpreted([], variable)())
