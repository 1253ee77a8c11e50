"""How each method spends the draws and the budget of evaluations."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from validation.bridge import solver
from validation.bridge.flow.affine import fit_moments
from validation.bridge.flow.base import Array, Flow, Sample, squared_norm
from validation.bridge.flow.search import fit_flow
from validation.bridge.sobol import normal_nets
from validation.bridge.target import Target
from validation.errors import InputError

_REPLICATES = 16
_LARGEST_NET = 2**21  # numbers


@dataclass(frozen=True)
class Proposal:
    """A standard normal z, with a share of wider points, carried to the posterior by ``flow``.

    The wide points search the tails that the fit got wrong. When ``mirrored``, the density is
    averaged over z and −z, as in Meng and Schilling's Warp-III, which removes all skew.
    """

    flow: Flow
    mirrored: bool
    wide_share: float = 0.0
    widening: float = 1.0

    def log_control(self, z: Array) -> Array:
        """Log ratio of the standard normal to the mixture that the points are drawn from."""
        if not self.wide_share:
            return np.zeros(len(z))
        wider = squared_norm(z) * (1 - self.widening**-2) / 2 - z.shape[1] * math.log(self.widening)
        return -np.logaddexp(math.log1p(-self.wide_share), math.log(self.wide_share) + wider)


@dataclass(frozen=True)
class Plan:
    """Everything about a bridge that is settled before its weights are computed.

    Attributes
    ----------
    points
        Batches of z, each (replicate, point, d). Replicates are independent of each other.
    held, held_time
        Draws that had no part in the fit, (chain, draw, d), and their autocorrelation time.
    log_bridge, ratio
        The bridge function and its threshold M; see `solver`.
    sample
        The draws at which the density was evaluated for the fit, in chain order.
    outermost : (draw, d)
        The fitting draws that the proposal is least likely to reach.
    """

    proposal: Proposal
    points: Iterator[Array]
    held: Array
    held_time: float
    log_bridge: solver.LogBridge
    ratio: float
    sample: Sample | None = None
    outermost: Array | None = None


def flow_plan(
    target: Target, draws: Array, budget: int, times: Array, rng: np.random.Generator
) -> Plan:
    """Fit on three quarters of each chain; spend most of the budget on quasi-random points.

    One split, not two crossed ones: the held draws only correct the tails, and the two sides of
    the bridge stay independent.
    """
    _, length, d = draws.shape
    cut = length * 3 // 4
    fit = draws[:, :cut].reshape(-1, d)
    source = fit[spread(len(fit), max(4000, 20 * d))]
    worth = min(max(len(fit) / float(np.median(times)), 10), len(source))
    sample = Sample(source, worth, *_evaluated(target, source, budget))
    flow = fit_flow(sample)
    held, held_time = _thinned(draws[:, cut:], budget // 20, float(times.max()))
    some = fit[spread(len(fit), max(4000, 2_000_000 // d))]
    outermost = some[np.argsort(-squared_norm(flow.forward(some)[0]))[: budget // 250]]

    pairs = (budget - target.evaluations) // 2 - held[..., 0].size - len(outermost)
    replicates = max(_REPLICATES, pairs * d // _LARGEST_NET)
    wide = 1 << (pairs // replicates // 5).bit_length() - 1
    sizes = {2: [4], 3: [4, 2], 4: [8]}[(pairs // replicates - wide) // (2 * wide)]
    widening = min(1 + 3 / math.sqrt(2 * d), 1.8)  # the radius moves out by three of its sds
    nets = [(normal_nets(size * wide, d, rng), 1.0) for size in sizes]
    nets.append((normal_nets(wide, d, rng), widening))
    points = (
        np.vstack([next(net) * scale for net, scale in nets])[None] for _ in range(replicates)
    )
    proposal = Proposal(flow, True, 1 / (sum(sizes) + 1), widening)
    # Large weights are short excursions, which outlast a draw by less than the slowest mode does.
    effective = held[..., 0].size / math.sqrt(held_time)
    ratio = max(replicates * (sum(sizes) + 1) * wide / effective, 4.0)
    return Plan(proposal, points, held, held_time, solver.capped, ratio, sample, outermost)


def classical_plan(
    draws: Array, budget: int, slowest: float, rng: np.random.Generator, *, mirrored: bool
) -> Plan:
    """Fit a normal to the first half of each chain; bridge the second to as many of its points."""
    _, length, d = draws.shape
    try:
        layer = fit_moments(draws[:, : length // 2].reshape(-1, d))
    except np.linalg.LinAlgError as error:
        raise InputError(
            f"the draws' covariance is singular: too few draws for {d} dimensions, or some "
            "coordinates are functions of others"
        ) from error
    held, held_time = _thinned(draws[:, length // 2 :], budget // (4 if mirrored else 2), slowest)
    points = iter([rng.standard_normal((held[..., 0].size, 1, d))])
    proposal = Proposal(Flow((layer,)), mirrored)
    return Plan(proposal, points, held, held_time, solver.optimal, ratio=held_time)


def spread(count: int, most: int) -> np.ndarray:
    """At most ``most`` evenly spaced indices below ``count``."""
    most = min(count, most)
    return np.arange(most) * count // most


def _thinned(draws: Array, most: int, slowest: float) -> tuple[Array, float]:
    chains = spread(len(draws), most // 4)
    kept = spread(draws.shape[1], most // len(chains))
    return draws[np.ix_(chains, kept)], max(slowest * len(kept) / draws.shape[1], 1.0)


def _evaluated(target: Target, fit: Array, budget: int) -> tuple[Array, Array, Array | None]:
    """Some draws, the density there, and the gradient too if enough of them can have it."""
    d = fit.shape[1]
    cost, fewest = 2 if target.has_gradient else d + 1, 2 * d + 20
    differentiate = fewest <= min(budget // 2 // cost, len(fit))
    affordable = max(budget // 4 // cost, fewest) if differentiate else budget // 8
    count = min(max(1000, 10 * d), affordable)
    points = fit[spread(len(fit), count)]
    values = target.at_draws(points)
    return points, values, target.gradient(points, values) if differentiate else None
