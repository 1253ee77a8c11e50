"""The prior and the posterior of linear functions of the weights, for testing hypotheses.

It serves every model whose weights are Gaussian given the noise and a few scales t. Given t alone
they are then Student t, or Gaussian if t fixes the noise.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.random import Generator
from scipy import special, stats

from analytic import quadrature
from analytic.arrays import LOG_2PI, FloatArray
from analytic.base import Model, Posterior, Reference
from analytic.conjugate import ClosedFormPosterior, ConjugateModel
from analytic.mixture import Conditionals, MixturePosterior, log_rising
from analytic.routes.integration import rule
from analytic.routes.integration.peak import climb
from analytic.routes.integration.posterior import IntegratedPosterior
from analytic.routes.scales import GaussianGivenScales

_MILLS = 30  # past this many scales, a Student t's tail is a short series


class Law(NamedTuple):
    """At each of n values of t: ``location + σ · root @ z``, and the log density of that t.

    z is standard normal, `root` is lower triangular, and σ² is ``df · noise / χ²(df)``.
    """

    log_weight: FloatArray
    location: FloatArray
    root: FloatArray
    noise: FloatArray
    df: float

    def _whitened(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """z and the root's log determinant, for values of the first few."""
        z = values - self.location[:, : values.shape[-1]]
        for j in range(z.shape[1]):
            z[:, j] = (z[:, j] - (self.root[:, j, :j] * z[:, :j]).sum(1)) / self.root[:, j, j]
        return z, np.log(np.abs(self.root.diagonal(0, 1, 2)[:, : z.shape[1]])).sum(1)

    def log_density(self, values: FloatArray) -> FloatArray:
        """Of t, and of these values of the first few."""
        (z, log_root), half = self._whitened(values), values.shape[-1] / 2
        squares, scale = (z**2).sum(1) / self.noise, log_root + half * np.log(self.noise)
        if np.isinf(df := self.df):
            return self.log_weight - scale - half * LOG_2PI - squares / 2
        constant = (log_rising(df / 2, half) if half else 0) - half * np.log(np.pi * df)
        return self.log_weight - scale + constant - (df / 2 + half) * np.log1p(squares / df)

    def given(self, values: FloatArray, prior: "Law") -> Self:
        """The law of the rest, in the model whose `prior` is conditioned on these first values.

        That is done given t and σ, which keep their prior.
        """
        (z, log_root), (z0, log_root0), k = (
            self._whitened(values),
            prior._whitened(values),
            len(values),
        )
        gain = ((z**2).sum(1) - (z0**2).sum(1)) / self.noise
        fit = gain if np.isinf(self.df) else self.df * np.log1p(gain / self.df)
        return type(self)(
            self.log_weight + log_root0 - log_root - fit / 2,
            self.location[:, k:] + np.einsum("nij,nj->ni", self.root[:, k:, :k], z),
            self.root[:, k:, k:],
            self.noise * (1 + gain / self.df),
            self.df,
        )

    def log_mass(self, low: float, high: float) -> FloatArray:
        """Of t, and of the first lying between these ends."""
        scale = np.abs(self.root[:, 0, 0]) * np.sqrt(self.noise)
        a, b = ((end - self.location[:, 0]) / scale for end in (low, high))
        near, far = (self._log_tail(x) for x in np.where(a > -b, (a, b), (-b, -a)))
        return self.log_weight + near + np.log(-np.expm1(far - near))

    def _log_tail(self, x: FloatArray) -> FloatArray:
        if np.isinf(df := self.df):
            return special.log_ndtr(-x)
        u = df / x**2
        series = 1 - u / (df + 2) * (1 - 3 * u / (df + 4) * (1 - 5 * u / (df + 6)))
        far = stats.t.logpdf(x, df) + np.log((1 / x + x / df) * series)
        return np.where((x > _MILLS) & (x < np.inf), far, np.log(special.stdtr(df, -x)))

    def draw(self, rng: Generator) -> FloatArray:
        """One at each t."""
        variance = self.noise
        if np.isfinite(self.df):
            variance = variance * self.df / rng.chisquare(self.df, len(variance))
        z = rng.standard_normal(self.location.shape) * np.sqrt(variance)[:, None]
        return self.location + np.einsum("nij,nj->ni", self.root, z)


