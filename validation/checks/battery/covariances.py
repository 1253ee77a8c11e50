"""Dependence between the quantities, through products of whitened normal scores.

Whitening comes before scoring. It magnifies the narrow directions of a collinear posterior, where
a sampler's errors hide, and scoring then tames the tails.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from scipy import linalg

from analytic.arrays import FloatArray, Parameters
from analytic.marginal import Tabulated
from validation.core.arrays import spaced
from validation.core.checks import Check
from validation.core.series import Statistics, judge, three_moments
from validation.fit.truth import Draws, Truth

_MAX_PAIRS = 2000
_BLOCK = 100
_FITTED_ONE_IN = 5


class _Whitening:
    """Fitted to part of the reference sample. The rest gives each product's mean and variance.

    Draws are whiter under a fit of their own: with d quantities and N draws their spread is
    d²/N too small, which a check of 200 weights would blame on the sampler.
    """

    def __init__(self, truth: Truth, names: Sequence[str]) -> None:
        self._quantities = {name: truth.quantities[name] for name in names}
        self._weights = len(truth.quantities[names[0]].labels)
        self._names = [label for q in self._quantities.values() for label in q.labels]
        columns = self._columns({name: q.sample for name, q in self._quantities.items()})
        fitted, columns = np.split(columns, [len(columns) // _FITTED_ONE_IN])
        self._centre = fitted.mean(0)
        self._root = np.linalg.qr(fitted - self._centre, mode="r")
        self._root *= np.sign(np.diag(self._root))[:, None]
        self._table = Tabulated.of_sample(self._whiten(fitted))
        i, j = np.tril_indices(len(self._names), -1)
        every, some = np.arange(len(self._names)), spaced(len(i), _MAX_PAIRS) if len(i) else i
        self._pairs = np.append(every, i[some]), np.append(every, j[some])
        self._moments = [*self._moments_of(self._scores(columns))]
        pool, d = truth.posterior.reference.effective_size, len(self._names)
        error = np.full(len(self._moments), 1 / len(columns) + 1 / pool)
        # If both parts were resampled from one pool, the spread keeps a bias of d²/pool.
        error[-1] += (d**2 / pool) ** 2 / (2 * d)
        self._sizes = 1 / error

    def _columns(self, values: Parameters) -> FloatArray:
        """The weights as they are, since they are related linearly; the rest as normal scores."""
        first, *names = self._quantities
        others = [self._quantities[name].scores(values[name]) for name in names]
        return np.hstack([values[first].reshape(-1, self._weights), *others])

    def _whiten(self, columns: FloatArray) -> FloatArray:
        return linalg.solve_triangular(self._root, (columns - self._centre).T, trans="T").T

    def _scores(self, columns: FloatArray) -> FloatArray:
        return self._table.score(self._whiten(columns)).clip(-4, 4)

    def _products(self, scores: FloatArray) -> Iterator[FloatArray]:
        scores = np.asfortranarray(scores)
        i, j = self._pairs
        for start in range(0, len(i), _BLOCK):
            yield scores[:, i[start : start + _BLOCK]] * scores[:, j[start : start + _BLOCK]]
        yield self._funnel(scores)

    def _funnel(self, scores: FloatArray) -> FloatArray:
        """The weights' spread as a whole, and how it goes with each other quantity."""
        radius = (scores[:, : self._weights] ** 2 - 1).sum(1, keepdims=True)
        return np.hstack([radius, radius * scores[:, self._weights :]])

    def _moments_of(self, scores: FloatArray) -> Iterator[Sequence[FloatArray]]:
        """Of each block of `_products`. A power of every product is one product of matrices."""
        squares = scores * scores
        mean, second, third = (
            (power.T @ power)[self._pairs] / len(scores)
            for power in (scores, squares, squares * scores)
        )
        variance = second - mean**2
        skewness = (third - 3 * mean * variance - mean**3) / variance**1.5
        for start in range(0, len(mean), _BLOCK):
            yield [each[start : start + _BLOCK] for each in (mean, variance, skewness)]
        yield three_moments(self._funnel(scores))

    def _labels(self) -> list[str]:
        names = self._names
        return [
            *(
                f"conditional sd of {names[i]}" if i == j else f"{names[j]} with {names[i]}"
                for i, j in zip(*self._pairs, strict=True)
            ),
            "spread of all weights",
            *(f"spread of all weights with {name}" for name in names[self._weights :]),
        ]

    def z_scores(self, draws: Draws) -> dict[str, float]:
        labels = iter(self._labels())
        z_scores: dict[str, float] = {}
        blocks = self._products(self._scores(self._columns(draws.quantities)))
        for block, moments, size in zip(blocks, self._moments, self._sizes, strict=True):
            names = [next(labels) for _ in block.T]
            z_scores |= Statistics.of(names, draws.by_chain(block), *moments, size).z_scores
        return z_scores


_whitening = lru_cache(maxsize=1)(_Whitening)


def check_covariances(draws: Draws, false_alarm_rate: float) -> Check:
    whitening = _whitening(draws.truth, tuple(draws.quantities))
    return judge("covariances", whitening.z_scores(draws), false_alarm_rate)
