"""An exact model simulates, and something else fits: so a twin cannot grade itself."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

import analytic
from analytic.arrays import FloatArray
from validation.backends.sampling import Effort, users_trace
from validation.backends.trace import Trace
from validation.calibration.subject import LOG_LIKELIHOOD, Estimator, Subject
from validation.core.arrays import Arrays, side_by_side
from validation.core.errors import InputError
from validation.data import Design
from validation.evidence.result import Evidence
from validation.fit.exact import as_evidence, drawn_posterior, fit_exactly
from validation.fit.naming import Names, assemble, find_sources
from validation.fit.truth import Truth

_BLOCK_ENTRIES = 2**20  # of draws × rows


class _Layout(Truth):
    """A `Truth` for its names and shapes alone: a reference sample can take long to draw."""

    def __init__(self, posterior: analytic.Posterior, design: Design, drawn: Arrays) -> None:
        self.posterior, self.design = posterior, design
        self.parameters = {name: drawn[name][None] for name in posterior.supports}
        self.shapes = {name: values.shape[1:] for name, values in self.parameters.items()}


class Paired(Subject):
    """The exact model's quantities are ranked, and its own log likelihood.

    As it stands, it fits with the user's sampler function or with the exact posterior.
    """

    def __init__(self, exact: analytic.Model, design: Design, sampler: Any, names: Names | None):
        self.exact, self.sampler, self.proper, self._names = exact, sampler, exact.proper, names
        self._given = self._design = design
        try:
            drawn, data = self.simulate(np.random.default_rng(0))
        except ValueError as error:
            raise InputError(str(error)) from None
        self._design = replace(design, **data)  # type: ignore[arg-type]
        self._layout = _Layout(_any_posterior(exact, self._design, drawn), design, drawn)
        self._select(self._first_variables())

    def _first_variables(self) -> list[str] | None:
        """The names in the sampler's output; None if they are the parameters' own."""
        if not callable(self.sampler):
            return None
        try:
            return list(self.sample(Effort(200, 1), 0).values)
        except (InputError, KeyboardInterrupt):
            raise
        except BaseException:  # counted when it happens in a simulation
            return None

    def _select(self, available: list[str] | None) -> None:
        """Find the parameters. A hyperparameter that the sampler lacks is not ranked."""
        layout, owner = self._layout, "sampler" if callable(self.sampler) else "twin"
        if available is None:
            mapped = [[v] if isinstance(v, str) else v for v in (self._names or {}).values()]
            available = [*layout.shapes, *(name for each in mapped for name in each)]
        self._owner = owner
        self._sources = find_sources(layout.shapes, available, self._names, owner)
        layout.require_enough(self._sources, owner)
        self._has_likelihood = layout.can_predict(self._sources)
        absent = [name for name in layout.shapes if name not in self._sources]
        self.notes = tuple(f"{name} is not ranked: the {owner} lacks it" for name in absent)
        shown = layout.posterior.quantities({k: layout.parameters[k] for k in self._sources})
        self.labels = [text for k, v in shown.items() for text in layout.labels(k, v.shape[1:])]
        self.labels += [LOG_LIKELIHOOD] * self._has_likelihood

    def simulate(self, rng: Generator) -> tuple[Arrays, Arrays]:
        given = self._given
        parameters, X, y = self.exact.simulate(given.covariates, given.y, given.row_precision, rng)
        return parameters, {"y": y} if np.array_equal(X, given.X) else {"X": X, "y": y}

    def load(self, data: Arrays) -> None:
        self._design = replace(self._given, **data)  # type: ignore[arg-type]

    def sample(self, effort: Effort, seed: int) -> Trace:
        design = self._design
        if callable(self.sampler):
            return users_trace(self.sampler(design.X.copy(), design.y.copy(), effort.draws, seed))
        self._posterior = self.exact.fit(design.covariates, design.y, design.row_precision)
        drawn = self._posterior.draw(effort.chains * effort.draws, seed)
        return Trace({k: v.reshape(effort.chains, -1, *v.shape[1:]) for k, v in drawn.items()})

    def evidence(self, trace: Trace, estimator: Estimator, seed: int) -> Evidence:
        return as_evidence(self._posterior.reference)

    def parameters(self, trace: Trace) -> Arrays:
        draws, parameters = trace.end_to_end(), {}
        for name, source in self._sources.items():
            pieces = [self._variable(variable, draws) for variable in source.variables]
            shape = self._layout.shapes[name]
            parameters[name] = assemble(name, source, pieces, shape, self._owner)
        return parameters

    def _variable(self, name: str, draws: Arrays) -> np.ndarray:
        if name not in draws:
            raise InputError(f"the sampler returned no {name!r}: say which it is, with names=")
        return draws[name]

    def quantities(self, parameters: Arrays) -> FloatArray:
        found = {name: parameters[name] for name in self._sources}
        shown = self._layout.posterior.quantities(found)
        return side_by_side(
            [*shown.values(), *([self._log_likelihood(found)] if self._has_likelihood else [])]
        )

    def _log_likelihood(self, parameters: Arrays) -> FloatArray:
        X, y, posterior = self._design.covariates, self._design.y, self._layout.posterior
        step, totals = max(1, _BLOCK_ENTRIES // y.size), []
        for start in range(0, len(next(iter(parameters.values()))), step):
            block = {name: values[start : start + step] for name, values in parameters.items()}
            terms = posterior.likelihood(block, X, self._given.row_precision).log_density(y)
            totals.append(terms.sum(1))
        return np.concatenate(totals)


def _any_posterior(exact: analytic.Model, design: Design, drawn: Arrays) -> analytic.Posterior:
    """It says what the parameters mean, which no data set changes. Its numbers are not used."""
    if hasattr(exact, "given"):  # it may have no reference, which calibration does not need
        return drawn_posterior(exact, design, {name: value[None] for name, value in drawn.items()})
    return fit_exactly(exact, design)
