"""Sums over discrete variables by variable elimination (Koller and Friedman 2009, chapter 9).

The order is planned once. A step is then a matrix product and a log-sum-exp, for a whole batch of
points and for all the variables that can go at the same time, so a chain takes log T steps.

Arrays of log values are (values, points), and always finite: see `bounded`.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from validation.core.arrays import Array

MOST_CELLS = 2**19
_CHEAP = 256  # cells: a step this small is taken at once, even if another is smaller
_IMPOSSIBLE, _UNDEFINED = -1e200, 1e100


class TooManyCellsError(Exception):
    """The variables are too tightly coupled."""


class Factor(NamedTuple):
    """`cells` has an axis for each variable of the sorted `scope`, and says which value applies."""

    scope: tuple[int, ...]
    cells: np.ndarray


def bounded(logs: Array) -> Array:
    """With finite stand-ins, which a matrix may multiply by zero.

    −∞ outweighs NaN, so a NaN spoils a sum only if its combination is otherwise possible.
    """
    return np.fmin(np.maximum(logs, _IMPOSSIBLE), _UNDEFINED)


def unbounded(logs: Array) -> Array:
    return np.where(logs < _IMPOSSIBLE / 1e20, -np.inf, np.where(logs > 1e80, np.nan, logs))


class _Step(NamedTuple):
    """It removes `variables` that have one `size` and share no factor.

    `adds` sums the rows that it `reads` into a line of that size for each row that it `writes`.
    A variable's own line is its `first`, plus `strides` times the variables that are left.
    """

    variables: np.ndarray
    size: int
    reads: np.ndarray
    adds: Any
    writes: slice
    first: np.ndarray
    strides: Any


class Elimination:
    """The sum of a product of `factors`, whose logs are among so many `values`.

    Attributes
    ----------
    components, homes
        For each factor and for each variable, which independent part of the sum it is in.
    cells, products
        The work for each point: exponentials, and additions.
    """

    def __init__(self, sizes: Sequence[int], factors: Sequence[Factor], values: int) -> None:
        self._sizes, self._values, self._rows = list(sizes), values, values
        self._steps: list[_Step] = []
        self.cells = self.products = 0
        labels = _components(len(sizes), factors)
        self.components, self.homes = labels[: len(factors)], labels[len(factors) :]
        self._open: dict[int, dict[int, Factor]] = {v: {} for v in range(len(sizes))}
        self._closed: list[tuple[int, int]] = []
        for component, factor in zip(self.components, factors, strict=True):
            self._file(factor, component)
        while self._open:
            for size, variables in self._next_round().items():
                self._steps.append(self._eliminate(variables, size))
        parts, rows = np.array(self._closed, dtype=int).reshape(-1, 2).T
        shape = labels.max(initial=-1) + 1, self._rows
        self._totals = sparse.csr_array((np.ones(len(rows)), (parts, rows)), shape)

    def _file(self, factor: Factor, component: int) -> None:
        for variable in factor.scope:
            self._open[variable][id(factor)] = factor
        if not factor.scope:
            self._closed.append((component, int(factor.cells)))

    def _neighbours(self, variable: int) -> set[int]:
        return {v for factor in self._open[variable].values() for v in factor.scope} - {variable}

    def _next_round(self) -> dict[int, list[int]]:
        """By size: variables that are cheap to remove, no two of them neighbours."""
        around = {v: self._neighbours(v) for v in self._open}
        work = {v: math.prod(self._sizes[u] for u in (v, *around[v])) for v in around}
        most, chosen, taken = max(min(work.values()), _CHEAP), defaultdict(list), set()
        for variable in sorted(work, key=work.__getitem__):
            if work[variable] <= most and variable not in taken:
                chosen[self._sizes[variable]].append(variable)
                taken |= around[variable]
                self.cells += work[variable]
        if self.cells > MOST_CELLS:
            raise TooManyCellsError
        return chosen

    def _eliminate(self, variables: list[int], size: int) -> _Step:
        start, first = self._rows, []
        places, reads = [np.zeros(0, dtype=int)], [np.zeros(0, dtype=int)]
        strides = sparse.lil_array((len(variables), len(self._sizes)), dtype=int)
        for i, variable in enumerate(variables):
            rest = sorted(self._neighbours(variable))
            shape = [self._sizes[v] for v in rest]
            count, line = math.prod(shape), self._rows - start
            for factor in self._open.pop(variable).values():
                for other in set(factor.scope) - {variable}:
                    del self._open[other][id(factor)]
                spread = [self._sizes[v] if v in factor.scope else 1 for v in rest]
                last = np.moveaxis(factor.cells, factor.scope.index(variable), -1)
                reads.append(np.broadcast_to(last.reshape(*spread, size), (*shape, size)).ravel())
                places.append(line * size + np.arange(count * size))
            for axis, other in enumerate(rest):
                strides[i, other] = math.prod(shape[axis + 1 :])
            message = Factor(tuple(rest), self._rows + np.arange(count).reshape(shape))
            self._file(message, self.homes[variable])
            first.append(line)
            self._rows += count
        used, columns = np.unique(np.concatenate(reads), return_inverse=True)
        entries = np.ones(len(columns)), (np.concatenate(places), columns)
        adds = sparse.csr_array(entries, ((self._rows - start) * size, len(used)))
        # BLAS does about twenty products in the time of one sparse addition.
        self.products += min(adds.nnz, dense := math.prod(adds.shape) // 20)
        adds = adds.toarray() if dense < adds.nnz and dense < 2**21 else adds
        writes = slice(start, self._rows)
        return _Step(
            np.array(variables), size, used, adds, writes, np.array(first), strides.tocsr()
        )

    def _forward(self, values: Array) -> tuple[Array, list[tuple[Array, Array]]]:
        """Every row; and each step's lines, as weights and their sums."""
        rows, weights = np.empty((self._rows, values.shape[1])), []
        rows[: self._values] = values
        for step in self._steps:
            lines = (step.adds @ rows[step.reads]).reshape(-1, step.size, rows.shape[1])
            lines -= (top := lines.max(axis=1, keepdims=True))
            sums = np.exp(lines, out=lines).sum(axis=1, keepdims=True)
            rows[step.writes] = (top + np.log(sums))[:, 0]
            weights.append((lines, sums))
        return rows, weights

    def _backward(self, values: Array) -> Iterator[tuple[_Step, Array]]:
        """From the last step: each variable's probabilities, given those that outlast it."""
        for step, (lines, sums) in [*zip(self._steps, self._forward(values)[1], strict=True)][::-1]:
            yield step, np.divide(lines, sums, out=lines)

    def log_sums(self, values: Array) -> Array:
        """Of each component: (components, points)."""
        return unbounded(self._totals @ self._forward(values)[0])

    def probabilities(self, values: Array) -> Array:
        """That each value applies. This is also the gradient of the log of the whole sum."""
        shares = np.repeat(self._totals.sum(axis=0)[:, None], values.shape[1], axis=1)
        for step, given in self._backward(values):
            given *= shares[step.writes, None]
            shares[step.reads] += step.adds.T @ given.reshape(-1, values.shape[1])
        return shares[: self._values]

    def draw(self, values: Array, uniforms: Array) -> tuple[np.ndarray, Array]:
        """The variables, shaped (variables, points) like the `uniforms`; and their log chance."""
        drawn, points = np.zeros(uniforms.shape, dtype=int), np.arange(values.shape[1])
        log_chance = np.zeros(len(points))
        for step, given in self._backward(values):
            chances = given[step.first[:, None] + step.strides @ drawn, :, points]
            ends = chances.cumsum(axis=2)
            picked = (ends <= uniforms[step.variables, :, None] * ends[..., -1:]).sum(axis=2)
            drawn[step.variables] = picked
            log_chance += np.log(np.take_along_axis(chances, picked[..., None], 2)).sum(axis=(0, 2))
        return drawn, log_chance


def _components(variables: int, factors: Sequence[Factor]) -> np.ndarray:
    """A label for each factor, and then for each variable."""
    pairs = [(i, len(factors) + v) for i, factor in enumerate(factors) for v in factor.scope]
    ends, nodes = np.array(pairs, dtype=int).reshape(-1, 2).T, len(factors) + variables
    graph = sparse.coo_array((np.ones(len(pairs)), tuple(ends)), (nodes, nodes))
    return connected_components(graph, directed=False)[1]
