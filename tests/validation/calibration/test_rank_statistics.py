"""Bands, power, ranks and counts, against enumeration and simulation."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, special, stats

from validation.calibration import power
from validation.calibration.bands import RANKS, Band, p_value, simultaneous_band
from validation.calibration.judge import judge
from validation.calibration.odds import Odds, count_chances
from validation.calibration.simulation import Outcome, ranks, smallest_ess


def leaves(band, counts):
    below = counts.cumsum(-1)[..., :-1]
    return ((below < band.lower) | (below > band.upper)).any(-1)


def assert_share(events, probability):
    assert stats.binomtest(int(np.sum(events)), len(events), probability).pvalue > 1e-4


def test_exit_probability_is_that_of_every_pair_of_ranks(rng):
    chances, band = rng.dirichlet(np.ones(RANKS)), Band.pointwise(2, 0.1)
    counts = np.eye(RANKS)[:, None] + np.eye(RANKS)
    expected = np.outer(chances, chances)[leaves(band, counts)].sum()
    assert 0.05 < expected < 0.9
    assert band.exit_probability(chances) == pytest.approx(expected, rel=1e-10)


def test_a_tiny_exit_probability_keeps_its_digits():
    lower, upper = np.zeros(RANKS - 1, int), np.full(RANKS - 1, 1000)
    upper[49] = 620
    expected = stats.binom.sf(620, 1000, 0.5)
    assert Band(1000, lower, upper).exit_probability() == pytest.approx(expected, rel=1e-8, abs=0)


@pytest.mark.parametrize(("size", "rate"), [(60, 0.05), (900, 0.01)])
def test_uniform_ranks_leave_the_band_at_its_rate(rng, size, rate):
    band = simultaneous_band(size, rate)
    assert 0.9 * rate < band.exit_probability() <= rate
    counts = rng.multinomial(size, np.full(RANKS, 1 / RANKS), 20_000)
    assert_share(leaves(band, counts), band.exit_probability())


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.floats(0, 0.4))
def test_the_p_value_is_small_just_when_the_curve_leaves_the_band(seed, shift):
    chances = power.rank_chances(shift)
    counts = np.random.default_rng(seed).multinomial(200, chances / chances.sum())
    assert (p_value(counts) <= 0.05) == leaves(simultaneous_band(200, 0.05), counts)


def test_the_stated_errors_are_caught_as_often_as_stated(rng):
    band = simultaneous_band(300, 1e-3)
    shift, excess = power.detectable_errors(band)

    def caught(shift, scale):
        below = rng.binomial(
            RANKS - 1, special.ndtr((rng.normal(size=(1500, 300)) - shift) / scale)
        )
        return leaves(band, np.array([np.bincount(row, minlength=RANKS) for row in below]))

    assert_share(caught(-shift, 1), power.POWER)
    assert_share(caught(0, 1 + excess), power.POWER)
    assert caught(0, 1 - excess).mean() > power.POWER


def test_ties_are_broken_uniformly(rng):
    values = rng.binomial(1, 0.2, (RANKS, 5000)).astype(float)
    counts = np.bincount(ranks(values[0], values[1:], rng), minlength=RANKS)
    assert stats.chisquare(counts).pvalue > 1e-4


def test_ess_sees_slow_chains_and_slow_spreads_but_ignores_a_constant(rng):
    slow = signal.lfilter([1], [1, -0.9], rng.normal(size=(2, 5000, 1)), axis=1)
    assert smallest_ess(slow) == pytest.approx(10_000 * 0.1 / 1.9, rel=0.3)
    assert smallest_ess(slow * rng.choice([-1, 1], slow.shape)) < 2000
    assert smallest_ess(np.dstack([slow, np.ones_like(slow)])) == smallest_ess(slow)


def verdict_of(rng, ranked, **trouble):
    outcomes = [Outcome(row) for row in rng.integers(RANKS, size=(ranked, 5)).tolist()]
    outcomes += [Outcome(failure="no")] * trouble.get("failed", 0)
    outcomes += [Outcome([50] * 5, divergent=True)] * trouble.get("divergent", 0)
    return judge(outcomes, list("abcde"), ["model"], 1e-3, "sampler")


@pytest.mark.parametrize(
    ("ranked", "trouble", "verdict"),
    [
        (891, {"failed": 9}, "pass"),
        (890, {"failed": 10}, "inconclusive"),
        (890, {"failed": 5, "divergent": 5}, "inconclusive"),
        (500, {}, "inconclusive"),
        (1, {}, "inconclusive"),
        (0, {"failed": 3}, "inconclusive"),
    ],
)
def test_a_pass_needs_enough_simulations_and_few_failures(rng, ranked, trouble, verdict):
    assert verdict_of(rng, ranked, **trouble).verdict == verdict


def test_the_false_alarm_rate_is_shared_among_the_quantities(rng):
    band = verdict_of(rng, 500).to_dict()["band"]
    assert 0.9e-3 < 5 * Band(500, band["lower"], band["upper"]).exit_probability() <= 1e-3


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_count_chances_match_enumeration(chances):
    expected = np.zeros(len(chances) + 1)
    for events in product([0, 1], repeat=len(chances)):
        expected[sum(events)] += np.prod(np.where(events, chances, 1 - np.array(chances)))
    np.testing.assert_allclose(count_chances(np.array(chances)), expected, atol=1e-14)


def odds_of(rng, size, distort=lambda log_odds: log_odds, rate=1e-3):
    """x ~ N(±1/2, 1), so that the log Bayes factor is x."""
    true = rng.integers(2, size=size)
    log_odds = distort(rng.normal(true - 0.5))
    return Odds(["a", "b"], special.log_expit(np.c_[-log_odds, log_odds]), true, rate)


def alarm(odds):
    return min(odds.surprise[1], *(count.p_value for count in odds.counts.values())) <= odds.rate


def test_right_probabilities_rarely_raise_an_alarm(rng):
    alarms = sum(alarm(odds_of(rng, 100, rate=0.2)) for _ in range(200))
    assert 0 < alarms <= stats.binom.isf(1e-4, 200, 0.2)


@pytest.mark.parametrize("distort", [lambda x: x + np.log(2), lambda x: 3 * x, lambda x: x / 5])
def test_biased_bold_and_timid_probabilities_are_caught(rng, distort):
    assert alarm(odds_of(rng, 1000, distort))


def test_one_true_model_ruled_out_is_enough(rng):
    odds = odds_of(rng, 100)
    odds.log_probabilities[0] = np.where(np.arange(2) == odds.true[0], -800.0, 0.0)
    assert odds.surprise[1] <= odds.rate
