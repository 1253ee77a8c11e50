"""The distribution of new responses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from analytic.arrays import FloatArray, Parameters, Seed, finite, positive
from analytic.covariates import Covariates
from analytic.likelihood import Likelihood
from analytic.marginal import Marginal, solved_quantile, whole_quantile


class _Source(Protocol):
    """What new responses need of a posterior."""

    def draw(self, size: int, seed: Seed = None) -> dict[str, FloatArray]: ...

    def likelihood(
        self, parameters: Parameters, X: ArrayLike, row_precision: ArrayLike | None = None
    ) -> Likelihood: ...


@dataclass(frozen=True, eq=False)
class Predictive:
    """The distribution of new responses, from `Posterior.predict`.

    Arrays have one entry per row, or shape (rows, k) for k responses. Under a log link, a new
    group's `sd` is a lower bound: the true one can be infinite.

    Attributes
    ----------
    noise_variance
        The part of `variance` that more data would leave.
    weight_variance
        The part that more data would remove.
    """

    noise_variance: FloatArray
    weight_variance: FloatArray
    _marginal: Marginal
    _log_density: Callable[[FloatArray], FloatArray]
    _posterior: _Source
    _X: ArrayLike
    _row_precision: FloatArray

    @property
    def mean(self) -> FloatArray:
        return self._marginal.mean

    @property
    def variance(self) -> FloatArray:
        return self.noise_variance + self.weight_variance

    @property
    def sd(self) -> FloatArray:
        return np.sqrt(self.variance)

    @property
    def effective_size(self) -> float:
        """The number of draws that the quantiles and densities are worth; infinite if exact."""
        return self._marginal.effective_size

    @property
    def discrete(self) -> bool:
        """Whether the responses are counts, whose intervals hold at least their probability."""
        return self._marginal.discrete

    def cdf(self, y: ArrayLike) -> FloatArray:
        return self._marginal.cdf(y)

    def quantile(self, probability: float) -> FloatArray:
        return self._marginal.quantile(probability)

    def interval(self, probability: float = 0.95) -> tuple[FloatArray, FloatArray]:
        """The equal-tailed interval."""
        return self._marginal.interval(probability)

    def log_density(self, y: ArrayLike) -> FloatArray:
        """The log density of each row's y: jointly over its responses, one row at a time."""
        y = finite("y", y)
        if y.shape[y.ndim - self.mean.ndim :] != self.mean.shape:
            raise ValueError(f"y must have shape {self.mean.shape}, not {y.shape}")
        return self._log_density(y)

    def draw(self, size: int, seed: Seed = None) -> FloatArray:
        """Joint draws of all rows: within a draw they share their weights."""
        rng = np.random.default_rng(seed)
        likelihood = self._posterior.likelihood(
            self._posterior.draw(size, rng), self._X, self._row_precision
        )
        return likelihood.draw(rng).reshape(size, *self.mean.shape)

    def best(
        self,
        loss: Literal["squared", "absolute", "asymmetric"] = "squared",
        *,
        under_cost: float = 1.0,
        over_cost: float = 1.0,
    ) -> FloatArray:
        """The prediction of least expected loss: the mean, the median or a quantile.

        The asymmetric loss is linear: `under_cost` per unit too low, `over_cost` per unit too high.
        """
        under, over = positive("under_cost", under_cost), positive("over_cost", over_cost)
        if loss not in ("squared", "absolute", "asymmetric"):
            raise ValueError(f"loss must be 'squared', 'absolute' or 'asymmetric', not {loss!r}")
        if loss != "asymmetric" and under != over:
            raise ValueError("unequal costs need loss='asymmetric'")
        return self.mean if loss == "squared" else self.quantile(under / (under + over))

    def __repr__(self) -> str:
        return f"Predictive(mean={self.mean!r}, sd={self.sd!r})"


class Forecast(NamedTuple):
    """The part of a `Predictive` that is worked out from draws."""

    noise_variance: FloatArray
    weight_variance: FloatArray
    marginal: Marginal


Forecaster = Callable[[Covariates, FloatArray], Forecast]
"""From new rows and their precisions."""


def averaged(likelihood: Likelihood, size: float) -> Forecast:
    """Any likelihood of one response, averaged over its draws, which are worth `size`."""
    means = likelihood.mean[..., 0]
    noise, weight = likelihood.variance[..., 0].mean(0), means.var(0)
    marginal = _Averaged(means.mean(0), noise + weight, likelihood, effective_size=size)
    return Forecast(noise, weight, marginal)


@dataclass(frozen=True, eq=False)
class _Averaged(Marginal):
    likelihood: Likelihood

    @property
    def discrete(self) -> bool:
        return self.likelihood.discrete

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
        if self.discrete:
            return whole_quantile(self.cdf, probability, self.mean, self.sd)
        # On the predictor's scale no tail is long enough to hide the quantile in rounding.
        eta, typical = self.likelihood.predictor[..., 0], self.likelihood.typical
        start = np.median(eta, axis=0), np.maximum(10 * eta.std(0), 1e-6)
        return typical(solved_quantile(lambda x: self.cdf(typical(x)), probability, *start))
