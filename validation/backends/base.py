"""A model of any framework, as a density on one flat vector of unconstrained coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from validation.backends.reader import read_trace
from validation.backends.records import (
    Density,
    Factors,
    Findings,
    Observation,
    Parameter,
    Part,
)
from validation.backends.sampling import Sampler
from validation.backends.trace import Trace, numbered_axes
from validation.core.arrays import Array, Arrays
from validation.core.errors import InputError
from validation.evidence.integrand import Integrand

Change = Callable[[Sequence[Any]], list[Any]]
"""A prior's new arguments from its old, by arithmetic that serves arrays and tensors alike."""


@dataclass(frozen=True, eq=False)
class Arguments:
    """The ``values`` that the arguments of one prior have at one point of the model.

    ``log_density`` is of a constrained value, given some arguments: a total, −∞ off the support.
    ``rebuilt`` is the whole model after a change to them, with its parameters laid out as before.
    """

    values: list[Array]
    log_density: Callable[[Array, Sequence[Array]], float]
    rebuilt: Callable[[Change], "Backend"]


class Latents(Protocol):
    """What it takes to sum out a model's discrete parameters, whose columns hold whole numbers."""

    @property
    def start(self) -> Array:
        """A point at which the model can be evaluated."""

    def bounds(self, names: Sequence[str], points: Array) -> Array:
        """The least and greatest value of each of their entries, or ±∞: (2, n, entries)."""

    def factors(self, names: Sequence[str], *, jacobian: bool) -> Factors:
        """A discrete parameter's are −∞ outside its support."""

    def untransformed(self, names: Sequence[str]) -> "Backend":
        """The model with these parameters as their own coordinates, and −∞ past their bounds."""


class Backend(ABC):
    """A model. Points are (n, d) arrays, and results have n along their first axis.

    One that has discrete parameters also has `latents`, with which `discrete.summed` makes a
    continuous model of it.

    A framework supplies the abstract members, and the rest is derived from those here. The
    contract is tested by tests/validation/backends/test_contract.py.
    """

    model: Any
    """The framework's own object."""
    draws_forward = True
    """If not, the prior is drawn from by sampling its density, so that cuts are respected."""

    # What only the framework knows.

    @property
    @abstractmethod
    def parameters(self) -> Sequence[Parameter]: ...

    @abstractmethod
    def values(self, names: Sequence[str], points: Array) -> dict[str, Array]:
        """The constrained values of parameters, or of `derived` quantities."""

    @abstractmethod
    def unconstrain(self, values: Arrays) -> Array:
        """The points that have these values. Outside the support they are not finite."""

    @abstractmethod
    def inspect(self) -> Findings:
        """Every term, with its kind. Raises an InputError if the model has no evidence."""

    @abstractmethod
    def part(self, names: Sequence[str], *, jacobian: bool = True) -> Part:
        """The terms with these names, and by default the Jacobians of their transforms."""

    @property
    @abstractmethod
    def density(self) -> Density: ...

    @abstractmethod
    def draw(self, rng: Generator, point: Array | None) -> dict[str, np.ndarray]:
        """One draw of the data at a point; or with none, of the parameters and then the data.

        A model that cannot be drawn from raises whatever its framework raises.
        """

    @abstractmethod
    def data(self) -> Mapping[str, Observation]: ...

    @abstractmethod
    def sampler(self) -> Sampler: ...

    # What a framework may know better.

    @property
    def derived(self) -> Sequence[str]:
        """The named functions of the parameters."""
        return ()

    def axes(self, name: str, shape: tuple[int, ...]) -> dict[str, list[Any]]:
        """The coordinates along each axis of a variable, by the name of its dimension."""
        return numbered_axes(name, shape)

    def read(self, trace: Any) -> Trace:
        """What the framework's own sampler returned, or any other trace, in `parameters`."""
        return read_trace(trace)

    def centre(self, name: str, points: Array) -> Array:
        """A middle value of a parameter's prior, given its parents."""
        return np.zeros_like(self.evaluate(name, points))

    def arguments(self, name: str, point: Array) -> Arguments | None:
        """None unless the parameter's prior can be rebuilt with other arguments."""
        return None

    def own_test(self, points: Array, trace: Trace) -> tuple[str, list[str]]:
        """How its density was tested beyond the framework's own, and any doubts."""
        return "", []

    def predictors(self, name: str) -> Arrays:
        """The arrays of data that an observed variable is computed from. Labels are strings."""
        return {}

    def draws(self, points: Array, rng: Generator) -> dict[str, np.ndarray]:
        """One draw of the data at each point."""
        return stacked([self.draw(rng, point) for point in points])

    def replicates(self, point: Array, count: int, rng: Generator) -> dict[str, np.ndarray]:
        """`count` draws of the data, given one point."""
        return self.draws(np.tile(point, (count, 1)), rng)

    @property
    def latents(self) -> Latents:
        raise NotImplementedError

    # What only a model with latents summed out has.

    def left_out(self, name: str) -> Callable[[Array], Array] | None:
        """Each row's log density given the other rows, if latents tie them together."""
        return None

    def recovered(self, points: Array, rng: Generator) -> dict[str, np.ndarray]:
        """A draw of the latents at each point, from their posterior."""
        return {}

    # What follows from those.

    @property
    def dimension(self) -> int:
        return self.parameters[-1].columns.stop if self.parameters else 0

    @property
    def labels(self) -> list[str]:
        return [label for parameter in self.parameters for label in parameter.labels]

    def columns_of(self, names: Collection[str]) -> np.ndarray:
        """Of those of the names that are parameters, in the model's order."""
        own = [np.r_[p.columns] for p in self.parameters if p.name in names]
        return np.concatenate([np.zeros(0, dtype=int), *own])

    def constrain(self, points: ArrayLike) -> dict[str, Array]:
        return self.values([p.name for p in self.parameters], np.asarray(points))

    def evaluate(self, name: str, points: Array) -> Array:
        return self.values([name], points)[name]

    def log_density(self, points: ArrayLike) -> Array:
        """The log prior plus the whole log likelihood. It is −∞ outside the support."""
        return self.density.at(np.asarray(points))

    @property
    def has_gradient(self) -> bool:
        return self.density.gradient is not None

    def gradient(self, points: ArrayLike) -> Array:
        if self.density.gradient is None:
            raise InputError("the model has no gradient")
        return self.density.gradient(np.asarray(points))

    def integrand(self) -> Integrand:
        density = self.density
        return Integrand(self.log_density, density.gradient, cost=self.cost(), runs=density.in_runs)

    def cost(self) -> int:
        return self.density.cost()

    def log_likelihood(self, points: ArrayLike) -> Array:
        """Of each observation and each entry of a potential: (n, entries)."""
        return self._likelihood.pointwise(np.asarray(points))

    @cached_property
    def _likelihood(self) -> Part:
        terms = self.inspect().terms
        return self.part([term.name for term in terms if term.kind in ("observed", "potential")])

    def observed(self) -> dict[str, np.ndarray]:
        return {name: observation.values for name, observation in self.data().items()}

    def over_data(self, name: str) -> Part:
        return self.data()[name].over_data()

    def simulate(self, rng: Generator) -> dict[str, np.ndarray]:
        """One draw of the parameters from the prior, and of data given those."""
        return self.draw(rng, None)

    def replicate(self, point: Array, rng: Generator) -> dict[str, np.ndarray]:
        """One draw of the data, given one point."""
        return self.draw(rng, point)

    def prior_draws(self, count: int, rng: Generator) -> dict[str, np.ndarray]:
        names = [parameter.name for parameter in self.parameters]
        simulations = (self.simulate(rng) for _ in range(count))
        columns = zip(*([drawn[name] for name in names] for drawn in simulations), strict=True)
        return dict(zip(names, map(np.array, columns), strict=True))


