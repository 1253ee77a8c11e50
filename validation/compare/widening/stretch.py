"""A prior stretched by an affine map of its unconstrained coordinates, which keeps its mass."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import optimize

from validation.backends.premises.integral import space_of
from validation.backends.records import Part
from validation.core.arrays import Array, strided
from validation.core.text import listing
from validation.evidence.estimator import integrate
from validation.evidence.integrand import Integrand
from validation.evidence.mass.sampler import CHAINS, sample
from validation.evidence.result import Evidence
from validation.fit.base import Fit

_PROBES, _CLIMBS = 400, 12


@dataclass(frozen=True, eq=False)
class Stretch:
    """The prior of the coordinates u becomes that of m + c(u − m).

    `centre` gives m from the parents' coordinates with a 1 put before them. If it is None, u is
    the log of a distance from a bound, and that distance is multiplied by c.
    """

    fit: Fit
    name: str
    centre: Array | None = None
    description: str = ""
    reweighs = True

    def symmetric(self) -> Self | None:
        """About the centre of a symmetric prior on the whole line; None for any other."""
        backend, points, values = self.fit.backend, self._probes, self._values(self._probes)
        for middle in (backend.centre(self.name, points), 0 * values):
            free = backend.unconstrain(backend.constrain(points) | {self.name: middle})
            if np.isfinite(free := free[:, self._columns]).all():
                about = self._about(points, free, "it is stretched about its centre")
                here, there = map(self._term.log_density, (points, about._back(points, -1.0)))
                wide = self._values(about._back(points, 0.25))
                linear = np.allclose(
                    wide - middle, 4 * (values - middle), 1e-6, 1e-6 * values.std()
                )
                if linear and np.allclose(here, there, 1e-7, 1e-7):
                    return about
        return None

    def from_bound(self) -> Self | None:
        """Away from the only bound, if the prior is highest there, as a half-normal is."""
        points = self._probes[:: len(self._probes) // 8 + 1]
        once, twice, four = (self._values(self._back(points, 1 / c)) for c in (1, 2, 4))
        if not np.allclose(four - twice, 2 * (twice - once), 1e-6, 0):
            return None
        ray = np.vstack([self._back(points, np.exp(-t)) for t in np.arange(-30.0, 8, 0.5)])
        with np.errstate(invalid="ignore"):
            heights = self.fit.backend.part([self.name], jacobian=False).log_density(ray)
            rises = np.diff(heights.reshape(-1, len(points)), axis=0) > 1e-9
        if rises.any():
            return None
        bound = _named(2 * once - twice, np.abs(twice - once).max(), "its bound")
        return replace(self, description=f"it is stretched away from {bound}")

    def about_mode(self) -> Self | None:
        """About the mode, if each entry has its own coordinate, such as a log or a logit."""
        points = self._probes[strided(len(self._probes), _CLIMBS + 2 * len(self._parents))]
        moved, gradient = points.copy(), self._term.gradient
        moved[:, self._columns.start] += 1
        changed = (self._values(moved) != self._values(points))[0]
        if gradient is None or changed.sum() != 1 or self._columns.start in self.fit.found.angles:
            return None

        def surprise(free: Array) -> tuple[float, Array]:
            moved[:, self._columns] = free.reshape(len(moved), -1)
            return -self._term.log_density(moved).sum(), -gradient(moved)[:, self._columns].ravel()

        start = points[:, self._columns]
        options = {"ftol": 1e-15, "gtol": 1e-9, "maxiter": 500}
        with np.errstate(all="ignore"):
            top = optimize.minimize(
                surprise, start.ravel(), jac=True, method="L-BFGS-B", options=options
            )
        about = self._about(points, top.x.reshape(start.shape), "")
        middles = about._back(points, np.inf)
        # One centre must serve every point: no second mode, and no curve in the parents.
        if not abs(self._term.log_density(middles).sum() + top.fun) < 1e-4:
            return None
        low, middle, high = (self._values(self._back(middles, np.exp(-t))) for t in (-1, 0, 1))
        ratio = (high - middle) / (middle - low)
        known = np.allclose(ratio, 1), np.allclose(np.abs(np.log(ratio)), 1)
        scale = "its own" if known[0] else "the log" if known[1] else "the logit"
        where = _named(middle, np.abs(middle).max(), "")
        text = f"it is stretched on {scale} scale about its mode there"
        return replace(about, description=f"{text}, {where}" if where else text)

    def _about(self, points: Array, middles: Array, description: str) -> Self:
        if parents := sorted(self._parent_names):
            description += f", given {listing(parents)}"
        centre = np.linalg.lstsq(self._given(points), middles)[0]
        return replace(self, centre=centre, description=description)

    @cached_property
    def _probes(self) -> Array:
        return self.fit.flat[strided(len(self.fit.flat), _PROBES)]

    @cached_property
    def _term(self) -> Part:
        return self.fit.backend.part([self.name])

    @cached_property
    def _columns(self) -> slice:
        return next(p.columns for p in self.fit.backend.parameters if p.name == self.name)

    @property
    def _parent_names(self) -> frozenset[str]:
        return next(term.parents for term in self.fit.found.terms if term.name == self.name)

    @cached_property
    def _parents(self) -> np.ndarray:
        return self.fit.backend.columns_of(self._parent_names)

    def _values(self, points: Array) -> Array:
        return self.fit.backend.evaluate(self.name, points)

    def _given(self, points: Array) -> Array:
        return np.column_stack([np.ones(len(points)), points[:, self._parents]])

    def _back(self, points: Array, scale: float) -> Array:
        """Undo the stretch: from points of the widened prior to those of the stated one."""
        moved = points.copy()
        if self.centre is None:
            moved[:, self._columns] -= np.log(scale)
        else:
            middle = self._given(points) @ self.centre
            moved[:, self._columns] = middle + (points[:, self._columns] - middle) / scale
        return moved

    def log_prior(self, points: Array, scale: float) -> Array:
        stretched = 0 if self.centre is None else self.centre.shape[1]
        return self._term.log_density(self._back(points, scale)) - stretched * np.log(scale)

    def _slope(self, points: Array, scale: float) -> Array:
        assert self._term.gradient is not None
        slope, own = self._term.gradient(self._back(points, scale)), self._columns
        if self.centre is not None:
            slope[:, self._parents] += (1 - 1 / scale) * slope[:, own] @ self.centre[1:].T
            slope[:, own] /= scale
        return slope

    def _beside(self, names: list[str], scale: float) -> Integrand:
        """These terms of the model, with the stretched prior for the stated one."""
        others = self.fit.backend.part([name for name in names if name != self.name])
        slope = others.gradient
        return Integrand(
            lambda at: others.log_density(at) + self.log_prior(at, scale),
            slope and (lambda at: slope(at) + self._slope(at, scale)),
        )

    def posterior(self, scale: float) -> Integrand:
        return self._beside([term.name for term in self.fit.found.terms], scale)

    def prior(self, scale: float) -> Integrand:
        return self._beside([parameter.name for parameter in self.fit.backend.parameters], scale)

    def starts(self, points: Array, old: float, scale: float) -> Array:
        return points

    def evidence(self, points: Array, scale: float, stated: Evidence, seed: int) -> Evidence:
        """The prior's mass is the same at every scale, so the stated corrections serve."""
        space, prior = (
            space_of(self.fit.backend, self.fit.found, points.shape[2]),
            self.prior(scale),
        )
        starts = starts_in(prior, points, np.random.default_rng([seed, 5]))
        estimate = integrate(
            self.posterior(scale), points, space, seed, prior=prior, prior_draws=starts
        )
        tested = {premise.claim for premise in estimate.premises}
        return replace(
            estimate,
            log_evidence=estimate.log_evidence + sum(each.value for each in stated.corrections),
            mcse=float(np.linalg.norm([estimate.mcse, *(c.mcse for c in stated.corrections)])),
            corrections=stated.corrections,
            observed=stated.observed,
            premises=(*estimate.premises, *(p for p in stated.premises if p.claim not in tested)),
        )


def starts_in(prior: Integrand, points: Array, rng: np.random.Generator) -> Array:
    """Starts for a search for modes: a random walk in the prior, from (chain, draw, d) points."""
    flat, walk = points.reshape(-1, points.shape[2]), Integrand(prior.log_density, None)
    return sample(walk.forgiving(), flat[strided(len(flat), CHAINS)], 1, rng)[:, 0]


def _named(values: Array, size: float, otherwise: str) -> str:
    """Their value, if it is the same throughout."""
    if np.ptp(values) > 1e-4 * size:
        return otherwise
    return "zero" if abs(value := values.flat[0]) < 1e-9 * size else f"{value:.4g}"
