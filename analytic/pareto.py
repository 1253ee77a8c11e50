"""The tail of importance weights."""

import numpy as np
from scipy import special

from analytic.arrays import FloatArray

MAX_PARETO_K = 0.7


def pareto_k(log_weights: FloatArray) -> float:
    """The shape of the largest weights' tail, by Zhang and Stephens (2009)."""
    count = int(min(len(log_weights) / 5, 3 * np.sqrt(len(log_weights))))
    largest = np.exp(np.sort(log_weights)[-count - 1 :] - log_weights.max())
    excess = largest[1:] - largest[0]
    if not excess[count // 4] > 0:
        return np.inf
    trials = 30 + int(np.sqrt(count))
    spacing = 1 - np.sqrt(trials / (np.arange(trials) + 0.5))
    theta = 1 / excess[-1] + spacing / (3 * excess[count // 4])
    k = np.log1p(-np.outer(theta, excess)).mean(1)
    best = special.softmax(count * (np.log(-theta / k) - k - 1)) @ theta
    return float(np.log1p(-best * excess).mean())
