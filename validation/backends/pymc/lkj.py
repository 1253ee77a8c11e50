"""What the installed PyMC's LKJ densities integrate to, which has changed between releases."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import betaln

from validation.backends.pymc.internals import kinds_of
from validation.backends.pymc.terms import TermGraphs
from validation.core.arrays import Array

_STENCIL = {-2: 1 / 12, -1: -8 / 12, 1: 8 / 12, 2: -1 / 12}
_STEP = 1e-3


def lkj_log_mass(terms: TermGraphs, rv: Any) -> float | None:
    """The log ratio of the term to the true density, or None unless that is a constant."""
    flat, kinds = terms.flat, kinds_of(rv.owner.op)
    start = flat.initial_point
    points = start + np.random.default_rng(0).normal(0, 0.1, (4, len(start)))
    if scaled := "_LKJCholeskyCovRV" in kinds:
        _, _, eta, sd_dist = rv.owner.inputs
    elif "LKJCorrRV" in kinds:
        _, eta = rv.owner.op.dist_params(rv.owner)
    else:
        return None
    value = flat.batched(*flat.express([rv]))

    def natural(x: Array) -> Array:
        """The correlations, and then any sds."""
        correlations, sds = _unpacked(value(x), scaled)
        pairs = correlations[..., *np.tril_indices(correlations.shape[-1], -1)]
        return np.hstack([pairs.reshape(len(x), -1), sds])

    correlations, sds = _unpacked(value(points), scaled)
    etas = flat.batched(*flat.express([eta.ravel()[0]]))(points)
    true = _log_lkj(correlations, etas)
    if scaled:
        given = pt.vector()
        log_sd = flat.batched(pm.logp(*flat.express([sd_dist]), given), given)
        if (log_sd(points, np.full_like(sds, -1e-8)) > -np.inf).any():
            return None
        true += log_sd(points, sds).reshape(len(points), -1).sum(axis=1)
    steps = _STEP * np.eye(len(start))[flat.columns[rv]]
    for row, point in enumerate(points):
        jacobian = sum(w * natural(point + k * steps) for k, w in _STENCIL.items()) / _STEP
        true[row] += np.linalg.slogdet(jacobian)[1]
    ratios = terms.part([rv.name]).log_density(points) - true
    if not np.ptp(ratios) < 1e-7:
        return None
    return float(ratios.mean()) if abs(ratios.mean()) > 1e-7 else 0.0


def _unpacked(values: Array, scaled: bool) -> tuple[Array, Array]:
    """Correlation matrices and sds, from whichever form this release keeps them in."""
    none = np.empty((len(values), 0))
    if values.ndim > 2:
        return values @ values.swapaxes(-1, -2), none
    size = math.isqrt(2 * values.shape[1]) + (not scaled)
    matrices = np.zeros((len(values), size, size))
    if not scaled:
        matrices[:, *np.triu_indices(size, 1)] = values
        return matrices + matrices.swapaxes(1, 2) + np.eye(size), none
    matrices[:, *np.tril_indices(size)] = values
    sds = np.linalg.norm(matrices, axis=2)
    root = matrices / sds[..., None]
    return root @ root.swapaxes(1, 2), sds


def _log_lkj(correlations: Array, eta: Array) -> Array:
    """Lewandowski, Kurowicka and Joe (2009), equation 16: one beta integral for each pair."""
    k = np.arange(1, correlations.shape[-1])[:, None]
    b = eta + (k - 1) / 2
    log_constant = (k * ((2 * b - 1) * math.log(2) + betaln(b, b))).sum(axis=0)
    log_dets = np.linalg.slogdet(correlations)[1].reshape(len(eta), -1)
    return ((eta[:, None] - 1) * log_dets - log_constant[:, None]).sum(axis=1)
