"""Choose the layers greedily, by how constant they make the importance weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from validation.evidence.flow import (
    affine,
    conditional,
    coordinatewise,
    copula,
    forest,
    radial,
    triangular,
)
from validation.evidence.flow.base import Flow, Layer, Training

Extension = Callable[[Training], Training]  # fits one or more layers, and passes through them

_REQUIRED_CUT = 0.8  # a layer costs time at every proposal point, so it must cut the loss this far
_NEGLIGIBLE = 1e-4  # per coordinate
_CURVED = 3e-4  # a loss that is worth the cost of polynomials
_SOON_REFITTED = 10  # dimensions


def fit_flow(training: Training, wanted: float = 0.0) -> tuple[Flow, float]:
    """The first flow found with the ``wanted`` loss, or else the best; and its loss.

    Comparing candidates needs no more evaluations.
    """
    d = training.points.shape[1]
    plain = _by_shrunk_moments(training)
    # Moments fit their own draws too well: the mean log weight falls by about half a unit for
    # each free parameter per effective draw. Shrunk correlations are only partly free.
    free = 1 - affine.noise_share(np.corrcoef(training.source.T).reshape(d, d), training.effective)
    overfit = d * (4 + free * (d - 1)) / training.effective
    search = _LayerSearch(plain.log_weights.mean() + 0.05 + overfit, d, wanted)
    normal = search.best(plain, [_by_moments, _by_gradients], start=training, factor=1.0)
    if search.loss(normal) < max(_NEGLIGIBLE, wanted):
        return normal.flow, search.loss(normal)

    # Try rival explanations of what is not normal, until one explains nearly all. Those for
    # hierarchy and skew start from the model's own coordinates, which whitening would mix.
    enough = max(min(search.loss(normal) / 20, 0.1), wanted)
    best, drivers = search.with_drivers(normal, training, enough)
    rivals: list[tuple[Extension, Training]] = [
        (partial(search.whitened, _by_scores), training),
        (partial(search.whitened, _by_scores), normal),
        (_by_radius, normal),
        (partial(search.whitened, _by_quantiles), training),
        (partial(search.whitened, _by_rotation), normal),
        (search.unbent, training),
        (_across_ridges, training),
    ]
    if 1 < d <= 4:  # too few for a driver to stand out, and few enough to try each
        rivals[:0] = [
            (partial(search.conditioned, [j]), training) for j in range(d) if [j] != drivers
        ]
    for extension, start in rivals:
        if search.loss(best) <= enough:
            break
        rival = search.best(best, [extension], start)
        if rival is not best:
            best, drivers = rival, []

    best = _polished(search, best, drivers)
    if search.loss(best) > 1 and 1 < d <= copula.LARGEST:
        best = search.best(best, [_by_copulas], training, factor=0.5)
    return best.flow, search.loss(best)


def refit_flow(training: Training, flow: Flow, wanted: float = 0.0) -> Flow:
    """Fit to added points: put more layers on ``flow``, or in few dimensions start afresh."""
    d, current = training.points.shape[1], reduce(Training.through, flow.layers, training)
    search = _LayerSearch(math.inf, d, wanted)
    current = _polished(search, current, [])
    fresh, loss = (
        fit_flow(training, wanted)
        if d <= _SOON_REFITTED and search.loss(current) > wanted
        else (flow, math.inf)
    )
    return fresh if loss < search.loss(current) else current.flow


def _polished(search: "_LayerSearch", best: Training, drivers: list[int]) -> Training:
    """Try each kind of layer, once more those that helped, and lastly polynomials."""
    extensions: list[Extension] = [_by_gradients, _by_scores, _by_radius, _by_rotation]
    if drivers:
        extensions.insert(0, partial(search.conditioned, drivers))
    for _ in range(2):
        helped = []
        for extension in extensions:
            polished = search.best(best, [extension])
            if polished is not best:
                best = polished
                helped.append(extension)
        extensions = helped
    for _ in range(3 if search.dimension <= 30 else 1):
        if (
            search.loss(best) < max(_CURVED, search.wanted)
            or (bent := search.best(best, [_by_polynomials])) is best
        ):
            break
        best = search.best(bent, [_by_scores])
    return best


@dataclass(frozen=True)
class _LayerSearch:
    """A mean log weight above ``highest_mean`` is more than overfitting can explain."""

    highest_mean: float
    dimension: int
    wanted: float = 0.0

    def loss(self, training: Training) -> float:
        """Variance of the log weights, plus a charge for mass put where there are no draws.

        The mean log weight is the log evidence plus the Kullback-Leibler divergence. It exposes
        a fit that has the density's shape at the draws but spills over a boundary.
        """
        weights = training.log_weights
        mean = np.average(weights, weights=training.emphasis)
        loss = np.average((weights - mean) ** 2, weights=training.emphasis)
        loss += 2 * max(mean - self.highest_mean, 0)
        return float(loss) if np.isfinite(loss) else math.inf

    def best(
        self,
        current: Training,
        extensions: list[Extension],
        start: Training | None = None,
        factor: float = _REQUIRED_CUT,
    ) -> Training:
        """The best of ``extensions`` of ``start``, if it beats ``current`` by ``factor``."""
        bar, start = factor * self.loss(current), start or current
        for extension in extensions:
            if factor < 1 and bar < max(_NEGLIGIBLE * self.dimension, factor * self.wanted):
                break
            try:
                with np.errstate(all="ignore"):
                    candidate = extension(start)
                    loss = self.loss(candidate)
            except np.linalg.LinAlgError:  # this kind of layer does not suit these draws
                continue
            if loss < bar:
                current, bar = candidate, loss
        return current

    def whitened(self, extension: Extension, training: Training) -> Training:
        extended = extension(training)
        if extended is training:
            return training
        found = self.best(extended, [_by_gradients])
        return self.best(extended, [_by_shrunk_moments]) if found is extended else found

    def unbent(self, training: Training) -> Training:
        extended = forest.unbend(training)
        if extended is training:
            return training
        extended = self.best(extended, [_by_scores, _by_quantiles])
        return self.best(extended, [_by_gradients, _by_shrunk_moments], factor=1.0)

    def conditioned(self, drivers: list[int], training: Training) -> Training:
        training = conditional.condition(training, drivers)
        training = self.best(training, [partial(_by_own_shape, drivers)], factor=1.0)
        return self.best(training, [_by_moments if training.gradient is None else _by_gradients])

    def with_drivers(
        self, best: Training, training: Training, enough: float
    ) -> tuple[Training, list[int]]:
        """Add drivers, the coordinates that set the others' scale, for as long as that helps."""
        ranked, drivers = conditional.rank_drivers(training), list[int]()
        for count in (1, 2, 3):
            if count > len(ranked):
                break
            found = self.best(best, [partial(self.conditioned, ranked[:count])], training)
            if found is not best:
                best, drivers = found, ranked[:count]
            elif count > 1 or self.dimension > 20:  # a small model can afford a second guess
                break
            if self.loss(best) < enough / 10:
                break
            if drivers:
                ranked = conditional.rerank(training, best, ranked, count)
        return best, drivers


