"""Inner coordinates that are nearly Gaussian together: slopes, crossings and processes in a GLM.

At each θ, Laplace's approximation standardises them. One small flow, the same for every θ, maps
what is left of their shape, and importance sampling from it estimates the marginal without bias.
So the noise of that estimate is in the bridge's own error.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert
from scipy.special import logsumexp

from validation.core.arrays import Array, strided
from validation.evidence.effects.outer import OuterDensity, StructureError
from validation.evidence.flow.base import Training, log_normal, squared_norm
from validation.evidence.flow.search import fit_flow
from validation.evidence.integrand import Integrand

LARGEST = 250
_STEP, _NEAR = 1e-3, 0.1
_LOOSEST = 1.0  # the variance of the log weights, past which a few dozen of them say little
_CALIBRATING = 100  # draws


class _Laplace(NamedTuple):
    """v = centre + u @ root. The centre moves with θ by ``drift``, which is (point, v, θ)."""

    centre: Array
    root: Array
    log_det: Array
    drift: Array

    def v(self, u: Array) -> Array:
        return self.centre[:, None] + u @ self.root


class NearlyGaussian(OuterDensity):
    how = "by importance sampling, being nearly Gaussian given the rest"

    def __init__(
        self, whole: Integrand, inner: np.ndarray, draws: Array, rng: np.random.Generator
    ) -> None:
        super().__init__(whole, inner, draws, rng)
        n, (theta, v) = self._size, self._apart(draws)
        signs = rng.choice([-1.0, 1.0], (6, n))
        self._around = np.vstack([signs, -signs])
        self._trend = self._regressed(theta, v)
        for count in (5, _CALIBRATING):
            some, start = strided(len(draws), count), whole.evaluations
            fit = self._laplace(theta[some])
            u = np.linalg.solve(fit.root, (v[some] - fit.centre)[..., None])[..., 0]
            if not (np.isfinite(fit.log_det).all() and 0.4 < np.mean(u * u) < 2):
                raise StructureError
        reading = (whole.evaluations - start) / len(some)
        self._flow, loss = fit_flow(self._training(theta[some], fit, u))
        if not loss < _LOOSEST:
            raise StructureError

        self._pairs = max(n // 3, 8)
        turn = np.linalg.qr(rng.normal(size=(n, n)))[0]
        self._corners = self._flow.inverse(helmert(n + 1).T @ turn * math.sqrt(n + 1))[0]
        self._cost = math.ceil(reading + 2 * self._pairs)
        self.gradient_cost, self.error = math.ceil(reading + n + 1), 0.0
        self.work = 100_000 + 200 * n * n

    def log_density(self, theta: Array) -> Array:
        return self._in_batches(self._log_density, theta, 2 * self._pairs * len(self.inner))

    def gradient(self, theta: Array) -> Array:
        return self._in_batches(self._gradient, theta, self._size * len(self.inner))

    def _log_density(self, theta: Array) -> Array:
        n, fit = self._size, self._laplace(theta)
        z = self._rng.normal(size=(len(theta), self._pairs, n))
        z = np.concatenate([z, -z], axis=1).reshape(-1, n)
        u, log_det = self._flow.inverse(z)
        values = self._values(theta, fit.v(u.reshape(len(theta), -1, n)))
        log_proposal = log_normal(z) - log_det
        weights = values - log_proposal.reshape(values.shape)
        values = logsumexp(weights, axis=1) - math.log(2 * self._pairs) + fit.log_det
        values[np.isnan(values)] = self._given_up(theta[np.isnan(values)])
        return values

    def _gradient(self, theta: Array) -> Array:
        """The mean slope along the centre's path, which varies far less than that at a fixed v."""
        fit = self._laplace(theta)
        mean = self._gradients(theta, fit.v(self._corners)).mean(axis=1)
        along = (mean[:, self.inner] * self._scale)[:, None] @ fit.drift
        return mean[:, ~self.inner] + along[:, 0]

    def _training(self, theta: Array, fit: _Laplace, u: Array) -> Training:
        """What the flow is fitted to: the draws as u, and normal points besides at each one's θ."""
        others = self._rng.normal(size=(10 + self._size // 10, *u.shape))
        u = np.stack([u, *others], axis=1)
        values = self._values(theta, fit.v(u)) - self._values(theta, fit.centre[:, None])
        slopes = self._slopes(theta, fit.v(u)) @ fit.root
        if not np.isfinite(values.sum() + slopes.sum()):
            raise StructureError
        u, slopes = u.reshape(-1, self._size), slopes.reshape(-1, self._size)
        return Training(u, len(theta), u, values.ravel(), slopes)

    def _laplace(self, theta: Array) -> _Laplace:
        """Laplace's approximation at each θ, by damped Newton steps on differenced gradients."""
        m, n = len(theta), self._size
        centre, active = self._features(theta) @ self._trend, np.arange(m)
        root, log_det, drift = np.empty((m, n, n)), np.empty(m), np.empty((m, n, theta.shape[1]))
        for turn in range(12):
            at, start = theta[active], centre[active]
            read = self._gradients(at, start[:, None] + _STEP * np.eye(n + 1, n, -1))
            read = np.where(np.isfinite(read), read, 0.0)
            change = (read[:, 1:] - read[:, :1]) / _STEP
            curvature = -change[..., self.inner] * self._scale
            values, axes = np.linalg.eigh((curvature + curvature.swapaxes(1, 2)) / 2)
            values = np.abs(values).clip(1e-4, None)
            half = (axes / np.sqrt(values)[:, None]) @ axes.swapaxes(1, 2)
            # Averaged over the spread, the slope vanishes at the mean, not at the mode. Taking
            # that average to second order keeps an exponential link from exploding.
            near = self._slopes(at, start[:, None] + _NEAR * self._around @ half)
            covariance, slope = half @ half, read[:, :1, self.inner] * self._scale
            slope += np.nan_to_num(near.mean(axis=1, keepdims=True) - slope) / _NEAR**2
            root[active], log_det[active] = half, -np.log(values).sum(axis=1) / 2
            drift[active] = covariance @ change[..., ~self.inner]
            length = squared_norm((slope @ half)[:, 0])
            damping = np.sqrt(np.maximum(length / n, 1 + turn / 2))
            centre[active] += (slope @ covariance)[:, 0] / damping[:, None]
            active = active[~(length < (1 + n / 10) * (1 + turn / 2))]
            if not active.size:
                break
        log_det[active] = np.nan
        return _Laplace(centre, root, log_det, drift)
