"""A likelihood that the project lacks, written as a contributor would, works with every part."""

from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import analytic
import pymc_models
from analytic.parts.family import Rowwise
from pymc_models.models.regression import linear_predictor
from pymc_models.parts import coordinates, number
from tests import contracts
from tests.catalogue import data_for, name
from validation.fit.specs import parse_model, spell


class NegativeBinomial(Rowwise):
    """The mean is μ = exp(η), and the variance μ + μ² / shape, where the shape is a gamma."""

    discrete = True

    def __init__(self, a, rate):
        self._prior, self.supports = stats.gamma(a, scale=1 / rate), {"shape": "positive"}

    def log_prior(self, parameters):
        return self._prior.logpdf(parameters["shape"])

    def draw_prior(self, count, drawn, rng):
        return {"shape": self._prior.rvs(count, rng)}

    def given(self, parameters, rows):
        return parameters["shape"][:, None]

    def log_density(self, eta, y, shape):
        return stats.nbinom.logpmf(y, shape, special.expit(np.log(shape) - eta))

    def derivatives(self, eta, y, shape):
        share = special.expit(eta - np.log(shape))
        return y - (y + shape) * share, -(y + shape) * share * (1 - share)

    def moments(self, eta, shape):
        return np.exp(eta), np.exp(eta) + np.exp(2 * eta) / shape

    def cdf(self, eta, y, shape):
        return special.betainc(shape, y + 1, special.expit(np.log(shape) - eta))

    def draw(self, eta, shape, rng):
        return rng.negative_binomial(shape, special.expit(np.log(shape) - eta))


@dataclass(frozen=True, kw_only=True)
class NegativeBinomialRegression(analytic.Regression):
    shape: tuple[float, float] = (2, 0.1)

    def __post_init__(self):
        super().__post_init__()
        self._check(shape="array")

    @property
    def family(self):
        return NegativeBinomial(*self.shape)


def negative_binomial_regression(X, y, row_precision=None, *, shape, columns=None, **rest):
    with pm.Model(coords=coordinates(X, columns)) as model:
        eta = linear_predictor(X, np.log(y + 0.5), y + 0.5, **rest)
        alpha = pm.Gamma("shape", number("shape_a", shape[0]), number("shape_rate", shape[1]))
        observed = number("y_observed", y, "row")
        pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=alpha, observed=observed, dims="row")
    return model


@pytest.fixture(autouse=True)
def exported(monkeypatch):
    """The one line in each package's `__init__.py`."""
    monkeypatch.setattr(
        analytic, "NegativeBinomialRegression", NegativeBinomialRegression, raising=False
    )
    monkeypatch.setattr(analytic, "__all__", [*analytic.__all__, "NegativeBinomialRegression"])
    monkeypatch.setattr(
        pymc_models, "negative_binomial_regression", negative_binomial_regression, raising=False
    )


PLAIN = NegativeBinomialRegression(mean=0, precision=2, shape=(6, 2))
SPARSE = replace(
    PLAIN, slopes=analytic.RegularisedHorseshoe(global_scale=0.1, slab_scale=2), group_sd=0.5
)


@pytest.mark.parametrize("model", [PLAIN, SPARSE], ids=name)
def test_it_keeps_every_contract(model):
    for contract in contracts.OF_LIKELIHOODS:
        contract(*contracts.likelihood_of(model))
    contracts.prior_draws_follow_the_density(model)
    contracts.predictions_average_the_likelihood(model)
    contracts.twin_has_the_exact_density(model)
    assert parse_model(spell(model)) == model
    with pytest.raises(analytic.NoReferenceError):
        model.fit(*data_for(model))


def test_a_twin_with_another_prior_on_the_shape_is_caught():
    with pytest.raises(AssertionError):
        contracts.twin_has_the_exact_density(PLAIN, replace(PLAIN, shape=(6, 2.01)))


def test_its_joint_density_has_the_evidence_of_a_small_case():
    model = NegativeBinomialRegression(precision=0.25, shape=(2, 1))
    w, log_shape = (v.ravel() for v in np.mgrid[-8:10:0.1, -8:4:0.1])
    parameters = {"w": w[:, None], "shape": np.exp(log_shape)}
    joint = model.given(np.ones((5, 1)), [0, 2, 7, 1, 12]).log_joint(parameters) + log_shape
    assert special.logsumexp(joint, b=0.01) == pytest.approx(-15.151807, abs=1e-6)


def test_it_refuses_what_is_no_count():
    with pytest.raises(ValueError, match="whole number, but row 2"):
        PLAIN.for_data(np.ones((2, 1)), [1, 0.5])


class Laplace(Rowwise):
    """Continuous, and no normal."""

    def given(self, parameters, rows):
        return None

    def log_density(self, eta, y, _):
        return stats.laplace.logpdf(y, eta)

    def derivatives(self, eta, y, _):
        return np.sign(y - eta), 0 * eta

    def moments(self, eta, _):
        return eta, np.full(eta.shape, 2.0)

    def cdf(self, eta, y, _):
        return stats.laplace.cdf(y, eta)

    def draw(self, eta, _, rng):
        return rng.laplace(eta)

    def check(self, data):
        """It takes the catalogue's row weights, and ignores them."""


@dataclass(frozen=True, kw_only=True)
class LaplaceRegression(analytic.Regression):
    family = Laplace()


def test_a_continuous_likelihood_is_not_predicted_as_a_normal():
    contracts.predictions_average_the_likelihood(LaplaceRegression(precision=1, group_sd=1))
