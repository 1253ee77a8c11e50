"""Where two densities are compared: in the posterior, around it, and across the prior."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import optimize, special

from validation.backends.base import Backend
from validation.backends.sampling import Effort
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.evidence.mass.sampler import CHAINS, sample
from validation.evidence.modes.search import FAINT, Search
from validation.fit.base import Fit

_WORK = 10**9  # for each stage, in the units of Backend.cost: about a second
_ENTRIES = 4_000_000  # points × dimension
_PRIOR_DRAWS, _STEPS = 48, 30
_SEARCH, _MOST_MODES = 6000, 16  # evaluations in a round
_LAPLACE_DIMENSION, _LAPLACE_EFFICIENCY = 200, 0.1


@dataclass(frozen=True, eq=False)
class Places:
    """Shuffled points of one model. They are where to look, and estimate nothing.

    `around` fills the gaps between the posterior's `draws` and reaches well past them. `afar` are
    `scattered` points. `floor` is the lowest log density that a draw has.
    """

    draws: Array
    around: Array
    afar: Array
    floor: float

    @classmethod
    def of(cls, backend: Backend, afar: Array, rng: Generator) -> Self:
        size, count, draws = (
            backend.dimension,
            _affordable(backend),
            rough_draws(backend, afar, rng),
        )
        draws = rng.permutation(np.vstack([draws, *_elsewhere(backend, draws, afar, rng)]))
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


def _affordable(backend: Backend) -> int:
    return int(np.clip(min(_WORK // backend.cost(), _ENTRIES // backend.dimension), 400, 20_000))


@np.errstate(all="ignore")
def rough_draws(backend: Backend, starts: Array, rng: Generator) -> Array:
    """Of the mode that is climbed from the best of `starts`, if possible without a sampler."""
    summit = _summit(backend, starts)
    draws = _by_laplace(backend, summit, min(_affordable(backend), 4000), rng)
    return _by_chains(backend, summit, rng) if draws is None else draws


def scattered(backend: Backend, rng: Generator) -> Array:
    """Points that need no posterior: from the prior, beyond it, and about the origin."""
    shape = _PRIOR_DRAWS // 2, backend.dimension
    found = [rng.normal(size=shape) * np.geomspace(0.3, 2.5, shape[0])[:, None]]
    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # if it cannot be drawn
        found.append(prior := backend.unconstrain(backend.prior_draws(_PRIOR_DRAWS, rng)))
        # Where prior and data conflict, a mode can lie where the prior never goes.
        middle = np.median(prior[np.isfinite(prior).all(1)], axis=0)
        found.append(middle + (prior - middle) * np.geomspace(2, 20, len(prior))[:, None])
    points = rng.permutation(np.vstack(found))
    return points[np.isfinite(points).all(1)]


def _summit(backend: Backend, points: Array) -> Array:
    """A mode, climbed from the highest of the points."""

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


def _by_chains(backend: Backend, summit: Array, rng: Generator) -> Array:
    """Short chains on the batched density; or the model's own sampler, if they do not settle."""
    chains = 2 * int(np.clip(_WORK // (2000 * backend.cost()), 4, CHAINS // 2))
    starts = np.tile(summit, (chains, 1))
    near = starts + rng.normal(0, 0.03, starts.shape)
    starts = np.where(np.isfinite(backend.log_density(near))[:, None], near, starts)
    draws = sample(backend.integrand(), starts, _STEPS, rng)
    first, last = (backend.log_density(draws[:, at]) for at in (0, -1))
    moving = (draws[:, 0] != draws[:, -1]).any(1).mean() > 0.8
    if not (moving and np.median(last - first) < 2 + np.sqrt(len(summit) / 2)):
        return Fit(
            backend, allow_improper=True, effort=Effort(500, 4), seed=int(rng.integers(2**31))
        ).flat
    return draws.reshape(-1, len(summit))


@np.errstate(all="ignore")
def _elsewhere(backend: Backend, draws: Array, afar: Array, rng: Generator) -> list[Array]:
    """Points from each other mode that a search finds."""
    each_round = int(np.clip(_WORK // (4 * backend.cost()), 500, _SEARCH))
    variables = [np.r_[parameter.columns] for parameter in backend.parameters]
    search = Search(backend.integrand(), [draws], variables, lambda at: at, None, afar, rng)
    survey, found = search.run(afar[:0], each_round, 4 * each_round, _MOST_MODES), []
    for i in np.argsort(-survey.shares())[:_MOST_MODES]:
        if survey.shares()[i] > FAINT:
            mode = survey.modes[i]
            points = mode.centre + rng.normal(size=draws[::4].shape) @ mode.root
            lowest = mode.height - 10 - 2 * draws.shape[1]
            found.append(points[backend.log_density(points) > lowest])
    return found
