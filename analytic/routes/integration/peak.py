"""The mode of a smooth log density in a few dimensions, and its curvature there."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from analytic.arrays import FloatArray

LogDensity = Callable[[FloatArray], FloatArray]
"""From (points, d) to (points,), up to a constant."""

_STEP = 0.2  # of the differences, in local sds
_FLATTEST = 0.05  # a direction with less curvature than this is widened by only so much at once
_LENGTHS = 2.0 ** np.arange(1, -12, -1.5)
_ITERATIONS = 80


class Peak(NamedTuple):
    """Laplace's approximation: ``centre + root @ z`` for standard normal z."""

    centre: FloatArray
    root: FloatArray
    height: float

    @property
    def log_mass(self) -> float:
        """Less the (2π)^(d/2) that all peaks share."""
        return self.height + float(np.linalg.slogdet(self.root).logabsdet)


def climb(log_density: LogDensity, centre: FloatArray, root: FloatArray) -> Peak:
    """Newton's method by finite differences, in coordinates that each step whitens again."""
    size = len(centre)
    axes, (i, j) = np.eye(size), np.tril_indices(size, -1)
    offsets = _STEP * np.vstack([axes, axes[i] + axes[j]])
    height = float(log_density(centre[None])[0])
    for _ in range(_ITERATIONS):
        steps = offsets @ root.T
        up, down = np.split(log_density(centre + np.vstack([steps, -steps])), 2)
        bends = (2 * height - up - down) / _STEP**2
        if not (np.abs(bends) < 1e4).all():  # the differences reach too far to mean anything
            root = root / 8
            continue
        curvature = np.diag(bends[:size])
        curvature[i, j] = (bends[size:] - bends[i] - bends[j]) / 2
        values, vectors = np.linalg.eigh(curvature)
        whitening = vectors / np.sqrt(np.maximum(np.abs(values), _FLATTEST))
        slope, root = (up - down)[:size] @ whitening / (2 * _STEP), root @ whitening
        trials = centre + np.outer(_LENGTHS if slope @ slope > 1 else [1.0, 0.4], root @ slope)
        heights = log_density(trials)
        gain = heights.max() - height
        if gain > 0:
            centre, height = trials[heights.argmax()], float(heights.max())
        if gain < 0.01 and np.abs(values).min() > 0.3 and values.max() < 3:
            break
    return Peak(centre, root, height)
