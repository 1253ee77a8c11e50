"""The mass of each row of a likelihood, over the values that the row might have had.

A function of `Lines` gives the rows' log likelihoods at other values. Nothing else is known of
them, so the ends of the support and any point masses are found by evaluating it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from validation.core.arrays import Array
from validation.evidence.mass.lines import Lines, locate, log_integrals

_LADDER = 4.0 ** np.arange(-20, 26)[:, None]
_SUMMED_OUTRIGHT = 2048
_LARGEST_POWER = 1e7
_UNIT_STEPS = 32  # the steps between summed whole numbers then grow by one part in this many


@dataclass(frozen=True)
class SampleSpace:
    """The real numbers between two bounds, or the whole ones."""

    whole: bool
    low: float = -math.inf
    high: float = math.inf

    def holds(self, values: Array) -> np.ndarray:
        inside = (values >= self.low) & (values <= self.high)
        return inside & (values == np.round(values)) if self.whole else inside

    def confined(self, lines: Lines) -> Lines:
        """The same densities, but zero outside this space and wherever they are undefined."""

        def within(values: Array) -> Array:
            values = np.round(values) if self.whole else values
            inside = self.holds(values) & (np.abs(values) < (2**53 if self.whole else np.inf))
            logs = lines(np.where(inside, values, np.nan))
            return np.where(inside & (logs < np.inf), logs, -np.inf)

        return within


class RowQuadrature(NamedTuple):
    """Nodes and their log weights, each (nodes, rows), with the rows' log masses and errors."""

    nodes: Array
    log_weights: Array
    logs: Array
    errors: Array


def rule_for(lines: Lines, data: Array, *, whole: bool) -> RowQuadrature:
    with np.errstate(all="ignore"):
        return _summed(lines, data) if whole else _integrated(lines, data)


def _integrated(lines: Lines, data: Array) -> RowQuadrature:
    """The density between the ends of its support, plus point masses at those ends and at 0."""
    low, high = _end(lines, data, -1), _end(lines, data, +1)
    ends, width = np.isfinite([low, high]), high - low
    cases = [ends.all(axis=0), ends[0], ends[1]]

    def place(u: Array) -> tuple[Array, Array]:
        """A value and its log Jacobian. A pole at an end becomes an exponential tail in u."""
        between = np.where(u < 0, low + width * special.expit(u), high - width * special.expit(-u))
        log_slope = np.log(width) + special.log_expit(u) + special.log_expit(-u)
        return (
            np.select(cases, [between, low + np.exp(u), high - np.exp(u)], u),
            np.select(cases, [log_slope, u, u], 0.0),
        )

    def stretched(u: Array) -> Array:
        values, log_slope = place(u)
        return lines(values) + log_slope

    below, above = np.log(data - low), np.log(high - data)
    start = np.select(cases, [below - above, below, above], data)
    found = log_integrals(stretched, np.where(np.isfinite(start), start, 0.0), 1e-8)
    nodes, log_weights = found.rule()
    nodes, log_slope = place(nodes)

    spots = np.where([*ends, (low < 0) & (high > 0)], [low, high, 0 * data], np.nan)
    atoms = np.where([is_atom(lines, each) for each in spots], 0.0, -np.inf)
    logs = special.logsumexp([found.logs, *(lines(spots) + atoms)], axis=0)
    # A pole can hide mass between an end and the next floating-point number.
    step = _smallest_step(spots[:2])
    hidden = np.nansum(100 * step * np.exp(lines(spots[:2] + step * np.array([[1], [-1]]))), axis=0)
    return RowQuadrature(
        np.vstack([nodes, spots]),
        np.vstack([log_weights + log_slope, atoms]),
        logs,
        found.errors + hidden,
    )


def _summed(lines: Lines, data: Array) -> RowQuadrature:
    """Sum from 0 if a short run has mass 1. Otherwise thin the terms away from peak and ends."""
    total, count = np.full(len(data), -np.inf), 0
    while data.min() >= 0 and data.max() < _SUMMED_OUTRIGHT and count < _SUMMED_OUTRIGHT:
        block = np.arange(count, count := max(2 * count, int(data.max()) + 8))[:, None] + 0 * data
        total = np.logaddexp(total, special.logsumexp(lines(block), axis=0))
        if (np.abs(total) < 1e-8).all():
            nodes = np.arange(count)[:, None] + 0 * data
            return RowQuadrature(nodes, 0 * nodes, total, 0 * total)
    peak, scale, _ = locate(lines, data)
    reach = np.arcsinh(min(1000 * scale.max() + np.abs(peak).max(), 1e15) / _UNIT_STEPS)
    offsets = np.round(_UNIT_STEPS * np.sinh(np.arange(0, reach, 1 / _UNIT_STEPS)))[:, None]
    low, high, peak = np.round([_end(lines, data, -1), _end(lines, data, +1), peak])
    near = offsets[: 4 * _UNIT_STEPS]
    around = [peak + offsets, peak - offsets, low - 1 + near, high + 1 - near, 0 * peak - 1 + near]
    nodes = np.sort(np.where(np.isfinite(stack := np.vstack(around)), stack, peak), axis=0)
    # Each node stands for the numbers that are nearer to it than to the next.
    weights = np.gradient(nodes, axis=0)
    logs = lines(nodes)
    heights = np.exp(logs - logs.max(axis=0))
    total = (weights * heights).sum(axis=0)
    # The trapezoid rule's error is about the squared change in log height, over a gap it skips.
    skipped = np.maximum(np.diff(nodes, axis=0) - 1, 0) * np.maximum(heights[1:], heights[:-1])
    change = np.nan_to_num(np.diff(logs, axis=0) ** 2, nan=1.0).clip(max=1)
    escaping = _UNIT_STEPS * (weights * heights)[[0, -1]].sum(axis=0)
    # Log factorials of large counts cancel, and their rounding is left.
    errors = ((skipped * change).sum(axis=0) / 4 + escaping) / total + 1e-14 * np.abs(peak)
    return RowQuadrature(nodes, np.log(weights), logs.max(axis=0) + np.log(total), errors)


