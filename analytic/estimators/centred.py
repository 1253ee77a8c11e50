"""The problem that is left for the slopes once a free intercept has been fitted."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from analytic.arrays import FloatArray
from analytic.factor import Factor, upper_root
from analytic.spectrum import Spectrum


class Directions(NamedTuple):
    """The thin SVD U·diag(s)·Vᵀ of a design, without the directions that are rounding error."""

    axes: FloatArray  # V, (slopes, rank)
    singular: FloatArray  # s
    response: FloatArray  # Uᵀy, (rank, k)
    leftover: FloatArray  # a root of the residuals' cross products, (any, k)


@dataclass(frozen=True, eq=False)
class Centred:
    """RSS = ‖response − design · slopes‖², with the intercept at its best for those slopes.

    Below its first row, the factor of [1 X y] is that of the centred data. With no intercept,
    nothing is centred and every weight is a slope.
    """

    factor: Factor
    design: FloatArray  # (m, slopes), where m does not grow with the rows
    response: FloatArray  # (m, k)
    rounding: FloatArray  # for each slope, the length below which a part of its column is noise

    @classmethod
    def of(cls, factor: Factor) -> Self:
        first = int(factor.has_intercept)
        rest = factor.triangle[first:, first:]
        if not len(rest):
            rest = np.zeros((1, rest.shape[1]))
        rounding = factor.resolution * np.linalg.norm(factor.triangle[:, first:], axis=0)
        rest = rest * (np.linalg.norm(rest, axis=0) > rounding)  # a constant centres to zero
        slopes = factor.columns - first
        return cls(factor, rest[:, :slopes], rest[:, slopes:], rounding[:slopes])

    @property
    def slopes(self) -> int:
        return self.design.shape[1]

    def directions(self) -> Directions:
        if not self.slopes:
            return Directions(np.zeros((0, 0)), np.zeros(0), self.response[:0], self.response)
        triangle = upper_root(np.hstack([self.design, self.response]))
        slopes = replace(self.factor, triangle=triangle, names=self.factor.names[-self.slopes :])
        spectrum = Spectrum.of(slopes, 0.0, 1.0)
        real = spectrum.singular > self.rounding @ np.abs(spectrum.axes)
        leftover = np.vstack([spectrum.response[~real], spectrum.leftover])
        return Directions(
            spectrum.axes[:, real], spectrum.singular[real], spectrum.response[real], leftover
        )

    def coefficients(self, slopes: FloatArray) -> FloatArray:
        """Columns of slopes, one per response or one per step of a path, with their intercepts."""
        if not self.factor.has_intercept:
            return slopes
        means = self.factor.triangle[0] / self.factor.triangle[0, 0]
        intercept = means[self.factor.columns :] - means[1 : self.factor.columns] @ slopes
        return np.vstack([intercept, slopes])
