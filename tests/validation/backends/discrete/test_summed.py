"""Models with their discrete latents summed out, against sums that were done by hand."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import validation
from tests.command import run
from tests.validation.backends.discrete.models import CASES, indicators, lse, norm
from validation import InputError, estimate_evidence
from validation.backends.frameworks import as_backend, as_written

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Data in|invalid value.*cast")]

TIMES = np.arange(40)
COUNTS = np.random.default_rng(1).poisson(np.where(TIMES < 15, 5, 1.5))


def agrees(estimate, exact, value="log_evidence"):
    """PyMC keeps the logarithm of a literal in single precision."""
    return estimate.reliable and abs(getattr(estimate, value) - exact) < 4.5 * estimate.mcse + 1e-6


def change_point(late=None):
    with pm.Model() as model:
        tau = pm.DiscreteUniform("tau", 0, 39)
        rate = pm.Exponential("rate", 1) if late is None else late
        pm.Poisson("y", pt.switch(tau > TIMES, 5, rate), observed=COUNTS)
    return model


def by_change_point(late):
    """Each row's log probability: (change point, row)."""
    return stats.poisson.logpmf(COUNTS, np.where(TIMES[:, None] > TIMES, 5, late))


def verdicts(result):
    return {check.name: check.verdict for check in result.checks}


@pytest.mark.parametrize("framework", ["pymc", "numpyro"])
@pytest.mark.parametrize("name", CASES)
def test_the_evidence_terms_and_gradient(name, framework, rng):
    case = CASES[name]
    backend, trace = as_backend(case.model(framework)), case.trace(rng)
    assert agrees(estimate_evidence(backend, trace, max_evaluations=4000), case.log_evidence)
    points, step = backend.unconstrain({"m": trace["m"][0, :5]}), 1e-5
    terms = backend.inspect().terms
    parts = backend.part([term.name for term in terms])
    assert parts.pointwise(points).shape[1] == sum(term.entries for term in terms)
    assert parts.log_density(points) == pytest.approx(backend.log_density(points), abs=1e-5)
    rise = backend.log_density(points + step) - backend.log_density(points - step)
    for gradient in (backend.gradient, parts.gradient):
        assert gradient(points)[:, 0] == pytest.approx(rise / (2 * step), abs=1e-5)


def test_the_hand_sum_is_the_known_one():
    assert indicators().log_evidence == pytest.approx(-6.336923, abs=1e-6)


def test_a_row_that_is_left_out_may_have_ruled_out_a_value():
    """A site's only detection is all that says that it is occupied."""
    backend = as_backend(CASES["occupancy"].model("pymc"))
    y, rows = backend.observed()["y"], stats.bernoulli.pmf(backend.observed()["y"], 0.4)
    site = 0.6 * rows.prod(1, keepdims=True) + 0.4 * ~y.any(1, keepdims=True)
    rest = 0.6 * rows.prod(1, keepdims=True) / rows + 0.4 * (y.sum(1, keepdims=True) == y)
    found = backend.left_out("y")(backend.unconstrain({"m": np.array([0.4])}))
    assert (y.sum(1) == 1).any()
    assert found[0] == pytest.approx(np.log(site / rest).ravel(), abs=1e-6)


def test_a_model_with_only_discrete_latents():
    rows = by_change_point(1.5)
    exact = lse(rows.sum(1)) - np.log(40)
    assert agrees(estimate_evidence(change_point(1.5), None), exact)
    found = validation.diagnose(change_point(1.5), draws=500)
    assert found.verdict == "pass"
    left_out = lse(rows.sum(1)) - lse(rows.sum(1, keepdims=True) - rows, axis=0)
    assert found.details["leave_one_out"]["value"] == pytest.approx(left_out.sum())
    assert found.to_frame("Discrete latents").loc["tau", "likeliest"] == rows.sum(1).argmax()
    early = validation.hypothesis(change_point(1.5), None, "tau <= 14")
    odds = special.softmax(rows.sum(1))[:15].sum() / (15 / 40)
    assert agrees(early, np.log(odds), "log_bayes_factor")
    assert validation.diff_models(change_point(1.5), change_point(2.5)).verdict == "fail"


def test_sampling_and_a_trace_that_holds_wrong_latents():
    found = validation.diagnose(change_point(), draws=1000)
    rates = np.linspace(0, 8, 2001)[1:]
    exact = lse([by_change_point(rate).sum(1) - rate for rate in rates]) + np.log(0.004 / 40)
    assert found.verdict == "pass"
    assert agrees(found.evidence, exact)
    trace = {name: draws.values for name, draws in found.trace["posterior"].items()}
    for shift, verdict in ((0, "pass"), (1, "fail")):
        moved = trace | {"tau": trace["tau"] + shift}
        assert (
            verdicts(validation.diagnose(change_point(), moved, evidence=False))["latents"]
            == verdict
        )
    beyond = estimate_evidence(change_point(), trace | {"tau": trace["tau"] + 40})
    assert not beyond.reliable