def _end(lines: Lines, data: Array, side: int) -> Array:
    """The end of each row's support on this side, to the last bit; infinite if it has none."""
    each = np.arange(len(data))

    def outermost(grid: Array) -> tuple[Array, Array]:
        possible = lines(grid) > -np.inf
        last = len(grid) - 1 - possible[::-1].argmax(axis=0)
        return grid[last, each], grid[np.minimum(last + 1, len(grid) - 1), each]

    inside, outside = outermost(np.vstack([data, data + side * np.maximum(abs(data), 1) * _LADDER]))
    bounded = inside != outside
    # Floating-point numbers crowd about 0, so a search by value would never arrive there.
    beside_zero = lines(np.array([[0.0], [-side * 1e-300], [side * 1e-300]]) + 0 * data) > -np.inf
    at_zero = beside_zero[:2].any(axis=0) & ~beside_zero[2] & (inside * outside <= 0)
    inside, outside = np.where(at_zero, 0.0, [inside, outside])
    for _ in range(24):
        if (np.abs(outside - inside) <= np.spacing(np.abs(inside))).all():
            break
        inside, outside = outermost(np.linspace(inside, outside, 17))
    return np.where(bounded, inside, side * np.inf)


def _smallest_step(at: Array) -> Array:
    return np.maximum(8 * np.spacing(np.abs(at)), 1e-300)


def beside(lines: Lines, at: Array) -> Array:
    """The log likelihood two and one smallest steps below, at, and above: (5, rows)."""
    return lines(at + np.arange(-2, 3)[:, None] * _smallest_step(at))


def is_atom(lines: Lines, at: Array) -> np.ndarray:
    """Whether a value's likelihood continues that of neither side, and so is a probability."""
    with np.errstate(invalid="ignore"):
        logs = beside(lines, at)
        steps = np.abs(np.diff(logs, axis=0))
        joins = (steps[[1, 2]] <= 10 * steps[[0, 3]] + 1e-6) & (logs[[1, 3]] > -np.inf)
    return (logs[2] > -np.inf) & ~joins.any(axis=0)


def tail_sides(lines: Lines, data: Array) -> Array:
    """+1 where a row is a survival function of its value, −1 where it is a CDF, and 0 elsewhere.

    Either runs monotonically between 1 and 0. NaN marks a row that is 1 whatever its value.
    """
    steps = np.maximum(abs(data), 1) * _LADDER
    towards_zero = data * np.logspace(-300, 0, 31)[:, None]
    logs = lines(np.sort(np.vstack([data - steps, data + steps, towards_zero]), axis=0))
    possible = logs > -np.inf
    with np.errstate(invalid="ignore"):
        rises = np.where(possible[1:] & possible[:-1], np.diff(logs, axis=0), 0)
    rising, falling = (rises > 1e-9).any(axis=0), (rises < -1e-9).any(axis=0)
    sides = np.where(rising | falling, 1.0 * falling - rising, np.nan)
    return np.where(np.abs(logs.max(axis=0)) < 1e-6, sides, 0.0)


def powers(lines: Lines, rule: RowQuadrature) -> Array:
    """The two powers w, perhaps equal, at which the w-th root of each row has mass 1: (2, rows).

    The log mass is convex in 1/w, so there is at most one on either side of its minimum. NaN
    stands for none.
    """
    logs = lines(rule.nodes)
    log_weights = np.where(
        (logs > -np.inf) & (rule.log_weights < np.inf), rule.log_weights, -np.inf
    )

    def log_mass(log_power: Array) -> Array:
        return special.logsumexp(logs * np.exp(-log_power) + log_weights, axis=0)

    def first(holds: Callable[[Array], np.ndarray], low: Array, high: Array) -> Array:
        for _ in range(30):
            middle = (low + high) / 2
            low, high = np.where(holds(middle), [low, middle], [middle, high])
        return high

    least, most = np.zeros(logs.shape[1]), np.full(logs.shape[1], math.log(_LARGEST_POWER))
    with np.errstate(all="ignore"):
        bottom = first(lambda at: log_mass(at + 1e-4) > log_mass(at), least, most)
        falling = first(lambda at: log_mass(at) < 0, least, bottom)
        found = np.exp([first(lambda at: log_mass(at) > 0, bottom, most), falling])
    # On (0, 1), a high enough root of anything has mass 1.
    return np.where(found < _LARGEST_POWER / 10, found, np.nan)
