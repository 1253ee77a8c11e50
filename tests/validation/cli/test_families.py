"""--family, --event and --levels in the commands. Expected values are from dense grids."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from analytic import NoReferenceError
from tests.command import run
from validation.checks.validate.study import load_study
from validation.cli.options import FAMILY
from validation.data import ReadOptions
from validation.fit.settings import Settings
from validation.fit.specs import FAMILIES

TIMES = {"t": [1, 2, 3, 5, 5, 5], "seen": [1, 1, 1, 0, 0, 0]}
RATINGS = {"y": ["low"] * 4 + ["mid"] * 3 + ["=high"] * 5}
WEIBULL = ["--event", "seen", "--model", "WeibullRegression(mean=0, precision=0.25, shape=(2, 2))"]
ORDINAL = ["--levels", "low,mid,=high", "--model", "OrdinalRegression(cutpoint_sd=2)"]


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """It writes the table as t.csv, and its run in out/."""
    monkeypatch.chdir(tmp_path)

    def command(name, table, formula, *options):
        pd.DataFrame(table).to_csv("t.csv", index=False)
        where = ["--json", "--out", "out", "--overwrite", "--no-report"]
        return run(capsys, name, "t.csv", "--formula", formula, *options, *where)

    return command


def evidence(case):
    return case["log_evidence"]["reference"]["value"]


def test_the_help_lists_every_family():
    assert all(name in FAMILY for name in FAMILIES)


@pytest.mark.slow
def test_survival_curves_and_censored_scores(command, capsys):
    (case,) = command("fit", TIMES, "t ~ 1", *WEIBULL, "--predict", "t.csv").document["cases"]
    eta, shape = np.meshgrid(np.linspace(-4, 12, 400), np.linspace(0.01, 8, 400))
    times = stats.weibull_min(shape, scale=np.exp(eta))
    weights = stats.norm.pdf(eta, 0, 2) * stats.gamma.pdf(shape, 2, scale=0.5) * times.sf(5) ** 3
    weights *= times.pdf(1) * times.pdf(2) * times.pdf(3)
    found = pd.read_csv("out/predictions.csv")
    assert evidence(case) == pytest.approx(-11.123750, abs=0.003)
    # 4,096 draws of a probability have an error below 0.008.
    for time in (1, 5):
        assert_allclose(
            found[f"survival[{time}]"], np.average(times.sf(time), weights=weights), atol=0.01
        )
    assert_allclose(np.exp(found.log_density[3:]), found["survival[5]"][3:])
    assert found.event.tolist() == TIMES["seen"]
    assert (case["held_out"]["censored"], case["held_out"]["coverage"]) == (3, None)
    assert case["held_out"]["root_mean_squared_error"] == {}
    curve = case["residuals"]["pictures"][0]["survival"]  # which is stored to five decimals
    at = np.searchsorted(curve["x"], [1, 2, 3, 5])
    assert np.take(curve["observed"], at).tolist() == np.round([5 / 6, 4 / 6, 0.5, 0.5], 5).tolist()
    assert run(capsys, "report", "out").status == 0


def test_each_level_gets_a_probability(command, capsys):
    (case,) = command("fit", RATINGS, "y ~ 1", *ORDINAL, "--predict", "t.csv").document["cases"]
    cuts = np.array(np.meshgrid(*[np.linspace(-6, 6, 300)] * 2))
    chances = np.diff(special.expit(cuts), axis=0, prepend=0, append=1).clip(0)
    weights = (
        stats.norm.pdf(cuts, 0, 2).prod(0) * chances[0] ** 4 * chances[1] ** 3 * chances[2] ** 5
    )
    found = pd.read_csv("out/predictions.csv").filter(like="probability[").iloc[0]
    assert evidence(case) == pytest.approx(-15.037837, abs=0.003)
    assert found.index.tolist() == ["probability[low]", "probability[mid]", "probability[=high]"]
    assert_allclose(found, (chances * weights).sum((1, 2)) / weights.sum(), atol=0.01)
    names = [row["name"] for row in case["parameters"]]
    assert (names, case["coefficients"]) == (["cutpoints[low|mid]", "cutpoints[mid|=high]"], {})
    assert run(capsys, "report", "out").status == 0


def test_a_ratio_is_the_exponential_of_a_slope(command):
    table = {"y": [0, 1, 0, 1, 1], "x": [-1, 0, 1, 2, 0.5], "g": [*"aabbb"]}
    model = "--model", "LogisticRegression(precision=0.25)"
    (case,) = command("fit", table, "y ~ 0 + x", *model).document["cases"]
    w = np.linspace(-10, 12, 4001)
    chances = stats.bernoulli.pmf(table["y"], special.expit(np.outer(w, table["x"])))
    below = integrate.cumulative_trapezoid(stats.norm.pdf(w, 0, 2) * chances.prod(1), initial=0)
    (row,) = case["ratios"]["rows"]
    ends = np.log([row["lower"], row["median"], row["upper"]])
    assert_allclose(np.interp(ends, w, below / below[-1]), [0.025, 0.5, 0.975], atol=0.003)
    for formula, names in {"y ~ g": ["g[T.b]"], "y ~ 0 + g + x": ["x"]}.items():
        ratios = command("fit", table, formula, *model).document["cases"][0]["ratios"]
        assert (ratios["name"], [row["name"] for row in ratios["rows"]]) == ("odds ratio", names)


@pytest.mark.parametrize(
    ("table", "options", "model"),
    [
        ({"y": [1, 2, 7], "seen": [0, 0, 0]}, ["--event", "seen"], "WeibullRegression"),
        ({"y": [1, 2, 2, 4]}, ["--levels", "1,2,3,4,5"], "OrdinalRegression"),
    ],
)
def test_an_option_implies_its_family_and_thin_data_have_an_evidence(
    command, table, options, model
):
    (case,) = command("fit", table, "y ~ 1", *options).document["cases"]
    assert case["inputs"]["model"].startswith(model)
    assert -20 < evidence(case) < 0


@pytest.mark.parametrize(
    ("family", "good", "bad", "cause"),
    [
        ("weibull", 2, -1, "a time cannot be negative"),
        ("gamma", 2, 0, "a gamma response must be above 0"),
        ("beta", 0.5, 1, "strictly between 0 and 1"),
        ("negative-binomial", 2, 2.5, "a count must be a whole number"),
        ("ordinal", 2, 2.5, "a level must be a whole number"),
    ],
)
def test_a_bad_response_is_named_by_its_line(command, family, good, bad, cause):
    table = {"y": [good, None, good, bad, good], "x": [3, 1, 4, 15, 9]}
    outcome = command("fit", table, "y ~ x", "--family", family, "--drop-missing")
    assert outcome.status == 2
    assert cause in outcome.err
    assert f"line 5 of 't.csv' has {bad}" in outcome.err


def test_so_is_one_in_the_new_rows(command):
    pd.DataFrame({"t": [2, -3], "seen": [1, 1]}).to_csv("new.csv", index=False)
    outcome = command("fit", TIMES, "t ~ 1", *WEIBULL, "--predict", "new.csv")
    assert "a time cannot be negative, but line 3 of 'new.csv' has -3" in outcome.err


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        *(
            (name, "--family gamma --model Mixed()", "clashes with --model Mixed")
            for name in ("fit", "validate", "compare", "calibrate")
        ),
        ("fit", "--family gama", "did you mean gamma"),
        ("fit", "--family gamma --levels 1,2,3,5", "no use for --levels"),
        ("compare", "--family weibull --family gamma --event seen", "has no censoring"),
        ("compare", "--family poisson --family gamma", "a probability of counts"),
        ("calibrate", "--family gamma --family student", "allow different responses"),
    ],
)
def test_what_cannot_be_meant_is_refused(command, name, options, cause):
    outcome = command(name, TIMES, "t ~ 1", *options.split())
    assert outcome.status == 2
    assert cause in outcome.err


@pytest.mark.slow
def test_families_compare_and_the_poisson_points_to_the_better_one(command):
    table = {"y": np.random.default_rng(0).negative_binomial(1, 0.1, 40)}
    found = command(
        "compare", table, "y ~ 1", "--family", "poisson", "--family", "negative-binomial"
    )
    poisson, better = found.document["cases"]
    eta = np.linspace(1, 4, 2001)
    joint = stats.poisson.logpmf(table["y"], np.exp(eta)[:, None]).sum(1) + stats.norm.logpdf(
        eta, 0, 5
    )
    assert evidence(poisson) == pytest.approx(
        special.logsumexp(joint, b=eta[1] - eta[0]), abs=0.003
    )
    assert better["probability"] > 0.999
    assert better["leave_one_out"]["difference"] == 0
    (case,) = command("fit", table, "y ~ 1", "--family", "poisson").document["cases"]
    assert case["residuals"]["findings"][0]["advice"] == "try --family negative-binomial"


@pytest.mark.slow
def test_ordinal_subsets_reach_the_model_with_no_weights(command):
    table = RATINGS | {"x": np.sin(np.arange(12))}
    found = command("compare", table, "y ~ x", *ORDINAL, "--subsets", "--predict", "t.csv").document
    assert [case["name"] for case in found["cases"]] == ["y ~ 1", "y ~ x"]
    assert evidence(found["cases"][0]) == pytest.approx(-15.037837, abs=0.003)
    assert_allclose(pd.read_csv("out/predictions.csv").filter(like="probability[").sum(axis=1), 1)


def test_a_study_takes_families_events_and_levels(tmp_path):
    pd.DataFrame(TIMES).to_csv(tmp_path / "t.csv", index=False)
    (study := tmp_path / "study.toml").write_text(
        'data = "t.csv"\nformula = "t ~ 1"\nfamily = ["gamma", "student"]\n[[case]]\n'
        '[[case]]\nmodel = "WeibullRegression(shape=2)"\nevent = "seen"\n'
        '[[case]]\nfamily = "ordinal"\nlevels = [1, 2, 3, 4, 5, 6]\n'
    )
    gamma, student, weibull, ordinal = load_study(study, Settings(), ReadOptions())
    assert (type(gamma.model), type(student.model)) == (FAMILIES["gamma"], FAMILIES["student"])
    assert weibull.design.event.tolist() == TIMES["seen"]
    assert ordinal.model.levels == (1, 2, 3, 4, 5, 6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "formula", "options", "expected"),
    [(TIMES, "t ~ 1", WEIBULL, -11.123750), (RATINGS, "y ~ 1", ORDINAL, -15.037837)],
)
def test_past_a_reference_fit_samples(
    command, capsys, monkeypatch, table, formula, options, expected
):
    def beyond(*_):
        raise NoReferenceError("it is out of reach")

    monkeypatch.setattr("validation.fit.table.fit_exactly", beyond)
    outcome = command("fit", table, formula, *options, "--predict", "t.csv")
    found = outcome.document["cases"][0]["log_evidence"]
    assert (outcome.status, found["reference"], found["estimate"]["reliable"]) == (0, None, True)
    assert abs(found["estimate"]["value"] - expected) < 4 * found["estimate"]["mcse"] + 1e-6
    assert "this fit was sampled" in outcome.err
    assert run(capsys, "report", "out").status == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "formula", "options"), [(TIMES, "t ~ 1", WEIBULL), (RATINGS, "y ~ 1", ORDINAL)]
)
def test_validate_passes_and_calibration_finds_nothing(command, table, formula, options):
    assert command("validate", table, formula, *options).status == 0
    calibrated = command("calibrate", table, formula, *options, "--simulations", 50, "--jobs", 1)
    checks = {c["name"]: c["verdict"] for c in calibrated.document["cases"][0]["checks"]}
    assert checks["ranks"] == "pass"
