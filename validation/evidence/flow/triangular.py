"""Each coordinate's location and scale as polynomials in all those before it.

It is an autoregressive flow (Papamakarios, Pavlakou and Murray 2017) that is linear in its
coefficients. The gradient in the last coordinate is that of its conditional density given the
others, which fixes its map. Dividing that conditional out leaves the same problem with one
coordinate fewer.
"""

import heapq
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import cho_solve, cholesky

from validation.core.arrays import Array
from validation.evidence.flow.affine import Affine

LARGEST = 64  # dimensions
_BLOCK = 512  # points, so that their features stay in the cache
_STEPS = 6
_WIDEST = 8.0  # log scales stay within this

Product = tuple[int, ...]  # the coordinates of a product, in rising order


@dataclass(frozen=True)
class Monomials:
    """Products of coordinates, ordered by their last one, with 1 first.

    Each factor levels off at ``reach``, so that nothing explodes where there were no draws.
    """

    terms: list[Product]
    reach: float

    @cached_property
    def ends(self) -> list[int]:
        """How many terms come before each coordinate's first, and lastly how many in all."""
        return [*(i for i, term in enumerate(self.terms) if len(term) == 1), len(self.terms)]

    @cached_property
    def _recipes(self) -> list[list[tuple[np.ndarray, np.ndarray]]]:
        """For each power of each coordinate: the terms that have it, and those with one less."""
        index, recipes = {term: i for i, term in enumerate(self.terms)}, []
        for j, (start, end) in enumerate(pairwise(self.ends)):
            powers: dict[int, list[tuple[int, int]]] = {}
            for term in self.terms[start:end]:
                powers.setdefault(term.count(j), []).append((index[term], index[term[:-1]]))
            recipes.append([tuple(np.transpose(powers[power])) for power in sorted(powers)])
        return recipes

    def blank(self, count: int) -> Array:
        values = np.empty((len(self.terms), count))
        values[0] = 1
        return values

    def fill(self, values: Array, j: int, x: Array) -> None:
        """Write the terms that end in coordinate j."""
        u = self.reach * np.tanh(x / self.reach)
        for rows, lower in self._recipes[j]:
            values[rows] = values[lower] * u

    def __call__(self, x: Array) -> Array:
        """(term, point)."""
        values = self.blank(len(x))
        for j, column in enumerate(x.T):
            self.fill(values, j, column)
        return values

    def pull(self, values: Array, weights: Array, j: int, x: Array) -> Array:
        """One step of reverse-mode differentiation of Σ weights × values: the slope in x_j.

        The adjoints of the terms that end in j are passed down to lower terms, in ``weights``.
        """
        level, slope = np.tanh(x / self.reach), np.zeros(len(x))
        for rows, lower in reversed(self._recipes[j]):
            slope += np.einsum("ij,ij->j", weights[rows], values[lower])
            weights[lower] += weights[rows] * (self.reach * level)
        return slope * (1 - level * level)


@dataclass(frozen=True)
class Triangular:
    """x = location + exp(log scale) z. ``coefficients`` is (coordinate, which of those, term)."""

    features: Monomials
    coefficients: Array

    def forward(self, x: Array) -> tuple[Array, Array]:
        location, log_scale = self._curves(self.features(x))
        return (x - location.T) * np.exp(-log_scale.T), log_scale.sum(axis=0)

    def inverse(self, z: Array) -> tuple[Array, Array]:
        x, total = np.array(z.T), np.zeros(len(z))
        for start in range(0, len(z), _BLOCK):
            block = x[:, start : start + _BLOCK]
            values = self.features.blank(block.shape[1])
            for j, end in enumerate(self.features.ends[:-1]):
                location, log_scale = self.coefficients[j, :, :end] @ values[:end]
                log_scale = log_scale.clip(-_WIDEST, _WIDEST)
                block[j] = block[j] * np.exp(log_scale) + location
                total[start : start + _BLOCK] += log_scale
                self.features.fill(values, j, block[j])
        return x.T, total

    def push(self, x: Array, z: Array, gradient: Array) -> Array:
        peeling = _Peeling(self.features, x)
        log_scale, pushed = self._curves(peeling.values)[1], np.empty_like(gradient)
        for j in reversed(range(x.shape[1])):
            pushed[:, j] = peeling.score(j, gradient) * np.exp(log_scale[j])
            peeling.remove(j, self.coefficients[j], z[:, j], pushed[:, j], log_scale[j])
        return pushed

    def _curves(self, values: Array) -> tuple[Array, Array]:
        location, log_scale = self.coefficients.transpose(1, 0, 2) @ values
        return location, log_scale.clip(-_WIDEST, _WIDEST)


class _Peeling:
    """The gradient in each coordinate, last first, once those after it have been mapped."""

    def __init__(self, features: Monomials, x: Array) -> None:
        self._features, self._x, self.values = features, x, features(x)
        self._weights = np.zeros_like(self.values)

    def score(self, j: int, gradient: Array) -> Array:
        return gradient[:, j] + self._features.pull(self.values, self._weights, j, self._x[:, j])

    def remove(
        self, j: int, coefficients: Array, z: Array, pushed: Array, log_scale: Array
    ) -> None:
        end = self._features.ends[j]
        slopes = [pushed * np.exp(-log_scale), (pushed * z + 1) * (np.abs(log_scale) < _WIDEST)]
        self._weights[:end] += coefficients[:, :end].T @ np.array(slopes)


