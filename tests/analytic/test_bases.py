import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import PolynomialFeatures

from analytic.bases import Constant, Inputs, Logistic, Polynomial, Radial, Trigonometric


def test_polynomial_is_scikit_learns(rng):
    X = rng.normal(size=(6, 3))
    assert_allclose((Constant() + Polynomial(3))(X), PolynomialFeatures(3).fit_transform(X))
    assert Polynomial(2).names(["a", "b"]) == ["a", "b", "a^2", "a*b", "b^2"]


def test_radial_is_the_gaussian_kernel(rng):
    X, centres = rng.normal(size=(2, 6, 3))
    assert_allclose(Radial(centres, width=2)(X), rbf_kernel(X, centres, gamma=1 / 8))


def test_one_input_gets_even_centres_one_width_apart():
    basis = Radial(5).fit([0, 0.1, 8])
    assert_allclose(basis.centres.ravel(), [0, 2, 4, 6, 8])
    assert_allclose(basis.width, [2])


def test_logistic_steps_go_input_by_input():
    basis = Logistic(2).fit([[0, 0], [2, 20]])
    expected = [1 / (1 + math.exp(-t)) for t in (3, 1, 0.5, -1.5)]
    assert_allclose(basis([[3, 5]]), [expected])
    assert basis.names(["a", "b"]) == ["step1(a)", "step2(a)", "step1(b)", "step2(b)"]


def test_trigonometric_is_orthogonal_over_a_period_and_keeps_its_phase():
    basis = Trigonometric(3, period=12)
    values = basis(np.arange(12))
    assert_allclose(values.T @ values, 6 * np.eye(6), atol=1e-13)
    assert_allclose(values[3, :4], [1, 0, 0, -1], atol=1e-15)
    assert_array_equal(basis(np.arange(12) + 12e14), values)


def test_composition(rng):
    X = rng.normal(size=(9, 2))
    bumps = Inputs([0]).then(Radial(2))
    basis = (Constant() + bumps * Inputs([1]).then(Polynomial(2))).fit(X)
    a, b = Radial(2).fit(X[:, 0])(X[:, 0]).T
    z = X[:, 1]
    assert_allclose(basis(X), np.column_stack([np.ones(9), a * z, a * z**2, b * z, b * z**2]))
    assert basis.names(["x", "z"])[:3] == ["Intercept", "bump1(x):z", "bump1(x):z^2"]
    assert_allclose(basis(X[:1]), basis(X)[:1])


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 6), st.booleans())
def test_learned_bases_ignore_row_order_and_units(seed, inputs, count, on_grid):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20, inputs))
    if on_grid:  # full of ties
        X = np.column_stack([rng.permutation(20) for _ in range(inputs)]).astype(float)
    rescaled = X * 10.0 ** rng.integers(-6, 7, inputs)
    for basis in (Radial(count), Logistic(count), Trigonometric(count)):
        values = basis.fit(X)(X)
        assert values.shape[1] == len(basis.names(list("abcd")[:inputs]))
        assert_allclose(basis.fit(rng.permutation(rescaled))(rescaled), values, atol=1e-12)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Polynomial(1.5), "whole number"),
        (lambda: Radial(3, width=0), "positive"),
        (lambda: Radial(3)([1, 2]), r"basis.fit\(X\)"),
        (lambda: Trigonometric(1)([1, 2]), r"basis.fit\(X\)"),
        (lambda: Logistic(3).fit([1, 1]), "constant"),
        (lambda: Radial(3).fit([[0, 0], [1, 1], [1, 1]]), "distinct rows"),
        (lambda: Radial(2).fit([1, 2])([[1, 2]]), "for 1 inputs"),
        (lambda: Inputs([2])([[1, 2]]), "from 0 to 1"),
        (lambda: Polynomial(2)([np.nan]), "finite"),
        (lambda: Polynomial(20)(np.ones((1, 50))), "limit"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises(ValueError, match=message):
        action()
