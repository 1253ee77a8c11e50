"""An observed variable, and how its replicates are recorded as its own values were."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from validation.core.arrays import Array

MOST_ROWS = 5000  # by when any misfit that is large is also sure
_RUN = 20  # consecutive rows, so that a sample of a long table still shows dependence
_MOST_COPIES = 100  # of one row, since its copies share their replicates
_DIVISORS = 50  # of the smallest gap between values, that are tried as the step of a grid


class Column(NamedTuple):
    """A number or a label for each row. It is the model's `own`, or else the user handed it in."""

    name: str
    values: np.ndarray
    own: bool = True


@dataclass(frozen=True, eq=False)
class Variable:
    """Observed `values`, of any shape. All else that goes by row follows their `ravel`.

    Attributes
    ----------
    censored
        +1 where a value is a lower bound, −1 where it is an upper bound, and otherwise 0.
    counts
        How many rows each stands for.
    design
        The columns whose linear effects are fitted; by default, the model's own numeric ones.
    label
        What the user calls a row.
    likelihood, remedies
        What to call the likelihood, and advice by kind of misfit in place of the general advice.
    times
        Whether to draw survival curves even if no value is censored.
    """

    name: str
    values: np.ndarray
    columns: Sequence[Column] = ()
    censored: Array | None = None
    counts: Array | None = None
    design: Array | None = None
    label: Callable[[int], str] = lambda row: f"row {row + 1}"
    likelihood: str = "the model"
    remedies: Mapping[str, str] = field(default_factory=dict)
    times: bool = False


def some_runs(count: int, rng: Generator) -> np.ndarray:
    """All the rows, or `MOST_ROWS` of them in runs."""
    if count <= MOST_ROWS:
        return np.arange(count)
    starts = np.sort(rng.choice(count // _RUN, MOST_ROWS // _RUN, replace=False))
    return (_RUN * starts[:, None] + np.arange(_RUN)).ravel()


def grid_step(values: Array) -> float:
    """The step that the values were rounded to, or 0. Two values alone are not a grid."""
    if len(distinct := np.unique(values)) < 3:
        return 0.0
    gap, offsets = np.diff(distinct).min(), distinct - distinct[0]
    if offsets[-1] > 1e6 * gap:
        return 0.0
    for divisor in range(1, _DIVISORS + 1):
        step = offsets[-1] / np.round(offsets[-1] * divisor / gap)
        if np.abs(offsets / step - np.round(offsets / step)).max() < 1e-3:
            return float(step)
    return 0.0


class Sample:
    """The `rows` of a variable that are examined, with a row of frequency k taken k times.

    `y` holds their values. A censored one is moved just past its bound, so that it outranks a
    value that was seen there.
    """

    def __init__(self, variable: Variable, rng: Generator) -> None:
        values = np.ravel(variable.values).astype(float)
        counts = np.ones(len(values)) if variable.counts is None else variable.counts
        self.variable, self.total = variable, int(counts.sum())
        self.weighted = bool(counts.max() > 1)
        if self.weighted:
            share = min(1, MOST_ROWS / self.total, _MOST_COPIES / counts.max())
            self.rows = np.repeat(np.arange(len(values)), rng.binomial(counts.astype(int), share))
        else:
            self.rows = np.flatnonzero(counts)[some_runs(self.total, rng)]
        values = values[self.rows]
        sides = 0 * values if variable.censored is None else variable.censored[self.rows]
        self.censored, self.values = sides, values
        self.low, self.high = -_limits(-values, sides < 0), _limits(values, sides > 0)
        seen = values[sides == 0]
        self.step, self._origin = grid_step(seen), seen.min() if len(seen) else 0.0
        # Off a grid, a zero stands for all that is nearer to it than to any other value.
        others = np.abs(seen[seen != 0])
        self._nought = others.min() / 2 if 0 < len(others) < len(seen) else 0.0
        self.y = self.recorded(values[None])[0]

    def replicated(self, replicates: np.ndarray, rng: Generator) -> Array:
        """Replicates of the whole variable, at these rows."""
        taken = replicates.reshape(len(replicates), -1)[:, self.rows].astype(float)
        return rng.permuted(taken, axis=0) if self.weighted else taken

    def recorded(self, drawn: Array) -> Array:
        """Replicates, (count, rows), rounded and censored as the data were."""
        counted = is_whole(drawn[:8]) and is_whole(self.values[self.censored == 0])
        kept = drawn if counted else self._rounded(drawn)
        if not self.censored.any():
            return kept
        past = np.nextafter(self.low, -np.inf), np.nextafter(self.high, np.inf)
        beyond = [drawn <= self.low, drawn >= self.high]
        return np.select(beyond, past, kept.clip(self.low, self.high))

    def _rounded(self, drawn: Array) -> Array:
        if not self.step:
            return np.where(np.abs(drawn) < self._nought, 0.0, drawn)
        kept = self._origin + self.step * np.round((drawn - self._origin) / self.step)
        zero = np.abs(kept) < 1e-3 * self.step
        # What must be positive, as a time must, is rounded up from zero.
        return np.where(zero, self.step if min(self._origin, drawn.min()) > 0 else 0.0, kept)


def is_whole(values: Array) -> bool:
    return bool((values == np.round(values)).all())


def _limits(values: Array, censored: np.ndarray) -> Array:
    """Each row's upper limit. That of a row that was seen is known only if all share one."""
    if censored.any() and values[censored].min() == values.max():
        return np.full(len(values), values.max())
    return np.where(censored, values, np.inf)
