"""Every factor at every combination of its scope, from few evaluations of the joint model.

Many cells hold the same function of the parameters: a row before a change point is the same
wherever that lies. Each distinct one is evaluated once, so one change point takes two evaluations.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from validation.backends.discrete.elimination import (
    MOST_CELLS,
    Elimination,
    Factor,
    TooManyCellsError,
    bounded,
)
from validation.backends.discrete.grid import Grid
from validation.backends.discrete.structure import NUMBERS_AT_ONCE, Structure
from validation.core.arrays import Array

_FEW = 16  # distinct values of a factor, past which a search for a smaller cover does not pay
_STEP = 6e-6  # the cube root of the rounding error, as suits a central difference


class Tables:
    """The factors of the terms with these `names`. Those in `fixed` involve only latents.

    Attributes
    ----------
    owners, factors
        For each factor: its term, and which of the distinct values each of its cells holds.
    factor_of
        For each distinct value, its factor, in rising order.
    whole
        The sum over all the factors.
    """

    def __init__(self, grid: Grid, names: Sequence[str], fixed: Sequence[str]) -> None:
        self.grid, self.names = grid, names
        self.joint = grid.latents.factors(names, jacobian=True)
        self._structure = found = Structure(grid, self.joint)
        self.owners = found.owners
        of_cell = np.repeat(np.arange(len(self.owners)), np.diff(found.starts))
        # Cells that were impossible at every probe may yet differ somewhere else.
        known = found.finite | np.isin(self.owners, fixed)[of_cell]
        keys = np.where(known, found.keys, np.arange(len(known), dtype=np.uint64))
        order = np.lexsort((keys, of_cell))
        new = np.diff(of_cell[order], prepend=-1).astype(bool)
        new[1:] |= keys[order][1:] != keys[order][:-1]
        self._ids, self.factor_of = np.empty_like(order), of_cell[order][new]
        self._ids[order] = np.cumsum(new) - 1
        tables = np.split(self._ids, found.starts[1:-1])
        self.factors = [
            Factor(tuple(sorted(scope)), table.reshape(shape))
            for scope, shape, table in zip(found.scopes, found.shapes, tables, strict=False)
        ]
        ids, varies = self.ids_at(found.combinations), ~np.isin(self.owners, fixed)[self.factor_of]
        self._constants = np.zeros(len(varies))
        chosen, picks = _cover(ids, self.factor_of, ~varies)
        self._constants[~varies] = found.at(grid.probes[0], found.combinations[chosen]).ravel()[
            picks
        ]
        chosen, self._picks = _cover(ids, self.factor_of, varies)
        self._cover, self._varies = found.combinations[chosen], varies
        self._evaluated = len(chosen) * len(self.owners)
        if self._evaluated > MOST_CELLS:
            raise found.too_many()
        self.whole = self.sum_of(names)

    def ids_at(self, combinations: np.ndarray) -> np.ndarray:
        """Which distinct value each factor has: (combinations, factors)."""
        return self._ids[self._structure.cells_at(combinations)]

    def sum_of(self, names: Sequence[str]) -> Elimination:
        own = [self.factors[i] for i in np.flatnonzero(np.isin(self.owners, names))]
        try:
            return Elimination(self.grid.sizes.tolist(), own, len(self.factor_of))
        except TooManyCellsError:
            raise self._structure.too_many() from None

    @property
    def cost(self) -> int:
        """In the units of `Backend.cost`."""
        return 30 * self._evaluated + 15 * self.whole.cells + self.whole.products

    def blocks(self, points: Array) -> Iterator[Array]:
        numbers = self._evaluated + len(self._cover) * self.grid.joint.dimension + self.whole.cells
        size = max(NUMBERS_AT_ONCE // numbers, 1)
        return iter(np.split(points, range(size, len(points), size)))

    def values(self, points: Array, *, jacobian: bool = True) -> Array:
        """The distinct ones, `bounded`: (values, points)."""
        joint = self.joint if jacobian else self.grid.latents.factors(self.names, jacobian=False)
        entries = joint.pointwise(self.grid.points(points[:, None], self._cover))
        values = np.repeat(self._constants[:, None], len(points), axis=1)
        values[self._varies] = entries.reshape(len(points), -1).T[self._picks]
        return bounded(values)

    def apply(
        self, function: Callable[[Array], Array], points: Array, *, jacobian: bool = True
    ) -> Array:
        """A function from `values` to (results, points), as (points, results)."""
        blocks = (self.values(block, jacobian=jacobian) for block in self.blocks(points))
        return np.hstack([function(values) for values in blocks]).T

    def gradient(
        self,
        logs: Callable[[Array], Array],
        weights: Callable[[Array], Array],
        points: Array,
        *,
        jacobian: bool = True,
    ) -> Array:
        """Of the total of `logs`, whose gradient in the `values` is `weights`.

        A cell that is impossible, as a count is at rate zero, has no weight, but it can make the
        framework's gradient 0 × ∞. Differences of the sum stand in for such entries.
        """
        joint = self.joint if jacobian else self.grid.latents.factors(self.names, jacobian=False)

        def pulled(block: Array) -> Array:
            if joint.pullback is None:
                return np.full(block.shape, np.nan)
            spread = np.zeros((len(block), self._evaluated))
            spread[:, self._picks] = weights(self.values(block, jacobian=jacobian))[self._varies].T
            at = self.grid.points(block[:, None], self._cover)
            slopes = joint.pullback(at, spread.reshape(len(at), -1))[:, self.grid.continuous]
            return slopes.reshape(len(block), len(self._cover), -1).sum(axis=1)

        with np.errstate(all="ignore"):
            slopes = np.vstack([pulled(block) for block in self.blocks(points)])
            rows, columns = np.nonzero(~np.isfinite(slopes))
            if len(rows):
                lengths = _STEP * np.maximum(np.abs(points[rows, columns]), 1)
                moved = np.stack([points[rows]] * 2)
                moved[:, np.arange(len(rows)), columns] += [lengths, -lengths]
                ends = self.apply(logs, np.concatenate(moved), jacobian=jacobian).sum(axis=1)
                slopes[rows, columns] = np.subtract(*ends.reshape(2, -1)) / (2 * lengths)
        return slopes


def _cover(
    ids: np.ndarray, factor_of: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Some rows of `ids` that hold every wanted value, and where each lies in them, flattened."""
    chosen, missing = [0], wanted.copy()
    missing[ids[0]] = False
    few = np.bincount(factor_of[wanted]).max(initial=0) <= _FEW
    while few and missing.any() and len(chosen) < 4 * _FEW:
        chosen.append(int(missing[ids].sum(axis=1).argmax()))
        missing[ids[chosen[-1]]] = False
    holder, picks = np.empty((2, len(factor_of)), dtype=int)
    holder[ids] = np.arange(len(ids))[:, None]
    rows = np.union1d(chosen, holder[missing])
    picks[ids[rows].ravel()] = np.arange(ids[rows].size)
    return rows, picks[wanted]
