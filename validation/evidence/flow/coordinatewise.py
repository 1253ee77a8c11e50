"""Monotone maps of single coordinates, for skew, heavy tails and cusps.

Alternated with rotations, this is Gaussianization (Chen and Gopinath 2000).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from validation.core.arrays import Array
from validation.evidence.flow.base import standardise
from validation.evidence.flow.splines import GRID, STEP, Splines, extended, tabulate


@dataclass(frozen=True)
class Coordinatewise:
    """Each of ``columns`` through its own spline."""

    columns: list[int]
    splines: Splines

    def forward(self, x: Array) -> tuple[Array, Array]:
        z = x.copy()
        z[:, self.columns], slope = self.splines.solve(x.take(self.columns, axis=1))
        return z, np.log(slope).sum(axis=1)

    def inverse(self, z: Array) -> tuple[Array, Array]:
        if len(self.columns) == z.shape[1]:
            x, slope = self.splines.at(z)
        else:
            x = z.copy()
            x[:, self.columns], slope = self.splines.at(z.take(self.columns, axis=1))
        return x, np.log(slope).sum(axis=1)

    def push(self, x: Array, z: Array, gradient: Array) -> Array:
        slope, curvature = self.splines.derivatives(z.take(self.columns, axis=1))
        pushed = gradient.copy()
        pushed[:, self.columns] = gradient[:, self.columns] * slope + curvature
        return pushed


def skewed_or_tailed(x: Array, gradient: Array) -> list[int]:
    """Columns whose gradient is mostly a function of their own value, and not a linear one."""
    u, g = standardise(x), standardise(gradient)
    bend = np.sqrt(1 + u * u)
    shapes = np.array([u, standardise(bend), standardise(u / bend), standardise(np.sign(u))])
    gram = np.einsum("anj,bnj->jab", shapes, shapes) / len(x) + 1e-9 * np.eye(4)
    moments = np.einsum("anj,nj->ja", shapes, g)[..., None] / len(x)
    shares = np.linalg.solve(np.linalg.cholesky(gram), moments)[..., 0] ** 2
    curved, noise = shares[:, 1:].sum(axis=1), 1 - shares.sum(axis=1)
    return np.flatnonzero(curved > np.maximum(noise * (0.03 + 20 / len(x)), 1e-5)).tolist()


def fit_scores(x: Array, gradient: Array, columns: list[int]) -> Coordinatewise | None:
    """Gaussianise ``columns`` by their marginal scores, E[∂ log p / ∂x | x].

    The fit has no sampling noise where the coordinates are independent.
    """
    controls = {}
    for column in columns:
        order = np.argsort(x[:, column])
        table = tabulate(x[order, column], gradient[order, column])
        if table is not None:
            controls[column] = extended(GRID, *table)
    return _layer(controls)


def fit_quantiles(x: Array, effective: float) -> Coordinatewise | None:
    """Gaussianise coordinates by their quantiles, smoothing the logs of their gaps."""
    edges, counts, smoothers = _gap_smoothers(round(effective))
    # Interpolated: an outer bin holds two or three draws, so rounding its rank would tilt the tail.
    rank, part = np.divmod(ndtr(edges) * (len(x) + 1) - 1, 1)
    ordered, below = np.sort(x.T, axis=1), rank.astype(int)
    quantiles = (1 - part) * ordered[:, below] + part * ordered[:, below + 1]
    gaps = np.diff(quantiles, axis=1) / np.diff(edges)
    # A chain that sticks repeats its values, and so closes a gap that the posterior does not.
    observed = np.log(np.maximum(gaps, 1e-3 * np.median(gaps, axis=1, keepdims=True)))
    fits = np.array([observed @ smoother.T for smoother in smoothers])
    risk = (fits - observed) ** 2 @ counts + 3 * np.trace(smoothers, axis1=1, axis2=2)[:, None]
    middles, cells = (edges[1:] + edges[:-1]) / 2, GRID[1:] - STEP / 2
    beyond = cells - np.clip(cells, middles[0], middles[-1])
    controls = {}
    for column in np.flatnonzero(risk[0] - risk.min(axis=0) > 8).tolist():
        fit = fits[risk[:, column].argmin(), column]
        # Past the data a tail may keep widening, up to a lognormal's rate, but never narrows.
        rates = np.diff(fit)[[0, -1]] / (edges[1] - edges[0])
        tails = np.clip(np.where(beyond < 0, *rates) * beyond, 0, np.abs(beyond))
        curve = np.cumsum(np.r_[0, np.exp(np.interp(cells, middles, fit) + tails)]) * STEP
        misfit = quantiles[column] - np.interp(edges, GRID, curve)
        controls[column] = curve + np.average(misfit, weights=np.exp(-(edges**2)))
    return _layer(controls)


def _layer(controls: dict[int, Array]) -> Coordinatewise | None:
    return (
        Coordinatewise(list(controls), Splines(np.array([*controls.values()])))
        if controls
        else None
    )


def _gap_smoothers(n: int) -> tuple[Array, Array, Array]:
    """Bin edges in normal scores, the draws in each bin, and smoothers from flat to rough."""
    reach = -ndtri(min(4 / n, 0.1))
    edges = np.linspace(-reach, reach, int(np.clip(np.sqrt(n) * 0.7, 5, 41)))
    counts = n * np.diff(ndtr(edges))
    weight, roughness = np.diag(counts), np.diff(np.eye(len(counts)), 2, axis=0)
    penalties = [penalty * roughness.T @ roughness for penalty in (1e7, 3e4, 3e3, 300, 30, 1)]
    flat = np.tile(counts / counts.sum(), (len(counts), 1))
    return (
        edges,
        counts,
        np.array([flat, *(np.linalg.solve(weight + p, weight) for p in penalties)]),
    )
