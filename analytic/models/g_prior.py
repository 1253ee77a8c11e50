"""Zellner's g-prior, and what its mixtures over g share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import FloatArray, Parameters
from analytic.base import P
from analytic.conjugate import ClosedFormPosterior, ConjugateModel
from analytic.factor import Factor
from analytic.marginal import Marginal
from analytic.mixture import Conditionals, MixturePosterior
from analytic.positive_matrix import PositiveMatrix
from analytic.quadrature import DivergentIntegralError
from analytic.spectrum import Spectrum
from analytic.structure import Support


class GFamily(ConjugateModel[P]):
    """slopes ~ N(0, g σ² (XcᵀXc)⁻¹), with the improper density 1/σ² on (intercept, σ²)."""

    proper: ClassVar[bool] = False
    evidence_of = "y given X, under the improper density 1/σ² on (intercept, σ²)"

    def _spectrum(self, factor: Factor) -> Spectrum:
        """θ = Rw holds the intercept at the columns' means, then whitened slopes."""
        name, size = type(self).__name__, factor.columns
        factor.require_one_response(name)
        if not factor.has_intercept:
            raise ValueError(f"{name} needs an intercept: a first column of ones")
        factor.require_full_rank(name)
        y = factor.triangle[:, -1]
        rounding = factor.resolution * np.linalg.norm(y)
        if np.linalg.norm(y[1:]) <= rounding:
            raise ValueError(f"{name} has no proper posterior when y is constant")
        leftover = factor.leftover * (np.abs(factor.leftover) > rounding)
        root = PositiveMatrix(factor.design)
        axes, singular = np.eye(size), np.ones(size)
        return Spectrum(
            factor, np.zeros((size, 1)), root, axes, singular, factor.response, leftover, 1
        )

    def _draw_given(self, g: float, factor: Factor, rng: Generator) -> dict[str, FloatArray]:
        """The intercept at the columns' means is 0 and σ² is 1, as they have no distribution.

        Their prior is the right Haar measure of shifts and scalings of y, so ranks among
        posterior draws are uniform whichever values they take.
        """
        theta = np.sqrt(g) * rng.standard_normal(factor.columns)
        theta[0] = 0
        w = PositiveMatrix(factor.design).solve_root(theta)
        return {"w": w, "noise_variance": np.asarray(1.0)}


def _conditionals(spectrum: Spectrum, g: FloatArray, log_prior: Any = 0) -> Conditionals:
    df, misfit = spectrum.factor.rows - 1, spectrum.misfit(1 / g)
    fit = (
        spectrum.log_volume(1 / g)
        - np.log(spectrum.factor.design[0, 0])
        + special.gammaln(df / 2)
        - df / 2 * np.log(np.pi * misfit)
    )
    return Conditionals(fit + log_prior, 1 / g, misfit / df, df)


@dataclass(frozen=True, kw_only=True)
class GPrior(GFamily["GPriorPosterior"]):
    """slopes ~ N(0, g σ² (XcᵀXc)⁻¹), with the improper density 1/σ² on (intercept, σ²)."""

    g: float

    def __post_init__(self) -> None:
        self._check(g="positive")

    def rescaled(self, factor: float) -> Self:
        return replace(self, g=self.g * factor**2)

    def fit_factor(self, factor: Factor) -> "GPriorPosterior":
        return GPriorPosterior(self._spectrum(factor), self._given)

    def _given(self, spectrum: Spectrum, t: FloatArray) -> Conditionals:
        return _conditionals(spectrum, np.full_like(t, self.g))

    def _draw_prior(self, factor: Factor, rng: Generator) -> dict[str, FloatArray]:
        return self._draw_given(self.g, factor, rng)


class GPriorPosterior(ClosedFormPosterior):
    """Normal-inverse-gamma. Leaving a row out keeps the prior of the whole design."""

    def _log_evidence_of(self, factor: Factor) -> float:
        # The prior is the slopes' own rows of R, over √g, with responses of zero.
        prior = self.factor.triangle[1 : self.factor.columns] * np.sqrt(self._ratio)
        prior[:, -1] = 0
        diagonal = np.diag((factor + replace(factor, triangle=prior)).triangle)
        df = factor.rows - 1
        if df < 1 or diagonal[-1] <= factor.resolution * np.linalg.norm(factor.triangle[:, -1]):
            raise ValueError("without one of the rows y is constant, and the posterior improper")
        log_volume = np.log(np.diag(prior, 1)).sum() - np.log(diagonal[:-1]).sum()
        log_fit = special.gammaln(df / 2) - df / 2 * np.log(np.pi * diagonal[-1] ** 2)
        return float(factor.log_row_precision / 2 + log_volume + log_fit)


class GMixture(GFamily["GMixturePosterior"]):
    """A g-prior with a prior on g."""

    @abstractmethod
    def log_prior(self, log_g: FloatArray, rows: int) -> FloatArray:
        """The log density of log g."""

    @abstractmethod
    def _draw_g(self, rows: int, rng: Generator) -> float: ...

    def fit_factor(self, factor: Factor) -> "GMixturePosterior":
        spectrum = self._spectrum(factor)
        try:
            return GMixturePosterior(spectrum, self._given)
        except DivergentIntegralError:
            if spectrum.leftover.any():
                raise
            name = type(self).__name__
            raise ValueError(f"the fit is perfect, so {name}'s evidence is infinite") from None

    def _given(self, spectrum: Spectrum, t: FloatArray) -> Conditionals:
        """t = log g."""
        return _conditionals(spectrum, np.exp(t), self.log_prior(t, spectrum.factor.rows))

    def _draw_prior(self, factor: Factor, rng: Generator) -> dict[str, FloatArray]:
        g = self._draw_g(factor.rows, rng)
        return {**self._draw_given(g, factor, rng), "g": np.asarray(g)}


class GMixturePosterior(MixturePosterior):
    """Normal-inverse-gammas mixed over g."""

    @property
    def supports(self) -> dict[str, Support]:
        return {**super().supports, "g": "positive"}

    def _to_named(self, t: FloatArray, noise_variance: FloatArray) -> dict[str, FloatArray]:
        return {"noise_variance": noise_variance, "g": np.exp(t)}

    def _from_named(self, parameters: Parameters) -> tuple[FloatArray, Any]:
        t = np.log(parameters["g"])
        return t, -t

    def _other_marginals(self) -> dict[str, Marginal]:
        return {**super()._other_marginals(), "g": self._exp_t}
