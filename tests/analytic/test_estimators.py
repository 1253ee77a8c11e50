import json
from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import hadamard
from sklearn import linear_model

import analytic
from analytic import BackwardDeletion, EarlyStopping, ForwardSelection, Lasso, LeastSquares, Ridge
from analytic.estimators.compensated import normal_residual
from benchmarks import nist

SEEDS = st.integers(0, 10**6)
ESTIMATORS = [
    LeastSquares(),
    Ridge(penalty=3),
    Ridge(max_norm_squared=1.3),
    Lasso(penalty=9),
    Lasso(max_norm=1.08),
    ForwardSelection(),
    BackwardDeletion(),
    EarlyStopping(),
    analytic.EmpiricalBayes(),
]


def data(seed=0, rows=40, slopes=5):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(1, 1, (rows, slopes)) + rng.normal(size=(rows, 1))
    X = np.column_stack([np.ones(rows), inputs])
    return X, 2 + 1.5 * X[:, 1] - X[:, -1] + rng.normal(0, 0.5, rows), rng.uniform(0.5, 2, rows)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_every_estimator_keeps_the_contract(estimator):
    X, y, precision = data()
    fit = estimator.fit(X, y, precision)
    assert isinstance(fit, analytic.PointEstimate)
    assert not fit.coefficients.flags.writeable
    assert_allclose(fit.predict(X), X @ fit.coefficients)
    assert np.std(y - fit.predict(X)) < np.std(y)
    for awkward in (X[:, :1], X[:, 1:]):
        assert estimator.fit(awkward, y).coefficients.shape == awkward.shape[1:]
    with pytest.raises(ValueError, match="finite"):
        estimator.fit(X, np.append(y[1:], np.nan))
    with pytest.raises(ValueError, match="shape"):
        fit.predict(X[:, 1:])


@pytest.mark.parametrize("estimator", ESTIMATORS[:-1], ids=repr)
def test_the_intercept_is_free(estimator):
    X, y, _ = data()
    shift = estimator.fit(X, y + 1000).coefficients - estimator.fit(X, y).coefficients
    assert_allclose(shift, [1000, 0, 0, 0, 0, 0], atol=1e-9)
    assert_allclose(estimator.fit(X, np.full(40, 7.0)).coefficients, np.eye(6)[0] * 7, atol=1e-13)


@pytest.mark.parametrize("estimator", ESTIMATORS[:5], ids=repr)
def test_a_row_of_precision_two_counts_twice(estimator):
    X, y, _ = data()
    twice = estimator.fit(np.vstack([X, X[:9]]), np.append(y, y[:9]))
    weighted = estimator.fit(X, y, 1 + (np.arange(40) < 9))
    assert_allclose(weighted.coefficients, twice.coefficients, atol=1e-11)


def test_nist_within_a_digit_of_the_best_library_in_any_row_order(shared_data, rng):
    published = json.loads((shared_data / "published.json").read_text())["nist"]["recomputed"]
    sets = list(nist.load(shared_data / "nist"))
    assert len(sets) == 11
    for name, X, y, certified in sets:
        best = max(published["digits"][name]["float64"].values())
        for order in [np.arange(len(y))] + [rng.permutation(len(y)) for _ in range(8)]:
            fit = LeastSquares().fit(X[order], y[order])
            assert nist.digits(fit.coefficients, certified["coefficients"]) >= best - 1, name
            assert fit.exact_fit == (name in ("Wampler1", "Wampler2"))
            # Rounding Filip's powers to floats costs seven digits before any solver starts.
            wanted, sd = 6.5 if name == "Filip" else 11, fit.unbiased_noise_variance**0.5
            assert nist.digits(fit.standard_errors, certified["standard_deviations"]) > wanted
            assert nist.digits(sd, [certified["residual_standard_deviation"]]) > wanted


