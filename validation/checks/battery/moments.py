"""Means, sds and tails, through normal scores.

Raw moments of a heavy-tailed quantity have Monte Carlo errors that are themselves badly
estimated. Its normal scores are N(0, 1) whatever its distribution, so the variance of every
statistic is known and only its autocorrelation has to be estimated.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from analytic.arrays import FloatArray
from validation.core.checks import Check
from validation.core.series import Statistics, judge
from validation.fit.truth import Draws

_TAIL = 0.05


class ScoreMoments:
    """The statistics of normal scores, shape (chain, draw, labels)."""

    def __init__(
        self, labels: Sequence[str], scores: FloatArray, reference_size: ArrayLike
    ) -> None:
        self._labels, self._scores, self._reference_size = labels, scores, reference_size

    @cached_property
    def location(self) -> Statistics:
        labels = [f"mean of {label}" for label in self._labels]
        return Statistics.of(labels, self._scores, 0, 1, 0, self._reference_size)

    @cached_property
    def spread(self) -> Statistics:
        labels = [f"sd of {label}" for label in self._labels]
        return Statistics.of(labels, self._scores**2, 1, 2, np.sqrt(8), self._reference_size)

    def tail(self, side: str) -> Statistics:
        sign, variance = {"lower": 1, "upper": -1}[side], _TAIL * (1 - _TAIL)
        return Statistics.of(
            [f"{side} tail of {label}" for label in self._labels],
            (sign * self._scores < special.ndtri(_TAIL)).astype(float),
            *(_TAIL, variance, (1 - 2 * _TAIL) / np.sqrt(variance), self._reference_size),
            # A chain that happens to visit a tail seldom and briefly hides how slowly it mixes
            # there. The squared scores mix about as fast, and every draw informs their ESS.
            at_most=self.spread.size,
        )


def check_means(moments: ScoreMoments, false_alarm_rate: float) -> Check:
    return judge("means", moments.location.z_scores, false_alarm_rate)


def check_sds(moments: ScoreMoments, false_alarm_rate: float) -> Check:
    return judge("sds", moments.spread.z_scores, false_alarm_rate)


def check_tails(draws: Draws, moments: ScoreMoments, false_alarm_rate: float) -> Check:
    """The mass beyond the 5% and 95% points, and whether any draw is impossibly far out."""
    z_scores = moments.tail("lower").z_scores | moments.tail("upper").z_scores
    for quantity, values in zip(draws.checked, draws.quantities.values(), strict=True):
        ends = quantity.marginal.score(np.stack([values.min(0), values.max(0)])).reshape(2, -1)
        furthest = np.where(-ends[0] > ends[1], ends[0], ends[1])
        # A union bound over the draws, which holds however they are correlated.
        tail = (len(values) * special.ndtr(-np.abs(furthest))).clip(1e-300, 0.5)
        labels = [f"furthest draw of {label}" for label in quantity.labels]
        z_scores |= zip(labels, (-np.sign(furthest) * special.ndtri(tail)).tolist(), strict=True)
    return judge("tails", z_scores, false_alarm_rate)
