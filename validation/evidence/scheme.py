"""How each method spends the draws and the budget of evaluations."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.special import log_expit

from validation.core.arrays import Array, strided
from validation.core.errors import InputError
from validation.evidence.fitting import Fitted, fitting_and_held, log_oversampling
from validation.evidence.flow.affine import fit_moments
from validation.evidence.flow.base import Flow, Training, squared_norm
from validation.evidence.sobol import normal_nets

LogBridge = Callable[[Array], Array]  # log k, as a function of log(w / (M Z)); see `solver`

_REPLICATES = 12

_SMALLEST_BATCH = 128  # points, since each call has a cost of its own
_LARGEST_NET = 2**21  # numbers


def _optimal(excess: Array) -> Array:
    """The bridge of Meng and Wong (1996), the best for independent points on both sides."""
    return log_expit(-excess)


def _capped(excess: Array) -> Array:
    """A bridge that caps the weights at M Z and leaves those below untouched.

    Quasi-Monte Carlo integrates the bulk far better than posterior draws could. This keeps the
    draws' noise out of it, and still lets them correct for tails that the proposal misses.
    """
    return np.minimum(-excess, 0.0)


@dataclass(frozen=True)
class FlowProposal:
    """A standard normal z, with a share of wider points, carried to the posterior by ``flow``.

    The wide points search the tails that the fit got wrong. When ``mirrored``, the density is
    averaged over z and −z, as in Meng and Schilling's Warp-III, which removes all skew.
    """

    flow: Flow
    mirrored: bool
    widths: tuple[tuple[float, float], ...] = ((1.0, 1.0),)  # each sd of z, and its share

    def log_control(self, z: Array) -> Array:
        """Log ratio of the standard normal to the mixture that the points are drawn from."""
        return -log_oversampling(squared_norm(z), z.shape[1], self.widths)


@dataclass(frozen=True)
class Scheme:
    """Everything about a bridge that is settled before its weights are computed.

    Attributes
    ----------
    points
        Batches of z, each (replicate, point, d). Replicates are independent of each other.
    held, held_time
        Draws that had no part in the fit, (chain, draw, d), and their autocorrelation time.
    log_bridge, ratio
        The bridge function and its threshold M; see `solver`.
    training
        The draws at which the density was evaluated for the fit, in chain order.
    outermost : (draw, d)
        The fitting draws that the proposal is least likely to reach.
    """

    proposal: FlowProposal
    points: Iterator[Array]
    held: Array
    held_time: float
    log_bridge: LogBridge
    ratio: float
    training: Training | None = None
    outermost: Array | None = None


def flow_scheme(
    fitted: Fitted, draws: Array, budget: int, slowest: float, rng: np.random.Generator
) -> Scheme:
    """Spend most of the budget on quasi-random points, and a tenth at most on held-out draws.

    The points are independent Owen scrambles of Sobol nets. M is the ratio of the two sides'
    effective sizes, so the draws correct only for weights too large for the points to find.
    """
    (fit, held), flow, d = fitting_and_held(draws), fitted.flow, draws.shape[2]
    held, held_time = _thinned(held, budget // 20, slowest)
    some = fit[strided(len(fit), max(4000, 2_000_000 // d))]
    outermost = some[np.argsort(-squared_norm(flow.forward(some)[0]))[: max(budget // 250, 1)]]

    # Every point is evaluated with its mirror image, and so costs two.
    points = budget // 2 - held[..., 0].size - len(outermost)
    replicates = max(_REPLICATES, points * d // _LARGEST_NET)
    nets = _nets(points // replicates, d)
    size = sum(count for _, count in nets)
    replicates = max(replicates, points // size)  # nets come in few sizes
    # A chain leaves a region of large weights sooner than it mixes, so the autocorrelation time
    # that matters lies between 1 and the slowest coordinate's. Take their geometric mean.
    effective_held = held[..., 0].size / math.sqrt(held_time)
    ratio = max(replicates * size / effective_held, 4.0)
    proposal = FlowProposal(flow, True, tuple((width, count / size) for width, count in nets))
    sources = [(width, normal_nets(count, d, rng)) for width, count in nets]
    each = (np.vstack([width * next(net) for width, net in sources]) for _ in range(replicates))
    together = -(-_SMALLEST_BATCH // size)
    batches = (np.array([*islice(each, together)]) for _ in range(0, replicates, together))
    return Scheme(proposal, batches, held, held_time, _capped, ratio, fitted.training, outermost)


def _nets(points: int, dimension: int) -> list[tuple[float, int]]:
    """The sd and size of each Sobol net in one replicate. A size must be a power of two.

    Most points are in one net, which is a little wider than the normal: a flow errs most in the
    tails, and the weights then fall smoothly towards the net's edges. An eighth as many are wider
    by three sds of the radius. A few are wider by nine, to find a faint tail that no draw was in.
    A few are narrow, since in many dimensions the centre is as seldom visited as a tail.
    """
    main = 1 << max((points * 32 // 38).bit_length() - 1, 0)
    more = min(3 / math.sqrt(2 * dimension), 0.8)
    nets = [
        (1 + min(0.3, 1.4 / dimension), main),
        (1 + more, main // 8),
        (1 + 3 * more, main // 32),
        (1 - 0.8 * more, main // 32),
    ]
    return [net for net in nets if net[1]]


def classical_scheme(
    draws: Array, budget: int, slowest: float, rng: np.random.Generator, *, mirrored: bool
) -> Scheme:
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
    proposal = FlowProposal(Flow((layer,)), mirrored)
    return Scheme(proposal, points, held, held_time, _optimal, ratio=held_time)


def _thinned(draws: Array, most: int, slowest: float) -> tuple[Array, float]:
    """About ``most`` of the draws, and their autocorrelation time after the thinning."""
    chains = strided(len(draws), most // 4)
    kept = strided(draws.shape[1], most // len(chains))
    return draws[np.ix_(chains, kept)], max(slowest * len(kept) / draws.shape[1], 1.0)
