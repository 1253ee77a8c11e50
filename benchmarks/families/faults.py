"""Each family as a user might write it in PyMC, with mistakes to plant.

python -m benchmarks.families.faults [SEED]

Every fault must fail, with the cause "model", and every right twin must pass the identity.
"""

import math
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special

import analytic
from validation.checks.validate import simulated
from validation.checks.validate.trial import Harness
from validation.data import load_design
from validation.fit.exact import matched
from validation.fit.settings import Settings

INVERSE, RATE = "a shape read as its inverse", "a rate for a scale"
CENSORED, FACTORIAL = "a censored row taken as an event", "cutpoints without their factorial"
REVERSED, SIGN = "the inflation's probability reversed", "the slopes' sign reversed"
PRIOR = "a prior's rate read as its scale"


def _table(rng, respond):
    x = rng.normal(size=40)
    return load_design(pd.DataFrame({"x": x, "y": respond(0.3 + x / 2)}), "y ~ x")


def outliers(rng):
    model = analytic.RobustRegression(mean=0, precision=0.25, df=(2, 0.1), noise_sd=2)
    return model, _table(rng, lambda eta: eta + rng.standard_t(3, len(eta)))


def costs(rng):
    model = analytic.GammaRegression(mean=0, precision=0.25, shape=(2, 0.5))
    return model, _table(rng, lambda eta: rng.gamma(3, np.exp(eta) / 3))


def shares(rng):
    model = analytic.BetaRegression(mean=0, precision=0.25, concentration=(2, 0.2))
    return model, _table(rng, lambda eta: rng.beta(8 * special.expit(eta), 8 * special.expit(-eta)))


def catches(rng):
    model = analytic.PoissonRegression(mean=0, precision=0.25, zero_inflation=(1, 1))
    return model, _table(rng, lambda eta: rng.poisson(3 * np.exp(eta)) * (rng.random(40) > 0.3))


def _eta(X):
    return X @ pm.Normal("w", 0, 2, shape=X.shape[1])


def _own(name, shape, rate, fault):
    """A family's own unknown, as its likelihood is then given it."""
    value = pm.Gamma(name, shape, 1 / rate if fault == PRIOR else rate)
    return 1 / value if fault == INVERSE else value


def _psi(fault):
    sure = pm.Beta("zero_inflation", 1, 1)
    return sure if fault == REVERSED else 1 - sure


def negative_binomial(X, y, fault=None):
    with pm.Model() as model:
        mu, alpha = pm.math.exp(_eta(X)), _own("shape", 2, 0.5, fault)
        pm.ZeroInflatedNegativeBinomial("y", _psi(fault), mu=mu, alpha=alpha, observed=y)
    return model


def poisson(X, y, fault=None):
    with pm.Model() as model:
        pm.ZeroInflatedPoisson("y", _psi(fault), pm.math.exp(_eta(X)), observed=y)
    return model


def ordinal(X, y, fault=None):
    with pm.Model() as model:
        eta, ordered = _eta(X), pm.distributions.transforms.ordered
        cuts = pm.Normal("cutpoints", 0, 2, shape=4, transform=ordered, initval=[-2, -1, 1, 2])
        if fault != FACTORIAL:
            pm.Potential("orders", pm.math.constant(math.lgamma(5)))
        pm.OrderedLogistic(
            "y", -eta if fault == SIGN else eta, cuts, compute_p=False, observed=y - 1
        )
    return model


def weibull(X, y, event, fault=None):
    limit = np.where(event, np.inf, y)
    if fault == CENSORED:  # only one
        limit[event.argmin()] = np.inf
    with pm.Model() as model:
        eta, shape = _eta(X), _own("shape", 2, 1.5, fault)
        times = pm.Weibull.dist(shape, pm.math.exp(-eta if fault == RATE else eta))
        pm.Censored("y", times, lower=None, upper=limit, observed=y)
    return model


def student(X, y, fault=None):
    with pm.Model() as model:
        eta, df, sd = _eta(X), _own("df", 2, 0.1, fault), pm.HalfNormal("noise_sd", 2)
        pm.StudentT("y", df, mu=eta, **{"lam" if fault == RATE else "sigma": sd}, observed=y)
    return model


def gamma(X, y, fault=None):
    with pm.Model() as model:
        mean, shape = pm.math.exp(_eta(X)), _own("shape", 2, 0.5, fault)
        pm.Gamma("y", shape, mean / shape if fault == RATE else shape / mean, observed=y)
    return model


def beta(X, y, fault=None):
    with pm.Model() as model:
        mean, total = pm.math.invlogit(_eta(X)), _own("concentration", 2, 0.2, fault)
        pm.Beta("y", mean * total, (1 - mean) * total, observed=y)
    return model


CATALOGUE: dict[Callable, tuple[Callable, tuple[str, ...]]] = {
    simulated.ticks: (negative_binomial, (INVERSE, REVERSED, PRIOR)),
    catches: (poisson, (REVERSED,)),
    simulated.ratings: (ordinal, (FACTORIAL, SIGN)),
    simulated.relapses: (weibull, (INVERSE, RATE, CENSORED)),
    outliers: (student, (INVERSE, RATE)),
    costs: (gamma, (INVERSE, RATE)),
    shares: (beta, (INVERSE, PRIOR)),
}


def harness(study: Callable, fault: str | None, seed: int = 0) -> Harness:
    model, design = matched(*study(np.random.default_rng(seed)))
    return Harness(model, design, Settings(seed=seed), partial(CATALOGUE[study][0], fault=fault))


def main(seed: int = 0) -> None:
    print("| Twin | Fault | Outcome |\n|---|---|---|")
    for study, (twin, faults) in CATALOGUE.items():
        identity = harness(study, None, seed).identity.check
        print(f"| {twin.__name__} | none | identity: {identity.verdict} |", flush=True)
        for fault in faults:
            result = harness(study, fault, seed).run()
            print(f"| {twin.__name__} | {fault} | {result.verdict}: {result.cause} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
