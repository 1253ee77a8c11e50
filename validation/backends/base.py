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
from validation.evidence.result import TermPrior


@dataclass(frozen=True)
class Parameter:
    """A free variable: its constrained axes, and its columns of the unconstrained vector."""

    name: str
    axes: dict[str, list[Any]]
    """The coordinates along each, by the name of its dimension."""
    columns: slice
    shown_as: str = ""
    """What reports call it, if the framework prints another quantity under its name."""

    @property
    def labels(self) -> list[str]:
        return labels_of(self.shown_as or self.name, self.axes)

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

    This is what its construct suggests. Its mass is tested all the same.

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
    mixture
        Whether it mixes the framework's own families on their whole supports. It may then have
        narrow modes far apart, but it loses no mass.
    discrete, censored, tied
        Of data: whether they are declared whole numbers, whether some stand for intervals, and
        whether they lie on a surface, as shares do.
    needs_role
        Of a potential: whether it is in doubt even as the model's only data.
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
    mixture: bool = False
    discrete: bool = False
    censored: bool = False
    tied: bool = False
    needs_role: bool = False


@dataclass
class Findings:
    """What a model's constructs mean for its evidence.

    ``atoms`` are latent variables with point masses. ``hidden`` are observed ones whose data could
    not be recovered. ``dropped`` labels the rows that the framework left out of a table.
    ``priors`` are given where the framework can choose them for the user.
    """

    terms: list[Term] = field(default_factory=list)
    atoms: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    dropped: tuple[str, ...] = ()
    priors: dict[str, TermPrior] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    angles: list[int] = field(default_factory=list)

    @property
    def doubts(self) -> list[str]:
        return [
            f"{name!r} is latent and has point masses, which the density leaves out: put them in "
            "the likelihood, or censor a plain latent variable downstream"
            for name in self.atoms
        ]


class Backend(Protocol):
    """A continuous model as a density on one flat, unconstrained vector. Points are (n, d)."""

    @property
    def parameters(self) -> Sequence[Parameter]: ...

    @property
    def has_gradient(self) -> bool: ...

    def log_density(self, points: ArrayLike) -> Array:
        """The log prior plus the whole log likelihood: (n,). It is −∞ outside the support."""

    def frameworks_log_density(self, points: Array) -> Array:
        """The same, as the framework's own sampler evaluates it. It is slow."""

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

    @property
    def entries(self) -> Mapping[str, int]:
        """How many each term has in a `part`."""

    def part(self, names: Sequence[str]) -> Part:
        """The terms with these names, as functions of whole points."""

    def over_data(self, name: str) -> Part:
        """An observed variable's term, of points that are followed by its values: (n, d + size).

        It is −∞ outside the support, and its gradient is in the values alone: (n, size).
        """

    def inspect(self) -> Findings:
        """Raises an InputError if the model has no evidence."""


def labels_of(name: str, axes: Mapping[str, Sequence[Any]]) -> list[str]:
    """One for each entry of an array, in the order of its `ravel`."""
    indices = product(*(map(str, coordinates) for coordinates in axes.values()))
    return [f"{name}[{', '.join(index)}]" if index else name for index in indices]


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
