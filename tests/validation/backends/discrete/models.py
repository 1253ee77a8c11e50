"""Textbook models with discrete latents, and their densities summed by hand in SciPy.

`log_joint` takes the continuous parameters on a grid, whose first axis is to be summed over.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

from validation import NumPyroModel

lse, norm = special.logsumexp, stats.norm.logpdf
rng = np.random.default_rng(0)
REAL, POSITIVE = np.linspace(-12, 12, 4001), np.linspace(0, 20, 8001)[1:]
UNIT = (np.arange(4000) + 0.5) / 4000


@dataclass
class Case:
    """A model with one continuous parameter "m", on the even `grid`."""

    pymc: Callable[[], None]
    numpyro: Callable[..., None] | None
    log_joint: Callable[[np.ndarray], np.ndarray]
    grid: np.ndarray

    def model(self, framework):
        if framework == "numpyro":
            import jax.numpy as jnp
            import numpyro
            import numpyro.distributions as dist

            return NumPyroModel(lambda: self.numpyro(numpyro, dist, jnp))
        with pm.Model() as model:
            self.pymc()
        return model

    @property
    def log_evidence(self):
        return lse(self.log_joint(self.grid)) + np.log(self.grid[1] - self.grid[0])

    def trace(self, rng, shape=(4, 500)):
        cell = rng.choice(self.grid, shape, p=special.softmax(self.log_joint(self.grid)))
        return {"m": cell + (self.grid[1] - self.grid[0]) * rng.uniform(-0.5, 0.5, shape)}


def indicators(y=np.array([-1.2, 0.3, 2.5])):  # noqa: B008
    def pymc():
        m, z = pm.Normal("m", 0, 2), pm.Bernoulli("z", 0.5, shape=len(y))
        pm.Normal("y", m * z, 1, observed=y)

    def numpyro(ny, dist, jnp):
        m = ny.sample("m", dist.Normal(0, 2))
        with ny.plate("rows", len(y)):
            ny.sample("y", dist.Normal(m * ny.sample("z", dist.Bernoulli(0.5)), 1), obs=y)

    def log_joint(m):
        return norm(m, 0, 2) + (np.logaddexp(norm(y), norm(y - m[:, None])) - np.log(2)).sum(1)

    return Case(pymc, numpyro, log_joint, REAL)


def groups():
    g, means = np.repeat(np.arange(5), 4), np.array([-1.0, 0, 2])
    y, p = rng.normal(1.5 * means[[0, 2, 1, 2, 0]][g]), np.array([0.2, 0.3, 0.5])

    def pymc():
        m, z = pm.Normal("m", 1, 1), pm.Categorical("z", p, shape=5)
        pm.Normal("y", (m * means)[z[g]], 1, observed=y)

    def numpyro(ny, dist, jnp):
        m, z = ny.sample("m", dist.Normal(1, 1)), ny.sample("z", dist.Categorical(p).expand([5]))
        ny.sample("y", dist.Normal((m * means)[z[g]], 1), obs=y)

    def log_joint(m):
        rows = norm(y.reshape(5, 4, 1) - m[:, None, None, None] * means).sum(2)
        return norm(m - 1) + lse(rows + np.log(p), axis=2).sum(1)

    return Case(pymc, numpyro, log_joint, REAL)


def two_changes(way):
    """The order is kept by a cut, or by a range that is empty when the first change comes last."""
    t = np.arange(12)
    y = rng.poisson(np.where((t >= 4) & (t < 8), 7, 2))

    def pymc():
        m, a = pm.Gamma("m", 4, 1), pm.DiscreteUniform("a", 1, 11, initval=2)
        b = pm.DiscreteUniform("b", 1 if way == "cut" else a + 1, 11, initval=9)
        if way == "cut":
            pm.Potential("order", pt.switch(a < b, 0, -np.inf))
        pm.Poisson("y", pt.switch((t >= a) & (t < b), m, 2), observed=y)

    def numpyro(ny, dist, jnp):
        m, a = ny.sample("m", dist.Gamma(4, 1)), ny.sample("a", dist.DiscreteUniform(1, 11))
        b = ny.sample("b", dist.DiscreteUniform(1 if way == "cut" else a + 1, 11))
        if way == "cut":
            ny.factor("order", jnp.where(a < b, 0, -jnp.inf))
        ny.sample("y", dist.Poisson(jnp.where((t >= a) & (t < b), m, 2)), obs=y)

    def log_joint(m):
        a, b = np.array([*itertools.combinations(range(1, 12), 2)]).T
        prior = special.log_softmax(0 * a if way == "cut" else -np.log(11 - a))
        inside = (t >= a[:, None]) & (t < b[:, None])
        rows = stats.poisson.logpmf(y, m[:, None]) @ inside.T + ~inside @ stats.poisson.logpmf(y, 2)
        return stats.gamma.logpdf(m, 4) + lse(prior + rows, axis=1)

    return Case(pymc, numpyro, log_joint, POSITIVE)


def selection():
    X = rng.normal(size=(15, 4))
    y = rng.normal(X @ [1, 0, 1, 0])

    def pymc():
        m, z = pm.Normal("m", 0, 2), pm.Bernoulli("z", 0.3, shape=4)
        pm.Normal("y", pt.dot(X, m * z), 1, observed=y)

    def numpyro(ny, dist, jnp):
        m, z = ny.sample("m", dist.Normal(0, 2)), ny.sample("z", dist.Bernoulli(0.3).expand([4]))
        ny.sample("y", dist.Normal(X @ (m * z), 1), obs=y)

    def log_joint(m):
        z = np.array([*itertools.product([0, 1], repeat=4)])
        rows = norm(y - m[:, None, None] * (z @ X.T)).sum(2)
        return norm(m, 0, 2) + lse(rows + stats.bernoulli.logpmf(z, 0.3).sum(1), axis=1)

    return Case(pymc, numpyro, log_joint, REAL)


def occupancy():
    y = rng.binomial(1, 0.5 * rng.binomial(1, 0.6, (12, 1)), (12, 3))

    def pymc():
        m, z = pm.Beta("m", 2, 2), pm.Bernoulli("z", 0.6, shape=(12, 1))
        pm.Bernoulli("y", z * m, observed=y)

    def numpyro(ny, dist, jnp):
        m, z = ny.sample("m", dist.Beta(2, 2)), ny.sample("z", dist.Bernoulli(0.6).expand([12, 1]))
        ny.sample("y", dist.Bernoulli(z * m), obs=y)

    def log_joint(m):
        seen = stats.bernoulli.pmf(y, m[:, None, None]).prod(2)
        return stats.beta.logpdf(m, 2, 2) + np.log(0.6 * seen + 0.4 * ~y.any(1)).sum(1)

    return Case(pymc, numpyro, log_joint, UNIT)


def abundance():
    """A truncated count, thinned twice."""
    y, n = np.array([3, 1, 4, 0, 2]), np.arange(16)
    prior = special.softmax(stats.poisson.logpmf(n, 8))

    def pymc():
        m = pm.Beta("m", 2, 2)
        total = pm.Truncated("total", pm.Poisson.dist(8), upper=15, shape=5)
        pm.Binomial("y", pm.Binomial("present", total, 0.7), m, observed=y)

    def numpyro(ny, dist, jnp):
        m, total = (
            ny.sample("m", dist.Beta(2, 2)),
            ny.sample("total", dist.Categorical(prior).expand([5])),
        )
        ny.sample("y", dist.Binomial(ny.sample("present", dist.Binomial(total, 0.7)), m), obs=y)

    def log_joint(m):
        rows = stats.binom.pmf(y[:, None], n, 0.7 * m[:, None, None]) @ prior
        return stats.beta.logpdf(m, 2, 2) + np.log(rows).sum(1)

    return Case(pymc, numpyro, log_joint, UNIT)


def markov():
    moves, y = np.array([[0.9, 0.1], [0.2, 0.8]]), rng.normal(np.repeat([0, 2, 0, 2], 6))

    def pymc():
        def logp(z):
            return np.log(0.5) + pt.as_tensor(np.log(moves))[z[:-1], z[1:]].sum()

        m = pm.Normal("m", 1, 2)
        z = pm.CustomDist("z", logp=logp, dtype="int64", shape=len(y))
        pm.Normal("y", m * z, 1, observed=y)

    def numpyro(ny, dist, jnp):
        from numpyro.contrib.control_flow import scan

        def step(chances, datum):
            z = ny.sample("z", dist.Categorical(chances))
            ny.sample("y", dist.Normal(m * z, 1), obs=datum)
            return jnp.asarray(moves)[z], None

        m = ny.sample("m", dist.Normal(1, 2))
        scan(step, jnp.full(2, 0.5), y)

    def log_joint(m):
        ahead, total = np.full((len(m), 2), 0.5), norm(m, 1, 2)
        for datum in y:
            now = ahead * stats.norm.pdf(datum - m[:, None] * [0, 1])
            ahead, total = now / now.sum(1, keepdims=True) @ moves, total + np.log(now.sum(1))
        return total

    return Case(pymc, numpyro, log_joint, REAL)


def switched_prior():
    """The latent sets the prior's width, and shifts the data too."""
    y = np.array([0.9, 1.6, 0.2, 1.1])

    def pymc():
        z = pm.Bernoulli("z", 0.4)
        pm.Normal("y", pm.Normal("m", 0, pt.switch(z, 2.0, 0.3)) + 0.5 * z, 1, observed=y)

    def numpyro(ny, dist, jnp):
        z = ny.sample("z", dist.Bernoulli(0.4))
        m = ny.sample("m", dist.Normal(0, jnp.where(z, 2, 0.3)))
        ny.sample("y", dist.Normal(m + 0.5 * z, 1), obs=y)

    def log_joint(m, scale=1):
        each = ((0.6, 0.3, 0), (0.4, 2, 0.5))
        return lse(
            [
                np.log(p) + norm(m, 0, scale * s) + norm(y - m[:, None] - a).sum(1)
                for p, s, a in each
            ],
            axis=0,
        )

    return Case(pymc, numpyro, log_joint, REAL)


