"""Where two densities are compared: in the posterior, around it, and across the prior."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import optimize, special

from validation.backends.base import Backend, points_of
from validation.backends.frameworks import draws_of
from validation.backends.sampling import Effort
from validation.checks.diff.mapping import dimension
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.evidence.integrand import Integrand
from validation.evidence.mass.sampler import CHAINS, sample
from validation.evidence.modes.search import FAINT, Search

_WORK = 10**9  # for each stage, in the units of Backend.cost: about a second
_ENTRIES = 4_000_000  # points × dimension
_PRIOR_DRAWS, _STEPS = 48, 30
_SEARCH, _MOST_MODES = 6000, 16  # evaluations in a round
_LAPLACE_DIMENSION, _LAPLACE_EFFICIENCY = 200, 0.1


@dataclass(frozen=True, eq=False)
class Places:
    """Shuffled points of one model. They are where to look, and estimate nothing.

    `around` fills the gaps between the posterior's `draws` and reaches well past them. `afar` are
    `scattered` points. `floor` is the lowest log
    density that a draw has.
    """

    draws: Array
    around: Array
    afar: Array
    floor: float

    @classmethod
    def of(cls, backend: Backend, afar: Array, rng: Generator) -> Self:
        size, cost = dimension(backend), backend.cost()
        count = int(np.clip(min(_WORK // cost, _ENTRIES // size), 400, 20_000))
        density = Integrand(backend.log_density, backend.gradient if backend.has_gradient else None)
        with np.errstate(all="ignore"):
            summit = _summit(backend, afar)
            draws = _by_laplace(backend, summit, min(count, 4000), rng)
            if draws is None:
                draws = _by_chains(backend, density, summit, rng)
            draws = rng.permutation(
                np.vstack([draws, *_elsewhere(backend, density, draws, afar, rng)])
            )
        # Differences between draws have the posterior's own shape, whatever that is.
        base, head, tail = draws[rng.integers(len(draws), size=(3, count))]
        steps = (head - tail) * np.exp(rng.uniform(np.log(0.1), np.log(4), (count, 1)))
        # In many dimensions, a point is in the tail of one coordinate only if the others stay.
        steps[::3] *= 2 * (np.arange(size) == rng.integers(size, size=(len(steps[::3]), 1)))
        floor = float(backend.log_density(draws).min())
        return cls(draws, rng.permutation(base + steps), afar, floor)

    def some(self, count: int) -> Array:
        """Half of them are draws."""
        afar = self.afar[: count // 4]
        return np.vstack([self.draws[: count // 2], afar, self.around[: count // 2 - len(afar)]])


def scattered(backend: Backend, rng: Generator) -> Array:
    """From the prior and beyond it, and about the origin."""
    shape = _PRIOR_DRAWS // 2, dimension(backend)
    found = [rng.normal(size=shape) * np.geomspace(0.3, 2.5, shape[0])[:, None]]
    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # if it cannot be drawn
        drawn = [backend.simulate(rng) for _ in range(_PRIOR_DRAWS)]
        values = {p.name: np.array([d[p.name] for d in drawn]) for p in backend.parameters}
        found.append(prior := backend.unconstrain(values))
        # Where prior and data conflict, a mode can lie where the prior never goes.
        middle = np.median(prior[np.isfinite(prior).all(1)], axis=0)
        found.append(middle + (prior - middle) * np.geomspace(2, 20, len(prior))[:, None])
    points = rng.permutation(np.vstack(found))
    return points[np.isfinite(points).all(1)]


def _summit(backend: Backend, points: Array) -> Array:
    """Climbed from the best of the points."""

    def surprise(point: Array) -> tuple[float, Array]:
        value = np.nan_to_num(-backend.log_density(point[None])[0], nan=1e300, posinf=1e300)
        return value, np.nan_to_num(-backend.gradient(point[None])[0], posinf=0, neginf=0)

    for spread in (1, 4, 16, 64, 256):  # a cut may leave out all that the prior usually gives
        heights = backend.log_density(spread * points)
        if (alive := np.isfinite(heights)).any():
            points, heights = spread * points[alive], heights[alive]
            break
    else:
        raise InputError("a model's density is zero or NaN wherever it was tried")
    start = points[heights.argmax()]
    if not backend.has_gradient:
        return start
    top = optimize.minimize(surprise, start, jac=True, method="L-BFGS-B", options={"maxfun": 100})
    return top.x if -top.fun > heights.max() else start


def _by_laplace(backend: Backend, summit: Array, count: int, rng: Generator) -> Array | None:
    """Resampled from a normal approximation. None unless the weights show that it fits."""
    if not backend.has_gradient or len(summit) > _LAPLACE_DIMENSION:
        return None
    steps = np.diag(1e-6 * np.maximum(np.abs(summit), 1))
    bends = (backend.gradient(summit - steps) - backend.gradient(summit + steps)) / steps.sum(0)
    try:
        root = np.linalg.inv(np.linalg.cholesky((bends + bends.T) / 4))
    except np.linalg.LinAlgError:
        return None
    # One step of Newton's finishes a climb that a bad scaling has slowed.
    centre = summit + root.T @ root @ backend.gradient(summit[None])[0]
    z = rng.normal(size=(count, len(summit)))
    log_weights = backend.log_density(centre + z @ root) + (z**2).sum(1) / 2
    weights = special.softmax(np.nan_to_num(log_weights, nan=-np.inf, neginf=-np.inf))
    if not 1 / (weights @ weights) > _LAPLACE_EFFICIENCY * count:
        return None
    return centre + z[rng.choice(count, count, p=weights)] @ root


def _by_chains(backend: Backend, density: Integrand, summit: Array, rng: Generator) -> Array:
    """Short chains on the batched density; or the model's own sampler, if they do not settle."""
    chains = 2 * int(np.clip(_WORK // (2000 * backend.cost()), 4, CHAINS // 2))
    starts = np.tile(summit, (chains, 1))
    near = starts + rng.normal(0, 0.03, starts.shape)
    starts = np.where(np.isfinite(backend.log_density(near))[:, None], near, starts)
    draws = sample(density, starts, _STEPS, rng)
    first, last = (backend.log_density(draws[:, at]) for at in (0, -1))
    moving = (draws[:, 0] != draws[:, -1]).any(1).mean() > 0.8
    if not (moving and np.median(last - first) < 2 + np.sqrt(len(summit) / 2)):
        draws = points_of(
            backend, draws_of(backend, None, int(rng.integers(2**31)), Effort(500, 4))
        )
    return draws.reshape(-1, len(summit))


def _elsewhere(
    backend: Backend, density: Integrand, draws: Array, afar: Array, rng: Generator
) -> list[Array]:
    """Points from each other mode that a search finds."""
    each_round = int(np.clip(_WORK // (4 * backend.cost()), 500, _SEARCH))
    variables = [np.r_[parameter.columns] for parameter in backend.parameters]
    limit = density.evaluations + 4 * each_round
    search = Search(density, [draws], variables, lambda at: at, None, afar, rng)
    survey, found = search.run(afar[:0], each_round, limit, _MOST_MODES), []
    for i in np.argsort(-survey.shares())[:_MOST_MODES]:
        if survey.shares()[i] > FAINT:
            mode = survey.modes[i]
            points = mode.centre + rng.normal(size=draws[::4].shape) @ mode.root
            found.append(
                points[backend.log_density(points) > mode.height - 10 - 2 * draws.shape[1]]
            )
    return found
