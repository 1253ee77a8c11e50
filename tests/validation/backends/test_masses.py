"""Each mass is tested at run time: a prior's over its variable, a likelihood's over its data."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.validation.backends.fitting import doubted, drawn, right
from validation.backends.frameworks import as_backend
from validation.backends.premises.likelihood import likelihood_of
from validation.backends.premises.unit_mass import UnitMass
from validation.evidence.mass.rows import SampleSpace, rule_for
from validation.evidence.observed import Sense
from validation.evidence.premises import Claim

X, Y = np.array([1.0, 2, 3]), np.array([1.0, 2, 2])
COUNTS, TIMES = np.array([0, 3, 1, 4, 4, 2]), np.array([0.3, 2.0, 1.1, 2.0, 0.7, 2.0])
SEEN, WEIGHTS = TIMES < 2, np.array([2, 1, 0, 5, 1, 300])


def regression(logp):
    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("slope") * X, logp=logp, observed=Y)
    return as_backend(model)


@pytest.mark.slow
@pytest.mark.parametrize(
    "logp", [lambda y, m: -((y - m) ** 2) / 2, lambda y, m: -pt.sum((y - m) ** 2) / 2]
)
def test_a_constant_that_a_likelihood_leaves_out_is_put_back(logp):
    (correction,) = right(regression(logp), -4.577507, digits=6).corrections
    assert correction.value == pytest.approx(-1.5 * math.log(2 * math.pi))


@pytest.mark.slow
def test_a_mass_that_moves_with_the_parameters_is_doubted_unless_vouched_for():
    model = regression(lambda y, m: y * m - y**2 / 2 - m**2 / 4)
    draws = drawn(model)
    assert "does not have mass 1" in doubted(model, Claim.LIKELIHOOD, draws)
    # ∫ N(w) exp(11w − 9/2 − 7w²/2) dw
    right(model, 121 / 16 - 4.5 - math.log(8) / 2, draws, roles={"y": "likelihood"})


def own(logp, data):
    return lambda mean: pm.CustomDist("y", mean, logp=logp, observed=data)


def censored(dist, lower, upper, data):
    return lambda mean: pm.Censored("y", dist(mean), lower=lower, upper=upper, observed=data)


D, P, ABOVE, BELOW = Sense.DENSITY, Sense.PROBABILITY, Sense.AT_LEAST, Sense.AT_MOST
LIKELIHOODS = {
    "poles": (lambda m: pm.Beta("y", m / 5, 0.15, observed=TIMES / 3), {D: 6}),
    "far and narrow": (lambda m: pm.Cauchy("y", 1e9 + m, 1e-3, observed=1e9 + TIMES), {D: 6}),
    "long tail": (lambda m: pm.NegativeBinomial("y", 500 * m, 0.3, observed=COUNTS), {P: 6}),
    "huge counts": (lambda m: pm.Poisson("y", 1e12 * m, observed=1e12 + COUNTS), {P: 6}),
    "inflated": (
        lambda m: pm.ZeroInflatedPoisson("y", 0.5, 3000 * m, observed=1000 * COUNTS),
        {P: 6},
    ),
    "hurdle": (lambda m: pm.HurdleGamma("y", 0.6, 2, m, observed=1.0 * COUNTS), {D: 5, BELOW: 1}),
    "censored": (censored(pm.Exponential.dist, None, 2, TIMES), {D: 3, ABOVE: 3}),
    "censored counts": (censored(pm.Poisson.dist, None, 4, COUNTS), {P: 4, ABOVE: 2}),
    "walk": (
        lambda m: pm.AR("y", [pt.tanh(m)], init_dist=pm.Normal.dist(), observed=TIMES),
        {D: 6},
    ),
    "shares": (lambda m: pm.Dirichlet("y", m * X, observed=X / 6), {Sense.TIED: 3}),
    "own counts": (own(lambda y, m: y * pt.log(m) - m - pt.gammaln(y + 1), COUNTS), {P: 6}),
    "own survival": (own(lambda t, m: SEEN * pt.log(m) - m * t, TIMES), {D: 3, ABOVE: 3}),
    "own weights": (
        own(lambda y, m: WEIGHTS * pm.logp(pm.Normal.dist(m, 0.1), y), TIMES),
        {D: 309},
    ),
    "own rounding": (
        own(lambda y, m: pt.log(pt.sigmoid(y + 0.05 - m) - pt.sigmoid(y - 0.05 - m)), TIMES),
        {P: 6},
    ),
    "own indices": (
        own(
            lambda y, m: pt.special.log_softmax(m.ravel()[0] * pt.arange(5.0), axis=0)[
                y.astype(int)
            ],
            COUNTS,
        ),
        {P: 6},
    ),
    "half or whole": (
        own(lambda y, m: -((y / m) ** 2) / 2 - pt.log(m), TIMES),
        "does not have mass 1",
    ),
    "flat start": (
        lambda m: pm.GaussianRandomWalk("y", 0, m, init_dist=pm.Flat.dist(), observed=TIMES),
        "could not be measured",
    ),
    "moving": (own(lambda y, m: m - (y - m) ** 2, TIMES / 3), "does not have mass 1"),
    "no factorial": (own(lambda y, m: y * pt.log(m) - m, COUNTS), "does not have mass 1"),
    "no rate": (own(lambda t, m: -m * t, TIMES), "lacks its normaliser"),
    "joint": (
        own(lambda y, m: -pt.sqrt(1 + pt.sum((y - m) ** 2)), TIMES),
        "all its values at once",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", LIKELIHOODS)
def test_each_rows_sense_is_found_by_evaluating_it(case, rng):
    declare, expected = LIKELIHOODS[case]
    with pm.Model() as model:
        declare(pm.LogNormal("mean"))
    backend = as_backend(model)
    found = likelihood_of(backend, backend.inspect(), rng.normal(0.2, 0.1, (9, 1)), {})
    if isinstance(expected, str):
        assert expected in found.doubts[0]
        return
    (rows,) = found.rows
    assert Counter(np.repeat(rows.senses, rows.counts.astype(int))) == expected
    assert not found.doubts
    assert not found.corrections


@given(st.floats(-1.5, 3), st.floats(-6, 6), st.floats(-5, 5), st.booleans())
def test_a_rows_mass_is_found_at_any_shape_and_scale(log_shape, log_scale, offset, whole):
    shape, scale = math.exp(log_shape), math.exp(log_scale)
    law = stats.nbinom(shape, 1 / (1 + scale)) if whole else stats.gamma(shape, scale=scale)
    log_density = law.logpmf if whole else law.logpdf
    lines = SampleSpace(whole).confined(lambda values: log_density(values) + offset)
    rule = rule_for(lines, law.ppf([0.1, 0.9]), whole=whole)
    assert (np.abs(rule.logs - offset) < 1e-7 + 4 * rule.errors).all()
    assert rule.errors.max() < 0.01


def awkward_priors():
    pm.Gamma("vague", 0.001, 0.001)
    size, share = pm.Pareto("size", 1.5, 1), pm.Beta("share", 0.1, 0.1)
    pm.Beta("rates", share * size, (1 - share) * size, shape=3)
    scale = pm.HalfCauchy("scale", 5)
    pm.TruncatedNormal("cut", pm.Normal("wide", 0, 1000), scale, lower=0, initval=1)
    pm.Dirichlet("sparse", np.full(4, 0.3))
    pm.ZeroSumNormal("contrast", scale, shape=5)
    pm.VonMises("angle", 1, 2.0)
    pm.NormalMixture("needles", [0.4, 0.3, 0.3], [0, 50, -70], [5, 0.01, 0.001])


@pytest.mark.slow
def test_awkward_priors_pass_and_any_with_a_planted_constant_fails(rng, monkeypatch):
    with pm.Model() as model:
        awkward_priors()
    backend = as_backend(model)
    found, points = backend.inspect(), rng.normal(0, 0.1, (9, backend.dimension))
    assert UnitMass(backend, found, points, 0).found.terms == found.terms

    prior = backend.part([term.name for term in found.terms])
    planted = replace(prior, pointwise=lambda at: prior.pointwise(at) + 0.5)
    monkeypatch.setattr(backend, "part", lambda _: planted)
    passed = {t.name for t in UnitMass(backend, found, points, 0).found.terms if not t.unchecked}
    assert passed <= {"vague", "share"}  # their transforms run out of digits
