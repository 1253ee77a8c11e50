"""A misfit stands beside the headline of `fit`, `compare` and `prototype`."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.command import run


@pytest.fixture
def command(capsys, tmp_path, rng):
    x, site = rng.normal(size=150), rng.integers(2, size=150)
    table = pd.DataFrame({"x": x, "z": rng.normal(size=150), "site": np.array(["n", "s"])[site]})
    table["count"] = rng.negative_binomial(2, 2 / (2 + np.exp(2 + x / 4)))
    table["y"], table["bent"] = rng.normal(x + 1.5 * site), rng.normal(x + x**2)
    table.loc[3, "y"] = np.nan
    table.to_csv(tmp_path / "t.csv", index=False)

    def printed(name, *options):
        out = "--out", tmp_path / "run", "--overwrite"
        outcome = run(capsys, name, tmp_path / "t.csv", *options, *out)
        assert outcome.status == 0, outcome.err
        cases = json.loads((tmp_path / "run" / "results.json").read_text())["cases"]
        (found,) = (case["residuals"] for case in cases if "residuals" in case)
        return " ".join(outcome.out.split()), found

    return printed


@pytest.mark.slow
def test_over_dispersion_is_named_and_its_remedy_works(command):
    text, _ = command("fit", "--formula", "count ~ x", "--family", "poisson")
    assert "times more than a Poisson allows; try --family negative-binomial" in text
    text, found = command("fit", "--formula", "count ~ x", "--family", "negative-binomial")
    assert "Residuals: no misfit" in text
    assert "rootogram" in found["pictures"][0]


@pytest.mark.slow
def test_a_column_outside_the_formula_keeps_step_with_dropped_rows(command):
    options = "--formula", "y ~ x", "--drop-missing"
    assert command("fit", *options)[1]["standing"] == "none"
    assert "differ by 'site'" in command("fit", *options, "--predictor", "site")[0]
    assert "differ by 'site'" in command("compare", *options, "--predictor", "site")[0]


@pytest.mark.slow
@pytest.mark.parametrize("options", [("--formula", "bent ~ z"), ("--subsets",)])
def test_a_bayes_factor_and_the_misfit_share_a_sentence(command, options):
    text, _ = command("compare", "--formula", "bent ~ x + z", *options)
    (sentence,) = (each for each in text.split(". ") if "does not suit its data:" in each)
    assert "Bayes factor of" in sentence
    assert "curve with 'x'" in sentence


@pytest.mark.slow
def test_a_sweep_says_so_and_its_verdict_stays_about_the_code(command):
    text, _ = command("prototype", "--formula", "bent ~ x + z", "--q", "2", "--scale", "1")
    assert "Under the best prior, the model does not suit its data" in text
