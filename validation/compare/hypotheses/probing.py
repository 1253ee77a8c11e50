"""Learning the shape of a function by evaluating it, since a back end shows no formulas."""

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
    Newton's method within a bracket. A root counts only once it has been straddled closely, since
    an asymptote looks like one. A linear function takes two calls.
    """
    if np.isinf(level):
        return np.full(len(points), level)
    found, todo = np.full(len(points), np.nan), np.arange(len(points))
    at, low, high = (np.full(len(points), start) for start in (0, -np.inf, np.inf))
    for turn in range(150):
        pair = at + np.array([[-1], [1]]) * (1e-8 * (1 + np.abs(at)) if turn else 1)
        moved = points[todo] + pair[..., None] * direction
        gaps = function(moved.reshape(-1, len(direction))).reshape(pair.shape) - level
        # Overflow lies past the level.
        below = np.where(np.isnan(gaps), pair < 0, gaps <= 0 if last else gaps < 0)
        low = np.maximum(low, np.where(below, pair, -np.inf).max(axis=0))
        high = np.minimum(high, np.where(below, np.inf, pair).min(axis=0))
        guess = pair[0] - gaps[0] * (pair[1] - pair[0]) / (gaps[1] - gaps[0])
        trusted = (low <= guess) & (guess <= high) & np.isfinite(guess)
        found[todo] = np.where(trusted, guess, at)
        found[todo[low >= _FARTHEST]], found[todo[high <= -_FARTHEST]] = np.inf, -np.inf
        going = (high - low > 3e-8 * (1 + np.abs(at))) & (low < _FARTHEST) & (high > -_FARTHEST)
        if not going.any():
            break
        # Halve in asinh, where a bracket of any size soon closes.
        left, right = np.arcsinh(low), np.arcsinh(high)
        middle = np.where(np.isinf(low), right - np.abs(right) - 2, (left + right) / 2)
        middle = np.sinh(np.where(np.isinf(high), left + np.abs(left) + 2, middle))
        at = np.where(trusted & (turn < 8 or turn % 2 == 1), guess, middle)
        todo, low, high, at = (a[going] for a in (todo, low, high, at.clip(-_FARTHEST, _FARTHEST)))
    return found
