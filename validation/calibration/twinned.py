"""An exact model simulates, and a PyMC twin of it fits."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm

import analytic
from analytic.arrays import FloatArray
from validation.backends.pymc.data import data_of, set_data, swappable
from validation.backends.pymc.density import ModelDensity
from validation.backends.pymc.forward import variable_evaluator
from validation.calibration.paired import Paired
from validation.calibration.subject import Subject
from validation.core.arrays import Arrays, side_by_side
from validation.core.errors import InputError
from validation.data import Design
from validation.fit.naming import Names
from validation.fit.pairs import own_twin, shipped_twin, twin_kind


class Twinned(Paired):
    """It fits with a PyMC twin: the shipped one, a user's function of X and y, or their model."""

    def __init__(
        self, exact: analytic.Model, design: Design, sampler: str, names: Names | None, twin: Any
    ) -> None:
        self._twin, self.kind = twin, twin_kind(exact) if twin is None else None
        super().__init__(exact, design, sampler, names)
        variables = [name for source in self._sources.values() for name in source.variables]
        self._evaluators = {name: variable_evaluator(self.model, name) for name in variables}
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
        return own_twin(self._twin, design)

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
    if not np.allclose(values[0], values[1], rtol=1e-9, atol=0, equal_nan=True):
        raise InputError(
            "the twin holds a number computed from the data, which would not change from one "
            "simulation to the next: wrap it in pm.Data"
        )
