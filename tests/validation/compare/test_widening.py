"""`prior_sensitivity` widens a prior and does not move it. Expected values are by quadrature."""

import bambi as bmb
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

from validation import NumPyroModel, prior_sensitivity
from validation.backends.frameworks import as_backend
from validation.compare.widening.choice import widening_of
from validation.core.errors import InputError
from validation.fit.base import Fit

Y, SD = np.array([0.9, 1.1, 0.7, 1.3]), 0.3
GRID = (np.arange(-40_000, 60_000) + 0.5) / 10_000


def cut(base, low, high=np.inf):
    inside = (low < GRID) & (high > GRID)
    return np.where(inside, base.pdf(GRID), 0) / (base.cdf(high) - base.cdf(low))


def stretched(base, link, slope, centre, c):
    """The density of θ, if link(θ) is stretched about link(centre)."""
    inside = (base.support()[0] < GRID) & (base.support()[1] > GRID)
    forth, back = link
    with np.errstate(all="ignore"):
        stated = back(forth(centre) + (forth(GRID) - forth(centre)) / c)
        density = base.pdf(stated) * slope(GRID) / slope(stated) / c
    return np.where(inside, np.nan_to_num(density, posinf=0), 0)


def log_stretched(base, centre, c):
    return stretched(base, (np.log, np.exp), np.reciprocal, centre, c)


def logit_stretched(base, centre, c):
    return stretched(base, (special.logit, special.expit), lambda p: 1 / p / (1 - p), centre, c)


# In PyMC; in NumPyro; the density at c times the width; and a word of the description.
PRIORS = {
    "truncated": (
        lambda: pm.TruncatedNormal("m", 0.5, 0.1, lower=0),
        lambda: dist.TruncatedNormal(0.5, 0.1, low=0.0),
        lambda c: cut(stats.norm(0.5, 0.1 * c), 0),
        "scale argument",
    ),
    "truncated past its mode": (
        lambda: pm.TruncatedNormal("m", -1, 1, lower=0),
        lambda: dist.TruncatedNormal(-1, 1, low=0),
        lambda c: cut(stats.norm(-1, c), 0),
        "scale argument",
    ),
    "truncated twice": (
        lambda: pm.Truncated("m", pm.Cauchy.dist(0, 1), -1, 2),
        lambda: dist.TruncatedCauchy(0, 1, low=-1, high=2),
        lambda c: cut(stats.cauchy(0, c), -1, 2),
        "scale argument",
    ),
    "uniform": (
        lambda: pm.Uniform("m", -0.4, 1.2),
        lambda: dist.Uniform(-0.4, 1.2),
        lambda c: stats.uniform(0.4 - 0.8 * c, 1.6 * c).pdf(GRID),
        "about its mean",
    ),
    "uniform from zero": (
        lambda: pm.Uniform("m", 0, 2),
        lambda: dist.Uniform(0, 2),
        lambda c: stats.uniform(0, 2 * c).pdf(GRID),
        "about zero",
    ),
    "half-normal": (
        lambda: pm.HalfNormal("m", 0.7),
        lambda: dist.HalfNormal(0.7),
        lambda c: stats.halfnorm(0, 0.7 * c).pdf(GRID),
        "away from zero",
    ),
    "exponential": (
        lambda: pm.Exponential("m", 2),
        lambda: dist.Exponential(2),
        lambda c: stats.expon(0, c / 2).pdf(GRID),
        "away from zero",
    ),
    "log-normal": (
        lambda: pm.LogNormal("m", -0.5, 0.2),
        lambda: dist.LogNormal(-0.5, 0.2),
        lambda c: stats.lognorm(0.2 * c, scale=np.exp(-0.5)).pdf(GRID),
        "log scale about its mode there, 0.6065",
    ),
    "gamma": (
        lambda: pm.Gamma("m", 20, 25),
        lambda: dist.Gamma(20, 25),
        lambda c: log_stretched(stats.gamma(20, scale=1 / 25), 0.8, c),
        "log scale about its mode there, 0.8",
    ),
    "beta": (
        lambda: pm.Beta("m", 6, 4),
        lambda: dist.Beta(6, 4),
        lambda c: logit_stretched(stats.beta(6, 4), 0.6, c),
        "logit scale about its mode there, 0.6",
    ),
    "skewed": (
        lambda: pm.Gumbel("m", 0.5, 0.4),
        lambda: dist.Gumbel(0.5, 0.4),
        lambda c: stats.gumbel_r(0.5, 0.4 * c).pdf(GRID),
        "scale argument",
    ),
}


