"""Posteriors whose predictions rest on draws."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from analytic.arrays import FloatArray, Parameters, Seed, read_only, row_precisions
from analytic.base import Posterior, Reference
from analytic.likelihood import Likelihood
from analytic.marginal import Marginal, Tabulated
from analytic.predictive import Forecaster, Predictive
from analytic.structure import Axes, Ensemble, Structure, Support

ENSEMBLE_SIZE = 4096


class StructuredPosterior(Posterior):
    """Its parameters, its likelihood and, up to the evidence, its density are a `Structure`'s."""

    def __init__(self, structure: Structure) -> None:
        self._structure, self.factor = structure, structure.factor
        self.has_density = structure.has_density

    @property
    def supports(self) -> dict[str, Support]:
        return self._structure.supports

    @property
    def axes(self) -> dict[str, Axes]:
        return self._structure.axes

    def log_density(self, parameters: Parameters) -> FloatArray:
        return self._structure.log_joint(parameters) - self.log_evidence

    def likelihood(
        self, parameters: Parameters, X: ArrayLike, row_precision: ArrayLike | None = None
    ) -> Likelihood:
        return self._structure.likelihood(parameters, X, row_precision)

    def _worth(self, draws: int) -> float:
        """So many of its draws, in independent draws of the true posterior."""
        return 1 / (1 / draws + 1 / self.reference.effective_size)


class EnsemblePosterior(StructuredPosterior):
    """It predicts from an equally weighted `_ensemble` of its parameters."""

    @property
    @abstractmethod
    def _ensemble(self) -> Parameters: ...

    @property
    def _sample(self) -> Ensemble:
        return Ensemble(self._ensemble, self._worth(len(self._ensemble["w"])))

    @cached_property
    def centre(self) -> dict[str, FloatArray]:
        """The posterior mean of every parameter, as one draw."""
        means = {name: values.mean(0) for name, values in self._ensemble.items()}
        return {name: value[None] for name, value in (means | {"w": self.mean}).items()}

    def fitted(self, X: ArrayLike) -> Marginal:
        """On the response's scale."""
        means = self.likelihood(self._ensemble, X).mean[..., 0]
        return Tabulated.of_sample(means, effective_size=self._sample.size)

    def predict(self, X: ArrayLike, row_precision: ArrayLike | None = None) -> Predictive:
        """A level that was not fitted is a new group. With a bare X, all group effects are zero."""
        return self._predict(X, row_precisions(row_precision, np.shape(X)[0]))

    @cached_property
    def _forecaster(self) -> Forecaster:
        return self._structure.forecaster(self._sample)

    def _predict(self, X: Any, row_precision: FloatArray) -> Predictive:
        noise, weight, marginal = self._forecaster(self._structure.new_rows(X), row_precision)
        return Predictive(noise, weight, marginal, marginal.log_density, self, X, row_precision)


class Drawn(EnsemblePosterior):
    """A posterior that is known only by someone's draws, in the order in which they were made."""

    def __init__(self, structure: Structure, draws: Parameters) -> None:
        super().__init__(structure)
        self._draws = {name: draws[name] for name in structure.supports}

    @property
    def reference(self) -> Reference:
        return Reference(np.nan, np.nan, "draws", len(self._draws["w"]))

    @cached_property
    def _ensemble(self) -> Parameters:
        return self.draw(ENSEMBLE_SIZE)

    @cached_property
    def mean(self) -> FloatArray:
        return read_only(self._draws["w"].mean(0))

    @cached_property
    def covariance(self) -> FloatArray:
        return read_only(np.atleast_2d(np.cov(self._draws["w"].T)))

    def draw(self, size: int, seed: Seed = None) -> dict[str, FloatArray]:
        """At most `size` of the draws, evenly spaced."""
        step = -(-len(self._draws["w"]) // size)
        return {name: values[::step] for name, values in self._draws.items()}

    def marginals(self) -> dict[str, Marginal]:
        size = self.reference.effective_size
        return {k: Tabulated.of_sample(v, effective_size=size) for k, v in self._draws.items()}
