"""What can be calibrated: a way to simulate data, and a way to fit them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
from numpy.random import Generator

from analytic.arrays import FloatArray
from validation.bridge.adapter import estimate_evidence
from validation.bridge.density import ModelDensity
from validation.bridge.result import Evidence
from validation.calibration.graphs import Arrays
from validation.calibration.samplers import Chains, Effort, compiled_sampler
from validation.errors import InputError
from validation.stack import as_datatree

LOG_LIKELIHOOD = "log likelihood"
_EVALUATIONS = 4000  # the error is then far below any that calibration could detect

Estimator = Callable[[pm.Model, dict[str, np.ndarray], int], Evidence | float] | None
"""A user's own, or None for bridge sampling."""


class FitError(Exception):
    """This simulation gave nothing to rank. The message says why, the same way every time."""


class Subject(ABC):
    """`load` sets the data that `sample`, `quantities` and `evidence` then refer to.

    Attributes
    ----------
    labels
        The names of the ranked quantities, of which the last is the log likelihood.
    notes
        What a user should know about how the model was read.
    """

    labels: list[str]
    notes: tuple[str, ...] = ()
    model: pm.Model
    sampler: str | Callable[..., Any]
    kind: Hashable = None
    proper = True

    @abstractmethod
    def simulate(self, rng: Generator) -> tuple[Arrays, Arrays]:
        """Parameters from the prior, and data that follow from them."""

    @abstractmethod
    def load(self, data: Arrays) -> None: ...

    @abstractmethod
    def quantities(self, parameters: Arrays) -> FloatArray:
        """Shape (draws, labels), from parameters with draws along their first axis."""

    def parameters(self, chains: Chains) -> Arrays:
        """The simulated parameters' counterparts in the sampler's output, chains end to end."""
        return chains.end_to_end()

    def compile(self) -> None:
        """Do now what is done once, so that its failure is not counted as a fit's."""
        if self.sampler in ("nutpie", "pymc"):
            _ = self._compiled

    @cached_property
    def _compiled(self) -> Callable[[Effort, int], Chains]:
        return compiled_sampler(self.model, str(self.sampler), self.kind)

    def sample(self, effort: Effort, seed: int) -> Chains:
        return self._compiled(effort, seed)

    @cached_property
    def density(self) -> ModelDensity:
        return ModelDensity(self.model)

    def evidence(self, chains: Chains, estimator: Estimator, seed: int) -> Evidence:
        if estimator is None:
            return estimate_evidence(
                self.density, chains.values, not self.proper, seed, max_evaluations=_EVALUATIONS
            )
        found = estimator(self.model, dict(chains.values), seed)
        return found if isinstance(found, Evidence) else Evidence(float(found))


def users_chains(returned: Any) -> Chains:
    """What a sampler function returned."""
    if type(returned) is dict:  # the usual form, and labelling it would be the slowest step
        values: Mapping[str, Any] = {name: np.asarray(v) for name, v in returned.items()}
        counts = {v.shape[:2] for v in values.values()}
        numeric = all(v.dtype.kind in "biuf" and v.ndim >= 2 for v in values.values())
        if numeric and len(counts) == 1:
            return Chains(values)
    try:
        tree = as_datatree(returned)
    except InputError as error:
        raise InputError(f"the sampler did not return draws: {error}") from None
    values = {
        str(name): variable.transpose("chain", "draw", ...).to_numpy()
        for name, variable in tree["posterior"].data_vars.items()
        if {"chain", "draw"} <= set(variable.dims)
    }
    statistics: Any = tree.children.get("sample_stats", {})
    return Chains(values, float(statistics["diverging"].mean()) if "diverging" in statistics else 0)


def side_by_side(arrays: list[np.ndarray]) -> FloatArray:
    return np.hstack([array.reshape(len(array), -1) for array in arrays]).astype(float)
