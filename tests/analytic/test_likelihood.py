"""The contract of `Likelihood`, which every model's must keep."""

import numpy as np
import pytest
from scipy import stats

from analytic.likelihood import Gaussian
from analytic.likelihoods.poisson import Poisson
from tests import contracts
from tests.catalogue import APPLIED, EVERY, name


@pytest.mark.parametrize("contract", contracts.OF_LIKELIHOODS, ids=name)
@pytest.mark.parametrize("model", EVERY, ids=name)
def test_contract(model, contract):
    contract(*contracts.likelihood_of(model))


@pytest.mark.parametrize(
    ("contract", "method", "fault"),
    [
        (
            contracts.derivatives_are_of_the_log_density,
            "derivatives",
            lambda d: (d[0], 1.01 * d[1]),
        ),
        (contracts.draws_follow_the_cdf, "cdf", lambda p: p**1.2),
        (contracts.moments_are_of_the_draws, "moments", lambda m: (m[0], 1.3 * m[1])),
        (contracts.density_adds_up_to_the_cdf, "constant", np.zeros_like),
    ],
)
def test_each_contract_catches_a_planted_fault(contract, method, fault, monkeypatch):
    contracts.bend(monkeypatch, Poisson, method, fault)
    with pytest.raises(AssertionError):
        contract(*contracts.likelihood_of(APPLIED[2]))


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