def in_pymc(prior, mean=lambda m: m):
    with pm.Model() as model:
        pm.Normal("y", mean(prior()), SD, observed=Y)
    return model


def in_numpyro(prior):
    def model(y):
        numpyro.sample("y", dist.Normal(numpyro.sample("m", prior()), SD), obs=y)

    return NumPyroModel(model, Y)


def joint(prior, mean=GRID):
    return prior * stats.norm.pdf(Y[:, None], mean, SD).prod(0) / 10_000


def draws_from(masses):
    rng = np.random.default_rng(0)
    return {"m": rng.choice(GRID, (4, 1000), p=masses / masses.sum()) + rng.uniform(-4e-5, 4e-5)}


def assert_curve(model, name, density, scales, mean=GRID):
    trace = {name: draws_from(joint(density(1), mean))["m"]}
    curve = prior_sensitivity(model, trace, name, scales)
    exact = np.log([joint(density(c), mean).sum() for c in scales])
    assert curve.reliable.all(), [each.warnings for each in curve.evidences]
    assert (np.abs(curve.log_evidence - exact) < 4 * curve.mcse + 1e-6).all(), (curve, exact)
    assert (curve.mcse < 0.03).all()
    return curve


@pytest.mark.slow
@pytest.mark.parametrize("framework", [0, 1], ids=["pymc", "numpyro"])
@pytest.mark.parametrize("kind", PRIORS)
def test_the_widened_prior_is_the_one_described(kind, framework):
    *codings, density, words = PRIORS[kind]
    backend = as_backend((in_pymc, in_numpyro)[framework](codings[framework]))
    fit = Fit(backend, draws_from(joint(density(1))))
    way = widening_of(fit, "m")
    assert words in way.description
    if way.reweighs:
        at = np.array([41_000, 45_000, 49_000])
        points = backend.unconstrain({"m": GRID[at]})
        change = way.log_prior(points, 0.6) - way.log_prior(points, 1)
        assert change == pytest.approx(np.log(density(0.6)[at] / density(1)[at]), abs=1e-5)


@pytest.mark.slow
def test_a_truncated_normal_doubles_its_sigma():
    prior, _, density, _ = PRIORS["truncated"]
    curve = assert_curve(in_pymc(prior), "m", density, [2])
    assert curve.log_evidence[0] == pytest.approx(-2.4756, abs=4 * curve.mcse[0] + 5e-5)
    assert "scale argument" in repr(curve)


@pytest.mark.slow
def test_a_uniform_prior_spreads_its_bounds():
    _, prior, density, _ = PRIORS["uniform"]
    assert_curve(in_numpyro(prior), "m", density, [0.5, 3])


@pytest.mark.slow
def test_a_gamma_prior_keeps_its_place():
    prior, _, density, _ = PRIORS["gamma"]
    assert_curve(in_pymc(prior), "m", density, [4])


@pytest.mark.slow
def test_bambi_is_rebuilt_too():
    priors = {"Intercept": bmb.Prior("Uniform", lower=0, upper=2), "sigma": SD}
    model = bmb.Model("y ~ 1", pd.DataFrame({"y": Y}), priors=priors)
    assert_curve(model, "Intercept", PRIORS["uniform from zero"][2], [0.5])


@pytest.mark.slow
def test_a_cut_prior_is_normalised_again_at_each_width():
    def positive():
        pm.Potential("cut", pt.switch((m := pm.Normal("m", 0.5, 0.4)) > 0, 0, -np.inf))
        return m

    model = in_pymc(positive)
    assert_curve(model, "m", lambda c: cut(stats.norm(0.5, 0.4 * c), 0), [3])


@pytest.mark.slow
def test_what_cannot_be_widened_is_refused():
    with pm.Model() as model:
        pm.Normal("y", 1, pm.Uniform("m", 0.1, 1), observed=Y)
    trace = {"m": np.random.default_rng(0).uniform(0.2, 0.6, (4, 500))}
    with pytest.raises(InputError, match="the model has no density"):
        prior_sensitivity(model, trace, "m", [4])


@pytest.mark.slow
def test_a_mode_that_only_a_wider_prior_favours_is_not_missed():
    def mean(m):
        return 1 + m * (m - 4)

    model = in_pymc(lambda: pm.Normal("m", 0, 0.5), mean)
    assert_curve(model, "m", lambda c: stats.norm(0, 0.5 * c).pdf(GRID), [4], mean(GRID))
