"""Ordered levels, such as ratings, with proportional odds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import special, stats

from analytic.arrays import FloatArray, Parameters, softplus
from analytic.covariates import Covariates
from analytic.groups.scales import LOG_REACH
from analytic.models.regression import Regression
from analytic.parts.family import Pair, Rowwise, require_rows
from analytic.parts.joint import Joint
from analytic.parts.unknowns import Unknown
from analytic.structure import Data

MOST_LEVELS = 50
_FAR = 1e300  # stands for the cutpoints at ±∞, and leaves no NaN in a difference


class Cutpoints(Unknown):
    """Independent N(0, sd²), sorted. If the prior is centred, they are so less ``centres @ w``.

    The coordinates are the logs of the gaps, measured from what the levels' shares suggest. The
    best-known cutpoint stays where it is, since an intercept is integrated in its place.
    """

    def __init__(self, levels: FloatArray, sd: float, centred: bool, data: Data | None) -> None:
        self._sd, self._centred, self._count = sd, centred, len(levels) - 1
        self.supports, self.size = {"cutpoints": "real"}, self._count - 1
        self.reach_zero = range(self.size)
        self.axes = {"cutpoints": {"cutpoint": [f"{a:g}|{b:g}" for a, b in pairwise(levels)]}}
        if data:
            counts = (data.y[:, None] == levels).sum(0) + 0.5
            self._rough = special.logit(counts.cumsum()[:-1] / counts.sum())
            self._centres = data.rows.X.mean(0)

    def _origin(self, w: FloatArray) -> FloatArray:
        return self._centred * (w @ self._centres)[:, None]

    def log_prior(self, parameters: Parameters) -> FloatArray:
        cuts = parameters["cutpoints"]
        unsorted = stats.norm.logpdf(cuts, self._origin(parameters["w"]), self._sd).sum(1)
        orders = special.gammaln(self._count + 1)
        return np.where((np.diff(cuts) >= 0).all(1), unsorted + orders, -np.inf)

    def draw_prior(self, count: int, drawn: Parameters, rng: Generator) -> dict[str, FloatArray]:
        cuts = np.sort(rng.normal(0, self._sd, (count, self._count)))
        return {"cutpoints": cuts + self._origin(drawn["w"])}

    def placed(self, points: FloatArray) -> tuple[dict[str, FloatArray], FloatArray]:
        log_gaps, known = points + np.log(np.diff(self._rough)), np.abs(self._rough).argmin()
        cuts = np.pad(np.exp(log_gaps.clip(-LOG_REACH, LOG_REACH)), ((0, 0), (1, 0))).cumsum(1)
        return {"cutpoints": cuts - cuts[:, known, None] + self._rough[known]}, log_gaps.sum(1)


class Ordinal(Rowwise):
    """P(y ≤ level k) = logistic(cutpoint k − η). What is given is the cutpoints, between ±∞."""

    discrete = takes_labels = has_level = log_concave = True
    nanoseconds = 45

    def __init__(self, levels: FloatArray, cutpoints: Cutpoints) -> None:
        self._levels = levels
        super().__init__(cutpoints)

    def check(self, data: Data) -> None:
        super().check(data)
        listed = ", ".join(f"{level:g}" for level in self._levels)
        require_rows(np.isin(data.y, self._levels), f"the levels are {listed}", data.y)

    def allows(self, y: FloatArray) -> np.ndarray:
        return y % 1 == 0

    def guess(self, y: FloatArray, rows: Covariates) -> FloatArray:
        return np.zeros(y.shape)

    def lowered(self, unknowns: Parameters, intercept: FloatArray) -> dict[str, FloatArray]:
        return {"cutpoints": unknowns["cutpoints"] - intercept[:, None]}

    def given(
        self, parameters: Parameters, rows: Covariates, row_precision: FloatArray
    ) -> FloatArray:
        return np.pad(parameters["cutpoints"], ((0, 0), (1, 1)), constant_values=(-_FAR, _FAR))

    def _about(self, y: FloatArray, cuts: FloatArray) -> Pair:
        """The cutpoints on either side of y. They are equal if y is no level."""
        below, above = (np.searchsorted(self._levels, y, side) for side in ("left", "right"))
        return cuts[:, below], cuts[:, above]

    def kernel(self, eta: FloatArray, y: FloatArray, cuts: FloatArray) -> FloatArray:
        """The difference of two logistics is a product, in which nothing cancels."""
        low, high = self._about(y, cuts)
        return -softplus(low - eta) - softplus(eta - high)

    def constant(self, y: FloatArray, cuts: FloatArray) -> FloatArray:
        low, high = self._about(y, cuts)
        with np.errstate(divide="ignore"):
            return np.log(-np.expm1(np.minimum(low - high, 0)))

    def derivatives(self, eta: FloatArray, y: FloatArray, cuts: FloatArray) -> Pair:
        low, high = self._about(y, cuts)
        under, over = special.expit(low - eta), special.expit(eta - high)
        return under - over, -under * (1 - under) - over * (1 - over)

    def moments(self, eta: FloatArray, cuts: FloatArray) -> Pair:
        heights, mean, square = self._levels - self._levels[0], 0 * eta, 0 * eta
        for cut, (low, high) in zip(cuts.T[1:-1, :, None], pairwise(heights), strict=True):
            above = special.expit(eta - cut)
            mean, square = mean + (high - low) * above, square + (high**2 - low**2) * above
        return self._levels[0] + mean, (square - mean**2).clip(0)

    def cdf(self, eta: FloatArray, y: FloatArray, cuts: FloatArray) -> FloatArray:
        return special.expit(self._about(y, cuts)[1] - eta)

    def draw(self, eta: FloatArray, cuts: FloatArray, rng: Generator) -> FloatArray:
        latent = rng.logistic(eta)
        return self._levels[sum(latent > cut for cut in cuts.T[1:-1, :, None])]


@dataclass(frozen=True, kw_only=True)
class OrdinalRegression(Regression):
    """P(y ≤ level k) = logistic(cutpoint k − η), so a positive slope favours higher levels.

    The cutpoints take the place of an intercept. A first column of ones is dropped from X, and
    `mean` and `precision` describe the other columns.

    Parameters
    ----------
    cutpoint_sd
        The cutpoints are independent N(0, cutpoint_sd²), sorted. If `centred`, that holds at the
        columns' means.
    levels
        The whole numbers that y can take. By default they run from the least y to the greatest, in
        the longest equal steps that meet every y. The other arguments are those of `Regression`.
    """

    cutpoint_sd: float | None = None
    levels: Sequence[float] | None = None

    ratio = "odds ratio"
    _widths = (3.0, 2.5, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(cutpoint_sd="positive", levels="array")
        if self.levels is None:
            return
        levels = np.asarray(self.levels)
        if levels.ndim != 1 or (levels % 1).any() or (np.diff(levels) <= 0).any():
            raise ValueError("levels must be a rising list of whole numbers")
        if not 2 <= len(levels) <= MOST_LEVELS:
            raise ValueError(
                f"an ordinal response has 2 to {MOST_LEVELS} levels, not {len(levels)}"
            )

    @property
    def family(self) -> Ordinal:
        return self._family_for(None)

    def _family_for(self, data: Data | None) -> Ordinal:
        levels = np.array(self.levels or (0, 1))
        return Ordinal(levels, Cutpoints(levels, self.cutpoint_sd or np.nan, self.centred, data))

    def _joint(self, data: Data) -> Joint:
        return super()._joint(data.without_intercept())

    def _with_defaults(self, data: Data) -> Self:
        """The slopes get the prior that they would have beside an intercept."""
        rows, precision = data.rows, self.precision
        if not data.has_intercept:
            rows = replace(rows, X=np.column_stack([np.ones(len(rows)), rows.X]), coding=None)
        filled = self._filled(replace(data, rows=rows, has_intercept=True), 0, self._widths)
        if self.precision is None and not self.slopes and rows.X.shape[1] > 1:
            precision = replace(filled, mean=0).restricted(range(1, rows.X.shape[1])).precision
        return replace(
            self,
            mean=self.mean or 0,
            precision=precision,
            centred=self.centred or (self.cutpoint_sd is None and rows.X.shape[1] > 1),
            group_sd=filled.group_sd,
            cutpoint_sd=self.cutpoint_sd or self._widths[0],
            levels=self.levels or _levels_of(data.y),
        )


def _levels_of(y: FloatArray) -> list[float]:
    require_rows(y % 1 == 0, "a level must be a whole number, or a label of a stated order", y)
    if not (span := np.ptp(y)):
        raise ValueError(f"every row is at the level {y[0]:g}, so state the levels")
    step = np.gcd.reduce(np.minimum(y - y.min(), 2**53).astype(np.int64))
    if span / step >= MOST_LEVELS:
        raise ValueError(
            f"the response runs from {y.min():g} to {y.max():g}, which makes over {MOST_LEVELS} "
            "levels; if it has fewer, state them"
        )
    return list(y.min() + np.arange(0, span + 1, step))
