"""The likelihood of a model of any framework, cut into rows that can be left out."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from validation.backends.base import Backend
from validation.backends.premises.likelihood import LikelihoodMass, likelihood_of
from validation.backends.records import Findings, Term, labels_of
from validation.core.arrays import Array, strided
from validation.core.text import listing

MOST_DRAWS, LEAST_DRAWS = 4000, 200
_ENTRIES = 40_000_000  # draws × rows
_SPLITTING = 5 * 10**9  # the most work to spend on `_split`, in the units of Backend.cost


class _RowDensities(NamedTuple):
    """Each row's log density given the others, as (points, size), and the most points to take."""

    log_densities: Callable[[Array], Array]
    size: int
    most_draws: int = MOST_DRAWS
    excess: Array | float = 0.0  # what they are too high by, if the likelihood lacks its constant


class Pointwise:
    """The rows of every observed variable. `draws`, (n, d), are where the likelihood is tested.

    `method` says how the rows were cut, and `obstacle` why they could not be. `doubts` are of the
    likelihood's mass, and `unscored` names the potentials that are no row's.
    """

    def __init__(
        self, backend: Backend, found: Findings, roles: Mapping[str, str], draws: Array
    ) -> None:
        self._backend, observed = backend, backend.observed()
        self._variables: dict[str, _RowDensities] = {}
        self.method, self.obstacle = "PSIS", ""
        unchecked = any(term.unchecked and term.kind == "observed" for term in found.terms)
        tested = likelihood_of(backend, found, draws, roles) if unchecked else LikelihoodMass()
        self.doubts = tested.doubts
        if latents := [p.name for p in backend.parameters if p.discrete]:
            self.doubts.append(
                f"leave-one-out is given {listing(latents)}, and may be too high: a left-out row "
                "can allow values of it that no draw has"
            )
        roles = found.roles(roles)
        self.unscored = [
            t.name
            for t in found.terms
            if t.kind == "potential" and roles.get(t.name) != "prior" and not t.restricts
        ]
        for term in (term for term in found.terms if term.name in observed):
            name, size, part = term.name, observed[term.name].size, backend.part([term.name])
            rows = backend.left_out(name) or part.pointwise
            count = rows(draws[:1]).shape[1]
            self._variables[name] = _RowDensities(rows, count, excess=tested.log_masses(name))
            # A few long vectors are series, or a process. Many short ones are rows as they stand.
            if count**2 < size and (split := _split(backend, term, draws)):
                self._variables[name] = split
                self.method += f", each value of {name!r} given all the others"
            elif count == 1 < size:
                self.obstacle = (
                    f"leave-one-out is not meaningful: the {size:,} values of {name!r} have one "
                    "joint density, which could not be split into rows; if they are independent, "
                    "give each its own"
                )
            elif 0 < count < size:
                self.method += f", leaving out {size // count} values of {name!r} at a time"

    @property
    def most_draws(self) -> int:
        """At which it can afford to be evaluated; 0 if there are no rows."""
        rows = sum(each.size for each in self._variables.values())
        return rows and min(_ENTRIES // rows, *(v.most_draws for v in self._variables.values()))

    def __call__(self, points: Array) -> Array:
        """The log densities: (rows, points)."""
        return np.vstack([(v.log_densities(points) - v.excess).T for v in self._variables.values()])

    def labels(self) -> list[str]:
        observed = self._backend.observed()
        return [
            text
            for name, each in self._variables.items()
            for text in entry_labels(self._backend, name, observed[name].shape, each.size)
        ]


@np.errstate(all="ignore")
def _split(backend: Backend, term: Term, draws: Array) -> _RowDensities | None:
    """A row for each value, if each is normal given the rest (Bürkner, Gabry and Vehtari 2021).

    Its slope and curvature then give its density. That is tested against the joint density.
    """
    y = backend.observed()[term.name].ravel().astype(float)
    most = min(_SPLITTING // (3 * len(y) * backend.cost()), MOST_DRAWS)
    if term.discrete or most < LEAST_DRAWS:
        return None
    part, unit = backend.over_data(term.name), y.std() or 1.0
    if (gradient := part.gradient) is None:
        return None

    def moved(points: Array, column: int = 0, step: Array | float = 0.0) -> Array:
        both = np.hstack([points, np.tile(y, (len(points), 1))])
        both[:, points.shape[1] + column] += step
        return both

    def shape(points: Array) -> tuple[Array, Array]:
        slope = gradient(moved(points))
        further = np.column_stack([gradient(moved(points, i, unit))[:, i] for i in range(len(y))])
        return slope, (slope - further) / unit

    probes = np.repeat(draws[strided(len(draws), 3)], 4, axis=0)
    (slope, precision), height = shape(probes), part.log_density(moved(probes))
    steps = np.resize([-9.0, -2, 1, 9], (len(probes), 1)) / np.sqrt(precision) + slope / precision
    rises = [part.log_density(moved(probes, i, steps[:, i])) - height for i in range(len(y))]
    if not np.allclose(np.transpose(rises), steps * (slope - precision * steps / 2), 1e-5, 1e-5):
        return None

    def log_densities(points: Array) -> Array:
        slope, precision = shape(points)
        return (np.log(precision / (2 * np.pi)) - slope**2 / precision) / 2

    return _RowDensities(log_densities, len(y), most)


def entry_labels(backend: Backend, name: str, shape: tuple[int, ...], count: int) -> list[str]:
    """A term has one entry for each value, or for each vector of a multivariate distribution."""
    axes = list(backend.axes(name, shape).items())
    for kept in reversed(range(len(axes) + 1)):
        if np.prod(shape[:kept]) == count:
            return labels_of(name, dict(axes[:kept]))
    return labels_of(name, {"entry": range(count)})
