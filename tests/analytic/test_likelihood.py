"""The contract of `Likelihood`, which every model's must keep."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from analytic.likelihood import Gaussian
from tests.catalogue import MODELS, SHRINKAGE_MODELS, data_for, name, study
from validation.checks.validate.simulated import STUDIES

DRAWS = 20_000


@pytest.fixture(params=[*MODELS, SHRINKAGE_MODELS[1], *STUDIES], ids=name)
def given(request):
    """The likelihood of three rows under one draw, repeated, and responses for those rows."""
    model = request.param
    if model in STUDIES:
        model, design = study(model)
        X, y, precision = design.covariates, design.y, None
    else:
        X, y, precision = data_for(model)
    posterior = model.fit(X, y, precision)
    one = {key: np.repeat(value, DRAWS, axis=0) for key, value in posterior.draw(1, 0).items()}
    return posterior.likelihood(one, X[:3], [1.0, 4.0, 0.5]), y[:3]


def test_the_derivatives_are_those_of_the_log_density(given):
    likelihood, y = given
    for j, step in enumerate(1e-5 * np.eye(likelihood.predictor.shape[-1])):
        up, down = (replace(likelihood, predictor=likelihood.predictor + s) for s in (step, -step))
        slope = (up.log_density(y) - down.log_density(y)) / 2e-5
        np.testing.assert_allclose(likelihood.slope(y)[..., j], slope, rtol=1e-6, atol=1e-8)
        curvature = (up.slope(y) - down.slope(y)) / 2e-5
        np.testing.assert_allclose(likelihood.curvature(y)[..., j], curvature, rtol=1e-6)


def test_the_draws_follow_the_cdf(given, rng):
    likelihood, y = given
    below = (likelihood.draw(rng) <= y.reshape(3, -1)).sum(0)
    chance = likelihood.cdf(y)[0]
    assert (stats.binom.ppf(1e-6, DRAWS, chance) <= below).all()
    assert (below <= stats.binom.isf(1e-6, DRAWS, chance)).all()


def test_the_moments_are_those_of_the_draws(given, rng):
    likelihood, _ = given
    draws, mean, variance = likelihood.draw(rng), likelihood.mean[0], likelihood.variance[0]
    assert (np.abs(draws.mean(0) - mean) <= 5 * np.sqrt(variance / DRAWS) + 5 / DRAWS).all()
    squares = (draws - mean) ** 2
    assert (np.abs(squares.mean(0) - variance) <= 5 * squares.std(0) / DRAWS**0.5 + 5 / DRAWS).all()


def test_gaussian_is_scipys_multivariate_normal(rng):
    predictor, y, precision = (
        rng.normal(size=(1, 3, 2)),
        rng.normal(size=(3, 2)),
        np.array([1, 4, 0.5]),
    )
    covariance = np.array([[2.0, 0.6], [0.6, 1.0]])
    rows = zip(y, predictor[0], precision, strict=True)
    expected = [
        stats.multivariate_normal(mean, covariance / p).logpdf(row) for row, mean, p in rows
    ]
    assert Gaussian(predictor, covariance[None], precision).log_density(y)[0] == pytest.approx(
        expected
    )
