"""Coordinates in which a hypothesis fills the whole space.

An equality uses up one coordinate, and an inequality bends one so that its boundary lies at
infinity. The restricted density is then as smooth as the model's, however far out in a tail it
lies, and its integral is an evidence like any other.
"""

from collections.abc import Sequence

import numpy as np

from validation.compare.hypotheses.probing import Cloud, Function, differences, span
from validation.compare.hypotheses.steps import Step
from validation.core.arrays import Array


class Chart:
    """A map from u to points x of the same length, in which each step takes over one column.

    x is the other columns of u, plus a distance along each step's direction. For an inequality
    with ends a and b, that is u + softplus(a − u) − softplus(u − b): u itself, well inside. For an
    equality it is the root, and that column of u is idle.
    """

    def __init__(self, steps: Sequence[Step], cloud: Cloud) -> None:
        self.steps, size = steps, len(cloud.spread)
        self._directions = np.reshape([step.direction for step in steps], (len(steps), size))
        self._pivots = _pivots(self._directions / cloud.spread, steps)
        self._origin, self._others = np.zeros(size), np.ones(size)
        self._origin[self._pivots], self._others[self._pivots] = cloud.centre[self._pivots], 0
        self._log_volume = np.linalg.slogdet(self._directions[:, self._pivots])[1]
        bent = np.array([not step.limit.is_equality for step in steps], dtype=bool)
        self.idle = self._pivots[~bent]
        # The distances depend on u along a few axes only, so their gradient is cheap to difference.
        active = np.vstack([np.zeros((0, size)), *(step.active for step in steps)]) * cloud.spread
        active = span(active / np.linalg.norm(active, axis=1, keepdims=True) * self._others)
        own = (self._pivots[bent, None] == np.arange(size)).astype(float)
        self._axes = np.vstack([active * cloud.spread, own])
        self._dual = np.vstack([active / cloud.spread, own])

    @np.errstate(all="ignore")
    def _placed(self, u: Array) -> Array:
        """The distance along each step, and then the log Jacobian."""
        x, found = self._origin + u * self._others, np.zeros((len(u), len(self.steps) + 1))
        for j, step in enumerate(self.steps):
            (a, b), own = step.ends(x).T, u[:, self._pivots[j]]
            if step.limit.is_equality:
                distance = a
            else:
                up, down = np.logaddexp(0, a - own), np.logaddexp(0, own - b)
                distance = own + up - down
                found[:, -1] += np.log(-np.expm1(a - b)) - up - down
            missed = ~np.isfinite(distance)
            found[:, j], found[missed, -1] = np.where(missed, 0, distance), -np.inf
            x += found[:, j, None] * step.direction
        for step in self.steps:
            if step.limit.is_equality:
                found[:, -1] -= np.log(step.slope(x))
        found[:, -1] = np.where(found[:, -1] < np.inf, found[:, -1] + self._log_volume, -np.inf)
        return found

    def forward(self, u: Array) -> tuple[Array, Array]:
        """The points, and the log Jacobian. For equalities δ = 0 that makes a density of δ."""
        placed = self._placed(u)
        return self._origin + u * self._others + placed[:, :-1] @ self._directions, placed[:, -1]

    @np.errstate(all="ignore")
    def inverse(self, points: Array) -> tuple[Array, np.ndarray]:
        """u, and whether each point is inside. One that is not is taken to near the boundary."""
        across = self._directions[:, self._pivots].T
        distances = np.linalg.solve(across, (points - self._origin)[:, self._pivots].T)
        x = points - distances.T @ self._directions
        u, inside = x.copy(), np.ones(len(x), dtype=bool)
        for step, pivot, distance in zip(self.steps, self._pivots, distances, strict=True):
            a, b = step.ends(x).T
            own = (a < distance) & (distance < b)
            straight = distance + np.log(-np.expm1(a - distance)) - np.log(-np.expm1(distance - b))
            edge = np.nan_to_num(distance.clip(a, b), posinf=0, neginf=0)
            u[:, pivot] = np.where(own, straight, edge + distance - np.median(distance))
            x, inside = x + edge[:, None] * step.direction, inside & own
        return u, inside

    def log_density(self, log_density: Function, u: Array) -> Array:
        x, log_jacobian = self.forward(u)
        return np.where(log_jacobian > -np.inf, log_density(x) + log_jacobian, -np.inf)

    def gradient(self, gradient: Function, u: Array) -> Array:
        """Of `log_density`, from the gradient in x."""
        in_x = gradient(self.forward(u)[0])
        if not len(self._axes):
            return in_x * self._others
        pulls = np.column_stack([in_x @ self._directions.T, np.ones(len(u))])
        moves = differences(self._placed, u, self._axes, 1e-4)
        return in_x * self._others + np.einsum("naj,nj->na", moves, pulls) @ self._dual


def _pivots(directions: Array, steps: Sequence[Step]) -> np.ndarray:
    """Columns in which the directions are independent, by Gaussian elimination."""
    left, chosen = directions.copy(), []
    for row, step in zip(left, steps, strict=True):
        # A column that the limit itself depends on is preferred, and then has the right name.
        chosen.append(j := int((np.abs(row) * (0.01 + step.normals.any(axis=0))).argmax()))
        left -= np.outer(left[:, j], row / row[j])
    return np.array(chosen, dtype=int)
