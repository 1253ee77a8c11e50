"""A better coordinate than the logarithm, for an sd whose posterior may reach zero."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from analytic.arrays import FloatArray
from analytic.routes.integration.peak import Peak

_AT_MODE, _SLOPE = np.arcsinh(1), 0.5**0.5  # τ and dτ / d log s, at s = mode


@dataclass(frozen=True, eq=False)
class Fold:
    """A change of variable for standard deviations whose posterior reaches zero.

    In log s that posterior has a long left tail, which a proposal misses. Reflected about zero,
    with s = mode · sinh |τ|, it is one smooth bump. The density at s is shared between τ and −τ
    in the proportions Φ(±τ / blur), so the integral is unchanged.

    It acts on the `columns` of a point that hold the logs of such sds.
    """

    columns: list[int]
    log_mode: FloatArray
    blur: FloatArray

    @classmethod
    def about(cls, peak: Peak, columns: list[int]) -> Self:
        sd = _SLOPE * np.linalg.norm(peak.root[columns], axis=1)
        return cls(columns, peak.centre[columns], sd.clip(max=1) / 2)

    def folded(self, peak: Peak) -> Peak:
        """The same peak, with τ in place of log s."""
        centre, root = peak.centre.copy(), peak.root.copy()
        centre[self.columns], root[self.columns] = _AT_MODE, _SLOPE * root[self.columns]
        return Peak(centre, root, peak.height)

    def unfolded(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The points with log s in place of τ, and the log of each one's share and Jacobian."""
        tau, logs = points[:, self.columns], points.copy()
        size = np.abs(tau).clip(1e-100)
        logs[:, self.columns] = self.log_mode + size + np.log(-np.expm1(-2 * size) / 2)
        return logs, (special.log_ndtr(tau / self.blur) - np.log(np.tanh(size))).sum(1)
