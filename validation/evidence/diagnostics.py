"""Reasons to distrust an estimate. Each function returns its reasons as sentences."""

import numpy as np
from scipy.special import stdtrit

from validation.core.arrays import Array, strided
from validation.core.chains import autocorrelation_time, split_r_hat
from validation.evidence.flow.base import Training, log_normal, squared_norm
from validation.evidence.scheme import Scheme
from validation.evidence.solver import Solution
from validation.evidence.tails import Tails
from validation.evidence.weights import Weights

_FALSE_ALARMS = 1e-7
_LARGE_WEIGHT = 20  # times the evidence; good fits stay below 5
_SLIVER = 0.005  # of the mass
_FOREIGN = "they come from another model or other data, or the sampler is biased"


def agree(draws: Array) -> bool:
    """Whether the chains agree. The limit is loose: draws only shape and correct the proposal."""
    return bool(np.max(split_r_hat(draws)) <= 1.15)


def mixing(draws: Array, labels: np.ndarray) -> list[str]:
    if not agree(draws):
        r_hat = split_r_hat(draws)
        return [
            f"the chains have not mixed (R-hat {r_hat.max():.2f} for {labels[r_hat.argmax()]}): "
            "run them longer or reparameterise"
        ]
    effective = draws.shape[0] * draws.shape[1] / autocorrelation_time(draws)
    if effective.min() < 30:
        return [
            f"the chains mix slowly ({effective.min():.0f} effective draws of "
            f"{labels[effective.argmin()]}): run them longer"
        ]
    return []


def overlap(solution: Solution, slowest: float) -> list[str]:
    """The error formula saturates when the samples barely meet, so count the points that do."""
    if not solution.converged:
        return ["the bridge equation has no solution: the proposal misses the posterior"]
    support = min(solution.proposal_support / 4, solution.posterior_support / np.sqrt(slowest))
    if support < 8 or solution.mcse > 0.3:
        return [
            "the proposal and the draws overlap too little for the error to be trusted: take more "
            "draws, allow more evaluations or reparameterise"
        ]
    return []


def coarse(rounding: float) -> list[str]:
    if rounding > 1:
        return [
            f"the log density is so coarsely rounded that its integral may be off by {rounding:.2g}"
            ": write it so that large terms do not cancel"
        ]
    return []


def unvisited(
    weights: Weights, solution: Solution, effective: Array, labels: np.ndarray
) -> tuple[float, float, list[str]]:
    """Extra error for posterior mass that the proposal found beyond the range of the draws.

    The draws cannot correct the proposal where they never went, as in a funnel's neck. If there is
    too much mass there for chance to explain their absence, its gap from the mass that the flow
    expected is taken as the size of what may still be hidden. Returns that gap and, if it is large,
    the mass itself and a warning.
    """
    index, end = weights.beyond
    log_shares = (weights.each + solution.proposal_log_k).ravel()[index] - solution.log_evidence
    fitted = np.broadcast_to(weights.control, weights.each.shape).ravel()[index]
    ends = 2 * len(effective)
    mass = np.bincount(end, np.exp(log_shares), ends) / weights.each.size
    # A flow that spills over a boundary expects too much there. That hides nothing, hence the min.
    gap = np.minimum(np.abs(mass - np.bincount(end, fitted, ends) / weights.each.size), mass)
    # n draws miss a region of mass m with probability exp(−n m). A large gap needs less proof.
    surprise = mass * np.tile(effective, 2)
    large = gap > max(0.003, 2 * solution.mcse)
    gap *= surprise > np.where(large, 1.5, np.log(ends) + 4)
    worst = int(gap.argmax())
    warning = (
        f"at least {mass[worst]:.1%} of the posterior lies beyond every draw of "
        f"{labels[worst % len(labels)]}, and the evidence allows for it: reparameterise"
    )
    if gap[worst] and large[worst]:
        return float(gap[worst]), float(mass[worst]), [warning]
    return float(gap[worst]), 0.0, []


def unseen(weights: Weights, solution: Solution, effective_held: float) -> float:
    """Extra error for a region that the proposal does not reach and no held-out draw fell in.

    n effective draws easily miss a mass of 1/n. One large weight anywhere shows that the fit leaves
    such regions, so the allowance rises from 0 to 1/n with the largest weight.
    """
    largest = max(weights.largest, weights.proposal.max()) - solution.log_evidence
    usual = 1.6 * weights.control.max()  # the proposal's width alone leaves weights above 1
    excess = max(np.exp(min(largest, 50)) - max(usual, 2), 0)
    large = max(_LARGE_WEIGHT, weights.proposal.size / 1000)  # more points reach further
    return float((excess / (excess + large)) ** 2 / effective_held)


