"""What a back end says of its model: parameters, terms, and the functions that evaluate them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal

import numpy as np

from validation.core.arrays import Array
from validation.evidence.integrand import InRuns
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
    discrete: bool = False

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

    The fields say what the model's source suggests. The term's mass is tested all the same.

    Attributes
    ----------
    parents
        The parameters that it depends on directly.
    entries
        How many values it has in a `Part`.
    log_mass, why
        Log of what it is known to integrate to, and the reason if that is not 1.
    unchecked
        Why its mass is not known. It is then measured in full.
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
        Of a potential: whether the user must give its role even if the model has no other data.
    summed, restricts
        The discrete latents that were summed out of it; and whether it is a potential that only
        takes mass from their prior.
    confined
        Whether its declaration confines it, which by the framework's custom states a prior that
        is to be normalised.
    role
        The one that the source implies, if it does. The user's takes precedence.
    unmeasured
        Of data: why their mass is taken to be 1, if it is not to be measured.
    """

    name: str
    kind: Literal["parameter", "imputed", "observed", "potential"]
    parents: frozenset[str]
    entries: int = 0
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
    summed: frozenset[str] = frozenset()
    restricts: bool = False
    confined: bool = False
    role: str = ""
    unmeasured: str = ""


@dataclass
class Findings:
    """What a model's constructs mean for its evidence.

    ``atoms`` are latent variables with point masses. ``hidden`` are observed ones whose data could
    not be recovered. ``dropped`` labels the rows that the framework left out of a table.
    ``priors`` are given where the framework can choose them for the user. ``angles`` are the
    columns in which the density repeats with every turn. ``unread`` says why the terms are not
    known, if they are not.
    """

    terms: list[Term] = field(default_factory=list)
    atoms: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    dropped: tuple[str, ...] = ()
    priors: dict[str, TermPrior] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    angles: list[int] = field(default_factory=list)
    unread: str = ""

    def roles(self, given: Mapping[str, str]) -> dict[str, str]:
        """The user's, and for other terms those that the source implies."""
        return {term.name: term.role for term in self.terms if term.role} | dict(given)

    @property
    def doubts(self) -> list[str]:
        return [*filter(None, [self.unread])] + [
            f"{name!r} is latent and has point masses, which the density leaves out: put them in "
            "the likelihood, or censor a plain latent variable downstream"
            for name in self.atoms
        ]


@dataclass(frozen=True)
class Density:
    """The sum of all the terms, in code of its own, since this is where the time goes.

    ``frameworks_own`` is the same function as the framework's sampler evaluates it, however slowly:
    the second route by which ours is tested. ``cost`` gives rough nanoseconds per point, counted
    rather than timed so that results repeat. ``in_runs`` is as for an `Integrand`.
    """

    at: Callable[[Array], Array]
    gradient: Callable[[Array], Array] | None
    frameworks_own: Callable[[Array], Array]
    cost: Callable[[], int]
    in_runs: InRuns | None = None


@dataclass(frozen=True, eq=False)
class Observation:
    """An observed variable's values, and a way to compile its term as a function of them.

    That `Part` takes points that are followed by flat values, (n, d + size). It is −∞ outside the
    support, and its gradient is in the values alone, (n, size).
    """

    values: np.ndarray
    over_data: Callable[[], Part]


@dataclass(frozen=True)
class Factors:
    """Some terms, cut as finely as the framework can: so many values of each, by name.

    ``pullback`` takes points and a weight for each value, and gives the weighted sum's gradient.
    """

    sizes: dict[str, int]
    pointwise: Callable[[Array], Array]
    pullback: Callable[[Array, Array], Array] | None


def labels_of(name: str, axes: Mapping[str, Sequence[Any]]) -> list[str]:
    """One for each entry of an array, in the order of its `ravel`."""
    indices = product(*(map(str, coordinates) for coordinates in axes.values()))
    return [f"{name}[{', '.join(index)}]" if index else name for index in indices]
