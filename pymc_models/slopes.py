"""What a prior on the slopes is told of its regression, and the weights that it then gives."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.parts import Tensor, number

_EM_STEPS = 8
_MOST_FOR_EM = 500  # rows or columns, whichever are fewer, since each step is a decomposition


@dataclass(frozen=True, eq=False)
class Setting:
    """A regression, as the prior on its slopes sees it.

    `noise_sd` is called by a prior that scales with the noise. The rest is a pilot regression of
    `response` on X, which only guides the sampler. Its rows have `row_precision` times
    `noise_precision`, or times a precision to be estimated if that is None.
    """

    X: np.ndarray
    response: ArrayLike
    row_precision: np.ndarray
    noise_precision: float | None
    noise_sd: Callable[[], Tensor]

    @property
    def first_slope(self) -> int:
        return int((self.X[:, 0] == 1).all())

    @property
    def count(self) -> int:
        """Of the slopes."""
        return self.X.shape[1] - self.first_slope

    def gaussian(self, sd: Tensor, unit: float = 1.0) -> Tensor:
        """Independent N(0, sd²) slopes, in multiples of `unit`, coded so that there is no funnel.

        A slope is non-centred while its sd is small beside what the data can resolve, and centred
        on the pilot's estimate once it is large.
        """
        estimate, precision = self._pilot()
        pilot, information = (
            number("pilot", estimate / unit),
            number("information", precision * unit**2),
        )
        spread = pt.sqrt(1 + sd**2 * information)
        centre = -pilot * sd * information / spread
        return sd * (pm.Normal("raw", centre, spread, shape=self.count) - centre) / spread

    def _pilot(self) -> tuple[np.ndarray, np.ndarray]:
        """What the data alone say of each slope, and how precisely, when priors hold the rest.

        Those priors start as one ridge. A few steps of EM then shrink the slopes that look idle, as
        the posterior will, which leaves the others better determined.
        """
        first, weights = self.first_slope, self.row_precision
        table = np.column_stack([self.X[:, first:], self.response])
        if first and weights.any():
            table = table - np.average(table, 0, weights)
        table = table * np.sqrt(weights)[:, None]
        sizes = np.linalg.norm(table, axis=0)
        sizes[sizes == 0] = 1
        table = np.linalg.qr(table / sizes, mode="r")  # columns and a response of length 1
        variance = np.full(self.count, 1 / self.count)
        for _ in range(_EM_STEPS if len(table) <= _MOST_FOR_EM else 1):
            sd = np.sqrt(variance)
            left, singular, axes = np.linalg.svd(table[:, :-1] * sd, full_matrices=False)
            along = table[:, -1] @ left
            total = singular**2 + self._noise(singular, along, sizes[-1])
            # The share of each prior variance that the data remove.
            seen = (singular**2 / total @ axes**2).clip(1e-12, 1 - 1e-14)
            mean = sd * ((singular * along / total) @ axes)
            variance = mean**2 + variance * (1 - seen)
        units = sizes[-1] / sizes[:-1]
        return mean / seen * units, seen / (1 - seen) / (sd * units) ** 2

    def _noise(self, singular: np.ndarray, along: np.ndarray, length: float) -> float:
        """The noise variance, where the response is divided by its `length`."""
        if self.noise_precision:
            return 1 / (self.noise_precision * length**2)
        noise = 0.5 / len(self.X)
        for _ in range(20):  # a fixed point
            kept = singular**2 / (singular**2 + noise)
            rss = max(1 - along**2 @ (kept * (2 - kept)), 1e-14)
            noise = rss / max(len(self.X) - self.first_slope - kept.sum(), 1)
        return noise


Declaration = Callable[[Setting], Tensor]
"""Adds a prior on the slopes to the current model, and returns the slopes."""


def shrunk_weights(
    slopes: Declaration,
    setting: Setting,
    mean: ArrayLike,
    precision: ArrayLike | None,
    centred: bool = False,
) -> Tensor:
    """w: any intercept is N(mean, 1 / precision), at the columns' means if `centred`."""
    parts = []
    if setting.first_slope:
        if precision is None:
            raise ValueError("the design has an intercept, whose prior needs a precision")
        sd = number("intercept_precision", precision) ** -0.5
        parts.append(pm.Normal("intercept", number("intercept_mean", mean), sd)[None])
    if setting.count:
        parts.append(slopes(setting))
    if centred and len(parts) == 2:
        parts[0] -= pt.dot(number("centres", setting.X[:, 1:].mean(0)), parts[1])
    return pm.Deterministic("w", pt.concatenate(parts), dims="coefficient")