def _through(training: Training, layer: Layer | None) -> Training:
    return training.through(layer) if layer else training


def _by_moments(training: Training) -> Training:
    return training.through(affine.fit_moments(training.all_points))


def _by_shrunk_moments(training: Training) -> Training:
    return training.through(affine.fit_moments(training.all_points, training.effective))


def _by_gradients(training: Training) -> Training:
    if training.gradient is None:
        return training
    return training.through(affine.fit_gradients(training.points, training.gradient))


def _by_quantiles(training: Training) -> Training:
    return _through(training, coordinatewise.fit_quantiles(training.all_points, training.effective))


def _by_scores(training: Training) -> Training:
    if training.gradient is None:
        return training
    return _by_own_shape(
        coordinatewise.skewed_or_tailed(training.points, training.gradient), training
    )


def _by_own_shape(columns: list[int], training: Training) -> Training:
    if training.gradient is None:
        return _by_quantiles(training)
    return _through(
        training, coordinatewise.fit_scores(training.points, training.gradient, columns)
    )


def _by_radius(training: Training) -> Training:
    if not radial.is_promising(training):
        return training
    shaped = training.through(affine.fit_contours(training))
    return _through(shaped, radial.fit_radius(shaped))


def _by_rotation(training: Training) -> Training:
    if training.gradient is None:
        return training
    return _by_scores(training.through(affine.fit_rotation(training.points, training.gradient)))


def _by_polynomials(training: Training) -> Training:
    if training.gradient is None or not 1 < training.points.shape[1] <= triangular.LARGEST:
        return training
    order, features = triangular.by_curvature(training.points, training.gradient)
    return _by_triangle(training.through(order), features, scale_degree=2)


def _across_ridges(training: Training) -> Training:
    if training.gradient is None or not 1 < training.points.shape[1] <= triangular.LARGEST:
        return training
    white = _by_moments(training)
    assert white.gradient is not None
    found = triangular.across_ridges(white.points, white.gradient)
    return _by_triangle(white.through(found[0]), found[1], scale_degree=0) if found else training


def _by_triangle(training: Training, features: triangular.Monomials, scale_degree: int) -> Training:
    assert training.gradient is not None
    return training.through(
        triangular.fit(training.points, training.gradient, features, scale_degree)
    )


def _by_copulas(training: Training) -> Training:
    training = _by_quantiles(training.through(affine.fit_scales(training.all_points)))
    return training.through(copula.fit(training.all_points, training.effective))
