"""What every model promises, checked against its own draws and its own evidence."""

import pickle
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import analytic
from analytic.conjugate import ConjugatePosterior, LinearPosterior
from analytic.ensemble import EnsemblePosterior
from analytic.marginal import Mixture
from analytic.mixture import MixturePosterior
from analytic.models.normal_inverse_gamma import NormalInverseGammaPosterior
from analytic.parts.noise import HalfNormalNoise
from analytic.parts.weights import WeightPrior
from tests import contracts
from tests.catalogue import (
    APPLIED,
    EVERY,
    FAMILIES,
    GAUSSIAN_MIXES,
    MODELS,
    OTHER_MIXES,
    SHRINKAGE_MODELS,
    UNKNOWN_SCALES,
    data_for,
    name,
)
from tests.contracts import assert_mean, bend

DRAWS = 40_000
every_model = pytest.mark.parametrize("model", EVERY, ids=name)
HEAVY_TAILED = {"g", "global_scale", "local_scale", "local_share", "slab_variance"}
COMPOSED = [model for model in EVERY if model not in MODELS]
SEQUENTIAL = [m for m in MODELS if hasattr(m.fit(*data_for(m)), "as_prior")]
LINEAR = [m for m in MODELS if isinstance(m.fit(*data_for(m)), LinearPosterior)]


@pytest.fixture(autouse=True)
def no_cubature(monkeypatch):
    """It takes seconds a fit, and has tests of its own."""
    monkeypatch.setattr("analytic.routes.cubature.MAX_COLUMNS", 2)


@cache
def fitted(model):
    return model.fit(*data_for(model))


def continuous_marginals(posterior):
    """Those of the quantities that are checked, which leaves out slopes with a spike."""
    checked = posterior.quantities(posterior.draw(1, 0))
    return {key: each for key, each in posterior.marginals().items() if key in checked}


def subset(data, rows):
    return tuple(None if part is None else part[rows] for part in data)


@every_model
def test_draws_follow_the_marginals_and_the_moments(model):
    posterior = fitted(model)
    drawn = posterior.draw(DRAWS, 0)
    quantities = drawn | posterior.quantities(drawn)
    for key, marginal in continuous_marginals(posterior).items():
        for probability in (0.02, 0.5, 0.9):
            quantile = marginal.quantile(probability)
            assert marginal.cdf(quantile) == pytest.approx(probability, abs=1e-9)
            assert_mean(quantities[key] < quantile, probability)
        if key not in HEAVY_TAILED:
            assert_mean(quantities[key], marginal.mean)
            assert_mean((quantities[key] - marginal.mean) ** 2, marginal.variance)
    centred = (quantities["w"] - posterior.mean).reshape(DRAWS, -1)
    assert_mean(centred[:, :, None] * centred[:, None], posterior.covariance)


@every_model
def test_marginal_density_is_the_slope_of_the_cdf(model):
    for marginal in continuous_marginals(posterior := fitted(model)).values():
        few_nodes = isinstance(posterior, EnsemblePosterior)
        # Integrated, since the density of a tabulated sample is smoothed across its knots.
        points = np.linspace(marginal.quantile(0.6), marginal.quantile(0.8), 200)
        mass = np.trapezoid(np.exp(marginal.log_density(points)), points, axis=0)
        assert mass == pytest.approx(0.2, rel=marginal.effective_size**-0.5 if few_nodes else 2e-3)


