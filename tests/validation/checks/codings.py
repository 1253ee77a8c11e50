"""One linear and one mixed model, each written in all three frameworks."""

import bambi as bmb
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pymc as pm

import analytic
from validation import NumPyroModel

_rng = np.random.default_rng(3)
CODES, x = np.arange(30) % 6, _rng.normal(2, 1, 30)
y = _rng.normal(1 + 0.6 * x + _rng.normal(0, 0.4, 6)[CODES])
CENTRED, LEVELS = x - x.mean(), [*"abcdef"]
NAMES = {"u": "1|g", "tau": "1|g_sigma"}


def exact(grouped, slope_sd=2.0, group_sd=0.5):
    groups = [analytic.Grouping.of(CODES)] * grouped
    model = analytic.Mixed(
        mean=[1, 0.5], precision=[1 / 9, slope_sd**-2], centred=True, group_sd=group_sd, noise_sd=2
    )
    return model.fit(analytic.Covariates(np.vander(x, 2, True), groups=groups), y).sharpened()


def in_pymc(grouped):
    """Its effects are centred."""
    with pm.Model(coords={"g": LEVELS, "row": [f"r{i}" for i in range(30)]}) as model:
        mu = pm.Normal("Intercept", 1, 3) + pm.Normal("x", 0.5, 2) * CENTRED
        if grouped:
            mu += pm.Normal("u", 0, pm.HalfNormal("tau", 0.5), dims="g")[CODES]
        pm.Normal("y", mu, pm.HalfNormal("sigma", 2), observed=y, dims="row")
    return model


def _numpyro(grouped, centred, y=None):
    mu = (
        numpyro.sample("Intercept", dist.Normal(1, 3))
        + numpyro.sample("x", dist.Normal(0.5, 2)) * centred
    )
    if grouped:
        tau = numpyro.sample("tau", dist.HalfNormal(0.5))
        with numpyro.plate("g", 6):
            mu += numpyro.deterministic("u", tau * numpyro.sample("z", dist.Normal()))[CODES]
    numpyro.sample("y", dist.Normal(mu, numpyro.sample("sigma", dist.HalfNormal(2))), obs=y)


def in_numpyro(grouped):
    return NumPyroModel(_numpyro, grouped, CENTRED, y=y)


def in_bambi(grouped, stated=True):
    priors = {
        "Intercept": bmb.Prior("Normal", mu=1, sigma=3),
        "x": bmb.Prior("Normal", mu=0.5, sigma=2),
        "sigma": bmb.Prior("HalfNormal", sigma=2),
    }
    if grouped:
        priors["1|g"] = bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=0.5))
    table = pd.DataFrame({"y": y, "x": x, "g": np.array(LEVELS)[CODES]})
    return bmb.Model("y ~ x" + " + (1|g)" * grouped, table, priors=priors if stated else None)


def exact_trace(grouped, draws=1000, **widths):
    """For the PyMC and NumPyro codings."""
    drawn = exact(grouped, **widths).draw(4 * draws, 0)
    w = drawn["w"]
    values = {"Intercept": w @ [1, x.mean()], "x": w[:, 1], "sigma": drawn["noise_sd"]}
    if grouped:
        values |= {
            "tau": drawn["group_sd"][:, 0],
            "u": drawn["u"],
            "z": drawn["u"] / drawn["group_sd"],
        }
    return {name: v.reshape(4, draws, *v.shape[1:]) for name, v in values.items()}


def assert_right(evidence, posterior):
    assert evidence.reliable, evidence.warnings
    error = np.hypot(evidence.mcse, posterior.reference.error)
    assert abs(evidence.log_evidence - posterior.log_evidence) < 4 * error < 0.1