def fit(x: Array, gradient: Array, features: Monomials, scale_degree: int) -> Triangular:
    """For roughly whitened x. Each step makes z's gradient nearer to a normal's, which is −z."""
    peeling, degrees = _Peeling(features, x), np.array([len(term) for term in features.terms])
    for_location = _Nested(peeling.values, np.arange(len(degrees)))
    for_scale = _Nested(peeling.values, np.flatnonzero(degrees <= scale_degree))
    coefficients = np.zeros((x.shape[1], 2, len(degrees)))
    for j in reversed(range(x.shape[1])):
        end, g, own = features.ends[j], peeling.score(j, gradient), coefficients[j]
        own[1, 0] = -np.log(g.std())
        log_scale = np.full(len(x), own[1, 0])
        for _ in range(_STEPS):
            scale = np.exp(log_scale)
            own[0], location = for_location.fit(x[:, j] + g * scale * scale, end)
            z = (x[:, j] - location) / scale
            change = (z * (g * scale + z) / (1 + z * z)).clip(-1, 1)
            own[1], log_scale = for_scale.fit(log_scale + 1.2 * change, end)
        log_scale = log_scale.clip(-_WIDEST, _WIDEST)
        scale = np.exp(log_scale)
        peeling.remove(j, own, (x[:, j] - location) / scale, g * scale, log_scale)
    return Triangular(features, coefficients)


class _Nested:
    """Least squares on any leading part of some ``rows`` of the features, factorised once."""

    def __init__(self, values: Array, rows: np.ndarray) -> None:
        self._count, self._rows, self._values = len(values), rows, values[rows]
        gram = self._values @ self._values.T
        self._root = cholesky(gram + 1e-9 * np.diag(gram.diagonal()), check_finite=False)

    def fit(self, response: Array, end: int) -> tuple[Array, Array]:
        """Coefficients of all features, and fitted values."""
        k, coefficients = self._rows.searchsorted(end), np.zeros(self._count)
        moments = self._values[:k] @ response
        found = cho_solve((self._root[:k, :k], False), moments, check_finite=False)
        coefficients[self._rows[:k]] = found
        return coefficients, found @ self._values[:k]


def likeliest_terms(prices: Array, count: int, degree: int) -> list[Product]:
    """1, each coordinate, and then the cheapest products, up to ``count`` terms in all.

    A product costs the sum of its factors' ``prices``, which must be in rising order.
    """
    chosen: list[Product] = [(), *((j,) for j in range(len(prices)))]
    queue: list[tuple[float, Product]] = [
        (prices[0] + prices[j], (0, j)) for j in range(len(prices))
    ]
    seen = {term for _, term in queue}
    while queue and len(chosen) < count:
        term = heapq.heappop(queue)[1]
        chosen.append(term)
        raised = [(*term[:i], term[i] + 1, *term[i + 1 :]) for i in range(len(term))]
        for each in (tuple(sorted(t)) for t in (*raised, (0, *term))):
            if each not in seen and each[-1] < len(prices) and len(each) <= degree:
                seen.add(each)
                heapq.heappush(queue, (prices[list(each)].sum(), each))
    return sorted(chosen, key=lambda term: (term[-1:], len(term), term))


def by_curvature(z: Array, gradient: Array) -> tuple[Affine, Monomials]:
    """Coordinates with the least linear gradient first, and terms that favour those."""
    linear = np.column_stack([np.ones(len(z)), z])
    bends = (gradient - linear @ np.linalg.lstsq(linear, gradient)[0]).std(axis=0) + 1e-12
    order = np.argsort(-bends)
    prices = 1 + np.log(bends.max() / bends[order])
    terms = likeliest_terms(prices, min(len(z) // 6, 400), degree=4)
    return Affine(np.zeros(len(order)), np.eye(len(order))[order]), Monomials(terms, reach=4.0)


def across_ridges(z: Array, gradient: Array) -> tuple[Affine, Monomials] | None:
    """Axes that put last the directions across parabolic ridges, however those are turned.

    Across such a ridge the gradient is a quadratic. Along it, it is a cubic.
    """
    d = z.shape[1]
    count = (d + 1) * (d + 2) // 2
    if count > 0.75 * len(z):
        return None
    values = Monomials(likeliest_terms(np.ones(d), count, degree=2), 1e4)(z)
    rest = gradient - values.T @ np.linalg.solve(values @ values.T, values @ gradient)
    _, sizes, axes = np.linalg.svd(rest, full_matrices=False)
    along = int(np.argmax(sizes[:-1] / (sizes[1:] + 1e-6 * sizes[0]))) + 1
    prices = np.where(np.arange(d) < along, 1.0, 3.0)
    terms = likeliest_terms(prices, 1 + d + along * (along + 1) // 2, degree=2)
    return Affine(np.zeros(d), axes), Monomials(terms, 1e4)
