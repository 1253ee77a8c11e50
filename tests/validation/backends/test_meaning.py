"""A reliable number is ∫ likelihood × prior / ∫ prior, over every mode."""

import itertools
import math
from functools import cache

import numpy as np
import pymc as pm
import pytest
from pymc.distributions import transforms
from scipy import special, stats

from benchmarks.evidence.composed.__main__ import pair
from benchmarks.evidence.composed.model import Composed
from tests.validation.backends.fitting import drawn, estimated, right
from validation import bayes_factor, estimate_evidence
from validation.backends.frameworks import as_backend
from validation.core.errors import InputError


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_composed_model_is_never_wrong_and_reliable(seed):
    rng = np.random.default_rng(seed)
    model = Composed.at_random(rng, y=0.4)
    outcome, detail, _ = model.outcome(rng)
    expected = ("right",) if model.has_one_meaning else ("unreliable", "refused")
    assert outcome in expected, (str(model), detail)


@pytest.mark.slow
def test_the_error_allows_for_a_flow_that_breaks_down_in_a_cauchy_tail():
    assert [outcome for _, outcome, _ in pair(50276, None)[:2]] == ["right", "right"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("means", "expected"), [([-1, 1], -15.3922), ([0, 0], -15.0378), ([0, 1e-6], -15.0378)]
)
def test_ordered_cutpoints(means, expected):
    with pm.Model() as model:
        cuts = pm.Normal("cuts", means, 2, transform=transforms.ordered, initval=[-1.0, 1.0])
        y = np.repeat([0, 1, 2], [4, 3, 5])
        pm.OrderedLogistic("y", eta=0, cutpoints=cuts, observed=y, compute_p=False)
    right(model, expected, digits=4)


@cache
def censored(free_mean):
    with pm.Model() as model:
        mean = pm.Normal("mean") if free_mean else 0
        pm.Normal("y", mean, observed=[0.2, -0.5, 0.9])
        pm.Normal("late", mean, transform=transforms.Interval(1, None), initval=[2.0, 2.0], shape=2)
    return as_backend(model)


@pytest.mark.slow
def test_a_cut_variable_that_nothing_uses_is_censored_data():
    null, free = right(censored(0), -6.988859, digits=6), right(censored(1), -6.629978, digits=6)
    factor = bayes_factor(free, null)
    assert factor.reliable
    assert abs(factor.log_bayes_factor - math.log(1.4317)) < 4 * factor.mcse + 4e-5
    assert "censored data" in null.warnings[0]
    right(censored(0), -3.306818, digits=6, roles={"late": "prior"})


def test_a_correction_follows_observed_parents(rng):
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("mu"), transform=transforms.log)
    draws = {"x": stats.truncnorm(-2, np.inf, 2).rvs((2, 1000), random_state=rng)}
    right(pm.observe(model, {"mu": 2.0}), stats.norm.logpdf(2), draws, roles={"x": "prior"})


def test_roles_that_make_no_sense_are_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x"), observed=1.0)
    refused = {"not in the model": {"z": "prior"}, "must be": {"x": "?"}, "is data": {"y": "prior"}}
    for phrase, roles in refused.items():
        with pytest.raises(InputError, match=phrase):
            estimate_evidence(model, {}, roles=roles)


@pytest.mark.slow
def test_a_prior_with_no_finite_mass_is_not_reliable():
    with pm.Model() as model:
        x = pm.CustomDist("x", logp=lambda value: -pm.math.log(1 + value**2) / 2)
        pm.Normal("y", x, observed=1.0)
    evidence = estimated(model, max_evaluations=4000)
    assert not evidence.reliable
    assert "no finite mass" in evidence.warnings[0]


APART = np.array([-3.1, -2.4, -2.9, -3.5, 2.6, 3.3, 2.8, 3.4])


def enumerated(y, centres, rng):
    """A mixture's evidence by summing over allocations, and exact draws from its posterior."""
    k = len(centres)
    labels = np.array(list(itertools.product(range(k), repeat=len(y))))[..., None] == np.arange(k)
    counts, sums = labels.sum(axis=1), y @ labels
    precision = 1 / 9 + 4 * counts
    means = (centres / 9 + 4 * sums) / precision
    each = special.gammaln(1 + counts) + (precision * means**2 - np.log(9 * precision)) / 2
    logs = (each - centres**2 / 18).sum(axis=1) + stats.norm.logpdf(y, 0, 0.5).sum()
    logs += math.lgamma(k) - math.lgamma(k + len(y))
    picks = rng.choice(len(logs), (4, 1000), p=special.softmax(logs))
    gammas = rng.gamma(1 + counts[picks])
    draws = {
        "weights": gammas / gammas.sum(axis=-1, keepdims=True),
        "means": rng.normal(means[picks], precision[picks] ** -0.5),
    }
    return special.logsumexp(logs), draws


MIXTURES = {
    "apart": (APART, [0, 0]),
    "overlapping": (APART / 8, [0, 0]),
    "three": (np.r_[APART[2:7], 0.1, -0.2], [0, 0, 0]),
    "nearly symmetric": (APART, [-0.3, 0.3]),
}


@cache
def mixture(case):
    y, centres = MIXTURES[case]
    with pm.Model() as model:
        weights = pm.Dirichlet("weights", np.ones(len(centres)))
        pm.NormalMixture("y", weights, pm.Normal("means", centres, 3), 0.5, observed=y)
    return as_backend(model)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "labellings"),
    [
        *itertools.product(["apart", "nearly symmetric"], ["one", "one in each chain", "all"]),
        ("overlapping", "all"),
        ("three", "all"),
        ("three", "one"),
    ],
)
def test_every_labelling_of_a_mixture_is_counted(case, labellings, rng):
    y, centres = MIXTURES[case]
    expected, draws = enumerated(y, np.array(centres), rng)
    if case == "apart":
        assert expected == pytest.approx(-15.678810, abs=1e-6)
    if labellings != "all":
        order = np.argsort(draws["means"], axis=-1)
        if labellings != "one":
            order[0] = order[0, :, ::-1]
        draws = {name: np.take_along_axis(values, order, -1) for name, values in draws.items()}
    right(mixture(case), expected, draws)


@pytest.mark.slow
def test_both_signs_of_a_loading_are_counted(rng):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a") * pm.Normal("b"), 0.3, observed=4.0)
    a = np.linspace(-9, 9, 4001)
    heights = stats.norm.pdf(a) * stats.norm.pdf(4, 0, np.hypot(a, 0.3))
    backend = as_backend(model)
    draws = {name: np.abs(values) for name, values in drawn(backend).items()}
    right(backend, math.log(np.trapezoid(heights, a)), draws)
