"""Hypotheses about a model of any framework, from its density and its draws."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy.special import logsumexp

from validation.backends.base import Backend
from validation.backends.discrete.summed import Summed
from validation.backends.evidence import with_trace
from validation.backends.premises.agreement import agreement
from validation.backends.premises.integral import column_labels, default_budget, integral, space_of
from validation.compare.hypotheses.cells import NO_PRIOR_MASS
from validation.compare.hypotheses.conditioning import Conditioning, conditioning_on
from validation.compare.hypotheses.forms import Bound, Cell, Form
from validation.compare.hypotheses.latents import Events
from validation.compare.hypotheses.measure import GOAL, Measure, Restricted, ratio, total
from validation.compare.hypotheses.names import Axes, Names
from validation.compare.hypotheses.prior import Prior, improper
from validation.compare.hypotheses.probing import Function
from validation.compare.hypotheses.steps import Limit
from validation.compare.hypotheses.subject import Weighed
from validation.core.arrays import Array, strided
from validation.core.chains import autocorrelation_time
from validation.core.errors import InputError
from validation.evidence.integrand import Integrand, checked_draws
from validation.evidence.result import Evidence
from validation.fit.base import Fit

_METHOD = "bridge sampling of the restricted density"


class Sampled:
    """A `Subject`. Nothing is sampled until a hypothesis is weighed, so a slip costs no wait."""

    def __init__(self, fit: Fit, names: Names | None = None) -> None:
        self._fit, self._backend = fit, fit.backend
        self.names = names or _names(fit.backend)
        self._events = Events(fit, fit.backend) if isinstance(fit.backend, Summed) else None

    @cached_property
    def whole(self) -> Evidence:
        fit, backend = self._fit, self._backend
        if not backend.dimension:
            return fit.evidence
        points = checked_draws(fit.points, column_labels(backend))
        found = integral(
            backend, fit.found, points, fit.seed, "flow", None, fit.target_mcse, fit.trace.steps
        )
        # A hypothesis reads more from the draws than the whole evidence does.
        found = with_trace(replace(found, covered=False), fit.trace, backend.observed(), None)
        return found.resting_on(agreement(backend, fit.trace, fit.flat))

    @cached_property
    def _posterior(self) -> Measure:
        fit, backend, whole = self._fit, self._backend, self.whole
        prior = backend.part([parameter.name for parameter in backend.parameters])
        return Measure(
            backend.integrand(),
            fit.points,
            np.arange(backend.dimension),
            space_of(backend, fit.found, backend.dimension),
            prior=Integrand(prior.log_density, prior.gradient),
            budget=default_budget(backend.cost(), fit.target_mcse, fit.trace.steps),
            sheared=not (whole.modes or whole.mirrors),
            goal=max(GOAL, 3 * whole.mcse),
        )

    @cached_property
    def _prior(self) -> Prior:
        return Prior(self._backend, self._fit.found, dict(self._fit.roles), self._posterior)

    def _limit(self, bound: Bound) -> Limit:
        form, names = bound.form, bound.form.variables
        own = {p.shown_as: p.name for p in self._backend.parameters}
        own_names = [own.get(name, name) for name in names]

        def at(points: Array) -> Array:
            with np.errstate(all="ignore"):
                values = self._backend.values(own_names, points)
            return form.at({name: values[own.get(name, name)] for name in names})

        return Limit(at, *self._ends(at, bound), str(form))

    def _ends(self, at: Function, bound: Bound) -> tuple[float, float]:
        """An end is included only if it has a point mass, as the spike of a spike and slab has.

        An equality there is a region like any other. Underflow far out is no point mass.
        """
        cloud = self._posterior.cloud
        near, far = at(cloud.probes(1, 200)), at(cloud.probes(100, 400))

        def has_mass(value: float) -> bool:
            is_inner = (far < value).any() and (far > value).any()
            # Where a scale vanishes, values come ever closer to it, and the rest round onto it.
            fades = ((far != value) & (np.abs(far - value) < 1e-9 * near.std())).any()
            seen = far if is_inner and not fades else near
            return bool((seen == value).sum() > 1) and bool(np.ptp(far))

        _, low, high = bound
        if bound.is_equality:
            around = math.nextafter(low, -math.inf), math.nextafter(low, math.inf)
            return around if has_mass(low) else (low, high)
        inner = ((low, math.nextafter(low, high)), (high, math.nextafter(high, low)))
        low, high = (end if math.isinf(end) or has_mass(step) else step for end, step in inner)
        return low, high

    def _columns(self, limits: Sequence[Limit]) -> np.ndarray:
        cloud = self._posterior.cloud
        return cloud.acting_on(lambda x: np.column_stack([k.at(x) for k in limits]), cloud.columns)

    def _is_discrete(self, form: Form) -> bool:
        return not {*form.variables}.isdisjoint(_hidden(self._backend))

    def weigh(self, cells: Sequence[Cell], rng: Generator) -> Weighed:
        if self._events and any(self._is_discrete(b.form) for cell in cells for b in cell):
            return self._events.weigh(cells, self.whole, rng)
        posterior, prior = self._posterior, self._prior
        limits = {bound: self._limit(bound) for cell in cells for bound in cell}
        if not limits:
            return Weighed(self.whole, 0.0, False, _METHOD)
        equalities = [(b.form, limits[b]) for b in cells[0] if limits[b].is_equality]
        given = conditioning_on(equalities, self._backend, prior, posterior, rng)
        regions = [[limits[b] for b in cell if not limits[b].is_equality] for cell in cells]
        columns = self._columns([*limits.values()])
        mass = self._prior_mass(regions, columns, given, rng) if regions[0] else Evidence(0.0)
        parts = [given.applied(posterior).within(region, given.steps) for region in regions]
        found = [(part, value) for part in parts if (value := part.integral(rng))]
        if not found:
            raise InputError("the data are impossible wherever it was found to hold")
        inside = total([value for _, value in found])
        evidence = ratio(inside, mass)
        for density in given.densities:
            evidence = ratio(evidence, density.error)
        doubts = [*prior.doubts(columns), *self._on_mirrors(columns, [v for _, v in found])]
        doubts += [] if given.steps else self._on_counts(regions, inside)
        parents = np.concatenate([columns[:0], *(each.parents for each in given.densities)])
        return Weighed(
            evidence.qualified(doubts),
            mass.log_evidence + _mean_density(given, found),
            bool(given.steps),
            _METHOD,
            prior.owners(parents),
        )

    def _prior_mass(
        self,
        regions: Sequence[Sequence[Limit]],
        columns: np.ndarray,
        given: Conditioning,
        rng: Generator,
    ) -> Evidence:
        """A flat prior further up does no harm if the mass is the same wherever that is held."""
        prior = self._prior
        if not columns.size:
            raise InputError("it says nothing of any parameter")
        prior.require_proper(self._columns([limit for region in regions for limit in region]))
        piece = prior.behind(columns)

        def at(shift: float) -> Evidence:
            measure = prior.measure(piece, rng, shift)
            conditioned = replace(given.applied(measure), drawn=not given.steps)
            parts = [conditioned.within(region, given.steps).integral(rng) for region in regions]
            if not any(parts):
                raise InputError(NO_PRIOR_MASS)
            mass = total([part for part in parts if part])
            if any(t.unchecked or t.cut or t.log_mass for t in piece.terms):
                whole = Restricted(measure, [], []).integral(rng)
                mass = ratio(mass, whole or Evidence(0.0, reliable=False, warnings=("no mass",)))
            doubts = [f"in measuring the prior, {doubt}" for doubt in mass.warnings]
            return replace(mass, log_evidence=min(mass.log_evidence, 0), warnings=tuple(doubts))

        mass = at(0)
        for name in prior.flat(piece.columns)[:1]:
            gap = ratio(mass, at(1))
            if mass.log_evidence > -0.01 or abs(gap.log_evidence) > 6 * gap.mcse + 1e-3:
                raise improper(name)
        return mass

    def _on_mirrors(self, columns: np.ndarray, parts: Sequence[Evidence]) -> list[str]:
        """The restricted integral is right only if it counts the mirror images that it holds."""
        if (mirrors := self.whole.mirrors) is None:
            return []
        if np.isin(columns, mirrors.columns).any():
            return [
                "the model is the same when what it tests is relabelled or changes sign, so it is "
                "about no one component: order the components, or fix the sign"
            ]
        if any(part.mirrors is None or part.mirrors.order != mirrors.order for part in parts):
            return ["the model's mirror modes were not all found again under the hypothesis"]
        return []

    def _on_counts(self, regions: Sequence[Sequence[Limit]], inside: Evidence) -> list[str]:
        """A second route, where it has any power: the share of the draws that lie inside."""
        whole, flat = self.whole, self._fit.flat
        if whole.modes or whole.mirrors or whole.unvisited or not whole.reliable:
            return []
        hits = np.any([np.all([k.slack(flat) > 0 for k in each], axis=0) for each in regions], 0)
        time = autocorrelation_time(hits.reshape(*self._fit.points.shape[:2], 1).astype(float))[0]
        time = max(time, autocorrelation_time(self._fit.points).max() / 2)
        found = ratio(inside, whole)
        mass, seen = math.exp(min(found.log_evidence, 1)), float(hits.mean())
        variance = max(mass * (1 - mass), seen * (1 - seen), time / len(hits)) * time / len(hits)
        if abs(mass - seen) > 6 * math.sqrt(variance + (mass * found.mcse) ** 2):
            return [
                f"{seen:.1%} of the draws lie in the region, but {mass:.1%} of the density does"
            ]
        return []

    def draws(self, form: Form, rng: Generator) -> tuple[Array | None, Array]:
        if self._is_discrete(form):
            return None, np.zeros(0)  # it has no density to plot
        limit = self._limit(Bound(form))
        posterior, columns = limit.at(self._posterior.cloud.points), self._columns([limit])
        if not columns.size or self._prior.flat(columns):
            return None, posterior
        return limit.at(self._prior.measure(self._prior.behind(columns), rng).flat), posterior


def _hidden(backend: Backend) -> Sequence[str]:
    return backend.hidden if isinstance(backend, Summed) else ()


def _names(backend: Backend) -> Names:
    parameters = {p.shown_as or p.name: [*p.axes.values()] for p in backend.parameters}

    def axes(name: str) -> Axes:
        """A derived quantity is compiled only if it is named."""
        if name in parameters:
            return parameters[name]
        with np.errstate(all="ignore"):
            shape = backend.evaluate(name, np.zeros((1, backend.dimension))).shape[1:]
        return [*backend.axes(name, shape).values()]

    return Names([*parameters, *backend.derived, *_hidden(backend)], axes)


def _mean_density(given: Conditioning, found: Sequence[tuple[Restricted, Evidence]]) -> float:
    """The log of p(δ = 0 | parents), averaged over the posterior under the hypothesis."""
    means = []
    for part, _ in found:
        assert part.draws is not None
        flat = part.draws.reshape(part.draws.shape[0] * part.draws.shape[1], -1)
        logs = given.log_density(part.points(flat[strided(len(flat), 1000)]))
        means.append(logsumexp(logs) - math.log(len(logs)))
    values = np.array([value.log_evidence for _, value in found])
    return float(logsumexp(means + values) - logsumexp(values))
