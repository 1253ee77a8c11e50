"""What the conjugate models share, and what follows when the posterior mean is linear in y."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from analytic.arrays import (
    LOG_2PI,
    FloatArray,
    Parameters,
    Seed,
    design_matrix,
    finite,
    row_precisions,
)
from analytic.base import Model, P, Posterior, Simulated
from analytic.factor import Factor, upper_root
from analytic.likelihood import Gaussian, Likelihood
from analytic.mixture import Conditionals, MixturePosterior, log_rising
from analytic.positive_matrix import PositiveMatrix
from analytic.spectrum import Spectrum
from analytic.structure import Structure

# Subtracting a row from the fit loses digits as it comes to dominate; past this, refit instead.
_LEAST_REMAINDER = 1e-4


class ConjugateModel(Model[P]):
    """Gaussian noise, and a prior that is conjugate given at most one scalar.

    A subclass defines `fit_factor`, since a `Factor` holds all that the data say.
    """

    @abstractmethod
    def _draw_prior(self, factor: Factor, rng: Generator) -> dict[str, FloatArray]:
        """One draw of every parameter, with no leading axis."""

    def _noise_covariance(self, parameters: Parameters) -> FloatArray:
        return np.atleast_2d(parameters["noise_variance"])

    def simulate(
        self, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None, seed: Seed = None
    ) -> Simulated:
        rng, factor = np.random.default_rng(seed), Factor.of(X, y, row_precision)
        X, parameters = finite("X", X), self._draw_prior(factor, rng)
        fitted = (X @ parameters["w"]).reshape(1, len(X), -1)
        noise = self._noise_covariance(parameters)[None], row_precisions(row_precision, len(X))
        return parameters, X, Gaussian(fitted, *noise).draw(rng).reshape(np.shape(y))

    def given(
        self,
        X: ArrayLike,
        y: ArrayLike,
        row_precision: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> Structure:
        return _Solved(self.fit(X, y, row_precision, names=names))


class _Solved(Structure):
    """By Bayes' rule, the joint density is the posterior's times the evidence."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior, self.has_density = posterior, True
        self.supports, self.axes = posterior.supports, posterior.axes

    @property
    def factor(self) -> Factor:
        return self._posterior.factor

    def log_joint(self, parameters: Parameters) -> FloatArray:
        return self._posterior.log_density(parameters) + self._posterior.log_evidence

    def likelihood(
        self, parameters: Parameters, X: ArrayLike, row_precision: ArrayLike | None = None
    ) -> Likelihood:
        return self._posterior.likelihood(parameters, X, row_precision)


class LinearPosterior(Posterior):
    """A posterior whose mean is linear in y."""

    @abstractmethod
    def equivalent_kernel(
        self, X_new: ArrayLike, X: ArrayLike, row_precision: ArrayLike | None = None
    ) -> FloatArray:
        """The weight of each training row's y in the mean prediction at each new row.

        With a prior mean of zero, ``kernel @ y`` is the predictive mean.
        """

    @abstractmethod
    def leave_one_out(
        self, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None
    ) -> FloatArray:
        """log p(yᵢ | the other rows) for each row of the data that this posterior was fitted to."""


