"""Predictions of a model that is Gaussian given its scales, as a short mixture of normals.

Draws with like scales are nearly one Gaussian, so each stratum of them is replaced by the normal
with its mean and variance. The prediction keeps the draws' own mean and variance exactly, and its
quantiles cost a few dozen terms a row where the draws would cost thousands. If the sample
names no scales, each draw is a stratum.
"""

import numpy as np
from scipy import sparse, stats

from analytic.arrays import FloatArray
from analytic.covariates import Covariates
from analytic.groups.effects import GroupEffects
from analytic.marginal import Mixture
from analytic.predictive import Forecast
from analytic.structure import Data, Ensemble

_STRATA = 48
_BLOCK_VALUES = 2**18  # rows × draws, which stay in the processor's cache


def _stratify(points: FloatArray, count: int) -> list[np.ndarray]:
    """Split the widest stratum at its mean, until there are `count`. Tails get small strata."""

    def widths(members: np.ndarray) -> FloatArray:
        return points[members].std(0) * len(members) ** 0.25

    strata = [np.arange(len(points))]
    sizes = [widths(strata[0])]
    while len(strata) < count and np.max(sizes) > 1e-9:
        k, axis = np.unravel_index(np.argmax(sizes), np.shape(sizes))
        members, values = strata[k], points[strata[k], axis]
        strata[k : k + 1] = halves = [
            members[values < values.mean()],
            members[values >= values.mean()],
        ]
        sizes[k : k + 1] = map(widths, halves)
    return strata


def _log_scales(
    data: Data, effects: GroupEffects, sample: Ensemble, noise: FloatArray
) -> FloatArray:
    """What draws are sorted by: the logs of a typical row's variance, in a fitted group and in a
    new one; and, as they matter less, a fraction of the logs of the scales themselves.
    """
    noise = noise / data.row_precision.mean()
    added = [
        np.einsum("dij,ik,dkj->d", root, group.Z.T @ group.Z / len(group.Z), root)
        for group, root in zip(data.rows.groups, effects.roots(sample.draws), strict=True)
    ]
    variances = [np.log(noise + each) for each in (0, *added)]
    return np.column_stack(variances + [np.log(sample.draws[k]) / 20 for k in sample.scales or ()])


class StratifiedForecaster:
    """`noise` is the noise variance in each draw."""

    def __init__(
        self, data: Data, effects: GroupEffects, sample: Ensemble, noise: FloatArray
    ) -> None:
        strata = [*np.arange(len(noise))[:, None]]
        if sample.scales is not None:
            strata = _stratify(_log_scales(data, effects, sample, noise), _STRATA)
        self._effects, self._size = effects, sample.size
        self._order, self._counts = np.concatenate(strata), np.array([*map(len, strata)])
        self._starts = np.cumsum(self._counts) - self._counts
        w, (u, covariances) = sample.draws["w"], effects.flattened(sample.draws)
        self._noise, self._covariances = self._average(noise), self._average(covariances)
        self._means = [np.ascontiguousarray(self._average(each).T) for each in (w, u)]
        self._deviations = [
            np.ascontiguousarray(each[self._order].T - np.repeat(mean, self._counts, axis=1))
            for each, mean in zip((w, u), self._means, strict=True)
        ]

    def _average(self, values: FloatArray) -> FloatArray:
        """Within each stratum, along the first axis."""
        return (np.add.reduceat(values[self._order], self._starts).T / self._counts).T

    def _moments(self, X: FloatArray, Z: sparse.csr_array) -> tuple[FloatArray, FloatArray]:
        """The mean and the variance of Xw + Zu, each (rows, strata)."""
        (w, u), height = self._deviations, max(_BLOCK_VALUES // len(self._order), 1)
        squares = np.empty((len(X), len(self._counts)))
        for start in range(0, len(X), height):
            rows = slice(start, start + height)
            gaps = X[rows] @ w
            if Z.nnz:
                gaps += Z[rows] @ u
            squares[rows] = np.add.reduceat(np.square(gaps, out=gaps), self._starts, axis=1)
        return X @ self._means[0] + Z @ self._means[1], squares / self._counts

    def __call__(self, rows: Covariates, row_precision: FloatArray) -> Forecast:
        (known, new), weights = self._effects.known_and_new(rows), self._counts / len(self._order)
        means, variances = self._moments(rows.X, known)
        means += rows.shift[:, None]
        variances += new @ self._covariances.T
        mean, noises = means @ weights, self._noise / row_precision[:, None]
        parts = noises @ weights, (variances + (means - mean[:, None]) ** 2) @ weights
        normals = stats.norm(), means, np.sqrt(variances + noises), weights
        return Forecast(*parts, Mixture(mean, np.add(*parts), *normals, effective_size=self._size))
