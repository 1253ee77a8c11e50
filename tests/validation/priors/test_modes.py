"""The references for users' own priors find every mode. Expected values are dense sums."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special

import pymc_models
from analytic.base import NoReferenceError
from validation.fit.own_function import OwnFunction
from validation.fit.own_prior import OwnPrior

NOISE = {"noise_precision": 1.0}


def data(slopes, rows=30):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(rows, len(slopes)))
    return X, X @ slopes + rng.normal(size=rows)


def given(X, y, means, sds):
    """log p(y) if the slopes are independent normals: the last axis of `means` and `sds`."""
    cov = np.eye(len(y)) + (X * np.square(sds)[..., None, :]) @ X.T
    misfit = y - means @ X.T
    squares = (misfit * np.linalg.solve(cov, misfit[..., None])[..., 0]).sum(-1)
    return -(squares + np.linalg.slogdet(2 * np.pi * cov).logabsdet) / 2


def assert_right(reference, exact):
    assert not reference.doubts
    assert abs(reference.value - exact) < 4 * reference.error + 1e-6 < 0.03


def log_sd_mixture(shares, places, shape):
    def prior(terms):
        log_sd = pm.NormalMixture("log_sd", shares, places, 0.3, shape=shape)
        return pymc_models.gaussian_slopes(pt.exp(log_sd), len(terms))

    return prior


def function_model(prior, count):
    terms = tuple(map(str, range(count)))
    return OwnFunction(source=repr(prior), terms=terms, prior=prior, **NOISE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shares", "places", "slopes", "local"),
    [
        ([0.97, 0.03], [-7, 0], [0.8, -0.6], False),
        ([0.97, 0.03], [-7, 0], [0.6, -0.5], False),
        ([1 - 1e-9, 1e-9], [-2, 9], [1.0, -1.0, 2.0], False),
        ([0.9, 0.1], [-7, 0], [0.6, 0.1, -0.5], True),
    ],
    ids=["the rare mode wins", "both matter", "beyond the prior", "eight combinations"],
)
def test_scales_with_several_modes_are_integrated(shares, places, slopes, local):
    X, y = data(slopes, rows=12)
    z, weights = np.polynomial.hermite_e.hermegauss(10 if local else 150)
    nodes = np.add.outer(places, 0.3 * z).ravel()
    log_weights = np.log(np.outer(shares, weights / weights.sum())).ravel()
    index = np.array([*product(range(len(nodes)), repeat=len(slopes) if local else 1)])
    sds = np.exp(nodes[index]) * np.ones(len(slopes))
    exact = special.logsumexp(given(X, y, 0 * sds, sds) + log_weights[index].sum(1))
    prior = log_sd_mixture(shares, places, (len(slopes),) * local)
    assert_right(function_model(prior, len(slopes)).fit(X, y).reference, exact)


@pytest.mark.slow
def test_too_many_modes_give_no_reference():
    model = function_model(log_sd_mixture([0.5, 0.5], [-9, -2], 6), 6)
    with pytest.raises(NoReferenceError, match="too many modes"):
        model.fit(*data(np.zeros(6)))


@pytest.mark.slow
@pytest.mark.parametrize(("means", "sds"), [([0, 0], [1e-4, 1]), ([0, 500], [1, 1])])
def test_a_mixture_is_not_taken_for_a_gaussian(means, sds):
    def prior(terms):
        return pm.HalfNormal("scale") * pm.NormalMixture("w", [0.9, 0.1], means, sds, shape=2)

    with pytest.raises(NoReferenceError, match="not Gaussian"):
        function_model(prior, 2).fit(*data([1, 0]))


class Bumpy(pymc_models.Prior):
    SHARES, MEANS, SDS = np.array([[0.98, 0.02], [0, 1.2], [0.15, 0.002]])

    def logp(self, w):
        parts = pm.logp(pm.Normal.dist(self.MEANS, self.SDS), w[..., None])
        return pt.logsumexp(parts + np.log(self.SHARES), axis=-1)

    def random(self, rng, size):
        part = rng.choice(2, size, p=self.SHARES)
        return rng.normal(self.MEANS[part], self.SDS[part])


@pytest.mark.slow
@pytest.mark.parametrize("orthogonal", [False, True])
def test_a_fixed_density_with_a_far_narrow_peak(orthogonal):
    X, y = data([1.2, 0.0, 0.9, 0.1], rows=12)
    X = 3.5 * np.linalg.qr(X)[0] if orthogonal else X
    parts = np.array([*product(range(2), repeat=4)])
    fits = given(X, y, Bumpy.MEANS[parts], Bumpy.SDS[parts])
    exact = special.logsumexp(fits + np.log(Bumpy.SHARES[parts]).sum(1))
    assert_right(
        OwnPrior(source="bumpy", scale=1.0, prior=Bumpy(), **NOISE).fit(X, y).reference, exact
    )
