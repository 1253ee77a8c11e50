"""Leave-one-out of values that share one joint density."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pymc as pm
import pytest
from scipy import stats

from validation import NumPyroModel, diagnose
from validation.fit.base import Fit

SIZE, RHO = 12, 0.6
LAGS = np.abs(np.subtract.outer(range(SIZE), range(SIZE)))
COVARIANCE = RHO**LAGS / (1 - RHO**2)
Y = np.random.default_rng(2).multivariate_normal(np.ones(SIZE), COVARIANCE)


def autoregression():
    with pm.Model() as model:
        mean = pm.Normal("mean", 0, 2)
        start = pm.Normal.dist(mean, COVARIANCE[0, 0] ** 0.5)
        rho = [mean * (1 - RHO), RHO]
        pm.AR("y", rho, sigma=1, constant=True, init_dist=start, observed=Y)
    return model


def process():
    def model(y):
        mean = numpyro.sample("mean", dist.Normal(0, 2)) * np.ones(SIZE)
        numpyro.sample("y", dist.MultivariateNormal(mean, COVARIANCE), obs=y)

    return NumPyroModel(model, Y)


def draws(count, rng):
    pull = np.linalg.solve(COVARIANCE, np.ones(SIZE))
    precision = pull.sum() + 1 / 4
    return {"mean": rng.normal(pull @ Y / precision, precision**-0.5, (4, count // 4))}


@pytest.mark.slow
@pytest.mark.parametrize("coding", [autoregression, process])
def test_a_gaussian_series_is_split_into_its_values(coding, rng):
    def marginal(kept):
        return stats.multivariate_normal(cov=(COVARIANCE + 4)[np.ix_(kept, kept)]).logpdf(Y[kept])

    rows = np.arange(SIZE)
    exact = sum(marginal(rows) - marginal(np.delete(rows, i)) for i in rows)
    found = Fit(coding(), draws(4000, rng)).leave_one_out
    entry = found.entry
    assert (found.labels[3], entry["warnings"]) == ("y[3]", [])
    assert abs(entry["value"] - exact) < 4 * entry["mcse"] < 0.1


@pytest.mark.slow
def test_a_joint_density_that_cannot_be_split_has_no_score(rng, tmp_path):
    with pm.Model() as model:
        mean = pm.Normal("mean", 0, 2) * np.ones(SIZE)
        pm.MvStudentT("y", nu=60, mu=mean, scale=COVARIANCE, observed=Y)
    found = diagnose(model, draws(1000, rng))
    assert found.to_dict()["leave_one_out"]["value"] is None
    assert "is not meaningful" in found.report(tmp_path / "run").read_text()


def test_short_vectors_are_rows_and_few_draws_lower_the_limit(rng):
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mean") * np.ones(2), np.eye(2), observed=Y.reshape(-1, 2))
    found = Fit(model, {"mean": rng.normal(Y.sum() / 13, 13**-0.5, (4, 250))}).leave_one_out
    assert "2 values of 'y' at a time" in found.entry["method"]
    assert (len(found.labels), found.limit) == (6, pytest.approx(2 / 3))
