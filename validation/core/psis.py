"""Pareto-smoothed importance weights (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

ArviZ's fit fails where weights are tied. Ties are common: a Metropolis chain or a resampled
posterior repeats its draws, and a likelihood with a floor gives many draws the same value.
"""

import numpy as np
from scipy import special

from validation.core.arrays import Array

_TIED = 1e-12  # of the largest weight
_FEWEST_VALUES = 5  # distinct ones, to fit a tail to
_FEWEST_VISITS = 100  # effective ones, to trust weights that have no tail


def pareto_limit(draws: float) -> float:
    """The largest Pareto k at which this many draws give a usable estimate."""
    return float(min(1 - 1 / np.log10(max(draws, 2)), 0.7))


def leave_out_weights(log_likelihood: Array) -> tuple[Array, Array]:
    """Normalised log weights, shaped (rows, draws) like the input, and each row's Pareto k."""
    log_weights = log_likelihood.min(axis=1, keepdims=True) - log_likelihood
    pareto_k = np.array([_smooth(row) for row in log_weights])
    return special.log_softmax(log_weights, axis=1), pareto_k


def _smooth(log_weights: Array) -> float:
    """Smooth in place a row whose largest entry is 0, and return its k."""
    if np.isnan(log_weights).any():
        return np.inf
    weights = np.exp(log_weights)
    if weights.min() > 1 - _TIED:
        return 0.0
    # A run of equal weights is one visit to one place, however long the chain stayed.
    visits = np.add.reduceat(weights, np.flatnonzero(np.diff(weights, prepend=-1))) / weights.sum()
    length = int(min(len(weights) / 5, 3 * len(weights) / np.sqrt(len(visits))))
    order = np.argsort(weights)
    cutoff = weights[order[-length - 1]]
    tail = order[weights[order] > cutoff + _TIED]
    excess = weights[tail] - cutoff
    if len(np.unique(excess)) < _FEWEST_VALUES:
        return 0.0 if 1 / (visits @ visits) >= _FEWEST_VISITS else np.inf
    k, scale = _generalised_pareto(excess)
    levels = (np.arange(len(tail)) + 0.5) / len(tail)
    quantiles = scale * special.boxcox(1 / (1 - levels), k)
    log_weights[tail] = np.log(np.minimum(cutoff + quantiles, 1))
    return np.inf if visits.max() > 0.5 and k < 1 else k


def _generalised_pareto(excess: Array) -> tuple[float, float]:
    """The shape and scale of sorted positive values, by Zhang and Stephens (2009)."""
    count = len(excess)
    trials = 30 + int(np.sqrt(count))
    spacing = 1 - np.sqrt(trials / (np.arange(trials) + 0.5))
    theta = 1 / excess[-1] + spacing / (3 * excess[int(count / 4 - 0.5)])
    theta = theta[theta != 0]
    shapes = np.log1p(-np.outer(theta, excess)).mean(1)
    best = special.softmax(count * (np.log(-theta / shapes) - shapes - 1)) @ theta
    k = np.log1p(-best * excess).mean()
    return float((count * k + 5) / (count + 10)), float(-k / best)  # ten values' worth of k = ½
