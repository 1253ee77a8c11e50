"""A second route to the integral of a density with several modes, which needs no cells.

Cells are parted by planes, and a plane cuts across modes that are bent ridges lying side by side.
Here the whole density is importance-sampled from a mixture of small Student t patches. They are
fitted by weighted EM, and a new one is laid wherever a large weight shows a gap, as in incremental
mixture importance sampling (Raftery and Bao 2010).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import special

from validation.core.arrays import Array, strided
from validation.evidence.flow.base import squared_norm
from validation.evidence.integrand import Integrand
from validation.evidence.modes.landscape import Landscape
from validation.evidence.modes.summits import Mode, refitted, weighed, weighing_cost
from validation.evidence.result import Evidence
from validation.evidence.sobol import normal_nets

MOST_DIMENSIONS, FEWEST_EVALUATIONS = 20, 20_000
_DF = 4
_ROUNDS, _REPLICATES = 12, 12
_OVER_DRAWS, _NEW_IN_A_ROUND = 12, 12  # patches
_GAP = 5.0  # a weight, over the mean weight, that calls for a new patch
_BACKDROP = 0.05  # the share of the points that is spread over the prior
_LARGEST_SHARE = 0.005  # of the integral, that one point may carry


@dataclass(frozen=True)
class _Mixture:
    """Student t densities, each with a patch's centre and scale matrix, in these ``shares``."""

    patches: list[Mode]
    shares: Array

    def placed(self, normal: Array) -> Array:
        """Points from (n, d + 2) normal scores: one picks the patch, and one the t's scale."""
        pick, scale = special.ndtr(normal[:, :2].T)
        chosen = np.searchsorted(self.shares.cumsum()[:-1], pick)
        x = normal[:, 2:] * np.sqrt(_DF / special.chdtri(_DF, scale))[:, None]
        for k, patch in enumerate(self.patches):
            x[chosen == k] = patch.centre + x[chosen == k] @ patch.root
        return x

    def log_terms(self, x: Array) -> Array:
        """Of each patch's part of the density: (patches, n)."""
        d = x.shape[1]
        constant = math.lgamma((_DF + d) / 2) - math.lgamma(_DF / 2) + d / 2 * math.log(2 / _DF)
        heights = constant + np.log(self.shares) - [patch.log_volume for patch in self.patches]
        distances = np.array([patch.distances(x) for patch in self.patches])
        return heights[:, None] - (_DF + d) / 2 * np.log1p(distances / _DF)


def patches_over(draws: Array) -> list[Mode]:
    """Normal approximations of (n, d) draws in small neighbourhoods, which follow a bend."""
    x = draws[strided(len(draws), 2000)]
    z = Mode.of(x).whitened(x)
    near = max(len(x) // _OVER_DRAWS, 10 * x.shape[1])
    centres = z[strided(len(z), _OVER_DRAWS)]
    return [Mode.of(x[np.argsort(squared_norm(z - centre))[:near]]) for centre in centres]


@np.errstate(all="ignore")  # the patches' tails reach where a density overflows
def by_patchwork(
    integrand: Integrand,
    patches: list[Mode],
    backdrop: Mode,
    owners: Callable[[Array], np.ndarray],
    budget: int,
    rng: np.random.Generator,
) -> Evidence:
    """The integral, from patches on each known mode and a wide ``backdrop`` that is never fitted.

    Its `modes` are the masses of the cells that ``owners`` numbers.
    """
    land, d = Landscape(integrand.forgiving(), backdrop.root), len(backdrop.centre)
    stop = integrand.evaluations + budget
    count = 2 ** int(math.log2(min(budget / (_ROUNDS + _REPLICATES), 8192)))
    nets = normal_nets(count, d + 2, rng)

    def sampled(mixture: _Mixture, normal: Array) -> tuple[Array, Array, Array]:
        """Points, their log weights, and each patch's responsibility for each."""
        x = mixture.placed(normal)
        terms = mixture.log_terms(x)
        highest = terms.max(axis=0)
        parts = np.exp(terms - highest)
        total = parts.sum(axis=0)
        return x, land.heights(x) - highest - np.log(total), parts / total

    mixture = _with_backdrop(backdrop, patches, np.ones(len(patches)))
    for normal in islice(nets, _ROUNDS):
        spare = stop - integrand.evaluations - (_REPLICATES + 1) * count
        if spare < 0:
            break
        room = min(spare // (4 * weighing_cost(land)), _NEW_IN_A_ROUND)
        mixture = _improved(mixture, land, *sampled(mixture, normal), room)

    runs = [sampled(mixture, normal)[:2] for normal in islice(nets, _REPLICATES)]
    log_weights = np.array([logs for _, logs in runs])
    shares = special.softmax(log_weights)
    # The largest weight stands for what lies past the last patch, which no replicate may have hit.
    error = math.hypot(shares.sum(axis=1).std(ddof=1) * math.sqrt(_REPLICATES), 2 * shares.max())
    masses = np.bincount(owners(np.vstack([x for x, _ in runs])), shares.ravel())
    return Evidence(
        float(special.logsumexp(log_weights, b=1 / log_weights.size)),
        error,
        reliable=bool(shares.max() < _LARGEST_SHARE),
        error_df=_REPLICATES - 1,
        modes=tuple(masses.tolist()),
    )


def _with_backdrop(backdrop: Mode, patches: list[Mode], masses: Array) -> _Mixture:
    """Light patches get more than their share of points, since they lie at the frontier."""
    shares = masses / masses.sum() + np.sqrt(masses) / np.sqrt(masses).sum()
    return _Mixture([backdrop, *patches], np.r_[_BACKDROP, (1 - _BACKDROP) * shares / 2])


def _improved(
    mixture: _Mixture, land: Landscape, x: Array, log_weights: Array, parts: Array, room: int
) -> _Mixture:
    """After one step of EM, and with up to ``room`` new patches at the largest weights."""
    backdrop, *old = mixture.patches
    weights, patches, masses = special.softmax(log_weights), [], []
    for patch, part in zip(old, parts[1:], strict=True):
        own = (part > 0.01) & (weights > 0)
        if (mass := weights[own] @ part[own]) > 1e-9:
            patches.append(refitted(patch, x[own], log_weights[own] + np.log(part[own])))
            masses.append(mass)
    gaps = np.argsort(-weights)[: np.count_nonzero(weights * len(x) > _GAP)]
    for _ in range(room):
        if not gaps.size:
            break
        i, nearest = gaps[0], old[parts[1:, gaps[0]].argmax()]
        local = Landscape(land.integrand, nearest.root)
        patches.append(weighed(local, x[i], float(land.heights(x[i]))))
        covered = patches[-1].distances(x[gaps]) < x.shape[1] + 2
        masses.append(weights[gaps[covered]].sum())
        gaps = gaps[~covered]
    return _with_backdrop(backdrop, patches, np.array(masses)) if patches else mixture
