"""The terms of a PyMC model's log density, compiled alone, in groups, or all together."""

import math
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.basic import transformed_conditional_logp
from pytensor.graph.replace import clone_replace
from pytensor.tensor.math import Sum

from validation.backends.pymc.batching import (
    BatchedFunction,
    interpreted,
    plain,
    stable,
    unrelated,
    without_compiler,
)
from validation.backends.pymc.flat import FlatModel, standing_for
from validation.backends.records import Density, Factors, Part
from validation.core.arrays import Array
from validation.core.errors import InputError


class TermGraphs:
    """Each function compiles on first use, and is kept."""

    def __init__(self, flat: FlatModel) -> None:
        self.flat, self._model = flat, flat.model
        self._values = [flat.model.rvs_to_values[rv] for rv in flat.model.free_RVs]
        self._parts: dict[tuple[Any, ...], Part] = {}

    @cached_property
    def density(self) -> Density:
        point, terms = self.flat.point, list(self._terms.values())
        total = BatchedFunction(
            [point], _total([*self._values_of.values()]), 50_000, rewritten=False
        )

        def cost(shared: np.ndarray | None = None) -> int:
            return total.cost(self.flat.initial_point[None], shared=shared)

        return Density(
            total,
            _Slope([point], terms).function,
            self._frameworks_own,
            cost,
            lambda inner: (_Slope([point], terms, inner), cost(~inner)),
        )

    @cached_property
    def _terms(self) -> dict[str, Any]:
        graphs = stable(self.graphs(list(self._logps)), differentiable=True)
        return dict(zip(self._logps, graphs, strict=True))

    @cached_property
    def _values_of(self) -> dict[str, Any]:
        """The terms again, as they are evaluated and not differentiated."""
        return dict(zip(self._terms, stable([*self._terms.values()]), strict=True))

    @cached_property
    def _logps(self) -> dict[str, Any]:
        return self._logps_of(jacobian=True)

    def _logps_of(self, *, jacobian: bool) -> dict[str, Any]:
        # Posterior predictive sampling on PyMC 5 leaves duplicates among the observed variables.
        terms = [*dict.fromkeys(self._model.basic_RVs), *self._model.potentials]
        with without_compiler():
            try:
                logps = self._model.logp(vars=terms, jacobian=jacobian, sum=False)
            except (RuntimeError, NotImplementedError) as error:
                raise InputError(f"PyMC has no density for this model: {error}") from error
        return {term.name: graph for term, graph in zip(terms, logps, strict=True)}

    def part(self, names: Sequence[str], *, jacobian: bool = True) -> Part:
        if (key := (jacobian, *names)) not in self._parts:
            if jacobian:
                both = ([terms[name] for name in names] for terms in (self._terms, self._values_of))
                self._parts[key] = self._part(*both)
            else:
                self._parts[key] = self._part_of(self.graphs(names, jacobian=False))
        return self._parts[key]

    def graphs(self, names: Sequence[str], *, jacobian: bool = True) -> list[Any]:
        """The terms as expressions of the flat point, as PyMC made them."""
        logps = self._logps if jacobian else self._logps_of(jacobian=False)
        with without_compiler():
            return self.flat.of_point([logps[name] for name in names])

    def factors(self, pieces: Mapping[str, Sequence[Any]]) -> Factors:
        """From the expressions into which each term was cut."""
        point, flat = self.flat.point, [piece.ravel() for each in pieces.values() for piece in each]
        if not flat:
            return Factors({}, lambda points: points[:, :0], None)
        lengths = interpreted([point], [piece.size for piece in flat])
        with np.errstate(all="ignore"):
            ends = np.cumsum([0, *lengths(self.flat.initial_point.copy())]).tolist()
        weights = pt.tensor(dtype="float64", shape=(ends[-1],))
        weighted = [piece * weights[a:b] for piece, a, b in zip(flat, ends, ends[1:], strict=False)]
        sizes = np.diff(np.take(ends, np.cumsum([0, *map(len, pieces.values())]))).tolist()
        return Factors(
            dict(zip(pieces, sizes, strict=True)),
            BatchedFunction([point], flat, expected_points=200_000),
            _Slope([point, weights], weighted, rewritten=True).function,
        )

    def _part_of(self, graphs: list[Any]) -> Part:
        graphs = stable(graphs, differentiable=True)
        return self._part(graphs, stable(graphs))

    def _part(self, graphs: list[Any], values: list[Any]) -> Part:
        point, pieces = self.flat.point, [each.ravel() for each in values] or [pt.zeros(0)]
        gradient = _Slope([point], graphs) if self.density.gradient else None
        return Part(BatchedFunction([point], pieces, rewritten=False), gradient)

    def part_under(self, rv: Any, transform: Any) -> Part:
        """A free variable's term, were its columns to stand for it under another transform."""
        return self._part_of(self.flat.of_point([self._logp(rv, {}, {rv: transform})]))

    def _logp(self, rv: Any, values: dict[Any, Any], transforms: dict[Any, Any]) -> Any:
        with without_compiler():
            return transformed_conditional_logp(
                [rv],
                rvs_to_values=self._model.rvs_to_values | values,
                rvs_to_transforms=self._model.rvs_to_transforms | transforms,
            )[0]

    def over_data(self, rv: Any, shape: tuple[int, ...]) -> Part:
        if (key := (rv, shape)) not in self._parts:
            values = pt.tensor(dtype="float64", shape=(math.prod(shape),))
            given = standing_for(rv.type(), values.reshape(shape))
            term = self._logp(rv, {rv: (holder := given.type())}, {})
            with without_compiler():
                (term,) = self.flat.of_point([clone_replace(term, {holder: given})])
            # A user's logp often ends by adding up its rows.
            while term.owner and isinstance(term.owner.op, Sum) and not term.ndim:
                term = term.owner.inputs[0]
            joined = _OverData(self.flat.point, values, term)
            self._parts[key] = Part(joined.pointwise, joined.gradient)
        return self._parts[key]

    @cached_property
    def entries(self) -> dict[str, int]:
        terms = self._called(self._as_made, self.flat.initial_point)
        return {name: term.size for name, term in zip(self._logps, terms, strict=True)}

    def _frameworks_own(self, points: Array) -> Array:
        """From PyMC's graph as it made it. Only if that loses digits is it rewritten first."""

        def totals(function: Any) -> Array:
            return np.array([sum(map(np.sum, self._called(function, point))) for point in points])

        if np.allclose(found := totals(self._as_made), self.density.at(points), 1e-11, 1e-6):
            return found
        logps = [*map(plain, self._logps.values())]
        return totals(interpreted(self._values, logps, rewritten=True))

    @cached_property
    def _as_made(self) -> Any:
        return interpreted(self._values, [*map(plain, self._logps.values())])

    def _called(self, function: Any, point: Array) -> list[Array]:
        shapes = self.flat.unconstrained_shapes
        parts = (point[own].reshape(shapes[rv]) for rv, own in self.flat.columns.items())
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return function(*(a.astype(v.dtype) for a, v in zip(parts, self._values, strict=True)))


