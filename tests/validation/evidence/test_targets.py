"""Stopping at a target, the control variate, and the walks along the tails."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from benchmarks.evidence.densities import Dirichlet
from tests.validation.evidence.accuracy import assert_right
from validation import InputError, bridge_sample
from validation.evidence.control import fitted_control
from validation.evidence.effects.kriging import Kriging
from validation.evidence.integrand import Integrand
from validation.evidence.tails import walked

SHARES = Dirichlet(np.array([0.7, 1.0, 2.0, 5.0]))


def estimate(target, rng, **options):
    points = target.draw(4000, rng).reshape(4, 1000, -1)
    return bridge_sample(target.log_density, points, target.gradient, **options)


@pytest.mark.slow
def test_a_finer_target_takes_more_evaluations_and_is_reached(rng):
    rough, fine = (
        estimate(SHARES, rng, target_mcse=e, max_evaluations=10**6) for e in (1e-2, 2e-5)
    )
    assert_right(rough, SHARES.log_evidence, 1e-2)
    assert_right(fine, SHARES.log_evidence, 2e-5)
    assert fine.warnings == rough.warnings == ()
    assert rough.evaluations < min(fine.evaluations, 60_000)


@pytest.mark.slow
def test_stopping_biases_neither_the_estimate_nor_its_error(rng):
    """The target is near what the shortest run gives, so the rule has a choice to make."""
    found = [estimate(SHARES, rng, target_mcse=1e-4, seed=seed) for seed in range(30)]
    z = np.array([(e.log_evidence - SHARES.log_evidence) / e.mcse for e in found])
    assert np.mean([e.mcse <= 1e-4 for e in found]) > 0.9
    assert abs(z.mean()) < 3.3 / len(z) ** 0.5
    assert stats.kstest(stats.t.cdf(z, [e.error_df for e in found]), "uniform").pvalue > 1e-3


def test_a_target_out_of_reach_says_so(rng):
    found = estimate(SHARES, rng, target_mcse=1e-9, max_evaluations=3000)
    assert_right(found, SHARES.log_evidence, 0.01)
    assert found.evaluations <= 3000
    assert "1e-09 was out of reach" in found.warnings[0]


@pytest.mark.parametrize("target", [0, -1, np.nan, np.inf, "0.1"])
def test_a_bad_target_is_refused(target, rng):
    with pytest.raises(InputError, match="target_mcse must be a positive number"):
        estimate(SHARES, rng, target_mcse=target)


@given(st.integers(1, 4), st.integers(0, 2**16))
def test_the_control_takes_away_a_quartic_and_keeps_the_mean(dimension, seed):
    rng = np.random.default_rng(seed)
    z, direction = 1.3 * rng.normal(size=(6, 2000, dimension)), rng.normal(size=dimension)
    control = np.exp((stats.norm.logpdf(z) - stats.norm.logpdf(z, 0, 1.3)).sum(axis=2))
    weights = control * (1 + 0.01 * (z @ direction / np.linalg.norm(direction)) ** 4)
    fitted = fitted_control(z, control, weights)
    assert weights.sum() / fitted.sum() == pytest.approx(1.03, abs=2e-5)  # E z⁴ = 3


def test_kriging_finds_the_coordinate_that_matters(rng):
    x, new = rng.normal(size=(60, 3)), rng.uniform(-1, 1, (20, 3))
    found = Kriging(x, np.sin(2 * x[:, :1]) * [1, -2])(new)
    np.testing.assert_allclose(found, np.sin(2 * new[:, :1]) * [1, -2], atol=0.02)


class Shelf:
    """A normal, and 0.4% of the mass on a shelf to its left, along which the other mean drifts."""

    def log_density(self, x):
        a, b = x.T
        shelf = np.log(0.004 / 4) + special.log_expit(a / 4) + special.log_expit(-a / 4)
        first = np.logaddexp(np.log(0.996) + stats.norm.logpdf(a), shelf)
        return first + stats.norm.logpdf(b, special.softplus(-a - 3) / 2)

    def gradient(self, x):
        steps = 1e-5 * np.eye(2)
        ends = [self.log_density(x + h) - self.log_density(x - h) for h in steps]
        return np.column_stack(ends) / 2e-5

    def draw(self, count, rng):
        """The sampler never finds the shelf."""
        a = rng.normal(size=count)
        return np.column_stack([a, rng.normal(special.softplus(-a - 3) / 2)])


def test_the_walks_weigh_what_lies_beyond_the_draws(rng):
    shelf = Shelf()
    draws = shelf.draw(2000, rng)
    tails = walked(Integrand(shelf.log_density, shelf.gradient), draws, 0.0, 10_000, rng)
    far = np.exp(tails.log_masses[np.abs(tails.points[:, 0]) > 6]).sum()
    assert far == pytest.approx(0.004 * 2 * special.expit(-6 / 4), rel=0.2)
    assert tails.complete


@pytest.mark.slow
@pytest.mark.parametrize("target", [None, 1e-3])
def test_a_shelf_that_no_draw_reached_is_counted(target, rng):
    for seed in range(4):
        assert_right(estimate(Shelf(), rng, seed=seed, target_mcse=target), 0.0, 1e-3)
