"""Part the draws where they lie in clusters, with a valley of the density between them.

Chains that cannot pass between modes say nothing of their masses. But each is a fair sample of
its own cell, and the cells' integrals add up.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from validation.core.arrays import Array, strided
from validation.evidence.integrand import Integrand

FEWEST_DRAWS = 100  # in a cell
_VALLEY, _FEW = 3.0, 8  # nats, in up to so many dimensions
_TRIED, _WITNESSES = 3, 8  # gaps, and the draws that are carried across each


@dataclass(frozen=True)
class Cluster:
    """Draws (chain, draw, d), and the half-spaces x · normal > level that their cell lies in."""

    draws: Array
    planes: tuple[tuple[Array, float], ...] = ()

    def contains(self, x: Array) -> np.ndarray:
        return np.all([np.ones(len(x), dtype=bool), *(x @ n > at for n, at in self.planes)], axis=0)


def clusters(integrand: Integrand, draws: Array, most: int) -> list[Cluster]:
    """By cutting along empty valleys while there are any."""
    found, queue = [], [Cluster(draws)]
    for cluster in queue:
        halves = _halved(integrand, cluster) if (len(queue) + 1) // 2 < most else []
        queue += halves
        found += [] if halves else [cluster]
    return found


def selected(draws: Array, kept: np.ndarray) -> Array:
    """Those ``kept`` of the draws, chain after chain, as four stretches that still test mixing."""
    if kept.all():
        return draws
    own = draws.reshape(-1, draws.shape[2])[kept]
    return own[: len(own) // 4 * 4].reshape(4, -1, draws.shape[2])


def _halved(integrand: Integrand, cluster: Cluster) -> list[Cluster]:
    draws = cluster.draws
    x = draws.reshape(-1, draws.shape[2])
    if len(x) < 2 * FEWEST_DRAWS:
        return []
    directions = _directions(draws)
    along = np.sort(x @ directions, axis=0)
    # Gaps that leave enough draws on either side, against the spread of the nearest draws.
    inner = along[FEWEST_DRAWS - 1 : len(x) - FEWEST_DRAWS + 1]
    each, last = np.arange(along.shape[1]), np.diff(inner, axis=0).argmax(axis=0) + FEWEST_DRAWS - 1
    low, high = along[last, each], along[last + 1, each]
    below = low - along[last + 1 - FEWEST_DRAWS, each]
    above = along[last + FEWEST_DRAWS, each] - high
    clearance = (high - low) / np.maximum(np.minimum(below, above), 1e-300)
    levels = low + (high - low) * np.clip(below / (below + above + 1e-300), 0.2, 0.8)
    for best in np.argsort(-clearance)[:_TRIED]:
        normal, level = directions[:, best], float(levels[best])
        upper = x @ normal > level
        if clearance[best] > 0.5 and _valley(integrand, x[~upper], x[upper], normal, level):
            return [
                Cluster(selected(draws, kept), (*cluster.planes, (sign * normal, sign * level)))
                for sign, kept in ((-1, ~upper), (1, upper))
            ]
    return []


def _valley(integrand: Integrand, below: Array, above: Array, normal: Array, level: float) -> bool:
    """Whether the density dips between the sides, or only the chains are apart."""
    a, b = (side[strided(len(side), _WITNESSES)] for side in (below, above))
    t = ((level - a @ normal) / ((b - a) @ normal))[:, None]
    ends = np.minimum(integrand.log_density(a), integrand.log_density(b))
    # A point between two draws is nearer the centre in all other directions, and so higher than
    # either. The offset between two other draws makes up for that.
    offset = np.roll(a, 1, axis=0) - np.roll(a, 2, axis=0)
    offset -= (offset @ normal / ((b - a) @ normal))[:, None] * (b - a)
    spread = np.sqrt(t * (1 - t)) * offset * min(1, _size(b) / (_size(a) + 1e-300))
    between = integrand.log_density(a + t * (b - a) + spread)
    # In many dimensions, typical points differ by more than a valley's depth.
    depth = _VALLEY + 1.5 * max(len(normal) - _FEW, 0) ** 0.5
    return bool(np.mean(~(between > ends - depth)) > 0.7)


def _size(x: Array) -> float:
    return float(np.exp(np.log(x.std(axis=0) + 1e-300).mean()))


def _directions(draws: Array) -> Array:
    """As columns: the axes, and Fisher's discriminant of each pair among some of the chains."""
    chains, d = draws[strided(len(draws), 8)], draws.shape[2]
    found = [np.eye(d)]
    if len(chains) > 1 and d > 1:
        scale = draws.std(axis=(0, 1)) + 1e-300
        means = chains.mean(axis=1) / scale
        within = (chains / scale - means[:, None]).reshape(-1, d)
        gaps = np.array([a - b for a, b in combinations(means, 2)]).T
        scatter = within.T @ within / len(within) + 1e-9 * np.eye(d)
        found.append(np.linalg.solve(scatter, gaps) / scale[:, None])
    return np.hstack(found)