class ConjugatePosterior(LinearPosterior):
    """Weights that are Gaussian given the noise, at one ratio of a `Spectrum`."""

    _spectrum: Spectrum
    _ratio: float

    @abstractmethod
    def _noise(self) -> tuple[float, PositiveMatrix]:
        """The noise's inverse Wishart df and scale; for known noise, ∞ and the covariance."""

    @abstractmethod
    def _log_evidence_of(self, factor: Factor) -> float:
        """The log evidence of other rows under the same prior."""

    def _updated_precision(self) -> PositiveMatrix:
        """LᵀL + XᵀX / λ, in the prior's own convention."""
        data = self.factor.design / np.sqrt(self._ratio)
        return PositiveMatrix(upper_root(data, self._spectrum.precision.upper))

    def equivalent_kernel(
        self, X_new: ArrayLike, X: ArrayLike, row_precision: ArrayLike | None = None
    ) -> FloatArray:
        X_new, X = (design_matrix(rows, self.factor.columns) for rows in (X_new, X))
        kernel = self._spectrum.cross_spread(self._ratio, X_new, X)
        return kernel * row_precisions(row_precision, len(X))

    def leave_one_out(
        self, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None
    ) -> FloatArray:
        X, y = design_matrix(X, self.factor.columns), finite("y", y)
        precision = row_precisions(row_precision, len(X))
        _require_same_data(self.factor, X, y, precision)
        spectrum, (df, scale), k = self._spectrum, self._noise(), self.factor.responses
        along, rest = spectrum.split_rows(X)
        kept = 1 - precision * spectrum.spread(self._ratio, along, rest)  # 1 − leverage
        residual = y.reshape(-1, k) - X @ spectrum.origin - along @ spectrum.location(self._ratio)
        distance = precision * (scale.solve_root(residual, transposed=True) ** 2).sum(-1)
        safe = kept > _LEAST_REMAINDER
        if np.isfinite(df):
            safe &= kept - distance > _LEAST_REMAINDER * kept
        kept, distance = kept[safe], distance[safe] / kept[safe]
        if np.isfinite(df):
            shape = log_rising((df - k) / 2, k / 2) - k / 2 * np.log(np.pi)
            shape = shape + (df - 1) / 2 * np.log1p(-distance)
        else:
            shape = -(k * LOG_2PI + distance) / 2
        result = np.empty(len(X))
        result[safe] = shape + (k * np.log(precision[safe] * kept) - scale.log_determinant) / 2
        result[~safe] = self._refitted(X, y, precision, safe)
        return result

    def _refitted(
        self, X: FloatArray, y: FloatArray, precision: FloatArray, safe: np.ndarray
    ) -> list[float]:
        unsafe = np.flatnonzero(~safe)
        if not len(unsafe):
            return []
        base = [Factor.of(X[safe], y[safe], precision[safe])] if safe.any() else []
        whole, densities = self._log_evidence_of(self.factor), []
        for row in unsafe:
            others = unsafe[unsafe != row]
            parts = base + (
                [Factor.of(X[others], y[others], precision[others])] if len(others) else []
            )
            densities.append(
                whole - (self._log_evidence_of(sum(parts[1:], parts[0])) if parts else 0)
            )
        return densities


class ClosedFormPosterior(MixturePosterior, ConjugatePosterior):
    """A conjugate posterior for one response: the mixture with a single node."""

    def __init__(
        self, spectrum: Spectrum, given: Callable[[Spectrum, FloatArray], Conditionals]
    ) -> None:
        super().__init__(spectrum, given, closed_form=True)
        self._ratio = float(self._nodes.ratio[0])

    def _noise(self) -> tuple[float, PositiveMatrix]:
        df, estimate = self._nodes.noise_df, self._nodes.noise_estimate
        return df, PositiveMatrix(np.sqrt(estimate if np.isinf(df) else df * estimate))

    def _log_evidence_of(self, factor: Factor) -> float:
        spectrum = Spectrum.of(factor, self._spectrum.origin, self._spectrum.precision)
        return float(self._given(spectrum, np.zeros(1)).log_joint[0])


def _require_same_data(factor: Factor, X: FloatArray, y: FloatArray, precision: FloatArray) -> None:
    if len(X) == factor.rows and y.shape == (factor.rows, *factor.response_shape):
        squares = np.concatenate([precision @ X**2, precision @ y.reshape(len(X), -1) ** 2])
        if np.allclose(squares, (factor.triangle**2).sum(0), rtol=1e-8, atol=0):
            return
    raise ValueError("leave_one_out needs the X, y and row_precision that were fitted")
