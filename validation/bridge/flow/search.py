"""Choose the layers greedily, by how constant they make the importance weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from validation.bridge.flow import affine, conditional, forest, marginal, radial
from validation.bridge.flow.base import Flow, Layer, Sample

Move = Callable[[Sample], Sample]

_WORTHWHILE = 0.8  # a layer costs time at every proposal point, so it must cut the loss this far
_NEGLIGIBLE = 1e-4  # per coordinate


def fit_flow(sample: Sample) -> Flow:
    """The best flow found. Comparing candidates needs no further density evaluations."""
    d = sample.points.shape[1]
    plain = _by_shrunk_moments(sample)
    # Fitted moments flatter themselves by about half a unit per parameter per effective draw.
    kept = 1 - affine.noise_share(np.corrcoef(sample.source.T).reshape(d, d), sample.effective)
    flattery = d * (4 + kept * (d - 1)) / sample.effective
    search = _Search(plain.log_weights.mean() + 0.05 + flattery, d)
    normal = search.best(plain, [_by_moments, _by_gradients], start=sample, factor=1.0)
    if search.loss(normal) < _NEGLIGIBLE:
        return normal.flow

    # Rival explanations of what is not normal. Hierarchy and skew belong to the model's own
    # coordinates, which whitening would mix. One that explains nearly all ends the contest.
    enough = min(search.loss(normal) / 20, 0.1)
    best, drivers = search.with_drivers(normal, sample, enough)
    rivals: list[tuple[Move, Sample]] = [
        (partial(search.whitened, _by_scores), sample),
        (partial(search.whitened, _by_scores), normal),
        (_by_radius, normal),
        (partial(search.whitened, _by_quantiles), sample),
        (partial(search.whitened, _by_rotation), normal),
        (search.unbent, sample),
    ]
    for move, start in rivals:
        if search.loss(best) > enough and best is not (best := search.best(best, [move], start)):
            drivers = []

    moves: list[Move] = [_by_gradients, _by_scores, _by_radius, _by_rotation]
    if drivers:
        moves.insert(0, partial(search.conditioned, drivers))
    for _ in range(2):
        moves = [move for move in moves if best is not (best := search.best(best, [move]))]
    return best.flow


@dataclass(frozen=True)
class _Search:
    highest_mean: float
    dimension: int

    def loss(self, sample: Sample) -> float:
        """Variance of the log weights, plus a charge for mass put where there are no draws.

        The mean log weight is the log evidence plus the Kullback-Leibler divergence. It exposes
        a fit that has the density's shape at the draws but spills over a boundary.
        """
        weights = sample.log_weights
        loss = weights.var() + 2 * max(weights.mean() - self.highest_mean, 0)
        return float(loss) if np.isfinite(loss) else math.inf

    def best(
        self,
        current: Sample,
        moves: list[Move],
        start: Sample | None = None,
        factor: float = _WORTHWHILE,
    ) -> Sample:
        """The best outcome of ``moves`` from ``start``, if it beats ``current`` by ``factor``."""
        bar, start = factor * self.loss(current), start or current
        for move in moves:
            if factor < 1 and bar < _NEGLIGIBLE * self.dimension:
                break
            try:
                with np.errstate(all="ignore"):
                    candidate = move(start)
                    loss = self.loss(candidate)
            except np.linalg.LinAlgError:  # this kind of layer does not suit these draws
                continue
            if loss < bar:
                current, bar = candidate, loss
        return current

    def whitened(self, move: Move, sample: Sample) -> Sample:
        moved = move(sample)
        if moved is sample:
            return sample
        found = self.best(moved, [_by_gradients])
        return self.best(moved, [_by_shrunk_moments]) if found is moved else found

    def unbent(self, sample: Sample) -> Sample:
        moved = forest.unbend(sample)
        if moved is sample:
            return sample
        moved = self.best(moved, [_by_scores, _by_quantiles])
        return self.best(moved, [_by_gradients, _by_shrunk_moments], factor=1.0)

    def conditioned(self, drivers: list[int], sample: Sample) -> Sample:
        sample = conditional.condition(sample, drivers)
        sample = self.best(sample, [partial(_by_own_shape, drivers)], factor=1.0)
        return self.best(sample, [_by_moments if sample.gradient is None else _by_gradients])

    def with_drivers(self, best: Sample, sample: Sample, enough: float) -> tuple[Sample, list[int]]:
        """Condition on one more driver for as long as that helps."""
        ranked, drivers = conditional.rank_drivers(sample), list[int]()
        for count in (1, 2, 3):
            if count > len(ranked):
                break
            found = self.best(best, [partial(self.conditioned, ranked[:count])], sample)
            if found is not best:
                best, drivers = found, ranked[:count]
            elif count > 1 or self.dimension > 20:  # a small model can afford a second guess
                break
            if self.loss(best) < enough / 10:
                break
            if drivers:
                ranked = conditional.rerank(sample, best, ranked, count)
        return best, drivers


def _through(sample: Sample, layer: Layer | None) -> Sample:
    return sample.through(layer) if layer else sample


def _by_moments(sample: Sample) -> Sample:
    return sample.through(affine.fit_moments(sample.all_points))


def _by_shrunk_moments(sample: Sample) -> Sample:
    return sample.through(affine.fit_moments(sample.all_points, sample.effective))


def _by_gradients(sample: Sample) -> Sample:
    if sample.gradient is None:
        return sample
    return sample.through(affine.fit_gradients(sample.points, sample.gradient))


def _by_quantiles(sample: Sample) -> Sample:
    return _through(sample, marginal.fit_quantiles(sample.all_points, sample.effective))


def _by_scores(sample: Sample) -> Sample:
    if sample.gradient is None:
        return sample
    return _by_own_shape(marginal.skewed_or_tailed(sample.points, sample.gradient), sample)


def _by_own_shape(columns: list[int], sample: Sample) -> Sample:
    if sample.gradient is None:
        return _by_quantiles(sample)
    return _through(sample, marginal.fit_scores(sample.points, sample.gradient, columns))


def _by_radius(sample: Sample) -> Sample:
    if not radial.is_promising(sample):
        return sample
    shaped = sample.through(affine.fit_contours(sample))
    return _through(shaped, radial.fit_radius(shaped))


def _by_rotation(sample: Sample) -> Sample:
    if sample.gradient is None:
        return sample
    return _by_scores(sample.through(affine.fit_rotation(sample.points, sample.gradient)))
