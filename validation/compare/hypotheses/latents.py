"""Hypotheses about discrete latents that were summed out, or about what is computed from them.

Each is an event, whose Bayes factor is its posterior probability over its prior probability.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.random import Generator

from validation.backends.discrete.summed import Summed
from validation.backends.premises.integral import forward_draws
from validation.backends.premises.roles import Roles, argument
from validation.compare.hypotheses.forms import Bound, Cell
from validation.compare.hypotheses.measure import ratio
from validation.compare.hypotheses.prior import improper
from validation.compare.hypotheses.subject import Weighed
from validation.core.arrays import Array, Arrays, strided
from validation.core.chains import autocorrelation_time
from validation.core.errors import InputError
from validation.core.text import listing
from validation.evidence.integrand import Integrand
from validation.evidence.mass.sampler import CHAINS, sample
from validation.evidence.result import Evidence
from validation.fit.base import Fit

_METHOD = "counting exact draws of the discrete latents"
_WORK, _MOST_DRAWS = 10**9, 200_000  # the first in the units of Backend.cost
_PRIOR_DRAWS, _FEWEST_HITS = 250, 30  # in each chain; and effective ones


class Events:
    def __init__(self, fit: Fit, backend: Summed) -> None:
        self._fit, self._backend = fit, backend

    @cached_property
    def _roles(self) -> Roles:
        return Roles.of(self._backend, self._fit.found, self._fit.roles, self._fit.flat)

    @cached_property
    def _prior(self) -> Array:
        """Draws of the continuous parameters: (chain, draw, d)."""
        fit, every = self._fit, self._roles.every
        for term in (term for term in fit.found.terms if term.improper):
            raise improper(term.name)
        if not self._backend.dimension:
            return fit.points
        terms = [t for t in fit.found.terms if t.kind == "imputed" or every[t.name] == "prior"]
        rng = np.random.default_rng([fit.seed, 8])
        if not any(t.cut or (t.unchecked and (t.parents or t.kind != "potential")) for t in terms):
            drawn = forward_draws(self._backend, rng, CHAINS * _PRIOR_DRAWS // 2)
            if len(drawn) and np.isfinite(drawn).all():
                return drawn[None]
        part = self._backend.part([term.name for term in terms])
        starts = np.resize(fit.flat[strided(len(fit.flat), CHAINS)], (CHAINS, fit.flat.shape[1]))
        return sample(Integrand(part.log_density, part.gradient), starts, _PRIOR_DRAWS, rng)

    def weigh(self, cells: Sequence[Cell], whole: Evidence, rng: Generator) -> Weighed:
        terms, every = self._fit.found.terms, self._roles.every
        data = [t.name for t in terms if t.kind != "imputed" and every[t.name] == "likelihood"]
        if cut := [t.name for t in terms if t.kind == "parameter" and t.name in data]:
            raise InputError(f"the latents' prior cannot be drawn beside censored {listing(cut)}")
        before = self._chance(cells, self._prior, data, rng, "prior")
        after = self._chance(cells, self._fit.points, [], rng, "posterior")
        doubts = []
        if whole.mirrors or whole.modes or whole.unvisited:
            doubts.append(
                "the posterior has separate modes or relabellings, which the draws need not visit "
                "in proportion: order the components"
            )
        if names := self._roles.unsettled:
            doubts.append(
                f"{listing(names)} could be prior or likelihood, and was taken as likelihood: "
                f"pass {argument(dict.fromkeys(names, 'prior'))}, or 'likelihood' if it is data"
            )
        evidence = ratio(whole, ratio(before, after)).qualified(doubts)
        return Weighed(evidence, before.log_evidence, False, _METHOD)

    def _chance(
        self, cells: Sequence[Cell], points: Array, without: list[str], rng: Generator, of: str
    ) -> Evidence:
        """Its log, with the latents drawn several times at each of (chain, draw, d) points."""
        backend, flat = self._backend, np.concatenate(points)
        names = [*{name: 0 for cell in cells for bound in cell for name in bound.form.variables}]
        repeats = max(min(_WORK // backend.cost(), _MOST_DRAWS) // len(flat), 1)
        shares = np.zeros(len(flat))
        for _ in range(repeats):
            values = backend.joint.values(names, backend.lifted(flat, rng, without))
            inside = [np.all([_holds(bound, values) for bound in cell], axis=0) for cell in cells]
            shares += np.any(inside, axis=0) / repeats
        if not (chance := float(shares.mean())) and of == "prior":
            raise InputError("no draw from the prior meets it, so it has no Bayes factor")
        time = autocorrelation_time(shares.reshape(*points.shape[:2], 1))[0]
        count = repeats * len(flat)
        # What no draw has shown may still have the chance of one.
        error = math.sqrt(shares.var() * time / len(flat) + 1 / count**2)
        found = Evidence(math.log(chance := max(chance, 1 / count)), error / chance)
        rare = f"too few of {count:,} draws from the {of} meet it for its probability to be known"
        return found.qualified([rare] if (chance / error) ** 2 < _FEWEST_HITS else [])


def _holds(bound: Bound, values: Arrays) -> np.ndarray:
    at = bound.form.at(values)
    if bound.is_equality:
        return np.isclose(at, bound.low, 1e-12, 0)
    return (bound.low < at) & (at < bound.high)
