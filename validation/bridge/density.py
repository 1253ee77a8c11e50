"""A PyMC model as a density on one flat, unconstrained vector."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import Mode
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.link.vm import VMLinker

from validation.errors import InputError

if TYPE_CHECKING:
    import xarray as xr
    from numpy.typing import ArrayLike, NDArray

_BATCH_BYTES = 2**25


class BatchedFunction:
    """An expression of single points, evaluated over many in batches of bounded memory.

    Each operation runs as one NumPy call on a whole batch. That is nearly as fast as generated
    code, and it compiles in a fraction of a second instead of tens.
    """

    def __init__(self, inputs: Sequence[Any], expression: Any) -> None:
        self._inputs, self._expression = inputs, expression

    @cached_property
    def _function(self) -> Any:
        stacked = [pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in self._inputs]
        # Vectorised as it stands, one point's failed parameter check would fail its whole batch.
        graph = FunctionGraph(outputs=[self._expression], copy_inputs=False)
        in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
        output = vectorize_graph(graph.outputs[0], dict(zip(self._inputs, stacked, strict=True)))
        if output.ndim == self._expression.ndim:
            output = pt.repeat(output[None], stacked[0].shape[0], axis=0)
        linker = VMLinker(use_cloop=False, c_thunks=False, allow_gc=False)
        mode = Mode(linker, "fast_run").excluding("fusion", "inplace", "BlasOpt", "cxx_only")
        return pm.compile(stacked, output, mode=mode, on_unused_input="ignore")

    def bytes_per_point(self, *arrays: ArrayLike) -> int:
        """Memory that one point's intermediate results take: a measure of work, too."""
        sizes = []
        for count in (1, 2):
            self._evaluate([np.repeat(np.asarray(a)[:1], count, axis=0) for a in arrays])
            cells = self._function.vm.storage_map.values()
            sizes.append(sum(getattr(cell[0], "nbytes", 0) for cell in cells))
        return max(sizes[1] - sizes[0], 1)

    def __call__(self, *arrays: ArrayLike) -> NDArray[np.float64]:
        stacks = [np.asarray(a, dtype=v.dtype) for a, v in zip(arrays, self._inputs, strict=True)]
        count = len(stacks[0])
        if count <= 4:
            return self._evaluate(stacks)
        size = max(_BATCH_BYTES // self.bytes_per_point(*stacks), 1)
        batches = [self._evaluate([a[i : i + size] for a in stacks]) for i in range(0, count, size)]
        self._function.free()
        return np.concatenate(batches)

    def _evaluate(self, stacks: Sequence[NDArray[Any]]) -> NDArray[np.float64]:
        # Both sides of every switch are computed, so the unused side overflows harmlessly.
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            return np.array(self._function(*stacks), dtype=float)


class ModelDensity:
    """The joint density of a continuous PyMC model, on a flat unconstrained vector.

    Functions compile on first use and follow later changes to the model's ``pm.Data``, as long
    as the parameters keep their shapes.

    Attributes
    ----------
    model : pymc.Model
    dimension : int
    initial_point : ndarray, shape (dimension,)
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
        start = model.initial_point(random_seed=0)
        parts = [np.asarray(start[value.name], dtype=float) for value in self._values]
        self.initial_point = np.concatenate([part.ravel() for part in parts])
        self.initial_point.flags.writeable = False
        self.dimension = self.initial_point.size
        self.point = pt.tensor("point", dtype="float64", shape=(self.dimension,))
        ends = np.cumsum([part.size for part in parts]).tolist()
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

    def bytes_per_point(self) -> int:
        """Memory that one evaluation of the density touches: its cost, without a clock."""
        return self._log_density.bytes_per_point(self.initial_point[None])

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
        return points.reshape(*draws[0].shape[:2], self.dimension)

    def _draws_of(self, rv: Any, posterior: xr.Dataset) -> NDArray[np.float64]:
        if rv.name not in posterior:
            raise InputError(f"the trace has no draws of {rv.name!r}: is it from another model?")
        if not {"chain", "draw"} <= set(posterior[rv.name].dims):
            raise InputError(f"the draws of {rv.name!r} lack a 'chain' or 'draw' dimension")
        draws = posterior[rv.name].transpose("chain", "draw", ...).to_numpy().astype(float)
        if draws.shape[2:] != self._shapes[rv]:
            raise InputError(
                f"{rv.name!r} has shape {draws.shape[2:]} in the trace and {self._shapes[rv]} in "
                "the model: is the trace from another model?"
            )
        if draws.size == 0:
            raise InputError(f"the trace has no draws of {rv.name!r}")
        return draws

    def _of_point(self, graphs: Sequence[Any]) -> list[Any]:
        return clone_replace(list(graphs), self._slices)

    @cached_property
    def _shapes(self) -> dict[Any, tuple[int, ...]]:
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
        return self._of_point([self.model.logp(vars=terms, jacobian=True)])[0]

    @cached_property
    def _gradient_graph(self) -> Any:
        graph = FunctionGraph(outputs=[self._log_density_graph], copy_inputs=False).outputs[0]
        try:
            return pt.grad(rewrite_pregrad(graph), self.point, disconnected_inputs="ignore")
        except (NotImplementedError, TypeError):  # TypeError covers PyTensor's NullTypeGradError
            return None

    @cached_property
    def _log_density(self) -> BatchedFunction:
        return self.batched(self._log_density_graph)

    @cached_property
    def _gradient(self) -> BatchedFunction:
        if self._gradient_graph is None:
            raise InputError("the model has no gradient")
        return self.batched(self._gradient_graph)
