"""The twin of `Mixed`."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_models.groups import GroupTerm
from pymc_models.models.regression import linear_predictor, rough_noise_sd
from pymc_models.parts import Names, Tensor, coordinates, number


def mixed(
    X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None, **rest: Any
) -> pm.Model:
    """Gaussian noise, whose sd is half-normal with the scale `noise_sd`.

    The other arguments are those of `linear_predictor`.
    """
    return with_noise(pm.Normal, X, y, row_precision, **rest)


def with_noise(
    noise: Callable[..., Tensor],
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None,
    *,
    noise_sd: float,
    groups: Sequence[GroupTerm] = (),
    columns: Names = None,
    **rest: Any,
) -> pm.Model:
    """`noise` is a distribution that takes `mu` and `sigma`."""
    response = np.asarray(y, dtype=float)
    precision = np.ones(len(response)) if row_precision is None else np.asarray(row_precision)
    rough = rough_noise_sd(np.asarray(X), response, precision, groups) or noise_sd
    with pm.Model(coords=coordinates(X, columns)) as model:
        # Declared on first use, which is after the weights unless their prior scales with it.
        sd = cache(lambda: pm.HalfNormal("noise_sd", number("noise_sd_scale", noise_sd)))
        mu = linear_predictor(X, response, precision / rough**2, sd, groups=groups, **rest)
        row_sd, observed = number("row_sd", precision**-0.5, "row"), number("y_observed", y, "row")
        noise("y", mu=mu, sigma=sd() * row_sd, observed=observed, dims="row")
    return model
