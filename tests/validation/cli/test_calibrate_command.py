"""`crosscheck calibrate`, with the exact sampler so that nothing is compiled."""

import json

import pytest

from validation.calibration.plan import Batch
from validation.cli import main

TABLE = ["linnerud", "--formula", "Waist ~ Chins", "--model", "GPrior(g=20)"]


def calibrate(out, *arguments):
    shared = ["--sampler", "exact", "--jobs", "1", "--draws", "200", "--out", str(out)]
    return main(["calibrate", *arguments, *shared])


def results(out):
    return json.loads((out / "results.json").read_text())


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_numbers(tmp_path, monkeypatch, capsys):
    arguments, run, started = [*TABLE, "--simulations", "55", "--no-report"], Batch.run, []
    assert calibrate(tmp_path / "whole", *arguments) == 3

    def interrupted_once(batch):
        started.append(batch.indices.start)
        if len(started) == 2:
            raise KeyboardInterrupt
        return run(batch)

    monkeypatch.setattr(Batch, "run", interrupted_once)
    out = tmp_path / "parts"
    calibrate(out, *arguments)
    assert not results(out)["complete"]
    for _ in range(2):  # unfinished, and then finished
        assert calibrate(out, *arguments, "--resume", "--seed", "1") == 2
        assert "has changed (seed)" in capsys.readouterr().err
        assert calibrate(out, *arguments, "--resume") == 3
    assert started == [0, 50, 50]
    assert results(out) == results(tmp_path / "whole")


@pytest.mark.slow
def test_several_models_have_their_bayes_factors_calibrated(tmp_path):
    assert calibrate(tmp_path, *TABLE, "--formula", "Waist ~ 1", "--simulations", "40") == 3
    (case,) = results(tmp_path)["cases"]
    assert case["models"] == ["Waist ~ Chins", "Waist ~ 1"]
    assert sum(row["simulations"] for row in case["reliability"]) == 40
    assert (tmp_path / "index.html").read_text().count("<img") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["linnerud"], "needs --formula"),
        (["absent.py:model"], "no such file"),
        (["absent.py:model", "--formula", "y ~ x"], "applies to a table"),
        ([*TABLE, "--scale", "2"], "belongs to a --prior"),
        ([*TABLE, "--model", "GPrior(g=20)"], "listed twice"),
    ],
)
def test_bad_input_leaves_nothing_behind(tmp_path, capsys, arguments, message):
    assert calibrate(tmp_path / "run", *arguments) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
