"""A PyMC model seen in the exact model's parameters.

The twin may be written in any form. Here it is a density on a flat unconstrained vector, and a
differentiable map from that vector to the parameters, which Newton's method inverts.
"""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.traversal import ancestors

from analytic.arrays import FloatArray, Parameters
from validation.backends.base import points_of
from validation.backends.pymc.batching import without_compiler
from validation.backends.pymc.compiled import Compiled
from validation.backends.pymc.density import ModelDensity
from validation.backends.trace import Trace
from validation.fit.naming import Names, Source, check_size, find_sources
from validation.fit.truth import Truth

_NEWTON_STEPS = 200
_INVERTED_DRAWS = 2000  # each costs a Newton solve, and the bridge gains little from more
_JACOBIAN_ENTRIES = 2**22


class Twin:
    """A PyMC `model` whose variables hold the parameters of `truth`, perhaps under other `names`.

    A point is a vector of its back end. Its values are the parameters at that point, each raveled
    in turn, a covariance by its lower triangle. Twins of one `kind` share compiled code.
    """

    def __init__(
        self, model: pm.Model, truth: Truth, names: Names | None = None, kind: Hashable = None
    ) -> None:
        self.model, self.truth, self._compiled = model, truth, Compiled(model, kind)
        variables = [v.name for v in (*model.free_RVs, *model.deterministics)]
        self._sources = find_sources(truth.shapes, variables, names, "twin")
        truth.require_enough(self._sources, "twin")
        self._slices: dict[str, slice] = {}
        self.size = 0
        for name in self._sources:
            self._slices[name] = slice(self.size, self.size + len(self._entries(name)))
            self.size = self._slices[name].stop
        self.start = np.concatenate(self._compiled.start)[None]
        self._values = self._compiled.get("graph", lambda _: self._graph())

    def keep(self) -> None:
        """Spare later processes what has been compiled for it."""
        self._compiled.keep()

    @property
    def density(self) -> ModelDensity:
        return self._compiled.get("density", ModelDensity)

    def values(self, points: FloatArray) -> FloatArray:
        """The flat parameters at (n, dimension) points."""
        return self._compiled.get("values", lambda _: self.density.batched(self._values))(points)

    def _graph(self) -> Any:
        density, parts = self.density, []
        for name, source in self._sources.items():
            if not source.variables:
                continue
            pieces = density.express([density.model[variable] for variable in source.variables])
            joined = pieces[0] if len(pieces) == 1 else pt.concatenate([p.ravel() for p in pieces])
            shape = joined.type.shape
            if None in shape:
                shape = density.batched(joined)(self.start).shape[1:]
            check_size(name, shape, self.truth.shapes[name], "twin")
            entries = joined.ravel()
            if self.truth.posterior.supports[name] == "covariance":
                entries = entries[self._entries(name)]
            parts.append(entries if source.power == 1 else entries**source.power)
        return pt.concatenate(parts)

    def _entries(self, name: str) -> Any:
        shape = self.truth.shapes[name]
        if self.truth.posterior.supports[name] == "covariance":
            return np.ravel_multi_index(np.tril_indices(shape[0]), shape)
        return np.arange(np.prod(shape, dtype=int))

    @property
    def missing(self) -> list[str]:
        return [name for name in self.truth.shapes if name not in self._sources]

    @property
    def labels(self) -> list[str]:
        whole = {name: self.truth.labels(name, self.truth.shapes[name]) for name in self._sources}
        return [labels[i] for name, labels in whole.items() for i in self._entries(name)]

    def flatten(self, parameters: Parameters) -> FloatArray:
        rows = {name: parameters[name].reshape(len(parameters[name]), -1) for name in self._sources}
        return np.hstack([values[:, self._entries(name)] for name, values in rows.items()])

    def unflatten(self, values: FloatArray) -> dict[str, FloatArray]:
        parameters = {}
        for name, part in self._slices.items():
            shape = self.truth.shapes[name]
            if self.truth.posterior.supports[name] == "covariance":
                i, j = np.tril_indices(shape[0])
                parameters[name] = np.empty((len(values), *shape))
                parameters[name][:, i, j] = parameters[name][:, j, i] = values[:, part]
            else:
                parameters[name] = values[:, part].reshape(len(values), *shape)
        return parameters

    def parameters(self, trace: Trace) -> Parameters:
        """The parameters, as (chain, draw, ...), from draws of the twin's free variables."""
        points = points_of(self.density, trace)
        flat = self.unflatten(self.values(points.reshape(-1, points.shape[-1])))
        return Trace.in_chains(flat, len(points)).values

    def trace(self, parameters: Parameters) -> Trace | None:
        """The inverse of `parameters`, perhaps thinned; None if the twin cannot take them."""
        if self._is_direct:
            return Trace(parameters)
        step = -(-np.prod(Trace(parameters).shape) // _INVERTED_DRAWS)
        thinned = Trace({name: values[:, ::step] for name, values in parameters.items()})
        points, found = self.locate(thinned.end_to_end())
        return (
            Trace.in_chains(self.density.constrain(points), thinned.shape[0])
            if found.all()
            else None
        )

    @cached_property
    def _is_direct(self) -> bool:
        free = {rv.name: Source((rv.name,)) for rv in self.model.free_RVs}
        return free == self._sources

    def _pull_back(self, _: pm.Model) -> Any:
        direction = pt.tensor("direction", shape=(self.size,))
        along = rewrite_pregrad((self._values * direction).sum())
        gradient = pt.grad(along, self.density.point, disconnected_inputs="ignore")
        return self.density.batched(gradient, direction)

    def _jacobian(self, points: FloatArray) -> FloatArray:
        """d values / d point, shape (n, size, dimension)."""
        directions = np.tile(np.eye(self.size), (len(points), 1))
        pull_back = self._compiled.get("pull back", self._pull_back)
        rows = pull_back(np.repeat(points, self.size, axis=0), directions)
        return rows.reshape(len(points), self.size, -1)

    def log_jacobian(self, points: FloatArray) -> FloatArray:
        parts = [np.linalg.slogdet(self._jacobian(part)).logabsdet for part in self._blocks(points)]
        return np.concatenate(parts)

    def _blocks(self, rows: FloatArray) -> list[FloatArray]:
        size = max(1, _JACOBIAN_ENTRIES // self.size**2)
        return np.split(rows, range(size, len(rows), size))

    def locate(
        self, parameters: Parameters, start: FloatArray | None = None
    ) -> tuple[FloatArray, Any]:
        """Points at which the twin has these parameters, and which of them were found."""
        targets = self.flatten(parameters)
        if start is None:
            # One long walk, from the twin's own start to a typical value; the rest are short.
            typical = self.flatten(self.truth.typical)
            start = self._newton(self.start, typical)[0][0]
        solved = [
            self._newton(np.tile(start, (len(part), 1)), part) for part in self._blocks(targets)
        ]
        points, found = map(np.concatenate, zip(*solved, strict=True))
        return points, found

    @property
    def has_single_precision(self) -> bool:
        return self._compiled.get("single precision", _has_single_precision)

    @cached_property
    def spread(self) -> FloatArray:
        """The width of the posterior's bulk in each value."""
        low, high = np.quantile(self.flatten(self.truth.parameters), [0.16, 0.84], axis=0)
        return high - low

    @np.errstate(all="ignore")  # a trial step may leave the support; it is then shortened
    def _newton(self, points: FloatArray, targets: FloatArray) -> tuple[FloatArray, Any]:
        points, length, values = points.copy(), np.ones(len(points)), self.values(points)
        tolerance = 1e-9 * self.spread + 1e-13 * np.abs(targets)
        for _ in range(_NEWTON_STEPS):
            found = (np.abs(values - targets) <= tolerance).all(1)
            i = np.flatnonzero(~found & (length > 1e-9))
            if not len(i):
                break
            inverse = _inverse(self._jacobian(points[i]))
            step = np.einsum("nij,nj->ni", inverse, self._wanted(values[i], targets[i]))
            trial = points[i] + length[i, None] * step
            reached = self.values(trial)
            # Progress is judged by the step still to go, which does not depend on any units.
            left = step - np.einsum("nij,nj->ni", inverse, self._wanted(values[i], reached))
            better = np.linalg.norm(left, axis=1) < np.linalg.norm(step, axis=1)
            points[i[better]], values[i[better]] = trial[better], reached[better]
            length[i] = np.where(better, np.minimum(1, 2 * length[i]), length[i] / 2)
        return points, (np.abs(values - targets) <= 1e3 * tolerance).all(1)

    def _wanted(self, values: FloatArray, targets: FloatArray) -> FloatArray:
        """The change to ask of a linear step: along the logarithm, for what must stay positive."""
        now, goal = self.unflatten(values), self.unflatten(targets)
        change = {}
        for name in now:
            support = self.truth.posterior.supports[name]
            if support == "positive":
                change[name] = now[name] * np.log(goal[name] / now[name])
            elif support == "covariance":
                change[name] = _geodesic(now[name], goal[name])
            else:
                change[name] = goal[name] - now[name]
        return self.flatten(change)


def _has_single_precision(model: pm.Model) -> bool:
    """PyTensor holds a literal such as 2 or 0.5 in few bits, and its logarithm in 32."""
    with without_compiler():
        graph = ancestors([model.logp(vars=list(dict.fromkeys(model.basic_RVs)))])
    return any(v.owner and getattr(v, "dtype", "") in ("float16", "float32") for v in graph)


def _inverse(jacobians: FloatArray) -> FloatArray:
    """NaN where there is none."""
    usable = np.isfinite(np.linalg.slogdet(jacobians).logabsdet)
    inverse = np.full(jacobians.shape, np.nan)
    inverse[usable] = np.linalg.inv(jacobians[usable])
    return inverse


def _geodesic(now: FloatArray, goal: FloatArray) -> FloatArray:
    """now · log(now⁻¹ · goal), for stacks of positive-definite matrices."""
    sd = np.sqrt(np.diagonal(now, axis1=1, axis2=2))
    units = sd[:, :, None] * sd[:, None]
    values, vectors = np.linalg.eigh(np.nan_to_num(now / units))
    root, inverse = (vectors * values[:, None] ** power for power in (0.5, -0.5))
    ratios, axes = np.linalg.eigh(np.nan_to_num(inverse.mT @ (goal / units) @ inverse))
    return units * ((root @ axes * np.log(ratios)[:, None]) @ (root @ axes).mT)