def switched_bound():
    y = np.array([0.9, 1.6, 1.2, 2.1])

    def pymc():
        pm.Normal("y", pm.Uniform("m", 0, pm.DiscreteUniform("z", 1, 4)), 1, observed=y)

    def numpyro(ny, dist, jnp):
        m = ny.sample("m", dist.Uniform(0, ny.sample("z", dist.DiscreteUniform(1, 4))))
        ny.sample("y", dist.Normal(m, 1), obs=y)

    def log_joint(m):
        prior = stats.uniform.pdf(m[:, None], 0, [1, 2, 3, 4]).mean(1)
        return np.log(prior) + norm(y - m[:, None]).sum(1)

    return Case(pymc, numpyro, log_joint, 4 * UNIT)


def imputed():
    """A predictor of 0 and 1 with gaps, and counts with gaps."""
    x = np.array([0, 1, np.nan, 1, np.nan, 0, 1])
    y, gaps = np.array([1, 4, 5, np.nan, 0, 2, 3]), np.isnan(x)

    def pymc():
        m = pm.Normal("m", 0, 1)
        pm.Poisson("y", pt.exp(m * pm.Bernoulli("x", 0.3, observed=x)), observed=y)

    def numpyro(ny, dist, jnp):
        m = ny.sample("m", dist.Normal(0, 1))
        guess = ny.sample("guess", dist.Bernoulli(0.3).expand([7]).mask(False))
        whole = jnp.where(gaps, guess, np.nan_to_num(x).astype(int))
        ny.sample("x", dist.Bernoulli(0.3), obs=whole)
        with ny.plate("rows", 7):
            counts = np.nan_to_num(y).astype(int)
            ny.sample("y", dist.Poisson(jnp.exp(m * whole)), obs=counts, obs_mask=~np.isnan(y))

    def log_joint(m):
        rows = np.nan_to_num(
            stats.poisson.pmf(y[:, None], np.exp(m[:, None, None] * [0, 1])), nan=1
        )
        with np.errstate(divide="ignore"):
            return norm(m) + np.log(
                (rows * [0.7, 0.3] * (gaps[:, None] | (x[:, None] == [0, 1]))).sum(2)
            ).sum(1)

    return Case(pymc, numpyro, log_joint, REAL / 2)


CASES = {
    "indicators": indicators(),
    "groups": groups(),
    "ordered by a cut": two_changes("cut"),
    "ordered by a range": two_changes("range"),
    "selection": selection(),
    "occupancy": occupancy(),
    "abundance": abundance(),
    "markov": markov(),
    "switched prior": switched_prior(),
    "switched bound": switched_bound(),
    "imputed": imputed(),
}
