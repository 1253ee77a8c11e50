import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

from analytic import pareto
from validation.core.psis import leave_out_weights, pareto_limit
from validation.fit.leave_one_out import psis_warnings


def test_a_draw_with_all_the_weight_gives_no_nan(rng):
    gaps = np.arange(600.0, 760.0)
    log_likelihood = rng.normal(size=(len(gaps), 1000))
    log_likelihood[:, :8] -= gaps[:, None] * np.exp(-np.arange(8) / 2)
    log_weights, pareto_k = leave_out_weights(log_likelihood)
    assert special.logsumexp(log_weights, axis=1) == pytest.approx(0, abs=1e-9)
    assert (pareto_k > 0.7).all()


@pytest.mark.parametrize("stay", [5, 300])
def test_a_chain_that_stuck_far_out_is_not_called_safe(rng, stay):
    log_likelihood = np.array([rng.normal(size=1000), np.zeros(1000)])
    log_likelihood[0, :stay] = -30
    stuck, even = leave_out_weights(log_likelihood)[1]
    assert stuck > 1
    assert even == 0


def test_without_ties_it_is_arvizs(rng):
    log_likelihood = -np.array([[0.1], [0.4], [0.8]]) * rng.exponential(size=(3, 2000))
    ours, theirs = leave_out_weights(log_likelihood), array_stats.psislw(log_likelihood)
    assert ours[1] == pytest.approx(theirs[1], abs=1e-6)
    assert ours[0] == pytest.approx(theirs[0], abs=1e-6)


def test_repeated_draws_give_the_exact_densities_and_no_alarm(rng):
    y = stats.norm.ppf((np.arange(40) + 0.5) / 40)
    mean = np.repeat(rng.normal(y.mean(), 40**-0.5, 500), 8)
    terms = stats.norm.logpdf(y[:, None], mean)
    log_weights, pareto_k = leave_out_weights(terms)
    assert psis_warnings(pareto_k) == []
    exact = stats.norm.logpdf(y, (y.sum() - y) / 39, np.sqrt(40 / 39))
    error = np.exp(exact[:, None] - terms).std(1) / np.sqrt(500)
    assert (np.abs(special.logsumexp(log_weights + terms, axis=1) - exact) < 4 * error).all()


@pytest.mark.parametrize("floor", [-0.5, -2.0, -2.5])
def test_a_likelihood_with_a_floor_has_no_heavy_tail(rng, floor):
    terms = np.maximum(rng.normal(size=(1, 4000)), floor)
    assert leave_out_weights(terms)[1][0] < 0.5
    assert pareto.pareto_k(-terms[0]) < 0.5


def test_ties_do_not_hide_a_heavy_tail(rng):
    assert leave_out_weights(-np.floor(1.5 * rng.exponential(size=(1, 4000))))[1][0] > 0.7


@pytest.mark.parametrize("limit", [pareto_limit, pareto.pareto_limit])
def test_fewer_draws_bear_a_lighter_tail(limit):
    assert [limit(draws) for draws in (100, 1000, 4000)] == pytest.approx([1 / 2, 2 / 3, 0.7])
    assert "exceeds 0.57 in 1 of 2" in psis_warnings(np.array([0.6, 0.1]), 200)[0]
