"""What can be calibrated: a way to simulate data, and a way to fit them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from analytic.arrays import FloatArray
from validation.backends.evidence import estimate_evidence
from validation.backends.sampling import Effort, Sampler
from validation.backends.trace import Trace
from validation.core.arrays import Arrays
from validation.evidence.result import Evidence

LOG_LIKELIHOOD = "log likelihood"
UNDRAWABLE = (
    "calibration draws from every prior and likelihood, so each must be proper and have a random "
    "method, unless you give a simulator: {}"
)
_EVALUATIONS = 4000  # the error is then far below any that calibration could detect

Estimator = Callable[[Any, dict[str, np.ndarray], int], Evidence | float] | None
"""A user's own, or None for bridge sampling."""


class FitError(Exception):
    """This simulation gave nothing to rank. The message says why, the same way every time."""


class Subject(ABC):
    """`load` sets the data that `sample`, `quantities` and `evidence` then refer to.

    Attributes
    ----------
    labels
        The names of the ranked quantities, of which the last is the log likelihood.
    model
        The PyMC model that is fitted, if there is one. Without one, PyMC is never imported.
    notes
        What a user should know about how the model was read.
    """

    labels: list[str]
    notes: tuple[str, ...] = ()
    model: Any
    sampler: str | Callable[..., Any]
    kind: Hashable = None
    proper = True
    simulate_itself: Callable[[Generator], tuple[Arrays, Arrays]] | None = None
    """The model's own forward draws, where `simulate` is a user's simulator."""

    @abstractmethod
    def simulate(self, rng: Generator) -> tuple[Arrays, Arrays]:
        """Parameters from the prior, and data that follow from them."""

    @abstractmethod
    def load(self, data: Arrays) -> None: ...

    @abstractmethod
    def quantities(self, parameters: Arrays) -> FloatArray:
        """Shape (draws, labels), from parameters with draws along their first axis."""

    def parameters(self, trace: Trace) -> Arrays:
        """The simulated parameters' counterparts in the sampler's output, chains end to end."""
        return trace.end_to_end()

    def compile(self) -> None:
        """Do now what is done once, so that its failure is not counted as a fit's."""
        if self.sampler in ("nutpie", "pymc"):
            _ = self._compiled

    @cached_property
    def _compiled(self) -> Sampler:
        from validation.backends.pymc.samplers import sampler_for

        return sampler_for(self.model, str(self.sampler), self.kind, refits=True)

    def sample(self, effort: Effort, seed: int) -> Trace:
        return self._compiled(effort, seed)

    @cached_property
    def density(self) -> Any:
        from validation.backends.pymc.density import ModelDensity

        return ModelDensity(self.model)

    def evidence(self, trace: Trace, estimator: Estimator, seed: int) -> Evidence:
        if estimator is None:
            return estimate_evidence(
                self.density, trace.values, not self.proper, seed, max_evaluations=_EVALUATIONS
            )
        found = estimator(self.model, dict(trace.values), seed)
        return found if isinstance(found, Evidence) else Evidence(float(found))
