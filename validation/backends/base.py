"""What a model of any framework offers, so that all that is computed from one is written once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from validation.backends.sampling import Sampler
from validation.backends.trace import Trace
from validation.core.arrays import Array, Arrays
from validation.core.errors import InputError


@dataclass(frozen=True)
class Parameter:
    """A free variable: its constrained axes, and its columns of the unconstrained vector."""

    name: str
    axes: dict[str, list[Any]]
    """The coordinates along each, by the name of its dimension."""
    columns: slice

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))


@dataclass(frozen=True)
class Part:
    """Some terms of the log density: their (n, entries) values, and the gradient of their sum."""

    pointwise: Callable[[Array], Array]
    gradient: Callable[[Array], Array] | None

    def log_density(self, points: Array) -> Array:
        return self.pointwise(points).sum(axis=1)


@dataclass(frozen=True)
class Term:
    """One factor of the density: a variable's, given its ``parents``, or a bare potential.

    Attributes
    ----------
    parents
        The parameters that it depends on directly.
    log_mass, why
        Log of what it is known to integrate to, and the reason if that is not 1.
    unchecked
        Why that may not be all; its mass must then be measured.
    cut
        Whether a transform may have taken part of its support.
    simpler
        A term with the same mass, less ``log_mass``, that is easier to integrate.
    """

    name: str
    kind: Literal["parameter", "imputed", "observed", "potential"]
    parents: frozenset[str]
    log_mass: float = 0.0
    why: str = ""
    unchecked: str = ""
    cut: bool = False
    improper: bool = False
    simpler: Part | None = None


@dataclass
class Findings:
    """What a model's constructs mean for its evidence. ``doubts`` make it unreliable."""

    terms: list[Term] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    angles: list[int] = field(default_factory=list)


class Backend(Protocol):
    """A continuous model as a density on one flat, unconstrained vector. Points are (n, d)."""

    @property
    def parameters(self) -> Sequence[Parameter]: ...

    @property
    def has_gradient(self) -> bool: ...

    def log_density(self, points: ArrayLike) -> Array:
        """The log prior plus the whole log likelihood: (n,). It is −∞ outside the support."""

    def gradient(self, points: ArrayLike) -> Array:
        """Of `log_density`: (n, d)."""

    def log_prior(self, points: ArrayLike) -> Array:
        """With the Jacobian of `constrain`: (n,)."""

    def log_likelihood(self, points: ArrayLike) -> Array:
        """Of each observation: (n, observations)."""

    def constrain(self, points: ArrayLike) -> dict[str, Array]:
        """Each parameter, as (n, ...)."""

    def unconstrain(self, values: Arrays) -> Array:
        """The inverse of `constrain`. Outside the support it is not finite."""

    def observed(self) -> dict[str, np.ndarray]:
        """The data, by the names of the variables that they are values of."""

    def simulate(self, rng: Generator) -> dict[str, np.ndarray]:
        """One draw of the parameters from the prior, and of data given those."""

    def replicate(self, point: Array, rng: Generator) -> dict[str, np.ndarray]:
        """One draw of the data, given one point."""

    @property
    def derived(self) -> Sequence[str]:
        """The named functions of the parameters."""

    def evaluate(self, name: str, points: Array) -> Array:
        """A parameter or one of `derived`, as (n, ...)."""

    def axes(self, name: str, shape: tuple[int, ...]) -> dict[str, list[Any]]:
        """As for a `Parameter`, of any variable."""

    def log_jacobian(self, name: str, points: Array) -> Array:
        """The part of a parameter's term that is due to `constrain`: (n,)."""

    def centre(self, name: str, points: Array) -> Array:
        """A middle value of a parameter's prior, given its parents: (n, ...)."""

    def read(self, trace: Any) -> Trace:
        """What the framework's own sampler returned, or any other trace, in `parameters`."""

    def sampler(self) -> Sampler: ...

    def cost(self) -> int:
        """Rough nanoseconds per evaluation of the density, counted so that results repeat."""

    def part(self, names: Sequence[str]) -> Part:
        """The terms with these names, as functions of whole points."""

    def inspect(self) -> Findings:
        """Raises an InputError if the model has no evidence."""


def labels_of(name: str, axes: Mapping[str, Sequence[Any]]) -> list[str]:
    """One for each entry of an array, in the order of its `ravel`."""
    indices = product(*(map(str, coordinates) for coordinates in axes.values()))
    return [f"{name}[{', '.join(index)}]" if index else name for index in indices]


def points_of(backend: Backend, trace: Trace) -> Array:
    """A trace's draws as unconstrained points, (chain, draw, d)."""
    trace = trace.arranged({p.name: list(p.axes) for p in backend.parameters})
    for parameter in backend.parameters:
        name = parameter.name
        if name not in trace.values or not trace.values[name].size:
            raise InputError(f"the trace has no draws of {name!r}: is it from another model?")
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
    return points.reshape(*trace.shape, -1)
