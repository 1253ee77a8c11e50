"""The `Transport` for independent slopes of one density, even with a cusp, a pole or an edge."""

from typing import Self

import numpy as np
from scipy import linalg, special

from analytic.arrays import LOG_2PI, FloatArray
from analytic.parts.slopes import FixedDensity
from analytic.routes.integration.peak import Peak
from analytic.routes.rowwise.transports import Quadratic

_SWEEPS = 4
_DEFENCE = 1e-4  # the least odds of a cell against the best, which bounds the weights
_SCORE_STEP, _DENSITY_STEP, _DEPTH = 0.3, 0.8, 4.0  # what one cell may span, and how far down
_HEDGE = 0.06  # the largest share of the points that ignore the prior
_SHARP = 5.0  # nats, that a slope must pay the prior to stand out from the noise
_MOST_SPLITS = 16


class _Cells:
    """A slope's range, cut at `knots`."""

    def __init__(self, prior: FixedDensity, knots: FloatArray) -> None:
        self.knots = np.unique(np.append(knots, 0))
        self.widths = np.diff(self.knots)
        self.middles = self.knots[:-1] + self.widths / 2
        self.log_sizes = np.log(self.widths)
        inside = self.knots[:-1] + np.outer([0.02, 0.3, 0.7, 0.98], self.widths)
        shares = np.array([[0.12], [0.38], [0.38], [0.12]])
        self.log_prior = special.logsumexp(prior.each.log_prior(inside), axis=0, b=shares)

    def thinned(self, pull: float, precision: float, fineness: float) -> FloatArray:
        """Knots between which neither the mass nor the density changes much."""
        chances = self.chances(pull, precision)
        scores = special.ndtri(np.r_[0, chances.cumsum()].clip(1e-6, 1 - 1e-6))
        heights = np.log(chances) - self.log_sizes
        heights = heights.clip(heights[chances > 1e-4].min() - _DEPTH)
        changes = np.abs(np.diff(heights, prepend=heights[0])) * (chances > 1e-6)
        length = scores * min(fineness, _MOST_SPLITS) / _SCORE_STEP
        length += np.r_[0, changes.clip(max=2).cumsum()] * min(fineness, 1) / _DENSITY_STEP
        return np.interp(np.arange(length[0] + 0.01, length[-1]), length, self.knots)

    def raised(self, floor: float) -> Self:
        self.log_prior = np.logaddexp(self.log_prior, floor)
        return self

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
        typical, largest = np.quantile(np.abs(draws), [0.5, 1])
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
        self._hedges = _hedges(prior, fit.precision + np.diag(1e-6 * self.sd**-2), typical)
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
        """The cells that slope j is drawn from: the finer, the more the others narrow it.

        A slope that the prior holds at zero could change places with one that it is collinear
        with, at no cost, and the stand-in cannot foresee that. So some points ignore the prior,
        and there are cells for the other slope to go to.
        """
        (pull, precision, fine), whole = self._alone(j), self._fit.precision[j, j]
        knots, floor = [], -np.inf
        if precision and self._hedges[j]:
            logs = fine.log_sizes - precision * (fine.middles - pull / precision) ** 2 / 2
            floor = special.logsumexp(logs + fine.log_prior) - special.logsumexp(logs)
            floor += np.log(self._hedges[j])
            between = np.linspace(
                0, pull / precision, int(min(abs(pull / precision) * whole**0.5, 30)) + 2
            )
            knots = [between, fine.thinned(0, precision / 100, 0.5)]
        knots.append(inner := fine.raised(floor).thinned(pull / 1.5, precision / 1.5, narrowing))
        far = np.ptp(inner) * 8.0 ** np.arange(-1, 5)
        return _Cells(
            self._prior, np.concatenate([inner[0] - far, *knots, inner[-1] + far])
        ).raised(floor)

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


def _hedges(prior: FixedDensity, precision: FloatArray, typical: float) -> FloatArray:
    """For each slope, the share of points that ignore the prior. It grows with the collinearity."""
    precision = precision + np.diag(1e-3 * precision.diagonal())
    explained = 1 - 1 / (np.linalg.inv(precision).diagonal() * precision.diagonal())
    usual, *clear = prior.each.log_prior(np.r_[typical, 5 * precision.diagonal() ** -0.5])
    return _HEDGE * explained * (explained > (0.1 if min(clear) < usual - _SHARP else 0.6))
