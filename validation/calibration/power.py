"""What a number of simulations can detect, if the posterior is Gaussian and always equally off."""

import math
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
from scipy import optimize, special

from analytic.arrays import FloatArray
from validation.calibration.bands import RANKS, Band, simultaneous_band

POWER = 0.95
MEAN_ERROR, SD_ERROR = 0.25, 0.25
"""A pass needs `POWER` against a mean off by this many sds, and an sd off by this share."""

_SCORES = np.linspace(-8, 8, 401)
_WEIGHTS = special.softmax(-(_SCORES**2) / 2)


def rank_chances(shift: float = 0.0, scale: float = 1.0) -> FloatArray:
    """Of each rank, when the truth is N(0, 1) and the draws are N(shift, scale²)."""
    z, below = (_SCORES - shift) / scale, np.arange(RANKS)[:, None]
    log_chance = below * special.log_ndtr(z) + below[::-1] * special.log_ndtr(-z)
    return special.comb(RANKS - 1, below) * np.exp(log_chance) @ _WEIGHTS


def smallest_detected(power: Callable[[float], float], most: float) -> float:
    """The error at which `power` reaches `POWER`; infinite if it has not by `most`."""
    if power(most) < POWER:
        return math.inf
    return float(optimize.brentq(lambda error: power(error) - POWER, 0, most, rtol=1e-3))


@lru_cache(maxsize=32)
def detectable_errors(band: Band) -> tuple[float, float]:
    """In a mean and in an sd. Draws too wide are harder to catch than draws as much too narrow."""
    return (
        smallest_detected(lambda error: band.exit_probability(rank_chances(shift=error)), 3),
        smallest_detected(lambda error: band.exit_probability(rank_chances(scale=1 + error)), 3),
    )


def is_powerful(band: Band) -> bool:
    faults = rank_chances(shift=MEAN_ERROR), rank_chances(scale=1 + SD_ERROR)
    return all(band.exit_probability(chances) >= POWER for chances in faults)


@cache
def simulations_needed(false_alarm_rate: float) -> int:
    """For a pass, at this rate per quantity: a round number, with room for a few failed fits."""
    too_few, enough = 0, 32  # hundreds
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if is_powerful(simultaneous_band(97 * middle, false_alarm_rate)):
            enough = middle
        else:
            too_few = middle
    return 100 * enough
