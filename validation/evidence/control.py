"""A control variate for what a flow leaves of a smooth density in few dimensions.

That remainder is mostly a polynomial in z, of too high a degree for a net to integrate exactly.
Hermite's have a known mean of zero under the normal, so whatever they explain can be taken away.
"""

import math
from itertools import combinations_with_replacement

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.linalg import solve

from validation.core.arrays import Array

LARGEST = 10  # dimensions
_MOST_TERMS, _CHEAP_TERMS, _HIGHEST_DEGREE = 800, 320, 10
_POINTS_PER_TERM = 20
_BLOCK = 2**18  # numbers


def fitted_control(z: Array, control: Array, weights: Array) -> Array:
    """``control`` times an even polynomial of mean 1, as near to the ``weights`` as can be.

    All are (replicate, point), and z has a further axis. Each half of the replicates gets the
    polynomial that was fitted to the other, so the estimate stays unbiased and its error honest.
    """
    d, half = z.shape[2], len(z) // 2
    if not (degree := _degree(d, control.size)):
        return control
    terms, result = _Hermite(d, degree), control.copy()
    residuals = (weights * (control.sum() / weights.sum()) - control).clip(max=5)
    for known, other in ((slice(half), slice(half, None)), (slice(half, None), slice(half))):
        # Every net of each replicate has its share, the wide ones too.
        step = max(control[known].size // max(_POINTS_PER_TERM * terms.count, 3000), 1) | 1
        own, sizes, left = (
            each[known].reshape(-1, *each.shape[2:])[::step] for each in (z, control, residuals)
        )
        design = terms(own) * sizes
        gram = design @ design.T + 1e-3 * np.eye(terms.count)
        coefficients = solve(gram, design @ left, assume_a="pos")
        coefficients = np.r_[0, coefficients[1:] / (1 + coefficients[0])]
        flat = z[other].reshape(-1, d)
        blocks = np.array_split(flat, len(flat) * terms.count // _BLOCK + 1)
        polynomial = np.concatenate([coefficients @ terms(block) for block in blocks])
        result[other] *= 1 + polynomial.reshape(-1, z.shape[1])
    # A rough remainder is better left to the net alone.
    rest = residuals + control - result
    return result if rest.var() < 0.6 * residuals.var() else control


def _degree(dimension: int, points: int) -> int:
    """The highest that these points can fit, and that costs less than more of them would; or 0."""
    most = {4: _MOST_TERMS} | dict.fromkeys(range(6, _HIGHEST_DEGREE + 1, 2), _CHEAP_TERMS)
    fits = (k for k in most if _count(dimension, k) <= min(most[k], points // 60))
    return max(fits, default=0)


def _count(dimension: int, degree: int) -> int:
    return sum(math.comb(dimension + k - 1, k) for k in range(0, degree + 1, 2))


class _Hermite:
    """The orthonormal polynomials of even degree, 1 first, as (term, point).

    Each is one in the first half of the coordinates times one in the second.
    """

    def __init__(self, dimension: int, degree: int) -> None:
        powers = np.array(
            [
                np.bincount(np.array(term, int), minlength=dimension)
                for k in range(0, degree + 1, 2)
                for term in combinations_with_replacement(range(dimension), k)
            ]
        )
        self.count, self._degree = len(powers), degree
        self._halves = [
            (columns, *np.unique(powers[:, columns], axis=0, return_inverse=True))
            for columns in np.array_split(np.arange(dimension), min(dimension, 2))
        ]

    def __call__(self, z: Array) -> Array:
        norms = np.sqrt([math.factorial(k) for k in range(self._degree + 1)])
        each = np.moveaxis(hermevander(z.T, self._degree) / norms, -1, 1).copy()
        first, *rest = (
            each[columns, powers].prod(axis=1)[rows.ravel()]
            for columns, powers, rows in self._halves
        )
        return first * rest[0] if rest else first
