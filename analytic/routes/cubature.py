"""Nested quadrature over at most three weights, each axis split at its cusp and at its peak."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from analytic.arrays import FloatArray
from analytic.routes.collapsed import Collapsed

MAX_COLUMNS = 3
_MAX_POINTS = 2e7
_TOLERANCE = 1e-9
_REACH = 3.0  # of the double-exponential variable: what lies beyond carries under 1e-13


@dataclass(frozen=True, eq=False)
class Cubature:
    log_evidence: float
    error: float
    mean: FloatArray
    covariance: FloatArray


def cubature(problem: Collapsed, centre: FloatArray, covariance: FloatArray) -> Cubature:
    """Refine until two grids agree. The rough moments given say only where to put the nodes."""
    lower = np.linalg.cholesky(covariance)
    nodes, last = 16, None
    while True:
        log_evidence, mean, second = _moments(problem, centre, lower, nodes)
        error = np.inf if last is None else abs(log_evidence - last)
        last, nodes = log_evidence, int(1.5 * nodes)
        if error < _TOLERANCE or nodes > 2000 or (3 * nodes) ** len(centre) > _MAX_POINTS:
            spread = second - np.outer(mean, mean)
            return Cubature(log_evidence, max(error, 1e-12), centre + mean, spread)


def _moments(
    problem: Collapsed, centre: FloatArray, lower: FloatArray, nodes: int
) -> tuple[float, FloatArray, FloatArray]:
    """log Z, and the first two moments about `centre`; one slice of the first axis at a time."""
    first, log_steps = _axis(centre[:1], lower[0, 0], nodes)
    slices = []
    for part in np.array_split(np.arange(first.size), first.size if len(centre) == 3 else 1):
        w, log_mass = first[0, part, None], log_steps[0, part]
        for j in range(1, len(centre)):
            peak = centre[j] + np.linalg.solve(lower[:j, :j], (w - centre[:j]).T).T @ lower[j, :j]
            values, log_step = _axis(peak, lower[j, j], nodes)
            w = np.column_stack([np.repeat(w, values.shape[1], axis=0), values.ravel()])
            log_mass = (log_mass[:, None] + log_step).ravel()
        log_mass = log_mass + problem.log_marginal(w)
        if np.isfinite(top := log_mass.max()):
            mass, shift = np.exp(log_mass - top), w - centre
            total = mass.sum()
            slices.append(
                (top + np.log(total), mass @ shift / total, (shift.T * mass) @ shift / total)
            )
    log_masses, means, seconds = map(np.array, zip(*slices, strict=True))
    share = special.softmax(log_masses)
    return float(special.logsumexp(log_masses)), share @ means, np.tensordot(share, seconds, 1)


def _axis(peak: FloatArray, sd: float, nodes: int) -> tuple[FloatArray, FloatArray]:
    """Nodes and log weights on the three pieces into which 0 and each `peak` cut the line.

    Double-exponential rules crowd their nodes at a piece's ends, whatever happens there.
    """
    t, step = np.linspace(-_REACH, _REACH, nodes, retstep=True)
    s, log_rate = np.pi * np.sinh(t), np.log(step * np.pi * np.cosh(t))
    peak, sign = np.abs(peak)[:, None] + 1e-300, np.where(peak < 0, -1.0, 1.0)[:, None]
    # Outward, the distance is double-exponential near the end and only exponential far from it.
    u = 1.6 * t + 1.3
    outward = sd * np.exp(u - np.exp(-u)) + 0 * peak
    log_outward = np.log(outward * step * 1.6 * (1 + np.exp(-u)))
    log_between = np.log(peak) + special.log_expit(s) + special.log_expit(-s) + log_rate
    values = np.hstack([-outward, peak * special.expit(s), peak + outward])
    return sign * values, np.hstack([log_outward, log_between, log_outward])
