"""What a sampler is asked for, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from analytic.arrays import FloatArray
from validation.errors import InputError
from validation.stack import as_datatree

Arrays = Mapping[str, np.ndarray]

TUNE = 400


@dataclass(frozen=True)
class Effort:
    """How hard to try. `draws` is per chain."""

    draws: int
    chains: int
    target_accept: float
    tune: int = TUNE


@dataclass(frozen=True, eq=False)
class Chains:
    """Arrays of shape (chain, draw, ...), by name, and the share of divergent draws."""

    values: Arrays
    divergent: float = 0.0

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.values.values())).shape[:2]

    def end_to_end(self) -> dict[str, np.ndarray]:
        return {name: v.reshape(-1, *v.shape[2:]) for name, v in self.values.items()}


def users_chains(returned: Any) -> Chains:
    """What a sampler function returned."""
    if type(returned) is dict:  # the usual form, and labelling it would be the slowest step
        values: Mapping[str, Any] = {name: np.asarray(v) for name, v in returned.items()}
        counts = {v.shape[:2] for v in values.values()}
        numeric = all(v.dtype.kind in "biuf" and v.ndim >= 2 for v in values.values())
        if numeric and len(counts) == 1:
            return Chains(values)
    try:
        tree = as_datatree(returned)
    except InputError as error:
        raise InputError(f"the sampler did not return draws: {error}") from None
    values = {
        str(name): variable.transpose("chain", "draw", ...).to_numpy()
        for name, variable in tree["posterior"].data_vars.items()
        if {"chain", "draw"} <= set(variable.dims)
    }
    statistics: Any = tree.children.get("sample_stats", {})
    return Chains(values, float(statistics["diverging"].mean()) if "diverging" in statistics else 0)


def side_by_side(arrays: list[np.ndarray]) -> FloatArray:
    return np.hstack([array.reshape(len(array), -1) for array in arrays]).astype(float)
