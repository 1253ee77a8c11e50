"""Which discrete entries each factor of the density depends on, found by changing them.

A factor may depend on one entry only while another has some value. So the guess is tried on
further combinations, and every exception is traced to the entry that caused it.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from validation.backends.discrete.grid import Grid, UnsummableError
from validation.backends.records import Factors
from validation.core.arrays import Array

NUMBERS_AT_ONCE = 2**20
_MOST_NUMBERS = 2**24  # combinations × factors
_WIDEST, _TRIED, _TRACED, _ROUNDS = 20, 64, 4, 12
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Structure:
    """Each factor's `scopes`, and a table with a cell for every combination of that scope.

    Attributes
    ----------
    owners
        For each factor, its term.
    combinations
        Few, yet among them every cell of every table occurs. Entries that share no factor move
        together, so a mixture needs one for each component, however many rows it has.
    cells
        For each of those and each factor, its cell, with all the tables end to end.
    keys, finite
        For each cell, a hash of its values at the probes, and whether any of those is finite.
    """

    def __init__(self, grid: Grid, factors: Factors) -> None:
        self._grid, self._factors, rng = grid, factors, np.random.default_rng(0)
        self.owners = np.repeat([*factors.sizes], [*factors.sizes.values()]).astype(str)
        self.scopes: list[set[int]] = [set() for _ in self.owners]
        least, greatest, *_, other, last = grid.some(8, rng)
        stops = least, greatest, least, other, last
        for k, probe in enumerate(grid.probes):
            self._walk(probe, stops[k], stops[k + 1])
        for _ in range(_ROUNDS):
            self._lay_out()
            pairs = self._exceptions(np.vstack([self.combinations, grid.some(_TRIED, rng)]))
            traced = rng.permutation(pairs)[:_TRACED]
            if not sum(self._walk(probe, *pair) for pair in traced for probe in grid.probes):
                return
        raise UnsummableError(grid.names, "which terms its entries act on keeps changing")

    def cells_at(self, combinations: np.ndarray) -> np.ndarray:
        return self.starts[:-1] + combinations @ self._strides

    def _blocks(self, count: int) -> Iterator[np.ndarray]:
        size = max(NUMBERS_AT_ONCE // (len(self.owners) + self._grid.joint.dimension), 1)
        return iter(np.split(np.arange(count), range(size, count, size)))

    def at(self, probe: Array, combinations: np.ndarray) -> Array:
        return self._factors.pointwise(self._grid.points(probe, combinations))

    def _walk(self, probe: Array, start: np.ndarray, end: np.ndarray) -> int:
        """Change one entry at a time. Returns how many dependences were new."""
        moved, known = np.flatnonzero(start != end), sum(map(len, self.scopes))
        for steps in self._blocks(len(moved)) if len(moved) else ():
            reached = np.r_[moved[steps[0]] - 1, moved[steps]][:, None]
            values = self.at(probe, np.where(np.arange(len(start)) <= reached, end, start))
            with np.errstate(invalid="ignore"):
                same = np.isclose(values[1:], values[:-1], 1e-12, 1e-13, equal_nan=True)
            for step, factor in np.argwhere(~same).tolist():
                self.scopes[factor].add(int(moved[steps[step]]))
            if max(map(len, self.scopes)) > _WIDEST:
                raise self.too_many()
        return sum(map(len, self.scopes)) - known

    def too_many(self) -> UnsummableError:
        """Names the factor with the largest table."""
        logs = [np.log(self._grid.sizes[[*scope]]).sum() for scope in self.scopes]
        scope, term = self.scopes[(worst := int(np.argmax(logs)))], str(self.owners[worst])
        why = (
            f"{len(scope)} or more entries act together on one value of {term!r}, which makes too "
            "many combinations. If that value is a sum, give its summands apart; for indicators "
            "of predictors, use fewer or a continuous shrinkage prior"
        )
        return UnsummableError(self._grid.owners(sorted(scope)), why)

    def _lay_out(self) -> None:
        sizes, colours = self._grid.sizes, _colours(len(self._grid.sizes), self.scopes)
        counts = [int(sizes[colours == c].max()) for c in range(colours.max(initial=-1) + 1)]
        if math.prod(counts) * max(len(self.scopes), len(sizes)) > _MOST_NUMBERS:
            raise self.too_many()
        by_colour = np.indices(counts).reshape(len(counts), math.prod(counts)).T
        self.combinations = np.minimum(by_colour[:, colours], sizes - 1)
        self.shapes = [tuple(sizes[sorted(scope)].tolist()) for scope in self.scopes]
        self.starts = np.cumsum([0, *map(math.prod, self.shapes)])
        strides = sparse.dok_array((len(sizes), len(self.scopes)), dtype=int)
        for factor, (scope, shape) in enumerate(zip(self.scopes, self.shapes, strict=True)):
            for axis, entry in enumerate(sorted(scope)):
                strides[entry, factor] = math.prod(shape[axis + 1 :])
        self._strides = strides.tocsc()

    def _exceptions(self, tried: np.ndarray) -> np.ndarray:
        """Fill the tables. Returns pairs of combinations that disagree about a cell."""
        self.keys = np.zeros(self.starts[-1], dtype=np.uint64)
        self.finite = np.zeros(self.starts[-1], dtype=bool)
        source, pairs = np.full(self.starts[-1], -1), []
        for rows in self._blocks(len(tried)):
            cells = self.cells_at(tried[rows])
            keys, finite = np.zeros(cells.shape, np.uint64), np.zeros(cells.shape, bool)
            for probe in self._grid.probes:
                values = self.at(probe, tried[rows])
                finite |= np.isfinite(values)
                # The last digits are dropped: they can depend on a row's place in its batch.
                bits = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64) >> 12
                keys = (keys ^ keys >> 29 ^ bits) * _MIXER
            new, at = source[cells] < 0, np.broadcast_to(rows[:, None], cells.shape)
            source[cells[new]] = at[new]
            new &= source[cells] == at
            self.keys[cells[new]], self.finite[cells[new]] = keys[new], finite[new]
            wrong = keys != self.keys[cells]
            for i in np.flatnonzero(wrong.any(axis=1))[-_TRIED:]:
                pairs.append((rows[i], source[cells[i, wrong[i].argmax()]]))
        return tried[np.array(pairs, dtype=int).reshape(-1, 2)]


def _colours(count: int, scopes: list[set[int]]) -> np.ndarray:
    """A greedy colouring, in which entries that share a factor differ."""
    around: list[set[int]] = [set() for _ in range(count)]
    for scope in set(map(frozenset, scopes)):
        for entry in scope:
            around[entry] |= scope
    colours = np.full(count, -1)
    for entry, others in enumerate(around):
        colours[entry] = min({*range(len(others) + 1)} - {*colours[[*others]].tolist()})
    return colours
