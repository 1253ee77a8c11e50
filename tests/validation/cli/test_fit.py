import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import analytic
from validation.cli import main
from validation.data import limits, load_design
from validation.fit.specs import model_classes

UNIT = "KnownNoise(precision=1, noise_precision=1)"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("x,y,w\n1,1,2\n2,2,1\n3,2,1\n")
    return tmp_path


@pytest.fixture
def fit(capsys):
    def fit(data, formula, model, *more):
        arguments = ["fit", data, "--formula", formula, "--model", model, "--out", "run", *more]
        status = main([*arguments, "--json", "--no-report", "--overwrite"])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        document = json.loads(printed.out)
        assert (document["command"], document["verdict"]) == ("fit", None)
        return document["cases"][0]

    return fit


def test_posterior_predictions_and_scores_of_a_case_done_by_hand(fit, folder):
    (folder / "new.csv").write_text("x,y\n4,3\n5,\n0,9\n")
    case = fit("t.csv", "y ~ 0 + x", UNIT, "--predict", "new.csv", "--interval", "0.8")
    assert case["coefficients"] == pytest.approx({"x": 11 / 15})
    assert case["parameters"][0]["sd"] == pytest.approx(15**-0.5)
    assert case["log_evidence"]["reference"]["value"] == pytest.approx(-4.577507, abs=1e-6)

    x, y = np.array([4, 5, 0]), np.array([3, np.nan, 9])
    expected = stats.norm(11 / 15 * x, np.sqrt(1 + x**2 / 15))
    table = pd.read_csv("run/predictions.csv")
    assert_allclose(table[["lower", "upper"]].T, expected.interval(0.8))
    assert_allclose(table.weight_variance, x**2 / 15)
    assert_allclose(table.log_density, expected.logpdf(y))
    scores = case["held_out"]
    assert (scores["rows"], scores["coverage"]) == (2, {"y": 0.5})
    assert_allclose(scores["mean_log_density"], np.nanmean(expected.logpdf(y)))
    assert_allclose(scores["root_mean_squared_error"]["y"] ** 2, (1 / 15**2 + 81) / 2)


def test_weights_are_precisions_in_the_fit_and_in_new_rows(fit):
    case = fit("t.csv", "y ~ 0 + x", UNIT, "--weights", "w", "--predict", "t.csv")
    assert case["log_evidence"]["reference"]["value"] == pytest.approx(-4.296536, abs=1e-6)
    assert_allclose(pd.read_csv("run/predictions.csv").noise_variance, [0.5, 1, 1])
    assert any("are the training rows" in note for note in case["notes"])


def test_radiata_pine_has_its_published_evidence(fit, shared_data):
    model = (
        "NormalInverseGamma(mean=[3000, 185], precision=[0.06, 6], "
        "noise_shape=3, noise_scale=180000)"
    )
    data = str(shared_data / "radiata_pine_friel_wyse.csv")
    reference = fit(data, "strength ~ center(density)", model)["log_evidence"]["reference"]
    assert reference["value"] == pytest.approx(-310.128286, abs=1e-6)


def test_several_responses_keep_their_names(fit):
    formula = "Weight + Waist ~ Chins"
    case = fit("linnerud", formula, "LeastSquares()", "--predict", "linnerud")
    design = load_design("linnerud", formula)
    line = stats.linregress(design.X[:, 1], design.y[:, 1])
    assert case["coefficients"]["Waist"]["Chins"] == pytest.approx(line.slope)
    row = next(row for row in case["parameters"] if row["name"] == "Waist ~ Chins")
    assert (row["value"], row["sd"]) == pytest.approx((line.slope, line.stderr))
    assert case["log_evidence"]["reference"] is None
    assert_allclose(pd.read_csv("run/predictions.csv")["observed[Waist]"], design.y[:, 1])


