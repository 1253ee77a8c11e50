"""Inner coordinates that are nearly Gaussian together: slopes, crossings and processes in a GLM.

Importance sampling from the `anchors`' Gaussian estimates their integral at each θ without bias.
So the noise of that estimate is in the bridge's own error.
"""

import math

import numpy as np

from validation.core.arrays import Array, strided
from validation.evidence.effects.anchors import Anchors, spread_out
from validation.evidence.effects.kriging import Kriging
from validation.evidence.effects.outer import OuterDensity, StructureError
from validation.evidence.integrand import Integrand
from validation.evidence.sobol import normal_nets

SMALLEST, LARGEST = 7, 600  # dimensions, with the outer ones
_LOOSEST = 2.0  # the variance of a pair's log weight, past which a few pairs say little
_ANCHOR_WORK = 3e8  # nanoseconds
_FIRST, _FEWEST, _MOST = 16, 40, 140  # anchors


class NearlyGaussian(OuterDensity):
    how = "by importance sampling, being nearly Gaussian given the rest"

    def __init__(
        self, whole: Integrand, inner: np.ndarray, draws: Array, rng: np.random.Generator
    ) -> None:
        super().__init__(whole, inner, draws, rng)
        n, (theta, v) = self._size, self._apart(draws)
        self._middle, self._spread = np.median(theta, axis=0), theta.std(axis=0)
        self._each_point = self._in_runs.cost + 60 * n + n * n / 8
        fitting = 4 * n * self._each_point + 6 * whole.cost
        count = min(_ANCHOR_WORK / fitting, 40 * theta.shape[1], whole.allowed / n / 16)
        first, others = spread_out(
            self._standard(theta), _FIRST, int(np.clip(count, _FEWEST, _MOST))
        )
        self._anchors = Anchors(self._slopes, self._standard, theta[first], v[first], rng)
        self._tested(theta[first], 2 * _LOOSEST)
        for more in np.array_split(self._middle + self._spread * others, 2):
            self._anchors.add(more, self._anchors(more))
        variance = self._tested(theta[strided(len(theta), 32)], _LOOSEST)

        # Nearly all of the marginal's shape is Laplace's approximation, and the rest is smooth.
        theta = self._anchors.theta
        logs = self._log_weights(theta, rng.normal(size=(len(theta), 16, n)))
        if (sound := _pair_variances(logs) < _LOOSEST).sum() < _FIRST / 2:
            raise StructureError
        rest = _log_mean(logs[sound]) - self._in_batches(self._heights, theta[sound], n * n)
        self._rest = Kriging(self._standard(theta[sound]), rest[:, None])

        self.arithmetic = 8000 + 6 * n * n
        self._pairs = 16 if self.arithmetic + 2 * whole.cost > 20 * self._each_point else 8
        self._cost, self.gradient_cost = 2 * self._pairs + 1, 2 * theta.shape[1] + 2
        self.error, self.noise = 0.0, 2 * variance / self._pairs

    @property
    def work(self) -> float:
        return self.arithmetic + 2 * self._whole.cost + self.cost * self._each_point

    def log_density(self, theta: Array) -> Array:
        def estimated(some: Array) -> Array:
            count = len(some) * self._pairs
            z = next(normal_nets(1 << (count - 1).bit_length(), self._size, self._rng))[:count]
            values = _log_mean(self._log_weights(some, z.reshape(len(some), self._pairs, -1)))
            values[np.isnan(values)] = self._given_up(some[np.isnan(values)])
            return values

        # A power of two at a time, which wastes none of a net.
        numbers = self._size * max(self._size, 2 * self.cost)
        return self._in_batches(estimated, theta, 1 << (numbers - 1).bit_length())

    def steady(self, theta: Array) -> Array:
        heights = self._in_batches(self._heights, theta, self._size**2)
        return heights + self._rest(self._standard(theta))[:, 0]

    def gradient(self, theta: Array) -> Array:
        steps = 1e-4 * self._spread
        around = theta[:, None] + np.eye(len(steps) + 1, len(steps), -1) * steps
        values = self.steady(around.reshape(-1, len(steps))).reshape(around.shape[:2])
        return (values[:, 1:] - values[:, :1]) / steps

    def _standard(self, theta: Array) -> Array:
        return (theta - self._middle) / self._spread

    def _heights(self, theta: Array) -> Array:
        at = self._anchors(theta)
        return self._values(theta, self._anchors.v(at.centre[:, None]))[:, 0] + at.log_det

    def _log_weights(self, theta: Array, z: Array) -> Array:
        """At z and then at −z: (θ, point)."""
        at, z = self._anchors(theta), np.concatenate([z, -z], axis=1)
        u, log_skewing = at.skewed(z)
        log_det = log_skewing + at.log_det[:, None] + np.log(self._anchors.unit.diagonal()).sum()
        log_normal = -(np.einsum("mpn,mpn->mp", z, z) + self._size * math.log(2 * math.pi)) / 2
        return self._values(theta, self._anchors.v(at.w(u))) + log_det - log_normal

    def _tested(self, theta: Array, loosest: float) -> float:
        """The mean variance of a mirrored pair's log weight."""
        logs = self._log_weights(theta, self._rng.normal(size=(len(theta), 12, self._size)))
        variances = _pair_variances(logs)
        if not np.median(variances) < loosest:
            raise StructureError
        return float(variances.clip(max=loosest).mean())


def _pair_variances(logs: Array) -> Array:
    return np.logaddexp(*np.split(logs, 2, axis=1)).var(axis=1)


def _log_mean(logs: Array) -> Array:
    return np.logaddexp.reduce(logs, axis=1) - math.log(logs.shape[1])
