"""`diff_models` looks where the posteriors are, and forgives rounding where they are not."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pymc as pm
import pytensor.tensor as pt
import pytest

from validation import NumPyroModel, diff_models
from validation.backends.frameworks import as_backend

Y = np.array([48.0, 55, 52, 45, 50])  # the posterior of mu is N(47.6, 2.18²)


def level(mean=lambda mu: mu, extra=None, prior=lambda: pm.Normal("mu", 0, 10)):
    with pm.Model() as model:
        mu = prior()
        if extra:
            pm.Potential("extra", extra(mu))
        pm.Normal("y", mean(mu), 5, observed=Y)
    return model


def non_centred():
    return pm.Deterministic("mu", 10 * pm.Normal("z"))


def cut(condition):
    return lambda mu: pt.switch(condition(mu), -np.inf, 0)


@pytest.fixture(scope="module")
def plain():
    return as_backend(level())


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"mean": lambda mu: pt.minimum(mu, 49)},
        {"mean": lambda mu: pt.minimum(mu, 57)},
        {"extra": cut(lambda mu: mu > 50)},
        {"extra": cut(lambda mu: abs(mu - 46) < 0.005)},
        {"extra": cut(lambda mu: mu > 50), "prior": non_centred},
        {"prior": lambda: pm.TruncatedNormal("mu", 0, 10, upper=52)},
    ],
    ids=["capped", "capped rarely", "cut", "cut thinly", "cut in the only source", "truncated"],
)
def test_a_difference_in_the_posterior_is_found(plain, change):
    result = diff_models(plain, level(**change))
    assert (result.verdict, result.kind) == ("fail", "shape")


@pytest.mark.slow
def test_a_mode_that_only_the_target_has_is_looked_at():
    def bump(mu):
        return pt.logaddexp(0, 4400 - ((mu + 150) / 0.5) ** 2 / 2) * (abs(mu + 150) < 60)

    result = diff_models(level(prior=non_centred), level(extra=bump))
    assert (result.verdict, result.kind) == ("fail", "shape")


@pytest.mark.slow
def test_numpyro_is_looked_at_alike(plain):
    def capped(y):
        mu = numpyro.sample("mu", dist.Normal(0, 10))
        numpyro.sample("y", dist.Normal(mu.clip(max=51), 5), obs=y)

    assert diff_models(NumPyroModel(capped, Y), plain).kind == "shape"


@pytest.mark.slow
def test_a_posterior_far_from_the_origin_is_still_compared():
    def far(mean):
        with pm.Model() as model:
            pm.Normal("y", mean(pm.Normal("mu", 0, 1e10)), 5e3, observed=1e9 + 1e3 * Y)
        return model

    assert (
        diff_models(far(lambda mu: mu), far(lambda mu: pt.minimum(mu, 1e9 + 52e3))).kind == "shape"
    )


_rng = np.random.default_rng(1)
X = _rng.normal(0, 3, 40)
HITS = _rng.normal(0.3 + 0.5 * X) > 0


def binary(log_likelihood=None, p=None):
    with pm.Model() as model:
        eta = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * X
        if p:
            pm.Bernoulli("y", p(eta), observed=HITS)
        else:
            pm.Potential("y", log_likelihood(np.where(HITS, 1, -1) * eta))
    return model


@pytest.mark.slow
@pytest.mark.parametrize(
    ("p", "log_likelihood", "verdict"),
    [
        (pm.math.invprobit, lambda t: pm.logcdf(pm.Normal.dist(), t), "pass"),
        (lambda t: 0.5 + pt.tanh(t / 2) / 2, lambda t: -pt.softplus(-t), "pass"),
        (pm.math.invprobit, lambda t: pm.logcdf(pm.Normal.dist(0, 1.001), t), "fail"),
    ],
)
def test_only_rounding_in_a_tail_is_forgiven(p, log_likelihood, verdict):
    assert diff_models(binary(p=p), binary(log_likelihood)).verdict == verdict


@pytest.mark.slow
def test_cancellation_under_a_heavy_tailed_prior_is_forgiven():
    counts = np.array([0, 2, 7, 1, 12, 0, 25, 3])

    def coded(by_hand):
        with pm.Model() as model:
            mu, alpha = pm.LogNormal("mu"), pm.LogNormal("alpha", 0, 15)
            if by_hand:
                ways = pt.gammaln(counts + alpha) - pt.gammaln(alpha) - pt.gammaln(counts + 1.0)
                odds = alpha * pt.log(alpha / (alpha + mu)) + counts * pt.log(mu / (alpha + mu))
                pm.Potential("y", ways + odds)
            else:
                pm.NegativeBinomial("y", mu=mu, alpha=alpha, observed=counts)
        return model

    diff_models(coded(False), coded(True)).assert_passed()