@pytest.mark.slow
def test_validation_rows_or_the_seed_decide_a_selection(fit, folder):
    for rows, slope in (("0,0.6667\n9,5.1667", 0.5), ("0,1.7\n9,1.7", 0)):
        (folder / "v.csv").write_text("x,y\n" + rows)
        case = fit("t.csv", "y ~ x", "ForwardSelection()", "--validation", "v.csv")
        assert case["coefficients"]["x"] == pytest.approx(slope)
    design = load_design("diabetes", "y ~ .")
    direct = analytic.ForwardSelection().fit(design.X, design.y, seed=7)
    case = fit("diabetes", "y ~ .", "ForwardSelection()", "--seed", "7")
    assert_allclose(list(case["coefficients"].values()), direct.coefficients)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--formula", "y ~ xx"], "did you mean 'x'"),
        (["--formula", "y ~ x + I(2*x)", "--model", "LeastSquares()"], "x, I(2 * x)"),
        (["--formula", "y ~ x", "--validation", "t.csv"], "uses no validation rows"),
        (["--formula", "y ~ x", "--predict", "absent.csv"], "no file"),
        (["--formula", "y ~ x", "--interval", "95"], "between 0 and 1"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_run(arguments, message, capsys, folder):
    assert main(["fit", "t.csv", *arguments]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (folder / "reports").exists()


@pytest.mark.slow
def test_the_report_keeps_names_as_text_renders_again_and_needs_no_pymc(folder):
    (folder / "odd.csv").write_text("y,<i>$\\x$\x1b[2J\n1,1\n2,2\n2,3\n4,5\n")
    script = """
import sys, pathlib
from validation.cli import main
assert main("fit odd.csv --formula y~. --out run".split()) == 0
pathlib.Path("run/index.html").rename("first.html")
assert main(["report", "run"]) == 0
assert not {"pymc", "pytensor", "nutpie"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Log evidence" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr
    page = (folder / "run" / "index.html").read_text()
    assert page == (folder / "first.html").read_text()
    assert page.count("<img") == 4
    assert "&lt;i&gt;" in page
    assert "<i>" not in page


@pytest.mark.slow
@pytest.mark.parametrize("model", [UNIT, "GPrior(g=9)", "Lasso(penalty=5)", "LeastSquares()"])
def test_a_table_read_in_parts_gives_the_same_fit(fit, folder, monkeypatch, model):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=2000), "w": rng.uniform(1, 2, 2000)})
    table.assign(y=table.x + rng.normal(size=2000)).to_csv(folder / "long.csv", index=False)
    arguments = "long.csv", "y ~ x", model, "--weights", "w", "--predict", "long.csv"
    whole = fit(*arguments)
    monkeypatch.setattr(limits, "PART_CELLS", 900)
    parts = fit(*arguments)
    for key in ("inputs", "rows", "notes"):
        assert parts[key] == whole[key]
    tables = (pd.DataFrame(case["parameters"]) for case in (parts, whole))
    pd.testing.assert_frame_equal(*tables, rtol=1e-9, atol=0)
    assert_allclose(*(case["plots"]["effects"]["mean"] for case in (parts, whole)))
    assert_allclose(*(case["plots"]["training"]["mean"] for case in (parts, whole)))


def test_a_model_that_is_fitted_to_a_factor_would_use_no_more_of_the_rows():
    for kind in model_classes().values():
        base = analytic.Model if issubclass(kind, analytic.Model) else analytic.Estimator
        names = {"fit", "_fit", "for_data", "sum_coded"} & vars(base).keys()
        if issubclass(kind, analytic.Shrinkage):
            names.remove("for_data")  # which only asks that the noise be given
        assert kind.needs_rows == any(getattr(kind, n) != getattr(base, n) for n in names), kind


@pytest.mark.parametrize("base", ["Model", "Estimator"])
def test_a_base_class_is_no_model(capsys, base):
    assert main(["fit", "t.csv", "--formula", "y ~ x", "--model", base]) == 2
    assert "there is no model named" in capsys.readouterr().err
