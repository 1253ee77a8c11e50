"""Right models on numbers that are far from 1 never fail, and never end in a traceback."""

from importlib import import_module

import numpy as np
import pytest

import analytic
from tests.command import run
from validation import crosscheck

MODEL = analytic.NormalInverseGamma(precision=1e-6, noise_shape=2, noise_scale=1)
HOURS = np.arange(50.0)


@pytest.mark.slow
def test_timestamps_in_milliseconds(rng):
    X = np.column_stack([np.ones(50), 1.7e12 + 3.6e6 * HOURS])
    crosscheck(MODEL, X, rng.normal(3 + 0.1 * HOURS)).assert_passed()


@pytest.mark.slow
@pytest.mark.parametrize("level", [1e12, 1e15])
def test_a_response_that_rounding_blurs_gets_no_verdict(level, rng):
    model = analytic.NormalInverseGamma(mean=[level, 0], precision=1, noise_shape=2, noise_scale=1)
    result = crosscheck(
        model, np.column_stack([np.ones(50), HOURS]), rng.normal(level, 1, 50), draws=300
    )
    assert result.verdict == "inconclusive"
    assert "rounding" in result.reason


def test_a_sampler_that_gives_up_is_reported(monkeypatch, rng):
    class PanicException(BaseException):
        pass

    def wait(_):
        raise PanicException("no step size")

    monkeypatch.setattr(import_module("nutpie.sample")._BackgroundSampler, "wait", wait)
    result = crosscheck(MODEL, np.column_stack([np.ones(50), HOURS]), rng.normal(size=50), draws=50)
    assert result.verdict == "inconclusive"
    assert "no step size" in result.reason


@pytest.mark.slow
def test_a_large_mean_is_printed_to_the_digits_that_its_sd_calls_for(capsys, tmp_path, rng):
    y = rng.normal(1234568, 0.5, 50)
    np.savetxt(table := tmp_path / "t.csv", np.c_[y, HOURS - 24.5], delimiter=",", header="y,x")
    for command in ("fit", "validate"):
        outcome = run(capsys, command, table, "--formula=y~x", "--out", tmp_path / command)
        for text in (outcome.out, (tmp_path / command / "index.html").read_text()):
            assert f"{y.mean():.3f}"[:-1] in text
