"""Find the swaps and sign flips that leave a function unchanged, by evaluating it.

Every such move fixes the origin. So step from there along each axis, both ways: a move can only
exchange steps that give the same value, which is called their colour. Giving more coordinates the
values of a draw splits the colours further, until the move is known. This is individualisation
and refinement, as for the automorphisms of a graph (McKay and Piperno 2014).
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from validation.core.arrays import Array, strided
from validation.evidence.integrand import OverBudgetError
from validation.evidence.symmetry.moves import Move, moved, orbits, with_swap

_WITNESSES = 8  # draws at which a move is confirmed


def alike(a: Array, b: Array) -> np.ndarray:
    """Equal but for the order in which terms were added."""
    return np.isclose(a, b, rtol=1e-12, atol=1e-9, equal_nan=True)


def find_moves(
    function: Callable[[Array], Array],
    draws: Array,
    budget: int,
    wanted: Callable[[Move], bool] = lambda _: True,
) -> tuple[list[Move], bool]:
    """Moves that generate the symmetries which matter, and whether the search was finished."""
    found: list[Move] = []
    with suppress(OverBudgetError):
        search = _Refinement(function, draws, budget)
        labels, lumpy = orbits(found, search.size), _lumpy(draws)
        for i, j in search.seeds():
            if labels[i] == labels[j] or (_interchange(draws, i, j) and not lumpy[i]):
                continue
            if (move := search.completed(i, j)) is not None and wanted(move):
                found.append(move)
                labels = orbits(found, search.size)
        return found, True
    return found, False


def _interchange(draws: Array, i: int, j: int) -> bool:
    """Whether signed entries i and j pass through each other freely, in every chain.

    Unless they are lumpy, the draws then hold both labellings as one mode, which needs no help.
    """
    d = draws.shape[2]
    gap = draws[..., i] - (draws[..., j] if j < d else -draws[..., j - d])
    near = np.abs(gap) < np.abs(gap).mean() / 4  # 16% of a normal
    return bool(np.abs(np.sign(gap).mean(axis=1)).max() < 0.6 and near.mean() > 0.08)


def _lumpy(draws: Array) -> np.ndarray:
    """Which coordinates are bimodal: their quantiles have a wide gap between two narrow ones.

    A mixture's means are, although they change places freely by way of an empty component.
    """
    widths = np.diff(np.quantile(draws, np.linspace(0.02, 0.98, 13), axis=(0, 1)), axis=0)
    flanks = np.maximum(*(np.minimum.accumulate(widths[::s])[::s] for s in (1, -1)))
    return (widths > 2.5 * flanks).any(axis=0)


class _Refinement:
    """A coordinate is *free* while it is held at 0; otherwise it has the value of one draw."""

    def __init__(self, function: Callable[[Array], Array], draws: Array, budget: int) -> None:
        self._function, self._budget = function, budget
        flat = draws.reshape(-1, draws.shape[2])
        self._draws = flat[strided(len(flat), _WITNESSES)]
        self._values, self._draw = self._at(self._draws), self._draws[0]
        self._step = 0.73 * float(np.median(np.abs(self._draws)))
        self.size = 2 * len(self._draw)

        # Coordinates that no move can touch take the draw's values at once.
        self._free = np.ones(len(self._draw), dtype=bool)
        while self._free.any():
            entries, colours = self._colours(self._base(self._free), self._free)
            self._matches = alike(colours[:, None], colours)
            fixed = self._matches.sum(axis=1) == 1
            if not fixed.any():
                break
            self._free[entries[fixed] % len(self._draw)] = False
        self._entries = entries

    def seeds(self) -> Iterator[tuple[int, int]]:
        """Candidate swaps: pairs of signed entries of one colour that affect the function."""
        if not (columns := np.flatnonzero(self._free)).size:
            return
        ignored = alike(self._at(self._stepped(self._draw, columns, self._step)), self._values[0])
        used = ~np.tile(ignored, 2)
        rows, others = np.nonzero(np.triu(self._matches & used & used[:, None], 1)[: len(columns)])
        yield from zip(self._entries[rows].tolist(), self._entries[others].tolist(), strict=True)

    def completed(self, i: int, j: int) -> Move | None:
        """A symmetry that exchanges i and j, and as little else as it can."""
        d, free, settle = len(self._draw), self._free.copy(), 1
        move = with_swap(np.arange(self.size), i, j)
        free[[i, j % d]] = False
        while not self._holds(move):
            left = self._base(free)
            right = moved(left, move)
            if not free.any() or not alike(*self._at(np.array([left, right]))):
                return None
            entries, before = self._colours(left, free)
            after = self._colours(right, free)[1]
            stays = alike(before, after).reshape(2, -1).all(axis=0)
            if stays.all():
                free[np.flatnonzero(free)[:settle]] = False
                settle *= 2
                continue
            matches = alike(before[:, None], after) & alike(after[:, None], before)
            matches &= ~np.tile(stays, 2)
            rows = np.flatnonzero(~stays)
            choices = matches[rows].sum(axis=1)
            if not choices.all():
                return None
            for row in rows[choices == 1] if choices.min() == 1 else rows[:1]:
                a, b = int(entries[row]), int(entries[matches[row].argmax()])
                if free[a] and free[b % d]:
                    move = with_swap(move, a, b)
                    free[[a, b % d]] = False
        return move

    def _holds(self, move: Move) -> bool:
        return all(
            alike(self._at(moved(self._draws[some], move)), self._values[some]).all()
            for some in (slice(1), slice(1, None))
        )

    def _base(self, free: np.ndarray) -> Array:
        return np.where(free, 0.0, self._draw)

    def _colours(self, base: Array, free: np.ndarray) -> tuple[np.ndarray, Array]:
        columns = np.flatnonzero(free)
        steps = [self._at(self._stepped(base, columns, s)) for s in (self._step, -self._step)]
        return np.r_[columns, columns + len(base)], np.concatenate(steps)

    def _stepped(self, base: Array, columns: np.ndarray, step: float) -> Array:
        points = np.tile(base, (len(columns), 1))
        points[np.arange(len(columns)), columns] += step
        return points

    def _at(self, points: Array) -> Array:
        self._budget -= len(points)
        if self._budget < 0:
            raise OverBudgetError
        return self._function(points)