class Refittable(Backend):
    """A private copy of a model, whose data can be replaced without compiling anything again.

    ``notes`` are what its user should know about how the data are replaced.
    """

    notes: Sequence[str] = ()

    @abstractmethod
    def load(self, data: Arrays) -> None:
        """Replace the data by arrays like those of `observed`."""

    @abstractmethod
    def why_undrawable(self) -> str:
        """What makes `simulate` draw from another law than the density's; empty if nothing does."""

    def total_log_likelihood(self, values: Arrays) -> Array:
        """Of the observed variables, given draws of the parameters."""
        return self.part(list(self.data())).log_density(self.unconstrain(values))


def stacked(draws: Sequence[Arrays]) -> dict[str, np.ndarray]:
    return {name: np.array([each[name] for each in draws]) for name in draws[0]}


def as_shown(backend: Backend, trace: Trace) -> tuple[Trace, dict[str, dict[str, list[Any]]]]:
    """The parameters' draws and their axes, under the names that reports give them."""
    own = trace.arranged({p.name: list(p.axes) for p in backend.parameters})
    shown = {p.shown_as or p.name: p for p in backend.parameters}
    values = {name: own.values[p.name] for name, p in shown.items()}
    return Trace(values, own.statistics), {name: p.axes for name, p in shown.items()}


def points_of(backend: Backend, trace: Trace) -> Array:
    """A trace's draws as unconstrained points, (chain, draw, d)."""
    trace = trace.arranged({p.name: list(p.axes) for p in backend.parameters})
    for parameter in backend.parameters:
        name = parameter.name
        if name not in trace.values or not trace.values[name].size:
            why = (
                "they are needed, as it cannot be summed out"
                if parameter.discrete
                else "is it from another model?"
            )
            raise InputError(f"the trace has no draws of {name!r}: {why}")
        if (shape := trace.values[name].shape[2:]) != parameter.shape:
            raise InputError(
                f"{name!r} has shape {shape} in the trace and {parameter.shape} in the model: "
                "is the trace from another model?"
            )
    points = backend.unconstrain(trace.end_to_end())
    for parameter in backend.parameters:
        if not np.isfinite(points[:, parameter.columns]).all():
            raise InputError(
                f"some draws of {parameter.name!r} are not finite or not strictly inside its "
                "support: they were rounded onto a bound, or the trace is another model's"
            )
    return points.reshape(*trace.shape, backend.dimension)
