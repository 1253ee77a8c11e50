"""The numbers behind the pictures of one variable. Their size does not grow with the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from validation.core.arrays import Array, spaced
from validation.residuals.columns import is_numeric, mid_ranks
from validation.residuals.statistics import FITTED, ORDER, Survey
from validation.runs.schema import Series

_POINTS, _PANELS, _BINS, _BARS, _STEPS = 300, 3, 10, 30, 60


def pictures(survey: Survey, suspects: Sequence[str], rng: Generator) -> Series:
    """The residuals are those of one draw. They are set first against the `suspects`."""
    sample, (ranks, fitted) = survey.sample, survey.first
    z = ranks.normal(rng)
    against: dict[str, np.ndarray] = {FITTED: fitted} if survey.has_fitted else {}
    against |= {each.column.name: each.column.values for each in survey.columns}
    if survey.has_order:
        against[ORDER] = sample.rows + 1
    names = list(dict.fromkeys([*suspects, *against]))[:_PANELS]
    extreme = np.argsort(-np.abs(z[:, 0]))[:3]
    shown = np.union1d(rng.permutation(len(z))[:_POINTS], extreme)
    found: dict[str, Any] = {
        "name": sample.variable.name,
        "residuals": _short(z[shown, 0]),
        "against": [_panel(name, against[name], z[:, 0], shown) for name in names],
        "quantiles": _quantiles(z),
    }
    replicates = np.vstack(survey.kept)
    if sample.variable.times or sample.censored.min() == 0 < sample.censored.max():
        found["survival"] = _survival(np.vstack([sample.y, replicates]), sample.high)
    elif survey.binary:
        found["calibration"] = _calibration(ranks.values, fitted)
    elif survey.discrete and not sample.censored.any():
        found["rootogram"] = _rootogram(np.vstack([sample.y, replicates]))
    return found


def _short(values: Array) -> list[float]:
    """To a ten-thousandth of their range, which keeps results.json small."""
    reach = np.ptp(values) or 1.0
    return np.round(values, 4 - int(np.floor(np.log10(reach)))).tolist()


def banded(x: Array, lines: np.ndarray, tail: float = 0.025) -> Series:
    """The first line is the data's, and the others are its replicates'."""
    lower, middle, upper = np.quantile(lines[1:], [tail, 0.5, 1 - tail], axis=0)
    named = {"x": x, "observed": lines[0], "lower": lower, "expected": middle, "upper": upper}
    return {name: _short(values) for name, values in named.items()}


def _bins(x: Array, count: int) -> Array:
    """A matrix that averages within bins of about equal size, keeping ties together."""
    codes = np.unique((mid_ranks(x) * count).astype(int), return_inverse=True)[1]
    members = codes == np.arange(codes.max() + 1)[:, None]
    return members / members.sum(axis=1, keepdims=True)


def _panel(name: str, values: np.ndarray, z: Array, shown: np.ndarray) -> Series:
    levels: list[str] = []
    if is_numeric(values):
        known = np.isfinite(values)
        x = np.where(known, values, np.median(values[known])).astype(float)
        means = _bins(x, int(np.clip(len(x) // 12, 2, _BINS)))
        places, heights = means @ x, means @ z
    else:
        labels, codes = np.unique(values.astype(str), return_inverse=True)
        x, levels = codes.astype(float), labels.tolist() if len(labels) <= 8 else []
        some = spaced(len(labels), _POINTS)
        places, heights = 1.0 * some, (np.bincount(codes, z) / np.bincount(codes))[some]
    return {
        "name": name,
        "x": _short(x[shown]),
        "numeric": is_numeric(values),
        "levels": levels,
        "places": _short(places),
        "means": _short(heights),
    }


def _quantiles(z: Array) -> Series:
    """At order statistics that are evenly spaced on the normal scale, so the ends are all there."""
    normal = special.ndtri((np.arange(len(z)) + 0.5) / len(z))
    at = np.unique(np.searchsorted(normal, np.linspace(normal[0], normal[-1], 2 * _STEPS)))
    return banded(normal[at], np.sort(z, axis=0)[at].T, tail=0.005)


def _calibration(values: Array, fitted: Array) -> Series:
    means = _bins(fitted, int(np.clip(len(fitted) // 15, 2, _BINS)))
    return banded(means @ fitted, (means @ values).T)


def _rootogram(values: Array) -> Series:
    """The last bar holds all that is greater, and the first all that is less."""
    low, high = np.quantile(values[:2], [0.001, 0.99]).round()
    width = max(1, np.ceil((high - low + 1) / _BARS))
    bars = int((high - low) // width) + 1
    codes = ((values - low) // width).clip(0, bars - 1).astype(int)
    counts = np.array([np.bincount(each, minlength=bars) for each in codes])
    return banded(low + width * np.arange(bars), counts)


def _survival(times: Array, limits: Array) -> Series:
    """By Kaplan and Meier, for the data and each replicate. A time past its limit is censored."""
    grid = np.unique(np.quantile(times[0], np.linspace(0, 1, _STEPS)))
    at_risk, lines = np.arange(times.shape[1], 0, -1), []
    for each in times:
        order = np.argsort(each)
        alive = np.r_[1, np.cumprod(1 - (each <= limits)[order] / at_risk)]
        lines.append(alive[np.searchsorted(each[order], grid, side="right")])
    return banded(grid, np.array(lines))