def test_misfit_shows_through_the_sum(rng):
    x = np.linspace(-2, 2, 150)
    with pm.Model() as model:
        line = pm.Normal("m", 0, 2) * x + 3 * pm.Bernoulli("z", 0.1, shape=150)
        pm.Normal("y", line, 1, observed=rng.normal(x + x**2 - 1.3) + 3 * (rng.random(150) < 0.1))
    found = validation.diagnose(model, draws=1000, evidence=False)
    assert (found.verdict, found.cause) == ("fail", "model")


@pytest.mark.parametrize(("share", "verdict"), [(0.5, "pass"), (0.45, "fail")])
def test_diff_against_a_mixture(share, verdict):
    with pm.Model() as by_hand:
        means = pm.Normal("m", 0, 2) * np.array([0, 1])
        pm.NormalMixture("y", [share, 1 - share], means, sigma=1, observed=[-1.2, 0.3, 2.5])
    assert validation.diff_models(indicators().model("pymc"), by_hand).verdict == verdict


def test_widening_and_hypotheses_where_a_latent_sets_the_prior(rng):
    case = CASES["switched prior"]
    backend, trace, m = as_backend(case.model("pymc")), case.trace(rng), case.grid
    (wider,) = validation.prior_sensitivity(backend, trace, "m", [2]).evidences
    assert agrees(wider, lse(case.log_joint(m, scale=2)) + np.log(m[1] - m[0]))
    slab = norm(m, 0, 2) + norm(backend.observed()["y"] - m[:, None] - 0.5).sum(1)
    odds = lse(slab) - lse(case.log_joint(m))
    assert agrees(validation.hypothesis(backend, trace, "z = 1"), odds, "log_bayes_factor")
    spike = np.log(0.6 * stats.norm.pdf(0, 0, 0.3) + 0.4 * stats.norm.pdf(0, 0, 2))
    ratio = case.log_joint(np.zeros(1))[0] - case.log_evidence - spike
    assert agrees(validation.hypothesis(backend, trace, "m = 0"), ratio, "log_bayes_factor")


def test_a_dependence_that_shows_only_far_from_the_start_is_doubted(rng):
    with pm.Model() as model:
        m, z = pm.Normal("m", 0, 100), pm.Bernoulli("z", 0.5)
        pm.Normal("y", m + pt.switch(m > 50, z, 0), 1, observed=[80.0])
    found = estimate_evidence(model, {"m": rng.normal(79.5, 1.1, (4, 500))})
    assert not found.reliable
    assert "misreads 'y'" in found.warnings[0]


def test_a_potential_on_latents_needs_its_role(rng):
    y, z = np.array([0.2, 1.4]), np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    with pm.Model() as model:
        states = pm.Bernoulli("z", 0.5, shape=2)
        pm.Potential("alike", 1.0 * pt.eq(states[0], states[1]))
        pm.Normal("y", states, 1, observed=y)
    assert not estimate_evidence(model, None).reliable
    exact = lse(special.log_softmax([1, 0, 0, 1]) + norm(y - z).sum(1))
    assert agrees(estimate_evidence(model, None, roles={"alike": "prior"}), exact)


def unbounded():
    with pm.Model() as model:
        n = pm.Poisson("n", pm.Gamma("rate", 20, 2), shape=12, initval=np.full(12, 16))
        pm.Binomial("y", n, 0.7, observed=np.random.default_rng(0).poisson(7, 12))
    return model


def crowded():
    X = np.random.default_rng(0).normal(size=(30, 25))
    with pm.Model() as model:
        slopes = pm.Normal("m") * pm.Bernoulli("z", 0.2, shape=25)
        pm.Normal("y", pt.dot(X, slopes), 1, observed=X[:, 0])
    return model


@pytest.mark.parametrize(("model", "why"), [(unbounded, "no last value"), (crowded, "too many")])
def test_the_evidence_says_why_it_cannot_sum(model, why):
    with pytest.raises(InputError, match=f"cannot be summed out: .*{why}"):
        estimate_evidence(model(), {})


def test_diagnose_checks_what_cannot_be_summed(rng):
    """Exact draws: the rate is conjugate, and the counts that were missed are Poisson."""
    y = as_written(unbounded()).observed()["y"]
    rate = rng.gamma(20 + y.sum(), 1 / (2 + 0.7 * 12), (4, 500))
    trace = {"rate": rate, "n": y + rng.poisson(0.3 * rate[..., None], (4, 500, 12))}
    found = validation.diagnose(unbounded(), trace)
    assert (found.verdict, found.evidence) == ("pass", None)
    assert verdicts(found)["residuals"] == "pass"
    assert "no last value" in found.reason
    trace["n"][0, :, 3] += 8
    assert verdicts(validation.diagnose(unbounded(), trace))["chains"] == "fail"


def test_the_command_line(capsys, tmp_path):
    source = tmp_path / "model.py"
    source.write_text(f"from {__name__} import change_point\nmodel = change_point(1.5)\n")
    for command in ("evidence", "diagnose"):
        outcome = run(capsys, command, f"{source}:model", "--out", str(tmp_path / command))
        assert outcome.status == 0
        assert f"{lse(by_change_point(1.5).sum(1)) - np.log(40):.3f}"[:-1] in outcome.out