@every_model
def test_predictions_agree_with_draws(model):
    posterior = fitted(model)
    X, y, _ = data_for(model, rows=3, seed=1)
    precision = np.array([1.0, 4.0, 0.5])
    predictive = posterior.predict(X, precision)
    draws, size = predictive.draw(DRAWS, 0), predictive.effective_size
    moments_size = size if isinstance(posterior, EnsemblePosterior) else np.inf
    assert_mean(draws, predictive.mean, moments_size)
    assert_mean((draws - predictive.mean) ** 2, predictive.variance, moments_size)
    points = predictive.best("asymmetric", under_cost=3), predictive.best("absolute")
    for probability, point in zip(
        (0.1, 0.9, 0.75, 0.5), predictive.interval(0.8) + points, strict=True
    ):
        reached = predictive.cdf(point) if predictive.discrete else probability
        assert_mean(draws <= point, reached, size)
        if predictive.discrete:
            assert ((predictive.cdf(point - 1) < probability) & (probability <= reached)).all()
    if not predictive.discrete:
        low, high = predictive.interval(0.8)
        assert_mean((draws > low) & (draws < high), 0.8, size)
    likelihood = posterior.likelihood(posterior.draw(DRAWS, 1), X, precision)
    deviation = likelihood.mean.reshape(draws.shape) - predictive.mean
    assert_mean(deviation**2, predictive.weight_variance, moments_size)
    assert_mean(np.exp(likelihood.log_density(y)), np.exp(predictive.log_density(y)), size)


@every_model
def test_the_joint_density_is_the_posterior_times_the_evidence(model):
    posterior, structure = fitted(model), model.given(*data_for(model))
    drawn = posterior.draw(5, 0)
    assert structure.supports == posterior.supports
    assert structure.log_joint(drawn) == pytest.approx(
        posterior.log_density(drawn) + posterior.log_evidence
    )


@pytest.mark.parametrize("model", [model for model in COMPOSED if model.proper], ids=name)
def test_prior_draws_follow_the_prior_density(model):
    contracts.prior_draws_follow_the_density(model)


@pytest.mark.parametrize(
    "model", [*APPLIED[:-1], *FAMILIES, *GAUSSIAN_MIXES, *OTHER_MIXES], ids=name
)
def test_the_evidence_is_the_priors_average_of_the_likelihood(model):
    X, y, precision = data = data_for(model, rows=6)
    joint, posterior = model.given(*data), model.fit(*data)
    drawn = joint.draw_prior(100_000, np.random.default_rng(0))
    weights = np.exp(
        joint.likelihood(drawn, X, precision).log_density(y).sum(1) - posterior.log_evidence
    )
    error = np.hypot(weights.std() / len(weights) ** 0.5, posterior.reference.error)
    assert error < 0.03
    assert weights.mean() == pytest.approx(1, abs=4 * error)
    size = posterior.reference.effective_size
    gaps = weights[:, None] * (drawn["w"] - posterior.mean)
    errors = np.sqrt(gaps.var(0) / len(gaps) + np.diag(posterior.covariance) / size)
    assert (np.abs(gaps.mean(0)) < 4 * errors).all()


@pytest.mark.parametrize("model", [*FAMILIES, *OTHER_MIXES], ids=name)
def test_it_predicts_from_anyones_draws_and_can_be_fitted_to_its_simulations(model):
    contracts.predictions_average_the_likelihood(model)
    truth, X, y = model.simulate(*(data := data_for(model)), seed=0)
    model, X = model.for_data(*data), X if isinstance(X, analytic.Covariates) else data[0]
    assert np.isfinite(model.given(X, y).log_joint({k: v[None] for k, v in truth.items()}))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"slopes": 3}, "slopes must be a prior"),
        ({"slopes": analytic.QNorm(q=1, sd=1, noise_precision=1)}, "drop noise_precision"),
        ({"slopes": analytic.R2D2(), "precision": [1, 2]}, "the intercept's"),
    ],
)
def test_a_bad_mix_names_its_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        analytic.Mixed(**arguments)


def test_a_prior_alone_is_no_model():
    with pytest.raises(ValueError, match=r"noise_precision.*slopes="):
        analytic.QNorm(q=1, sd=1).fit([[2.0]], [1.0])


def test_with_slopes_the_defaults_and_the_scale_are_set_for_the_rest():
    model = analytic.PoissonRegression(slopes=analytic.StudentT(df=3, scale=1), group_sd=1)
    X, y, _ = data_for(model)
    filled = model.for_data(replace(X, offset=None), y)
    assert filled == replace(model, mean=0, precision=0.04, centred=True)
    wider = analytic.StudentT(df=3, scale=2)
    assert filled.rescaled(2) == replace(filled, precision=0.01, slopes=wider, group_sd=2)


