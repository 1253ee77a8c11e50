"""Where a basis puts its centres and how wide it makes them, and checks on what it is given."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from analytic.arrays import read_only

MAX_FUNCTIONS = 20_000


def ranges(X: np.ndarray) -> np.ndarray:
    """Each input's largest value minus its smallest."""
    extent = np.ptp(X, axis=0)
    if not extent.all():
        raise ValueError(f"input {extent.argmin() + 1} is constant, so it has no scale to learn")
    return extent


def evenly_spaced(X: np.ndarray, count: int) -> np.ndarray:
    """Points from each input's smallest value to its largest; a single one lies midway."""
    fractions = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
    return X.min(axis=0) + fractions[:, None] * ranges(X)


def farthest_rows(X: np.ndarray, count: int) -> np.ndarray:
    """The most central row, and then each time the row farthest from all chosen so far."""
    rows = X[np.lexsort(X.T)]  # so that ties fall the same way in any row order
    unit = (rows - rows.min(axis=0)) / ranges(rows)
    chosen = [((unit - 0.5) ** 2).sum(axis=1).round(12).argmin()]
    distance = np.full(len(rows), np.inf)
    while len(chosen) < count:
        distance = np.minimum(distance, ((unit - unit[chosen[-1]]) ** 2).sum(axis=1))
        if not distance.any():
            raise ValueError(f"{count} centres need as many distinct rows; there are {len(chosen)}")
        chosen.append((distance / distance.max()).round(9).argmax())
    return rows[chosen]


def spacing(centres: np.ndarray, X: np.ndarray) -> np.ndarray:
    """The mean distance from a centre to the nearest other, in the units of each input."""
    extent = ranges(X)
    unit = np.unique((centres - centres[0]) / extent, axis=0)
    if len(unit) == 1:
        return extent / 2
    return extent * KDTree(unit).query(unit, k=[2])[0].mean()


def as_inputs(X: ArrayLike, name: str = "the inputs") -> np.ndarray:
    """A finite array of shape (n, d)."""
    array = np.asarray(X, dtype=float)
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(f"{name} must have shape (n,) or (n, d), not {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")
    return array.reshape(len(array), -1)


def matching(centres: np.ndarray, X: np.ndarray) -> np.ndarray:
    """The centres, if they have a coordinate for each input."""
    if centres.shape[1] != X.shape[1]:
        raise ValueError(f"the centres are for {centres.shape[1]} inputs, and X has {X.shape[1]}")
    return centres


def per_input(name: str, values: ArrayLike, X: np.ndarray) -> np.ndarray:
    """One value for each input, from a scalar or from that many."""
    if np.shape(values) not in ((), X.shape[1:]):
        raise ValueError(f"{name} is for {np.size(values)} inputs, and X has {X.shape[1]}")
    return np.broadcast_to(values, X.shape[1])


def positive(name: str, values: ArrayLike) -> np.ndarray:
    """A read-only copy, if every value is positive and finite."""
    array = read_only(values)
    if not (np.isfinite(array) & (array > 0)).all():
        raise ValueError(f"{name} must be positive and finite, not {array.tolist()}")
    return array


def check_count(name: str, count: object, *, most: int) -> None:
    """Refuse anything but a whole number from 1 to `most`."""
    if not isinstance(count, Integral) or not 1 <= int(count) <= most:
        raise ValueError(f"{name} must be a whole number from 1 to {most:,}, not {count!r}")


def check_size(functions: int) -> None:
    """Refuse a basis with too many functions, before any is computed."""
    if functions > MAX_FUNCTIONS:
        raise ValueError(f"the basis has {functions:,} functions; the limit is {MAX_FUNCTIONS:,}")
