"""Models of counts and groups as a user might write them, with mistakes to plant."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from validation.checks.validate import simulated

LINK, CONSTANT = "a wrong link", "a lost binomial coefficient"
VARIANCE, CODES = "a variance passed for an sd", "misaligned group codes"


def _binomial(X, y, fault, precision, right, wrong, trials=1):
    with pm.Model() as model:
        sd = np.asarray(precision, dtype=float) ** (-1 if fault == VARIANCE else -0.5)
        p = (wrong if fault == LINK else right)(X @ pm.Normal("w", 0, sd, shape=X.shape[1]))
        if fault == CONSTANT:
            pm.Potential("y", y * pt.log(p) + (trials - y) * pt.log1p(-p))
        else:
            pm.Binomial("y", trials, p, observed=y)
    return model


def separated(X, y, fault=None):
    return _binomial(X, y, fault, 0.16, pm.math.invlogit, pm.math.invprobit)


def doses(X, y, trials, fault=None):
    return _binomial(X, y, fault, [0.1, 25], pm.math.invprobit, pm.math.invlogit, trials)


def _codes(groups, fault):
    return np.roll(groups[0].codes, int(fault == CODES))


def clinics(X, y, groups, offset, fault=None):
    with pm.Model() as model:
        w, sd = pm.Normal("w", 0, 2, shape=2), pm.HalfNormal("group_sd", 1)
        u = pm.Deterministic("u", pm.Normal("z", shape=8) * sd ** (1 + (fault == VARIANCE)))
        eta = X @ w + offset + u[_codes(groups, fault)]
        pm.Poisson("y", pt.softplus(eta) if fault == LINK else pt.exp(eta), observed=y)
    return model


def growth(X, y, groups, fault=None):
    with pm.Model() as model:
        w, sds = pm.Normal("w", [10, 0], [5, 2]), pm.HalfNormal("group_sd", [2, 1])
        rho = pm.Deterministic("correlation", 2 * pm.Beta("half", 2, 2) - 1)
        z, noise = pm.Normal("z", shape=(2, 6)), pm.HalfNormal("noise_sd", 2)
        u = pt.stack([z[0], rho * z[0] + pt.sqrt(1 - rho**2) * z[1]], axis=1) * sds
        effects = (pm.Deterministic("u", u)[_codes(groups, fault)] * groups[0].Z).sum(1)
        pm.Normal("y", X @ w + effects, noise ** (1 + (fault == VARIANCE)), observed=y)
    return model


def repeated(X, y, groups, fault=None):
    contrasts = np.array([[1, 1], [-1, 1], [0, -2]]) / np.sqrt([2, 6])
    with pm.Model() as model:
        variance = pm.Deterministic("noise_variance", pt.exp(pm.Flat("log_variance")))
        g = pm.InverseGamma("g", 0.5, np.array([1 / 4, 1 / 8, 1]) / 2)
        sds = (g * variance) ** (1 if fault == VARIANCE else 0.5)
        levels = contrasts @ pm.Normal("contrast", 0, sds[0], shape=2)
        slope = pm.Normal("slope", 0, sds[1] / X[:, 3].std())
        w = pm.Deterministic("w", pt.stack([pm.Flat("intercept"), levels[0], levels[1], slope]))
        u = pm.Normal("u", 0, sds[2], shape=8)
        pm.Normal("y", X @ w + u[_codes(groups, fault)], pt.sqrt(variance), observed=y)
    return model


CATALOGUE = {
    simulated.separated: (separated, (LINK, VARIANCE)),
    simulated.doses: (doses, (LINK, CONSTANT, VARIANCE)),
    simulated.clinics: (clinics, (LINK, VARIANCE, CODES)),
    simulated.growth: (growth, (VARIANCE, CODES)),
    simulated.repeated: (repeated, (VARIANCE, CODES)),
}
