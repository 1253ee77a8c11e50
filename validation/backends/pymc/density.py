"""A PyMC model as a density on one flat, unconstrained vector."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from numpy.typing import ArrayLike
from pymc.distributions.distribution import support_point
from pymc.logprob.basic import transformed_conditional_logp
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.math import Sum

from validation.backends.base import Findings, Parameter, Part
from validation.backends.pymc import constructs
from validation.backends.pymc.batching import BatchedFunction, interpreted, plain, without_compiler
from validation.backends.pymc.data import value_of
from validation.backends.pymc.forward import axes_of, replicator, simulator
from validation.backends.pymc.samplers import sampler_for
from validation.backends.reader import read_trace
from validation.backends.sampling import Sampler
from validation.backends.trace import Trace
from validation.core.arrays import Array, Arrays
from validation.core.errors import InputError


class ModelDensity:
    """The `Backend` of a continuous PyMC model.

    Functions compile on first use and follow later changes to the model's ``pm.Data``, as long
    as the parameters keep their shapes.

    Attributes
    ----------
    model : pymc.Model
    dimension : int
    initial_point : ndarray, shape (dimension,)
    columns : dict
        Each free variable's slice of the vector.
    shapes, unconstrained_shapes : dict
        Each free variable's.
    point : TensorVariable, shape (dimension,)
        The symbolic vector, for use with `express` and `batched`.
    """

    def __init__(self, model: pm.Model) -> None:
        if not isinstance(model, pm.Model):
            raise InputError(
                "expected a PyMC model, a Bambi model or a NumPyroModel, "
                f"not {type(model).__name__}"
            )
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
            value: _like(value, self.point[end - part.size : end].reshape(part.shape))
            for value, part, end in zip(self._values, parts, ends, strict=True)
        }
        self.unconstrained_shapes = {
            rv: part.shape for rv, part in zip(model.free_RVs, parts, strict=True)
        }
        self._parts: dict[tuple[str, ...], Part] = {}
        self._functions: dict[tuple[str, str], BatchedFunction] = {}

    def log_density(self, points: ArrayLike) -> Array:
        return self._whole.total(points)

    def frameworks_log_density(self, points: Array) -> Array:
        """From PyMC's graph as it made it. Only if that loses digits is it rewritten first."""

        def totals(function: Any) -> Array:
            return np.array([sum(map(np.sum, self._called(function, point))) for point in points])

        if np.allclose(found := totals(self._as_made), self.log_density(points), 1e-11, 1e-6):
            return found
        return totals(
            interpreted(self._values, [*map(plain, self._logps.values())], rewritten=True)
        )

    @cached_property
    def entries(self) -> dict[str, int]:
        terms = self._called(self._as_made, self.initial_point)
        return {name: term.size for name, term in zip(self._logps, terms, strict=True)}

    def _called(self, function: Any, point: Array) -> list[Array]:
        parts = (point[self.columns[rv]].reshape(s) for rv, s in self.unconstrained_shapes.items())
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return function(*(a.astype(v.dtype) for a, v in zip(parts, self._values, strict=True)))

    def gradient(self, points: ArrayLike) -> Array:
        return self._whole.gradient(points)

    @property
    def has_gradient(self) -> bool:
        return self._whole.has_gradient

    def cost(self) -> int:
        return self._whole.total.cost(self.initial_point[None])

    def express(self, variables: Sequence[Any]) -> list[Any]:
        """Model variables, or expressions of them, as constrained functions of `point`."""
        return self._of_point(self.model.replace_rvs_by_values(list(variables)))

    def batched(self, expression: Any, *extra_inputs: Any) -> BatchedFunction:
        """An expression of `point` as a function of (n, d) points, and of n of each extra input."""
        return BatchedFunction([self.point, *extra_inputs], pt.as_tensor(expression))

    def log_prior(self, points: ArrayLike) -> Array:
        return self.part([rv.name for rv in self.model.free_RVs]).log_density(np.asarray(points))

    def log_likelihood(self, points: ArrayLike) -> Array:
        terms = [*dict.fromkeys(self.model.observed_RVs), *self.model.potentials]
        return self.part([term.name for term in terms]).pointwise(np.asarray(points))

    def part(self, names: Sequence[str]) -> Part:
        if (key := tuple(names)) not in self._parts:
            self._parts[key] = self._part([self._terms[name] for name in names])
        return self._parts[key]

    def part_under(self, rv: Any, transform: Any) -> Part:
        """A free variable's term, were its columns to stand for it under another transform."""
        with without_compiler():
            terms = transformed_conditional_logp(
                [rv],
                rvs_to_values=self.model.rvs_to_values,
                rvs_to_transforms=self.model.rvs_to_transforms | {rv: transform},
            )
        return self._part(self._of_point(terms))

    def over_data(self, name: str) -> Part:
        rv = self.model[name]
        shape = value_of(self.model.rvs_to_values[rv]).shape
        if (key := (name, repr(shape))) not in self._parts:
            values = pt.tensor(dtype="float64", shape=(math.prod(shape),))
            given = _like(rv.type(), values.reshape(shape))
            holder = given.type()
            with without_compiler():
                (term,) = transformed_conditional_logp(
                    [rv],
                    rvs_to_values=self.model.rvs_to_values | {rv: holder},
                    rvs_to_transforms=self.model.rvs_to_transforms,
                )
                (term,) = self._of_point([clone_replace(term, {holder: given})])
            # A user's logp often ends by adding up its rows.
            while term.owner and isinstance(term.owner.op, Sum) and not term.ndim:
                term = term.owner.inputs[0]
            self._parts[key] = _OverData(self.point, values, term).part()
        return self._parts[key]

    def constrain(self, points: ArrayLike) -> dict[str, Array]:
        return {name: function(points) for name, function in self._constrain.items()}

    def unconstrain(self, values: Arrays) -> Array:
        return self._unconstrain(*(values[rv.name] for rv in self.model.free_RVs))

    def observed(self) -> dict[str, np.ndarray]:
        return {rv.name: value_of(self.model.rvs_to_values[rv]) for rv in self.model.observed_RVs}

    def simulate(self, rng: Generator) -> dict[str, np.ndarray]:
        return self._simulator(rng)

    def replicate(self, point: Array, rng: Generator) -> dict[str, np.ndarray]:
        return self._replicator({k: v[0] for k, v in self.constrain(point[None]).items()}, rng)

    @property
    def derived(self) -> list[str]:
        data = set(self.model.observed_RVs)
        return [v.name for v in self.model.deterministics if data.isdisjoint(ancestors([v]))]

    def evaluate(self, name: str, points: Array) -> Array:
        return self._once("value", name, lambda v: self.express([v])[0])(points)

    def axes(self, name: str, shape: tuple[int, ...]) -> dict[str, list[Any]]:
        return axes_of(self.model, name, shape)

    def log_jacobian(self, name: str, points: Array) -> Array:
        def plain_term(rv: Any) -> Any:
            return self._of_point([self.model.logp(vars=[rv], jacobian=False)])[0]

        return self.part([name]).log_density(points) - self._once("term", name, plain_term)(points)

    def centre(self, name: str, points: Array) -> Array:
        return self._once("centre", name, lambda rv: self.express([support_point(rv)])[0])(points)

    def read(self, trace: Any) -> Trace:
        return read_trace(trace)

    def sampler(self) -> Sampler:
        """Without a gradient, PyMC's own sampler falls back on slice sampling."""
        return sampler_for(self.model, "nutpie" if self.has_gradient else "pymc")

    def _once(self, what: str, name: str, graph: Callable[[Any], Any]) -> BatchedFunction:
        if (what, name) not in self._functions:
            with without_compiler():
                self._functions[what, name] = self.batched(graph(self.model[name]))
        return self._functions[what, name]

    @cached_property
    def _replicator(self) -> Callable[[Arrays, Generator], dict[str, np.ndarray]]:
        return replicator(self.model)

    def inspect(self) -> Findings:
        return constructs.inspect(self)

    @cached_property
    def parameters(self) -> list[Parameter]:
        return [
            Parameter(rv.name, axes_of(self.model, rv.name, shape), self.columns[rv])
            for rv, shape in self.shapes.items()
        ]

    @cached_property
    def _simulator(self) -> Callable[[Generator], dict[str, np.ndarray]]:
        return simulator(self.model)

    @cached_property
    def _constrain(self) -> dict[str, BatchedFunction]:
        return {rv.name: self.batched(*self.express([rv])) for rv in self.model.free_RVs}

    @cached_property
    def _logps(self) -> dict[str, Any]:
        # Posterior predictive sampling on PyMC 5 leaves duplicates among the observed variables.
        terms = [*dict.fromkeys(self.model.basic_RVs), *self.model.potentials]
        with without_compiler():
            try:
                logps = self.model.logp(vars=terms, jacobian=True, sum=False)
            except (RuntimeError, NotImplementedError) as error:
                raise InputError(f"PyMC has no density for this model: {error}") from error
        return {term.name: graph for term, graph in zip(terms, logps, strict=True)}

    @cached_property
    def _terms(self) -> dict[str, Any]:
        with without_compiler():
            return dict(zip(self._logps, self._of_point([*self._logps.values()]), strict=True))

    @cached_property
    def _as_made(self) -> Any:
        return interpreted(self._values, [*map(plain, self._logps.values())])

    @cached_property
    def _whole(self) -> "_Sum":
        return _Sum(self.point, list(self._terms.values()))

    def _part(self, graphs: list[Any]) -> Part:
        pieces = [graph.ravel() for graph in graphs] or [pt.zeros(0)]
        gradient = _Sum(self.point, graphs).gradient if self.has_gradient else None
        return Part(BatchedFunction([self.point], pieces), gradient)

    def _of_point(self, graphs: Sequence[Any]) -> list[Any]:
        return [plain(graph) for graph in clone_replace(list(graphs), self._slices)]

    @cached_property
    def shapes(self) -> dict[Any, tuple[int, ...]]:
        shapes = [variable.shape for variable in self.express(self.model.free_RVs)]
        found = interpreted([self.point], shapes)(self.initial_point.copy())
        return {rv: tuple(s.tolist()) for rv, s in zip(self.model.free_RVs, found, strict=True)}

    @cached_property
    def _unconstrain(self) -> BatchedFunction:
        tensors = {rv: pt.tensor(dtype=rv.dtype, shape=rv.type.shape) for rv in self.model.free_RVs}
        holders = {rv: _like(rv, tensor) for rv, tensor in tensors.items()}
        parts = []
        for rv, holder in holders.items():
            transform = self.model.rvs_to_transforms[rv]
            part = transform.forward(holder, *rv.owner.inputs) if transform else holder
            if dims := getattr(self.model.rvs_to_values[rv].type, "dims", None):
                part = part.transpose(*dims)
            parts.append((part.values if hasattr(part.type, "dims") else part).ravel())
        # A transform's bounds may be other variables: their draws or their data, not fresh draws.
        data = {rv: _like(rv, self.model.rvs_to_values[rv]) for rv in self.model.observed_RVs}
        flat = plain(clone_replace(pt.concatenate(parts), holders | data))
        return BatchedFunction(list(tensors.values()), flat)


