import json

import numpy as np
import pytest
from scipy import special, stats

from validation.backends.reader import read_trace
from validation.cli import main

SOURCE = """
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import wrap_py

def build(prior=pm.Normal):
    with pm.Model() as model:
        pm.Normal("y", prior("<b>w") * [1.0, 2.0, 3.0], observed=[1.0, 2.0, 2.0])
    return model

def flat():
    return build(pm.Flat)

def pulled():
    with build() as model:
        pm.Potential("pull", 0 * model["<b>w"] + 3)
    return model

def groups():
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, pm.HalfNormal("sd"), shape=120)
        pm.Normal("y", effects, 0.5, observed=2 * np.sin(np.arange(120)))
    return model

def rough():
    with pm.Model() as model:
        twice = wrap_py([pt.dscalar], [pt.dscalar])(lambda w: np.asarray(2 * w))
        pm.Normal("y", twice(pm.Normal("w")), observed=1.0)
    return model
"""
EXACT = -4.577507


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text(SOURCE)
    for name, mean in {"right": 11 / 15, "wrong": 5}.items():
        draws = {"<b>w": rng.normal(mean, 15**-0.5, (2, 500))}
        read_trace(draws).to_tree().to_netcdf(f"{name}.nc", engine="h5netcdf")


@pytest.mark.slow
def test_it_samples_when_there_is_no_trace(capsys):
    assert main(["evidence", "model.py:build", "--draws", "200", "--json", "--no-report"]) == 0
    document = json.loads(capsys.readouterr().out)
    estimate = document["cases"][0]["log_evidence"]["estimate"]
    assert document["verdict"] is None
    assert estimate["reliable"]
    assert estimate["value"] == pytest.approx(EXACT, abs=1e-6)


def estimated(capsys, *arguments):
    assert main(["evidence", *arguments, "--json", "--no-report"]) == 0
    return json.loads(capsys.readouterr().out)["cases"][0]["log_evidence"]["estimate"]


@pytest.mark.slow
def test_it_samples_a_model_that_has_no_gradient(capsys):
    estimate = estimated(capsys, "model.py:rough", "--draws", "300", "--max-evaluations", "4000")
    assert abs(estimate["value"] - stats.norm.logpdf(1, 0, 5**0.5)) < 4 * estimate["mcse"]


@pytest.mark.slow
def test_roles_and_a_stan_file(capsys, rng):
    np.savetxt("a.csv", rng.normal(11 / 15, 15**-0.5, 1000), header="<b>w", comments="")
    for role, shift in {"likelihood": 3, "prior": 0}.items():
        estimate = estimated(capsys, "model.py:pulled", "a.csv", "--role", f"pull={role}")
        assert estimate["value"] == pytest.approx(EXACT + shift, abs=1e-6)


@pytest.mark.slow
def test_the_report_of_a_given_trace(tmp_path, capsys):
    assert main(["evidence", "model.py:build", "right.nc", "--out", "run"]) == 0
    page = (tmp_path / "run" / "index.html").read_text()
    assert str(EXACT) in capsys.readouterr().out
    assert str(EXACT) in page
    assert "&lt;b&gt;w" in page
    assert "<b>w" not in page


@pytest.mark.slow
def test_the_report_says_what_was_integrated_out(tmp_path, capsys, rng):
    y, sds = 2 * np.sin(np.arange(120)), np.linspace(0.5, 3, 2501)
    logs = stats.norm.logpdf(y, 0, np.hypot(sds, 0.5)[:, None]).sum(axis=1)
    logs += stats.halfnorm.logpdf(sds)
    sd = rng.choice(sds, (2, 500), p=special.softmax(logs))
    kept = (sd**2 / (sd**2 + 0.25))[..., None]
    np.savez("groups.npz", sd=sd, effects=rng.normal(kept * y, 0.5 * np.sqrt(kept)))
    assert main(["evidence", "model.py:groups", "groups.npz", "--out", "run", "--json"]) == 0
    estimate = json.loads(capsys.readouterr().out)["cases"][0]["log_evidence"]["estimate"]
    assert abs(estimate["value"] - special.logsumexp(logs, b=0.001)) < 4 * estimate["mcse"] < 1e-3
    assert "exactly, being Gaussian" in (tmp_path / "run" / "index.html").read_text()


@pytest.mark.slow
def test_an_unreliable_estimate_is_inconclusive(capsys):
    assert main(["evidence", "model.py:build", "wrong.nc", "--no-report"]) == 3
    printed = capsys.readouterr()
    assert "Do not use" in printed.out
    assert "other data" in printed.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model.py:flat"], "--allow-improper"),
        (["model.py:build", "absent.nc"], "no such trace"),
        (["model.py:build", "right.nc", "--draws", "100"], "only when there is no trace"),
        (["model.py:build", "--method", "magic"], "method must be"),
    ],
)
def test_bad_input_leaves_nothing_behind(arguments, message, tmp_path, capsys):
    assert main(["evidence", *arguments, "--out", "run"]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
