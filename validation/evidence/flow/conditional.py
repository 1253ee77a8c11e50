"""Location and scale that depend on a few coordinates, the *drivers*, as in a hierarchical model.

It is an affine coupling layer (Dinh, Sohl-Dickstein and Bengio 2017), with a regression on smooth
hinges in place of the neural network.
"""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from validation.core.arrays import Array
from validation.evidence.flow.affine import Affine, fit_gradients, fit_moments
from validation.evidence.flow.base import Training, squared_norm, standardise


@dataclass(frozen=True)
class Hinges:
    """Features of standardised drivers t: 1, t, and smooth hinges along several directions.

    Far out every feature is linear, so nothing explodes where there were no draws.
    """

    directions: Array
    knots: Array

    def __call__(self, t: Array) -> Array:
        u = t @ self.directions - self.knots
        return np.column_stack([np.ones(len(t)), t, np.sqrt(1 + u * u)])

    def gradient(self, t: Array, weights: Array) -> Array:
        """Gradient in t of each row's weighted sum of features."""
        u, k = t @ self.directions - self.knots, t.shape[1]
        bent = weights[:, 1 + k :] * u / np.sqrt(1 + u * u)
        return weights[:, 1 : 1 + k] + bent @ self.directions.T


@dataclass(frozen=True)
class Conditional:
    """x = location(t) + scale(t) z, coordinate by coordinate; the drivers t pass unchanged."""

    drivers: list[int]
    features: Hinges
    location: Array
    log_scale: Array

    def forward(self, x: Array) -> tuple[Array, Array]:
        f = self.features(x[:, self.drivers])
        return (x - f @ self.location) * np.exp(f @ -self.log_scale), f @ self.log_scale.sum(axis=1)

    def inverse(self, z: Array) -> tuple[Array, Array]:
        f = self.features(z[:, self.drivers])
        return z * np.exp(f @ self.log_scale) + f @ self.location, f @ self.log_scale.sum(axis=1)

    def push(self, x: Array, z: Array, gradient: Array) -> Array:
        t = x[:, self.drivers]
        pushed = gradient * np.exp(self.features(t) @ self.log_scale)
        weights = gradient @ self.location.T + (pushed * z + 1) @ self.log_scale.T
        pushed[:, self.drivers] += self.features.gradient(t, weights)
        return pushed


def rank_drivers(training: Training) -> list[int]:
    """Up to three coordinates that seem to move the others' spread or bend their mean."""
    t = standardise(training.sample)
    n, d = t.shape
    inverse = np.linalg.inv(t.T @ t / n + 1e-9 * np.eye(d))
    residual = standardise(t @ inverse)  # of each coordinate, regressed on the others
    effects = (t.T @ standardise(np.abs(residual)) / n) ** 2
    effects += (standardise(np.abs(t)).T @ residual / n) ** 2
    np.fill_diagonal(effects, 0)
    strength = _over_usual(effects.sum(axis=1))
    if training.gradient is not None:
        # A driver's gradient collects a non-linear term from every coordinate that it drives.
        # That shows weak drivers, which the draws alone cannot tell from noise.
        g = standardise(training.gradient)
        curved = np.abs(g - t @ (inverse @ (t.T @ g / n))).mean(axis=0)
        own = _over_usual((curved / (np.abs(g).mean(axis=0) + 1e-300)) ** 2)
        strength = own + np.where(strength > 3, strength, 0)
    order = np.argsort(-strength)[: min(3, d - 1)]
    if d > 4:
        order = order[(strength[order] > 1.1) & (strength.max() > 1.5)]
    return order.tolist()


def rerank(training: Training, conditioned: Training, ranked: list[int], used: int) -> list[int]:
    """Put next in rank any coordinate that the spread still follows after ``used`` drivers."""
    size = squared_norm(conditioned.points)
    if conditioned.gradient is not None:
        size = size / (squared_norm(conditioned.gradient) + 1e-300)
    score = np.abs(standardise(np.log(size)[:, None])[:, 0] @ standardise(training.points))
    score[ranked[:used]] = 0
    top = int(score.argmax())
    if score[top] < 6 * np.sqrt(len(size)) or used + 1 >= len(score):
        return ranked
    others = [column for column in ranked[used:] if column != top]
    return [*ranked[:used], top, *others][: len(score) - 1]  # one must be left to be driven


def _over_usual(values: Array) -> Array:
    return values / (np.median(values) + 1e-300)


def condition(training: Training, drivers: list[int]) -> Training:
    """Remove what ``drivers`` do to the other coordinates."""
    x = training.sample
    n, d = x.shape
    rest = [column for column in range(d) if column not in drivers]
    centre, spread = x.mean(axis=0), x[:, drivers].std(axis=0)
    t, y = (x - centre)[:, drivers] / spread, (x - centre)[:, rest]
    gradient = None if training.gradient is None else training.gradient[:, rest]
    features = _hinges(len(drivers), curved=gradient is not None or n > 100 * d)
    regression = _Regression.on(features(t), exact=gradient is not None)

    axes, common = _principal_axes(regression, t, y, gradient)
    location, log_scale = np.zeros((2, len(common), d))
    turned = None if gradient is None else gradient @ axes.T
    curves = _fit_curves(regression, y @ np.linalg.inv(axes), turned, common[:, None])
    location[:, rest], log_scale[:, rest] = curves
    root = np.zeros((d, d))
    root[drivers, drivers], root[np.ix_(rest, rest)] = spread, axes
    turned_sample = training.through(Affine(centre, root))
    return turned_sample.through(Conditional(drivers, features, location, log_scale))


