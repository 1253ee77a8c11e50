import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import integrate, stats

import analytic
import pymc_models
from pymc_models.priors.horseshoe import HorseshoePrior
from pymc_models.priors.q_norm import QNormPrior
from validation.backends.pymc.density import ModelDensity

W = np.array([-30.0, -2.0, -1e-9, 0.0, 0.3, 1.99, 2.01, 7.0])


@pytest.fixture(autouse=True)
def interpreted():
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


@pytest.mark.parametrize("q", [0.3, 1, 2, 4])
def test_q_norm_is_scipys_generalised_normal(q):
    peer, ours = stats.gennorm(q, scale=(2 / 3) ** (1 / q)), pymc_models.QNorm.dist(q=q, alpha=3)
    assert pm.logp(ours, W).eval() == pytest.approx(peer.logpdf(W), rel=1e-12)
    assert np.exp(pm.logcdf(ours, W).eval()) == pytest.approx(peer.cdf(W), rel=1e-9)
    by_sd = pymc_models.QNorm.dist(q=q, sd=peer.std(), shape=20_000)
    assert stats.kstest(pm.draw(by_sd, random_seed=0), peer.cdf).pvalue > 1e-4
    exact = analytic.QNorm(q=q, sd=peer.std(), noise_precision=1)
    assert exact.log_prior(W) == pytest.approx(peer.logpdf(W), rel=1e-11)
    assert exact.prior_median == pytest.approx(peer.ppf(0.75))


@pytest.mark.parametrize(
    "arguments", [{"q": -1, "alpha": 1}, {"q": 0.5, "alpha": -1}, {"q": 1, "sd": -1}]
)
def test_invalid_parameters_have_no_density(arguments):
    with pytest.raises(pm.logprob.utils.ParameterValueError):
        pm.logp(pymc_models.QNorm.dist(**arguments), 0.5).eval()


@pytest.mark.parametrize("transform", [{}, {"default_transform": None}])
@pytest.mark.parametrize("q", [0.3, 1.0, 3.0])
def test_q_norm_starts_off_the_cusp_and_is_safe_on_it(q, transform):
    with pm.Model() as model:
        pymc_models.QNorm("w", q=q, sd=2, **transform)
    density = ModelDensity(model)
    assert density.initial_point[0] != 0
    assert density.gradient(np.zeros((1, 1))) == 0
    t, step = np.linspace(-40, 12, 3000, retstep=True)
    assert 2 * step * np.exp(density.log_density(np.exp(t)[:, None]) + t).sum() == pytest.approx(1)


class OwnWarp(pymc_models.Prior):
    logp = random = None

    def warp(self):
        return 0.05, 2.5


@pytest.mark.parametrize(
    "prior",
    [QNormPrior(pt.constant(0.3)), QNormPrior(pt.constant(1.6)), HorseshoePrior(), OwnWarp()],
    ids=["0.3", "1.6", "horseshoe", "own"],
)
def test_a_warp_is_inverted_exactly_and_knows_its_slope(prior):
    u = pt.vector()
    w, log_slope = prior._backward(u)
    points = W[W != 0]
    back, stated, true = pytensor.function(
        [u], [prior._forward(w), log_slope, pt.grad(w.sum(), u)]
    )(points)
    assert back == pytest.approx(points, rel=1e-12, abs=0)
    assert np.exp(stated) == pytest.approx(true, rel=1e-7)


def test_horseshoe_is_its_scale_mixture():
    def mixture(w):
        def integrand(t):
            return stats.norm.pdf(w, 0, np.exp(t)) / np.cosh(t) / np.pi

        return integrate.quad(
            integrand, -30, 40, points=[np.log(abs(w))], epsabs=0, epsrel=1e-12, limit=200
        )[0]

    points = np.append(W[W != 0], 50.0)
    expected, exact = (
        np.log([mixture(w) for w in points]),
        analytic.Horseshoe(scale=1, noise_precision=1),
    )
    assert HorseshoePrior().logp(pt.constant(points)).eval() == pytest.approx(expected, abs=1e-11)
    assert exact.log_prior(points) == pytest.approx(expected, abs=1e-11)
    inside = integrate.quad(lambda w: np.exp(exact.log_prior(w)), 0, exact.prior_median)[0]
    assert inside == pytest.approx(0.25)
