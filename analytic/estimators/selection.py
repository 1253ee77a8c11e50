"""Greedy subset selection: training error orders the columns, validation error says how many."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from analytic.arrays import FloatArray
from analytic.estimators.centred import Centred
from analytic.estimators.validated import ValidatedEstimate, ValidatedEstimator, judged
from analytic.factor import Factor, upper_root


@dataclass(frozen=True, eq=False)
class SelectionEstimate(ValidatedEstimate):
    """Columns that were left out have a coefficient of zero.

    Attributes
    ----------
    selected
        The design's columns that are kept, by position. The intercept always is.
    order
        The column that each step added or deleted.
    """

    selected: tuple[int, ...]
    order: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class ForwardSelection(ValidatedEstimator[SelectionEstimate]):
    """From the intercept alone, add the column that most lowers the training RSS, and repeat.

    The step of least validation error is kept. Columns may outnumber rows.
    """

    def _follow(self, training: Centred, validation: Factor) -> SelectionEstimate:
        columns, residual = training.design.copy(), training.response[:, 0].copy()
        order: list[int] = []
        for _ in range(min(columns.shape)):
            lengths = np.linalg.norm(columns, axis=0)
            free = np.setdiff1d(np.flatnonzero(lengths > training.rounding), order)
            if not len(free):
                break
            best = int(free[np.argmax(np.abs(residual @ columns)[free] / lengths[free])])
            direction = columns[:, best] / lengths[best]
            residual -= direction * (direction @ residual)
            columns -= np.outer(direction, direction @ columns)
            order.append(best)
        return _estimate(training, validation, order, backward=False)


@dataclass(frozen=True, kw_only=True)
class BackwardDeletion(ValidatedEstimator[SelectionEstimate]):
    """From every column, delete the one that least raises the training RSS, and repeat.

    The step of least validation error is kept. The training columns must be independent.
    """

    def _follow(self, training: Centred, validation: Factor) -> SelectionEstimate:
        training.factor.require_full_rank("BackwardDeletion, on its training rows,")
        triangle = np.hstack([training.design, training.response])
        kept, deleted = list(range(training.slopes)), []
        while size := len(kept):
            inverse = linalg.solve_triangular(triangle[:size, :size], np.eye(size))
            worst = np.argmin(np.abs(inverse @ triangle[:size, -1]) / linalg.norm(inverse, axis=1))
            deleted.append(kept.pop(worst))
            triangle = upper_root(np.delete(triangle, worst, axis=1))
        return _estimate(training, validation, deleted[::-1], backward=True)


def _nested_fits(training: Centred, order: list[int]) -> FloatArray:
    """Column j holds the least-squares slopes on the first j columns of `order`."""
    size, slopes = len(order), np.zeros((training.slopes, len(order) + 1))
    if size:
        triangle = upper_root(np.hstack([training.design[:, order], training.response]))
        prefixes = np.triu(np.tile(triangle[:size, -1:], size))
        slopes[order, 1:] = linalg.solve_triangular(triangle[:size, :size], prefixes)
    return slopes


def _estimate(
    training: Centred, validation: Factor, order: list[int], *, backward: bool
) -> SelectionEstimate:
    direction, first = -1 if backward else 1, int(training.factor.has_intercept)
    slopes = _nested_fits(training, order)[:, ::direction]
    fields = judged(training, validation, slopes, prefer_last=backward)
    steps = tuple(first + j for j in order[::direction])
    kept = steps[fields["step"] :] if backward else steps[: fields["step"]]
    return SelectionEstimate(**fields, selected=(*range(first), *sorted(kept)), order=steps)
