"""Coding slips planted in a mixed model, each with the term that `diff_models` must name."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

_rng = np.random.default_rng(0)
GROUP, X = np.arange(24) % 4, _rng.normal(size=(24, 2))
Y = _rng.normal(X @ [1, -0.5] + GROUP / 2)

# The term, and the kind of difference.
SLIPS = {
    "a variance for an sd": ("y", "shape"),
    "a shifted index": ("y", "shape"),
    "a dropped Jacobian": ("sigma", "shape"),
    "a broadcast that squares the rows": ("y", "shape"),
    "a dropped constant": ("y", "constant"),
    "a precision for one prior's sd": ("beta", "shape"),
    "a rate for a scale": ("tau", "shape"),
    "a non-centred effect without its scale": ("u", "shape"),
    "a sign forced on a slope": ("beta", "shape"),
    "one mistyped row": ("y", "shape"),
}


def plain() -> pm.Model:
    with pm.Model(coords={"column": ["a", "b"]}) as model:
        beta, tau = pm.Normal("beta", 0, [2.0, 3.0], dims="column"), pm.Exponential("tau", scale=2)
        u = pm.Normal("u", 0, tau, shape=4)
        pm.Normal("y", X @ beta + u[GROUP], pm.HalfNormal("sigma", 2), observed=Y)
    return model


def refactored(slip: str | None = None) -> pm.Model:
    """Non-centred, and with the noise on the log scale."""
    assert slip is None or slip in SLIPS

    def unless(name, right, wrong):
        return wrong if slip == name else right

    with pm.Model(coords={"column": ["a", "b"]}) as model:
        prior = unless("a sign forced on a slope", pm.Normal, pm.HalfNormal)
        beta = prior(
            "beta", sigma=[2.0, unless("a precision for one prior's sd", 3.0, 1 / 9)], dims="column"
        )
        tau = pm.Exponential("tau", unless("a rate for a scale", 0.5, 2.0))
        u = pm.Deterministic(
            "u", pm.Normal("z", shape=4) * unless("a non-centred effect without its scale", tau, 1)
        )
        sigma = pm.Deterministic("sigma", pt.exp(log_sigma := pm.Flat("log_sigma")))
        jacobian = unless("a dropped Jacobian", log_sigma, 0)
        pm.Potential("sigma_prior", pm.logp(pm.HalfNormal.dist(2), sigma) + jacobian)
        mu = X @ beta + u[unless("a shifted index", GROUP, GROUP - 1)]
        y = Y + unless("one mistyped row", 0, 10 * (np.arange(24) == 17))
        if slip == "a dropped constant":
            pm.Potential("y", -(((y - mu) / sigma) ** 2) / 2 - log_sigma)
        elif slip == "a broadcast that squares the rows":
            pm.Normal("y", mu[:, None], sigma, observed=np.tile(y, (24, 1)))
        else:
            pm.Normal("y", mu, sigma ** unless("a variance for an sd", 1, 2), observed=y)
    return model
