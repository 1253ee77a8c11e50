"""Reference evidences, by textbook formulas that share nothing with the estimator or with PyMC."""

import itertools

import numpy as np
from scipy import optimize, special, stats

_REPLICATES = 8


def log_integral(log_density, dimension, points):
    """By importance sampling from a product of Student t's on Sobol points. With its error."""
    df = 2 if dimension < 4 else 7  # the log of a scale that can reach zero has a long tail
    found = optimize.minimize(lambda x: -log_density(x[None])[0], np.zeros(dimension))
    centre, root = found.x, np.linalg.cholesky(found.hess_inv)

    def weighed(count, seed):
        uniform = stats.qmc.Sobol(dimension, rng=seed, bits=50).random(count)
        t = special.stdtrit(df, uniform)
        x = centre + t @ root.T
        with np.errstate(all="ignore"):
            batches = np.split(x.clip(-30, 30), count // 128)
            logs = np.concatenate([log_density(batch) for batch in batches])
        logs += np.log(np.diag(root)).sum() - stats.t.logpdf(t, df).sum(axis=1)
        return x, np.where(np.abs(x).max(axis=1) < 30, logs, -np.inf)

    for seed in range(5):
        x, logs = weighed(max(points // 16, 1024), 100 + seed)
        weights = special.softmax(logs)
        centre, root = weights @ x, np.linalg.cholesky(np.cov(x.T, aweights=weights))
    each = [special.logsumexp(weighed(points, seed)[1]) for seed in range(_REPLICATES)]
    return special.logsumexp(each) - np.log(points * _REPLICATES), stats.sem(each)


def gaussian_rows(y, covariances):
    """log N(y; 0, each covariance), for one y or a row of it for each."""
    y = np.broadcast_to(y, covariances.shape[:2])
    signs, log_dets = np.linalg.slogdet(covariances)
    log_dets += y.shape[1] * np.log(2 * np.pi)
    usable = (signs > 0) & np.isfinite(log_dets)  # the rest overflowed, where the prior is nil
    covariances = np.where(usable[:, None, None], covariances, np.eye(y.shape[1]))
    squares = (np.linalg.solve(covariances, y[..., None])[..., 0] * y).sum(axis=1)
    return np.where(usable, -(log_dets + np.abs(squares)) / 2, -np.inf)


def linear(y, designs, sd):
    """The same for y = design @ z + sd × noise, with z standard normal."""
    count = designs.shape[2]
    stacked = np.concatenate([designs, np.broadcast_to(y[:, None], (len(sd), len(y), 1))], axis=2)
    prior = np.broadcast_to(np.eye(count, count + 1), (len(sd), count, count + 1))
    triangle = np.linalg.qr(np.concatenate([stacked / sd[:, None, None], prior], axis=1), "r")
    diagonal = np.abs(np.diagonal(triangle, axis1=1, axis2=2))
    volume = np.log(diagonal[:, :-1]).sum(axis=1) + len(y) * np.log(np.sqrt(2 * np.pi) * sd)
    return -(diagonal[:, -1] ** 2) / 2 - volume


def grouped(cumulant, y, offset, loadings, nodes):
    """Σ over groups of log E exp Σ (y η − cumulant(η)), by adaptive Gauss-Hermite quadrature.

    η = offset + loadings @ z, with z standard normal. Axes are (point, group, row[, effect]).
    """
    rank = loadings.shape[-1]

    def log_joint(z):
        eta = offset[..., None] + loadings @ z
        return (y[..., None] * eta - cumulant(eta, 0)).sum(axis=2) - (z * z).sum(axis=2) / 2

    z = np.zeros((*offset.shape[:2], rank, 1))
    for _ in range(12):
        eta = (offset[..., None] + loadings @ z).clip(max=12)
        curvature = loadings.mT @ (loadings * cumulant(eta, 2)) + np.eye(rank)
        values, vectors = np.linalg.eigh(curvature)
        root = vectors / np.sqrt(values.clip(1))[..., None, :]
        z = z + (root @ (root.mT @ (loadings.mT @ (y[..., None] - cumulant(eta, 1)) - z))).clip(
            -1, 1
        )
    x, w = special.roots_hermitenorm(nodes)
    grid = np.array(list(itertools.product(range(nodes), repeat=rank))).T
    log_weights = (np.log(w / np.sqrt(2 * np.pi)) + x * x / 2)[grid].sum(axis=0)
    each = special.logsumexp(log_joint(z + root @ x[grid]) + log_weights, axis=2)
    return (each - np.log(values.clip(1)).sum(axis=2) / 2).sum(axis=1)
