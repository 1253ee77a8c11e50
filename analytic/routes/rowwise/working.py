"""The joint mode of the weights and the groups' effects, given all else, by Newton's method.

About it each row acts as a Gaussian observation of its η, as in reweighted least squares. Nothing
here need be exact: it only shows the integration where to look.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from analytic.arrays import FloatArray
from analytic.covariates import Grouping
from analytic.factor import upper_root
from analytic.parts.family import Pair
from analytic.routes.rowwise.rows import Rows

_STEPS = 60
_LENGTHS = np.r_[1, 4, 4.0 ** -np.arange(1, 12)]


class Normal(NamedTuple):
    """``root @ (x - mean)`` is standard normal."""

    mean: FloatArray
    root: FloatArray


@dataclass(frozen=True, eq=False)
class Working:
    """`weights` is their distribution with the effects integrated out.

    Near `eta`, a row's log density is ``pull * η - precision * η² / 2``. For each term,
    `mean_squares` has roughly the posterior mean square of each column's effects.
    """

    weights: Normal
    mean_squares: list[FloatArray]
    eta: FloatArray
    pull: FloatArray
    precision: FloatArray


def spread(groups: Sequence[Grouping], roots: Sequence[FloatArray], rows: int) -> sparse.csc_array:
    """The columns of effects that are standard normal, and that `roots` turn into the groups'."""
    blocks = [sparse.csc_array((rows, 0))]
    for group, root in zip(groups, roots, strict=True):
        at = np.repeat(np.arange(rows), group.width), group.places.ravel()
        blocks.append(sparse.csc_array(((group.Z @ root).ravel(), at), shape=(rows, group.size)))
    return sparse.hstack(blocks, format="csc")


def eliminated(Z: sparse.csc_array, precision: FloatArray, sums: FloatArray) -> FloatArray:
    """(ZᵀPZ + I)⁻¹ times `sums`. Columns that nest should come first, for they add no fill."""
    if not Z.shape[1]:
        return sums
    gram = sparse.csc_array((Z.T * precision) @ Z + sparse.eye_array(Z.shape[1]))
    return splu(gram, permc_spec="NATURAL", diag_pivot_thresh=0).solve(sums)


def working_model(
    rows: Rows,
    given: Any,
    prior: Normal,
    groups: Sequence[Grouping],
    roots: Sequence[FloatArray],
    eta: FloatArray,
) -> Working:
    """The first step is taken from `eta`, which need not be one that the model can reach."""
    X, Z = rows.covariates.X, spread(groups, roots, len(rows))
    w, b = prior.mean, np.zeros(Z.shape[1])

    def height(w: FloatArray, b: FloatArray) -> float:
        fit = rows.kernel((rows.fixed(w) + Z @ b)[None], given).sum()
        return float(fit - (b @ b + np.sum((prior.root @ (w - prior.mean)) ** 2)) / 2)

    reached = height(w, b)
    for count in range(_STEPS):
        slope, precision = (each[0] for each in rows.quadratic(eta[None], given))
        pull = slope + precision * eta
        slope = slope + precision * (eta - rows.fixed(w) - Z @ b)
        # With the effects following the weights, this is least squares on what is left of X.
        sums = np.column_stack([Z.T @ (precision[:, None] * X), Z.T @ slope - b])
        follow, alone = np.hsplit(eliminated(Z, precision, sums), [-1])
        upper = upper_root(prior.root, follow, (X - Z @ follow) * np.sqrt(precision)[:, None])
        gradient = slope @ X - prior.root.T @ (prior.root @ (w - prior.mean)) - sums[:, -1] @ follow
        step = linalg.cho_solve((upper, False), gradient, check_finite=False)
        before = reached
        reached, w, b = _uphill(height, before, (w, b), (step, alone[:, 0] - follow @ step))
        if count and not reached > before + 1e-6:
            break
        eta = rows.fixed(w) + Z @ b
    variances, ends = 1 / (1 + (Z**2).T @ precision), np.cumsum([group.size for group in groups])
    mean_squares = []
    for group, root, end in zip(groups, roots, ends, strict=True):
        mode, variance = (
            a[end - group.size : end].reshape(-1, group.width) for a in (b, variances)
        )
        mean_squares.append(((mode @ root.T) ** 2 + variance @ root.T**2).mean(0))
    return Working(Normal(w, upper), mean_squares, eta, pull, precision)


def _uphill(
    height: Callable[[FloatArray, FloatArray], float], before: float, start: Pair, step: Pair
) -> tuple[float, FloatArray, FloatArray]:
    """The better of the step and a longer one; failing those, the first shorter one that rises."""
    best = before, *start
    for length in _LENGTHS:
        w, b = start[0] + length * step[0], start[1] + length * step[1]
        if (found := height(w, b)) > best[0]:
            best = found, w, b
        if best[0] > before and length != 1:
            break
    return best
