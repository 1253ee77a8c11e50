"""A better coordinate than the logarithm, for an sd whose posterior may reach zero."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from analytic.arrays import FloatArray
from analytic.integration.peak import Peak

_AT_MODE, _SLOPE = np.arcsinh(1), 0.5**0.5  # τ, and dτ / d log s


@dataclass(frozen=True, eq=False)
class Fold:
    """s = mode · sinh |τ| in some columns, and Φ(τ / blur) of the density at s goes to τ.

    In log s such a posterior has a long tail, along which the other coordinates stand still, and
    which a proposal misses unseen. In τ it is one smooth bump. The shares at ±τ add up to 1.
    """

    columns: list[int]
    log_mode: FloatArray
    blur: FloatArray

    @classmethod
    def about(cls, peak: Peak, columns: list[int]) -> Self:
        sd = _SLOPE * np.linalg.norm(peak.root[columns], axis=1)
        return cls(columns, peak.centre[columns], sd.clip(max=1) / 2)

    def folded(self, peak: Peak) -> Peak:
        """The peak that this fold is about, in its coordinates."""
        centre, root = peak.centre.copy(), peak.root.copy()
        centre[self.columns], root[self.columns] = _AT_MODE, _SLOPE * root[self.columns]
        return Peak(centre, root, peak.height)

    def unfolded(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """With log s for τ, and what to add to the log density there."""
        tau, logs = points[:, self.columns], points.copy()
        size = np.abs(tau).clip(1e-100)
        logs[:, self.columns] = self.log_mode + size + np.log(-np.expm1(-2 * size) / 2)
        return logs, (special.log_ndtr(tau / self.blur) - np.log(np.tanh(size))).sum(1)
