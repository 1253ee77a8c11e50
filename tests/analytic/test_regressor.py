import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.datasets import load_diabetes, load_linnerud
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, WhiteKernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import analytic
from analytic import GPrior, KnownNoise
from analytic.bases import Polynomial
from analytic.estimators.least_squares import LeastSquares
from analytic.estimators.ridge import Ridge
from analytic.estimators.selection import ForwardSelection
from analytic.regressor import Regressor

X, y = (array[:80] for array in load_diabetes(return_X_y=True))


def test_cross_validation_scores_are_those_of_scikit_learns_ridge():
    ours, theirs = (
        cross_val_score(make_pipeline(StandardScaler(), each), X, y)
        for each in (Regressor(Ridge(penalty=3)), linear_model.Ridge(alpha=3))
    )
    assert_allclose(ours, theirs, rtol=1e-10)


def test_mean_and_sd_are_those_of_the_equivalent_gaussian_process():
    process = GaussianProcessRegressor(DotProduct(1) + WhiteKernel(4), alpha=0, optimizer=None)
    regressor = Regressor(KnownNoise(precision=1, noise_precision=1 / 4))
    ours, theirs = (
        make_pipeline(StandardScaler(), each).fit(X[:70], y[:70]).predict(X[70:], return_std=True)
        for each in (regressor, process)
    )
    assert_allclose(ours, theirs, rtol=1e-9)
    assert_allclose(regressor.result_.log_evidence, process.log_marginal_likelihood_value_)


@pytest.mark.parametrize("columns", [0, [0], [0, 1, 2]])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weights_and_shapes_follow_linear_regression(columns, fit_intercept, rng):
    inputs, outputs = load_linnerud(return_X_y=True)
    data = inputs, outputs[:, columns], rng.integers(0, 4, 20)
    ours = Regressor(LeastSquares(), fit_intercept=fit_intercept).fit(*data)
    theirs = linear_model.LinearRegression(fit_intercept=fit_intercept).fit(*data)
    assert_allclose(ours.coef_, theirs.coef_, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_)
    assert_allclose(ours.predict(inputs), theirs.predict(inputs), strict=True)


def test_a_column_of_ones_is_not_doubled():
    model, inputs = GPrior(g=80), X[:, 2:4]
    with_basis = Regressor(model, basis=Polynomial(2)).fit(inputs, y)
    with_bias = make_pipeline(PolynomialFeatures(2), Regressor(model)).fit(inputs, y)
    assert_allclose(with_basis.predict(inputs), with_bias.predict(inputs))


def test_a_grid_search_reaches_the_models_and_the_bases_arguments(rng):
    x = rng.uniform(-1, 1, (30, 1))
    grid = {"basis__degree": [1, 2], "model__g": [0.1, 1e6]}
    search = GridSearchCV(Regressor(GPrior(g=1), basis=Polynomial(1)), grid, cv=3)
    search.fit(x, x[:, 0] ** 2 + 0.01 * rng.normal(size=30))
    assert search.best_params_ == {"basis__degree": 2, "model__g": 1e6}
    with pytest.raises(ValueError, match="no parameter 'model__h'"):
        search.estimator.set_params(model__h=1)


def test_a_validated_estimator_gets_the_seed_and_has_no_sd():
    regressor = Regressor(ForwardSelection(), random_state=5).fit(X, y)
    direct = ForwardSelection().fit(np.column_stack([np.ones(80), X]), y, seed=5)
    assert_allclose(regressor.coef_, direct.coefficients[1:])
    with pytest.raises(ValueError, match="no sd"):
        regressor.predict(X, return_std=True)


@pytest.mark.parametrize(
    "model",
    [
        Ridge(penalty=1),
        analytic.Lasso(penalty=0.1),
        KnownNoise(precision=1, noise_precision=1),
        analytic.NormalInverseGamma(precision=0.1, noise_shape=2, noise_scale=1),
        analytic.MultiOutput(precision=0.1, noise_df=9, noise_scale=1),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_own_checks(model):
    results = check_estimator(Regressor(model), on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
