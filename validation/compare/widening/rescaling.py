"""A prior rebuilt with another scale, its location and any truncation left where they are.

Which argument is which is found by trial, so no distribution needs to be known by name.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np

from validation.backends.base import Arguments, Backend
from validation.backends.trace import Trace
from validation.core.arrays import Array, strided
from validation.core.errors import InputError
from validation.evidence.integrand import Integrand
from validation.evidence.result import Evidence
from validation.fit.base import Fit

_MOST_ARGUMENTS = 9
_PROBES = 64


@dataclass(frozen=True, eq=False)
class Rescaling:
    """`locations` are the arguments that move with θ, and `scales` the rest that have its units.

    A prior with no scales, such as a uniform one, is as wide as its bounds, so those are spread.
    The draws can be reweighted only if the prior `keeps_mass` and its support.
    """

    fit: Fit
    name: str
    arguments: Arguments
    locations: tuple[int, ...]
    scales: tuple[int, ...]
    keeps_mass: bool

    @classmethod
    def of(cls, fit: Fit, name: str, keeps_mass: bool) -> Self | None:
        arguments = fit.backend.arguments(name, fit.flat[0])
        if arguments is None or len(given := arguments.values) > _MOST_ARGUMENTS:
            return None
        values = fit.backend.evaluate(name, fit.flat[strided(len(fit.flat), 3)])
        heights = np.array([arguments.log_density(value, given) for value in values])
        values, heights = values[np.isfinite(heights)], heights[np.isfinite(heights)]

        def follow(which: Sequence[int], factor: float, shift: float) -> bool:
            """Whether these arguments, mapped as θ is, give the density of the mapped θ."""
            mapped = [factor * v + shift if i in which else v for i, v in enumerate(given)]
            with np.errstate(all="ignore"):
                there = [arguments.log_density(factor * v + shift, mapped) for v in values]
            return np.allclose(there, heights - values[0].size * np.log(factor), 1e-6, 1e-6)

        finite = [i for i, v in enumerate(given) if np.isfinite(v).any()]
        # Past every bound, so that none can be left behind unnoticed.
        far = 1 + 4 * max(np.abs(v[np.isfinite(v)]).max(initial=0) for v in (*given, values))
        # The largest set, since a uniform density is the same if its bounds move or both stay.
        moving = (s for s in [*_subsets(finite)][::-1] if follow(s, 1, far) and follow(s, 1, -far))
        locations = next(moving, ()) if len(values) else ()
        rest = [i for i in finite if i not in locations]
        for scales in _subsets(rest) if len(values) else ():
            if (scales or locations[1:]) and all(
                follow(locations + scales, c, 0) for c in (3, 0.1)
            ):
                known = not any(t.unchecked for t in fit.found.terms if t.name == name)
                return cls(fit, name, arguments, locations, scales, keeps_mass and known)
        return None

    @cached_property
    def _bounds(self) -> tuple[Array, Array]:
        places = np.broadcast_arrays(*(self.arguments.values[i] for i in self.locations))
        return np.min(places, axis=0), np.max(places, axis=0)

    @property
    def is_share(self) -> bool:
        return not self.scales and all((end == k).all() for k, end in enumerate(self._bounds))

    @property
    def _about_zero(self) -> bool:
        return any((end == 0).all() for end in self._bounds)

    @property
    def description(self) -> str:
        if not self.scales:
            return f"its bounds are spread about {'zero' if self._about_zero else 'its mean'}"
        return "its scale argument is multiplied; its location and any bounds stay as they are"

    @property
    def reweighs(self) -> bool:
        return bool(self.scales) and self.keeps_mass

    @cached_property
    def _at(self) -> Any:
        return cache(lambda scale: self.fit.backend if scale == 1 else self._rebuilt(scale))

    def _rebuilt(self, scale: float) -> Backend:
        def change(given: Sequence[Any]) -> list[Any]:
            if self.scales:
                return [scale * v if i in self.scales else v for i, v in enumerate(given)]
            places = [given[i] for i in self.locations]
            centre = 0 if self._about_zero else sum(places) / len(places)
            return [
                centre + scale * (v - centre) if i in self.locations else v
                for i, v in enumerate(given)
            ]

        return self.arguments.rebuilt(change)

    def log_prior(self, points: Array, scale: float) -> Array:
        return self._at(scale).part([self.name]).log_density(points)

    def posterior(self, scale: float) -> Integrand:
        return self._at(scale).integrand()

    def prior(self, scale: float) -> Integrand:
        part = self._at(scale).part([parameter.name for parameter in self.fit.backend.parameters])
        return Integrand(part.log_density, part.gradient)

    def starts(self, points: Array, old: float, scale: float) -> Array:
        """The same values where the new bounds allow, since the bounds set the coordinates."""
        if self.scales:
            return points
        backend, stated = self._at(scale), self.fit.backend
        across = self.fit.flat[strided(len(self.fit.flat), _PROBES)]
        across[:, stated.columns_of([self.name])] = np.linspace(-6, 6, len(across))[:, None]
        was, now = (np.isfinite(each.log_density(across)) for each in (stated, backend))
        if was.all() and not now.all():
            raise InputError(
                f"at {scale:g} times its width, the prior of {self.name!r} takes values at which "
                "the model has no density: give smaller scales"
            )
        same = backend.unconstrain(self._at(old).constrain(points))
        return np.where(np.isfinite(same), same, points)

    def evidence(self, points: Array, scale: float, stated: Evidence, seed: int) -> Evidence:
        backend = self._at(scale)
        values = backend.constrain(points.reshape(-1, points.shape[2]))
        trace = Trace.in_chains(values, len(points))
        # Any flat prior has been accepted already, for the stated evidence.
        return Fit(backend, trace, roles=self.fit.roles, allow_improper=True, seed=seed).estimate


def _subsets(items: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """The smallest first."""
    return (each for size in range(len(items) + 1) for each in combinations(items, size))
