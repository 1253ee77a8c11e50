"""Residuals and their products with the design, in twice the working precision.

A pair (high, low) stands for the unrounded sum of its parts. The error-free sum is Knuth's and
the error-free product is Dekker's.
"""

import numpy as np

from analytic.arrays import FloatArray

Pair = tuple[FloatArray, FloatArray]

_BLOCK_ENTRIES = 2**14
_SPLITTER = 2.0**27 + 1


def normal_residual(
    X: FloatArray, y: FloatArray, precision: FloatArray | None, w: FloatArray
) -> tuple[FloatArray, float]:
    """XᵀPr and rᵀPr for r = y − Xw. Near the solution, the first is almost all cancellation."""
    height = max(_BLOCK_ENTRIES // len(w), 16)
    high, low, squares = np.zeros(len(w)), np.zeros(len(w)), 0.0
    minus_w = -w[:, None]
    w_halves = _split(minus_w)
    for start in range(0, len(X), height):
        rows = slice(start, start + height)
        columns = np.ascontiguousarray(X[rows].T)
        halves = _split(columns)
        fitted, error = _total(*_product(columns, halves, minus_w, w_halves))
        residual, carry = _sum(y[rows], fitted)
        residual, tail = _sum(residual, carry + error)
        weighted = residual
        if precision is not None:
            p = precision[rows]
            weighted, carry = _product(residual, _split(residual), p, _split(p))
            tail = carry + p * tail
        terms, errors = _product(columns, halves, weighted, _split(weighted))
        part, error = _total(terms.T, errors.T)
        high, carry = _sum(high, part)
        low += carry + error + columns @ tail
        squares += float(weighted @ residual)
    return high + low, squares


def _sum(a: FloatArray, b: FloatArray) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _split(a: FloatArray) -> Pair:
    """Two halves of 26 bits, whose products are exact."""
    stretched = _SPLITTER * a
    high = stretched - (stretched - a)
    return high, a - high


def _product(a: FloatArray, a_halves: Pair, b: FloatArray, b_halves: Pair) -> Pair:
    (a_high, a_low), (b_high, b_low), product = a_halves, b_halves, a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _total(terms: FloatArray, errors: FloatArray) -> Pair:
    """The sum over the first axis, by halves."""
    error = errors.sum(0)
    while len(terms) > 1:
        half = len(terms) // 2
        pairs, carries = _sum(terms[:half], terms[half : 2 * half])
        error = error + carries.sum(0)
        terms = np.concatenate([pairs, terms[-1:]]) if len(terms) % 2 else pairs
    return terms[0], error
