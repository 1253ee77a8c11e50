"""A `Prior` as numbers: its density on arrays, and integrals of it."""

import warnings
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from scipy import integrate, optimize

from analytic.arrays import FloatArray
from pymc_models import Prior
from validation.backends.pymc.batching import BatchedFunction

# Each side of zero is integrated a few decades at a time, so that no scale is overlooked.
_EDGES = np.concatenate(
    [10.0 ** np.arange(-60, -6, 6), 10.0 ** np.arange(-6, 6, 0.5), 10.0 ** np.arange(6, 61, 6)]
)


class UnitDensity:
    """Pickles as its prior alone, and compiles again on arrival."""

    def __init__(self, prior: Prior) -> None:
        self.prior = prior

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.prior,)

    @cached_property
    def _functions(self) -> tuple[BatchedFunction, BatchedFunction]:
        w = pt.vector("w")
        logp = pt.as_tensor(self.prior.logp(w))
        if logp.ndim != 1:
            raise ValueError("logp must return one value for each entry of w, not their sum")
        gradient = pt.grad(rewrite_pregrad(logp.sum()), w, disconnected_inputs="ignore")
        return BatchedFunction([w], logp), BatchedFunction([w], gradient)

    def log_density(self, w: FloatArray) -> FloatArray:
        return self._functions[0](np.reshape(w, (1, -1))).reshape(np.shape(w))

    def gradient(self, w: FloatArray) -> FloatArray:
        return self._functions[1](w[None])[0]

    def _integral(self, low: float, high: float, weight: Callable[[float], float]) -> FloatArray:
        """Between two points on one side of zero, in log |w|; with quadrature's error."""
        sign = np.sign(low)

        def integrand(t: float) -> float:
            w = sign * np.exp(t)
            return float(weight(w) * np.exp(t + self.log_density(w)))

        with warnings.catch_warnings(action="ignore"):  # the error estimate is returned instead
            ends = sorted(np.log(np.abs([low, high])))
            return np.array(integrate.quad(integrand, *ends, epsabs=1e-11, epsrel=1e-10, limit=200))

    def masses(
        self, cuts: FloatArray, weight: Callable[[float], float] = lambda w: 1.0
    ) -> FloatArray:
        """Integrals and their errors, shape (2, len(cuts) + 1), over the pieces between `cuts`."""
        edges = np.union1d(np.r_[-_EDGES, _EDGES], cuts[np.abs(cuts) > _EDGES[0]])
        totals = np.zeros((2, len(cuts) + 1))
        for low, high in pairwise(edges):
            if not low < 0 < high:
                totals[:, np.searchsorted(cuts, low, "right")] += self._integral(low, high, weight)
        return totals

    def outermost(self, weight: Callable[[float], float] = lambda w: 1.0) -> float:
        """What lies in the last pieces, at zero and infinity: next to nothing, if it converges."""
        ends = (_EDGES[:2], _EDGES[-2:])
        return sum(self._integral(s * a, s * b, weight)[0] for a, b in ends for s in (1, -1))

    @cached_property
    def sd(self) -> float:
        """The root mean square, since shrinkage is toward zero; infinite if there is none."""
        second = self.masses(np.empty(0), np.square)[0, 0]
        return float(np.sqrt(second)) if self.outermost(np.square) < 1e-6 * second else np.inf

    @cached_property
    def median(self) -> float:
        """Of the absolute value."""

        def both_sides(low: float, high: float) -> float:
            return sum(
                self._integral(sign * low, sign * high, lambda w: 1.0)[0] for sign in (1, -1)
            )

        below = np.cumsum([0, *(both_sides(*piece) for piece in pairwise(_EDGES))])
        i = int(np.searchsorted(below, below[-1] / 2)) - 1
        return optimize.brentq(
            lambda m: below[i] + both_sides(_EDGES[i], m) - below[-1] / 2,
            *_EDGES[i : i + 2],
            xtol=1e-300,
            rtol=1e-10,
        )
