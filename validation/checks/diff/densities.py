"""Two codings compared at the same points, term by term."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from validation.backends.records import Term
from validation.checks.diff.mapping import Following
from validation.checks.diff.masses import Masses
from validation.checks.diff.pairing import Pairing, pair_terms
from validation.checks.diff.places import Places
from validation.checks.diff.rounding import RELATIVE, Gap, Side, gap_between
from validation.core.arrays import Array
from validation.core.text import listing
from validation.evidence.result import Correction
from validation.fit.pointwise import entry_labels

MAX_DIMENSION = 3000
_LEAST_POINTS = 12
# Each point costs a determinant, and some evaluations for each dimension.
_CUBES, _COLUMNS, _NANOSECONDS = 3e10, 8000, 5e8
_SUSPECTS = 4  # of each pairing, inside the posteriors and again outside


def _affordable(following: Following) -> int:
    size, cost = following.source.dimension, following.source.cost()
    return max(int(min(_CUBES / size**3, _COLUMNS / size, _NANOSECONDS / cost)), _LEAST_POINTS)


@dataclass(frozen=True, eq=False)
class Densities:
    """Two models' densities at the source's points `tried`, and at their images in the target.

    `floors` are the lowest log densities of each model's draws: a point below both has no mass to
    speak of. `screened` counts the further points that were searched for gaps, and `seen` says
    whether the map could be followed through both posteriors. `masses` are those of the
    source's and the target's confined priors.
    """

    following: Following
    tried: Array
    floors: tuple[float, float]
    screened: int = 0
    seen: bool = True
    masses: tuple[Masses, Masses] = field(default_factory=lambda: ({}, {}))

    @classmethod
    def at_a_glance(cls, following: Following, points: Array) -> Self:
        """Before either posterior is known, every point is taken to lie far in a tail."""
        return cls(following, points[: _affordable(following)], (1e300, 1e300))

    @classmethod
    def of(cls, following: Following, ours: Places, theirs: Places, *, both_ways: bool) -> Self:
        """Unless the map runs `both_ways`, it is inverted to reach the target's posterior too."""
        count = _affordable(following)
        floors, many = (ours.floor, theirs.floor), np.vstack([ours.draws, ours.around, ours.afar])
        first = cls(following, ours.some(count), floors)
        if not first.count:
            return first
        drawn = len(ours.draws[: count // 2])
        seen = np.isin(first.tried[:drawn, 0], first._followed[0][:, 0]).mean() > 0.9
        back = many[:0]
        if not both_ways:
            images = theirs.draws[: np.clip(count // 8, 4, 200)]
            back = following.inverse(images, first._followed[0])
            back = back[np.isfinite(back).all(1)]
            seen &= len(back) > 0.9 * len(images)
        tried = np.vstack([first.tried, back, first._suspects(many)])
        return cls(following, tried, floors, len(many), bool(seen))

    def _suspects(self, points: Array) -> Array:
        """The few of many points at which some gap strays most, judged without the Jacobian."""
        points, mapped, depths = self._living(points)
        strays = np.isnan(mapped).any(1)
        chosen = [points[strays][np.argsort(depths[0][strays])[:_SUSPECTS]]]
        kept = np.isfinite(mapped).all(1)
        points, mapped, depths = points[kept], mapped[kept], depths[:, kept]
        pieces = 1 + len(points) * self.following.source.cost() // (4 * 10**7)
        blocks = np.array_split(np.arange(len(points)), min(pieces, len(points)))
        for pairing in self.pairings:
            usual = gap_between(*self._sides(pairing, *self._followed[:2]), 0.0, self._depth)
            centre = np.nan_to_num(usual.values[usual.tolerance.argmin()], posinf=0, neginf=0)
            excess = np.empty(len(points))
            for block in blocks:
                sides = self._sides(pairing, points[block], mapped[block])
                gap = gap_between(*sides, centre, depths[:, block], quick=True)
                excess[block] = np.abs(gap.values) / gap.tolerance
            order = np.argsort(-np.nan_to_num(excess, nan=np.inf))
            order = order[~(excess[order] <= 1)]
            chosen += [points[order[depths.all(0)[order] == deep][:_SUSPECTS]] for deep in (0, 1)]
        return np.vstack(chosen)

    def _depths(self, points: Array, mapped: Array) -> Array:
        """How far each model's log density lies below its floor: (2, n)."""
        source, target = self.following.source, self.following.target
        heights = np.array([source.log_density(points), target.log_density(mapped)])
        return np.where(
            np.isfinite(heights), np.maximum(np.reshape(self.floors, (2, 1)) - heights, 0), np.inf
        )

    def _living(self, points: Array) -> tuple[Array, Array, Array]:
        """The points at which either model has a density, their images, and both depths."""
        mapped = self.following(points)
        depths = self._depths(points, np.nan_to_num(mapped, posinf=0, neginf=0))
        depths[1, ~np.isfinite(mapped).all(1)] = np.inf
        kept = np.isfinite(depths).any(0)
        return points[kept], mapped[kept], depths[:, kept]

    @cached_property
    def _alive(self) -> tuple[Array, Array, Array]:
        return self._living(self.tried)

    @property
    def outside(self) -> list[str]:
        """The target's parameters for which the source has values that they cannot take."""
        points, mapped, depths = self._alive
        # Further out, rounding may take a value off its support.
        telling = (np.abs(points).max(1, initial=0) < 8) | (depths[0] == 0)
        parameters = self.following.target.parameters
        return [p.name for p in parameters if np.isnan(mapped[telling, p.columns]).any()]

    @cached_property
    def _followed(self) -> tuple[Array, Array, Array, Array]:
        """The points at which the Jacobian is known well, their images, it, and its error."""
        points, mapped = (each[np.isfinite(self._alive[1]).all(1)] for each in self._alive[:2])
        if not len(points):
            return points, mapped, np.empty(0), np.empty(0)
        jacobians, errors = self.following.jacobians(points)
        kept = errors < 1e-4
        return points[kept], mapped[kept], jacobians[kept], errors[kept]

    @cached_property
    def _depth(self) -> Array:
        return self._depths(*self._followed[:2])

    @property
    def count(self) -> int:
        return len(self._followed[0])

    @property
    def one_to_one(self) -> bool:
        """A map that folds, as a square does, has Jacobian determinants of both signs."""
        enough = self.count >= _LEAST_POINTS // 2
        return enough and not np.ptp(np.linalg.slogdet(self._followed[2]).sign)

    @cached_property
    def pairings(self) -> list[Pairing]:
        return pair_terms(self.following, moves=(self._followed[2][:4] != 0).any(0))

    def _sides(self, pairing: Pairing, points: Array, mapped: Array) -> tuple[Side, Side]:
        (ours, theirs), source, target = pairing.names, self.following.source, self.following.target
        return (
            Side(source, source.part(ours) if ours else None, points),
            Side(target, target.part(theirs) if theirs else None, mapped),
        )

    def _columns(self, pairing: Pairing) -> tuple[np.ndarray, np.ndarray]:
        ours, theirs = pairing.names
        return self.following.source.columns_of(ours), self.following.target.columns_of(theirs)

    def gap(self, pairing: Pairing) -> Gap:
        """A mass that is known to be off, as an ordered prior's is, has been divided out."""
        (points, mapped, jacobians, errors), (across, down) = self._followed, self._columns(pairing)
        square = len(across) == len(down) > 0
        volume = np.linalg.slogdet(jacobians[:, down][:, :, across]).logabsdet if square else 0
        mass = sum(t.log_mass for t in pairing.ours) - sum(t.log_mass for t in pairing.theirs)
        ours, theirs = self.measured(pairing)
        mass += sum(each.value for each in theirs) - sum(each.value for each in ours)
        gap = gap_between(*self._sides(pairing, points, mapped), volume + mass, self._depth)
        unknown = sum(1e-8 + 5 * each.mcse for each in (*ours, *theirs))
        return gap._replace(tolerance=gap.tolerance + errors * square + unknown)

    def measured(self, pairing: Pairing) -> list[list[Correction]]:
        """What normalises each side's confined priors."""
        sides = zip(self.masses, pairing.names, strict=True)
        return [[masses[name] for name in names if name in masses] for masses, names in sides]

    @cached_property
    def gaps(self) -> list[tuple[Pairing, Gap]]:
        """The pairings whose gap rounding cannot explain."""
        return [(each, gap) for each in self.pairings if (gap := self.gap(each)).broken.any()]

    @cached_property
    def total(self) -> Gap:
        """Terms that agree are left out, so that their rounding hides nothing."""
        ours, theirs = ([t for each in self.pairings for t in each[side]] for side in (0, 1))
        whole = self.gap(Pairing(ours, theirs))
        if not self.gaps or len(self.gaps) == len(self.pairings):
            return whole
        with np.errstate(invalid="ignore"):
            part = Gap(*np.sum([gap for _, gap in self.gaps], axis=0))
            apart = np.abs(whole.values - part.values)
        adds_up = ~np.isfinite(whole.values) | (apart <= 2 * whole.tolerance)
        return part if adds_up.all() else whole

    def place(self, pairing: Pairing, gap: Gap) -> str:
        """Which entries differ, and which parameters move the gap."""
        points, mapped, *_ = self._followed
        source, at = self.following.source, np.where(gap.broken, gap.tolerance, np.inf).argmin()
        ours, theirs = (side.entries() for side in self._sides(pairing, points, mapped))
        words = []
        of_data = [[t.kind for t in side] for side in pairing] == [["observed"], ["observed"]]
        if of_data and ours.shape != theirs.shape:
            counts = f"it has {ours.shape[1]:,} entries against {theirs.shape[1]:,}"
            return f"{counts}: look for a broadcast or a lost row"
        if len(pairing.ours) == 1 and ours.shape == theirs.shape and ours.shape[1] > 1:
            words += self._differing_entries(pairing, ours, theirs, gap.broken)
        if gap.constant is None and np.isfinite(gap.values[at]):
            moved = np.repeat(points[at : at + 1], len(source.parameters), axis=0)
            for row, parameter in zip(moved, source.parameters, strict=True):
                row[parameter.columns] += 0.2 * np.cos(np.r_[parameter.columns])
            near = replace(self, tried=moved)
            if near.count == len(moved):
                again = near.gap(pairing)
                change = Gap(again.values - gap.values[at], again.tolerance + gap.tolerance[at])
                if drivers := [p.name for p in compress(source.parameters, change.broken)]:
                    words.append(f"varying with {listing(drivers)}")
        if not gap.broken.all() and gap.constant is None:
            example = self._described(points[at], pairing.ours)
            words.append(f"at {gap.broken.sum()} of {self.count} points, such as {example}")
        return "; ".join(words)

    def _differing_entries(
        self, pairing: Pairing, ours: Array, theirs: Array, broken: np.ndarray
    ) -> list[str]:
        source, name = self.following.source, pairing.ours[0].name
        shapes = {p.name: p.shape for p in source.parameters}
        shapes |= {k: v.shape for k, v in source.observed().items()}
        across, down = self._columns(pairing)
        if len(across) == len(down) == ours.shape[1]:
            with np.errstate(divide="ignore"):
                theirs = theirs + np.log(np.abs(self._followed[2][:, down, across]))
        # Prefer points in a posterior: far in a tail, rounding can move any entry.
        rows = inside if (inside := broken & ~self._depth.all(0)).any() else broken
        size = 1 + np.fmin(np.abs(ours), np.abs(theirs))
        with np.errstate(invalid="ignore"):
            differ = Gap(ours - theirs, 10 * RELATIVE * size).broken[rows].any(0)
        if differ.all() or not differ.any():
            return [f"in all {len(differ):,} entries"] if differ.any() else []
        labels = entry_labels(source, name, shapes.get(name, differ.shape), len(differ))
        return [f"in {listing([labels[i] for i in np.flatnonzero(differ)])}"]

    def _described(self, point: Array, terms: Sequence[Term]) -> str:
        names = {name for term in terms for name in (term.name, *term.parents)}
        values = self.following.source.constrain(point[None])
        shown = [
            f"{k} = {np.array2string(v[0].ravel(), precision=3, threshold=4, edgeitems=1)}"
            for k, v in values.items()
            if k in names
        ]
        return ", ".join(shown[:3])
