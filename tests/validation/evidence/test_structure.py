"""Effects, separate modes, ridges and faint tails, each against quadrature or a closed form."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from benchmarks.evidence import hard
from tests.validation.evidence.accuracy import assert_right
from validation.evidence.estimator import bridge_sample

LOG_2PI = np.log(2 * np.pi)


class Groups:
    """Log sd ~ N(0, 1), and one row for each effect. If `turned`, x holds a rotation of those."""

    def __init__(self, family, *, centred=True, turned=False, count=20, sd=1.0):
        rng = np.random.default_rng(count)
        effects, self.family, self.centred = rng.normal(0, sd, count), family, centred
        self.y = (
            rng.normal(effects, 0.5) if family == "normal" else rng.poisson(np.exp(effects + 1))
        )
        self.turn = stats.ortho_group.rvs(count, random_state=0) if turned else np.eye(count)
        self.logs, self.z = np.linspace(-7, 3, 501), np.linspace(-7, 7, 701)
        rows = self.rows(np.exp(self.logs)[:, None, None] * self.z[:, None])[0]
        self.joint = np.exp(rows + stats.norm.logpdf(self.z)[:, None]) * 0.02
        with np.errstate(divide="ignore"):
            self.marginal = np.log(self.joint.sum(axis=1)).sum(axis=1) + stats.norm.logpdf(
                self.logs
            )
        self.log_evidence = special.logsumexp(self.marginal) + np.log(0.02)

    def rows(self, v):
        if self.family == "normal":
            return -2 * (v - self.y) ** 2, 4 * (self.y - v)
        rate = np.exp(v.clip(max=200) + 1)
        return self.y * (v + 1) - rate, self.y - rate

    def both(self, x):
        log_sd, u = x[:, :1], x[:, 1:] @ self.turn
        sd = np.exp(log_sd)
        z, v = (u / sd, u) if self.centred else (u, u * sd)
        rows, slopes = self.rows(v)
        value = (rows - (z * z + LOG_2PI) / 2 - self.centred * log_sd).sum(axis=1)
        pull, inner = (
            (z * z - 1, slopes - z / sd) if self.centred else (slopes * v, slopes * sd - z)
        )
        gradient = np.column_stack([pull.sum(axis=1) - x[:, 0], inner @ self.turn.T])
        return value - (x[:, 0] ** 2 + LOG_2PI) / 2, gradient

    def log_density(self, x):
        return self.both(x)[0]

    def gradient(self, x):
        return self.both(x)[1]

    def draw(self, count, rng, missed=0.0):
        """With the lowest `missed` of the sd's posterior left out."""
        cells = special.softmax(self.marginal).cumsum().searchsorted(rng.uniform(missed, 1, count))
        sums = self.joint.cumsum(axis=1)
        places = [(sums[c] < rng.random(len(self.y)) * sums[c, -1]).sum(axis=0) for c in cells]
        z = self.z[places] + rng.uniform(-0.01, 0.01, (count, len(self.y)))
        logs = self.logs[cells, None] + rng.uniform(-0.01, 0.01, (count, 1))
        return np.column_stack([logs, z * np.exp(logs * self.centred) @ self.turn.T])


def estimate(target, rng, count=2000, gradient=None, draws=None, **options):
    draws = target.draw(count, rng) if draws is None else draws
    points = draws.reshape(4, count // 4, -1)
    return bridge_sample(target.log_density, points, gradient or target.gradient, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "options", "how", "within"),
    [
        ("normal", {"count": 105, "centred": False, "turned": True}, "exactly", 2e-4),
        ("normal", {"count": 120}, "exactly", 2e-4),
        ("poisson", {}, "by quadrature", 1e-3),
        ("poisson", {"centred": False}, "by quadrature", 1e-3),
        ("poisson", {"centred": False, "turned": True}, "by importance sampling", 3e-3),
    ],
)
def test_effects_are_integrated_out(family, options, how, within, rng):
    target = Groups(family, **options)
    evidence = estimate(target, rng)
    assert_right(evidence, target.log_evidence, within)
    assert evidence.integrated_out.how.startswith(how)
    assert evidence.integrated_out.columns == tuple(range(1, len(target.y) + 1))


def test_a_neck_that_the_sampler_never_entered_is_counted(rng):
    target = Groups("normal", sd=0.5)
    evidence = estimate(target, rng, draws=target.draw(2000, rng, missed=0.005))
    assert_right(evidence, target.log_evidence, 5e-4)


