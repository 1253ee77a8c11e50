"""Hypotheses about exact models, against the evidence of the smaller model and against SciPy."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import analytic
import validation
from validation import InputError
from validation.data import load_design
from validation.fit.exact import fit_exactly, matched

RNG = np.random.default_rng(3)
TABLE = pd.DataFrame({"x": RNG.normal(size=36), "z": RNG.normal(size=36), "g": [*"abc"] * 12})
TABLE["y"] = 0.5 * TABLE.x + TABLE.g.map({"a": 0, "b": 0.4, "c": 1}) + RNG.normal(size=36)
TABLE["high"] = (TABLE.y > 0.5).astype(int)
NOISE = {"noise_shape": 2, "noise_scale": 1}
TEETH = Path(__file__).resolve().parents[5] / "shared/data/toothgrowth.csv"


def evidence(model, formula):
    return fit_exactly(*matched(model, load_design(TABLE, formula))).reference


def assert_drops(model, formula, text, smaller):
    found = validation.hypothesis(model, TABLE, text, formula=formula)
    a, b = evidence(model, smaller), evidence(model, formula)
    error = np.linalg.norm([found.mcse, a.error, b.error])
    assert found.reliable
    assert found.log_bayes_factor == pytest.approx(a.value - b.value, abs=5 * error + 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        analytic.KnownNoise(precision=0.5, noise_precision=1),
        analytic.NormalInverseGamma(precision=0.5, **NOISE),
        analytic.SemiConjugate(precision=0.5, **NOISE),
        analytic.Hierarchical(weight_shape=2, weight_rate=1, noise_shape=2, noise_rate=1),
        analytic.HyperG(),
        analytic.JZS(),
        pytest.param(
            analytic.Horseshoe(global_scale=0.5, intercept_precision=1, **NOISE),
            marks=pytest.mark.slow,
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_zero_leaves_the_column_out(model):
    assert_drops(model, "y ~ x + z", "x = 0", "y ~ z")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "formula", "text", "smaller"),
    [
        (analytic.JZS(), "y ~ x + g", "g[a] = g[b] = g[c]", "y ~ x"),
        (
            analytic.Mixed(precision=1, noise_sd=2, group_sd=1),
            "y ~ x + (1|g)",
            "x = 0",
            "y ~ (1|g)",
        ),
        (analytic.LogisticRegression(precision=0.25), "high ~ x + z", "w[x] = 0", "high ~ z"),
    ],
)
def test_with_factors_groups_or_a_twin(model, formula, text, smaller):
    assert_drops(model, formula, text, smaller)


def test_regions_of_a_student_t():
    model = analytic.NormalInverseGamma(precision=1, **NOISE)
    table = pd.DataFrame({"x": [1.0, 2, 3], "y": [1.0, 2, 2]})
    after = stats.t(7, 11 / 15, np.sqrt((2 + 9 - 121 / 15) / 7 / 15))
    before = stats.t(4, 0, 0.5**0.5)
    truths = {
        "x > 0": after.logsf(0) - before.logsf(0),
        "x < -40": after.logcdf(-40) - before.logcdf(-40),
        "abs(x) > 1": np.log((after.sf(1) + after.cdf(-1)) / (2 * before.sf(1))),
    }
    found = validation.hypothesis(model, table, [*truths], formula="y ~ 0 + x", prior=[1, 1, 2])
    assert [each.log_bayes_factor for each in found] == pytest.approx([*truths.values()], abs=1e-9)
    weights = np.exp([*truths.values()]) * [1, 1, 2]
    assert found.probabilities == pytest.approx(weights / weights.sum())


def test_the_prior_mass_under_an_unknown_precision():
    """A Gamma(2, 1) precision makes each weight Student t."""
    model = analytic.Hierarchical(weight_shape=2, weight_rate=1, noise_shape=2, noise_rate=1)
    found = validation.hypothesis(model, TABLE, "x > 0.3", formula="y ~ x")
    assert found.prior == pytest.approx(stats.t.sf(0.3, 4, scale=0.5**0.5), rel=1e-8)


@pytest.mark.slow
def test_a_one_sided_t_test():
    """By the noncentral t, with a half-Cauchy prior on the effect size."""
    two = TABLE[TABLE.g != "b"]
    t = stats.ttest_ind(two.y[two.g == "c"], two.y[two.g == "a"]).statistic

    def joint(size):
        return 2 * stats.cauchy.pdf(size, 0, 0.5**0.5) * stats.nct.pdf(t, 22, size * 6**0.5)

    truth = integrate.quad(joint, 0, 6)[0] / stats.t.pdf(t, 22)
    found = validation.hypothesis(
        analytic.JZS(), two, "g[c] > g[a]", "g[c] = g[a]", formula="y ~ g"
    )
    assert found.bayes_factor == pytest.approx(truth, rel=1e-6)


@pytest.mark.slow
def test_an_order_of_levels():
    design = load_design(TABLE, "y ~ g").sum_coded()
    found = validation.hypothesis(analytic.JZS(), design, "g[a] < g[b] < g[c]")
    _, a, b = fit_exactly(analytic.JZS(), design).draw(200_000, 0)["w"].T
    hits = (a < b) & (b < -a - b)
    assert found.prior == pytest.approx(1 / 6, rel=1e-3)
    assert found.posterior == pytest.approx(hits.mean(), abs=5 * hits.std() / 200_000**0.5)


@pytest.mark.slow
def test_a_level_is_the_same_in_any_coding():
    model, texts = analytic.GPrior(g=36), ["g[b] > g[a]", "g[T.b] > 0"]
    plain = validation.hypothesis(model, TABLE, texts, formula="y ~ x + g")
    other = validation.hypothesis(model, TABLE, texts[0], formula="y ~ x + C(g, contr.helmert)")
    assert [each.log_bayes_factor for each in plain] == pytest.approx([other.log_bayes_factor] * 2)


def test_pairs():
    model = analytic.GPrior(g=36)
    found = validation.compare_pairs(model, TABLE, "g", formula="y ~ g")
    merged = evidence(model, "y ~ g").value - evidence(model, "y ~ I(g == 'c')").value
    assert found.pairs == (("a", "b"), ("a", "c"), ("b", "c"))
    assert found.log_bayes_factors[0] == pytest.approx(merged)
    # All three are equal if each is at the common value, and two if both are.
    assert (1 / (1 + found.prior_odds)) ** (3 / 2) == pytest.approx(0.5)


@pytest.mark.slow
@pytest.mark.skipif(not TEETH.exists(), reason="needs the public data")
def test_the_t_tests_beside_the_pairs():
    teeth = pd.read_csv(TEETH)
    found = validation.compare_pairs(analytic.JZS(), teeth, "dose", formula="len ~ C(dose)")
    t = stats.ttest_ind(teeth.len[teeth.dose == 2], teeth.len[teeth.dose == 1]).statistic

    def joint(g):
        width = 1 + 10 * g
        return stats.invgamma.pdf(g, 0.5, scale=0.25) * stats.t.pdf(t, 38, scale=width**0.5)

    truth = integrate.quad(joint, 0, np.inf)[0] / stats.t.pdf(t, 38)
    assert found.to_frame().loc["1 vs 2", "t-test BF"] == pytest.approx(truth, rel=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Intercept > 0", "improper prior of 'Intercept'"),
        ("abs(x) < 0.1", "improper prior of the noise"),
        ("x * z = 0", "must be linear"),
        ("X > 0", "nearest names are 'x'"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        validation.hypothesis(analytic.GPrior(g=36), TABLE, text, formula="y ~ x + z")
