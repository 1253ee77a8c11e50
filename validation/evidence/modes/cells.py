"""Share space out among modes, so that the integrals over their cells add up to the whole."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import logsumexp, softmax

from validation.core.arrays import Array
from validation.evidence.modes.landscape import Landscape
from validation.evidence.modes.summits import Mode
from validation.evidence.premises import Claim, Premise
from validation.evidence.result import Evidence, pooled_error

_APART = 5.0  # sums of two modes' sds
_UNLIKE = math.log(5)  # of a ratio of two modes' sds


class Partition:
    """Each point goes to the mode that wins it from all others in turn.

    Two modes meet at a plane, so that each keeps its own tails, however heavy. But a narrow mode
    on the slope of a wide one takes only the hole in which its normal approximation is the higher.
    """

    def __init__(self, modes: list[Mode], land: Landscape, visited: int) -> None:
        """The planes of the first, ``visited``, modes go through the valleys where chains stop."""
        count, d = len(modes), len(modes[0].centre)
        self._modes, self._nested = modes, np.zeros((count, count), dtype=bool)
        self._normals, self._levels = np.zeros((count, count, d)), np.zeros((count, count))
        for (i, a), (j, b) in combinations(enumerate(modes), 2):
            gap, normal = b.centre - a.centre, _normal(a, b)
            sds = np.linalg.norm([a.root @ normal, b.root @ normal], axis=1) + 1e-300
            apart, unlike = gap @ normal / sds.sum(), np.abs(np.log(a.sds / b.sds)).max() > _UNLIKE
            self._nested[i, j] = apart < (_APART if unlike else 0.5)
            share = np.clip(sds[0] / sds.sum(), 0.2, 0.8)
            if i < visited <= j:
                # Coordinates that the plane ignores may change early, late or along the way.
                step = np.where(normal, gap, 0)
                starts = np.array([a.centre, a.centre, b.centre - step])
                ends = np.array([b.centre, a.centre + step, b.centre])
                share = land.valley(starts, ends) or share
            self._normals[i, j], self._levels[i, j] = normal, (a.centre + share * gap) @ normal

    def owners(self, x: Array) -> np.ndarray:
        holder, each = np.zeros(len(x), dtype=int), np.arange(len(x))
        logs = np.zeros((len(self._modes), len(x)))
        for k in np.flatnonzero(self._nested.any(axis=0) | self._nested.any(axis=1)).tolist():
            logs[k] = self._modes[k].height - self._modes[k].distances(x) / 2
        for k in range(1, len(self._modes)):
            past = np.einsum("nd,nd->n", x, self._normals[holder, k]) > self._levels[holder, k]
            wins = np.where(self._nested[holder, k], logs[k] > logs[holder, each], past)
            holder[wins] = k
        return holder


def _normal(a: Mode, b: Mode) -> Array:
    """Fisher's discriminant, unless one coordinate will do: correlations seldom hold far out."""
    gap, scale = b.centre - a.centre, np.hypot(a.sds, b.sds)
    if (apart := np.abs(gap) / (a.sds + b.sds)).max() > _APART:
        return np.where(np.arange(len(gap)) == apart.argmax(), gap, 0)
    roots = np.vstack([a.root, b.root]) / scale
    return np.linalg.solve(roots.T @ roots + 1e-14 * np.eye(len(gap)), gap / scale) / scale


def summed(estimates: list[Evidence]) -> Evidence:
    """With the doubts of every cell."""
    if len(estimates) == 1:
        return estimates[0]
    estimates = sorted(estimates, key=lambda each: -each.log_evidence)
    logs = [each.log_evidence for each in estimates]
    masses = list(zip(softmax(logs).tolist(), estimates, strict=True))
    mcse, error_df = pooled_error([((m * each.mcse) ** 2, each.error_df) for m, each in masses])
    doubts: dict[Claim, dict[str, None]] = {}
    for premise in (premise for each in estimates for premise in each.premises):
        doubts.setdefault(premise.claim, {}).update(dict.fromkeys(premise.doubts))
    said = {doubt for each in doubts.values() for doubt in each}
    notes = dict.fromkeys(w for each in estimates for w in each.warnings if w not in said)
    total = replace(
        estimates[0],
        log_evidence=float(logsumexp(logs)),
        mcse=mcse,
        error_df=error_df,
        reliable=True,
        warnings=tuple(notes),
        overlap=min(each.overlap for each in estimates),
        modes=tuple(mass for mass, _ in masses),
        premises=(),
        unvisited=sum(mass * each.unvisited for mass, each in masses),
        covered=all(each.covered for each in estimates),
    )
    return total.resting_on(*(Premise.tested(c, "", list(each)) for c, each in doubts.items()))
