"""Applied models on simulated data, each as PyMC code and as a likelihood with its effects gone.

`log_marginal` takes batches of `outer` numbers, with scales as logs, and includes their prior.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

from benchmarks.evidence.applied import reference

WIDE = 2.0  # the prior sd of a fixed effect


def log_half_normal(logs):
    return (stats.halfnorm.logpdf(np.exp(logs)) + logs).sum(axis=1)


@dataclass
class Model:
    name: str

    @property
    def rng(self):
        return np.random.default_rng(zlib.crc32(repr(self).encode()))


@dataclass
class Mixed(Model):
    """Each of `groups` has `rows` rows, and an intercept, or with `slopes` a correlated slope too.

    If `crossed`, the rows of every group are the levels of a second factor.
    """

    family: str
    groups: int
    rows: int
    centred: bool = False
    slopes: bool = False
    crossed: bool = False
    sd: float = 0.8
    predictors: int = 2
    trials: int = 1

    @cached_property
    def data(self):
        rng, shape = self.rng, (self.groups, self.rows)
        X = rng.normal(size=(*shape, self.predictors + 1))
        X[..., 1:] += 0.7 * X[..., :1]
        X[..., 0] = 1
        eta = X @ np.r_[0.5, rng.normal(0, 0.4, self.predictors)]
        eta += self.sd * rng.normal(size=(self.groups, 1))
        eta += self.slopes * self.sd * 0.7 * rng.normal(size=(self.groups, 1)) * X[..., 1]
        eta += self.crossed * self.sd * rng.normal(size=self.rows)
        if self.family == "normal":
            return X, rng.normal(eta, 0.6)
        if self.family == "poisson":
            return X, rng.poisson(np.exp(eta))
        return X, rng.binomial(self.trials, special.expit(eta))

    def effects(self, name, count):
        sd = pm.HalfNormal(f"{name}_sd")
        return (
            pm.Normal(name, 0, sd, shape=count)
            if self.centred
            else sd * pm.Normal(name, shape=count)
        )

    def build(self):
        X, y = self.data[0].reshape(-1, self.predictors + 1), self.data[1].ravel()
        group, row = np.indices((self.groups, self.rows)).reshape(2, -1)
        eta = X @ pm.Normal("beta", 0, WIDE, shape=X.shape[1])
        if self.slopes:
            root = pm.LKJCholeskyCov("root", 2, 2, pm.HalfNormal.dist(), compute_corr=False)
            root, shape = pm.expand_packed_triangular(2, root), (self.groups, 2)
            if self.centred:
                effects = pm.MvNormal("effects", np.zeros(2), chol=root, shape=shape)
            else:
                effects = pm.Normal("effects", shape=shape) @ root.T
            eta += effects[group, 0] + effects[group, 1] * X[:, 1]
        elif self.sd:
            eta += self.effects("group", self.groups)[group]
        if self.crossed:
            eta += self.effects("item", self.rows)[row]
        if self.family == "normal":
            pm.Normal("y", eta, pm.HalfNormal("noise"), observed=y)
        elif self.family == "poisson":
            pm.Poisson("y", pt.exp(eta), observed=y)
        elif self.trials == 1:
            pm.Bernoulli("y", logit_p=eta, observed=y)
        else:
            pm.Binomial("y", self.trials, logit_p=eta, observed=y)

    @property
    def outer(self):
        scales = (3 if self.slopes else bool(self.sd)) + self.crossed
        others = 1 if self.family == "normal" else self.predictors + 1 + self.crossed * self.rows
        return scales + others

    def log_marginal(self, x):
        (X, y), total = self.data, 0.0
        loadings = np.zeros((len(x), *y.shape, 1))
        if self.slopes:
            sds, share, x = np.exp(x[:, :2]), special.expit(x[:, 2]), x[:, 3:]
            total += log_half_normal(np.log(sds)) + np.log(6 * (share * (1 - share)) ** 2)
            rho, zero = 2 * share - 1, np.zeros(len(x))
            root = np.array([[zero + 1, zero], [rho, np.sqrt(1 - rho**2)]]).transpose(2, 0, 1)
            loadings = X[..., :2] @ (sds[..., None] * root)[:, None]
        elif self.sd:
            total += log_half_normal(x[:, :1])
            loadings, x = loadings + np.exp(x[:, 0, None, None, None]), x[:, 1:]
        if self.family == "normal":
            own = np.einsum("ngre,gh->ngrhe", loadings, np.eye(self.groups))
            parts = [
                own.reshape(len(x), y.size, -1),
                np.tile(WIDE * X.reshape(y.size, -1), (len(x), 1, 1)),
            ]
            if self.crossed:
                parts.append(np.tile(np.eye(self.rows), (self.groups, 1)) * np.exp(x[:, :1, None]))
            likelihood = reference.linear(
                y.ravel(), np.concatenate(parts, axis=2), np.exp(x[:, -1])
            )
            return total + log_half_normal(x) + likelihood
        beta, items = x[:, -X.shape[2] :].copy(), np.zeros((len(x), self.rows))
        if self.crossed:  # centred on the intercept, which is nearer to normal
            items = x[:, 1 : 1 + self.rows]
            total += log_half_normal(x[:, :1])
            spread = np.exp(2 * x[:, :1, None]) * np.eye(self.rows) + WIDE**2
            total += reference.gaussian_rows(items, spread)
            total += stats.norm.logpdf(beta[:, 0])  # a spare coordinate, which integrates to 1
            beta[:, 0] = 0
        total += stats.norm.logpdf(beta[:, int(self.crossed) :], 0, WIDE).sum(axis=1)
        offset = np.einsum("grp,np->ngr", X, beta) + items[:, None]
        nodes = 11 if self.slopes or self.crossed else 21 if self.sd else 1
        return total + self.constant + reference.grouped(self.cumulant, y, offset, loadings, nodes)

    @cached_property
    def constant(self):
        y = self.data[1]
        if self.family == "poisson":
            return -special.gammaln(y + 1).sum()
        return np.log(special.comb(self.trials, y)).sum()

    def cumulant(self, eta, derivative):
        if self.family == "poisson":
            return np.exp(eta)
        if not derivative:
            return self.trials * (np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))))
        p = special.expit(eta)
        return self.trials * (p if derivative == 1 else p * (1 - p))


@dataclass
class Process(Model):
    """A latent Gaussian process seen with noise."""

    rows: int
    smooth: bool
    outer = 3

    @cached_property
    def data(self):
        rng = self.rng
        x = np.sort(rng.uniform(0, 6, self.rows))
        return x, rng.normal(np.sin(1.5 * x) + 0.2 * x - 0.5, 0.5)

    def build(self):
        x, y = self.data
        kernel = pm.gp.cov.ExpQuad if self.smooth else pm.gp.cov.Matern32
        covariance = pm.HalfNormal("height") ** 2 * kernel(1, pm.LogNormal("length", 0, 0.5))
        f = pm.gp.Latent(cov_func=covariance).prior("f", x[:, None], jitter=1e-6)
        pm.Normal("y", f, pm.HalfNormal("noise"), observed=y)

    def log_marginal(self, x):
        height, noise, length = np.exp(x.T)[..., None, None]
        # PyMC adds this much to a squared distance before it takes the root.
        r = np.sqrt(
            ((self.data[0][:, None] - self.data[0]) / length) ** 2 + 1e-12 * (not self.smooth)
        )
        shape = np.exp(-r * r / 2) if self.smooth else (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)
        covariances = height**2 * shape + (noise**2 + 1e-6) * np.eye(self.rows)
        prior = log_half_normal(x[:, :2]) + stats.norm.logpdf(x[:, 2], 0, 0.5)
        return prior + reference.gaussian_rows(self.data[1], covariances)


@dataclass
class Level(Model):
    """A random walk seen with noise."""

    rows: int
    centred: bool
    outer = 2

    @cached_property
    def data(self):
        rng = self.rng
        return rng.normal(rng.normal(0, 0.35, self.rows).cumsum(), 0.6)

    def build(self):
        sd = pm.HalfNormal("step")
        if self.centred:
            start = pm.Normal.dist(0, WIDE)
            level = pm.GaussianRandomWalk("level", 0, sd, init_dist=start, steps=self.rows - 1)
        else:
            steps = sd * pm.Normal("steps", shape=self.rows - 1)
            level = pt.concatenate([pm.Normal("start", 0, WIDE)[None], steps]).cumsum()
        pm.Normal("y", level, pm.HalfNormal("noise"), observed=self.data)

    def log_marginal(self, x):
        """By the Kalman filter."""
        (step, noise), mean, variance, total = np.exp(2 * x.T), 0.0, WIDE**2, log_half_normal(x)
        for value in self.data:
            spread = variance + noise
            total -= ((value - mean) ** 2 / spread + np.log(2 * np.pi * spread)) / 2
            mean, variance = (
                mean + variance / spread * (value - mean),
                variance * noise / spread + step,
            )
        return total


@dataclass
class LocalScales(Model):
    """A regression whose slopes have a global scale, and a half Student t scale each."""

    rows: int
    predictors: int
    df: float

    @property
    def outer(self):
        return self.predictors + 2

    @cached_property
    def data(self):
        rng = self.rng
        X = rng.normal(size=(self.rows, self.predictors)) + 0.6 * rng.normal(size=(self.rows, 1))
        return X, rng.normal(X[:, :3] @ [0.8, -0.5, 0.3])

    def build(self):
        (X, y), shape = self.data, self.predictors
        scales = pm.HalfNormal("global") * pm.HalfStudentT("local", self.df, 1, shape=shape)
        pm.Normal(
            "y", X @ (scales * pm.Normal("z", shape=shape)), pm.HalfNormal("noise"), observed=y
        )

    def log_marginal(self, x):
        (X, y), local = self.data, x[:, 2:]
        prior = (np.log(2) + stats.t.logpdf(np.exp(local), self.df) + local).sum(axis=1)
        designs = X * np.exp(x[:, :1] + local)[:, None]
        return prior + log_half_normal(x[:, :2]) + reference.linear(y, designs, np.exp(x[:, 1]))


MODELS = {
    "tuning": [
        Process("Latent Gaussian process", 30, smooth=True),
        Mixed("Correlated slopes", "normal", 18, 6, slopes=True),
        Mixed("Crossed intercepts, centred", "normal", 15, 8, centred=True, crossed=True),
        LocalScales("Local scales", 60, 8, df=3),
        Mixed("Binary groups", "binomial", 50, 5, sd=1.2),
        Mixed("Poisson groups, centred", "poisson", 30, 4, centred=True),
        Level("Local level, centred", 80, centred=True),
        Mixed("Logistic regression", "binomial", 1, 150, sd=0, predictors=6),
        Mixed("Binary crossed", "binomial", 24, 10, crossed=True),
        Mixed("Poisson slopes", "poisson", 16, 8, slopes=True, sd=0.6, predictors=1),
    ],
    "fresh": [
        Process("Latent Gaussian process", 40, smooth=False),
        Mixed("Correlated slopes", "normal", 25, 5, slopes=True, sd=0.6),
        Mixed("Correlated slopes, centred", "normal", 14, 10, slopes=True, centred=True, sd=1.2),
        Mixed("Crossed intercepts", "normal", 20, 12, crossed=True, sd=0.5),
        LocalScales("Local scales", 100, 12, df=4),
        Mixed("Binomial groups, centred", "binomial", 24, 3, centred=True, trials=12, sd=1.0),
        Mixed("Poisson groups", "poisson", 40, 5, predictors=3, sd=0.6),
        Mixed("Poisson, 320 groups", "poisson", 320, 2, predictors=1),
        Level("Local level, centred", 300, centred=True),
        Level("Local level", 50, centred=False),
        Mixed("Logistic regression", "binomial", 1, 300, sd=0, predictors=9),
        Mixed("Poisson crossed, centred", "poisson", 20, 8, centred=True, crossed=True),
        Mixed("Binary crossed", "binomial", 30, 12, crossed=True, predictors=1, sd=1.0),
        Mixed("Binomial slopes", "binomial", 20, 6, slopes=True, trials=5, predictors=1),
    ],
}
