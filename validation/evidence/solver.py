"""The bridge equation and its error.

With w the ratio of the unnormalised posterior to the proposal, any positive function k gives

    Z = E_proposal[w k] / E_posterior[k].

Here k is a function of w / (M Z) that falls from 1 to 0, so the proposal's points account for
weights below M Z and the posterior's draws for those above.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from validation.core.arrays import Array
from validation.core.chains import autocorrelation_time
from validation.evidence.result import pooled_error
from validation.evidence.scheme import LogBridge
from validation.evidence.weights import Weights

_OUTER = 0.5  # the control below which a point is in the tails


@dataclass(frozen=True)
class Solution:
    """The root of the bridge equation, and how many effective points on each side support it."""

    log_evidence: float
    mcse: float
    error_df: float
    overlap: float
    proposal_support: float
    posterior_support: float
    proposal_log_k: Array
    posterior_k: Array
    converged: bool


def solve(
    weights: Weights, log_bridge: LogBridge, ratio: float, slowest: float, depth: float
) -> Solution:
    """Solve for log Z with M = ``ratio``; ``slowest`` is the chains' autocorrelation time.

    ``depth`` says how far into the tails the error looks: to points whose control is above it.
    """
    centre = float(np.median(weights.posterior))
    inside = np.isfinite(weights.proposal)
    # Log weights over M, centred so that the root is near zero.
    at_points = weights.proposal[inside] - centre - math.log(ratio)
    at_draws = weights.posterior - centre - math.log(ratio)
    log_count = math.log(weights.fitted.sum() / ratio)

    def imbalance(value: float) -> float:
        above = _log_sum(at_points - value + log_bridge(at_points - value)) - log_count
        return above - _log_sum(log_bridge(at_draws - value)) + math.log(at_draws.size)

    value, converged = _falling_root(imbalance) if at_points.size else (0.0, False)
    log_k = np.zeros(inside.shape)
    log_k[inside] = log_bridge(at_points - value)
    log_terms = np.where(inside, weights.proposal - centre - value + log_k, -np.inf)
    posterior_log_k = log_bridge(at_draws - value)
    terms, k = _relative(log_terms), _relative(posterior_log_k)
    parts = [
        _proposal_variance(terms, weights, depth),
        _posterior_variance(k, log_terms, log_k, slowest),
    ]
    mcse, error_df = pooled_error(parts)
    return Solution(
        log_evidence=centre + value,
        mcse=mcse,
        error_df=error_df,
        overlap=min(2 * float(expit(centre + value - weights.misfit).mean()), 1.0),
        proposal_support=terms.size / max(float(np.mean(terms**2)), 1.0) if at_points.size else 0.0,
        posterior_support=float(np.exp(posterior_log_k).sum()),
        proposal_log_k=log_k,
        posterior_k=np.exp(posterior_log_k),
        converged=converged,
    )


def _proposal_variance(terms: Array, weights: Weights, depth: float) -> tuple[float, float]:
    """Relative variance of the mean of w k over the replicates, and its degrees of freedom."""
    residuals, control = terms - weights.fitted / weights.fitted.mean(), weights.control
    variance = float(residuals.mean(axis=1).var(ddof=1)) / len(terms)
    # A good fit errs mostly in tails that few points reach, and perhaps none did. So add the
    # variance of one more point, whose residual is like those seen where the control is small.
    outer = (control < _OUTER) & (control > depth)
    if outer.any():
        # Where the proposal is too heavy, no more than its own mass can be at stake.
        off = residuals[outer]
        misfit = np.where(off > 0, off / control[outer], off).clip(max=1)
        variance += float(np.mean(misfit**2)) * (_OUTER / terms.size) ** 2
    # If a handful of points carry the variance, their number limits its degrees of freedom.
    squares = (residuals / (np.abs(residuals).max() + 1e-300)) ** 2
    events = squares.sum() ** 2 / (np.sum(squares**2) + 1e-300)
    return variance, min(len(terms) - 1.0, 3 + 2 * float(events))


def _posterior_variance(
    k: Array, log_terms: Array, log_k: Array, slowest: float
) -> tuple[float, float]:
    """Relative variance of the mean of k over the draws, and its degrees of freedom."""
    time = float(autocorrelation_time(k[..., None])[0])
    seen = float(k.var())
    # The draws may hold none of the rare large weights. The proposal's points, reweighted, say
    # how much k varies under the posterior all the same.
    share, values = _relative(log_terms - log_k), np.exp(log_k)
    mean = float(np.mean(share * values))
    expected = float(np.mean(share * (values - mean) ** 2)) / mean**2 if mean > 1e-100 else 0.0
    if expected > seen:
        time = max(time, math.sqrt(slowest))
    return max(seen, expected) * time / k.size, max(k.size / time / 4, 3.0)


def _falling_root(function: Callable[[float], float]) -> tuple[float, bool]:
    """The root of a decreasing function, bracketed outwards from a fixed-point step."""
    guess = function(0.0)
    width = 2 * abs(function(guess)) + 1e-12
    for _ in range(40):
        if function(guess - width) >= 0 >= function(guess + width):
            root, report = brentq(
                function, guess - width, guess + width, xtol=1e-14, full_output=True, disp=False
            )
            return root, report.converged
        width *= 8
    return guess, False


def _log_sum(logs: Array) -> float:
    top = logs.max()
    return float(top + np.log(np.exp(logs - top).sum()))


def _relative(logs: Array) -> Array:
    """exp(logs) over its mean; all zeros if every log is −∞."""
    if logs.max() == -np.inf:
        return np.zeros(logs.shape)
    values = np.exp(logs - logs.max())
    return values / values.mean()
