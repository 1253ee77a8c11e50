"""`diagnose`, `compare_models`, `prior_sensitivity` and a user's simulator."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

from tests.command import run
from tests.validation.checks import codings
from validation import calibrate, compare_models, diagnose, prior_sensitivity
from validation.backends.trace import Trace
from validation.core.errors import InputError

SCALES = [1 / 32, 1 / 4, 0.8, 1, 2, 8]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("coding", "name", "width", "stated"),
    [(codings.in_pymc, "x", "slope_sd", 2), (codings.in_numpyro, "tau", "group_sd", 0.5)],
)
def test_the_sensitivity_curve_is_the_exact_one(coding, name, width, stated):
    grouped = name == "tau"
    curve = prior_sensitivity(coding(grouped), codings.exact_trace(grouped), name, SCALES)
    assert set(curve.method) == {"as stated", "reweighted", "refitted"}
    for scale, evidence in zip(SCALES, curve.evidences, strict=True):
        codings.assert_right(evidence, codings.exact(grouped, **{width: stated * scale}))


@pytest.mark.slow
def test_a_prior_is_widened_about_its_parent(rng):
    y, cov = np.array([1.0, 3.0]), np.array([[1.0, 1, 1], [1, 2, 1], [1, 1, 2]])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", pm.Normal("mu"), shape=2), observed=y)
        pm.Uniform("share")
    posterior = np.linalg.inv(np.linalg.inv(cov) + np.diag([0, 1, 1]))
    draws = rng.multivariate_normal(posterior[:, 1:] @ y, posterior, (4, 1000))
    trace = {"mu": draws[..., 0], "theta": draws[..., 1:], "share": rng.random((4, 1000))}
    curve = prior_sensitivity(model, trace, "theta", [0.1, 0.9, 5])
    exact = [
        stats.multivariate_normal(cov=1 + (1 + c**2) * np.eye(2)).logpdf(y) for c in curve.scales
    ]
    assert curve.reliable.all()
    assert (np.abs(curve.log_evidence - exact) < 4 * curve.mcse).all()
    for name, message in (("share", "no scale to vary"), ("thetas", "did you mean 'theta'")):
        with pytest.raises(InputError, match=message):
            prior_sensitivity(model, trace, name)


@pytest.mark.slow
def test_models_of_two_frameworks_are_compared(tmp_path):
    models = {
        "linear": (codings.in_pymc(False), codings.exact_trace(False)),
        "mixed": (codings.in_numpyro(True), codings.exact_trace(True)),
    }
    found = compare_models(models, sensitivity="tau", scales=[0.5, 2])
    exact = special.softmax([codings.exact(grouped).log_evidence for grouped in (False, True)])
    assert found.reliable
    assert found.probabilities == pytest.approx(exact, abs=4 * found.mcse[0] + 1e-4)
    assert sorted(each["difference_se"] > 0 for each in found.leave_one_out.values()) == [
        False,
        True,
    ]
    assert "the prior of tau" in found.report(tmp_path / "run").read_text()


def mean_of(y, prior=lambda: pm.Normal("mu", 0, 10), labels=None):
    with pm.Model(coords={"row": labels or range(len(y))}) as model:
        pm.Normal("y", prior(), 1, observed=y, dims="row")
    return model


def draws_for(y, sd=10.0, seed=0):
    precision = len(y) + sd**-2
    return {
        "mu": np.random.default_rng(seed).normal(y.sum() / precision, precision**-0.5, (4, 1000))
    }


Y = stats.norm.ppf((np.arange(30) + 0.5) / 30)


@pytest.mark.slow
def test_the_criteria_may_disagree_and_the_report_says_so(tmp_path):
    y = Y + 0.9
    models = {
        str(sd): (mean_of(y, lambda sd=sd: pm.Normal("mu", 0, sd)), draws_for(y, sd))
        for sd in (0.1, 1e6)
    }
    assert "Leave-one-out disagrees" in compare_models(models).report(tmp_path / "run").read_text()


@pytest.mark.slow
def test_a_comparison_refuses_other_data_and_a_flat_prior_in_one_model():
    with pytest.raises(InputError, match="different data"):
        compare_models({"all": mean_of(Y), "some": mean_of(Y[1:])})
    with pytest.raises(InputError, match="not in every model"):
        compare_models(
            {"a": mean_of(Y), "b": mean_of(Y, lambda: pm.Flat("mu"))}, allow_improper=True
        )


@pytest.mark.slow
def test_a_sound_fit_passes_with_nothing_to_do():
    found = diagnose(mean_of(Y), draws_for(Y))
    found.assert_passed()
    assert found.advice == ()
    left_out = [stats.norm((Y.sum() - v) / 29.01, (1 + 1 / 29.01) ** 0.5).logpdf(v) for v in Y]
    score = found.to_dict()["leave_one_out"]
    assert score["value"] == pytest.approx(sum(left_out), abs=4 * score["mcse"])


@pytest.mark.slow
def test_what_is_wrong_is_named(tmp_path):
    y, labels = np.append(Y, 25), [*map(str, range(30)), "<b>Oslo"]
    found = diagnose(mean_of(y, labels=labels), draws_for(y))
    assert found.verdict == "inconclusive"
    assert "'y[<b>Oslo]'" in " ".join(found.advice)
    assert "<b>Oslo" not in found.report(tmp_path / "run").read_text()

    tight = diagnose(mean_of(Y + 1, lambda: pm.Normal("mu", 0, 0.2)), draws_for(Y + 1, 0.2))
    assert "The prior and the data both move 'mu'" in " ".join(tight.advice)
    apart = diagnose(mean_of(Y), {"mu": draws_for(Y)["mu"] + np.arange(4)[:, None]})
    assert (apart.verdict, apart.cause) == ("fail", "sampler")
    assert diagnose(mean_of(Y), draws_for(Y + 0.2)).verdict == "inconclusive"


@pytest.mark.slow
def test_divergences_are_placed_in_a_funnel():
    values = codings.exact_trace(True)
    trace = Trace(values, {"diverging": values["tau"] < np.quantile(values["tau"], 0.02)})
    found = diagnose(codings.in_pymc(True), trace)
    assert found.verdict == "inconclusive"
    assert "low values of tau" in found.reason
    assert "write 'u' non-centred" in found.advice[0]


@pytest.mark.slow
def test_thousands_of_parameters_give_a_short_page(rng, tmp_path):
    y = rng.normal(0, 2**0.5, 5500)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", shape=len(y)), observed=y)
    found = diagnose(model, {"theta": rng.normal(y / 2, 0.5**0.5, (4, 300, len(y)))})
    assert found.report(tmp_path / "run").read_text().count("<tr>") < 60


def heavy_tailed(**scale):
    with pm.Model() as model:
        sd = pm.LogNormal("sd", 0.7, 0.3)
        pm.StudentT("y", nu=5, **dict.fromkeys(scale, sd), observed=np.zeros(10))
    return model


def meant(rng):
    return {"sd": (sd := rng.lognormal(0.7, 0.3)), "y": sd * rng.standard_t(5, 10)}


@pytest.mark.slow
@pytest.mark.parametrize("argument", ["sigma", "lam"])
def test_only_a_simulator_shows_that_the_model_is_not_the_one_meant(argument):
    result = calibrate(heavy_tailed(**{argument: True}), simulator=meant, simulations=40, jobs=1)
    failed = {check.name for check in result.checks if check.verdict == "fail"}
    assert failed == ({"simulator", "ranks"} if argument == "lam" else set())
    assert result.cause == ("model" if failed else None)


def test_a_simulator_must_give_every_variable():
    with pytest.raises(InputError, match=r"'y' with shape \(10,\), but it is missing"):
        calibrate(heavy_tailed(sigma=True), simulator=lambda rng: {"sd": 1.0}, jobs=1)


@pytest.mark.slow
def test_numpyro_is_calibrated():
    result = calibrate(codings.in_numpyro(False), simulations=50, jobs=1)
    assert {c.name: c.verdict for c in result.checks}["ranks"] == "pass"


@pytest.mark.slow
def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.py").write_text(
        "from tests.validation.checks import codings\n"
        "a, b, c = codings.in_pymc(False), codings.in_pymc(True), codings.in_bambi(False)\n"
    )
    for name, grouped in (("a", False), ("b", True)):
        np.savez(name, **codings.exact_trace(grouped))
    assert run(capsys, "diff", "m.py:a", "m.py:c").status == 0
    assert (
        run(capsys, "diagnose", "m.py:a", "a.npz", "--json").document["cases"][0]["name"]
        == "m.py:a"
    )
    assert (
        "paired s.e."
        in run(capsys, "compare", "m.py:a", "m.py:b", "--trace", "a.npz", "--trace", "b.npz").out
    )
    assert "for each of the 2" in run(capsys, "compare", "m.py:a", "m.py:b", "--trace", "a.npz").err
    assert "crosscheck diagnose" in run(capsys, "validate", "m.py:a").err
