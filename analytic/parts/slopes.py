"""The kinds of prior that slopes can have. A route to a reference asks for one of these kinds.

In a `ScaleMixture` the slopes are Gaussian given some unknown scales. Under Gaussian noise they
can then be integrated out exactly, which leaves a smooth integral over the scales alone. That is
taken over *points*: vectors of unbounded coordinates for the scales, such as their logs.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import stats

from analytic.arrays import FloatArray, Parameters
from analytic.groups.scales import LOG_REACH
from analytic.structure import Support

WithScales = tuple[dict[str, FloatArray], FloatArray]
"""Values of the named scales, and an array that goes with them."""


class SlopePrior(ABC):
    """A prior on `count` slopes and on any scales that it names in `supports`.

    A scale with an entry for each slope has a name that starts with "local_". Arrays have draws
    along their first axis. The other attributes are those of a `Component`.
    """

    supports: Mapping[str, Support] = {}
    moments_below: Mapping[str, ArrayLike] = {}
    has_density = True

    def __init__(self, count: int) -> None:
        self.count = count

    @abstractmethod
    def log_density(self, w: FloatArray, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        """Of the slopes w and the scales together."""

    @abstractmethod
    def draw(self, noise_sd: FloatArray, rng: Generator) -> WithScales:
        """The scales and the slopes, for each noise sd."""


class OneSlope(Protocol):
    """The distribution of a single slope, as `Independent` describes it."""

    @property
    def prior_median(self) -> float: ...

    def log_prior(self, w: FloatArray) -> FloatArray: ...

    def draw_slopes(self, size: int, rng: Generator) -> FloatArray: ...

    def landmarks(self) -> FloatArray | None: ...


class FixedDensity(SlopePrior):
    """The slopes are independent, and `each` has the same known distribution."""

    def __init__(self, count: int, each: OneSlope) -> None:
        super().__init__(count)
        self.each = each

    def log_density(self, w: FloatArray, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        return self.each.log_prior(w).sum(1)

    def draw(self, noise_sd: FloatArray, rng: Generator) -> WithScales:
        draws = len(noise_sd)
        return {}, self.each.draw_slopes(draws * self.count, rng).reshape(draws, self.count)


class Spiked(FixedDensity):
    """That distribution is N(0, sd²) with probability `inclusion`, and otherwise zero."""

    def __init__(self, count: int, each: OneSlope, inclusion: float, sd: float) -> None:
        super().__init__(count, each)
        self.inclusion, self.sd = inclusion, sd


class ScaleMixture(SlopePrior):
    """The slopes are Gaussian about zero, given a point."""

    nanoseconds = 0
    """What `precision_root` takes for a point, if that is much."""

    @abstractmethod
    def start(self, slope_size: float, noise_sd: float) -> FloatArray:
        """A point at which the slopes are about this large."""

    @abstractmethod
    def at(self, points: FloatArray) -> WithScales:
        """The named scales, and the log prior density of the points."""

    @abstractmethod
    def precision_root(
        self, points: FloatArray, scales: Parameters, noise_sd: FloatArray
    ) -> FloatArray:
        """Triangular R, (draws, count, count), such that RᵀR is the slopes' precision."""

    def landmarks(self, count: int, rng: Generator) -> FloatArray | None:
        """Points drawn from the prior, if it may have several modes. They show where to look."""
        return None


class NamedScales(ScaleMixture):
    """Every scale has a name, and given the scales the slopes are independent."""

    @abstractmethod
    def log_scales(self, scales: Parameters) -> FloatArray:
        """The log prior density of the scales themselves, where `at` gives that of the points."""

    @abstractmethod
    def draw_scales(self, count: int, rng: Generator) -> dict[str, FloatArray]: ...

    @abstractmethod
    def slope_sd(self, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        """Shape (draws, count)."""

    def precision_root(
        self, points: FloatArray, scales: Parameters, noise_sd: FloatArray
    ) -> FloatArray:
        return np.eye(self.count) / self.slope_sd(scales, noise_sd)[:, None]

    def log_slopes(self, w: FloatArray, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        return stats.norm.logpdf(w, 0, self.slope_sd(scales, noise_sd)).sum(1)

    def log_density(self, w: FloatArray, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        return self.log_scales(scales) + self.log_slopes(w, scales, noise_sd)

    def draw(self, noise_sd: FloatArray, rng: Generator) -> WithScales:
        scales = self.draw_scales(len(noise_sd), rng)
        return scales, rng.normal(0, self.slope_sd(scales, noise_sd))


class ShapedSlopes(NamedScales):
    """Given the scales, the slopes have the sds of `slope_sd` but not a Gaussian's shape.

    A subclass must replace both `log_slopes` and `draw`.
    """

    def log_tilt(self, w: FloatArray, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        """The log of their density over that Gaussian's."""
        return self.log_slopes(w, scales, noise_sd) - super().log_slopes(w, scales, noise_sd)


def bounded_exp(logs: FloatArray) -> FloatArray:
    """exp, held short of overflow. So far out the likelihood no longer moves with a scale."""
    return np.exp(logs.clip(-LOG_REACH / 2, LOG_REACH / 2))
