"""Published evidences and Bayes factors, from ordinary PyMC models."""

import json

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytest
from scipy.optimize import minimize

from validation.backends.evidence import estimate_evidence
from validation.backends.pymc.density import ModelDensity
from validation.evidence.odds import bayes_factor

CHAINS, WARM_UP, DRAWS = 40, 20, 60


def sample(density, rng):
    """Hamiltonian Monte Carlo on all chains at once, since compiling NUTS would take longer."""
    mode = minimize(
        lambda x: -density.log_density(x[None])[0],
        density.initial_point,
        jac=lambda x: -density.gradient(x[None])[0],
        options={"maxiter": 60},
    ).x
    steps = 1e-5 * np.eye(len(mode))
    curvature = (density.gradient(mode - steps) - density.gradient(mode + steps)) / 2e-5
    root = np.linalg.cholesky(np.linalg.inv((curvature + curvature.T) / 2))
    x = mode + 0.3 * rng.normal(size=(CHAINS, len(mode))) @ root.T
    value, force, kept = density.log_density(x), density.gradient(x) @ root, []
    for _ in range(WARM_UP + DRAWS):
        step = rng.uniform(0.1, 1.0, (CHAINS, 1)) * len(mode) ** -0.25
        momentum = rng.normal(size=x.shape)
        y, p, f = x, momentum, force
        for _ in range(3 if len(mode) < 10 else 8):
            p = p + step / 2 * f
            y = y + step * p @ root.T
            f = density.gradient(y) @ root
            p = p + step / 2 * f
        new = density.log_density(y)
        accept = new - value + (momentum**2 - p**2).sum(1) / 2 > np.log(rng.random(CHAINS))
        x[accept], value[accept], force[accept] = y[accept], new[accept], f[accept]
        kept.append(x.copy())
    points = np.stack(kept[WARM_UP:], axis=1).reshape(-1, len(mode))
    variables = density.model.free_RVs
    values = [density.batched(each)(points) for each in density.express(variables)]
    pairs = zip(variables, values, strict=True)
    return {rv.name: draws.reshape(CHAINS, DRAWS, *draws.shape[1:]) for rv, draws in pairs}


@pytest.fixture
def case(shared_data, rng):
    def load(name):
        record = json.loads((shared_data / "published.json").read_text())[name]

        def check(model, key, trace=None, **options):
            density = model if isinstance(model, ModelDensity) else ModelDensity(model)
            evidence = estimate_evidence(density, trace or sample(density, rng), **options)
            expected = record["recomputed"][key]
            print(f"{name} {key}: {evidence.log_evidence:.6f} ± {evidence.mcse:.6f} ({expected})")
            assert evidence.reliable, evidence.warnings
            assert evidence.mcse < 0.005
            assert abs(evidence.log_evidence - expected) < 4 * evidence.mcse
            return evidence

        return pd.read_csv(shared_data / record["data"]), check

    return load


@pytest.mark.slow
@pytest.mark.parametrize("prior", ["conjugate", "independent"])
def test_radiata_pine(case, prior):
    data, check = case(f"radiata_{prior}")
    with pm.Model() as model:
        x = pm.Data("x", np.zeros(len(data)))
        variance = pm.InverseGamma("variance", 3, 180_000)
        spread = variance / np.array([0.06, 6]) if prior == "conjugate" else np.array([1e6, 1e4])
        w = pm.Normal("w", [3000, 185], spread**0.5)
        pm.Normal("strength", w[0] + w[1] * x, variance**0.5, observed=data.strength)
    density = ModelDensity(model)
    for number, column in enumerate(["density", "adjusted_density"], start=1):
        model.set_data("x", data[column] - data[column].mean())
        check(density, f"log_evidence_{number}")


@pytest.mark.slow
@pytest.mark.parametrize("hypothesis", ["H0", "H1", "Hplus"])
def test_sleep_t_test(case, hypothesis):
    data, check = case("sleep_t_test")
    with pm.Model() as model:
        sd = pm.math.exp(pm.Flat("log_variance") / 2)
        effect = {
            "H0": lambda: 0,
            "H1": lambda: pm.Cauchy("effect", 0, 0.5**0.5),
            "Hplus": lambda: pm.HalfCauchy("effect", 0.5**0.5),
        }[hypothesis]()
        pm.Normal("difference", effect * sd, sd, observed=data.difference)
    evidence = check(model, f"log_evidence_{hypothesis}", allow_improper=True)
    assert "improper" in evidence.warnings[0]


@pytest.mark.slow
@pytest.mark.parametrize("hypothesis", ["H0", "H1"])
def test_hierarchical_normal(case, hypothesis):
    data, check = case("hierarchical_normal")
    with pm.Model() as model:
        mean = pm.Normal("mean") if hypothesis == "H1" else 0
        theta = pm.Normal("theta", mean, pm.InverseGamma("variance", 1, 1) ** 0.5, shape=len(data))
        pm.Normal("y", theta, 1, observed=data.y)
    check(model, f"log_evidence_{hypothesis}")


@pytest.mark.slow
def test_turtles(case):
    data, check = case("turtles")

    def model(clutches):
        with pm.Model() as model:
            a = pm.Normal("a", 0, 10**0.5, shape=2)
            score = a[0] + a[1] * data.x.to_numpy()
            if clutches:
                share = pm.Uniform("share")  # its odds have density 1 / (1 + variance)²
                effects = pm.Normal("effects", shape=31) * (share / (1 - share)) ** 0.5
                score += effects[data.clutch.to_numpy() - 1]
            pm.Bernoulli("y", pm.math.invprobit(score), observed=data.y)
        return model

    mixed = model(clutches=True)
    compiled = nutpie.compile_pymc_model(mixed)
    trace = nutpie.sample(compiled, chains=4, seed=0, cores=1, progress_bar=False)
    simple = check(model(clutches=False), "log_evidence_H0")
    odds = bayes_factor(simple, check(mixed, "log_evidence_H1", trace))
    print(f"turtles Bayes factor: {odds.bayes_factor:.5f} ± {odds.bayes_factor * odds.mcse:.5f}")
    assert abs(odds.log_bayes_factor - np.log(1.272702)) < 4 * odds.mcse


@pytest.mark.slow
@pytest.mark.parametrize("key", ["2_equal", "3_equal", "3_unequal"])
def test_galaxies(shared_data, key):
    record = json.loads((shared_data / "published.json").read_text())["galaxies"]["recomputed"]
    y = pd.read_csv(shared_data / "galaxies.csv").iloc[:, -1].replace(26690, 26960) / 1000
    k = int(key[0])
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 3, 20, shape=k if "unequal" in key else ())
        means, shares = pm.Normal("means", 20, 10, shape=k), pm.Dirichlet("shares", np.ones(k))
        pm.NormalMixture("y", shares, means, variance**0.5, observed=y)
    trace = nutpie.sample(nutpie.compile_pymc_model(model), chains=4, seed=0, progress_bar=False)
    evidence = estimate_evidence(model, trace)
    print(f"galaxies {key}: {evidence}")
    assert evidence.reliable, evidence.warnings
    error = np.hypot(evidence.mcse, record["error"])
    assert abs(evidence.log_evidence - record["log_evidence"][key]) < 4 * error
