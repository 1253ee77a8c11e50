"""Learning the shape of a function by evaluating it, since a back end shows no formulas."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from validation.core.arrays import Array, strided

Function = Callable[[Array], Array]

_PROBES, _BLOCK = 12, 2**21
_FARTHEST = 1e12


class Cloud:
    """Points, (n, d), that say where a density lies and how wide it is. Only `columns` vary."""

    def __init__(self, points: Array, columns: np.ndarray) -> None:
        self.points, self.columns = points[strided(len(points), 4000)], columns
        low, self.centre, high = np.quantile(self.points, [0.16, 0.5, 0.84], axis=0)
        self.spread = np.where(high > low, (high - low) / 2, 1.0)

    def probes(self, widest: float, count: int = _PROBES) -> Array:
        """From the bulk out to `widest` times its spread."""
        some = np.resize(self.points[strided(len(self.points), count)], (count, len(self.centre)))
        steps = np.random.default_rng(0).normal(size=(count, len(self.columns)))
        steps *= np.geomspace(0.1, widest, count)[:, None] * self.spread[self.columns]
        some[:, self.columns] += steps
        return some

    @cached_property
    def standardised(self) -> Array:
        """In units of the spread, with heavy tails cut short."""
        return ((self.points - self.centre) / self.spread).clip(-6, 6)

    def acting_on(self, function: Function, columns: np.ndarray) -> np.ndarray:
        """Those of the columns that the function depends on."""
        found = differences(function, self.probes(3, 4), self.axes(columns))
        return columns[np.atleast_3d(found != 0).any(axis=(0, 2))]

    def axes(self, columns: np.ndarray) -> Array:
        """A step of one spread along each column."""
        steps = np.zeros((len(columns), len(self.spread)))
        steps[np.arange(len(columns)), columns] = self.spread[columns]
        return steps


def along(function: Function, points: Array, steps: Array) -> Array:
    """The function at each point plus each step: (points, steps, ...)."""
    parts = np.array_split(points, min(len(points), len(points) * steps.size // _BLOCK + 1))
    with np.errstate(all="ignore"):
        found = np.concatenate(
            [function((part[:, None] + steps).reshape(-1, points.shape[1])) for part in parts]
        )
    return found.reshape(len(points), len(steps), *found.shape[1:])


def differences(function: Function, points: Array, steps: Array, size: float = 1.0) -> Array:
    """Central differences over `size` times each step, per whole step; 0 where not finite."""
    if not len(steps):
        return np.zeros((len(points), 0))
    up, down = np.split(along(function, points, size * np.vstack([steps, -steps])), 2, axis=1)
    with np.errstate(all="ignore"):
        return np.nan_to_num((up - down) / (2 * size), posinf=0, neginf=0)


def numeric_gradient(function: Function, cloud: Cloud, columns: np.ndarray) -> Function:
    """Of a function that depends on these columns alone."""
    axes = cloud.axes(columns)
    return lambda x: differences(function, x, axes, 1e-5) @ (axes / cloud.spread**2)


def span(rows: Array) -> Array:
    """An orthonormal basis for rows that hold a little noise. Those near zero are only noise."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    rows = (rows / np.maximum(lengths, 1))[lengths[:, 0] > 1e-7]
    _, singular, axes = np.linalg.svd(rows, full_matrices=False)
    return axes[singular > 1e-6]


@np.errstate(all="ignore")
def crossing(
    function: Function, points: Array, direction: Array, level: float, *, last: bool = False
) -> Array:
    """How far along `direction` a rising function first reaches `level`; infinite if never.

    It may rest there, at a point mass or by underflow, and `last` is then where it leaves. This is
    the secant method, kept within a bracket. A linear function takes two or three calls.
    """
    if np.isinf(level):
        return np.full(len(points), level)
    is_below = np.less_equal if last else np.less

    def gaps(x: Array, steps: list[float]) -> Array:
        return (along(function, x, np.outer(steps, direction)) - level).T

    found, todo = np.full(len(points), np.nan), np.arange(len(points))
    (before, now), was, at = gaps(points, [0, 1]), np.zeros(len(points)), np.ones(len(points))
    low = np.where(is_below(now, 0), 1, np.where(is_below(before, 0), 0, -np.inf))
    high = np.where(before > 0, 0, np.where(now > 0, 1, np.inf))
    for turn in range(150):
        guess = at - now * (at - was) / (now - before)
        tolerance = 1e-10 * (1 + np.abs(at))
        near = (np.abs(guess - at) < tolerance) & np.isfinite(before) & (turn > 0)
        resting = near & (np.abs(now) <= max(4 * math.ulp(level), 1e-300))
        if resting.any():
            around = gaps(points[todo[resting]] + at[resting, None] * direction, [-1e-3, 1e-3])
            resting[resting] = (around == now[resting]).any(axis=0)
        found[todo] = np.where(near & ~resting, guess, at)
        found[todo[low >= _FARTHEST]], found[todo[high <= -_FARTHEST]] = np.inf, -np.inf
        going = (resting | ~near) & (high - low > tolerance)
        if not (going := going & (low < _FARTHEST) & (high > -_FARTHEST)).any():
            break
        guess[resting] = np.nan
        todo, low, high, was, before, at = (a[going] for a in (todo, low, high, at, now, guess))
        # Halve in asinh, where a bracket of any size soon closes.
        left, right = np.arcsinh(low), np.arcsinh(high)
        middle = np.where(np.isinf(low), right - np.abs(right) - 2, (left + right) / 2)
        middle = np.sinh(np.where(np.isinf(high), left + np.abs(left) + 2, middle))
        trusted = (low <= at) & (at <= high) & np.isfinite(at) & (turn < 8 or turn % 2 == 1)
        at = np.where(trusted, at, np.nan_to_num(middle)).clip(-_FARTHEST, _FARTHEST)
        now = function(points[todo] + at[:, None] * direction) - level
        below = np.where(np.isnan(now), at < 0, is_below(now, 0))  # overflow lies past the level
        low, high = np.where(below, at, low), np.where(below, high, at)
    return found
