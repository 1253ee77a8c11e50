"""Several responses with correlated noise."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import special, stats

from analytic.arrays import (
    LOG_2PI,
    FloatArray,
    Parameters,
    Seed,
    design_matrix,
    prior_mean,
    read_only,
)
from analytic.base import Reference
from analytic.conjugate import ConjugateModel, ConjugatePosterior
from analytic.factor import Factor, upper_root
from analytic.marginal import Marginal, Mixture
from analytic.mixture import log_rising, scale_mixture, scaled, variance_inflation
from analytic.positive_matrix import MatrixLike, PositiveMatrix, widened
from analytic.predictive import Predictive
from analytic.quadrature import Grid
from analytic.spectrum import Spectrum
from analytic.structure import Support


@dataclass(frozen=True, kw_only=True)
class MultiOutput(ConjugateModel["MultiOutputPosterior"]):
    """Σ ~ InvWishart(noise_df, noise_scale), W ~ MatrixNormal(mean, precision⁻¹, Σ), and each row
    of Y ~ N(xW, Σ).

    `mean` is a scalar, one entry per column, or a (D, k) matrix. With one response this is
    `NormalInverseGamma` with a shape of noise_df / 2 and a scale of noise_scale / 2.
    """

    _several_responses = True

    mean: ArrayLike = 0.0
    precision: MatrixLike
    noise_df: float
    noise_scale: MatrixLike

    def __post_init__(self) -> None:
        self._check(mean="array", precision="matrix", noise_df="positive", noise_scale="matrix")

    def _scale(self, k: int) -> PositiveMatrix:
        if self.noise_df <= k - 1:
            raise ValueError(f"noise_df must exceed {k - 1} for {k} responses")
        return PositiveMatrix.of("noise_scale", self.noise_scale, k)

    def rescaled(self, factor: float) -> Self:
        return replace(self, precision=widened(self.precision, factor))

    def fit_factor(self, factor: Factor) -> "MultiOutputPosterior":
        return MultiOutputPosterior(self, Spectrum.of(factor, self.mean, self.precision))

    def _draw_prior(self, factor: Factor, rng: Generator) -> dict[str, FloatArray]:
        size, k = factor.columns, factor.responses
        root = _draw_covariance_root(self.noise_df, self._scale(k), 1, rng)[0]
        precision = PositiveMatrix.of("precision", self.precision, size)
        shift = precision.solve_root(root @ rng.standard_normal((k, size))).T
        w = (prior_mean(self.mean, size, k) + shift).reshape(size, *factor.response_shape)
        return {"w": w, "noise_covariance": root @ root.T}

    def _noise_covariance(self, parameters: Parameters) -> FloatArray:
        return parameters["noise_covariance"]


class MultiOutputPosterior(ConjugatePosterior):
    """Matrix-normal-inverse-Wishart."""

    _ratio = 1.0

    def __init__(self, model: MultiOutput, spectrum: Spectrum) -> None:
        self.factor, self._model, self._spectrum = spectrum.factor, model, spectrum
        self._prior_scale = model._scale(self.factor.responses)
        unfitted = (spectrum.leftover, spectrum.shrunk_response(1.0))
        self._scale = PositiveMatrix(upper_root(self._prior_scale.upper, *unfitted))
        self._df = model.noise_df + self.factor.rows
        self._student_df = self._df - self.factor.responses + 1
        self._noise_estimate = (self._scale.upper**2).sum(0) / self._student_df

    def as_prior(self) -> MultiOutput:
        """The prior for the next batch of rows."""
        precision = self._updated_precision()
        return MultiOutput(
            mean=self.mean, precision=precision, noise_df=self._df, noise_scale=self._scale
        )

    def _noise(self) -> tuple[float, PositiveMatrix]:
        return self._df, self._scale

    def _log_evidence_of(self, factor: Factor) -> float:
        return self._model.fit_factor(factor).log_evidence

    @cached_property
    def reference(self) -> Reference:
        n, k, df = self.factor.rows, self.factor.responses, self._model.noise_df
        value = (
            k * (self._spectrum.log_volume(1.0) - n / 2 * np.log(np.pi))
            + log_rising((df - np.arange(k)) / 2, n / 2).sum()
            + (df * self._prior_scale.log_determinant - self._df * self._scale.log_determinant) / 2
        )
        return Reference(float(value))

    def _shaped(self, array: FloatArray) -> FloatArray:
        """Drop the last axis, of responses, if y had none."""
        return array.reshape(*array.shape[:-1], *self.factor.response_shape)

    @cached_property
    def mean(self) -> FloatArray:
        shift = self._spectrum.displacement(self._spectrum.location(1.0).T).T
        return read_only(self._shaped(self._spectrum.origin + shift))

    @cached_property
    def covariance(self) -> FloatArray:
        rows = np.eye(self.factor.columns)
        spread = self._spectrum.cross_spread(1.0, rows, rows)
        product = np.kron(spread, np.asarray(self._scale)).astype(float)
        return read_only(scaled(variance_inflation(self._student_df) / self._student_df, product))

    @property
    def supports(self) -> dict[str, Support]:
        return {"w": "real", "noise_covariance": "covariance"}

    def quantities(self, parameters: Parameters) -> dict[str, FloatArray]:
        return {
            "w": parameters["w"],
            **variances_and_correlations("noise_", parameters["noise_covariance"]),
        }

    def regression(self, parameters: Parameters, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        w = parameters["w"]
        return X @ w.reshape(*w.shape[:2], -1), parameters["noise_covariance"]

    def _student(self, location: FloatArray, spread: FloatArray) -> Mixture:
        squared = self._shaped(np.outer(spread, self._noise_estimate))
        mean = location.reshape(squared.shape)
        variance = scaled(variance_inflation(self._student_df), squared)
        standard, scale = stats.t(self._student_df), np.sqrt(squared)[..., None]
        return Mixture(mean, variance, standard, mean[..., None], scale, np.ones(1))

    def marginals(self) -> dict[str, Marginal]:
        shape = self._student_df / 2
        scale = shape * self._noise_estimate[None]
        return {
            "w": self._student(self.mean, self._spectrum.weight_spread(1.0)),
            "noise_variance": scale_mixture(stats.invgamma(shape), scale, Grid.point(0)),
        }

    def _at_rows(self, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        spectrum = self._spectrum
        along, rest = spectrum.split_rows(X)
        location = X @ spectrum.origin + along @ spectrum.location(1.0)
        return location, spectrum.spread(1.0, along, rest)

    def fitted(self, X: ArrayLike) -> Marginal:
        return self._student(*self._at_rows(design_matrix(X, self.factor.columns)))

    def _predict(self, X: FloatArray, row_precision: FloatArray) -> Predictive:
        location, spread = self._at_rows(X)
        total = spread + 1 / row_precision
        noise, weight, noisy = (
            self._student(location, s) for s in (1 / row_precision, spread, total)
        )
        log_density = partial(self._log_predictive, location, total)
        return Predictive(
            noise.variance, weight.variance, noisy, log_density, self, X, row_precision
        )

    def _log_predictive(
        self, location: FloatArray, spread: FloatArray, y: FloatArray
    ) -> FloatArray:
        """A multivariate Student t for each row."""
        k = self.factor.responses
        residual = (y if self.factor.response_shape else y[..., None]) - location
        distance = (self._scale.solve_root(residual, transposed=True) ** 2).sum(-1) / spread
        log_scale = (k * np.log(np.pi * spread) + self._scale.log_determinant) / 2
        return (
            log_rising(self._student_df / 2, k / 2)
            - log_scale
            - (self._df + 1) / 2 * np.log1p(distance)
        )

    def draw(self, size: int, seed: Seed = None) -> dict[str, FloatArray]:
        rng, spectrum, k = np.random.default_rng(seed), self._spectrum, self.factor.responses
        root = _draw_covariance_root(self._df, self._scale, size, rng)
        on_axes = root @ rng.standard_normal((size, k, len(spectrum.singular)))
        rest = root @ rng.standard_normal((size, k, self.factor.columns))
        shift = spectrum.displacement(on_axes * np.sqrt(spectrum.variance(1.0)), rest)
        return {"w": self.mean + self._shaped(shift.mT), "noise_covariance": root @ root.mT}

    def log_density(self, parameters: Parameters) -> FloatArray:
        spectrum, size, k = self._spectrum, self.factor.columns, self.factor.responses
        lower = np.linalg.cholesky(parameters["noise_covariance"])
        log_determinant = 2 * np.log(np.diagonal(lower, axis1=1, axis2=2)).sum(-1)
        shift = (parameters["w"] - self.mean).reshape(-1, size, k).mT
        theta, rest = spectrum.split(spectrum.precision.times_root(shift))
        variance, scale = spectrum.variance(1.0), np.broadcast_to(self._scale.upper.T, lower.shape)
        # The Wishart's trace and the matrix normal's quadratic form are one sum of squares.
        stacked = np.concatenate([scale, theta / np.sqrt(variance), rest], axis=-1)
        distance = (np.linalg.solve(lower, stacked) ** 2).sum((1, 2))
        log_row_precision = spectrum.precision.log_determinant - np.log(variance).sum()
        constant = (
            k * (log_row_precision - size * LOG_2PI) / 2
            + self._df * (self._scale.log_determinant - k * np.log(2)) / 2
            - special.multigammaln(self._df / 2, k)
        )
        return constant - ((self._df + k + 1 + size) * log_determinant + distance) / 2


def variances_and_correlations(prefix: str, covariance: FloatArray) -> dict[str, FloatArray]:
    """Draws of a covariance as its diagonal and, if any, the correlations below the diagonal."""
    variance = np.diagonal(covariance, axis1=1, axis2=2)
    i, j = np.tril_indices(variance.shape[1], -1)
    correlation = covariance[:, i, j] / np.sqrt(variance[:, i] * variance[:, j])
    return {f"{prefix}variance": variance} | (
        {f"{prefix}correlation": correlation} if len(i) else {}
    )


def _draw_covariance_root(
    df: float, scale: PositiveMatrix, size: int, rng: Generator
) -> FloatArray:
    """Matrices B such that BBᵀ is inverse Wishart, by Bartlett's decomposition."""
    k = len(scale.root)
    bartlett = np.tril(rng.standard_normal((size, k, k)), -1)
    bartlett[:, range(k), range(k)] = np.sqrt(rng.chisquare(df - np.arange(k), (size, k)))
    return np.linalg.solve(bartlett, scale.upper).mT
