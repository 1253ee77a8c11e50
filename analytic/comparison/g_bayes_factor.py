"""A g-prior's Bayes factor against the intercept alone, for very many subsets at once.

It depends on a subset only through its number of slopes k and its gain L = log(TSS / RSS):

    log BF = (n − 1)/2 · L + log E[ (1 + g)^(−k/2) · (1 + (e^L − 1)/(1 + g))^(−(n − 1)/2) ].

Under a prior on g, the second term is a smooth function of log(1 + nL). So for each k it is
integrated at Chebyshev points and interpolated, to the accuracy of the quadrature.
"""

from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import special

from analytic.arrays import FloatArray
from analytic.models.g_prior import GMixture, GPrior

_TOLERANCE = 1e-12
_DEGREES = (32, 64, 128, 256, 512, 1024)
_STEPS = (0.4, 0.2, 0.1, 0.05, 0.025, 0.0125)  # in log g


class GBayesFactor:
    """Call it with each subset's slopes and RSS / TSS, which is at least `least_unexplained`."""

    def __init__(self, model: GPrior | GMixture, rows: int, least_unexplained: float) -> None:
        self._model, self._rows, self._least = model, rows, least_unexplained
        self._interpolants: dict[int, Chebyshev] = {0: Chebyshev([0.0])}

    def __call__(self, slopes: Any, unexplained: FloatArray) -> FloatArray:
        n, model = self._rows, self._model
        if isinstance(model, GPrior):
            return (n - 1) / 2 * np.log1p(
                model.g * (1 - unexplained) / (1 + model.g * unexplained)
            ) - slopes / 2 * np.log1p(model.g)
        gain = -np.log(np.minimum(unexplained, 1))
        result, place = (n - 1) / 2 * gain, np.log1p(n * gain)
        for k in np.flatnonzero(np.bincount(slopes)).tolist():
            if k not in self._interpolants:
                self._interpolants[k] = self._interpolate(model, k)
            chosen = slopes == k
            result[chosen] += self._interpolants[k](place[chosen])
        return result

    def _interpolate(self, model: GMixture, slopes: int) -> Chebyshev:
        def exact(place: FloatArray) -> FloatArray:
            return self._log_expectation(model, slopes, np.expm1(place) / self._rows)

        domain = [0, np.log1p(max(-self._rows * np.log(self._least), 1))]
        for degree in _DEGREES:
            series = Chebyshev.interpolate(exact, degree, domain)
            negligible = _TOLERANCE * max(1, np.abs(series.coef).max())
            if np.abs(series.coef[-6:]).max() < negligible:
                return series.trim(negligible / 10)
        raise ValueError(f"the Bayes factors of {model} could not be interpolated accurately")

    def _log_expectation(self, model: GMixture, slopes: int, gain: FloatArray) -> FloatArray:
        """By the trapezoid rule in log g. Both tails fall at least as fast as exp(−|log g| / 2)."""
        n, previous = self._rows, np.inf
        for step in _STEPS:
            log_g = step * np.arange(-70 // step, (80 + np.log(n) + gain.max()) // step)
            shrink = special.log_expit(-log_g)  # −log(1 + g)
            misfit = np.log1p(np.outer(np.expm1(gain), np.exp(shrink)))
            terms = model.log_prior(log_g, n) + slopes / 2 * shrink - (n - 1) / 2 * misfit
            total = special.logsumexp(terms, axis=1) + np.log(step)
            # Halving the step squares the error, so this leaves none.
            if np.abs(total - previous).max() < 1e-8:
                return total
            previous = total
        raise ValueError(f"the quadrature over g did not converge for {model}")
