"""The contract of `Backend`. Each framework writes this one model:

sd ~ HalfNormal(1),  shares ~ Dirichlet(2, 3, 4),  y[i] ~ Normal(shares[i], sd)
"""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pymc as pm
import pytest
from scipy import stats

from validation import NumPyroModel
from validation.backends.base import labels_of
from validation.backends.frameworks import as_backend

Y, ALPHA, PLACES = np.array([0.1, 0.9, 0.4]), [2.0, 3.0, 4.0], ["north", "mid", "south"]


def in_pymc():
    with pm.Model(coords={"place": PLACES}) as model:
        sd, shares = pm.HalfNormal("sd"), pm.Dirichlet("shares", ALPHA, dims="place")
        pm.Normal("y", shares, sd, observed=Y)
    return model


def in_numpyro():
    def model():
        sd = numpyro.sample("sd", dist.HalfNormal())
        shares = numpyro.sample("shares", dist.Dirichlet(np.array(ALPHA)))
        numpyro.sample("y", dist.Normal(shares, sd), obs=Y)

    return NumPyroModel(model)


@pytest.fixture(scope="module", params=[in_pymc, in_numpyro])
def backend(request):
    return as_backend(request.param())


@pytest.fixture
def points(rng):
    return rng.normal(size=(5, 3))


def differences(function, points):
    return (
        np.stack([function(points + h) - function(points - h) for h in 1e-6 * np.eye(3)], -1) / 2e-6
    )


def test_parameters_and_data(backend):
    labels = [label for p in backend.parameters for label in labels_of(p.name, p.axes)]
    places = PLACES if hasattr(backend.model, "coords") else range(3)  # NumPyro has none
    assert labels == ["sd", *(f"shares[{place}]" for place in places)]
    assert [p.columns for p in backend.parameters] == [slice(0, 1), slice(1, 3)]
    np.testing.assert_equal(backend.observed(), {"y": Y})


def test_the_density_is_the_prior_with_its_jacobian_and_the_rows(backend, points):
    def free(at):
        values = backend.constrain(at)
        return np.column_stack([values["sd"], values["shares"][:, :2]])

    sd, shares = backend.constrain(points).values()
    prior = stats.halfnorm.logpdf(sd) + stats.dirichlet(ALPHA).logpdf(shares.T)
    prior += np.linalg.slogdet(differences(free, points))[1]
    rows = stats.norm.logpdf(Y, shares, sd[:, None])
    assert backend.log_prior(points) == pytest.approx(prior)
    assert backend.log_likelihood(points) == pytest.approx(rows)
    assert backend.log_density(points) == pytest.approx(prior + rows.sum(1))
    assert backend.gradient(points) == pytest.approx(differences(backend.log_density, points), 1e-5)


def test_a_jacobian_and_replicates(backend, points, rng):
    sd, shares = (backend.evaluate(name, points) for name in ("sd", "shares"))
    assert backend.log_jacobian("sd", points) == pytest.approx(np.log(sd))
    y = np.array([backend.replicate(points[0], rng)["y"] for _ in range(200)])
    assert stats.kstest(((y - shares[0]) / sd[0]).ravel(), stats.norm.cdf).pvalue > 1e-5


def test_unconstrain_inverts_constrain(backend, points):
    values = backend.constrain(points)
    assert backend.unconstrain(values) == pytest.approx(points)
    assert not np.isfinite(backend.unconstrain(values | {"sd": -values["sd"]})[:, 0]).any()


def test_simulations_follow_the_model(backend, rng):
    drawn = [backend.simulate(rng) for _ in range(500)]
    sd, shares, y = (np.array([each[name] for each in drawn]) for name in ("sd", "shares", "y"))
    assert stats.kstest(sd, stats.halfnorm.cdf).pvalue > 1e-5
    assert stats.kstest(shares[:, 0], stats.beta(2, 7).cdf).pvalue > 1e-5
    assert stats.kstest(((y - shares) / sd[:, None]).ravel(), stats.norm.cdf).pvalue > 1e-5
