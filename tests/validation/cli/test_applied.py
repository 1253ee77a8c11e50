"""`fit` and `compare` on counts, groups and factors."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import analytic
from analytic import NoReferenceError
from tests.command import run
from validation.data import load_design
from validation.fit.exact import fit_exactly


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"x": rng.normal(size=24), "a": [*"uv"] * 12, "b": [*"pqr"] * 8})
    table["g"] = np.arange(24) // 6
    table["y"] = rng.normal(table.x + (table.a == "v") + table.g)
    table["sick"] = np.where(table.y > 2, "yes", "no")
    table["count"] = rng.poisson(np.exp(table.x / 2 + 1))
    table.to_csv("t.csv", index=False)
    return table


def command(capsys, name, formulas, model, *more):
    options = [word for formula in formulas for word in ("--formula", formula)]
    options += ["--model", model] if model else []
    return run(capsys, name, "t.csv", *options, "--out", "run", "--json", "--overwrite", *more)


@pytest.mark.slow
def test_new_groups_are_predicted_less_surely_than_known_ones(capsys):
    pd.DataFrame({"x": 0, "g": [3, 77]}).to_csv("new.csv", index=False)
    outcome = command(capsys, "fit", ["y ~ x + (1|g)"], None, "--predict", "new.csv")
    (case,) = outcome.document["cases"]
    assert "Mixed(mean=[" in outcome.err
    assert "predicted as new groups: '77'" in outcome.err
    known, new = case["predictions"]["first"]
    assert known["sd"] < new["sd"]
    assert known["mean"] > new["mean"] + 0.5
    assert "group_sd[g: Intercept]" in [row["name"] for row in case["parameters"]]


@pytest.mark.slow
def test_two_labels_are_predicted_as_chances(capsys):
    outcome = command(capsys, "fit", ["sick ~ x"], None, "--predict", "t.csv")
    assert "'yes' counts as 1" in outcome.err
    rows = pd.read_csv("run/predictions.csv")
    assert np.exp(rows.log_density).to_numpy() == pytest.approx(
        np.where(rows.observed, rows["mean"], 1 - rows["mean"])
    )


@pytest.mark.parametrize(
    ("formula", "model", "status", "message"),
    [
        ("count ~ x", None, 0, "PoissonRegression()"),
        ("I(y > 2) ~ x", "GPrior(g=3)", 0, "LogisticRegression()"),
        ("sick ~ x", "GPrior(g=3)", 2, "LogisticRegression()"),
        ("y ~ x + (1|g)", "Ridge(penalty=1)", 2, "group terms need Mixed"),
        ("y ~ (x|g)", "JZS()", 2, "no random slopes"),
        ("count ~ (1|g) + (1|b)", "PoissonRegression()", 0, "group_sd=[1, 1]"),
        ("y ~ a", "JZS()", 0, "against_null"),
    ],
)
def test_what_fit_says(capsys, formula, model, status, message):
    outcome = command(capsys, "fit", [formula], model, "--no-report")
    assert outcome.status == status
    assert message in outcome.err + outcome.out


def test_counts_and_densities_are_not_compared(capsys):
    outcome = command(capsys, "compare", ["count ~ x"], "PoissonRegression()", "--model", "Mixed()")
    assert outcome.status == 2
    assert "probability of counts" in outcome.err


@pytest.mark.slow
@pytest.mark.parametrize("model", ["JZS()", "GPrior(g=24)"])
def test_main_effects_stay_under_their_interaction(capsys, model):
    document = command(
        capsys, "compare", ["y ~ a*b"], model, "--subsets", "--keep-main-effects"
    ).document
    cases = {case["name"][4:]: case for case in document["cases"]}
    assert set(cases) == {"1", "a", "b", "a + b", "a + b + a:b"}
    assert [case["prior_probability"] for case in cases.values()] == pytest.approx([0.2] * 5)
    z = {name: np.exp(case["log_evidence"]["reference"]["value"]) for name, case in cases.items()}
    ratio = np.mean([z["a"], z["a + b"], z["a + b + a:b"]]) / np.mean([z["1"], z["b"]])
    assert document["inclusion"]["a"]["log_bayes_factor"]["value"] == pytest.approx(np.log(ratio))


@pytest.mark.slow
def test_effects_differences_and_the_curve_under_the_default_prior(capsys, table):
    outcome = command(capsys, "compare", formulas := ["y ~ x", "y ~ x + a"], None)
    document, designs = outcome.document, [load_design(table, formula) for formula in formulas]
    wide = analytic.ZellnerSiow(scale=10).fit(designs[1].X, table.y).log_evidence
    assert document["scale"]["log_evidences"][formulas[1]][6] == pytest.approx(wide)

    posteriors = [analytic.ZellnerSiow().fit(d.X, d.y) for d in designs]
    share = special.softmax([each.log_evidence for each in posteriors])[1]
    effect, marginal = document["averaged_effects"][2], posteriors[1].marginals()["w"]
    assert effect["mean"] == pytest.approx(share * marginal.mean[2])
    assert 1 - share + share * marginal.cdf(effect["upper"])[2] == pytest.approx(0.975, abs=1e-5)

    document = command(capsys, "compare", formulas, "GPrior(g=24)").document
    first, second = (analytic.GPrior(g=24).fit(d.X, d.y).leave_one_out(d.X, d.y) for d in designs)
    worse = min(
        (case["leave_one_out"] for case in document["cases"]), key=lambda score: score["value"]
    )
    assert worse["difference"] == pytest.approx(-abs((first - second).sum()))
    assert worse["difference_se"] == pytest.approx(np.sqrt(24) * (first - second).std(ddof=1))


@pytest.mark.slow
def test_compare_bridges_what_has_no_reference(capsys, table, monkeypatch):
    """With a negligible sd, groups change nothing. Here they leave no reference."""

    def ungrouped(model, design):
        if design.groups:
            raise NoReferenceError("it is out of reach")
        return fit_exactly(model, design)

    monkeypatch.setattr("validation.fit.table.fit_exactly", ungrouped)
    model = "PoissonRegression(precision=1, group_sd=0.0001)"
    formulas = ["count ~ x", "count ~ x + (1|g) + (1|b)"]
    document = command(capsys, "compare", formulas, model, "--predict", "t.csv").document
    exact, sampled = (case["log_evidence"] for case in document["cases"])
    reference, estimate = exact["reference"], sampled["estimate"]
    assert estimate["reliable"]
    assert abs(estimate["value"] - reference["value"]) < 4 * np.hypot(
        estimate["mcse"], reference["error"]
    )
