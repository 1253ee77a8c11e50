"""Search for modes that the draws leave out, and weigh each roughly against those that they hold.

Climbs start from lines through every known mode, from the prior and beyond it, and from the
likelihood's maxima. A summit is a new mode if a valley parts it from the known ones, and the draws
hold too little of it. Each new mode that matters is searched from in turn, since the modes of
separate parameters combine.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from validation.core.arrays import Array, strided
from validation.evidence import rounding
from validation.evidence.flow.base import squared_norm
from validation.evidence.integrand import Integrand, OverBudgetError
from validation.evidence.modes import starts
from validation.evidence.modes.landscape import IMPASSABLE, Climbed, Landscape, climb
from validation.evidence.modes.summits import Mode, weighed, weighing_cost

FAINT = 1e-5  # the share of the mass below which a mode only widens the error
_CLIMBS = 96  # in a round
_STEPS, _LONGEST = 16, 50  # of a climb
_WEIGHTY = 1e-4  # and that above which it has to be searched from
_HIGH = 12.0  # nats below the known summits, within which another is always weighed
_BASES = 6  # modes that one round searches from


@dataclass
class Survey:
    """What a search did, and the ``modes`` that it found besides the visited ones."""

    modes: list[Mode] = field(default_factory=list)
    log_visited: float = 0.0
    starts: int = 0
    coordinates: set[int] = field(default_factory=set)
    finished: bool = True

    def shares(self) -> Array:
        """Roughly, each new mode's of the whole mass."""
        logs = np.array([mode.log_mass for mode in self.modes])
        return np.exp(logs - logsumexp(np.r_[logs, self.log_visited]))


@dataclass(frozen=True, eq=False)
class _Home:
    """A visited mode: its (n, d) draws, and their normal approximation."""

    draws: Array
    shape: Mode

    @cached_property
    def _furthest(self) -> float:
        return float(self.shape.distances(self.draws).max())

    @cached_property
    def central(self) -> Array:
        return self.draws[self.shape.distances(self.draws).argmin()]

    def surrounds(self, x: Array, height: float) -> bool:
        """Whether a summit is where these draws would have theirs, if they were nearly normal."""
        central = (np.abs(x - self.shape.centre) < 2 * self.shape.sds).all()
        return bool(central and height < self.shape.height + 3 + len(x) / 8)

    def holds(self, mode: Mode, odds: float, blur: Array | float) -> bool:
        """Whether the draws come near a mode about as often as its ``odds`` against home ask.

        Each coordinate is taken alone: draws that mix in every one need not hold every
        combination. The direction in which the mode is narrowest is taken too.
        """
        offsets = self.draws - mode.centre
        seen = (np.abs(offsets) < 2 * mode.sds + np.abs(blur)).mean(axis=0).min()
        least_share = math.exp(min(mode.log_mass - self.shape.log_mass, 0))
        # Where the draws mix among many summits, odds against the few known ones overstate it.
        if seen <= min(odds / (1 + odds), max(least_share, 0.05)) / 5:
            return False
        if (np.ptp(offsets, axis=0) < mode.sds / 2).any():
            return False
        if self.shape.distances(mode.centre)[0] > 1.5 * self._furthest:
            return False
        z = mode.whitened(self.draws)
        across = z @ np.linalg.eigh(z.T @ z)[1][:, -1]
        least = len(z) * least_share / 10
        return bool(least < 5 or (np.abs(across) < 2).sum() > least)

    def reaches(self, mode: Mode, land: Landscape) -> bool:
        """Whether a draw near the mode has no deep valley between them.

        Two bent ridges side by side overlap in every coordinate and direction, and yet never meet.
        Where the draws lie in countless lumps, a valley parts each from its nearest neighbour too,
        and so says nothing.
        """
        gaps = mode.distances(self.draws), squared_norm((self.draws - mode.centre) / mode.sds)
        nearest = self.draws[np.unique(np.argsort(gaps)[:, :3])]
        sharp = replace(land, blur=None)
        if sharp.depths(nearest, mode.centre + land.offset).min() < IMPASSABLE:
            return True
        return bool(np.median(sharp.depths(*self._neighbours)) > 1)

    @cached_property
    def _neighbours(self) -> tuple[Array, Array]:
        """A few draws, and the nearest other draw to each."""
        some = self.draws[strided(len(self.draws), 7)]
        gaps = cdist(some / self.shape.sds, self.draws / self.shape.sds)
        return some, self.draws[np.where(gaps > 0, gaps, np.inf).argmin(axis=1)]


