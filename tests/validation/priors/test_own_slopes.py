"""A user's prior as the `slopes` of a regression, in Python and on the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import analytic
import validation
from analytic.covariates import Term
from examples.group_lasso import group_lasso
from examples.logistic_prior import Logistic
from tests.command import run
from validation import InputError, own_slopes
from validation.fit.specs import parse_model, spell

EXAMPLES = Path(__file__).parents[3] / "examples"
X = np.array([[-1, 0.5], [0, -1], [1, 2], [2, 0], [0.5, -2], [-2, 1]])
Y = np.array([0, 1, 0, 1, 1, 0])
GRID, STEP = np.linspace(-30, 30, 1201, retstep=True)


def by_grid(log_prior, columns=2):
    """The log evidence of a logistic regression on the first columns of X."""
    w = np.stack(np.meshgrid(*[GRID] * columns), axis=-1)
    fit = special.log_expit((2 * Y - 1) * (w @ X[:, :columns].T)).sum(-1)
    return special.logsumexp(fit + log_prior(w), b=STEP**columns)


def logistic(scale):
    return lambda w: stats.logistic.logpdf(w, scale=scale).sum(-1)


def normal(sd):
    return lambda w: stats.norm.logpdf(w, scale=sd).sum(-1)


def ridge(sd):
    return lambda terms: pm.Normal("w", 0, sd, shape=len(terms))


def assert_evidence(value, error, exact):
    assert value == pytest.approx(exact, abs=4 * error + 1e-8)


def assert_fits(slopes, exact, rows=X):
    reference = analytic.LogisticRegression(slopes=slopes).fit(rows, Y).reference
    assert not reference.doubts
    assert_evidence(reference.value, reference.error, exact)


@pytest.mark.slow
def test_a_density_at_a_scale():
    assert_fits(own_slopes(Logistic, scale=0.5), by_grid(logistic(0.5)))


@pytest.mark.slow
def test_two_functions_of_one_name_are_kept_apart():
    for sd in (0.5, 2):
        assert_fits(own_slopes(ridge(sd)), by_grid(normal(sd)))


@pytest.mark.slow
def test_a_function_is_told_the_terms():
    """Two slopes of one term have the density exp(−‖w‖) / 2π under the group lasso."""
    rows = analytic.Covariates(X, terms=[Term.plain("a")] * 2)
    exact = by_grid(lambda w: -np.linalg.norm(w, axis=-1) - np.log(2 * np.pi))
    assert_fits(own_slopes(group_lasso), exact, rows)


@pytest.mark.slow
@pytest.mark.parametrize("prior", [Logistic, group_lasso])
def test_crosscheck_takes_it_bare(prior):
    validation.crosscheck(analytic.LogisticRegression(slopes=prior), X, Y).assert_passed()


def test_the_exact_side_alone_names_the_wrapper():
    with pytest.raises(ValueError, match=r"validation\.own_slopes"):
        analytic.LogisticRegression(slopes=group_lasso).fit(X, Y)


class Doubled(Logistic):
    def logp(self, w):
        return super().logp(w) + np.log(2)


def penalised(terms):
    pm.Potential("penalty", -((w := pm.Normal("w", shape=len(terms))) ** 2) / 2)
    return w


@pytest.mark.slow
@pytest.mark.parametrize("prior", [Doubled, pytest.param(penalised, marks=pytest.mark.slow)])
def test_a_wrong_constant_cannot_pass(prior):
    """The twin and the reference would agree on the wrong evidence."""
    with pytest.raises(InputError, match="not 1"):
        validation.crosscheck(analytic.LogisticRegression(slopes=prior), X, Y)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("written", "scale"),
    [
        ("{}:group_lasso(rate=2)", 1),
        ("'{}:group_lasso(rate=2)'", 1),
        ("own_slopes({}:group_lasso(rate=2), scale=0.5)", 0.5),
        ("validation.own_slopes('{}:group_lasso(rate=2)', 3)", 3),
    ],
)
def test_spellings(written, scale):
    model = parse_model(f"Mixed(slopes={written.format(EXAMPLES / 'group_lasso.py')}, noise_sd=2)")
    assert (model.slopes.scale, model.noise_sd) == (scale, 2)
    assert ":group_lasso(rate=2) #" in model.slopes.source
    assert parse_model(spell(model)) == model


@pytest.mark.parametrize(
    ("written", "clue"),
    [
        ("absent.py:f", "no such file"),
        ("{}:absent", "defines nothing named"),
        ("{}:np", "a prior must be"),
        ("own_slopes({}:group_lasso, sd=2)", "write it as"),
        ("own_slopes(group_lasso)", "write it as"),
        ("own_slopes({}:group_lasso, scale=-1)", "positive"),
    ],
)
def test_bad_spellings(written, clue):
    with pytest.raises(InputError, match=clue):
        parse_model(f"Mixed(slopes={written.format(EXAMPLES / 'group_lasso.py')})")


@pytest.mark.slow
def test_compare_gives_a_function_each_formula(capsys, tmp_path):
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y}).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "p.py").write_text(
        "import pymc as pm\ndef ridge(terms, sd): return pm.Normal('w', 0, sd, shape=len(terms))\n"
    )
    options = "--formula=y ~ 0 + a", "--formula=y ~ 0 + a + b", "--json", "--out", tmp_path / "run"
    model = f"--model=LogisticRegression(slopes={tmp_path}/p.py:ridge(2))"
    outcome = run(capsys, "compare", tmp_path / "t.csv", model, "--no-report", *options)
    for columns, case in enumerate(outcome.document["cases"], start=1):
        found = case["log_evidence"]["reference"]
        assert_evidence(found["value"], found["error"], by_grid(normal(2), columns))
