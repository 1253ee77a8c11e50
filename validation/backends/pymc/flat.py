"""A PyMC model's variables as functions of one flat, unconstrained vector."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.replace import clone_replace

from validation.backends.pymc.batching import BatchedFunction, interpreted, plain, without_compiler
from validation.core.arrays import Array, Arrays


class FlatModel:
    """Its functions follow later changes to the ``pm.Data``, if the parameters keep their shapes.

    Attributes
    ----------
    point : TensorVariable, shape (d,)
        The symbolic vector, for use with `express` and `batched`.
    initial_point : ndarray, shape (d,)
    columns, unconstrained_shapes : dict
        By free variable, its slice of the vector and the shape that the slice stands for.
    """

    def __init__(self, model: pm.Model) -> None:
        self.model = model
        self.columns: dict[Any, slice] = {}
        with without_compiler():
            start = model.initial_point(random_seed=0)
        starts = {rv: np.asarray(start[model.rvs_to_values[rv].name]) for rv in model.free_RVs}
        self.unconstrained_shapes = {rv: values.shape for rv, values in starts.items()}
        self.initial_point = np.concatenate([*starts.values()], axis=None, dtype=float)
        self.initial_point.flags.writeable = False
        self.point = pt.tensor("point", dtype="float64", shape=self.initial_point.shape)
        self._slices, end = {}, 0
        for rv, values in starts.items():
            self.columns[rv] = own = slice(end, end := end + values.size)
            value = model.rvs_to_values[rv]
            entries = self.point[own].reshape(values.shape)
            if value in model.discrete_value_vars:
                entries = disconnected_grad(entries)
            self._slices[value] = standing_for(value, entries)

    def of_point(self, graphs: Sequence[Any]) -> list[Any]:
        """Expressions of the model's value variables, as functions of `point`."""
        return [plain(graph) for graph in clone_replace(list(graphs), self._slices)]

    def express(self, variables: Sequence[Any]) -> list[Any]:
        """Model variables, or expressions of them, as constrained functions of `point`."""
        return self.of_point(self.model.replace_rvs_by_values(list(variables)))

    def batched(self, expression: Any, *extra_inputs: Any) -> BatchedFunction:
        """An expression of `point` as a function of (n, d) points, and of n of each extra input."""
        return BatchedFunction([self.point, *extra_inputs], pt.as_tensor(expression))

    @cached_property
    def shapes(self) -> dict[Any, tuple[int, ...]]:
        """By free variable, its constrained shape."""
        shapes = [variable.shape for variable in self.express(self.model.free_RVs)]
        found = interpreted([self.point], shapes)(self.initial_point.copy())
        return {rv: tuple(s.tolist()) for rv, s in zip(self.model.free_RVs, found, strict=True)}

    def unconstrain(self, values: Arrays) -> Array:
        return self._unconstrain(*(values[rv.name] for rv in self.model.free_RVs))

    @cached_property
    def _unconstrain(self) -> BatchedFunction:
        model, parts = self.model, []
        tensors = {rv: pt.tensor(dtype=rv.dtype, shape=rv.type.shape) for rv in model.free_RVs}
        holders = {rv: standing_for(rv, tensor) for rv, tensor in tensors.items()}
        for rv, holder in holders.items():
            transform = model.rvs_to_transforms[rv]
            part = transform.forward(holder, *rv.owner.inputs) if transform else holder
            if dims := getattr(model.rvs_to_values[rv].type, "dims", None):
                part = part.transpose(*dims)
            parts.append((part.values if hasattr(part.type, "dims") else part).ravel())
        # A transform's bounds may be other variables: their draws or their data, not fresh draws.
        data = {rv: standing_for(rv, model.rvs_to_values[rv]) for rv in model.observed_RVs}
        flat = plain(clone_replace(pt.concatenate(parts), holders | data))
        return BatchedFunction(list(tensors.values()), flat)


def standing_for(variable: Any, tensor: Any) -> Any:
    """``tensor`` with the type of ``variable``, which may have named dimensions."""
    if hasattr(variable.type, "dims") and not hasattr(tensor.type, "dims"):
        from pytensor.xtensor import as_xtensor

        shaped = pt.specify_shape(tensor, variable.type.shape) if tensor.ndim else tensor
        tensor = as_xtensor(shaped, dims=variable.type.dims)
    return variable.type.filter_variable(tensor.astype(variable.dtype))
