"""Models whose weights and effects are Gaussian, given a few scales."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special, stats

from analytic.arrays import LOG_2PI, FloatArray, Parameters
from analytic.covariates import Covariates
from analytic.groups.effects import Grouped
from analytic.groups.elimination import Elimination, Reduced
from analytic.groups.strata import Strata, stratify
from analytic.integration.integrable import Outer
from analytic.integration.peak import climb
from analytic.integration.rule import Integrand, in_blocks, require_affordable
from analytic.likelihood import Gaussian, Likelihood
from analytic.marginal import Mixture
from analytic.structure import Data, Forecast, Forecaster, Sample

_STRATA = 48


class Scales(NamedTuple):
    """What some points say of the prior. Each root is of a precision, in units of the noise's.

    `log_density` is that of the points, plus the log determinant of `weight_root` where that is
    proper. If `noise_sd` is None, σ² has the density 1/σ² and is integrated out too.
    """

    parameters: dict[str, FloatArray]
    log_density: FloatArray
    weight_root: FloatArray
    group_roots: Sequence[FloatArray]
    noise_sd: FloatArray | None


class GaussianGivenScales(Grouped):
    """`origin` is the weights' prior mean, and `flat` of them have a flat prior."""

    def __init__(self, data: Data, origin: FloatArray, flat: int = 0) -> None:
        super().__init__(data, has_noise=True)
        self._origin, self._df = origin, len(data.y) - flat

    @abstractmethod
    def _scales(self, points: FloatArray) -> Scales: ...

    @abstractmethod
    def _starts(self) -> FloatArray:
        """Points from which to look for modes."""

    @property
    def _sds(self) -> Sequence[int]:
        """As in `Integrand`."""
        return ()

    def _noise_variance(self, parameters: Parameters) -> FloatArray:
        return parameters["noise_variance"]

    def _likelihood(
        self, parameters: Parameters, rows: Covariates, row_precision: FloatArray
    ) -> Likelihood:
        noise = self._noise_variance(parameters)[:, None, None]
        return Gaussian(self._predictor(parameters, rows), noise, row_precision)

    def forecaster(self, sample: Sample) -> Forecaster:
        draws, covariances = sample.draws, self._all_covariances(sample.draws)
        noise = self._noise_variance(draws)
        members = (
            [*np.arange(len(noise))[:, None]]
            if sample.sharp
            else stratify(self._log_scales(draws), _STRATA)
        )
        strata = Strata(draws["w"], self._all_effects(draws), members)
        noise, covariances, weights = *map(strata.average, (noise, covariances)), strata.weights

        def forecast(rows: Covariates, row_precision: FloatArray) -> Forecast:
            known, new = self._known_and_new(rows)
            means, variances = strata.moments(rows.X, known)
            means += 0 if rows.offset is None else rows.offset[:, None]
            variances += new @ covariances.T
            mean, noises = means @ weights, noise / row_precision[:, None]
            parts = noises @ weights, (variances + (means - mean[:, None]) ** 2) @ weights
            normals = stats.norm(), means, np.sqrt(variances + noises), weights
            return Forecast(
                *parts, Mixture(mean, np.add(*parts), *normals, effective_size=sample.size)
            )

        return forecast

    def _log_scales(self, draws: Parameters) -> FloatArray:
        """Of a typical row's variance, in a fitted group and in a new one; and, as they matter
        less, a fraction of those of the scales themselves.
        """
        noise = self._noise_variance(draws) / self.data.row_precision.mean()
        added = [
            np.einsum("dij,ik,dkj->d", root, group.Z.T @ group.Z / len(group.Z), root)
            for group, root in zip(self.groups.values(), self._group_roots(draws), strict=True)
        ]
        scales = [draws[name] for name, kind in self.supports.items() if kind == "positive"]
        variances = np.column_stack([noise, *(noise + each for each in added)])
        return np.hstack([np.log(variances), np.log(np.column_stack(scales)) / 20])

    @cached_property
    def _elimination(self) -> Elimination:
        rows, y, row_precision, _ = self.data
        y = y - rows.X @ self._origin - (0 if rows.offset is None else rows.offset)
        return Elimination(rows.X, y, row_precision, rows.groups)

    def _reduced(self, points: FloatArray) -> tuple[Scales, Reduced]:
        scales = self._scales(points)
        return scales, self._elimination.reduce(scales.weight_root, scales.group_roots)

    def log_marginal(self, points: FloatArray) -> FloatArray:
        """log p(y, points)."""
        (scales, reduced), half = self._reduced(points), self._df / 2
        if scales.noise_sd is None:
            fit = special.gammaln(half) - half * np.log(np.pi * reduced.misfit)
        else:
            variance = scales.noise_sd**2
            fit = -half * (LOG_2PI + np.log(variance)) - reduced.misfit / (2 * variance)
        return scales.log_density + reduced.log_volume + fit + self.factor.log_row_precision / 2

    def integrand(self) -> Integrand:
        starts, cost = self._starts(), self._elimination.nanoseconds
        require_affordable(cost, starts.shape[1])
        density = in_blocks(self.log_marginal, cost)
        peaks = [climb(density, start, np.eye(len(start))) for start in starts]
        highest = max(peaks, key=lambda peak: peak.height).centre[None]
        scales, reduced = self._reduced(highest)
        rounding = 100 * self.factor.resolution * np.linalg.norm(self.factor.triangle[:, -1])
        spread = np.sqrt(reduced.misfit) if scales.noise_sd is None else scales.noise_sd
        if spread[0] <= rounding:
            raise ValueError("the fit is perfect, so the evidence is infinite")
        return Integrand(self.log_marginal, peaks, cost, self._sds)

    def _with_noise(
        self, points: FloatArray, rng: Generator
    ) -> tuple[dict[str, FloatArray], Reduced, FloatArray]:
        scales, reduced = self._reduced(points)
        if scales.noise_sd is not None:
            return scales.parameters, reduced, scales.noise_sd
        uniform = special.ndtr(rng.standard_normal((len(points),)))
        variance = reduced.misfit / (2 * special.gammaincinv(self._df / 2, uniform))
        return scales.parameters | {"noise_variance": variance}, reduced, np.sqrt(variance)

    def outer(self, points: FloatArray, rng: Generator) -> Outer:
        parameters, reduced, noise_sd = self._with_noise(points, rng)
        mean, root = self._elimination.weights(reduced)
        return Outer({"w": self._origin + mean, **parameters}, noise_sd[:, None, None] * root)

    def complete(self, points: FloatArray, rng: Generator) -> dict[str, FloatArray]:
        parameters, reduced, noise_sd = self._with_noise(points, rng)
        w, effects = self._elimination.draw(reduced, noise_sd, rng)
        return {"w": self._origin + w, **parameters, **self._named_effects(effects)}
