"""Find coordinates that are Gaussian, or independent, given the rest."""

import numpy as np

from validation.core.arrays import Array, strided
from validation.evidence.integrand import Integrand

_STEPS = (0.7, 2.0)  # in conditional sds, each from another draw
_ROUNDING = 1e-7
FEW = 8  # outer coordinates
_PROBES, _NUDGE = 48, 0.02
_MOST_SCALES, _MILD = 12, 1.1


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
    integrand: Integrand, draws: Array, variables: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """A mask of what is left once the few coordinates that most change the curvature are fixed.

    The gradient's second difference along a step says how the curvature along that step changes
    in any direction. The steps are the draws' own offsets. A coordinate's direction is that in
    which the draws move with it, so an intercept that its effects make up for changes nothing.
    """
    at, centred = draws[strided(len(draws), _PROBES)], draws - draws.mean(axis=0)
    here, some = integrand.gradient(at), rng.choice(len(draws), len(at))
    covariance, lengths = centred.T @ centred / len(draws), list(map(len, variables))
    # One effect of many can move with its scale so closely that it seems to be one.
    credit = np.where(np.repeat(lengths, lengths) > max(_MOST_SCALES, max(lengths) / 2), 0.3, 1)

    def changes(fixed: list[int]) -> Array:
        """Over one sd of each coordinate, with those fixed."""
        slopes = np.linalg.solve(covariance[np.ix_(fixed, fixed)], covariance[fixed])
        steps = _NUDGE * (centred[some] - centred[np.ix_(some, fixed)] @ slopes)
        second = integrand.gradient(at + steps) + integrand.gradient(at - steps) - 2 * here
        rest = covariance - covariance[:, fixed] @ slopes
        each = np.nan_to_num(second) / _NUDGE**2 @ rest / np.sqrt(rest.diagonal())
        sizes = np.quantile(np.abs(each - np.median(each, axis=0)), 0.7, axis=0)
        sizes[fixed] = 0
        return credit * sizes

    fixed: list[int] = []
    while len(fixed) < _MOST_SCALES and ((sizes := changes(fixed)).max() > _MILD or not fixed):
        fixed.append(int(sizes.argmax()))
    # An early choice may only have stood in for later ones.
    for j in fixed[:-1]:
        if changes(others := [k for k in fixed if k != j]).max() < 1.3 * _MILD:
            fixed = others
    return ~np.isin(np.arange(len(covariance)), fixed)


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
