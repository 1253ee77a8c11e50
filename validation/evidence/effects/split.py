"""Find coordinates that are Gaussian, or independent, given the rest."""

import numpy as np

from validation.core.arrays import Array, strided
from validation.evidence.integrand import Integrand

_STEPS = (0.7, 2.0)  # in conditional sds, each from another draw
_ROUNDING = 1e-7
FEW = 8  # outer coordinates


def cost(dimension: int) -> int:
    return len(_STEPS) * (2 * dimension + 1)


def conditional_sds(gradient: Array) -> Array:
    """Each coordinate's sd given all others, as if it were normal, from the gradient at draws."""
    return 0.6745 / np.maximum(np.median(np.abs(gradient), axis=0), 1e-100)


def inner_sets(integrand: Integrand, draws: Array, sds: Array) -> tuple[np.ndarray, np.ndarray]:
    """Two masks: coordinates that are jointly Gaussian given the rest, and independent ones.

    The first have a gradient that is linear in them; in the second, none changes another's
    gradient. These are guesses from steps along the axes, so whoever relies on one must test it.
    """
    bends, links = np.zeros((2, len(sds), len(sds)), dtype=bool)
    for draw, step in zip(draws, _STEPS, strict=False):
        here = integrand.gradient(draw[None])
        with np.errstate(all="ignore"):
            up, down = (
                (integrand.gradient(draw + np.diag(sign * step * sds)) - here) * sds
                for sign in (1, -1)
            )
            bends |= ~(np.abs(up + down) < _ROUNDING)
            links |= ~(np.abs(up) + np.abs(down) < _ROUNDING)
    np.fill_diagonal(links, val=False)
    return _unlinked(bends), _unlinked(links)


def nearly_linear(
    integrand: Integrand, draws: Array, sds: Array, rng: np.random.Generator
) -> np.ndarray:
    """A mask of what is left once the few coordinates that bend the gradient most are held fixed.

    Over random steps, the second difference of a coordinate's gradient has a mean square that
    sums the squares of all its third derivatives. A scale has one with every effect that it moves.
    """
    at = draws[strided(len(draws), 64)]
    here, units = integrand.gradient(at), np.sqrt(sds * draws.std(axis=0))
    directions = rng.choice([-1.0, 1.0], at.shape) * sds

    def bends(kept: np.ndarray) -> Array:
        steps = 0.3 * directions * kept
        second = integrand.gradient(at + steps) + integrand.gradient(at - steps) - 2 * here
        return np.median(np.abs(second), axis=0) * units * kept / 0.3**2

    kept = np.ones(len(sds), dtype=bool)
    now = bends(kept)
    while now.max() > 0.8 and (~kept).sum() < FEW:
        fewer = kept & (now < now.max())
        after = bends(fewer)
        if not after @ after < (0.85 if now.max() > 1.5 else 0.75) * now @ now:
            break  # a mild bend of its own, which the rest do not share
        kept, now = fewer, after
    return kept


def _unlinked(graph: np.ndarray) -> np.ndarray:
    """A large independent set of the graph, found greedily. A vertex with a loop is never in it."""
    graph = graph | graph.T
    kept = ~graph.diagonal()
    degrees, removed = graph[kept].sum(axis=0), []
    while (degrees * kept).any():
        removed.append(int((degrees * kept).argmax()))
        kept[removed[-1]] = False
        degrees -= graph[removed[-1]]
    for vertex in reversed(removed):
        kept[vertex] = not graph[vertex, kept].any()
    return kept
