"""ADVI, Pathfinder and Laplace, each in a few lines, scored on a posterior that is known exactly.

The target is a logistic regression on separable data, whose posterior is skewed and correlated.
"""

import numpy as np
from scipy import optimize, special, stats

from validation import Target

target = Target("separated/LogisticRegression")
rng = np.random.default_rng(0)
identity = np.eye(target.dimension)
DRAWS = 8000


def drawn(gaussian, count=DRAWS):
    """Draws of an approximation q, and log p − log q at each. The mean of that is the ELBO."""
    points = gaussian.rvs(count, random_state=rng)
    return points, target.log_density(points) - gaussian.logpdf(points)


def with_elbo(gaussian):
    points, ratios = drawn(gaussian)
    return target.check(points, elbo=(ratios.mean(), stats.sem(ratios)))


def climb():
    """The iterates of L-BFGS, from the target's initial point to its mode."""
    path = [target.initial_point]
    optimize.minimize(
        lambda x: tuple(-part for part in target.value_and_gradient(x)),
        path[0],
        jac=True,
        method="L-BFGS-B",
        callback=lambda x: path.append(x.copy()),
    )
    return np.array(path)


def advi(steps=20_000):
    """Mean-field (Kucukelbir and others 2017), by Adagrad, averaged over the later steps."""
    state, squares, visited = np.zeros((2, target.dimension)), 0, []
    for noise in rng.normal(size=(steps, target.dimension)):
        mean, sd = state[0], np.exp(state[1])
        slope = target.gradient(mean + sd * noise)
        step = np.array([slope, slope * sd * noise + 1])
        squares += step**2
        visited.append(state := state + 0.5 * step / np.sqrt(squares))
    mean, log_sd = np.mean(visited[steps // 2 :], axis=0)
    return stats.multivariate_normal(mean, np.exp(2 * log_sd))


def pathfinder():
    """Single-path (Zhang and others 2022): the best of the Gaussians that BFGS implies en route."""
    path = climb()
    slopes, covariance, found = target.gradient(path), identity, []
    moves = zip(path[1:], slopes[1:], np.diff(path, axis=0), -np.diff(slopes, axis=0), strict=True)
    for point, slope, s, y in moves:
        if s @ y > 0:
            shear = identity - np.outer(s, y) / (s @ y)
            covariance = shear @ covariance @ shear.T + np.outer(s, s) / (s @ y)
            found.append(stats.multivariate_normal(point + covariance @ slope, covariance))
    return max(found, key=lambda gaussian: drawn(gaussian, 500)[1].mean())


def laplace():
    """The Gaussian at the mode, and its estimate of the log evidence."""
    mode, step = climb()[-1], 1e-5 * identity
    curvature = (target.gradient(mode - step) - target.gradient(mode + step)) / 2e-5
    gaussian = stats.multivariate_normal(mode, np.linalg.inv(curvature + curvature.T) * 2)
    return gaussian, target.log_density(mode) - gaussian.logpdf(mode)


at_mode, log_evidence = laplace()
results = {
    "ADVI": with_elbo(advi()),
    "Pathfinder": with_elbo(pathfinder()),
    "Laplace": target.check(drawn(at_mode)[0], log_evidence=log_evidence),
}

# Weighted, a heavy-tailed version of any of them is exact but for Monte Carlo error.
points, ratios = drawn(stats.multivariate_t(at_mode.mean, 1.5 * at_mode.cov, df=4), 4 * DRAWS)
weights = special.softmax(ratios) * len(ratios)
estimate = special.logsumexp(ratios) - np.log(len(ratios)), stats.sem(weights)
results["Laplace, reweighted"] = target.check(points, weights=weights, log_evidence=estimate)

ranking = target.rank(results)
print(ranking)
