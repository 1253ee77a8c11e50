"""Integrals that need no chains: over some ``columns``, with the other coordinates held fixed.

Each row of ``bases`` is a point that gives those others their values.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from validation.core.arrays import Array
from validation.evidence.mass.lines import Lines, locate, log_integrals

_PRECISE = 1e-6
_ADAPTATIONS, _IMPORTANCE_POINTS = 5, 2000


class Masses(NamedTuple):
    """Log integrals, +∞ where they diverge and NaN where they failed, and their errors."""

    logs: Array
    errors: Array


def by_quadrature(
    pointwise: Callable[[Array], Array], bases: Array, columns: np.ndarray, rng: np.random.Generator
) -> Masses | None:
    """For a log density with one term for each of ``columns``. None if the terms interact."""
    size = len(columns)
    if size > 1 and pointwise(bases[:1]).size != size:
        return None
    lines = lines_of(lambda x: pointwise(x).reshape(len(x), size, -1).sum(axis=2), bases, columns)
    start = bases[:, columns]
    if size > 1 and not are_apart(lines, start, rng):
        return None
    logs, errors = (
        a.reshape(-1, size).sum(axis=1) for a in log_integrals(lines, start.ravel())[:2]
    )
    return Masses(np.where((errors < _PRECISE * size) | np.isinf(logs), logs, np.nan), errors)


def lines_of(entries: Callable[[Array], Array], bases: Array, columns: np.ndarray) -> Lines:
    """One line for each base and column: that column's term, as a function of that column."""

    def lines(x: Array) -> Array:
        points = np.tile(bases, (len(x), 1))
        points[:, columns] = x.reshape(-1, len(columns))
        return entries(points).reshape(len(x), -1)

    return lines


def halves(size: int) -> np.ndarray:
    """Subsets of positions, as rows. For any two positions, one subset has the first alone."""
    digits = np.arange(size) >> np.arange(size.bit_length())[:, None] & 1
    return np.vstack([digits, 1 - digits]).astype(bool)


def are_apart(lines: Lines, start: Array, rng: np.random.Generator) -> bool:
    """Whether no line changes when the others move from ``start``, (bases, columns)."""
    shifted = np.tile(halves(start.shape[1]), len(start))
    after = lines(start.ravel() + shifted * rng.normal(size=shifted.shape))
    return bool(
        (shifted | np.isclose(after, lines(start.reshape(1, -1)), 1e-12, 1e-12, True)).all()
    )


def by_importance(
    log_density: Callable[[Array], Array],
    base: Array,
    columns: np.ndarray,
    rng: np.random.Generator,
) -> Masses:
    """Roughly, for a density of few dimensions and one mode: from a Student t that is fitted to it.

    The t starts as each coordinate's profile suggests, and moves to its own weighted points.
    """
    size = len(columns)

    def at(x: Array) -> Array:
        points = np.tile(base, (len(x), 1))
        points[:, columns] = x
        return np.nan_to_num(log_density(points), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    def profiles(x: Array) -> Array:
        moved = np.where(np.eye(size, dtype=bool), x[:, None], base[columns])
        return at(moved.reshape(-1, size)).reshape(x.shape)

    with np.errstate(all="ignore"):
        centre, scale, _ = locate(profiles, base[columns])
        shape = np.diag(scale**2)
        for _ in range(_ADAPTATIONS):
            proposal = stats.multivariate_t(centre, shape, df=5, allow_singular=True, seed=rng)
            x = proposal.rvs(_IMPORTANCE_POINTS).reshape(-1, size)
            logs = at(x) - proposal.logpdf(x)
            if logs.max() == -np.inf:
                return Masses(np.full(1, np.nan), np.full(1, np.nan))
            # Capped, so that a few large weights cannot collapse the next proposal.
            capped = special.softmax(np.minimum(logs, np.sort(logs)[-5 * size - 20]).clip(-1e300))
            centre, shape = capped @ x, np.atleast_2d(np.cov(x.T, aweights=capped))
    shares = special.softmax(logs)
    error = math.sqrt(max(shares @ shares - 1 / len(x), 0))
    return Masses(np.array([special.logsumexp(logs, b=1 / len(x))]), np.array([error]))


def by_gaussian_formula(
    log_density: Callable[[Array], Array],
    gradient: Callable[[Array], Array],
    bases: Array,
    columns: np.ndarray,
    rng: np.random.Generator,
) -> Masses | None:
    """For a log density that is quadratic in ``columns``, which is tested far into its tails."""
    size, found = len(columns), []
    for base in bases:

        def at(steps: Array, base: Array = base) -> Array:
            points = np.tile(base, (len(steps), 1))
            points[:, columns] += steps
            return points

        slopes = gradient(at(np.vstack([np.zeros(size), np.eye(size)])))[:, columns]
        precision, height = slopes[0] - slopes[1:], log_density(base[None])[0]
        if not np.isfinite(precision).all():
            found.append((np.nan, np.nan))
            continue
        curvatures, axes = np.linalg.eigh(precision)
        flat = curvatures <= 1e-13 * curvatures[-1]
        curvatures = np.where(flat, 1.0, curvatures)
        peak = axes @ (slopes[0] @ axes / curvatures)
        steps = peak + 3 * rng.normal(size=(64, size)) / np.sqrt(curvatures) @ axes.T
        expected = height + steps @ slopes[0] - np.sum(steps @ precision * steps, axis=1) / 2
        misfit = np.abs(log_density(at(steps)) - expected).max()
        if not misfit < _PRECISE * size:
            return None
        volume = (size * math.log(2 * math.pi) - np.log(curvatures).sum()) / 2
        log_mass = np.inf if flat.any() else height + slopes[0] @ peak / 2 + volume
        found.append((log_mass, misfit + size * 1e-16 * curvatures.max() / curvatures.min()))
    return Masses(*np.transpose(found))
