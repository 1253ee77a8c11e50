"""Draw from a mode that no chain visited."""

from contextlib import suppress

import numpy as np
from scipy.special import softmax

from validation.core.arrays import Array
from validation.evidence.fitting import log_oversampling
from validation.evidence.flow.base import squared_norm
from validation.evidence.integrand import Integrand
from validation.evidence.mass import sampler
from validation.evidence.modes.summits import Mode

_WIDTHS = ((1, 0.4), (1.3, 0.25), (2, 0.12), (4, 0.08), (12, 0.06), (50, 0.05), (300, 0.04))
_MOST_POINTS, _CHAINS = 12_000, 16
_EVEN = 0.12  # the effective share of points at which they serve as they are


def drawn(cell: Integrand, mode: Mode, budget: int, rng: np.random.Generator) -> Array | None:
    """(chain, draw, d) from a density that is confined to the mode, or None if it is too hard.

    Near a normal, independent proposals cost one evaluation each and reach any tail. Otherwise it
    takes Hamiltonian Monte Carlo.
    """
    stop, count = cell.evaluations + budget, min(budget, _MOST_POINTS)
    with np.errstate(all="ignore"):
        for _ in range(2):
            mode = _refitted(mode, *_proposed(cell, mode, count // 6, rng))
        x, log_weights = _proposed(cell, mode, count * 2 // 3, rng)
        if (inside := np.isfinite(log_weights)).sum() < _CHAINS:
            return None
        if _effective(log_weights) > _EVEN * len(x):
            chain = _metropolis(x[inside], log_weights[inside], rng)
            return (
                chain[: len(chain) // 4 * 4].reshape(4, -1, x.shape[1]) if len(chain) > 99 else None
            )
        length = min(
            (stop - cell.evaluations) // _CHAINS // sampler.STEP_COST - sampler.WARM_UP, 250
        )
        if length < 40:
            return None
        whitened = Integrand(
            lambda z: cell.log_density(mode.centre + z @ mode.root),
            (lambda z: cell.gradient(mode.centre + z @ mode.root) @ mode.root.T)
            if cell.has_gradient
            else None,
        )
        starts = mode.whitened(x[np.argsort(-log_weights)[:_CHAINS]])
        return mode.centre + sampler.sample(whitened, starts, length, rng, roam=False) @ mode.root


def _proposed(
    cell: Integrand, mode: Mode, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Points from normals of many widths, and their log importance weights."""
    sds, shares = np.transpose(_WIDTHS)
    z = rng.normal(size=(count, len(mode.root))) * rng.choice(sds, (count, 1), p=shares)
    x, size = mode.centre + z @ mode.root, squared_norm(z)
    log_weights = cell.log_density(x) + size / 2 - log_oversampling(size, z.shape[1], _WIDTHS)
    return x, np.where(log_weights < np.inf, log_weights, -np.inf)


def _effective(log_weights: Array) -> float:
    return float(1 / (softmax(log_weights) ** 2).sum())


def _refitted(mode: Mode, x: Array, log_weights: Array) -> Mode:
    """Moved toward the weighted points, as far as their number warrants."""
    if not (effective := _effective(log_weights)) > 0:
        return mode
    z, d = mode.whitened(x), x.shape[1]
    trust, weights = effective / (effective + 10 * d), softmax(log_weights)
    # Far points count as they would in a Student t's fit, or a heavy tail would set the width.
    weights = weights * np.minimum((2 * d + 6) / squared_norm(z), 1)
    shift = weights @ z / weights.sum()
    spread = (z - shift).T * weights @ (z - shift)
    with suppress(np.linalg.LinAlgError):
        root = np.linalg.cholesky(trust * spread + (1 - trust) * np.eye(d)).T
        return Mode(mode.centre + trust * shift @ mode.root, root @ mode.root)
    return mode


def _metropolis(x: Array, log_weights: Array, rng: np.random.Generator) -> Array:
    """The independence sampler, from a start that is drawn by its weight."""
    at, chain = int(rng.choice(len(x), p=softmax(log_weights))), []
    logs = log_weights.tolist()
    for i, slack in enumerate(rng.exponential(size=len(x)).tolist()):
        at = i if logs[i] + slack > logs[at] else at
        chain.append(at)
    return x[chain]
