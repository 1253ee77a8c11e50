"""The linear predictor that every likelihood's twin shares."""

from collections.abc import Callable, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.groups import GroupTerm, group_effects
from pymc_models.parts import Tensor, covariance_root, number, weights_about_pilot
from pymc_models.slopes import Declaration, Setting, shrunk_weights


def linear_predictor(
    X: ArrayLike,
    pilot: np.ndarray,
    pilot_precision: np.ndarray | None,
    noise_sd: Callable[[], Tensor] = lambda: 1.0,
    /,
    *,
    groups: Sequence[GroupTerm] = (),
    offset: ArrayLike | None = None,
    mean: ArrayLike | None = None,
    precision: ArrayLike | None = None,
    centred: bool = False,
    slopes: Declaration | None = None,
    group_sd: ArrayLike | None = None,
    correlation: float = 2.0,
) -> Tensor:
    """Add the weights and the groups' effects to the current model, and return η.

    `pilot` is a rough guess at η in each row, with its precision, which is by default what its
    residuals suggest. It only guides the sampler. The named arguments are those of
    `analytic.Regression` and of `analytic.Covariates`.
    """
    matrix, mean = np.asarray(X, dtype=float), 0.0 if mean is None else mean
    shift = np.zeros(len(matrix)) if offset is None else np.asarray(offset, dtype=float)
    if pilot_precision is None:
        rough = rough_noise_sd(matrix, pilot - shift, np.ones(len(matrix)), groups) or 1.0
        pilot_precision = np.full(len(matrix), rough**-2)
    if not matrix.size:
        pm.Deterministic("w", pt.zeros(0))
    elif slopes is not None:
        setting = Setting(matrix, pilot - shift, pilot_precision, 1.0, noise_sd)
        w = shrunk_weights(slopes, setting, mean, precision, centred)
    elif precision is None:
        raise ValueError("the weights need a prior: give precision, or slopes")
    else:
        to_weights = np.eye(matrix.shape[1])
        if centred:
            to_weights[0, 1:] = -matrix[:, 1:].mean(0)
        centre = to_weights @ np.broadcast_to(np.ravel(mean), len(to_weights))
        root = to_weights @ covariance_root(precision, len(to_weights))
        w = weights_about_pilot(centre, root, matrix, pilot - shift, pilot_precision)
    total = pt.dot(number("X", X, ("row", "coefficient")), w) if matrix.size else 0.0
    total += number("offset", shift, "row")
    effects = group_effects(groups, group_sd, correlation, pilot_precision) if groups else []
    return sum(effects, total)


def rough_noise_sd(
    X: np.ndarray, y: np.ndarray, precision: np.ndarray, groups: Sequence[GroupTerm]
) -> float:
    """What least squares leaves, less each level's mean; 0 if that is only rounding."""
    left = y - X @ np.linalg.lstsq(X, y)[0]
    for group in groups:
        left -= (np.bincount(group.codes, left) / np.bincount(group.codes).clip(1))[group.codes]
    spare = max(1, len(y) - X.shape[1] - max((len(g.levels) for g in groups), default=0))
    return float(np.sqrt(precision @ left**2 / spare)) if left.std() > 1e-10 * y.std() else 0.0
