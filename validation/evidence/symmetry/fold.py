"""Fold a symmetric density onto one labelling, smoothly.

If a group permutes m signed coordinates and leaves p unchanged, then p times the softmax weight of
any one of them has exactly 1/m of p's integral, and the symmetries that fix that coordinate
remain. Repeating this down the chain of stabilisers uses up the group. It holds whether or not
the modes touch, and unlike sorting it leaves no edge in the density.
"""

import math
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np
from scipy.special import log_softmax, softmax

from validation.core.arrays import Array
from validation.evidence.integrand import Integrand
from validation.evidence.result import Mirrors
from validation.evidence.space import Space
from validation.evidence.symmetry.moves import Move, orbits, random_elements, signed, transversal


@dataclass(frozen=True)
class _Level:
    """One orbit of signed coordinates, of which the fold favours ``entries[0]`` being the largest.

    ``moves[a]`` is a symmetry that puts ``entries[a]`` in its place. ``sharpness`` is the softmax's
    inverse temperature.
    """

    entries: np.ndarray
    moves: np.ndarray
    sharpness: float

    def scores(self, y: Array) -> Array:
        d = y.shape[1]
        return y[:, self.entries % d] * np.where(self.entries < d, self.sharpness, -self.sharpness)

    def moved(self, y: Array, picks: np.ndarray) -> Array:
        return np.take_along_axis(signed(y), self.moves[:, : y.shape[1]][picks], axis=1)


@dataclass(frozen=True)
class SymmetryFold:
    """``draws`` were moved to follow the folded density, each by `elements`[its label]."""

    space: Space
    levels: list[_Level]
    draws: Array
    labels: np.ndarray

    @classmethod
    def of(
        cls, moves: list[Move], draws: Array, space: Space, rng: np.random.Generator
    ) -> "SymmetryFold":
        y = space.embed(draws.reshape(-1, draws.shape[2]))
        pool, levels, labels = random_elements(moves, rng), [], np.zeros(len(y), dtype=object)
        while level := _clearest_level(pool, y):
            scores = level.scores(y)
            picks = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
            y = level.moved(y, picks)
            undo = dict(zip(level.entries.tolist(), np.argsort(level.moves, axis=1), strict=True))
            pool = [undo[move[level.entries[0]]][move] for move in pool]
            levels.append(level)
            labels = labels * len(level.entries) + picks
        folded = space.project(y).reshape(draws.shape)
        return cls(space, levels, folded, labels.reshape(draws.shape[:2]))

    @property
    def order(self) -> int:
        return math.prod(len(level.entries) for level in self.levels)

    def apart(self) -> Mirrors | None:
        """The part of the group that the chains do not freely move about in."""
        labels, order, size = self.labels, 1, self.space.embedding.shape[1]
        moving = np.zeros(size, dtype=bool)
        for level in reversed(self.levels):
            count = len(level.entries)
            labels, picks = labels // count, (labels % count).astype(int)
            arrivals = picks[:, 1:][picks[:, 1:] != picks[:, :-1]]
            if np.bincount(arrivals, minlength=count).min() < 0.02 * picks.size / count:
                order *= count
                moving |= (level.moves[:, :size] != np.arange(size)).any(axis=0)
        columns = np.flatnonzero(abs(self.space.embedding) @ moving)
        return Mirrors(order, tuple(columns.tolist())) if order > 1 else None

    def elements(self) -> list[Move]:
        chains = product(*(level.moves for level in self.levels))
        return [reduce(lambda a, b: a[b], chain) for chain in chains]

    def applied(self, integrand: Integrand) -> Integrand:
        """A density with the same integral, nearly all of it in one labelling."""
        return integrand.plus(self._log_weight, self._gradient)

    def placed(self, x: Array) -> Array:
        """Each point's image in the labelling that is kept."""
        y = self.space.embed(x)
        for level in self.levels:
            y = level.moved(y, level.scores(y).argmax(axis=1))
        return self.space.project(y)

    def _log_weight(self, x: Array) -> Array:
        y = self.space.embed(x)
        shares = (log_softmax(level.scores(y), axis=1)[:, 0] for level in self.levels)
        return sum(shares, np.full(len(x), math.log(self.order)))

    def _gradient(self, x: Array) -> Array:
        y = self.space.embed(x)
        pull = np.zeros((len(y), 2 * y.shape[1]))
        for level in self.levels:
            pull[:, level.entries] -= level.sharpness * softmax(level.scores(y), axis=1)
            pull[:, level.entries[0]] += level.sharpness
        return np.subtract(*np.hsplit(pull, 2)) @ self.space.embedding.T


def _clearest_level(pool: list[Move], y: Array) -> _Level | None:
    """The level for the orbit whose largest entry is most clearly above the next, if any."""
    some = signed(y[:: len(y) // 500 + 1])
    labels, best = orbits(pool, some.shape[1]), None
    for label in np.flatnonzero(np.bincount(labels) > 1):
        entries = np.flatnonzero(labels == label)
        gap = np.diff(np.sort(some[:, entries], axis=1)[:, -2:], axis=1)
        low, middle, high = np.quantile(gap, [0.16, 0.5, 0.84]).tolist()
        sd = max((high - low) / 2, 1e-150)
        # With a gap that is N(±middle, sd²), these are the log odds of its sign.
        candidate = middle / sd, 2 * middle / sd**2, int(entries[some[0, entries].argmax()])
        best = max(best or candidate, candidate)
    if best is None:
        return None
    _, sharpness, key = best
    reach = transversal(pool, key)
    return _Level(np.array(list(reach)), np.array(list(reach.values())), sharpness)
