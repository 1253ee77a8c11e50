"""The back end of a model whose discrete latent variables are summed out."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.random import Generator

from validation.backends.base import Arguments, Backend
from validation.backends.discrete.grid import Grid
from validation.backends.discrete.sampling import sampler_of
from validation.backends.discrete.terms import Chain
from validation.backends.discrete.verification import doubts_of, frameworks_own
from validation.backends.records import Density, Findings, Observation, Parameter, Part, Term
from validation.backends.sampling import Effort, Sampler
from validation.backends.trace import Trace
from validation.core.arrays import Array, Arrays
from validation.core.text import listing


def summed(joint: Backend) -> Backend:
    """A continuous model is left as it is. Raises an UnsummableError if the sum cannot be done."""
    if not any(p.discrete for p in joint.parameters):
        return joint
    grid = Grid(joint)
    # A parameter whose bounds a latent sets has coordinates that mean nothing without it.
    below = {t.name for t in grid.found.terms if t.parents & {*grid.names}}
    moved = grid.acts_on([p.name for p in joint.parameters if p.name in below and not p.discrete])
    return Summed(Grid(joint.latents.untransformed(moved)) if moved else grid)


class Summed(Backend):
    """A density of the continuous parameters alone, of which there may be none.

    `joint` is the model as it was written, with columns for its latents.
    """

    def __init__(self, grid: Grid) -> None:
        self.joint, self.model, self._found = grid.joint, grid.joint.model, grid.found
        self._grid, self._chain = grid, Chain(grid)
        self._tables, self._entries = (
            self._chain.tables,
            {t.name: t.entries for t in self._chain.terms},
        )

    @cached_property
    def parameters(self) -> list[Parameter]:
        found, end = [], 0
        for p in (p for p in self.joint.parameters if not p.discrete):
            found.append(replace(p, columns=slice(end, end := end + len(np.r_[p.columns]))))
        return found

    @cached_property
    def derived(self) -> list[str]:
        return [name for name in self.joint.derived if name not in self.hidden]

    @cached_property
    def hidden(self) -> list[str]:
        """The latents that are summed over, and the quantities that change with them."""
        return [*self._grid.names, *self._grid.acts_on(self.joint.derived)]

    def values(self, names: Sequence[str], points: Array) -> dict[str, Array]:
        return self.joint.values(names, self._grid.points(points)) if names else {}

    def unconstrain(self, values: Arrays) -> Array:
        count = len(next(iter(values.values())))
        held = {k: np.repeat(v, count, axis=0) for k, v in self._start.items()}
        given = {p.name: values[p.name] for p in self.parameters}
        return self.joint.unconstrain(held | given)[:, self._grid.continuous]

    @cached_property
    def _start(self) -> dict[str, Array]:
        names = [*self._grid.names, *self._grid.idle]
        return self.joint.values(names, self.joint.latents.start[None])

    def inspect(self) -> Findings:
        def own(term: Term) -> Term:
            return replace(term, simpler=term.simpler and self._held(term.simpler))

        angles = np.flatnonzero(np.isin(self._grid.continuous, self._found.angles)).tolist()
        return replace(self._found, terms=[*map(own, self._chain.terms)], angles=angles)

    def _held(self, part: Part) -> Part:
        """Terms of the joint model in which no latent has a part."""
        grid, slope = self._grid, part.gradient
        return Part(
            lambda points: part.pointwise(grid.points(points)),
            slope and (lambda points: slope(grid.points(points))[:, grid.continuous]),
        )

    def _plain(self, names: Sequence[str], jacobian: bool = True) -> Part:
        if not (plain := [name for name in names if name not in self._chain.links]):
            return Part(lambda points: points[:, :0], np.zeros_like)
        return self._held(self.joint.part(plain, jacobian=jacobian))

    def _beside(self, plain: Part, logs: Any, weights: Any, jacobian: bool = True) -> Any:
        """The gradient of some plain terms and some summed ones."""
        slope, own = (
            plain.gradient,
            partial(self._tables.gradient, logs, weights, jacobian=jacobian),
        )
        return slope and (lambda points: slope(points) + own(points))

    def part(self, names: Sequence[str], *, jacobian: bool = True) -> Part:
        plain = self._plain(names, jacobian)
        if not (links := [self._chain.links[name] for name in names if name in self._chain.links]):
            return plain
        is_summed = np.repeat(
            [k in self._chain.links for k in names], [self._entries[k] for k in names]
        )

        def logs(values: Array) -> Array:
            return np.vstack([link.logs(values) for link in links])

        def pointwise(points: Array) -> Array:
            entries = np.empty((len(points), len(is_summed)))
            entries[:, is_summed] = self._tables.apply(logs, points, jacobian=jacobian)
            entries[:, ~is_summed] = plain.pointwise(points)
            return entries

        def weights(values: Array) -> Any:
            return sum(link.weights(values) for link in links)

        return Part(pointwise, self._beside(plain, logs, weights, jacobian))

    @cached_property
    def density(self) -> Density:
        plain, whole = self._plain([*self._entries]), self._tables.whole

        def at(points: Array) -> Array:
            with np.errstate(invalid="ignore"):
                rest, own = plain.log_density(points), self._tables.apply(whole.log_sums, points)
                return np.where(np.isneginf(rest), rest, rest + own.sum(axis=1))

        return Density(
            at,
            self._beside(plain, whole.log_sums, whole.probabilities),
            partial(frameworks_own, self._tables, at),
            lambda: self._tables.cost + 200 + 30 * sum(self._entries.values()),
        )

    def own_test(self, points: Array, trace: Trace) -> tuple[str, list[str]]:
        how = f"the sum over {listing(self._grid.names)} was held to the unsummed terms"
        return how * bool(self._grid.names), doubts_of(self._chain, points, trace)

    def left_out(self, name: str) -> Callable[[Array], Array] | None:
        if not self._chain.ties_rows(name):
            return None
        return partial(self._tables.apply, partial(self._chain.left_out, name))

    def completed(self, points: Array) -> Array:
        """The joint model's points, with latents from their posterior. Each seeds its own."""
        distinct, which = np.unique(points, axis=0, return_inverse=True)
        drawn = []
        for block in self._tables.blocks(distinct):
            seeded = (np.random.default_rng(zlib.crc32(point.tobytes())) for point in block)
            uniforms = np.array([rng.random(len(self._grid.sizes)) for rng in seeded]).T
            drawn.append(self._tables.whole.draw(self._tables.values(block), uniforms)[0].T)
        return self._grid.points(points, np.vstack(drawn)[which.ravel()])

    def lifted(self, points: Array, rng: Generator, without: Sequence[str] = ()) -> Array:
        """The joint model's points, with latents drawn given every term but those `without`."""
        tables = self._tables
        counted = ~np.isin(tables.owners, without)[tables.factor_of, None]

        def drawn(values: Array) -> Any:
            uniforms = rng.random((len(self._grid.sizes), values.shape[1]))
            return tables.whole.draw(values * counted, uniforms)[0]

        return self._grid.points(points, tables.apply(drawn, points))

    def recovered(self, points: Array, rng: Generator) -> dict[str, np.ndarray]:
        if not (names := self._grid.names):
            return {}
        values = self.joint.values(names, self.lifted(points, rng))
        return {name: each.astype(np.int32) for name, each in values.items()}

    def draw(self, rng: Generator, point: Array | None) -> dict[str, np.ndarray]:
        if point is not None:
            return {name: each[0] for name, each in self.replicates(point, 1, rng).items()}
        return {k: v for k, v in self.joint.draw(rng, None).items() if k not in self._start}

    def replicates(self, point: Array, count: int, rng: Generator) -> dict[str, np.ndarray]:
        """A latent of one row is drawn anew with it. Any other is a parameter, and is drawn once.

        Either way the data are one of their own replicates, if the model is true.
        """
        values, anew = self._chain.for_new_rows(self._tables.values(point[None]))
        uniforms = rng.random((len(anew), count if anew.any() else 1))
        uniforms[~anew] = uniforms[~anew, :1]
        blocks = (block.T for block in self._tables.blocks(uniforms.T))
        drawn = [self._tables.whole.draw(values.repeat(u.shape[1], axis=1), u)[0] for u in blocks]
        points = self._grid.points(point, np.hstack(drawn).T)
        return self.joint.draws(np.resize(points, (count, self.joint.dimension)), rng)

    def data(self) -> Mapping[str, Observation]:
        return {
            k: replace(v, over_data=partial(self._over, k)) for k, v in self.joint.data().items()
        }

    def _over(self, name: str) -> Part:
        """Given one draw of the latents: if that has mass 1 over the data, so has a mixture."""
        part, d = self.joint.over_data(name), self.dimension
        lift = self.completed if name in self._chain.links else self._grid.points

        def given(function: Any) -> Any:
            return function and (lambda x: function(np.hstack([lift(x[:, :d]), x[:, d:]])))

        return Part(given(part.pointwise), given(part.gradient))

    def sampler(self) -> Sampler:
        return sampler_of(self, self._grid.probes[0])

    def read(self, trace: Any) -> Trace:
        if trace is None and not self.dimension:
            return self.sampler()(Effort(draws=1000, chains=4), 0)
        return self.joint.read(trace)

    def axes(self, name: str, shape: tuple[int, ...]) -> dict[str, list[Any]]:
        return self.joint.axes(name, shape)

    def centre(self, name: str, points: Array) -> Array:
        return self.joint.centre(name, self._grid.points(points))

    def arguments(self, name: str, point: Array) -> Arguments | None:
        found = self.joint.arguments(name, self.completed(point[None])[0])
        return found and replace(found, rebuilt=lambda change: summed(found.rebuilt(change)))

    def predictors(self, name: str) -> Arrays:
        return self.joint.predictors(name)
