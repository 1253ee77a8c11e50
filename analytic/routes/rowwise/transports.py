"""Slopes as a function of nearly standard normal scores, under a prior that is not Gaussian.

The likelihood is taken for a quadratic, times which the prior can be drawn from all but exactly.
The change of variables is exact however poor that quadratic is.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy import special

from analytic.arrays import LOG_2PI, FloatArray, Parameters
from analytic.base import NoReferenceError
from analytic.parts.slopes import ScaleMixture, ShapedSlopes, Spiked
from analytic.routes.enumeration import MAX_SLOPES
from analytic.routes.integration.peak import Peak, climb
from analytic.routes.integration.rule import ReferenceIntegrand
from analytic.routes.integration.summits import with_outliers
from analytic.routes.scales import searched


class Quadratic(NamedTuple):
    """A log likelihood: ``pull @ w - w @ precision @ w / 2``."""

    pull: FloatArray
    precision: FloatArray

    def drawn(self, prior: FloatArray, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Slopes under Gaussians of these precisions, and the log Jacobian from the scores."""
        total = self.precision + prior
        # Only the proposal is changed by this ridge, which lets a singular one be factored.
        total[:, *np.diag_indices(len(self.pull))] *= 1 + 1e-12
        lower = np.linalg.cholesky(total)
        along, w = np.zeros(scores.shape), np.zeros(scores.shape)
        for j in range(w.shape[1]):
            along[:, j] = (self.pull[j] - np.vecdot(lower[:, j], along)) / lower[:, j, j]
        for j in reversed(range(w.shape[1])):
            w[:, j] = (along[:, j] + scores[:, j] - np.vecdot(lower[:, :, j], w)) / lower[:, j, j]
        return w, -_log_determinant(lower)


class Transport(Protocol):
    """`peaks` are those of the prior's own scales, which may be none.

    Independent Gaussians of this `mean` and `sd` stand in for the prior near the posterior.
    """

    peaks: list[Peak]
    mean: FloatArray
    sd: FloatArray
    nanoseconds: float

    def slopes(
        self, own: FloatArray, scores: FloatArray, noise_sd: FloatArray
    ) -> tuple[dict[str, FloatArray], FloatArray, FloatArray]:
        """The named scales, the slopes, and the log prior density of `own` and the scores."""


class GivenScales:
    """For slopes that are Gaussian given the scales, or are drawn as if they were."""

    def __init__(
        self, prior: ScaleMixture, fit: Quadratic, size: FloatArray, noise_sd: float
    ) -> None:
        self._prior, self._fit, self._noise_sd = prior, fit, noise_sd
        self.nanoseconds = 1500.0 + 40 * prior.count**2 + 2 * prior.nanoseconds
        start = prior.start(float(np.median(size)), noise_sd)
        self.peaks = [Peak(start, np.eye(0), 0.0)]
        if start.size:
            first = climb(self._log_marginal, start, np.eye(len(start)))
            self.peaks, rng = [first], np.random.default_rng(0)
            if (landmarks := prior.landmarks(100, rng)) is not None:
                plain = ReferenceIntegrand(self._log_marginal, [first], self.nanoseconds)
                self.peaks = [*searched(plain, with_outliers(landmarks, rng)).peaks]
        root = self._roots(self.peaks[0].centre[None], np.array([noise_sd]))[2][0]
        self.mean, self.sd = np.zeros(prior.count), np.linalg.norm(np.linalg.inv(root), axis=1)

    def _roots(
        self, own: FloatArray, noise_sd: FloatArray
    ) -> tuple[dict[str, FloatArray], FloatArray, FloatArray]:
        scales, log_prior = self._prior.at(own)
        return scales, log_prior, self._prior.precision_root(own, scales, noise_sd)

    def _log_marginal(self, own: FloatArray) -> FloatArray:
        _, log_prior, root = self._roots(own, np.full(len(own), self._noise_sd))
        w, log_volume = self._fit.drawn(root.mT @ root, np.zeros((len(own), self._prior.count)))
        return log_prior + _log_determinant(root) + log_volume + w @ self._fit.pull / 2

    def slopes(
        self, own: FloatArray, scores: FloatArray, noise_sd: FloatArray
    ) -> tuple[dict[str, FloatArray], FloatArray, FloatArray]:
        scales, log_prior, root = self._roots(own, noise_sd)
        w, log_volume = self._fit.drawn(root.mT @ root, scores)
        return scales, w, log_prior + log_volume + self._log_slopes(w, scales, root, noise_sd)

    def _log_slopes(
        self, w: FloatArray, scales: Parameters, root: FloatArray, noise_sd: FloatArray
    ) -> FloatArray:
        if isinstance(self._prior, ShapedSlopes):
            return self._prior.log_slopes(w, scales, noise_sd)
        distance = (np.vecdot(root, w[:, None]) ** 2).sum(1)
        return _log_determinant(root) - (distance + self._prior.count * LOG_2PI) / 2


