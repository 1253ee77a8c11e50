"""The place, shape and rough mass of a mode, from its draws or from the density at its summit."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from validation.core.arrays import Array, strided
from validation.evidence.flow.affine import Affine, fit_moments
from validation.evidence.flow.base import squared_norm
from validation.evidence.modes.landscape import Landscape

_CORRELATED = 400  # dimensions, above which a shape is taken to lie along the axes


@dataclass(frozen=True, eq=False)
class Mode:
    """A normal approximation, x = centre + z @ root, with the log density at its centre."""

    centre: Array
    root: Array
    height: float = 0.0

    @classmethod
    def of(cls, draws: Array, mean_height: float = 0.0) -> "Mode":
        """No density with these moments has more entropy, so its mass errs on the high side."""
        x = draws.reshape(-1, d := draws.shape[-1])
        x = x[strided(len(x), max(4000, 10 * d))]
        root = np.diag(x.std(axis=0) + 1e-12 * np.abs(x[0]) + 1e-100)
        if d <= min(_CORRELATED, len(x) // 5) and np.ptp(x, axis=0).all():
            with suppress(np.linalg.LinAlgError):
                root = fit_moments(x).root
        return cls(x.mean(axis=0), root, mean_height + d / 2)

    @cached_property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.root)[1]) + len(self.root) / 2 * math.log(2 * math.pi)

    @property
    def log_mass(self) -> float:
        return self.height + self.log_volume

    @cached_property
    def sds(self) -> Array:
        return np.sqrt(squared_norm(self.root.T))

    @cached_property
    def _whitening(self) -> Affine:
        return Affine(self.centre, self.root)

    def whitened(self, x: Array) -> Array:
        return self._whitening.forward(x)[0]

    def distances(self, x: Array) -> Array:
        """Mahalanobis's, squared."""
        return squared_norm(self.whitened(np.atleast_2d(x)))


def effective_size(log_weights: Array) -> float:
    return float(1 / (softmax(log_weights) ** 2).sum())


def refitted(mode: Mode, x: Array, log_weights: Array) -> Mode:
    """Moved toward the weighted points, as far as their number warrants."""
    if not (effective := effective_size(log_weights)) > 0:
        return mode
    z, d = mode.whitened(x), x.shape[1]
    trust, weights = effective / (effective + 10 * d), softmax(log_weights)
    # Far points count as they would in a Student t's fit, or a heavy tail would set the width.
    weights = weights * np.minimum((2 * d + 6) / squared_norm(z), 1)
    shift = weights @ z / weights.sum()
    spread = (z - shift).T * weights @ (z - shift)
    with suppress(np.linalg.LinAlgError):
        root = np.linalg.cholesky(trust * spread + (1 - trust) * np.eye(d)).T
        return Mode(mode.centre + trust * shift @ mode.root, root @ mode.root)
    return mode


def weighing_cost(land: Landscape) -> int:
    """Evaluations that `weighed` is likely to take."""
    return len(land.root) * (10 * land.cost + _turns(land) * land.slope_cost)


def weighed(land: Landscape, summit: Array, height: float) -> Mode:
    """Laplace's approximation, with curvatures taken over about one sd.

    Unlike derivatives at the summit, those hold at a cusp, on a plateau and against an edge.
    """
    axes, sides = _scaled(land, summit, height, land.root)
    if _turns(land):
        points = summit + np.vstack([np.zeros(len(summit)), sides[:, None] * axes / 4])
        known = np.zeros(len(points)) if land.integrand.has_gradient else land.heights(points)
        slopes = land.slopes(points, known, axes)
        bends = (slopes[0] - slopes[1:]) * sides[:, None]
        own = np.diag(bends)
        scale = np.where(own > 0.02, np.abs(own) + 1e-100, np.inf) ** -0.5
        bends = ((bends + bends.T) / 2 * scale * scale[:, None]).clip(-1, 1)
        np.fill_diagonal(bends, 1)
        curvatures, turn = np.linalg.eigh(bends)
        axes = (turn / np.sqrt(np.abs(curvatures).clip(1e-4))).T @ axes
        axes = _scaled(land, summit, height, axes)[0]
    return Mode(summit, axes, height)


def _turns(land: Landscape) -> bool:
    return 1 < len(land.root) <= (_CORRELATED if land.integrand.has_gradient else 30)


def _scaled(land: Landscape, summit: Array, height: float, axes: Array) -> tuple[Array, Array]:
    """Each axis stretched until the height falls by ½ along it, and the side that is higher."""
    widths, sides = np.ones((2, len(axes)))
    short, long = np.zeros(len(axes)), np.full(len(axes), np.inf)
    left = np.arange(len(axes))
    for _ in range(14):
        steps = widths[left, None] * axes[left]
        falls = height - land.heights(summit + np.array([steps, -steps]))
        sides[left] = np.where(falls[0] <= falls[1], 1, -1)
        fall = np.where(np.isinf(falls).any(axis=0), falls.min(axis=0), falls.mean(axis=0))
        short[left] = np.where(fall < 0.5, widths[left], short[left])
        long[left] = np.where(fall < 0.5, long[left], widths[left])
        guess = widths[left] * np.sqrt(0.5 / fall.clip(0.005, 5000))
        bracketed = (short[left] < guess) & (guess < long[left])
        found = (fall > 0.2) & (fall < 1)
        widths[left] = np.where(found | bracketed, guess, np.sqrt(short[left] * long[left]))
        if not (left := left[~found & (long[left] > 1.5 * short[left])]).size:
            break
    return widths[:, None] * axes, sides
