"""Two codings compared at the same points, term by term."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import optimize
from scipy.sparse.csgraph import connected_components

from validation.backends.base import Backend, Term
from validation.core.arrays import Array, spaced
from validation.core.text import listing
from validation.studies.diff.mapping import Following, dimension
from validation.studies.fit import entry_labels

MAX_DIMENSION = 3000
_POINTS, _LEAST_POINTS, _WORK = 48, 12, 3e10  # the work is in cubes of the dimension
# Frameworks keep the logarithms of some literals, and some data, in single precision.
_RELATIVE = 3e-7


def probes(backend: Backend, rng: Generator) -> Array:
    """From the prior, about the origin, and along a climb to where the posterior lies."""
    size = dimension(backend)
    count = int(np.clip(_WORK / size**3, _LEAST_POINTS, _POINTS)) // 3
    found = [rng.normal(size=(count, size)) * np.geomspace(0.3, 2.5, count)[:, None]]
    with suppress(Exception):  # a flat prior cannot be drawn from
        drawn = [backend.simulate(rng) for _ in range(count)]
        found.append(
            backend.unconstrain(
                {p.name: np.array([d[p.name] for d in drawn]) for p in backend.parameters}
            )
        )
    points = np.vstack(found)
    points = points[np.isfinite(points).all(1)]
    heights = np.nan_to_num(backend.log_density(points), nan=-np.inf)
    path = [points[heights.argmax()]]

    def surprise(point: Array) -> tuple[float, Array]:
        value = np.nan_to_num(-backend.log_density(point[None])[0], nan=1e300, posinf=1e300)
        return value, np.nan_to_num(-backend.gradient(point[None])[0], posinf=0, neginf=0)

    if backend.has_gradient:
        with np.errstate(all="ignore"):
            optimize.minimize(
                surprise,
                path[0],
                jac=True,
                method="L-BFGS-B",
                callback=lambda at: path.append(at.copy()),
                options={"maxiter": 100},
            )
    along = np.array(path)[np.resize(spaced(len(path), count)[::-1], count)]
    return np.vstack([along + rng.normal(0, 0.03, along.shape), points])


class Pairing(NamedTuple):
    """Terms of the source that should add up to these of the target."""

    ours: list[Term]
    theirs: list[Term]

    @property
    def label(self) -> str:
        ours, theirs = ([term.name for term in side] for side in self)
        return (
            " + ".join(ours)
            if ours == theirs
            else f"{' + '.join(ours) or 'nothing'} against {' + '.join(theirs) or 'nothing'}"
        )


class Gap(NamedTuple):
    """The source's log density less the target's at each point, and what rounding could explain."""

    values: Array
    tolerance: Array

    @property
    def broken(self) -> np.ndarray:
        return ~(np.abs(self.values) <= self.tolerance)

    @property
    def constant(self) -> float | None:
        """Its value, if that is the same everywhere."""
        best = self.tolerance.argmin()
        rest = Gap(self.values - self.values[best], self.tolerance + self.tolerance[best])
        return None if rest.broken.any() else float(self.values[best])


@dataclass(frozen=True, eq=False)
class Densities:
    """At those of `tried` where the source has a density."""

    following: Following
    tried: Array

    @cached_property
    def _alive(self) -> tuple[Array, Array]:
        points = self.tried[np.isfinite(self.following.source.log_density(self.tried))]
        return points, self.following(points) if len(points) else points

    @property
    def outside(self) -> list[str]:
        """The target's parameters for which the source has values that they cannot take."""
        points, mapped = self._alive
        usual = (
            np.abs(points).max(1, initial=0) < 12
        )  # further out, a value may round onto its bound
        return [
            p.name
            for p in self.following.target.parameters
            if not np.isfinite(mapped[usual, p.columns]).all()
        ]

    @cached_property
    def _followed(self) -> tuple[Array, Array, list[Array], Array]:
        """The points at which the Jacobian is known well, their images, it, and its error."""
        points, mapped = (each[np.isfinite(self._alive[1]).all(1)] for each in self._alive)
        found = [self.following.jacobian(point) for point in points]
        kept = np.flatnonzero([error < 1e-4 for _, error in found])
        return (
            points[kept],
            mapped[kept],
            [found[i][0] for i in kept],
            np.array([found[i][1] for i in kept]),
        )

    @property
    def count(self) -> int:
        return len(self._followed[0])

    @property
    def one_to_one(self) -> bool:
        """A map that folds, as a square does, turns some of the points over."""
        signs = {np.linalg.slogdet(jacobian).sign for jacobian in self._followed[2]}
        return len(signs) == 1 and self.count >= _LEAST_POINTS // 2

    @cached_property
    def pairings(self) -> list[Pairing]:
        """By name; a reparameterised variable by what it moves; a potential by its parents."""
        source, target, links = self.following.source, self.following.target, self.following.links
        terms = [
            (side, term)
            for side, model in enumerate((source, target))
            for term in model.inspect().terms
        ]
        node = {(side, term.name): i for i, (side, term) in enumerate(terms)}
        edges = np.eye(len(terms), dtype=bool)
        for ours, theirs in links:
            ends = [(0, k) for k in ours] + [(1, k) for k in theirs]
            if all(end in node for end in ends):
                edges[node[ends[0]], [node[end] for end in ends]] = True
        alone = edges.sum(0) + edges.sum(1) == 2
        moves = np.any([jacobian != 0 for jacobian in self._followed[2][:4]], axis=0)
        for p in source.parameters:
            for q in target.parameters:
                i, j = node[0, p.name], node[1, q.name]
                edges[i, j] |= alone[i] and alone[j] and moves[q.columns, p.columns].any()
        loose = [i for i, (_, term) in enumerate(terms) if alone[i] and term.kind == "observed"]
        data = [i for i, (_, term) in enumerate(terms) if term.kind == "observed"]
        for i, (side, term) in enumerate(terms):
            if term.kind == "potential":
                namesake, parents = (
                    node.get((1 - side, term.name)),
                    [node[side, k] for k in term.parents],
                )
                if namesake is not None:
                    edges[i, namesake] = True
                elif len(parents) == 1 and (terms[parents[0]][1].improper or len(loose) != 1):
                    edges[i, parents] = True
                else:
                    loose += [i, *(data if not loose and len(data) <= 2 else [])]
        edges[np.ix_(loose, loose)] = True
        count, groups = connected_components(edges, directed=False)
        return [
            Pairing(
                *(
                    [t for (s, t), g in zip(terms, groups, strict=True) if (s, g) == (side, k)]
                    for side in (0, 1)
                )
            )
            for k in range(count)
        ]

    def _entries(self, pairing: Pairing, points: Array, mapped: Array) -> list[Array]:
        sides = zip(
            (self.following.source, self.following.target), pairing, (points, mapped), strict=True
        )
        return [
            model.part([t.name for t in terms]).pointwise(at) if terms else at[:, :0]
            for model, terms, at in sides
        ]

    def _columns(self, pairing: Pairing) -> tuple[list[int], ...]:
        models = self.following.source, self.following.target
        return tuple(
            [
                j
                for p in model.parameters
                if p.name in (t.name for t in terms)
                for j in np.r_[p.columns]
            ]
            for model, terms in zip(models, pairing, strict=True)
        )

    def gap(self, pairing: Pairing) -> Gap:
        """A mass that is known to be off, as an ordered prior's is, has been divided out."""
        points, mapped, jacobians, errors = self._followed
        (ours, theirs), (across, down) = (
            self._entries(pairing, points, mapped),
            self._columns(pairing),
        )
        square = len(across) == len(down) > 0
        volume = np.array(
            [
                np.linalg.slogdet(j[np.ix_(down, across)]).logabsdet if square else 0
                for j in jacobians
            ]
        )
        mass = sum(t.log_mass for t in pairing.ours) - sum(t.log_mass for t in pairing.theirs)
        size = (np.abs(ours) + 1).sum(1) + np.nan_to_num(np.abs(theirs), posinf=0).sum(1)
        return Gap(
            ours.sum(1) - theirs.sum(1) - volume - mass, _RELATIVE * (size + 1) + errors * square
        )

    @cached_property
    def gaps(self) -> list[tuple[Pairing, Gap]]:
        """Those that rounding cannot explain."""
        return [(each, gap) for each in self.pairings if (gap := self.gap(each)).broken.any()]

    @cached_property
    def total(self) -> Gap:
        """Terms that agree are left out, so that their rounding hides nothing."""
        whole = self.gap(
            Pairing(*([t for each in self.pairings for t in each[side]] for side in (0, 1)))
        )
        if not self.gaps or len(self.gaps) == len(self.pairings):
            return whole
        part = Gap(
            *(np.sum(each, axis=0) for each in zip(*(gap for _, gap in self.gaps), strict=True))
        )
        with np.errstate(invalid="ignore"):
            adds_up = ~np.isfinite(whole.values) | (
                np.abs(whole.values - part.values) <= 2 * whole.tolerance
            )
        return part if adds_up.all() else whole

    def place(self, pairing: Pairing, gap: Gap) -> str:
        """Which entries differ, and which parameters move the gap."""
        points, mapped, *_ = self._followed
        source, at = self.following.source, np.where(gap.broken, gap.tolerance, np.inf).argmin()
        ours, theirs = self._entries(pairing, points, mapped)
        words = []
        single = len(pairing.ours) == len(pairing.theirs) == 1
        if (
            single
            and {t.kind for side in pairing for t in side} == {"observed"}
            and ours.shape != theirs.shape
        ):
            return (
                f"it has {ours.shape[1]:,} entries against {theirs.shape[1]:,}: look "
                "for a broadcast or a lost row"
            )
        if len(pairing.ours) == 1 and ours.shape == theirs.shape and ours.shape[1] > 1:
            words += self._differing_entries(pairing, ours, theirs)
        if gap.constant is None and np.isfinite(gap.values[at]):
            moved = np.repeat(points[at : at + 1], len(source.parameters), axis=0)
            for row, parameter in zip(moved, source.parameters, strict=True):
                row[parameter.columns] += 0.2 * np.cos(np.r_[parameter.columns])
            near = Densities(self.following, moved)
            if near.count == len(moved):
                again = near.gap(pairing)
                change = Gap(again.values - gap.values[at], again.tolerance + gap.tolerance[at])
                drivers = [
                    p.name for p, does in zip(source.parameters, change.broken, strict=True) if does
                ]
                words += [f"varying with {listing(drivers)}"] * bool(drivers)
        if not gap.broken.all() and gap.constant is None:
            words.append(
                f"at {gap.broken.sum()} of {self.count} points, such as "
                f"{self._described(points[at], pairing.ours)}"
            )
        return "; ".join(words)

    def _differing_entries(self, pairing: Pairing, ours: Array, theirs: Array) -> list[str]:
        source, name = self.following.source, pairing.ours[0].name
        shapes = {p.name: p.shape for p in source.parameters} | {
            k: v.shape for k, v in source.observed().items()
        }
        across, down = self._columns(pairing)
        if len(across) == len(down) == ours.shape[1]:
            with np.errstate(divide="ignore"):
                theirs = theirs + np.log(np.abs([j[down, across] for j in self._followed[2]]))
        differ = Gap(ours - theirs, 10 * _RELATIVE * (1 + np.abs(ours))).broken.any(0)
        if differ.all() or not differ.any():
            return [f"in all {len(differ):,} entries"] * bool(differ.any())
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
