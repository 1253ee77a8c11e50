"""What a prior implies on a design before the data, and what is left of that after them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize

from analytic import Factor, Shrinkage
from analytic.arrays import FloatArray
from analytic.pareto import pareto_k
from validation.core.errors import InputError
from validation.runs.schema import Series

LEVELS = np.linspace(0.01, 0.99, 99)


@dataclass(frozen=True, eq=False)
class Slopes:
    """Draws of the slopes and the noise variance, from a prior or from a posterior."""

    factor: Factor
    w: FloatArray
    noise_variance: FloatArray

    @cached_property
    def _centred(self) -> FloatArray:
        first = int(self.factor.has_intercept)
        return self.factor.design[first:, first:]

    @property
    def r2(self) -> FloatArray:
        """The fit's variance over the rows, as a share of that and the noise's together."""
        return 1 / (1 + 1 / self.signal_to_noise.clip(1e-300))

    @property
    def signal_to_noise(self) -> FloatArray:
        return ((self.w @ self._centred.T) ** 2).sum(1) / self.factor.rows / self.noise_variance

    @property
    def shrinkage(self) -> FloatArray:
        """κ = 1 / (1 + (w / its standard error)²): the best share to take off an estimate of w.

        With a slope's prior variance for w² it is the usual factor. This one exists for any prior.
        """
        return 1 / (1 + self.w**2 * (self._centred**2).sum(0) / self.noise_variance[:, None])

    def summary(self) -> Series:
        """Percentiles, from the 1st to the 99th."""
        values = {
            "r2": self.r2,
            "effective_slopes": (1 - self.shrinkage).sum(1),
            "shrinkage": self.shrinkage,
        }
        return {name: np.quantile(each, LEVELS).round(4) for name, each in values.items()}

    def spread(self, match: str) -> float:
        """The slopes' "sd" or "median" size, or for "r2" the root of the median odds of R²."""
        if match == "r2":
            return float(np.sqrt(np.median(self.signal_to_noise)))
        if match == "median":
            return float(np.median(np.abs(self.w)))
        squares = (self.w**2).mean(1)
        heavy = np.ptp(squares) > 0 and pareto_k(np.log(squares.clip(1e-300))) > 0.5
        return np.inf if heavy else float(np.sqrt(squares.mean()))


def rescaled_to(model: Shrinkage, wanted: float, spread: Callable[[Shrinkage], float]) -> Shrinkage:
    """Most priors' spreads are in proportion to their scale. For the others it is searched for."""

    def at(log_factor: float) -> Shrinkage:
        return model.rescaled(float(np.exp(log_factor))) or model

    def excess(log_factor: float) -> float:
        return float(np.log(max(spread(at(log_factor)), 1e-300) / wanted))

    factor = wanted / spread(model)
    try:
        if abs(excess(np.log(factor))) < 1e-6:
            return model.rescaled(factor) or model
        return at(
            optimize.brentq(excess, -abs(np.log(factor)) - 1, abs(np.log(factor)) + 1, xtol=1e-3)
        )
    except ValueError:
        raise InputError(
            f"{type(model).__name__} cannot be given that spread on this design"
        ) from None
