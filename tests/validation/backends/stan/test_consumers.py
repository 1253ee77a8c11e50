"""A Stan program wherever a model serves."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pymc as pm
import pytest
import stanli
from scipy import stats

import validation
from tests.command import run
from tests.validation.backends.stan.programs import (
    CASES,
    DATA,
    EXAMPLES,
    LEVEL,
    MU,
    SCHOOLS,
    Y,
    level,
    model_of,
    program,
    scale,
    written,
)
from validation.backends.frameworks import as_backend
from validation.evidence.premises import Claim

pytestmark = pytest.mark.slow
PLAIN = program(MU, LEVEL + "y ~ normal(mu, 1);")
POSTERIOR = stats.norm(Y.sum() / 5.25, 5.25**-0.5)
TRACE = {"mu": POSTERIOR.rvs((4, 1000), random_state=0)}


def is_near(value, error, exact):
    return np.all(np.abs(value - exact) < 4 * error + 1e-8)


def test_the_command_takes_cmdstans_files_with_their_rounding(tmp_path, capsys, rng):
    """Six digits leave a simplex off its surface."""
    written(tmp_path, CASES["a simplex with no prior"].code)
    pd.Series(DATA).to_json(tmp_path / "data.json")
    for chain in range(4):
        draws = pd.DataFrame(rng.dirichlet(DATA["k"] + 1, 500), columns=[f"p.{i}" for i in "12345"])
        draws.assign(lp__=0).to_csv(tmp_path / f"{chain}.csv", index=False, float_format="%.6g")
    model = f"{tmp_path}/model.stan:{tmp_path}/data.json"
    options = "--json", "--out", tmp_path / "run", "--no-report", "--max-evaluations", 8000
    outcome = run(capsys, "evidence", model, tmp_path / "*.csv", *options)
    assert outcome.status == 0, outcome.err
    found = outcome.document["cases"][0]["log_evidence"]["estimate"]
    assert is_near(found["value"], found["mcse"], CASES["a simplex with no prior"].exact())


def test_a_fit_of_cmdstanpy_is_read_from_its_files(tmp_path):
    pd.DataFrame({"lp__": 0, "mu": [0.1, 0.2]}).to_csv(path := tmp_path / "a.csv", index=False)
    fit = type("CmdStanMCMC", (), {"__module__": "cmdstanpy.stanfit.mcmc", "csv_files": [path]})()
    assert as_backend(written(tmp_path, PLAIN)).read(fit).values["mu"].tolist() == [[0.1, 0.2]]


def test_a_build_of_ones_own_is_the_test_of_the_density(tmp_path):
    def density_premise(code):
        build = stanli.bridgestan_model(stan_code=code, data=DATA)
        found = validation.estimate_evidence(written(tmp_path, PLAIN, build=build), TRACE)
        return next(premise for premise in found.premises if premise.claim == Claim.DENSITY)

    assert not density_premise(PLAIN).doubts
    assert density_premise(PLAIN.replace("(0, 2)", "(0, 3)")).doubts
    with pytest.raises(validation.InputError, match="another program"):
        density_premise(program("real nu;", ""))


def test_diagnose_passes_a_sound_fit_and_fails_a_misfit(tmp_path, rng):
    def verdict(y):
        data = DATA | {"N": 200, "y": y, "x": y * 0, "k": [0] * 200, "seen": [0] * 200}
        trace = {"mu": rng.normal(y.sum() / 200.25, 200.25**-0.5, (4, 1000))}
        return validation.diagnose(written(tmp_path, PLAIN, data), trace).verdict

    assert verdict(rng.normal(size=200)) == "pass"
    assert verdict(rng.normal(0, 3, 200)) == "fail"


def test_what_has_no_replicates_is_not_checked(tmp_path):
    found = validation.diagnose(model_of("hidden states", tmp_path), evidence=False)
    assert next(c for c in found.checks if c.name == "residuals").verdict == "skipped"


def test_models_of_two_frameworks_compare(tmp_path):
    with pm.Model() as narrow:
        pm.Normal("y", pm.Normal("mu"), observed=Y)
    trace = {"mu": stats.norm(Y.sum() / 6, 6**-0.5).rvs((4, 1000), random_state=1)}
    found = validation.compare_models(
        {"wide": (written(tmp_path, PLAIN), TRACE), "narrow": (narrow, trace)}
    )
    odds = np.exp(level() - stats.multivariate_normal(np.zeros(5), np.eye(5) + 1).logpdf(Y))
    wide = list(found.names).index("wide")
    assert found.reliable
    assert is_near(found.probabilities[wide], found.mcse[wide], odds / (1 + odds))


def test_hypotheses_are_of_parameters_or_of_generated_quantities(tmp_path):
    model = written(tmp_path, PLAIN + "generated quantities { real excess = mu - 1; }")
    for text, exact in {
        "mu = 0": POSTERIOR.logpdf(0) - stats.norm.logpdf(0, 0, 2),
        "excess > 0": POSTERIOR.logsf(1) - stats.norm.logsf(1, 0, 2),
    }.items():
        found = validation.hypothesis(model, TRACE, text)
        assert found.reliable
        assert is_near(found.log_bayes_factor, found.mcse, exact)


@pytest.mark.parametrize(
    ("bounds", "prior", "law"),
    [
        ("lower=0", "s ~ normal(1, 2);", stats.truncnorm(-0.25, np.inf, 1, 4)),
        ("lower=0", "s ~ exponential(1);", stats.expon(0, 2)),
        ("lower=0, upper=4", "", stats.uniform(0, 8)),
    ],
)
def test_a_prior_is_widened_and_normalised_again(bounds, prior, law, tmp_path):
    model = written(tmp_path, program(f"real<{bounds}> s;", prior + "y ~ normal(0, s);"))
    curve = validation.prior_sensitivity(model, None, "s", [2])
    assert curve.reliable.all()
    assert is_near(curve.log_evidence, curve.mcse, scale(law.pdf)())


def in_pymc(tau_scale=5, power=1):
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", tau_scale), shape=8)
        pm.Normal("y", theta, np.array(SCHOOLS["se"]) ** power, observed=SCHOOLS["y"])
    return model


def in_numpyro(y):
    numpyro.sample("y", dist.Normal(0, numpyro.sample("s", dist.HalfNormal(2))), obs=y)


@pytest.fixture(scope="module")
def schools():
    return as_backend(validation.StanModel(EXAMPLES / "schools.stan", EXAMPLES / "schools.json"))


def test_a_faithful_port_is_one_model(schools):
    found = validation.diff_models(schools, in_pymc())
    assert (found.verdict, found.kind) == ("pass", "none")
    assert "'tau' was divided by its mass, e^-0.6931" in found.checks[0].detail


@pytest.mark.parametrize(("slip", "term"), [({"tau_scale": 2.5}, "tau"), ({"power": 2}, "y")])
def test_a_slip_in_a_port_is_named(schools, slip, term):
    found = validation.diff_models(schools, in_pymc(**slip))
    assert (found.verdict, found.kind) == ("fail", "shape")
    assert [row["term"] for row in found.terms if not row["constant"]] == [term]


def test_a_constant_is_told_from_a_shape(tmp_path):
    code = program("real<lower=0> s;", "s ~ normal(0, 2); y ~ normal(0, s);\ntarget += 3;")
    found = validation.diff_models(written(tmp_path, code), validation.NumPyroModel(in_numpyro, Y))
    assert (found.kind, found.constant) == ("constant", pytest.approx(3))
    assert "line_9" in found.terms[0]["term"]
