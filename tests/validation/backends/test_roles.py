"""A potential that only cuts follows the rule for cuts. Any other needs a role, if that matters."""

import math

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from tests.validation.backends.fitting import doubted, drawn, right
from validation import diagnose
from validation.backends.frameworks import as_backend
from validation.evidence.premises import Claim

X, Y = np.array([1.0, 2, 3]), np.array([1.0, 2, 2])


def regression(potential, sd=1.0):
    with pm.Model() as model:
        slope = pm.Normal("slope", 0, sd, initval=0.7)
        pm.Potential("extra", potential(slope))
        pm.Normal("y", slope * X, observed=Y)
    return as_backend(model)


@pytest.mark.slow
@pytest.mark.parametrize("impossible", [-np.inf, -1e10])
def test_a_cut_on_what_the_likelihood_uses_is_prior(impossible):
    model = regression(lambda slope: pm.math.switch(slope < 0, impossible, 0))
    draws = drawn(model)
    (correction,) = right(model, -3.8866, draws, digits=4).corrections
    assert correction.value == pytest.approx(math.log(2))
    right(model, -4.5798, draws, digits=4, roles={"extra": "likelihood"})


@pytest.mark.slow
def test_a_cut_on_what_nothing_uses_is_censored_data():
    with pm.Model() as model:
        mean = pm.Normal("mean")
        pm.Normal("y", mean, observed=[0.2, -0.5, 0.9])
        late = pm.Normal("late", mean, shape=2, initval=[2.0, 2.0])
        pm.Potential("above", pm.math.switch(late > 1, 0, -np.inf))
    assert "censored data" in right(model, -6.629978, digits=6).warnings[0]


@pytest.mark.slow
def test_a_penalty_is_in_doubt_until_it_has_a_role():
    model = regression(lambda slope: -math.sqrt(2) * abs(slope), sd=100)
    draws = drawn(model)
    doubt = doubted(model, Claim.ROLES, draws)
    assert all(text in doubt for text in ("-9.90", "-4.723", "roles={'extra': 'prior'}"))
    right(model, -4.7233, draws, digits=4, roles={"extra": "prior"})
    right(model, -9.9009, draws, digits=4, roles={"extra": "likelihood"})


@pytest.mark.slow
def test_doubt_about_a_role_is_no_fault_of_the_chains(rng):
    draws = {"slope": rng.normal(11 / 17, 17**-0.5, (4, 1000))}
    diagnosis = diagnose(regression(lambda slope: -(slope**2)), draws)
    assert (diagnosis.verdict, diagnosis.evidence.reliable) == ("pass", False)


@pytest.mark.slow
def test_a_role_that_does_not_matter_is_not_asked_for():
    """N(0, 1) times the potential is N(1, 1), which has mass 1 either way."""
    expected = stats.multivariate_normal(X, np.eye(3) + np.outer(X, X)).logpdf(Y)
    assert not right(regression(lambda slope: slope - 0.5), expected).observed.hidden


@pytest.mark.slow
def test_a_constant_and_the_only_data_are_likelihood():
    right(regression(lambda _: pm.math.constant(-2.0)), -6.577507, digits=6)
    with pm.Model() as model:
        pm.Potential("y", pm.logp(pm.Normal.dist(pm.Normal("slope") * X), Y))
    right(model, -4.577507, digits=6)
    with model:
        pm.Potential("penalty", -(model["slope"] ** 2))
    assert "'y', 'penalty' could be prior or likelihood" in doubted(model, Claim.ROLES)


@pytest.mark.slow
def test_cuts_that_join_two_parameters_are_not_measured_apart(rng):
    """They keep an eighth of the prior, and nearly all of the posterior."""
    y = np.array([8.0, 20])
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 10, initval=1), pm.Normal("b", 0, 10, initval=2)
        pm.Potential("c1", pm.math.switch(b > a, 0, -np.inf))
        pm.Potential("c0", pm.math.switch(a > 0, 0, -np.inf))
        pm.Normal("y", pm.math.stack([a, b]), observed=y)
    draws = dict(
        zip("ab", rng.normal(y / 1.01, 1.01**-0.5, (2, 500, 2)).transpose(2, 0, 1), strict=True)
    )
    right(model, stats.norm.logpdf(y, 0, 101**0.5).sum() + math.log(8), draws)


@pytest.mark.slow
def test_cuts_that_differ_by_row_are_data_though_there_are_no_others():
    low = np.array([1.0, 2, 3])
    with pm.Model() as model:
        cut = pm.distributions.transforms.Interval(bounds_fn=lambda *_: (low, low + 1))
        pm.Normal("z", pm.Normal("mean", 0, 2), shape=3, transform=cut, initval=low + 0.5)
    mean = np.linspace(-10, 14, 2001)
    rows = stats.norm.cdf(low[:, None] + 1 - mean) - stats.norm.cdf(low[:, None] - mean)
    right(model, math.log(np.trapezoid(stats.norm.pdf(mean, 0, 2) * rows.prod(axis=0), mean)))


def test_a_constant_that_may_normalise_a_prior_is_not_counted_twice(rng):
    with pm.Model() as model:
        pm.Normal("x", transform=pm.distributions.transforms.log, initval=1)
        pm.Potential("doubled", pm.math.constant(math.log(2)))
    backend, draws = as_backend(model), {"x": np.abs(rng.normal(size=(2, 500)))}
    assert "'doubled' could be prior" in doubted(backend, Claim.ROLES, draws)
    right(backend, 0.0, draws, roles={"doubled": "prior"})
