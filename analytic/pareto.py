"""The tail of importance weights."""

import numpy as np
from scipy import special

from analytic.arrays import FloatArray


def pareto_limit(draws: int) -> float:
    """The largest k at which this many draws give a usable estimate (Vehtari and others 2024)."""
    return float(min(1 - 1 / np.log10(draws), 0.7))


def pareto_k(log_weights: FloatArray) -> float:
    """The shape of the largest weights' tail, by Zhang and Stephens (2009)."""
    count = int(min(len(log_weights) / 5, 3 * np.sqrt(len(log_weights))))
    largest = np.exp(np.sort(log_weights)[-count - 1 :] - log_weights.max())
    excess = largest[largest > largest[0]] - largest[0]
    if len(excess) < 5:  # the rest are tied, so these few are either all the weight or no tail
        return np.inf if largest[0] < 0.1 else 0.0
    if not excess[(count := len(excess)) // 4] > 1e-290:
        return np.inf
    trials = 30 + int(np.sqrt(count))
    spacing = 1 - np.sqrt(trials / (np.arange(trials) + 0.5))
    theta = 1 / excess[-1] + spacing / (3 * excess[count // 4])
    k = np.log1p(-np.outer(theta, excess)).mean(1)
    best = special.softmax(count * (np.log(-theta / k) - k - 1)) @ theta
    return float(np.log1p(-best * excess).mean())
