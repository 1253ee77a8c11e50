"""The posterior shared by every one-response model with a Gaussian prior on its weights.

Given at most one hyperparameter t, each such model is conjugate: the noise variance is known or
inverse gamma, and the weights are Gaussian given it. The posterior mixes these conditionals over
a quadrature grid in t, which has a single node where there is a closed form.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import special, stats

from analytic.arrays import LOG_2PI, FloatArray, Parameters, Seed, design_matrix, read_only
from analytic.base import Posterior, Reference
from analytic.marginal import Marginal, Mixture, Tabulated, student
from analytic.predictive import Predictive
from analytic.quadrature import Grid, integrate
from analytic.spectrum import Spectrum
from analytic.structure import Support


@dataclass(frozen=True, eq=False)
class Conditionals:
    """For each value of t: log p(y, t), the ratio λ of `Spectrum`, and the noise's posterior.

    The noise variance is ``noise_df · noise_estimate / χ²(noise_df)``: known if the df is infinite.
    """

    log_joint: FloatArray
    ratio: FloatArray
    noise_estimate: FloatArray
    noise_df: float

    @classmethod
    def known_noise(
        cls, spectrum: Spectrum, variance: FloatArray, log_prior: FloatArray | float = 0
    ) -> Self:
        """The spectrum's precision is that of the weights themselves, so λ = σ²."""
        log_scale = spectrum.factor.rows * (LOG_2PI + np.log(variance))
        fit = spectrum.log_volume(variance) - (log_scale + spectrum.misfit(variance) / variance) / 2
        return cls(fit + log_prior, variance, variance, np.inf)

    @classmethod
    def inverse_gamma_noise(
        cls, spectrum: Spectrum, ratio: FloatArray, shape: float, scale: Any, log_prior: Any = 0
    ) -> Self:
        """σ² ~ InvGamma(shape, scale) given t."""
        half_n, half_misfit = spectrum.factor.rows / 2, spectrum.misfit(ratio) / 2
        # Arranged so that a huge shape, which stands for nearly known noise, cancels nothing.
        fit = (
            spectrum.log_volume(ratio)
            + log_rising(shape, half_n)
            - shape * np.log1p(half_misfit / scale)
            - half_n * (LOG_2PI + np.log(scale + half_misfit))
        )
        estimate = (scale + half_misfit) / (shape + half_n)
        return cls(fit + log_prior, ratio, estimate, 2 * (shape + half_n))

    @property
    def noise_mean(self) -> FloatArray:
        return self.noise_estimate * variance_inflation(self.noise_df)


def log_rising(start: Any, steps: float) -> Any:
    """log Γ(start + steps) − log Γ(start), without their cancellation."""
    return special.gammaln(steps) - special.betaln(start, steps)


def log_inverse_gamma(t: FloatArray, shape: float, scale: Any) -> FloatArray:
    """The log density of the logarithm of an inverse gamma variable."""
    return shape * (np.log(scale) - t) - scale * np.exp(-t) - special.gammaln(shape)


def variance_inflation(df: float) -> float:
    """The variance of a standard Student t."""
    return 1 / (1 - 2 / df) if df > 2 else np.inf


def scaled(factor: ArrayLike, values: FloatArray) -> FloatArray:
    """The product, in which a zero stays zero even when the variance `factor` is infinite."""
    factor, values = np.broadcast_arrays(factor, values)
    return np.multiply(factor, values, out=np.zeros(values.shape), where=values != 0)


def scale_mixture(standard: Any, scale: FloatArray, grid: Grid) -> Mixture:
    """The mixture of `standard` times each scale, nodes first, for a positive variable."""
    mean = standard.mean() * grid.expectation(scale)
    if np.isfinite(mean).all():
        between = (standard.mean() * scale - mean) ** 2
        variance = standard.var() * grid.expectation(scale**2) + grid.expectation(between)
    else:
        variance = mean
    scale = np.moveaxis(scale, 0, -1)
    return Mixture(np.asarray(mean), variance, standard, np.zeros(1), scale, grid.weights)


