"""A ratio of evidences needs the same data in the same sense, and priors that were chosen."""

from dataclasses import replace

import bambi
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.validation.backends.fitting import drawn, estimated
from validation import (
    NumPyroModel,
    bayes_factor,
    bridge_sample,
    compare_models,
    diagnose,
    model_probabilities,
)
from validation.backends.frameworks import as_backend
from validation.backends.trace import Trace
from validation.evidence.observed import Observed, Rows, Sense
from validation.evidence.premises import Claim

TIMES, BINARY = np.array([1.0, 2, 3, 5, 5, 5]), np.array([0, 1, 1, 0, 1, 1])


def with_rate(declare):
    with pm.Model() as model:
        declare(pm.Exponential("rate"))
    return model


def of(declare):
    return estimated(with_rate(declare), max_evaluations=2000)


def exact_times(rate):
    pm.Exponential("t", rate, observed=TIMES)


def censored_times(rate):
    pm.Censored("t", pm.Exponential.dist(rate), lower=None, upper=5, observed=TIMES)


def cut_times(rate):
    pm.Exponential("t", rate, observed=TIMES[:3])
    late = pm.distributions.transforms.Interval(5, None)
    pm.Exponential("late", rate, shape=3, default_transform=late, initval=[6.0] * 3)


def in_a_potential(times):
    return lambda rate: pm.Potential("t", pm.logp(pm.Exponential.dist(rate), times))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        (
            lambda rate: pm.Normal("y", rate, observed=BINARY),
            lambda rate: pm.Bernoulli("y", rate / (1 + rate), observed=BINARY),
            "6 densities against 6 probabilities",
        ),
        (exact_times, censored_times, "6 densities against 3 densities and 3 right-censored"),
        (
            exact_times,
            lambda rate: pm.Exponential("t", rate, observed=TIMES[1:]),
            "6 observed values against 5",
        ),
        (
            exact_times,
            lambda rate: pm.Normal("t", rate, observed=np.log(TIMES)),
            "other observed values",
        ),
        (in_a_potential(TIMES), in_a_potential(TIMES[:3]), "cannot be seen"),
    ],
)
def test_unlike_data_do_not_compare_unless_vouched_for(first, second, reason):
    a, b = of(first), of(second)
    assert a.reliable
    assert b.reliable
    assert reason in bayes_factor(a, b).warnings[0]
    assert not model_probabilities([a, 0.0, b]).reliable
    assert bayes_factor(a, b, same_data=True).reliable


@pytest.mark.slow
def test_every_way_to_write_the_same_rows_compares():
    def in_numpyro():
        law = dist.Exponential(numpyro.sample("rate", dist.Exponential()))
        with numpyro.handlers.scale(scale=np.array([1, 1, 1])):
            numpyro.sample("t", law, obs=TIMES[2::-1])
        numpyro.sample("late", dist.RightCensoredDistribution(law, np.ones(3)), obs=TIMES[3:])

    evidences = [of(censored_times), of(cut_times), estimated(NumPyroModel(in_numpyro))]
    odds = model_probabilities(evidences)
    assert odds.reliable, odds.warnings
    assert (np.abs(odds.probabilities - 1 / 3) < 4 * odds.mcse).all()


@pytest.mark.slow
def test_frequency_weights_count_as_repeated_rows():
    def weighted():
        law = dist.Exponential(numpyro.sample("rate", dist.Exponential()))
        with numpyro.handlers.scale(scale=np.array([1, 1, 1, 3])):
            numpyro.sample("t", law, obs=TIMES[:4])

    evidence = estimated(NumPyroModel(weighted))
    repeated = bayes_factor(evidence, of(exact_times))
    assert repeated.reliable
    assert abs(repeated.log_bayes_factor) < 4 * repeated.mcse
    once = of(lambda rate: pm.Exponential("t", rate, observed=TIMES[:4]))
    assert "counting frequency weights" in bayes_factor(evidence, once).warnings[0]