def fit_family(x: Array, gradient: Array | None) -> Conditional:
    """Remove what the first column does to each of the others. All are standardised."""
    features = _hinges(1, curved=True)
    regression = _Regression.on(features(x[:, :1]), exact=gradient is not None)
    y, f = x[:, 1:], regression.features
    start = np.zeros((f.shape[1], y.shape[1]))
    if gradient is None:
        start[0] = np.log((y - f @ (regression.project @ y)).std(axis=0))
        location, log_scale = _fit_curves(regression, y, None, start)
    else:
        # A gradient's size tells the scale before the location is known: E log |z| is −0.635.
        g = gradient[:, 1:]
        start[:2] = np.linalg.lstsq(f[:, :2], -np.log(np.abs(g) + 1e-3) - 0.635, rcond=None)[0]
        location, log_scale = _fit_curves(regression, y, g, start, steps=13)
        # A column whose gradient is still far from a normal's, −z, has some other parent.
        scale = np.exp(f @ log_scale)
        orphans = ~(np.mean((g * scale + (y - f @ location) / scale) ** 2, axis=0) < 0.5)
        location[:, orphans] = log_scale[:, orphans] = 0
    untouched = ((0, 0), (1, 0))
    return Conditional([0], features, np.pad(location, untouched), np.pad(log_scale, untouched))


@dataclass(frozen=True)
class _Regression:
    """Ridge regression on fixed features; ``project`` maps responses to coefficients."""

    features: Array
    ridge: Array
    project: Array

    @classmethod
    def on(cls, f: Array, *, exact: bool) -> "_Regression":
        """Responses built from gradients are nearly ``exact``, and need little shrinkage."""
        ridge = np.diag(np.r_[0, np.full(f.shape[1] - 1, 1e-4 if exact else 0.3)])
        return cls(f, ridge, np.linalg.solve(f.T @ f + ridge, f.T))

    def residual(self, responses: Array, scale: Array) -> Array:
        """What a fit weighted by 1 / scale² leaves of responses already divided by scale."""
        f = self.features / scale
        return responses - f @ np.linalg.solve(
            f.T @ f + self.ridge / scale.max() ** 2, f.T @ responses
        )


def _principal_axes(
    regression: _Regression, t: Array, y: Array, gradient: Array | None
) -> tuple[Array, Array]:
    """Whitening axes for y, and the coefficients of a log scale that all its columns share.

    The layer scales each axis on its own, so the axes are those along which the covariance changes
    with the drivers t: the eigenvectors of its strongest slope in t.
    """
    f, k = regression.features, y.shape[1]
    size = (y - f @ (regression.project @ y)) if gradient is None else gradient
    common = regression.project @ np.log(squared_norm(size / np.abs(size).mean(axis=0)) / k) / 2
    common *= 1 if gradient is None else -1
    for _ in range(2):
        scale = np.exp(f @ common)[:, None]
        u = regression.residual(y / scale, scale)
        if gradient is None:
            white = fit_moments(u, len(u)).root
            z, g = u @ np.linalg.inv(white), np.zeros_like(u)
            common += regression.project @ (squared_norm(z) / k - 1).clip(max=12) / 2
        else:
            v = regression.residual(gradient * scale, scale)
            white = fit_gradients(u, v).root
            z, g = u @ np.linalg.inv(white), v @ white.T
            common += regression.project @ np.log(squared_norm(z) / squared_norm(g)) / 4
    weights = t / (squared_norm(z) + squared_norm(g) + k)[:, None]
    slopes = np.array([(z.T * w) @ z - (g.T * w) @ g for w in weights.T])
    slopes -= np.trace(slopes, axis1=1, axis2=2)[:, None, None] * np.eye(k) / k
    flat = slopes.reshape(len(slopes), -1)
    strongest = np.tensordot(np.linalg.eigh(flat @ flat.T)[1][:, -1], slopes, axes=1)
    return np.linalg.eigh(strongest)[1].T @ white, common


def _fit_curves(
    regression: _Regression, y: Array, gradient: Array | None, log_scale: Array, steps: int = 7
) -> tuple[Array, Array]:
    """Coefficients of each column's location and log scale, starting from ``log_scale``.

    A normal's gradient is (location − y) / scale², so each point gives the location exactly if the
    scale is known, and the reverse. The steps alternate between the two. Without gradients, they
    climb the likelihood instead.
    """
    f, k = regression.features, len(log_scale)
    pairs = np.einsum("ij,ik->ijk", f, f).reshape(len(f), -1)
    log_scale = log_scale * np.ones(y.shape[1])
    for step in range(steps):
        precision = np.exp(f @ (-2 * log_scale))
        if step % 3 == 0:
            target = y * precision + (0 if gradient is None else gradient)
            ridge = regression.ridge * np.exp(-2 * f.mean(axis=0) @ log_scale)[:, None, None]
            normal = (precision.T @ pairs).reshape(-1, k, k) + ridge
            location = np.linalg.solve(normal, (target.T @ f)[..., None])[..., 0].T
            squares = (y - f @ location) ** 2
        spread = squares * precision
        if gradient is None:
            change = np.minimum(spread - 1, 12) / 2
        else:
            steepness = gradient * gradient / precision
            change = (spread - steepness) / (spread + steepness + 1)
        log_scale += regression.project @ change
    return location, log_scale


@cache
def _hinges(count: int, *, curved: bool) -> Hinges:
    axes = np.eye(count)
    hinges = [(axis, knot) for axis in axes for knot in (-2.0, -0.7, 0.7, 2.0)]
    for a, b in combinations(axes, 2):
        hinges += [((a + sign * b) / np.sqrt(2), knot) for sign in (1, -1) for knot in (-0.8, 0.8)]
    hinges = hinges if curved else []
    directions = np.array([direction for direction, _ in hinges]).reshape(-1, count)
    return Hinges(directions.T, np.array([knot for _, knot in hinges]))
