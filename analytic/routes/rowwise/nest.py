"""Group effects that nest, integrated out by a randomised quadrature inside a quadrature.

Every column of every nested term is a *stage*: a standard normal effect b for each level, which
adds ``loading * b`` to its rows. Given the coarser stages, the levels of a stage are independent,
so each needs an integral in one dimension. Its nodes are a randomly shifted lattice about Laplace's
approximation. The estimate is then unbiased whatever the level's shape. The levels' errors also
cancel, where those of a fixed rule add up, so that three to five nodes are usually enough.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from analytic.arrays import LOG_2PI, FloatArray, Parameters
from analytic.routes.rowwise.rows import Rows

_NEWTON_STEPS, _RESCALINGS = 10, 4


class Lattice(NamedTuple):
    """Equally spaced t in (0, 1), placed at ``width * logit(t)`` sds from the mode.

    Nodes past `cut` sds count for nothing, which shows how much mass lies there.
    """

    nodes: int
    width: float
    cut: float = np.inf

    @property
    def reach(self) -> float:
        """Where only one shift in 300 puts a node within an sd."""
        return self.width * np.log(300 * self.nodes / self.width)

    def at(self, rng: Generator, *shape: int) -> tuple[FloatArray, FloatArray]:
        """For an array of random shifts, the nodes along a new first axis and their log weights."""
        steps, shifts = np.arange(self.nodes)[:, None, None], rng.uniform(1e-12, 1 - 1e-12, shape)
        low, high = np.log(steps + shifts), np.log(self.nodes - steps - shifts)
        z, log_weights = self.width * (low - high), np.log(self.width * self.nodes) - low - high
        if self.cut < np.inf:
            log_weights[np.abs(z) > self.cut] = -np.inf
        return z, log_weights


FEWEST = Lattice(3, 1.18)


class Stage:
    """Its levels are runs of the rows, and runs of the levels of the stage below."""

    def __init__(self, codes: np.ndarray, below: "Stage | None") -> None:
        self.starts = np.flatnonzero(np.diff(codes, prepend=-1))
        self.codes, self.of_row = codes[self.starts], np.cumsum(np.diff(codes, prepend=-1) != 0) - 1
        self._parents = self.of_row[below.starts] if below else self.of_row
        self._first = np.flatnonzero(np.diff(self._parents, prepend=-1))
        self._is_trivial = len(self._first) == len(self._parents)

    def total(self, below: FloatArray) -> FloatArray:
        """Each level's sum, along the last axis."""
        return below if self._is_trivial else np.add.reduceat(below, self._first, axis=-1)

    def down(self, values: FloatArray) -> FloatArray:
        """Each level's value, for each of those below it."""
        return values if self._is_trivial else values.take(self._parents, axis=-1)

    def added(self, loading: FloatArray, effects: FloatArray) -> FloatArray:
        """What they add to each row. An intercept's `loading` has one column for all the rows."""
        alike = loading.shape[-1] == 1
        values = loading * effects if alike else effects
        if len(self.of_row) > 8 * len(self.codes):
            values = values.repeat(np.diff(self.starts, append=len(self.of_row)), axis=-1)
        elif len(self.of_row) > len(self.codes):
            values = values.take(self.of_row, axis=-1)
        return values if alike else loading * values


Conditionals = list[FloatArray]
"""For each stage, a Gaussian given the coarser ones: its precision, a coefficient for each of
those, and its mean were they zero. The shape is (2 + coarser stages, points, levels)."""


def _centre(conditional: FloatArray, above: Sequence[FloatArray]) -> FloatArray:
    return conditional[-1] - sum(c * b for c, b in zip(conditional[1:-1], above, strict=True))


