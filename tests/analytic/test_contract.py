"""What every model promises, checked against its own draws and its own evidence."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import analytic
from analytic.conjugate import LinearPosterior
from tests.catalogue import MODELS, SHRINKAGE_MODELS, data_for, name

DRAWS = 40_000
every_model = pytest.mark.parametrize("model", MODELS + SHRINKAGE_MODELS, ids=name)
SEQUENTIAL = [m for m in MODELS if hasattr(m.fit(*data_for(m)), "as_prior")]
LINEAR = [m for m in MODELS if isinstance(m.fit(*data_for(m)), LinearPosterior)]


def assert_mean(values, expected, size=np.inf):
    """`size` is the number of draws behind `expected`, if that is a Monte Carlo figure too."""
    error = values.std(0) * np.sqrt(1 / len(values) + 1 / size)
    assert (np.abs(values.mean(0) - expected) < 5 * error).all()


@pytest.fixture(autouse=True)
def no_cubature(monkeypatch):
    """It takes seconds a fit, and has tests of its own."""
    monkeypatch.setattr("analytic.routes.cubature.MAX_COLUMNS", 2)


@cache
def fitted(model):
    return model.fit(*data_for(model))


def subset(data, rows):
    return tuple(None if part is None else part[rows] for part in data)


@every_model
def test_draws_follow_the_marginals_and_the_moments(model):
    posterior = fitted(model)
    quantities = posterior.quantities(posterior.draw(DRAWS, 0))
    for key, marginal in posterior.marginals().items():
        for probability in (0.02, 0.5, 0.9):
            quantile = marginal.quantile(probability)
            assert marginal.cdf(quantile) == pytest.approx(probability, abs=1e-9)
            assert_mean(quantities[key] < quantile, probability)
        if key != "g":  # its variance is infinite
            assert_mean(quantities[key], marginal.mean)
            assert_mean((quantities[key] - marginal.mean) ** 2, marginal.variance)
    centred = (quantities["w"] - posterior.mean).reshape(DRAWS, -1)
    assert_mean(centred[:, :, None] * centred[:, None], posterior.covariance)


@every_model
def test_marginal_density_is_the_slope_of_the_cdf(model):
    for marginal in fitted(model).marginals().values():
        # Integrated, since the density of a tabulated sample is smoothed across its knots.
        points = np.linspace(marginal.quantile(0.6), marginal.quantile(0.8), 200)
        mass = np.trapezoid(np.exp(marginal.log_density(points)), points, axis=0)
        assert mass == pytest.approx(0.2, rel=2e-3)


@every_model
def test_predictions_agree_with_draws(model):
    posterior = fitted(model)
    X, y, _ = data_for(model, rows=3, seed=1)
    precision = np.array([1.0, 4.0, 0.5])
    predictive = posterior.predict(X, precision)
    draws, size = predictive.draw(DRAWS, 0), predictive.effective_size
    low, high = predictive.interval(0.8)
    assert_mean(draws, predictive.mean)
    assert_mean((draws - predictive.mean) ** 2, predictive.variance)
    assert_mean((draws > low) & (draws < high), 0.8, size)
    assert_mean(draws < predictive.best("asymmetric", under_cost=3), 0.75, size)
    assert_mean(draws < predictive.best("absolute"), 0.5, size)
    likelihood = posterior.likelihood(posterior.draw(DRAWS, 1), X, precision)
    deviation = likelihood.predictor.reshape(draws.shape) - predictive.mean
    assert_mean(deviation**2, predictive.weight_variance)
    assert_mean(np.exp(likelihood.log_density(y)), np.exp(predictive.log_density(y)), size)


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


@every_model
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


@every_model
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
