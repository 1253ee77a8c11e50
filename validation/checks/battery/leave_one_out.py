"""PSIS-LOO against the exact leave-one-out densities."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy import special

from analytic.arrays import FloatArray, Parameters, row_precisions
from analytic.conjugate import LinearPosterior
from validation.core.arrays import spaced
from validation.core.checks import Check
from validation.core.psis import leave_out_weights
from validation.core.series import Statistics, judge, three_moments
from validation.fit.truth import Draws, Truth

_ROWS = 16
_LEAST_DRAWS = 400  # below this, fitting a Pareto tail is noise
# Past this variance of its importance ratios, a row's estimate is too skewed to have a z-score.
_MAX_VARIANCE = 0.25


class _Rows:
    """The rows with mild importance ratios, judged by exact draws and not by those on trial."""

    def __init__(self, truth: Truth, posterior: LinearPosterior) -> None:
        design, self._posterior = truth.design, posterior
        data = design.X, design.y, row_precisions(design.row_precision, len(design.y))
        rows = spaced(len(design.y), _ROWS)
        self._data = [part[rows] for part in data]
        try:
            self.exact = posterior.leave_one_out(*data)[rows]
        except ValueError:  # without some row, the posterior is improper
            self.exact = np.empty(0)
            return
        with np.errstate(over="ignore"):
            ratios = np.exp(self.exact - self.log_likelihood(truth.parameters))
            mild = ((ratios - 1) ** 2).mean(0) < _MAX_VARIANCE
        self._data, self.exact = [part[mild] for part in self._data], self.exact[mild]
        self.total_ratio = ratios[:, mild].sum(1, keepdims=True)

    def log_likelihood(self, parameters: Parameters) -> FloatArray:
        X, y, precision = self._data
        return self._posterior.likelihood(parameters, X, precision).log_density(y)


_rows = lru_cache(maxsize=1)(_Rows)


def check_leave_one_out(draws: Draws, false_alarm_rate: float) -> Check | None:
    """None where there is no exact value, or no row on which PSIS can be held to an error."""
    posterior = draws.truth.posterior
    if not isinstance(posterior, LinearPosterior) or np.prod(draws.shape) < _LEAST_DRAWS:
        return None
    rows = _rows(draws.truth, posterior)
    if not len(rows.exact) or rows.total_ratio.std() < 1e-7:
        return None
    pointwise = rows.log_likelihood(draws.parameters)
    log_weights, _ = leave_out_weights(pointwise.T)
    estimate, exact = special.logsumexp(log_weights + pointwise.T, axis=1).sum(), rows.exact.sum()
    # To first order, the estimate's error is minus the error in the mean importance ratio.
    ratios = np.exp(np.minimum(rows.exact - pointwise, 20)).sum(1)
    _, variance, skewness = three_moments(-rows.total_ratio)
    label = "elpd of 1 row" if len(rows.exact) == 1 else f"elpd of {len(rows.exact)} rows"
    statistics = Statistics.of([label], draws.by_chain(ratios), exact, variance, skewness)
    statistics = replace(statistics, mean=np.array([estimate]))
    check = judge("leave-one-out", statistics.z_scores, false_alarm_rate)
    z = check.z_scores[label]
    return replace(check, detail=f"{label}: PSIS {estimate:.3f}, exact {exact:.3f}, z = {z:+.1f}")