def test_the_prostate_table(shared_data):
    published = json.loads((shared_data / "published.json").read_text())["prostate"]["published"]
    table = pd.read_csv(shared_data / "prostate.csv")
    inputs, train = table.iloc[:, :8], table["train"] == 1
    X = np.column_stack([np.ones(97), (inputs - inputs.mean()) / inputs.std()])
    fit = LeastSquares().fit(X[train], table["lpsa"][train])
    assert_allclose(fit.coefficients, published["coefficients"], atol=5e-4)
    assert_allclose(fit.coefficients / fit.standard_errors, published["z_scores"], atol=5e-3)
    error = np.mean((table["lpsa"][~train] - fit.predict(X[~train])) ** 2)
    assert error == pytest.approx(published["test_mse"], abs=5e-4)


def test_bishops_polynomial_table(shared_data):
    table = json.loads((shared_data / "published.json").read_text())["bishop_least_squares"]
    t = pd.read_csv(shared_data / "bishop_curve.csv")["t"]
    for degree, printed in table["published"]["coefficients"].items():
        fit = LeastSquares().fit(np.vander(np.arange(10) / 9, int(degree) + 1, increasing=True), t)
        assert_allclose(fit.coefficients, printed, atol=0.005, rtol=2e-7)
    assert fit.exact_fit
    assert fit.standard_errors is None


@given(SEEDS)
def test_weighted_least_squares_is_exact_on_an_ill_conditioned_design(seed):
    rng = np.random.default_rng(seed)
    X, y, p = np.vander(rng.uniform(3, 5, 15), 7), rng.normal(size=15), rng.uniform(0.5, 2, 15)
    with mpmath.workdps(60):
        A, P = mpmath.matrix(X), mpmath.diag(p)
        exact = mpmath.lu_solve(A.T * P * A, A.T * P * mpmath.matrix(y))
    assert_allclose(LeastSquares().fit(X, y, p).coefficients, list(map(float, exact)), rtol=1e-13)


def test_compensated_products_survive_several_blocks(rng):
    x, y = rng.normal(size=20_000), rng.normal(size=20_000)
    w = x @ y / (x @ x)
    exact = sum(
        a * (b - a * Fraction(w)) for a, b in zip(map(Fraction, x), map(Fraction, y), strict=True)
    )
    gradient, _ = normal_residual(x[:, None], y, None, np.array([w]))
    assert gradient[0] == pytest.approx(float(exact), rel=1e-10, abs=0)


@pytest.mark.parametrize("estimator", [LeastSquares(), analytic.JointGaussianMLE()], ids=repr)
def test_many_responses_against_the_normal_equations(estimator):
    X, y, other = data()
    Y = np.column_stack([y, other])
    w, rss, *_ = np.linalg.lstsq(X, Y)
    fit = estimator.fit(X, Y)
    assert_allclose(fit.coefficients, w, atol=1e-12)
    assert_allclose(fit.noise_variance, rss / 40)
    variances = np.outer(np.diag(np.linalg.inv(X.T @ X)), rss / 34)
    assert_allclose(LeastSquares().fit(X, Y).standard_errors, np.sqrt(variances))


@pytest.mark.parametrize(
    "estimator", [LeastSquares(), Ridge(penalty=0), Lasso(penalty=0), BackwardDeletion()], ids=repr
)
def test_dependent_columns_are_named(estimator):
    X, y, _ = data(slopes=3)
    frame = pd.DataFrame(X, columns=["one", "a", "b", "c"]).assign(total=lambda t: t.a + t.c)
    with pytest.raises(ValueError, match=r"dependent: a, c, total$"):
        estimator.fit(frame, y)


@given(SEEDS, st.sampled_from([4, 40]), st.floats(0.01, 1e4))
def test_ridge_matches_scikit_learn_and_its_bound_gives_the_penalty_back(seed, rows, penalty):
    X, y, p = data(seed, rows)
    peer = linear_model.Ridge(alpha=penalty, solver="svd").fit(X[:, 1:], y, sample_weight=p)
    fit = Ridge(penalty=penalty).fit(X, y, p)
    assert_allclose(fit.coefficients, [peer.intercept_, *peer.coef_], atol=1e-10)
    assert fit.norm_squared == pytest.approx(peer.coef_ @ peer.coef_)
    assert Ridge(max_norm_squared=fit.norm_squared).fit(X, y, p).penalty == pytest.approx(penalty)


