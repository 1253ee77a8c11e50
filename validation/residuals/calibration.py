"""One p-value for many tests: the chance that a replicate's most surprising statistic is as rare.

This is the min-p method of Westfall and Young (1993), so tests that overlap are not paid for twice.
"""

import numpy as np

from validation.core.arrays import Array

_TAIL = 0.05  # of the replicates, to which an exponential tail is fitted


def adjusted_p_values(observed: Array, null: Array, weights: Array) -> Array:
    """For each of some statistics, where high values count. `null` is (replicates, statistics).

    The fitted tails only put the statistics on one scale. If one fits badly, its test gets more or
    less than its weight's share of the false alarms, but their total stays as it is.
    """
    start = np.quantile(null, 1 - _TAIL, axis=0)
    beyond = (null > start).sum(axis=0).clip(1)
    scale = ((null - start).clip(0).sum(axis=0) / beyond).clip(1e-100)

    def surprise(values: Array) -> Array:
        return np.where(
            values > start, np.log(weights / beyond) + (values - start) / scale, -np.inf
        )

    greatest = surprise(null).max(axis=1)
    return (1 + (greatest[:, None] >= surprise(observed)).sum(axis=0)) / (1 + len(null))
