"""The statistics of one variable's residuals, for the data and for every replicate at once."""

from collections.abc import Callable, Iterator, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from validation.core.arrays import Array
from validation.residuals.columns import Curves, Shapes, mid_ranks, prepared, sorted_by_response
from validation.residuals.ranks import SIZE, Ranks
from validation.residuals.variable import Sample, is_whole

Statistic = Callable[[np.ndarray], float]

FITTED, ORDER = "the fitted value", "row order"
LEVELS = np.linspace(0.01, 0.99, 99)
_FEWEST_IN_ORDER = 6  # rows
_KEPT = 25  # replicates of each draw, for pictures
_OWN = 0.25  # the weight of a test that the fit has probably satisfied already


class Kind(StrEnum):
    TREND = "trend"
    GROUPS = "groups"
    DEPENDENCE = "dependence"
    DISPERSION = "dispersion"
    ZEROS = "zeros"
    SPREAD = "spread"
    LEVEL = "level"
    SKEW = "skew"
    TAILS = "tails"
    OUTLIERS = "outliers"
    STATISTIC = "statistic"


SHARES = {
    Kind.TREND: 1.5,
    Kind.GROUPS: 1.0,
    Kind.DEPENDENCE: 2.0,
    Kind.DISPERSION: 3.5,
    Kind.ZEROS: 1.0,
    Kind.SPREAD: 1.0,
    Kind.LEVEL: 0.1,
    Kind.SKEW: 0.3,
    Kind.TAILS: 0.6,
    Kind.OUTLIERS: 0.3,
    Kind.STATISTIC: 1.5,
}
"""Of the false alarms. However many predictors there are, they cost the other kinds no power."""


class Test(NamedTuple):
    """A statistic, with its weights within its kind for being too `high` and too `low`."""

    kind: Kind
    form: str = ""
    against: str = ""
    high: float = 1.0
    low: float = 0.0


