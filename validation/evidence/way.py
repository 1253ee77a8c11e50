"""One way to the integral, and how many points to spend on it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from validation.core.arrays import Array
from validation.evidence.bridging import bridge
from validation.evidence.fitting import Fitted
from validation.evidence.integrand import Integrand
from validation.evidence.result import Evidence

BRIEF = 3e8
"""Nanoseconds: less than it takes to find a better way."""
_AIM = 0.75  # of the target, so that few runs end above it
_SHORT = 1000  # points
_PILOT_WORK, _PILOT_POINTS = 4e7, 4000  # at most, in nanoseconds and points


@dataclass(frozen=True)
class Way:
    """A flow over some of the coordinates, with any others integrated out.

    Attributes
    ----------
    integrand, steady
        The density of the ``draws``, and the same without any noise that its values have.
    work
        Rough nanoseconds for each point.
    evaluations
        Those of the whole density that a point is likely to take.
    points
        The fewest that make a bridge, and the most that are worth taking.
    finished
        Makes an estimate of this integral into one of the whole.
    noise
        The variance of the integrand's values.
    pilot
        The error that a run of a known length had. The run is not used again, so nothing that it
        decides can bias an estimate or its error.
    """

    integrand: Integrand
    steady: Integrand
    draws: Array
    labels: np.ndarray
    fitted: Fitted
    work: float
    evaluations: float
    points: tuple[int, int]
    finished: Callable[[Evidence], Evidence] = lambda estimate: estimate
    noise: float = 0.0
    pilot: tuple[float, int] | None = None

    def affordable(self, work: float, evaluations: int) -> int:
        fewest, most = self.points
        return int(min(max(work / self.work, fewest), most, evaluations / self.evaluations))

    def bridged(self, points: int, rng: np.random.Generator) -> Evidence:
        return self.finished(
            bridge(self.integrand, self.draws, self.labels, self.fitted, points, rng)
        )

    def explored(self, points: int, target: float, rng: np.random.Generator) -> Self:
        fitted = self.fitted.explored(self.steady, points, target, rng)
        return replace(self, fitted=fitted, pilot=None)

    def piloted(self, evaluations: int, rng: np.random.Generator) -> Self:
        """With a pilot, which takes up to a fifth of these evaluations."""
        if self.pilot:
            return self
        points = min(self.affordable(_PILOT_WORK, evaluations // 5), _PILOT_POINTS)
        return (
            self.after(self.bridged(points, rng), points) if points >= self.points[0] // 2 else self
        )

    def after(self, estimate: Evidence, points: int) -> Self:
        """A very short run's error is mostly allowances for its few draws, which soon vanish."""
        most = math.sqrt(3 * (self.fitted.loss + self.noise) / points)
        error = min(estimate.mcse, most) if points < _SHORT else estimate.mcse
        return replace(self, pilot=(error, points))

    def error_at(self, points: int) -> float:
        """By the square-root law, which quasi-Monte Carlo can only better."""
        error, taken = self.pilot or (math.sqrt(self.fitted.loss + self.noise), 1)
        return error * math.sqrt(taken / max(points, 1))

    @property
    def merit(self) -> float:
        """The error at equal time, up to a constant."""
        return self.error_at(1) * math.sqrt(self.work)

    def points_for(self, target: float) -> int:
        """And at least twice a pilot's, since the tests of the draws need that many."""
        needed = min((self.error_at(1) / (_AIM * target)) ** 2, 1e15)
        return int(max(needed, 2 * min(_PILOT_WORK / self.work, _PILOT_POINTS), 2 * self.points[0]))
