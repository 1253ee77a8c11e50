"""The proposal for weights whose prior has a cusp or a pole at zero.

It mixes Gaussian and Student t fits to the posterior with parts that imitate the prior's peak.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, optimize, special

from analytic.arrays import LOG_2PI, FloatArray
from analytic.factor import upper_root
from analytic.mixture import log_rising
from analytic.routes.collapsed import Collapsed

_HEAVY_DF, MODE_DF = 3, 5
_SCALES = 2.5 ** np.arange(-8.0, 6.0)  # in units of the prior's width


@dataclass(frozen=True, eq=False)
class Elliptical:
    """Gaussian, or Student t if `df` is a whole number, with scale matrix (rootᵀ·root)⁻¹."""

    mean: FloatArray
    root: FloatArray
    df: float = np.inf

    def points(self, normal: FloatArray, spare: FloatArray) -> FloatArray:
        """From standard normals, and uniforms of which `df` make a χ²."""
        if np.isfinite(self.df):
            normal = (
                normal / np.sqrt((special.ndtri(spare[:, : int(self.df)]) ** 2).mean(1))[:, None]
            )
        return self.mean + linalg.solve_triangular(self.root, normal.T).T

    def log_density(self, w: FloatArray) -> FloatArray:
        size, z = len(self.mean), (w - self.mean) @ self.root.T
        distance, log_volume = np.einsum("ij,ij->i", z, z), np.log(np.abs(np.diag(self.root))).sum()
        if np.isinf(self.df):
            return log_volume - (size * LOG_2PI + distance) / 2
        constant = log_rising(self.df / 2, size / 2) - size / 2 * np.log(np.pi * self.df)
        return log_volume + constant - (self.df + size) / 2 * np.log1p(distance / self.df)


@dataclass(frozen=True, eq=False)
class Sequential:
    """A conjugate posterior, drawn from its last weight to its first.

    As each slope's turn comes, its Gaussian prior is exchanged for a mixture of Gaussians that
    imitates the true prior. The draw is then a spike and a slab, as the true conditional is.
    """

    triangle: FloatArray  # of the conjugate posterior, (D, D + 1)
    precision: FloatArray  # of each weight's Gaussian prior; zero where it is not exchanged
    variances: FloatArray
    shares: FloatArray

    def _conditional(self, j: int, w: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The components' shared natural mean, their precisions, and their probabilities."""
        row = self.triangle[j]
        pull = row[j] * (row[-1] - w[:, j + 1 :] @ row[j + 1 : -1])
        if not self.precision[j]:
            return pull, row[j : j + 1] ** 2, np.ones((1, len(w)))
        precisions = max(row[j] ** 2 - self.precision[j], 0) + 1 / self.variances
        # Relative to the widest, so that no exponent is positive.
        odds = np.exp(np.outer(1 / precisions - 1 / precisions[-1], pull**2 / 2))
        odds *= (self.shares / np.sqrt(self.variances * precisions))[:, None]
        return pull, precisions, odds / odds.sum(0)

    def points(self, normal: FloatArray, spare: FloatArray) -> FloatArray:
        """From standard normals, and a uniform for each weight, which picks its component."""
        w = np.zeros(normal.shape, order="F")
        for j in reversed(range(w.shape[1])):
            pull, precisions, odds = self._conditional(j, w)
            chosen = precisions[(odds[:-1].cumsum(0) < spare[:, j]).sum(0)]
            w[:, j] = pull / chosen + normal[:, j] / np.sqrt(chosen)
        return w

    def log_density(self, w: FloatArray) -> FloatArray:
        total = np.zeros(len(w))
        for j in range(w.shape[1]):
            pull, precisions, odds = self._conditional(j, w)
            distance = (precisions[:, None] * w[:, j] - pull) ** 2 / precisions[:, None]
            with np.errstate(divide="ignore"):  # zero here is harmless: the t is positive
                total += np.log(np.sqrt(precisions) @ (odds * np.exp(-distance / 2))) - LOG_2PI / 2
        return total


