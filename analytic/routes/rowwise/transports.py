"""Slopes as a function of nearly standard normal scores, under a prior that is not Gaussian.

The likelihood is taken for a quadratic, times which the prior can be drawn from all but exactly.
The change of variables is exact however poor that quadratic is.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg, special

from analytic.arrays import LOG_2PI, FloatArray, Parameters
from analytic.parts.slopes import FixedDensity, ScaleMixture, ShapedSlopes, Spiked
from analytic.routes.integration.peak import Peak, climb
from analytic.routes.integration.rule import ReferenceIntegrand
from analytic.routes.integration.summits import with_outliers
from analytic.routes.scales import searched

_SWEEPS = 4
_DEFENCE = 1e-4  # the least odds of a cell against the best, which bounds the weights
_SCORE_STEP, _DENSITY_STEP, _DEPTH = 0.3, 0.8, 16.0  # what one cell may span, and how far down
_MOST_SPLITS = 16


class Quadratic(NamedTuple):
    """A log likelihood: ``pull @ w - w @ precision @ w / 2``."""

    pull: FloatArray
    precision: FloatArray


class Transport(Protocol):
    """`peaks` are those of the prior's own scales, which may be none.

    Independent Gaussians of this `mean` and `sd` stand in for the prior near the posterior.
    """

    peaks: list[Peak]
    mean: FloatArray
    sd: FloatArray
    nanoseconds: float

    def slopes(
        self, own: FloatArray, scores: FloatArray, noise_sd: FloatArray
    ) -> tuple[dict[str, FloatArray], FloatArray, FloatArray]:
        """The named scales, the slopes, and the log prior density of `own` and the scores."""


class GivenScales:
    """For slopes that are Gaussian given the scales, or are drawn as if they were."""

    def __init__(
        self, prior: ScaleMixture, fit: Quadratic, size: FloatArray, noise_sd: float
    ) -> None:
        self._prior, self._fit, self._noise_sd = prior, fit, noise_sd
        self.nanoseconds = 1500.0 + 40 * prior.count**2 + 2 * prior.nanoseconds
        start = prior.start(float(np.median(size)), noise_sd)
        self.peaks = [Peak(start, np.eye(0), 0.0)]
        if start.size:
            first = climb(self._log_marginal, start, np.eye(len(start)))
            self.peaks, rng = [first], np.random.default_rng(0)
            if (landmarks := prior.landmarks(100, rng)) is not None:
                plain = ReferenceIntegrand(self._log_marginal, [first], self.nanoseconds)
                self.peaks = [*searched(plain, with_outliers(landmarks, rng)).peaks]
        root = self._roots(self.peaks[0].centre[None], np.array([noise_sd]))[2][0]
        self.mean, self.sd = np.zeros(prior.count), np.linalg.norm(np.linalg.inv(root), axis=1)

    def _roots(
        self, own: FloatArray, noise_sd: FloatArray
    ) -> tuple[dict[str, FloatArray], FloatArray, FloatArray]:
        scales, log_prior = self._prior.at(own)
        return scales, log_prior, self._prior.precision_root(own, scales, noise_sd)

    def _drawn(self, root: FloatArray, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The slopes, and the log of their volume per unit of the scores'."""
        total = self._fit.precision + root.mT @ root
        # Only the proposal is changed by this ridge, which lets a singular one be factored.
        total[:, *np.diag_indices(self._prior.count)] *= 1 + 1e-12
        lower = np.linalg.cholesky(total)
        along, w = np.zeros(scores.shape), np.zeros(scores.shape)
        for j in range(w.shape[1]):
            along[:, j] = (self._fit.pull[j] - np.vecdot(lower[:, j], along)) / lower[:, j, j]
        for j in reversed(range(w.shape[1])):
            w[:, j] = (along[:, j] + scores[:, j] - np.vecdot(lower[:, :, j], w)) / lower[:, j, j]
        return w, -np.log(np.diagonal(lower, axis1=1, axis2=2)).sum(1)

    def _log_marginal(self, own: FloatArray) -> FloatArray:
        _, log_prior, root = self._roots(own, np.full(len(own), self._noise_sd))
        w, log_volume = self._drawn(root, np.zeros((len(own), self._prior.count)))
        return log_prior + _log_determinant(root) + log_volume + w @ self._fit.pull / 2

    def slopes(
        self, own: FloatArray, scores: FloatArray, noise_sd: FloatArray
    ) -> tuple[dict[str, FloatArray], FloatArray, FloatArray]:
        scales, log_prior, root = self._roots(own, noise_sd)
        w, log_volume = self._drawn(root, scores)
        return scales, w, log_prior + log_volume + self._log_slopes(w, scales, root, noise_sd)

    def _log_slopes(
        self, w: FloatArray, scales: Parameters, root: FloatArray, noise_sd: FloatArray
    ) -> FloatArray:
        if isinstance(self._prior, ShapedSlopes):
            return self._prior.log_slopes(w, scales, noise_sd)
        distance = (np.vecdot(root, w[:, None]) ** 2).sum(1)
        return _log_determinant(root) - (distance + self._prior.count * LOG_2PI) / 2


