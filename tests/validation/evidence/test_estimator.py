import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from benchmarks.evidence.densities import Dirichlet, Skewed, StudentT
from benchmarks.evidence.shapes import Bananas, Funnels, LocalScales
from tests.validation.evidence.accuracy import assert_right
from validation.core.chains import autocorrelation_time
from validation.core.errors import InputError
from validation.evidence.budget import DEFAULT_BUDGET
from validation.evidence.estimator import bridge_sample

LOG_2PI = np.log(2 * np.pi)
MIXING = np.random.default_rng(0).normal(size=(5, 5))
SKEWED = Skewed(np.linspace(1, 5, 5), MIXING)


def normal(x):
    return -(x**2).sum(axis=1) / 2


def chains(target, rng, length=500):
    return target.draw(4 * length, rng).reshape(4, length, -1)


@pytest.mark.parametrize("differentiable", [True, False])
@pytest.mark.parametrize("target", [SKEWED, StudentT(5, MIXING), Dirichlet(np.arange(1.0, 9))])
def test_known_integrals(target, differentiable, rng):
    gradient = target.gradient if differentiable else None
    evidence = bridge_sample(target.log_density, chains(target, rng), gradient)
    assert_right(evidence, target.log_evidence, 1e-3)


@pytest.mark.parametrize("method", ["normal", "warp3"])
def test_classical_methods(method, rng):
    evidence = bridge_sample(SKEWED.log_density, chains(SKEWED, rng), method=method)
    assert_right(evidence, SKEWED.log_evidence, 0.03)
    looking_for_modes = evidence.evaluations - {"normal": 2000, "warp3": 4000}[method]
    assert 0 < looking_for_modes < DEFAULT_BUDGET.search


def test_a_funnel(rng):
    def log_density(x):
        return -(x[:, 0] ** 2) / 18 - 2 * x[:, 0] + normal(x[:, 1:]) * np.exp(-x[:, 0])

    points = rng.normal(size=(4, 500, 5))
    points[..., 0] *= 3
    points[..., 1:] *= np.exp(points[..., :1] / 2)
    assert_right(bridge_sample(log_density, points), 2.5 * LOG_2PI + np.log(3), 1e-4)


@pytest.mark.parametrize("target", [Bananas(5), Funnels(6), LocalScales(10, 5)])
def test_many_local_hierarchies(target, rng):
    evidence = bridge_sample(target.log_density, chains(target, rng, 1000), target.gradient)
    assert_right(evidence, target.log_evidence, 3e-4)


def test_a_boundary_that_the_gradient_cannot_see(rng):
    points = stats.truncnorm(2, np.inf).rvs((4, 500, 4), random_state=rng)
    evidence = bridge_sample(
        lambda x: np.where((x > 2).all(axis=1), normal(x), -np.inf), points, np.negative
    )
    assert_right(evidence, 2 * LOG_2PI + 4 * special.log_ndtr(-2), 0.01)


def test_a_small_mode_that_only_the_fitting_draws_visit(rng):
    points = rng.normal(size=(4, 1000, 2))
    points[:3, 100] += 8.5

    def log_density(x):
        return np.logaddexp(normal(x), normal(x - 8.5) + np.log(0.002))

    assert_right(bridge_sample(log_density, points), LOG_2PI + np.log1p(0.002), 0.002)


def test_spilling_over_a_boundary_does_not_widen_the_error(rng):
    def log_density(x):
        return np.where((np.abs(x) < 1).all(axis=1), 0, -np.inf)

    evidence = bridge_sample(log_density, rng.uniform(-1, 1, (4, 1000, 5)))
    assert_right(evidence, 5 * np.log(2), 0.003)
    assert not evidence.warnings


@pytest.mark.slow
@pytest.mark.parametrize("dimension", [2, 3, 4])
def test_some_coordinate_is_always_left_to_be_driven(dimension, rng):
    for _ in range(8):
        points = np.log(rng.gamma(2, size=(4, 1000, dimension)))
        evidence = bridge_sample(
            lambda u: (2 * u - np.exp(u)).sum(axis=1), points, max_evaluations=8000
        )
        assert_right(evidence, 0, 0.003)


