"""Models with exact draws, and the log Bayes factors of hypotheses about them by other routes."""

from functools import cache

import numpy as np
import pymc as pm
from scipy import integrate, linalg, special, stats

RNG = np.random.default_rng(5)
X = RNG.normal(size=(20, 3)) + 0.5 * RNG.normal(size=(20, 1))
Y = X @ [0.6, 0.3, -0.1] + RNG.normal(size=20)
COORDS = {"term": ["a", "b", "c"]}
STEP = 0.05
SCALES = np.exp(np.arange(-12, 3, STEP))


def chains(**draws):
    return {name: values.reshape(4, -1, *values.shape[1:]) for name, values in draws.items()}


def log_marginal(covariance):
    """Of Y, when the weights have this prior."""
    spread = np.eye(len(Y)) + X @ covariance @ X.T
    return -(np.linalg.slogdet(2 * np.pi * spread)[1] + Y @ np.linalg.solve(spread, Y)) / 2


def posterior(covariance):
    after = np.linalg.inv(np.linalg.inv(covariance) + X.T @ X)
    return after @ X.T @ Y, after


def without(*rows):
    """The covariance of standard normal weights, given that these contrasts are zero."""
    free = linalg.null_space(np.array(rows, dtype=float))
    return free @ free.T


def log_both_positive(mean, covariance):
    """By quadrature over the first of two normals, scaled so that a far tail keeps its digits."""
    (m, n), ((a, c), (_, b)) = mean, covariance
    x = np.linspace(0, max(m, 0) + 12 * np.sqrt(a), 20_001)
    logs = stats.norm.logpdf(x, m, np.sqrt(a))
    logs += special.log_ndtr((n + c / a * (x - m)) / np.sqrt(b - c * c / a))
    return logs.max() + np.log(integrate.simpson(np.exp(logs - logs.max()), x=x))


def plain():
    with pm.Model(coords=COORDS) as model:
        w = pm.Normal("w", dims="term")
        pm.Deterministic("gap", w[0] - w[1])
        pm.Normal("y", X @ w, observed=Y)
    mean, covariance = posterior(np.eye(3))
    whole, sd = log_marginal(np.eye(3)), np.sqrt(covariance.diagonal())

    def both(rows, ends=0.0):
        rows = np.array(rows)
        after = log_both_positive(rows @ mean - ends, rows @ covariance @ rows.T)
        return after - log_both_positive(np.zeros(2) - ends, rows @ rows.T)

    def outside(m, s):
        return np.log(stats.norm.sf(0.2, m, s) + stats.norm.cdf(-0.2, m, s))

    kept = np.linalg.inv(np.eye(2) + X[:, :2].T @ X[:, :2])
    positive = special.log_ndtr((kept @ X[:, :2].T @ Y)[0] / np.sqrt(kept[0, 0])) + np.log(2)
    same_sign = np.logaddexp(both([[1, 0, 0], [0, 0, 1]]), both([[-1, 0, 0], [0, 0, -1]]))
    far = mean[0] + 10 * sd[0]
    answers = {
        "w[a] = 0": log_marginal(without([1, 0, 0])) - whole,
        "gap = 0": log_marginal(without([1, -1, 0])) - whole,
        "w[1] = 0 and w[2] = 0": log_marginal(without([0, 1, 0], [0, 0, 1])) - whole,
        "w[a] > w[b] > w[c]": both([[1, -1, 0], [0, 1, -1]]),
        "w[a] + 2 < w[b] < w[c] - 2": both([[-1, 1, 0], [0, -1, 1]], 2.0),
        f"w[a] > {far}": special.log_ndtr(-10) - special.log_ndtr(-far),
        "abs(w[b]) > 0.2": outside(mean[1], sd[1]) - outside(0, 1),
        "w[c] = 0 and w[a] > 0": log_marginal(without([0, 0, 1])) - whole + positive,
        "w[a] * w[c] > 0": same_sign - np.log(2),
    }
    draws = np.random.default_rng(0).multivariate_normal(mean, covariance, 4000)
    return model, chains(w=draws), answers


def over_scale(log_given):
    """The log integral over s ~ half-normal(1), on an even grid in log s."""
    logs = np.array([log_given(s) for s in SCALES]) + stats.halfnorm.logpdf(SCALES) + np.log(SCALES)
    return special.logsumexp(logs) + np.log(STEP), special.softmax(logs)


@cache
def _shared(location):
    """w ~ N(m, s²), where m is 0 or, with a `location`, standard normal."""

    def covariance(s):
        return s**2 * np.eye(3) + location

    def within(s, mean, covariance):
        sd = np.sqrt(covariance[1, 1])
        return np.log(special.ndtr((0.1 - mean[1]) / sd) - special.ndtr((-0.1 - mean[1]) / sd))

    def given(row, shape):
        free = without(row)
        return over_scale(lambda s: log_marginal(s**2 * free + location * shape))[0] - whole

    whole, weights = over_scale(lambda s: log_marginal(covariance(s)))
    after = over_scale(lambda s: log_marginal(covariance(s)) + within(s, *posterior(covariance(s))))
    before = over_scale(lambda s: within(s, np.zeros(3), covariance(s)))
    answers = {
        "w[a] = 0": given([1, 0, 0], np.outer([0, 1, 1], [0, 1, 1])),
        "w[a] = w[b]": given([1, -1, 0], 1.0),
        "abs(w[b]) < 0.1": after[0] - whole - before[0],
    }
    rng = np.random.default_rng(1)
    s = rng.choice(SCALES, 4000, p=weights) * np.exp(STEP * rng.uniform(-0.5, 0.5, 4000))
    after = np.linalg.inv(np.linalg.inv(covariance(s[:, None, None])) + X.T @ X)
    w = after @ (X.T @ Y) + (np.linalg.cholesky(after) @ rng.normal(size=(4000, 3, 1)))[..., 0]
    m = rng.normal(w.sum(1) / (3 + s**2), s / np.sqrt(3 + s**2)) * location
    return chains(s=s, m=m, w=w, z=(w - m[:, None]) / s[:, None]), answers