def _log_determinant(triangles: FloatArray) -> FloatArray:
    return np.log(np.abs(np.diagonal(triangles, axis1=1, axis2=2))).sum(1)


class _Cells:
    """A slope's range, cut at `knots`. A cell of no width is a point mass."""

    def __init__(self, prior: FixedDensity, knots: FloatArray) -> None:
        knots = np.unique(np.append(knots, 0))
        self.knots = np.sort(np.append(knots, 0)) if isinstance(prior, Spiked) else knots
        self.widths = np.diff(self.knots)
        self.middles = self.knots[:-1] + self.widths / 2
        self.log_sizes = np.log(np.where(self.widths > 0, self.widths, 1))
        inside = self.knots[:-1] + np.outer([0.02, 0.3, 0.7, 0.98], self.widths)
        shares = np.array([[0.12], [0.38], [0.38], [0.12]])
        self.log_prior = special.logsumexp(prior.each.log_prior(inside), axis=0, b=shares)

    def odds(self, pull: FloatArray, precision: float) -> FloatArray:
        """Of each cell against the best, (pulls, cells), under the prior times a quadratic."""
        logs = np.multiply.outer(pull, self.middles)
        logs += self.log_prior + self.log_sizes - precision * self.middles**2 / 2
        logs -= logs.max(-1, keepdims=True)
        return np.exp(np.maximum(logs, -50, out=logs), out=logs)

    def chances(self, pull: float, precision: float) -> FloatArray:
        return (odds := self.odds(np.array(pull), precision)) / odds.sum()


