"""The integral of a density over a hypothesis, by the evidence estimator."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np
from numpy.random import Generator

from validation.compare.hypotheses.chart import Chart
from validation.compare.hypotheses.drawing import draws_from
from validation.compare.hypotheses.probing import Cloud, Function
from validation.compare.hypotheses.steps import Limit, Step, step_for
from validation.core.arrays import Array, strided
from validation.core.errors import InputError
from validation.evidence.budget import DEFAULT_BUDGET, Budget
from validation.evidence.estimator import integrate
from validation.evidence.integrand import Integrand, checked_draws
from validation.evidence.mass.sampler import CHAINS
from validation.evidence.result import Evidence, pooled_error
from validation.evidence.space import Space

_ENOUGH_INSIDE = 300  # draws, to need no others
GOAL = 0.002
_PARTICLES, _LEVELS, _MOVES = 256, 300, 8


@dataclass(frozen=True, eq=False)
class Measure:
    """A density of some `columns` of a model's points. The others stay as they are in `points`.

    Attributes
    ----------
    points : (chain, draw, d)
        Its draws, if they were `drawn` from it; otherwise only a rough guide.
    prior
        The same density without its likelihood, where the estimator starts to look for modes.
    sheared
        Whether columns may be mixed, which helps the proposal but hides symmetries.
    goal
        An error above this is worth another attempt.
    """

    density: Integrand
    points: Array
    columns: np.ndarray
    space: Space
    drawn: bool = True
    prior: Integrand | None = None
    budget: Budget = DEFAULT_BUDGET
    sheared: bool = True
    goal: float = GOAL

    @property
    def flat(self) -> Array:
        return self.points.reshape(-1, self.points.shape[2])

    @cached_property
    def cloud(self) -> Cloud:
        return Cloud(self.flat, self.columns)

    def sampled(self, rng: Generator) -> "Measure":
        """With draws of its own."""
        whole = Restricted(self, [], [])
        draws = whole.own_draws(rng, thorough=True)
        assert draws is not None
        points = whole.points(draws.reshape(-1, draws.shape[2])).reshape(*draws.shape[:2], -1)
        return replace(self, points=points, drawn=True)

    def within(self, limits: Sequence[Limit], equalities: Sequence[Step] = ()) -> "Restricted":
        """Limits that no step can solve are left as walls. The tightest have the first choice."""
        steps, walls, cloud = list(equalities), [], self.cloud
        sheared = (
            np.setdiff1d(self.columns, self.space.angles) if self.sheared else cloud.columns[:0]
        )
        for limit in sorted(limits, key=lambda each: (each.slack(cloud.points) > 0).sum()):
            if step := step_for(limit, steps, cloud, self.space.variables, sheared):
                steps.append(step)
            else:
                walls.append(limit)
        return Restricted(self, steps, walls)


class Restricted:
    """A measure on one cell, as a density of the columns that its `Chart` leaves in use."""

    def __init__(self, measure: Measure, steps: Sequence[Step], walls: Sequence[Limit]) -> None:
        self._measure, self._chart, self._walls = measure, Chart(steps, measure.cloud), walls
        self._kept = np.setdiff1d(measure.columns, self._chart.idle)
        self._units = [_unit(wall.at(measure.cloud.points)) for wall in walls]
        self.draws: Array | None = None

    def _whole(self, u: Array) -> Array:
        whole = np.tile(self._measure.cloud.centre, (len(u), 1))
        whole[:, self._kept] = u
        return whole

    def points(self, u: Array) -> Array:
        return self._chart.forward(self._whole(u))[0]

    def _slack(self, u: Array) -> Array:
        """From the nearest wall, in its `_unit`."""
        if not self._walls:
            return np.full(len(u), np.inf)
        x, pairs = self.points(u), zip(self._walls, self._units, strict=True)
        return np.array([wall.slack(x) / unit for wall, unit in pairs]).min(axis=0)

    def _integrand(self, density: Integrand, floor: float = 0.0, smooth: bool = True) -> Integrand:
        def log_density(u: Array) -> Array:
            inside = self._chart.log_density(density.log_density, self._whole(u))
            return np.where(self._slack(u) > floor, inside, -np.inf)

        def gradient(u: Array) -> Array:
            return self._chart.gradient(density.gradient, self._whole(u))[:, self._kept]

        return Integrand(log_density, gradient if smooth and density.has_gradient else None)

    def integral(self, rng: Generator) -> Evidence | None:
        """None if no point of the cell could be found at which the density is positive."""
        measure, kept = self._measure, self._kept
        if not len(kept):
            self.draws = np.zeros((1, 1, 0))
            (value,) = self._integrand(measure.density).log_density(self.draws[0])
            return Evidence(float(value), 1e-8) if np.isfinite(value) else None
        best, best_draws = None, None
        for found in self._attempts(rng):
            if best is None or (not found.reliable, found.mcse) < (not best.reliable, best.mcse):
                best, best_draws = found, self.draws
            if best.reliable and best.mcse <= measure.goal:
                break
        self.draws = best_draws
        return best

    def _attempts(self, rng: Generator) -> Iterator[Evidence]:
        """Estimates, from the cheapest draws on."""
        measure = self._measure
        u, inside = self._chart.inverse(measure.flat)
        u = u[:, self._kept]
        within_walls = self._slack(u) > 0
        # A flow that is fitted to gradients takes no notice of walls.
        smooth = bool(within_walls.mean() > 0.05)
        given = u[inside & within_walls]
        if measure.drawn and len(given) >= _ENOUGH_INSIDE:
            # A chain's visits to a region are a chain for the density that is cut to it.
            self.draws = given[: len(given) // 4 * 4].reshape(4, -1, u.shape[1])
        else:
            self.draws = self.own_draws(rng)
        if self.draws is None:
            return
        yield self._estimate(u, smooth, rng)
        steps = self._chart.steps
        if measure.drawn and len(given) >= _ENOUGH_INSIDE and steps:
            # Bending a coordinate can spoil a shape that a flow fits exactly, such as a funnel.
            walled = Restricted(measure, [], [*self._walls, *(step.limit for step in steps)])
            yield from islice(walled._attempts(rng), 1)
        starts, integrand = self.draws.reshape(-1, u.shape[1]), self._integrand(measure.density)
        self.draws = draws_from(integrand, starts, measure.budget.most, rng, thorough=True)
        yield self._estimate(u, smooth, rng)

    def _estimate(self, starts: Array, smooth: bool, rng: Generator) -> Evidence:
        measure, seed = self._measure, int(rng.integers(2**31))
        integrand = self._integrand(measure.density, smooth=smooth)
        prior = measure.prior and self._integrand(measure.prior, smooth=smooth)
        space, starts = measure.space.part(self._kept), starts[strided(len(starts), 16)]
        try:
            draws = checked_draws(self.draws, space.names)  # type: ignore[arg-type]
            with np.errstate(all="ignore"):
                found = integrate(
                    integrand, draws, space, seed, "flow", measure.budget, prior, starts
                )
        except InputError as error:
            return Evidence(0.0, math.inf, False, (str(error),))
        return found.qualified(self._leaks(draws))

    def _leaks(self, draws: Array) -> list[str]:
        """The steps were learnt near the model's draws, and are tested where they were used."""
        flat = draws.reshape(-1, draws.shape[2])
        x = self.points(flat[strided(len(flat), 500)])
        return [
            f"the boundary of {step.limit.label} bends where it was taken to be straight"
            for step in self._chart.steps
            if (step.limit.slack(x) < -1e-3 * np.abs(step.slope(x)) - 1e-12).mean() > 0.002
        ]

    def own_draws(self, rng: Generator, *, thorough: bool = False) -> Array | None:
        if (starts := self._starts(rng)) is None:
            return None
        integrand, most = self._integrand(self._measure.density), self._measure.budget.most
        return draws_from(integrand, starts, most, rng, thorough=thorough)

    def _starts(self, rng: Generator) -> Array | None:
        """Points inside the cell, at which the density is positive."""
        cloud, density = self._measure.cloud, self._measure.density
        fixed = [step.limit for step in self._chart.steps if step.limit.is_equality]
        unwalled = partial(self._chart.log_density, density.log_density)
        for x in (_regressed(cloud, fixed), cloud.points, cloud.probes(30, 4000)):
            with np.errstate(all="ignore"):
                u = self._chart.inverse(x)[0]
                u = u[np.isfinite(unwalled(u))][:, self._kept]
            if len(u) >= CHAINS:
                inside = self._slack(u) > 0
                return u[inside] if inside.sum() >= CHAINS else self._climbed(u, rng)
        return None

    @np.errstate(all="ignore")
    def _climbed(self, u: Array, rng: Generator) -> Array | None:
        """Through the walls by stages, keeping the nearest points (Au and Beck 2001)."""
        u = np.resize(u[np.argsort(-self._slack(u))], (_PARTICLES, u.shape[1]))
        floor = -np.inf
        for _ in range(_LEVELS):
            slack = self._slack(u)
            before, floor = floor, min(float(np.sort(slack)[_PARTICLES * 2 // 3]), 0.0)
            if not floor > before + 1e-9 or not (slack > floor).any():
                break
            u = u[rng.choice(np.flatnonzero(slack > floor), _PARTICLES)]
            at = self._integrand(self._measure.density, floor).log_density
            values = at(u)
            for _ in range(_MOVES):  # differential evolution, which needs no tuning
                sizes = np.exp(rng.normal(size=(_PARTICLES, 1))) / math.sqrt(u.shape[1])
                new = at(tried := u + sizes * (rng.permutation(u) - rng.permutation(u)))
                taken = new - values > -rng.exponential(size=_PARTICLES)
                u[taken], values[taken] = tried[taken], new[taken]
            if floor == 0:
                return u
        return None


def _unit(values: Array) -> float:
    """Of a wall's slack. It is at most 1, so that the least slack there is does not underflow."""
    finite = values[np.isfinite(values)]
    return float(finite.std()) if finite.size and 1e-3 < finite.std() < 1 else 1.0


def _regressed(cloud: Cloud, equalities: Sequence[Limit]) -> Array:
    """The points given the equalities, were everything Gaussian."""
    x = cloud.points
    if not equalities:
        return x
    gaps = np.nan_to_num(np.column_stack([limit.at(x) - limit.low for limit in equalities]))
    return x - gaps @ np.linalg.lstsq(gaps - gaps.mean(0), x - x.mean(0))[0]


def times(measure: Measure, log_factor: Function, gradient: Function) -> Measure:
    """With its density and its prior times a factor."""
    prior = measure.prior and measure.prior.plus(log_factor, gradient)
    return replace(measure, density=measure.density.plus(log_factor, gradient), prior=prior)


def total(parts: Sequence[Evidence]) -> Evidence:
    """The sum of independent integrals."""
    value = float(np.logaddexp.reduce([part.log_evidence for part in parts]))
    errors = [((math.exp(p.log_evidence - value) * p.mcse) ** 2, p.error_df) for p in parts]
    return _pooled(value, errors, parts)


def ratio(above: Evidence, below: Evidence) -> Evidence:
    """Of independent integrals."""
    errors = [(part.mcse**2, part.error_df) for part in (above, below)]
    return _pooled(above.log_evidence - below.log_evidence, errors, (above, below))


def _pooled(value: float, errors: list[tuple[float, float]], parts: Sequence[Evidence]) -> Evidence:
    mcse, error_df = pooled_error(errors)
    doubts = [part.warnings[0] for part in parts if not part.reliable]
    return Evidence(value, mcse, error_df=error_df).qualified(list(dict.fromkeys(doubts)))
