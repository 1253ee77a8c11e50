"""Past its last point, a table must not make a value look much rarer than it is."""

import numpy as np
import pytest
from scipy import special, stats

from analytic.marginal import Tabulated


def table_of(distribution):
    return Tabulated.of_sample(distribution.ppf((np.arange(30_000) + 0.5) / 30_000))


@pytest.mark.parametrize(
    "distribution",
    [stats.invgamma(0.5), stats.invgamma(1), stats.invgamma(2), stats.cauchy(), stats.t(2)],
)
@pytest.mark.parametrize("tail", [1e-5, 1e-8])
def test_a_heavy_tail_is_followed(distribution, tail):
    table, exact = table_of(distribution), -special.ndtri(tail)
    assert 0.95 * exact < table.score(distribution.isf(tail)) <= exact
    assert -exact <= table.score(distribution.ppf(tail))


def test_a_light_tail_is_taken_to_fall_as_the_cube():
    table = table_of(stats.norm())
    end = table.points[0][-1]
    assert table.score(100 * end) == pytest.approx(np.sqrt(end**2 + 6 * np.log(100)), rel=1e-3)


@pytest.mark.parametrize("others", [0, 100])
def test_a_table_of_ties_still_finds_a_far_value(others):
    table = Tabulated.of_sample(np.r_[np.zeros(30_000), np.ones(others)])
    assert 8 < table.score(1e30) < np.inf
