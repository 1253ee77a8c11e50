"""Ridge regression with both precisions unknown."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from scipy import special, stats

from analytic.arrays import FloatArray, Parameters
from analytic.conjugate import ConjugateModel
from analytic.factor import Factor
from analytic.marginal import Marginal
from analytic.mixture import Conditionals, MixturePosterior, scale_mixture
from analytic.spectrum import Spectrum
from analytic.structure import Support


@dataclass(frozen=True, kw_only=True)
class Hierarchical(ConjugateModel["HierarchicalPosterior"]):
    """w ~ N(0, I / α) and y ~ N(Xw, 1 / β), where α and β are each Gamma(shape, rate).

    The posterior names α `weight_precision`, and 1 / β `noise_variance`.
    """

    weight_shape: float
    weight_rate: float
    noise_shape: float
    noise_rate: float

    def __post_init__(self) -> None:
        self._check(weight_shape="positive", weight_rate="positive")
        self._check(noise_shape="positive", noise_rate="positive")

    def rescaled(self, factor: float) -> Self:
        return replace(self, weight_rate=self.weight_rate * factor**2)

    def fit_factor(self, factor: Factor) -> "HierarchicalPosterior":
        factor.require_one_response("Hierarchical")
        return HierarchicalPosterior(Spectrum.of(factor, 0.0, 1.0), self._given)

    def _given(self, spectrum: Spectrum, t: FloatArray) -> Conditionals:
        """t = log(α / β).

        The ratio of two gamma variables is beta prime, and given it β is gamma again. So the
        model is conjugate given t, and one of the two integrals has a closed form.
        """
        ratio, shape = np.exp(t), self.weight_shape + self.noise_shape
        odds = t + np.log(self.weight_rate / self.noise_rate)
        log_prior = (
            self.weight_shape * special.log_expit(odds)
            + self.noise_shape * special.log_expit(-odds)
            - special.betaln(self.weight_shape, self.noise_shape)
        )
        rate = self.noise_rate + self.weight_rate * ratio
        return Conditionals.inverse_gamma_noise(spectrum, ratio, shape, rate, log_prior)

    def _draw_prior(self, factor: Factor, rng: Generator) -> dict[str, FloatArray]:
        precision = rng.gamma(self.weight_shape) / self.weight_rate
        return {
            "w": rng.standard_normal(factor.columns) / np.sqrt(precision),
            "noise_variance": np.asarray(self.noise_rate / rng.gamma(self.noise_shape)),
            "weight_precision": np.asarray(precision),
        }


class HierarchicalPosterior(MixturePosterior):
    """Normal-inverse-gammas mixed over the ratio of the precisions."""

    @property
    def supports(self) -> dict[str, Support]:
        return {**super().supports, "weight_precision": "positive"}

    def _to_named(self, t: FloatArray, noise_variance: FloatArray) -> dict[str, FloatArray]:
        return {"noise_variance": noise_variance, "weight_precision": np.exp(t) / noise_variance}

    def _from_named(self, parameters: Parameters) -> tuple[FloatArray, Any]:
        log_precision = np.log(parameters["weight_precision"])
        return log_precision + np.log(parameters["noise_variance"]), -log_precision

    def _other_marginals(self) -> dict[str, Marginal]:
        # Given t, each precision is known to a relative 1/√shape. On a coarser grid than that,
        # the mixture would be a comb.
        shape, step = self._nodes.noise_df / 2, np.diff(self._grid.nodes[:2])[0]
        grid = self._grid.refined(self._log_joint, int(np.ceil(step * np.sqrt(shape) / 0.7)))
        nodes = self._given(self._spectrum, grid.nodes)
        scale = nodes.ratio / (shape * nodes.noise_estimate)
        return {
            "noise_variance": self._noise_marginal(grid),
            "weight_precision": scale_mixture(stats.gamma(shape), scale, grid),
        }
