"""One-dimensional distributions, an array of them at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate, special, stats
from scipy.optimize import elementwise

from analytic.arrays import LOG_2PI, FloatArray, stratified_normal


@dataclass(frozen=True, eq=False)
class Marginal(ABC):
    """The distribution of each entry of an array. Arguments broadcast against `mean`.

    `variance` is infinite where it does not exist. `effective_size` is the number of draws that
    the distribution is worth: infinite unless it was estimated from a sample.
    """

    mean: FloatArray
    variance: FloatArray
    effective_size: float = field(default=np.inf, kw_only=True)

    @property
    def discrete(self) -> bool:
        return False

    @property
    def sd(self) -> FloatArray:
        return np.sqrt(self.variance)

    @abstractmethod
    def score(self, x: ArrayLike) -> FloatArray:
        """The standard normal value with the same CDF as x; accurate in both tails."""

    @abstractmethod
    def log_density(self, x: ArrayLike) -> FloatArray: ...

    @abstractmethod
    def _quantile(self, probability: float) -> FloatArray: ...

    def cdf(self, x: ArrayLike) -> FloatArray:
        return special.ndtr(self.score(x))

    def quantile(self, probability: float) -> FloatArray:
        return self._quantile(strictly_inside(probability))

    def interval(self, probability: float = 0.95) -> tuple[FloatArray, FloatArray]:
        """The equal-tailed interval."""
        tail = (1 - strictly_inside(probability)) / 2
        return self.quantile(tail), self.quantile(1 - tail)


def strictly_inside(probability: float) -> float:
    if not 0 < probability < 1:
        raise ValueError(f"probability must lie strictly between 0 and 1, not {probability}")
    return probability


def whole_quantile(
    cdf: Callable[[FloatArray], FloatArray], probability: float, mean: FloatArray, sd: FloatArray
) -> FloatArray:
    """The least integer whose CDF reaches `probability`, by bisection within Cantelli's bounds."""
    odds = np.sqrt(probability / (1 - probability))
    low, high = np.ceil(mean - sd / odds) - 1, np.floor(mean + sd * odds)
    while (high - low > np.maximum(1, 1e-12 * np.abs(high))).any():
        middle = np.ceil((low + high) / 2)
        reached = cdf(middle) >= probability
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return high + 0.0  # never −0


def solved_quantile(
    cdf: Callable[[FloatArray], FloatArray],
    probability: float,
    centre: FloatArray,
    unit: FloatArray,
) -> FloatArray:
    """Where each of an array of continuous CDFs reaches `probability`.

    The search starts from the quantile of a normal with this `centre` and an sd of `unit`.
    """

    def excess(score: FloatArray, open_rows: Any) -> FloatArray:
        # The bracket search tries both sides of a row in one call, so rows can repeat.
        cuts = np.flatnonzero(np.diff(open_rows) <= 0) + 1
        parts = []
        for rows, scores in zip(np.split(open_rows, cuts), np.split(score, cuts), strict=True):
            everywhere = np.zeros(centre.shape)
            everywhere.flat[rows] = scores
            parts.append(cdf(centre + unit * everywhere).ravel()[rows])
        return np.concatenate(parts) - probability

    guess, rows = special.ndtri(probability), (np.arange(centre.size),)
    bracket = elementwise.bracket_root(excess, guess - 0.1, guess + 0.1, args=rows).bracket
    found = elementwise.find_root(excess, bracket, args=rows, tolerances={"xatol": 1e-11})
    return centre + unit * found.x.reshape(centre.shape)


def student(df: float) -> Any:
    return stats.norm() if np.isinf(df) else stats.t(df)