class Search:
    """``visited`` has each known mode's draws; ``placed`` takes points to where mass is counted."""

    def __init__(
        self,
        integrand: Integrand,
        visited: list[Array],
        variables: list[np.ndarray],
        placed: Callable[[Array], Array],
        prior: Integrand | None,
        prior_draws: Array,
        rng: np.random.Generator,
    ) -> None:
        self._homes, self._placed, self._rng = [], placed, rng
        for draws in sorted(visited, key=lambda each: -each.size):
            x = draws.reshape(-1, draws.shape[-1])
            x = x[strided(len(x), max(4000, 4 * x.shape[1]))]
            height = integrand.at_draws(x[strided(len(x), 12)]).mean()
            self._homes.append(_Home(x, Mode.of(x, float(height))))
        first, self._prior = self._homes[0], prior and prior.forgiving()
        self._region = starts.Region(first.shape, variables, first.draws[:0])
        self._forward = prior_draws
        self._sharp = self._land = Landscape(integrand.forgiving(), first.shape.root)
        self._tops: list[tuple[Array, float]] = []  # each home's first, then all others seen
        self._summits: list[Mode] = []
        self._survey = Survey()

    def run(self, hints: Array, each_round: int, limit: int, most_modes: int) -> Survey:
        """Until no mode is left to search from, or the evaluations reach ``limit``.

        It is unfinished if it had to stop with a mode in sight that may matter.
        """
        self._sharp = self._land = replace(
            self._sharp, integrand=self._sharp.integrand.limited(limit)
        )
        survey, done = self._survey, list[Mode]()
        with np.errstate(all="ignore"):
            try:
                self._recall_prior(each_round)
                self._settle(each_round // 6)
                bases = np.array([top for top, _ in self._tops])
                self._round(bases, hints, each_round * 5 // 6)
                while waiting := [mode for mode in self._weighty() if mode not in done]:
                    if len(self._weighty(_WEIGHTY)) > most_modes or len(done) > 2 * most_modes:
                        raise OverBudgetError
                    bases = np.array([mode.centre for mode in waiting[:_BASES]])
                    self._round(bases, hints[:0], each_round * (2 + len(bases)) // 6)
                    done += waiting[:_BASES]
            except OverBudgetError:
                survey.finished &= all(mode in done for mode in self._weighty(_WEIGHTY))
        return survey

    @property
    def backdrop(self) -> Mode:
        """As wide as the prior's bulk, or much wider than the known mode if there is no prior."""
        shape, drawn = self._region.shape, self._region.prior_draws
        if not len(drawn):
            return Mode(shape.centre, np.diag(10 * shape.sds))
        low, middle, high = np.quantile(drawn, [0.1, 0.5, 0.9], axis=0)
        return Mode(middle, np.diag(np.maximum((high - low) / 2, shape.sds)))

    def _weighty(self, share: float = FAINT) -> list[Mode]:
        shares = self._survey.shares()
        return [self._survey.modes[i] for i in np.argsort(-shares) if shares[i] > share]

    def _recall_prior(self, budget: int) -> None:
        home, drawn = self._homes[0], self._forward
        if self._prior:
            more = starts.from_prior(self._prior, self._region, home.central, budget, self._rng)
            drawn = np.vstack([drawn, more])
        # An entry that could not be drawn takes a value from a much widened posterior.
        wide = home.shape.centre + 30 * home.shape.sds * self._rng.normal(size=drawn.shape)
        self._region = replace(self._region, prior_draws=np.where(np.isfinite(drawn), drawn, wide))

    def _settle(self, budget: int) -> None:
        """Find each home's summit, on a blurred landscape if a sharp one peaks off the draws."""
        each = budget // 2 // len(self._homes)
        ends = [self._climbed(home, each, 25) for home in self._homes]
        pairs = zip(self._homes, ends, strict=True)
        if not all(home.surrounds(end.points[0], end.heights[0]) for home, end in pairs):
            self._land = replace(self._sharp, blur=self._blur())
            ends = [self._climbed(home, each, _LONGEST) for home in self._homes]
        self._tops = [(end.points[0], float(end.heights[0])) for end in ends]

    def _climbed(self, home: _Home, budget: int, steps: int) -> Climbed:
        points = np.array([home.shape.centre, home.central])
        heights = self._land.heights(points)
        # The mean is the shorter climb, unless it lies in a hollow or off a bent ridge.
        return climb(self._land, points[[int(heights[1] > heights[0])]], budget, self._rng, steps)

    def _blur(self) -> Array:
        """An offset of a typical draw in the variables with many entries, or else in all."""
        home = self._homes[0]
        offset = home.draws[np.argsort(home.shape.distances(home.draws))[len(home.draws) // 4]]
        sizes = list(map(len, self._region.variables))
        effects = np.repeat(sizes, sizes) > 2
        low, middle, high = np.quantile(home.draws, [0.1, 0.5, 0.9], axis=0)
        return (offset.clip(low, high) - middle) * (effects if effects.any() else 1)

    def _round(self, bases: Array, hints: Array, budget: int) -> None:
        land, rng, stop = self._land, self._rng, self._land.integrand.evaluations + budget
        count = int(np.clip(budget // 2 // (land.step_cost * _STEPS), 2, _CLIMBS))
        offset = land.offset
        # Heights are cheap beside the slopes, so every coordinate gets its line if it can.
        scanning = int(np.clip(20 * bases.size, budget // 3, budget))
        stop, each = stop + scanning - budget // 3, scanning // len(bases)
        lines = [
            line
            for base in bases + offset
            for line in starts.scanned(self._sharp, self._region, base, each, rng)
        ]
        self._survey.coordinates |= {line.j for line in lines}
        peaks = starts.line_peaks(self._sharp, lines, self._unknown, 2 * count) - offset
        followed = starts.followed(land, self._region, lines, count // 3 + 1, rng)
        chosen = [hints, peaks[: count * 2 // 3], followed]
        far = self._region.scattered(bases, max(budget // 16 // land.cost, count), rng)
        if len(self._region.prior_draws):
            chosen.append(self._region.prior_middle[None])
        if self._prior and len(self._tops) == len(self._homes):
            points = np.vstack([bases[:1], far[: count // 16]])
            chosen.append(starts.likeliest(land, self._prior, points, budget // 20, rng))
        points = self._placed(np.vstack(chosen))
        wanted = max(count - len(points), count // 3, 1)
        points = np.vstack([points, self._promising(self._placed(far), wanted)])
        left = (stop - land.integrand.evaluations) * 9 // 10
        ends = climb(land, points, left, rng, _LONGEST, self._known)
        self._survey.starts += int(np.isfinite(ends.heights).sum())
        self._sift(self._pursued(ends, budget // 8), stop + budget // 4)
        spans = np.max([np.ptp(home.draws, axis=0) for home in self._homes], axis=0)
        for x in (x for line in lines for x in line.shelves(spans[line.j]) - offset):
            if all(mode.distances(x)[0] > 12 for mode in self._summits):
                self._consider(weighed(land, x, float(land.heights(x))))

    def _promising(self, x: Array, count: int) -> Array:
        """Half are the highest points from which the way to the nearest known summit is downhill.

        The rest are each the best of a few, which spares the wildest and keeps the variety.
        """
        shape, tops = self._homes[0].shape, np.array([top for top, _ in self._tops])
        nearest = cdist(shape.whitened(x), shape.whitened(tops)).argmin(axis=1)
        heights, inward = self._land.heights(np.array([x, x + (tops[nearest] - x) / 50]))
        order = np.argsort(-heights)
        outward = order[(heights > inward)[order]][: count // 2]
        groups = np.array_split(
            np.arange(min(len(x), 4 * count)), min(count - len(outward), len(x))
        )
        return x[np.union1d(outward, [each[heights[each].argmax()] for each in groups])]

    def _known(self, x: Array, heights: Array) -> np.ndarray:
        """Which climbs are close under a home's summit in every coordinate."""
        under = [
            (np.abs(x - top) < home.shape.sds / 2).all(axis=1) & (heights < height + 0.1)
            for home, (top, height) in zip(self._homes, self._tops, strict=False)
        ]
        return np.any(under, axis=0)

    def _unknown(self, x: Array) -> np.ndarray:
        """Which points lie under none of the summits that were weighed."""
        x = x - self._land.offset
        near = [mode.distances(x) < 4 for mode in self._summits]
        return ~np.any([np.zeros(len(x), dtype=bool), *near], axis=0)

    def _pursued(self, ends: Climbed, budget: int) -> Climbed:
        """With the highest unfinished climbs that are across a valley taken further.

        One then reaches its summit, or goes so far down a funnel's neck that it has no mass.
        """
        top, height = self._tops[0]
        order = np.argsort(-ends.heights)
        going = (
            ~ends.arrived
            & ~self._known(ends.points, ends.heights)
            & (ends.heights > height - _HIGH)
        )
        chosen = [i for i in order[going[order]][:4] if self._land.valley(ends.points[i], top)]
        if chosen:
            further = climb(
                self._land, ends.points[chosen], budget, self._rng, _LONGEST, self._known
            )
            ends.points[chosen], ends.heights[chosen], ends.arrived[chosen] = further
        return ends

    def _sift(self, ends: Climbed, stop: int) -> None:
        """Weigh the summits that are new, highest first.

        Past ``stop``, only those that stand nearly as high as the known ones are.
        """
        land, shape = self._land, self._homes[0].shape
        order = np.argsort(-ends.heights)
        for i in order[~self._known(ends.points, ends.heights)[order]]:
            x, height = ends.points[i], float(ends.heights[i])
            high = height > max(top for _, top in self._tops) - _HIGH
            spare = land.integrand.evaluations + weighing_cost(land) <= stop
            if height == -np.inf or not (high or (spare and ends.arrived[i])):
                continue
            places, heights = map(np.array, zip(*self._tops, strict=True))
            gaps = squared_norm(shape.whitened(places) - shape.whitened(x[None]))
            nearest = int(gaps.argmin())
            if gaps[nearest] < 0.01 and abs(height - heights[nearest]) < 0.1:
                continue
            if any(
                mode.distances(x)[0] < 0.5 and height < mode.height + 1 for mode in self._summits
            ):
                continue
            if land.valley(x, places[nearest]) is not None:
                # If the evaluations run out here, a high summit off the draws goes unweighed.
                strange = not any(home.surrounds(x, height) for home in self._homes)
                self._survey.finished = not (high and strange and ends.arrived[i])
                self._consider(weighed(land, x, height))
                self._survey.finished = True

    def _consider(self, mode: Mode) -> None:
        self._tops.append((mode.centre, mode.height))
        self._summits.append(mode)
        # Far out, what a density loses to rounding can look like a summit of any height.
        steps = self._rng.normal(size=(3, len(mode.root))) @ mode.root
        if rounding.swamps(self._land.integrand, mode.centre, steps):
            return
        masses = self._home_masses
        for k, home in enumerate(self._homes):
            odds = math.exp(min(mode.log_mass - masses[k], 100))
            if home.holds(mode, odds, self._land.offset) and home.reaches(mode, self._land):
                masses[k] = min(np.logaddexp(masses[k], mode.log_mass), home.shape.log_mass)
                break
        else:
            self._survey.modes.append(mode)
        self._survey.log_visited = float(logsumexp(masses))

    @cached_property
    def _home_masses(self) -> Array:
        """Of the summits that each holds: by the new modes' approximation, so its errors cancel."""
        pairs = zip(self._homes, self._tops, strict=False)
        return np.array(
            [min(weighed(self._land, *top).log_mass, home.shape.log_mass) for home, top in pairs]
        )
