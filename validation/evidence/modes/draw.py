"""Draw from a mode that no chain visited."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from validation.core.arrays import Array
from validation.evidence.fitting import log_oversampling
from validation.evidence.integrand import Integrand
from validation.evidence.mass import sampler
from validation.evidence.modes.clusters import FEWEST_DRAWS
from validation.evidence.modes.summits import Mode, effective_size, refitted

_WIDTHS = ((1, 0.4), (1.3, 0.25), (2, 0.12), (4, 0.08), (12, 0.06), (50, 0.05), (300, 0.04))
_MOST_POINTS, _CHAINS = 12_000, 16
_OWN = 0.75  # the share of points that lie about the mode itself
_EVEN = 0.08  # the effective share of points at which they serve as they are


class ModeDraws(NamedTuple):
    """A rough log mass by importance sampling, and (chain, draw, d) unless that was too hard."""

    log_mass: float
    draws: Array | None


def drawn(
    cell: Integrand, mode: Mode, neighbour: Mode, budget: int, rng: np.random.Generator
) -> ModeDraws:
    """From a density that is confined to the cell of a mode, into which a neighbour's tail reaches.

    Near a normal, independent proposals cost one evaluation each and reach any tail. Otherwise it
    takes Hamiltonian Monte Carlo.
    """
    stop, count = cell.evaluations + budget, min(budget, _MOST_POINTS)
    with np.errstate(all="ignore"):
        for _ in range(3):
            mode = refitted(mode, *_proposed(cell, mode, neighbour, count // 8, rng))
        x, log_weights = _proposed(cell, mode, neighbour, count * 5 // 8, rng)
        log_mass, inside = float(logsumexp(log_weights, b=1 / len(x))), np.isfinite(log_weights)
        if inside.sum() < FEWEST_DRAWS:
            return ModeDraws(log_mass, None)
        length = (stop - cell.evaluations) // _CHAINS // sampler.STEP_COST - sampler.WARM_UP
        if effective_size(log_weights) > _EVEN * len(x) or length < 40:
            return ModeDraws(log_mass, _metropolis(x[inside], log_weights[inside], rng))
        starts = x[np.argsort(-log_weights)[:_CHAINS]]
        return ModeDraws(log_mass, _hamiltonian(cell, mode, starts, min(length, 250), rng))


def _hamiltonian(
    cell: Integrand, mode: Mode, starts: Array, length: int, rng: np.random.Generator
) -> Array:
    def gradient(z: Array) -> Array:
        return cell.gradient(mode.centre + z @ mode.root) @ mode.root.T

    whitened = Integrand(
        lambda z: cell.log_density(mode.centre + z @ mode.root),
        gradient if cell.has_gradient else None,
    )
    z = sampler.sample(whitened, mode.whitened(starts), length, rng, roam=False)
    return mode.centre + z @ mode.root


def _proposed(
    cell: Integrand, mode: Mode, neighbour: Mode, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Points from normals of many widths about either mode, and their log importance weights."""
    (sds, shares), d = np.transpose(_WIDTHS), len(mode.root)
    z = rng.normal(size=(count, d)) * rng.choice(sds, (count, 1), p=shares)
    own = rng.random((count, 1)) < _OWN
    x = np.where(own, mode.centre + z @ mode.root, neighbour.centre + z @ neighbour.root)
    logs = []
    for each, share in ((mode, _OWN), (neighbour, 1 - _OWN)):
        size = each.distances(x)
        log_normal = math.log(share) - size / 2 - each.log_volume
        logs.append(log_normal + log_oversampling(size, d, _WIDTHS))
    log_weights = cell.log_density(x) - np.logaddexp(*logs)
    return x, np.where(log_weights < np.inf, log_weights, -np.inf)


def _metropolis(x: Array, log_weights: Array, rng: np.random.Generator) -> Array:
    """The independence sampler, from a start that is drawn by its weight, as four stretches."""
    at, chain = int(rng.choice(len(x), p=softmax(log_weights))), []
    logs = log_weights.tolist()
    for i, slack in enumerate(rng.exponential(size=len(x)).tolist()):
        at = i if logs[i] + slack > logs[at] else at
        chain.append(at)
    return x[chain[: len(chain) // 4 * 4]].reshape(4, -1, x.shape[1])
