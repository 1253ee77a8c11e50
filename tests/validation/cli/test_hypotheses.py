"""Hypotheses, a chosen null, CSV files and transformed responses, on the command line."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.command import run

KNOWN = "KnownNoise(precision=1, noise_precision=1)"
X, Y = np.array([1.0, 2, 3]), np.array([1.0, 2, 2])
SPREAD = np.eye(3) + np.outer(X, X)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"x": X, "y": Y}).to_csv("t.csv", index=False)
    return "t.csv"


@pytest.mark.parametrize("command", ["fit", "compare"])
def test_a_table(capsys, table, command):
    asked = "--hypothesis", "x > 0", "--hypothesis", "w[x] < -1", "--against", "x = 0"
    given = "--formula", "y ~ 0 + x", "--model", KNOWN, *asked
    outcome = run(capsys, command, table, *given, "--json", "--csv", "--out", "run", "--no-report")
    truths = np.array([0.690890, -23.536397, -2.679308]) + 2.679308
    rows = outcome.document["hypotheses"]["tested"]
    assert outcome.status == 0
    assert [row["log_bayes_factor"]["value"] for row in rows] == pytest.approx(truths, abs=2e-6)
    assert list(pd.read_csv("run/table-hypotheses.csv")["log BF"]) == pytest.approx(
        truths, abs=2e-6
    )


@pytest.mark.slow
def test_a_model_as_code(capsys, table, tmp_path):
    code = "with pm.Model() as m: pm.Normal('y', pm.Normal('b') * [1, 2, 3], observed=[1, 2, 2])"
    (tmp_path / "m.py").write_text(f"import pymc as pm\n{code}")
    np.savez("d.npz", b=np.random.default_rng(0).normal(11 / 15, 15**-0.5, (4, 500)))
    outcome = run(capsys, "evidence", "m.py:m", "d.npz", "--hypothesis", "b = 0", "--out", "run")
    assert outcome.status == 0
    assert "for b = 0 over no restriction is 0.06861" in outcome.out
    assert "Prior and posterior" in (tmp_path / "run/index.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--hypothesis", "z > 0"), "nothing named 'z'"),
        (("--against", "x = 0"), "needs a --hypothesis"),
        (("--pairs", "x"), "no factor"),
        (("--hypothesis", "x > 0", "--model", "Ridge(penalty=1)"), "no prior"),
    ],
)
def test_refusals(capsys, table, options, message):
    outcome = run(capsys, "fit", table, "--formula", "y ~ x", *options)
    assert outcome.status == 2
    assert message in outcome.err


def test_a_transformed_response_against_a_chosen_null(capsys, table):
    formulas = "--formula", "log(y) ~ 0 + x", "--formula", "y ~ 0 + x"
    given = "compare", table, *formulas, "--model", KNOWN, "--null", "y~0+x", "--no-report"
    document = run(capsys, *given, "--json").document
    law = stats.multivariate_normal(np.zeros(3), SPREAD)
    truth = law.logpdf(np.log(Y)) - np.log(Y).sum() - law.logpdf(Y)
    logged, plain = document["cases"]
    assert logged["log_bayes_factor"]["value"] == pytest.approx(truth, abs=1e-9)
    assert plain["log_bayes_factor"]["value"] == 0
    left_out = (
        law.logpdf(np.log(Y))
        - stats.multivariate_normal.logpdf(np.log(Y[k]), None, SPREAD[k][:, k])
        for k in ([0, 1], [0, 2], [1, 2])
    )
    assert logged["leave_one_out"]["value"] == pytest.approx(sum(left_out) - np.log(Y).sum())
    at_1 = document["scale"]["scales"].index(1)
    curve = document["scale"]["log_evidences"]["log(y) ~ 0 + x"]
    narrow = stats.multivariate_normal.logpdf(np.log(Y), None, np.eye(3) + 0.09 * np.outer(X, X))
    assert curve[at_1 - 1] == pytest.approx(narrow - np.log(Y).sum())
    outcome = run(capsys, *given)
    assert "log Jacobian of log(y), -1.386" in outcome.err
    assert f"over y ~ 0 + x was {np.exp(truth):.3g}" in outcome.out
    assert "0.1 to 10 times as wide" in outcome.out


@pytest.mark.parametrize(
    ("response", "model", "status"), [("log(y)", "GPrior(g=3)", 3), ("abs(y - 1.4)", KNOWN, 2)]
)
def test_responses_that_do_not_compare(capsys, table, response, model, status):
    formulas = "--formula", f"{response} ~ x", "--formula", "y ~ x"
    assert (
        run(capsys, "compare", table, *formulas, "--model", model, "--no-report").status == status
    )