def _log_determinant(triangles: FloatArray) -> FloatArray:
    return np.log(np.abs(np.diagonal(triangles, axis1=1, axis2=2))).sum(1)


class BySubset:
    """For a spike and a slab. Its one own coordinate is a normal score that picks the subset."""

    def __init__(self, prior: Spiked, fit: Quadratic) -> None:
        if prior.count > MAX_SLOPES:
            raise NoReferenceError(
                f"enumeration takes up to {MAX_SLOPES} slopes, not {prior.count}"
            )
        self._prior, self._fit, self.nanoseconds = prior, fit, 1000.0 + 40 * prior.count**2
        self.peaks = [Peak(np.zeros(1), np.eye(1), 0.0)]
        held = (np.arange(2**prior.count)[:, None] >> np.arange(prior.count) & 1).astype(bool)
        parts = [
            self._given(part, 0.0 * part) for part in np.array_split(held, len(held) // 2048 + 1)
        ]
        means, logs = map(np.concatenate, zip(*parts, strict=True))
        logs += means @ fit.pull - np.vecdot(means, means @ fit.precision) / 2
        # The quadratic is least to be trusted for unlikely subsets, so they get extra points.
        chances = np.array([0.9, 0.09, 0.01]) @ special.softmax(
            np.outer([1, 0.4, 0.1], logs), axis=1
        )
        # Both ends of the score then lead to the rarer ones.
        ranks = np.argsort(-chances)
        order = np.r_[ranks[1::2][::-1], ranks[::2]]
        self._held, self._chances = held[order], chances[order].clip(1e-14)
        alone = 1 / (fit.precision.diagonal() + prior.sd**-2)
        squares = special.softmax(logs) @ (means**2 + held * alone)
        self.mean, self.sd = 0 * alone, np.sqrt(9 * squares + alone / 10).clip(max=prior.sd)

    def _given(self, held: np.ndarray, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The slopes, and the log prior of the subset and the scores."""
        spike = 1e20 * (self._fit.precision.diagonal() + self._prior.sd**-2)
        precisions = np.where(held, self._prior.sd**-2, spike)
        w, log_volume = self._fit.drawn(np.eye(len(spike)) * precisions[:, None], scores)
        idle = ~held * (np.log(spike) - scores**2 - LOG_2PI) / 2
        w = np.where(held, w, 0)
        return w, log_volume + (idle + self._prior.each.log_prior(w + 1e-300 * held)).sum(1)

    def slopes(
        self, own: FloatArray, scores: FloatArray, noise_sd: FloatArray
    ) -> tuple[dict[str, FloatArray], FloatArray, FloatArray]:
        k = np.searchsorted(self._chances.cumsum()[:-1], special.ndtr(own[:, 0]))
        w, log_prior = self._given(self._held[k], scores)
        return {}, w, log_prior - np.log(self._chances[k]) - (own[:, 0] ** 2 + LOG_2PI) / 2
