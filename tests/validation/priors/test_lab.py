from pathlib import Path

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import analytic
from pymc_models import Prior
from pymc_models.priors.horseshoe import HorseshoePrior
from pymc_models.priors.q_norm import QNormPrior
from pymc_models.priors.student_t import StudentTPrior
from tests.command import FORMULA, run, write_table
from validation import audit_prior
from validation.checks.validate.trial import Harness
from validation.data import Design
from validation.fit.settings import Settings
from validation.priors.options import named_family, q_family

EXAMPLE = f"{Path(__file__).parents[3]}/examples/logistic_prior.py:Logistic"


def custom(logp, random=lambda rng, size: rng.laplace(size=size)):
    methods = {"logp": lambda _, w: logp(w), "random": lambda _, rng, size: random(rng, size)}
    return type("Custom", (Prior,), methods)


@pytest.mark.slow
@pytest.mark.parametrize(
    "prior",
    [
        QNormPrior(0.3),
        QNormPrior(4.0),
        StudentTPrior(1.0),
        HorseshoePrior(),
        custom(
            lambda w: pt.switch(abs(w) < 0.7, -np.log(1.4), -np.inf),
            lambda r, n: r.uniform(-0.7, 0.7, n),
        ),
    ],
)
def test_sound_priors_pass(prior):
    audit_prior(prior).assert_passed()


@pytest.mark.parametrize(
    ("prior", "failed", "clue"),
    [
        (custom(lambda w: -abs(w)), ["normalisation"], "integrates to 2, not 1"),
        (
            custom(lambda w: -abs(w) - np.log(2), lambda r, n: r.laplace(0, 1.05, n)),
            ["generator"],
            "does not follow",
        ),
        (
            custom(lambda w: -abs(w) - np.log(2), lambda r, n: r.laplace()),
            ["generator"],
            "size asked",
        ),
        (
            custom(lambda w: -(abs(w) ** 0.5) - np.log(4), QNormPrior(0.5).random),
            ["gradients"],
            "at w = 0",
        ),
        (custom(lambda w: -pt.log1p(abs(w))), ["normalisation", "generator"], "improper"),
    ],
)
def test_each_fault_is_caught_by_its_own_check(prior, failed, clue):
    result = audit_prior(prior)
    assert (result.verdict, result.cause) == ("fail", "model")
    assert [check.name for check in result.checks if check.verdict == "fail"] == failed
    assert clue in result.reason


@pytest.mark.slow
def test_spreads_are_matched():
    shared = {"noise_precision": 1}
    logistic = named_family(EXAMPLE, shared)
    assert logistic.at(2, "sd").scale == pytest.approx(2 / stats.logistic.std())
    assert logistic.at(2, "median").scale == pytest.approx(2 / stats.logistic.ppf(0.75))
    assert q_family(0.5, shared).at(2, "median").prior_median == pytest.approx(2)
    with pytest.raises(ValueError, match="no sd"):
        named_family("horseshoe", shared).at(2, "sd")


@pytest.mark.slow
def test_a_users_prior_is_an_ordinary_pair():
    model = named_family(EXAMPLE, {"noise_precision": 1}).at(1, "sd")
    harness = Harness(model, Design.from_arrays([[1], [2], [3]], [1, 2, 2]), Settings())
    w, step = np.linspace(-5, 6, 2000, retstep=True)
    terms = stats.logistic.logpdf(w, scale=model.scale) + stats.norm.logpdf(
        [1, 2, 2], np.outer(w, [1, 2, 3])
    ).sum(1)
    assert harness.posterior.log_evidence == pytest.approx(special.logsumexp(terms, b=step))
    assert harness.identity.check.verdict == "pass"


@pytest.mark.slow
def test_a_dropped_constant_fails_the_run_with_its_size(capsys, tmp_path):
    (tmp_path / "prior.py").write_text(
        "from pymc_models.priors.q_norm import QNormPrior, _power\n"
        "class Careless(QNormPrior):\n"
        "    def logp(self, w): return -_power(w, 0.5)\n"
        "careless = Careless(0.5)\n"
    )
    prior, out = f"{tmp_path}/prior.py:careless", tmp_path / "run"
    outcome = run(
        capsys, "prototype", "diabetes", "--formula", "y ~ .", "--prior", prior, "--out", out
    )
    assert outcome.status == 1
    assert "integrates to 4, not 1" in outcome.out
    assert "the log evidence by +13.86" in (out / "index.html").read_text()
    assert not list(out.glob("*.nc"))


@pytest.mark.slow
def test_a_sweep(capsys, tmp_path):
    design, out = write_table(tmp_path / "data.csv"), tmp_path / "run"
    options = (
        "--q",
        "0.5,2",
        "--scale",
        "0.5,2",
        "--noise-precision",
        0.5,
        "--intercept-mean",
        0,
        "--intercept-precision",
        1,
    )
    outcome = run(
        capsys,
        "prototype",
        tmp_path / "data.csv",
        "--formula",
        FORMULA,
        *options,
        "--out",
        out,
        "--json",
        "--jobs",
        1,
    )
    document = outcome.document
    assert (outcome.status, document["verdict"]) == (0, "pass")
    ridges = [
        analytic.KnownNoise(precision=[1, *[sd**-2] * 3], noise_precision=0.5).fit(
            design.X, design.y
        )
        for sd in (0.5, 2)
    ]
    exact, gaussian = [ridge.log_evidence for ridge in ridges], document["sweep"]["priors"][1]
    assert gaussian["log_evidence"] == pytest.approx(exact)
    assert gaussian["averaged"]["value"] == pytest.approx(np.log(np.exp(exact).mean()))
    cells = document["cases"][:4]
    assert cells[2]["probability"] + cells[3]["probability"] == pytest.approx(
        gaussian["probability"]
    )
    assert list(cells[3]["mode"]["coefficients"].values()) == pytest.approx(ridges[1].mean)
    loo = cells[3]["leave_one_out"]
    assert loo["value"] == pytest.approx(
        ridges[1].leave_one_out(design.X, design.y).sum(), abs=4.5 * loo["mcse"]
    )
    assert (out / "index.html").read_text().count("data:image/webp") == 5 + 2  # two of residuals