class InTurn:
    """For independent slopes of any density: each is drawn by its quantile, given those before it.

    The slopes still to come have the stand-in prior, which is fitted as in expectation propagation.
    """

    def __init__(self, prior: FixedDensity, fit: Quadratic, size: FloatArray) -> None:
        self._prior, self._fit, self.peaks = prior, fit, [Peak(np.empty(0), np.eye(0), 0.0)]
        draws = prior.each.draw_slopes(20_000, np.random.default_rng(0))
        typical, largest = np.quantile(np.abs(draws[draws != 0]) if draws.any() else size, [0.5, 1])
        sizes = np.geomspace(1e-6 * typical, max(1e6 * typical, 1e4 * largest), 240)
        self._grid = np.r_[
            sizes, -sizes, np.quantile(draws, special.ndtr(np.linspace(-3.6, 3.6, 400)))
        ]
        self.mean, self.sd = np.zeros(prior.count), np.hypot(size, typical)
        for j in [*range(prior.count)] * _SWEEPS:
            self._refit(j, typical)
        centre, covariance = self._posterior()
        # Those that the prior's peak can still capture come first.
        self._order = np.argsort(-np.abs(centre) / np.sqrt(covariance.diagonal()))
        pull, precision = self._total()
        self._upper = linalg.cholesky(precision[np.ix_(self._order, self._order)])
        self._along = linalg.solve_triangular(self._upper, pull[self._order], trans="T")
        narrowing = self._upper.diagonal() * np.sqrt(covariance.diagonal()[self._order])
        self._cells = [*map(self._coarse, self._order, narrowing)]
        self.nanoseconds = sum(300 + 14.0 * len(cells.widths) for cells in self._cells)

    def _total(self) -> Quadratic:
        return Quadratic(
            self._fit.pull + self.mean / self.sd**2, self._fit.precision + np.diag(self.sd**-2)
        )

    def _posterior(self) -> tuple[FloatArray, FloatArray]:
        pull, precision = self._total()
        factor = linalg.cho_factor(precision)
        return linalg.cho_solve(factor, pull), linalg.cho_solve(factor, np.eye(len(pull)))

    def _alone(self, j: int) -> tuple[float, float, _Cells]:
        """The pull and the precision that the rest give slope j, and fine cells for it."""
        (centre, covariance), own = self._posterior(), self.sd[j] ** -2
        variance, steps = covariance[j, j], np.linspace(-12, 12, 241)
        pull, precision = centre[j] / variance - self.mean[j] * own, max(1 / variance - own, 0)
        knots = [self._grid, centre[j] + np.sqrt(variance) * steps]
        if precision <= 1e-9 * own:
            return 0.0, 0.0, _Cells(self._prior, np.concatenate(knots))
        knots += [
            pull / precision + steps / np.sqrt(precision),
            pull / precision * np.linspace(0, 1, 200),
        ]
        return pull, precision, _Cells(self._prior, np.concatenate(knots))

    def _refit(self, j: int, typical: float) -> None:
        """The sd is the slope's size, and the mean puts the slope where the true prior does."""
        pull, precision, cells = self._alone(j)
        chances = cells.chances(pull, precision)
        # A tail that the data leave to the prior may have no moments.
        ends = np.interp([0.002, 0.998], chances.cumsum() - chances / 2, cells.middles)
        first, second = (chances @ cells.middles.clip(*ends) ** k for k in (1, 2))
        variance = second + (1e-3 * min(typical, self.sd[j])) ** 2
        self.mean[j], self.sd[j] = first + variance * (first * precision - pull), np.sqrt(variance)

    def _coarse(self, j: int, narrowing: float) -> _Cells:
        """Cells over which neither the mass nor the density changes much, and some far ones.

        The more the other slopes narrow this one, the finer they are.
        """
        pull, precision, fine = self._alone(j)
        chances = fine.chances(pull / 1.5, precision / 1.5)
        scores = special.ndtri(np.r_[0, chances.cumsum()].clip(1e-6, 1 - 1e-6))
        heights = np.log(chances) - fine.log_sizes
        heights = heights.clip(heights[chances > 1e-4].min() - _DEPTH / 4)
        changes = (
            np.abs(np.diff(heights, prepend=heights[0])) * (fine.widths > 0) * (chances > 1e-6)
        )
        length = scores * min(narrowing, _MOST_SPLITS) / _SCORE_STEP
        length += np.r_[0, changes.clip(max=2).cumsum()] / _DENSITY_STEP
        inner = np.interp(np.arange(length[0] + 0.01, length[-1]), length, fine.knots)
        far = np.ptp(inner) * 8.0 ** np.arange(-1, 5)
        return _Cells(self._prior, np.r_[inner[0] - far, inner, inner[-1] + far])

    def slopes(
        self, own: FloatArray, scores: FloatArray, noise_sd: FloatArray
    ) -> tuple[dict[str, FloatArray], FloatArray, FloatArray]:
        w, each = np.zeros(scores.shape), np.arange(len(scores))
        total = -(scores**2 + LOG_2PI).sum(1) / 2
        for i, uniform in zip(reversed(range(w.shape[1])), special.ndtr(scores.T), strict=True):
            row, cells, j = self._upper[i], self._cells[i], self._order[i]
            pull = row[i] * (self._along[i] - w @ row) - self.mean[j] / self.sd[j] ** 2
            odds = cells.odds(pull, max(row[i] ** 2 - self.sd[j] ** -2, 0))
            odds += _DEFENCE
            below = odds.cumsum(1)
            k = (below < (uniform * below[:, -1])[:, None]).argmin(1)
            beyond = (below[each, k] - uniform * below[:, -1]) / odds[each, k]
            w[:, i] = cells.knots[k + 1] - beyond.clip(1e-12, 1 - 1e-12) * cells.widths[k]
            total += cells.log_sizes[k] + np.log(below[:, -1] / odds[each, k])
        w = w[:, np.argsort(self._order)]
        return {}, w, total + self._prior.each.log_prior(w).sum(1)
