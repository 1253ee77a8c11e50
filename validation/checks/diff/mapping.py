"""From the points of one coding to those of another, through the variables that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from validation.backends.base import Backend
from validation.core.arrays import Array, side_by_side
from validation.core.errors import InputError
from validation.core.text import listing
from validation.fit.naming import Names

Links = list[tuple[tuple[str, ...], tuple[str, ...]]]
"""Variables of one model that, flattened and joined, are those of the other."""

_STEP = 1e-3
_NEWTON_STEPS, _REACHED = 40, 1e-3  # the latter in posterior sds
_STENCIL = {-2: 1 / 12, -1: -8 / 12, 1: 8 / 12, 2: -1 / 12}


def exposed(backend: Backend) -> list[str]:
    return [*(parameter.name for parameter in backend.parameters), *backend.derived]


def links_between(a: Backend, b: Backend, names: Names | None) -> Links:
    """The links that `names` states, and one for every other name that both models have."""
    stated = (names or {}).items()
    links: Links = [((k,), (v,) if isinstance(v, str) else tuple(v)) for k, v in stated]
    for side, (backend, which) in enumerate(((a, "first"), (b, "second"))):
        known = [*exposed(backend), *backend.observed()]
        for name in {name for link in links for name in link[side]} - set(known):
            raise InputError(f"the {which} model has no variable {name!r}; it has {listing(known)}")
    taken = [{name for link in links for name in link[side]} for side in (0, 1)]
    free = {*exposed(b), *b.observed()} - taken[0] - taken[1]
    return links + [((k,), (k,)) for k in (*exposed(a), *a.observed()) if k in free]


def joined(backend: Backend, names: Sequence[str], points: Array) -> Array:
    return side_by_side([backend.evaluate(name, points) for name in names])


@dataclass(frozen=True, eq=False)
class Following:
    """The map from unconstrained points of `source` to those of `target`.

    It `exists` if `source` exposes every parameter of `target`, and has as many dimensions.
    """

    source: Backend
    target: Backend
    links: Links

    @cached_property
    def _used(self) -> Links:
        free, known = {p.name for p in self.target.parameters}, set(exposed(self.source))
        return [(k, v) for k, v in self.links if known.issuperset(k) and free.issuperset(v)]

    @cached_property
    def exists(self) -> bool:
        sizes = {p.name: np.prod(p.shape) for p in self.target.parameters}
        if self.source.dimension != self.target.dimension:
            return False
        origin = np.zeros((1, self.source.dimension))
        return {name for _, theirs in self._used for name in theirs} == sizes.keys() and all(
            joined(self.source, ours, origin).size == sum(sizes[name] for name in theirs)
            for ours, theirs in self._used
        )

    def __call__(self, points: Array, jostle: float = 0.0) -> Array:
        """NaN where the source's values lie outside the target's support; infinite on a bound.

        The values are first shrunk by the share `jostle`.
        """
        shapes, values = {p.name: p.shape for p in self.target.parameters}, {}
        for ours, theirs in self._used:
            first = self.source.evaluate(ours[0], points)
            is_table = len(ours) == len(theirs) == 1 and first.ndim == 3
            if is_table and first.shape[1:] != shapes[theirs[0]] == first.shape[:0:-1]:
                values[theirs[0]] = first.mT  # the same table, transposed
                continue
            ends = np.cumsum([np.prod(shapes[name], dtype=int) for name in theirs[:-1]], dtype=int)
            pieces = np.hsplit(joined(self.source, ours, points), ends)
            values |= {k: v.reshape(-1, *shapes[k]) for k, v in zip(theirs, pieces, strict=True)}
        mapped = self.target.unconstrain({k: v * (1 - jostle) for k, v in values.items()})
        finite = np.isfinite(mapped).all(1)
        with np.errstate(invalid="ignore"):  # a transform may quietly project onto its surface
            back = self.target.constrain(np.nan_to_num(mapped, posinf=0, neginf=0))
            for parameter in self.target.parameters:
                given = values[parameter.name].reshape(len(points), -1)
                gaps = np.abs(back[parameter.name].reshape(given.shape) - given).max(1)
                off = ~(gaps <= 1e-6 * (1 + np.abs(given).max(1))) & finite
                mapped[off, parameter.columns] = np.nan
        return mapped

    def jacobians(self, points: Array) -> tuple[Array, Array]:
        """d target / d source, by central differences; and the errors of their log determinants."""
        pieces = 1 + points.size * points.shape[1] // 2**20
        blocks = np.array_split(points, min(len(points), pieces))
        found, errors = map(np.concatenate, zip(*map(self._jacobians, blocks), strict=True))
        return found, errors

    @np.errstate(all="ignore")
    def _jacobians(self, points: Array) -> tuple[Array, Array]:
        size = points.shape[1]
        lengths = _STEP * np.maximum(np.abs(points[:, None]) / 100, 1)
        stepped = {k: points[:, None] + k * lengths * np.eye(size) for k in _STENCIL}
        moved = {k: self(v.reshape(-1, size)).reshape(v.shape).mT for k, v in stepped.items()}
        fine = np.sum([weight * moved[k] for k, weight in _STENCIL.items()], axis=0) / lengths
        rough = (moved[1] - moved[-1]) / (2 * lengths)
        # Rounding leaves specks where there is no dependence at all.
        noise = 1e-15 * np.abs(moved[1]).max(2, keepdims=True) / lengths
        fine[np.abs(fine) < 4 * noise] = 0
        # Near a bound, as for a share of 1 − 10⁻⁹, the values' last digit is much of a step.
        noise = noise + np.abs(self(points, 2e-16) - self(points))[..., None] / lengths / 5
        change = np.abs(np.linalg.slogdet(fine).logabsdet - np.linalg.slogdet(rough).logabsdet)
        return fine, change / 10 + 10 * (noise / np.abs(fine)).min(2).sum(1)

    @np.errstate(all="ignore")
    def inverse(self, images: Array, known: Array) -> Array:
        """Points that map to these, by Newton's method from the nearest of `known`; else NaN."""
        mapped = self(known)
        known, mapped = (each[np.isfinite(mapped).all(1)] for each in (known, mapped))
        unit = images.std(0) + 1e-9 * np.abs(images[0]) + 1e-300
        points = known[[(((mapped - image) / unit) ** 2).sum(1).argmin() for image in images]]

        def distance(at: Array, rows: np.ndarray) -> Array:
            return np.nan_to_num(np.abs((self(at) - images[rows]) / unit).max(1), nan=np.inf)

        left = distance(points, np.arange(len(points)))
        rows = np.flatnonzero(left > _REACHED)
        for _ in range(_NEWTON_STEPS):
            if not len(rows):
                break
            jacobians = np.nan_to_num(self.jacobians(points[rows])[0], posinf=0, neginf=0)
            regular = np.linalg.slogdet(jacobians).sign != 0
            jacobians[~regular] = np.eye(points.shape[1])
            steps = np.linalg.solve(jacobians, (images[rows] - self(points[rows]))[..., None])
            start, before = points[rows], left[rows]
            for length in (1, 0.4, 0.1, 0.01):
                there = distance(trial := start + length * steps[..., 0], rows)
                better = there < left[rows]
                points[rows[better]], left[rows[better]] = trial[better], there[better]
            rows = rows[(left[rows] < before) & (left[rows] > _REACHED)]
        return np.where(left[:, None] <= _REACHED, points, np.nan)
