"""Cheap posterior draws of small regressions: Laplace's approximation, importance resampled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from validation.residuals.ranks import REPLICATES
from validation.residuals.verdict import DRAWS, examine

PRIOR_SD = 2.5  # of each unconstrained parameter, about 0
_PROPOSALS, _DF = 300, 6
_EFFECTS = np.linspace(-4, 4, 27)  # a group's standardised effect is summed over these


@dataclass(frozen=True)
class Family:
    """Functions of η and of `own`, a list of further parameters that broadcast with it."""

    log_density: Callable
    draw: Callable
    own: tuple[float, ...] = ()  # typical values


def posterior_draws(log_likelihood, start, rng):
    """`log_likelihood` takes a batch of points. Newton's method finds the mode from `start`."""

    def height(points):
        with np.errstate(all="ignore"):
            total = log_likelihood(points) - (points**2).sum(1) / (2 * PRIOR_SD**2)
        return np.nan_to_num(total, nan=-1e300, neginf=-1e300)

    at, size, h = np.array(start, float), len(start), 1e-3
    moves = np.vstack([np.zeros(size), h * np.eye(size)])
    lengths = 0.5 ** np.arange(8)[:, None]
    for _ in range(30):
        f = height((at + moves[:, None] + moves).reshape(-1, size)).reshape(size + 1, -1)
        curvature = (f[1:, 1:] - f[1:, :1] - f[:1, 1:] + f[0, 0]) / h**2
        slope = (f[0, 1:] - f[0, 0]) / h - h * np.diag(curvature) / 2
        values, vectors = np.linalg.eigh(-curvature)
        root = vectors / np.sqrt(np.abs(values).clip(PRIOR_SD**-2))
        if np.sum((slope @ root) ** 2) < 0.01:
            break
        trials = at + lengths * (root @ (slope @ root))
        at = trials[height(trials).argmax()]
    t = rng.normal(size=(_PROPOSALS, size)) / np.sqrt(rng.chisquare(_DF, (_PROPOSALS, 1)) / _DF)
    points = at + t @ root.T
    weights = special.softmax(height(points) + (_DF + size) / 2 * np.log1p((t**2).sum(1) / _DF))
    return points[rng.choice(_PROPOSALS, DRAWS, p=weights)]


def checked(family, variable, X, start, rng, groups=None):
    """Fit y ~ X, with an effect for each of any `groups`, and examine its residuals."""
    y, width = variable.values, X.shape[1]
    counts = 1 if variable.counts is None else variable.counts
    members = None if groups is None else 1.0 * (groups[:, None] == np.unique(groups))

    def terms(points):
        """Of each row; or, with groups, of each group at each of the `_EFFECTS`."""
        eta, own = points[:, :width] @ X.T, points[:, width:].T[..., None]
        if groups is None:
            return counts * family.log_density(y, eta, own)
        eta = eta + np.exp(own[-1]) * _EFFECTS[:, None, None]
        return family.log_density(y, eta, own) @ members - _EFFECTS[:, None, None] ** 2 / 2

    def log_likelihood(points):
        return (terms(points) if groups is None else special.logsumexp(terms(points), 0)).sum(1)

    def replicates(point):
        eta = X @ point[:width]
        if groups is not None:
            logs = terms(point[None])[:, 0]
            nodes = _EFFECTS[(logs + rng.gumbel(size=logs.shape)).argmax(0)]
            nodes = nodes + np.diff(_EFFECTS)[0] * rng.uniform(-0.5, 0.5, len(nodes))
            eta = eta + np.exp(point[-1]) * (members @ nodes)
        return [family.draw(np.tile(eta, (REPLICATES, 1)), point[width:], rng)]

    draws = posterior_draws(log_likelihood, start, rng)
    return examine([variable], map(replicates, draws), rng, pictured=False)
