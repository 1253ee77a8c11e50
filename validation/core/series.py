"""The mean of an autocorrelated series against its exact value, as an honest z-score."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from validation.core.arrays import Array
from validation.core.chains import effective_size
from validation.core.checks import Check, Verdict


@dataclass(frozen=True, eq=False)
class Statistics:
    """Functions of the draws, each with the mean, variance and skewness it should have.

    `reference_size` is the number of independent draws that those means are worth.
    """

    labels: Sequence[str]
    mean: Array
    size: Array
    df: Array
    expected: ArrayLike
    variance: ArrayLike
    skewness: ArrayLike = 0.0
    reference_size: ArrayLike = np.inf

    @classmethod
    def of(
        cls,
        labels: Sequence[str],
        series: Array,
        *moments: ArrayLike,
        at_most: ArrayLike = np.nan,
    ) -> "Statistics":
        """From (chain, draw, m) values. The ESS of one that never moves is `at_most`, or 1."""
        size, df = effective_size(series)
        size = np.nan_to_num(np.fmin(size, at_most), nan=1.0)
        return cls(labels, series.mean((0, 1)), size, df, *moments)

    @cached_property
    def joint_size(self) -> Array:
        return 1 / (1 / self.size + np.divide(1, self.reference_size))

    @property
    def joint_df(self) -> Array:
        """A mean of few effective draws is itself heavier in the tails than a Gaussian."""
        return 1 / (1 / self.df + 1 / (self.size + 3))

    def deviation(self, mean: ArrayLike) -> Array:
        """The distance of `mean` from its expectation, in standard errors.

        On the long side of a skewed statistic it is the signed root deviance of the gamma
        distribution with that skewness, which is exact for a sum of squared normal scores.
        """
        plain = np.subtract(mean, self.expected) / np.sqrt(self.variance)
        excess = np.maximum(np.multiply(plain, self.skewness) / 2, 1e-4)
        return plain * np.sqrt(2 * self.joint_size * (excess - np.log1p(excess))) / excess

    @cached_property
    def z_scores(self) -> dict[str, float]:
        z = normal_equivalent(self.deviation(self.mean), self.joint_df)
        return dict(zip(self.labels, z.tolist(), strict=True))


def normal_equivalent(t: ArrayLike, df: ArrayLike) -> Array:
    """The z-score with the tail probability of a Student t value, up to ±37."""
    return -np.sign(t) * special.ndtri(np.maximum(special.stdtr(df, -np.abs(t)), 1e-300))


def z_limit(comparisons: int, false_alarm_rate: float) -> float:
    """The two-sided Bonferroni bound, which holds however the comparisons are correlated."""
    return float(-special.ndtri(false_alarm_rate / (2 * comparisons)))


def judge(name: str, z_scores: dict[str, float], false_alarm_rate: float) -> Check:
    """Fail if any z-score is past the limit."""
    if np.isnan(list(z_scores.values())).any():
        raise FloatingPointError(f"a z-score of the {name} check is NaN")
    limit = z_limit(len(z_scores), false_alarm_rate)
    worst = max(z_scores, key=lambda label: abs(z_scores[label]))
    past = sum(abs(z) > limit for z in z_scores.values())
    largest = f"{worst}, z = {z_scores[worst]:+.1f}"
    if past:
        detail = f"{past} of {len(z_scores)} are past ±{limit:.1f}; the worst is {largest}"
        return Check(name, Verdict.FAIL, detail, z_scores, limit)
    detail = f"{len(z_scores)} within ±{limit:.1f}; the largest is {largest}"
    return Check(name, Verdict.PASS, detail, z_scores, limit)


def three_moments(sample: Array) -> tuple[Array, Array, Array]:
    """The mean, variance and skewness of each column."""
    centred = sample - (mean := sample.mean(0))
    squared = centred * centred
    variance = squared.mean(0)
    return mean, variance, (squared * centred).mean(0) / variance**1.5
