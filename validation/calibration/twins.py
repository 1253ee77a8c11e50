"""A PyMC twin that takes on the data of each of an exact model's simulations."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm

import analytic
from validation.backends.pymc.data import data_of, set_data, swappable
from validation.backends.pymc.density import ModelDensity
from validation.backends.pymc.forward import variable_evaluator
from validation.backends.pymc.refits import PyMCRefits
from validation.calibration.fitters import BackendFitter
from validation.core.arrays import Arrays, side_by_side
from validation.core.errors import InputError
from validation.data import Design
from validation.fit.pairs import own_twin, shipped_twin, twin_kind


class TwinFitter(BackendFitter):
    """``twin`` is a user's model, their function of X and y, or None for the shipped one.

    It is compiled on ``design``. A second data set, ``other``, shows where it holds the data.
    """

    def __init__(
        self, exact: analytic.Model, design: Design, sampler: str, twin: Any, other: Arrays
    ) -> None:
        self._exact, self._design, self._twin, self._other = exact, design, twin, other
        self._model = swappable(self._built({}))
        backend = PyMCRefits(self._model, sampler, twin_kind(exact) if twin is None else None)
        super().__init__(backend, sampler, proper=exact.proper)
        self._holders = self._observed() if isinstance(twin, pm.Model) else self._copies_of_y()

    def _built(self, data: Arrays) -> pm.Model:
        design = replace(self._design, **data)  # type: ignore[arg-type]
        if self._twin is None:
            return shipped_twin(self._exact, design)
        return own_twin(self._twin, design)

    def _observed(self) -> list[str]:
        """The data that equal the observed values, in a model that cannot be built again."""
        observed = list(self.backend.observed().values())
        if len(self._other) > 1 or [each.size for each in observed] != [self._other["y"].size]:
            raise InputError(
                "the simulated data do not fit this twin's observed variables: give a function "
                "of X and y that returns the twin"
            )
        return [k for k, v in data_of(self._model).items() if np.array_equal(v, observed[0])]

    def _copies_of_y(self) -> list[str] | None:
        """The data that differ in a twin of another y; None if any of them is not just y."""
        before, after = data_of(self._model), data_of(self._built(self._other))
        if {k: v.shape for k, v in before.items()} != {k: v.shape for k, v in after.items()}:
            raise InputError("the twin's variables and their shapes must not depend on y")
        if "event" in self._other:  # two simulations may agree on it, and a third not
            return None
        changed = [name for name in after if not np.array_equal(before[name], after[name])]
        y = self._other["y"].ravel()
        return changed if all(np.array_equal(after[name].ravel(), y) for name in changed) else None

    def load(self, data: Arrays) -> None:
        """Building the twin again is slow, so it is done only if something is computed from y."""
        if self._holders is None:
            set_data(self._model, data_of(self._built(data)))
        else:
            shapes = {k: self._model[k].get_value(borrow=True).shape for k in self._holders}
            set_data(self._model, {k: data["y"].reshape(shape) for k, shape in shapes.items()})

    def variables(self) -> list[str]:
        return [v.name for v in (*self._model.free_RVs, *self._model.deterministics)]

    def reader(self, names: Sequence[str]) -> Callable[[Arrays], Arrays]:
        if self._twin is not None and not isinstance(self._twin, pm.Model):
            self._require_same_as_built(names)
        evaluators = {name: variable_evaluator(self._model, name) for name in names}
        return lambda draws: {name: evaluate(draws) for name, evaluate in evaluators.items()}

    def _require_same_as_built(self, names: Sequence[str]) -> None:
        """A twin with its data swapped must be the twin that those data would have built."""
        if self._model.discrete_value_vars:
            raise InputError("a twin of an exact model cannot have discrete variables")
        self.load(self._other)
        built = ModelDensity(swappable(self._built(self._other)))
        points = np.random.default_rng(0).normal(built.initial_point, 0.3, (3, built.dimension))
        ours, theirs = (
            side_by_side([each.log_density(points), *each.values(names, points).values()])
            for each in (self.backend, built)
        )
        if not np.allclose(ours, theirs, rtol=1e-9, atol=0, equal_nan=True):
            raise InputError(
                "the twin holds a number computed from the data, which would not change from one "
                "simulation to the next: wrap it in pm.Data"
            )
