"""A test that the data failed, in the user's terms: how large the misfit is, and what to try."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from validation.core.text import quote
from validation.residuals.statistics import FITTED, LEVELS, Kind, Survey, Test

# A misfit is large from these sizes up.
_SHARE = 0.1  # of the residuals' variance in a trend or in groups, or of the rows in extra zeros
_CORRELATION = 0.3
_VARIANCE_RATIO = 1.5
_UNEVEN = 0.35  # the relative sd of the variance over the rows; its ends are then off by half
_QUANTILE = 0.05
_OUTLYING = 0.25  # of the squared deviations


class Departure(NamedTuple):
    """The data's statistic, averaged over the draws, and the replicates' values of it."""

    survey: Survey
    test: Test
    observed: float
    null: np.ndarray

    @property
    def gap(self) -> float:
        return self.observed - float(self.null.mean())

    @property
    def share(self) -> float:
        """Of a statistic that is a share explained: how much of what chance leaves."""
        return max(self.gap, 0) / max(1 - float(self.null.mean()), 1e-9)

    @property
    def name(self) -> str:
        return quote(self.survey.sample.variable.name)

    @property
    def against(self) -> str:
        return FITTED if self.test.against == FITTED else quote(self.test.against)

    @property
    def likelihood(self) -> str:
        return self.survey.sample.variable.likelihood


class Sized(NamedTuple):
    """`severity` is the size over that which is large. `remedy` is the key to other advice."""

    size: float
    severity: float
    text: str
    advice: str
    remedy: str = ""
    rows: tuple[int, ...] = ()


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.02 else f"{share:.1%}"


def _explaining(d: Departure, how: str) -> str:
    return f"the residuals of {d.name} {how}, which explains {_percent(d.share)} of their variance"


def _trend(d: Departure) -> Sized:
    verb = "follow" if d.test.form == "line" else "curve with"
    text = _explaining(d, f"{verb} {d.against}")
    if d.test.against == FITTED:
        advice = "try another link, an interaction, or a curve in a predictor"
    else:
        advice = f"try a square or a spline in {d.against}"
    if d.test.form == "line":
        own = d.test.against not in [a.column.name for a in d.survey.columns if not a.column.own]
        advice = (
            "try wider priors on the slopes, or a curve" if own else f"add {d.against} to the model"
        )
    return Sized(d.share, d.share / _SHARE, text, advice)


def _groups(d: Departure) -> Sized:
    text = _explaining(d, f"differ by {d.against}")
    return Sized(d.share, d.share / _SHARE, text, f"try an effect for each value of {d.against}")


def _dependence(d: Departure) -> Sized:
    advice = "try a term for time, autocorrelated errors, or an effect for each run of related rows"
    if d.test.form == "drift":
        text = _explaining(d, "drift with row order")
        return Sized(d.share, d.share / _SHARE, text, advice)
    text = f"the residuals of {d.name} in neighbouring rows are correlated, by {d.gap:.2f}"
    return Sized(d.gap, abs(d.gap) / _CORRELATION, text, advice)


def _pearson(survey: Survey) -> np.ndarray:
    """The squared Pearson residuals of the rows that can vary, and 0 for the others."""
    variance = survey.mean("variance")
    return np.nan_to_num(survey.mean("squares") / np.where(variance > 0, variance, np.inf))


def _dispersion(d: Departure) -> Sized | None:
    survey = d.survey
    if survey.sample.censored.any():  # the values' own variance is then unknown
        ratio = np.exp(np.sqrt(2) * survey.mean("spread_mean") / survey.mean("seen"))
    else:
        ratio = _pearson(survey).sum() / max((survey.mean("variance") > 0).sum(), 1)
    ratio = max(float(ratio), 1e-6)
    if np.log(ratio) * np.sign(d.gap) < 0.03:  # the ranks were moved by the shape alone
        return None
    subject = f"the counts in {d.name} vary" if survey.discrete else f"{d.name} varies"
    times = f"{max(ratio, 1 / ratio):,.{1 if abs(np.log(ratio)) > 0.2 else 2}f} times"
    text = f"{subject} {times} {'more' if ratio > 1 else 'less'} than {d.likelihood} allows"
    advice = "try a likelihood whose scale or shape is learnt, or a wider prior on that"
    if survey.discrete and ratio > 1:
        advice = "try a negative binomial or, for successes in trials, a beta-binomial"
    elif survey.discrete:
        advice = "try a likelihood with less variance, such as a binomial or an ordinal one"
    severity = abs(np.log(ratio)) / np.log(_VARIANCE_RATIO)
    return Sized(ratio, severity, text, advice, "more variance" if ratio > 1 else "")


def _zeros(d: Departure) -> Sized:
    rows = len(d.survey.sample.y)
    text = (
        f"{_percent(d.observed / rows)} of {d.name} is zero, where {d.likelihood} expects "
        f"{_percent(d.null.mean() / rows)}"
    )
    advice = (
        "try zero inflation or a hurdle" if d.gap > 0 else "try a hurdle, or truncation at zero"
    )
    share = d.gap / rows
    return Sized(share, abs(share) / _SHARE, text, advice, "more zeros" if d.gap > 0 else "")


def _spread(d: Departure) -> Sized:
    survey, line = d.survey, d.test.form == "line"
    # The score of spread is (z² − 1) / √2, so this is the relative sd of the part explained.
    explained = (d.gap**2 if line else d.share) * survey.mean("spread_variance")
    size = float(np.sqrt(2 * explained) / max(1 + np.sqrt(2) * survey.mean("spread_mean"), 0.05))
    verb = "changes" if not line else "grows" if d.gap > 0 else "shrinks"
    text = (
        f"the residuals' spread in {d.name} {verb} with {d.against}, so that a row's variance is "
        f"typically off by {_percent(size)}"
    )
    advice = f"let the {'dispersion' if survey.discrete else 'noise'} depend on {d.against}"
    if not survey.discrete and survey.sample.values.min() > 0 and verb == "grows":
        advice += ", or model the logarithm"
    return Sized(size, size / _UNEVEN, text, advice)


def _shape(d: Departure) -> Sized:
    size = float(np.abs(d.survey.mean("distribution") - LEVELS).max())
    size /= 1 if d.survey.binary else float(d.survey.mean("seen"))
    heavy, side = (
        "try a likelihood with heavier tails, such as Student's t",
        "right" if d.gap > 0 else "left",
    )
    what, advice, remedy = {
        Kind.LEVEL: (
            f"lies {'higher' if d.gap > 0 else 'lower'}",
            "try an intercept with a wider prior, or another likelihood",
            "",
        ),
        Kind.SKEW: (
            f"is more skewed to the {side}",
            "try a transform, or a likelihood with that skew",
            f"{side} skew",
        ),
        Kind.TAILS: ("has heavier tails", heavy, "heavy tails")
        if d.gap > 0
        else ("has lighter tails", "look for bounds, or for two groups that the model mixes", ""),
    }[d.test.kind]
    text = (
        f"{d.name} {what} than {d.likelihood} allows, so that a predicted quantile is off by up "
        f"to {100 * size:.1f} percentage points"
    )
    return Sized(size, size / _QUANTILE, text, advice, remedy)


def _outliers(d: Departure) -> Sized:
    sample, excess, squares = d.survey.sample, d.survey.mean("excess"), _pearson(d.survey)
    far = np.flatnonzero(excess >= min(np.quantile(d.null, 0.95), excess.max()))
    rows = tuple(dict.fromkeys(sample.rows[far[np.argsort(-excess[far])]].tolist()))
    named = sample.variable.label(rows[0]) + (f" and {len(rows) - 1:,} more" if rows[1:] else "")
    size = float(squares[far].sum() / max(squares.sum(), 1e-300))
    text = (
        f"{d.name} lies far from its prediction in {named}, with {_percent(size)} of the squared "
        "residuals"
    )
    advice = "look for a slip in the data, or try a likelihood with heavier tails"
    return Sized(size, size / _OUTLYING, text, advice, "outliers", rows)


def _statistic(d: Departure) -> Sized:
    """The user chose it, so any sure departure matters."""
    low, high = np.quantile(d.null, [0.025, 0.975])
    text = (
        f"the statistic {quote(d.test.form)} of {d.name} is {d.observed:.4g}, where "
        f"{d.likelihood} expects {low:.4g} to {high:.4g}"
    )
    return Sized(d.gap, 1.0, text, "add to the model whatever that statistic measures")


SIZERS: dict[Kind, Callable[[Departure], Sized | None]] = {
    Kind.TREND: _trend,
    Kind.GROUPS: _groups,
    Kind.DEPENDENCE: _dependence,
    Kind.DISPERSION: _dispersion,
    Kind.ZEROS: _zeros,
    Kind.SPREAD: _spread,
    Kind.LEVEL: _shape,
    Kind.SKEW: _shape,
    Kind.TAILS: _shape,
    Kind.OUTLIERS: _outliers,
    Kind.STATISTIC: _statistic,
}
