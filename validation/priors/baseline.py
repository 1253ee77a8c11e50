"""A regression whose slopes are all zero, fitted. It gives the lab a scale for any likelihood."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from analytic import Regression
from analytic.arrays import FloatArray, Parameters
from analytic.likelihood import Likelihood
from analytic.parts.family import RowDensity
from analytic.parts.joint import Joint
from analytic.parts.weights import WeightPrior
from validation.data import Design


def without_slopes(model: Regression, design: Design) -> dict[str, FloatArray]:
    """The most probable intercept and unknowns of the family, with no groups, as one draw."""
    rows = replace(design.covariates, groups=())
    joint = replace(model, group_sd=None).given(rows, design.y, design.row_precision)
    family, weights = joint.family, joint.weights
    assert isinstance(family, RowDensity)
    assert isinstance(weights, WeightPrior)
    # A point is any level, and then the unknowns. An intercept's unit is its prior sd.
    edges = np.cumsum([len(weights.root) + family.has_level, *(u.size for u in family.unknowns)])

    def placed(point: FloatArray) -> tuple[dict[str, FloatArray], float]:
        level, *others = np.split(point[None], edges[:-1], axis=1)
        found, w, log_jacobian = dict[str, FloatArray](), weights.mean[None].copy(), 0.0
        for unknown, part in zip(family.unknowns, others, strict=True):
            values, change = unknown.placed(part)
            found, log_jacobian = found | values, log_jacobian + change[0]
        if family.has_level:
            found = family.lowered(found, level[:, 0] - rows.shift.mean())
        else:
            w[:, : level.size] += level / weights.root.diagonal()
        return {"w": w, **found}, log_jacobian

    def depth(point: FloatArray) -> float:
        found, log_jacobian = placed(point)
        prior = family.log_prior(found) + weights.log_gaussian(found["w"]) + log_jacobian
        height = (prior + family.log_likelihood(joint.data, joint.effects, found))[0]
        return float(np.nan_to_num(-height / len(design.y), nan=1e300, posinf=1e300))

    start = np.zeros(edges[-1])
    if not start.size:
        return placed(start)[0]
    with np.errstate(all="ignore"):  # a trial step may leave the support
        # Line searches come first, since a log link is too steep at the start for a gradient.
        rough = optimize.minimize(depth, start, method="Powell", options={"maxiter": 2})
        return placed(optimize.minimize(depth, rough.x).x)[0]


def information(likelihood: Likelihood, y: FloatArray) -> FloatArray:
    """What each row says of its own η, as a precision, under a likelihood of one draw.

    It is the weight of iteratively reweighted least squares: 1/σ² for Gaussian noise, p(1 − p)
    for a logit, and the mean for a Poisson count. An outlier of a Student t says nothing.
    """
    bends = -np.broadcast_to(likelihood.curvature(y), (1, len(y), 1, 1)).ravel()
    return bends.clip(1e-12 * np.abs(bends).max() + 1e-300)


def likelihood_at(joint: Joint, parameters: Parameters, eta: FloatArray) -> Likelihood:
    """Of the data's own rows, with this predictor in place of the one that the weights give."""
    return joint.family.likelihood(eta, parameters, joint.data.rows, joint.data.row_precision)
