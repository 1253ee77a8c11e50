"""Some of posteriordb's models, written again in PyMC, against their Stan programs.

    python -m benchmarks.posteriordb_ports FOLDER [NAME ...]

Both evidences come from Stan's draws, with different seeds. No constant of one is the other's.
"""

import sys
from pathlib import Path

import numpy as np
import pymc as pm

from benchmarks.posteriordb import EFFORT, model_in, programs_in
from validation import estimate_evidence
from validation.fit.base import Fit

EVALUATIONS = 10_000


def two_rates(d):
    for i in "12":
        pm.Binomial(f"k{i}", d[f"n{i}"], pm.Uniform(f"theta{i}"), observed=d[f"k{i}"])


def quadratic_trend(d):
    a, b, c = (pm.Normal(name, 0, 100) for name in ("alpha", "beta1", "beta2"))
    pm.Binomial("C", d["N"], logit_p=a + b * d["year"] + c * d["year"] ** 2, observed=d["C"])


def cubic_trend(d):
    trend = sum(pm.Uniform(f"beta{k}", -10, 10) * d["year"] ** k for k in (1, 2, 3))
    pm.Poisson("C", pm.math.exp(pm.Uniform("alpha", -20, 20) + trend), observed=d["C"])


def autoregression(d):
    order, y = int(d["K"]), d["y"]
    lags = np.column_stack([y[order - k : -k] for k in range(1, order + 1)])
    mean = pm.Normal("alpha", 0, 10) + lags @ pm.Normal("beta", 0, 10, shape=order)
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=y[order:])


def regression(d):
    beta = pm.Normal("beta", 0, 10, shape=int(d["D"]))
    pm.Normal("y", d["X"] @ beta, pm.HalfNormal("sigma", 10), observed=d["y"])


def avoidance(d):
    y, beta = d["y"], pm.Normal("beta", 0, 100, shape=3)
    shocks = y.cumsum(axis=1) - y
    escapes = np.arange(y.shape[1]) - shocks
    pm.Bernoulli("y", logit_p=beta[0] + beta[1] * escapes + beta[2] * shocks, observed=y)


def growth(d):
    a, b = pm.Normal("alpha", 0, 1000), pm.Normal("beta", 0, 1000)
    mean = a - b * pm.Uniform("lambda", 0.5, 1) ** d["x"]
    pm.Normal("Y", mean, tau=pm.Gamma("tau", 1e-4, 1e-4), observed=d["Y"])


def schools(d):
    own = pm.HalfCauchy("tau", 5) * pm.Normal("theta_trans", shape=8)
    pm.Normal("y", pm.Normal("mu", 0, 5) + own, d["sigma"], observed=d["y"])


def two_normals(d):
    """The prior of an ordered pair is twice that of a free one."""
    ordered = pm.distributions.transforms.ordered
    mu = pm.Normal("mu", 0, 2, shape=2, transform=ordered, initval=[-1, 1])
    share, sigma = pm.Beta("theta", 5, 5), pm.HalfNormal("sigma", 2, shape=2)
    pm.NormalMixture("y", pm.math.stack([share, 1 - share]), mu, sigma, observed=d["y"])


def counties(d):
    own = pm.HalfNormal("sigma_alpha") * pm.Normal("alpha_raw", shape=int(d["J"]))
    mean = pm.Normal("mu_alpha", 0, 10) + own[d["county_idx"] - 1]
    mean += pm.Normal("beta", 0, 10) * d["floor_measure"]
    pm.Normal("log_radon", mean, pm.HalfNormal("sigma_y"), observed=d["log_radon"])


def germination(d):
    columns = {"0": 1, "1": d["x1"], "2": d["x2"], "12": d["x1"] * d["x2"]}
    fixed = sum(pm.Normal(f"alpha{key}") * column for key, column in columns.items())
    plates = pm.Normal("c", 0, pm.HalfCauchy("sigma", 1), shape=int(d["I"]))
    pm.Binomial("n", d["N"], logit_p=fixed + plates - plates.mean(), observed=d["n"])


PORTS = {
    "Rate_2_model": two_rates,
    "GLM_Binomial_model": quadratic_trend,
    "GLM_Poisson_model": cubic_trend,
    "arK": autoregression,
    "blr": regression,
    "dogs": avoidance,
    "dugongs_model": growth,
    "eight_schools_noncentered": schools,
    "low_dim_gauss_mix": two_normals,
    "radon_variable_intercept_noncentered": counties,
    "seeds_centered_model": germination,
}


def main(folder, *names):
    archives = programs_in(folder := Path(folder))
    for name in names or PORTS:
        fit = Fit(model_in(folder, name, archives[name]), effort=EFFORT)
        with pm.Model() as port:
            PORTS[name]({key: np.array(value) for key, value in fit.model.data.items()})
        ours = fit.estimate_by(max_evaluations=EVALUATIONS)
        theirs = estimate_evidence(port, fit.trace, seed=1, max_evaluations=EVALUATIONS)
        gap, error = ours.log_evidence - theirs.log_evidence, np.hypot(ours.mcse, theirs.mcse)
        doubts = "" if ours.reliable and theirs.reliable else "  unreliable"
        print(f"{name:38}{ours.log_evidence:13.5f}{gap:+10.5f} ± {error:.5f}{doubts}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
