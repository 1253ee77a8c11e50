import json
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import analytic
from analytic.base import NoReferenceError
from validation.backends.trace import Trace
from validation.cli import main
from validation.compare.candidates import combinations, fits_of, require_comparable
from validation.compare.tables import compare_tables
from validation.core.errors import InputError
from validation.data import Design, NewRows
from validation.evidence.result import Evidence
from validation.fit import leave_one_out as loo
from validation.report import describe

KNOWN = "KnownNoise(precision=0.5, noise_precision=4)"
JOINT = "JointGaussian(mean_precision=1, df=6, scale=1)"
NESTED = ["y ~ 1", "y ~ a", "y ~ a + b"]
RNG = np.random.default_rng(3)
TABLE = pd.DataFrame(RNG.normal(size=(24, 3)), columns=["a", "b", "z"])
TABLE["y"] = 1 + 0.4 * TABLE.a + RNG.normal(0, 0.5, 24)
TABLE["kind"] = list("uvw") * 8
X, Y = np.column_stack([np.ones(24), TABLE.a, TABLE.b]), TABLE.y.to_numpy()


def arguments(formulas, models, *more):
    pairs = [("--formula", f) for f in formulas] + [("--model", m) for m in models]
    return ["compare", "t.csv", *(word for pair in pairs for word in pair), "--out", "run", *more]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)
    return tmp_path


@pytest.fixture
def compare(capsys):
    def compare(*given):
        status = main(arguments(*given, "--json", "--no-report"))
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return json.loads(printed.out)

    return compare


def dense_evidence(columns, scale=1.0, rows=slice(None)):
    A = X[rows, :columns]
    return stats.multivariate_normal(cov=np.eye(len(A)) / 4 + 2 * scale**2 * A @ A.T).logpdf(
        Y[rows]
    )


def test_every_number_against_dense_formulas(compare):
    run = compare(
        NESTED, [KNOWN], "--prior", "1", "--prior", "2", "--prior", "5", "--predict", "t.csv"
    )
    evidences = np.array([dense_evidence(k) for k in (1, 2, 3)])
    odds = special.softmax(evidences + np.log([1, 2, 5]))
    assert (run["command"], run["verdict"]) == ("compare", None)
    means, sds = [], []
    for k, case in enumerate(run["cases"], start=1):
        A = X[:, :k]
        S = np.linalg.inv(0.5 * np.eye(k) + 4 * A.T @ A)
        means.append(4 * A @ S @ A.T @ Y)
        sds.append(np.sqrt(0.25 + np.diag(A @ S @ A.T)))
        left_out = sum(
            evidences[k - 1] - dense_evidence(k, rows=np.arange(24) != i) for i in range(24)
        )
        best = stats.norm.logpdf(Y, A @ np.linalg.lstsq(A, Y)[0], 0.5).sum()
        assert case["name"] == NESTED[k - 1]
        assert case["probability"] == pytest.approx(odds[k - 1])
        assert case["log_bayes_factor"]["value"] == pytest.approx(
            evidences[k - 1] - evidences.max()
        )
        assert case["log_fit"] == pytest.approx(stats.norm.logpdf(Y, means[-1], 0.5).sum())
        assert case["log_fit"] + case["log_occam_factor"] == pytest.approx(evidences[k - 1])
        assert case["max_log_likelihood"] == pytest.approx(best)
        assert case["leave_one_out"]["value"] == pytest.approx(left_out)
        curve = [dense_evidence(k, scale) for scale in run["scale"]["scales"]]
        assert_allclose(run["scale"]["log_evidences"][case["name"]], curve)
    predicted = pd.read_csv("run/predictions.csv")
    assert_allclose(predicted["mean"], odds @ means)
    assert_allclose(odds @ stats.norm.cdf(predicted["lower"], means, sds), 0.025)
    assert_allclose(predicted["log_density"], np.log(odds @ stats.norm.pdf(Y, means, sds)))
    low, high = run["scale"]["stable_range"]
    leaders = dict(zip(run["scale"]["scales"], run["scale"]["leaders"], strict=True))
    assert {name for scale, name in leaders.items() if low <= scale <= high} == {leaders[1]}