@dataclass(frozen=True, eq=False)
class Mixture(Marginal):
    """Shifted and scaled copies of one SciPy distribution; the last axis runs over the copies."""

    standard: Any
    location: FloatArray
    scale: FloatArray
    weights: FloatArray

    def _standardised(self, x: ArrayLike) -> FloatArray:
        gap, scale = np.broadcast_arrays(np.asarray(x)[..., None] - self.location, self.scale)
        # A row of zeros has a fitted value that is certain.
        certain = np.where(gap == 0, 0.0, np.copysign(np.inf, gap))
        return np.divide(gap, scale, out=certain, where=scale > 0)

    def score(self, x: ArrayLike) -> FloatArray:
        standardised = self._standardised(x)
        below = np.asarray(self._cdf(standardised) @ self.weights)
        score, high = np.asarray(special.ndtri(below)), below > 0.999
        score[high] = -special.ndtri(self.standard.sf(standardised[high]) @ self.weights)
        return score

    def log_density(self, x: ArrayLike) -> FloatArray:
        terms = self.standard.logpdf(self._standardised(x)) - np.log(self.scale)
        return special.logsumexp(terms, b=self.weights, axis=-1)

    def _quantile(self, probability: float) -> FloatArray:
        location, scale = np.broadcast_arrays(self.location, self.scale)
        heaviest = self.weights.argmax()
        guess = location[..., heaviest] + scale[..., heaviest] * self.standard.ppf(probability)
        if len(self.weights) == 1:
            return guess
        location, scale = (a.reshape(guess.size, -1) for a in (location, scale))
        start, unit = guess.flatten(), scale[:, heaviest]

        def excess(step: FloatArray, i: Any) -> FloatArray:
            x = (start[i] + step * unit[i])[..., None]
            return self._cdf((x - location[i]) / scale[i]) @ self.weights - probability

        steps, free = np.zeros(guess.size), np.flatnonzero(unit > 0)
        if self._is_normal:
            found, settled = _newton(location[free], scale[free], self.weights, probability)
            start[free[settled]], free = found[settled], free[~settled]
        if free.size:
            bracket = elementwise.bracket_root(excess, -0.25, 0.25, args=(free,)).bracket
            steps[free] = elementwise.find_root(
                excess, bracket, args=(free,), tolerances={"xatol": 1e-13}
            ).x
        return (start + steps * unit).reshape(guess.shape)

    @property
    def _is_normal(self) -> bool:
        return bool(self.standard.dist.name == "norm")

    @property
    def _cdf(self) -> Callable[[FloatArray], FloatArray]:
        """SciPy's checks of its arguments take twice as long as a normal's CDF itself."""
        return special.ndtr if self._is_normal else self.standard.cdf


@np.errstate(all="ignore")
def _newton(
    location: FloatArray, scale: FloatArray, weights: FloatArray, probability: float
) -> tuple[FloatArray, np.ndarray]:
    """Quantiles of mixtures of normals, and which of them have settled.

    The normal score of such a mixture is often nearly linear, and then two steps are enough.
    """
    mean, goal = location @ weights, special.ndtri(probability)
    sd = np.sqrt((scale**2 + (location - mean[:, None]) ** 2) @ weights)
    x = mean + goal * sd
    for _ in range(4):
        z = (x[:, None] - location) / scale
        score = special.ndtri(special.ndtr(z) @ weights)
        x += (goal - score) * np.exp(-(score**2) / 2) / ((np.exp(-(z**2) / 2) / scale) @ weights)
        # The error after a step is about the square of that before it.
        if (settled := np.abs(goal - score) < 1e-7).all():
            break
    return x, settled