@dataclass(frozen=True, eq=False)
class Blend:
    """A `Proposal` that mixes `parts`, for `size` weights.

    A Student t among them bounds the importance weights, which a Gaussian alone would not.
    """

    size: int
    parts: Sequence[Elliptical | Sequential]
    shares: FloatArray

    @property
    def uniforms(self) -> int:
        """One picks the part, one for each weight makes a normal, and the rest are spare."""
        return 1 + self.size + max(self.size, MODE_DF)

    def transport(self, uniform: FloatArray) -> tuple[FloatArray, FloatArray]:
        pick, main, spare = np.hsplit(uniform, [1, 1 + self.size])
        chosen, w = np.searchsorted(self.shares.cumsum()[:-1], pick[:, 0]), np.empty(main.shape)
        for k in np.unique(chosen):
            own = chosen == k
            w[own] = self.parts[k].points(special.ndtri(main[own]), spare[own])
        return w, self.log_density(w)

    def log_density(self, w: FloatArray) -> FloatArray:
        return np.logaddexp.reduce(self.log_parts(w))

    def log_parts(self, w: FloatArray) -> FloatArray:
        return np.array([part.log_density(w) for part in self.parts]) + np.log(self.shares)[:, None]


class Blender:
    """The first proposal comes from the prior's width, each later one from a weighted sample.

    Each of the `modes` is a part of them all.
    """

    def __init__(self, problem: Collapsed, modes: Sequence[Elliptical] = ()) -> None:
        self._problem, self._modes = problem, modes
        self._least = np.array([0.02, 0.1, 0.02, 0.1, *(0.2 / len(modes) for _ in modes)])

    def first(self) -> Blend:
        problem = self._problem
        precision = np.full(problem.slopes, (3 * problem.width) ** -2)
        noise = problem.noise_mode()
        for _ in range(20):  # a few EM steps carry the prior out to any large slope
            conjugate = self._elliptical(self._conjugate(precision, noise))
            spread = (linalg.inv(conjugate.root) ** 2).sum(1)
            precision = 1 / (conjugate.mean**2 + spread + problem.width**2)[problem.first_slope :]
            noise = problem.noise_mode(conjugate.mean)
        even = np.full(len(self._least), 1 / len(self._least))
        return self._around(conjugate, precision, noise, even)

    def refit(self, last: Blend, w: FloatArray, weights: FloatArray) -> Blend:
        problem, mean = self._problem, weights @ w
        upper = upper_root((w - mean) * np.sqrt(weights)[:, None])
        fitted = Elliptical(mean, upper_root(linalg.inv(upper).T))
        precision = 1 / (weights @ w**2)[problem.first_slope :]
        noise = problem.noise.mode(float(weights @ problem.factor.rss(w)), problem.factor.rows - 2)
        shares = np.maximum(special.softmax(last.log_parts(w), axis=0) @ weights, self._least)
        return self._around(fitted, precision, noise, shares / shares.sum())

    def _around(
        self, fitted: Elliptical, precision: FloatArray, noise: float, shares: FloatArray
    ) -> Blend:
        heavy = Elliptical(fitted.mean, fitted.root / 1.3, _HEAVY_DF)
        # The second looks ahead with a far wider prior, to reach the ends of a collinear ridge.
        sequential = [
            Sequential(
                self._conjugate(p, v),
                np.r_[np.zeros(self._problem.first_slope), p],
                *self._imitation,
            )
            for p, v in ((precision, noise), (precision / 25, 1.2 * noise))
        ]
        return Blend(len(fitted.mean), (fitted, heavy, *sequential, *self._modes), shares)

    def _conjugate(self, precision: FloatArray, noise_variance: float) -> FloatArray:
        data = self._problem.factor.triangle / np.sqrt(noise_variance)
        return upper_root(data, self._problem.prior_rows(precision))[: self._problem.factor.columns]

    @staticmethod
    def _elliptical(triangle: FloatArray) -> Elliptical:
        root = triangle[:, :-1]
        return Elliptical(linalg.solve_triangular(root, triangle[:, -1]), root)

    @cached_property
    def _imitation(self) -> tuple[FloatArray, FloatArray]:
        """The variances and shares of centred Gaussians whose mixture is close to the prior."""
        w = self._problem.width * np.geomspace(_SCALES[0], 2 * _SCALES[-1], 200)
        sds = self._problem.width * _SCALES
        prior = np.exp(self._problem.prior.each.log_prior(np.array([w, -w]))).mean(0)
        parts = np.exp(-((w[:, None] / sds) ** 2 + LOG_2PI) / 2) / sds
        # Least χ² distance, which is what sets the variance of the importance weights.
        emphasis = np.sqrt(w / (prior + 1e-9 / w))
        shares = optimize.nnls(parts * emphasis[:, None], prior * emphasis, maxiter=10_000)[0]
        return sds[shares > 0] ** 2, shares[shares > 0]
