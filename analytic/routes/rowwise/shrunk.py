"""The route's points and modes when the slopes have a prior that is not Gaussian."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from analytic.arrays import FloatArray, Parameters, typical_size
from analytic.base import NoReferenceError
from analytic.parts.slopes import FixedDensity, ScaleMixture, SlopePrior, Spiked
from analytic.routes.enumeration import opened
from analytic.routes.integration.peak import Peak
from analytic.routes.integration.posterior import IntegratedPosterior
from analytic.routes.integration.rule import ReferenceIntegrand
from analytic.routes.rowwise.in_turn import InTurn
from analytic.routes.rowwise.lattices import choose_lattices
from analytic.routes.rowwise.route import OverWeights
from analytic.routes.rowwise.search import Search
from analytic.routes.rowwise.transports import BySubset, GivenScales, Quadratic, Transport
from analytic.routes.rowwise.working import Normal
from analytic.structure import Axes

_MOST_SLOPES = 60
_ROUNDS, _STILL, _APART = 5, 0.3, 4.0  # the last two in posterior sds
_WIDE, _UNBOUNDED = 1e6, 30.0  # sds of a prior, and of a posterior under it, in `_sizes`
_HEAVY = 3.5  # the 99.9% point of a slope's size over its 90% point, which is 3 for the lasso's
_FAINT = 12.0


@dataclass(frozen=True, eq=False)
class _Expansion:
    """The likelihood about a `peak`, by Laplace's approximation.

    `fit` is that of the slopes, with the other coordinates integrated out. Those move by
    ``following @ step`` when the slopes take a step, and have the root `rest` about that.
    """

    peak: Peak
    fit: Quadratic
    following: FloatArray
    rest: FloatArray
    transport: Transport


class OverSlopes(OverWeights):
    """A point is the likelihood's, with scores in place of the slopes.

    The scales of the slopes' prior stand before the intercept.
    """

    @property
    def _slopes(self) -> SlopePrior:
        assert self._prior.slopes
        return self._prior.slopes

    @property
    def _first(self) -> int:
        """The first slope's place in the likelihood's point."""
        return self._likelihood.size - self._slopes.count

    def _placed(self, points: FloatArray) -> tuple[FloatArray, dict[str, FloatArray], FloatArray]:
        return self._through(self._expansion, points)

    def _through(
        self, about: _Expansion, points: FloatArray
    ) -> tuple[FloatArray, dict[str, FloatArray], FloatArray]:
        lead, first, stop = self._likelihood.lead, self._first, self._likelihood.size
        own = slice(lead, lead + len(about.transport.peaks[0].centre))
        placed = np.delete(points, own, axis=1)
        noise_sd = np.broadcast_to(self._noise_sd(placed), len(points))
        scales, w, log_prior = about.transport.slopes(
            points[:, own], placed[:, first:stop], noise_sd
        )
        placed[:, :first] += (w - about.peak.centre[first:]) @ about.following.T
        placed[:, first:stop] = w
        return placed, scales, log_prior + super()._placed(placed)[2]

    def _noise_sd(self, points: FloatArray) -> FloatArray:
        return self.joint.family.noise_sd(self._likelihood.unknowns(points)[0])

    @np.errstate(over="raise", invalid="raise")
    def integrand(self) -> ReferenceIntegrand:
        if (count := self._slopes.count) > _MOST_SLOPES:
            raise NoReferenceError(f"integration takes up to {_MOST_SLOPES} slopes, not {count}")
        self._expansion = about = self._heaviest()
        choose_lattices(self._likelihood, [about.peak])
        return self._about(self._peaks(about), count, about.transport.nanoseconds)

    def _peaks(self, about: _Expansion) -> list[Peak]:
        """Without their scores."""
        lead, first, peaks = self._likelihood.lead, self._first, []
        for centre, root, height in about.transport.peaks:
            order = np.r_[:lead, first : first + len(centre), lead:first]
            both = np.append(about.peak.centre[:first], centre), linalg.block_diag(about.rest, root)
            peaks.append(Peak(both[0][order], both[1][order], about.peak.height + height))
        return peaks

    @cached_property
    def _sizes(self) -> FloatArray:
        """At which each slope would account for as much of η as the data suggest there is."""
        rows = self._likelihood.rows
        columns = rows.covariates.X[:, -self._slopes.count :]
        centred = self._first > self._likelihood.lead
        return typical_size(rows.guess[:, None], centred) / typical_size(columns, centred)

    @cached_property
    def _draws(self) -> FloatArray:
        """Of the size of a slope that is not zero."""
        count = -(-20_000 // self._slopes.count)
        sizes = np.abs(self._slopes.draw(np.ones(count), np.random.default_rng(0))[1])
        return sizes[sizes > 0] if sizes.any() else self._sizes

    def _search(self, mean: FloatArray, sd: FloatArray) -> Search:
        """Under the intercept's own prior, and these Gaussians in place of the slopes'."""
        head, k = self._prior.root, len(self._prior.root)
        root = np.vstack([head, np.pad(np.diag(1 / sd), ((0, 0), (k, 0)))])
        level = self._prior.mean[:k] - head[:, k:] @ mean / head.diagonal()
        return Search(self._likelihood, Normal(np.append(level, mean), root))

    def _heaviest(self) -> _Expansion:
        """Noise may explain what a tight prior forbids the slopes, so both ends are tried."""
        wide, narrow = 3 * self._sizes, np.full(self._slopes.count, np.median(self._draws))
        found = [self._settled(wide)]
        if self._likelihood.lead or not self._likelihood.family.log_concave:
            other, (centre, root, _) = self._settled(np.minimum(narrow, wide)), found[0].peak
            if np.linalg.norm(np.linalg.solve(root, other.peak.centre - centre)) > _APART:
                found.append(other)
        masses = [self._log_mass(about) for about in found] if found[1:] else [0.0]
        if np.ptp(masses) < _FAINT and found[1:]:
            raise NoReferenceError("the prior and the data conflict, and each has a mode")
        best = found[int(np.argmax(masses))]
        search = self._search(best.transport.mean, best.transport.sd)
        self._anchor(search, best.peak)
        if not self._likelihood.family.log_concave and search.with_others([best.peak])[1:]:
            raise NoReferenceError(
                "the likelihood has several modes, and the prior is not Gaussian"
            )
        return best

    def _anchor(self, search: Search, peak: Peak) -> None:
        eta = self._likelihood.rows.fixed(peak.centre[self._likelihood.lead :])
        self._likelihood.anchor(peak.centre, search.working(peak.centre, eta))

    def _log_mass(self, about: _Expansion) -> float:
        self._anchor(self._search(about.transport.mean, about.transport.sd), about.peak)
        centre, root, _ = self._peaks(about)[0]
        points, _, log_prior = self._through(about, np.pad(centre, (0, self._slopes.count))[None])
        height = self._likelihood.log_density(points, smooth=True) + log_prior
        return Peak(centre, root, float(height[0])).log_mass

    def _settled(self, sd: FloatArray) -> _Expansion:
        """The expansion and the stand-in prior, each fitted to the other in turn."""
        mean, rows = np.zeros(len(sd)), self._likelihood.rows
        peak = self._search(mean, sd).peaks(thorough=False)[0]
        for _ in range(_ROUNDS):
            about = self._expanded(peak, mean, sd)
            mean, sd = about.transport.mean, about.transport.sd
            eta = rows.fixed(peak.centre[self._likelihood.lead :])
            before, peak = peak, self._search(mean, sd).climbed(peak.centre, eta)
            if np.linalg.norm(np.linalg.solve(peak.root, peak.centre - before.centre)) < _STILL:
                break
        return self._expanded(peak, mean, sd)

    def _expanded(self, peak: Peak, mean: FloatArray, sd: FloatArray) -> _Expansion:
        """About a peak that was found under this stand-in."""
        first = self._first
        lower = np.linalg.qr(np.roll(peak.root, -first, axis=0).T, mode="r").T
        count, w = len(sd), peak.centre[first:]
        inverse = linalg.solve_triangular(lower[:count, :count], np.eye(count), lower=True)
        following = lower[count:, :count] @ inverse
        # In units of the stand-in, the likelihood's precision is the posterior's less one.
        values, axes = np.linalg.eigh((inverse * sd).T @ (inverse * sd))
        # Far from its peak it may not be concave, but the rows can gain only about a nat each.
        slope, rows = (w - mean) / sd**2, self._likelihood.rows.counts.sum()
        root = (
            axes * np.sqrt(np.maximum(values - 1, ((slope * sd) @ axes) ** 2 / rows / 4))
        ).T / sd
        if (flat := self._unbounded(peak)).size:
            # The data would as soon see these slopes at infinity: only the prior's tail holds them.
            along = linalg.pinv(flat[first:] / sd[:, None]) / sd
            kept = np.eye(count) - flat[first:] @ along
            root, slope, following = (
                root @ kept,
                slope @ kept,
                following @ kept + flat[:first] @ along,
            )
        precision = root.T @ root
        fit = Quadratic(slope + precision @ w, precision)
        size = np.hypot(w, np.linalg.norm(lower[:count], axis=1))
        transport: Transport
        if isinstance(self._slopes, ScaleMixture):
            noise_sd = float(self._noise_sd(peak.centre[None])[0])
            transport = GivenScales(self._slopes, fit, size, noise_sd)
            following[self._likelihood.noise] = 0  # the slopes' prior may scale with it
        elif isinstance(self._slopes, Spiked):
            transport = BySubset(self._slopes, fit)
        else:
            assert isinstance(self._slopes, FixedDensity)
            transport = InTurn(self._slopes, fit, size)
        return _Expansion(peak, fit, following, lower[count:, count:], transport)

    def _unbounded(self, peak: Peak) -> FloatArray:
        """Directions, as columns, in which the likelihood does not fall off, if the prior is heavy.

        They are those in which a very wide prior still holds the weights, as under separation.
        """
        low, high = np.quantile(self._draws, [0.9, 0.999])
        if high < _HEAVY * low:
            return np.empty((self._likelihood.size, 0))
        sd, lead = _WIDE * self._sizes, self._likelihood.lead
        eta = self._likelihood.rows.fixed(peak.centre[lead:])
        root = np.linalg.inv(self._search(0 * sd, sd).working(peak.centre, eta).weights.root)
        _, spreads, axes = np.linalg.svd(
            root[-len(sd) :] / self._sizes[:, None], full_matrices=False
        )
        return np.pad(root @ axes[spreads > _UNBOUNDED].T, ((lead, 0), (0, 0)))


class SpikedPosterior(IntegratedPosterior):
    """Under a spike and a slab, a slope is exactly zero at many of the nodes."""

    @cached_property
    def _gaps(self) -> FloatArray:
        w, weights = (nodes := self._nodes())[0]["w"], nodes[1]
        sizes = np.sqrt(weights @ w**2 / (weights @ (w != 0)).clip(1e-300))
        return np.where(np.arange(len(sizes)) < self._first_slope, 0, np.where(sizes, sizes / 3, 1))

    @property
    def _first_slope(self) -> int:
        return int(self.factor.has_intercept)

    @property
    def inclusion_probabilities(self) -> FloatArray:
        """Of each slope."""
        parameters, weights = self._nodes()
        return np.minimum(weights @ (parameters["w"] != 0), 1)[self._first_slope :]

    def findings(self) -> dict[str, Any]:
        slopes = self.factor.names[self._first_slope :]
        return {
            "inclusion_probabilities": dict(zip(slopes, self.inclusion_probabilities, strict=True))
        }

    @property
    def axes(self) -> dict[str, Axes]:
        return super().axes | {"opened_w": {"coefficient": list(self.factor.names)}}

    def quantities(self, parameters: Parameters) -> dict[str, FloatArray]:
        rest = super().quantities(parameters)
        return {"opened_w": opened(rest.pop("w"), self._gaps), **rest}