@pytest.mark.parametrize(
    "model", [m for m in MODELS if m.evidence_of.endswith("proper prior")], ids=name
)
def test_predictive_density_is_a_ratio_of_evidences(model):
    data = data_for(model)
    X, y, precision = subset(data, slice(-1, None))
    before = model.fit(*subset(data, slice(-1)))
    ratio = model.fit(*data).log_evidence - before.log_evidence
    assert before.predict(X, precision).log_density(y)[0] == pytest.approx(ratio, abs=1e-10)


@pytest.mark.parametrize("model", SEQUENTIAL, ids=name)
@given(order=st.permutations(range(14)), cuts=st.sets(st.integers(1, 13), max_size=4))
def test_batches_in_any_order_equal_one_fit(model, order, cuts):
    data, prior, total = data_for(model), model, 0.0
    for rows in np.split(np.array(order), sorted(cuts)):
        posterior = prior.fit(*subset(data, rows))
        prior, total = posterior.as_prior(), total + posterior.log_evidence
    whole = model.fit(*data)
    assert total == pytest.approx(whole.log_evidence, rel=1e-11)
    assert posterior.mean == pytest.approx(whole.mean, abs=1e-11)
    assert posterior.covariance == pytest.approx(whole.covariance, abs=1e-11)


@pytest.mark.parametrize("outlier", [0, 1e5])
@pytest.mark.parametrize("model", SEQUENTIAL, ids=name)
def test_leave_one_out_equals_refitting(model, outlier):
    X, y, _ = data = data_for(model)
    X[3, 1] += outlier
    y[5] += outlier
    for row, density in enumerate(model.fit(*data).leave_one_out(*data)):
        rest = model.fit(*subset(data, np.arange(len(X)) != row))
        X_row, y_row, precision_row = subset(data, [row])
        expected = rest.predict(X_row, precision_row).log_density(y_row)[0]
        assert density == pytest.approx(expected, rel=1e-6)


def test_g_prior_leave_one_out_keeps_the_whole_designs_prior():
    model = analytic.GPrior(g=7)
    X, y, precision = data = data_for(model)
    posterior = model.fit(*data)
    exact = posterior.leave_one_out(*data)
    likelihood = posterior.likelihood(posterior.draw(DRAWS, 0), X, precision)
    assert_mean(np.exp(exact - likelihood.log_density(y)), 1)
    refitted = posterior._refitted(X, y, precision, np.arange(len(X)) > 2)
    assert refitted == pytest.approx(exact[:3], rel=1e-10)


def test_leave_one_out_refuses_other_data():
    X, y, precision = data_for(MODELS[0])
    with pytest.raises(ValueError, match="that were fitted"):
        MODELS[0].fit(X, y, precision).leave_one_out(X, y)


@pytest.mark.parametrize("model", LINEAR, ids=name)
def test_kernel_is_the_response_of_the_prediction_to_y(model):
    X, y, precision = data_for(model)
    X_new, change, _ = data_for(model, seed=2)
    posterior = model.fit(X, y, precision)
    moved = model.fit(X, y + change, precision).predict(X_new).mean - posterior.predict(X_new).mean
    assert posterior.equivalent_kernel(X_new, X, precision) @ change == pytest.approx(moved)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS + SHRINKAGE_MODELS, ids=name)
def test_simulated_truths_are_calibrated(model, rng):
    X, y, precision = data_for(model, rows=6)
    if model in SHRINKAGE_MODELS:  # a hundred fits need the route that takes milliseconds
        X, precision = 2 * np.linalg.qr(X)[0], None
        model = replace(model, noise_precision=3, noise_shape=None, noise_scale=None)
    scores = []
    for _ in range(100):
        truth, X_new, y_new = model.simulate(X, y, precision, rng)
        posterior = model.fit(X_new, y_new, precision)
        values = posterior.quantities({key: value[None] for key, value in truth.items()})
        marginals = posterior.marginals().items()
        scores.append(np.concatenate([m.score(values[key]).ravel() for key, m in marginals]))
    assert stats.kstest(special.ndtr(scores), "uniform").pvalue.min() > 1e-5