class Survey:
    """Gathers, one draw at a time, each test's values and what sizes and pictures need.

    `tests` holds for each draw an array of SIZE values, of which the first is the data's. `mean`
    averages other things over the draws. `first` is the first draw's ranks and fitted values.
    """

    def __init__(self, sample: Sample, own: Mapping[str, Statistic], rng: Generator) -> None:
        self.sample, self._own, self._rng = sample, own, rng
        self.columns, self._design = prepared(sample)
        in_order = not sample.weighted and len(sample.y) >= _FEWEST_IN_ORDER
        self.sorted = in_order and sorted_by_response(sample, self.columns)
        self.has_order = in_order and not self.sorted
        self.tests: dict[Test, list[Array]] = {}
        self._notes: dict[str, list[Array]] = {}
        self.kept: list[Array] = []

    def mean(self, name: str) -> Array:
        return np.mean(self._notes[name], axis=0)

    def add(self, replicates: np.ndarray) -> None:
        """From the replicates of one draw, (REPLICATES, *the variable's shape)."""
        sample = self.sample
        drawn = sample.replicated(replicates, self._rng)
        values = np.vstack([sample.y, sample.recorded(drawn)]).T.copy()
        # The datum counts towards its fitted value as a replicate does, or the two would correlate.
        bounded = np.vstack([sample.values, drawn]).clip(sample.values.min(), sample.values.max())
        fitted = bounded.mean(axis=0)
        if not self.kept:
            self.discrete = is_whole(drawn)
        ranks = Ranks(values, 1.0 if self.discrete else sample.step)
        if not self.kept:
            varies = len(fitted) > 2 and fitted.var() > 2 * bounded.var(axis=0).mean() / SIZE
            # The copies of a row share its value, and the noise in its fitted value too.
            self.has_fitted = bool(varies) and not (sample.weighted or self._bounds_show(drawn))
            self._begin(ranks, fitted)
        self.kept.append(values[:, 1 : _KEPT + 1].T)
        for test, found in (*self._of(ranks, fitted), *self._users(values)):
            self.tests.setdefault(test, []).append(np.asarray(found, float))

    def _begin(self, ranks: Ranks, fitted: Array) -> None:
        """The first draw settles which tests apply."""
        values, censored = ranks.values, self.sample.censored
        self.first = ranks, fitted
        self.binary = self.discrete and bool(np.ptp(values) <= 1)
        self.has_zeros = bool((values == 0).any()) and not (censored < 0).any()
        information = variance = np.ones(len(values))
        if self.discrete and not censored.any():
            # The variance under a canonical link, and mean² / variance under a log link.
            mean, spread = values.mean(axis=1) - min(values.min(), 0), values.var(axis=1)
            information = np.minimum(spread, mean**2 / spread.clip(1e-9))
            variance = ranks.scores(1).var(axis=1)
        self._shapes = Shapes(self._design, information, variance)
        self._curves = [self._shapes(each.x) if each.curved else None for each in self.columns]
        self._drift = self._shapes(np.arange(len(values), dtype=float))

    def _bounds_show(self, drawn: Array) -> bool:
        """Whether censored rows were drawn within bounds of their own, which tell their outcome."""
        sample = self.sample
        own = [end for end in (sample.low, sample.high) if len(np.unique(end)) > 1]
        return bool(own) and not ((drawn > sample.high) | (drawn < sample.low)).any()

    def _note(self, **values: Any) -> None:
        for name, each in values.items():
            self._notes.setdefault(name, []).append(each)

    def _of(self, ranks: Ranks, fitted: Array) -> Iterator[tuple[Test, Array]]:
        pairs = zip(self.columns, self._curves, strict=True)
        against = [(a.column.name, lines, a.groups, a.column.own) for a, lines in pairs]
        if self.has_fitted:
            scores = special.ndtri(mid_ranks(fitted))
            against.append((FITTED, self._shapes(scores, whole_line=True), None, True))
        location = _standardised(raw := ranks.scores(1))
        self._note(distribution=ranks.distribution(LEVELS))
        yield Test(Kind.LEVEL, low=1), raw.mean(axis=0)
        for name, lines, groups, own in against:
            if lines:
                yield from _trends(location, name, lines, own)
            if groups is not None:
                test = Test(Kind.GROUPS, "groups", name, _OWN if own else 1)
                yield test, _explained(groups @ location)
        if self.has_order:
            lagged = np.einsum("ij,ij->j", location[1:], location[:-1])
            yield Test(Kind.DEPENDENCE, "lag", ORDER, low=0.15), lagged
            drift = _explained(self._drift.mean.T @ location)
            yield Test(Kind.DEPENDENCE, "drift", ORDER, 0.1), drift
        if self.binary:  # whose chance settles all else
            return
        spread = _standardised(raw := ranks.scores(2))
        yield (
            Test(Kind.DISPERSION, "ranks", "", 0.3 if self.discrete else 0.1, 0.1),
            raw.mean(axis=0),
        )
        self._note(spread_mean=raw[:, 0].mean(), spread_variance=raw[:, 0].var())
        # Censoring hides part of any departure, and sizes allow for that.
        self._note(seen=raw[:, 1:9].var().clip(0.2, 1) if self.sample.censored.any() else 1)
        for name, lines, groups, _ in against:
            if lines:
                line, bend = lines.spread.T @ spread
                yield Test(Kind.SPREAD, "line", name, low=1), line
                yield Test(Kind.SPREAD, "bend", name, 0.4), line**2 + bend**2
            if groups is not None:
                yield Test(Kind.SPREAD, "groups", name), _explained(groups @ spread)
        yield from self._of_shape(ranks)

    def _of_shape(self, ranks: Ranks) -> Iterator[tuple[Test, Array]]:
        values = ranks.values
        yield Test(Kind.SKEW, low=1), ranks.scores(3).mean(axis=0)
        yield Test(Kind.TAILS, low=0.3), ranks.scores(4).mean(axis=0)
        yield Test(Kind.OUTLIERS), ranks.excess.max(axis=0)
        with np.errstate(over="ignore", invalid="ignore"):
            centre, variance = values[:, 1:].mean(axis=1), values[:, 1:].var(axis=1, ddof=1)
            squares = (values[:, 0] - centre) ** 2
        self._note(excess=ranks.excess[:, 0], squares=squares, variance=variance)
        if self.has_zeros:
            yield Test(Kind.ZEROS, low=0.3), (values == 0).sum(axis=0)
        if self.discrete and not self.sample.censored.any():
            # Extra variance in counts shows most in the large ones, which this weighs most.
            total = ((values - values.mean(axis=1, keepdims=True)) ** 2).sum(axis=0)
            yield (
                Test(Kind.DISPERSION, "squares", high=0.6),
                np.log1p(total) - np.log1p(total.mean()),
            )

    def _users(self, values: Array) -> Iterator[tuple[Test, Array]]:
        """They see the variable in its own shape, unless only some rows are examined."""
        shape = np.shape(self.sample.variable.values)
        whole = not self.sample.weighted and len(values) == np.prod(shape)
        for name, statistic in self._own.items():
            found = [statistic(each.reshape(shape if whole else -1).copy()) for each in values.T]
            yield Test(Kind.STATISTIC, name, low=1), np.array(found)


def _standardised(scores: np.ndarray) -> np.ndarray:
    """To length 1, so that a wrong spread is not taken for a trend, nor heavy tails for a fan."""
    centred = scores - scores.mean(axis=0)
    return centred / np.sqrt(_explained(centred)).clip(1e-4)


def _explained(parts: np.ndarray) -> Array:
    return np.einsum("ij,ij->j", parts, parts)


def _trends(
    location: np.ndarray, name: str, lines: Curves, own: bool
) -> Iterator[tuple[Test, Array]]:
    parts = lines.mean.T @ location
    yield Test(Kind.TREND, "line", name, _OWN if own else 2), parts[0] ** 2
    yield Test(Kind.TREND, "bend", name), parts[1] ** 2
    yield Test(Kind.TREND, "waves", name, 0.5), _explained(parts)
