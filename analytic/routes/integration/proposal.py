"""Proposals for importance sampling, each as a map from the unit cube, which Sobol points fill."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy import linalg, special
from scipy.interpolate import PchipInterpolator
from scipy.stats import qmc

from analytic.arrays import LOG_2PI, FloatArray
from analytic.factor import upper_root
from analytic.routes.integration.peak import Peak

REPLICATES = 16
_BITS = 30
_SCORES = np.array([-3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0])


def sobol(dimension: int, start: int, stop: int, seed: Sequence[int]) -> FloatArray:
    """Points `start` to `stop` of a scrambled Sobol sequence, each under every digital shift.

    Row i belongs to replicate ``i % REPLICATES``. The replicates are independent and unbiased.
    """
    rng = np.random.default_rng(seed)
    shifts = rng.integers(2**_BITS, size=(REPLICATES, dimension))
    points = qmc.Sobol(dimension, bits=_BITS, rng=rng).random(stop)[start:]
    digits = (points * 2**_BITS).astype(np.int64)
    return ((digits[:, None] ^ shifts).reshape(-1, dimension) + 0.5) / 2**_BITS


class Proposal(Protocol):
    """A distribution near a posterior, with heavier tails."""

    @property
    def uniforms(self) -> int:
        """How many it takes to make one point."""

    def transport(self, uniform: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The points, and the log density of each."""


@dataclass(frozen=True, eq=False)
class SmoothMap:
    """The `Proposal` for a smooth posterior. Quasi-Monte Carlo gains most through a smooth map.

    It starts from independent variables that are nearly Student t, with `df` degrees of freedom.
    Each is bent to match a column of the posterior's `quantiles`, and is then shifted and scaled
    according to those before it, by `dependences`. The result y gives ``centre + root @ y``.
    """

    centre: FloatArray
    root: FloatArray
    df: float
    quantiles: FloatArray | None = None
    dependences: Sequence["_Dependence"] = ()

    @classmethod
    def at_peak(cls, peak: Peak, df: float) -> Self:
        return cls(peak.centre, upper_root(peak.root.T).T, df)

    @classmethod
    def fitted(
        cls, points: FloatArray, weights: FloatArray, df: float, parents: int, scores: int = 0
    ) -> Self:
        """To weighted points. Beyond a straight line, only the first `parents` move the others.

        Among the last `scores` columns, a correlation that may be noise is left out.
        """
        centre = weights @ points
        root = upper_root((points - centre) * np.sqrt(weights)[:, None]).T
        among = root[len(root) - scores :, len(root) - scores :]
        sizes = np.linalg.norm(among, axis=1)
        among *= np.abs(among) > 3 * np.sqrt(weights @ weights) * sizes[:, None]
        among[np.diag_indices(scores)] = np.sqrt(sizes**2 - (np.tril(among, -1) ** 2).sum(1))
        y = linalg.solve_triangular(root, (points - centre).T, lower=True).T
        rests, dependences = y.copy(), []
        for k in range(1, len(centre) if parents else 0):
            dependences.append(_Dependence.fitted(y[:, : min(k, parents)], y[:, k], weights))
            shift, log_scale = dependences[-1].at(y)
            rests[:, k] = (y[:, k] - shift) * np.exp(-log_scale)
        return cls(centre, root, df, _quantiles(rests, weights), dependences)

    @property
    def uniforms(self) -> int:
        return len(self.centre)

    def transport(self, uniform: FloatArray) -> tuple[FloatArray, FloatArray]:
        z = special.ndtri(uniform)
        ratio = special.exprel(z**2 / self.df)
        y = z * np.sqrt(ratio)
        log_density = (np.log(ratio) - z**2 - LOG_2PI) / 2 - z**2 / self.df
        if self.quantiles is not None:
            y, slope = _bent(y, self.quantiles)
            log_density -= np.log(slope)
        for k, dependence in enumerate(self.dependences, start=1):
            shift, log_scale = dependence.at(y)
            y[:, k] = shift + np.exp(log_scale) * y[:, k]
            log_density[:, k] -= log_scale
        log_volume = np.log(np.diag(self.root)).sum()
        return self.centre + y @ self.root.T, log_density.sum(1) - log_volume


class _Dependence(NamedTuple):
    """A mean and a log sd that are quadratic in the parents, and level off in their tails."""

    parents: int
    shift: FloatArray
    log_scale: FloatArray

    @staticmethod
    def _features(parents: FloatArray) -> FloatArray:
        bounded = np.column_stack([np.ones(len(parents)), 3.5 * np.tanh(parents / 3.5)])
        i, j = np.triu_indices(bounded.shape[1])
        return bounded[:, i] * bounded[:, j]

    @classmethod
    def fitted(cls, parents: FloatArray, y: FloatArray, weights: FloatArray) -> "_Dependence":
        features = cls._features(parents)
        weighted, ridge = features.T * weights, 30 * (weights @ weights) * np.eye(features.shape[1])
        gram, log_scale = weighted @ features + ridge, np.zeros(features.shape[1])
        shift = np.linalg.solve(gram, weighted @ y)
        sizes = np.abs(y - features @ shift) * np.sqrt(np.pi / 2)
        for _ in range(4):  # Fisher scoring on absolute residuals, which heavy tails do not upset
            excess = sizes * np.exp(-(features @ log_scale).clip(-2, 2)) - 1
            log_scale += np.linalg.solve(gram, weighted @ excess.clip(max=4) - ridge @ log_scale)
        return cls(parents.shape[1], shift, log_scale)

    def at(self, y: FloatArray) -> tuple[FloatArray, FloatArray]:
        features = self._features(y[:, : self.parents])
        return features @ self.shift, 1.5 * np.tanh(features @ self.log_scale / 1.5)


def _quantiles(values: FloatArray, weights: FloatArray) -> FloatArray:
    found = np.quantile(
        values, special.ndtr(_SCORES), axis=0, weights=weights, method="inverted_cdf"
    )
    gaps = np.diff(found, axis=0)
    gaps[[0, -1]] = np.maximum(gaps[[0, -1]], 0.7 * gaps[[1, -2]])  # few points reach a tail
    rising = np.cumsum(np.vstack([0 * found[0], np.maximum(gaps, 0.1)]), axis=0)
    return rising - rising[3] + found[3]


def _bent(x: FloatArray, quantiles: FloatArray) -> tuple[FloatArray, FloatArray]:
    """A monotone cubic in each column, continued as a line; and its slope."""
    ends = 2 * quantiles[[0, -1]] - quantiles[[1, -2]]
    knots = np.r_[_SCORES[0] - 1, _SCORES, _SCORES[-1] + 1]
    cubics = PchipInterpolator(knots, np.vstack([ends[0], quantiles, ends[1]])).c
    inside = x.clip(knots[0], knots[-1] - 1e-9)
    piece = (inside - knots[0]).astype(int)
    (a, b, c, d), t = cubics[:, piece, np.arange(x.shape[1])], inside - knots[piece]
    slope = (3 * a * t + 2 * b) * t + c
    return ((a * t + b) * t + c) * t + d + slope * (x - inside), slope
