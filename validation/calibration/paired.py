"""An exact model simulates, and something else fits: so a twin cannot grade itself."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from numpy.random import Generator

import analytic
from analytic.arrays import FloatArray, row_precisions
from analytic.base import NoReferenceError
from analytic.predictive import log_likelihood
from validation.bridge.density import ModelDensity
from validation.bridge.result import Evidence
from validation.calibration.graphs import Arrays, OfFreeVariables, data_of, set_data, swappable
from validation.calibration.samplers import Chains, Effort
from validation.calibration.subject import (
    LOG_LIKELIHOOD,
    Estimator,
    Subject,
    side_by_side,
    users_chains,
)
from validation.checks.truth import Truth
from validation.data import Design
from validation.errors import InputError
from validation.naming import Names, check_size, find_sources
from validation.runs.exact import fit_exactly
from validation.runs.pairs import shipped_twin, twin_kind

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
        self._layout = _Layout(_any_posterior(exact, self._design), design, drawn)
        self._precision = row_precisions(design.row_precision, len(design.y))
        self._select(self._first_variables())

    def _first_variables(self) -> list[str] | None:
        """The names in the sampler's output; None if they are the parameters' own."""
        if not callable(self.sampler):
            return None
        try:
            return list(self.sample(Effort(200, 1, 0.8), 0).values)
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
        absent = [name for name in layout.shapes if name not in self._sources]
        self.notes = tuple(f"{name} is not ranked: the {owner} lacks it" for name in absent)
        shown = layout.posterior.quantities({k: layout.parameters[k] for k in self._sources})
        self.labels = [text for k, v in shown.items() for text in layout.labels(k, v.shape[1:])]
        self.labels.append(LOG_LIKELIHOOD)

    def simulate(self, rng: Generator) -> tuple[Arrays, Arrays]:
        given = self._given
        parameters, X, y = self.exact.simulate(given.X, given.y, given.row_precision, rng)
        return parameters, {"y": y} if np.array_equal(X, given.X) else {"X": X, "y": y}

    def load(self, data: Arrays) -> None:
        self._design = replace(self._given, **data)  # type: ignore[arg-type]

    def sample(self, effort: Effort, seed: int) -> Chains:
        design = self._design
        if callable(self.sampler):
            return users_chains(self.sampler(design.X.copy(), design.y.copy(), effort.draws, seed))
        self._posterior = self.exact.fit(design.X, design.y, design.row_precision)
        drawn = self._posterior.draw(effort.chains * effort.draws, seed)
        return Chains({k: v.reshape(effort.chains, -1, *v.shape[1:]) for k, v in drawn.items()})

    def evidence(self, chains: Chains, estimator: Estimator, seed: int) -> Evidence:
        reference = self._posterior.reference
        return Evidence(reference.value, reference.error, not reference.doubts, reference.doubts)

    def parameters(self, chains: Chains) -> Arrays:
        draws, parameters = chains.end_to_end(), {}
        for name, source in self._sources.items():
            pieces = [self._variable(variable, draws) for variable in source.variables]
            joined = pieces[0] if len(pieces) == 1 else side_by_side(pieces)
            shape = self._layout.shapes[name]
            check_size(name, joined.shape[1:], shape, self._owner)
            values = joined.astype(float).reshape(-1, *shape)
            parameters[name] = np.copysign(np.abs(values) ** source.power, values)
        return parameters

    def _variable(self, name: str, draws: Arrays) -> np.ndarray:
        if name not in draws:
            raise InputError(f"the sampler returned no {name!r}: say which it is, with names=")
        return draws[name]

    def quantities(self, parameters: Arrays) -> FloatArray:
        found = {name: parameters[name] for name in self._sources}
        shown = self._layout.posterior.quantities(found)
        return side_by_side([*shown.values(), self._log_likelihood(found)])

    def _log_likelihood(self, parameters: Arrays) -> FloatArray:
        X, y, posterior = self._design.X, self._design.y, self._layout.posterior
        step, totals = max(1, _BLOCK_ENTRIES // y.size), []
        for start in range(0, len(next(iter(parameters.values()))), step):
            block = {name: values[start : start + step] for name, values in parameters.items()}
            terms = log_likelihood(*posterior.regression(block, X), self._precision, y)
            totals.append(terms.sum(1))
        return np.concatenate(totals)


class Twinned(Paired):
    """It fits with a PyMC twin: the shipped one, a user's function of X and y, or their model."""

    def __init__(
        self, exact: analytic.Model, design: Design, sampler: str, names: Names | None, twin: Any
    ) -> None:
        self._twin, self.kind = twin, twin_kind(exact) if twin is None else None
        super().__init__(exact, design, sampler, names)
        functions = OfFreeVariables(self.model)
        variables = [name for source in self._sources.values() for name in source.variables]
        self._evaluators = {name: functions.variable(name) for name in variables}
        _, data = self.simulate(np.random.default_rng(1))
        if isinstance(twin, pm.Model):
            self._slots: list[str] | None = self._observed_slots(data)
            return
        other = self._build(replace(design, **data))  # type: ignore[arg-type]
        self._slots = self._copies_of(data["y"], other)
        if twin is not None:
            self.load(data)
            _require_same(self.model, swappable(other), variables)

    def _build(self, design: Design) -> pm.Model:
        if self._twin is None:
            return shipped_twin(self.exact, design)
        twin = self._twin
        if callable(twin) and not isinstance(twin, pm.Model):
            twin = twin(design.X.copy(), design.y.copy())
        if not isinstance(twin, pm.Model):
            raise InputError(
                "a twin is a pm.Model, or a function of X and y that returns one, not "
                + type(twin).__name__
            )
        return twin

    def _first_variables(self) -> list[str]:
        self.model = swappable(self._build(self._design))
        return [v.name for v in (*self.model.free_RVs, *self.model.deterministics)]

    def _observed_slots(self, data: Arrays) -> list[str]:
        """In a model that cannot be built again: the observed values, wherever they are held."""
        observed = [self.model.rvs_to_values[rv].get_value() for rv in self.model.observed_RVs]
        if "X" in data or [values.size for values in observed] != [data["y"].size]:
            raise InputError(
                "the simulated data do not fit this twin's observed variables: give a function "
                "of X and y that returns the twin"
            )
        return [k for k, v in data_of(self.model).items() if np.array_equal(v, observed[0])]

    def _copies_of(self, y: FloatArray, other: pm.Model) -> list[str] | None:
        """The data that differ in a twin of `y`; None if any of them is not just y."""
        before, after = data_of(self.model), data_of(other)
        if {k: v.shape for k, v in before.items()} != {k: v.shape for k, v in after.items()}:
            raise InputError("the twin's variables and their shapes must not depend on y")
        changed = [name for name in after if not np.array_equal(before[name], after[name])]
        return (
            changed if all(np.array_equal(after[k].ravel(), y.ravel()) for k in changed) else None
        )

    def load(self, data: Arrays) -> None:
        super().load(data)
        if self._slots is None:
            set_data(self.model, data_of(self._build(self._design)))
        else:
            shapes = {name: self.model[name].get_value(borrow=True).shape for name in self._slots}
            set_data(self.model, {k: data["y"].reshape(shape) for k, shape in shapes.items()})

    def _variable(self, name: str, draws: Arrays) -> np.ndarray:
        return self._evaluators[name](draws)

    sample = Subject.sample
    evidence = Subject.evidence


def _any_posterior(exact: analytic.Model, design: Design) -> analytic.Posterior:
    """It says what the parameters mean, which no data set changes. Its numbers are not used."""
    try:
        return fit_exactly(exact, design)
    except NoReferenceError:  # too many columns for a reference, though not for calibration
        return exact.fit(design.X[:, :1], design.y, design.row_precision)


def _require_same(swapped: pm.Model, built: pm.Model, variables: list[str]) -> None:
    """A twin with its data swapped must be the twin that those data would have built."""
    if swapped.discrete_value_vars:
        raise InputError("a twin of an exact model cannot have discrete variables")
    densities = ModelDensity(swapped), ModelDensity(built)
    start = densities[0].initial_point
    points = start + np.random.default_rng(0).normal(0, 0.3, (3, len(start)))
    values = []
    for density in densities:
        expressions = density.express([density.model[name] for name in variables])
        parts = [density.batched(expression)(points) for expression in expressions]
        values.append(side_by_side([density.log_density(points), *parts]))
    if not np.allclose(*values, rtol=1e-9, atol=0, equal_nan=True):
        raise InputError(
            "the twin holds a number computed from the data, which would not change from one "
            "simulation to the next: wrap it in pm.Data"
        )
