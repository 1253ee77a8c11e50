"""The route for Gaussian noise, and weights and effects that are Gaussian given a few scales.

Those are integrated out exactly, and quasi-Monte Carlo takes the integral over the scales.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import linalg, special, stats

from analytic.arrays import LOG_2PI, FloatArray, typical_size
from analytic.base import NoReferenceError, Posterior
from analytic.parts.joint import Joint
from analytic.parts.noise import ConjugateNoise, HalfNormalNoise
from analytic.parts.slopes import ScaleMixture, ShapedSlopes
from analytic.parts.weights import WeightPrior
from analytic.routes.elimination import Elimination, Reduced
from analytic.routes.integration.peak import Peak, climb
from analytic.routes.integration.posterior import Integrable, IntegratedPosterior, Outer
from analytic.routes.integration.rule import ReferenceIntegrand, in_blocks, require_affordable
from analytic.routes.integration.summits import Summits, with_outliers

_MAX_COLUMNS = 60
_GOALS = ((2e-3, 1e10),)  # when there is a dimension for each slope
_LANDMARKS, _SEARCH_NANOSECONDS = 100, 2e8


def over_scales(joint: Joint) -> Posterior | None:
    noise, weights = joint.family, joint.weights
    if not (
        isinstance(noise, ConjugateNoise | HalfNormalNoise) and isinstance(weights, WeightPrior)
    ):
        return None
    slopes = weights.slopes
    if isinstance(slopes, ShapedSlopes):
        groups = joint.data.rows.groups
        return None if groups else IntegratedPosterior(_Tilted(joint, noise, weights, slopes))
    if slopes is None or isinstance(slopes, ScaleMixture):
        return IntegratedPosterior(_OverParts(joint, noise, weights, slopes))
    return None


class PriorRoots(NamedTuple):
    """What some points say of the prior. Each root is of a precision, in units of the noise's.

    `log_density` is that of the points, plus the log determinant of `weight_root` where that is
    proper. If `noise_sd` is None, σ² has the density 1/σ² and is integrated out too.
    """

    parameters: dict[str, FloatArray]
    log_density: FloatArray
    weight_root: FloatArray
    group_roots: Sequence[FloatArray]
    noise_sd: FloatArray | None


class GaussianGivenScales(Integrable):
    """`origin` is the weights' prior mean, and `flat` of them have a flat prior."""

    is_conditionally_gaussian = True

    def __init__(self, joint: Joint, origin: FloatArray, flat: int = 0) -> None:
        data, rows = joint.data, joint.data.rows
        self.joint, self._origin, self._df = joint, origin, joint.factor.rows - flat
        self._residual = data.y - rows.X @ origin - rows.shift
        self._elimination = Elimination(rows.X, self._residual, data.row_precision, rows.groups)

    @abstractmethod
    def _roots(self, points: FloatArray) -> PriorRoots: ...

    def _reduced(self, points: FloatArray) -> tuple[PriorRoots, Reduced]:
        prior = self._roots(points)
        return prior, self._elimination.reduce(prior.weight_root, prior.group_roots)

    def log_marginal(self, points: FloatArray) -> FloatArray:
        """log p(y, points)."""
        (prior, reduced), half = self._reduced(points), self._df / 2
        if prior.noise_sd is None:
            fit = special.gammaln(half) - half * np.log(np.pi * reduced.misfit)
        else:
            variance = prior.noise_sd**2
            fit = -half * (LOG_2PI + np.log(variance)) - reduced.misfit / (2 * variance)
        return (
            prior.log_density + reduced.log_volume + fit + self.joint.factor.log_row_precision / 2
        )

    def _climbed(self, starts: FloatArray) -> ReferenceIntegrand:
        """`log_marginal`, with the peaks that are reached from these points."""
        factor, cost = self.joint.factor, self._elimination.nanoseconds
        require_affordable(cost, starts.shape[1])
        density = in_blocks(self.log_marginal, cost)
        peaks = [climb(density, start, np.eye(len(start))) for start in starts]
        prior, reduced = self._reduced(max(peaks, key=lambda peak: peak.height).centre[None])
        spread = np.sqrt(reduced.misfit) if prior.noise_sd is None else prior.noise_sd
        if spread[0] <= 100 * factor.resolution * np.linalg.norm(factor.triangle[:, -1]):
            raise ValueError("the fit is perfect, so the evidence is infinite")
        return ReferenceIntegrand(self.log_marginal, peaks, cost)

    def _with_noise(
        self, points: FloatArray, rng: Generator
    ) -> tuple[dict[str, FloatArray], Reduced, FloatArray]:
        prior, reduced = self._reduced(points)
        if prior.noise_sd is not None:
            return prior.parameters, reduced, prior.noise_sd
        uniform = special.ndtr(rng.standard_normal((len(points),)))
        variance = reduced.misfit / (2 * special.gammaincinv(self._df / 2, uniform))
        return prior.parameters | {"noise_variance": variance}, reduced, np.sqrt(variance)

    def outer(self, points: FloatArray, rng: Generator) -> Outer:
        parameters, reduced, noise_sd = self._with_noise(points, rng)
        mean, root = self._elimination.weights(reduced)
        return Outer({"w": self._origin + mean, **parameters}, noise_sd[:, None, None] * root)

    def complete(self, points: FloatArray, rng: Generator) -> dict[str, FloatArray]:
        parameters, reduced, noise_sd = self._with_noise(points, rng)
        w, effects = self._elimination.draw(reduced, noise_sd, rng)
        return {"w": self._origin + w, **parameters, **self.joint.effects.named(effects)}


