"""Where no route reaches the posterior, `crosscheck` still compares the two joint densities."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy import special

import analytic
from validation import crosscheck

RNG = np.random.default_rng(1)
A, B = np.divmod(np.arange(30), 5)
X = np.column_stack([np.ones(30), RNG.normal(size=30)])
ROWS = analytic.Covariates(
    X, groups=[analytic.Grouping.of(A, name="a"), analytic.Grouping.of(B, name="b")]
)
COUNTS = RNG.poisson(np.exp(1 + RNG.normal(0, 0.4, 6)[A] + RNG.normal(0, 0.4, 5)[B]))
CROSSED = analytic.PoissonRegression(mean=0, precision=0.25, group_sd=1)


def crossed(X, y, fault=None):
    """Non-centred, with the two factors' effects apart."""
    with pm.Model() as model:
        w = pm.Normal("w", 0, 2, shape=2)
        sd = pm.HalfNormal("group_sd", 1.05 if fault == "scale" else 1, shape=2)
        a = pm.Deterministic("u1", sd[0] * pm.Normal("z_a", shape=6))
        b = pm.Deterministic("u2", sd[1] * pm.Normal("z_b", shape=5))
        eta = X @ w + a[A] + b[B]
        if fault == "constant":
            pm.Potential("y", y * eta - pm.math.exp(eta))
        else:
            pm.Poisson("y", pm.math.exp(eta), observed=y)
    return model


@pytest.fixture(autouse=True)
def out_of_reach(monkeypatch):
    def beyond(*_):
        raise analytic.NoReferenceError("it is out of reach")

    monkeypatch.setattr("validation.fit.table.fit_exactly", beyond)


def verdicts(result):
    return {check.name: check.verdict for check in result.checks}


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        partial(crosscheck, CROSSED, ROWS, COUNTS),
        partial(crosscheck, CROSSED, ROWS, COUNTS, twin=crossed),
        partial(
            crosscheck,
            analytic.QNorm(q=1, sd=1, noise_precision=1),
            RNG.normal(size=(9, 70)),
            np.ones(9),
        ),
        partial(
            crosscheck,
            analytic.LogisticRegression(precision=0.16, slopes=analytic.Horseshoe(global_scale=1)),
            X,
            COUNTS > 2,
        ),
    ],
    ids=["shipped", "own", "wide", "mixed parts"],
)
def test_a_right_twin_passes_the_identity_and_earns_no_pass(case):
    result = case(draws=300)
    found = verdicts(result)
    assert [*found] == ["reference", "identity", "chains", "draws"]
    assert (found["reference"], found["identity"]) == ("inconclusive", "pass")
    assert "R-hat" in result.checks[2].detail
    assert np.isfinite(result.evidence.log_evidence)
    assert result.verdict == "inconclusive"
    assert "no reference" in result.reason
    assert "calibration would settle the rest" in result.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "clue"),
    [
        ("scale", "varying with group_sd"),
        ("constant", f"off by a constant, {special.gammaln(COUNTS + 1).sum():+.4g}"),
    ],
)
def test_a_wrong_twin_fails(fault, clue):
    result = crosscheck(CROSSED, ROWS, COUNTS, twin=partial(crossed, fault=fault))
    assert (result.verdict, result.cause) == ("fail", "model")
    assert clue in result.reason


@pytest.mark.slow
def test_a_wrong_shipped_twin_fails_though_it_chose_the_points(monkeypatch):
    monkeypatch.setattr("validation.fit.pairs.shipped_twin", lambda *_: crossed(X, COUNTS, "scale"))
    monkeypatch.setattr("validation.checks.validate.trial.twin_kind", lambda _: None)
    assert crosscheck(CROSSED, ROWS, COUNTS).cause == "model"


@pytest.mark.slow
def test_draws_that_nothing_can_judge_are_said_to_be_skipped():
    spiked = analytic.SpikeAndSlab(inclusion=0.3, sd=2)
    result = crosscheck(
        analytic.PoissonRegression(slopes=spiked), X, COUNTS, trace={"w": np.zeros((4, 50, 2))}
    )
    assert (result.verdict, verdicts(result)["draws"]) == ("inconclusive", "skipped")
