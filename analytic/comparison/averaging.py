"""A prediction averaged over models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from analytic.arrays import FloatArray, finite, read_only
from analytic.marginal import solved_quantile, strictly_inside, whole_quantile


class Prediction(Protocol):
    """A distribution for each of some rows, such as a `Predictive`."""

    @property
    def mean(self) -> FloatArray: ...

    @property
    def variance(self) -> FloatArray: ...

    def cdf(self, y: Any, /) -> FloatArray: ...

    def quantile(self, probability: float, /) -> FloatArray: ...

    def log_density(self, y: Any, /) -> FloatArray: ...


@dataclass(frozen=True, eq=False, init=False)
class ModelAverage:
    """The mixture of several models' predictions for the same rows.

    Where the models disagree it has several modes, and it is wider than any average of their
    variances: `variance` is `within_variance` plus `between_variance`.

    Parameters
    ----------
    predictions
        Each model's ``posterior.predict(X_new)``.
    probabilities
        The models' posterior probabilities, or any weights in proportion to them.
    """

    predictions: tuple[Prediction, ...]
    probabilities: FloatArray

    def __init__(self, predictions: Sequence[Prediction], probabilities: ArrayLike) -> None:
        weights = finite("probabilities", probabilities)
        if weights.shape != (len(predictions),) or (weights < 0).any() or not weights.any():
            raise ValueError("each prediction needs a probability: zero or more, and not all zero")
        if len({prediction.mean.shape for prediction in predictions}) > 1:
            raise ValueError("the predictions must be for the same rows and responses")
        kept = np.flatnonzero(weights).tolist()
        object.__setattr__(self, "predictions", tuple(predictions[i] for i in kept))
        object.__setattr__(self, "probabilities", read_only(weights[kept] / weights.sum()))

    def _average(self, values: Sequence[FloatArray]) -> FloatArray:
        return np.tensordot(self.probabilities, values, 1)

    @property
    def mean(self) -> FloatArray:
        return self._average([each.mean for each in self.predictions])

    @property
    def within_variance(self) -> FloatArray:
        """The average of the models' own variances."""
        return self._average([each.variance for each in self.predictions])

    @property
    def between_variance(self) -> FloatArray:
        """The variance of the models' means."""
        mean = self.mean
        return self._average([(each.mean - mean) ** 2 for each in self.predictions])

    @property
    def variance(self) -> FloatArray:
        return self.within_variance + self.between_variance

    @property
    def sd(self) -> FloatArray:
        return np.sqrt(self.variance)

    def cdf(self, y: ArrayLike) -> FloatArray:
        return self._average([each.cdf(y) for each in self.predictions])

    def log_density(self, y: ArrayLike) -> FloatArray:
        terms = np.stack([each.log_density(y) for each in self.predictions], axis=-1)
        return special.logsumexp(terms + np.log(self.probabilities), axis=-1)

    def quantile(self, probability: float) -> FloatArray:
        """Of the mixture itself, which is not an average of the models' quantiles."""
        strictly_inside(probability)
        centre, unit = self.mean, self.sd
        if all(getattr(each, "discrete", False) for each in self.predictions):
            return whole_quantile(self.cdf, probability, centre, unit)
        if not np.isfinite(unit).all():
            heaviest = self.predictions[self.probabilities.argmax()]
            centre, unit = heaviest.quantile(0.5), heaviest.quantile(0.75) - heaviest.quantile(0.25)
        if self.cdf(np.zeros(centre.shape)).any():
            return solved_quantile(self.cdf, probability, centre, unit)
        # A positive response's sd can be so large that a search in its units sees no quantile.
        start = np.log(self.predictions[self.probabilities.argmax()].quantile(0.5).clip(1e-300))
        logs = solved_quantile(
            lambda x: self.cdf(np.exp(x.clip(-700, 700))), probability, start, np.ones(start.shape)
        )
        return np.exp(logs.clip(-700, 700))

    def interval(self, probability: float = 0.95) -> tuple[FloatArray, FloatArray]:
        """The equal-tailed interval."""
        strictly_inside(probability)
        return self.quantile((1 - probability) / 2), self.quantile((1 + probability) / 2)
