"""A slightly skewed Gaussian for the inner coordinates, at every value of the outer ones, θ.

Fitting one takes far more evaluations than sampling from it. So it is fitted at only a few θ, the
*anchors*, and interpolated between them.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from validation.core.arrays import Array
from validation.evidence.effects.kriging import Kriging
from validation.evidence.effects.outer import StructureError
from validation.evidence.flow.base import squared_norm

_FEWEST = 8
_MEAN_BEND = 2.2175  # of √(4 + z²)


class Gaussians(NamedTuple):
    """w = centre + root @ u at each θ, where the roots are lower triangular.

    Each entry of u is a standard normal z, plus about its ``skew`` times z² − 1.
    """

    centre: Array
    root: Array
    skew: Array

    def w(self, u: Array) -> Array:
        return self.centre[:, None] + u @ self.root.mT

    def skewed(self, z: Array) -> tuple[Array, Array]:
        """u, and the log of |du/dz|. The parabola straightens, so that the map stays monotone."""
        size, bend = 4 * self.skew[:, None].clip(-0.2, 0.2), np.sqrt(4 + z * z)
        return z + size * (bend - _MEAN_BEND), np.log(1 + size * z / bend).sum(axis=-1)

    @property
    def log_det(self) -> Array:
        return np.log(self.root.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def at(self, rows: np.ndarray) -> "Gaussians":
        return Gaussians(*(each[rows] for each in self))


class Anchors:
    """``slopes`` maps θ, (m, k), and points v, (m, p, n), to the density's gradient in v.

    It starts from some draws. The Gaussians are of w, in which the first draw's is the standard
    one, so that errors of interpolation cost about alike in every entry: v = w @ ``unit``ᵀ.
    """

    def __init__(
        self,
        slopes: Callable[[Array, Array], Array],
        standard: Callable[[Array], Array],
        theta: Array,
        v: Array,
        rng: np.random.Generator,
    ) -> None:
        self._slopes, self._standard, self._rng, n = slopes, standard, rng, v.shape[1]
        self.unit = np.eye(n)
        # The points at plus and minus each of its rows average any cubic in u exactly.
        self._frame = np.linalg.qr(rng.normal(size=(n, n)))[0] * math.sqrt(n)
        # A draw is near enough to its own Gaussian for Newton's method to start from.
        start = Gaussians(v, np.tile(self.unit, (len(v), 1, 1)), np.zeros_like(v))
        centre, root, _ = self._refitted(theta, start, reach=1e-3)[0]
        self.unit, inverse = root[0], np.tril(np.linalg.inv(root[0]))
        self.theta, self._rows = theta[:0], np.empty((0, n * (n + 3)))
        self._roots: Kriging | None = None
        self._centres: Kriging | None = None
        self.add(theta, Gaussians(centre @ inverse.T, inverse @ root, start.skew))

    def __call__(self, theta: Array) -> Gaussians:
        """Interpolated, and then moved by a Newton step, which mends the narrowest directions."""
        assert self._roots
        assert self._centres
        t, n = self._standard(theta), len(self.unit)
        centre, skew, expected = np.split(self._centres(t), 3, axis=1)
        root, diagonal = self._roots(t).reshape(-1, n, n), np.arange(n)
        scales, root[:, diagonal, diagonal] = np.exp(root[:, diagonal, diagonal]), 1
        root *= scales[..., None]
        at = Gaussians(centre, root, skew)
        step = np.nan_to_num(self._pull(theta, at) - expected, posinf=0, neginf=0)
        return at._replace(centre=at.w(_damped(step)[:, None])[:, 0])

    def add(self, theta: Array, start: Gaussians) -> None:
        """Fit Gaussians here, and interpolate anew through all that have settled."""
        n, active, fits = len(self.unit), np.arange(len(theta)), start.at(np.arange(len(theta)))
        for _ in range(6):
            fit, change = self._refitted(theta[active], fits.at(active))
            for kept, new in zip(fits, fit, strict=True):
                kept[active] = new
            if not (active := active[~(change < 1 + n / 50)]).size:
                break
        # Each row of a root is its diagonal's log, and the rest over that diagonal.
        scales = fits.root.diagonal(axis1=1, axis2=2)[..., None]
        shapes = np.where(np.eye(n), np.log(scales), fits.root / scales).reshape(len(theta), -1)
        rows = np.hstack([fits.centre, fits.skew, self._pull(theta, fits), shapes])
        settled = np.isfinite(rows).all(axis=1) & ~np.isin(np.arange(len(theta)), active)
        self.theta = np.vstack([self.theta, theta[settled]])
        self._rows = np.vstack([self._rows, rows[settled]])
        if len(self.theta) < _FEWEST:
            raise StructureError
        t = self._standard(self.theta)
        self._centres = Kriging(t, self._rows[:, : 3 * n], self._centres)
        self._roots = Kriging(t, self._rows[:, 3 * n :], self._roots)

    def v(self, w: Array) -> Array:
        return (w.reshape(-1, w.shape[-1]) @ self.unit.T).reshape(w.shape)

    def _slopes_in_u(self, theta: Array, at: Gaussians, u: Array) -> Array:
        slopes = self._slopes(theta, self.v(at.w(u)))
        return (slopes.reshape(-1, len(self.unit)) @ self.unit).reshape(slopes.shape) @ at.root

    def _pull(self, theta: Array, at: Gaussians) -> Array:
        """The slope at the centre, which is the mean and not the mode."""
        return self._slopes_in_u(theta, at, np.zeros((1, len(self.unit))))[:, 0]

    def _refitted(self, theta: Array, at: Gaussians, reach: float = 1.0) -> tuple[Gaussians, Array]:
        """One step towards the variational Gaussian, and the step's squared size.

        Over that Gaussian, the mean slope in u is 0 and the mean curvature is 1. With a short
        ``reach``, those at the centre stand in for the means.
        """
        n, fits, changes = len(self.unit), [], []
        for some in np.array_split(
            np.arange(len(theta)), min(len(theta) * n * n // 2**17 + 1, len(theta))
        ):
            own, u = at.at(some), reach * self._frame * self._rng.choice([-1, 1], (len(some), 1, n))
            slopes = self._slopes_in_u(theta[some], own, np.concatenate([u, -u], axis=1))
            overflowed = ~np.isfinite(slopes).all(axis=(1, 2))
            slopes[overflowed] = 0
            even, odd = (slopes[:, :n] + slopes[:, n:]) / 2, (slopes[:, :n] - slopes[:, n:]) / 2
            curvature = -u.mT @ odd / (n * reach**2)
            curvature[overflowed] = 4 * np.eye(n)  # so that the next try is narrower
            root = np.array(
                [_inverse_root(each, 1e-4 if reach < 1 else 0.25) for each in curvature]
            )
            step, bend = (even.mean(axis=1)[:, None] @ root)[:, 0], u * u - reach**2
            skew = (even * bend).sum(axis=1) / (bend * bend).sum(axis=1) / 2.6
            centre = own.w(_damped(step, 1.5)[:, None] @ root.mT)[:, 0]
            fits.append((centre, own.root @ root, skew))
            changes.append(squared_norm(step) + ((root - np.eye(n)) ** 2).sum(axis=(1, 2)))
        return Gaussians(*map(np.concatenate, zip(*fits, strict=True))), np.concatenate(changes)


def spread_out(t: Array, first: int, count: int) -> tuple[np.ndarray, Array]:
    """Places for anchors, each as far as can be from those before it, among standardised draws.

    Returns the indices of the ``first``, which are in the bulk; and the other places from the
    inside out, which go somewhat beyond the draws.
    """
    sizes, places = squared_norm(t), np.vstack([t, 1.35 * t])
    # Squeezed, so that the bulk gets more anchors than its volume would give it.
    squeezed = places / (1 + squared_norm(places) / t.shape[1])[:, None] ** 0.25
    chosen, gaps, bulk = (
        [int(sizes.argmin())],
        np.full(len(places), np.inf),
        sizes < 2 * t.shape[1] + 1,
    )
    while len(chosen) < count:
        gaps = np.minimum(gaps, squared_norm(squeezed - squeezed[chosen[-1]]))
        chosen.append(int((gaps[: len(t)] * bulk if len(chosen) < first else gaps).argmax()))
    others = places[chosen[first:]]
    return np.array(chosen[:first]), others[np.argsort(squared_norm(others))]


def _damped(step: Array, longest: float = 1.0) -> Array:
    """No longer than so many times the usual distance of a point from the centre."""
    return step / np.sqrt(np.maximum(squared_norm(step) / step.shape[1] / longest**2, 1))[:, None]


def _inverse_root(curvature: Array, least: float) -> Array:
    """The lower Cholesky factor of the inverse. Where it is not concave enough, it is made so."""
    flipped = (curvature + curvature.T)[::-1, ::-1] / 2
    if lapack.dpotrf(flipped - least * np.eye(len(flipped)))[1]:
        values, axes = np.linalg.eigh(flipped)
        flipped = (axes * np.abs(values).clip(least)) @ axes.T
    return lapack.dtrtri(lapack.dpotrf(flipped)[0])[0][::-1, ::-1]
