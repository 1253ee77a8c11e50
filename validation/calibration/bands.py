"""Simultaneous bands for the ECDF of ranks, with exact probabilities.

The band is that of Säilynoja, Bürkner and Vehtari (2022): at every rank a central binomial
interval, all at one pointwise level, chosen so that the whole curve stays inside as often as
asked. Ranks are discrete, so nothing here is an approximation.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special, stats

from analytic.arrays import FloatArray, read_only

RANKS = 100
"""A rank runs from 0 to 99: the truth is placed among 99 draws."""

LEVELS = read_only(np.arange(1, RANKS) / RANKS)
"""The chance of a rank of at most 0, 1, ..., 98."""

_UNIFORM = read_only(np.full(RANKS, 1 / RANKS))
_NEGLIGIBLE = 1e-20  # below this, the union bound serves as the p-value


@dataclass(frozen=True, eq=False)
class Band:
    """The fewest and the most of `size` ranks that may be at most 0, 1, ..., 98."""

    size: int
    lower: NDArray[np.int_]
    upper: NDArray[np.int_]

    @classmethod
    def pointwise(cls, size: int, level: float) -> Self:
        """It leaves out the counts whose two-sided binomial p-value is below `level`."""
        lower = stats.binom.ppf(level / 2, size, LEVELS).astype(int)
        upper = size - lower[::-1]
        lower.flags.writeable = upper.flags.writeable = False
        return cls(size, lower, upper)

    def exit_probability(self, chances: FloatArray = _UNIFORM) -> float:
        """The chance that the ECDF leaves the band, if each rank has these `chances`.

        The counts of the ranks are independent Poisson variables, given their sum. Each path is
        added where it first leaves, so a tiny probability keeps its digits.
        """
        rates = self.size * np.maximum(chances, 1e-300)
        still_to_come = np.cumsum(rates[::-1])[-2::-1]
        inside, first = np.ones(1), 0
        most = rates.max() + 12 * np.sqrt(rates.max()) + 30
        steps = _poisson(np.arange(int(most)), rates[:, None])
        exits = []
        for k, (low, high) in enumerate(zip(self.lower.tolist(), self.upper.tolist(), strict=True)):
            mass = np.convolve(inside, steps[k])
            start, stop = max(low - first, 0), max(high + 1 - first, 0)
            inside = mass[start:stop].copy()
            mass[start:stop] = 0
            exits.append((mass, first + np.arange(len(mass)), np.full(len(mass), still_to_come[k])))
            first += start
            if not len(inside):
                break
        mass, counts, rate = map(np.concatenate, zip(*exits, strict=True))
        out = mass > 0
        left = mass[out] @ _poisson(self.size - counts[out], rate[out])
        return min(float(left / _poisson(self.size, self.size)), 1.0)


@lru_cache(maxsize=32)
def simultaneous_band(size: int, false_alarm_rate: float) -> Band:
    """The narrowest band that uniform ranks leave with at most this probability."""
    safe, unsafe = false_alarm_rate / RANKS, 1.0
    for _ in range(16):
        middle = np.sqrt(safe * unsafe)
        if Band.pointwise(size, middle).exit_probability() <= false_alarm_rate:
            safe = middle
        else:
            unsafe = middle
    return Band.pointwise(size, safe)


def p_value(counts: NDArray[np.int_]) -> float:
    """The chance that uniform ranks stray as far as these, of which `counts[r]` equal r."""
    size, below = int(counts.sum()), np.cumsum(counts)[:-1]
    tails = stats.binom.cdf(below, size, LEVELS), stats.binom.sf(below - 1, size, LEVELS)
    level = 2 * float(np.min(tails))
    if level < _NEGLIGIBLE:
        return RANKS * level
    return 1.0 if level >= 1 else Band.pointwise(size, level * (1 + 1e-9)).exit_probability()


def _poisson(count: ArrayLike, rate: ArrayLike) -> FloatArray:
    """Zero at a negative count."""
    return np.exp(special.xlogy(count, rate) - rate - special.gammaln(np.add(count, 1)))
