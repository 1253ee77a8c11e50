"""The evidence of Stan programs: right where it has a meaning, and doubted or refused where not."""

import numpy as np
import pytest
from scipy import stats

from tests.validation.backends.stan.programs import (
    CASES,
    DATA,
    LEVEL,
    MU,
    OWN_NORMAL,
    X,
    Y,
    estimated,
    gaussian,
    level,
    model_of,
    normal,
    program,
    with_mu,
    written,
)
from validation import InputError

pytestmark = pytest.mark.slow
LIKELIHOOD = "y ~ normal(mu, 1);"


def assert_right(evidence, exact):
    assert evidence.reliable, evidence.warnings
    assert evidence.mcse < 0.01
    assert abs(evidence.log_evidence - exact) < 4 * evidence.mcse + 1e-8  # the latter of `exact`


@pytest.mark.parametrize("name", CASES)
def test_as_people_write_them(name, tmp_path):
    assert_right(estimated(model_of(name, tmp_path)), CASES[name].exact())


def test_includes_and_comments(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/prior.stan").write_text("/* mu ~ cauchy(0, 1); */ mu ~ normal(0, 2);\n")
    code = program(MU, f"\n#include prior.stan\n// y ~ cauchy(mu, 1);\n{LIKELIHOOD}")
    assert_right(estimated(written(tmp_path, code, include_paths=tmp_path / "parts")), level())


def test_infinity_may_stand_for_a_missing_value(tmp_path):
    model = written(
        tmp_path, CASES["partly missing"].code, DATA | {"y": np.where(X == -0.5, np.inf, Y)}
    )
    assert_right(estimated(model), level(np.delete(Y, 1)))


@pytest.mark.parametrize(
    ("parameters", "model", "name"),
    [
        (MU, LIKELIHOOD, "mu"),
        (MU + "real<lower=0> s;", LEVEL + "y ~ normal(mu, s);", "s"),
        ("vector[2] b;", "b[1] ~ normal(0, 1); y ~ normal(b[1] + b[2] * x, 1);", "b"),
        (MU, f"if (prior_only) {LEVEL} {LIKELIHOOD}", "mu"),
        ("ordered[2] c;", "y[1:2] ~ normal(c, 1);", "c"),
    ],
)
def test_an_improper_prior_is_refused_by_name(parameters, model, name, tmp_path):
    with pytest.raises(InputError, match=f"'{name}' has an improper prior"):
        estimated(written(tmp_path, program(parameters, model)))


def test_a_flat_prior_can_be_allowed(tmp_path):
    found = estimated(written(tmp_path, program(MU, LIKELIHOOD)), allow_improper=True)
    assert_right(found, with_mu(lambda mu: normal(Y, mu), lambda _: 1)())


@pytest.mark.parametrize(
    ("code", "clue"),
    [
        (program(MU, LEVEL + "target += 0.5 * normal_lpdf(y | mu, exp(mu));"), "mass 1"),
        (program(MU, LEVEL + "y / exp(mu) ~ std_normal();"), "mass 1"),
        (
            program(MU, LEVEL + "if (mu < 2) y ~ normal(mu, 1); else y ~ normal(mu, 1.1);"),
            "another posterior",
        ),
        (program(MU, LEVEL + "mu ~ normal(y, 1);"), "could be prior or likelihood"),
        (
            program("real u;", "inv_logit(u) ~ normal(0, 1);" + "y ~ normal(u, 1);"),
            "no finite mass",
        ),
        (
            program("real<lower=0> s;", "log(s) ~ std_normal(); target += -s; y ~ normal(0, s);"),
            "not the Jacobian",
        ),
        (
            program(MU, LEVEL + "y ~ bell(mu); target += -N * log(2 * pi()) / 2;", OWN_NORMAL),
            "may be the constant",
        ),
        (
            program(
                MU,
                LEVEL + "walk_lp(y, mu);",
                """void walk_lp(vector v, real m) {
                  for (i in 1:5) { v[i] ~ normal(m, 1); if (i == 3) return; }
                }""",
            ),
            "could not be cut into prior and likelihood",
        ),
    ],
    ids=lambda each: each if len(each) < 50 else "",
)
def test_what_has_no_one_meaning_is_doubted(code, clue, tmp_path):
    evidence = estimated(written(tmp_path, code))
    assert not evidence.reliable
    assert any(clue in warning for warning in evidence.warnings), evidence.warnings


def test_a_role_settles_a_penalty(tmp_path):
    model = written(tmp_path, program(MU, f"{LEVEL} {LIKELIHOOD}\ntarget += -mu^2 / 2;"))
    assert "--role line_9=prior" in " ".join(estimated(model).warnings)
    as_prior = gaussian(Y, np.eye(5) + 0.8)
    assert_right(estimated(model, roles={"line_9": "prior"}), as_prior)
    as_data = as_prior + np.log(0.8 / 4) / 2
    assert_right(estimated(model, roles={"line_9": "likelihood"}), as_data)


def test_a_cut_whose_mass_moves_is_normalised_once_for_the_whole_prior(tmp_path):
    """Half of the joint prior of mu and t has t > 0, whatever share each mu leaves."""
    code = program(MU + "real<lower=0> t;", LEVEL + "t ~ normal(mu, 1); y ~ normal(t, 1);")
    exact = with_mu(lambda t: normal(Y, t), stats.halfnorm(0, 5**0.5).pdf, low=0)()
    assert_right(estimated(written(tmp_path, code)), exact)
