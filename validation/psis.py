"""Pareto-smoothed importance weights for leaving out one row at a time."""

import numpy as np
from scipy import special

from analytic.arrays import FloatArray


def leave_out_weights(log_likelihood: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Normalised log weights, shaped (rows, draws) like the input, and each row's Pareto k."""
    from arviz_stats.base import array_stats

    log_weights = special.log_softmax(-log_likelihood, axis=1)
    pareto_k = np.zeros(len(log_likelihood))
    # ArviZ negates its input itself, and raises if a row's largest weights are all equal.
    has_tail = np.ptp(np.partition(log_likelihood, 4, axis=1)[:, :5], axis=1) > 0
    if has_tail.any():
        log_weights[has_tail], pareto_k[has_tail] = array_stats.psislw(log_likelihood[has_tail])
    return log_weights, pareto_k
