"""The lab on other likelihoods than a Gaussian: its scales, and what it says a prior implies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import analytic
from tests.command import run
from validation import InputError
from validation.data import Design
from validation.fit.specs import FAMILIES, family_model
from validation.priors.bench import PRIOR_DRAWS
from validation.priors.choice import bench_for
from validation.priors.options import lab_model, named_family

ROWS = 400
SIGNS = np.resize([1.0, -1.0], ROWS)
X = np.column_stack([np.ones(ROWS), SIGNS])
QUARTER = 1.0 * (np.arange(ROWS) < ROWS / 4)
FLAT = {"intercept_precision": 1e-8}


def bench_of(family, y, given=FLAT, **beside):
    design = replace(Design.from_arrays(X, y), **beside)
    return bench_for(design, family_model(family), given)


def response_for(family, rng):
    counts, positive = rng.poisson(3, ROWS), rng.gamma(4, size=ROWS)
    special_cases = {"binomial": QUARTER, "probit": QUARTER, "beta": rng.beta(3, 5, ROWS)}
    special_cases |= dict.fromkeys(("poisson", "negative-binomial", "ordinal"), counts)
    return special_cases.get(family, positive)


def test_the_natural_scale_is_that_of_the_link(rng):
    """The sd of y, over the slope of its mean in η."""
    sd, counts = QUARTER.std(), rng.poisson(rng.gamma(9, 100, ROWS))
    expected = {
        "binomial": (QUARTER, sd / (0.25 * 0.75)),
        "probit": (QUARTER, sd / stats.norm.pdf(special.ndtri(0.25))),
        "poisson": (counts, counts.std() / counts.mean()),
        "gaussian": (counts, counts.std()),
    }
    for family, (y, scale) in expected.items():  # the other priors are worth about a row
        given = {"intercept_precision": 1e-12}
        assert bench_of(family, y, given).natural_scale == pytest.approx(scale, rel=2 / ROWS)


def test_a_rare_outcome_does_not_call_for_huge_slopes():
    assert bench_of("binomial", 1.0 * (np.arange(ROWS) < 2)).natural_scale == pytest.approx(2.5)


@pytest.mark.parametrize(
    ("family", "y", "beside", "inverse", "level"),
    [
        ("binomial", QUARTER, {}, special.logit, special.logit(0.25)),
        ("binomial", 8 * QUARTER, {"trials": np.full(ROWS, 20.0)}, special.logit, -np.log(9)),
        ("poisson", 8 * QUARTER, {"offset": np.full(ROWS, 3.0)}, np.log, np.log(2)),
    ],
)
def test_the_implied_mean_is_on_the_scale_of_the_response(family, y, beside, inverse, level):
    """With x = ±1 and a Gaussian slope, a row's η is Gaussian about the level of the data."""
    implied = bench_of(family, y, **beside).implied(analytic.QNorm(q=2, sd=0.7))
    shares = stats.norm.cdf(inverse(implied["mean"]), level, 0.7)
    limit = stats.kstwo.isf(1e-4, PRIOR_DRAWS)
    assert np.abs(shares - np.arange(1, 100) / 100).max() < limit


def test_shrinkage_is_measured_by_the_standard_error_of_the_link():
    draws = {"w": np.array([[special.logit(0.25), 0.1]])}
    chances = special.expit(X @ draws["w"][0])
    variance = np.linalg.inv(X.T * chances * (1 - chances) @ X)[1, 1]
    found = bench_of("binomial", QUARTER).after(None, draws).shrinkage
    assert found.item() == pytest.approx(1 / (1 + 0.1**2 / variance))


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_scales_and_simulates_data_that_it_can_fit(family, rng):
    groups = (analytic.Grouping.of(np.arange(ROWS) // 20),)
    y = np.repeat(response_for(family, rng)[::2], 2)  # so that the column is balanced
    bench = bench_of(family, y, {}, groups=groups)
    prior = named_family("regularised-horseshoe", bench.shared, bench).model
    assert np.median(np.abs(bench.before(prior).w)) == pytest.approx(bench.spread, rel=1e-3)
    assert np.isfinite(bench.implied(prior)["mean"]).all()
    new = replace(bench.design, **bench.simulated(bench.spread * SIGNS, rng))
    bench.model(prior).given(new.covariates, new.y)
    signs = np.sign(new.y[::2] - new.y[1::2])  # of neighbours, which share a group
    assert signs.sum() > 4 * np.sqrt(np.abs(signs).sum())


def test_simulated_times_bring_their_own_events(rng):
    bench = bench_of("weibull", times := rng.gamma(4, size=ROWS), event=1 - QUARTER)
    new = bench.simulated(np.zeros(ROWS), rng)
    censored = new["event"] == 0
    assert 0 < censored.sum() < QUARTER.sum()
    assert new["y"][censored] == pytest.approx(times[censored])


def test_a_response_of_two_values_is_binomial():
    model = lab_model("student-t", Design.from_arrays(X, QUARTER), scale=0.5)
    assert isinstance(model, analytic.LogisticRegression)
    assert model.slopes.prior_sd == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("host", "given", "clue"),
    [
        (None, {"noise_precision": 1}, "--noise-precision is for plain Gaussian noise"),
        (analytic.OrdinalRegression(), {"intercept_mean": 1}, "has no intercept"),
        (analytic.GPrior(g=1), {}, "what the priors share"),
        (analytic.Mixed(slopes=analytic.QNorm(q=1, sd=1)), {}, "is a --prior"),
        (analytic.GammaRegression(), {}, "row 101"),
    ],
)
def test_what_does_not_suit_the_family_is_refused(host, given, clue):
    with pytest.raises(InputError, match=clue):
        bench_for(Design.from_arrays(X, QUARTER), host, given)


@pytest.mark.slow
def test_a_sweep_on_a_binary_outcome(capsys, tmp_path):
    x, y = np.linspace(-2, 2, 24), np.array([*"000100010010110101110111"], dtype=int)
    pd.DataFrame({"x": x, "y": y}).to_csv(table := tmp_path / "table.csv", index=False)
    options = (
        "--q=1",
        "--scale=0.5,2",
        "--recovery=2",
        "--jobs=1",
        "--json",
        "--out",
        tmp_path / "r",
    )
    outcome = run(capsys, "prototype", table, "--formula=y ~ x", *options)
    assert (outcome.status, outcome.document["verdict"]) == (0, "pass")
    grid = np.linspace(-8, 8, 1601)
    a, b = np.meshgrid(grid[::8], grid)
    rows = special.log_expit((2 * y - 1) * (a[..., None] + b[..., None] * x))
    for cell, sd in zip(outcome.document["cases"], (0.5, 2), strict=False):
        joint = (
            rows.sum(-1) + stats.norm.logpdf(a, 0, 2.5) + stats.laplace.logpdf(b, 0, sd / 2**0.5)
        )
        reference, score = cell["log_evidence"]["reference"], cell["leave_one_out"]
        exact = special.logsumexp(joint, b=0.01 * 0.08)
        # The grid's own error at the cusp is (step / scale)² / 12, under 1e-4.
        assert reference["value"] == pytest.approx(exact, abs=4 * reference["error"] + 1e-4)
        left_out = special.logsumexp(joint) - special.logsumexp(joint[..., None] - rows, (0, 1))
        assert score["value"] == pytest.approx(left_out.sum(), abs=4.5 * score["mcse"])
    assert [row["truth"] for row in outcome.document["cases"][-1]["recovery"]] == [
        "sparse",
        "dense",
    ]
    assert "probability of y" in (tmp_path / "r" / "index.html").read_text()
