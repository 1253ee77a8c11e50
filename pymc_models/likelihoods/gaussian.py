"""The twin of `Mixed`."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_models.groups import GroupTerm
from pymc_models.models.regression import linear_predictor
from pymc_models.parts import Names, coordinates, number


def mixed(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    noise_sd: float,
    groups: Sequence[GroupTerm] = (),
    columns: Names = None,
    **rest: Any,
) -> pm.Model:
    """Gaussian noise with a half-normal sd. The other arguments are `linear_predictor`'s."""
    response = np.asarray(y, dtype=float)
    precision = np.ones(len(response)) if row_precision is None else np.asarray(row_precision)
    rough = _rough_noise_sd(np.asarray(X), response, precision, groups) or noise_sd
    with pm.Model(coords=coordinates(X, columns)) as model:
        # Declared on first use, which is after the weights unless their prior scales with it.
        sd = cache(lambda: pm.HalfNormal("noise_sd", number("noise_sd_scale", noise_sd)))
        mu = linear_predictor(X, response, precision / rough**2, sd, groups=groups, **rest)
        row_sd, observed = number("row_sd", precision**-0.5, "row"), number("y_observed", y, "row")
        pm.Normal("y", mu=mu, sigma=sd() * row_sd, observed=observed, dims="row")
    return model


def _rough_noise_sd(
    X: np.ndarray, y: np.ndarray, precision: np.ndarray, groups: Sequence[GroupTerm]
) -> float:
    """What least squares leaves, less each level's mean; 0 if that is only rounding."""
    left = y - X @ np.linalg.lstsq(X, y)[0]
    for group in groups:
        left -= (np.bincount(group.codes, left) / np.bincount(group.codes).clip(1))[group.codes]
    spare = max(1, len(y) - X.shape[1] - max((len(g.levels) for g in groups), default=0))
    return float(np.sqrt(precision @ left**2 / spare)) if left.std() > 1e-10 * y.std() else 0.0
