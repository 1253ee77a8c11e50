"""A log density as a search for its modes sees it, and the climb to its local maxima."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from validation.core.arrays import Array
from validation.evidence.flow.base import squared_norm
from validation.evidence.integrand import Integrand

IMPASSABLE = 4.0  # nats of a valley that parts two modes
_TRIALS = np.array([0.25, 1.0, 4.0])  # multiples of each step that are tried
_MEMORY, _PATIENCE = 6, 4  # steps
_GAIN = 2e-3  # nats, below which a step is no progress
_ALONG = np.r_[0, 1e-3, 0.01, 0.04, np.arange(1, 10) / 10, 0.96, 0.99, 0.999, 1]


@dataclass(frozen=True)
class Landscape:
    """Heights are −∞ wherever the density is undefined, and slopes need no gradient.

    The rows of ``root`` are steps of about one sd. Given a ``blur``, the height at x is the mean
    of the log density at x ± blur. The joint density of a hierarchical model peaks where its
    effects are all equal or all zero, far from its mass; blurred, they keep their spread.
    """

    integrand: Integrand
    root: Array
    blur: Array | None = None

    @property
    def offset(self) -> Array | float:
        return 0.0 if self.blur is None else self.blur

    @property
    def cost(self) -> int:
        """Evaluations for one height."""
        return 1 if self.blur is None else 2

    @property
    def slope_cost(self) -> int:
        return self.cost * (1 if self.integrand.has_gradient else len(self.root))

    @property
    def step_cost(self) -> int:
        return self.cost * len(_TRIALS) + self.slope_cost

    def heights(self, x: Array) -> Array:
        """At points of any shape (..., d)."""
        points = self._blurred(x.reshape(-1, x.shape[-1]))
        values = self.integrand.log_density(points).reshape(self.cost, *x.shape[:-1]).mean(axis=0)
        return np.where(values < np.inf, values, -np.inf)

    def slopes(self, x: Array, heights: Array, axes: Array) -> Array:
        """Along each row of ``axes``, at points whose heights are known. Zero if undefined."""
        if self.integrand.has_gradient:
            gradient = self.integrand.gradient(self._blurred(x)).reshape(self.cost, *x.shape)
            slopes = np.nan_to_num(gradient.mean(axis=0), posinf=0, neginf=0) @ axes.T
        else:
            slopes = (self.heights(x[:, None] + 1e-5 * axes) - heights[:, None]) / 1e-5
        return np.nan_to_num(slopes, posinf=0, neginf=0).clip(-1e100, 1e100)

    def valley(self, a: Array, b: Array) -> float | None:
        """How far along the straight way from a to b its deepest valley lies, if there is one.

        Given several ways, as (ways, d), the highest of them counts at each stage.
        """
        points = a + _ALONG[:, None, None] * np.atleast_2d(b - a)
        heights = self.heights(points).max(axis=1).clip(-1e300)
        rims = np.minimum(*(np.maximum.accumulate(heights[::s])[::s] for s in (1, -1)))
        if not (dips := heights < rims - 0.02).any():
            return None
        return float(np.median(_ALONG[heights == heights[dips].min()]))

    def depths(self, a: Array, b: Array) -> Array:
        """How far the straight way from each of the points a to b falls below its lower end."""
        heights = self.heights(a + _ALONG[:, None, None] * (b - a)).clip(-1e300)
        return np.minimum(heights[0], heights[-1]) - heights.min(axis=0)

    def _blurred(self, x: Array) -> Array:
        return x if self.blur is None else np.vstack([x + self.blur, x - self.blur])


class Climbed(NamedTuple):
    """Where each climb ended, and whether it had ``arrived`` at a maximum by then."""

    points: Array
    heights: Array
    arrived: np.ndarray


def climb(
    land: Landscape,
    starts: Array,
    budget: int,
    rng: np.random.Generator,
    steps: int,
    known: Callable[[Array, Array], np.ndarray] | None = None,
    pinned: np.ndarray | None = None,
) -> Climbed:
    """By L-BFGS from all starts at once, so that a step is two calls of the density.

    Steps lengthen gradually, which keeps a climb in its own basin. As the budget runs down, the
    lowest climbs are given up first. One that reaches a point and height that are ``known`` ends.
    Each may have a ``pinned`` column, which it leaves as it is.
    """
    stop, (count, d) = land.integrand.evaluations + budget, starts.shape
    x, heights = starts.copy(), land.heights(starts)
    slopes, moves, bends = np.zeros((count, d)), *np.zeros((2, _MEMORY, count, d))
    reach, idle = (
        np.full(count, math.sqrt(d) / 2 if pinned is None else 30.0 * d),
        np.zeros(count, dtype=int),
    )
    blocked, stale = np.zeros(count, dtype=bool), np.ones(count, dtype=bool)
    active = np.flatnonzero(np.isfinite(heights))
    barred = np.zeros((count, d)) if pinned is None else land.root.T[pinned]
    barred /= np.sqrt(squared_norm(barred))[:, None] + 1e-300

    def free(rows: np.ndarray, vectors: Array) -> Array:
        return vectors - barred[rows] * np.einsum("nd,nd->n", vectors, barred[rows])[:, None]

    for _ in range(steps):
        affordable = (stop - land.integrand.evaluations) // land.step_cost
        active = active[np.argsort(-heights[active])[: max(affordable // 6, min(affordable, 1), 0)]]
        if not active.size:
            break
        if (moved := active[stale[active]]).size:
            fresh = free(moved, land.slopes(x[moved], heights[moved], land.root))
            bends[0, moved], slopes[moved] = slopes[moved] - fresh, fresh
        step = _direction(slopes[active], moves[:, active], bends[:, active])
        # Against an edge of the support, some coordinates may still be free to move.
        step = free(active, step * (~blocked[active, None] | (rng.random(step.shape) < 0.5)))
        step /= np.maximum(np.sqrt(squared_norm(step)) / reach[active], 1)[:, None]
        trials = x[active] + _TRIALS[:, None, None] * (step @ land.root)
        found = land.heights(trials)
        best, each = found.argmax(axis=0), np.arange(len(active))
        gain, step = found[best, each] - heights[active], step * _TRIALS[best, None]
        up, length = gain > 0, np.sqrt(squared_norm(step))
        moved = active[up]
        x[moved], heights[moved] = trials[best, each][up], found[best, each][up]
        moves[1:, moved], bends[1:, moved] = moves[:-1, moved], bends[:-1, moved]
        moves[0, moved], stale[active] = step[up], up
        reach[active] = np.where(
            up, np.maximum(2 * length, reach[active] / 2), length / 8 + 1e-3 * reach[active]
        )
        blocked[active] = found[1] == -np.inf
        idle[active] = np.where(gain < _GAIN, idle[active] + 1, 0)
        active = active[idle[active] < _PATIENCE]
        if known:
            active = active[~known(x[active], heights[active])]
    return Climbed(x, heights, idle >= _PATIENCE)


def _direction(slopes: Array, moves: Array, bends: Array) -> Array:
    """Nocedal's two loops, newest pair first. A pair that shows no concavity is passed over."""
    curvature = np.einsum("mnd,mnd->mn", moves, bends)
    sizes = np.einsum("mnd,mnd->mn", bends, bends)
    usable = (curvature > 1e-200) & (sizes > 1e-200)
    weights = np.divide(1, curvature, out=np.zeros_like(sizes), where=usable)
    step, shares = slopes.copy(), []
    for move, bend, weight in zip(moves, bends, weights, strict=True):
        shares.append(weight * np.einsum("nd,nd->n", move, step))
        step -= shares[-1][:, None] * bend
    scale = np.divide(curvature[0], sizes[0], out=np.ones(len(step)), where=usable[0])
    # Where the density is convex, as in a heavy tail, the slope says nothing of how far to go.
    convex = ~usable[0] & moves[0].any(axis=1)
    step *= scale[:, None]
    for move, bend, weight, share in zip(
        moves[::-1], bends[::-1], weights[::-1], shares[::-1], strict=True
    ):
        step += (share - weight * np.einsum("nd,nd->n", bend, step))[:, None] * move
    onward = slopes * np.sqrt(squared_norm(moves[0]) / (squared_norm(slopes) + 1e-200))[:, None]
    return np.nan_to_num(np.where(convex[:, None], 2 * onward, step), posinf=0, neginf=0)
