"""How far two codings of one term may differ by rounding alone."""

from typing import NamedTuple

import numpy as np

from validation.backends.base import Backend
from validation.backends.records import Part
from validation.core.arrays import Array

# Frameworks keep the logarithms of some literals, and some data, in single precision.
RELATIVE = 3e-7
_ABSOLUTE = 1e-14  # the error of a probability that is computed before its logarithm is taken
_NEGLIGIBLE = 1e-4  # the gap that moves no posterior, at the edge of where its draws lie
_EDGE = 25  # past it, a logarithm or a logit stands for a value at the end of double precision


class Gap(NamedTuple):
    """The source's log density less the target's at each point, and what rounding could explain."""

    values: Array
    tolerance: Array

    @property
    def broken(self) -> np.ndarray:
        return ~(np.abs(self.values) <= self.tolerance)

    @property
    def constant(self) -> float | None:
        """Its value, if that is the same everywhere."""
        best = self.tolerance.argmin()
        with np.errstate(invalid="ignore"):
            rest = Gap(self.values - self.values[best], self.tolerance + self.tolerance[best])
        return None if rest.broken.any() else float(self.values[best])


class Side(NamedTuple):
    """Some terms of one model, at some of its points. `part` is None if there are no terms."""

    backend: Backend
    part: Part | None
    points: Array

    def entries(self, rows: np.ndarray | slice = slice(None), step: float = 0.0) -> Array:
        at = self.points[rows] + step * np.cos(np.arange(self.points.shape[1]))
        return self.part.pointwise(at) if self.part else at[:, :0]


@np.errstate(all="ignore")
def gap_between(
    ours: Side, theirs: Side, offset: Array | float, depths: Array, *, quick: bool = False
) -> Gap:
    """`depths` say how far each side's log density lies below that of any of its draws: (2, n).

    Far in a tail one coding may lose every digit: 1 − Φ(9) is zero, though its logarithm is −44.
    Such a loss is excused only as far as it could not matter, for want of mass at that depth.
    If `quick`, cancellation is not looked for, so the tolerance may be too small.
    """
    entries = ours.entries(), theirs.entries()
    values = entries[0].sum(1) - entries[1].sum(1) - offset
    sizes = [np.nan_to_num(np.abs(each), posinf=0).sum(1) for each in entries]
    tolerance = RELATIVE * (sizes[0] + sizes[1] + entries[0].shape[1] + 1)
    # The side that kept its digits says how small the probabilities are.
    lost = _ABSOLUTE * np.fmin(*(np.exp(-each).sum(1) for each in entries))
    lost[~(lost < 0.5) | np.isnan(values)] = np.inf
    depth = depths.min(0)
    explained = np.abs(values) <= tolerance + np.minimum(lost, _harmless(depth))
    suspects = np.flatnonzero(~explained & depths.any(0))
    if len(suspects) and not quick:
        noise = np.array([_jaggedness(side, suspects) for side in (ours, theirs)])
        lost[suspects] += noise.sum(0)
        # Rounding can also lift a density into a mode of its own. The lower side then knows better.
        lifted = (noise.max(0) > np.abs(values[suspects]) / 2) & np.isfinite(values[suspects])
        depth[suspects[lifted]] = depths[:, suspects[lifted]].max(0)
    tolerance += np.minimum(lost, _harmless(depth))
    return Gap(np.where(np.isinf(tolerance), 0, values), tolerance)


def _harmless(depth: Array) -> Array:
    """The widest gap that moves a negligible mass. Deep enough, even an infinite one does."""
    return -np.log1p(-np.minimum(_NEGLIGIBLE * np.exp(depth), 1))


def _jaggedness(side: Side, rows: np.ndarray) -> Array:
    """Cancellation shows in second differences, over steps too short for curvature to."""
    middle, noise = side.entries(rows), np.zeros(len(rows))
    for step in (1e-7, 1e-4):
        bends = side.entries(rows, step) + side.entries(rows, -step) - 2 * middle
        noise += 30 * np.nan_to_num(np.abs(bends), posinf=0).sum(1)
    points = side.points[rows]
    values = side.backend.constrain(points)
    for parameter in side.backend.parameters:
        own = points[:, parameter.columns]
        if not np.array_equal(values[parameter.name].reshape(len(own), -1), own):
            noise[np.abs(own).max(1) > _EDGE] = np.inf
    return noise
