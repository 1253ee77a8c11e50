"""A search for every mode of a density whose prior may have any shape.

Two peaks count as separate modes if the line between them dips well below both.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from analytic.arrays import FloatArray
from analytic.routes.integration.peak import LogDensity, Peak, climb

_VALLEY = 4.0  # that dip, in log density: a proposal crosses a shallower one unaided
_FAINT = 12.0  # a mode this far below the heaviest, in log mass, is dropped
_MOST_MODES, _MOST_CLIMBS = 16, 48
_OFFSETS, _SWEEPS = np.array([-3, -1, -0.3, 0, 0.3, 1, 3]), 3
_NEAR = np.geomspace(1e-4, 0.1, 7)
_BETWEEN = np.r_[_NEAR, np.linspace(0.15, 0.85, 15), 1 - _NEAR]
_AWAY = np.r_[0.25:12:0.25, np.geomspace(12, 100, 12)]


def with_outliers(draws: FloatArray, rng: Generator) -> FloatArray:
    """The draws, and as many again further out: where prior and data conflict, a mode is there."""
    middle = np.median(draws, axis=0)
    return np.vstack([draws, middle + (draws - middle) * rng.uniform(2, 8, (len(draws), 1))])


@dataclass(eq=False)
class Summits:
    """`peaks` are the modes that matter, heaviest first. If not `complete`, there are many more.

    Climbs start from `scattered` points, and from the bumps along each axis through every mode,
    since the modes of separate scales combine. `unit` is a short step along each axis, and `crowd`
    is how many starts one round can afford.
    """

    log_density: LogDensity
    scattered: FloatArray
    unit: FloatArray
    crowd: int
    peaks: list[Peak]
    complete: bool = True

    @np.errstate(all="ignore")
    def search(self) -> "Summits":
        """From the `peaks` that it was given."""
        searched, climbs = list[Peak](), 0
        starts = self.scattered[:: -(-len(self.scattered) // self.crowd)]
        while waiting := [p for p in self.peaks if not any(p is each for each in searched)]:
            searched.append(waiting[0])
            starts, heights = self._ascended(np.vstack([self._bumps(waiting[0].centre), starts]))
            failures = 0
            for i in np.argsort(-heights):
                if failures == 3 or heights[i] == -np.inf:
                    break
                if not self._is_known(starts[i], heights[i]):
                    peak = climb(self._heights, starts[i], np.diag(self.unit))
                    failures, climbs = 0 if self.add(peak) else failures + 1, climbs + 1
                    if len(self.peaks) > _MOST_MODES or climbs > _MOST_CLIMBS:
                        self.complete = False
                        return self
            starts = starts[:0]
        return self

    def _heights(self, points: FloatArray) -> FloatArray:
        """Of any stack of points. A pole, or a point beyond floating point, is no mode."""
        values = self.log_density(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])
        return np.where(np.isfinite(values), values, -np.inf)

    def _is_known(self, point: FloatArray, height: float) -> bool:
        """Whether it is on the slopes of a mode already found, as a climb that stalled would be."""
        return any(p.height > height - 1 and not self._parted(point, p.centre) for p in self.peaks)

    def add(self, peak: Peak) -> bool:
        """Whether it is new, and matters."""
        if not np.isfinite(peak.log_mass) or self._is_known(peak.centre, peak.height):
            return False
        peaks = [peak, *(p for p in self.peaks if self._parted(peak.centre, p.centre))]
        least = max(p.log_mass for p in peaks) - _FAINT
        self.peaks = sorted((p for p in peaks if p.log_mass > least), key=lambda p: -p.log_mass)
        return peak.log_mass > least

    def _parted(self, a: FloatArray, b: FloatArray) -> bool:
        heights = self._heights(a + np.r_[0, 1, _BETWEEN][:, None] * (b - a))
        return bool(heights[2:].min() < heights[:2].min() - _VALLEY)

    def _bumps(self, centre: FloatArray) -> FloatArray:
        """The highest local maxima along the axes through a mode, other than itself."""
        away = centre + np.r_[-_AWAY, 0, _AWAY][:, None] * self.unit
        nodes, found, heights = np.sort(np.vstack([away, self.scattered]), axis=0), [], []
        for axis, values in enumerate(nodes.T):
            line = np.tile(centre, (len(values := np.unique(values)), 1))
            line[:, axis], home = values, np.searchsorted(values, centre[axis])
            h = self._heights(line)
            for i in 1 + np.flatnonzero((h[1:-1] > h[:-2]) & (h[1:-1] >= h[2:])):
                if h[min(i, home) : max(i, home) + 1].min() < min(h[i], h[home]) - 0.1:
                    found.append(line[i])
                    heights.append(h[i])
        return np.reshape(found, (-1, len(centre)))[np.argsort(heights)[::-1][: self.crowd]]

    def _ascended(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """A few rough steps along each axis, for all at once: enough to tell their basins apart."""
        heights, rows = np.zeros(len(points)), np.arange(len(points))
        sizes = np.tile(self.unit / 2, (len(points), 1))
        for axis in [*range(points.shape[1])] * _SWEEPS if len(points) else ():
            trials = np.repeat(points[:, None], len(_OFFSETS), axis=1)
            trials[:, :, axis] += np.outer(sizes[:, axis], _OFFSETS)
            best = (found := self._heights(trials)).argmax(1)
            points, heights = trials[rows, best], found[rows, best]
            sizes[:, axis] *= np.maximum(np.abs(_OFFSETS[best]), 0.1)
        return points, heights