def test_a_cusp(rng):
    points = stats.gennorm(0.5).rvs((4, 500, 3), random_state=rng)
    evidence = bridge_sample(lambda x: -np.sqrt(np.abs(x)).sum(axis=1), points)
    assert_right(evidence, 3 * np.log(4), 0.003)


def test_a_wrong_gradient_costs_only_precision(rng):
    evidence = bridge_sample(SKEWED.log_density, chains(SKEWED, rng), lambda x: 1 - x**3)
    assert_right(evidence, SKEWED.log_evidence, 0.01)


@settings(max_examples=15)
@given(st.integers(1, 6), st.integers(-8, 8), st.floats(-1e9, 1e9), st.integers(0, 99))
def test_a_normal_is_exact_to_rounding_in_any_units(d, exponent, constant, seed):
    scale = 10.0 ** np.linspace(exponent, -exponent, d)
    points = (np.random.default_rng(seed).normal(size=(2, 200, d)) + 100) * scale
    evidence = bridge_sample(
        lambda x: normal(x / scale - 100) + constant,
        points,
        lambda x: (100 - x / scale) / scale,
        max_evaluations=1000,
    )
    expected = constant + d / 2 * LOG_2PI + np.log(scale).sum()
    assert_right(evidence, expected, 1e-7 + 1e-13 * abs(constant))


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(500, 9000), st.sampled_from(["flow", "normal", "warp3"]), st.booleans())
def test_the_budget_is_kept(budget, method, differentiable):
    calls = []

    def counted(function):
        return lambda x: (calls.append(len(x)), function(x))[1]

    points = np.random.default_rng(0).normal(size=(200, 30, 7))
    gradient = counted(np.negative) if differentiable else None
    evidence = bridge_sample(
        counted(normal), points, gradient, method=method, max_evaluations=budget
    )
    assert evidence.evaluations == sum(calls) <= budget


@pytest.mark.slow
@pytest.mark.parametrize(("method", "stay"), [("flow", 0), ("flow", 0.9), ("normal", 0.9)])
def test_errors_are_student_t(method, stay, rng):
    target, levels = Dirichlet(np.array([1.0, 2.0, 5.0])), []
    for seed in range(40):
        moved = np.maximum.accumulate(np.where(rng.random(4000) < stay, 0, np.arange(4000)))
        points = target.draw(4000, rng)[moved].reshape(4, 1000, -1)
        e = bridge_sample(
            target.log_density, points, target.gradient, seed, method=method, max_evaluations=4000
        )
        levels.append(
            2 * stats.t.sf(abs(e.log_evidence - target.log_evidence) / e.mcse, e.error_df)
        )
    assert stats.kstest(levels, "uniform").pvalue > 1e-3


@pytest.mark.slow
def test_a_power_law_tail_is_within_the_error(rng):
    target = StudentT(5, rng.normal(size=(10, 10)))
    for seed in range(40):
        e = bridge_sample(target.log_density, chains(target, rng, 1000), target.gradient, seed)
        assert abs(e.log_evidence - target.log_evidence) < 5 * e.mcse


def test_the_seed_decides_everything(rng):
    points = chains(SKEWED, rng)
    a, b, c = (
        bridge_sample(SKEWED.log_density, points, seed=seed, max_evaluations=2000)
        for seed in (1, 1, 2)
    )
    assert a == b != c


@pytest.mark.parametrize("method", ["flow", "normal"])
@pytest.mark.parametrize(("shift", "scale"), [(50, 1), (3, 1), (0.3, 1), (0, 1.3), (0, 0.1)])
def test_draws_from_another_density_are_noticed(shift, scale, method, rng):
    points = rng.normal(size=(4, 1000, 2))
    evidence = bridge_sample(
        lambda x: normal((x - shift) / scale), points, method=method, max_evaluations=12_000
    )
    assert not evidence.reliable
    assert method == "normal" or "another model or other data" in evidence.warnings[0]