def unreached(scheme: Scheme, tails: Tails | None, solution: Solution, count: int) -> float:
    """Extra error for mass that the walks found where neither the draws nor the points go."""
    if tails is None:
        return 0.0
    with np.errstate(all="ignore"):
        z, log_det = scheme.proposal.flow.forward(tails.points)
        misfits, controls = (
            tails.log_density + log_det - log_normal(z),
            scheme.proposal.log_control(z),
        )
        return tails.out_of_reach(misfits, controls, solution.log_evidence, scheme.ratio, 2 * count)


def out_of_reach(unreached: float) -> list[str]:
    if unreached > 0.1:
        return [
            "much of the posterior lies in a tail that neither the draws nor the proposal reach: "
            "reparameterise"
        ]
    return []


def covered(tails: Tails | None, weights: Weights, solution: Solution, allowance: float) -> bool:
    """Whether the estimate stands without the draws, so that no region need have been visited.

    The walks must have come to the end of every tail, and the points must reach all that they and
    the draws found, but for a sliver that is in the error.
    """
    left_to_draws = 1 - solution.posterior_k.mean()
    slivers = max(left_to_draws, allowance, weights.least_error, solution.mcse / 4)
    return bool(tails and tails.complete and slivers < _SLIVER)


def drift(training: Training | None) -> list[str]:
    """Test that the log density's gradient averages to zero over the draws, as it must.

    Stein's identity also gives E[(x − mean) · gradient] = −d. Both fail at a boundary. They need no
    overlap with the proposal, so they can say why there is none.
    """
    if training is None or training.gradient is None:
        return []
    outward = ((training.points - training.points.mean(axis=0)) * training.gradient).sum(axis=1)
    series = np.column_stack([training.gradient, outward + training.points.shape[1]])
    effective = len(series) / autocorrelation_time(series[None])
    z = series.mean(axis=0) / np.maximum(series.std(axis=0), 1e-100) * np.sqrt(effective)
    if _significant(z, effective):
        return [f"the density's gradient does not average to zero over the draws: {_FOREIGN}"]
    return []


def agreement(scheme: Scheme, weights: Weights, solution: Solution, draws: Array) -> list[str]:
    """Compare the draws' location and spread with those of the reweighted proposal.

    Unlike the gradient's identity, this holds at boundaries, jumps and cusps. Both sides carry
    the bridge function, so that rare large weights cannot raise a false alarm.
    """
    sides, _, d = weights.kept.shape
    count = weights.kept.shape[1]
    log_shares = (
        weights.each.reshape(sides, -1)[:, :count] + solution.proposal_log_k.ravel()[:count]
    )
    if log_shares.max() == -np.inf:
        return []
    shares = np.exp(log_shares - log_shares.max()).ravel()
    values = _statistics(weights.kept.reshape(-1, d))
    scores = [_compare(_statistics(weights.held), solution.posterior_k, values, shares)]
    if solution.posterior_k.mean() > 0.999:
        # No weight is capped, so the draws that fitted the flow can speak on location too. On
        # spread they cannot: a fit hugs its own draws.
        some = draws[:, strided(draws.shape[1], max(2000, 100_000 // d) // len(draws) + 4)]
        z = scheme.proposal.flow.forward(some.reshape(-1, d))[0].reshape(some.shape)
        scores.append(_compare(z.clip(-3, 3), np.ones(z.shape[:2]), values[:, :d], shares))
    for z, effective in scores:
        if _significant(z, effective):
            gap = f"by {np.abs(z).max():.0f} standard errors"
            return [f"the draws do not follow the density ({gap}): {_FOREIGN}"]
    return []


def _statistics(z: Array) -> Array:
    """Bounded measures of each coordinate's location and spread, and of the spread overall."""
    clipped = z.clip(-3, 3)
    size = np.sqrt(squared_norm(clipped.reshape(-1, z.shape[-1]))).reshape(*z.shape[:-1], 1)
    return np.concatenate([clipped, np.abs(clipped), size], axis=-1)


def _compare(seen: Array, k: Array, values: Array, weights: Array) -> tuple[Array, Array]:
    """z-scores of the draws' mean of ``seen`` less the points' of ``values``; effective draws."""
    share = weights / weights.sum()
    expected = share @ values
    squares = (values - expected) ** 2
    series = (seen - expected) * (k / k.mean())[..., None]
    effective = k.size / autocorrelation_time(series)
    variance = np.maximum(series.var(axis=(0, 1)), share @ squares) / effective
    variance += 2 * share**2 @ squares  # twice, as mirrored points come in pairs
    return series.mean(axis=(0, 1)) / np.sqrt(variance + 1e-300), effective


def _significant(z: Array, effective: Array) -> bool:
    """By Student's t, with Bonferroni's correction."""
    limit = -stdtrit(np.maximum(effective / 4, 3), _FALSE_ALARMS / (2 * len(z)))
    return bool((np.abs(z) > limit).any())