class _OverParts(GaussianGivenScales):
    """A point is that of the slopes' scales, then the groups', then the noise's: any that exist."""

    def __init__(
        self,
        joint: Joint,
        noise: ConjugateNoise | HalfNormalNoise,
        weights: WeightPrior,
        slopes: ScaleMixture | None,
    ) -> None:
        if slopes and (columns := len(weights.mean)) > _MAX_COLUMNS:
            raise NoReferenceError(
                f"integration over the scales takes up to {_MAX_COLUMNS} columns, not {columns}"
            )
        super().__init__(joint, weights.mean)
        self._noise, self._head, self._slopes = noise, weights.root, slopes
        self._groups = joint.effects.scales
        sds = [*range(len(self._groups.scale))]  # half-normal, so their posteriors may reach zero
        if isinstance(noise, ConjugateNoise):
            sd, others = self._conjugate_start(noise)
        else:
            (sd, others), sds = self._half_normal_starts(), [*sds, self._groups.size]
        own = slopes.start(self._slope_size(sd), sd) if slopes else np.empty(0)
        self._starts = np.hstack([np.tile(own, (len(others), 1)), others])
        self._ends = np.cumsum([len(own), self._groups.size, len(noise.supports)])
        self._sds = [len(own) + column for column in sds]

    @property
    def _about_mean(self) -> FloatArray:
        first = int(self.joint.data.has_intercept)
        return self.joint.factor.triangle[first:, first:]

    def _slope_size(self, sd: float) -> float:
        """At which the slopes together would move y by `sd`."""
        return sd * np.sqrt(self._df) / (np.linalg.norm(self._about_mean[:, :-1]) or 1)

    def _conjugate_start(self, noise: ConjugateNoise) -> tuple[float, FloatArray]:
        """A noise sd that leaves half of y's variance to the slopes, and its point."""
        variance = noise.mode(float((self._about_mean[:, -1] ** 2).sum()) / 2, self._df)
        others = np.zeros((1, self._groups.size + len(noise.supports)))
        others[:, self._groups.size :] = np.log(variance)
        return np.sqrt(variance), others

    def _half_normal_starts(self) -> tuple[float, FloatArray]:
        """If y is far from its prior mean, any one sd might account for it, as a mode."""
        residual, groups = self._residual[:, None], self.joint.data.rows.groups
        near, far = (np.log(typical_size(residual, centred)[0]) for centred in (True, False))
        units = np.log(np.concatenate([*(typical_size(g.Z, False) for g in groups), [1]]))
        logs = near - 1 - units + np.vstack([0 * units, (far - near + 2) * np.eye(len(units))])
        correlations = self._groups.size + 1 - len(units)
        return np.exp(near - 1), np.insert(logs, [-1] * correlations, 0, axis=1)

    def _roots(self, points: FloatArray) -> PriorRoots:
        own, of_groups, of_noise, _ = np.hsplit(points, self._ends)
        (parameters, log_density), (noise, log_noise) = (
            self._groups.at(of_groups),
            self._noise.at(of_noise),
        )
        sd, k = np.broadcast_to(self._noise.noise_sd(noise), len(points)), len(self._head)
        root, unit = np.zeros((len(points), *[len(self._origin)] * 2)), sd[:, None, None]
        root[:, :k] = self._head
        if self._slopes:
            scales, log_scales = self._slopes.at(own)
            root[:, k:, k:] = self._slopes.precision_root(own, scales, sd)
            parameters, log_density = parameters | scales, log_density + log_scales
        root *= unit
        log_density += log_noise + np.log(np.abs(np.diagonal(root, axis1=1, axis2=2))).sum(1)
        group_roots = [unit * np.linalg.inv(each) for each in self._groups.roots(parameters)]
        return PriorRoots(parameters | noise, log_density, root, group_roots, sd)

    def integrand(self) -> ReferenceIntegrand:
        if not self._starts.size:
            raise NoReferenceError("the prior is a plain Gaussian: KnownNoise is its exact model")
        plain = replace(self._climbed(self._starts), sds=self._sds)
        if not self._slopes:
            return plain
        plain = replace(
            plain, goals=_GOALS, nanoseconds=plain.nanoseconds + self._slopes.nanoseconds
        )
        landmarks = self._slopes.landmarks(_LANDMARKS, rng := np.random.default_rng(0))
        return plain if landmarks is None else searched(plain, with_outliers(landmarks, rng))


