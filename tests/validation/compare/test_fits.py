"""One comparison takes fits of every kind."""

from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import analytic
from analytic.ensemble import Drawn
from validation import crosscheck
from validation.backends.trace import Trace
from validation.compare.comparison import compare
from validation.compare.tables import model_entry
from validation.data import Design
from validation.fit.base import Fit
from validation.fit.table import TableFit

RNG = np.random.default_rng(4)
X = np.column_stack([np.ones(25), RNG.normal(size=25)])
Y = X @ [1, 0.5] + RNG.normal(size=25)
MODEL, DESIGN = analytic.KnownNoise(precision=0.25, noise_precision=1), Design.from_arrays(X, Y)
DRAWS = Trace.in_chains(MODEL.fit(X, Y).draw(4000, 0), 4)


@pytest.mark.slow
def test_a_table_and_its_coding_in_pymc_weigh_the_same():
    with pm.Model() as coded:
        pm.Normal("y", X @ pm.Normal("w", 0, 2, shape=2), 1, observed=Y)
    found = compare({"exact": TableFit(MODEL, DESIGN), "coded": Fit(coded, DRAWS)})
    ratio, scores = found.bayes_factor("coded", "exact"), found.leave_one_out
    assert found.reliable
    assert abs(ratio.log_bayes_factor) < 4 * ratio.mcse + 1e-6
    assert [score["method"] for score in scores.values()] == ["exact", "PSIS"]
    assert abs(scores["coded"]["value"] - scores["exact"]["value"]) < 4 * scores["coded"]["mcse"]
    assert "difference_se" in scores["coded"]


def test_rows_in_another_order_are_not_paired():
    fits = {
        "a": TableFit(MODEL, DESIGN),
        "b": TableFit(MODEL, Design.from_arrays(X[::-1], Y[::-1])),
    }
    found = compare(fits)
    assert found.probabilities == pytest.approx([0.5, 0.5])
    assert "difference" not in found.leave_one_out["a"]
    assert "leave-one-out is not paired" in found.as_run().summary["notes"][0]


def test_the_fit_of_a_continuous_likelihood_is_its_own_density(monkeypatch):
    def laplace(_, parameters, rows, row_precision):
        means = parameters["w"] @ rows.X.T
        return SimpleNamespace(log_density=lambda y: stats.laplace.logpdf(y, means))

    monkeypatch.setattr(Drawn, "likelihood", laplace)
    fit = TableFit(MODEL, DESIGN, DRAWS)
    entry = model_entry(fit)
    expected = stats.laplace.logpdf(Y, X @ DRAWS.values["w"].mean((0, 1))).sum()
    assert entry["log_fit"] == pytest.approx(expected)
    assert entry["log_occam_factor"] == pytest.approx(fit.reference.value - expected)
    assert "max_log_likelihood" not in entry


@pytest.mark.slow
def test_a_cross_check_writes_its_own_report(tmp_path):
    page = crosscheck(MODEL, X, Y, trace=DRAWS).report(tmp_path / "run").read_text()
    assert "Every check agrees with the reference" in page