def _total(terms: list[Any]) -> Any:
    return pt.add(0.0, *(term.sum() for term in terms))


class _Slope:
    """The gradient of a sum of terms in the first of some inputs, built on first use.

    The terms are `stable`, unless they are yet to be ``rewritten``. If only some ``columns`` are
    wanted, the others may be left at zero.
    """

    def __init__(
        self,
        inputs: list[Any],
        terms: list[Any],
        columns: np.ndarray | None = None,
        *,
        rewritten: bool = False,
    ) -> None:
        self._inputs, self._terms = inputs, terms
        self._columns, self._rewritten = columns, rewritten

    def __call__(self, *arrays: Array) -> Array:
        if self.function is None:
            raise InputError("the model has no gradient")
        return self.function(*arrays)

    @cached_property
    def function(self) -> BatchedFunction | None:
        """None if some operation has no gradient."""
        terms = stable(self._terms, differentiable=True) if self._rewritten else self._terms
        total, first = _total(terms), self._inputs[0]
        fixed = [] if self._columns is None else unrelated(first, total, self._columns)
        try:
            with without_compiler():
                slope = pt.grad(total, first, fixed, disconnected_inputs="ignore")
        except (NotImplementedError, TypeError):  # TypeError covers PyTensor's NullTypeGradError
            return None
        return BatchedFunction(self._inputs, slope, expected_points=1000, rewritten=False)


class _OverData:
    """A term of a point and of data, called with the two joined."""

    def __init__(self, point: Any, values: Any, term: Any) -> None:
        self._dimension = point.type.shape[0]
        (term,) = stable([term], differentiable=True)
        self._slope = _Slope([values, point], [term])
        # Never native code, which does not check an index.
        self._entries = BatchedFunction([values, point], term.ravel(), 0, rewritten=False)
        self._size = values.type.shape[0]

    def pointwise(self, joined: Array) -> Array:
        """Values that a `logp` uses as indices are impossible when they are out of range."""
        try:
            found = self._entries(joined[:, self._dimension :], joined[:, : self._dimension])
        except IndexError:
            if len(joined) > 1:
                return np.vstack([self.pointwise(each[None]) for each in joined])
            return np.full((1, self._size), -np.inf)
        self._size = found.shape[1]
        return found

    def gradient(self, joined: Array) -> Array:
        points, values = np.split(joined, [self._dimension], axis=1)
        return self._slope(values, points) if self._slope.function else np.nan * values
