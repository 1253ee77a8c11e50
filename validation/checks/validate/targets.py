"""The suite's cases as targets for people who write samplers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from validation.checks.validate.suite import problems
from validation.core.errors import InputError
from validation.core.text import closest
from validation.fit.settings import Settings

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from analytic.arrays import FloatArray
    from validation.fit.result import Result


class Target:
    """A posterior on an unconstrained vector, with its exact answers.

    Attributes
    ----------
    model, X, y, row_precision
        The exact model and its data, for those who would rather code the density themselves.
    covariates
        X with any group terms, trials and offset.
    posterior
        The exact posterior; ``posterior.reference`` says how exact.
    dimension, initial_point
        The length of a point, and a place to start.
    log_evidence
        The log of the integral of ``exp(log_density)``.
    mean, sd
        The exact moments of the constrained parameters, by name.
    """

    def __init__(self, name: str, *, false_alarm_rate: float = 1e-3) -> None:
        from validation.checks.validate.trial import Harness

        if name not in problems():
            near = closest(name, self.names())
            hint = f"did you mean {near!r}?" if near else "see Target.names()"
            raise InputError(f"no target is named {name!r}; {hint}")
        self.name, self.model, design = name, problems()[name].model, problems()[name].design
        self.X, self.y, self.row_precision = design.X, design.y, design.row_precision
        self.covariates = design.covariates
        self._harness = Harness(self.model, design, Settings(false_alarm_rate=false_alarm_rate))
        self.posterior, self._twin = self._harness.posterior, self._harness.twin
        self.dimension, self.initial_point = self._twin.size, self._twin.start[0].copy()
        self.log_evidence, marginals = self.posterior.log_evidence, self.posterior.marginals()
        self.mean = {key: marginal.mean for key, marginal in marginals.items()}
        self.sd = {key: marginal.sd for key, marginal in marginals.items()}

    @staticmethod
    def names() -> list[str]:
        """Of the targets: the sampled cases of the built-in suite."""
        return list(problems())

    def _rows(self, points: ArrayLike) -> FloatArray:
        if np.shape(points)[-1:] != (self.dimension,):
            raise InputError(f"points need a last axis of {self.dimension}, not {np.shape(points)}")
        return np.asarray(points, dtype=float).reshape(-1, self.dimension)

    def log_density(self, points: ArrayLike) -> FloatArray:
        """The log joint density, Jacobian included: (..., dimension) -> (...)."""
        return self._twin.density.log_density(self._rows(points)).reshape(np.shape(points)[:-1])

    def gradient(self, points: ArrayLike) -> FloatArray:
        """Of `log_density`, in the shape of `points`."""
        return self._twin.density.gradient(self._rows(points)).reshape(np.shape(points))

    def constrain(self, points: ArrayLike) -> dict[str, FloatArray]:
        """The parameters by name, at (..., dimension) points."""
        flat = self._twin.unflatten(self._twin.values(self._rows(points)))
        return {k: v.reshape((*np.shape(points)[:-1], *v.shape[1:])) for k, v in flat.items()}

    def check(self, points: ArrayLike) -> Result:
        """Judge a sampler's unconstrained draws, shape (chain, draw, dimension)."""
        if np.ndim(points) != 3:
            raise InputError(f"points need shape (chain, draw, dimension), not {np.shape(points)}")
        return self._harness.run(self.constrain(points))

    def __repr__(self) -> str:
        return f"Target({self.name!r})"
