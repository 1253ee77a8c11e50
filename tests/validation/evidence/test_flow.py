"""A layer with a wrong Jacobian would shift every evidence, so each is checked numerically."""

import numpy as np
import pytest
from scipy import special

from benchmarks.evidence.densities import Skewed
from benchmarks.evidence.shapes import Funnels, StateSpace
from validation.evidence.flow import (
    affine,
    conditional,
    coordinatewise,
    copula,
    forest,
    radial,
    triangular,
)
from validation.evidence.flow.base import Training
from validation.evidence.sobol import normal_nets

TARGET = Skewed(np.array([1.0, 2.0, 3.0, 4.0]), np.eye(4) + 0.2)

MOVES = {
    "moments": lambda s: s.through(affine.fit_moments(s.points)),
    "gradients": lambda s: s.through(affine.fit_gradients(s.points, s.gradient)),
    "contours": lambda s: s.through(affine.fit_contours(s)),
    "rotation": lambda s: s.through(affine.fit_rotation(s.points, s.gradient)),
    "quantiles": lambda s: s.through(coordinatewise.fit_quantiles(s.points, s.effective)),
    "scores": lambda s: s.through(coordinatewise.fit_scores(s.points, s.gradient, [0, 2])),
    "radius": lambda s: s.through(radial.fit_radius(s)),
    "one driver": lambda s: conditional.condition(s, [1]),
    "two drivers": lambda s: conditional.condition(s, [3, 0]),
    "polynomials": lambda s: by_polynomials(s.through(affine.fit_moments(s.points))),
}


def by_polynomials(training):
    order, features = triangular.by_curvature(training.points, training.gradient)
    training = training.through(order)
    return training.through(triangular.fit(training.points, training.gradient, features, 2))


def derivative(function, z):
    steps = 1e-7 * np.eye(z.shape[1])
    return np.stack([(function(z + h) - function(z - h)) / 2e-7 for h in steps], axis=1)


def sample_of(target, n, rng):
    x = target.draw(n, rng)
    return Training(x, n, x, target.log_density(x), target.gradient(x))


@pytest.mark.parametrize("name", MOVES)
def test_layers_invert_and_differentiate(name, rng):
    assert_consistent(MOVES[name](sample_of(TARGET, 1000, rng)), TARGET, rng)


@pytest.mark.parametrize(("target", "families"), [(StateSpace(4), 3), (Funnels(2), 2)])
def test_forests_invert_and_differentiate(target, families, rng):
    training = forest.unbend(sample_of(target, 4000, rng))
    assert len(training.flow.layers[-1].families) == families
    assert_consistent(training, target, rng)


def test_a_copula_tree_finds_the_chain_and_inverts(rng):
    x = rng.normal(size=(5000, 4))
    for parent, child in [(0, 2), (2, 1), (1, 3)]:
        x[:, child] = 0.8 * x[:, parent] * rng.choice([-1, 1], len(x)) + 0.6 * x[:, child]
    layer = copula.fit(x, len(x))
    assert [link[:2] for link in layer.links] == [(0, 2), (2, 1), (1, 3)]
    z = rng.normal(size=(50, 4)) * np.linspace(0.5, 3, 50)[:, None]
    image, log_det = layer.inverse(z)
    np.testing.assert_allclose(np.column_stack(layer.forward(image)), np.c_[z, log_det], atol=1e-7)
    jacobian = derivative(lambda z: layer.inverse(z)[0], z)
    np.testing.assert_allclose(np.linalg.slogdet(jacobian)[1], log_det, atol=1e-4)


def assert_consistent(training, target, rng):
    flow = training.flow
    z = rng.normal(size=training.points[:50].shape) * np.linspace(0.5, 4, 50)[:, None]
    image, log_det = flow.inverse(z)
    back, log_det_back = flow.forward(image)
    np.testing.assert_allclose(back, z, atol=1e-7)
    np.testing.assert_allclose(log_det_back, log_det, atol=1e-7)
    jacobian = derivative(lambda z: flow.inverse(z)[0], z)
    np.testing.assert_allclose(np.linalg.slogdet(jacobian)[1], log_det, atol=1e-4)

    def log_density(z):
        image, log_det = flow.inverse(z)
        return target.log_density(image) + log_det

    np.testing.assert_allclose(log_density(training.points), training.log_density, atol=1e-8)
    numerical = derivative(log_density, training.points[:50])
    np.testing.assert_allclose(training.gradient[:50], numerical, rtol=1e-4, atol=1e-4)


def test_scrambles_keep_the_net_and_differ(rng):
    nets = normal_nets(64, 5, rng)
    first, second = special.ndtr(next(nets)), special.ndtr(next(nets))
    assert (np.sort((first * 64).astype(int), axis=0) == np.arange(64)[:, None]).all()
    assert (np.histogram2d(*first.T[:2], bins=8, range=[(0, 1)] * 2)[0] == 1).all()
    assert ((first * 64).astype(int) != (second * 64).astype(int)).mean() > 0.9


def test_each_scrambled_point_is_a_standard_normal(rng):
    nets = normal_nets(4, 3, rng)
    points = np.array([next(nets)[2] for _ in range(2000)])
    np.testing.assert_allclose(points.T @ points / 2000, np.eye(3), atol=4 * np.sqrt(2 / 2000))


def test_repeated_draws_are_not_mistaken_for_shape(rng):
    """A map fitted to the clumps of a sticky chain puts spikes where the posterior has none."""
    clumped = np.repeat(rng.normal(size=(150, 20)), 20, axis=0)
    layer = coordinatewise.fit_quantiles(clumped, 150)
    assert layer is None or len(layer.columns) <= 2
    assert len(coordinatewise.fit_quantiles(clumped, len(clumped)).columns) == 20


@pytest.mark.parametrize("effective", [2900, 2950, 3000])
def test_a_quantile_map_continues_a_lognormal_tail_at_its_rate(effective):
    """The draws are exact quantiles, so only the grid errs, wherever the outer bins' ranks fall."""
    draws = np.exp(special.ndtri(np.arange(1, 3001) / 3001))[:, None]
    x, _ = coordinatewise.fit_quantiles(draws, effective).inverse(np.array([[2.0], [4.0]]))
    assert np.log(x[1, 0] / x[0, 0]) == pytest.approx(2, abs=1e-3)
