"""What only PyMC knows of a model's discrete latent variables."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.tensor.math import Sum
from pytensor.tensor.random.op import RandomVariable

from validation.backends.base import Backend
from validation.backends.pymc.batching import interpreted
from validation.backends.pymc.internals import has_users_logp, kinds_of
from validation.backends.pymc.terms import TermGraphs
from validation.backends.records import Factors
from validation.core.arrays import Array

_SCANNED = 256  # values on each side of the start, for a family that is not known


class PyMCLatents:
    def __init__(self, graphs: TermGraphs, backend_of: Callable[[pm.Model], Backend]) -> None:
        self._graphs, self._flat, self._backend_of = graphs, graphs.flat, backend_of
        self._bounds, self._factors = cache(self._bounds_of), cache(self._factors_of)
        self.start = graphs.flat.initial_point

    def untransformed(self, names: Sequence[str]) -> Backend:
        copy = cloudpickle.loads(cloudpickle.dumps(self._flat.model))
        for name in names:
            copy.rvs_to_transforms[copy[name]], copy.rvs_to_values[copy[name]].name = None, name
        return self._backend_of(copy)

    def bounds(self, names: Sequence[str], points: Array) -> Array:
        function = self._bounds(*names)
        return np.stack([function(point.copy()) for point in points], axis=1)

    def _bounds_of(self, *names: str) -> Any:
        flat, columns = self._flat, [pt.zeros((2, 0))]
        for rv in (flat.model[name] for name in names):
            own = _range(rv) or self._scanned(rv)
            ends = flat.express([pt.as_tensor(end).astype("float64") for end in own])
            columns.append(
                pt.stack([pt.broadcast_to(end, flat.shapes[rv]).ravel() for end in ends])
            )
        return interpreted([flat.point], pt.concatenate(columns, axis=1))

    def _scanned(self, rv: Any) -> tuple[float, float]:
        """By setting all its entries to one value after another. The sum's mass is the test."""
        (term,), own = self._graphs.graphs([rv.name]), self._flat.columns[rv]
        function, point = interpreted([self._flat.point], term), self.start.copy()
        values, possible = round(np.median(point[own])) + np.arange(-_SCANNED, _SCANNED + 1), []
        indexes = False
        for value in values:
            point[own] = value
            try:
                with np.errstate(all="ignore"):
                    possible += [value] * bool(np.isfinite(function(point.copy())).any())
            except IndexError:
                indexes = True  # so a negative value is none, though it counts from the end
        ends = [value for value in possible if value >= 0 or not indexes] or values
        return (-np.inf if ends[0] == values[0] else ends[0]), (
            np.inf if ends[-1] == values[-1] else ends[-1]
        )

    def factors(self, names: Sequence[str], *, jacobian: bool) -> Factors:
        return self._factors(jacobian, *names)

    def _factors_of(self, jacobian: bool, *names: str) -> Factors:
        model, graphs = self._flat.model, self._graphs.graphs(names, jacobian=jacobian)
        continuous = {rv.name for rv in model.free_RVs if rv.dtype.startswith("float")}
        pieces = {
            name: [graph] if name in continuous else [*_summands(graph)]
            for name, graph in zip(names, graphs, strict=True)
        }
        return self._graphs.factors(pieces)


def _summands(graph: Any) -> Iterator[Any]:
    """People often end a density by adding it up, which would tie all its latents together."""
    op = graph.owner and graph.owner.op
    adds = "Add" in kinds_of(getattr(op, "scalar_op", op)) and not graph.ndim
    if adds or isinstance(op, ViewOp) or (isinstance(op, Sum) and not graph.ndim):
        for each in graph.owner.inputs:
            yield from _summands(each)
    else:
        yield graph


def _range(rv: Any) -> tuple[Any, Any] | None:
    """The least and greatest value, as expressions of its arguments, if its family is known."""
    op, given = rv.owner.op, rv.owner.inputs
    kinds = kinds_of(op)
    if hasattr(rv.type, "dims") or has_users_logp(op):
        return None
    if "TruncatedRV" in kinds and isinstance(op.base_rv_op, RandomVariable):
        base = _range(op.base_rv_op.make_node(*given[:-2]).default_output())
        return base and (pt.maximum(base[0], given[-2]), pt.minimum(base[1], given[-1]))
    if kinds & {"PoissonRV", "NegBinomialRV", "GeometricRV", "DiscreteWeibullRV"}:
        return 0, np.inf
    if not isinstance(op, RandomVariable):
        return None
    first, last = given[2], given[-1]  # after the generator and the size
    ranges = {
        "BernoulliRV": lambda: (0, 1),
        "CategoricalRV": lambda: (0, first.shape[-1] - 1),
        "DiscreteUniformRV": lambda: (first, last),
        "BinomialRV": lambda: (0, first),
        "BetaBinomialRV": lambda: (0, first),
        "HyperGeometricRV": lambda: (0, last),
        "MultinomialRV": lambda: (0, first[..., None]),
    }
    return next((ranges[kind]() for kind in kinds & ranges.keys()), None)
