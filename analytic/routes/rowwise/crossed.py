"""Group effects that do not nest in the others, as a function of nearly standard normal scores.

Under the `Working` model they are Gaussian given the weights and their own scales. The scores are
then further dimensions of the integral, in which it is close to a constant.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from analytic.arrays import LOG_2PI, FloatArray
from analytic.covariates import Grouping
from analytic.routes.rowwise.rows import Rows
from analytic.routes.rowwise.working import Working, eliminated, spread


class _Column(NamedTuple):
    """What the rows say of one column's effects u, with the later columns integrated out.

    The log density is ``u @ (pull - earlier @ across) - u @ A @ u / 2``, where A has these `axes`
    and `precisions`, and `earlier` holds the weights and the columns before this one.
    """

    pull: FloatArray
    across: FloatArray
    axes: FloatArray
    precisions: FloatArray


class Crossed:
    """`nested`, the `spread` of the other effects, and `sds` are the working model's."""

    def __init__(
        self,
        rows: Rows,
        groups: Sequence[Grouping],
        sds: Sequence[FloatArray],
        nested: sparse.csc_array,
        working: Working,
    ) -> None:
        self._groups, self._columns = groups, list[_Column]()
        if not groups:
            return
        own = spread(groups, [np.eye(group.width) for group in groups], len(rows))
        starts = np.cumsum([0, *(group.size for group in groups)])
        each = [(k, c) for k, group in enumerate(groups) for c in range(group.width)]
        by_column = [own[:, starts[k] + c : starts[k + 1] : groups[k].width] for k, c in each]
        # In departures from the working weights, so that nothing large cancels.
        self._origin, precision = working.weights.mean, working.precision
        pull = working.pull - precision * rows.fixed(self._origin)
        design = sparse.hstack([sparse.csc_array(rows.covariates.X), *by_column], format="csc")
        weighted = sparse.hstack([design * precision[:, None], pull[:, None]], format="csc")
        sums = (nested.T @ weighted).toarray()
        table = (design.T @ weighted).toarray() - sums[:, :-1].T @ eliminated(
            nested, precision, sums
        )
        for k, c in reversed(each):
            kept = len(table) - len(groups[k].levels)
            (rest, _), (last, block) = (
                np.hsplit(t[:, :-1], [kept]) for t in np.split(table, [kept])
            )
            values, axes = np.linalg.eigh(block)
            self._columns.insert(0, _Column(table[kept:, -1], last.T, axes, values.clip(0)))
            inverse = axes / (values.clip(0) + sds[k][c] ** -2) @ axes.T
            table = np.c_[rest, table[:kept, -1]] - last.T @ inverse @ np.c_[last, table[kept:, -1]]

    def effects(
        self, scores: FloatArray, weights: FloatArray, roots: Sequence[FloatArray]
    ) -> tuple[list[FloatArray], FloatArray]:
        """Each term's effects, and their log prior density in the scores. `roots` are lower."""
        effects, total = list[FloatArray](), np.zeros(len(scores))
        if not self._groups:
            return effects, total
        earlier, columns = weights - self._origin, iter(self._columns)
        for group, root in zip(self._groups, roots, strict=True):
            normal = np.zeros((len(scores), len(group.levels), group.width))
            for c in range(group.width):
                (pull, across, axes, precisions), sd = next(columns), root[:, c, c, None]
                z, scores = np.hsplit(scores, [len(group.levels)])
                expected = (normal @ root[:, c, :, None])[..., 0]
                left = (pull - earlier @ across) @ axes - (expected @ axes) * precisions
                shrinking = 1 / (1 + sd**2 * precisions)
                normal[..., c] = (sd * left * shrinking + z @ axes * np.sqrt(shrinking)) @ axes.T
                earlier = np.hstack([earlier, expected + sd * normal[..., c]])
                total += np.log(shrinking).sum(1) / 2
            total -= ((normal**2).sum((1, 2)) + group.size * LOG_2PI) / 2
            effects.append(normal @ root.mT)
        return effects, total