@pytest.mark.slow
@pytest.mark.parametrize("centred", [True, False])
def test_a_gradient_that_shows_a_false_structure_costs_only_precision(centred, rng):
    target = Groups("poisson", centred=centred)
    evidence = estimate(target, rng, gradient=Groups("normal", centred=centred).gradient)
    assert evidence.integrated_out is None
    assert_right(evidence, target.log_evidence, 0.05)


@pytest.mark.slow
def test_an_overflow_far_out_adds_no_mass(rng):
    """As with a probit link, whose gradient is NaN where its probability rounds to 0 or 1."""
    target = Groups("poisson", centred=False)

    def gradient(x):
        overflows = np.abs(x * np.exp(x[:, :1])) > 9
        overflows[:, 0] = False
        return np.where(overflows, np.nan, target.gradient(x))

    assert_right(estimate(target, rng, gradient=gradient), target.log_evidence, 2e-3)


@pytest.mark.slow
def test_draws_of_other_effects_are_noticed_though_they_are_integrated_out(rng):
    target = Groups("normal", centred=False)
    draws = target.draw(2000, rng)
    draws[:, 1:] *= -1
    assert not estimate(target, rng, draws=draws).reliable


@pytest.fixture(scope="module")
def fitted_groups():
    targets = [Groups("normal", centred=False), Groups("poisson"), Groups("poisson", turned=True)]
    return [(target, target.draw(1000, np.random.default_rng(0))) for target in targets]


@pytest.mark.slow
@settings(max_examples=12, deadline=None)
@given(which=st.integers(0, 2), log_budget=st.floats(2.7, 5))
def test_a_given_budget_binds(fitted_groups, which, log_budget):
    (target, draws), budget, calls = fitted_groups[which], int(10**log_budget), []

    def counted(function):
        return lambda x: (calls.append(len(x)), function(x))[1]

    evidence = bridge_sample(
        counted(target.log_density),
        draws.reshape(4, 250, -1),
        counted(target.gradient),
        max_evaluations=budget,
    )
    assert evidence.evaluations == sum(calls) <= budget


@pytest.mark.parametrize("dimension", [1, 2, 9])
def test_separate_modes_are_weighed_by_the_density(dimension, rng):
    target = hard.Modes(dimension)
    target.centres[:, 0] = [-20, 3, 30]
    evidence = estimate(target, rng)
    assert_right(evidence, target.log_evidence, 1e-4)
    np.testing.assert_allclose(evidence.modes, [0.7, 0.25, 0.05], atol=1e-4)
    assert "3 separate modes" in evidence.warnings[-1]
    assert evidence.unvisited == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "count", "within"), [(hard.Bananas(8), 4000, 1e-3), (hard.Ring(), 32_000, 0.019)]
)
def test_hard_shapes(target, count, within, rng):
    assert_right(estimate(target, rng, count), target.log_evidence, within)


@pytest.mark.slow
def test_a_boundary_that_few_points_cross_is_within_the_error(rng):
    """The fit is exact but for the cut, so replicates that no point crosses in agree exactly."""
    exact = np.log(1 - 2 * stats.norm.cdf(-4.1))

    def log_density(x):
        return np.where(np.abs(x[:, 0]) < 4.1, stats.norm.logpdf(x).sum(axis=1), -np.inf)

    for seed in range(15):
        points = rng.normal(size=(4, 250, 16)).clip(-4, 4)
        evidence = bridge_sample(log_density, points, np.negative, seed)
        assert abs(evidence.log_evidence - exact) < 4 * evidence.mcse


@pytest.mark.slow
def test_a_faint_wide_tail_is_within_the_error(rng):
    """A thousandth of the mass is four times as wide, and few draws or none fall in its tail."""

    def log_density(x):
        size = (x * x).sum(axis=1) / 2
        return np.logaddexp(np.log(0.999) - size, np.log(0.001 / 16) - size / 16) - LOG_2PI

    errors = []
    for seed in range(20):
        points = rng.normal(size=(4, 1000, 2)) * np.where(rng.random((4, 1000, 1)) < 1e-3, 4, 1)
        evidence = bridge_sample(log_density, points, seed=seed)
        errors.append(evidence.log_evidence / evidence.mcse)
    assert abs(np.mean(errors)) < 4 / 20**0.5
