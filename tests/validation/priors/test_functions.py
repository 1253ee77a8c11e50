"""Priors written as PyMC functions, and what the lab says to help one choose."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import analytic
from examples.group_lasso import group_lasso, normal_gamma
from tests.catalogue import UNKNOWN_SCALES, data_for, name
from tests.command import FORMULA, run, write_table
from validation import audit_prior
from validation.data import Design
from validation.fit.own_function import OwnFunction
from validation.priors.conjugate_bench import ConjugateBench
from validation.priors.options import Candidate

EXAMPLES = Path(__file__).parents[3] / "examples"


def halved(terms):
    w = pm.Normal("w", shape=len(terms))
    pm.Potential("penalty", -(w**2) / 2)
    return w


def wrong_draws(terms):
    return pm.CustomDist(
        "w",
        logp=lambda w: -abs(w) - np.log(2),
        random=lambda rng, size: rng.normal(0, 2, size),
        shape=len(terms),
    )


def rooted(terms):
    return pm.Normal("z", shape=len(terms)) * pt.sqrt(pm.Normal("variance", 0.5))


@pytest.mark.slow
@pytest.mark.parametrize("prior", [group_lasso, normal_gamma])
def test_sound_functions_pass(prior):
    audit_prior(prior, terms=["a", "a", "b"]).assert_passed()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prior", "failed", "clue"),
    [
        (halved, "normalisation", "penalty"),
        (lambda terms: pm.Flat("w", shape=len(terms)), "normalisation", "improper"),
        (wrong_draws, "generator", "spread of w"),
        (rooted, "gradients", "the slopes is not finite at variance = "),
    ],
)
def test_each_fault_is_named(prior, failed, clue):
    checks = {check.name: check for check in audit_prior(prior, slopes=3).checks}
    assert checks[failed].verdict == "fail"
    assert clue in checks[failed].detail


def centred(terms):
    return pm.Normal("w", 0, pm.HalfCauchy("tau", 0.7) * pm.HalfCauchy("local", 1, shape=2))


def non_centred(terms):
    return pm.Normal("z", shape=2) * pm.HalfCauchy("tau", 0.7) * pm.HalfCauchy("local", 1, shape=2)


@pytest.mark.slow
@pytest.mark.parametrize("prior", [centred, non_centred])
def test_a_horseshoe_in_either_coding_has_the_shipped_ones_evidence(prior):
    shipped = UNKNOWN_SCALES[0]
    shared = {k: v for k, v in vars(shipped).items() if k.startswith(("noise", "intercept"))}
    own = OwnFunction(source=prior.__name__, terms=("a", "b"), prior=prior, **shared)
    ours, theirs = (model.fit(*data_for(shipped)).reference for model in (own, shipped))
    assert abs(ours.value - theirs.value) < 4 * np.hypot(ours.error, theirs.error)


def test_a_function_with_nothing_to_integrate(rng):
    def ridge(terms):
        return pm.Normal("w", 0, 0.5, shape=len(terms))

    X, y = rng.normal(size=(9, 2)), rng.normal(size=9)
    model = OwnFunction(source="ridge", terms=("a", "b"), prior=ridge, noise_shape=3, noise_scale=2)
    exact = analytic.SemiConjugate(precision=4, noise_shape=3, noise_scale=2).fit(X, y)
    reference = model.fit(X, y).reference
    assert abs(reference.value - exact.log_evidence) < 4 * reference.error + 1e-9


@pytest.mark.parametrize("model", UNKNOWN_SCALES, ids=name)
def test_priors_are_matched_on_r2(model, rng):
    design = Design.from_arrays(*data_for(model, rows=30)[:2])
    if name(model) == "SpikeAndSlab":  # at 0.3 half of its draws have no slope at all
        model = replace(model, inclusion=0.7)
    matched = Candidate("", None, model).at(0.4, "r2", bench := ConjugateBench(design))
    drawn = matched.draw_prior(bench.factor, 4000, rng)
    signal = (drawn["w"] @ design.X.T).var(1)
    below = signal / (signal + drawn["noise_variance"]) < 0.4
    assert abs(below.mean() - 0.5) < 4 * np.sqrt(2) * stats.binom.std(4000, 0.5) / 4000


@pytest.mark.slow
def test_a_sweep_of_a_function_with_arguments_and_a_recovery_study(capsys, tmp_path):
    write_table(table := tmp_path / "table.csv")
    priors = f"--prior={EXAMPLES}/group_lasso.py:group_lasso(rate=2)", "--prior=r2d2"
    options = "--recovery=3", "--jobs=1", "--json", "--out", tmp_path / "run"
    outcome = run(capsys, "prototype", table, "--formula", FORMULA, *priors, *options)
    assert outcome.status == 0
    cases = outcome.document["cases"]
    assert [bool(case["log_evidence"]["reference"]) for case in cases[:2]] == [True, True]
    studies = [row for case in cases for row in case.get("recovery", ())]
    assert [row["truth"] for row in studies] == ["sparse", "dense"] * 2
    assert all(row["coverage"]["value"] > 0.5 for row in studies)
    assert "false discoveries" in (tmp_path / "run" / "index.html").read_text()


@pytest.mark.slow
def test_a_function_that_is_not_gaussian_is_calibrated_instead(capsys, tmp_path):
    write_table(table := tmp_path / "table.csv")
    (tmp_path / "p.py").write_text(
        "import pymc as pm\n"
        "def logistic(terms):\n"
        "    return pm.HalfNormal('scale') * pm.Logistic('w', shape=len(terms))\n"
    )
    options = "--simulations=5", "--draws=200", "--jobs=1", "--json", "--no-report"
    options += "--out", tmp_path / "run"
    prior = f"--prior={tmp_path}/p.py:logistic"
    outcome = run(capsys, "prototype", table, "--formula", FORMULA, prior, *options)
    case = outcome.document["cases"][0]
    checks = {check["name"]: check for check in case["checks"]}
    assert "the evidence is unchecked" in checks["reference"]["detail"]
    assert checks["calibration"]["verdict"] == case["verdict"] == "inconclusive"  # 5 are too few
