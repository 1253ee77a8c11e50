"""Ordinary least squares, and the same line from the moments of a joint Gaussian."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from analytic.arrays import EPSILON, FloatArray
from analytic.estimators.base import Estimator, PointEstimate
from analytic.estimators.compensated import normal_residual
from analytic.factor import Factor

_MAX_REFINEMENTS = 5
_MAX_MOMENT_CONDITION = 1e12


@dataclass(frozen=True, eq=False)
class LeastSquaresEstimate(PointEstimate):
    """The variances are numbers, or have one entry per response.

    Attributes
    ----------
    standard_errors
        Shaped as the coefficients, from the unbiased variance; None when n = D.
    noise_variance
        By maximum likelihood: RSS / n.
    unbiased_noise_variance
        RSS / (n − D); None when n = D.
    exact_fit
        Whether every residual is within the rounding of the data. The variances are then zero.
    """

    standard_errors: FloatArray | None
    noise_variance: Any
    unbiased_noise_variance: Any
    exact_fit: bool


@dataclass(frozen=True, kw_only=True)
class LeastSquares(Estimator[LeastSquaresEstimate]):
    """The weights of least RSS, for one response or many. Dependent columns are refused.

    A QR solution is refined with residuals in twice the working precision, so the result is
    that of exact arithmetic on the numbers given, whatever the order of the rows.
    """

    needs_rows = True

    def _fit(
        self, factor: Factor, X: FloatArray, y: FloatArray, precision: FloatArray | None
    ) -> LeastSquaresEstimate:
        factor.require_full_rank("LeastSquares")
        inverse = linalg.solve_triangular(factor.design, np.eye(factor.columns))
        spread = np.linalg.norm(inverse, axis=1)
        fits = [
            _refined(factor, spread, X, column, precision, j)
            for j, column in enumerate(y.reshape(len(y), -1).T)
        ]
        w = np.column_stack([w for w, _ in fits]).reshape(-1, *factor.response_shape)
        rss = np.reshape([rss for _, rss in fits], factor.response_shape)
        spare = factor.rows - factor.columns
        return LeastSquaresEstimate(
            coefficients=w,
            standard_errors=np.multiply.outer(spread, np.sqrt(rss / spare)) if spare else None,
            noise_variance=rss / factor.rows,
            unbiased_noise_variance=rss / spare if spare else None,
            exact_fit=not rss.any(),
        )


def _refined(
    factor: Factor,
    spread: FloatArray,
    X: FloatArray,
    y: FloatArray,
    precision: FloatArray | None,
    response: int,
) -> tuple[FloatArray, float]:
    """The weights and the RSS of one response."""
    R, lengths = factor.design, np.linalg.norm(factor.triangle, axis=0)
    w = linalg.solve_triangular(R, factor.response[:, response])
    contraction = factor.resolution * (lengths[: len(w)] @ spread)  # of the error, per step
    for _ in range(_MAX_REFINEMENTS):
        gradient, rss = normal_residual(X, y, precision, w)
        step = linalg.solve_triangular(R, gradient, trans="T")
        w = w + linalg.solve_triangular(R, step)
        if (contraction * np.linalg.norm(step) * spread <= EPSILON * np.abs(w)).all():
            break
    rss -= step @ step
    rounding = EPSILON * (lengths[len(w) + response] + lengths[: len(w)] @ np.abs(w))
    return w, rss if rss > rounding**2 and factor.rows > len(w) else 0.0


@dataclass(frozen=True, eq=False)
class JointGaussianEstimate(PointEstimate):
    """The joint moments list the responses first, then the inputs.

    `noise_variance` is that of each response given the inputs: Σyy − Σyx Σxx⁻¹ Σxy.
    """

    joint_mean: FloatArray
    joint_covariance: FloatArray
    noise_variance: Any


@dataclass(frozen=True, kw_only=True)
class JointGaussianMLE(Estimator[JointGaussianEstimate]):
    """Fit a Gaussian to (y, x) by maximum likelihood, then condition on x: slopes Σxx⁻¹ Σxy.

    This is the line of `LeastSquares` by another route. A covariance squares the design's
    condition number, so nearly dependent columns are refused.
    """

    needs_rows = True

    def _fit(
        self, factor: Factor, X: FloatArray, y: FloatArray, precision: FloatArray | None
    ) -> JointGaussianEstimate:
        if not factor.has_intercept:
            raise ValueError("JointGaussianMLE needs an intercept: a first column of ones")
        if factor.weighted:
            raise ValueError("JointGaussianMLE models the rows of X too: it takes no row_precision")
        factor.require_full_rank("JointGaussianMLE")
        joint, k = np.column_stack([y, X[:, 1:]]), factor.responses
        mean = joint.mean(0)
        joint -= mean
        covariance = joint.T @ joint / len(joint)
        sd = np.sqrt(np.diag(covariance))[k:, None]
        correlation = covariance[k:, k:] / sd / sd.T
        if len(sd) and np.linalg.cond(correlation) > _MAX_MOMENT_CONDITION:
            raise ValueError("the inputs' covariance is too nearly singular; use LeastSquares")
        slopes = np.linalg.solve(correlation, covariance[k:, :k] / sd) / sd
        w = np.vstack([mean[:k] - mean[k:] @ slopes, slopes])
        noise = np.maximum(np.diag(covariance[:k, :k] - covariance[:k, k:] @ slopes), 0)
        shape = factor.response_shape
        return JointGaussianEstimate(
            w.reshape(-1, *shape), mean, covariance, noise.reshape(shape)[()]
        )
