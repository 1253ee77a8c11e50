"""Location and scale that depend on one parent each: local scales, bent pairs and state spaces.

Links are chosen greedily by their gain in likelihood, as in Chow and Liu's (1968) dependence tree.
"""

from dataclasses import dataclass

import numpy as np

from validation.core.arrays import Array
from validation.evidence.flow.affine import fit_scales
from validation.evidence.flow.base import Training, standardise
from validation.evidence.flow.conditional import Conditional, fit_family


@dataclass(frozen=True)
class Forest:
    """A conditional layer for each parent and its children, the youngest families first."""

    families: list[tuple[list[int], Conditional]]

    def forward(self, x: Array) -> tuple[Array, Array]:
        z, total = np.array(x, order="F"), np.zeros(len(x))
        for columns, layer in self.families:
            z[:, columns], log_det = layer.forward(z[:, columns])
            total += log_det
        return z, total

    def inverse(self, z: Array) -> tuple[Array, Array]:
        x, total = np.array(z, order="F"), np.zeros(len(z))
        for columns, layer in reversed(self.families):
            x[:, columns], log_det = layer.inverse(x[:, columns])
            total += log_det
        return x, total

    def push(self, x: Array, z: Array, gradient: Array) -> Array:
        pushed = gradient.copy()
        for columns, layer in self.families:
            pushed[:, columns] = layer.push(x[:, columns], z[:, columns], pushed[:, columns])
        return pushed


def unbend(training: Training) -> Training:
    """Remove what each coordinate's parent, if it has one, does to it."""
    x = training.all_points
    parents = _choose_parents(standardise(x), training.effective)
    if not parents:
        return training
    scaled = training.through(fit_scales(x))
    x = scaled.sample
    gradient = None if scaled.gradient is None else scaled.gradient.copy()
    families = []
    for parent in sorted(set(parents.values()), key=lambda p: -len(_lineage(p, parents))):
        columns = [parent, *(child for child in parents if parents[child] == parent)]
        family = x[:, columns]
        layer = fit_family(family, None if gradient is None else gradient[:, columns])
        if gradient is not None:  # with its children removed, a parent is a leaf in its turn
            z = layer.forward(family)[0]
            gradient[:, columns] = layer.push(family, z, gradient[:, columns])
        families.append((columns, layer))
    return scaled.through(Forest(families))


def _lineage(column: int, parents: dict[int, int]) -> list[int]:
    line = [column]
    while line[-1] in parents:
        line.append(parents[line[-1]])
    return line


def _choose_parents(u: Array, effective: float) -> dict[int, int]:
    """Each child's parent. The best links go first, unless they close a loop or are weak."""
    noise = 10 / effective
    related = _screen(u, noise)
    links = []
    for parent in np.flatnonzero(related.any(axis=1)).tolist():
        others = np.flatnonzero(related[parent]).tolist()
        gains = _gains(u[:, [parent, *others]])
        links += [(gains[i], parent, others[i]) for i in np.flatnonzero(gains > noise)]
    links.sort(reverse=True)
    parents: dict[int, int] = {}
    for gain, parent, child in links:
        if gain < links[0][0] / 6:
            break
        if child not in parents and child not in _lineage(parent, parents):
            parents[child] = parent
    return parents


def _gains(family: Array) -> Array:
    """Each other column's gain in log likelihood per draw, from curves in the first over a line."""
    parent = family[:, :1]
    layer = fit_family(family, None)
    log_scale = layer.features(parent).mean(axis=0) @ layer.log_scale
    curved = -log_scale - np.mean(layer.forward(family)[0] ** 2, axis=0) / 2
    straight = -(np.log1p(-(np.mean(parent * family[:, 1:], axis=0) ** 2)) + 1) / 2
    return curved[1:] - straight


def _screen(u: Array, noise: float) -> Array:
    """Which pairs to fit: each coordinate with the two that bend or spread it most."""
    n, d = u.shape
    bend = standardise(np.sqrt(1 + u * u))
    odd = u / np.sqrt(1 + u * u)
    odd = standardise(odd - u * (u * odd).mean(axis=0))
    bend = standardise(bend - u * (u * bend).mean(axis=0))
    effects = (bend.T @ u / n) ** 2 + (odd.T @ u / n) ** 2 + (bend.T @ bend / n) ** 2
    effects = effects + effects.T
    np.fill_diagonal(effects, 0)
    chance = noise * max(1, np.log(d) * 2 / 3)  # the largest of d effects grows with d
    related = (effects >= np.sort(effects, axis=1)[:, [-min(2, d)]]) & (effects > chance)
    return related | related.T
