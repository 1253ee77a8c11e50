"""The conjugate prior for unknown noise."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from analytic.arrays import FloatArray
from analytic.conjugate import ClosedFormPosterior, ConjugateModel
from analytic.factor import Factor
from analytic.mixture import Conditionals
from analytic.models.known_noise import draw_weights
from analytic.positive_matrix import MatrixLike, widened
from analytic.spectrum import Spectrum


@dataclass(frozen=True, kw_only=True)
class NormalInverseGamma(ConjugateModel["NormalInverseGammaPosterior"]):
    """σ² ~ InvGamma(noise_shape, noise_scale), w ~ N(mean, σ² · precision⁻¹), y ~ N(Xw, σ²).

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

    def fit_factor(self, factor: Factor) -> "NormalInverseGammaPosterior":
        factor.require_one_response("NormalInverseGamma")
        spectrum = Spectrum.of(factor, self.mean, self.precision)
        return NormalInverseGammaPosterior(spectrum, self._given)

    def _given(self, spectrum: Spectrum, t: FloatArray) -> Conditionals:
        return Conditionals.inverse_gamma_noise(
            spectrum, np.ones_like(t), self.noise_shape, self.noise_scale
        )

    def _draw_prior(self, factor: Factor, rng: Generator) -> dict[str, FloatArray]:
        variance = self.noise_scale / rng.gamma(self.noise_shape)
        w = draw_weights(self.mean, self.precision, variance, factor.columns, rng)
        return {"w": w, "noise_variance": np.asarray(variance)}


class NormalInverseGammaPosterior(ClosedFormPosterior):
    """Student t weights and an inverse gamma noise variance."""

    def as_prior(self) -> NormalInverseGamma:
        """The prior for the next batch of rows."""
        shape = self._nodes.noise_df / 2
        return NormalInverseGamma(
            mean=self.mean,
            precision=self._updated_precision(),
            noise_shape=shape,
            noise_scale=shape * self._nodes.noise_estimate[0],
        )
