"""Which of a model's columns are discrete, and the values that each can take."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from validation.backends.base import Backend
from validation.backends.records import Term
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.core.text import listing

_SPREADS = (0.03, 0.3, 1.0, 3.0)
_MOST_ENTRIES, _MOST_VALUES = 20_000, 2**16


class UnsummableError(InputError):
    """The model's discrete latent variables cannot be summed out."""

    def __init__(self, names: Sequence[str], why: str) -> None:
        super().__init__(f"the discrete latent {listing(names)} cannot be summed out: {why}")


class Grid:
    """The discrete entries of a `joint` model. A combination numbers each one's values from 0.

    Attributes
    ----------
    found
        Its terms.
    names, idle
        The variables to sum over; and those that nothing depends on, whose sum is 1 as it stands.
    continuous, columns
        The joint model's columns: of its continuous parameters, and of `names`.
    low, sizes
        Each entry's least value, and how many it has.
    probes
        A few continuous points, near the model's start and far from it.
    """

    def __init__(self, joint: Backend) -> None:
        self.joint, self.found, self.latents = joint, joint.inspect(), joint.latents
        start, rng = self.latents.start, np.random.default_rng(0)
        discrete = [p.name for p in joint.parameters if p.discrete]
        self.idle = _idle(discrete, self.found.terms)
        self.names = [name for name in discrete if name not in self.idle]
        self.columns = joint.columns_of(self.names)
        self.continuous = joint.columns_of([p.name for p in joint.parameters if not p.discrete])
        noise = rng.normal(size=(len(_SPREADS), len(self.continuous)))
        self.probes = start[self.continuous] + np.c_[[*_SPREADS]] * noise
        self.low, self.sizes = start[self.columns], np.ones(len(self.columns), dtype=int)
        if len(self.columns) > _MOST_ENTRIES:
            why = f"there are over {_MOST_ENTRIES:,} entries; use the framework's own mixture"
            raise UnsummableError(self.names, why)
        # One variable's range may depend on another's value, so each pass may widen the next.
        for _ in range(len(self.names) + 1):
            if not self._widen(rng):
                break

    def _widen(self, rng: Generator) -> bool:
        some = self.some(6, rng)
        bounds = np.stack([self.bounds(self.points(probe, some)) for probe in self.probes[1:3]])
        if not (finite := np.isfinite(bounds).all(axis=(0, 1, 2))).all():
            why = "it has no last value; truncate it where the posterior has no mass left"
            raise UnsummableError(self.owners(~finite), why)
        if (moving := (bounds[0] != bounds[1]).any(axis=(0, 1))).any():
            why = "its range depends on a continuous parameter"
            raise UnsummableError(self.owners(moving), why)
        low = np.minimum(self.low, bounds[0, 0].min(axis=0))
        sizes = np.maximum(self.low + self.sizes - 1, bounds[0, 1].max(axis=0)) - low + 1
        if (wide := sizes > _MOST_VALUES).any():
            raise UnsummableError(self.owners(wide), f"it has over {_MOST_VALUES:,} values")
        wider = bool((sizes != self.sizes).any())
        self.low, self.sizes = low, sizes.astype(int)
        return wider

    def acts_on(self, names: Sequence[str]) -> list[str]:
        """Those of these variables whose values change with the combination."""
        points = self.points(self.probes[1], self.some(24, np.random.default_rng(1)))
        values = self.joint.values(names, points) if names else {}
        return [k for k, v in values.items() if not np.allclose(v, v[0], 1e-12, 0, equal_nan=True)]

    def bounds(self, points: Array) -> Array:
        """The least and greatest values at points of the joint model: (2, n, entries)."""
        return self.latents.bounds(self.names, points)

    def owners(self, entries: np.ndarray | Sequence[int]) -> list[str]:
        columns = self.columns[entries]
        return [p.name for p in self.joint.parameters if np.isin(np.r_[p.columns], columns).any()]

    def points(self, continuous: Array, combinations: np.ndarray | None = None) -> Array:
        """Of the joint model, by default with the latents at their start. The two broadcast."""
        start = self.latents.start
        values = start[self.columns] if combinations is None else self.low + combinations
        shape = np.broadcast_shapes(continuous.shape[:-1], values.shape[:-1])
        points = np.tile(start, (*shape, 1))
        points[..., self.continuous], points[..., self.columns] = continuous, values
        return points.reshape(-1, len(start))

    def some(self, count: int, rng: Generator) -> np.ndarray:
        """Combinations: all least, all greatest, and each of those with ever more set at random."""
        ends = np.resize([0, 1], (count, 1)) * (self.sizes - 1)
        shares = np.r_[0, 0, np.linspace(0.1, 1.3, count - 2) ** 2][:, None]
        return np.where(
            rng.random(ends.shape) < shares, rng.integers(self.sizes, size=ends.shape), ends
        )


def _idle(discrete: Sequence[str], terms: Sequence[Term]) -> list[str]:
    """Such as missing responses. Only a framework's own family is taken to sum to 1."""
    idle: list[str] = []
    for term in reversed(terms):
        used = any(term.name in t.parents for t in terms if t.name not in idle)
        if term.name in discrete and not (used or term.unchecked or term.improper):
            idle.append(term.name)
    return idle
