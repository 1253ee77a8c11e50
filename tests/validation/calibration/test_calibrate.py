"""Calibration from end to end. NumPy samplers stand in wherever NUTS is not the point."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest

import analytic
from tests import catalogue
from validation.backends.pymc.density import ModelDensity
from validation.backends.sampling import Effort, SamplerError
from validation.calibration.api import calibrate, calibrate_bayes_factors
from validation.calibration.plan import Entrant, Plan
from validation.calibration.settings import CalibrationOptions
from validation.calibration.simulation import simulate
from validation.core.errors import InputError
from validation.data import Design
from validation.fit.pairs import shipped_twin
from validation.runs.cases import Runner
from validation.runs.folder import RunFolder
from validation.runs.workers import Crash, Workers

X = np.column_stack([np.ones(12), np.random.default_rng(0).normal(size=(12, 2))])
DESIGN = Design.from_arrays(X, np.zeros(12))
KNOWN = analytic.KnownNoise(precision=1, noise_precision=1)
UNKNOWN = analytic.NormalInverseGamma(precision=1, noise_shape=2, noise_scale=1)
QUICK = {"jobs": 1, "draws": 400, "chains": 1}


def gaussian(X, y, draws, seed, shift=0.0, scale=1.0):
    covariance = np.linalg.inv(np.eye(X.shape[1]) + X.T @ X)
    noise = np.random.default_rng(seed).normal(size=(1, draws, X.shape[1]))
    mean = covariance @ X.T @ y + shift * np.sqrt(np.diag(covariance))
    return {"w": mean + scale * noise @ np.linalg.cholesky(covariance).T}


def assert_same_ranks(one, other):
    assert one.ranks.keys() == other.ranks.keys()
    assert all(np.array_equal(one.ranks[label], other.ranks[label]) for label in one.ranks)


@pytest.mark.slow
def test_a_right_sampler_passes_by_default():
    result = calibrate(KNOWN, X[:, :1], sampler=gaussian, **QUICK)
    result.assert_passed()
    assert list(result.ranks) == ["w[Intercept]", "log likelihood"]
    assert max(result.detectable.mean, result.detectable.sd) <= 0.25


def test_a_result_writes_its_own_report(tmp_path):
    page = calibrate(KNOWN, X, sampler=gaussian, simulations=5, **QUICK).report(tmp_path / "run")
    assert "log likelihood" in page.read_text()


def test_a_sampler_that_returns_the_prior_fails_on_the_log_likelihood_alone():
    def prior(X, y, draws, seed):
        return {"w": np.random.default_rng(seed).normal(size=(1, draws, 3))}

    result = calibrate(KNOWN, X, sampler=prior, simulations=50, **QUICK)
    assert (result.verdict, result.cause) == ("fail", "sampler")
    assert [label for label, p in result.p_values.items() if p < 1e-3] == ["log likelihood"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"shift": 1}, "too high"), ({"scale": 0.4}, "too narrow"), ({"scale": 0}, "too narrow")],
)
def test_a_fault_is_named(fault, words):
    def faulty(*arguments):
        return gaussian(*arguments, **fault)

    result = calibrate(KNOWN, X, sampler=faulty, simulations=100, **QUICK)
    assert result.verdict == "fail"
    assert words in result.to_dict()["quantities"]["w[x1]"]["pattern"]


def test_a_slow_chain_is_run_longer_and_a_hopeless_one_is_counted():
    def repeating(times):
        def sampler(X, y, draws, seed):
            return {"w": gaussian(X, y, draws // times + 1, seed)["w"].repeat(times, axis=1)}

        return calibrate(KNOWN, X, sampler=sampler, simulations=5, **QUICK)

    slow, hopeless = repeating(6), repeating(200)
    assert (slow.to_dict()["refitted"], slow.failures) == (5, {})
    assert hopeless.verdict == "inconclusive"
    assert "effective draws" in hopeless.failures[4]


class Panic(BaseException):
    pass


def test_panics_and_nans_are_counted():
    def fragile(X, y, draws, seed):
        if seed % 3 == 0:
            raise Panic("index out of bounds")
        return gaussian(X, y, draws, seed, shift=np.nan if seed % 3 == 1 else 0)

    result = calibrate(KNOWN, X, sampler=fragile, simulations=30, **QUICK)
    assert {reason[:13] for reason in result.failures.values()} == {
        "Panic: index ",
        "the draws are",
    }
    assert len(result.failures) + len(result.ranks["w[x1]"]) == 30
    assert result.checks[0].verdict == "inconclusive"


def test_a_sampler_that_gives_up_on_one_data_set_loses_only_that_one():
    subject = Entrant("model", KNOWN, DESIGN).subject("exact")

    def giving_up(effort, seed):
        raise SamplerError("nutpie gave up")

    subject.fitter.sample = giving_up
    assert simulate([subject], CalibrationOptions(), None, 0).failure == "nutpie gave up"


class Backwards:
    """Workers that finish in reverse order, and die of simulation 7."""

    def map(self, function, items):
        for position, item in reversed(list(enumerate(items))):
            yield position, Crash("the worker died") if 7 in item.indices else function(item)


def test_order_changes_nothing_and_a_dead_worker_loses_one_simulation(tmp_path):
    options = CalibrationOptions(simulations=60, sampler=gaussian, draws=400, chains=1)
    plan = Plan((Entrant("model", KNOWN, DESIGN),), options)
    calm = plan.run(Runner(RunFolder.create(tmp_path / "calm", "calibrate"), Workers(1)))
    rough = plan.run(Runner(RunFolder.create(tmp_path / "rough", "calibrate"), Backwards()))
    assert rough.failures == {7: "the worker died"}
    assert_same_ranks(
        rough, replace(calm, ranks={k: np.delete(v, 7) for k, v in calm.ranks.items()})
    )


@pytest.mark.slow
def test_two_processes_give_the_numbers_of_one():
    runs = [calibrate(KNOWN, X, sampler="exact", simulations=55, jobs=jobs) for jobs in (1, 2)]
    assert_same_ranks(*runs)


@pytest.mark.parametrize("model", catalogue.MODELS, ids=catalogue.name)
def test_a_shipped_twin_takes_on_each_simulations_data(model, rng):
    design = Design.from_arrays(*catalogue.data_for(model))
    subject = Entrant("model", model, design).subject("nutpie")
    truth, data = subject.simulate(rng)
    subject.fitter.load(data)
    for variable in shipped_twin(model, replace(design, **data)).data_vars:
        np.testing.assert_array_equal(
            subject.fitter.backend.model[variable.name].get_value(), variable.get_value()
        )
    assert subject.of_truth(truth, data).shape == (len(subject.labels),)


def test_a_covariance_is_ranked_by_its_variances_and_correlations():
    model = next(m for m in catalogue.MODELS if isinstance(m, analytic.MultiOutput))
    design = Design.from_arrays(*catalogue.data_for(model))
    labels = Entrant("model", model, design).subject("exact").labels
    names = {label.partition("[")[0] for label in labels}
    assert names == {"w", "noise_variance", "noise_correlation", "log likelihood"}


@pytest.mark.slow
def test_nuts_on_the_shipped_twin_and_bridge_sampling_agree_with_the_exact_side():
    fitted = calibrate(UNKNOWN, X, simulations=20, jobs=1)
    exact = calibrate(UNKNOWN, X, simulations=20, jobs=1, sampler="exact")
    assert (fitted.verdict, fitted.failures) == ("inconclusive", {})
    for label in exact.ranks:  # the same truths: two ranks differ with an sd of at most √(99 / 2)
        assert np.abs(fitted.ranks[label] - exact.ranks[label]).max() < 4.5 * np.sqrt(99 / 2)

    models = [(UNKNOWN, X), (UNKNOWN.rescaled(2), X)]
    bridged, known = (
        calibrate_bayes_factors(models, simulations=2, jobs=1, sampler=sampler).to_dict()
        for sampler in ("nutpie", "exact")
    )
    expected = [pytest.approx(row["expected"], abs=1e-2) for row in known["reliability"]]
    assert [row["expected"] for row in bridged["reliability"]] == expected


@pytest.mark.slow
def test_an_estimator_that_favours_one_model_fails():
    def lost_constant(model, draws, seed):
        return 30 * model["prior_sd"].get_value()[0]

    models = [(UNKNOWN, X), (UNKNOWN.rescaled(2), X)]
    result = calibrate_bayes_factors(models, estimator=lost_constant, simulations=8, jobs=1)
    assert result.verdict == "fail"
    assert "Probabilities" in result.reason


def own_twin(X, y, centre=0.0):
    with pm.Model() as model:
        beta = pm.Normal("beta", centre, shape=3)
        pm.Normal("outcome", X @ beta, observed=y)
    return model


@pytest.mark.parametrize("built", [False, True])
def test_a_users_twin_takes_on_new_data_and_is_left_unchanged(built, rng):
    twin = own_twin(X, np.zeros(12)) if built else own_twin
    subject = Entrant("model", KNOWN, DESIGN, twin, {"w": "beta"}).subject("nutpie")
    subject.fitter.load({"y": (y := rng.normal(size=12))})
    w = rng.normal(size=3)
    expected = -(w @ w + ((y - X @ w) ** 2).sum() + 15 * np.log(2 * np.pi)) / 2
    assert subject.fitter.backend.log_density(w[None]) == pytest.approx(expected)
    assert not built or not ModelDensity(twin).observed()["outcome"].any()


@pytest.mark.slow
def test_a_twin_with_the_data_baked_in_is_refused():
    with pytest.raises(InputError, match=r"wrap it in pm\.Data"):
        calibrate(KNOWN, X, twin=lambda X, y: own_twin(X, y, y.mean()), names={"w": "beta"})


def counts_model():
    with pm.Model(coords={"ward": ["north", "south"]}) as model:
        pm.Poisson("y", 5 * pm.Gamma("rate", 3, 1, dims="ward"), observed=[1, 2], dims="ward")
    return model


@pytest.mark.parametrize(("exposure", "verdict"), [(5, "inconclusive"), (3, "fail")])
def test_a_generative_model_with_its_conjugate_sampler(exposure, verdict):
    def conjugate(model, draws, seed):
        y = model.rvs_to_values[model["y"]].get_value()
        return {"rate": np.random.default_rng(seed).gamma(3 + y, 1 / (1 + exposure), (1, draws, 2))}

    result = calibrate(counts_model(), sampler=conjugate, simulations=60, **QUICK)
    assert (result.verdict, result.failures) == (verdict, {})
    assert list(result.ranks) == ["rate[north]", "rate[south]", "log likelihood"]


def test_a_discrete_latent_is_sampled_by_pymc_whatever_ran_before():
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("k", 0.5), observed=0.0)
    subject, effort = Entrant("model", model).subject("nutpie"), Effort(1000, 1, 0.8, tune=100)
    first = subject.fitter.sample(effort, 0).values["k"]
    subject.fitter.load({"y": np.array(1.5)})
    assert subject.fitter.sample(effort, 1).values["k"].mean() == pytest.approx(
        1 / (1 + np.exp(-1)), abs=0.06
    )
    subject.fitter.load({"y": np.array(0.0)})
    np.testing.assert_array_equal(subject.fitter.sample(effort, 0).values["k"], first)


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        (
            lambda: pm.Potential("penalty", pm.modelcontext(None)["rate"].sum()),
            "Potential 'penalty'",
        ),
        (lambda: pm.Flat("level"), "must be proper"),
        (lambda: pm.Normal("c", shape=2, transform=pm.distributions.transforms.ordered), "ordered"),
    ],
)
def test_a_model_that_cannot_simulate_itself_is_refused(addition, message):
    with counts_model() as model:
        addition()
    with pytest.raises(InputError, match=message):
        calibrate(model, jobs=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: calibrate(KNOWN), "needs a design"),
        (lambda: calibrate(analytic.LeastSquares(), X), "Bayesian model"),
        (lambda: calibrate(KNOWN, X, simulations=10**9), "simulations must"),
        (lambda: calibrate(KNOWN, X, draws=10), "draws must"),
        (lambda: calibrate(KNOWN, X, sampler="stan"), "sampler must"),
        (lambda: calibrate(KNOWN, X, sampler=lambda *_: 3), "did not return draws"),
        (lambda: calibrate(KNOWN, X, sampler=lambda *_: {"b": np.ones((1, 9, 3))}), "no variable"),
        (
            lambda: calibrate(KNOWN, X, sampler=lambda *_: {"w": np.ones((1, 9, 2))}, jobs=1),
            "shape",
        ),
        (lambda: calibrate_bayes_factors([(KNOWN, X)]), "at least two"),
        (lambda: calibrate_bayes_factors([(KNOWN, X), (KNOWN, X[:5])]), "same rows"),
        (lambda: calibrate_bayes_factors([(KNOWN, X), (analytic.GPrior(g=1), X)]), "be compared"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
