"""The lasso, by penalty or by a bound on the slopes' absolute sum."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize

from analytic.arrays import EPSILON, FloatArray
from analytic.estimators.base import Estimator, PointEstimate
from analytic.estimators.centred import Centred
from analytic.factor import Factor

_EXTRA_PATH_POINTS = 60


@dataclass(frozen=True, eq=False)
class LassoEstimate(PointEstimate):
    """Whichever of `penalty` and `norm` was given, the other is its equivalent.

    Attributes
    ----------
    penalty
        λ: zero when a bound is slack. scikit-learn's `alpha` is λ / 2n.
    norm
        The sum of the slopes' absolute values.
    path_penalties, path
        Falling penalties, from the least that leaves no slope down to zero, and a row of
        coefficients for each. They are the knots at which a slope enters or leaves, between
        which the path is straight; where ties hide a knot, a grid of penalties is added.
    """

    penalty: float
    norm: float
    path_penalties: FloatArray
    path: FloatArray


@dataclass(frozen=True, kw_only=True)
class Lasso(Estimator[LassoEstimate]):
    """Minimise RSS + `penalty` · Σ |slope|, or RSS subject to Σ |slope| ≤ `max_norm`.

    The intercept is free. The path is scikit-learn's least-angle regression, and every solution
    is checked against the conditions for a minimum. With nearly dependent columns the fit can stop
    short of its bound, but never exceeds it.
    """

    _several_responses = False

    penalty: float | None = None
    max_norm: float | None = None

    def __post_init__(self) -> None:
        self._check_penalty_or_bound("max_norm")

    def fit_factor(self, factor: Factor) -> LassoEstimate:
        factor.require_one_response("Lasso")
        if self.penalty == 0:
            factor.require_full_rank("Lasso with no penalty")
        centred = Centred.of(factor)
        problem = _Problem(centred.design, centred.response[:, 0])
        if self.penalty is None:
            penalty, slopes = problem.within(self.max_norm or 0.0)
        else:
            penalty, slopes = self.penalty, problem.solve(self.penalty)
        penalties, path = problem.path()
        return LassoEstimate(
            coefficients=centred.coefficients(slopes[:, None])[:, 0],
            penalty=penalty,
            norm=float(np.abs(slopes).sum()),
            path_penalties=penalties,
            path=centred.coefficients(path.T).T,
        )


@dataclass(frozen=True, eq=False)
class _Problem:
    """Minimise ‖z − Rw‖² + λ‖w‖₁."""

    R: FloatArray
    z: FloatArray

    @cached_property
    def lengths(self) -> FloatArray:
        return np.linalg.norm(self.R, axis=0)

    @cached_property
    def largest_penalty(self) -> float:
        return 2 * float(np.abs(self.z @ self.R).max(initial=0))

    @cached_property
    def knots(self) -> tuple[FloatArray, FloatArray]:
        """Rising penalties, and a column of slopes at each, as least-angle regression has them."""
        if not self.largest_penalty:
            return np.zeros(1), np.zeros((len(self.lengths), 1))
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import lars_path

        # The solver's thresholds are absolute, so it gets a problem whose numbers are large.
        x_unit, y_unit = self.lengths[self.lengths > 0].min(), np.linalg.norm(self.z) * 2.0**-30
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            alphas, _, slopes = lars_path(
                self.R / x_unit, self.z / y_unit, method="lasso", max_iter=20 * len(self.z)
            )
        penalties, first = np.unique(2 * len(self.z) * x_unit * y_unit * alphas, return_index=True)
        slopes = slopes[:, first] * y_unit / x_unit
        # A slope that has just left is zero, not the rounding error of its last step.
        return penalties, slopes * (np.abs(slopes) > 8 * EPSILON * np.abs(slopes).max(1)[:, None])

    def _interpolated(self, penalty: float) -> FloatArray:
        penalties, slopes = self.knots
        above, share = divmod(np.interp(penalty, penalties, np.arange(len(penalties))), 1)
        pair = slopes[:, int(above) : int(above) + 2]
        return (1 - share) * pair[:, 0] + share * pair[:, -1]

    def _is_minimum(self, w: FloatArray, penalty: float) -> bool:
        pull = 2 * (self.z - self.R @ w) @ self.R
        excess = np.where(w == 0, np.abs(pull) - penalty, np.abs(pull - penalty * np.sign(w)))
        magnitude = self.lengths * (np.linalg.norm(self.z) + self.lengths @ np.abs(w))
        return bool((excess <= 1e-12 * penalty + 64 * EPSILON * magnitude).all())

    @cached_property
    def _least_squares(self) -> FloatArray | None:
        """If it is unique. Near collinearity the gradient vanishes long before it is reached."""
        lengths = np.where(self.lengths > 0, self.lengths, 1)
        w, _, rank, _ = np.linalg.lstsq(self.R / lengths, self.z, rcond=1e-13)
        return w / lengths if rank == len(w) else None

    def solve(self, penalty: float) -> FloatArray:
        if penalty >= self.largest_penalty:
            return np.zeros(len(self.lengths))
        if not penalty and self._least_squares is not None:
            return self._least_squares
        w = self._interpolated(penalty)
        return w if self._is_minimum(w, penalty) else self._from_dual(penalty)

    def _from_dual(self, penalty: float) -> FloatArray:
        """For ties and near dependence, on which least-angle regression goes astray.

        The residual is the point nearest z with |Rᵀr| ≤ λ/2. Such a least-distance problem
        reduces to non-negative least squares, and its multipliers are the slopes.
        """
        unit, lengths = np.linalg.norm(self.z), np.where(self.lengths > 0, self.lengths, 1)
        signed, lengths = np.hstack([self.R, -self.R]), np.tile(lengths, 2)
        gaps = (self.z @ signed - penalty / 2) / unit / lengths
        target = np.append(np.zeros(len(self.z)), 1)
        parts, _ = optimize.nnls(
            np.vstack([signed / lengths, gaps]), target, maxiter=100 * len(gaps)
        )
        positive, negative = np.split(unit * parts / lengths / (1 - gaps @ parts), 2)
        return positive - negative

    def within(self, bound: float) -> tuple[float, FloatArray]:
        """The penalty that is equivalent to a bound, and the slopes."""
        nearest: dict[bool, FloatArray] = {}  # the latest slopes on each side of the bound

        def excess(w: FloatArray) -> float:
            return float(np.abs(w).sum() - bound)

        def tried(penalty: float) -> float:
            w = self.solve(penalty)
            nearest[excess(w) > 0] = w
            return excess(w)

        if not bound:
            return self.largest_penalty, np.zeros(len(self.lengths))
        if tried(0) <= 0:
            return 0.0, nearest[False]
        least = EPSILON * np.linalg.norm(self.z) * self.lengths[self.lengths > 0].min()
        penalty = optimize.brentq(tried, 0, self.largest_penalty, xtol=least, maxiter=1000)
        # Near collinearity the norm leaps within a penalty's last digit. The path between is
        # straight.
        inside, step = nearest[False], nearest[True] - nearest[False]
        share = optimize.brentq(
            lambda t: excess(inside + t * step), 0, 1, xtol=1e-300, maxiter=1000
        )
        return float(penalty), inside + share * step

    def path(self) -> tuple[FloatArray, FloatArray]:
        top = self.largest_penalty
        inner = self.knots[0][self.knots[0] < top * (1 - 1e-12)]
        penalties = np.unique([0, *inner[inner > top * EPSILON], top])
        probes = np.append(penalties, (penalties[1:] + penalties[:-1]) / 2)
        if not all(self._is_minimum(self._interpolated(p), p) for p in probes):
            penalties = np.union1d(penalties, np.geomspace(top * 1e-4, top, _EXTRA_PATH_POINTS))
        return penalties[::-1], np.array([self.solve(p) for p in penalties[::-1]])
