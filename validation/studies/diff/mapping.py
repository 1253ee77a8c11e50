"""From the points of one coding to those of another, through the variables that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from validation.backends.base import Backend
from validation.core.arrays import Array, side_by_side
from validation.core.errors import InputError
from validation.core.text import listing

Names = Mapping[str, str | Sequence[str]]
Links = list[tuple[tuple[str, ...], tuple[str, ...]]]
"""Variables of one model that, flattened and joined, are those of the other."""

_STEP = 1e-3
_STENCIL = {-2: 1 / 12, -1: -8 / 12, 1: 8 / 12, 2: -1 / 12}


def dimension(backend: Backend) -> int:
    return backend.parameters[-1].columns.stop


def exposed(backend: Backend) -> list[str]:
    return [*(parameter.name for parameter in backend.parameters), *backend.derived]


def links_between(a: Backend, b: Backend, names: Names | None) -> Links:
    """Those that `names` states, and the rest by their own names."""
    links: Links = [
        ((k,), (v,) if isinstance(v, str) else tuple(v)) for k, v in (names or {}).items()
    ]
    for side, (backend, which) in enumerate(((a, "first"), (b, "second"))):
        known = [*exposed(backend), *backend.observed()]
        for name in {name for link in links for name in link[side]} - set(known):
            raise InputError(f"the {which} model has no variable {name!r}; it has {listing(known)}")
    taken = [{name for link in links for name in link[side]} for side in (0, 1)]
    theirs = {*exposed(b), *b.observed()} - taken[1]
    return links + [
        ((k,), (k,)) for k in (*exposed(a), *a.observed()) if k in theirs and k not in taken[0]
    ]


def joined(backend: Backend, names: Sequence[str], points: Array) -> Array:
    return side_by_side([backend.evaluate(name, points) for name in names])


@dataclass(frozen=True, eq=False)
class Following:
    """It `exists` if `source` exposes every parameter of `target`, and has as many dimensions."""

    source: Backend
    target: Backend
    links: Links

    @cached_property
    def _used(self) -> Links:
        free, known = {p.name for p in self.target.parameters}, set(exposed(self.source))
        return [
            link for link in self.links if free.issuperset(link[1]) and known.issuperset(link[0])
        ]

    @cached_property
    def exists(self) -> bool:
        sizes, origin = (
            {p.name: np.prod(p.shape) for p in self.target.parameters},
            np.zeros((1, dimension(self.source))),
        )
        return (
            dimension(self.source) == dimension(self.target)
            and {name for _, theirs in self._used for name in theirs} == sizes.keys()
            and all(
                joined(self.source, ours, origin).size == sum(map(sizes.__getitem__, theirs))
                for ours, theirs in self._used
            )
        )

    def __call__(self, points: Array) -> Array:
        """Not finite where the source's values lie outside the target's support."""
        shapes, values = {p.name: p.shape for p in self.target.parameters}, {}
        for ours, theirs in self._used:
            first = self.source.evaluate(ours[0], points)
            if (
                len(ours) == len(theirs) == 1
                and first.ndim == 3
                and first.shape[1:] != shapes[theirs[0]] == first.shape[:0:-1]
            ):
                values[theirs[0]] = first.mT  # the same table, transposed
                continue
            ends = np.cumsum([np.prod(shapes[name], dtype=int) for name in theirs[:-1]], dtype=int)
            pieces = np.hsplit(joined(self.source, ours, points), ends)
            values |= {k: v.reshape(-1, *shapes[k]) for k, v in zip(theirs, pieces, strict=True)}
        mapped = self.target.unconstrain(values)
        with np.errstate(invalid="ignore"):  # a transform may quietly project onto its surface
            back = self.target.constrain(np.nan_to_num(mapped, posinf=0, neginf=0))
            for parameter in self.target.parameters:
                given = values[parameter.name].reshape(len(points), -1)
                gaps = np.abs(back[parameter.name].reshape(given.shape) - given).max(1)
                mapped[~(gaps <= 1e-6 * (1 + np.abs(given).max(1))), parameter.columns] = np.nan
        return mapped

    def jacobian(self, point: Array) -> tuple[Array, float]:
        """d target / d source, by central differences; and the error of its log determinant."""
        steps = _STEP * np.eye(len(point))
        moved = dict(
            zip(
                _STENCIL,
                np.split(self(np.vstack([point + k * steps for k in _STENCIL])), 4),
                strict=True,
            )
        )
        fine = np.sum([weight * moved[k].T for k, weight in _STENCIL.items()], axis=0) / _STEP
        rough = (moved[1] - moved[-1]).T / (2 * _STEP)
        # Rounding leaves specks where there is no dependence at all.
        noise = 1e-15 * np.abs(moved[1]).max(0)[:, None] / _STEP
        fine[np.abs(fine) < 4 * noise] = 0
        with np.errstate(all="ignore"):
            change = abs(np.linalg.slogdet(fine).logabsdet - np.linalg.slogdet(rough).logabsdet)
            return fine, float(change / 10 + (noise[:, 0] / np.abs(fine).max(1)).sum() * 10)
