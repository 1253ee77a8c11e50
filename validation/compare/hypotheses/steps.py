"""For each condition of a hypothesis, a direction along which it can be solved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from validation.compare.hypotheses.probing import (
    Cloud,
    Function,
    along,
    crossing,
    differences,
    span,
)
from validation.core.arrays import Array

_REACH = np.geomspace(0.05, 1000, 45)
_GRID = np.r_[-_REACH[::-1], 0, _REACH]
_SINGLE_COLUMNS = 6  # that are tried
_MOST_SHEARED = 200  # columns


class Limit(NamedTuple):
    """A `Bound` on a function of unconstrained points."""

    at: Function
    low: float
    high: float
    label: str

    @property
    def is_equality(self) -> bool:
        return self.low == self.high

    @property
    def levels(self) -> list[float]:
        return [level for level in {self.low, self.high} if np.isfinite(level)]

    def slack(self, points: Array) -> Array:
        """Positive inside."""
        values = self.at(points)
        with np.errstate(invalid="ignore"):
            slack = np.fmin(values - self.low, self.high - values)
        return np.where(np.isnan(slack), -np.inf, slack)


@dataclass(frozen=True)
class Step:
    """Along `direction`, the limit holds on one interval, or at one point.

    Attributes
    ----------
    normals
        Rows that span the normals of its boundary. A later step must be orthogonal to them.
    active
        The same, with whatever else changes its `slope`.
    offsets
        If its boundaries are planes: the `ends` at the origin.
    rate
        An equality's slope, if that is the same everywhere.
    """

    limit: Limit
    direction: Array
    normals: Array
    active: Array
    offsets: Array | None = None
    rate: float | None = None

    def ends(self, points: Array) -> Array:
        """How far along the direction from each point its two boundaries lie: (n, 2)."""
        if self.offsets is not None:
            return self.offsets - (points @ self.normals[0])[:, None]
        at, low, high, _ = self.limit
        upper = crossing(at, points, self.direction, high)
        lower = upper if low == high else crossing(at, points, self.direction, low, last=True)
        return np.column_stack([lower, upper])

    def slope(self, points: Array) -> Array:
        if self.rate is not None:
            return np.full(len(points), self.rate)
        return differences(self.limit.at, points, self.direction[None], 1e-4)[:, 0]


def step_for(
    limit: Limit,
    earlier: Sequence[Step],
    cloud: Cloud,
    variables: Sequence[np.ndarray],
    sheared: np.ndarray,
) -> Step | None:
    """A step that moves only the columns of some `variables`, and keeps the earlier boundaries.

    The columns `sheared` move too, as the cloud says that they would. The step's coordinate is
    then uncorrelated with the others, so that bending it does not bend them.
    """
    involved = cloud.acting_on(limit.at, cloud.columns)
    free = np.setdiff1d(sheared, involved) if len(sheared) <= _MOST_SHEARED else sheared[:0]
    gradient = np.zeros(len(cloud.spread))
    gradient[involved] = np.median(
        differences(limit.at, cloud.probes(0.1), cloud.axes(involved), 1e-4), axis=0
    )
    normals = np.vstack([gradient[None][:0], *(step.normals for step in earlier)]) * cloud.spread
    shapes = []
    for columns in _choices(involved, variables, gradient):
        direction = _conjugate(gradient, normals, cloud, np.r_[columns, free])
        if direction is not None:
            shapes.append((_shape(limit, direction, cloud), direction))
            if shapes[-1][0] == 0:
                break
    for shape, direction in sorted(shapes, key=lambda pair: pair[0]):
        step = _measured(limit, direction, cloud, involved) if shape < 3 else None
        # A function that falls in places may cross again where no probe went.
        if step and (shape < 2 or step.offsets is not None or limit.is_equality):
            return step
    return None


def _choices(
    involved: np.ndarray, variables: Sequence[np.ndarray], gradient: Array
) -> Iterator[np.ndarray]:
    """All the columns that may move; then each variable's, from the last; then single ones."""
    each = [np.intersect1d(involved, columns) for columns in reversed(variables)]
    every = np.sort(np.concatenate([involved[:0], *each]))
    strongest = every[np.argsort(-np.abs(gradient[every]))][:_SINGLE_COLUMNS]
    for columns in dict.fromkeys(map(tuple, [every, *each, *strongest[:, None]])):
        yield np.array(columns, dtype=int)


def _conjugate(gradient: Array, normals: Array, cloud: Cloud, columns: np.ndarray) -> Array | None:
    """The steepest direction in the cloud's metric, one sd long. Inputs are in spreads."""
    if not gradient[columns].any():
        return None
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    room = linalg.null_space(np.vstack([span((normals / lengths)[:, columns]), 0 * columns]))
    pull = gradient[columns] @ room
    if np.linalg.norm(pull) <= 1e-6 * np.linalg.norm(gradient):
        return None
    z = cloud.standardised[:, columns]
    ridge = 1e-10 + (len(columns) / len(z)) ** 3
    covariance = np.atleast_2d(np.cov(z.T)) + ridge * np.eye(len(columns))
    best = np.linalg.solve(room.T @ np.linalg.solve(covariance, room), pull)
    direction = np.zeros(len(gradient))
    direction[columns] = room @ best / np.sqrt(best @ pull)
    return direction * cloud.spread


@np.errstate(all="ignore")
def _shape(limit: Limit, direction: Array, cloud: Cloud) -> int:
    """Along many lines it is 0: straight; 1: rising; 2: crossing each level upwards; or 3."""
    values = along(limit.at, cloud.probes(100, 24), np.outer(_GRID, direction))
    values = np.where(np.isfinite(values), values, np.nan)
    rounding = 1e-12 * np.abs(values)
    if not (np.fmax.accumulate(values, axis=1) > values + rounding).any():
        slopes = np.diff(values[:8]) / np.diff(_GRID)
        return int(not np.allclose(slopes, slopes[:, :1], 1e-4, 0))
    for level in limit.levels:
        above = np.maximum.accumulate(values > level + rounding, axis=1)
        if (above & (values < level - rounding)).any():
            return 3
    return 2


def _measured(limit: Limit, direction: Array, cloud: Cloud, involved: np.ndarray) -> Step | None:
    """With the normals of its boundary. None if no line meets that."""
    probes, axes = cloud.probes(3, 24), cloud.axes(involved)
    step = Step(limit, direction, axes[:0], axes[:0])
    ends = step.ends(probes)
    if not np.isfinite(ends).any():
        return None
    slopes = differences(step.ends, probes, axes, 1e-2).transpose(0, 2, 1)[np.abs(ends) < 1e7]
    normals = span(slopes) if len(slopes) else np.eye(len(involved))
    active = normals
    if limit.is_equality:
        met = np.isfinite(ends[:, 0])
        on_it = probes[met] + ends[met, :1] * direction
        if not (along(limit.at, on_it, direction[None]) > limit.low).any():
            return None  # it has only reached its limit, by rounding
        bends = differences(lambda x: np.log(step.slope(x)), on_it, axes, 1e-2)
        active = span(np.vstack([normals, bends]))
        if np.allclose(rates := step.slope(on_it), rates[0], 1e-8, 0):
            step = replace(step, rate=float(np.median(rates)))
    dual = axes / cloud.spread**2
    step = replace(step, normals=normals @ dual, active=active @ dual)
    if len(normals) != 1:
        return step
    normal = step.normals / (step.normals @ direction)
    plane = replace(step, normals=normal, offsets=ends[0] + probes[0] @ normal[0])
    return plane if np.allclose(plane.ends(probes), ends, 1e-7, 1e-7) else step
