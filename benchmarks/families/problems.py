"""Simulated tables for every family, with every kind of group term and prior on the slopes."""

from dataclasses import replace

import numpy as np
from scipy import special

import analytic
from analytic import Covariates, Grouping


def _counts(eta, rng, shape=np.inf, zeros=0.0):
    rate = np.exp(eta) * (1 if np.isinf(shape) else rng.gamma(shape, 1 / shape, eta.shape))
    return rng.poisson(rate) * (rng.random(eta.shape) >= zeros)


def _share(eta, rng):
    mean = special.expit(eta)
    return rng.beta(12 * mean, 12 * (1 - mean)).clip(1e-6, 1 - 1e-6)


FAMILIES = {
    "logistic": (analytic.LogisticRegression(), lambda eta, rng: rng.logistic(eta) > 0),
    "probit": (analytic.ProbitRegression(), lambda eta, rng: rng.normal(eta) > 0),
    "Poisson": (analytic.PoissonRegression(), _counts),
    "negative binomial": (
        analytic.NegativeBinomialRegression(),
        lambda eta, rng: _counts(eta + 1, rng, 2),
    ),
    "inflated Poisson": (
        analytic.PoissonRegression(zero_inflation=(1, 1)),
        lambda eta, rng: _counts(eta + 1, rng, zeros=0.25),
    ),
    "inflated negative binomial": (
        analytic.NegativeBinomialRegression(zero_inflation=(1, 1)),
        lambda eta, rng: _counts(eta + 1, rng, 3, 0.2),
    ),
    "ordinal": (
        analytic.OrdinalRegression(levels=[0, 1, 2, 3, 4]),
        lambda eta, rng: np.digitize(rng.logistic(eta), [-2, -0.5, 0.5, 2]),
    ),
    "Weibull": (
        analytic.WeibullRegression(),
        lambda eta, rng: 100 * np.exp(eta) * rng.weibull(1.5, eta.shape),
    ),
    "Student": (
        analytic.RobustRegression(),
        lambda eta, rng: 20 + 5 * (eta + rng.standard_t(3, eta.shape)),
    ),
    "gamma": (analytic.GammaRegression(), lambda eta, rng: rng.gamma(3, 50 * np.exp(eta))),
    "beta": (analytic.BetaRegression(), _share),
    "Gaussian": (analytic.Mixed(), lambda eta, rng: rng.normal(eta)),
}
GROUPS = ("none", "intercepts", "slopes", "nested", "crossed")
PRIORS = {
    "Gaussian": None,
    "q = 0.5": analytic.QNorm(q=0.5, sd=0.7),
    "lasso": analytic.QNorm(q=1, sd=0.7),
    "Student": analytic.StudentT(df=3, scale=0.5),
    "spike and slab": analytic.SpikeAndSlab(inclusion=0.5, sd=1),
    "horseshoe": analytic.Horseshoe(global_scale=0.3),
    "regularised horseshoe": analytic.RegularisedHorseshoe(global_scale=0.2, slab_scale=2),
    "R2D2": analytic.R2D2(),
}


def problem(family, groups, prior, rows, rng, slopes=3, levels=None):
    """A model, its covariates and its response. The predictors are correlated, and one is idle."""
    levels = levels or max(rows // int(rng.choice([4, 8, 20])), 4)
    x = rng.normal(size=(rows, slopes)) + 0.6 * rng.normal(size=(rows, 1))
    X = np.column_stack([np.ones(rows), x / x.std(0)])
    w = rng.normal(0, 0.5, slopes + 1) * (np.arange(slopes + 1) != 2)
    codes, others = rng.permutation(rows) % levels, rng.integers(max(levels // 4, 3), size=rows)
    terms = {
        "none": [],
        "intercepts": [Grouping.of(codes)],
        "slopes": [Grouping.of(codes, X[:, :2])],
        "nested": [Grouping.of(codes), Grouping.of(codes // 3, name="upper")],
        "crossed": [Grouping.of(codes), Grouping.of(others, name="other")],
    }[groups]
    eta = X @ w
    for term in terms:
        effects = rng.normal(
            0,
            rng.choice([0.1, 0.5, 1]) / (1 + np.arange(term.width)),
            (len(term.levels), term.width),
        )
        eta = eta + (effects[term.codes] * term.Z).sum(1)
    model, respond = FAMILIES[family]
    y, event = np.asarray(respond(eta, rng), float), None
    if family == "Weibull":
        followed = rng.exponential(250, rows)
        y, event = np.minimum(y, followed), 1.0 * (y < followed)
    return replace(model, slopes=PRIORS[prior]), Covariates(X, groups=terms, event=event), y
