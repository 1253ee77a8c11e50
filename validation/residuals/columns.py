"""What residuals are set against: curves in numeric columns, groups, and the order of the rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from validation.core.arrays import Array
from validation.residuals.variable import Column, Sample

MOST_COLUMNS, _WIDEST = 60, 300  # that are tested, and that are taken for the design
_WAVES, _ROWS_A_WAVE = 7, 10
_MOSTLY = 0.7  # of the steps go one way, in a table that is sorted in blocks of four or more


class Curves(NamedTuple):
    """Of about unit length. The `mean` has a line, a bend and waves; the `spread` has no waves."""

    mean: np.ndarray
    spread: np.ndarray


class Against(NamedTuple):
    """A column, as numbers `x`. `groups` sums each level's rows, over the root of their count."""

    column: Column
    x: Array
    curved: bool
    groups: sparse.csr_array | None


def is_numeric(values: np.ndarray) -> bool:
    return values.dtype.kind in "iuf"


def mid_ranks(x: Array) -> Array:
    """Between 0 and 1."""
    _, codes, sizes = np.unique(x, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - sizes / 2)[codes] / len(x)


def _unit(x: Array) -> Array:
    centred = x - x.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=0).clip(1e-300)


def _orthonormal(columns: Array) -> Array:
    """In turn, as by Gram and Schmidt. One that adds nothing to those before becomes zero."""
    basis, factor = np.linalg.qr(columns)
    return basis * np.sign(np.diag(factor)) * (np.abs(np.diag(factor)) > 1e-3)


class Shapes:
    """Makes `Curves` that are orthogonal to the `design`, where the fit has left nothing to find.

    A row counts by its `information` about the linear predictor. `variance` is that of its score,
    which is below 1 where values tie.
    """

    def __init__(self, design: Array, information: Array, variance: Array) -> None:
        self._weights = np.sqrt(information + 1e-6 * (information.mean() or 1))[:, None]
        self._scale = np.sqrt(variance.mean() / variance.clip(0.01))[:, None]
        if design.shape[1] > min(len(design) / 2, _WIDEST):  # little would be left
            design = design[:, :0]
        every = self._weighted(np.column_stack([np.ones(len(design)), _unit(design)]))
        basis, sizes, _ = np.linalg.svd(every, full_matrices=False)
        self._level, self._span = every[:, :1], basis[:, sizes > 1e-6]

    def _weighted(self, columns: Array) -> Array:
        weighted = self._weights * columns
        return weighted / np.linalg.norm(weighted, axis=0).clip(1e-300)

    def __call__(self, x: Array, *, whole_line: bool = False) -> Curves:
        """A line in the design is kept whole, as its slope may be fixed or held by a prior."""
        line, waves = _unit(x), np.arange(1, min(_WAVES, len(x) // _ROWS_A_WAVE) + 1)
        plain = _unit(np.c_[line, line**2, np.cos(np.pi * np.outer(mid_ranks(x), waves))])
        every = self._weighted(plain)
        left = every - self._span @ (self._span.T @ every)
        if whole_line or np.linalg.norm(left[:, 0]) < 0.01:
            left[:, :1] = every[:, :1] - self._level * (self._level.T @ every[:, :1])
        both = _orthonormal(left) * self._scale, _orthonormal(plain[:, :2])
        return Curves(*(each.astype(np.float32) for each in both))


def _as_numbers(values: np.ndarray) -> Array:
    """Labels become codes, and a missing number the median."""
    if not is_numeric(values):
        return np.unique(values.astype(str), return_inverse=True)[1].astype(float)
    known = np.isfinite(values)
    return np.where(known, values, np.median(values[known]) if known.any() else 0).astype(float)


def _tells_the_outcome(x: Array, sample: Sample) -> bool:
    """Whether a column is made from the response, as a flag or a bound can be."""
    y, censored, counts = sample.values, sample.censored != 0, sample.variable.counts
    if counts is not None and sample.weighted and np.array_equal(x, counts[sample.rows]):
        return True
    for side in (sample.censored > 0, sample.censored < 0, censored):
        if side.any() and not side.all():
            inside, outside = x[side], x[~side]
            apart = inside.min() > outside.max() or inside.max() < outside.min()
            if apart or np.array_equal(inside, y[side]):
                return True
    flags_zeros = (y == 0).any() and np.array_equal(x == x[y == 0][0], y == 0)
    return bool(flags_zeros)


def _is_the_response(x: Array, sample: Sample) -> bool:
    """Or whether it settles the response in order, as the numbers of sorted rows do."""
    return any(
        (np.diff(y[np.lexsort([-y, x])]) >= 0).all() for y in (sample.values, -sample.values)
    )


def prepared(sample: Sample) -> tuple[list[Against], Array]:
    """The columns that can be tested, those handed in first; and the design."""
    kept: dict[bytes, tuple[Column, Array]] = {}
    for column in sorted(sample.variable.columns, key=lambda column: column.own)[:_WIDEST]:
        raw = column.values[sample.rows]
        x = _as_numbers(raw)
        if np.ptp(x) and not (_is_the_response(x, sample) or _tells_the_outcome(x, sample)):
            # One that is handed in may be the model's own in other units, and lends it its name.
            key = (_unit(x).round(7) + 0).tobytes()
            first = kept.get(key, (column._replace(values=raw), x))
            kept[key] = first[0]._replace(own=column.own), first[1]
    own = [x for c, x in kept.values() if c.own and is_numeric(c.values)]
    given = sample.variable.design
    design = np.column_stack([0 * sample.values, *own]) if given is None else given[sample.rows]
    found = []
    for column, x in list(kept.values())[:MOST_COLUMNS]:
        _, codes, sizes = np.unique(x, return_inverse=True, return_counts=True)
        numeric, groups = is_numeric(column.values) and len(sizes) > 2, None
        if len(sizes) <= (0.5 if numeric else 0.9) * len(x):
            entries = (sizes[codes] ** -0.5).astype(np.float32)
            groups = sparse.csr_array((entries, (codes, np.arange(len(x)))))
        found.append(Against(column, x, numeric, groups))
    return found, design


def sorted_by_response(sample: Sample, columns: Sequence[Against]) -> bool:
    """Whether the rows were sorted by their values, throughout or in blocks.

    Neighbours are then alike under any model. Values that only follow a sorted column do not count.
    """
    changes = [np.diff(each.x) != 0 for each in columns if each.groups is not None]
    changes.append(np.diff(sample.censored) != 0)
    blocks = [~each for each in (*changes, np.any(changes, axis=0)) if each.mean() <= 0.55]
    for steps in (np.diff(sample.values), -np.diff(sample.values)):
        mostly = (steps > 0).sum() >= _MOSTLY * (steps != 0).sum()
        if mostly or any((steps[b] >= 0).all() and steps[b].any() for b in blocks):
            moves = (np.sign(np.diff(each.x))[steps >= 0] for each in columns if each.curved)
            if not any(abs(each.mean()) >= 0.9 for each in moves):
                return True
    return False