class _Sum:
    """A sum of terms and its gradient, each built on first use."""

    def __init__(self, point: Any, terms: list[Any], fixed: Sequence[Any] = ()) -> None:
        self._inputs, self._graph = [point, *fixed], pt.add(0.0, *(term.sum() for term in terms))
        self.total = BatchedFunction(self._inputs, self._graph, expected_points=50_000)

    @property
    def has_gradient(self) -> bool:
        return self._gradient is not None

    def gradient(self, *points: ArrayLike) -> Array:
        if self._gradient is None:
            raise InputError("the model has no gradient")
        return self._gradient(*points)

    @cached_property
    def _gradient(self) -> BatchedFunction | None:
        graph = FunctionGraph(outputs=[self._graph], copy_inputs=False).outputs[0]
        try:
            with without_compiler():
                slope = pt.grad(
                    rewrite_pregrad(graph), self._inputs[0], disconnected_inputs="ignore"
                )
        except (NotImplementedError, TypeError):  # TypeError covers PyTensor's NullTypeGradError
            return None
        return BatchedFunction(self._inputs, slope, expected_points=1000)


class _OverData:
    """A term of a point and of data, called with the two joined."""

    def __init__(self, point: Any, values: Any, term: Any) -> None:
        self._dimension, self._sum = point.type.shape[0], _Sum(values, [term], [point])
        self._entries = BatchedFunction([values, point], term.ravel(), rewritten=False)
        self._size = values.type.shape[0]

    def part(self) -> Part:
        return Part(self._pointwise, self._gradient)

    def _pointwise(self, joined: Array) -> Array:
        """Values that a `logp` uses as indices are impossible when they are out of range."""
        try:
            found = self._entries(joined[:, self._dimension :], joined[:, : self._dimension])
        except IndexError:
            if len(joined) > 1:
                return np.vstack([self._pointwise(each[None]) for each in joined])
            return np.full((1, self._size), -np.inf)
        self._size = found.shape[1]
        return found

    def _gradient(self, joined: Array) -> Array:
        points, values = np.split(joined, [self._dimension], axis=1)
        return self._sum.gradient(values, points) if self._sum.has_gradient else np.nan * values


def _like(variable: Any, tensor: Any) -> Any:
    """``tensor`` as a stand-in for ``variable``, which may have named dimensions."""
    if hasattr(variable.type, "dims") and not hasattr(tensor.type, "dims"):
        from pytensor.xtensor import as_xtensor

        shaped = pt.specify_shape(tensor, variable.type.shape) if tensor.ndim else tensor
        tensor = as_xtensor(shaped, dims=variable.type.dims)
    return variable.type.filter_variable(tensor.astype(variable.dtype))