def test_bounds_that_are_slack_or_zero():
    X, y, _ = data()
    w = np.linalg.lstsq(X, y)[0]
    for slack in (Ridge(max_norm_squared=1e6), Lasso(max_norm=1e6)):
        assert slack.fit(X, y).penalty == 0
        assert_allclose(slack.fit(X, y).coefficients, w)
    for zero in (Ridge(max_norm_squared=0), Lasso(max_norm=0)):
        assert_allclose(zero.fit(X, y).coefficients, [y.mean(), 0, 0, 0, 0, 0])
    doubled = Ridge(max_norm_squared=1e6).fit(np.column_stack([X, X[:, -1]]), y)
    assert_allclose(doubled.coefficients, [*w[:-1], w[-1] / 2, w[-1] / 2])
    assert doubled.effective_parameters == pytest.approx(6)


@given(SEEDS, st.floats(0.5, 60))
def test_lasso_matches_coordinate_descent_and_its_bound_gives_the_penalty_back(seed, penalty):
    X, y, _ = data(seed)
    peer = linear_model.Lasso(alpha=penalty / 80, tol=1e-14, max_iter=10**5).fit(X[:, 1:], y)
    fit = Lasso(penalty=penalty).fit(X, y)
    assert_allclose(fit.coefficients, [peer.intercept_, *peer.coef_], atol=1e-9)
    assert ((fit.coefficients[1:] == 0) == (peer.coef_ == 0)).all()
    between = [np.interp(-penalty, -fit.path_penalties, column) for column in fit.path.T]
    assert_allclose(between, fit.coefficients, atol=1e-9)
    if fit.norm:
        assert Lasso(max_norm=fit.norm).fit(X, y).penalty == pytest.approx(penalty)


def test_lasso_soft_thresholds_an_orthogonal_design_with_ties():
    X, slopes = hadamard(8).astype(float), np.array([2, 2, -2, 1, 1, 0, -1])
    fit = Lasso(penalty=8).fit(X, 5 + X[:, 1:] @ slopes)
    for penalty, w in [(8, fit.coefficients), *zip(fit.path_penalties, fit.path, strict=True)]:
        shrunk = np.sign(slopes) * np.maximum(np.abs(slopes) - penalty / 16, 0)
        assert_allclose(w, [5, *shrunk], atol=1e-11)


@given(SEEDS, st.sampled_from(["wide", "repeated", "units", "integers"]), st.floats(1e-4, 0.9))
def test_lasso_is_a_minimum_on_awkward_designs(seed, kind, share):
    X, y, _ = data(seed, rows=6 if kind in ("wide", "integers") else 30, slopes=9)
    if kind == "repeated":
        X[:, 2], X[:, 3], X[:, 4] = X[:, 1], -X[:, 1], 3
    elif kind == "units":
        X, y = X * 10.0 ** np.array([0, -9, -8, -7, -6, -9, -8, -7, -6, -4]), y * 1e-9
    elif kind == "integers":
        X, y = np.round(X), np.round(y)
    penalty = share * 2 * np.abs((y - y.mean()) @ X).max()
    fit = Lasso(penalty=penalty).fit(X, y)
    pull, slopes = 2 * (y - fit.predict(X)) @ X[:, 1:], fit.coefficients[1:]
    assert np.abs(pull).max() <= penalty * (1 + 1e-7)
    assert pull @ slopes == pytest.approx(penalty * fit.norm, rel=1e-7, abs=0)
    assert Lasso(max_norm=fit.norm / 2).fit(X, y).norm == pytest.approx(fit.norm / 2)


