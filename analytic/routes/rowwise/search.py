"""The modes of an `OuterLikelihood` under a Gaussian prior on the weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from analytic.arrays import LOG_2PI, FloatArray, typical_size
from analytic.base import NoReferenceError
from analytic.routes.integration.peak import Peak, climb
from analytic.routes.integration.rule import in_blocks, require_affordable
from analytic.routes.integration.summits import Summits
from analytic.routes.rowwise.outer import OuterLikelihood
from analytic.routes.rowwise.working import Normal, Working

_ROUNDS, _REWEIGHTINGS = 4, 5
_APART = 3.0  # sds, within which two starts are taken to lead to one mode
_SEARCH_NANOSECONDS = 2e8


@dataclass(frozen=True, eq=False)
class Search:
    """`prior` is that of the model's weights."""

    outer: OuterLikelihood
    prior: Normal

    def log_prior(self, points: FloatArray) -> FloatArray:
        (mean, root), stop = self.prior, self.outer.size
        distance = (((points[:, stop - len(mean) : stop] - mean) @ root.T) ** 2).sum(1)
        return np.log(root.diagonal()).sum() - (len(root) * LOG_2PI + distance) / 2

    def _heights(self, points: FloatArray) -> FloatArray:
        def heights(points: FloatArray) -> FloatArray:
            return self.outer.log_density(points, smooth=True) + self.log_prior(points)

        return in_blocks(heights, self.outer.nanoseconds())(points)

    def working(self, point: FloatArray, eta: FloatArray, widened: float = 1.0) -> Working:
        """An intercept that stands for the family's own level gets a wide prior."""
        (mean, root), added = self.prior, int(self.outer.family.has_level)
        prior = Normal(
            np.pad(mean, (added, 0)), linalg.block_diag(1e-6 * np.eye(added), root / widened)
        )
        return self.outer.working(point, prior, eta)

    def peaks(self, thorough: bool = True) -> list[Peak]:
        """Heaviest first. Where the prior and the data conflict, either may have a mode."""
        require_affordable(self.outer.nanoseconds(), self.outer.size * bool(self.outer.lead))
        if not self.outer.lead and self.outer.family.log_concave:
            return [self.climbed(np.zeros(self.outer.size), self.outer.rows.guess)]
        (near, first), (far, second) = self._from_data(), self._from_prior()
        gap = first.weights.mean - second.weights.mean
        starts = [(near, first.eta)]
        if max(np.linalg.norm(each.weights.root @ gap) for each in (first, second)) > _APART:
            starts.append((far, second.eta))
        found = sorted((self.climbed(*start) for start in starts), key=lambda p: -p.log_mass)
        if found[1:]:
            found[0] = self.climbed(found[0].centre, self.outer.rows.guess, found[0].root)
        return self.with_others(found) if thorough else found

    def _start(self, residual: FloatArray, centred: bool) -> FloatArray:
        """The groups' sds are each enough to account for this much of η."""
        groups, point = self.outer.rows.covariates.groups, np.zeros(self.outer.size)
        reach = np.concatenate([np.empty(0), *(typical_size(g.Z, False) for g in groups)])
        sds = typical_size(residual[:, None], centred) / reach
        point[: len(sds)] = np.log(np.minimum(sds, self.outer.scales.scale) if centred else sds)
        return point

    def _from_data(self) -> tuple[FloatArray, Working]:
        rows = self.outer.rows
        point = self._start(rows.guess - rows.covariates.shift, True)
        return self._alternated(point, self.working(point, rows.guess, 30).eta)

    def _from_prior(self) -> tuple[FloatArray, Working]:
        rows, mean = self.outer.rows, self.prior.mean
        eta = rows.fixed(np.pad(mean, (int(self.outer.family.has_level), 0)))
        return self._alternated(self._start(rows.guess - eta, False), eta)

    def _alternated(self, point: FloatArray, eta: FloatArray) -> tuple[FloatArray, Working]:
        """The family's unknowns, the weights and the groups' sds, in turn: rough but cheap."""
        for _ in range(_ROUNDS):
            point[self._own] = self._own_peak(point, eta).centre
            working = self.working(point, eta)
            point[self.outer.lead :], eta = working.weights.mean, working.eta
            variances = np.concatenate([np.empty(0), *working.mean_squares])
            point[: len(variances)] = np.log(variances) / 2
        return point, working

    @property
    def _own(self) -> slice:
        return slice(self.outer.scales.size, self.outer.lead)

    def _own_peak(self, point: FloatArray, eta: FloatArray) -> Peak:
        def heights(own: FloatArray) -> FloatArray:
            points = np.tile(point, (len(own), 1))
            points[:, self._own] = own
            return self.outer.log_rows(points, eta)

        start, cost = point[self._own], len(eta) * self.outer.family.nanoseconds
        if not start.size:
            return Peak(start, np.eye(0), 0.0)
        return climb(in_blocks(heights, cost), start, np.eye(len(start)) / np.sqrt(len(eta)))

    def climbed(self, point: FloatArray, eta: FloatArray, root: FloatArray | None = None) -> Peak:
        """The peak above this point, at which the likelihood is then anchored."""
        outer, point = self.outer, point.copy()
        outer.anchor(point, working := self.working(point, eta))
        if root is None or not outer.lead:
            point[outer.lead :] = working.weights.mean
            own, scales = self._own_peak(point, working.eta).root, 0.2 * np.eye(outer.scales.size)
            root = linalg.block_diag(scales, own, np.linalg.inv(working.weights.root))
        if not outer.lead and outer.family.log_concave:
            return Peak(point, root, float(self._heights(point[None])[0]))
        peak = self._with_noise(climb(self._heights, point, root))
        if outer.scales.size:
            outer.anchor(peak.centre, self.working(peak.centre, working.eta))
        return climb(self._heights, peak.centre, peak.root) if outer.scores else peak

    def _with_noise(self, peak: Peak) -> Peak:
        """Under heavy tails the noise can vanish though only some of the rows lie on the fit."""
        sd = self.outer.family.noise_sd(self.outer.unknowns(peak.centre[None])[0])[0]
        if self.outer.noise and sd < 1e-13 * np.abs(self.outer.rows.y).max():
            raise ValueError("so many rows can be fitted exactly that the evidence is infinite")
        return peak

    def with_others(self, found: Sequence[Peak]) -> list[Peak]:
        """If rows can be outliers, a mode may lie wherever the fit passes through a few of them."""
        (centre, root, _), size = found[0], self.outer.size
        inverse = np.linalg.inv(root)

        def heights(z: FloatArray) -> FloatArray:
            return self._heights(centre + z @ root.T)

        first, *others = (Peak(inverse @ (c - centre), inverse @ r, h) for c, r, h in found)
        crowd = int(np.clip(_SEARCH_NANOSECONDS / (20 * size * self.outer.nanoseconds()), 4, 32))
        summits = Summits(heights, np.empty((0, size)), np.ones(size), crowd, [first])
        for peak in others:
            summits.add(peak)
        if not self.outer.family.log_concave:
            starts = (self._through_rows(found[0], 8 * crowd) - centre) @ inverse.T
            summits.scattered = _distinct(starts[np.argsort(-heights(starts))], crowd)
            if not summits.search().complete:
                raise NoReferenceError("the posterior has too many modes to integrate")
        return [self._with_noise(Peak(centre + root @ c, root @ r, h)) for c, r, h in summits.peaks]

    def _through_rows(self, peak: Peak, count: int) -> FloatArray:
        """As in robust regression: exact fits to a random few rows, which are then reweighted."""
        rows, lead = self.outer.rows, self.outer.lead
        given = rows.given(self.outer.unknowns(peak.centre[None])[0])
        root = linalg.cholesky(peak.root[lead:] @ peak.root[lead:].T, lower=True)
        X, eta = (
            rows.covariates.X @ root,
            self.working(peak.centre, rows.fixed(peak.centre[lead:])).eta,
        )
        chosen = np.random.default_rng(0).choice(len(rows), (count, X.shape[1]))
        steps = (np.linalg.pinv(X[chosen], rtol=1e-6) @ (rows.guess - eta)[chosen, None])[..., 0]
        for step in steps:
            for _ in range(_REWEIGHTINGS):
                slope, precision = (a[0] for a in rows.quadratic((eta + X @ step)[None], given))
                residual = rows.guess - eta - X @ step
                weights = np.maximum(precision, slope * residual / (residual**2 + 1e-300))
                step += np.linalg.lstsq((X.T * weights) @ X + 1e-3 * np.eye(len(step)), slope @ X)[
                    0
                ]
        return peak.centre + np.pad(steps @ root.T, ((0, 0), (lead, 0)))


def _distinct(points: FloatArray, count: int) -> FloatArray:
    """The first so many that are apart from one another."""
    kept = points[:1]
    for point in points:
        if len(kept) < count and np.linalg.norm(kept - point, axis=1).min() > _APART:
            kept = np.vstack([kept, point])
    return kept