@pytest.mark.slow
def test_leave_one_out_is_paired_only_in_one_sense_and_gets_its_constants():
    def compared(**declared):
        models = {name: with_rate(declare) for name, declare in declared.items()}
        return compare_models({name: (model, drawn(model)) for name, model in models.items()})

    unlike = compared(exact=exact_times, censored=censored_times)
    assert not unlike.reliable
    assert "difference" not in unlike.leave_one_out["exact"]
    alike = compared(
        whole=lambda m: pm.Normal("t", m, observed=TIMES),
        bare=lambda m: pm.CustomDist("t", m, logp=lambda t, m: -((t - m) ** 2) / 2, observed=TIMES),
    )
    assert alike.reliable
    whole, bare = alike.leave_one_out.values()
    assert abs(whole["difference"] + bare["difference"]) < 4 * np.hypot(whole["mcse"], bare["mcse"])


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(0, 700)), min_size=1, max_size=8))
def test_a_weight_is_the_same_as_repeating_its_row(pairs):
    values, counts = np.array(pairs, dtype=float).T
    weighted = Observed.of([Rows.alike(values, Sense.DENSITY)._replace(counts=counts)])
    repeated = np.repeat(values, counts.astype(int))[::-1]
    assert weighted.difference(Observed.of([Rows.alike(repeated, Sense.DENSITY)])) is None
    if len(repeated):
        repeated[0] += 1
        assert weighted.difference(Observed.of([Rows.alike(repeated, Sense.DENSITY)]))


def test_plain_numbers_and_densities_leave_their_premises_to_the_caller(rng):
    plain = bridge_sample(lambda x: -(x[:, 0] ** 2) / 2, rng.normal(size=(4, 500, 1)))
    odds = bayes_factor(plain, 0.0)
    assert odds.reliable
    assert {premise.standing for premise in odds.premises} == {"caller's"}
    assert {p.claim: p.standing for p in plain.premises}[Claim.PRIOR] == "caller's"


def table(shift):
    x = np.linspace(-1, 1, 12)
    return pd.DataFrame({"x": x + shift, "y": x + np.cos(np.arange(12))})


def by_default(formula, shift, **options):
    backend = as_backend(bambi.Model(formula, table(shift), **options))
    evidence = estimated(backend, Trace(drawn(backend)), max_evaluations=4000)
    assert evidence.reliable
    return evidence


@pytest.mark.slow
def test_a_default_prior_that_differs_between_models_is_a_doubt():
    null = by_default("y ~ 1", 0)
    centred, shifted = (bayes_factor(by_default("y ~ x", shift), null) for shift in (0, 2000))
    assert centred.reliable
    assert "default priors" in centred.warnings[0]
    assert not shifted.reliable
    assert "'Intercept' has the prior Normal(" in shifted.warnings[0]


def test_setting_one_prior_does_not_hide_the_other_defaults():
    model = bambi.Model("y ~ x", table(2000))
    model.set_priors(common=bambi.Prior("Normal", mu=0, sigma=1))
    model.set_alias({"Intercept": "level"})
    priors = as_backend(model).inspect().priors
    assert {name for name in priors if priors[name].default} == {"Intercept", "sigma"}


@pytest.mark.slow
def test_equal_values_from_other_rows_or_vectors_are_other_data():
    data = pd.DataFrame({"b": BINARY, "x": [1, np.nan, 3, 4, 2, 6], "z": [1, 5, np.nan, 4, 2, 6]})
    x, z = (
        as_backend(bambi.Model(f"b ~ {name}", data, family="bernoulli", dropna=True)).inspect()
        for name in "xz"
    )
    seen = Observed.of([Rows.alike(np.array([1, 2, np.inf]), Sense.TIED)])
    assert "dropped" in replace(seen, dropped=x.dropped).difference(
        replace(seen, dropped=z.dropped)
    )
    assert "vectors" in replace(seen, vectors=1).difference(replace(seen, vectors=2))
    assert seen.difference(Observed.of([Rows.alike(np.array([1, 3, np.inf]), Sense.TIED)]))


@pytest.mark.slow
def test_bambis_centred_intercept_is_not_shown_as_the_one_that_it_prints():
    backend = as_backend(bambi.Model("y ~ x", table(50)))
    draws = Trace(drawn(backend))
    diagnosis = diagnose(backend, draws)
    labels = {row["label"] for row in diagnosis.to_dict()["slowest"]}
    assert labels == {"Intercept_centred", "x", "sigma"}
    stored = backend.read(diagnosis.trace)
    np.testing.assert_equal(stored.values["Intercept"], draws.values["Intercept"])
