"""Where to look for other modes: along lines through a known one, and in and beyond the prior."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from validation.core.arrays import Array, strided
from validation.evidence.integrand import Integrand
from validation.evidence.modes.landscape import Landscape, climb
from validation.evidence.modes.summits import Mode

_WIDENINGS = (1, 1, 1, 3, 3, 10)  # of the prior
_PRIOR_DRAWS, _PRIOR_NUMBERS = 64, 2_000_000  # and how many numbers its lines may hold
_SHORTEST_LINE, _LONGEST_LINE = 12, 3000  # points
_DIFFERENCED = 100  # dimensions, up to which the prior's slope is taken by differences


@dataclass(frozen=True)
class Region:
    """What is known of where mass can be.

    Attributes
    ----------
    shape
        The normal approximation of one known mode.
    variables
        The columns of each.
    prior_draws : (m, d)
        They need not be exact, and there may be none.
    """

    shape: Mode
    variables: list[np.ndarray]
    prior_draws: Array

    def scattered(self, bases: Array, count: int, rng: np.random.Generator) -> Array:
        """Points with all their variables drawn anew, or some, or one, and the rest a base's.

        In many dimensions few are multimodal, and a climb from nearby is short.
        """
        far = self.shape.sds * np.exp(rng.uniform(1, 6, (count, 1)))
        points = self.shape.centre + far * rng.normal(size=(count, len(self.shape.centre)))
        if len(self.prior_draws):
            # Coordinates are drawn apart in every other point, for combinations that are rare.
            rows = rng.integers(len(self.prior_draws), size=points.shape)
            rows[::2] = rows[::2, :1]
            drawn, middle = np.take_along_axis(self.prior_draws, rows, 0), self.prior_middle
            drawn = middle + (drawn - middle) * rng.choice(_WIDENINGS, (count, 1))
            points = np.where(rng.random((count, 1)) < 0.75, drawn, points)
        chosen = rng.random((count, len(self.variables))) < rng.choice([0, 0.5, 1], (count, 1))
        chosen[np.arange(count), rng.integers(len(self.variables), size=count)] = True
        owners = np.repeat(np.arange(len(self.variables)), list(map(len, self.variables)))
        return np.where(chosen[:, owners], points, bases[rng.integers(len(bases), size=count)])

    @property
    def prior_middle(self) -> Array:
        return np.median(self.prior_draws, axis=0)

    def lines(self, budget: int, rng: np.random.Generator) -> list[tuple[int, int]]:
        """Coordinates and their numbers of points. A lone parameter gets more than one of many."""
        shares = np.concatenate([np.full(len(each), len(each) ** -0.75) for each in self.variables])
        counts = (budget * shares / shares.sum()).clip(_SHORTEST_LINE, _LONGEST_LINE).astype(int)
        order = np.lexsort([rng.random(len(counts)), -counts])
        counts = np.minimum(counts, max(budget, _SHORTEST_LINE))
        return [(j, counts[j]) for j in order[counts[order].cumsum() <= budget].tolist()]

    def grid(self, j: int, at: float, count: int, rng: np.random.Generator) -> Array:
        """Values of coordinate j: evenly in the log of the distance, and evenly over the prior."""
        sd, own = self.shape.sds[j], np.array([at, 0.0, -at])
        reach = max(300 * sd, 10 * (abs(at) + 1))
        if len(self.prior_draws):
            drawn = np.sort(self.prior_draws[:, j])
            low, middle, high = drawn[[len(drawn) // 10, len(drawn) // 2, -len(drawn) // 10]]
            reach = max(reach, 3 * abs(middle - at) + 10 * (high - low))
            # Each draw itself, for a spike of the prior; then the gaps between them.
            some = drawn[strided(len(drawn), count // 6)]
            marks = _evenly(count // 3, rng) * (len(some) - 1)
            own = np.r_[own, some, np.interp(marks, np.arange(len(some)), some)]
        span = np.arcsinh(reach / sd)
        ladder = at + sd * np.sinh(span * (2 * _evenly(count - len(own), rng) - 1))
        return np.unique(np.r_[own, ladder])


def _evenly(count: int, rng: np.random.Generator) -> Array:
    return (np.arange(count) + rng.random()) / max(count, 1)


@dataclass(frozen=True)
class Line:
    """The heights at a ``base`` whose coordinate ``j`` is given each of ``values``."""

    base: Array
    j: int
    values: Array
    heights: Array

    def at(self, values: Array) -> Array:
        points = np.tile(self.base, (len(values), 1))
        points[:, self.j] = values
        return points

    def peaks(self) -> np.ndarray:
        """Local maxima, but for the one that the base is under."""
        padded = np.r_[-np.inf, self.heights, -np.inf]
        peaks = np.flatnonzero((self.heights > padded[:-2]) & (self.heights >= padded[2:]))
        own = int(np.searchsorted(self.values, self.base[self.j]))
        while (side := int(padded[own : own + 3].argmax()) - 1) and (
            padded[own + 1 + side] > padded[own + 1]
        ):
            own += side
        return peaks[peaks != own]

    def is_parabola(self) -> bool:
        slopes = np.diff(self.heights) / np.diff(self.values)
        bends = np.diff(slopes) / (self.values[2:] - self.values[:-2])
        return bool(np.allclose(np.quantile(bends, [0.1, 0.9]), np.median(bends), 0.01, 0))

    def _outward(self) -> Iterator[tuple[Array, Array]]:
        """Offsets from the base and their heights, on each side in turn, starting at the base."""
        own = int(np.searchsorted(self.values, self.base[self.j]))
        for side in (slice(own, None, -1), slice(own, None)):
            yield self.values[side] - self.base[self.j], self.heights[side]

    def onward(self) -> Array:
        """More values past an end where it is still high, or falls no faster than a power."""
        found = [np.empty(0)]
        for offsets, heights in self._outward():
            earlier = np.searchsorted(np.abs(offsets), abs(offsets[-1]) / 8, "right") - 1
            fall, before = heights[0] - heights[[-1, earlier]]
            if earlier > 0 and fall < max(3 * abs(before), 10):
                found.append(offsets[-1] * np.geomspace(1, 1e5, len(offsets) // 4 + 3)[1:])
        return self.base[self.j] + np.concatenate(found)

    def drawn(self, count: int, rng: np.random.Generator) -> Array:
        """Its quantiles as a density, and its highest peaks, shuffled. NaN if it has no mass."""
        logs = self.heights + np.log(np.gradient(self.values))
        if not logs.max() > max(logs[0], logs[-1]):
            return np.full(count, np.nan)
        shares, peaks = softmax(logs), self.peaks()
        peaks = peaks[np.argsort(-logs[peaks])[: count // 8]]
        values = np.interp(
            _evenly(count - len(peaks), rng), shares.cumsum() - shares / 2, self.values
        )
        return np.r_[values, self.values[peaks]][rng.permutation(count)]

    def shelves(self, span: float) -> Array:
        """Points, further than ``span`` out, about which mass lies although there is no peak.

        A spike can sit on the very top of a slab. Mass per log of the distance then has two peaks.
        """
        found = []
        for offsets, heights in self._outward():
            masses, far = heights[1:] + np.log(np.abs(offsets[1:])), np.abs(offsets[1:]) > span
            if np.isfinite(masses[far]).any() and not far.all():
                best = int(np.where(far, masses, -np.inf).argmax())
                risen = masses[best] > masses[masses[~far].argmax() : best + 1].min() + 0.5
                sloping = (np.diff(heights[np.argmax(far) : best + 2]) < 0.02).all()
                if risen and sloping and masses[best] > masses[~far].max() - 14:
                    found.append(self.base[self.j] + offsets[best + 1])
        return self.at(np.array(found))


def scanned(
    land: Landscape, region: Region, base: Array, budget: int, rng: np.random.Generator
) -> list[Line]:
    """One line along each coordinate, or along as many as the budget allows."""
    grids = {j: region.grid(j, base[j], count, rng) for j, count in region.lines(budget, rng)}
    lines = {line.j: line for line in _measured(land, base, grids)}
    further = {j: values for j, line in lines.items() if (values := line.onward()).size}
    for more in _measured(land, base, further):
        values = np.r_[lines[more.j].values, more.values]
        heights, order = np.r_[lines[more.j].heights, more.heights], values.argsort()
        lines[more.j] = Line(base, more.j, values[order], heights[order])
    return list(lines.values())


def from_prior(
    prior: Integrand, region: Region, base: Array, budget: int, rng: np.random.Generator
) -> Array:
    """Each coordinate drawn from its prior given the rest of ``base``; NaN where that fails.

    It is exact for independent priors, however they are written, and needs only their density.
    """
    draws, land = np.full((_PRIOR_DRAWS, len(base)), np.nan), Landscape(prior, region.shape.root)
    budget = min(max(budget, 60 * len(base)), _PRIOR_NUMBERS // len(base))
    for line in scanned(land, region, base, budget, rng):
        draws[:, line.j] = line.drawn(_PRIOR_DRAWS, rng)
    return draws


def _measured(land: Landscape, base: Array, grids: dict[int, Array]) -> Iterator[Line]:
    lines = [Line(base, j, values, np.empty(0)) for j, values in grids.items()]
    size = max(20_000 // len(base), 1)  # lines in one call, which bounds its memory
    for some in (lines[i : i + size] for i in range(0, len(lines), size)):
        heights = land.heights(np.vstack([line.at(line.values) for line in some]))
        each = np.split(heights, np.cumsum([len(line.values) for line in some[:-1]], dtype=int))
        yield from (replace(line, heights=own) for line, own in zip(some, each, strict=True))


def line_peaks(
    land: Landscape, lines: list[Line], wanted: Callable[[Array], np.ndarray], most: int
) -> Array:
    """The highest of the ``wanted`` peaks, each first sought more closely between its neighbours.

    It takes up to 8 heights for each. A narrow peak is seldom hit near its top.
    """
    points, gaps, heights = [np.empty((0, len(land.root)))], [np.empty((0, len(land.root)))], []
    for line in lines:
        if (peaks := line.peaks()).size:
            points.append(line.at(line.values[peaks]))
            gaps.append(line.at((line.values + np.gradient(line.values))[peaks]) - points[-1])
            heights += line.heights[peaks].tolist()
    x, gap, height = np.vstack(points), np.vstack(gaps), np.array(heights)
    order = np.argsort(-height)
    order = order[wanted(x[order])][:most]
    x, gap, height = x[order], gap[order], height[order]
    for _ in range(4 if len(x) else 0):
        gap = gap / 2
        trials = np.array([x, x - gap, x + gap])
        found = np.vstack([height, land.heights(trials[1:])])
        x, height = trials[found.argmax(axis=0), np.arange(len(x))], found.max(axis=0)
    return x[np.argsort(-height)]


def followed(
    land: Landscape, region: Region, lines: list[Line], count: int, rng: np.random.Generator
) -> Array:
    """One coordinate is moved far and held there, while the others climb to suit it.

    A parameter that others depend on shows no second peak along its own line: they pull it back.
    """
    if len(land.root) == 1 or not lines:
        return np.empty((0, len(land.root)))
    sizes = np.concatenate([np.full(len(each), len(each)) for each in region.variables])
    odds = np.array([(0.01 if line.is_parabola() else 1) / sizes[line.j] ** 2 for line in lines])
    points, columns = [], []
    for line in (lines[i] for i in rng.choice(len(lines), count, p=odds / odds.sum())):
        at, sd = line.base[line.j], region.shape.sds[line.j]
        choices = [-at, at + sd * rng.choice([-1, 1]) * np.exp(rng.uniform(1.5, 5.5))]
        choices += rng.permutation(region.prior_draws[:, line.j])[:3].tolist()
        points.append(line.at(rng.choice(choices, 1)) - land.offset)
        columns.append(line.j)
    budget = 12 * count * land.step_cost
    return climb(land, np.vstack(points), budget, rng, 6, pinned=np.array(columns)).points


def likeliest(
    land: Landscape, prior: Integrand, starts: Array, budget: int, rng: np.random.Generator
) -> Array:
    """Where the likelihood alone leads. If it conflicts with the prior, the other mode is there."""
    whole, steps = land.integrand, 1e-5 * np.sqrt((land.root**2).sum(axis=0))
    if len(steps) > _DIFFERENCED or budget < land.cost * len(starts):
        return starts[:0]

    def gradient(x: Array) -> Array:
        # The prior is cheap, but a framework would have to compile its gradient.
        around = x[:, None] + np.vstack([np.zeros(len(steps)), np.diag(steps)])
        logs = prior.log_density(around.reshape(-1, len(steps))).reshape(len(x), -1)
        return whole.gradient(x) - (logs[:, 1:] - logs[:, :1]) / steps

    likelihood = Integrand(
        lambda x: whole.log_density(x) - prior.log_density(x),
        gradient if whole.has_gradient else None,
        whole,
    )
    return climb(Landscape(likelihood, land.root, land.blur), starts, budget, rng, 15).points