class Contrasts(ABC):
    """The laws of ``rows @ w`` at points t, (n, `size`). The rows must be independent.

    If the noise's prior is improper, `prior` takes the noise as 1.
    """

    size: int

    def __init__(self, model: Model[Any], posterior: Any) -> None:
        self._model, self._posterior = model, posterior

    @staticmethod
    def of(model: Model[Any], posterior: Posterior) -> "Contrasts | None":
        """None unless the weights are Gaussian given the scales."""
        if isinstance(posterior, MixturePosterior):
            return _OfMixture(model, posterior)
        if not isinstance(posterior, IntegratedPosterior):
            return None
        route, integrand = posterior._integrable, posterior._rule.integrand
        is_plain = type(route).outer is GaussianGivenScales.outer
        several = integrand.separate and integrand.peaks[1:]
        return _OfScales(model, posterior) if is_plain and not several else None

    @abstractmethod
    def posterior(self, rows: FloatArray, t: FloatArray) -> Law:
        """Its weight is p(y, t)."""

    @abstractmethod
    def prior(self, rows: FloatArray, t: FloatArray) -> Law: ...

    @abstractmethod
    def is_flat(self, row: FloatArray) -> bool:
        """Whether it involves a weight whose prior is flat."""

    @abstractmethod
    def scales(self, count: int, rng: Generator) -> FloatArray:
        """Values of t, roughly as their posterior has them."""

    @abstractmethod
    def _unit_prior_draws(self, count: int, rng: Generator) -> FloatArray: ...

    def prior_draws(self, count: int, rng: Generator) -> FloatArray:
        """Of the weights. An improper noise is held at its estimate."""
        draws = self._unit_prior_draws(count, rng)
        if self._model.proper:
            return draws
        noise = self.posterior(np.eye(1, draws.shape[1]), self.scales(64, rng)).noise
        return draws * np.sqrt(np.median(noise))

    def integrate(self, log_integrand: Callable[[FloatArray], FloatArray]) -> Reference:
        """Over t. Where its terms overflow, it counts as zero."""

        def safely(t: FloatArray) -> FloatArray:
            with np.errstate(all="ignore"):
                values = log_integrand(t)
            return np.where(values < np.inf, values, -np.inf)

        if not self.size:
            return Reference(float(safely(np.zeros((1, 0)))[0]))
        return self._integrate(safely)

    def _integrate(self, log_integrand: Callable[[FloatArray], FloatArray]) -> Reference:
        grid = quadrature.integrate(lambda t: log_integrand(t[:, None]))
        return Reference(float(grid.log_integral), float(grid.error), "quadrature")


def _triangular(root: FloatArray) -> FloatArray:
    """A square, lower-triangular root of the same covariance."""
    return np.linalg.qr(np.nan_to_num(root).mT, mode="r").mT


