"""The back end of a Stan program."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from validation.backends.base import Arguments, Backend
from validation.backends.records import Density, Findings, Observation, Parameter, Part, Term
from validation.backends.sampling import Effort, Sampler
from validation.backends.stan.arguments import arguments_of
from validation.backends.stan.layout import Layout
from validation.backends.stan.loading import Loaded, probes_of, users_build
from validation.backends.stan.model import StanModel
from validation.backends.stan.reading import Reading
from validation.backends.stan.rewriting import with_constants
from validation.backends.stan.runtime import Compiled, in_one_line, quietly, translated
from validation.backends.stan.sampler import sample, trace_from
from validation.backends.stan.syntax import UnreadableError, declared, name
from validation.backends.stan.terms import SOLVER, Terms
from validation.backends.trace import Trace
from validation.core.arrays import Array, Arrays, strided
from validation.core.errors import InputError

_WHOLE = "target"  # the only term of a program that could not be read
_COMPARED = 500  # draws
_PRIOR_EFFORT, _PRIOR_DEPTH, _PRIOR_DIVERGENT = Effort(1000, 2, 0.9, tune=300), 7, 0.02


class StanDensity(Backend):
    """Its density is that of the program with every constant kept.

    A program that cannot be cut into terms can still be sampled, but its evidence is doubted.
    """

    draws_forward = False

    def __init__(self, model: StanModel) -> None:
        self.model, self.loaded = model, (loaded := Loaded(model))
        self._whole = loaded.own
        self._build = None if model.build is None else users_build(model, loaded.own)
        self.layout, self.reading, self._unread = Layout(loaded.own, {}), None, loaded.unread
        if program := loaded.program:
            bare = replace(program, transformed=(), model=(), generated=())
            self.layout = Layout(Compiled.of(str(bare), loaded.data), declared(program.parameters))
            try:
                self._whole = Compiled.of(str(with_constants(program)), loaded.data)
                self.reading = Reading.of(program, loaded.data, self.layout, self._probes, self._at)
            except (UnreadableError, RuntimeError) as error:
                self._unread = in_one_line(error)
        self._reporting = cache(lambda names: self._terms.variants.values_of(names))

    @property
    def _terms(self) -> Terms:
        assert self.reading
        return self.reading.terms

    @cached_property
    def _probes(self) -> Array:
        return probes_of(self._at, self.dimension)

    def _at(self, points: Array) -> Array:
        return self._whole.log_density(points[:, self.layout.order])

    def _gradient(self, points: Array) -> Array:
        order = self.layout.order
        return self._whole.gradient(points[:, order])[:, np.argsort(order)]

    def _frameworks_own(self, points: Array) -> Array:
        """Stan's density of the unedited program, with any constant that it drops put back."""
        ours = self.reading.total(points) if self.reading else self._at(points)
        own = self._build or self.loaded.own
        with quietly():
            there = own.unconstrain(self.layout.flat(self.constrain(points)))
            bare = own.log_density(there, propto=False, jacobian=False)
            if self.reading and np.isfinite(bare).any():  # only a real build offers that
                jacobians = self._terms.jacobians
                entries = (jacobians.entries(k, points) for k in jacobians.among(self.layout.named))
                return bare + sum(each.sum(axis=1) for each in entries)
            theirs = own.log_density(points[:, self.layout.order])
        known = np.isfinite(theirs) & np.isfinite(ours)
        return theirs + np.r_[ours[known] - theirs[known], 0][0]

    def own_test(self, points: Array, trace: Trace) -> tuple[str, list[str]]:
        """What `~` drops in one branch of a condition on the parameters is no constant."""
        some = points[strided(len(points), _COMPARED)]
        with quietly():
            theirs = self.loaded.own.log_density(some[:, self.layout.order])
        spread = np.ptp(self._at(some) - theirs)
        doubt = (
            f"what `~` and `_lupdf` drop varies by {spread:.3g} over the draws, so Stan samples "
            "another posterior than the program states: write `target += ..._lpdf` in a mixture or "
            "under a condition on the parameters"
        )
        varies = spread > 1e-5 + 1e-10 * np.abs(theirs).max()
        return f"what Stan drops was compared at {len(some)} draws", [doubt] if varies else []

    @cached_property
    def density(self) -> Density:
        return Density(self._at, self._gradient, self._frameworks_own, lambda: self._cost)

    @cached_property
    def _cost(self) -> int:
        """A call, then arithmetic on the data, any solver's steps and any dense factorisation."""
        code = str(self.loaded.program or self.loaded.code)
        sizes = [np.size(each) for each in self.loaded.data.values()]
        solving = 200_000 * bool(SOLVER.search(code))
        dense = min(max(sizes, default=0), 2000) ** 3 // 4 * bool(re.search(r"\bgp_\w+\(", code))
        return int(8000 + 100 * self.dimension + 15 * sum(sizes) + solving + dense)

    @property
    def parameters(self) -> list[Parameter]:
        return self.layout.parameters

    @cached_property
    def derived(self) -> list[str]:
        """The transformed parameters, and the generated quantities that are not drawn."""
        if not self.reading:
            return []
        flow = self._terms.flow
        names = declared((*flow.program.transformed, *flow.program.generated))
        return [each for each in names if not flow.is_random(name(each))]

    def values(self, names: Sequence[str], points: Array) -> dict[str, Array]:
        others = tuple(each for each in names if each not in self.layout.named)
        found = self.layout.constrain(points) if len(others) < len(names) else {}
        try:
            outputs = self._reporting(others)(points) if others else {}
        except UnreadableError as error:
            raise InputError(f"{others[0]!r} could not be computed: {error}") from None
        found |= {each: outputs.get(each, points[:, :0]) for each in others}
        return {each: found[each] for each in names}

    def unconstrain(self, values: Arrays) -> Array:
        return self.layout.unconstrain(values)

    def inspect(self) -> Findings:
        if self.reading:
            return replace(self.reading.found, terms=list(self.reading.found.terms))
        why = f"the program could not be cut into prior and likelihood: {self._unread}"
        names = [parameter.name for parameter in self.parameters]
        terms = [Term(each, "parameter", frozenset(), 1, why=why) for each in names]
        whole = Term(_WHOLE, "potential", frozenset(names), 1, unchecked=why, role="likelihood")
        return Findings([*terms, whole], unread=why)

    def part(self, names: Sequence[str], *, jacobian: bool = True) -> Part:
        if self.reading:
            return self._terms.part(tuple(names), jacobian=jacobian)
        is_whole = np.equal(names, _WHOLE) if names else np.zeros(0, dtype=bool)
        if not is_whole.any():
            return Part(lambda points: np.zeros((len(points), len(names))), np.zeros_like)
        return Part(lambda points: np.where(is_whole, self._at(points)[:, None], 0), self._gradient)

    @property
    def _observed(self) -> Mapping[str, Any]:
        return self.reading.observed if self.reading else {}

    def data(self) -> dict[str, Observation]:
        return {label: each.observation for label, each in self._observed.items()}

    def arguments(self, name: str, point: Array) -> Arguments | None:
        if not (self.reading and (program := self.loaded.program)):
            return None
        return arguments_of(self.model, program, self._terms, name, point, StanDensity)

    def predictors(self, name: str) -> Arrays:
        return self._observed[name].predictors()

    def replicates(self, point: Array, count: int, rng: Generator) -> dict[str, np.ndarray]:
        return {
            k: v.drawn(point, count, int(rng.integers(2**31))) for k, v in self._observed.items()
        }

    def draw(self, rng: Generator, point: Array | None) -> dict[str, np.ndarray]:
        values = {} if point is not None else self.prior_draws(1, rng)
        point = self.unconstrain(values)[0] if point is None else point
        return {k: v[0] for k, v in (values | self.replicates(point, 1, rng)).items()}

    def prior_draws(self, count: int, rng: Generator) -> dict[str, np.ndarray]:
        if isinstance(pool := self._prior_pool, str):
            raise InputError(pool)
        size = _PRIOR_EFFORT.chains * _PRIOR_EFFORT.draws
        rows = rng.choice(size, count, replace=count > size)
        return {each: pool[each][rows] for each in self.layout.named}

    @cached_property
    def _prior_pool(self) -> Arrays | str:
        """Draws from the prior's density, or why there are none."""
        terms = self.inspect().terms
        for term in terms:
            if term.improper or term.kind == "imputed" or not self.reading:
                return f"{term.name!r} has no proper prior of its own"
            if term.kind == "potential" and term.parents and not term.role:
                return f"{term.name!r} may be part of it"
        prior = self._terms.total(
            [t.name for t in terms if t.kind == "parameter" or t.role == "prior"]
        )
        start = self._probes[0, self.layout.order]
        trace = sample(translated(prior.code), prior.data, start, _PRIOR_EFFORT, 0, _PRIOR_DEPTH)
        if trace.statistics["diverging"].mean() > _PRIOR_DIVERGENT:
            return "Stan's sampler diverges on its density"
        return trace.end_to_end()

    def read(self, trace: Any) -> Trace:
        found = super().read(trace_from(trace) if hasattr(trace, "sampler_stats") else trace)
        whole = {label for label, each in self._observed.items() if each.is_whole}
        return replace(found, observed={k: v for k, v in found.observed.items() if k in whole})

    def sampler(self) -> Sampler:
        loaded = self.loaded
        code = str(replace(loaded.program, generated=())) if loaded.program else loaded.code

        def draws(effort: Effort, seed: int) -> Trace:
            start = self._probes[0, self.layout.order]
            trace = sample(translated(code, loaded.folders), loaded.data, start, effort, seed)
            return replace(trace, values={each: trace.values[each] for each in self.layout.named})

        return draws
