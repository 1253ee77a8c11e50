"""What an observed variable's density says of its rows: which are censored, and draws of them."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import chain, product

import numpy as np
from numpy.random import Generator

from validation.backends.records import Part
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.evidence.mass.reading import Reading, RowsAtDraws
from validation.evidence.mass.rows import SampleSpace, rule_for, tail_sides
from validation.evidence.observed import Sense

_NUMBERS_AT_ONCE, _NODES, _STEPS = 2**19, 320, 100
_LOST = 0.01  # of a row's mass, at most
_RANGES = [(-math.inf, math.inf), (0, math.inf), (1, math.inf), (0, 1)]
_RANGES += [(-math.pi, math.pi), (0, 2 * math.pi)]


def _lines(part: Part, point: Array, y: Array, rows: np.ndarray, values: Array) -> Array:
    """The terms of some rows at (nodes, rows) values. NaN stands for the datum."""
    found, size = [], max(_NUMBERS_AT_ONCE // len(y), 1)
    for some in np.split(values, range(size, len(values), size)):
        whole = np.tile(np.r_[point, y], (len(some), 1))
        whole[:, len(point) + rows] = np.where(np.isnan(some), y[rows], some)
        found.append(part.pointwise(whole)[:, rows])
    return np.vstack(found)


def sides_of(senses: np.ndarray) -> Array:
    """+1 for a lower bound, −1 for an upper one, and otherwise 0."""
    return 1.0 * (senses == Sense.AT_LEAST) - (senses == Sense.AT_MOST)


@np.errstate(all="ignore")
def censored_sides(part: Part, point: Array, y: Array, *, whole: bool) -> Array:
    """Of a framework's own censored family, whose mass need not be measured to tell.

    A censored row is an atom at an end of the support, or else a tail probability.
    """
    space, lines = SampleSpace(whole), partial(_lines, part, point, y, np.arange(len(y)))
    rows = RowsAtDraws([lines], y, space, believed=True, mixture=False, censored=True).exact_rows()
    sides = sides_of(rows.senses)
    return sides if sides.any() else np.nan_to_num(tail_sides(space.confined(lines), y))


class FromDensity:
    """Draws by quadrature of each row, for a variable that has no other way to be drawn from.

    `part` is its `over_data`. `step` is that of a grid that its values lie on, or 0. A censored
    row's term is its tail probability, so its draws are censored at its value.
    """

    def __init__(self, part: Part, reading: Reading, step: float) -> None:
        self._part, self._excess = part, reading.log_masses
        self._y, senses, self._counts = reading.rows
        self._sides = sides_of(senses)
        self._plain = np.flatnonzero((self._sides == 0) & (self._counts > 0))
        whole = not (senses[self._plain] == Sense.DENSITY).any()
        self._units = list(dict.fromkeys([1.0, step or 1.0])) if whole else [1.0]
        self._spaces = [SampleSpace(whole, *ends) for ends in _RANGES]
        self._last: list[tuple[Array, Array]] = []

    def __call__(self, point: Array, count: int, rng: Generator) -> Array:
        drawn = np.tile(self._y, (count, 1))
        with np.errstate(all="ignore"):
            if len(self._plain):
                drawn[:, self._plain] = _picked(*self._masses(point), count, rng)
            for side in (1, -1):
                if len(rows := np.flatnonzero(self._sides == side)):
                    drawn[:, rows] = _picked(*self._tail_masses(point, rows, side), count, rng)
        return drawn

    def _logs(self, point: Array, rows: np.ndarray, values: Array) -> Array:
        """Of one copy of each of these rows, at (nodes, rows) values."""
        logs = _lines(self._part, point, self._y, rows, values)
        return (logs - np.broadcast_to(self._excess, len(self._y))[rows]) / self._counts[rows]

    def _masses(self, point: Array) -> tuple[Array, Array]:
        """Nodes and their masses. The last draw's nodes serve for as long as they find mass 1."""
        for nodes, log_weights in chain(self._last, self._rules(point)):
            logs = self._logs(point, self._plain, nodes) + log_weights
            masses = np.nan_to_num(np.exp(logs), posinf=0)
            if (np.abs(masses.sum(axis=0) - 1) < _LOST).all():
                self._last = [(nodes, log_weights)]
                return nodes, masses
        raise InputError("it cannot be drawn from, and its density could not be integrated")

    def _rules(self, point: Array) -> Iterator[tuple[Array, Array]]:
        """On each sample space that the data allow, keeping the nodes that matter."""
        y = self._y[self._plain]

        def in_units(unit: float, places: Array) -> Array:
            return self._logs(point, self._plain, unit * places)

        for unit, space in product(self._units, self._spaces):
            places = (y / unit).round(6) if space.whole else y
            if space.holds(places).all():
                lines = space.confined(partial(in_units, unit))
                rule = rule_for(lines, places, whole=space.whole)
                logs = np.nan_to_num(lines(rule.nodes) + rule.log_weights, nan=-np.inf)
                kept = np.argsort(-logs, axis=0)[:_NODES]
                nodes, log_weights = (np.take_along_axis(each, kept, 0) for each in rule[:2])
                inside = space.holds(nodes)
                yield np.where(inside, unit * nodes, y), np.where(inside, log_weights, -np.inf)

    def _tail_masses(self, point: Array, rows: np.ndarray, side: int) -> tuple[Array, Array]:
        """At quantiles of the data short of each row's value, and last at that value."""
        y = side * self._y
        grid = np.quantile(y, np.linspace(0, 1, _STEPS), method="nearest")
        nodes = side * np.minimum(np.r_[2 * grid[0] - grid[-1], grid][:, None], y[rows])
        beyond = np.nan_to_num(np.exp(self._logs(point, rows, nodes[1:])))
        masses = -np.diff(beyond, axis=0, prepend=1, append=0).clip(max=0)
        # What falls short of all the data is put just short of them.
        nodes[0] = np.nextafter(nodes[1], -side * np.inf)
        return nodes, masses


def _picked(nodes: Array, masses: Array, count: int, rng: Generator) -> Array:
    """`count` draws from each column. Each has its own unit interval, so one search serves all."""
    columns = np.arange(nodes.shape[1])
    ends = (np.cumsum(masses, axis=0) / masses.sum(axis=0)).clip(max=1) + columns
    places = rng.uniform(1e-9, 1 - 1e-9, (count, len(columns))) + columns
    return nodes.T.ravel()[np.searchsorted(ends.T.ravel(), places)]