class _OfMixture(Contrasts):
    def __init__(self, model: Model[Any], posterior: MixturePosterior) -> None:
        super().__init__(model, posterior)
        self.size = int(not isinstance(posterior, ClosedFormPosterior))
        self._spectrum = posterior._spectrum

    def _given(self, t: FloatArray) -> Conditionals:
        return self._posterior._given(self._spectrum, t.sum(1))

    def _root(self, rows: FloatArray, variance: FloatArray, ratio: FloatArray) -> FloatArray:
        along, rest = self._spectrum.split_rows(rows)
        rest = _triangular(rest) if rest.size else rest
        parts = along * np.sqrt(variance)[:, None], rest / np.sqrt(ratio)[:, None, None]
        return _triangular(np.concatenate(parts, axis=2))

    def posterior(self, rows: FloatArray, t: FloatArray) -> Law:
        spectrum, given = self._spectrum, self._given(t)
        shift = spectrum.location(given.ratio)[..., 0] @ spectrum.split_rows(rows)[0].T
        root = self._root(rows, spectrum.variance(given.ratio), given.ratio)
        location = rows @ spectrum.origin[:, 0] + shift
        return Law(given.log_joint, location, root, given.noise_estimate, given.noise_df)

    def prior(self, rows: FloatArray, t: FloatArray) -> Law:
        """The data's share is taken back out of the posterior's noise, and out of p(y, t)."""
        spectrum, given = self._spectrum, self._given(t)
        variance = np.outer(1 / given.ratio, np.ones_like(spectrum.singular))
        location = np.tile(rows @ spectrum.origin[:, 0], (len(t), 1))
        root, noise = self._root(rows, variance, given.ratio), given.noise_estimate
        if not self._model.proper:
            return Law(np.zeros(len(t)), location, root, np.ones(len(t)), np.inf)
        if np.isinf(df := given.noise_df - spectrum.factor.rows):
            fit = Conditionals.known_noise(spectrum, noise)
        else:
            noise = (given.noise_df * noise - spectrum.misfit(given.ratio)) / df
            fit = Conditionals.inverse_gamma_noise(spectrum, given.ratio, df / 2, df * noise / 2)
        return Law(given.log_joint - fit.log_joint, location, root, noise, df)

    def is_flat(self, row: FloatArray) -> bool:
        return bool(row[: self._spectrum.flat].any())

    def scales(self, count: int, rng: Generator) -> FloatArray:
        grid = self._posterior._grid
        return rng.choice(grid.nodes, (count, self.size), p=grid.weights)

    def _unit_prior_draws(self, count: int, rng: Generator) -> FloatArray:
        model = self._model
        assert isinstance(model, ConjugateModel)
        return np.array([model._draw_prior(self._spectrum.factor, rng)["w"] for _ in range(count)])


class _OfScales(Contrasts):
    def __init__(self, model: Model[Any], posterior: IntegratedPosterior) -> None:
        super().__init__(model, posterior)
        self._route = cast(GaussianGivenScales, posterior._integrable)
        self._integrand = posterior._rule.integrand
        self.size = len(self._integrand.highest.centre)
        self._flat = posterior.factor.rows - self._route._df

    def posterior(self, rows: FloatArray, t: FloatArray) -> Law:
        route = self._route
        prior, reduced = route._reduced(t)
        mean, root = route._elimination.weights(reduced)
        noise, df = reduced.misfit / route._df, float(route._df)
        if prior.noise_sd is not None:
            noise, df = prior.noise_sd**2, np.inf
        location = (route._origin + mean) @ rows.T
        return Law(route.log_marginal(t), location, _triangular(rows @ root), noise, df)

    def prior(self, rows: FloatArray, t: FloatArray) -> Law:
        prior, flat = self._route._roots(t), self._flat
        root = prior.weight_root[:, flat:, flat:]
        log_weight = prior.log_density - np.log(np.abs(root.diagonal(0, 1, 2))).sum(1)
        spread = _triangular(rows[:, flat:] @ np.linalg.inv(root))
        noise = np.ones(len(t)) if prior.noise_sd is None else prior.noise_sd**2
        return Law(
            log_weight, np.tile(rows @ self._route._origin, (len(t), 1)), spread, noise, np.inf
        )

    def is_flat(self, row: FloatArray) -> bool:
        return bool(row[: self._flat].any())

    def scales(self, count: int, rng: Generator) -> FloatArray:
        nodes = self._posterior._rule
        return nodes.points[rng.choice(len(nodes.points), count, p=nodes.weights)]

    def _unit_prior_draws(self, count: int, rng: Generator) -> FloatArray:
        return self._route.joint.draw_prior(count, rng)["w"]

    def _integrate(self, log_integrand: Callable[[FloatArray], FloatArray]) -> Reference:
        cost = 3 * self._integrand.nanoseconds
        density = rule.in_blocks(log_integrand, cost)
        if self.size == 1:
            with suppress(ValueError):  # a scale whose tails leave floating point
                return super()._integrate(density)
        peaks = [climb(density, peak.centre, peak.root) for peak in self._integrand.peaks]
        moved = replace(self._integrand, log_density=log_integrand, peaks=peaks, nanoseconds=cost)
        return rule.integrate(moved).reference
