"""Variable elimination on random factor graphs, against a list of every combination."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from validation.backends.discrete.elimination import Elimination, Factor, bounded

VALUES = 30


def random_sum(seed):
    """Some values are impossible, some serve twice, and some variables are in no factor."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 5, rng.integers(1, 7))
    scopes = [np.flatnonzero(rng.random(len(sizes)) < 0.35) for _ in range(rng.integers(1, 8))]
    factors = [Factor(tuple(s.tolist()), rng.integers(VALUES, size=sizes[s])) for s in scopes]
    values = np.where(rng.random((VALUES, 3)) < 0.05, -np.inf, rng.normal(0, 2, (VALUES, 3)))
    every = np.indices(sizes).reshape(len(sizes), -1)
    ids = np.array([np.resize(f.cells[tuple(every[[*f.scope]])], every.shape[1]) for f in factors])
    return Elimination(sizes.tolist(), factors, VALUES), sizes, values, ids


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_sums_probabilities_and_draws(seed):
    plan, sizes, values, ids = random_sum(seed)
    logs = values[ids].sum(axis=0)
    total = special.logsumexp(logs, axis=0)
    assert plan.log_sums(bounded(values)).sum(axis=0) == pytest.approx(total)
    values, logs, total = (each[..., np.isfinite(total)] for each in (values, logs, total))
    if len(total):
        uses = (ids[..., None] == np.arange(VALUES)).sum(axis=0)
        assert plan.probabilities(bounded(values)) == pytest.approx(uses.T @ np.exp(logs - total))
        uniforms = np.random.default_rng(seed).random((len(sizes), len(total)))
        drawn, log_chance = plan.draw(bounded(values), uniforms)
        places = np.ravel_multi_index(drawn, sizes), np.arange(len(total))
        assert log_chance == pytest.approx((logs - total)[places], abs=1e-9)


def test_draws_of_a_ring_have_their_frequencies(rng):
    values, count = rng.normal(0, 0.5, (16, 1)), 20_000
    cells = np.arange(16).reshape(4, 2, 2)
    ring = [*map(Factor, [(0, 1), (1, 2), (2, 3), (0, 3)], cells)]
    drawn, _ = Elimination([2] * 4, ring, 16).draw(values.repeat(count, 1), rng.random((4, count)))
    exact = np.einsum("ab,bc,cd,ad->abcd", *np.exp(values[cells, 0])).ravel()
    seen = np.bincount(np.ravel_multi_index(drawn, [2] * 4), minlength=16)
    assert stats.chisquare(seen, count * exact / exact.sum()).pvalue > 1e-4


def test_a_nan_counts_unless_its_combination_is_impossible():
    factors = [Factor((0,), np.array([0, 1])), Factor((0,), np.array([2, 3]))]
    values = np.array([[np.nan, np.nan], [1, 1], [-np.inf, 0], [2, 2]])
    sums = Elimination([2], factors, 4).log_sums(bounded(values))
    np.testing.assert_array_equal(sums, [[3, np.nan]])
