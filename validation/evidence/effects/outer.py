"""What is left of a density once its inner coordinates are integrated out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from validation.core.arrays import Array
from validation.evidence.integrand import BATCH, Integrand

_BATCH_NUMBERS = 2**19
_HANDLING = 10  # nanoseconds for each coordinate of a point


class StructureError(Exception):
    """The density does not have the structure that a few of its gradients suggested."""


class OuterDensity(ABC):
    """A log density of the outer coordinates θ alone. It is NaN where the structure fails.

    The inner ones are handled as v, centred and scaled by their draws.

    Attributes
    ----------
    cost, gradient_cost
        Evaluations of the whole density that one more value, or gradient, is likely to take.
    arithmetic
        Rough nanoseconds for each value, besides those evaluations.
    error
        Standard error of what the inner integration adds to the log evidence.
    noise
        The variance of a value, if it is only an estimate.
    """

    how: str
    gradient_cost: int
    arithmetic: float
    error: float
    noise: float = 0.0
    _cost: int

    def __init__(
        self, whole: Integrand, inner: np.ndarray, draws: Array, rng: np.random.Generator
    ) -> None:
        self.inner, self._whole, self._rng = inner, whole, rng
        self._in_runs = whole.in_runs(inner)
        self._centre, self._scale = np.median(draws[:, inner], axis=0), draws[:, inner].std(axis=0)
        self._size, self._log_scale = len(self._scale), np.log(self._scale).sum()
        self._range = np.quantile(draws[:, ~inner], [0, 0.5, 1], axis=0)
        self._low = -np.inf  # the least log density at the draws, once that is known

    @property
    def cost(self) -> int:
        return self._cost

    @property
    def work(self) -> float:
        """Rough nanoseconds for each value in all."""
        each = self._in_runs.cost + _HANDLING * len(self.inner)
        return self.arithmetic + 2 * self._whole.cost + self.cost * each

    @abstractmethod
    def log_density(self, theta: Array) -> Array: ...

    def steady(self, theta: Array) -> Array:
        """`log_density` without its noise, if it has any, for a flow to be fitted to."""
        return self.log_density(theta)

    @abstractmethod
    def gradient(self, theta: Array) -> Array:
        """It only shapes a proposal, so it need not be exact."""

    def _apart(self, x: Array) -> tuple[Array, Array]:
        return x[:, ~self.inner], (x[:, self.inner] - self._centre) / self._scale

    def _features(self, theta: Array) -> Array:
        """Features of θ for predicting v: quadratic if θ is short, and flat beyond the draws."""
        low, middle, high = self._range
        t = (theta.clip(low, high) - middle) / (high - low)
        i, j = np.triu_indices(t.shape[1] if t.shape[1] <= 6 else 0)
        return np.column_stack([np.ones(len(t)), t, t[:, i] * t[:, j]])

    def _regressed(self, theta: Array, v: Array) -> Array:
        """The coefficients that take `_features` to that guess."""
        return np.linalg.lstsq(self._features(theta), v)[0]

    def _values(self, theta: Array, v: Array) -> Array:
        """The whole log density at m values of θ, each with p values of v: (m, p)."""
        return self._each(self._whole.log_density, theta, v)[..., 0] + self._log_scale

    def _slopes(self, theta: Array, v: Array) -> Array:
        """Its gradient in v: (m, p, n)."""
        return self._each(self._in_runs.gradient, theta, v)[..., self.inner] * self._scale

    def _mean_pull(self, theta: Array, v: Array, weights: Array) -> Array:
        """The marginal's gradient is the mean over v of the whole density's gradient in θ."""
        return weights @ self._each(self._whole.gradient, theta, v)[..., ~self.inner]

    def _each(self, function: Callable[[Array], Array], theta: Array, v: Array) -> Array:
        """In calls that keep each θ's points together, so that they can share its work."""
        x, count = self._joined(theta, v), v.shape[-2]
        size = max(BATCH // count, 1) * count
        found = [function(x[i : i + size]) for i in range(0, max(len(x), 1), size)]
        return np.concatenate(found).reshape(len(theta), count, math.prod(found[0].shape[1:]))

    def _joined(self, theta: Array, v: Array) -> Array:
        x = np.empty((len(theta), v.shape[-2], len(self.inner)))
        x[..., ~self.inner], x[..., self.inner] = theta[:, None], self._centre + self._scale * v
        return x.reshape(-1, len(self.inner))

    def _leeway(self, values: Array) -> Array:
        """The factor by which a tolerance is relaxed at a θ of far less density than the draws."""
        return np.exp(np.nan_to_num((self._low - values) / 2).clip(0, 10))

    def _given_up(self, theta: Array) -> Array:
        """The value where the inner integral failed: NaN, or −∞ if θ is outside the support."""
        outside = self._values(theta, np.zeros((1, self._size)))[:, 0] == -np.inf
        return np.where(outside, -np.inf, np.nan)

    @staticmethod
    def _in_batches(function: Callable[[Array], Array], theta: Array, numbers: int) -> Array:
        """For a function that holds so many ``numbers`` for each point."""
        size = max(_BATCH_NUMBERS // numbers, 1)
        return np.concatenate([function(theta[i : i + size]) for i in range(0, len(theta), size)])
