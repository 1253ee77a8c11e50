"""One random intercept under a log-concave likelihood: an integral in one dimension a group."""

from functools import cache

import numpy as np
from numpy.polynomial import hermite_e
from numpy.random import Generator

from analytic.arrays import LOG_2PI, FloatArray
from analytic.covariates import Grouping
from analytic.parts.family import Concave

_NEWTON_STEPS = 100
_SETTLED = 0.05  # in sds. The step after it is a thousandth, and a rule need not be centred better.

_hermite = cache(hermite_e.hermegauss)


class Intercepts:
    """The effects' integrals and draws, for many values of the other parameters at once.

    `eta`, the rest of the predictor, is (rows, values); `sd` is (values,); `u` is (levels, values).
    """

    def __init__(self, family: Concave, y: FloatArray, trials: FloatArray, group: Grouping) -> None:
        self._family, self._counts = family, (y[:, None], trials[:, None])
        self._codes, self._sums, self.levels = group.codes, group.sums, len(group.levels)
        self._guess = family.guess(*self._counts)
        self._sureness = -family.derivatives(self._guess, *self._counts)[1]

    def _log_density(self, u: FloatArray, eta: FloatArray, sd: FloatArray) -> FloatArray:
        kernel = self._family.kernel(eta + u[self._codes], *self._counts)
        return self._sums @ kernel - (u / sd) ** 2 / 2

    def _derivatives(
        self, u: FloatArray, eta: FloatArray, sd: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The slope, and minus the curvature."""
        slope, curvature = self._family.derivatives(eta + u[self._codes], *self._counts)
        return self._sums @ slope - u / sd**2, sd**-2 - self._sums @ curvature

    def _modes(self, eta: FloatArray, sd: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each effect's mode and Laplace sd, by Newton's method within a shrinking bracket."""
        precision = self._sums @ self._sureness + sd**-2
        u = self._sums @ (self._sureness * (self._guess - eta)) / precision
        low, high = np.full(u.shape, -np.inf), np.full(u.shape, np.inf)
        i = np.arange(len(sd))
        for _ in range(_NEWTON_STEPS):
            at = u[:, i]
            slope, precision[:, i] = self._derivatives(at, eta[:, i], sd[i])
            low[:, i] = np.where(slope > 0, at, low[:, i])
            high[:, i] = np.where(slope < 0, at, high[:, i])
            # A flat stretch would send a full step far past the next bend.
            reach = 2 + np.abs(at)
            goal = at + np.clip(slope / precision[:, i], -reach, reach)
            wild = (goal < low[:, i]) | (goal > high[:, i])
            u[:, i] = np.where(wild, (np.where(wild, low[:, i], 0) + high[:, i]) / 2, goal)
            i = i[(slope**2 > _SETTLED**2 * precision[:, i]).any(0)]
            if not len(i):
                break
        return u, precision**-0.5

    def log_integral(self, eta: FloatArray, sd: FloatArray, nodes: int) -> FloatArray:
        """Summed over the levels, by adaptive Gauss-Hermite; less the likelihood's constant."""
        (mode, width), (z, weights) = self._modes(eta, sd), _hermite(nodes)
        terms = np.array([self._log_density(mode + width * each, eta, sd) for each in z])
        terms += (np.log(weights) + z**2 / 2)[:, None, None]
        top = terms.max(0)
        return (top + np.log(np.exp(terms - top).sum(0) * width / sd) - LOG_2PI / 2).sum(0)

    def draw(self, eta: FloatArray, sd: FloatArray, rng: Generator) -> FloatArray:
        """Exact, by rejection under the tangents on either side of each mode."""
        mode, width = self._modes(eta, sd)
        sides = mode - width, mode + width
        rise, fall = (np.abs(self._derivatives(at, eta, sd)[0]) for at in sides)
        left, right = (self._log_density(at, eta, sd) for at in sides)
        ridge = sides[0] + (right - left + 2 * width * fall) / (rise + fall)
        top = left + rise * (ridge - sides[0])
        u, i = np.full(mode.shape, np.nan), np.arange(len(sd))
        while len(i):
            up, down = rise[:, i], fall[:, i]
            depth, slack = rng.standard_exponential((2, *up.shape))
            leftward = rng.random(up.shape) < down / (up + down)
            trial = ridge[:, i] + np.where(leftward, -depth / up, depth / down)
            under = ~(self._log_density(trial, eta[:, i], sd[i]) < top[:, i] - depth - slack)
            u[:, i] = np.where(np.isnan(u[:, i]) & under, trial, u[:, i])
            i = i[np.isnan(u[:, i]).any(0) & np.isfinite(trial).all(0)]
        return u