class MixturePosterior(Posterior):
    """A subclass with a hyperparameter says how it is named, in `_to_named` and `_from_named`."""

    def __init__(
        self,
        spectrum: Spectrum,
        given: Callable[[Spectrum, FloatArray], Conditionals],
        *,
        closed_form: bool = False,
    ) -> None:
        self.factor, self._spectrum, self._given = spectrum.factor, spectrum, given
        if closed_form:
            self._grid = Grid.point(self._log_joint(np.zeros(1))[0])
        else:
            self._grid = integrate(self._log_joint)
        self._nodes = given(spectrum, self._grid.nodes)
        self._closed_form = closed_form

    def _log_joint(self, t: FloatArray) -> FloatArray:
        return self._given(self._spectrum, t).log_joint

    @property
    def reference(self) -> Reference:
        method = "closed form" if self._closed_form else "quadrature"
        return Reference(float(self._grid.log_integral), float(self._grid.error), method)

    @property
    def supports(self) -> dict[str, Support]:
        return {"w": "real", "noise_variance": "positive"}

    def _to_named(self, t: FloatArray, noise_variance: FloatArray) -> dict[str, FloatArray]:
        """The parameters other than w."""
        return {"noise_variance": noise_variance}

    def _from_named(self, parameters: Parameters) -> tuple[FloatArray, Any]:
        """t, and the log Jacobian of the change from the named parameters to it."""
        return np.zeros(len(parameters["w"])), 0.0

    @cached_property
    def _theta(self) -> FloatArray:
        return self._spectrum.location(self._nodes.ratio)[..., 0]

    @cached_property
    def mean(self) -> FloatArray:
        shift = self._spectrum.displacement(self._grid.weights @ self._theta)
        return read_only(self._spectrum.origin[:, 0] + shift)

    @cached_property
    def covariance(self) -> FloatArray:
        spectrum, nodes, grid = self._spectrum, self._nodes, self._grid
        along, rest = spectrum.split_rows(np.eye(self.factor.columns))
        on_axes = grid.expectation(nodes.noise_mean[:, None] * spectrum.variance(nodes.ratio))
        if not np.isfinite(on_axes).all():
            return read_only(np.full((len(along),) * 2, np.inf))
        between = (self._theta - grid.weights @ self._theta) @ along.T
        unseen = scaled(grid.expectation(nodes.noise_mean / nodes.ratio), rest @ rest.T)
        return read_only(
            (along * on_axes) @ along.T + unseen + (between.T * grid.weights) @ between
        )

    def _student_mixture(self, location: FloatArray, spread: FloatArray) -> Mixture:
        """Linear functions of the weights, from their means and variances over σ², nodes first."""
        nodes, grid = self._nodes, self._grid
        mean = grid.weights @ location
        variance = grid.expectation(scaled(nodes.noise_mean[:, None], spread))
        variance = variance + grid.weights @ (location - mean) ** 2
        scale = np.sqrt(nodes.noise_estimate[:, None] * spread)
        return Mixture(mean, variance, student(nodes.noise_df), location.T, scale.T, grid.weights)

    def _at_rows(self, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        along, rest = self._spectrum.split_rows(X)
        location = X @ self._spectrum.origin[:, 0] + self._theta @ along.T
        return location, self._spectrum.spread(self._nodes.ratio, along, rest)

    def fitted(self, X: ArrayLike) -> Marginal:
        return self._student_mixture(*self._at_rows(design_matrix(X, self.factor.columns)))

    def _predict(self, X: FloatArray, row_precision: FloatArray) -> Predictive:
        location, spread = self._at_rows(X)
        noise = self._grid.expectation(self._nodes.noise_mean) / row_precision
        weight = self._student_mixture(location, spread).variance
        noisy = self._student_mixture(location, spread + 1 / row_precision)
        return Predictive(noise, weight, noisy, noisy.log_density, self, X, row_precision)

    def marginals(self) -> dict[str, Marginal]:
        location = self._spectrum.origin[:, 0] + self._spectrum.displacement(self._theta)
        weights = self._student_mixture(location, self._spectrum.weight_spread(self._nodes.ratio))
        return {"w": weights, **self._other_marginals()}

    def _other_marginals(self) -> dict[str, Marginal]:
        return {"noise_variance": self._noise_marginal(self._grid)}

    def _noise_marginal(self, grid: Grid) -> Marginal:
        nodes = self._given(self._spectrum, grid.nodes)
        shape = nodes.noise_df / 2
        return scale_mixture(stats.invgamma(shape), shape * nodes.noise_estimate, grid)

    @cached_property
    def _exp_t(self) -> Tabulated:
        """The distribution of exp(t), on a grid fine enough to interpolate."""
        fine = self._grid.refined(self._log_joint, 128)
        values = np.exp(self._grid.nodes)
        mean = self._grid.expectation(values)
        variance = self._grid.expectation((values - mean) ** 2) if np.isfinite(mean) else mean
        return Tabulated.of_density(np.exp(fine.nodes), fine.weights, mean, variance)

    def draw(self, size: int, seed: Seed = None) -> dict[str, FloatArray]:
        rng, spectrum = np.random.default_rng(seed), self._spectrum
        t = np.zeros(size)
        if not self._closed_form:
            t = np.log(self._exp_t.at_score(rng.standard_normal(size)))
        given = self._given(spectrum, t)
        noise_variance = _draw_noise(given, rng)
        sd = np.sqrt(noise_variance[:, None] * spectrum.variance(given.ratio))
        theta = rng.normal(spectrum.location(given.ratio)[..., 0], sd)
        rest = rng.standard_normal((size, self.factor.columns))
        rest *= np.sqrt(noise_variance / given.ratio)[:, None]
        w = spectrum.origin[:, 0] + spectrum.displacement(theta, rest)
        return {"w": w, **self._to_named(t, noise_variance)}

    def log_density(self, parameters: Parameters) -> FloatArray:
        spectrum, (t, log_jacobian) = self._spectrum, self._from_named(parameters)
        given = self._given(spectrum, t)
        total = given.log_joint - self.log_evidence + log_jacobian
        noise_variance, shape = given.noise_estimate, given.noise_df / 2
        if np.isfinite(shape):
            noise_variance = parameters["noise_variance"]
            total += stats.invgamma.logpdf(
                noise_variance, shape, scale=shape * given.noise_estimate
            )
        whitened = spectrum.precision.times_root(parameters["w"] - spectrum.origin[:, 0])
        theta, rest = spectrum.split(whitened)
        variance = spectrum.variance(given.ratio)
        distance = ((theta - spectrum.location(given.ratio)[..., 0]) ** 2 / variance).sum(-1)
        distance += given.ratio * (rest**2).sum(-1)
        log_determinant = (
            self.factor.columns * (LOG_2PI + np.log(noise_variance))
            + np.log(variance).sum(-1)
            - spectrum.rest_dimension * np.log(given.ratio)
            - spectrum.precision.log_determinant
        )
        return total - (log_determinant + distance / noise_variance) / 2


def _draw_noise(given: Conditionals, rng: Generator) -> FloatArray:
    if np.isinf(given.noise_df):
        return given.noise_estimate
    chi_squared = rng.chisquare(given.noise_df, len(given.ratio))
    return given.noise_df * given.noise_estimate / chi_squared
