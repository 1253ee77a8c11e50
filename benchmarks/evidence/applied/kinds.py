"""Other kinds of model that people fit, on simulated data. Some were never used in development."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import interpolate, special

from benchmarks.evidence.applied.models import Model


@dataclass
class Kind(Model):
    """`code` simulates its data from the generator, and states the model."""

    code: Callable[[np.random.Generator], None] = field(repr=False)

    def build(self):
        self.code(self.rng)


def design(rng, rows, columns):
    return 0.8 * rng.normal(size=(rows, columns)) + 0.6 * rng.normal(size=(rows, 1))


def effects(name, count):
    return pm.HalfNormal(f"{name}_sd") * pm.Normal(name, shape=count)


def autoregression(rng, length, rho, sd):
    state = [rng.normal(0, sd / np.sqrt(1 - rho**2))]
    for _ in range(length - 1):
        state.append(rng.normal(rho * state[-1], sd))
    return np.array(state)


def ordinal(rng):
    X = design(rng, 150, 3)
    y = np.searchsorted([-2.0, -0.5, 0.7, 2.5], X @ [0.8, -0.5, 0.3] + rng.logistic(size=150))
    cuts = pm.Normal(
        "cuts", 0, 2, shape=4, transform=pm.distributions.transforms.ordered, initval=np.arange(4.0)
    )
    pm.OrderedLogistic("y", X @ pm.Normal("beta", shape=3), cuts, observed=y, compute_p=False)


def robust(rng):
    X = design(rng, 120, 4)
    y = 1 + X @ [0.5, -1.0, 0.0, 0.3] + 0.7 * rng.standard_t(3, 120)
    mean = pm.Normal("a", 0, 5) + X @ pm.Normal("beta", 0, 2, shape=4)
    pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), mu=mean, sigma=pm.HalfNormal("sd", 2), observed=y)


def dose_response(rng):
    dose = np.repeat(np.linspace(-3, 3, 9), 4)
    y = rng.normal(0.2 + 1.5 * special.expit(1.3 * (dose - 0.8)), 0.25)
    curve = pm.math.sigmoid(pm.LogNormal("hill", 0, 0.7) * (dose - pm.Normal("half", 0, 2)))
    mean = pm.Normal("floor") + pm.HalfNormal("rise", 2) * curve
    pm.Normal("y", mean, pm.HalfNormal("sd"), observed=y)


def overdispersed_groups(rng):
    group, X = np.arange(200) % 25, design(rng, 200, 2)
    mean = np.exp(1 + X @ [0.4, -0.3] + 0.6 * rng.normal(size=25)[group])
    y = rng.negative_binomial(3, 3 / (3 + mean))
    eta = pm.Normal("a", 0, 2) + X @ pm.Normal("beta", shape=2) + effects("group", 25)[group]
    pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=pm.Gamma("shape", 2, 0.1), observed=y)


def binary_slopes(rng):
    group, x = np.arange(180) % 30, rng.normal(size=180)
    own = rng.normal(size=(30, 2)) * [1.0, 0.7]
    y = rng.binomial(1, special.expit(0.3 + 0.8 * x + own[group, 0] + own[group, 1] * x))
    root = pm.LKJCholeskyCov("root", 2, 2, pm.HalfNormal.dist(), compute_corr=False)
    both = pm.Normal("z", shape=(30, 2)) @ pm.expand_packed_triangular(2, root).T
    both += pm.Normal("beta", 0, 2, shape=2)
    pm.Bernoulli("y", logit_p=both[group, 0] + both[group, 1] * x, observed=y)


def volatility(rng):
    y = rng.normal(0, np.exp((autoregression(rng, 100, 0.9, 0.4) - 1) / 2))
    rho, lags = pm.Beta("rho", 10, 2), np.subtract.outer(np.arange(100), np.arange(100))
    steps = effects("steps", 100) * pt.concatenate([[(1 - rho**2) ** -0.5], pt.ones(99)])
    powers = pt.concatenate([rho ** np.arange(100), [0.0]])
    state = pm.Normal("level", 0, 2) + powers[np.where(lags < 0, 100, lags)] @ steps
    pm.Normal("y", 0, pt.exp(state / 2), observed=y)


def counts_process(rng):
    x = np.sort(rng.uniform(0, 6, 40))
    y = rng.poisson(np.exp(1 + np.sin(1.5 * x)))
    kernel = pm.HalfNormal("height") ** 2 * pm.gp.cov.Matern52(1, pm.LogNormal("length", 0, 0.5))
    f = pm.gp.Latent(cov_func=kernel).prior("f", x[:, None])
    pm.Poisson("y", pt.exp(pm.Normal("a", 0, 2) + f), observed=y)


def survival(rng):
    X = design(rng, 160, 4)
    times = np.exp(1 + X @ [0.4, -0.3, 0.0, 0.2]) * rng.weibull(1.4, 160)
    ends = rng.uniform(1, 8, 160)
    scale = pt.exp(pm.Normal("a", 0, 3) + X @ pm.Normal("beta", shape=4))
    life = pm.Weibull.dist(pm.Gamma("shape", 2, 1), scale)
    pm.Censored("y", life, lower=None, upper=ends, observed=np.minimum(times, ends))


def zero_inflated(rng):
    X = design(rng, 200, 3)
    present = rng.random(200) < special.expit(0.8 + 0.7 * X[:, 0])
    y = present * rng.poisson(np.exp(0.8 + X @ [0.3, -0.4, 0.1]))
    psi = pm.math.sigmoid(pm.Normal("c", 0, 1.5) + pm.Normal("d") * X[:, 0])
    mean = pt.exp(pm.Normal("a", 0, 2) + X @ pm.Normal("beta", shape=3))
    pm.ZeroInflatedPoisson("y", psi, mean, observed=y)


def spline(rng):
    x = rng.uniform(0, 1, 120)
    y = rng.binomial(8, special.expit(1.5 * np.sin(6 * x)))
    basis = interpolate.BSpline.design_matrix(x, np.arange(-3, 13) / 9, 3).toarray()
    weights = pt.concatenate([pm.Normal("start", 0, 2)[None], effects("steps", 11)]).cumsum()
    pm.Binomial("y", 8, logit_p=basis @ weights, observed=y)


def item_response(rng):
    gaps = rng.normal(size=(60, 1)) - rng.normal(size=8)
    y = rng.binomial(1, special.expit(rng.lognormal(0.2, 0.3, 8) * gaps))
    gaps = pm.Normal("ability", shape=(60, 1)) - pm.Normal("difficulty", 0, 1.5, shape=8)
    pm.Bernoulli("y", logit_p=pm.LogNormal("slope", 0, 0.4, shape=8) * gaps, observed=y)


def count_series(rng):
    y = rng.poisson(np.exp(2 + rng.normal(0, 0.25, 80).cumsum()))
    start = pm.Normal.dist(0, 3)
    level = pm.GaussianRandomWalk("level", 0, pm.HalfNormal("step"), init_dist=start, steps=79)
    pm.Poisson("y", pt.exp(level), observed=y)


def nested(rng):
    pupil, x = np.arange(240) // 6, rng.normal(size=240)
    eta = 0.7 * rng.normal(size=10)[pupil // 4] + 0.5 * rng.normal(size=40)[pupil]
    y = rng.poisson(np.exp(0.8 + 0.3 * x + eta))
    eta = effects("outer", 10)[pupil // 4] + effects("inner", 40)[pupil]
    pm.Poisson("y", pt.exp(pm.Normal("a", 0, 2) + pm.Normal("b") * x + eta), observed=y)


def choices(rng):
    X = np.column_stack([np.ones(200), design(rng, 200, 3)])
    y = (X @ rng.normal(0, 0.6, (4, 3)) + rng.gumbel(size=(200, 3))).argmax(axis=1)
    scores = pt.concatenate([pt.zeros((200, 1)), X @ pm.Normal("beta", 0, 2, shape=(4, 2))], axis=1)
    pm.Categorical("y", logit_p=scores, observed=y)


def frailty(rng):
    ward, x = np.arange(150) % 15, rng.normal(size=150)
    times = np.exp(1 + 0.4 * x + 0.5 * rng.normal(size=15)[ward]) * rng.weibull(1.5, 150)
    scale = pt.exp(pm.Normal("a", 0, 3) + pm.Normal("b") * x + effects("ward", 15)[ward])
    life = pm.Weibull.dist(pm.Gamma("shape", 2, 1), scale)
    pm.Censored("y", life, lower=None, upper=5.0, observed=np.minimum(times, 5.0))


def proportions(rng):
    X = design(rng, 90, 3)
    mean, size = special.expit(X @ [0.6, -0.4, 0.2]), np.exp(2.5 + 0.5 * X[:, 0])
    y = rng.beta(mean * size, (1 - mean) * size)
    mean = pm.math.sigmoid(pm.Normal("a", 0, 2) + X @ pm.Normal("beta", shape=3))
    size = pt.exp(pm.Normal("c", 2, 2) + pm.Normal("d") * X[:, 0])
    pm.Beta("y", mean * size, (1 - mean) * size, observed=y)


KINDS = {
    "seen": [
        Kind("Ordinal regression", ordinal),
        Kind("Robust regression", robust),
        Kind("Dose-response curve", dose_response),
        Kind("Negative binomial groups", overdispersed_groups),
        Kind("Slopes on six binary rows", binary_slopes),
        Kind("Stochastic volatility", volatility),
        Kind("Gaussian process under counts", counts_process),
        Kind("Item response", item_response),
        Kind("Count time series", count_series),
    ],
    "unseen": [
        Kind("Censored survival", survival),
        Kind("Zero-inflated counts", zero_inflated),
        Kind("Penalised spline", spline),
        Kind("Nested effects", nested),
        Kind("Multinomial choices", choices),
        Kind("Shared frailty", frailty),
        Kind("Beta regression", proportions),
    ],
}
