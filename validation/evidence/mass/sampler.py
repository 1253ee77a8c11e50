"""Hamiltonian Monte Carlo on many chains at once, so that each step is one call of the density."""

import numpy as np

from validation.core.arrays import Array
from validation.evidence.flow.affine import fit_moments
from validation.evidence.integrand import Integrand

CHAINS = 64
_WINDOWS = (12, 12, 12, 16, 20, 28, 40)
_LEAPS, _LAST_TUNING = 6, 15
WARM_UP, STEP_COST = sum(_WINDOWS) + _LAST_TUNING + 2, _LEAPS + 1  # steps; evaluations for each


def sample(
    integrand: Integrand, starts: Array, draws: int, rng: np.random.Generator, *, roam: bool = True
) -> Array:
    """(chain, draw, d), from distinct points at which the density is finite, usually `CHAINS`.

    If they may ``roam``, half of the chains are flung far out during warm-up, to give other modes
    a chance.
    """
    with np.errstate(all="ignore"):
        chains = _Chains(integrand, starts, rng)
        for window, length in enumerate(_WINDOWS):
            chains.adapt(
                np.concatenate([chains.step(tune=True) for _ in range(length)][length // 2 :])
            )
            if window == 3 and roam:
                chains.scatter()
            elif window > 3:
                chains.recall_strays()
        for _ in range(_LAST_TUNING):
            chains.step(tune=True)
        return np.stack([chains.step(tune=False) for _ in range(draws)], axis=1)


class _Chains:
    def __init__(self, integrand: Integrand, starts: Array, rng: np.random.Generator) -> None:
        self._integrand, self._rng, self._size = integrand, rng, 0.5
        self._root = np.diag(starts.std(axis=0))
        self._place(starts)

    def _place(self, x: Array) -> None:
        self._x, self._value, self._slope = x, self._integrand.log_density(x), self._gradient(x)

    def _gradient(self, x: Array) -> Array:
        """Any function of x keeps the chain exact; with zeros it is a random walk."""
        if not self._integrand.has_gradient:
            return np.zeros_like(x)
        return np.nan_to_num(self._integrand.gradient(x), posinf=0, neginf=0)

    def step(self, *, tune: bool) -> Array:
        # Sizes that vary widely let a chain into a funnel's neck, and out along a heavy tail.
        size = self._size * np.exp(self._rng.normal(size=(len(self._x), 1)))
        momentum = self._rng.normal(size=self._x.shape)
        x, slope, energy = self._x, self._slope, (momentum**2).sum(axis=1) / 2 - self._value
        for _ in range(_LEAPS):
            momentum = momentum + size / 2 * (slope @ self._root.T)
            x = np.nan_to_num(x + size * (momentum @ self._root)).clip(-1e100, 1e100)
            slope = self._gradient(x)
            momentum = momentum + size / 2 * (slope @ self._root.T)
        value = self._integrand.log_density(x)
        change = energy + value - (momentum**2).sum(axis=1) / 2
        taken = np.isfinite(change) & (-self._rng.exponential(size=len(x)) < change)
        self._x = np.where(taken[:, None], x, self._x)
        self._slope = np.where(taken[:, None], slope, self._slope)
        self._value = np.where(taken, value, self._value)
        if tune:
            self._size *= np.exp(1.5 * (taken.mean() - 0.7))
        return self._x

    def adapt(self, recent: Array) -> None:
        low, high = np.quantile(recent, [0.02, 0.98], axis=0)
        try:
            root = fit_moments(recent.clip(low, high), len(recent) / 4).root
        except np.linalg.LinAlgError:
            return
        self._root, self._size = root, min(self._size, 1.0)

    def scatter(self) -> None:
        x = self._x.copy()
        reach = np.geomspace(2, 30, len(x) // 2)[:, None]
        x[::2] += reach * self._rng.normal(size=x[::2].shape) @ self._root
        self._place(np.where(np.isfinite(self._integrand.log_density(x))[:, None], x, self._x))

    def recall_strays(self) -> None:
        """Chains that are still far below the rest would take too long to come back."""
        low, middle, high = np.quantile(self._value, [0.5, 0.7, 0.9])
        stray = self._value < middle - 10 - 5 * (high - low)
        homes = self._rng.choice(np.flatnonzero(~stray), len(stray))
        self._place(np.where(stray[:, None], self._x[homes], self._x))
