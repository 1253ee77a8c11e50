"""Awkward posteriors: bent, with many local scales, or with several modes.

Each is normalised, so its log evidence is 0. They follow the conventions of ``densities``.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from benchmarks.evidence.densities import LOG_2PI, Density


def _normal(xp, residual, log_sd=0.0):
    return (-((residual * xp.exp(-log_sd)) ** 2 + LOG_2PI) / 2 - log_sd).sum(axis=-1)


class Shape(Density):
    log_evidence = 0.0

    def gradient(self, x):
        """By complex steps, which are exact to rounding."""
        steps = 1e-30j * np.eye(x.shape[1])
        return np.column_stack([self.formula(np, x + step).imag for step in steps]) / 1e-30


@dataclass
class Bananas(Shape):
    """Pairs (a, b) with b normal about a² / 2."""

    pairs: int

    r_source = """a <- x[1:pairs]; b <- x[-(1:pairs)]
        sum(dnorm(a, log = TRUE), dnorm(b, a * a / 2, log = TRUE))"""

    def formula(self, xp, x):
        a, b = x[..., : self.pairs], x[..., self.pairs :]
        return _normal(xp, a) + _normal(xp, b - a * a / 2)

    def draw(self, n, rng):
        a = rng.normal(size=(n, self.pairs))
        return np.column_stack([a, rng.normal(a * a / 2)])


@dataclass
class Funnels(Shape):
    """Standard normal log variances, each with two values of its own."""

    groups: int

    r_source = """v <- x[1:groups]
        sum(dnorm(v, log = TRUE), dnorm(x[-(1:groups)], 0, exp(v / 2), log = TRUE))"""

    def formula(self, xp, x):
        v, a, b = (x[..., i * self.groups : (i + 1) * self.groups] for i in range(3))
        return _normal(xp, v) + _normal(xp, a, v / 2) + _normal(xp, b, v / 2)

    def draw(self, n, rng):
        v = rng.normal(size=(n, self.groups))
        return np.column_stack([v, *rng.normal(0, np.exp(v / 2), (2, *v.shape))])


@dataclass
class LocalScales(Shape):
    """Student t weights as normal scale mixtures: log precisions, then the weights."""

    weights: int
    df: float

    r_source = """p <- x[1:weights]
        sum(dgamma(exp(p), df / 2, df / 2, log = TRUE), p,
            dnorm(x[-(1:weights)], 0, exp(-p / 2), log = TRUE))"""

    def formula(self, xp, x):
        p, half = x[..., : self.weights], self.df / 2
        prior = half * (np.log(half) + p - xp.exp(p)) - gammaln(half)
        return prior.sum(axis=-1) + _normal(xp, x[..., self.weights :], -p / 2)

    def draw(self, n, rng):
        precision = rng.gamma(self.df / 2, 2 / self.df, (n, self.weights))
        return np.column_stack([np.log(precision), rng.normal(0, precision**-0.5)])


@dataclass
class StateSpace(Shape):
    """Each state is normal about 1.5 tanh of the one before."""

    states: int

    r_source = "sum(dnorm(x, c(0, 1.5 * tanh(x[-states])), log = TRUE))"

    def formula(self, xp, x):
        return _normal(xp, x[..., :1]) + _normal(xp, x[..., 1:] - 1.5 * xp.tanh(x[..., :-1]))

    def draw(self, n, rng):
        x = rng.normal(size=(n, self.states))
        for i in range(1, self.states):
            x[:, i] += 1.5 * np.tanh(x[:, i - 1])
        return x


@dataclass
class Volatility(Shape):
    """An autoregressive log variance, then one unobserved return for each time."""

    times: int

    r_source = """h <- x[1:times]
        sum(dnorm(h, c(0, 0.8 * h[-times]), 0.5, log = TRUE),
            dnorm(x[-(1:times)], 0, exp(h / 2), log = TRUE))"""

    def formula(self, xp, x):
        h, log_sd = x[..., : self.times], np.log(0.5)
        path = _normal(xp, h[..., :1], log_sd) + _normal(xp, h[..., 1:] - 0.8 * h[..., :-1], log_sd)
        return path + _normal(xp, x[..., self.times :], h / 2)

    def draw(self, n, rng):
        h = rng.normal(0, 0.5, (n, self.times))
        for i in range(1, self.times):
            h[:, i] += 0.8 * h[:, i - 1]
        return np.column_stack([h, rng.normal(0, np.exp(h / 2))])


@dataclass
class TwoModes(Shape):
    """0.7 of a standard normal, and 0.3 of one that is narrower and shifted."""

    shift: np.ndarray

    r_source = """log(0.7 * exp(sum(dnorm(x, log = TRUE))) +
        0.3 * exp(sum(dnorm(x, shift, 0.7, log = TRUE))))"""

    def formula(self, xp, x):
        other = _normal(xp, x - self.shift, np.log(0.7))
        first = _normal(xp, x)
        return first + xp.log(0.7 + 0.3 * xp.exp(other - first))

    def draw(self, n, rng):
        z = rng.normal(size=(n, len(self.shift)))
        return np.where(rng.random((n, 1)) < 0.7, z, self.shift + 0.7 * z)