@pytest.mark.slow
def test_subsets_equal_the_listed_formulas_and_a_factor_is_one_term(compare, folder):
    listed = compare(
        ["y ~ 1", "y ~ a", "y ~ kind", "y ~ a + kind"], ["GPrior(g=9)"], "--predict", "t.csv"
    )
    expected, predicted = (
        {c["name"]: c["probability"] for c in listed["cases"]},
        pd.read_csv("run/predictions.csv"),
    )
    run = compare(
        ["y ~ a + kind"], ["GPrior(g=9)"], "--subsets", "--predict", "t.csv", "--overwrite"
    )
    assert {c["name"]: c["probability"] for c in run["cases"]} == pytest.approx(expected)
    both = expected["y ~ a + kind"]
    inclusion = {term: expected[f"y ~ {term}"] + both for term in ("a", "kind")}
    assert run["inclusion_probabilities"] == pytest.approx(inclusion)
    assert_allclose(pd.read_csv("run/predictions.csv"), predicted)
    assert main(["report", "run"]) == 0
    assert (folder / "run/index.html").read_text(encoding="utf-8").count(
        "<img"
    ) == 5 + 2  # two of residuals


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ((["y ~ a", "z ~ a"], [KNOWN]), "responses differ"),
        ((["y ~ a"], [KNOWN, "GPrior(g=9)"]), "arbitrary constant"),
        ((["y ~ a"], [KNOWN, JOINT]), "X and y together"),
        ((["y ~ a", "y ~ b"], [JOINT]), "inputs differ"),
        ((["y ~ a"], ["Ridge(penalty=1)"]), "no evidence"),
        ((["y ~ a", "y ~ a"], [KNOWN]), "given 2 times"),
        ((NESTED, [KNOWN], "--prior", "1"), "each of the 3 models"),
        ((["y ~ a", "y ~ 0 + a"], ["HyperG()"]), "y ~ 0 + a: HyperG needs an intercept"),
        ((["y ~ a"], [KNOWN], "--subsets"), "need GPrior"),
        ((NESTED, ["HyperG()"], "--subsets"), "one --formula"),
    ],
)
def test_a_refusal_gives_its_reason_and_leaves_nothing(capsys, folder, given, reason):
    assert main(arguments(*given)) == 2
    assert reason in capsys.readouterr().err
    assert not (folder / "run").exists()


def test_different_rows_are_refused():
    model = analytic.HyperG()
    pair = fits_of([(str(n), model, Design.from_arrays(X[:n], Y[:n])) for n in (20, 24)], 0)
    with pytest.raises(InputError, match="different rows"):
        require_comparable(pair)


def test_several_responses_and_a_joint_model(compare):
    run = compare(
        ["y + z ~ 1", "y + z ~ a"],
        ["MultiOutput(precision=1, noise_df=4, noise_scale=1)"],
        "--predict",
        "t.csv",
    )
    assert set(run["predictions"]["held_out"]["coverage"]) == {"y", "z"}
    assert all(c["log_occam_factor"] < 0 for c in run["cases"])
    joint = compare(["y ~ a"], [JOINT, JOINT.replace("6", "9")], "--overwrite")
    assert [c["log_occam_factor"] for c in joint["cases"]] == [None, None]


