"""Predictions at a few rows: the regression function, and the coverage of a predictive interval."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from analytic.arrays import FloatArray
from analytic.likelihood import Likelihood
from validation.checks.battery.moments import ScoreMoments
from validation.core.arrays import spaced
from validation.core.checks import Check
from validation.core.series import Statistics, judge, three_moments
from validation.fit.scale import has_link
from validation.fit.truth import Draws, Truth

_ROWS = 5
_COVERAGE = 0.8


class _Probes:
    """Rows of the data, and one row beyond them, where the weights' uncertainty dominates."""

    def __init__(self, truth: Truth) -> None:
        design, self._posterior = truth.design, truth.posterior
        usable = np.flatnonzero(design.X.any(axis=1))
        rows = usable[spaced(len(usable), _ROWS)] if len(usable) else usable
        centre, sd = design.X.mean(0), design.X.std(0)
        beyond = centre + 3 * sd * (-1) ** np.arange(len(sd))
        self._rows = replace(
            design.covariates[np.append(rows, 0)],
            X=np.vstack([design.X[rows], beyond if beyond.any() else beyond + 1]),
        )
        places = [*(f"row {row + 1}" for row in rows), "a row beyond the data"]
        self._labels = [f"{name} at {place}" for place in places for name in design.responses]
        likelihood = self._posterior.likelihood(truth.parameters, self._rows)
        # Behind a link, the linear predictor says all that the mean does, and never saturates.
        exact = None if has_link(likelihood) else self._posterior.fitted(self._rows)
        self._shape = exact.mean.shape if exact else (len(places),)
        labels = [f"fitted {label}" for label in self._labels]
        self._fitted = truth.quantity(labels, self._predictor(likelihood), exact)
        if not likelihood.discrete:
            predictive = self._posterior.predict(self._rows)
            self._interval, self._size = predictive.interval(_COVERAGE), predictive.effective_size
            self._spread = three_moments(self._coverage(likelihood))[1:]

    def _predictor(self, likelihood: Likelihood) -> FloatArray:
        return likelihood.predictor.reshape(-1, *self._shape)

    def _coverage(self, likelihood: Likelihood) -> FloatArray:
        """Per draw, the chance that a new y falls in the exact interval."""
        low, high = map(likelihood.cdf, self._interval)
        return (high - low).reshape(len(low), -1)

    def z_scores(self, draws: Draws) -> dict[str, float]:
        likelihood = self._posterior.likelihood(draws.parameters, self._rows)
        scores = draws.by_chain(self._fitted.scores(self._predictor(likelihood)))
        moments = ScoreMoments(self._fitted.labels, scores, self._fitted.marginal.effective_size)
        z_scores = moments.location.z_scores | moments.spread.z_scores
        if likelihood.discrete:
            return z_scores
        labels = [f"{_COVERAGE:.0%} interval for {label}" for label in self._labels]
        # When the weights are all but known the coverage hardly varies; rounding must not count.
        variance, skewness = self._spread[0] + 1e-14, np.nan_to_num(self._spread[1])
        coverage = draws.by_chain(self._coverage(likelihood))
        covered = Statistics.of(labels, coverage, _COVERAGE, variance, skewness, self._size)
        return z_scores | covered.z_scores


_probes = lru_cache(maxsize=1)(_Probes)


def check_predictions(draws: Draws, false_alarm_rate: float) -> Check | None:
    if not (draws.truth.design.columns and draws.truth.can_predict(draws.chained)):
        return None
    return judge("predictions", _probes(draws.truth).z_scores(draws), false_alarm_rate)
