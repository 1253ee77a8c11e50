"""A PyMC model as a density on one flat, unconstrained vector."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import Mode
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import clone_replace

from validation.bridge.batching import BatchedFunction, without_compiler
from validation.errors import InputError

if TYPE_CHECKING:
    import xarray as xr
    from numpy.typing import ArrayLike, NDArray


class ModelDensity:
    """The joint density of a continuous PyMC model, on a flat unconstrained vector.

    Functions compile on first use and follow later changes to the model's ``pm.Data``, as long
    as the parameters keep their shapes.

    Attributes
    ----------
    model : pymc.Model
    dimension : int
    initial_point : ndarray, shape (dimension,)
    columns : dict
        Each free variable's slice of the vector.
    shapes : dict
        Each free variable's constrained shape.
    point : TensorVariable, shape (dimension,)
        The symbolic vector, for use with `express` and `batched`.
    """

    def __init__(self, model: pm.Model) -> None:
        if not isinstance(model, pm.Model):
            raise InputError(f"expected a PyMC model, not {type(model).__name__}")
        if not model.free_RVs:
            raise InputError("the model has no free parameters: its log evidence is its logp")
        if model.discrete_value_vars:
            names = ", ".join(repr(value.name) for value in model.discrete_value_vars)
            raise InputError(
                f"discrete latent variables ({names}) have no density to bridge: sum them out, "
                "with pm.Mixture or pymc_extras.marginalize, and drop missing counts"
            )
        self.model = model
        self._values = [model.rvs_to_values[rv] for rv in model.free_RVs]
        with without_compiler():
            start = model.initial_point(random_seed=0)
        parts = [np.asarray(start[value.name], dtype=float) for value in self._values]
        self.initial_point = np.concatenate([part.ravel() for part in parts])
        self.initial_point.flags.writeable = False
        self.dimension = self.initial_point.size
        self.point = pt.tensor("point", dtype="float64", shape=(self.dimension,))
        ends = np.cumsum([part.size for part in parts]).tolist()
        self.columns = {
            rv: slice(end - part.size, end)
            for rv, part, end in zip(model.free_RVs, parts, ends, strict=True)
        }
        self._slices = {
            value: value.type.filter_variable(
                self.point[end - part.size : end].reshape(part.shape).astype(value.dtype)
            )
            for value, part, end in zip(self._values, parts, ends, strict=True)
        }

    def log_density(self, points: ArrayLike) -> NDArray[np.float64]:
        """Log joint density with Jacobians: (n, d) -> (n,)."""
        return self._log_density(points)

    def gradient(self, points: ArrayLike) -> NDArray[np.float64]:
        """Gradient of `log_density`: (n, d) -> (n, d)."""
        return self._gradient(points)

    @property
    def has_gradient(self) -> bool:
        """Whether PyTensor can differentiate the model."""
        return self._gradient_graph is not None

    def cost(self) -> int:
        """Rough nanoseconds per evaluation of the density, counted rather than timed."""
        return self._log_density.cost(self.initial_point[None])

    def express(self, variables: Sequence[Any]) -> list[Any]:
        """Model variables, or expressions of them, as constrained functions of `point`."""
        return self._of_point(self.model.replace_rvs_by_values(list(variables)))

    def batched(self, expression: Any, *extra_inputs: Any) -> BatchedFunction:
        """An expression of `point` as a function of (n, d) points, and of n of each extra input."""
        return BatchedFunction([self.point, *extra_inputs], pt.as_tensor(expression))

    def unconstrain(self, posterior: xr.Dataset) -> NDArray[np.float64]:
        """Constrained draws, by the names of the model's free variables, as (chain, draw, d)."""
        draws = [self._draws_of(rv, posterior) for rv in self.model.free_RVs]
        points = self._unconstrain(*[a.reshape(-1, *a.shape[2:]) for a in draws])
        for rv, columns in self.columns.items():
            if not np.isfinite(points[:, columns]).all():
                raise InputError(
                    f"some draws of {rv.name!r} are not finite or not strictly inside its "
                    "support: they were rounded onto a bound, or the trace is another model's"
                )
        return points.reshape(*draws[0].shape[:2], self.dimension)

    def observed(self, rv: Any) -> NDArray[Any]:
        """The data that an observed variable holds now."""
        value = self.model.rvs_to_values[rv]
        return np.asarray(pm.compile([], value, mode=Mode("py", None))())

    def _draws_of(self, rv: Any, posterior: xr.Dataset) -> NDArray[np.float64]:
        if rv.name not in posterior:
            raise InputError(f"the trace has no draws of {rv.name!r}: is it from another model?")
        if not {"chain", "draw"} <= set(posterior[rv.name].dims):
            raise InputError(f"the draws of {rv.name!r} lack a 'chain' or 'draw' dimension")
        draws = posterior[rv.name].transpose("chain", "draw", ...).to_numpy().astype(float)
        if draws.shape[2:] != self.shapes[rv]:
            raise InputError(
                f"{rv.name!r} has shape {draws.shape[2:]} in the trace and {self.shapes[rv]} in "
                "the model: is the trace from another model?"
            )
        if draws.size == 0:
            raise InputError(f"the trace has no draws of {rv.name!r}")
        return draws

    def _of_point(self, graphs: Sequence[Any]) -> list[Any]:
        return clone_replace(list(graphs), self._slices)

    @cached_property
    def shapes(self) -> dict[Any, tuple[int, ...]]:
        shapes = [variable.shape for variable in self.express(self.model.free_RVs)]
        mode = Mode("py", None)
        sizes = pm.compile([self.point], shapes, mode=mode, on_unused_input="ignore")
        found = sizes(self.initial_point.copy())
        return {rv: tuple(s.tolist()) for rv, s in zip(self.model.free_RVs, found, strict=True)}

    @cached_property
    def _unconstrain(self) -> BatchedFunction:
        holders = {rv: rv.type() for rv in self.model.free_RVs}
        parts = []
        for rv, holder in holders.items():
            transform = self.model.rvs_to_transforms[rv]
            parts.append(transform.forward(holder, *rv.owner.inputs) if transform else holder)
        # A transform's bounds may be other variables, which must be their draws, not fresh ones.
        flat = clone_replace(pt.concatenate([part.ravel() for part in parts]), holders)
        return BatchedFunction(list(holders.values()), flat)

    @cached_property
    def _log_density_graph(self) -> Any:
        # Posterior predictive sampling on PyMC 5 leaves duplicates among the observed variables.
        terms = [*dict.fromkeys(self.model.basic_RVs), *self.model.potentials]
        with without_compiler():
            return self._of_point([self.model.logp(vars=terms, jacobian=True)])[0]

    @cached_property
    def _gradient_graph(self) -> Any:
        graph = FunctionGraph(outputs=[self._log_density_graph], copy_inputs=False).outputs[0]
        try:
            with without_compiler():
                return pt.grad(rewrite_pregrad(graph), self.point, disconnected_inputs="ignore")
        except (NotImplementedError, TypeError):  # TypeError covers PyTensor's NullTypeGradError
            return None

    @cached_property
    def _log_density(self) -> BatchedFunction:
        return BatchedFunction([self.point], self._log_density_graph, expected_points=50_000)

    @cached_property
    def _gradient(self) -> BatchedFunction:
        if self._gradient_graph is None:
            raise InputError("the model has no gradient")
        return BatchedFunction([self.point], self._gradient_graph, expected_points=1000)
