"""A likelihood that the project lacks, written as a contributor would, works with every part."""

from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import analytic
import pymc_models
from analytic.parts.family import Rowwise
from analytic.parts.unknowns import GammaScalar
from pymc_models.models.regression import linear_predictor
from pymc_models.parts import coordinates, fixed_or, number
from tests import contracts
from tests.catalogue import name
from validation.fit.specs import parse_model, spell


class LogisticNoise(Rowwise):
    takes = frozenset({"weights"})  # the catalogue has them; they are ignored

    def __init__(self, scale):
        super().__init__(GammaScalar("scale", scale))

    def given(self, parameters, rows, row_precision):
        return self.unknowns[0].of(parameters)

    def kernel(self, eta, y, scale):
        z = (y - eta) / scale
        return special.log_expit(z) + special.log_expit(-z) - np.log(scale)

    def derivatives(self, eta, y, scale):
        slope = np.tanh((y - eta) / scale / 2)
        return slope / scale, (slope**2 - 1) / scale**2 / 2

    def moments(self, eta, scale):
        return eta, 0 * eta + (np.pi * scale) ** 2 / 3

    def cdf(self, eta, y, scale):
        return special.expit((y - eta) / scale)

    def draw(self, eta, scale, rng):
        return rng.logistic(eta, scale)


@dataclass(frozen=True, kw_only=True)
class SechRegression(analytic.Regression):
    scale: tuple[float, float]

    def __post_init__(self):
        super().__post_init__()
        self._check(scale="pair")

    @property
    def family(self):
        return LogisticNoise(self.scale)


def sech_regression(X, y, row_precision=None, *, scale, columns=None, **rest):
    with pm.Model(coords=coordinates(X, columns)) as model:
        eta, observed = linear_predictor(X, y, None, **rest), number("y_observed", y, "row")
        pm.Logistic("y", eta, fixed_or(pm.Gamma, "scale", scale), observed=observed, dims="row")
    return model


@pytest.fixture(autouse=True)
def exported(monkeypatch):
    """The one line in each package's `__init__.py`."""
    monkeypatch.setattr(analytic, "SechRegression", SechRegression, raising=False)
    monkeypatch.setattr(analytic, "__all__", [*analytic.__all__, "SechRegression"])
    monkeypatch.setattr(pymc_models, "sech_regression", sech_regression, raising=False)


PLAIN = SechRegression(mean=0, precision=2, scale=(6, 6))
SPARSE = replace(
    PLAIN, slopes=analytic.RegularisedHorseshoe(global_scale=0.1, slab_scale=2), group_sd=0.5
)


@pytest.mark.slow
@pytest.mark.parametrize("model", [PLAIN, SPARSE], ids=name)
def test_it_keeps_every_contract(model):
    for contract in contracts.OF_LIKELIHOODS:
        contract(*contracts.likelihood_of(model))
    contracts.prior_draws_follow_the_density(model)
    contracts.predictions_average_the_likelihood(model)
    contracts.twin_has_the_exact_density(model)
    assert parse_model(spell(model)) == model


def test_a_twin_with_another_prior_on_the_scale_is_caught():
    with pytest.raises(AssertionError):
        contracts.twin_has_the_exact_density(PLAIN, replace(PLAIN, scale=(6, 6.01)))


def test_it_has_a_reference_without_a_line_of_integration():
    y, (w, log_scale) = np.array([0.2, -1, 3, 0.5]), np.mgrid[-5:5:0.1, -4:3:0.1]
    joint = stats.logistic.logpdf(y[:, None, None], w, np.exp(log_scale)).sum(0) + log_scale
    joint += stats.norm.logpdf(w, 0, 0.5**0.5) + stats.gamma.logpdf(np.exp(log_scale), 6, 0, 1 / 6)
    contracts.assert_evidence(PLAIN.fit(np.ones((4, 1)), y), special.logsumexp(joint, b=0.01))
