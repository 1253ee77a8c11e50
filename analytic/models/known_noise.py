"""Gaussian weights, known noise."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from analytic.arrays import FloatArray, Parameters, prior_mean
from analytic.conjugate import ClosedFormPosterior, ConjugateModel
from analytic.factor import Factor
from analytic.marginal import Marginal
from analytic.mixture import Conditionals
from analytic.positive_matrix import MatrixLike, PositiveMatrix, widened
from analytic.spectrum import Spectrum
from analytic.structure import Support


@dataclass(frozen=True, kw_only=True)
class KnownNoise(ConjugateModel["KnownNoisePosterior"]):
    """w ~ N(mean, precision⁻¹) and y ~ N(Xw, 1 / noise_precision).

    Parameters
    ----------
    mean
        A scalar, or one entry for each column.
    precision
        A scalar, a diagonal or a matrix, in the order of the design's columns.
    noise_precision
        1 / σ².

    Examples
    --------
    >>> posterior = KnownNoise(precision=1, noise_precision=1).fit([[1], [2], [3]], [1, 2, 2])
    >>> round(posterior.log_evidence, 6)
    -4.577507
    """

    mean: ArrayLike = 0.0
    precision: MatrixLike
    noise_precision: float

    def __post_init__(self) -> None:
        self._check(mean="array", precision="matrix", noise_precision="positive")

    def rescaled(self, factor: float) -> Self:
        return replace(self, precision=widened(self.precision, factor))

    def fit_factor(self, factor: Factor) -> "KnownNoisePosterior":
        factor.require_one_response("KnownNoise")
        return KnownNoisePosterior(self, Spectrum.of(factor, self.mean, self.precision))

    def _given(self, spectrum: Spectrum, t: FloatArray) -> Conditionals:
        return Conditionals.known_noise(spectrum, np.full_like(t, 1 / self.noise_precision))

    def _draw_prior(self, factor: Factor, rng: Generator) -> dict[str, FloatArray]:
        return {"w": draw_weights(self.mean, self.precision, 1.0, factor.columns, rng)}

    def _noise_covariance(self, parameters: Parameters) -> FloatArray:
        return np.array([[1 / self.noise_precision]])


def draw_weights(
    mean: ArrayLike, precision: MatrixLike, variance: float, size: int, rng: Generator
) -> FloatArray:
    """One draw from N(mean, variance · precision⁻¹)."""
    unit = PositiveMatrix.of("precision", precision, size).solve_root(rng.standard_normal(size))
    return prior_mean(mean, size, 1)[:, 0] + np.sqrt(variance) * unit


class KnownNoisePosterior(ClosedFormPosterior):
    """Gaussian."""

    def __init__(self, model: KnownNoise, spectrum: Spectrum) -> None:
        super().__init__(spectrum, model._given)
        self._model = model

    def as_prior(self) -> KnownNoise:
        """The prior for the next batch of rows."""
        return replace(self._model, mean=self.mean, precision=self._updated_precision())

    @property
    def supports(self) -> dict[str, Support]:
        return {"w": "real"}

    def _to_named(self, t: FloatArray, noise_variance: FloatArray) -> dict[str, FloatArray]:
        return {}

    def _other_marginals(self) -> dict[str, Marginal]:
        return {}

    def regression(self, parameters: Parameters, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        known = np.full(len(parameters["w"]), 1 / self._model.noise_precision)
        return super().regression({**parameters, "noise_variance": known}, X)
