"""The four reference routes, each against another, and the posterior mode."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import analytic
from analytic import Factor, QNorm
from analytic.base import NoReferenceError
from analytic.pareto import pareto_k
from analytic.routes.collapsed import Collapsed
from analytic.routes.cubature import cubature
from analytic.routes.importance import ImportancePosterior

X, y = np.array([[1.0], [2], [3]]), np.array([1.0, 2, 2])
NOISES = [{"noise_precision": 2}, {"noise_shape": 2, "noise_scale": 1}]


def correlated(columns, rows=25, seed=0):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(rows, columns)) + 2 * rng.normal(size=(rows, 1))
    return design, design @ (rng.normal(size=columns) ** 3 / 2) + rng.normal(size=rows)


@pytest.mark.parametrize(
    ("q", "alpha", "log_evidence"),
    [(1, 2.828427, -4.723309), (0.5, 6.619502, -5.050707), (2, 1, -4.577507)],
)
def test_small_cases(q, alpha, log_evidence):
    for spread in ({"alpha": alpha}, {"sd": 1}):
        posterior = QNorm(q=q, noise_precision=1, **spread).fit(X, y)
        assert posterior.log_evidence == pytest.approx(log_evidence, abs=1e-6)


@pytest.mark.slow
def test_the_best_route_is_chosen_and_named():
    def method(q, data):
        return QNorm(q=q, sd=1, noise_precision=1).fit(*data).reference.method

    assert method(2, correlated(70)) == "closed form"
    assert method(1, (np.eye(70), np.ones(70))) == "one-dimensional quadratures"
    assert method(1, correlated(2)) == "nested quadrature"
    assert method(1, correlated(4)).startswith("importance sampling")
    with pytest.raises(NoReferenceError, match="up to 60 columns"):
        method(1, correlated(70))


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("columns", [2, 8])
def test_general_routes_reproduce_the_closed_form(noise, columns):
    design, response = correlated(columns)
    design[:, 0] = 1
    model = QNorm(q=2, sd=0.8, intercept_mean=1, intercept_precision=0.5, **noise)
    factor = Factor.of(design, response, np.linspace(0.5, 2, 25))
    exact, general = (
        model.fit_factor(factor),
        ImportancePosterior(Collapsed.of(model._on_factor(factor))),
    )
    reference, sd = general.reference, np.sqrt(np.diag(exact.covariance))
    assert not reference.doubts
    assert general.log_evidence == pytest.approx(
        exact.log_evidence, abs=4.5 * reference.error + 1e-11
    )
    assert (abs(general.mean - exact.mean) < 4.5 * sd / np.sqrt(reference.effective_size)).all()
    ours, theirs = general.predict(design[:3]), exact.predict(design[:3])
    assert theirs.cdf(ours.quantile(0.9)) == pytest.approx(
        0.9, abs=4.5 * 0.3 / np.sqrt(ours.effective_size)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        QNorm(q=0.3, sd=1, noise_precision=2),
        QNorm(q=4, sd=1, noise_precision=2),
        analytic.Horseshoe(scale=0.3, noise_precision=2),
    ],
    ids=["0.3", "4", "horseshoe"],
)
def test_three_routes_agree_on_an_orthogonal_design(model, rng):
    design = 2 * np.linalg.qr(rng.normal(size=(12, 6)))[0]
    response = design @ [0, 0, 0.3, 1, -2, 0] + rng.normal(0, 0.7, 12)
    factor = Factor.of(design, response)
    exact, sampled = (
        model.fit_factor(factor),
        ImportancePosterior(Collapsed.of(model._on_factor(factor))),
    )
    assert sampled.log_evidence == pytest.approx(
        exact.log_evidence, abs=4.5 * sampled.reference.error
    )
    below = sampled.marginals()["w"].cdf(exact.marginals()["w"].quantile(0.2))
    assert below == pytest.approx(0.2, abs=4.5 * 0.4 / np.sqrt(sampled.reference.effective_size))

    factor = Factor.of(design[:, 2:4], response)
    exact = model.fit_factor(factor)
    nested = cubature(Collapsed.of(model._on_factor(factor)), exact.mean, exact.covariance)
    assert nested.log_evidence == pytest.approx(exact.log_evidence, abs=1e-8)
    assert nested.covariance == pytest.approx(exact.covariance, abs=1e-8)


def test_a_cusp_with_unknown_noise_matches_scipys_quadrature():
    prior = stats.gennorm(0.5, scale=0.25)

    def joint(w):
        return prior.pdf(w) * stats.multivariate_t.pdf(y, X[:, 0] * w, np.eye(3) / 2, df=4)

    expected = sum(
        integrate.quad(joint, *ends, epsabs=1e-13)[0] for ends in ((-np.inf, 0), (0, np.inf))
    )
    posterior = QNorm(q=0.5, alpha=4, noise_shape=2, noise_scale=1).fit(X, y)
    assert posterior.log_evidence == pytest.approx(np.log(expected), abs=1e-8)


@pytest.mark.slow
def test_a_reference_that_cannot_be_trusted_says_so(monkeypatch):
    monkeypatch.setattr("analytic.routes.importance._MAX_VALUES", 1e6)
    assert QNorm(q=0.3, sd=1, noise_precision=100).fit(*correlated(40, rows=12)).reference.doubts


@pytest.mark.parametrize("k", [0.2, 0.9])
def test_pareto_k(k, rng):
    error = (1 + k) / np.sqrt(3 * np.sqrt(100_000))
    assert pareto_k(np.log1p(rng.pareto(1 / k, 100_000))) == pytest.approx(k, abs=4 * error)


@pytest.mark.slow
@given(
    seed=st.integers(0, 10**6), q=st.sampled_from([0.2, 0.5, 0.8, 1.3, 3]), alpha=st.floats(0.5, 60)
)
def test_mode_equals_brute_force_in_two_dimensions(seed, q, alpha):
    design, response = correlated(2, rows=8, seed=seed)

    def objective(w):
        return ((response - w @ design.T) ** 2).sum(-1) + alpha * (np.abs(w) ** q).sum(-1)

    mode = QNorm(q=q, alpha=alpha, noise_precision=1).mode(design, response)
    reach = 1.5 * np.abs(np.linalg.lstsq(design, response)[0]).sum()
    axis = np.arange(-200, 201) / 200 * reach
    grid = np.stack(np.meshgrid(axis, axis), axis=-1)
    assert objective(mode.coefficients) <= objective(grid).min() + 1e-9
    assert ("local optima" in mode.label) == (q < 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"q": 1, "noise_precision": 1}, "either alpha or sd"),
        ({"q": 0, "sd": 1, "noise_precision": 1}, "q must be one positive"),
        ({"q": 1, "sd": 1, "noise_shape": 1}, "both noise_shape and noise_scale"),
        ({"q": 1, "sd": 1, "noise_precision": 1}, "needs intercept_precision"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        QNorm(**arguments).fit(np.ones((3, 1)), y)


def test_a_tabulated_density_is_right_beside_the_cusp():
    posterior = QNorm(q=0.5, alpha=4, noise_precision=1).fit([[3.0]], [1.0])
    w = np.array([[-0.5], [-1e-6], [1e-9], [0.4]])
    joint = stats.gennorm(0.5, scale=0.25).logpdf(w) + stats.norm.logpdf(1, 3 * w)
    density = posterior.marginals()["w"].log_density(w)
    assert density == pytest.approx(joint - posterior.log_evidence, abs=1e-3)
