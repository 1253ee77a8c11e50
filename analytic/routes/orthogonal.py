"""The route for orthogonal columns and known noise: a product of one-dimensional posteriors."""

import numpy as np

from analytic.arrays import FloatArray, Seed, read_only
from analytic.base import NoReferenceError, Posterior, Reference
from analytic.marginal import Marginal, Tabulated
from analytic.parts.joint import Joint
from analytic.quadrature import integrate
from analytic.routes.collapsed import Collapsed, CollapsedPosterior


def by_columns(joint: Joint) -> Posterior | None:
    if not (problem := Collapsed.of(joint)) or not problem.noise.variance:
        return None
    diagonal = np.diag(design := joint.factor.design)
    if len(diagonal) < joint.factor.columns:
        return None
    if not (diagonal.all() and (np.abs(np.triu(design, 1)) <= 1e-13 * diagonal).all()):
        return None
    try:
        return OrthogonalPosterior(problem)
    except NoReferenceError:  # the next route searches for the prior's peaks
        return None


class OrthogonalPosterior(CollapsedPosterior):
    def __init__(self, problem: Collapsed) -> None:
        super().__init__(problem)
        factor = problem.factor
        log_integrals, errors, tables = zip(*map(self._one, range(factor.columns)), strict=True)
        self._weights = Tabulated.stack(list(tables))
        unfitted = problem.noise.log_marginal(np.array((factor.leftover**2).sum()), factor.rows)
        value = sum(log_integrals) + unfitted + factor.log_row_precision / 2
        self._reference = Reference(float(value), sum(errors), "one-dimensional quadratures")

    def _one(self, column: int) -> tuple[float, float, Tabulated]:
        """In t, where w = tiny · sinh t: each side of the cusp is on a log scale of its own."""
        problem, length = self._problem, self.factor.design[column, column]
        estimate, sd = self.factor.response[column, 0] / length, np.sqrt(self._noise_mean) / length
        tiny = 1e-16 * min(sd, problem.width)

        def log_integrand(t: FloatArray) -> FloatArray:
            w, log_slope = tiny * np.sinh(t), np.log(tiny * np.cosh(t))
            return problem.log_prior_of(column, w) - ((w - estimate) / sd) ** 2 / 2 + log_slope

        grid = integrate(log_integrand)
        w, fine = tiny * np.sinh(grid.nodes), grid.refined(log_integrand, 16)
        if problem.landmarks is not None:
            # A narrow peak of the prior can lie between regular nodes, but not between its draws.
            near = estimate + sd * np.linspace(-8, 8, 2000)
            t = np.union1d(fine.nodes, np.arcsinh(np.r_[problem.landmarks, near] / tiny))
            ratios = np.exp((log_integrand(t) - grid.log_integral).clip(max=50))
            if not abs(np.trapezoid(ratios, t) - 1) < 1e-4:
                raise NoReferenceError("the quadrature passed over a peak of the prior")
        mean = grid.weights @ w
        variance = grid.weights @ (w - mean) ** 2
        table = Tabulated.of_density(tiny * np.sinh(fine.nodes), fine.weights, mean, variance)
        return grid.log_integral, grid.error, table

    @property
    def reference(self) -> Reference:
        return self._reference

    @property
    def _noise_mean(self) -> float:
        return self._problem.noise_mode()

    @property
    def mean(self) -> FloatArray:
        return read_only(self._weights.mean)

    @property
    def covariance(self) -> FloatArray:
        return read_only(np.diag(self._weights.variance))

    def marginals(self) -> dict[str, Marginal]:
        return {"w": self._weights}

    def draw(self, size: int, seed: Seed = None) -> dict[str, FloatArray]:
        scores = np.random.default_rng(seed).standard_normal((size, self.factor.columns))
        return {"w": self._weights.at_score(scores)}