@pytest.mark.slow
def test_an_exact_comparison_never_loads_pymc():
    given = arguments(["y ~ 1", "y ~ a"], [], "--no-report")
    script = f"""
import sys, validation.cli
assert validation.cli.main({given}) == 0
assert not {{"pymc", "pytensor"}} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert "The most probable of 2 models is y ~ a" in done.stdout
    assert "PSIS on exact draws" in done.stdout


@pytest.mark.slow
def test_the_page_keeps_text_as_text(folder):
    TABLE.rename(columns={"a": "<b>$a$"}).to_csv("t.csv", index=False)
    assert main(arguments(["y ~ 1", "y ~ `<b>$a$`"], [KNOWN])) == 0
    page = (folder / "run/index.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$a$" in page
    assert "<b>$a$" not in page


@pytest.mark.parametrize("rows", [150, 30_000])
def test_psis_meets_exact_leave_one_out_within_its_error(monkeypatch, rng, rows):
    monkeypatch.setattr(loo, "MAX_ROWS", 300)
    A, weights = (
        np.column_stack([np.ones(rows), rng.normal(size=(rows, 3))]),
        rng.uniform(1, 2, rows),
    )
    design = Design.from_arrays(A, A.sum(1) + rng.normal(size=rows), weights)
    model = analytic.NormalInverseGamma(precision=1, noise_shape=2, noise_scale=1)
    posterior = model.fit(design.X, design.y, weights)
    found = loo._by_importance_sampling(posterior, design, rng).entry
    exact = posterior.leave_one_out(design.X, design.y, weights).sum()
    assert abs(found["value"] - exact) < 3.5 * found["mcse"] < 4  # what the weights alone cost
    assert ("random rows" in found["method"]) == (rows > 300)


def test_psis_warns_of_a_dominant_row(rng):
    design = Design.from_arrays(np.vstack([X, [1, 300, 0]]), np.append(Y, -40))
    posterior = analytic.HyperG().fit(design.X, design.y)
    assert "Pareto k" in loo.leave_one_out(posterior, design, rng).entry["warnings"][0]


@dataclass(frozen=True, kw_only=True)
class Unreachable(analytic.KnownNoise):
    def fit_factor(self, factor):
        raise NoReferenceError("only sampling reaches this")

    def given(self, *data, **names):
        same = analytic.QNorm(q=2, sd=2**0.5, noise_precision=4, intercept_precision=0.5)
        return same.given(*data, **names)


def test_a_model_with_no_reference_is_sampled_and_its_doubt_travels():
    exact = analytic.KnownNoise(precision=0.5, noise_precision=4)
    design, posterior = Design.from_arrays(X, Y), exact.fit(X, Y)
    w = posterior.draw(4000, 0)["w"].reshape(4, 1000, 3)
    trace = Trace({"w": w})
    evidence = Evidence(posterior.log_evidence, 0.04, reliable=False, warnings=("poor overlap",))
    rival = Unreachable(precision=0.5, noise_precision=4)
    fits = fits_of([("exact", exact, design), ("sampled", rival, design)], 0)
    fits["sampled"].trace, fits["sampled"].estimate = trace, evidence
    new = {design: NewRows(X, None, None, np.arange(24))}
    result = compare_tables(fits, new=new).as_run()
    first, second = result.cases[0], result.cases[1].entry
    assert (second["probability"], second["probability_mcse"]) == pytest.approx((0.5, 0.04 / 4))
    assert (result.summary["reliable"], result.summary["scale"]["held"]) == (False, ["sampled"])
    assert result.summary["warnings"] == ("sampled: poor overlap",)
    gap = second["leave_one_out"]["value"] - first["leave_one_out"]["value"]
    assert abs(gap) < 3.5 * second["leave_one_out"]["mcse"]
    predictive = posterior.predict(X)
    error = np.abs(result.tables["predictions.csv"]["mean"] - predictive.mean)
    assert (error < 4 * np.sqrt(predictive.weight_variance / 2000) / 2).all()


def test_long_priors_are_named_by_what_differs():
    shared = {"noise_shape": 2, "noise_scale": 1}
    models = [analytic.SemiConjugate(precision=p, **shared) for p in ([1, 2, 3], 4)]
    found = combinations([Design.from_arrays(X, Y)], [*models, analytic.HyperG(a=4)])
    assert list(found) == [
        "SemiConjugate(precision=[1, 2, 3], ...)",
        "SemiConjugate(precision=4, ...)",
        "HyperG(a=4)",
    ]


def headline(run):
    return next(iter(describe(run))).lines[0]


def test_the_headline_names_the_nearest_scale_at_which_the_lead_is_lost(compare):
    run = compare(NESTED[:2], [KNOWN])
    log_factors = {s: dense_evidence(2, s) - dense_evidence(1, s) for s in run["scale"]["scales"]}
    assert min(log_factors.values()) > 0
    assert "still leads if the priors are 0.01 to 100 times as wide" in headline(run)
    # Prior odds that the evidence overcomes at the stated scale, but not at 10 times it.
    against = np.exp((log_factors[3] + log_factors[10]) / 2)
    run = compare(NESTED[:2], [KNOWN], "--prior", str(against), "--prior", "1", "--overwrite")
    assert "is y ~ a, at" in headline(run)
    assert "Another leads" in headline(run)
    assert headline(run).endswith(" 10 times as wide.")
