"""One seeded run of the catalogue of planted faults; benchmarks/ measures the rates."""

import numpy as np
import pytest

from benchmarks import faults
from tests.command import exact_trace
from validation import crosscheck
from validation.checks.validate.trial import Harness
from validation.fit.settings import Settings

DESIGN = faults.design(0)
X, y = DESIGN.X, DESIGN.y


@pytest.fixture(scope="module")
def harness():
    return Harness(faults.MODEL, DESIGN, Settings())


@pytest.fixture(scope="module")
def sample(harness):
    return harness.sample()


@pytest.mark.slow
def test_the_right_analysis_passes(harness, sample):
    result = harness.judge(sample, harness.estimate(sample))
    result.assert_passed()
    assert result.detectable.mean < 0.15
    assert result.detectable.sd < 0.10
    assert result.detectable.log_evidence < 0.01
    assert Harness(faults.MODEL, DESIGN, Settings(), faults.twin).identity.check.verdict == "pass"


@pytest.mark.parametrize("fault", faults.MODEL_FAULTS)
def test_model_faults(fault):
    result = crosscheck(faults.MODEL, X, y, twin=faults.twin(X, y, fault))
    assert (result.verdict, result.cause) == ("fail", "model")
    clue = {
        "a lost constant": f"off by a constant, {15 * np.log(2 * np.pi):+.4g}",
        "a lost Jacobian": "varying with noise_variance.",
        "a prior 1% too wide": "w[",
    }
    assert clue.get(fault, "varying with") in result.reason


@pytest.mark.parametrize("fault", faults.SAMPLER_FAULTS)
def test_sampler_faults(fault, harness, sample, rng):
    spoiled = faults.SAMPLER_FAULTS[fault](dict(sample.draws.chained), rng)
    result = harness.judge(harness._given(spoiled), None)
    if fault == "a stuck chain":
        assert result.verdict != "pass"
    else:
        assert (result.verdict, result.cause) == ("fail", "sampler")


@pytest.mark.slow
def test_estimator_faults():
    # Reusing draws biases the estimate by about dimension² / draws, so this needs many columns.
    design = faults.design(0, rows=300, columns=30)
    harness = Harness(faults.MODEL, design, Settings(), faults.twin)
    sample = harness._given(exact_trace(faults.MODEL, design, draws=1500))
    harness.judge(sample, harness.estimate(sample, faults.geometric_bridge)).assert_passed()
    for estimator in faults.ESTIMATOR_FAULTS.values():
        result = harness.judge(sample, harness.estimate(sample, estimator))
        assert (result.verdict, result.cause) == ("fail", "estimator")
