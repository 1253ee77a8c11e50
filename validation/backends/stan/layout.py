"""Where each parameter lies in a point, and the transforms between points and values."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from validation.backends.records import Parameter
from validation.backends.stan.runtime import Compiled
from validation.backends.stan.syntax import Type
from validation.backends.stan_csv import positions_of
from validation.backends.trace import numbered_axes
from validation.core.arrays import Array, Arrays
from validation.core.errors import InputError

_ROUNDED = 1e-3  # how far a draw that was saved with few digits may lie off its surface


def stans_order(kind: Type | None, shape: tuple[int, ...], size: int) -> np.ndarray:
    """For each of a variable's coordinates in Stan, ours. Stan lists a matrix by columns."""
    ours = np.arange(size)
    return ours.reshape(shape).mT.ravel() if kind and kind.base == "matrix" else ours


class Layout:
    """``types`` are the parameters' declarations, or none if the program could not be read."""

    def __init__(self, compiled: Compiled, types: Mapping[str, Type]) -> None:
        self._compiled, self.types = compiled, types
        self._positions = positions_of(compiled.build.param_names())
        sizes = Counter(label.split(".")[0] for label in compiled.build.param_unc_names())
        self.parameters, self._columns, end = [], {}, 0
        for name, positions in self._positions.items():
            if size := sizes[name]:
                self._columns[name] = end + stans_order(types.get(name), positions.shape, size)
                axes = numbered_axes(name, positions.shape)
                self.parameters.append(Parameter(name, axes, slice(end, end := end + size)))
        if not self.parameters:
            raise InputError(
                "the model has no free parameters: its log evidence is its log density"
            )
        self.dimension, self.order = end, self.columns_of(self._columns)
        self.named = {parameter.name: parameter for parameter in self.parameters}

    def columns_of(self, names: Iterable[str]) -> np.ndarray:
        """Those of a program that declares these parameters, in its order."""
        own = (self._columns[name] for name in names if name in self._columns)
        return np.concatenate([np.zeros(0, dtype=int), *own])

    def constrain(self, points: Array) -> dict[str, Array]:
        flat = self._compiled.constrain(points[:, self.order])
        return {name: flat[:, self._positions[name]] for name in self.named}

    def flat(self, values: Arrays) -> Array:
        """In the order of Stan's output. A simplex of one entry has no coordinate, and is 1."""
        count = len(values[self.parameters[0].name])
        flat = np.ones((count, sum(each.size for each in self._positions.values())))
        for name in self.named:
            flat[:, self._positions[name]] = self._on_its_surface(name, values[name])
        return flat

    def unconstrain(self, values: Arrays) -> Array:
        points = np.empty((len(flat := self.flat(values)), self.dimension))
        points[:, self.order] = self._compiled.unconstrain(flat)
        for row in np.flatnonzero(np.isnan(points).all(axis=1))[:50]:
            points[row, self.order] = self._as_far_as_possible(flat[row])
        # A unit vector's coordinates have a length too, which is independent of all else and lost.
        rng = np.random.default_rng(0)
        for name, parameter in self.named.items():
            if name in self.types and self.types[name].base == "unit_vector":
                own = points[:, parameter.columns].reshape(len(points), -1, parameter.shape[-1])
                lengths = np.linalg.norm(rng.normal(size=own.shape), axis=2, keepdims=True)
                points[:, parameter.columns] = (own * lengths).reshape(len(points), -1)
        return points

    def _as_far_as_possible(self, flat: Array) -> Array:
        """NaN for only the parameters that Stan refuses, each tried after those before it."""
        point, refused = np.full(self.dimension, 0.1), np.zeros(self.dimension, dtype=bool)
        for name, parameter in self.named.items():
            trial = self._compiled.constrain(point[None])
            trial[0, self._positions[name]] = flat[self._positions[name]]
            own = self._compiled.unconstrain(trial)[0, parameter.columns]
            refused[parameter.columns] = not np.isfinite(own).all()
            point[parameter.columns] = np.where(refused[parameter.columns], 0.1, own)
        return np.where(refused | (not refused.any()), np.nan, point)

    @np.errstate(all="ignore")
    def _on_its_surface(self, name: str, values: Array) -> Array:
        match self.types[name].base if name in self.types else "":
            case "simplex":
                moved = values / values.sum(axis=-1, keepdims=True)
            case "unit_vector" | "cholesky_factor_corr":
                moved = values / np.linalg.norm(values, axis=-1, keepdims=True)
            case "sum_to_zero_vector":
                moved = values - values.mean(axis=-1, keepdims=True)
            case "sum_to_zero_matrix":
                moved = values - values.mean(axis=-1, keepdims=True)
                moved = moved - moved.mean(axis=-2, keepdims=True)
            case _:
                return values
        size = np.abs(values).max(axis=-1, keepdims=True)
        return np.where(np.abs(moved - values) <= _ROUNDED * size, moved, values)