def searched(plain: ReferenceIntegrand, starts: FloatArray) -> ReferenceIntegrand:
    """With every mode that a search finds, from `starts` for a point's first coordinates."""
    first, cost = plain.highest, plain.nanoseconds
    scattered, size = np.tile(first.centre, (len(starts), 1)), len(first.centre)
    scattered[:, : starts.shape[1]] = starts
    crowd = int(np.clip(_SEARCH_NANOSECONDS / (20 * size * cost), 8, 64))
    found = Summits(in_blocks(plain.log_density, cost), scattered, np.ones(size), crowd, [first])
    for other in plain.peaks:
        found.add(other)
    if not found.search().complete:
        raise NoReferenceError("the posterior of the scales has too many modes to integrate")
    return replace(plain, peaks=found.peaks, separate=True)


class _Tilted(_OverParts):
    """For slopes that are not Gaussian given the scales, and so cannot be integrated out.

    A point goes on with the weights, whitened by the posterior that a Gaussian prior of the same
    sds would give them. The integrand is then that Gaussian model's, times a ratio of priors.
    """

    _slopes: ShapedSlopes

    def _weights(self, points: FloatArray) -> tuple[dict[str, FloatArray], FloatArray]:
        """Every parameter, and the noise sd."""
        prior, reduced = self._reduced(points)
        (mean, root), sd = self._elimination.weights(reduced), np.asarray(prior.noise_sd)
        spread = (root @ points[:, self._ends[-1] :, None])[..., 0] * sd[:, None]
        return {"w": self._origin + mean + spread, **prior.parameters}, sd

    def _log_tilted(self, points: FloatArray) -> FloatArray:
        (parameters, sd), whitened = self._weights(points), points[:, self._ends[-1] :]
        tilt = self._slopes.log_tilt(parameters["w"][:, len(self._head) :], parameters, sd)
        return self.log_marginal(points) + stats.norm.logpdf(whitened).sum(1) + tilt

    def integrand(self) -> ReferenceIntegrand:
        plain, size = super().integrand(), len(self._origin)
        peaks = [
            Peak(np.append(centre, np.zeros(size)), linalg.block_diag(root, np.eye(size)), height)
            for centre, root, height in plain.peaks
        ]
        cost = 2.5 * plain.nanoseconds
        return replace(plain, log_density=self._log_tilted, peaks=peaks, nanoseconds=cost)

    outer = Integrable.outer

    def complete(self, points: FloatArray, rng: Generator) -> dict[str, FloatArray]:
        return self._weights(points)[0]
