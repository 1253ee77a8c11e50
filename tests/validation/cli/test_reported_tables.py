"""Tables and formulas that other tools have misread, each with its right answer."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from tests.command import run


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(name, table, formulas, *more):
        pd.DataFrame(table).to_csv("t.csv", index=False)
        formulas = [formulas] if isinstance(formulas, str) else formulas
        options = [word for formula in formulas for word in ("--formula", formula)]
        quiet = "--out", "run", "--json", "--overwrite", "--no-report"
        return run(capsys, name, "t.csv", *options, *more, *quiet)

    return command


def evidences(outcome):
    assert outcome.status == 0, outcome.err
    return [case["log_evidence"]["reference"]["value"] for case in outcome.document["cases"]]


CAGES = {
    "trt": [*"aaaaaabbbbbb"],
    "cage": [1, 1, 2, 2, 3, 3] * 2,
    "name": np.repeat([*"ABCDEF"], 2),
    "y": [4.1, 4.3, 6.0, 6.2, 5.0, 4.8, 7.9, 8.1, 6.4, 6.6, 9.0, 9.3],
}
JZS = "--model", "JZS()"


@pytest.mark.slow
def test_a_nested_factor_is_one_random_factor_and_a_crossed_one_is_not(command):
    for term in ("(1|trt:cage)", "(1|name)"):
        assert evidences(command("fit", CAGES, f"y ~ trt + {term}", *JZS)) == pytest.approx(
            [-12.50], abs=0.006
        )
    crossed, slopes = (
        evidences(command("fit", CAGES, f"y ~ trt + {terms}", *JZS))
        for terms in ("(1|cage) + (1|trt:cage)", "(trt|cage)")
    )
    assert crossed == pytest.approx(slopes, abs=0.003)


@pytest.mark.slow
def test_subjects_nested_in_an_arm_are_still_crossed_with_time(command, rng):
    table = pd.DataFrame({"arm": np.repeat([*"ab"], 12), "id": np.arange(24) // 4 % 3})
    table = table.assign(name=np.arange(24) // 4, time=[*"st"] * 12, y=rng.normal(size=24))
    nested, named = (
        evidences(command("fit", table, f"y ~ arm*time + (1|{id}) + (1|{id}:time)", *JZS))
        for id in ("arm:id", "name")
    )
    assert nested == pytest.approx(named, abs=0.003)


@pytest.mark.parametrize(
    "labels", [("1.1", "1.10", "1.2"), ("1", "01", "2"), [f"12345678901234567{k}" for k in "123"]]
)
def test_labels_are_the_text_that_was_typed(command, labels):
    table = {"v": np.repeat(labels, 2), "y": [1.0, 1.4, 5.2, 4.9, 3.1, 2.7]}
    pd.DataFrame({"v": labels[::-1]}).to_csv("new.csv", index=False)
    outcome = command("fit", table, "y ~ C(v)", *JZS, "--predict", "new.csv")
    assert evidences(outcome) == pytest.approx([-7.52], abs=0.006)
    assert pd.read_csv("run/predictions.csv")["mean"].argsort().tolist() == [2, 0, 1]


def test_true_and_false_are_two_labels_like_any_others(command):
    flags = {**CAGES, "flag": [trt == "a" for trt in CAGES["trt"]]}
    for model in ([], JZS):
        words, truths = (
            evidences(command("fit", flags, f"y ~ {x}", *model)) for x in ("trt", "flag")
        )
        assert truths == pytest.approx(words, abs=0.002 if model else 1e-9)


@pytest.mark.slow
def test_true_and_false_are_crossed_with_a_group_as_labels_are(command):
    flags = {**CAGES, "flag": [trt == "a" for trt in CAGES["trt"]]}
    words, truths = (
        evidences(command("fit", flags, f"y ~ {x} + (1|cage) + (1|{x}:cage)", *JZS))
        for x in ("trt", "flag")
    )
    assert truths == pytest.approx(words, abs=0.005)


@pytest.mark.slow
def test_one_effect_and_one_term_however_they_are_spelt(command):
    table = {**CAGES, "b": [*"uv"] * 6}
    formulas = ["y ~ trt*b", "y ~ C(b)*trt + cage", "y ~ 1"]
    document = command("compare", table, formulas).document
    names = [row["name"] for row in document["averaged_effects"]]
    assert names == ["Intercept", "trt[T.b]", "b[T.v]", "trt[T.b]:b[T.v]", "cage"]
    assert {row["name"] for row in document["cases"][1]["effects"]} == {*names}
    assert len(document["inclusion"]) == 4


@pytest.mark.slow
def test_one_formula_does_not_change_how_another_reads_a_column(command):
    table = {**CAGES, "k": pd.Series(["1", "2", "01"] * 4), "g": ["1", "2", "3+"] * 4}
    alone = evidences(command("compare", table, ["y ~ k", "y ~ 1"]))
    assert evidences(command("compare", table, ["y ~ k", "y ~ 1", "y ~ C(k)"]))[:2] == alone
    refused = command("compare", table, ["y ~ g", "y ~ C(g)"])
    assert "'3+', which is not a number" in refused.err


def test_a_stated_prior_applies_to_the_columns_as_written_and_the_baseline_is_printed(command):
    model = "--model", "KnownNoise(mean=[5, 1], precision=[1, 4], noise_precision=1)"
    for names, baseline in (("ab", "a"), ("zb", "b")):
        table = {**CAGES, "trt": np.repeat([*names], 6)}
        X = np.column_stack([np.ones(12), table["trt"] != baseline])
        marginal = stats.multivariate_normal(X @ [5, 1], np.eye(12) + X / [1, 4] @ X.T)
        outcome = command("fit", table, "y ~ trt", *model)
        assert evidences(outcome) == pytest.approx([marginal.logpdf(table["y"])])
        assert f"The baseline of 'trt' is '{baseline}'" in outcome.err


def test_a_default_prior_with_factors_is_what_is_printed(command):
    table = {**CAGES, "x": np.arange(12) % 5}
    default = command("fit", table, "y ~ trt*C(cage) + x")
    printed = default.document["cases"][0]["inputs"]["model"]
    again = command("fit", table, "y ~ trt*C(cage) + x", "--model", printed)
    assert evidences(again) == evidences(default)


@pytest.mark.parametrize(
    "labels", [(0, 1), (False, True), ("no", "yes"), ("no", "Yes"), ("No", "yes")]
)
def test_a_response_of_two_values_is_logistic(command, labels):
    table = {"x": range(1, 7), "y": [labels[k] for k in (0, 0, 1, 0, 1, 1)]}
    outcome = command("fit", table, "y ~ x")
    assert evidences(outcome) == pytest.approx([-4.39], abs=0.006)
    assert outcome.document["cases"][0]["coefficients"]["x"] == pytest.approx(1.27, abs=0.01)
    assert re.search(f"({labels[1]!r} counts as 1,|1 or true is) the success", outcome.err)
    assert evidences(command("compare", table, ["y ~ x", "y ~ 1"]))[0] == pytest.approx(
        -4.39, abs=0.006
    )


@pytest.mark.slow
def test_an_offset_that_is_no_logarithm_is_a_question(command):
    table = {"before": [12, 15, 9, 20, 14, 11], "after": [14, 16, 12, 21, 17, 12]}
    for more in (["after ~ 1 + offset(before)"], ["after ~ 1", "--offset", "before"]):
        asked = command("fit", table, *more)
        assert asked.status == 2
        assert "--model 'Mixed()'" in asked.err
        assert command("fit", table, *more, "--model", "Mixed()").status == 0
    table["log_before"] = np.log(table["before"])
    written, named = (
        command("fit", table, f"after ~ offset({offset})")
        for offset in ("log(before)", "log_before")
    )
    assert named.document["cases"][0]["inputs"]["model"].startswith("Poisson")
    assert evidences(written) == pytest.approx(evidences(named))


def test_cbind_is_successes_and_trials(command):
    table = pd.DataFrame({"x": range(5), "s": [1, 3, 4, 8, 9], "n": [10, 9, 10, 11, 10]})
    table["f"] = table.n - table.s
    pd.DataFrame({"x": [2, 2], "n": [1, 50]}).to_csv("new.csv", index=False)
    expected = evidences(command("fit", table, "s ~ x", "--trials", "n"))
    assert evidences(command("fit", table.drop(columns="n"), "cbind(s, f) ~ .")) == expected
    assert (
        evidences(command("fit", table, "cbind(s, n - s) ~ x", "--predict", "new.csv")) == expected
    )
    one, fifty = pd.read_csv("run/predictions.csv")["mean"]
    assert fifty == pytest.approx(50 * one)
    assert "joined by +" in command("fit", table, "cbind(s, f / 3) ~ x").err


@pytest.mark.slow
def test_the_paired_t_test_is_one_command(command, rng):
    table = pd.DataFrame(rng.normal([0, 0.8], 1, (9, 2)), columns=["before", "after"])
    t = stats.ttest_rel(table.after, table.before).statistic
    mixed = integrate.quad(
        lambda d: stats.nct.pdf(t, 8, 3 * d) * stats.cauchy.pdf(d, 0, 0.5**0.5), -6, 6
    )
    formulas = ["I(after - before) ~ 0", "I(after - before) ~ 1"]
    for model in ([], JZS):
        outcome = command("compare", table, formulas, *model, "--predict", "t.csv")
        null, free = evidences(outcome)
        error = outcome.document["cases"][1]["log_evidence"]["reference"]["error"]
        assert free - null == pytest.approx(np.log(mixed[0] / stats.t.pdf(t, 8)), abs=4 * error)
        assert [row["name"] for row in outcome.document["averaged_effects"]] == ["Intercept"]
    known = command(
        "compare", table, formulas, "--model", "KnownNoise(precision=1, noise_precision=1)"
    )
    assert evidences(known)[0] == pytest.approx(stats.norm.logpdf(table.after - table.before).sum())
    assert "null in compare" in command("fit", table, formulas[0]).err


@pytest.mark.parametrize(
    ("terms", "in_r", "error"),
    [
        ("a + x:z", -0.8699, 0.0025),
        ("a + x + x:z", 4.3117, 0.0039),
        ("x:z", 3.83327, 0.0002),
        ("x + x:z", 7.24450, 0.0002),
    ],
)
def test_products_of_numbers_are_those_of_r(command, terms, in_r, error):
    """From `lmBF` in BayesFactor 0.9.12-4.8, which centres them only beside a factor."""
    i = np.arange(1, 25)
    x, z = (3 + np.sin(i) + i / 10).round(2), (5 + 2 * np.cos(2 * i)).round(2)
    table = pd.DataFrame({"x": x, "z": z, "a": [*"pqr"] * 8})
    table["y"] = (1 + 0.5 * x + 0.3 * x * z + (table.a == "q") * x * 0.7 + np.sin(7 * i)).round(2)
    (case,) = command("fit", table.drop(index=[0, 3]), f"y ~ {terms}", *JZS).document["cases"]
    both = np.hypot(error, case["log_evidence"]["reference"]["error"])
    assert case["against_null"]["log_bayes_factor"] == pytest.approx(in_r, abs=4 * both)


@pytest.mark.slow
def test_a_comparison_says_if_its_models_differ_in_centring(command):
    table = {**CAGES, "x": np.arange(12) % 5}
    assert (
        "centres the product"
        in command("compare", table, ["y ~ x:cage", "y ~ cage:x + trt"], *JZS).err
    )


@pytest.mark.slow
def test_new_groups_are_predicted_alike_and_with_the_tail_of_their_sd(command):
    counts = np.array([[0, 1], [3, 2], [9, 12], [30, 25], [1, 1], [70, 80]])
    table = {"y": counts.ravel(), "g": np.repeat(range(6), 2)}
    pd.DataFrame({"g": [10, 11, 12]}).to_csv("new.csv", index=False)
    model = "PoissonRegression(precision=0.25, group_sd=0.7)"
    command("fit", table, "y ~ (1|g)", "--model", model, "--predict", "new.csv")
    predicted = pd.read_csv("run/predictions.csv").drop(columns="row")
    assert len(predicted.drop_duplicates()) == 1

    w, sd, eta = np.linspace(-8, 12, 201), np.linspace(0.2, 8, 157), np.linspace(-12, 8, 801)
    rows = stats.poisson.pmf(counts[:, :, None], np.exp(eta)).prod(1)
    fit = np.log([stats.norm.pdf(eta, w[:, None], s) @ rows.T + 1e-300 for s in sd]).sum(2)
    posterior = special.softmax(fit + stats.norm.logpdf(w, 0, 2) - (sd[:, None] / 0.7) ** 2 / 2)
    means = np.exp(w + sd[:, None] ** 2 / 2)
    assert predicted["mean"][0] == pytest.approx((posterior * means).sum(), rel=0.02)


QUESTIONS = 'y,x,g\n"How tall,\nin cm?",Age?,Where?\n'
ROWS = "".join(f"{i * 7 % 5}.5,{i},{'NS'[i % 2]}\n" for i in range(8))
CLEAN = "y,x,g\n" + ROWS


@pytest.mark.parametrize(
    ("text", "formula"),
    [
        (QUESTIONS + ROWS, "y ~ x + g"),
        (QUESTIONS + '"{""Id"":""Q1""}",Q2,Q3\n' + ROWS, "y ~ C(g) + x"),
        ("y,x,g\ncm,,\n" + ROWS, "y ~ x + g"),
        (CLEAN + "1.5,3,.a\n2.5,4,.z\n", "y ~ x + g"),
        (CLEAN + "1.5,3,.a\n2.5,4,.z\n", "y ~ x + C(g)"),
        (CLEAN + "1.5,.a,N\n2.5,.b,S\n0.5,,S\n", "y ~ x + g"),
        (CLEAN + "Source: us\nNote\n", "y ~ x + g"),
        ("y,x,g\nAll in cm\n" + ROWS, "y ~ x + g"),
        (CLEAN + "Source: us,,\nNote,,\n", "y ~ x + g"),
    ],
)
def test_a_refusals_advice_gives_the_clean_result(capsys, tmp_path, text, formula):
    def fit(text, *more):
        (tmp_path / "t.csv").write_text(text)
        quiet = "--out", tmp_path / "run", "--json", "--overwrite", "--no-report"
        return run(capsys, "fit", tmp_path / "t.csv", "--formula", formula, *quiet, *more)

    refused = fit(text)
    assert refused.status == 2
    advice = re.search(r"pass ((--[\w-]+( '[^']*'| \d+)? ?)+)", " ".join(refused.err.split()))
    assert evidences(fit(text, *shlex.split(advice[1]))) == evidences(fit(CLEAN))


@pytest.mark.slow
def test_uncorrelated_effects_have_one_default_prior_however_they_are_written(command):
    table = {**CAGES, "x": 3 + np.arange(12) % 5}
    joined, split = (
        command("fit", table, f"y ~ {terms}").document["cases"][0]["inputs"]["model"]
        for terms in ("(x||cage)", "(1|cage) + (0 + x|cage)")
    )
    assert joined == split


@pytest.mark.slow
def test_a_paired_test_does_not_depend_on_which_is_subtracted(command):
    table = {"before": [3, 5, 2, 4, 4, 1], "after": [4, 5, 3, 5, 4, 2]}
    gains, losses = (
        evidences(command("compare", table, [f"I({change}) ~ 0", f"I({change}) ~ 1"]))
        for change in ("after - before", "before - after")
    )
    assert gains == pytest.approx(losses, abs=0.002)


@pytest.mark.slow
def test_constant_trials_and_offsets_are_columns_of_them(command):
    table = {"x": range(5), "s": [1, 3, 4, 8, 9], "n": 10}
    pd.DataFrame({"x": [2], "n": 10}).to_csv("new.csv", index=False)
    for formula in ("cbind(s, {} - s) ~ x", "s ~ x + offset(log({}))"):
        found = []
        for n in ("n", 10):
            outcome = command("fit", table, formula.format(n), "--predict", "new.csv")
            found.append([*evidences(outcome), *pd.read_csv("run/predictions.csv")["mean"]])
        assert found[1] == pytest.approx(found[0])


def test_jzs_says_when_an_interaction_lacks_its_margins(command):
    assert "interaction alone" in command("fit", CAGES, "y ~ trt/C(cage)", *JZS).err
    assert "interaction alone" not in command("fit", CAGES, "y ~ cage + cage:trt", *JZS).err


@pytest.mark.slow
def test_the_advice_on_an_empty_cell_works(command):
    table, formulas = pd.DataFrame(CAGES)[2:], ["y ~ trt*C(cage)", "y ~ 1"]
    assert "JZS() and Mixed() take" in command("compare", table, formulas).err
    assert command("fit", table, formulas[0], *JZS).status == 0