@pytest.mark.parametrize("d", [1, 4])
@pytest.mark.parametrize("shift", [2, 8, 17, 50, 1e4])
def test_foreign_draws_are_noticed_even_when_the_gradient_finds_the_density(shift, d, rng):
    points = rng.normal(shift, 1, (2, 500, d))
    assert not bridge_sample(normal, points, np.negative, max_evaluations=4000).reliable


def test_chains_apart_with_no_valley_between_them_are_unreliable(rng):
    points = rng.normal(size=(4, 500, 1)) + np.array([-7, -7, 11, 11])[:, None, None]
    evidence = bridge_sample(lambda x: normal(x / 9), points)
    assert not evidence.reliable
    assert any("not mixed" in warning for warning in evidence.warnings)


def test_a_tail_that_the_sampler_never_reached_is_not_left_out_silently(rng):
    points = stats.truncnorm(-np.inf, 1.6).rvs((4, 500, 1), random_state=rng)

    def log_density(x):  # a normal, with a second bump just past the last draw
        return np.logaddexp(normal(x), normal((x - 3.5) / 0.7) - 2)

    evidence = bridge_sample(log_density, points)
    assert any("beyond every draw" in warning for warning in evidence.warnings)
    low, high = evidence.interval(0.9999)
    assert low < LOG_2PI / 2 + np.log1p(0.7 * np.exp(-2)) < high


def test_overflow_in_a_far_tail_is_no_error(rng):
    """The flow's tails can reach log scales at which exp overflows and inf − inf is NaN."""
    points = stats.t(2).rvs((4, 500, 1), random_state=rng)

    def log_density(x):
        return np.where(np.abs(x[:, 0]) > 1e4, np.nan, stats.t(2).logpdf(x[:, 0]))

    assert_right(bridge_sample(log_density, points), 0, 1e-3)


@pytest.mark.slow
def test_fewer_draws_than_dimensions_are_unreliable(rng):
    evidence = bridge_sample(normal, rng.normal(size=(2, 30, 80)), np.negative)
    assert not evidence.reliable


@pytest.mark.slow
def test_a_few_draws_for_each_dimension_are_enough_with_a_gradient(rng):
    evidence = bridge_sample(normal, rng.normal(size=(2, 200, 80)), np.negative)
    assert_right(evidence, 40 * LOG_2PI, 1e-7)


def test_overflow_far_out_is_reported(rng):
    evidence = bridge_sample(
        lambda x: np.where(np.abs(x[:, 0]) > 6.3, np.nan, normal(x)), rng.normal(size=(4, 500, 1))
    )
    assert evidence.log_evidence == pytest.approx(LOG_2PI / 2, abs=1e-8)
    assert "NaN" in evidence.warnings[0]


BAD = [
    ("shape \\(chain, draw, d\\)", {"points": np.zeros((100, 2))}),
    ("too few draws", {"points": np.zeros((4, 5, 2))}),
    ("NaN or infinite", {"points": np.full((4, 50, 2), np.nan)}),
    ("stuck", {"points": np.ones((4, 50, 2))}),
    ("log_density must return", {"log_density": lambda x: x}),
    ("gradient must return", {"gradient": normal}),
    ("cannot be draws", {"log_density": lambda x: np.where(x[:, 0] > 0, 0, -np.inf)}),
    ("is NaN", {"log_density": lambda x: np.where(x[:, 0] > 4, np.nan, normal(x))}),
    ("method", {"method": "harmonic"}),
    ("seed", {"seed": -1}),
    ("max_evaluations", {"max_evaluations": 10}),
]


@pytest.mark.parametrize(("message", "change"), BAD)
def test_bad_input(message, change, rng):
    with pytest.raises(InputError, match=message):
        bridge_sample(**{"log_density": normal, "points": rng.normal(size=(4, 50, 2))} | change)


def test_autocorrelation_time_of_an_autoregression(rng):
    series = rng.normal(size=(4, 20_000, 1))
    for step in range(1, series.shape[1]):
        series[:, step] += 0.8 * series[:, step - 1]
    assert autocorrelation_time(series) == pytest.approx(1.8 / 0.2, rel=0.15)


@pytest.mark.slow
def test_arrays_need_no_pymc():
    code = "import sys, validation.backends.evidence; print('pymc' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