def shared_scale(centred, location=0):
    with pm.Model(coords=COORDS) as model:
        s, m = pm.HalfNormal("s"), pm.Normal("m") if location else 0
        if centred:
            w = pm.Normal("w", m, s, dims="term")
        else:
            w = pm.Deterministic("w", m + s * pm.Normal("z", dims="term"), dims="term")
        pm.Normal("y", X @ w, observed=Y)
    return model, *_shared(location)


def rates(successes=(12, 6)):
    k, n = np.array(successes), 20
    with pm.Model() as model:
        pm.Binomial("k", n, pm.Beta("p", 2, 2, shape=2), observed=k)
    a, b = 2 + k, 2 + n - k
    after = stats.beta(a, b)

    def apart(a, b, gap):
        def f(p):
            return stats.beta.pdf(p, a[1], b[1]) * stats.beta.sf(p + gap, a[0], b[0])

        return np.log(integrate.quad(f, 0, 1 - gap)[0])

    def equal(a, b):
        return special.betaln(sum(a) - 1, sum(b) - 1) - special.betaln(a, b).sum()

    answers = {
        "p[0] = 0.5": after.logpdf(0.5)[0] - stats.beta.logpdf(0.5, 2, 2),
        "p[0] = p[1]": equal(a, b) - equal([2, 2], [2, 2]),
        "p[0] > p[1]": apart(a, b, 0) + np.log(2),
        "p[0] - p[1] > 0.3": apart(a, b, 0.3) - apart([2, 2], [2, 2], 0.3),
    }
    return model, chains(p=after.rvs((4000, 2), np.random.default_rng(2))), answers


def shares():
    counts = np.array([14, 9, 5])
    with pm.Model() as model:
        pm.Multinomial("k", counts.sum(), pm.Dirichlet("p", np.full(3, 2.0)), observed=counts)
    after, even = stats.dirichlet(2 + counts), np.full(3, 1 / 3)
    answers = {
        "p[0] = p[1] = p[2]": after.logpdf(even) - stats.dirichlet.logpdf(even, [2, 2, 2]),
        "p[0] > p[1]": stats.beta.logsf(0.5, 16, 11) + np.log(2),
    }
    return model, chains(p=after.rvs(4000, np.random.default_rng(3))), answers


def heavy(shared):
    """Two means, each seen once. Their priors are Cauchy, or Laplace with a shared scale."""
    y, grid = np.array([1.5, -0.5]), np.linspace(-12, 12, 4801)
    with pm.Model() as model:
        w = (
            pm.Laplace("w", 0, pm.Gamma("s", 8, 8), shape=2)
            if shared
            else pm.Cauchy("w", 0, 1, shape=2)
        )
        pm.Normal("y", w, observed=y)
    s = np.linspace(0.05, 4, 400)[:, None] if shared else np.ones((1, 1))
    prior, of_s = (
        (stats.laplace if shared else stats.cauchy).pdf(grid, 0, s),
        stats.gamma.pdf(s[:, 0], 8, 0, 1 / 8),
    )
    a, b = (stats.norm.pdf(value, grid) for value in y)

    def over(values):
        return integrate.simpson(values, x=grid)

    each = of_s * over(prior * a) * over(prior * b)
    squared = 1 / (4 * s[:, 0]) if shared else 1 / (2 * np.pi)
    positive = integrate.simpson((prior * a)[:, 2400:], x=grid[2400:])
    answers = {
        "w[0] = 0": np.log(of_s @ over(prior * b) * stats.norm.pdf(y[0]) / each.sum()),
        "w[0] = w[1]": np.log(of_s @ (over(prior**2 * a * b) / squared) / each.sum()),
        "w[0] > 0": np.log(2 * of_s @ (positive * over(prior * b)) / each.sum()),
    }
    rng = np.random.default_rng(4)
    rows = rng.choice(len(s), 4000, p=each / each.sum())
    cdfs = [np.cumsum(prior * fit, axis=1) for fit in (a, b)]
    w = [
        [np.interp(rng.random() * cdf[i, -1], cdf[i], grid + 0.0025) for cdf in cdfs] for i in rows
    ]
    return model, chains(w=np.array(w), s=s[rows, 0] + rng.uniform(-0.005, 0.005, 4000)), answers


CASES = {
    "plain": plain,
    "centred": lambda: shared_scale(True),
    "non-centred": lambda: shared_scale(False),
    "centred about a mean": lambda: shared_scale(True, 1),
    "non-centred about a mean": lambda: shared_scale(False, 1),
    "rates": rates,
    "equal rates": lambda: rates((9, 9)),
    "shares": shares,
    "Cauchy": lambda: heavy(False),
    "Laplace": lambda: heavy(True),
}
