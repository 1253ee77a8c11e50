"""A monotone map of the radius, for tails that are heavy or light in every direction.

This is radial Gaussianization (Lyu and Simoncelli 2009).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc, gammaincc, ndtri

from validation.core.arrays import Array
from validation.evidence.flow.base import Training, squared_norm
from validation.evidence.flow.splines import GRID, Splines, broken_line, extended, tabulate


@dataclass(frozen=True)
class RadialStretch:
    """Stretch along rays: log |x| is a spline of s = √(2d) log(|z| / √d), which has sd near 1."""

    spline: Splines

    def forward(self, x: Array) -> tuple[Array, Array]:
        d = x.shape[1]
        log_radius = np.log(squared_norm(x))[:, None] / 2
        s, slope = self.spline.solve(log_radius)
        stretch = log_radius - s / np.sqrt(2 * d) - np.log(d) / 2
        return x * np.exp(-stretch), (d * stretch + np.log(slope * np.sqrt(2 * d)))[:, 0]

    def inverse(self, z: Array) -> tuple[Array, Array]:
        d = z.shape[1]
        relative = np.log(squared_norm(z) / d)[:, None] / 2
        log_radius, slope = self.spline.at(relative * np.sqrt(2 * d))
        stretch = log_radius - relative - np.log(d) / 2
        return z * np.exp(stretch), (d * stretch + np.log(slope * np.sqrt(2 * d)))[:, 0]

    def push(self, x: Array, z: Array, gradient: Array) -> Array:
        d, size = z.shape[1], squared_norm(z)[:, None]
        slope, curvature = self.spline.derivatives(np.log(size / d) * np.sqrt(d / 2))
        excess = slope * np.sqrt(2 * d) - 1
        outward = np.einsum("ij,ij->i", x, gradient)[:, None]
        along = excess * (outward + d) + curvature * np.sqrt(2 * d)
        return gradient * np.sqrt(squared_norm(x)[:, None] / size) + z * (along / size)


def is_promising(training: Training) -> bool:
    """Whether the radius explains a fair share of the log weights' variance."""
    radius = np.log(squared_norm(training.points))
    order = np.argsort(radius)
    weights = training.log_weights[order]
    explained = np.interp(radius[order], *broken_line(radius[order], weights))
    return bool(explained.var() > 0.25 * weights.var())


def fit_radius(training: Training) -> RadialStretch | None:
    """Give the radius a normal's distribution, from the radial score or from the density."""
    x, d = training.points, training.points.shape[1]
    log_radius = np.log(squared_norm(x)) / 2
    order = np.argsort(log_radius)
    log_radius = log_radius[order]
    if training.gradient is None:
        knots, values = broken_line(log_radius, training.log_density[order])
        score = np.interp(log_radius, knots, np.gradient(values, knots))
    else:
        score = np.einsum("ij,ij->i", x, training.gradient)[order]
    table = tabulate(log_radius, score + d)
    if table is None:
        return None
    half_square = d * np.exp(GRID * np.sqrt(2 / d)) / 2
    below, above = gammainc(d / 2, half_square), gammaincc(d / 2, half_square)
    scores = np.where(below < above, ndtri(below), -ndtri(above))
    known = (scores > table[0][0]) & (scores < table[0][-1])
    if known.sum() < 2:  # draws so coarsely rounded that their radii hardly differ
        return None
    return RadialStretch(
        Splines(extended(GRID, GRID[known], np.interp(scores[known], *table))[None])
    )
