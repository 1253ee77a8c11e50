"""The arrays of data that a PyMC variable's distribution is computed from."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from validation.backends.pymc.data import value_of


def arrays_behind(model: pm.Model, name: str) -> dict[str, np.ndarray]:
    """By name. An array that indexes a parameter holds labels, not numbers."""
    graph, found = list(ancestors([model[name]])), {}
    users: dict[Any, list[Any]] = {}
    for variable in graph:
        for each in variable.owner.inputs if variable.owner else ():
            users.setdefault(each, []).append(variable)
    for leaf in graph:
        if leaf.owner is None and getattr(leaf, "ndim", 0) > 0 and hasattr(leaf, "dtype"):
            values, node = value_of(leaf), users[leaf][0].owner
            if "Subtensor" in type(node.op).__name__ and node.inputs[0] is not leaf:
                values = values.astype(str)
            label = leaf.name or _described(model, leaf, users)
            while label in found:
                label += "′"
            found[label] = values
    return found


def _described(model: pm.Model, leaf: Any, users: dict[Any, list[Any]]) -> str:
    """A plain array has no name, so it is known by the first parameter that it meets."""
    stops, variable = {*model.free_RVs, *model.deterministics}, leaf
    while variable in users and (variable := users[variable][0]) not in model.basic_RVs:
        met = [each.name for each in ancestors(variable.owner.inputs, stops) if each in stops]
        if met:
            return f"data of {met[0]}"
    return "data"
