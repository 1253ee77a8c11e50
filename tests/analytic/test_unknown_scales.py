"""References for priors with unknown scales, against averaging the likelihood over the prior."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import analytic
from tests.catalogue import UNKNOWN_SCALES, data_for, name

N = 1_000_000


def slopes(model, sigma, rng):
    """Each prior of the catalogue, drawn from its definition."""
    z, v = (
        rng.normal(size=(N, 2)),
        (0.7 * rng.standard_cauchy((N, 1)) * rng.standard_cauchy((N, 2))) ** 2,
    )
    match name(model):
        case "Horseshoe":
            return z * np.sqrt(v)
        case "RegularisedHorseshoe":
            slab = 6 * 0.5**2 / rng.chisquare(6, (N, 1))
            return z * np.sqrt(v * slab / (v + slab))
        case "R2D2":
            r2 = rng.beta(0.9, 2.1, (N, 1))
            return z * sigma * np.sqrt(rng.dirichlet([0.7, 0.7], N) * r2 / (1 - r2))
        case "QNorm":
            q, sd = rng.uniform(0.7, 2, (N, 1)), 0.2 * 10 ** rng.random((N, 1))
            unit = np.sqrt(special.gamma(3 / q) / special.gamma(1 / q))
            return sd * stats.gennorm.rvs(q, size=(N, 2), random_state=rng) / unit
    return 0.6 * z * (rng.random((N, 2)) < 0.3)


@pytest.mark.slow
@pytest.mark.parametrize("model", UNKNOWN_SCALES, ids=name)
def test_the_evidence_and_the_mean(model, rng):
    X, y, precision = data_for(model, rows=6)
    sigma = np.sqrt(1.5 / rng.gamma(2.5, size=(N, 1)))
    w = np.hstack([rng.normal(0.5, 0.3**-0.5, (N, 1)), slopes(model, sigma, rng)])
    weights = np.exp(stats.norm.logpdf(y, w @ X.T, sigma / np.sqrt(precision)).sum(1))
    posterior, share = model.fit(X, y, precision), weights / weights.sum()
    error = np.hypot(np.linalg.norm(share), posterior.reference.error)
    assert error < 0.01
    assert posterior.log_evidence == pytest.approx(np.log(weights.mean()), abs=4 * error)
    mean, sd = share @ w, posterior.marginals()["w"].sd
    errors = np.sqrt(share**2 @ (w - mean) ** 2 + sd**2 / posterior.reference.effective_size)
    assert (np.abs(posterior.mean - mean) < 4 * errors).all()


def test_inclusion_probabilities_against_dense_normals(rng):
    X = rng.normal(size=(12, 4)) + rng.normal(size=(12, 1))
    y, subsets = rng.normal(X[:, 0]), np.array(list(product([0, 1], repeat=4)))
    joint = [
        stats.multivariate_normal.pdf(y, cov=np.eye(12) / 2 + 0.7**2 * (X * held) @ X.T)
        * np.where(held, 0.3, 0.7).prod()
        for held in subsets
    ]
    posterior = analytic.SpikeAndSlab(inclusion=0.3, sd=0.7, noise_precision=2).fit(X, y)
    assert posterior.log_evidence == pytest.approx(np.log(sum(joint)), abs=1e-9)
    assert_allclose(posterior.inclusion_probabilities, joint @ subsets / sum(joint), rtol=1e-9)
