"""Ways to fit one simulated data set after another."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

import analytic
from validation.backends.base import Refittable
from validation.backends.evidence import estimate_evidence
from validation.backends.sampling import Effort, Sampler, users_trace
from validation.backends.trace import Trace
from validation.core.arrays import Arrays
from validation.core.errors import InputError
from validation.data import Design
from validation.evidence.result import Evidence
from validation.fit.exact import as_evidence

_EVALUATIONS = 4000  # the error is then far below any that calibration could detect

Estimator = Callable[[Any, dict[str, np.ndarray], int], Evidence | float] | None
"""A user's own, or None for bridge sampling."""


class Fitter(ABC):
    """`load` sets the data that `sample` and `evidence` then refer to."""

    sample: Sampler

    @abstractmethod
    def load(self, data: Arrays) -> None: ...

    @abstractmethod
    def evidence(self, trace: Trace, estimator: Estimator, seed: int) -> Evidence: ...

    def require_evidence(self) -> None:  # noqa: B027
        """Refuse now a model whose evidence could never be estimated."""

    def variables(self) -> list[str] | None:
        """The names that `reader` can give; None if they are not known beforehand."""
        return None

    def reader(self, names: Sequence[str]) -> Callable[[Arrays], Arrays]:
        """A function that finds the draws of these variables, given the sampler's."""

        def read(draws: Arrays) -> Arrays:
            for name in set(names) - set(draws):
                raise InputError(f"the sampler returned no {name!r}: say which it is, with names=")
            return draws

        return read


class BackendFitter(Fitter):
    """A back end's own sampler, or a user's function of the framework's model."""

    def __init__(self, backend: Refittable, sampler: Any, *, proper: bool = True) -> None:
        self.backend, self._sampler, self._proper = backend, sampler, proper

    def load(self, data: Arrays) -> None:
        self.backend.load(data)

    @cached_property
    def sample(self) -> Sampler:  # type: ignore[override]
        return self._users_draws if callable(self._sampler) else self.backend.sampler()

    def _users_draws(self, effort: Effort, seed: int) -> Trace:
        trace = users_trace(self._sampler(self.backend.model, effort.draws, seed))
        for p in self.backend.parameters:
            if p.name not in trace.values or trace.values[p.name].shape[2:] != p.shape:
                wanted = ", ".join(map(str, ("chain", "draw", *p.shape)))
                raise InputError(f"the sampler must return {p.name!r}, with shape ({wanted})")
        own = {p.name: trace.values[p.name] for p in self.backend.parameters}
        return Trace(own, trace.statistics)

    def require_evidence(self) -> None:
        self.backend.inspect()

    def evidence(self, trace: Trace, estimator: Estimator, seed: int) -> Evidence:
        if estimator is None:
            return estimate_evidence(
                self.backend, trace.values, not self._proper, seed, max_evaluations=_EVALUATIONS
            )
        found = estimator(self.backend.model, dict(trace.values), seed)
        return found if isinstance(found, Evidence) else Evidence(float(found))


class DesignFitter(Fitter):
    """A user's function of X and y, or the exact posterior. Neither loads PyMC."""

    def __init__(self, exact: analytic.Model, design: Design, sampler: Any) -> None:
        self._exact, self._design, self._sampler = exact, design, sampler
        self.sample = self._users_draws if callable(sampler) else self._exact_draws

    def load(self, data: Arrays) -> None:
        self._design = replace(self._design, **data)  # type: ignore[arg-type]

    def _users_draws(self, effort: Effort, seed: int) -> Trace:
        X, y = self._design.X.copy(), self._design.y.copy()
        event = self._design.event
        if event is None:
            return users_trace(self._sampler(X, y, effort.draws, seed))
        if "event" not in inspect.signature(self._sampler).parameters:
            raise InputError("some times are censored, so the sampler needs an argument `event`")
        return users_trace(self._sampler(X, y, effort.draws, seed, event=event.copy()))

    def _exact_draws(self, effort: Effort, seed: int) -> Trace:
        design = self._design
        self._posterior = self._exact.fit(design.covariates, design.y, design.row_precision)
        drawn = self._posterior.draw(effort.chains * effort.draws, seed)
        return Trace.in_chains(drawn, effort.chains)

    def evidence(self, trace: Trace, estimator: Estimator, seed: int) -> Evidence:
        return as_evidence(self._posterior.reference)

    def variables(self) -> list[str] | None:
        try:
            return list(self.sample(Effort(200, 1), 0).values) if callable(self._sampler) else None
        except (InputError, KeyboardInterrupt):
            raise
        except BaseException:  # it is counted when it happens in a simulation
            return None
