"""The prior precision and the noise precision that maximise the evidence."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from analytic.arrays import LOG_2PI, FloatArray, positive, read_only
from analytic.estimators.base import Estimator, PointEstimate
from analytic.estimators.centred import Centred
from analytic.factor import Factor
from analytic.models.known_noise import KnownNoise

_SCAN_STEP = 0.1  # in log(α / β); the evidence's own features are about 1 wide
_CURVE_POINTS = 121


class EvidenceCurve(NamedTuple):
    """Rising values of α, with β, the log evidence and γ at each.

    Where β is free it is the best for the ratio α / β, so the curve passes through every maximum.
    """

    weight_precision: FloatArray
    noise_precision: FloatArray
    log_evidence: FloatArray
    effective_parameters: FloatArray


@dataclass(frozen=True, eq=False)
class EmpiricalBayesEstimate(PointEstimate):
    """`coefficients` is the posterior mean at the best precisions.

    Attributes
    ----------
    weight_precision, noise_precision
        α and β. Either can be infinite, and `notes` then says what that means.
    log_evidence
        At those precisions. They were chosen on the same data, so it flatters the model and
        gives no Bayes factor.
    effective_parameters
        γ = Σ βs² / (α + βs²), over the design's singular values s.
    curve
        The evidence against α.
    notes
        A best value at infinity, and any other local maxima.
    """

    weight_precision: float
    noise_precision: float
    log_evidence: float
    effective_parameters: float
    curve: EvidenceCurve
    notes: tuple[str, ...]

    def as_model(self) -> KnownNoise:
        """The Bayesian model with these precisions, for a posterior and predictive bands."""
        if np.isinf([self.weight_precision, self.noise_precision]).any():
            raise ValueError(f"there is no such model. {self.notes[0]}")
        return KnownNoise(precision=self.weight_precision, noise_precision=self.noise_precision)


@dataclass(frozen=True, kw_only=True)
class EmpiricalBayes(Estimator[EmpiricalBayesEstimate]):
    """Maximise the evidence of w ~ N(0, I / α), y ~ N(Xw, 1 / β) over α, and β unless it is given.

    The prior covers every column, the intercept too. The search is global, and includes α = ∞
    and β = ∞. `Hierarchical` averages over α and β instead. scikit-learn's `BayesianRidge` calls
    α `lambda_`, and β `alpha_`.
    """

    _several_responses = False

    noise_precision: float | None = None

    def __post_init__(self) -> None:
        if self.noise_precision is not None:
            positive("noise_precision", self.noise_precision)

    def fit_factor(self, factor: Factor) -> EmpiricalBayesEstimate:
        factor.require_one_response("EmpiricalBayes")
        profile = _Profile(factor, self.noise_precision)
        best, *others = profile.maxima()
        alpha, beta, log_evidence, gamma = map(float, profile.at(best))
        notes = []
        if np.isinf(best):
            notes.append(_NO_WEIGHTS if best > 0 else _NO_NOISE)
        for other in map(profile.at, others):
            notes.append(
                f"The evidence has another maximum at α = {other.weight_precision:.4g}, "
                f"β = {other.noise_precision:.4g}, "
                f"lower by {log_evidence - other.log_evidence:.3g} in its log."
            )
        curve = EvidenceCurve(*map(read_only, profile.at(profile.window([best, *others]))))
        return EmpiricalBayesEstimate(
            profile.mean(best), alpha, beta, log_evidence, gamma, curve, tuple(notes)
        )


_NO_WEIGHTS = "The evidence is greatest at α = ∞: y is best explained as noise, with no weights."
_NO_NOISE = "The evidence is greatest at β = ∞: y is best explained by an exact fit, with no noise."


class _Profile:
    """The evidence as a function of t = log(α / β) alone: given t, the best β is n / misfit."""

    def __init__(self, factor: Factor, noise_precision: float | None) -> None:
        self.factor, self.noise_precision = factor, noise_precision
        directions = Centred.of(replace(factor, has_intercept=False)).directions()
        self.axes, self.singular = directions.axes, directions.singular
        self.response, self.rss = directions.response[:, 0], float((directions.leftover**2).sum())
        total = float((factor.triangle[:, -1] ** 2).sum())
        if not len(self.singular) or not (total or noise_precision):
            raise ValueError("EmpiricalBayes has nothing to go on when X or y is all zeros")
        if self.rss <= factor.resolution**2 * total:
            self.rss = 0.0
        self.log_squares = 2 * np.log(self.singular)

    def _shares(self, t: ArrayLike) -> tuple[FloatArray, FloatArray]:
        """Of each direction, the part that the data determine, and the part left to the prior."""
        odds = np.exp(np.subtract.outer(t, self.log_squares))
        return 1 / (1 + odds), odds / (1 + odds)

    def _beta(self, unfitted: FloatArray) -> FloatArray:
        misfit = self.rss + unfitted @ self.response**2
        if self.noise_precision is None:
            return self.factor.rows / misfit
        return np.full_like(misfit, self.noise_precision)

    def at(self, t: ArrayLike) -> EvidenceCurve:
        if np.ndim(t) == 0 and np.isinf(t):
            return self._limit(np.asarray(t) > 0)
        (fitted, unfitted), n = self._shares(t), self.factor.rows
        beta = self._beta(unfitted)
        misfit = beta * (self.rss + unfitted @ self.response**2)
        twice = self.factor.log_row_precision + np.log(unfitted).sum(-1) - misfit
        log_evidence = (twice + n * (np.log(beta) - LOG_2PI)) / 2
        return EvidenceCurve(beta * np.exp(t), beta, log_evidence, fitted.sum(-1))

    def _limit(self, no_weights: ArrayLike) -> EvidenceCurve:
        """So far out that what is finite has converged to every digit."""
        infinite, rank = np.asarray(np.inf), len(self.singular)
        if no_weights:
            far = self.at(self.log_squares.max() + 100)
            return far._replace(weight_precision=infinite, effective_parameters=np.zeros(()))
        far = self.at(self.log_squares.min() - 100)
        alpha = np.asarray(rank / (self.mean(-np.inf) ** 2).sum())
        log_evidence = far.log_evidence if rank == self.factor.rows else infinite
        return EvidenceCurve(alpha, infinite, log_evidence, far.effective_parameters)

    def _rise(self, t: ArrayLike) -> FloatArray:
        """The evidence's slope over γ / 2: zero where α = γ / mᵀm."""
        fitted, unfitted = self._shares(t)
        return 1 - self._beta(unfitted) * ((fitted * unfitted) @ self.response**2) / fitted.sum(-1)

    def maxima(self) -> list[float]:
        """Every local maximum, the best first."""
        low = self.log_squares.min() - 100
        if self.noise_precision is not None:
            low -= np.log1p(self.noise_precision * (self.response**2).sum())
        scan = np.arange(low, self.log_squares.max() + 40, _SCAN_STEP)
        rise = self._rise(scan)
        clear = np.abs(rise) > 1e-10  # on a plateau the sign is rounding error
        scan, rising = scan[clear], rise[clear] > 0
        turns = np.flatnonzero(rising[:-1] & ~rising[1:])
        found = [optimize.brentq(self._rise, scan[i], scan[i + 1], xtol=1e-14) for i in turns]
        if not len(scan) or rising[-1]:
            found.append(np.inf)
        if len(scan) and not rising[0]:
            found.append(-np.inf)
        return sorted(found, key=lambda t: -self.at(t).log_evidence)

    def window(self, maxima: list[float]) -> FloatArray:
        """Values of t around the maxima; for one at infinity, as far as the curve still bends."""
        ends = {np.inf: self.log_squares.max(), -np.inf: self.log_squares.min()}
        places = [ends.get(t, t) for t in maxima]
        return np.linspace(min(places) - 7, max(places) + 7, _CURVE_POINTS)

    def mean(self, t: float) -> FloatArray:
        return self.axes @ (self.singular * self.response / (self.singular**2 + np.exp(t)))