@dataclass(frozen=True, eq=False)
class Nest:
    """Some whole top-level groups. `stages` run from the finest to the coarsest.

    `pull` and `precision` are those of a `Working` model, from which each mode is first guessed.
    """

    rows: Rows
    stages: Sequence[Stage]
    pull: FloatArray
    precision: FloatArray

    def conditionals(
        self, loadings: Sequence[FloatArray], slope: FloatArray, precision: FloatArray
    ) -> Conditionals:
        """If each row's log density were quadratic in what the effects add, by elimination."""
        if summed := all(loading.shape[-1] == 1 for loading in loadings):
            slope, precision = map(self.stages[0].total, (slope, precision))
        weighted = [*(precision * loading for loading in loadings), slope]
        table = np.empty((len(loadings), len(weighted), *slope.shape))
        for s, t in np.ndindex(table.shape[:2]):
            np.multiply(loadings[s], weighted[t], out=table[s, t])
        found = []
        for s, stage in enumerate(self.stages):
            table = table if summed and not s else stage.total(table)
            first, rest = table[:1], table[1:]
            own = 1 + first[0, :1].clip(0)
            found.append(np.concatenate([own, first[0, 1:] / own]))
            table = rest[:, 1:] - first[0, 1:-1, None] * found[-1][1:]
        return found

    def _modes(self, conditionals: Conditionals) -> list[FloatArray]:
        modes, above = list[FloatArray](), list[FloatArray]()
        for stage, conditional in zip(self.stages[::-1], conditionals[::-1], strict=True):
            modes.insert(0, _centre(conditional, above))
            above = [stage.down(b) for b in (modes[0], *above)] if stage != self.stages[0] else []
        return modes

    def _added(self, loadings: Sequence[FloatArray], effects: Sequence[FloatArray]) -> Any:
        each = zip(self.stages, loadings, effects, strict=True)
        return reduce(add, (stage.added(loading, b) for stage, loading, b in each))

    @np.errstate(all="ignore")
    def laplace(
        self,
        eta: FloatArray,
        loadings: Sequence[FloatArray],
        parameters: Parameters,
        settled: float,
    ) -> Conditionals:
        """By Newton's method, until no effect of a point moves by more than `settled` sds."""
        found = self.conditionals(loadings, self.pull - self.precision * eta, self.precision)
        effects, unsettled = self._modes(found), np.arange(len(eta))
        for _ in range(_NEWTON_STEPS):
            given, added = self.rows.given(parameters), self._added(loadings, effects)
            slope, precision = self.rows.quadratic(eta + added, given)
            local = self.conditionals(loadings, slope + precision * added, precision)
            steps = [goal - b for goal, b in zip(self._modes(local), effects, strict=True)]
            sizes = np.max(
                [(step**2 * c[0]).max(1) for step, c in zip(steps, local, strict=True)], 0
            )
            for whole, part in zip(found, local, strict=True):
                whole[:, unsettled] = part
            if not (left := sizes > settled**2).any():
                break
            parameters = {name: values[left] for name, values in parameters.items()}
            unsettled, eta = unsettled[left], eta[left]
            loadings, effects, steps = (
                [a[left] for a in each] for each in (loadings, effects, steps)
            )
            if (largest := sizes[left].max()) > 1:
                given = self.rows.given(parameters)
                steps = self._searched(eta, loadings, given, effects, steps, largest > 25)
            effects = [b + step for b, step in zip(effects, steps, strict=True)]
        for each in found:  # where the method has left floating point, the prior will do
            lost = ~(np.abs(each) < 1e40).all(0)
            each[0, lost], each[1:, lost] = 1, 0
        return found

    def _searched(
        self,
        eta: FloatArray,
        loadings: Sequence[FloatArray],
        given: Any,
        effects: Sequence[FloatArray],
        steps: Sequence[FloatArray],
        far: bool,
    ) -> list[FloatArray]:
        """Each top-level group's step, shortened until it goes uphill.

        If the mode is `far` it may be lengthened, since Newton's method crawls down an exponential.
        """

        def scaled(lengths: FloatArray) -> list[FloatArray]:
            found: list[FloatArray] = []
            for stage, step in zip(self.stages[::-1], steps[::-1], strict=True):
                found.insert(0, lengths * step)
                lengths = stage.down(lengths) if len(found) < len(steps) else lengths
            return found

        def heights(lengths: FloatArray) -> FloatArray:
            moved = [b + step for b, step in zip(effects, scaled(lengths), strict=True)]
            total = self.rows.kernel(eta + self._added(loadings, moved), given)
            for stage, b in zip(self.stages, moved, strict=True):
                total = stage.total(total) - b**2 / 2
            return total

        lengths = np.ones(steps[-1].shape)
        floor = (before := heights(0 * lengths)) - 1e-6 - 1e-12 * np.abs(before)
        for _ in range(_RESCALINGS):
            if not (worse := (reached := heights(lengths)) < floor).any():
                break
            lengths[worse] /= 4
        for _ in range(_RESCALINGS * far):
            if not (better := (further := heights(3 * lengths)) > reached + 1).any():
                break
            lengths[better], reached[better] = 3 * lengths[better], further[better]
        return scaled(lengths)


@dataclass(frozen=True, eq=False)
class Quadrature:
    """A `Nest` at some points, with a `Lattice` for each stage.

    `eta` is the rest of the predictor, (points, rows). Each stage puts an axis of nodes in front.
    """

    nest: Nest
    eta: FloatArray
    loadings: Sequence[FloatArray]
    given: Any
    conditionals: Conditionals
    nodes: Sequence[tuple[FloatArray, FloatArray]]

    def _terms(
        self, s: int, eta: FloatArray, above: Sequence[FloatArray]
    ) -> tuple[FloatArray, FloatArray]:
        """A stage's nodes, and the log of each one's term in its level's integral."""
        stage, conditional = self.nest.stages[s], self.conditionals[s]
        z, log_weights = (np.expand_dims(a, (*range(1, eta.ndim - 1),)) for a in self.nodes[s])
        b = _centre(conditional, above) + z / np.sqrt(conditional[0])
        inner = self._integral(s - 1, *self._descended(s, eta, above, b))
        return b, stage.total(inner) + (
            log_weights - (np.log(conditional[0]) + LOG_2PI) / 2 - b**2 / 2
        )

    def _descended(
        self, s: int, eta: FloatArray, above: Sequence[FloatArray], b: FloatArray
    ) -> tuple[FloatArray, list[FloatArray]]:
        stage = self.nest.stages[s]
        eta = eta + stage.added(self.loadings[s], b)
        return eta, [stage.down(each) for each in (b, *above)] if s else []

    def _integral(self, s: int, eta: FloatArray, above: Sequence[FloatArray]) -> FloatArray:
        if s < 0:
            return self.nest.rows.kernel(eta, self.given)
        terms = self._terms(s, eta, above)[1]
        top = terms.max(0).clip(-1e300)
        return top + np.log(np.exp(terms - top).sum(0))

    def log_integrals(self) -> FloatArray:
        """For each top-level group, less the likelihood's constant."""
        return self._integral(len(self.nodes) - 1, self.eta, [])

    def draw(self, rng: Generator) -> list[FloatArray]:
        """Each stage's effects: from the coarsest down, a node is picked by its weight."""
        eta, above, drawn = self.eta, list[FloatArray](), list[FloatArray]()
        for s in reversed(range(len(self.nodes))):
            b, terms = self._terms(s, eta, above)
            picked = (terms + rng.gumbel(size=terms.shape)).argmax(0)
            drawn.insert(0, np.take_along_axis(b, picked[None], 0)[0])
            eta, above = self._descended(s, eta, above, drawn[0])
        return drawn
