"""The caller's density and draws, checked."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.evidence.result import Mirrors

Function = Callable[[Array], ArrayLike]
_Exact = Callable[[Array], Array]
InRuns = Callable[[np.ndarray], tuple[Function, int]]

MIN_DRAWS = 40
MAX_DIMENSION = 5000
BATCH = 4096
_USUAL_COST = 2000


class OverBudgetError(Exception):
    """The next call would exceed the evaluations that are allowed."""


class Integrand:
    """A log density and its optional gradient, called in batches and counted.

    One that is computed from a ``source`` reports the evaluations of that source. A gradient
    counts as ``gradient_cost`` evaluations. A ``partial`` one is NaN where it could not be
    computed, which is no fault of the model.

    ``cost`` is in rough nanoseconds for a value. Both can be far less for ``runs`` of points that
    differ only in some columns: given those, it returns a gradient in them alone, and that cost.
    """

    def __init__(
        self,
        log_density: Function,
        gradient: Function | None,
        source: "Integrand | None" = None,
        gradient_cost: int = 1,
        *,
        partial: bool = False,
        cost: float | None = None,
        runs: InRuns | None = None,
    ) -> None:
        if not callable(log_density) or not (gradient is None or callable(gradient)):
            raise InputError("log_density and gradient must be functions of an (n, d) array")
        self._log_density, self._gradient = log_density, gradient
        self.has_gradient, self.gradient_cost = gradient is not None, gradient_cost
        self.partial, self._source, self._calls = partial, source, 0
        self.cost: float = cost or (source.cost if source else _USUAL_COST)
        self._runs, self._limit = runs, sys.maxsize

    @property
    def evaluations(self) -> int:
        return self._source.evaluations if self._source else self._calls

    @property
    def allowed(self) -> int:
        """How many more evaluations, if it is `limited`."""
        return self._limit - self.evaluations

    def plus(self, log_factor: _Exact, its_gradient: _Exact | None) -> "Integrand":
        """The density times a factor that costs next to nothing."""
        slope = its_gradient if self.has_gradient else None
        return Integrand(
            lambda x: self.log_density(x) + log_factor(x),
            slope and (lambda x: self.gradient(x) + slope(x)),
            self,
        )

    def limited(self, most: int) -> "Integrand":
        """The same, but raising `OverBudgetError` rather than exceed this many evaluations."""
        same = Integrand(self.log_density, self.gradient if self.has_gradient else None, self)
        same._limit, same._runs = most, self._runs and self._counted_runs
        return same

    def in_runs(self, inner: np.ndarray) -> "Integrand":
        """For points that come in runs with the other columns fixed, whose slopes go unread."""
        if self._runs is None or not self.has_gradient:
            return self
        gradient, cost = self._counted_runs(inner)
        return Integrand(self.log_density, gradient, self, cost=cost)

    def _counted_runs(self, inner: np.ndarray) -> tuple[Function, int]:
        assert self._runs is not None
        gradient, cost = self._runs(inner)
        return lambda points: self._call(gradient, "gradient", points, points.shape[1:]), cost

    def forgiving(self) -> "Integrand":
        """The same, but NaN where the function raises, as it may far from the posterior."""

        def guarded(function: _Exact, axes: int) -> _Exact:
            def call(points: Array) -> Array:
                try:
                    return function(points)
                except InputError:
                    raise
                except (ArithmeticError, ValueError):
                    if len(points) == 1:
                        return np.full(points.shape[:axes], np.nan)
                    return np.concatenate([call(half) for half in np.array_split(points, 2)])

            return call

        gradient = guarded(self.gradient, 2) if self.has_gradient else None
        return Integrand(guarded(self.log_density, 1), gradient, self)

    def log_density(self, points: Array) -> Array:
        """Values as they come, NaN and infinities included."""
        return self._call(self._log_density, "log_density", points, ())

    def at_draws(self, draws: Array) -> Array:
        """The log density at posterior draws, where it has to be finite."""
        values = self.log_density(draws)
        if not np.isfinite(values).all():
            bad = values[~np.isfinite(values)]
            raise InputError(
                f"the log density is {bad[0]} at {len(bad)} of {len(values)} posterior draws "
                "checked: they cannot be draws from this model"
            )
        return values

    def gradient(self, points: Array) -> Array:
        assert self._gradient is not None
        self._calls += (self.gradient_cost - 1) * len(points)
        return self._call(self._gradient, "gradient", points, points.shape[1:])

    def scores(self, points: Array, values: Array) -> Array | None:
        """The gradient at draws, by differences if need be; None unless finite throughout."""
        if self.has_gradient:
            result = self.gradient(points)
        else:
            # Steps follow each coordinate's spread given the others, the scale on which it acts.
            spread = points.std(axis=0)
            correlation = np.atleast_2d(np.corrcoef(points.T)) + 1e-12 * np.eye(len(spread))
            steps = 1e-5 * spread / np.sqrt(np.diag(np.linalg.inv(correlation)))
            slopes = [(self.log_density(points + h) - values) / h.sum() for h in np.diag(steps)]
            result = np.column_stack(slopes)
        return result if np.isfinite(result).all() else None

    def _call(self, function: Function, name: str, points: Array, shape: tuple[int, ...]) -> Array:
        if len(points) > self.allowed:
            raise OverBudgetError
        results = [np.empty((0, *shape))]
        for start in range(0, len(points), BATCH):
            batch = points[start : start + BATCH].copy()  # the function may write to it
            with np.errstate(all="ignore"):
                result = np.asarray(function(batch), dtype=float)
            if result.shape != (len(batch), *shape):
                raise InputError(
                    f"{name} must return shape {(len(batch), *shape)} for points of shape "
                    f"{batch.shape}, not {result.shape}"
                )
            results.append(result)
        self._calls += len(points)
        return np.concatenate(results)


@dataclass(frozen=True)
class Problem:
    """A density and its draws, perhaps restated as another with the same integral.

    ``doubts`` and ``notes`` are what the restating gave cause to tell the user. ``placed`` maps any
    point to its equivalent in the region that now holds the mass, such as one labelling.
    """

    integrand: Integrand
    draws: Array
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    placed: _Exact = np.asarray
    mirrors: Mirrors | None = None

    def restated(self, integrand: Integrand, draws: Array, placed: _Exact) -> Self:
        before = self.placed
        return replace(self, integrand=integrand, draws=draws, placed=lambda x: placed(before(x)))

    def doubted(self, reason: str) -> Self:
        return replace(self, doubts=(*self.doubts, reason))

    def noted(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))


def numbered(dimension: int) -> list[str]:
    """Labels for coordinates that have no names."""
    return [f"coordinate {j}" for j in range(dimension)]


def checked_draws(points: ArrayLike, labels: Sequence[str] = ()) -> Array:
    """``points`` as a (chain, draw, d) array that a proposal can be fitted to."""
    try:
        draws = np.asarray(points, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError("points must be an array of numbers, shape (chain, draw, d)") from error
    if draws.ndim != 3 or 0 in draws.shape:
        raise InputError(f"points must have shape (chain, draw, d), not {draws.shape}")
    chains, length, d = draws.shape
    if chains * length < MIN_DRAWS or length < 16:
        raise InputError(
            f"too few draws: {chains} chains of {length}; at least 16 in each chain and "
            f"{MIN_DRAWS} in all are needed, and thousands are usual"
        )
    if d > MAX_DIMENSION:
        raise InputError(f"{d} dimensions is more than the limit of {MAX_DIMENSION}")
    if not np.isfinite(draws).all():
        raise InputError("the draws contain NaN or infinite values")
    stuck = np.flatnonzero(np.ptp(draws[:, : length // 2], axis=(0, 1)) == 0)
    if stuck.size:
        label = (labels or numbered(d))[stuck[0]]
        raise InputError(f"{label} does not move in the draws: the sampler is stuck")
    return draws
