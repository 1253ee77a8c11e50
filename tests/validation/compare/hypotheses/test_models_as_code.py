"""Hypotheses about sampled models, against closed forms and quadrature."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import validation
from tests.validation.compare.hypotheses import known
from validation import InputError

X, Y = np.array([1.0, 2.0, 3.0]), np.array([1.0, 2.0, 2.0])
SLOPES = known.chains(slope=np.random.default_rng(0).normal(11 / 15, 15**-0.5, 4000))
ANSWERS = {
    "slope = 0": -2.679308,
    "slope > 0": 0.690890,
    "abs(slope) < 0.1": -2.511886,
    "slope < -1": -23.536397,
}


def assert_right(found, truths, rounding=1e-6, most_error=0.004):
    for each in found:
        assert each.reliable, each.warnings
        assert each.mcse < most_error
        assert abs(each.log_bayes_factor - truths[each.name]) < 5 * each.mcse + rounding, each.name


def line():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("slope") * X, observed=Y)
    return model


@pytest.mark.slow
def test_one_against_another():
    found = validation.hypothesis(line(), SLOPES, "slope < -1", against="slope = 0")
    assert_right([found], {"slope < -1": ANSWERS["slope < -1"] - ANSWERS["slope = 0"]})
    assert found.prior == pytest.approx(stats.norm.cdf(-1), rel=1e-3)
    assert found.posterior == pytest.approx(stats.norm.cdf(-1, 11 / 15, 15**-0.5), rel=1e-3)


@pytest.mark.slow
def test_numpyro():
    numpyro = pytest.importorskip("numpyro")

    def program():
        slope = numpyro.sample("slope", numpyro.distributions.Normal())
        numpyro.sample("y", numpyro.distributions.Normal(slope * X), obs=Y)

    assert_right(
        validation.hypothesis(validation.NumPyroModel(program), SLOPES, [*ANSWERS]), ANSWERS
    )


@pytest.mark.slow
@pytest.mark.parametrize("case", known.CASES)
def test_known_answers(case):
    model, trace, truths = known.CASES[case]()
    # In the integral of these priors, the flow breaks down in the scale's long tail, and the error
    # allows for the 0.3% to 0.7% of its points that go astray.
    most_error = 0.01 if case.endswith("about a mean") else 0.004
    assert_right(validation.hypothesis(model, trace, [*truths]), truths, 1e-5, most_error)


@pytest.mark.slow
def test_draws_of_another_model_are_doubted():
    found = validation.hypothesis(line(), {"slope": SLOPES["slope"] + 0.2}, "slope > 0")
    assert not found.reliable
    assert "Settle the warnings" in repr(found)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("level = 0", "improper prior of 'level'"),
        ("level > a", "improper prior of 'level'"),
        ("s < 0", "no prior mass"),
        ("s <= 0", "no prior mass"),
        ("s = 0", "edge of the support"),
        ("ratio = 1", "must be linear"),
        ("a * b = 0", "must be linear"),
        ("exp(a) = 1", "must be linear"),
    ],
)
def test_refusals(text, message):
    with pm.Model() as model:
        a, b, s = pm.Normal("a"), pm.Normal("b"), pm.HalfNormal("s")
        pm.Deterministic("ratio", a / b)
        pm.Normal("y", pm.math.stack([pm.Flat("level"), a, b]), observed=[1.0, 2.0, 3.0])
        pm.Normal("z", 0, 1 / s, observed=[1.0])
    rng = np.random.default_rng(0)
    level, a, b = rng.normal([1, 1, 1.5], np.sqrt([1, 0.5, 0.5]), (1000, 3)).T
    trace = known.chains(level=level, a=a, b=b, s=np.sqrt(rng.chisquare(2, 1000) / 2))
    with pytest.raises(InputError, match=message):
        validation.hypothesis(model, trace, text)


@pytest.mark.slow
def test_a_flat_scale_allows_a_direction_but_no_interval():
    """With w ~ N(0, σ²) and the density 1/σ, the slope is Student t."""
    with pm.Model() as model:
        sd = pm.math.exp(pm.Flat("log_sd"))
        pm.Normal("y", pm.Normal("slope", 0, sd) * X, sd, observed=Y)
    rng, misfit = np.random.default_rng(0), 9 - 121 / 15
    sd = np.sqrt(misfit / rng.chisquare(3, 4000))
    trace = known.chains(log_sd=np.log(sd), slope=rng.normal(11 / 15, sd / 15**0.5))
    truth = stats.t.logsf(0, 3, 11 / 15, np.sqrt(misfit / 45)) + np.log(2)
    assert_right([validation.hypothesis(model, trace, "slope > 0")], {"slope > 0": truth})
    with pytest.raises(InputError, match="improper prior of 'log_sd'"):
        validation.hypothesis(model, trace, "abs(slope) < 0.5")


@pytest.mark.slow
def test_a_potential_needs_its_role():
    with line() as model:
        pm.Potential("penalty", -(model["slope"] ** 2) / 2)
    after, before = stats.norm(11 / 16, 0.25), stats.norm(0, 0.5**0.5)
    trace = known.chains(slope=after.rvs(4000, np.random.default_rng(0)))
    truths = {
        "slope = 0": after.logpdf(0) - before.logpdf(0),
        "slope > 1": after.logsf(1) - before.logsf(1),
    }
    assert not validation.hypothesis(model, trace, "slope = 0").reliable
    assert_right(validation.hypothesis(model, trace, [*truths], roles={"penalty": "prior"}), truths)


@pytest.mark.slow
def test_a_point_mass_is_a_region():
    with pm.Model() as model:
        u = pm.Normal("u")
        pm.Normal("y", pm.Deterministic("w", u - pm.math.clip(u, -0.5, 0.5)), 0.5, observed=1.5)
    grid = np.arange(-8, 8, 1e-4) + 5e-5
    w, before = grid - grid.clip(-0.5, 0.5), stats.norm.pdf(grid) * 1e-4
    after = before * stats.norm.pdf(1.5, w, 0.5)
    after /= after.sum()
    regions = {"w = 0": w == 0, "w < 0": w < 0, "w <= 0": w <= 0}
    truths = {text: np.log(after[k].sum() / before[k].sum()) for text, k in regions.items()}
    trace = known.chains(u=np.random.default_rng(0).choice(grid, 4000, p=after))
    assert_right(validation.hypothesis(model, trace, [*truths]), truths)


@pytest.mark.slow
def test_a_sign_that_the_model_cannot_tell_is_doubted():
    with pm.Model() as model:
        pm.Normal("y", abs(pm.Normal("a")), 0.1, observed=2.0)
    trace = known.chains(a=np.random.default_rng(0).normal(200 / 101, 101**-0.5, 4000))
    found = validation.hypothesis(model, trace, "a > 0")
    assert not found.reliable
    assert "changes sign" in found.warnings[0]
