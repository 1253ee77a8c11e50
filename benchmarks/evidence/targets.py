"""Posteriors with exact evidence and exact independent draws."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln
from sklearn.datasets import load_diabetes

import analytic
from benchmarks.evidence import densities, shapes

CHAINS, DRAWS = 4, 1000


@dataclass(frozen=True)
class Target:
    name: str
    density: densities.Density
    log_evidence: float
    draw: Callable

    def independent(self, rng):
        return self.draw(CHAINS * DRAWS, rng).reshape(CHAINS, DRAWS, -1)

    def autocorrelated(self, rng, stay=0.9):
        """A chain that stays put with this probability: autocorrelation stay^lag, time 19."""
        moves = np.where(rng.random((CHAINS, DRAWS)) < stay, 0, np.arange(DRAWS))
        last_move = np.maximum.accumulate(moves, axis=1)
        return np.take_along_axis(self.independent(rng), last_move[..., None], axis=1)

    def nuts(self, repeats):
        """Sets of chains from nutpie, with its default adaptation."""
        import nutpie
        import pymc as pm
        import pytensor.tensor as pt

        start = self.draw(1, np.random.default_rng(0))[0]
        with pm.Model() as model:
            x = pm.Flat("x", shape=len(start), initval=start)
            pm.Potential("density", self.density.formula(pt, x))
        compiled = nutpie.compile_pymc_model(model)
        options = {"chains": CHAINS, "draws": DRAWS, "cores": 1, "progress_bar": False}
        return [
            nutpie.sample(compiled, seed=seed + 1, save_warmup=False, **options)
            .posterior["x"]
            .values
            for seed in range(repeats)
        ]


def diabetes():
    X, y = load_diabetes(return_X_y=True)
    return np.column_stack([np.ones(len(y)), X / X.std(axis=0)]), (y - y.mean()) / y.std()


def _simulated(rows, columns, rng):
    X = rng.normal(size=(rows, columns))
    return X, X @ rng.normal(size=columns) / 2 + rng.normal(size=rows)


def _conjugate(name, X, y):
    posterior = analytic.NormalInverseGamma(precision=1, noise_shape=2, noise_scale=1).fit(X, y)

    def draw(n, rng):
        draws = posterior.draw(n, rng)
        return np.column_stack([draws["w"], np.log(draws["noise_variance"])])

    return Target(name, densities.NormalInverseGamma.of(X, y), posterior.log_evidence, draw)


def _hierarchical(name, X, y):
    model = analytic.Hierarchical(weight_shape=1, weight_rate=1, noise_shape=1, noise_rate=1)
    posterior = model.fit(X, y)

    def draw(n, rng):
        draws = posterior.draw(n, rng)
        precisions = [draws["weight_precision"], 1 / draws["noise_variance"]]
        return np.column_stack([draws["w"], *np.log(precisions)])

    return Target(name, densities.Hierarchical.of(X, y), posterior.log_evidence, draw)


def _q_norm(name, columns, q, rng):
    """Orthogonal columns and a unit-variance prior, on the weights' own scale, cusps and all."""
    X = 2 * np.linalg.qr(rng.normal(size=(2 * columns, columns)))[0]
    y = X @ (rng.normal(size=columns) * (rng.random(columns) < 0.5)) + rng.normal(size=len(X))
    alpha = 2 * np.exp(q / 2 * (gammaln(3 / q) - gammaln(1 / q)))
    density = densities.QNorm.of(X, y, q, alpha)
    # The posterior factorises. On w = u |u| the cusp is mild enough for the trapezoid rule.
    u, step = np.linspace(-3.2, 3.2, 200_001, retstep=True)
    w = u * np.abs(u)
    relative = np.outer(density.moment, w) - 2 * w * w - alpha / 2 * np.abs(w) ** q
    mass = np.exp(relative) * 2 * np.abs(u) * step
    log_evidence = density.log_density(np.zeros(columns)) + np.log(mass.sum(axis=1)).sum()
    cdfs = (mass.cumsum(axis=1) - mass / 2) / mass.sum(axis=1, keepdims=True)

    def draw(n, rng):
        return np.column_stack([np.interp(rng.random(n), cdf, w) for cdf in cdfs])

    return Target(name, density, log_evidence, draw)


def _closed_form(name, density):
    return Target(name, density, density.log_evidence, density.draw)


def regular():
    rng = np.random.default_rng(2024)
    return [
        _conjugate("NormalInverseGamma, 12 rows", *_simulated(12, 2, rng)),
        _conjugate("NormalInverseGamma, diabetes", *diabetes()),
        _conjugate("NormalInverseGamma, 60 rows", *_simulated(60, 50, rng)),
        _hierarchical("Hierarchical, diabetes", *diabetes()),
        _hierarchical("Hierarchical, 25 rows", *_simulated(25, 30, rng)),
        _q_norm("QNorm, q = 1", 10, 1.0, rng),
        _q_norm("QNorm, q = 0.5", 10, 0.5, rng),
        _q_norm("QNorm, q = 1, wide", 50, 1.0, rng),
        _closed_form("Skewed", densities.Skewed(np.linspace(1, 5, 10), rng.normal(size=(10, 10)))),
        _closed_form("Student t, 5 degrees", densities.StudentT(5, rng.normal(size=(10, 10)))),
        _closed_form("Dirichlet", densities.Dirichlet(rng.uniform(3, 30, 101))),
    ]


def awkward():
    return [
        _closed_form("Five bananas", shapes.Bananas(5)),
        _closed_form("Six funnels", shapes.Funnels(6)),
        _closed_form("Ten local scales", shapes.LocalScales(10, 5)),
        _closed_form("Non-linear state space", shapes.StateSpace(10)),
        _closed_form("Stochastic volatility", shapes.Volatility(15)),
        _closed_form("Two modes", shapes.TwoModes(np.full(5, 1.3))),
    ]


SETS = {"regular": regular, "awkward": awkward}
