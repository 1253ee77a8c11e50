"""Unnormalised densities on unconstrained space, each written for NumPy, PyTensor and R.

Regressions use sufficient statistics in every language, so no side is slowed by the data.
``formula(xp, x)`` works on the last axis of x with ``xp`` either NumPy or PyTensor; ``r_source``
is the body of an R function of one point x, which sees the dataclass's fields by name.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

LOG_2PI = np.log(2 * np.pi)


def _log_gamma_constant(shape, rate):
    return shape * np.log(rate) - gammaln(shape)


class Density:
    def log_density(self, x):
        return self.formula(np, x)


@dataclass
class Regression(Density):
    gram: np.ndarray
    moment: np.ndarray
    total: float
    rows: int

    @classmethod
    def of(cls, X, y, *more):
        return cls(X.T @ X, X.T @ y, y @ y, len(y), *more)

    def rss(self, w):
        return self.total + ((w @ self.gram - 2 * self.moment) * w).sum(axis=-1)


_RSS = "rss <- total + sum((gram %*% w - 2 * moment) * w)"


class NormalInverseGamma(Regression):
    """(w, log σ²) with unit prior precision and σ² ~ InvGamma(2, 1)."""

    r_source = f"""d <- length(x); w <- x[-d]; s <- x[d]; {_RSS}
        -(rows + d - 1) / 2 * (1.8378770664093453 + s) - 2 * s -
        ((rss + sum(w * w)) / 2 + 1) / exp(s)"""

    def formula(self, xp, x):
        w, s = x[..., :-1], x[..., -1]
        energy = (self.rss(w) + (w * w).sum(axis=-1)) / 2 + 1
        return -(self.rows + len(self.moment)) / 2 * (LOG_2PI + s) - 2 * s - energy * xp.exp(-s)

    def gradient(self, x):
        w, precision = x[:, :-1], np.exp(-x[:, -1])
        energy = (self.rss(w) + (w * w).sum(axis=1)) / 2 + 1
        of_w = (self.moment - w @ self.gram - w) * precision[:, None]
        return np.column_stack([of_w, energy * precision - (self.rows + w.shape[1]) / 2 - 2])


class Hierarchical(Regression):
    """(w, log α, log β) with α, β ~ Gamma(1, 1)."""

    r_source = f"""k <- length(x) - 2; w <- x[1:k]; a <- x[k + 1]; b <- x[k + 2]; {_RSS}
        (k / 2 + 1) * a + (rows / 2 + 1) * b - exp(a) * (sum(w * w) / 2 + 1) -
        exp(b) * (rss / 2 + 1) - (rows + k) / 2 * 1.8378770664093453"""

    def formula(self, xp, x):
        w, a, b, k = x[..., :-2], x[..., -2], x[..., -1], len(self.moment)
        prior = (k / 2 + 1) * a - xp.exp(a) * ((w * w).sum(axis=-1) / 2 + 1)
        noise = (self.rows / 2 + 1) * b - xp.exp(b) * (self.rss(w) / 2 + 1)
        return prior + noise - (self.rows + k) / 2 * LOG_2PI

    def gradient(self, x):
        w, alpha, beta = x[:, :-2], np.exp(x[:, -2]), np.exp(x[:, -1])
        of_w = beta[:, None] * (self.moment - w @ self.gram) - alpha[:, None] * w
        of_a = w.shape[1] / 2 + 1 - alpha * ((w * w).sum(axis=1) / 2 + 1)
        return np.column_stack([of_w, of_a, self.rows / 2 + 1 - beta * (self.rss(w) / 2 + 1)])


@dataclass
class QNorm(Regression):
    """w under a q-norm prior, with unit noise."""

    q: float
    alpha: float

    r_source = f"""w <- x; {_RSS}
        length(w) * (log(q / 2) + log(alpha / 2) / q - lgamma(1 / q)) -
        alpha / 2 * sum(abs(w)^q) - (rss + rows * 1.8378770664093453) / 2"""

    def formula(self, xp, x):
        constant = np.log(self.q / 2) + np.log(self.alpha / 2) / self.q - gammaln(1 / self.q)
        prior = len(self.moment) * constant - self.alpha / 2 * (abs(x) ** self.q).sum(axis=-1)
        return prior - (self.rss(x) + self.rows * LOG_2PI) / 2

    def gradient(self, x):
        return self.moment - x @ self.gram - self.alpha / 2 * self.q * np.abs(x) ** self.q / x


@dataclass
class Skewed(Density):
    """Logs of independent gamma variables, seen through a dense mixing matrix."""

    shape: np.ndarray
    unmix: np.ndarray

    r_source = "u <- x %*% unmix; sum(shape * u - exp(u))"

    def formula(self, xp, x):
        u = x @ self.unmix
        return (self.shape * u - xp.exp(u)).sum(axis=-1)

    def gradient(self, x):
        return (self.shape - np.exp(x @ self.unmix)) @ self.unmix.T

    @property
    def log_evidence(self):
        return gammaln(self.shape).sum() - np.linalg.slogdet(self.unmix)[1]

    def draw(self, n, rng):
        return np.log(rng.gamma(self.shape, size=(n, len(self.shape)))) @ np.linalg.inv(self.unmix)


@dataclass
class StudentT(Density):
    df: float
    unmix: np.ndarray

    r_source = "u <- x %*% unmix; -(df + length(x)) / 2 * log1p(sum(u * u) / df)"

    def formula(self, xp, x):
        size = ((x @ self.unmix) ** 2).sum(axis=-1)
        return -(self.df + len(self.unmix)) / 2 * xp.log1p(size / self.df)

    def gradient(self, x):
        u = x @ self.unmix
        return -(self.df + x.shape[1]) * u @ self.unmix.T / (self.df + (u * u).sum(1))[:, None]

    @property
    def log_evidence(self):
        d = len(self.unmix)
        volume = d / 2 * np.log(self.df * np.pi) - np.linalg.slogdet(self.unmix)[1]
        return volume + gammaln(self.df / 2) - gammaln((self.df + d) / 2)

    def draw(self, n, rng):
        u = rng.standard_normal((n, len(self.unmix)))
        u /= np.sqrt(rng.chisquare(self.df, (n, 1)) / self.df)
        return u @ np.linalg.inv(self.unmix)


@dataclass
class Dirichlet(Density):
    """Category probabilities given counts, as log odds against the last category."""

    counts: np.ndarray

    r_source = "sum(counts[-length(counts)] * x) - sum(counts) * log1p(sum(exp(x)))"

    def formula(self, xp, x):
        return x @ self.counts[:-1] - self.counts.sum() * xp.log1p(xp.exp(x).sum(axis=-1))

    def gradient(self, x):
        odds = np.exp(x)
        return self.counts[:-1] - self.counts.sum() * odds / (1 + odds.sum(axis=1, keepdims=True))

    @property
    def log_evidence(self):
        return gammaln(self.counts).sum() - gammaln(self.counts.sum())

    def draw(self, n, rng):
        logs = np.log(rng.gamma(self.counts, size=(n, len(self.counts))))
        return logs[:, :-1] - logs[:, -1:]
