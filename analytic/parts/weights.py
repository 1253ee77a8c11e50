"""The prior on the weights: Gaussian on the first columns, and a `SlopePrior` on any others."""

import numpy as np
from numpy.random import Generator
from scipy import linalg

from analytic.arrays import LOG_2PI, FloatArray, Parameters
from analytic.parts.family import Family
from analytic.parts.slopes import SlopePrior
from analytic.structure import Component, Data


class WeightPrior(Component):
    """``root @ (w - mean)`` is standard normal, for an upper-triangular `root` of k rows.

    With a row for each column, that is all. Otherwise the weights past the first k have the prior
    `slopes`, which may scale with the `family`'s noise.
    """

    def __init__(
        self,
        data: Data,
        family: Family,
        mean: FloatArray,
        root: FloatArray,
        slopes: SlopePrior | None,
    ) -> None:
        self._family, self.mean, self.root, self.slopes = family, mean, root, slopes
        if slopes:
            self.supports, self.moments_below = slopes.supports, slopes.moments_below
            self.has_density, labels = slopes.has_density, {"slope": list(data.names[len(root) :])}
            self.axes = {name: labels for name in slopes.supports if name.startswith("local_")}

    def log_gaussian(self, w: FloatArray) -> FloatArray:
        """The log density of the first k weights, given the others."""
        distance = (((w - self.mean) @ self.root.T) ** 2).sum(-1)
        return np.log(self.root.diagonal()).sum() - (len(self.root) * LOG_2PI + distance) / 2

    def _noise_sd(self, count: int, parameters: Parameters) -> FloatArray:
        return np.broadcast_to(self._family.noise_sd(parameters), count)

    def log_prior(self, parameters: Parameters) -> FloatArray:
        total = self.log_gaussian(w := parameters["w"])
        if self.slopes:
            noise_sd = self._noise_sd(len(w), parameters)
            total += self.slopes.log_density(w[:, len(self.root) :], parameters, noise_sd)
        return total

    def draw_prior(self, count: int, drawn: Parameters, rng: Generator) -> dict[str, FloatArray]:
        k, w, scales = len(self.root), np.zeros((count, len(self.mean))), dict[str, FloatArray]()
        if self.slopes:
            scales, w[:, k:] = self.slopes.draw(self._noise_sd(count, drawn), rng)
        normal = rng.standard_normal((count, k)) - w @ self.root.T
        w[:, :k] = linalg.solve_triangular(self.root[:, :k], normal.T, check_finite=False).T
        return {"w": self.mean + w, **scales}