@dataclass(frozen=True, eq=False)
class Tabulated(Marginal):
    """Normal scores at increasing points, interpolated. One table per entry of `mean`."""

    points: tuple[FloatArray, ...]
    scores: tuple[FloatArray, ...]

    @classmethod
    def of_density(
        cls, points: FloatArray, density: FloatArray, mean: ArrayLike, variance: ArrayLike
    ) -> Self:
        """From a density, up to a constant, in a variable in which `points` are equally spaced."""
        below = integrate.cumulative_simpson(density, initial=0)
        above = integrate.cumulative_simpson(density[::-1], initial=0)[::-1]
        tail = np.minimum(below, above) / below[-1]
        scores = np.where(below < above, 1, -1) * special.ndtri(np.maximum(tail, 0))
        keep = _increasing(points, scores)
        return cls(np.asarray(mean), np.asarray(variance), (points[keep],), (scores[keep],))

    @classmethod
    def of_sample(
        cls, sample: FloatArray, weights: FloatArray | None = None, effective_size: float = np.inf
    ) -> Self:
        """From draws along the first axis, with weights that sum to 1 if they are unequal."""
        weights = np.full(len(sample), 1 / len(sample)) if weights is None else weights
        mean = np.tensordot(weights, sample, 1)
        reach = -special.ndtri(min(0.1, 5 * weights @ weights))
        scores = np.linspace(-reach, reach, 201)
        tables = []
        for column in sample.reshape(len(sample), -1).T:
            order = np.argsort(column)
            below = np.cumsum(weights[order]) - weights[order] / 2
            tables.append(np.interp(special.ndtr(scores), below, column[order]))
        variance = np.tensordot(weights, (sample - mean) ** 2, 1)
        return cls(
            mean, variance, tuple(tables), (scores,) * len(tables), effective_size=effective_size
        )

    @classmethod
    def of_normals(cls, location: FloatArray, sd: FloatArray, weights: FloatArray) -> Self:
        """Of Gaussians, (components, entries), mixed by weights that sum to 1."""
        mean = weights @ location
        # One point from each component shows where the knots belong.
        sample = location + sd * stratified_normal((len(sd), 1), np.random.default_rng(0))
        rough, points, scores = cls.of_sample(sample, weights), [], []
        for m, s, table in zip(location.T, sd.T, rough.points, strict=True):
            knots = np.r_[2 * table[0] - table[30], table[::5], 2 * table[-1] - table[-31]]
            found = special.ndtri([weights @ special.ndtr((x - m) / s) for x in knots])
            keep = _increasing(knots, found)
            points.append(knots[keep])
            scores.append(found[keep])
        return cls(mean, weights @ (sd**2 + (location - mean) ** 2), tuple(points), tuple(scores))

    @classmethod
    def stack(cls, scalars: "list[Tabulated]") -> Self:
        mean, variance = np.array([(m.mean, m.variance) for m in scalars]).T
        return cls(
            mean, variance, *zip(*((m.points[0], m.scores[0]) for m in scalars), strict=True)
        )

    def _each(self, function: Any, x: ArrayLike) -> FloatArray:
        x = np.asarray(x, dtype=float) + np.zeros(self.mean.shape)
        columns = x.reshape(-1, self.mean.size).T
        tables = zip(columns, self.points, self.scores, strict=True)
        return np.stack([function(*table) for table in tables], axis=-1).reshape(x.shape)

    def score(self, x: ArrayLike) -> FloatArray:
        return self._each(_interpolated_score, x)

    def log_density(self, x: ArrayLike) -> FloatArray:
        def one(x: FloatArray, points: FloatArray, scores: FloatArray) -> FloatArray:
            keep = _increasing(points, scores)  # a sample may have ties
            points, scores = points[keep], scores[keep]
            middle, score = ((a[1:] + a[:-1]) / 2 for a in (points, scores))
            at_middle = np.log(np.diff(scores) / np.diff(points)) - (score**2 + LOG_2PI) / 2
            return np.interp(x, middle, at_middle, left=-np.inf, right=-np.inf)

        return self._each(one, x)

    def at_score(self, score: ArrayLike) -> FloatArray:
        """The inverse of `score`: standard normal draws become draws from this distribution."""
        return self._each(lambda z, points, scores: np.interp(z, scores, points), score)

    def _quantile(self, probability: float) -> FloatArray:
        return self.at_score(special.ndtri(probability))


def _increasing(points: FloatArray, scores: FloatArray) -> Any:
    """The entries at which a table is finite and still rising, despite rounding."""
    usable = np.flatnonzero(np.isfinite(scores))
    for values in (points, scores):
        highest = np.maximum.accumulate(values[usable])
        usable = usable[np.diff(highest, prepend=-np.inf) > 0]
    return usable


def _interpolated_score(x: FloatArray, points: FloatArray, scores: FloatArray) -> FloatArray:
    """Past the table the tail is a power: the one it ends with, from distance⁻³ to distance^-¼."""
    score, median = np.interp(x, points, scores), np.interp(0, scores, points)
    for end, outside in ((0, x < points[0]), (-1, x > points[-1])):
        last, inner = scores[end], 2 / 3 * scores[end]
        near, far = np.abs(np.interp([inner, last], scores, points) - median)
        # Under distance^-a, the squared score grows by about 2a for each unit of log distance.
        seen = (last**2 - inner**2) / np.log(far / near) if 0 < near < far else np.inf  # ties
        growth = np.clip(seen, 0.5, 6)
        beyond = np.log(np.abs(x[outside] - median) / max(far, 1e-150))
        score[outside] = np.sign(last) * np.sqrt(last**2 + growth * beyond)
    return score
