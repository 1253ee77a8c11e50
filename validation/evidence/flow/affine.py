"""Linear layers: whitening by moments or by gradients, and rotation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from validation.core.arrays import Array
from validation.evidence.flow.base import Training, squared_norm


@dataclass(frozen=True)
class Affine:
    """x = centre + z @ root."""

    centre: Array
    root: Array

    @cached_property
    def _log_det(self) -> float:
        return float(np.linalg.slogdet(self.root)[1])

    @cached_property
    def _inverse_root(self) -> Array:
        return np.linalg.inv(self.root)

    def forward(self, x: Array) -> tuple[Array, float]:
        return (x - self.centre) @ self._inverse_root, self._log_det

    def inverse(self, z: Array) -> tuple[Array, float]:
        x = z @ self.root
        x += self.centre
        return x, self._log_det

    def push(self, x: Array, z: Array, gradient: Array) -> Array:
        return gradient @ self.root.T

    def then(self, other: "Affine") -> "Affine":
        return Affine(self.centre + other.centre @ self.root, other.root @ self.root)


def fit_scales(x: Array) -> Affine:
    """Standardise each coordinate, and leave their correlations."""
    return Affine(x.mean(axis=0), np.diag(x.std(axis=0)))


def fit_moments(x: Array, effective: float = np.inf) -> Affine:
    """Match the draws' mean and covariance, with correlations shrunk if few are ``effective``.

    The root is the symmetric one of the correlation matrix. It turns the axes least, and
    quasi-Monte Carlo gains most on what varies along them.
    """
    centre, scale = x.mean(axis=0), x.std(axis=0)
    u = (x - centre) / scale
    correlation = u.T @ u / len(u)
    correlation += noise_share(correlation, effective) * (np.eye(len(scale)) - correlation)
    return Affine(centre, _power(correlation, 0.5) * scale)


def noise_share(correlation: Array, effective: float) -> float:
    """How much of the correlations' sum of squares is sampling noise."""
    d = len(correlation)
    signal, noise = np.sum((correlation - np.eye(d)) ** 2), d * (d - 1) / effective
    return float(noise / signal) if signal > noise else 1.0


def fit_gradients(x: Array, gradient: Array) -> Affine:
    """Minimise the Fisher divergence from a normal: exact for a normal, whatever the draws.

    This is score matching (Hyvärinen 2005), with the target's own score at the draws.
    """
    # Whitening first keeps the matrix roots well conditioned.
    first = fit_moments(x)
    z = first.forward(x)[0]
    g = first.push(x, z, gradient)
    drift = g.mean(axis=0)
    g -= drift
    root = _power(g.T @ g / len(g), -0.25)
    return first.then(Affine(drift @ root @ root, root))


def fit_contours(training: Training) -> Affine:
    """Centre and shape of elliptical contours, from roughly whitened draws.

    An elliptical density has gradient −a(|z|) z. Dividing out each point's own a leaves a
    normal's relation between points and gradients, so heavy tails add no noise.
    """
    d = training.points.shape[1]
    x = training.sample
    layer = Affine(np.zeros(d), np.eye(d))
    for _ in range(4):
        z = layer.forward(x)[0]
        if training.gradient is None:
            a = ((d + 5) / (3 + squared_norm(z)))[:, None]  # a Student t's, with 5 degrees
            centre = (a * z).sum(axis=0) / a.sum()
            u = (z - centre) * np.sqrt(a)
            root = _power(u.T @ u / len(u), 0.5)
        else:
            g = layer.push(x, z, training.gradient)
            a = np.sqrt(squared_norm(g) / squared_norm(z))[:, None]
            centre = (a * z + g).sum(axis=0) / a.sum()
            u, v = (z - centre) * np.sqrt(a), g / np.sqrt(a)
            half = _power(u.T @ u, 0.5)
            root = _power(half @ _power(half @ (v.T @ v) @ half, -0.5) @ half, 0.5)
        layer = layer.then(Affine(centre, root))
    return layer


def fit_rotation(z: Array, gradient: Array) -> Affine:
    """Turn whitened draws so that what is not normal about them lies along the axes.

    The residual gradient, zero for a normal, spans the directions that matter. Among those, a
    fixed point like that of FastICA (Hyvärinen 1999) seeks axes on which the residual is a
    function of its own coordinate.
    """
    residual = gradient + z
    axes = np.linalg.eigh(residual.T @ residual)[1][:, ::-1].copy()
    z, residual = z @ axes[:, :24], residual @ axes[:, :24]
    turn = np.eye(z.shape[1])
    for _ in range(12):
        u, r = z @ turn, residual @ turn
        bend = np.sqrt(1 + u * u)
        slope = u / bend
        # An even and an odd shape, for skew and for tails. The constants make them orthogonal
        # to 1 and u under a normal, and weight them by about one over their variance.
        even, odd = bend - 1.3545, slope - 0.5649 * u
        a, b = 6 * (r * even).mean(axis=0), 40 * (r * odd).mean(axis=0)
        derivative = a * slope + b * (1 / (bend * bend * bend) - 0.5649)
        pull = residual.T @ (a * even + b * odd) + z.T @ (r * derivative)
        left, _, right = np.linalg.svd(pull + 1e-3 * np.abs(pull).max() * turn)
        turn = left @ right
    axes[:, :24] = axes[:, :24] @ turn
    return Affine(np.zeros(len(axes)), axes.T)


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    if not values[0] > 1e-15 * values[-1]:
        raise np.linalg.LinAlgError("the matrix is singular")
    return (vectors * values**exponent) @ vectors.T
