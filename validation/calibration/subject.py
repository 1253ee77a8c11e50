"""What is calibrated: a way to simulate data, a way to fit them, and the quantities to rank."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

import analytic
from analytic.conjugate import ConjugateModel
from validation.backends.base import Refittable
from validation.backends.frameworks import as_refittable
from validation.calibration.fitters import BackendFitter, DesignFitter, Fitter
from validation.core.arrays import Array, Arrays, side_by_side
from validation.core.errors import InputError
from validation.core.user_code import users_code
from validation.data import Design
from validation.fit.exact import drawn_posterior, fit_exactly
from validation.fit.naming import Names, assemble, find_sources
from validation.fit.truth import Truth

_LOG_LIKELIHOOD = "log likelihood"
_BLOCK_ENTRIES = 2**20  # of draws × rows

Simulator = Callable[[Generator], Mapping[str, Any]]
"""A value of every free and observed variable, by name."""
Simulate = Callable[[Generator], tuple[Arrays, Arrays]]
"""Parameters from the prior, and data that follow from them."""


@dataclass(frozen=True, eq=False)
class Subject:
    """
    Attributes
    ----------
    labels, quantities
        What is ranked, and its (draws, labels) values from draws of the parameters and their data.
        The last is the log likelihood, if the fitter's variables fix it.
    parameters
        The simulated parameters' counterparts among the fitter's draws.
    control
        The model's own forward draws, if it has any and `simulate` is a user's simulator.
    observed
        The shapes of a coded model's data, which every model in a comparison must share.
    """

    simulate: Simulate
    fitter: Fitter
    labels: list[str]
    quantities: Callable[[Arrays, Arrays], Array]
    parameters: Callable[[Arrays], Arrays] = dict
    notes: Sequence[str] = ()
    control: Simulate | None = None
    observed: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    def of_truth(self, parameters: Arrays, data: Arrays) -> Array:
        """The quantities of one simulation."""
        return self.quantities({name: value[None] for name, value in parameters.items()}, data)[0]


def coded_subject(model: Any, sampler: Any, simulator: Simulator | None = None) -> Subject:
    """A model of any framework fits, and simulates too unless there is a ``simulator``."""
    backend = as_refittable(model, sampler)
    backend.load(given := backend.observed())  # which refuses data that cannot be replaced
    if not given:
        raise InputError("calibration needs a model with both free and observed variables")
    if (trouble := _why_undrawable(backend)) and simulator is None:
        raise InputError(
            "calibration draws from every prior and likelihood, so each must be proper and have a "
            f"random method, unless you give a simulator: {trouble}"
        )
    free = {parameter.name: parameter.shape for parameter in backend.parameters}
    observed = {name: values.shape for name, values in given.items()}

    def split(source: Simulator, rng: Generator) -> tuple[Arrays, Arrays]:
        drawn = source(rng)
        return {k: np.asarray(drawn[k]) for k in free}, {k: np.asarray(drawn[k]) for k in observed}

    def quantities(parameters: Arrays, data: Arrays) -> Array:
        backend.load(data)
        fit = backend.total_log_likelihood(parameters)
        return side_by_side([*(parameters[name] for name in free), fit])

    own = partial(split, backend.simulate)
    return Subject(
        partial(split, partial(_checked, simulator, free | observed)) if simulator else own,
        BackendFitter(backend, sampler),
        [*backend.labels, _LOG_LIKELIHOOD],
        quantities,
        notes=backend.notes,
        control=own if simulator and not trouble else None,
        observed=observed,
    )


def _why_undrawable(backend: Refittable) -> str:
    if reason := backend.why_undrawable():
        return reason
    try:
        backend.simulate(np.random.default_rng(0))
    except Exception as error:  # each framework has its own way to say that it cannot
        return (str(error).splitlines() or [type(error).__name__])[0]
    return ""


def _checked(
    simulator: Simulator, shapes: Mapping[str, tuple[int, ...]], rng: Generator
) -> Mapping[str, Any]:
    with users_code("the simulator"):
        drawn = simulator(rng)
    if not isinstance(drawn, Mapping):
        kind = type(drawn).__name__
        raise InputError(f"the simulator must return a dict of values by name, not {kind}")
    for name, shape in shapes.items():
        if name not in drawn or np.shape(drawn[name]) != shape:
            found = f"it has shape {np.shape(drawn[name])}" if name in drawn else "it is missing"
            raise InputError(f"the simulator must return {name!r} with shape {shape}, but {found}")
    return drawn


def exact_subject(
    exact: analytic.Model,
    design: Design,
    sampler: Any,
    twin: Any = None,
    names: Names | None = None,
) -> Subject:
    """An exact model simulates and something else fits, so that a twin cannot grade itself.

    The exact model's quantities are ranked, but for a hyperparameter that the fitter lacks.
    """

    def simulate(rng: Generator) -> tuple[Arrays, Arrays]:
        drawn, X, y = exact.simulate(design.covariates, design.y, design.row_precision, rng)
        data = {"y": y} if np.array_equal(X, design.X) else {"X": X, "y": y}
        event = getattr(X, "event", None)
        return drawn, data if event is None else data | {"event": event}

    def holding(data: Arrays) -> Design:
        return replace(design, **data)  # type: ignore[arg-type]

    try:
        (drawn, first), (_, second) = (simulate(np.random.default_rng(seed)) for seed in (0, 1))
    except ValueError as error:
        raise InputError(str(error)) from None
    layout = _Layout(exact, holding(first), drawn)
    owner = "sampler" if callable(sampler) else "twin"
    fitter: Fitter
    if sampler in ("nutpie", "pymc"):
        from validation.calibration.twins import TwinFitter

        fitter = TwinFitter(exact, holding(first), sampler, twin, second)
    else:
        fitter = DesignFitter(exact, holding(first), sampler)
    named = [n for v in (names or {}).values() for n in ([v] if isinstance(v, str) else v)]
    available = fitter.variables() or [*layout.shapes, *named]
    sources = find_sources(layout.shapes, available, names, owner)
    layout.require_enough(sources, owner)
    read = fitter.reader([name for source in sources.values() for name in source.variables])
    predicts, posterior = layout.can_predict(sources), layout.posterior

    def parameters(draws: Arrays) -> Arrays:
        found = read(draws)
        return {k: assemble(k, s, found, layout.shapes[k], owner) for k, s in sources.items()}

    def quantities(parameters: Arrays, data: Arrays) -> Array:
        found = {name: parameters[name] for name in sources}
        fit = [_log_likelihood(posterior, found, holding(data))] if predicts else []
        return side_by_side([*posterior.quantities(found).values(), *fit])

    shown = posterior.quantities({name: layout.parameters[name] for name in sources})
    labels = [text for k, v in shown.items() for text in layout.labels(k, v.shape[1:])]
    labels += [_LOG_LIKELIHOOD] if predicts else []
    notes = [f"{k} is not ranked: the {owner} lacks it" for k in layout.shapes if k not in sources]
    return Subject(simulate, fitter, labels, quantities, parameters, notes)


class _Layout(Truth):
    """A `Truth` for its names and shapes alone: a reference sample can take long to draw."""

    def __init__(self, exact: analytic.Model, design: Design, drawn: Arrays) -> None:
        one = {name: value[None] for name, value in drawn.items()}
        # A closed form may rank other quantities than its parameters. Its numbers are not used.
        if isinstance(exact, ConjugateModel):
            self.posterior = fit_exactly(exact, design)
        else:
            self.posterior = drawn_posterior(exact, design, one)
        self.design, self.parameters = design, {k: one[k] for k in self.posterior.supports}
        self.shapes = {name: values.shape[1:] for name, values in self.parameters.items()}


def _log_likelihood(posterior: analytic.Posterior, parameters: Arrays, design: Design) -> Array:
    step, totals = max(1, _BLOCK_ENTRIES // design.y.size), []
    for start in range(0, len(next(iter(parameters.values()))), step):
        block = {name: values[start : start + step] for name, values in parameters.items()}
        rows = posterior.likelihood(block, design.covariates, design.row_precision)
        totals.append(rows.log_density(design.y).sum(1))
    return np.concatenate(totals)
