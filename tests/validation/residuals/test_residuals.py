"""The residuals on arrays. The parameters are known, so replicates come from NumPy alone."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from benchmarks.misfit.true_models import TRUE_MODELS
from validation.residuals.calibration import adjusted_p_values
from validation.residuals.ranks import REPLICATES, SIZE, Ranks
from validation.residuals.variable import Column, Variable, grid_step
from validation.residuals.verdict import DRAWS, SURE, examine

N = 400
X = np.random.default_rng(1).uniform(-1.7, 1.7, N)
LABELS = np.random.default_rng(2).permutation(N) // 10


def normal(rng, size):
    return rng.normal(size=size)


def poisson(rng, size):
    return rng.poisson(4, size)


def examined(y, draw=normal, columns=(), statistics=None, **known):
    rng = np.random.default_rng(0)
    replicates = ([draw(rng, (REPLICATES, *np.shape(y)))] for _ in range(DRAWS))
    return examine([Variable("y", y, columns, **known)], replicates, rng, statistics)


def unit(values):
    return (values - values.mean()) / values.std()


FAULTS = {
    "trend": (lambda e, rng: unit(e + 0.6 * X**2), normal),
    "spread": (lambda e, rng: unit(e * np.exp(0.4 * X)), normal),
    "dependence": (lambda e, rng: unit(signal.lfilter([1], [1, -0.5], e)), normal),
    "groups": (lambda e, rng: unit(e + rng.normal(0, 0.7, N)[LABELS]), normal),
    "dispersion": (
        lambda e, rng: rng.negative_binomial(8, 8 / 12, N) * 1.0,
        lambda r, s: r.binomial(8, 0.5, s),
    ),
    "zeros": (lambda e, rng: rng.poisson(4, N) * (rng.random(N) > 0.35), poisson),
    "skew": (lambda e, rng: unit(rng.gamma(2, size=N)), normal),
    "tails": (lambda e, rng: unit(rng.uniform(size=N) + 2 * (e > 0)), normal),
    "outliers": (lambda e, rng: np.r_[e[:7], 30, e[8:]], normal),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_is_named_first(kind, rng):
    make, draw = FAULTS[kind]
    columns = [Column("x", X), Column("g", LABELS.astype(str), own=False)]
    found = examined(make(rng.normal(size=N), rng), draw, columns)
    assert (found["standing"], found["findings"][0]["kind"]) == ("misfit", kind)
    json.dumps(found, allow_nan=False)


@pytest.mark.slow
def test_sizes_are_those_of_the_textbook(rng):
    y = rng.negative_binomial(1, 1 / 5, 2000)
    sizes = {f["kind"]: f["size"] for f in examined(y, poisson)["findings"]}
    # Each row's mean and variance come from the replicates, which adds about 1 / 255.
    assert sizes["dispersion"] == pytest.approx(np.mean((y - 4) ** 2) / 4, rel=0.02)
    assert sizes["zeros"] == pytest.approx(np.mean(y == 0) - np.exp(-4), abs=0.002)
    y = unit(signal.lfilter([1], [1, -0.5], rng.normal(size=2000)))
    size = examined(y)["findings"][0]["size"]
    assert size == pytest.approx(np.corrcoef(y[1:], y[:-1])[0, 1], abs=0.02)


@pytest.mark.slow
def test_a_tiny_departure_in_a_long_table_is_advice(rng):
    found = examined(1.1 * rng.normal(size=3000))
    assert (found["standing"], found["findings"][0]["p_value"] <= SURE) == ("advice", True)
    assert "1.2" in found["findings"][0]["text"]


@pytest.mark.parametrize("block", [N, 10, 2])
def test_rows_sorted_by_the_response_are_not_dependent(block, rng):
    y, blocks = np.sort(rng.normal(size=(N // block, block))).ravel(), np.arange(N) // block
    found = examined(y, columns=[Column("g", blocks.astype(str))] * (block == 2))
    assert found["standing"] == "none"
    assert "sorted by 'y'" in found["notes"][0]


def test_a_rising_series_is_not_taken_for_a_sorted_one(rng):
    t = np.arange(float(N))
    y = 3 * t + unit(signal.lfilter([1], [1, -0.5], rng.normal(size=N)))
    found = examined(y, lambda rng, size: rng.normal(3 * t, 1, size), [Column("t", t)])
    assert found["findings"][0]["kind"] == "dependence"


def test_columns_that_are_made_from_the_response_are_left_out(rng):
    times, limits = rng.exponential(size=N), rng.exponential(0.5, N)
    y, seen = np.minimum(times, limits), times < limits
    made = {"event": seen, "log": np.log(y), "bound": np.where(seen, np.inf, y)}
    columns = [Column(name, values, own=False) for name, values in made.items()]
    found = examined(y, lambda rng, size: rng.exponential(size=size), columns, censored=1.0 - seen)
    assert found["standing"] == "none"
    assert "'bound', 'event', 'log' went untested" in found["notes"][0]
    line = found["pictures"][0]["survival"]
    estimate = stats.ecdf(stats.CensoredData.right_censored(y, ~seen)).sf
    assert line["observed"][1:-1] == pytest.approx(estimate.evaluate(line["x"][1:-1]), abs=0.01)


def test_a_row_of_frequency_k_is_k_rows(rng):
    for mean, standing in ((4, "none"), (5, "misfit")):
        values, counts = np.unique(rng.poisson(mean, N), return_counts=True)
        found = examined(values, poisson, counts=counts)
        assert (found["standing"], found["rows"]) == (standing, N)


def test_rounding_explains_a_few_zeros_but_not_many(rng):
    y = rng.normal(size=N).round(1)
    assert (y == 0).sum() > 3
    assert examined(y)["standing"] == "none"
    assert examined(y * (rng.random(N) > 0.3))["findings"][0]["kind"] == "zeros"


def test_a_users_statistic_sees_the_shape_of_the_data(rng):
    y = unit(rng.normal(size=(100, 1)) * [1, 1, 0] + rng.normal(size=(100, 3)) * [0.1, 0.1, 1])
    found = examined(y, statistics={"pair": lambda y: np.mean(y[:, 0] * y[:, 1])})
    assert "'pair' of 'y' is" in found["findings"][0]["text"]


@pytest.mark.slow
@given(st.lists(st.sampled_from([-3, 0, 0.5, 1, 2, 1e6]), min_size=1, max_size=9), st.booleans())
def test_any_few_values_give_a_record_that_json_can_hold(values, counted):
    y = np.array(values, float)
    found = examined(y, poisson if counted else normal, [Column("x", X[: len(y)])])
    json.dumps(found, allow_nan=False)


@given(st.integers(1, 300), st.integers(0, 99))
def test_ranks_share_ties_as_scipy_does(levels, seed):
    values = np.random.default_rng(seed).integers(levels, size=(4, SIZE)).astype(float)
    ranks = Ranks(values)
    below, upto = (stats.rankdata(values, way, axis=1)[:, :1] for way in ("min", "max"))
    at = np.linspace(0, 1, 7)
    expected = stats.uniform((below - 1) / SIZE, (upto - below + 1) / SIZE).cdf(at).mean(0)
    assert ranks.distribution(at) == pytest.approx(expected)
    for degree in range(1, 5):
        assert ranks.scores(degree).mean(axis=1) == pytest.approx(0, abs=1e-5)


@given(st.sampled_from([0.001, 0.25, 1, 5]), st.floats(-100, 100))
def test_a_grid_is_found_wherever_it_starts(step, origin):
    assert grid_step(origin + step * np.array([0, 4, 10, 25, 31])) == pytest.approx(step)
    assert grid_step(origin + X) == 0


def test_overlapping_and_skewed_tests_keep_their_joint_size(rng):
    def statistics(count):
        z = rng.normal(size=(count, 6))
        return np.column_stack([z, z, np.exp(2 * z), z > 2.5])

    null, weights = statistics(2000), rng.uniform(0.1, 1, 24)
    alarms = sum(adjusted_p_values(each, null, weights).min() <= 0.1 for each in statistics(300))
    assert stats.binomtest(int(alarms), 300, 0.1).pvalue > 0.001


@pytest.mark.slow
@pytest.mark.parametrize("name", TRUE_MODELS)
def test_true_models_are_seldom_said_to_misfit(name):
    found = [TRUE_MODELS[name](np.random.default_rng([0, i]))["standing"] for i in range(40)]
    assert found.count("misfit") <= stats.binom(40, SURE).ppf(0.9999)
