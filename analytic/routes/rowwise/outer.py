"""The likelihood of the few parameters that are left once group effects are integrated out."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from analytic.arrays import FloatArray, Parameters
from analytic.base import NoReferenceError
from analytic.covariates import Grouping
from analytic.parts.family import RowDensity
from analytic.parts.joint import Joint
from analytic.routes.rowwise.crossed import Crossed
from analytic.routes.rowwise.nest import FEWEST, Lattice, Nest, Quadrature, Stage
from analytic.routes.rowwise.rows import Rows
from analytic.routes.rowwise.working import Normal, Working, spread, working_model

_MOST_STAGES, _MOST_CROSSED = 3, 400
_PIECE = 4096  # rows, whose arrays stay in the cache
_ROUGH, _SMOOTH = 0.6, 0.03  # how near the effects' modes must be, in sds


def _nested_terms(groups: Sequence[Grouping]) -> list[int]:
    """The term of most levels, and a chain of coarser ones, while the quadrature stays small."""
    chain: list[int] = []
    for k in sorted(range(len(groups)), key=lambda k: -len(groups[k].levels)):
        stages = sum(groups[j].width for j in (*chain, k))
        if not chain or (stages <= _MOST_STAGES and groups[chain[-1]].nests_in(groups[k])):
            chain.append(k)
    return chain


class OuterLikelihood:
    """A point is the groups' scales, the family's unknowns, the weights, and the crossed scores.

    The first two parts have `lead` coordinates, and `size` counts all but the scores. If the
    family's unknowns do an intercept's work, the weights begin with that intercept all the same.
    Before it is used it must be `anchored` near the posterior.
    """

    def __init__(self, joint: Joint, family: RowDensity) -> None:
        self.joint, self.family, self.scales = joint, family, joint.effects.scales
        data, groups = joint.data, joint.data.rows.groups
        self._nested = _nested_terms(groups)
        self._others = [k for k in range(len(groups)) if k not in self._nested]
        self.scores = sum(groups[k].size for k in self._others)
        if self.scores > _MOST_CROSSED:
            raise NoReferenceError(
                f"integration takes up to {_MOST_CROSSED} effects that cross the largest group "
                f"term, not {self.scores}"
            )
        X = np.column_stack([np.ones((len(data.y), int(family.has_level))), data.rows.X])
        rows = Rows(family, replace(data.rows, X=X), data.y, data.row_precision, np.ones(len(X)))
        keys = [groups[k].codes for k in (*self._nested[::-1], *self._others)]
        self.rows = rows.pooled([*keys, *(group.Z for group in groups), X, data.rows.shift])
        self._responses = self.rows.pooled([])
        self._stages = [(k, c) for k in self._nested for c in range(groups[k].width)]
        self.lattices = [FEWEST] * len(self._stages)
        self._ends = np.cumsum([self.scales.size, *(each.size for each in family.unknowns)])
        self.lead, self.size = int(self._ends[-1]), int(self._ends[-1]) + X.shape[1]

    @property
    def reach_zero(self) -> list[int]:
        """The coordinates that are logs of numbers whose posterior may pile up against zero."""
        unknowns = zip(self._ends, self.family.unknowns, strict=False)
        own = [int(start + j) for start, each in unknowns for j in each.reach_zero]
        return [*range(len(self.scales.scale)), *own]

    @property
    def noise(self) -> list[int]:
        """The coordinate of the noise's sd, if the family has one."""
        unknowns = zip(self._ends, self.family.unknowns, strict=False)
        return [int(start) for start, each in unknowns if "noise_sd" in each.supports]

    def nanoseconds(self) -> float:
        """Roughly what one point takes."""
        rows, row = len(self.rows), self.family.nanoseconds
        cost = rows * (row + self.size / 10) + 10 * len(self._responses) * bool(
            self.family.supports
        )
        if not self._stages:
            return cost
        nodes = prod(lattice.nodes for lattice in self.lattices)
        levels = len(self.rows.covariates.groups[self._nested[0]].levels)
        newton = rows * (2 * row + 15 * len(self._stages) ** 2) + 150 * levels
        return cost + 5000 + newton + nodes * (rows * (row + 5) + 30 * levels) + self.scores**2

    def unknowns(self, points: FloatArray) -> tuple[dict[str, FloatArray], FloatArray]:
        """The family's, as the rows see them; and the log Jacobian."""
        named, total = dict[str, FloatArray](), np.zeros(len(points))
        for each, (start, stop) in zip(self.family.unknowns, pairwise(self._ends), strict=True):
            values, log_jacobian = each.placed(points[:, start:stop])
            named, total = named | values, total + log_jacobian
        return named, total

    def parameters(self, points: FloatArray) -> tuple[dict[str, FloatArray], FloatArray]:
        """All but the groups' effects, and the log prior of the points, less the weights'."""
        (scales, log_prior), (own, log_jacobian) = (
            self.scales.at(points[:, : self.scales.size]),
            self.unknowns(points),
        )
        w = points[:, self.lead : self.size]
        if self.family.has_level:
            own, w = self.family.lowered(own, w[:, 0]), w[:, 1:]
        named = {"w": w, **scales, **own}
        return named, log_prior + log_jacobian + self.family.log_prior(named)

    def log_rows(self, points: FloatArray, eta: FloatArray) -> FloatArray:
        """The log density of the points' `lead` and of y, if the rows had this η."""
        own = self.unknowns(points)[0]
        fit = self.rows.kernel(eta + np.zeros((len(points), 1)), self.rows.given(own)).sum(1)
        return fit + self._responses.constant(own) + self.parameters(points)[1]

    def _roots(self, named: Parameters) -> list[FloatArray]:
        """Lower triangular, and so smooth in the point."""
        roots = [np.linalg.qr(root.mT, mode="r").mT for root in self.scales.roots(named)]
        return [root * np.sign(np.diagonal(root, axis1=1, axis2=2))[:, None] for root in roots]

    def working(self, point: FloatArray, prior: Normal, eta: FloatArray) -> Working:
        """Its terms are in the order of the model's."""
        order, groups = [*self._nested, *self._others], self.rows.covariates.groups
        roots = self._roots(self.parameters(point[None])[0])
        given = self.rows.given(self.unknowns(point[None])[0])
        each = [groups[k] for k in order], [roots[k][0] for k in order]
        found = working_model(self.rows, given, prior, *each, eta)
        return replace(found, mean_squares=[found.mean_squares[j] for j in np.argsort(order)])

    def anchor(self, point: FloatArray, working: Working) -> None:
        """Take the first guess at the effects from the working model at this point."""
        rows, groups = self.rows, self.rows.covariates.groups
        roots = [root[0] for root in self._roots(self.parameters(point[None])[0])]
        nested = spread(
            [groups[k] for k in self._nested], [roots[k] for k in self._nested], len(rows)
        )
        sds = [np.linalg.norm(roots[k], axis=1) for k in self._others]
        self._crossed = Crossed(rows, [groups[k] for k in self._others], sds, nested, working)
        tops = groups[self._nested[-1]].codes if groups else np.arange(len(rows))
        starts = np.flatnonzero(np.diff(tops, prepend=-1))
        cuts = starts[np.unique(starts // _PIECE, return_index=True)[1]]
        self._nests = []
        for part in map(slice, cuts, [*cuts[1:], len(rows)]):
            stages: list[Stage] = []
            for k, _ in self._stages:
                stages.append(Stage(groups[k].codes[part], stages[-1] if stages else None))
            self._nests.append(
                Nest(rows[part], stages, working.pull[part], working.precision[part])
            )

    def _crossed_effects(
        self, points: FloatArray, roots: Sequence[FloatArray]
    ) -> tuple[list[FloatArray], FloatArray]:
        """And the log prior of their scores, which are 0 if the points stop short of them."""
        scores = np.zeros((len(points), self.scores))
        scores[:, : points.shape[1] - self.size] = points[:, self.size :]
        weights = points[:, self.lead : self.size]
        return self._crossed.effects(scores, weights, [roots[k] for k in self._others])

    def _at(
        self, points: FloatArray, lattices: Sequence[Lattice], rng: Generator | None
    ) -> "_Given":
        """With no `rng`, all points share their shifts, so that the result is smooth."""
        (named, log_prior), own = self.parameters(points), self.unknowns(points)[0]
        roots, shifts = self._roots(named), rng or np.random.default_rng(0)
        crossed, log_scores = self._crossed_effects(points, roots)

        def quadrature(nest: Nest) -> Quadrature:
            rows, groups = nest.rows, nest.rows.covariates.groups
            eta = rows.fixed(points[:, self.lead : self.size])
            for k, effects in zip(self._others, crossed, strict=True):
                for c, z in enumerate(groups[k].loading.T):
                    eta += effects[..., c].take(groups[k].codes, axis=1) * z
            loadings = [roots[k][:, :, c] @ groups[k].loading.T for k, c in self._stages]
            modes = nest.laplace(eta, loadings, own, _ROUGH if rng else _SMOOTH) if loadings else []
            nodes = [
                lattice.at(shifts, len(points) if rng else 1, len(stage.codes))
                for lattice, stage in zip(lattices, nest.stages, strict=True)
            ]
            return Quadrature(nest, eta, loadings, rows.given(own), modes, nodes)

        rest = log_prior + log_scores + self._responses.constant(own)
        return _Given(map(quadrature, self._nests), crossed, roots, rest)

    @np.errstate(over="ignore", divide="ignore")  # far out, a density rounds to zero
    def log_density(self, points: FloatArray, smooth: bool = False) -> FloatArray:
        """Of y and the points, less the weights' prior. Unless `smooth`, its exp is unbiased."""
        given = self._at(points, self.lattices, None if smooth else _seeded_by(points))
        return sum((each.log_integrals().sum(1) for each in given.quadratures), given.log_rest)

    def by_group(self, points: FloatArray, lattices: Sequence[Lattice]) -> FloatArray:
        """The log integral of each top-level group, by these lattices."""
        given = self._at(points, lattices, _seeded_by(points))
        return np.hstack([each.log_integrals() for each in given.quadratures])

    def sharpest(self, points: FloatArray) -> list[float]:
        """For each stage, the most that the data narrow one of its effects."""
        each = self._at(points, self.lattices, None).quadratures
        return np.sqrt(np.max([[c[0].max() for c in one.conditionals] for one in each], 0)).tolist()

    @np.errstate(over="ignore", divide="ignore")
    def effects(self, points: FloatArray, rng: Generator) -> dict[str, FloatArray]:
        """A draw of the groups' effects at each point. A level with no rows has its prior."""
        groups, given = self.rows.covariates.groups, self._at(points, self.lattices, rng)
        normal = {
            k: rng.standard_normal((len(points), len(groups[k].levels), groups[k].width))
            for k in self._nested
        }
        for each in given.quadratures:
            drawn = zip(self._stages, each.nest.stages, each.draw(rng), strict=True)
            for (k, c), stage, b in drawn:
                normal[k][:, stage.codes, c] = b
        found = {k: b @ given.roots[k].mT for k, b in normal.items()}
        found |= dict(zip(self._others, given.crossed, strict=True))
        return self.joint.effects.named([found[k] for k in range(len(groups))])


class _Given(NamedTuple):
    """What follows from some points. `log_rest` is all of their density but the quadratures."""

    quadratures: Iterator[Quadrature]
    crossed: Sequence[FloatArray]
    roots: Sequence[FloatArray]
    log_rest: FloatArray


def _seeded_by(points: FloatArray) -> Generator:
    return np.random.default_rng(zlib.crc32(points.tobytes()))
