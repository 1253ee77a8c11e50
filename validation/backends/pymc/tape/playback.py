"""Play recorded steps over many points, in batches that stay in the processor's cache."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from validation.backends.pymc.tape.recording import InPython, InRuns, Value, as_bits
from validation.core.arrays import Array

_NUMBERS = 2**16  # in a batch's largest array
_FEWEST_POINTS = 16  # NumPy's inner loop runs over the points, unless there is only one
_SHORTEST_RUN, _WORTH_SPLITTING = 4, 10_000  # points; nanoseconds
_CALL = 1500  # nanoseconds that a step costs in Python


class _Step(NamedTuple):
    """A `Value` without its example, which for a long table is large."""

    function: Callable[..., np.ndarray]
    operands: list[int]
    result: int
    columns: int
    cost: float


class _Stage:
    """Some of the steps. It drops each array after its last use, unless that is to be ``kept``."""

    def __init__(self, steps: list[_Step], kept: set[int]) -> None:
        self._steps, needed = [], set(kept)
        for function, operands, result, *_ in reversed(steps):
            self._steps.append((function, operands, result, [*{*operands} - needed]))
            needed.update(operands)
        self._steps.reverse()
        self.given = needed.difference(step.result for step in steps)

    def __call__(self, arrays: dict[int, Any]) -> dict[int, Any]:
        for function, operands, result, spent in self._steps:
            arrays[result] = function(*[arrays[number] for number in operands])
            for number in spent:
                del arrays[number]
        return arrays


class _Split(NamedTuple):
    """The steps that a run of points shares, and the rest with their ``batch`` and ``cost``.

    The rest get the shared results repeated for each point, or under ~number as they are.
    """

    shared: _Stage
    rest: _Stage
    batch: int
    cost: float


class Playback:
    """The ``output`` as a function of stacks of the ``inputs``, a point to each row.

    ``cost`` is in rough nanoseconds for each point, counted and not timed so that results repeat.
    ``looping`` is the part that is spent in Python's own loops.
    """

    def __init__(self, inputs: Sequence[Value], output: Value) -> None:
        found, waiting = {}, [output]
        while waiting:
            if (value := waiting.pop()).number not in found:
                found[value.number] = value
                waiting += value.operands
        values = [found[number] for number in sorted(found)]
        self._constants = {v.number: v.example for v in values if not v.columns}
        self._sizes = {v.number: v.example.size for v in values if v.columns}
        self._steps = [
            _Step(v.function, [each.number for each in v.operands], v.number, v.columns, v.cost)
            for v in values
            if v.function
        ]
        self._inputs, self._output = [v.number for v in inputs], output.number
        self._shape, self._all = output.shape, _Stage(self._steps, {output.number})
        self._splits: dict[bytes, _Split | None] = {}
        self._batch, self.cost = self._batch_and_cost(self._steps)
        self.looping = sum(s.cost for s in self._steps if isinstance(s.function, InPython))

    def __call__(self, stacks: Sequence[np.ndarray]) -> Array:
        total = len(stacks[0])
        result = np.empty((total, *self._shape))
        length, split = self._runs(stacks[0])
        batch = max(split.batch // length, 1) * length if split else self._batch
        for start in range(0, total, batch):
            given = [_points_last(stack[start : start + batch]) for stack in stacks]
            arrays = self._constants | dict(zip(self._inputs, given, strict=True))
            if split:
                once = split.shared(arrays | {self._inputs[0]: given[0][..., ::length]})
                for n in split.rest.given - arrays.keys():
                    arrays[n] = once[~n] if n < 0 else once[n].repeat(length, axis=-1)
            found = (split.rest if split else self._all)(arrays)[self._output]
            result[start : start + batch] = found.transpose(-1, *range(found.ndim - 1))
        return result

    def cost_in_runs(self, shared: np.ndarray) -> float:
        """Of each further point that has these columns of the first input in common."""
        return split.cost if (split := self._split(shared)) else self.cost

    def _runs(self, points: np.ndarray) -> tuple[int, _Split | None]:
        """The length of runs of points that share some entries, and how to profit by that.

        Effects are integrated out at fixed scales, where one Cholesky factor serves them all.
        """
        if len(points) < _SHORTEST_RUN or self.cost < _WORTH_SPLITTING:
            return 1, None
        flat = points.reshape(len(points), -1)
        moves = flat[1:] != flat[:-1]
        same = (counts := moves.sum(axis=0)) == counts.min(initial=len(flat))
        length = int(np.gcd.reduce([len(flat), *np.flatnonzero(moves[:, same].any(axis=1)) + 1]))
        return length, self._split(same) if length >= _SHORTEST_RUN else None

    def _split(self, same: np.ndarray) -> _Split | None:
        if (key := same.tobytes()) not in self._splits:
            others = ~as_bits(same)
            shared = {s.result: s for s in self._steps if not s.columns & others}
            rest = [
                s._replace(operands=[~n if n in shared else n for n in s.operands], cost=s.cost / 8)
                if isinstance(s.function, InRuns) and s.operands[0] in shared
                else s
                for s in self._steps
                if s.columns & others
            ]
            last, (batch, cost) = _Stage(rest, {self._output}), self._batch_and_cost(rest)
            first = _Stage([*shared.values()], {max(n, ~n) for n in last.given})
            batch = min(batch, 16 * self._batch)
            self._splits[key] = _Split(first, last, batch, cost) if cost < 0.7 * self.cost else None
        return self._splits[key]

    def _batch_and_cost(self, steps: list[_Step]) -> tuple[int, float]:
        size = max([1, *(self._sizes.get(n, 1) for s in steps for n in (s.result, *s.operands))])
        batch = 1 if size > _NUMBERS else int(np.clip(_NUMBERS // size, _FEWEST_POINTS, 4096))
        return batch, 1 + sum(step.cost + _CALL / batch for step in steps)


def _points_last(stack: np.ndarray) -> np.ndarray:
    return stack.transpose(*range(1, stack.ndim), 0).copy()
