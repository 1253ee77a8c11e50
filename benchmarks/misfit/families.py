"""Likelihoods for the benchmark, written apart from those of the package."""

import numpy as np
from numpy import exp, log
from scipy.special import betaln, expit, gammaln, log_expit, log_ndtr, ndtr, ndtri

from benchmarks.misfit.fitting import Family


def normal(y, eta, own):
    return -(((y - eta) / exp(own[0])) ** 2) / 2 - own[0]


def student(y, eta, own):
    df = 1 + exp(own[1])
    z = (y - eta) / exp(own[0])
    return -betaln(df / 2, 0.5) - log(df) / 2 - own[0] - (df + 1) / 2 * np.log1p(z**2 / df)


def poisson(y, eta, _):
    return y * eta - exp(eta) - gammaln(y + 1)


def negative_binomial(y, eta, own):
    k = exp(own[0])
    odds = eta - own[0]
    return gammaln(y + k) - gammaln(k) + y * log_expit(odds) + k * log_expit(-odds)


def inflated(y, eta, own):
    counted = log_expit(-own[0]) + poisson(y, eta, own)
    return np.where(y == 0, np.logaddexp(log_expit(own[0]), counted), counted)


def ordinal(y, eta, own):
    """Four levels. The first cutpoint is 0, since η has an intercept."""
    first, second = exp(own[0]), exp(own[1])
    low = (y > 1) * first + (y > 2) * second
    high = (y > 0) * first + (y > 1) * second
    return log(np.where(y == 3, 1, expit(high - eta)) - (y > 0) * expit(low - eta))


def gamma(y, eta, own):
    k = exp(own[0])
    return k * (own[0] - eta + log(y) - y * exp(-eta)) - gammaln(k)


def beta(y, eta, own):
    a, b = exp(own[0]) * expit(eta), exp(own[0]) * expit(-eta)
    return a * log(y) + b * np.log1p(-y) - betaln(a, b)


def binomial(trials):
    return Family(
        lambda y, eta, _: y * eta + trials * log_expit(-eta),
        lambda eta, _, rng: rng.binomial(trials, expit(eta)),
    )


def weibull(event):
    def log_density(y, eta, own):
        hazard = exp(own[0]) * (log(y) - eta)
        return event * (own[0] + hazard) - exp(hazard)

    def draw(eta, own, rng):
        return exp(eta) * rng.weibull(exp(own[0]), eta.shape)

    return Family(log_density, draw, (0.4,))


GAUSSIAN = Family(normal, lambda eta, own, rng: rng.normal(eta, exp(own[0])), (0,))
POISSON = Family(poisson, lambda eta, _, rng: rng.poisson(exp(eta)))
FAMILIES = {
    "gaussian": GAUSSIAN,
    "student": Family(
        student,
        lambda eta, own, rng: eta + exp(own[0]) * rng.standard_t(1 + exp(own[1]), eta.shape),
        (0, 1),
    ),
    "logistic": binomial(1),
    "probit": Family(
        lambda y, eta, _: log_ndtr((2 * y - 1) * eta),
        lambda eta, _, rng: 1.0 * (rng.normal(eta) > 0),
    ),
    "binomial": binomial(10),
    "poisson": POISSON,
    "negative binomial": Family(
        negative_binomial,
        lambda eta, own, rng: rng.poisson(rng.gamma(exp(own[0]), exp(eta - own[0]))),
        (0.7,),
    ),
    "zero-inflated": Family(
        inflated,
        lambda eta, own, rng: rng.poisson(exp(eta)) * (rng.random(eta.shape) > expit(own[0])),
        (-1,),
    ),
    "ordinal": Family(
        ordinal,
        lambda eta, own, rng: np.searchsorted([0, *exp(own).cumsum()], rng.logistic(eta)),
        (0, 0),
    ),
    "gamma": Family(gamma, lambda eta, own, rng: rng.gamma(exp(own[0]), exp(eta - own[0])), (0.7,)),
    "beta": Family(
        beta,
        lambda eta, own, rng: rng.beta(*exp(own[0]) * expit([eta, -eta])).clip(1e-300, 1 - 1e-16),
        (2.5,),
    ),
}
TOBIT = Family(
    lambda y, eta, own: np.where(y > 0, normal(y, eta, own), log_ndtr(-eta / exp(own[0]))),
    lambda eta, own, rng: GAUSSIAN.draw(eta, own, rng).clip(0),
    (0,),
)
TRUNCATED = Family(
    lambda y, eta, own: normal(y, eta, own) - log_ndtr(eta / exp(own[0])),
    lambda eta, own, rng: (
        eta - exp(own[0]) * ndtri(rng.random(eta.shape) * ndtr(eta / exp(own[0])))
    ),
    (0,),
)
