"""Posterior draws as plain arrays, and the one policy on divergences."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from validation.core.arrays import Arrays

if TYPE_CHECKING:
    import xarray as xr

MAX_DIVERGENT = 1e-3
"""Past this share of divergent draws, nothing that is computed from a trace is trusted."""
STATISTICS = ("diverging", "energy", "n_steps", "step_size")


@dataclass(frozen=True, eq=False)
class Trace:
    """Arrays of shape (chain, draw, ...) by name, whichever of `STATISTICS` the sampler gave, and
    any data that it stored. An ArviZ result also names its variables' `dims`, and the `interface`
    that made it.
    """

    values: Arrays
    statistics: Arrays = field(default_factory=dict)
    observed: Arrays = field(default_factory=dict)
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    interface: str | None = None

    @classmethod
    def in_chains(cls, draws: Arrays, chains: int, statistics: Arrays | None = None) -> Trace:
        """The inverse of `end_to_end`."""
        shaped = {k: v.reshape(chains, len(v) // chains, *v.shape[1:]) for k, v in draws.items()}
        return cls(shaped, statistics or {})

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.values.values())).shape[:2]

    @property
    def divergences(self) -> int | None:
        """None if the sampler does not say."""
        return int(self.statistics["diverging"].sum()) if "diverging" in self.statistics else None

    @property
    def steps(self) -> int:
        """The leapfrog steps that the draws took; 0 if the sampler does not say."""
        return int(np.nansum(self.statistics.get("n_steps", 0)))

    @property
    def diverged(self) -> bool:
        return (self.divergences or 0) > MAX_DIVERGENT * math.prod(self.shape)

    def arranged(self, dims: Mapping[str, Sequence[str]]) -> Trace:
        """With the axes in this order, wherever the trace has the same ones in another."""
        values, own = dict(self.values), dict(self.dims)
        for name, wanted in dims.items():
            if name in own and sorted(own[name]) == sorted(wanted) and len({*wanted}) > 1:
                values[name] = values[name].transpose(
                    0, 1, *(2 + own[name].index(d) for d in wanted)
                )
                own[name] = wanted
        return replace(self, values=values, dims=own)

    def end_to_end(self) -> dict[str, np.ndarray]:
        """With the chains joined: (chain × draw, ...)."""
        return {k: v.reshape(math.prod(self.shape), *v.shape[2:]) for k, v in self.values.items()}

    def groups(self, axes: Mapping[str, Mapping[str, Any]] | None = None) -> dict[str, xr.Dataset]:
        """As ArviZ's groups. `axes` gives a variable's own dimensions and their coordinates."""
        import xarray as xr

        def labelled(name: str, array: np.ndarray) -> xr.DataArray:
            own = (axes or {}).get(name) or numbered_axes(name, array.shape[2:])
            coords = {"chain": range(len(array)), "draw": range(array.shape[1]), **own}
            return xr.DataArray(array, coords, list(coords))

        groups = {"posterior": self.values, "sample_stats": self.statistics}
        return {
            group: xr.Dataset({name: labelled(name, array) for name, array in arrays.items()})
            for group, arrays in groups.items()
            if arrays
        }

    def to_tree(self, axes: Mapping[str, Mapping[str, Any]] | None = None) -> xr.DataTree:
        import xarray as xr

        return xr.DataTree.from_dict(self.groups(axes))


def numbered_axes(name: str, shape: tuple[int, ...]) -> dict[str, list[Any]]:
    return {f"{name}_dim_{axis}": list(range(size)) for axis, size in enumerate(shape)}