@pytest.mark.parametrize("model", MODELS + SHRINKAGE_MODELS + UNKNOWN_SCALES, ids=name)
def test_chunks_equal_one_fit(model):
    data = data_for(model)
    factor = analytic.Factor.of_chunks(subset(data, slice(i, i + 3)) for i in range(0, 14, 3))
    whole, chunked = fitted(model).reference, model.fit_factor(factor).reference
    assert chunked.value == pytest.approx(whole.value, rel=1e-6, abs=5 * whole.error)


@every_model
def test_posterior_is_frozen_and_survives_pickling(model):
    posterior = fitted(model)
    with pytest.raises(ValueError, match="read-only"):
        posterior.mean[0] = 0
    assert pickle.loads(pickle.dumps(posterior)).mean == pytest.approx(posterior.mean)


def test_joint_gaussian_sets_the_intercept_aside():
    model = MODELS[-1]
    X, y, _ = data_for(model)
    with_ones, without = model.fit(X, y), model.fit(X[:, 1:], y)
    assert without.log_evidence == with_ones.log_evidence
    assert without.mean == pytest.approx(with_ones.mean[1:])
    assert without.covariance == pytest.approx(with_ones.covariance[1:, 1:])
    assert without.predict(X[:, 1:]).mean == pytest.approx(with_ones.predict(X).mean)


def wider(drawn):
    return drawn | {"w": 1.1 * drawn["w"]}


def calibrated(model):
    test_simulated_truths_are_calibrated(model, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("contract", "model", "owner", "method", "fault"),
    [
        (
            test_draws_follow_the_marginals_and_the_moments,
            MODELS[1],
            MixturePosterior,
            "draw",
            wider,
        ),
        (
            test_marginal_density_is_the_slope_of_the_cdf,
            MODELS[1],
            Mixture,
            "log_density",
            lambda v: v + 0.01,
        ),
        (test_predictions_agree_with_draws, MODELS[1], Mixture, "quantile", lambda v: v + 0.05),
        (
            test_predictive_density_is_a_ratio_of_evidences,
            MODELS[1],
            Mixture,
            "log_density",
            lambda v: v + 1e-6,
        ),
        (
            test_the_joint_density_is_the_posterior_times_the_evidence,
            MODELS[1],
            analytic.NormalInverseGamma,
            "given",
            lambda _: MODELS[2].given(*data_for(MODELS[2])),
        ),
        (
            test_prior_draws_follow_the_prior_density,
            OTHER_MIXES[0],
            WeightPrior,
            "draw_prior",
            wider,
        ),
        (
            test_the_evidence_is_the_priors_average_of_the_likelihood,
            GAUSSIAN_MIXES[1],
            HalfNormalNoise,
            "log_prior",
            lambda v: v - np.log(2),
        ),
        (
            partial(test_leave_one_out_equals_refitting, outlier=0),
            MODELS[1],
            ConjugatePosterior,
            "leave_one_out",
            lambda v: v + 1e-4,
        ),
        (
            test_kernel_is_the_response_of_the_prediction_to_y,
            MODELS[1],
            ConjugatePosterior,
            "equivalent_kernel",
            lambda v: 1.001 * v,
        ),
        (
            partial(
                test_batches_in_any_order_equal_one_fit.hypothesis.inner_test,
                order=range(14),
                cuts={5},
            ),
            MODELS[1],
            NormalInverseGammaPosterior,
            "as_prior",
            lambda m: m.rescaled(1.001),
        ),
        (
            calibrated,
            MODELS[1],
            analytic.NormalInverseGamma,
            "_draw_prior",
            lambda d: d | {"w": 4 * d["w"]},
        ),
        (
            test_chunks_equal_one_fit,
            MODELS[1],
            analytic.Factor,
            "__add__",
            lambda f: replace(f, log_row_precision=0.0),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_contract_catches_a_planted_fault(contract, model, owner, method, fault, monkeypatch):
    bend(monkeypatch, owner, method, fault)
    with pytest.raises(AssertionError):
        contract(model)
