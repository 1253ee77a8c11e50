"""Ridge regression, by penalty or by a bound on the slopes' squared norm."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from analytic.arrays import EPSILON, FloatArray
from analytic.estimators.base import Estimator, PointEstimate
from analytic.estimators.centred import Centred
from analytic.factor import Factor


@dataclass(frozen=True, eq=False)
class RidgeEstimate(PointEstimate):
    """Whichever of `penalty` and `norm_squared` was given, the other is its equivalent.

    Attributes
    ----------
    penalty
        λ: zero when a bound is slack, infinite when it is zero.
    norm_squared
        The sum of the squared slopes.
    effective_parameters
        The trace of the hat matrix, which counts the intercept.
    """

    penalty: float
    norm_squared: float
    effective_parameters: float


@dataclass(frozen=True, kw_only=True)
class Ridge(Estimator[RidgeEstimate]):
    """Minimise RSS + `penalty` · Σ slope², or RSS subject to Σ slope² ≤ `max_norm_squared`.

    The intercept is free. With several responses, the sums run over all of them. If a bound is
    slack and the columns are dependent, the result is the best fit of least norm. `penalty` is
    scikit-learn's `alpha`.
    """

    penalty: float | None = None
    max_norm_squared: float | None = None

    def __post_init__(self) -> None:
        self._check_penalty_or_bound("max_norm_squared")

    def fit_factor(self, factor: Factor) -> RidgeEstimate:
        if self.penalty == 0:
            factor.require_full_rank("Ridge with no penalty")
        centred = Centred.of(factor)
        axes, singular, response, _ = centred.directions()
        penalty = self.penalty
        if penalty is None:
            penalty = _penalty_for(self.max_norm_squared or 0.0, singular, response)
        gain = singular / (singular**2 + penalty)
        slopes = axes @ (gain[:, None] * response)
        return RidgeEstimate(
            coefficients=centred.coefficients(slopes).reshape(-1, *factor.response_shape),
            penalty=penalty,
            norm_squared=float((slopes**2).sum()),
            effective_parameters=float(gain @ singular + factor.has_intercept),
        )


def _penalty_for(bound: float, singular: FloatArray, response: FloatArray) -> float:
    """Invert η(λ) = Σ (s·c / (s² + λ))², which falls monotonically."""
    pull = singular * np.linalg.norm(response, axis=1)

    def norm(penalty: float) -> float:
        return float(np.linalg.norm(pull / (singular**2 + penalty)))

    radius = np.sqrt(bound)
    if norm(0) <= radius:
        return 0.0
    if not radius:
        return np.inf
    # The norm's reciprocal is nearly linear in λ, and the norm is below ‖pull‖ / λ.
    return optimize.brentq(
        lambda penalty: radius / norm(penalty) - 1,
        0,
        2 * np.linalg.norm(pull) / radius,
        xtol=EPSILON * singular.min() ** 2,
        maxiter=1000,
    )