@given(SEEDS, st.booleans())
def test_selection_against_refitting_every_candidate(seed, forward):
    X, y, _ = data(seed, rows=50)

    def refit(columns):
        w = np.zeros(6)
        w[sorted(columns)] = np.linalg.lstsq(X[:30, sorted(columns)], y[:30])[0]
        return w

    sets = [{0} if forward else set(range(6))]
    for _ in range(5):
        moves = [sets[-1] ^ {j} for j in range(1, 6) if (j in sets[-1]) != forward]
        sets.append(min(moves, key=lambda move: np.sum((y - X @ refit(move))[:30] ** 2)))
    errors = [np.mean((y - X @ refit(columns))[30:] ** 2) for columns in sets]
    estimator = ForwardSelection() if forward else BackwardDeletion()
    fit = estimator.fit(X[:30], y[:30], validation=(X[30:], y[30:]))
    assert_allclose(fit.validation_errors, errors)
    assert set(fit.selected) == sets[np.argmin(errors)]
    assert_allclose(fit.coefficients, refit(fit.selected), atol=1e-10)


def test_selection_finds_an_exact_sparse_fit():
    X, _, _ = data(rows=40, slopes=60)
    y = 1 + 3 * X[:, 4] - 2 * X[:, 7]
    assert ForwardSelection().fit(X, y).selected == (0, 4, 7)
    assert BackwardDeletion().fit(X[:, :12], y).selected == (0, 4, 7)


def test_early_stopping_filters_each_singular_direction():
    X, y, _ = data(rows=40, slopes=15)
    fit = EarlyStopping().fit(X[:20], y[:20], validation=(X[20:], y[20:]))
    U, s, Vt = np.linalg.svd(X[:20, 1:] - X[:20, 1:].mean(0), full_matrices=False)
    gain = 1 - (1 - (s / s[0]) ** 2) ** np.arange(1001)[:, None]
    assert_allclose(fit.path[:, 1:], (gain * (y[:20] @ U) / s) @ Vt, atol=1e-10)
    assert fit.step == np.argmin(((y[20:] - fit.path @ X[20:].T) ** 2).mean(1))
    assert not EarlyStopping(max_iterations=2).fit(X, y).stopped_early
    with pytest.raises(ValueError, match="diverges"):
        EarlyStopping(step_size=1).fit(X, y)


def test_the_split_follows_the_seed():
    X, y, _ = data()
    first, again, other = (ForwardSelection().fit(X, y, seed=s).coefficients for s in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (Ridge, "exactly one"),
        (lambda: Lasso(penalty=1, max_norm=1), "exactly one"),
        (lambda: Ridge(penalty=-1), "zero or more"),
        (lambda: EarlyStopping(max_iterations=10**9), "whole number"),
        (lambda: ForwardSelection(validation_fraction=1), "below 1"),
        (lambda: ForwardSelection().fit([[1]], [1]), "one row"),
        (lambda: EarlyStopping().fit([[1]], [1], validation=([[1, 2]], [1])), "validation rows"),
        (lambda: Lasso(penalty=1).fit([[1]], [[1, 2]]), "one response"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize("gap", [1e-3, 1e-5, 1e-7, 1e-9])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_the_lasso_reaches_its_bound_near_collinearity(gap, share, rng):
    """On the face of the bound whose signs are least squares', the minimum is a linear solve."""
    x = rng.normal(size=30)
    X, y = np.column_stack([x, x + gap * rng.normal(size=30)]), x + rng.normal(size=30)
    with mpmath.workdps(60):
        design = mpmath.matrix(X.tolist())
        gram = design.T * design
        free = mpmath.lu_solve(gram, design.T * mpmath.matrix(y.tolist()))
        signs, bound = free.apply(mpmath.sign), share * float(mpmath.norm(free, 1))
        back = mpmath.lu_solve(gram, signs)
        exact = free - back * ((signs.T * free)[0] - bound) / (signs.T * back)[0]
    if exact.apply(mpmath.sign) == signs:
        fitted = Lasso(max_norm=bound).fit(X, y)
        assert_allclose(fitted.coefficients, [float(w) for w in exact], rtol=1e-5)
    assert Lasso(max_norm=bound).fit(X, y).norm == pytest.approx(bound, rel=1e-12)
