"""Evidence and posterior against dense formulas in 80 digits, and against other quadratures."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import analytic
from tests.catalogue import MODELS, data_for, name


def designs():
    rng = np.random.default_rng(0)
    X, x = rng.normal(size=(20, 4)), np.linspace(0, 1, 20)
    y = X @ [1, -2, 0.5, 0] + rng.normal(size=20)
    wide, units = rng.normal(size=(3, 6)), np.array([1e-6, 1e6, 1, 1e3])
    return {
        "ordinary": (X, y, 1.0),
        "degree 9": (np.vander(x, 10, increasing=True), np.sin(6 * x) + y / 20, 1e-8),
        "units 1e12 apart": (X * units, y, 1.0),
        "units 1e12 apart, weak prior": (X * units, y, 1e-14),
        "n < D": (wide, y[:3], 1.0),
        "n < D, units apart": (wide * [1, 1e8, 1e-4, 1, 1e4, 1], y[:3], 1.0),
        "duplicate columns": (X[:, [0, 1, 1, 2]], y, 0.01),
        "a zero column": (X * [1, 0, 1, 1], y, 1.0),
        "constant y": (np.column_stack([np.ones(20), X]), np.full(20, 3.0), 1e-6),
        "perfect fit": (X, X @ [1, -2, 0.5, 0], 1e-8),
    }


def dense(X, Y, precision):
    """Λₙ⁻¹, the mean, log det(Λ₀Λₙ⁻¹) and the misfit, for unit noise and a zero prior mean."""
    X, Y = mp.matrix(X.tolist()), mp.matrix(Y.tolist())
    inverse = (X.T * X + precision * mp.eye(X.cols)) ** -1
    mean = inverse * X.T * Y
    return inverse, mean, mp.log(mp.det(inverse * precision)), Y.T * Y - Y.T * X * mean


def assert_matches(posterior, log_evidence, mean, covariance):
    mean, covariance = (np.array(m.tolist(), dtype=float) for m in (mean, covariance))
    sd = np.sqrt(np.diag(covariance))
    assert posterior.log_evidence == pytest.approx(float(log_evidence), rel=1e-9)
    assert (abs(posterior.mean - mean[:, 0]) <= 1e-9 * (sd + abs(mean[:, 0]))).all()
    assert (abs(posterior.covariance - covariance) <= 1e-9 * np.outer(sd, sd)).all()
    assert posterior.marginals()["w"].sd == pytest.approx(sd, rel=1e-9, abs=0)


@pytest.mark.parametrize("case", designs())
@mp.workdps(80)
def test_conjugate_models_match_high_precision(case):
    X, y, precision = designs()[case]
    n = mp.mpf(len(y))
    inverse, mean, log_det, misfit = dense(X, y, precision)
    known = analytic.KnownNoise(precision=4 * precision, noise_precision=4).fit(X, y)
    assert_matches(known, (log_det - n * mp.log(mp.pi / 2) - 4 * misfit[0]) / 2, mean, inverse / 4)

    shape, scale = 2 + n / 2, 3 + misfit[0] / 2
    log_evidence = (log_det - n * mp.log(2 * mp.pi)) / 2 + mp.loggamma(shape) - mp.loggamma(2)
    log_evidence += 2 * mp.log(3) - shape * mp.log(scale)
    for model in (
        analytic.NormalInverseGamma(precision=precision, noise_shape=2, noise_scale=3),
        analytic.MultiOutput(precision=precision, noise_df=4, noise_scale=6),
    ):
        assert_matches(model.fit(X, y), log_evidence, mean, inverse * scale / (shape - 1))


@pytest.mark.slow
@pytest.mark.parametrize("case", ["ordinary", "units 1e12 apart", "n < D", "duplicate columns"])
@mp.workdps(50)
def test_semi_conjugate_matches_high_precision_quadrature(case):
    X, y, precision = designs()[case]
    values, vectors = mp.eigsy(mp.matrix(X.tolist()) * mp.matrix(X.T.tolist()) / precision)
    rotated = vectors.T * mp.matrix(y.tolist())

    def joint(v):
        normal = mp.fprod(
            mp.npdf(r, 0, mp.sqrt(e + v)) for r, e in zip(rotated, values, strict=True)
        )
        return normal * 9 / v**3 * mp.exp(-3 / v)

    with mp.workdps(20):
        cuts, scale = [0, 0.5, 1, 2, 5, 50, mp.inf], joint(1)
        total = mp.quad(lambda v: joint(v) / scale, cuts)
        noise = mp.quad(lambda v: v * joint(v) / scale, cuts) / total
    posterior = analytic.SemiConjugate(precision=precision, noise_shape=2, noise_scale=3).fit(X, y)
    assert posterior.log_evidence == pytest.approx(float(mp.log(total * scale)), rel=1e-11)
    assert posterior.marginals()["noise_variance"].mean == pytest.approx(float(noise), rel=1e-9)
    assert posterior.reference.error < 1e-9


@pytest.mark.parametrize("case", ["ordinary", "n < D"])
def test_hierarchical_matches_a_two_dimensional_grid_of_dense_gaussians(case):
    X, y, _ = designs()[case]
    log_alpha, log_beta = (a.ravel() for a in np.mgrid[-14:5:0.1, -14:5:0.1])
    alpha, beta = np.exp(log_alpha), np.exp(log_beta)
    values, vectors = np.linalg.eigh(X @ X.T)
    variance = np.clip(values, 0, None) / alpha[:, None] + 1 / beta[:, None]
    log_joint = stats.norm.logpdf(y @ vectors, 0, np.sqrt(variance)).sum(1) + log_alpha + log_beta
    log_joint += stats.gamma.logpdf(alpha, 2, scale=1 / 3) + stats.gamma.logpdf(beta, 1.5, scale=2)
    weights = special.softmax(log_joint)
    mean = weights @ ((y @ vectors / variance) @ vectors.T @ X / alpha[:, None])
    model = analytic.Hierarchical(weight_shape=2, weight_rate=3, noise_shape=1.5, noise_rate=0.5)
    posterior = model.fit(X, y)
    assert posterior.log_evidence == pytest.approx(
        special.logsumexp(log_joint) + np.log(0.01), rel=1e-10
    )
    assert posterior.mean == pytest.approx(mean, rel=1e-9)
    assert posterior.marginals()["weight_precision"].mean == pytest.approx(
        weights @ alpha, rel=1e-9
    )


@pytest.mark.slow
@pytest.mark.parametrize("noise", [3, 1e-5])
@mp.workdps(40)
def test_g_priors_match_their_textbook_bayes_factors(noise, rng):
    n, p = 25, 3
    X = np.column_stack([np.ones(n), rng.normal(5, 1, (n, p)) * [1e-6, 1, 1e6]])
    y = X @ [1, 1e6, -1, 1e-6] + noise * rng.normal(size=n)
    total = dense(X[:, :1], y, 0 * mp.mpf(1) + mp.mpf(10) ** -35)[3][0]
    unexplained = dense(X, y, mp.mpf(10) ** -38)[3][0] / total
    null = mp.loggamma((n - 1) / 2) - (n - 1) / 2 * mp.log(mp.pi * total) - mp.log(n) / 2

    def factor(g):
        return (1 + g) ** ((n - 1 - p) / 2) * (1 + g * unexplained) ** (-(n - 1) / 2)

    def zellner_siow(t):
        return factor(mp.exp(t)) * mp.sqrt(n / 2 / mp.pi) * mp.exp(-t / 2 - n / 2 * mp.exp(-t))

    for model, expected in {
        analytic.GPrior(g=47): factor(47),
        analytic.HyperG(a=3): mp.hyp2f1((n - 1) / 2, 1, (p + 3) / 2, 1 - unexplained) / (p + 1),
        analytic.ZellnerSiow(): mp.quad(zellner_siow, mp.linspace(-5, 55, 13)),
    }.items():
        assert model.fit(X, y).log_evidence == pytest.approx(
            float(null + mp.log(expected)), rel=1e-9
        )
        assert model.fit(X[:, :1], y).log_evidence == pytest.approx(float(null), rel=1e-9)


def test_multivariate_evidence_is_a_matrix_t():
    multi, joint = MODELS[-2:]
    X, Y, precision = data_for(multi)
    rows = np.diag(1 / precision) + X @ np.linalg.solve(multi.precision, X.T)
    both = np.column_stack([Y[:, 0], X[:, 1:]])
    for log_evidence, residual, spread, df, scale in (
        (
            multi.fit(X, Y, precision).log_evidence,
            Y - (X @ multi.mean)[:, None],
            rows,
            5,
            multi.noise_scale,
        ),
        (
            joint.fit(X, Y[:, 0]).log_evidence,
            both - joint.mean,
            np.eye(14) + 1 / 0.7,
            6,
            joint.scale,
        ),
    ):
        # Bayes' rule holds at any covariance: take the identity.
        k = residual.shape[1]
        updated = scale + residual.T @ np.linalg.solve(spread, residual)
        expected = stats.matrix_normal(rowcov=spread, colcov=np.eye(k)).logpdf(residual)
        expected += stats.invwishart(df, scale).logpdf(np.eye(k))
        expected -= stats.invwishart(df + 14, updated).logpdf(np.eye(k))
        assert log_evidence == pytest.approx(expected, rel=1e-11)


def test_both_modes_of_a_prior_in_conflict_with_the_data_are_integrated():
    X, y = np.ones((4, 1)), 11.5 + np.array([-0.01, 0.01, -0.02, 0.02]) / 4e3
    model = analytic.SemiConjugate(precision=1, noise_shape=1, noise_scale=1e-11)

    def log_joint(t):
        v, rss = np.exp(t), ((y - y.mean()) ** 2).sum()
        spread = -1.5 * np.log(2 * np.pi * v) - rss / (2 * v) - np.log(4) / 2
        prior = stats.invgamma.logpdf(v, 1, scale=1e-11) + t
        return spread + stats.norm.logpdf(y.mean(), 0, np.sqrt(1 + v / 4)) + prior

    low, high = (
        integrate.quad(lambda t: np.exp(log_joint(t) + 40), *ends)[0]
        for ends in ((-35, -3), (-3, 30))
    )
    assert 1e-4 < low / high < 1e4
    assert model.fit(X, y).log_evidence == pytest.approx(np.log(low + high) - 40, rel=1e-8)


@pytest.mark.parametrize(("shape", "finite"), [(0.01, True), (1.0, True), (1e-12, False)])
def test_a_barely_existing_moment_is_not_cut_off_by_the_grid(shape, finite):
    # With X = 0 the weights drop out, and the noise variance is inverse gamma.
    model = analytic.SemiConjugate(precision=1, noise_shape=shape, noise_scale=1)
    mean = model.fit(np.zeros((2, 1)), [1, 1]).marginals()["noise_variance"].mean
    assert mean == pytest.approx(2 / shape if finite else np.inf, rel=1e-8)


@pytest.mark.parametrize("model", MODELS, ids=name)
@given(order=st.permutations(range(14)))
def test_row_order_changes_nothing(model, order):
    data = data_for(model)
    first, second = model.fit(*data), model.fit(*(None if a is None else a[order] for a in data))
    assert second.log_evidence == pytest.approx(first.log_evidence, rel=1e-12)
    assert second.mean == pytest.approx(first.mean, abs=1e-11)


@given(
    exponents=st.lists(st.integers(-9, 9), min_size=3, max_size=3),
    order=st.permutations([1, 2]),
    kind=st.sampled_from(["KnownNoise", "NormalInverseGamma", "SemiConjugate", "HyperG"]),
)
def test_units_and_column_order_change_only_what_they_must(exponents, order, kind):
    X, y, _ = data_for(MODELS[0])
    order, y_unit, units = [0, *order], 10.0 ** exponents[0], 10.0 ** np.array([0, *exponents[1:]])

    def fit(order, units, y_unit):
        precision = (np.array([2, 1, 0.5]) * units**2)[order]
        noise = {"noise_shape": 2, "noise_scale": y_unit**2}
        arguments = {
            "KnownNoise": {"precision": precision / y_unit**2, "noise_precision": y_unit**-2},
            "NormalInverseGamma": {"precision": precision, **noise},
            "SemiConjugate": {"precision": precision / y_unit**2, **noise},
            "HyperG": {},
        }[kind]
        return getattr(analytic, kind)(**arguments).fit((X * units)[:, order], y * y_unit)

    plain, changed = fit([0, 1, 2], np.ones(3), 1.0), fit(order, units, y_unit)
    jacobian = (len(y) - (kind == "HyperG")) * np.log(y_unit)
    assert changed.log_evidence + jacobian == pytest.approx(plain.log_evidence, abs=1e-10)
    assert changed.mean * units[order] / y_unit == pytest.approx(plain.mean[order], abs=1e-10)


def test_blocked_factor_equals_the_cross_products(rng):
    X, y, precision = (
        rng.normal(size=(40_001, 4)),
        rng.normal(size=40_001),
        rng.gamma(2, size=40_001),
    )
    triangle, data = analytic.Factor.of(X, y, precision).triangle, np.column_stack([X, y])
    assert triangle.T @ triangle == pytest.approx((data.T * precision) @ data, abs=1e-8)
    X[30_000, 2] = np.nan
    with pytest.raises(ValueError, match=r"X\[30000, 2\] is nan"):
        analytic.Factor.of(X, y)


def test_dependent_columns_are_named(rng):
    table = pd.DataFrame({"one": 1.0, "a": rng.normal(size=9), "b": rng.normal(size=9)})
    table["c"], table["d"] = rng.normal(size=9), 1e6 * (table.a - 2 * table.b)
    with pytest.raises(ValueError, match=r"dependent: a, b, d$"):
        analytic.GPrior(g=9).fit(table, rng.normal(size=9))
