"""Gaussian weights, independent of an inverse gamma noise variance."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from analytic.arrays import FloatArray, Parameters
from analytic.conjugate import ConjugateModel
from analytic.factor import Factor
from analytic.marginal import Marginal
from analytic.mixture import Conditionals, MixturePosterior, log_inverse_gamma
from analytic.models.known_noise import draw_weights
from analytic.positive_matrix import MatrixLike, widened
from analytic.spectrum import Spectrum


@dataclass(frozen=True, kw_only=True)
class SemiConjugate(ConjugateModel["SemiConjugatePosterior"]):
    """w ~ N(mean, precision⁻¹), σ² ~ InvGamma(noise_shape, noise_scale), y ~ N(Xw, σ²).

    `mean` and `precision` are given as for `KnownNoise`.
    """

    mean: ArrayLike = 0.0
    precision: MatrixLike
    noise_shape: float
    noise_scale: float

    def __post_init__(self) -> None:
        self._check(
            mean="array", precision="matrix", noise_shape="positive", noise_scale="positive"
        )

    def rescaled(self, factor: float) -> Self:
        return replace(self, precision=widened(self.precision, factor))

    def fit_factor(self, factor: Factor) -> "SemiConjugatePosterior":
        factor.require_one_response("SemiConjugate")
        return SemiConjugatePosterior(Spectrum.of(factor, self.mean, self.precision), self._given)

    def _given(self, spectrum: Spectrum, t: FloatArray) -> Conditionals:
        """t = log σ²."""
        log_prior = log_inverse_gamma(t, self.noise_shape, self.noise_scale)
        return Conditionals.known_noise(spectrum, np.exp(t), log_prior)

    def _draw_prior(self, factor: Factor, rng: Generator) -> dict[str, FloatArray]:
        return {
            "w": draw_weights(self.mean, self.precision, 1.0, factor.columns, rng),
            "noise_variance": np.asarray(self.noise_scale / rng.gamma(self.noise_shape)),
        }


class SemiConjugatePosterior(MixturePosterior):
    """Gaussians mixed over the noise variance."""

    def _from_named(self, parameters: Parameters) -> tuple[FloatArray, Any]:
        t = np.log(parameters["noise_variance"])
        return t, -t

    def _other_marginals(self) -> dict[str, Marginal]:
        return {"noise_variance": self._exp_t}
