"""Posteriors whose predictions rest on draws."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from analytic.arrays import FloatArray, Parameters, Seed, design_matrix, read_only, row_precisions
from analytic.base import Axes, Posterior, Reference, Support
from analytic.covariates import Covariates
from analytic.likelihood import Likelihood
from analytic.marginal import Marginal, Mixture, Tabulated, whole_quantile
from analytic.predictive import Predictive
from analytic.structure import Forecast, Forecaster, Sample, Structure

ENSEMBLE_SIZE = 4096


class EnsemblePosterior(Posterior):
    """All that follows from a `Structure` and an equally weighted `_ensemble` of its parameters."""

    def __init__(self, structure: Structure) -> None:
        self._structure, self.factor = structure, structure.factor
        self.has_density = structure.has_density

    @property
    @abstractmethod
    def _ensemble(self) -> Parameters: ...

    @property
    def _ensemble_size(self) -> float:
        return 1 / (1 / len(self._ensemble["w"]) + 1 / self.reference.effective_size)

    @property
    def supports(self) -> dict[str, Support]:
        return self._structure.supports

    @property
    def axes(self) -> dict[str, Axes]:
        return self._structure.axes

    @cached_property
    def centre(self) -> dict[str, FloatArray]:
        """The posterior mean of every parameter, as one draw."""
        means = {name: values.mean(0) for name, values in self._ensemble.items()}
        return {name: value[None] for name, value in (means | {"w": self.mean}).items()}

    def log_density(self, parameters: Parameters) -> FloatArray:
        return self._structure.log_joint(parameters) - self.log_evidence

    def likelihood(
        self, parameters: Parameters, X: ArrayLike, row_precision: ArrayLike | None = None
    ) -> Likelihood:
        return self._structure.likelihood(parameters, X, row_precision)

    def fitted(self, X: ArrayLike) -> Marginal:
        """On the response's scale."""
        means = self.likelihood(self._ensemble, X).mean[..., 0]
        return Tabulated.of_sample(means, effective_size=self._ensemble_size)

    def predict(self, X: ArrayLike, row_precision: ArrayLike | None = None) -> Predictive:
        """A level that was not fitted is a new group. With a bare X, all group effects are zero."""
        return self._predict(X, row_precisions(row_precision, np.shape(X)[0]))

    @property
    def _sample(self) -> Sample:
        return Sample(self._ensemble, self._ensemble_size)

    @cached_property
    def _forecaster(self) -> Forecaster | None:
        return self._structure.forecaster(self._sample)

    def _predict(self, X: Any, row_precision: FloatArray) -> Predictive:
        if self._forecaster:
            design_matrix((rows := Covariates.of(X)).X, self.factor.columns)
            noise, weight, marginal = self._forecaster(rows, row_precision)
        else:
            likelihood = self.likelihood(self._ensemble, X, row_precision)
            noise, weight, marginal = averaged(likelihood, self._ensemble_size)
        return Predictive(noise, weight, marginal, marginal.log_density, self, X, row_precision)


def averaged(likelihood: Likelihood, size: float) -> Forecast:
    """Over its draws, which are worth `size` independent ones."""
    means, variances = likelihood.mean[..., 0], likelihood.variance[..., 0]
    noise, weight = variances.mean(0), means.var(0)
    moments = means.mean(0), noise + weight
    if likelihood.discrete:
        return Forecast(noise, weight, _Counted(*moments, likelihood, effective_size=size))
    parts = means.T, np.sqrt(variances).T, np.full(len(means), 1 / len(means))
    return Forecast(noise, weight, Mixture(*moments, stats.norm(), *parts, effective_size=size))


@dataclass(frozen=True, eq=False)
class _Counted(Marginal):
    """A discrete likelihood, averaged over its draws."""

    likelihood: Likelihood
    discrete: ClassVar[bool] = True

    def _each(self, function: Any, x: ArrayLike) -> FloatArray:
        x = np.asarray(x) + np.zeros(self.mean.shape)
        return np.reshape([function(y) for y in x.reshape(-1, len(self.mean))], x.shape)

    def cdf(self, x: ArrayLike) -> FloatArray:
        return self._each(lambda y: self.likelihood.cdf(y).mean(0), x)

    def score(self, x: ArrayLike) -> FloatArray:
        return special.ndtri(self.cdf(x))

    def log_density(self, x: ArrayLike) -> FloatArray:
        share = 1 / len(self.likelihood.predictor)
        return self._each(lambda y: special.logsumexp(self.likelihood.log_density(y), 0, share), x)

    def _quantile(self, probability: float) -> FloatArray:
        return whole_quantile(self.cdf, probability, self.mean, self.sd)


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
